"""Finds the one-hot in a generic's body, and what the body gives where it is on and off."""

import math
from dataclasses import dataclass

from mlir import ir

from linfuse.dialect.builder import (
    CMPF,
    CMPI,
    Expr,
    bits_of,
    defining_op,
    index_type,
    int_type,
    select,
)

from .generic import Generic

ZERO_OR_NAN = "0 * x"
"""What a float is known to be where it is a product with zero."""

Known = float | str | None
"""A constant, ZERO_OR_NAN, or nothing."""

_CASTS = tuple(
    f"arith.{name}"
    for name in "index_cast index_castui trunci extsi extui sitofp uitofp extf truncf".split()
)


@dataclass(frozen=True)
class OneHot:
    """A comparison of a loop's counter with a value that does not change along that loop."""

    comparison: ir.Value
    is_equal: bool
    """Whether the comparison is true, rather than false, where the one-hot is on."""
    loop: int
    other: ir.Value
    capacity: int
    """The casts of the counter are exact for this many steps."""


def one_hots_in(generic: Generic) -> list[OneHot]:
    found = []
    for op in generic.ops:
        if op.name not in ("arith.cmpi", "arith.cmpf"):
            continue
        predicate = (CMPI if op.name == "arith.cmpi" else CMPF)[op.attributes["predicate"].value]
        if predicate not in ("eq", "oeq", "ne", "une"):
            continue
        for counter, other in (list(op.operands), list(op.operands)[::-1]):
            capacity = 1 << 63
            while cast := defining_op(counter, *_CASTS):
                capacity, counter = min(capacity, _whole_numbers(counter.type)), cast.operands[0]
            if (index := defining_op(counter, "linalg.index")) and index.parent == generic.op:
                loop = index.attributes["dim"].value
                if loop not in generic.dependence.get(other, ()):
                    found.append(OneHot(op.result, predicate.endswith("eq"), loop, other, capacity))
    return found


def _whole_numbers(type: ir.Type) -> int:
    """How many whole numbers, counting from 0, a type holds exactly."""
    if isinstance(type, ir.FloatType):
        return 1 << {"bf16": 8, "f16": 11, "f32": 24, "f64": 53}[str(type)]
    return 1 << bits_of(type) - 1


def as_position(number: Expr) -> Expr:
    """The counter that equals a number. It is negative if none can."""
    if number.is_float:
        number = number.convert("arith.extf", ir.F64Type.get())
        tame = select(number.apply("math.absf") < 2.0**53, number, -1)
        whole = tame.convert("arith.fptosi", int_type(64))
        number = select(whole.convert("arith.sitofp", number.type) == number, whole, -1)
    return number.resize(index_type())


def known_values(generic: Generic, hot: OneHot, is_on: bool) -> dict[ir.Value, Known]:
    """What can be told of the body's values where the one-hot is on, or off."""
    known: dict[ir.Value, Known] = {}

    def value_of(value: ir.Value) -> Known:
        if constant := defining_op(value, "arith.constant"):
            return getattr(constant.attributes["value"], "value", None)
        return known.get(value)

    for op in generic.ops:
        if len(op.results) == 1 and op.name.startswith("arith."):
            if op.result == hot.comparison:
                known[op.result] = is_on == hot.is_equal
            else:
                known[op.result] = _fold(op, list(map(value_of, op.operands)))
    return known


def _is_nothing(value: Known) -> bool:
    return value in (0, ZERO_OR_NAN)


def _fold(op: ir.Operation, operands: list[Known]) -> Known:
    name = op.name.removeprefix("arith.")
    if not operands:
        return None
    first = operands[0]
    if name == "select" and first is not None:
        return operands[1 if first else 2]
    if name in ("muli", "andi") and 0 in operands:
        return 0
    if name == "xori" and all(isinstance(operand, bool) for operand in operands):
        return first != operands[1]
    if name == "mulf" and any(map(_is_nothing, operands)):
        return ZERO_OR_NAN
    if name in ("divf", "negf") and _is_nothing(first):
        return ZERO_OR_NAN
    if op.name in _CASTS:  # Other constants might be rounded, or take a sign.
        is_signed_bit = name in ("extsi", "sitofp", "index_cast") and isinstance(first, bool)
        if _is_nothing(first) or (first == 1 and not is_signed_bit):
            if bits_of(op.result.type) == 1:
                return bool(first)
            return int(first) if isinstance(first, bool) else first
        if name in ("extf", "truncf") and isinstance(first, float) and math.isinf(first):
            return first
    return None
