"""New arrays."""

import math
from typing import Any

import numpy as np

from linfuse.dialect.builder import Expr, index, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import broadcast_at, compute, element, filled
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.promotion import check_range, require_broadcasts, result_dtype
from linfuse.dialect.core.registry import Device, Scalar, Sizes, converter, creator, operator
from linfuse.dialect.core.sizes import Dim, Shape, Size
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.checks import MAX_ELEMENTS, check
from linfuse.dialect.ir.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    UINT64,
    DType,
    accumulator,
    as_dtype,
    is_float,
    is_integer,
    is_time,
)
from linfuse.dialect.ir.scalars import cast, scalar


def _dtype_or(dtype: Any, default: DType, *, times: bool = True) -> DType:
    return default if dtype is None else as_dtype(dtype, "dtype", times=times)


def _as_array(x: Tensor, dtype: Any, copy: bool | None) -> Tensor:
    dtype = _dtype_or(dtype, x.dtype)
    copies = copy is not None and arguments.flag(copy, "copy")
    if copy is not None and not copies and dtype != x.dtype:
        raise ValueError(f"copy must not be False, as {x.dtype} has to become {dtype}")
    check_range("asarray", x, dtype)
    return x.astype(dtype, copy=copies)


@converter
def asarray(
    obj: Tensor, dtype: Any = None, *, device: Device = None, copy: bool | None = None
) -> Tensor:
    """An array, list or number as an array; inside `jit`, as a traced one."""
    return _as_array(obj, dtype, copy)


@converter
def from_dlpack(x: Tensor, *, device: Device = None, copy: bool | None = None) -> Tensor:
    """Another library's array, as by `asarray`."""
    return _as_array(x, None, copy)


@creator
def full(shape: Shape, fill_value: Tensor, dtype: Any = None, *, device: Device = None) -> Tensor:
    """An array of `shape` that holds `fill_value`, broadcast to it."""
    lengths, dtype = arguments.shape(shape), _dtype_or(dtype, fill_value.dtype)
    require_broadcasts(fill_value, lengths, "fill_value")
    check_range("full", fill_value, dtype)
    if is_time(dtype):
        fill_value = fill_value.astype(dtype)
        dtype = fill_value.dtype
    return compute(lengths, lambda *i: cast(fill_value[broadcast_at(fill_value, i)], dtype))


@creator
def zeros(shape: Shape, dtype: Any = None, *, device: Device = None) -> Tensor:
    """An array of zeros, by default in float64."""
    return filled(arguments.shape(shape), 0, _dtype_or(dtype, FLOAT64))


@creator
def ones(shape: Shape, dtype: Any = None, *, device: Device = None) -> Tensor:
    """An array of ones, by default in float64."""
    return filled(arguments.shape(shape), 1, _dtype_or(dtype, FLOAT64))


@creator
def empty(shape: Shape, dtype: Any = None, *, device: Device = None) -> Tensor:
    """An array whose elements are not specified."""
    return zeros(shape, dtype)


@creator
def full_like(x: Tensor, fill_value: Tensor, dtype: Any = None, *, device: Device = None) -> Tensor:
    """As `full`, with the shape and by default the dtype of `x`."""
    return full(x.shape, fill_value, _dtype_or(dtype, x.dtype))


@creator
def zeros_like(x: Tensor, dtype: Any = None, *, device: Device = None) -> Tensor:
    """Zeros, with the shape and by default the dtype of `x`."""
    return filled(x.shape, 0, _dtype_or(dtype, x.dtype))


@creator
def ones_like(x: Tensor, dtype: Any = None, *, device: Device = None) -> Tensor:
    """Ones, with the shape and by default the dtype of `x`."""
    return filled(x.shape, 1, _dtype_or(dtype, x.dtype))


@creator
def empty_like(x: Tensor, dtype: Any = None, *, device: Device = None) -> Tensor:
    """As `empty`, with the shape and by default the dtype of `x`."""
    return zeros_like(x, dtype)


@creator
def arange(
    start: Sizes, stop: Sizes = None, step: Sizes = 1, dtype: Any = None, *, device: Device = None
) -> Tensor:
    """The numbers from `start` up to but not including `stop`. `arange(n)` starts at 0.

    >>> lf.arange(1, 10, 4)
    array([1, 5, 9])
    """
    given = {"start": 0, "stop": start} if stop is None else {"start": start, "stop": stop}
    given["step"] = step
    first, _, stride = numbers = [_number(value, name) for name, value in given.items()]
    is_whole = not any(is_float(x.dtype) for x in numbers)
    dtype = _dtype_or(dtype, INT64 if is_whole else FLOAT64, times=False)
    if dtype == BOOL:
        raise TypeError("dtype must be one of the integers or floats, got bool")
    check_range("arange", first, dtype)
    if stride.literal == 0:
        raise ValueError("step must not be zero")
    is_known = all(x.resolve for x in numbers)
    if is_whole:
        length = _whole_steps(*given.values()) if is_known else _traced_steps(*numbers)
    else:
        length = _steps(*numbers)
    # NumPy rounds the first two values to the dtype, and goes on by their difference.
    pair = (first, first.astype(INT64) + stride.astype(INT64) if is_whole else first + stride)
    origin, second = (cast(cast(element(x), dtype), accumulator(dtype)) for x in pair)

    def value(i: Expr) -> Expr:
        later = origin + cast(i, accumulator(dtype)) * (second - origin)
        return cast(
            select(i > 1, later, select(i > 0, second, origin)) if later.is_float else later, dtype
        )

    return compute([length], value)


