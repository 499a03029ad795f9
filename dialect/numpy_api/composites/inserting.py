"""Adding slices to an array: anywhere by `insert`, and at its ends by `pad`."""

from typing import Any

from linfuse.dialect.builder import Expr, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import as_position, compute
from linfuse.dialect.core.conversion import as_in_numpy, list_as
from linfuse.dialect.core.promotion import require_broadcasts, result_dtype
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.forms import windows
from linfuse.dialect.forms.windows import Span
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import BOOL, FLOAT64, INT64, is_float, is_integer
from linfuse.dialect.ir.scalars import cast
from linfuse.dialect.ops import creation, gathering, joining, reshaping, sorting

from .declaring import COMPOSITES, along, as_array, at, numpy_function
from .shapes import at_least

_OUTSIDE = "obj must lie in [-{1}, {1}] for an axis of size {1}, got {0}"


@numpy_function
def insert(arr: Tensor, obj: Any, values: Any, axis: int | None = None) -> Tensor:
    arr, axis = arguments.array_and_axis(arr, axis)
    values = creation.asarray(list_as(values, arr.dtype, "values"), arr.dtype)
    if isinstance(obj, slice):
        span = windows.span_of(obj, arr.shape[axis])
        obj = creation.arange(span.length) * span.step + span.start
    places = as_in_numpy(obj, "obj")
    if places.dtype == BOOL:
        arguments.require_rank(places, "obj", 1, 1)
        [places] = gathering.nonzero(places)
    elif places.ndim > 1:
        raise ValueError(f"obj must have at most 1 dimension, got shape {places.shape}")
    arguments.require_integers(places, "obj")
    if places.ndim and not sizes.is_one(places.size):
        return _insert_at_each(arr, places, values, axis)
    values = at_least(arr.ndim, values)
    if places.ndim:
        return _insert_block(arr, places[0], values, axis)
    return _insert_block(arr, obj, reshaping.moveaxis(values, 0, axis), axis)


def _fitted(values: Tensor, arr: Tensor, axis: int, count: Dim) -> Tensor:
    """`values` as `count` slices of `arr`, broadcast as an assignment would."""
    shape = [*arr.shape[:axis], count, *arr.shape[axis + 1 :]]
    values = reshaping.squeeze(values, range(values.ndim - arr.ndim))
    require_broadcasts(values, shape, "values")
    return reshaping.broadcast_to(values, shape)


def _insert_block(arr: Tensor, obj: Any, values: Tensor, axis: int) -> Tensor:
    place, size = arguments.size(obj, "obj"), arr.shape[axis]
    sizes.require(place, "<=", size, IndexError, _OUTSIDE)
    sizes.require(place, ">=", -size, IndexError, "obj must be at least {1}, got {0}")
    place = windows.from_start(place, size)
    before, after = (
        windows.part_of(arr, windows.along(arr.shape, axis, span))
        for span in (Span(0, place), Span(place, size - place))
    )
    return joining.concat([before, _fitted(values, arr, axis, values.shape[axis]), after], axis)


def _insert_at_each(arr: Tensor, places: Tensor, values: Tensor, axis: int) -> Tensor:
    """A new slice lands at its place plus the number of new ones before it."""
    size, count = arr.shape[axis], places.size

    def checked(k: Expr) -> Expr:
        place, end = cast(places[k], INT64), sizes.extent(size)
        at = as_position(place)
        is_inside = (at <= end) & (at + end >= 0) & ((at >= 0) | (places.dtype.kind != "u"))
        check(is_inside, IndexError, _OUTSIDE, at, end)
        return cast(select(at < 0, at + end, at), INT64)

    before = compute([count], checked)
    order = sorting.argsort(before)
    landed = before[order] + creation.arange(count)
    is_old = creation.ones([size + count], BOOL)
    is_old[landed] = False
    result = creation.zeros([*arr.shape[:axis], size + count, *arr.shape[axis + 1 :]], arr.dtype)
    result[at(axis, is_old)] = arr
    result[at(axis, landed)] = _fitted(values, arr, axis, count)[at(axis, order)]
    return result


_STATISTICS = {"maximum": "max", "minimum": "min", "mean": "mean", "median": "median"}
_ABSENT: Any = object()


