"""`expand-vectors`: cuts the user's vectors into rows of one dimension, or for a GPU into scalars.

    %v = vector.transfer_read %x[%i, %j] : vector<2x8xf32>       %a = vector.load %x[%i, %j]
    %s = vector.multi_reduction <add>, %v, %t [0]           ->   %b = vector.load %x[%i + 1, %j]
                                                                 %s = %t + %a + %b

`lower-to-llvm` hands the rows to upstream. Its own patterns for vectors of higher rank read an
array of `i1` as bits, fuse a contraction's multiplications and additions, and lower only some
contractions under a mask.
"""

import numpy as np
from mlir import ir

from linfuse.dialect.builder import Expr, constant, create, element_of, select
from linfuse.passes.analysis.transfers import READS, WRITES
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import attributes_of, before, body_of, operations, walk
from linfuse.passes.support.masks import unmask
from linfuse.passes.targets.machine import machine_of

from .vectors.arithmetic import REDUCTIONS, axis_for, elementwise
from .vectors.memory import move
from .vectors.pieces import Elements, Pieces, last_long_axis, rows_of
from .vectors.shuffles import SHUFFLES, constant_elements, mask_below


@register
def expand_vectors(module: ir.Operation) -> None:
    if not any(op.name.startswith("vector.") for op in walk(module)):
        return
    for region in walk(module, "vector.mask"):
        unmask(region)
    ops = [op for op in walk(module)[1:] if op.parent.name != "vector.mask" and _has_vectors(op)]
    pieces = Pieces(machine_of(module).vector_bits is not None)
    arguments: list[ir.BlockArgument] = []
    for op in ops:
        with before(op):
            if op.name.startswith("scf."):
                arguments += _carry_pieces(pieces, op)
            else:
                for result, elements in zip(op.results, _expanded(pieces, op), strict=True):
                    pieces[result] = elements
    for op in reversed(ops):
        op.erase()
    for argument in reversed(arguments):
        argument.owner.erase_argument(argument.arg_number)
    clean_up(module)


def _is_vector(value: ir.Value) -> bool:
    return isinstance(value.type, ir.VectorType)


def _has_vectors(op: ir.Operation) -> bool:
    """Or poison, which pads them after a schedule that ran on buffers."""
    return op.name == "ub.poison" or any(map(_is_vector, (*op.operands, *op.results)))


def _expanded(pieces: Pieces, op: ir.Operation) -> list[Elements]:
    """The elements of each result."""
    if op.name in (*READS, *WRITES):
        return move(pieces, op)
    if op.name == "vector.mask":
        return _masked(pieces, op)
    if op.name in ("vector.create_mask", "vector.constant_mask"):
        return [mask_below(pieces, op, axis_for(op))]
    if op.name == "arith.constant":
        return [constant_elements(pieces, op)]
    if op.name == "ub.poison":
        return [pieces.scalar(constant(1, element_of(op.result.type)))]
    rule = SHUFFLES.get(op.name) or REDUCTIONS.get(op.name)
    if rule is None and not op.name.startswith(("arith.", "math.", "vector.fma")):
        raise InvalidIR(f"{op.name} is not supported on vectors", op.location)
    found = (rule or elementwise)(pieces, op, *(pieces[value] for value in op.operands))
    return found if isinstance(found, list) else [found]


def _masked(pieces: Pieces, op: ir.Operation) -> list[Elements]:
    """A reduction inside looks for the mask itself. There may be none."""
    *inside, end = operations(body_of(op))
    found = _expanded(pieces, inside[0]) if inside else [pieces[value] for value in end.operands]
    if len(op.operands) > 1:
        mask, otherwise = (pieces[value] for value in op.operands)
        return [pieces.map(select, mask, found[0], otherwise)]
    return found


def _carry_pieces(pieces: Pieces, op: ir.Operation) -> list[ir.BlockArgument]:
    """Rebuilds a loop, a condition or the end of one. The pieces of its vectors come after its
    other values. Returns the arguments that the pieces have replaced."""

    def rows(vector: ir.Value) -> list[tuple[tuple[int | slice | None, ...], ir.Type]]:
        shape, element = vector.type.shape, vector.type.element_type
        places, whole = (
            rows_of(shape, last_long_axis(shape), pieces.width_for(element)),
            np.empty(shape),
        )
        return [
            (at, ir.VectorType.get([n], element) if (n := whole[at].size) > 1 else element)
            for at in places
        ]

    def assemble(vector: ir.Value, parts: list[ir.Value]) -> None:
        elements = np.empty(vector.type.shape, np.int64)
        for at, _ in rows(vector):
            elements[at] = pieces.add(Expr(parts.pop(0)))
        pieces[vector] = elements

    operands = [Expr(value) for value in op.operands if not _is_vector(value)]
    for vector in filter(_is_vector, op.operands):
        operands += [pieces.piece(pieces[vector][at]) for at, _ in rows(vector)]
    kept, vectors = (
        [x for x in op.results if not _is_vector(x)],
        list(filter(_is_vector, op.results)),
    )
    types = [x.type for x in kept] + [type for vector in vectors for _, type in rows(vector)]
    new = create(op.name, operands, types, len(op.regions), **attributes_of(op))
    results, replaced = list(new.results), []
    for old in kept:
        old.replace_all_uses_with(results.pop(0))
    for vector in vectors:
        assemble(vector, results)
    for source, target in zip(op.regions, new.regions, strict=True):
        for block in list(source.blocks):
            block.append_to(target)
        for block in target.blocks:
            for vector in list(filter(_is_vector, block.arguments)):
                assemble(
                    vector, [block.add_argument(type, op.location) for _, type in rows(vector)]
                )
                replaced.append(vector)
    return replaced
