"""Elementwise operations, and reductions, which take their terms in the order of the loops."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from mlir import ir

from linfuse.dialect.builder import Expr, bits_of, constant, create, element_of, emit, index, select
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import MINOR
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.passes.common.expand_math import FUNCTIONS
from linfuse.passes.rewriting import attributes_of, users

from .pieces import MAX_LANES, Elements, Pieces, last_long_axis, rows_of


def row_axis(op: ir.Operation) -> int | None:
    """The axis along which a reduction that follows wants the rows of this result, which then
    need not be transposed."""
    for _ in range(16):  # Past so much arithmetic, a transposition hardly counts.
        if not (readers := users(op.results[0])):
            break
        op = readers[0]
        if op.name == "vector.mask":
            op = op.regions[0].blocks[0].operations[0].operation
        if op.name == "vector.multi_reduction":
            reduced, shape = list(op.attributes["reduction_dims"]), op.operands[0].type.shape
            return last_long_axis([1 if k in reduced else n for k, n in enumerate(shape)])
        if not op.name.startswith(("arith.", "math.")):
            break
    return None


def axis_for(op: ir.Operation) -> int | None:
    axis = row_axis(op)
    return axis if axis is not None and 0 <= axis < op.results[0].type.rank else None


def elementwise(pieces: Pieces, op: ir.Operation, *operands: Elements) -> list[Elements]:
    name = "math.fma" if op.name == "vector.fma" else op.name
    types = [element_of(result.type) for result in op.results]
    attributes, width = attributes_of(op), pieces.width_for(*types)
    operands = tuple(np.broadcast_to(x, op.results[0].type.shape) for x in operands)

    def compute(*rows: Expr) -> list[Expr]:
        return list(
            map(Expr, create(name, rows, list(map(rows[0].shaped, types)), **attributes).results)
        )

    if name in FUNCTIONS and width > 1:
        return [_in_a_generic(pieces, compute, operands, types[0])]
    return pieces.map_all(compute, operands, axis_for(op), width)


def _in_a_generic(
    pieces: Pieces, compute: Callable[..., list[Expr]], operands: Sequence[Elements], type: ir.Type
) -> Elements:
    """`expand-math` writes a function for scalars, and `vectorize` runs that in vectors."""
    shape, result = operands[0].shape, np.empty(operands[0].shape, np.int64)
    rows, size = list(rows_of(shape, last_long_axis(shape), MAX_LANES)), result.size
    starts = np.cumsum([0, *(result[at].size for at in rows)]).tolist()
    *inputs, output = (shaped.allocate([size], type) for _ in range(len(operands) + 1))
    for at, start in zip(rows, starts, strict=False):
        for operand, buffer in zip(operands, inputs, strict=True):
            row = pieces.piece(operand[at])
            create("vector.store" if row.lanes else "memref.store", [row, buffer, index(start)])
    with GenericBuilder([size]) as builder:
        elements = [builder.read(buffer, (0,)) for buffer in inputs]
        builder.write([Operand(output, (0,))])
        builder.finish(compute(*elements), **{MINOR: True})
    for at, start in zip(rows, starts, strict=False):
        if (lanes := result[at].size) > 1:
            row = emit("vector.load", ir.VectorType.get([lanes], type), output, index(start))
        else:
            row = shaped.extract(output, [start])
        result[at] = pieces.add(row)
    return result


def _kind_of(op: ir.Operation) -> str:
    return re.split("[<>]", str(op.attributes["kind"]))[1] if "kind" in op.attributes else "add"


def _combined(kind: str, a: Expr, b: Expr) -> Expr:
    suffix = "" if kind.startswith(("min", "max")) else "f" if a.is_float else "i"
    return a.apply(f"arith.{kind}{suffix}", b)


def _accumulate(
    pieces: Pieces,
    step: Callable[..., Expr],
    total: Elements,
    operands: Sequence[Elements],
    mask: Elements | None,
) -> Elements:
    """Takes `total = step(total, *operands)` along the first axes, which `total` lacks."""

    def masked(is_on: Expr, so_far: Expr, *rows: Expr) -> Expr:
        return select(is_on, step(so_far, *rows), so_far)

    for at in np.ndindex(*operands[0].shape[: operands[0].ndim - total.ndim]):
        parts = [operand[(*at, ...)] for operand in operands]
        if mask is None:
            total = pieces.map(step, total, *parts)
        else:
            total = pieces.map(masked, mask[(*at, ...)], total, *parts)
    return total


def _mask(pieces: Pieces, op: ir.Operation, order: Sequence[int]) -> Elements | None:
    is_masked = op.parent.name == "vector.mask"
    return pieces[op.parent.operands[0]].transpose(order) if is_masked else None


def _reduce(
    pieces: Pieces, op: ir.Operation, terms: Elements, start: Elements | None = None
) -> Elements:
    kind, type, everything = _kind_of(op), pieces.type_of(terms), range(terms.ndim)
    reduced = sorted(op.attributes["reduction_dims"] if "multi" in op.name else everything)
    order = [*reduced, *(axis for axis in everything if axis not in reduced)]
    terms, mask = terms.transpose(order), _mask(pieces, op, order)
    if start is None:
        start = pieces.scalar(constant(_identity(kind, type), type))
    is_ordered = isinstance(type, ir.FloatType)  # Also for a minimum, by its zeros and NaNs.
    if not start.ndim and mask is None and not is_ordered and pieces.width_for(type) > 1:
        rows = (pieces.piece(terms[at]) for at in rows_of(terms.shape, -1, MAX_LANES))
        parts = [
            emit("vector.reduction", type, x, kind=op.attributes["kind"]) if x.lanes else x
            for x in rows
        ]
        terms = np.array(list(map(pieces.scalar, parts)))
    return _accumulate(pieces, lambda a, b: _combined(kind, a, b), start, [terms], mask)


def _identity(kind: str, type: ir.Type) -> float:
    if kind == "add":
        return -0.0
    sign = 1 << bits_of(type) - 1
    by_kind = {"mul": 1, "and": -1, "minui": -1, "minsi": sign - 1, "maxsi": sign}
    by_kind |= {"minimumf": np.inf, "maximumf": -np.inf, "minnumf": np.nan, "maxnumf": np.nan}
    return by_kind.get(kind, 0)


def _contract(
    pieces: Pieces, op: ir.Operation, left: Elements, right: Elements, start: Elements
) -> Elements:
    *reads, kept = (
        [x.position for x in map.value.results] for map in op.attributes["indexing_maps"]
    )
    order = [k for k in range(len(op.attributes["iterator_types"])) if k not in kept] + kept
    kind, type = _kind_of(op), pieces.type_of(start)

    def in_loop_order(factor: Elements, loops: list[int]) -> Elements:
        [factor] = (
            pieces.map_all(lambda x: [_resized(x, type)], [factor])
            if pieces.type_of(factor) != type
            else [factor]
        )
        loops = loops + [loop for loop in order if loop not in loops]
        factor = factor.reshape(factor.shape + (1,) * (len(order) - factor.ndim))
        return factor.transpose([loops.index(loop) for loop in order])

    factors = np.broadcast_arrays(*map(in_loop_order, (left, right), reads))
    mask = _mask(pieces, op, order)
    return _accumulate(
        pieces, lambda total, a, b: _combined(kind, total, a * b), start, factors, mask
    )


def _resized(x: Expr, type: ir.Type) -> Expr:
    """A contraction computes in the type of its accumulator, and takes integers as signed."""
    if x.is_float:
        return x.convert("arith.extf" if x.bits < bits_of(type) else "arith.truncf", type)
    return x.convert("arith.sitofp", type) if isinstance(type, ir.FloatType) else x.resize(type)


def _outer_product(
    pieces: Pieces, op: ir.Operation, left: Elements, right: Elements, start: Elements | None = None
) -> Elements:
    """MLIR promises a fused multiply-add for this operation."""
    factors, kind = np.broadcast_arrays(left[:, None] if right.ndim else left, right), _kind_of(op)
    if start is None:
        return pieces.map(Expr.__mul__, *factors)

    def step(total: Expr, a: Expr, b: Expr) -> Expr:
        if kind == "add" and a.is_float:
            return a.apply("math.fma", b, total)
        return _combined(kind, total, a * b)

    return _accumulate(pieces, step, start, factors, _mask(pieces, op, range(start.ndim)))


def _scan(pieces: Pieces, op: ir.Operation, terms: Elements, start: Elements) -> list[Elements]:
    """As upstream's lowering, an inclusive scan leaves `start` out."""
    axis, kind = op.attributes["reduction_dim"].value, _kind_of(op)
    steps = [part.squeeze(axis) for part in np.split(terms, terms.shape[axis], axis)]
    totals, *rest = (
        ([steps[0]], *steps[1:]) if op.attributes["inclusive"].value else ([start], *steps[:-1])
    )
    for step in rest:
        totals.append(pieces.map(lambda a, b: _combined(kind, a, b), totals[-1], step))
    return [np.stack(totals, axis), totals[-1]]


REDUCTIONS: dict[str, Callable[..., Elements | list[Elements]]] = {
    "vector.contract": _contract,
    "vector.multi_reduction": _reduce,
    "vector.outerproduct": _outer_product,
    "vector.reduction": _reduce,
    "vector.scan": _scan,
}
