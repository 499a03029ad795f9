"""Guards: the conditions on sizes and Python numbers under which a trace stays valid.

A guard is data. An expression is an int, or a tuple of an operator and its operands:

    ("<=", ("size", 1, 0), 15)                             edges.shape[0] <= 15
    ("<", ("*", ("number", 2), 2), ("float", "0x1p-1"))    scale * 2 < 0.5

`("size", k, axis)` is a size of the input k, and `("number", k)` the Python number that is the
input k. The operators are Python's own, so an expression computes what the traced function did.
The native dispatcher (runtime/dispatch/guard_words.py) and exported files take the same tuples.
"""

import enum
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

Expression: TypeAlias = int | tuple[Any, ...]
Guard: TypeAlias = tuple[Any, ...]
"""An expression whose value is a bool."""
Axis: TypeAlias = tuple[int, int]
"""An input's number, and one of its axes."""
Evaluator: TypeAlias = Callable[[Sequence[Any]], Any]
"""Takes the inputs of a call, as arrays."""

MAX_LEAVES = 500
"""The most sizes and numbers in a formula that may become part of another. A shared part counts
each time, so `y = y * y` in a loop cannot make a guard that takes exponential time to evaluate."""

RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
"""For ints. With a NaN, neither `<` nor `>=` holds."""

_BINARY: dict[str, Callable[[Any, Any], Any]] = RELATIONS | {
    "+": operator.add,  # This and `*` take any number of operands from two.
    "*": operator.mul,
    "-": operator.sub,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "max": max,
}
_UNARY: dict[str, Callable[[Any], Any]] = {
    "+": operator.pos,
    "-": operator.neg,
    "~": operator.invert,
    "not": operator.not_,
    "abs": abs,
    "bool": bool,
    "str": str,
}
_LEAVES = ("size", "number", "float")


class Role(enum.IntEnum):
    """Why a trace has noted a condition. One that is noted twice keeps the higher role."""

    MATCHED = 0
    """Two sizes that meet in a broadcast are equal. This is no guard: see UNBROADCAST."""
    CHECKED = 1
    """The code checks it and raises an error, so it is no guard. It shows which sizes are tied."""
    PREFERRED = 2
    """Without it the code would be as right, but other code would be faster."""
    UNBROADCAST = 3
    """A size is not 1, so it is not broadcast. Where all that is MATCHED holds, it may be 1."""
    SIZE_CLASS = 4
    """An upper bound that the code relies on. Code for a higher bound would be as right."""
    PINNED = 5
    """It holds a size to one value, which Python has taken as a number."""
    NEEDED = 6

    @property
    def is_guard(self) -> bool:
        return self > Role.CHECKED


def constant(value: float) -> Expression:
    """As tuples compare, 1, 1.0 and True would be one expression, and so would 0.0 and -0.0."""
    if isinstance(value, float):
        return "float", float.hex(value)
    return ("bool", int(value)) if isinstance(value, bool) else int(value)


def opposite(guard: Guard) -> Guard:
    """Of a comparison of ints."""
    return OPPOSITES[guard[0]], *guard[1:]


def _operands(expression: Expression) -> Sequence[Expression]:
    return () if isinstance(expression, int) or expression[0] in _LEAVES else expression[1:]


def leaves(expression: Expression) -> Iterator[Expression]:
    """Its sizes, numbers and constants, from the left."""
    rest = [expression]
    while rest:
        if operands := _operands(last := rest.pop()):
            rest += reversed(operands)
        else:
            yield last


def is_too_large(expression: Expression) -> bool:
    return sum(1 for _ in leaves(expression)) > MAX_LEAVES


def depth(expression: Expression) -> int:
    return 1 + max(map(depth, _operands(expression)), default=-1)


def axes_in(expression: Expression) -> list[Axis]:
    sizes = (x for x in leaves(expression) if isinstance(x, tuple) and x[0] == "size")
    return list(dict.fromkeys((number, axis) for _, number, axis in sizes))


def evaluator(expression: Expression) -> Evaluator:
    """A function that computes it. That raises what Python's arithmetic raises."""
    match expression:
        case int():
            return lambda _: expression
        case ("float", digits):
            value = float.fromhex(digits)
            return lambda _: value
        case ("size", number, axis):
            return lambda inputs: inputs[number].shape[axis]
        case ("number", number):
            return lambda inputs: inputs[number].item()
        case (name, ("size", number, axis), int(bound)):  # Most guards: this saves two calls.
            binary = _BINARY[name]
            return lambda inputs: binary(inputs[number].shape[axis], bound)
    name, operands = expression[0], list(map(evaluator, expression[1:]))
    if len(operands) == 1:
        unary, only = _UNARY[name], operands[0]
        return lambda inputs: unary(only(inputs))
    binary, left, right = _BINARY[name], operands[0], operands[1]
    if len(operands) == 2:
        return lambda inputs: binary(left(inputs), right(inputs))
    return lambda inputs: functools.reduce(binary, [each(inputs) for each in operands])


def first_broken(conditions: Sequence[Evaluator], inputs: Sequence[Any]) -> Evaluator | None:
    """The first that does not hold. One that raises an error does not: a new trace reports it."""
    try:
        for condition in conditions:
            if not condition(inputs):
                return condition
    except (ArithmeticError, TypeError, ValueError):
        return condition
    return None


def text(expression: Expression, names: Sequence[str], bare: Sequence[str] = ()) -> str:
    """As Python would write it, with these names for the inputs.

    The inputs that are named in `bare` are arrays that only carry a size, and stand for that size.
    """

    def written(part: Expression, is_operand: bool = True) -> str:
        match part:
            case int():  # Python refuses to write thousands of decimal digits.
                whole = str(part) if part.bit_length() <= 1024 else hex(part)
            case ("float", digits):
                whole = repr(float.fromhex(digits))
            case ("number", number):
                return names[number]
            case ("size", number, axis):
                return names[number] + f".shape[{axis}]" * (names[number] not in bare)
            case ("not", operand):
                whole = f"not {written(operand, False)}"
            case (name, *operands) if name.isalpha():
                return f"{name}({', '.join(written(each, False) for each in operands)})"
            case (name, operand):
                whole = name + written(operand)
            case ("**", base, exponent):
                is_signed = (left := written(base))[0] == "-"
                whole = f"{f'({left})' if is_signed else left} ** {written(exponent)}"
            case (name, *operands):
                whole = f" {name} ".join(written(each, name not in RELATIONS) for each in operands)
        return f"({whole})" if is_operand and _operands(part) else whole

    return written(expression, False)
