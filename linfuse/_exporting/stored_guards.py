"""Guards as a file has them: JSON lists that compare sizes, with none of Python's numbers."""

from collections.abc import Sequence
from typing import Any

from linfuse.dialect.support.guards import RELATIONS, Axis, Expression, Guard, axes_in

from .fields import below, item, malformed

MAX_NESTING = 100


def decode(described: Any, ranks: Sequence[int]) -> Guard:
    """A guard from JSON, over inputs of these ranks."""

    def term(given: Any, depth: int) -> Expression:
        match given:
            case int() if type(given) is int:
                return given
            case ["size", number, axis]:
                return "size", number, below(axis, item(ranks, number, "an input"), "an axis")
            case ["+" | "*", _, _, *_] | ["//" | "max", _, _] if depth < MAX_NESTING:
                return given[0], *[term(operand, depth + 1) for operand in given[1:]]
        raise malformed("a term", f"arithmetic on sizes, at most {MAX_NESTING} deep", given)

    match described:
        case [str(relation), left, right] if relation in RELATIONS:
            return relation, term(left, 0), term(right, 0)
    raise malformed("a guard", "a comparison", described)


def on_one(axis: Axis, is_one: bool) -> Guard:
    """A trace is specialized on this for each axis. `jit` has it in its key, a file as a guard."""
    return "==" if is_one else "!=", ("size", *axis), 1


def is_on_one(guard: Guard) -> bool:
    return any(guard == on_one(axis, guard[0] == "==") for axis in axes_in(guard))
