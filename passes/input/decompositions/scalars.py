"""Rules for the `index` dialect, poison, and the functions of `math` that are made of others."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from mlir import ir

from linfuse.dialect.builder import (
    CMPF,
    CMPI,
    DYNAMIC,
    Expr,
    bits_of,
    constant,
    element_of,
    emit,
    index,
    index_type,
)
from linfuse.dialect.ir import shaped

Rule: TypeAlias = Callable[[ir.Operation], Sequence[Expr | ir.Value]]
"""Builds the values that replace an operation's results."""

_ALSO_IN_ARITH = """add and mul or shl sub xor ceildivs divs floordivs maxs mins rems shrs
    ceildivu divu maxu minu remu shru""".split()


def _in_arith(op: ir.Operation) -> list[Expr]:
    return [emit(f"arith.{op.name.removeprefix('index.')}i", index_type(), *op.operands)]


def _compare(op: ir.Operation) -> list[Expr]:
    predicate = next(name for name in CMPI if f" {name}>" in str(op.attributes["pred"]))
    return [Expr(op.operands[0]).compare(predicate, Expr(op.operands[1]))]


def _cast(op: ir.Operation) -> list[Expr]:
    value = Expr(op.operands[0], unsigned=op.name == "index.castu")
    resized = value.resize(op.result.type)
    return [-resized if value.is_bool and not value.unsigned else resized]


def _constant(op: ir.Operation) -> list[Expr]:
    return [constant(op.attributes["value"].value, op.result.type)]


def _poison(op: ir.Operation) -> list[Expr | ir.Value]:
    """Any value would do, so it is 0. But an integer division also runs in a vector's padding."""
    type = op.result.type
    if isinstance(type, ir.IntegerType | ir.IndexType):
        if any(use.owner.operation.name == "vector.transfer_read" for use in op.result.uses):
            return [constant(1, type)]
    if isinstance(type, ir.RankedTensorType) and not type.has_static_shape:
        sizes = [index(0) if size == DYNAMIC else size for size in type.shape]
        return [shaped.empty(sizes, type.element_type)]
    return [constant(0, type)]


def _sincos(op: ir.Operation) -> list[Expr]:
    return [emit(name, op.operands[0].type, op.operands[0]) for name in ("math.sin", "math.cos")]


def _clamp(op: ir.Operation) -> list[Expr]:
    """Upstream's `math-expand-ops` mixes up the two bounds."""
    x, low, high = op.operands
    return [emit("arith.maximumf", x.type, emit("arith.minimumf", x.type, x, high), low)]


def _is_normal(op: ir.Operation) -> list[Expr]:
    x, truth = op.operands[0], op.result.type
    is_half = isinstance(element_of(x.type), ir.F16Type)
    exponent = -14 if is_half else -1022 if bits_of(x.type) == 64 else -126
    size = emit("math.absf", x.type, x)
    above, below = (
        emit("arith.cmpf", truth, size, constant(bound, x.type), predicate=CMPF.index(predicate))
        for predicate, bound in (("oge", 2.0**exponent), ("olt", math.inf))
    )
    return [emit("arith.andi", truth, above, below)]


RULES: dict[str, Rule] = {
    **{f"index.{name}": _in_arith for name in _ALSO_IN_ARITH},
    "index.bool.constant": _constant,
    "index.casts": _cast,
    "index.castu": _cast,
    "index.cmp": _compare,
    "index.constant": _constant,
    "index.sizeof": lambda op: [index(64)],
    "math.clampf": _clamp,
    "math.isnormal": _is_normal,
    "math.sincos": _sincos,
    "ub.poison": _poison,
}
