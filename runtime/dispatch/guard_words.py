"""Spells a guard in the words that patterns.mlir evaluates.

A guard is a nested tuple, such as `("<=", ("size", 1, 0), 15)`: see dialect/support/guards.py.
"""

from collections.abc import Container
from typing import Any

from linfuse.runtime.layouts import Order, Term


class UnmatchableError(Exception):
    """Only Python can tell what this call means."""


_OPERATORS = {"+": Term.ADD, "*": Term.MULTIPLY, "//": Term.DIVIDE, "max": Term.MAX}
_ORDERS = {
    "<": Order.LESS,
    "==": Order.EQUAL,
    "<=": Order.LESS | Order.EQUAL,
    ">": Order.GREATER,
    "!=": Order.LESS | Order.GREATER,
    ">=": Order.GREATER | Order.EQUAL,
}


def guard_words(
    guard: tuple[Any, ...], first_slot: int, ints: Container[int]
) -> tuple[int, list[int]]:
    """The orders that a guard allows, and its two sides. `ints` are the slots of Python ints."""

    def terms(expression: Any) -> list[int]:
        match expression:
            case int(value) | ("bool", int(value)) if -(1 << 63) <= value < 1 << 63:
                return [Term.CONSTANT, value]
            case ("size", number, axis):
                return [Term.SIZE, first_slot + number, axis]
            case ("distance", number, axis):  # Between the elements along it, in bytes
                stride = [Term.STRIDE, first_slot + number, axis]
                return [Term.MAX, *stride, Term.MULTIPLY, Term.CONSTANT, -1, *stride]
            case ("number", number) if first_slot + number in ints:
                return [Term.INT, first_slot + number]
            case ("-", operand):
                return terms(("*", -1, operand))
            case ("-", left, right):
                return terms(("+", left, ("-", right)))
            case (name, operand) if name in _OPERATORS:
                return terms(operand)
            case (name, *operands) if name in _OPERATORS:
                half = (len(operands) + 1) // 2  # A long sum must not make a deep recursion.
                left, right = (name, *operands[:half]), (name, *operands[half:])
                return [_OPERATORS[name], *terms(left), *terms(right)]
        raise UnmatchableError

    if guard[0] not in _ORDERS:
        raise UnmatchableError
    return _ORDERS[guard[0]], [*terms(guard[1]), *terms(guard[2])]
