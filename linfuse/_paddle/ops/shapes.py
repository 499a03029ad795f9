"""Operators that reshape, repeat, join and split tensors."""

from typing import Literal

from linfuse._paddle.rules import Axes, Axis, Dims, Parts, rule
from linfuse._paddle.values import Value, xp
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor


@rule("builtin.combine")
def combine(*parts: Value) -> list[Value]:
    return list(parts)


@rule("builtin.split", results=0)
def separate(parts: list[Value]) -> list[Value]:
    return parts


@rule("assign", "share_data_")
def assign(x: Value) -> Value:
    return x


@rule()
def reshape(x: Tensor, shape: Dims) -> Tensor:
    """A 0 keeps the size of its axis."""
    kept = [
        x.shape[axis] if sizes.identical(size, 0) and axis < x.ndim else size
        for axis, size in enumerate(shape)
    ]
    if len(kept) == 2 and x.ndim and sizes.identical(kept[0], x.shape[0]):
        # Rows can be flattened even if there are none, where a -1 says nothing.
        kept[1] = sizes.total(x.shape[1:]) if sizes.identical(kept[1], -1) else kept[1]
    return xp.reshape(x, kept)


@rule()
def flatten(x: Tensor, *, start_axis: int, stop_axis: int) -> Tensor:
    first, last = (arguments.axis(axis, x.ndim or 1) for axis in (start_axis, stop_axis))
    merged = sizes.total(x.shape[first : last + 1])
    return xp.reshape(x, [*x.shape[:first], merged, *x.shape[last + 1 :]])


@rule()
def squeeze(x: Tensor, axes: Axes) -> Tensor:
    """An axis whose size is not 1 stays."""
    named = {arguments.axis(axis, x.ndim or 1) for axis in axes} or range(x.ndim)
    kept = [
        size for axis, size in enumerate(x.shape) if axis not in named or not sizes.is_one(size)
    ]
    return xp.reshape(x, kept)


@rule()
def unsqueeze(x: Tensor, axes: Axes) -> Tensor:
    """Each axis is counted after those before it were inserted."""
    shape = list(x.shape)
    for axis in axes:
        shape.insert(arguments.axis(axis, len(shape) + 1), 1)
    return xp.reshape(x, shape)


@rule()
def transpose(x: Tensor, *, perm: list[int]) -> Tensor:
    return xp.permute_dims(x, perm)


@rule()
def flip(x: Tensor, *, axis: list[int]) -> Tensor:
    return xp.flip(x, axis=tuple(axis))


@rule()
def roll(x: Tensor, shifts: Dims, *, axis: list[int]) -> Tensor:
    return xp.roll(x, tuple(shifts), axis=tuple(axis)) if axis else xp.roll(x, tuple(shifts))


@rule()
def expand(x: Tensor, shape: Dims) -> Tensor:
    """A -1 keeps the size of its axis."""
    old = [1] * (len(shape) - x.ndim) + list(x.shape)
    pairs = zip(old, shape, strict=False)
    return xp.broadcast_to(x, [size if sizes.identical(new, -1) else new for size, new in pairs])


@rule()
def expand_as(x: Tensor, like: Value | None, *, target_shape: list[int]) -> Tensor:
    return expand(x, [*(target_shape if like is None else like.shape)])


@rule()
def broadcast_tensors(parts: list[Tensor]) -> list[Tensor]:
    return list(xp.broadcast_arrays(*parts))


@rule()
def tile(x: Tensor, counts: Dims) -> Tensor:
    return xp.tile(x, counts)


@rule()
def repeat_interleave(x: Tensor, *, repeats: int, axis: int) -> Tensor:
    return xp.repeat(x, repeats, axis=axis)


@rule()
def repeat_interleave_with_tensor_index(x: Tensor, counts: Value, *, axis: int) -> Tensor:
    repeated = xp.repeat(x, counts.tensor(), axis=axis)
    if counts.items is None or len(counts.items) == 1:
        return repeated
    shape = list(repeated.shape)
    shape[axis] = sum(counts.items)  # A fixed size makes better code than one found on each call.
    return xp.reshape(repeated, shape)


def _joined(joined: Tensor, parts: list[Value]) -> Value:
    value = Value(joined)
    if joined.ndim == 1 and not any(part.parts for part in parts):
        value.parts = parts
    return value


@rule()
def concat(parts: list[Value], axis: Axis) -> Value:
    return _joined(xp.concat([part.tensor() for part in parts], axis=axis), parts)


@rule()
def stack(parts: list[Value], *, axis: int) -> Value:
    return _joined(xp.stack([part.tensor() for part in parts], axis=axis), parts)


@rule()
def split(x: Tensor, lengths: Dims, axis: Axis) -> list[Tensor]:
    """A length of -1 takes what the others leave."""
    axis = arguments.axis(axis, x.ndim)
    rest = x.shape[axis] - sum(n for n in lengths if not sizes.identical(n, -1))
    lengths = [rest if sizes.identical(n, -1) else n for n in lengths]
    message = f"split: the parts must add up to the size {{1}} of axis {axis}, got {{0}}"
    sizes.require(sum(lengths), "==", x.shape[axis], ValueError, message)
    parts: list[Tensor] = []
    start: Dim = 0
    for length in lengths:
        sizes.require(length, ">=", 0, ValueError, "split: a part has the length {0}")
        parts.append(x[(*[slice(None)] * axis, slice(start, start + length))])
        start += length
    return parts


@rule()
def split_with_num(x: Tensor, axis: Axis, *, result: Parts) -> list[Tensor]:
    return split(x, [x.shape[arguments.axis(axis, x.ndim)] // len(result)] * len(result), axis)


@rule("unbind", "unstack")
def unbind(x: Tensor, *, axis: int, result: Parts) -> list[Tensor]:
    return [xp.squeeze(part, axis=axis) for part in split(x, [1] * len(result), axis)]


@rule()
def pad(x: Tensor, value: Value, *, paddings: list[int]) -> Tensor:
    widths = list(zip(paddings[::2], paddings[1::2], strict=True))
    return xp.pad(x, widths, constant_values=value.scalar(x.dtype))


@rule()
def pad3d(
    x: Tensor,
    paddings: Axes,
    *,
    mode: Literal["constant"],
    pad_value: float,
    data_format: Literal["NCDHW", "NDHWC"],
) -> Tensor:
    """Its pairs start with the last axis."""
    widths = list(zip(paddings[::2], paddings[1::2], strict=True))[::-1]
    widths = [(0, 0), (0, 0), *widths] if data_format == "NCDHW" else [(0, 0), *widths, (0, 0)]
    return xp.pad(x, widths, constant_values=pad_value)


@rule()
def tril(x: Tensor, *, diagonal: int) -> Tensor:
    return xp.tril(x, k=diagonal)


@rule()
def triu(x: Tensor, *, diagonal: int) -> Tensor:
    return xp.triu(x, k=diagonal)
