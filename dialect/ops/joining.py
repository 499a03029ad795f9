"""Joining and splitting."""

from collections.abc import Sequence
from typing import Any

from linfuse.dialect.builder import Expr, index, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import compute, gather, read
from linfuse.dialect.core.promotion import agree, result_dtype
from linfuse.dialect.core.registry import Scalar, Sizes, operator, view
from linfuse.dialect.core.sizes import Dim, Size
from linfuse.dialect.core.tensor import MAX_ROWS, Tensor
from linfuse.dialect.forms import windows
from linfuse.dialect.forms.windows import Span
from linfuse.dialect.indexing.subscripts import part
from linfuse.dialect.ir.dtypes import BOOL, INT64, UINT64, is_integer
from linfuse.dialect.ir.scalars import cast

from .creation import full
from .reshaping import broadcast_to, expand_dims

PAD_MODES = "constant", "edge", "reflect", "symmetric", "wrap"

_SUMMED_SIZES = 8
"""A part's start is summed from at most so many sizes, not from all those before it."""


def _common_shape(arrays: Sequence[Tensor], apart_from: int | None = None) -> list[Dim]:
    shape = list(arrays[0].shape)
    for number, x in enumerate(arrays):
        name = f"arrays[{number}]"
        if x.ndim != len(shape):
            raise ValueError(
                f"{name} must have {len(shape)} dimensions, like the first; got {x.ndim}"
            )
        for axis in set(range(x.ndim)) - {apart_from}:
            message = f"{name} must match the first on axis {axis}, but has size {{1}}, not {{0}}"
            shape[axis] = agree(shape[axis], x.shape[axis], message)
    return shape


def _require_some(arrays: Sequence[Tensor]) -> None:
    if not arrays:
        raise ValueError("arrays must hold at least one array, got none")


@operator
def concat(arrays: Sequence[Tensor], axis: int | None = 0) -> Tensor:
    """Joins arrays along `axis`, or if that is None, their flattened elements.

    >>> lf.concat([[1, 2], [3]])
    array([1, 2, 3])
    """
    _require_some(arrays)
    if axis is None:
        arrays, axis = [x.reshape(-1) for x in arrays], 0
    arguments.require_rank(arrays[0], "arrays[0]", 1)
    axis = arguments.axis(axis, arrays[0].ndim)
    shape, dtype = _common_shape(arrays, axis), result_dtype("concat", *arrays, weak=False)
    shape[axis] = sum(x.shape[axis] for x in arrays)
    if 0 < axis == len(shape) - 1 and 1 < len(arrays) <= sizes.MAX_SHORT_ROW:
        if all(sizes.identical(x.shape[axis], 1) for x in arrays):
            return _interleaved([x.astype(dtype) for x in arrays], shape)
    joined = windows.uninitialized(shape, dtype)
    start: Dim = 0
    for x in arrays:
        window = windows.along(shape, axis, Span(start, x.shape[axis]))
        joined, start = windows.with_part(joined, window, x.astype(dtype)), start + x.shape[axis]
        if isinstance(start, Size) and len(start.terms) > _SUMMED_SIZES:
            start = sizes.symbol(start.expr())
    return joined


def _interleaved(columns: Sequence[Tensor], shape: Sequence[Dim]) -> Tensor:
    """Writes whole rows, where a column at a time would pass over the result once for each."""

    def chosen(*i: Expr) -> Expr:
        value, *others = (read(x, (*i[:-1], 0)) for x in columns)
        for number, other in enumerate(others, 1):
            value = select(i[-1] == number, other, value)
        return value

    return compute(shape, chosen)


