"""Reductions and products of vectors, which take their terms in the order of the loops."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np
from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    bits_of,
    constant,
    element_of,
    emit,
    ravel,
    select,
)

from .pieces import MAX_LANES, Elements, Formula, Pieces, rows_of
from .scratch import read_row, write_row

MAX_UNROLLED_STEPS = 1024
"""Instructions for the steps of a reduction, whose totals stay in registers meanwhile."""


def _kind_of(op: ir.Operation) -> str:
    return re.split("[<>]", str(op.attributes["kind"]))[1] if "kind" in op.attributes else "add"


def _combined(kind: str, a: Expr, b: Expr) -> Expr:
    suffix = "" if kind.startswith(("min", "max")) else "f" if a.is_float else "i"
    return a.apply(f"arith.{kind}{suffix}", b)


def _accumulate(
    pieces: Pieces,
    op: ir.Operation,
    step: Callable[..., Expr],
    total: Elements,
    parts: Sequence[Formula],
    order: Sequence[int],
) -> Elements:
    """Takes `total = step(total, *parts)` for all steps. `order` has the loops that are reduced,
    and then those of `total`."""
    so_far = Formula(lambda x: x, [total])
    formula = Formula.of(step, so_far, *parts)
    if op.parent.name == "vector.mask":
        formula = _masked(formula, pieces.formula(op.parent.operands[0]))
    operands = [x.transpose(order) for x in np.broadcast_arrays(*formula.operands[1:])]
    shape = operands[0].shape
    width = pieces.width_for(*map(pieces.type_of, operands)) if total.size > 1 else 1
    if not pieces.unrolls(total.size, width) or not pieces.unrolls(
        math.prod(shape), width, MAX_UNROLLED_STEPS
    ):
        return _in_loops(pieces, formula.compute, total, operands)
    for at in np.ndindex(*shape[: len(shape) - total.ndim]):
        rows = [operand[(*at, ...)] for operand in operands]
        total = pieces.map(formula.compute, total, *rows)
    return total


def _masked(step: Formula, mask: Formula) -> Formula:
    def compute(*rows: Expr) -> Expr:
        count = len(step.operands)
        return select(mask.compute(*rows[count:]), step.compute(*rows[:count]), rows[0])

    return Formula(compute, [*step.operands, *mask.operands])


def _in_loops(
    pieces: Pieces, step: Callable[..., Expr], total: Elements, operands: Sequence[Elements]
) -> Elements:
    totals, rank = pieces.copy(total), operands[0].ndim

    def body(at: list[Expr], rows: list[Expr]) -> None:
        place = ravel(at[rank - total.ndim :], total.shape)
        write_row(step(read_row(totals, place, 1, rows[0].lanes or 1), *rows), totals, place)

    types = map(pieces.type_of, (total, *operands))
    pieces.loop_over(body, operands, pieces.width_for(*types) if total.size > 1 else 1)
    return pieces.stored_in(totals, total.shape)


def _reduce(pieces: Pieces, op: ir.Operation) -> list[Elements]:
    kind, type, terms = _kind_of(op), element_of(op.result.type), pieces.formula(op.operands[0])
    shape = op.operands[0].type.shape
    axes = range(len(shape))
    reduced = sorted(op.attributes["reduction_dims"] if "multi" in op.name else axes)
    order = [*reduced, *(axis for axis in axes if axis not in reduced)]
    start = pieces[
        op.operands[1] if len(op.operands) > 1 else constant(_identity(kind, type), type).value
    ]
    is_of_integers = isinstance(op.result.type, ir.IntegerType | ir.IndexType)  # In any order.
    in_vectors = pieces.width_for() > 1 and pieces.unrolls(math.prod(shape), MAX_LANES)
    if is_of_integers and in_vectors and op.parent.name != "vector.mask":
        rows = [pieces.piece(terms.operands[0][at]) for at in rows_of(shape, -1, MAX_LANES)]
        parts = [
            emit("vector.reduction", type, x, kind=op.attributes["kind"]) if x.lanes else x
            for x in rows
        ]
        terms, order = Formula(terms.compute, [np.array(list(map(pieces.scalar, parts)))]), [0]
    return [_accumulate(pieces, op, lambda a, b: _combined(kind, a, b), start, [terms], order)]


def _identity(kind: str, type: ir.Type) -> float:
    if kind == "add":
        return -0.0
    sign = 1 << bits_of(type) - 1
    by_kind: dict[str, float] = {"mul": 1, "and": -1, "minui": -1, "minsi": sign - 1, "maxsi": sign}
    by_kind |= {"minimumf": np.inf, "maximumf": -np.inf, "minnumf": np.nan, "maxnumf": np.nan}
    return by_kind.get(kind, 0)


def _contract(pieces: Pieces, op: ir.Operation) -> list[Elements]:
    left, right, start = (pieces[value] for value in op.operands)
    maps = op.attributes["indexing_maps"]
    *reads, kept = ([x.position for x in map.value.results] for map in maps)
    rank, kind, type = len(op.attributes["iterator_types"]), _kind_of(op), pieces.type_of(start)

    def over_all_loops(factor: Elements, loops: list[int]) -> Formula:
        absent = tuple(loop for loop in range(rank) if loop not in loops)
        elements = np.expand_dims(factor.transpose(np.argsort(loops).tolist()), absent)
        return Formula(lambda x: _resized(x, type), [elements])

    def step(total: Expr, a: Expr, b: Expr) -> Expr:
        return _combined(kind, total, a * b)

    order = [loop for loop in range(rank) if loop not in kept] + kept
    factors = list(map(over_all_loops, (left, right), reads))
    return [_accumulate(pieces, op, step, start, factors, order)]


def _resized(x: Expr, type: ir.Type) -> Expr:
    """A contraction computes in the type of its accumulator, and takes integers as signed."""
    if x.is_float:
        return x.convert("arith.extf" if x.bits < bits_of(type) else "arith.truncf", type)
    return x.convert("arith.sitofp", type) if isinstance(type, ir.FloatType) else x.resize(type)


def _outer_product(pieces: Pieces, op: ir.Operation) -> list[Elements]:
    """MLIR promises a fused multiply-add for this operation."""
    left, right, *start = (pieces[value] for value in op.operands)
    factors, kind = np.broadcast_arrays(left[:, None] if right.ndim else left, right), _kind_of(op)
    if not start:
        return [pieces.map(Expr.__mul__, *factors)]

    def step(total: Expr, a: Expr, b: Expr) -> Expr:
        if kind == "add" and a.is_float:
            return a.apply("math.fma", b, total)
        return _combined(kind, total, a * b)

    parts = [Formula(lambda x: x, [factor]) for factor in factors]
    return [_accumulate(pieces, op, step, start[0], parts, range(start[0].ndim))]


def _scan(pieces: Pieces, op: ir.Operation) -> list[Elements]:
    """As upstream's lowering, an inclusive scan leaves its initial value out."""
    terms, start = (pieces[value] for value in op.operands)
    axis, kind = op.attributes["reduction_dim"].value, _kind_of(op)
    steps = [part.squeeze(axis) for part in np.split(terms, terms.shape[axis], axis)]
    first, *rest = steps if op.attributes["inclusive"].value else [start, *steps[:-1]]
    totals = [first]
    for step in rest:
        totals.append(pieces.map(lambda a, b: _combined(kind, a, b), totals[-1], step))
    return [np.stack(totals, axis), totals[-1]]


REDUCTIONS: dict[str, Callable[[Pieces, ir.Operation], list[Elements]]] = {
    "vector.contract": _contract,
    "vector.multi_reduction": _reduce,
    "vector.outerproduct": _outer_product,
    "vector.reduction": _reduce,
    "vector.scan": _scan,
}
