"""Constants, and tensors that follow from sizes alone."""

import numpy as np

from linfuse._paddle.program import Type
from linfuse._paddle.rules import Dims, OneDim, rule
from linfuse._paddle.values import Value, converted, xp
from linfuse.dialect.core import sizes
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import FLOAT64, INT64, accumulator, is_float, named
from linfuse.runtime.inputs.arrays import Array


def constant(values: list[float], shape: list[int], dtype: str) -> Array:
    """Paddle writes integers as doubles too, so the largest comes back as 2**63."""
    if named(dtype).kind == "i":
        largest = np.iinfo(INT64).max
        values = [min(max(int(value), -largest - 1), largest) for value in values]
    return converted(values, named(dtype)).reshape(shape)


@rule()
def full(*, shape: list[int], value: float, result: Type) -> Array:
    return np.broadcast_to(constant([value], [], result.dtype), shape)


@rule()
def full_int_array(*, value: list[int], result: Type) -> Array:
    return constant([*value], [len(value)], result.dtype)


@rule("assign_value_")
def assign_value(old: Value, *, shape: list[int], values: list[float], result: Type) -> Array:
    return constant(values, shape, result.dtype)


@rule()
def full_with_tensor(value: Value, shape: Dims, *, result: Type) -> Tensor:
    return xp.broadcast_to(value.scalar(named(result.dtype)), shape)


@rule()
def full_like(x: Value, value: Value, *, result: Type) -> Tensor:
    return full_with_tensor(value, list(x.shape), result=result)


@rule()
def full_batch_size_like(
    x: Value,
    *,
    shape: list[int],
    value: float,
    input_dim_idx: int,
    output_dim_idx: int,
    result: Type,
) -> Tensor:
    """Paddle makes the 1 of `1 / x` with this, and leaves other sizes that are not fixed at -1."""
    wanted = [x.shape[axis] if size < 0 else size for axis, size in enumerate(shape)]
    if wanted:
        wanted[output_dim_idx] = x.shape[input_dim_idx]
    return xp.broadcast_to(constant([value], [], result.dtype), wanted)


@rule()
def arange(start: Value, stop: Value, step: Value, *, result: Type) -> Tensor:
    """Paddle casts the bounds to the result's dtype, and adds the step again and again."""
    dtype, bounds = named(result.dtype), (start, stop, step)
    if not is_float(dtype):
        start, stop, step = (Value(b.scalar(dtype)) if _is_traced_float(b) else b for b in bounds)
        return xp.arange(start.dim(), stop.dim(), step.integer(), dtype=dtype)
    first, last, stride = (xp.astype(b.scalar(dtype), accumulator(dtype)) for b in bounds)
    count: Dim = result.shape[0]
    if count < 0 or any(bound.constant is None for bound in bounds):
        count = Value(xp.astype(xp.maximum(xp.ceil((last - first) / stride), 0), INT64)).dim()
    return xp.cumulative_sum(xp.where(xp.arange(count) == 0, first, stride))


def _is_traced_float(bound: Value) -> bool:
    return is_float(bound.dtype) and bound.constant is None


@rule()
def linspace(start: Value, stop: Value, count: OneDim, *, result: Type) -> Tensor:
    """Each half is measured from its own end."""
    dtype = named(result.dtype)
    wide = accumulator(dtype) if is_float(dtype) else FLOAT64
    first, last = (xp.astype(end.scalar(dtype), wide) for end in (start, stop))
    step = (last - first) / xp.astype(sizes.at_least(count - 1, 1), wide)
    position = xp.arange(count)
    rising = first + step * xp.astype(position, wide)
    falling = last - step * xp.astype(count - 1 - position, wide)
    return xp.astype(xp.where(position < sizes.at_least(count // 2, 1), rising, falling), dtype)


@rule()
def eye(rows: OneDim, columns: OneDim, *, result: Type) -> Tensor:
    return xp.eye(rows, columns, dtype=named(result.dtype))


@rule()
def shape64(x: Value) -> Value:
    return Value.of_items(x.shape, INT64)


@rule()
def numel(x: Value) -> Value:
    return Value.of_items([sizes.total(x.shape)], INT64, is_scalar=True)