@numpy_function
def pad(
    array: Tensor,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: Any = _ABSENT,
    end_values: Any = _ABSENT,
    stat_length: Any = _ABSENT,
) -> Tensor:
    mode = arguments.choice(mode, "mode", *joining.PAD_MODES, "empty", "linear_ramp", *_STATISTICS)
    for name, given, modes in (
        ("constant_values", constant_values, ["constant"]),
        ("end_values", end_values, ["linear_ramp"]),
        ("stat_length", stat_length, list(_STATISTICS)),
    ):
        if given is not _ABSENT and mode not in modes:
            raise ValueError(
                f"{name} is for the mode {' or '.join(map(repr, modes))}, got {mode!r}"
            )
    if mode == "linear_ramp":
        return _ramped(array, pad_width, 0 if end_values is _ABSENT else end_values)
    given = 0 if constant_values is _ABSENT else constant_values
    stat_length = None if stat_length is _ABSENT else stat_length
    value = as_in_numpy(list_as(given, array.dtype, "constant_values"), "constant_values")
    if mode not in _STATISTICS and not value.ndim:
        mode = "constant" if mode == "empty" else mode
        return joining.pad(array, pad_width, mode, constant_values=value)
    if value.ndim:
        require_broadcasts(value, [array.ndim, 2], "constant_values")
        value = creation.full([array.ndim, 2], value, array.dtype)
    lengths = stat_length is not None and joining.widths(stat_length, array.ndim, "stat_length")
    array = array.copy()
    for axis, widths in enumerate(joining.widths(pad_width, array.ndim, "pad_width")):
        if mode == "constant":
            rims = [value[axis, 0], value[axis, 1]]
        elif lengths:
            first, last = lengths[axis]
            ends = slice(first), slice(sizes.maximum(array.shape[axis] - last, 0), None)
            rims = [_statistic(mode, array[at(axis, end)], axis) for end in ends]
        else:
            rims = [_statistic(mode, array, axis)] * 2
        before, after = (_fitted(x, array, axis, n) for x, n in zip(rims, widths, strict=True))
        array = joining.concat([before, array, after], axis)
    return array


def _ramped(array: Tensor, pad_width: Any, end_values: Any) -> Tensor:
    ends = as_array(end_values, "end_values")
    require_broadcasts(ends, [array.ndim, 2], "end_values")
    # NumPy reads a pair for each axis as Python's numbers, which do not widen a float.
    is_weak = is_float(array.dtype) and ends.ndim == 2 and not sizes.is_one(ends.shape[0])
    dtype = array.dtype if is_weak else result_dtype("pad", array, ends, weak=False)
    ends = creation.full([array.ndim, 2], ends, dtype if is_float(dtype) else FLOAT64)
    array = array.copy()
    for axis, widths in enumerate(joining.widths(pad_width, array.ndim, "pad_width")):
        message = f"the mode 'linear_ramp' needs an element along axis {axis}, got none"
        sizes.require(array.shape[axis], ">=", sizes.minimum(sum(widths), 1), ValueError, message)
        before = _ramp(ends[axis, 0], array[at(axis, slice(1))], axis, widths[0])
        after = _ramp(ends[axis, 1], array[at(axis, slice(-1, None))], axis, widths[1])
        array = joining.concat([before, array, after[at(axis, slice(None, None, -1))]], axis)
    return array


def _ramp(end: Tensor, edge: Tensor, axis: int, count: Dim) -> Tensor:
    """From `end` to just before `edge`, in the arithmetic of `np.linspace`."""
    k, gap = along(creation.arange(count).astype(end.dtype), axis, edge.ndim), edge - end
    step = gap / count
    ramp: Tensor = OPERATORS["where"]((step == 0).any(), k / count * gap, k * step) + end
    return (OPERATORS["floor"](ramp) if is_integer(edge.dtype) else ramp).astype(edge.dtype)


def _statistic(mode: str, x: Tensor, axis: int) -> Tensor:
    message = f"the mode {mode!r} needs an element along axis {axis}, got none"
    sizes.require(x.shape[axis], ">", 0, ValueError, message)
    name = _STATISTICS[mode]
    found: Tensor = (COMPOSITES.get(name) or OPERATORS[name])(x, axis, keepdims=True)
    return (found.round() if is_integer(x.dtype) else found).astype(x.dtype)
