"""NumPy's descending orders, which end with NaN and NaT. linfuse's operators begin with them."""

from typing import Any

from linfuse.dialect.core import arguments
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ir.dtypes import INT64, is_float, is_time
from linfuse.dialect.ops.gathering import take_along_axis

_MODES = "largest", "smallest"


def ends_with_nan(name: str, given: dict[str, Any]) -> bool:
    """Whether NumPy's function of this name differs from the operator, for these arguments."""
    if name == "top_k":
        is_falling = arguments.choice(given.get("mode", "largest"), "mode", *_MODES) == "largest"
    else:
        is_falling = "descending" in given and arguments.flag(given["descending"], "descending")
    return is_falling and (is_float(given["x"].dtype) or is_time(given["x"].dtype))


def opposite(x: Tensor) -> Tensor:
    """It turns the order around but leaves NaN and NaT at the end, and is its own inverse."""
    if is_time(x.dtype):
        return (-x.view(INT64)).view(x.dtype)
    return -x if is_float(x.dtype) else ~x


def falling(name: str, x: Tensor, axis: int | None = -1, **options: Any) -> Any:
    """`sort`, `argsort` or `top_k`, by the rising order of the opposites."""
    x, axis = arguments.array_and_axis(x, axis)
    keys = opposite(x)
    if name == "top_k":
        order = OPERATORS[name](keys, options["k"], axis, "smallest").indices
        return take_along_axis(x, order, axis), order
    if name == "sort" and is_float(x.dtype) and x.dtype.itemsize > 2:  # Those keep a NaN's bits.
        return -OPERATORS[name](keys, axis)
    order = OPERATORS["argsort"](keys, axis)
    return order if name == "argsort" else take_along_axis(x, order, axis)
