"""Elementwise operations and masks. Those that only a reduction reads wait for it as formulas."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_

import numpy as np
from mlir import ir

from linfuse.dialect.builder import Expr, create, element_of, index
from linfuse.dialect.ir.attributes import MINOR
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.passes.common.expand_math import FUNCTIONS
from linfuse.passes.rewriting import attributes_of, body_of, has_one_use, operations, users

from .pieces import Elements, Formula, Pieces
from .scratch import scratch
from .shuffles import counting

MAX_FORMULA_DEPTH = 16
"""Each level takes a few of Python's frames."""

_MASKED_BY_FORMULAS = ("vector.contract", "vector.multi_reduction")


def mask_below(pieces: Pieces, op: ir.Operation) -> list[Elements | Formula]:
    """`vector.create_mask` and `vector.constant_mask`."""
    shape = op.result.type.shape
    bounds = list(map(Expr, op.operands)) or list(map(index, op.attributes["mask_dim_sizes"]))
    along_axes = [
        pieces.map(Expr.__lt__, counting(pieces, size, k, len(shape)), pieces.scalar(bound))
        for k, (size, bound) in enumerate(zip(shape or [1], bounds, strict=True))
    ]
    formula = Formula(lambda *rows: reduce(and_, rows), along_axes)
    inside = [operations(body_of(x))[0].name if len(x.regions) else "" for x in users(op.result)]
    if all(name in _MASKED_BY_FORMULAS for name in inside):
        return [formula]
    return [pieces.map(formula.compute, *along_axes)]


def elementwise(pieces: Pieces, op: ir.Operation) -> Sequence[Elements | Formula]:
    name = "math.fma" if op.name == "vector.fma" else op.name
    types, attributes = [element_of(result.type) for result in op.results], attributes_of(op)

    def compute(*rows: Expr) -> list[Expr]:
        results = create(name, rows, list(map(rows[0].shaped, types)), **attributes).results
        return list(map(Expr, results))

    if _can_wait(pieces, op):
        return [Formula.of(lambda *rows: compute(*rows)[0], *map(pieces.formula, op.operands))]
    operands = [np.broadcast_to(pieces[x], op.results[0].type.shape) for x in op.operands]
    if name in FUNCTIONS and pieces.width_for(*types) > 1:
        return [_in_a_generic(pieces, compute, operands)]
    return pieces.map_all(compute, operands, width=pieces.width_for(*types))


def _can_wait(pieces: Pieces, op: ir.Operation) -> bool:
    """Whether it leads only to the terms of a reduction. That then computes them in the rows that
    it needs, where it would otherwise transpose them."""
    for _ in range(MAX_FORMULA_DEPTH):
        if not op.name.startswith("arith.") or len(op.results) != 1 or not has_one_use(op.result):
            return False
        if pieces.width_for(*(x.type for x in (*op.operands, op.result))) < pieces.width_for():
            return False
        value, [op] = op.result, users(op.result)
        if op.name == "vector.multi_reduction":
            return bool(op.operands[0] == value and isinstance(op.result.type, ir.VectorType))
    return False


def _in_a_generic(
    pieces: Pieces, compute: Callable[..., list[Expr]], operands: Sequence[Elements]
) -> Elements:
    """`expand-math` writes a function for scalars, and `vectorize` runs that in vectors."""
    first, inputs = operands[0], list(map(pieces.copy, operands))
    output = scratch(first.size, pieces.type_of(first))
    with GenericBuilder([first.size]) as builder:
        elements = [builder.read(buffer, (0,)) for buffer in inputs]
        builder.write([Operand(output, (0,))])
        builder.finish(compute(*elements), **{MINOR: True})
    return pieces.stored_in(output, first.shape)
