"""Guards as data: `a[0].shape[1] <= 15` is `("<=", ("size", 0, 1), 15)`. None is ever executed."""

import ast
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from .fields import below, item, malformed

Term: TypeAlias = int | tuple[Any, ...]
Guard: TypeAlias = tuple[str, Term, Term]
Axis: TypeAlias = tuple[int, int]
"""An input's number, and one of its axes."""
Shapes: TypeAlias = Sequence[Sequence[int]]

MAX_NESTING = 100

_RELATIONS = {
    "==": (ast.Eq, operator.eq),
    "!=": (ast.NotEq, operator.ne),
    "<": (ast.Lt, operator.lt),
    "<=": (ast.LtE, operator.le),
    ">": (ast.Gt, operator.gt),
    ">=": (ast.GtE, operator.ge),
}
_OPERATORS = {ast.Add: "+", ast.Mult: "*", ast.FloorDiv: "//"}
_FUNCTIONS: dict[str, Callable[[list[int]], int]] = {
    "+": sum,
    "*": math.prod,
    "//": lambda pair: pair[0] // pair[1],
    "max": max,
}


def parse(condition: str) -> Guard:
    """A guard as dialect/core/sizes.py writes it."""
    match ast.parse(condition, mode="eval").body:
        case ast.Compare(left, [relation], [right]):
            name = next(key for key, (kind, _) in _RELATIONS.items() if type(relation) is kind)
            return name, _term(left), _term(right)
    raise AssertionError(condition)


def _term(expression: ast.expr) -> Term:
    match expression:
        case ast.Constant(int(number)):
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return -number
        case ast.Subscript(
            ast.Attribute(ast.Subscript(_, ast.Constant(int(number))), "shape"),
            ast.Constant(int(axis)),
        ):
            return "size", number, axis
        case ast.BinOp(left, kind, right):
            name, operands = _OPERATORS[type(kind)], [right]
            # The sum of many sizes is one term, however deep Python nests it.
            while name != "//" and isinstance(left, ast.BinOp) and type(left.op) is type(kind):
                operands.insert(0, left.right)
                left = left.left
            return name, *map(_term, [left, *operands])
        case ast.Call(ast.Name("max"), [left, right]):
            return "max", _term(left), _term(right)
    raise AssertionError(ast.dump(expression))


def decode(described: Any, ranks: Sequence[int]) -> Guard:
    """A guard from JSON, over inputs of these ranks."""

    def term(given: Any, depth: int) -> Term:
        match given:
            case int() if type(given) is int:
                return given
            case ["size", number, axis]:
                return "size", number, below(axis, item(ranks, number, "an input"), "an axis")
            case [str(name), _, _, *more] if name in _FUNCTIONS and depth < MAX_NESTING:
                if not more or name in ("+", "*"):
                    return name, *[term(operand, depth + 1) for operand in given[1:]]
        raise malformed("a term", f"arithmetic on sizes, at most {MAX_NESTING} deep", given)

    match described:
        case [str(relation), left, right] if relation in _RELATIONS:
            return relation, term(left, 0), term(right, 0)
    raise malformed("a guard", "a comparison", described)


def value_of(term: Term, shapes: Shapes) -> int:
    if isinstance(term, int):
        return term
    if term[0] == "size":
        return int(shapes[term[1]][term[2]])
    return _FUNCTIONS[term[0]]([value_of(operand, shapes) for operand in term[1:]])


def holds(guard: Guard, shapes: Shapes) -> bool:
    relation, left, right = guard
    try:
        return bool(_RELATIONS[relation][1](value_of(left, shapes), value_of(right, shapes)))
    except ZeroDivisionError:
        return False


def axes_in(term: Term) -> Iterator[Axis]:
    """Of a term, or a guard."""
    if isinstance(term, tuple) and term[0] == "size":
        yield term[1], term[2]
    elif isinstance(term, tuple):
        for operand in term[1:]:
            yield from axes_in(operand)


def on_one(axis: Axis, is_one: bool) -> Guard:
    """Tracing specializes on this for each axis."""
    return "==" if is_one else "!=", ("size", *axis), 1


def is_on_one(guard: Guard) -> bool:
    return any(guard == on_one(axis, guard[0] == "==") for axis in axes_in(guard))


def text(guard: Guard, names: Sequence[str]) -> str:
    """As Python, with these names for the inputs."""

    def written(term: Term, is_operand: bool = False) -> str:
        if isinstance(term, int):
            return str(term)
        if term[0] == "size":
            return f"{names[term[1]]}.shape[{term[2]}]"
        if term[0] == "max":
            return f"max({written(term[1])}, {written(term[2])})"
        joined = f" {term[0]} ".join(written(operand, True) for operand in term[1:])
        return f"({joined})" if is_operand else joined

    return f"{written(guard[1])} {guard[0]} {written(guard[2])}"
