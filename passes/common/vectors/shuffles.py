"""The operations that make vectors or move their elements, each as what NumPy does with arrays."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_

import numpy as np
from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    bits_of,
    element_of,
    emit,
    for_range,
    index,
    index_type,
    int_type,
    select,
)

from .pieces import Elements, Pieces
from .scratch import scratch, write_row


def counting(pieces: Pieces, length: int, axis: int = 0, rank: int = 1) -> Elements:
    """0, 1, 2 and so on along one of `rank` axes."""
    if pieces.unrolls(length, 1):
        numbers = np.concatenate([pieces.add(index(k)) for k in range(length)])
    else:
        buffer = scratch(length, index_type())
        with for_range(0, length) as k:
            write_row(k, buffer, k)
        numbers = pieces.stored_in(buffer, [length])
    return numbers.reshape([length if k == axis else 1 for k in range(rank)])


def constant_elements(pieces: Pieces, op: ir.Operation) -> Elements:
    type, dense = op.result.type, op.attributes["value"]
    if isinstance(dense, ir.DenseElementsAttr) and dense.is_splat:
        return pieces.scalar(emit(op.name, type.element_type, value=dense.get_splat_value()))
    pieces.spend(math.prod(type.shape))
    whole = emit(op.name, type, value=dense)  # The canonicalizer folds what is read from it.
    scalars = [
        emit(
            "vector.extract", type.element_type, whole, static_position=ir.DenseI64ArrayAttr.get(at)
        )
        for at in np.ndindex(*type.shape)
    ]
    return np.reshape(list(map(pieces.scalar, scalars)), type.shape)


def _position(op: ir.Operation, first_dynamic: int) -> list[int | Expr]:
    dynamic = map(Expr, list(op.operands)[first_dynamic:])
    return [next(dynamic) if at == DYNAMIC else at for at in op.attributes["static_position"]]


def _part(pieces: Pieces, whole: Elements, at: int | Expr) -> Elements:
    if isinstance(at, int):
        return whole[at, ...]
    found = whole[0, ...]
    for k in range(1, len(whole)):
        found = pieces.map(select, pieces.scalar(at == k), whole[k, ...], found)
    return found


def _extract(pieces: Pieces, op: ir.Operation, vector: Elements, *_: Elements) -> Elements:
    return reduce(lambda whole, at: _part(pieces, whole, at), _position(op, 1), vector)


def _insert(
    pieces: Pieces, op: ir.Operation, part: Elements, vector: Elements, *_: Elements
) -> Elements:
    def inserted(whole: Elements, position: list[int | Expr]) -> Elements:
        if not position:
            return np.broadcast_to(part, whole.shape)
        (at, *rest), result = position, whole.copy()
        for k in [at] if isinstance(at, int) else range(len(whole)):
            new = inserted(whole[k, ...], rest)
            if isinstance(at, Expr):
                new = pieces.map(select, pieces.scalar(at == k), new, whole[k, ...])
            result[k] = new
        return result

    return inserted(vector, _position(op, 2))


def _block(op: ir.Operation, sizes: Sequence[int]) -> tuple[slice, ...]:
    """Upstream verifies that the strides are 1."""
    offsets = [offset.value for offset in op.attributes["offsets"]]
    return tuple(slice(at, at + size) for at, size in zip(offsets, sizes, strict=False))


def _insert_slice(pieces: Pieces, op: ir.Operation, part: Elements, vector: Elements) -> Elements:
    result = vector.copy()
    result[_block(op, [1] * (vector.ndim - part.ndim) + list(part.shape))] = part
    return result


def _bitcast(pieces: Pieces, op: ir.Operation, vector: Elements) -> Elements:
    """The first of the narrow elements holds the lowest bits of the wide one."""
    source, target = element_of(op.operands[0].type), element_of(op.result.type)
    old, new = bits_of(source), bits_of(target)

    def bits(x: Expr) -> Expr:
        whole = x.convert("arith.bitcast", int_type(old)) if x.is_float else x.resize(int_type(old))
        return Expr(whole.value, unsigned=True)

    def typed(x: Expr) -> Expr:
        x = x.resize(int_type(new))
        return (
            x.convert("arith.bitcast", target)
            if isinstance(target, ir.FloatType)
            else x.resize(target)
        )

    def joined(*parts: Expr) -> list[Expr]:
        shifted = (bits(x).resize(int_type(new)) << k * old for k, x in enumerate(parts))
        return [typed(reduce(or_, shifted))]

    def split(x: Expr) -> list[Expr]:
        return [typed(bits(x) >> shift) for shift in range(0, old, new)]

    groups = vector.reshape(-1, max(new // old, 1))
    parts = pieces.map_all(joined if new > old else split, list(groups.T), pieces.width_for(target))
    return np.stack(parts, -1).reshape(op.result.type.shape)


SHUFFLES: dict[str, Callable[..., Elements | list[Elements]]] = {
    "vector.bitcast": _bitcast,
    "vector.broadcast": lambda pieces, op, x: x,
    "vector.deinterleave": lambda pieces, op, x: [x[..., 0::2], x[..., 1::2]],
    "vector.extract": _extract,
    "vector.extract_strided_slice": lambda pieces, op, x: x[_block(op, op.result.type.shape)],
    "vector.from_elements": lambda pieces, op, *xs: np.reshape(xs, op.result.type.shape),
    "vector.insert": _insert,
    "vector.insert_strided_slice": _insert_slice,
    "vector.interleave": lambda pieces, op, *xs: np.stack(xs, -1).reshape(op.result.type.shape),
    "vector.shape_cast": lambda pieces, op, x: x.reshape(op.result.type.shape),
    "vector.shuffle": lambda pieces, op, *xs: np.concatenate(np.atleast_1d(*xs))[
        list(op.attributes["mask"])
    ],
    "vector.step": lambda pieces, op: counting(pieces, op.result.type.shape[0]),
    "vector.to_elements": lambda pieces, op, x: list(x.reshape(-1, 1)),
    "vector.transpose": lambda pieces, op, x: x.transpose(list(op.attributes["permutation"])),
}
"""Each gets the elements of the operands, and gives those of the result, or a list of them."""
