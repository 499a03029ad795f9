"""`interp`: a search, and a straight line between the two points that it finds."""

from typing import Any

from linfuse.dialect.builder import Expr, index, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import as_position, compute, element
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.promotion import agree
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import FLOAT64, is_time
from linfuse.dialect.ir.scalars import cast
from linfuse.dialect.ir.times import refuse
from linfuse.dialect.ops.searching import searchsorted

from .declaring import numpy_function


def _number(value: Any, name: str) -> Tensor:
    number = as_tensor(value, name)
    arguments.require_rank(number, name, 0, 0)
    return number.astype(FLOAT64)


def _periodic(x: Tensor, xp: Tensor, fp: Tensor, period: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """All within one period, with the points in order and one more at each end."""
    check(element(period) != 0, ValueError, "period must not be 0")
    period, join = abs(period), OPERATORS["concat"]
    x, xp = x.astype(FLOAT64) % period, xp.astype(FLOAT64) % period
    order = OPERATORS["argsort"](xp)
    xp, fp = xp[order], fp[order]
    return x, join([xp[-1:] - period, xp, xp[:1] + period]), join([fp[-1:], fp, fp[:1]])


@numpy_function
def interp(
    x: Tensor, xp: Tensor, fp: Tensor, left: Any = None, right: Any = None, period: Any = None
) -> Tensor:
    if any(is_time(array.dtype) for array in (x, xp, fp)):
        refuse("interp does not take times or durations; divide durations by a unit first")
    arguments.require_rank(xp, "xp", 1, 1)
    arguments.require_rank(fp, "fp", 1, 1)
    agree(fp.shape[0], xp.shape[0], "fp must have the length {1} of xp, got {0}")
    sizes.require(xp.shape[0], ">", 0, ValueError, "xp must hold at least one point, got none")
    if period is not None:
        (x, xp, fp), left, right = _periodic(x, xp, fp, _number(period, "period")), None, None
    # NumPy compares in float64, which changes only integers of 64 bits.
    x, xp = (y.astype(FLOAT64) if y.dtype.itemsize == 8 else y for y in (x, xp))
    above, last = searchsorted(xp, x, "right"), index(sizes.extent(xp.shape[0] - 1))

    def point(k: Expr) -> tuple[Expr, Expr]:
        return cast(element(xp, k), FLOAT64), cast(element(fp, k), FLOAT64)

    (start, below), (end, beyond) = point(index(0)), point(last)
    below = below if left is None else element(_number(left, "left"))
    beyond = beyond if right is None else element(_number(right, "right"))

    def value(*i: Expr) -> Expr:
        at, k = cast(x[i], FLOAT64), as_position(above[i])
        (x0, y0), (x1, y1) = point((k - 1).maximum(0)), point(k.minimum(last))
        slope = (y1 - y0) / (x1 - x0)
        line, back = slope * (at - x0) + y0, slope * (at - x1) + y1
        # Beside an infinite point, the line is a number from one side at most.
        line = select(line.is_nan(), select(back.is_nan() & (y0 == y1), y0, back), line)
        line = select((at == x0) | (k > last), y0, line)
        line = select(at.is_nan() & (last > 0), at, line)
        return select(at > end, beyond, select(at < start, below, line))

    result = compute(x.shape, value)
    result._is_scalar = not x.ndim
    return result
