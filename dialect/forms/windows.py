"""A block of a tensor with a step along each axis, as slices select it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from linfuse.dialect.builder import Extent, index, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import extents
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.dialect.ir.checks import MAX_ELEMENTS
from linfuse.dialect.ir.dtypes import DType, element_type


class Span(NamedTuple):
    """Positions along one axis."""

    start: Dim
    length: Dim
    step: int = 1


def from_start(position: Dim, size: Dim) -> Dim:
    """A position that counts from the end if it is negative, as one that does not."""
    is_negative = sizes.decided(position, "<", 0)
    if is_negative is not None:
        return position + size if is_negative else position
    at = index(sizes.extent(position))
    return sizes.symbol(select(at < 0, at + sizes.extent(size), at))


def span_of(key: slice, size: Dim) -> Span:
    """What Python's slice selects from a sequence of `size`."""
    step = 1 if key.step is None else arguments.integer(key.step, "the step of a slice")
    if step == 0:
        raise ValueError("the step of a slice must not be zero")
    step = max(-MAX_ELEMENTS, min(step, MAX_ELEMENTS))
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def bound(given: Any, default: Dim) -> Dim:
        if given is None:
            return default
        if isinstance(given, int):
            given = max(-MAX_ELEMENTS - 1, min(given, MAX_ELEMENTS))
        position = arguments.size(given, "the bound of a slice")
        if isinstance(position, int) and position >= 0:
            return position if position <= low else sizes.minimum(position, high)
        at = sizes.maximum(from_start(position, size), low)
        return at if isinstance(position, int) else sizes.minimum(at, high)

    first, last = (low, high) if step > 0 else (high, low)
    start, stop = bound(key.start, first), bound(key.stop, last)
    distance = stop - start if step > 0 else start - stop
    if key.start is not None and key.stop is not None:
        distance = sizes.maximum(distance, 0)
    length = distance if abs(step) == 1 else (distance + abs(step) - 1) // abs(step)
    return Span(start, length, 1 if isinstance(length, int) and length <= 1 else step)


def whole(shape: Sequence[Dim]) -> list[Span]:
    return [Span(0, size) for size in shape]


def along(shape: Sequence[Dim], axis: int, span: Span) -> list[Span]:
    return [*whole(shape[:axis]), span, *whole(shape[axis + 1 :])]


def uninitialized(shape: Sequence[Dim], dtype: DType) -> Tensor:
    """A tensor whose elements have yet to be written."""
    return Tensor(shaped.empty(extents(shape), element_type(dtype)), dtype, shape)


def _is_whole(x: Tensor, window: Sequence[Span]) -> bool:
    return all(
        span.step == 1 and sizes.identical(span.start, 0) and sizes.identical(span.length, size)
        for span, size in zip(window, x.shape, strict=True)
    )


def _is_empty(x: Tensor, window: Sequence[Span]) -> bool:
    return any(sizes.identical(size, 0) for size in (*x.shape, *(span.length for span in window)))


def _place(x: Tensor, window: Sequence[Span]) -> list[list[Extent]]:
    def start_of(span: Span, size: Dim) -> Extent:
        if not isinstance(span.start, int):
            return sizes.extent(span.start)
        # A span that starts outside is empty, but upstream would reject it.
        if isinstance(size, int):
            return max(min(span.start, size - 1), 0)
        if sizes.may_become_static(size) and span.start >= (sizes.hint(size) or 1):
            return size.expr().minimum(span.start)
        return max(span.start, 0)

    starts = list(map(start_of, window, x.shape))
    return [starts, extents([span.length for span in window]), [span.step for span in window]]


def part_of(x: Tensor, window: Sequence[Span]) -> Tensor:
    shape = [span.length for span in window]
    if _is_whole(x, window):
        return x.detached()
    if _is_empty(x, window):
        return uninitialized(shape, x.dtype)
    part = Tensor(shaped.extract_slice(x.value, *_place(x, window)), x.dtype, shape)
    part._in_c_order = x._in_c_order
    return part


def with_part(x: Tensor, window: Sequence[Span], part: Tensor) -> Tensor:
    """`x` with `part`, which has its dtype and the window's shape, in place of what is there."""
    if _is_empty(x, window):
        return x.detached()
    if _is_whole(x, window):
        return Tensor(shaped.cast_shape(part.value, x.value.type.shape), x.dtype, x.shape)
    starts, lengths, steps = _place(x, window)
    source = shaped.cast_shape(part.value, shaped.static_part(lengths))
    operands, attributes = [source, x.value], {IN_BOUNDS: True}
    op = shaped.view(
        "tensor.insert_slice", operands, x.value.type, starts, lengths, steps, **attributes
    )
    return Tensor(op.result, x.dtype, x.shape)
