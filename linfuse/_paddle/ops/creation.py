"""Constants, and tensors that follow from sizes alone."""

import numpy as np

from ...dialect import sizes
from ...dialect.dtypes import FLOAT64, INT64, is_float, named
from ...dialect.tensor import Tensor
from ...runtime.arrays import Array
from ..program import Type
from ..rules import Dims, OneDim, rule
from ..values import Value, converted, xp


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
    dtype, bounds = named(result.dtype), (start, stop, step)
    if not any(is_float(bound.dtype) for bound in bounds):
        return xp.arange(start.dim(), stop.dim(), step.integer(), dtype=dtype)
    if all(bound.constant is not None for bound in bounds):
        return xp.arange(*(float(np.asarray(b.constant).item()) for b in bounds), dtype=dtype)
    first, last, stride = (bound.scalar(FLOAT64) for bound in bounds)
    count = xp.astype(xp.maximum(xp.ceil((last - first) / stride), 0), INT64)
    return xp.astype(first + stride * xp.arange(Value(count).dim()), dtype)


@rule()
def linspace(start: Value, stop: Value, count: OneDim, *, result: Type) -> Tensor:
    first, last = (xp.astype(end.scalar(named(result.dtype)), FLOAT64) for end in (start, stop))
    step = (last - first) / sizes.at_least(count - 1, 1)
    return xp.astype(first + step * xp.arange(count), named(result.dtype))


@rule()
def eye(rows: OneDim, columns: OneDim, *, result: Type) -> Tensor:
    return xp.eye(rows, columns, dtype=named(result.dtype))


@rule()
def shape64(x: Value) -> Value:
    return Value.of_items(x.shape, INT64)


@rule()
def numel(x: Value) -> Value:
    return Value.of_items([sizes.total(x.shape)], INT64, is_scalar=True)
