"""Arithmetic among traced Python numbers, such as `scale * 2` or `x.shape[0] / 2`."""

from collections.abc import Callable, Sequence
from typing import Any

from .checks import RangeError, check
from .compute import element
from .conversion import as_tensor
from .dtypes import BOOL, FLOAT64, INT64, is_integer
from .tensor import OPERATORS, Tensor

_MAY_OVERFLOW = "add subtract multiply floor_divide pow negative abs bitwise_left_shift".split()
_ARITHMETIC = (*_MAY_OVERFLOW, "divide", "remainder", "positive", "bitwise_right_shift")


def as_numbers(name: str, operands: Sequence[Any]) -> list[Tensor]:
    """The operands in the dtypes with which Python would compute the operator `name`."""
    numbers = [as_tensor(operand, "an operand") for operand in operands]
    if name in _ARITHMETIC:  # In Python, True + True is 2.
        numbers = [x.astype(INT64) if x.dtype == BOOL else x for x in numbers]
    if name == "pow" and (numbers[1].literal or 0) < 0:  # 2**-1 is 0.5.
        numbers = [x.astype(FLOAT64) for x in numbers]
    return numbers


def apply(name: str, on_numbers: Callable[..., Any], operands: Sequence[Any]) -> Tensor:
    """Gives a Python number again, which takes the dtype of the array that it meets next."""
    given = [as_tensor(operand, "an operand") for operand in operands]
    numbers, known = as_numbers(name, given), [x.resolve for x in given if x.resolve]
    result: Tensor = OPERATORS[name](*numbers)
    if name in _MAY_OVERFLOW and is_integer(result.dtype):  # Python's ints do not wrap.
        floats = [x.astype(FLOAT64) for x in numbers]
        is_shift = name == "bitwise_left_shift"
        estimate = element(floats[0] * 2 ** floats[1] if is_shift else OPERATORS[name](*floats))
        message = f"{name}: the result for Python ints must fit in 64 bits; make one a float"
        check(estimate.apply("math.absf") < 2.0**63, RangeError, message)

    def resolve() -> Any:
        return on_numbers(*(value() for value in known))

    is_known = len(known) == len(numbers)
    return Tensor(result.value, result.dtype, (), weak=True, resolve=resolve if is_known else None)
