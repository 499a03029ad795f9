"""Operators that find, encode or follow positions: searches, one_hot, lookups and slices."""

from collections.abc import Sequence
from typing import Any, Literal

from linfuse._paddle.rules import Axes, Axis, Dims, OneDim, rule
from linfuse._paddle.values import Value, xp
from linfuse.dialect.builder import Expr, index, int_type
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import compute
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import INT64, is_float
from linfuse.dialect.ir.scalars import cast

from .creation import constant

_OPEN_END = (1 << 31) - 1
"""What Paddle writes, with either sign, for a bound that a slice leaves out."""


@rule()
def searchsorted(sequence: Tensor, x: Tensor, *, out_int32: bool, right: bool) -> Tensor:
    if is_float(sequence.dtype) != is_float(x.dtype):  # As in C++, the integer is rounded.
        dtype = x.dtype if is_float(x.dtype) else sequence.dtype
        sequence, x = xp.astype(sequence, dtype), xp.astype(x, dtype)
    found = xp.searchsorted(sequence, x, side="right" if right else "left", out_int32=out_int32)
    # Paddle puts all that is not finite last, whatever the edges.
    return xp.where(xp.isfinite(x), found, sequence.shape[-1]) if is_float(x.dtype) else found


def _in_range(indices: Tensor, size: Dim, name: str) -> Tensor:
    """Where linfuse's operators would wrap a negative index or ignore a bad one, Paddle raises."""
    arguments.require_integers(indices, f"the indices of {name}")
    limit = index(sizes.extent(size)).resize(int_type(64))

    def checked(*i: Expr) -> Expr:
        given = cast(indices[i], INT64)
        message = f"{name}: an index must lie in [0, {{1}}), got {{0}}"
        check(given.compare("ult", limit), ValueError, message, given, limit)
        return given

    return compute(indices.shape, checked)


@rule()
def one_hot(indices: Tensor, depth: OneDim) -> Tensor:
    return xp.one_hot(_in_range(indices, depth, "one_hot"), depth)


@rule()
def embedding(indices: Tensor, table: Tensor, *, padding_idx: int) -> Tensor:
    ids = _in_range(indices, table.shape[0], "embedding")
    rows: Tensor = table[ids]
    return rows if padding_idx < 0 else xp.where((ids == padding_idx)[..., None], 0, rows)


@rule()
def sequence_mask(lengths: Tensor, longest: OneDim) -> Tensor:
    if sizes.is_minus_one(longest):
        longest = Value(xp.astype(xp.max(lengths), INT64)).dim()
    return xp.less(xp.arange(longest), lengths[..., None])


@rule()
def gather(x: Tensor, indices: Tensor, axis: Axis) -> Tensor:
    return index_select(x, xp.squeeze(indices, axis=1) if indices.ndim == 2 else indices, axis=axis)


@rule()
def index_select(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return xp.take(x, indices, axis=axis)


@rule()
def take_along_axis(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    """On the other axes, the indices may be fewer than the elements."""
    axis = arguments.axis(axis, x.ndim)
    key = [
        slice(None if other == axis or sizes.identical(*pair) else pair[1])
        for other, pair in enumerate(zip(x.shape, indices.shape, strict=True))
    ]
    return xp.take_along_axis(x[tuple(key)], indices, axis=axis)


@rule()
def index_sample(x: Tensor, indices: Tensor) -> Tensor:
    return xp.take_along_axis(x, _in_range(indices, x.shape[-1], "index_sample"), axis=1)


@rule()
def gather_nd(x: Tensor, indices: Tensor) -> Any:
    depth = indices.shape[-1]
    sizes.require(depth, "<=", x.ndim, ValueError, "an index has {0} parts, for {1} axes")
    return x[tuple(indices[..., axis] for axis in range(depth))]


@rule()
def masked_select(x: Tensor, mask: Tensor) -> Any:
    x, mask = xp.broadcast_arrays(x, mask)
    return x[mask]


@rule()
def nonzero(x: Tensor) -> Tensor:
    return xp.stack(list(xp.nonzero(x)), axis=1)


def _key(
    x: Tensor,
    axes: list[int],
    bounds: tuple[Sequence[Dim], Sequence[Dim], Sequence[int]],
    dropped: list[int],
) -> tuple[Any, ...]:
    key: list[Any] = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, *bounds, strict=True):
        is_open = isinstance(end, int) and (end >= _OPEN_END if step > 0 else end <= -_OPEN_END)
        is_last = isinstance(start, int) and start >= _OPEN_END and step < 0
        span = slice(None if is_last else start, None if is_open else end, step)
        key[arguments.axis(axis, x.ndim)] = start if axis in dropped else span
    return tuple(key)


@rule("slice")
def sliced(
    x: Tensor, starts: Dims, ends: Dims, *, axes: list[int], decrease_axis: list[int]
) -> Any:
    return x[_key(x, axes, (starts, ends, [1] * len(axes)), decrease_axis)]


@rule()
def strided_slice(x: Tensor, starts: Dims, ends: Dims, steps: Axes, *, axes: list[int]) -> Any:
    return x[_key(x, axes, (starts, ends, steps), [])]


@rule("set_value_with_tensor_")
def set_value_with_tensor(
    x: Tensor,
    new: Tensor,
    starts: Dims,
    ends: Dims,
    steps: Axes,
    *,
    axes: list[int],
    decrease_axes: list[int],
) -> Any:
    return x.at[_key(x, axes, (starts, ends, steps), decrease_axes)].set(new)


@rule("set_value_")
def set_value(
    x: Tensor,
    starts: Dims,
    ends: Dims,
    steps: Axes,
    *,
    axes: list[int],
    decrease_axes: list[int],
    shape: list[int],
    values: list[float],
) -> Any:
    new = Value(constant(values, [] if shape == [1] else shape, x.dtype.name)).tensor()
    return set_value_with_tensor(
        x, new, starts, ends, steps, axes=axes, decrease_axes=decrease_axes
    )


@rule()
def index_put(x: Tensor, indices: list[Tensor], new: Tensor, *, accumulate: bool) -> Any:
    if new.ndim == 1 and sizes.identical(new.shape[0], 1):  # How Paddle saves a number.
        new = xp.reshape(new, ())
    place = x.at[tuple(indices)]
    return place.add(new) if accumulate else place.set(new)


@rule()
def put_along_axis(
    x: Tensor,
    indices: Tensor,
    new: Tensor,
    *,
    axis: int,
    reduce: Literal["assign", "add"],
    include_self: bool,
) -> Any:
    """The indices may be fewer than the elements, and than the new values."""
    key = list(xp.meshgrid(*map(xp.arange, indices.shape), indexing="ij"))
    key[arguments.axis(axis, x.ndim)] = indices
    new = new[tuple(map(slice, indices.shape))]
    if reduce == "assign":
        return x.at[tuple(key)].set(new)
    return (x if include_self else x.at[tuple(key)].set(0)).at[tuple(key)].add(new)


@rule()
def scatter(x: Tensor, indices: Tensor, new: Tensor, *, overwrite: bool) -> Any:
    """Without `overwrite`, a row becomes the sum of its new values alone."""
    rows = xp.squeeze(indices, axis=1) if indices.ndim == 2 else indices
    new = new[: rows.shape[0]] if rows.ndim else xp.reshape(new, x.shape[1:])
    return x.at[rows].set(new) if overwrite else x.at[rows].set(0).at[rows].add(new)
