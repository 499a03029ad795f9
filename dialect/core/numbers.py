"""Arithmetic among traced Python numbers, such as `scale * 2` or `x.shape[0] / 2`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from linfuse.dialect.builder import Expr, select
from linfuse.dialect.ir.checks import DivisionError, RangeError, check
from linfuse.dialect.ir.dtypes import BOOL, FLOAT64, INT64, is_float, is_integer
from linfuse.dialect.ir.scalars import cast
from linfuse.dialect.support import guards, scope

from .compute import compute, element, read
from .conversion import as_tensor
from .tensor import OPERATORS, Sample, Tensor

_MAY_OVERFLOW = "add subtract multiply floor_divide pow negative abs bitwise_left_shift".split()
_ARITHMETIC = _MAY_OVERFLOW + "divide remainder positive bitwise_right_shift bitwise_invert".split()
_COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!="}
_SIGNS = _COMPARISONS | {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "floor_divide": "//",
    "remainder": "%",
    "pow": "**",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "bitwise_left_shift": "<<",
    "bitwise_right_shift": ">>",
    "negative": "-",
    "positive": "+",
    "abs": "abs",
    "bitwise_invert": "~",
}
"""The operators that a guard can hold, each with its sign there."""

MAX_DEPTH = 64
"""Of the operators in a number's formula, as a guard is evaluated by recursion. Python cannot
branch on a number that has a deeper one."""

MAX_EXPONENT = 1 << 10
"""Python takes long to raise an int to a huge power, which no dtype could hold."""

DIGIT_BITS = 29
"""Two such digits have more bits than a float, and fit in an int64 with some to spare."""


def as_numbers(name: str, operands: Sequence[Any]) -> list[Tensor]:
    """The operands in the dtypes with which Python would compute the operator `name`."""
    numbers = [as_tensor(operand, "an operand") for operand in operands]
    is_real = name == "divide" or any(is_float(x.dtype) for x in numbers)
    if name == "pow" and not is_real:
        is_real = _is_negative(numbers[1])  # 2**-1 is 0.5.
    if name in _ARITHMETIC and is_real:
        return [x.as_float() for x in numbers]
    if name in _ARITHMETIC:  # In Python, True + True is 2.
        return [x.astype(INT64) if x.dtype == BOOL else x for x in numbers]
    return numbers


def _is_negative(exponent: Tensor) -> bool:
    """A negative exponent makes a power of ints a float, so the code serves only one sign."""
    if exponent.literal is not None:
        return bool(exponent.literal < 0)
    if exponent.sample is None:
        return False
    is_negative = bool(exponent.sample.value < 0)
    if not _specializes(("<" if is_negative else ">=", exponent.sample.formula, 0)):
        sign = "be negative" if is_negative else "not be negative"
        message = f"the exponent of a Python int must {sign}, as in the example, got {{0}}"
        number = element(exponent.astype(INT64))
        check(number < 0 if is_negative else number >= 0, ValueError, message, number)
    return is_negative


def _specializes(condition: guards.Guard) -> bool:
    tracing = scope.current()
    return tracing is not None and tracing.guard_numbers(condition)


def apply(
    name: str, on_numbers: Callable[..., Any], operands: Sequence[Any], is_users: bool
) -> Any:
    """Gives a Python number again, which takes the dtype of the array that it meets next.

    In the user's code a comparison gives a real bool, on which the function is specialized.
    """
    given = [as_tensor(operand, "an operand") for operand in operands]
    if is_users and all(x.literal is not None for x in given):  # A size beyond 64 bits is one.
        return on_numbers(*(x.literal for x in given))
    sample = _sample(name, on_numbers, given)
    if is_users and sample is not None and name in _COMPARISONS:
        if _specializes(_as_guard(name, given, sample)):
            return sample.value
    numbers, known = as_numbers(name, given), [x.resolve for x in given if x.resolve]
    result: Tensor = OPERATORS[name](*numbers)
    _check(name, numbers, result)
    if is_users and name == "divide" and all(map(_fits_int64, given)):
        rounded = result
        result = compute((), lambda: _quotient(*(read(x, ()) for x in (*given, rounded))))

    def resolve() -> Any:
        return on_numbers(*(value() for value in known))

    is_known = len(known) == len(numbers)
    number = Tensor(
        result.value, result.dtype, (), weak=True, resolve=resolve if is_known else None
    )
    number.sample = sample
    return number


def _fits_int64(x: Tensor) -> bool:
    return x.dtype == INT64 and (x.literal is None or x.literal >= -(2**63))


def _quotient(a: Expr, b: Expr, of_floats: Expr) -> Expr:
    """Python rounds `a / b` once, though an int beyond 2**53 would be rounded on becoming a float.

    This is a long division in two digits, which floats estimate. A digit is the nearest one, so
    the remainder stays below the divisor, and comes out right although the products wrap around.
    """
    b = select(b == 0, 1, b)
    shifts = [(x.maximum(-x).apply("math.ctlz") - 1).maximum(0) for x in (a, b)]
    rest, divisor, digits = a << shifts[0], b << shifts[1], a.like(0)
    for _ in range(2):
        estimate = cast(rest, FLOAT64) / cast(divisor, FLOAT64) * 2.0**DIGIT_BITS
        digit = (estimate + 0.5).apply("math.floor").convert("arith.fptosi", a.type)
        rest, digits = (rest << DIGIT_BITS) - digit * divisor, (digits << DIGIT_BITS) + digit
    # One more bit says on which side of those digits the quotient lies, which settles a tie.
    odd = digits * 2 + select(rest == 0, 0, select((rest ^ divisor) < 0, a.like(-1), 1))
    exponent = shifts[1] - shifts[0] - (2 * DIGIT_BITS + 1)
    scale = ((exponent + 1023) << 52).convert("arith.bitcast", of_floats.type)
    return select(a == 0, of_floats, cast(odd, FLOAT64) * scale)


def _sample_of(x: Tensor) -> Sample | None:
    return x.sample if x.literal is None else Sample(x.literal, guards.constant(x.literal))


def _sample(name: str, on_numbers: Callable[..., Any], given: Sequence[Tensor]) -> Sample | None:
    samples = list(filter(None, map(_sample_of, given)))
    if len(samples) < len(given) or name not in _SIGNS:
        return None
    formula = (_SIGNS[name], *(each.formula for each in samples))
    grows = name in ("pow", "bitwise_left_shift") and abs(samples[1].value) > MAX_EXPONENT
    if grows or guards.is_too_large(formula) or guards.depth(formula) > MAX_DEPTH:
        return None
    try:
        value = on_numbers(*(each.value for each in samples))
    except (ArithmeticError, ValueError):  # The checks say so, for this call and for later ones.
        return None
    return None if isinstance(value, complex) or abs(value) >= 2**1024 else Sample(value, formula)


def _as_guard(name: str, given: Sequence[Tensor], comparison: Sample) -> guards.Guard:
    assert isinstance(comparison.formula, tuple)
    if comparison.value:
        return comparison.formula
    if name.startswith("less") and any(is_float(x.dtype) for x in given):  # It may be NaN.
        return "not", comparison.formula
    return guards.opposite(comparison.formula)


def _check(name: str, numbers: Sequence[Tensor], result: Tensor) -> None:
    """Python raises where NumPy gives an infinity, a NaN or a number that has wrapped around."""
    last = numbers[-1]
    if name in ("divide", "floor_divide", "remainder") and not last.literal:
        check(element(last) != 0, DivisionError, "a Python number is divided by zero")
    if name.endswith("shift") and last.literal is None:
        check(element(last) >= 0, ValueError, "a Python int is shifted by a negative count")
    if name == "pow" and is_float(result.dtype):
        base, exponent, power = map(element, (*numbers, result))
        size = [x.apply("math.absf") for x in (base, exponent, power)]
        are_finite = (size[0] < math.inf) & (size[1] < math.inf)
        is_pole = (base == 0) & (exponent < 0) & are_finite
        check(~is_pole, DivisionError, "the Python number 0 is raised to a negative power")
        message = "a power of Python floats must be real and finite; use numpy.power"
        check(~are_finite | (size[2] < math.inf), RangeError, message)
    if name in _MAY_OVERFLOW and is_integer(result.dtype):
        floats = [x.astype(FLOAT64) for x in numbers]
        is_shift = name == "bitwise_left_shift"
        estimate = element(floats[0] * 2 ** floats[1] if is_shift else OPERATORS[name](*floats))
        message = f"{name}: the result for Python ints must fit in 64 bits; make one a float"
        check(estimate.apply("math.absf") < 2.0**63, RangeError, message)