@operator
def stack(arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Joins arrays of one shape along a new axis."""
    _require_some(arrays)
    axis = arguments.axis(axis, len(_common_shape(arrays)) + 1)
    return concat([expand_dims(x, axis) for x in arrays], axis)


@view
def unstack(x: Tensor, axis: int = 0) -> tuple[Tensor, ...]:
    """Splits `x` into its slices along `axis`. Each new size of that axis compiles again."""
    arguments.require_rank(x, "x", 1)
    axis = arguments.axis(axis, x.ndim)
    count = int(x.shape[axis])
    if count > MAX_ROWS:
        raise ValueError(f"axis must have at most {MAX_ROWS} positions to unstack, got {count}")
    return tuple(part(x, (*[slice(None)] * axis, k)) for k in range(count))


@operator
def roll(x: Tensor, shift: Sizes, axis: Any = None) -> Tensor:
    """Moves the elements `shift` places along `axis`; those that leave come back in front.

    >>> lf.roll([1, 2, 3], 1)
    array([3, 1, 2])
    """
    if axis is None:
        flat: Tensor = roll(x.reshape(-1), shift, 0)
        return flat.reshape(x.shape)
    shifts = arguments.several(shift)
    axes = [arguments.axis(item, x.ndim) for item in arguments.several(axis)]
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(
            f"shift must be one number, or one for each of {len(axes)} axes; got {len(shifts)}"
        )
    for number, along in enumerate(axes * len(shifts) if len(axes) == 1 else axes):
        size = x.shape[along]
        moved = _places(shifts[number % len(shifts)], sizes.at_least(size, 1))
        spans = Span(size - moved, moved), Span(0, size - moved)
        x = concat(
            [windows.part_of(x, windows.along(x.shape, along, span)) for span in spans], along
        )
    return x


def _places(shift: Any, period: Dim) -> Dim:
    if isinstance(shift, Tensor) and is_integer(shift.dtype) and shift.resolve is None:
        wide = shift.astype(UINT64 if shift.dtype == UINT64 else INT64)
        return arguments.size(wide % period, "shift")  # The shift itself may exceed any size.
    places: Dim = arguments.dim(shift, "shift") % period
    return places


@view
def diff(
    x: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """The differences of neighbours along `axis`, taken `n` times. Bools use `!=`."""
    arguments.require_rank(x, "x", 1)
    times, axis = arguments.integer(n, "n"), arguments.axis(axis, x.ndim)
    if not 0 <= times <= MAX_ROWS:
        raise ValueError(f"n must lie in [0, {MAX_ROWS}], got {times}")
    if times and (prepend is not None or append is not None):
        rim = [*x.shape[:axis], 1, *x.shape[axis + 1 :]]
        given = [y for y in (prepend, x, append) if y is not None]
        x = concat([y if y.ndim else broadcast_to(y, rim) for y in given], axis)
    for _ in range(times):
        length = sizes.maximum(x.shape[axis] - 1, 0)
        earlier, later = (
            windows.part_of(x, windows.along(x.shape, axis, Span(start, length)))
            for start in (0, 1)
        )
        x = later != earlier if x.dtype == BOOL else later - earlier
    return x


@operator
def pad(
    x: Tensor, pad_width: Any, mode: str = "constant", *, constant_values: Scalar = 0
) -> Tensor:
    """Extends each axis by `(before, after)` elements, or by one count on both sides.

    The modes are NumPy's `"constant"`, `"edge"`, `"reflect"`, `"symmetric"` and `"wrap"`.

    >>> lf.pad([1, 2, 3], (2, 1), "reflect")
    array([3, 2, 1, 2, 3, 2])
    """
    mode = arguments.choice(mode, "mode", *PAD_MODES)
    pairs = widths(pad_width, x.ndim, "pad_width")
    shape = [before + size + after for (before, after), size in zip(pairs, x.shape, strict=True)]
    if mode == "constant":
        window = [Span(before, size) for (before, _), size in zip(pairs, x.shape, strict=True)]
        return windows.with_part(full(shape, constant_values, x.dtype), window, x)
    for axis, (before, after) in enumerate(pairs):
        if not sizes.identical(before + after, 0):
            message = f"only the mode 'constant' can extend axis {axis}, which is empty"
            sizes.require(x.shape[axis], ">", 0, ValueError, message)
            x = gather(x, _sources(mode, before, x.shape[axis], shape[axis]), axis)
    return x


def widths(given: Any, ndim: int, name: str) -> list[tuple[Dim, Dim]]:
    """A count for both ends of each axis."""
    rows = arguments.several(given)
    if not any(map(arguments.is_sequence, rows)):
        rows = [rows]
    pairs = [[arguments.length(n, name) for n in arguments.several(row)] for row in rows]
    if len(pairs) not in (1, ndim) or set(map(len, pairs)) not in ({1}, {2}):
        raise ValueError(
            f"{name} must be a count, a pair, or a pair for each of {ndim} axes; got {given!r:.60}"
        )
    return [(pair[0], pair[-1]) for pair in (pairs * ndim)[:ndim]]


def _sources(mode: str, before: Dim, size: Dim, length: Dim) -> Tensor:
    """For each position of a padded axis, the one that it copies."""
    first, count = index(sizes.extent(before)), index(sizes.extent(size))
    period = {"reflect": (count + count - 2).maximum(1), "symmetric": count + count}.get(
        mode, count
    )

    def source(i: Expr) -> Expr:
        if mode == "edge":
            return cast((i - first).maximum(0).minimum(count - 1), INT64)
        phase = (i + (period - first % period)) % period
        return cast(select(phase < count, phase, period - phase - int(mode == "symmetric")), INT64)

    return compute([length], source)