def _number(value: Any, name: str) -> Tensor:
    x = as_tensor(value, name)
    if x.ndim:
        raise ValueError(f"{name} must be a number, got shape {x.shape}")
    return x


def _whole_steps(start: Any, stop: Any, step: Any) -> Dim:
    first, last, stride = (
        arguments.size(
            int(x) if isinstance(x, bool | np.ndarray) else x, "each of start, stop and step"
        )
        for x in (start, stop, step)
    )
    sizes.require(stride, "!=", 0, ValueError, "step must not be zero")
    distance = last - first
    return sizes.maximum(distance if sizes.identical(stride, 1) else -(-distance // stride), 0)


def _traced_steps(*numbers: Tensor) -> Dim:
    """The bounds may lie further apart than any size, as timestamps do."""
    first, last, stride = (cast(element(x), INT64) for x in numbers)
    check(stride != 0, ValueError, "step must not be zero")
    rises = stride > 0
    low, high = select(rises, first, last), select(rises, last, first)
    distance, pace = (cast(x, UINT64) for x in (high - low, select(rises, stride, -stride)))
    return sizes.from_data(select(low < high, (distance - 1) // pace.maximum(1) + 1, 0))


def _steps(start: Tensor, stop: Tensor, step: Tensor) -> Dim:
    rule = "arange needs a finite number of steps, and a step that is not zero"
    if all(x.literal is not None for x in (start, stop, step)):
        a, b, c = (x.literal if x.weak else x.dtype.type(x.literal) for x in (start, stop, step))
        with np.errstate(all="ignore"):
            count = float((b - a) / c)
        if not math.isfinite(count):
            raise ValueError(f"{rule}; got {a} to {b} by {c}")
        underflows = count == 0 and a != b and math.copysign(1, count) > 0
        return 1 if underflows else max(math.ceil(count), 0)
    steps = cast(element((stop - start) / step), FLOAT64).apply("math.ceil")
    check(steps.apply("math.absf") < math.inf, ValueError, rule)
    return sizes.from_data(cast(steps.maximum(0).minimum(2.0 * MAX_ELEMENTS), INT64))


@creator
def linspace(
    start: Scalar,
    stop: Scalar,
    num: Sizes = 50,
    endpoint: bool = True,
    *,
    dtype: Any = None,
    device: Device = None,
) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`. `endpoint=False` leaves `stop` out.

    >>> lf.linspace(0, 1, 3)
    array([0. , 0.5, 1. ])
    """
    length, has_end = arguments.length(num, "num"), arguments.flag(endpoint, "endpoint")
    real = result_dtype("linspace", start, stop)
    real = real if is_float(real) else FLOAT64
    dtype, intervals = (
        _dtype_or(dtype, real, times=False),
        index(sizes.extent(length)) - int(has_end),
    )
    first, last, parts = (
        cast(x, real) for x in (element(start), element(stop), intervals.maximum(1))
    )
    step = (last - first) / parts

    def value(i: Expr) -> Expr:
        count = cast(i, real)
        number = select(step == 0, count / parts * (last - first), count * step) + first
        if has_end:
            number = select((i == intervals) & (i > 0), last, number)
        return cast(number.apply("math.floor") if is_integer(dtype) else number, dtype)

    return compute([length], value)


def _diagonal(k: Any) -> Expr:
    offset = arguments.size(k, "k")
    if not isinstance(offset, Size):
        offset = max(-MAX_ELEMENTS, min(offset, MAX_ELEMENTS))
    return index(sizes.extent(offset))


@creator
def eye(
    n_rows: Sizes, n_cols: Sizes = None, k: Sizes = 0, dtype: Any = None, *, device: Device = None
) -> Tensor:
    """A matrix with ones on the diagonal that lies `k` above the main one."""
    rows, offset = arguments.length(n_rows, "n_rows"), _diagonal(k)
    columns = rows if n_cols is None else arguments.length(n_cols, "n_cols")
    dtype = _dtype_or(dtype, FLOAT64, times=False)
    return compute([rows, columns], lambda i, j: cast(j == i + offset, dtype))


def _triangle(x: Tensor, k: Any, is_lower: bool) -> Tensor:
    arguments.require_rank(x, "x", 1)
    offset = _diagonal(k)

    def value(*i: Expr) -> Expr:
        is_kept = i[-1] <= i[-2] + offset if is_lower else i[-1] >= i[-2] + offset
        return select(is_kept, x[i[-x.ndim :]], scalar(0, x.dtype))

    return compute(x.shape * 2 if x.ndim == 1 else x.shape, value)


@operator
def tril(x: Tensor, k: Sizes = 0) -> Tensor:
    """Each matrix with zeros above its diagonal `k`."""
    return _triangle(x, k, True)


@operator
def triu(x: Tensor, k: Sizes = 0) -> Tensor:
    """Each matrix with zeros below its diagonal `k`."""
    return _triangle(x, k, False)


@creator
def meshgrid(*arrays: Tensor, indexing: str = "xy") -> tuple[Tensor, ...]:
    """The coordinate grids of vectors. `"xy"` swaps their first two axes, and `"ij"` does not."""
    vectors, axes = [x.reshape(-1) for x in arrays], list(range(len(arrays)))
    if arguments.choice(indexing, "indexing", "xy", "ij") == "xy":
        axes[:2] = axes[1::-1]
    shape = [vectors[axis].shape[0] for axis in axes]

    def spread(x: Tensor, axis: int) -> Tensor:
        return compute(shape, lambda *i: x[i[axis]])

    return tuple(map(spread, vectors, axes))
