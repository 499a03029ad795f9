"""CINN's operators that read or replace parts of a tensor: slices, gathers and scatters."""

from collections.abc import Sequence

from linfuse import dialect as op
from linfuse.dialect.core import arguments
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import INT64

from .conventions import axes_of, cast_to, integers, number, of_one_type, require, scalar, shape_of
from .methods import method

_ALL = slice(None)


def _slice(size: int, start: int, end: int, stride: int) -> slice:
    """Python's slice, except that CINN moves a start outside the axis to the nearest element."""
    return slice(0 if start < -size else size - 1 if start > size else start, end, stride)


def _region(
    x: Tensor,
    axes: Sequence[int],
    starts: Sequence[int],
    ends: Sequence[int],
    strides: Sequence[int],
) -> tuple[slice, ...]:
    starts, ends = integers(starts, "starts"), integers(ends, "ends")
    axes = axes_of(integers(axes, "axes") or range(len(starts)), x.ndim, "axes")
    strides = integers(strides, "strides") or [1] * len(axes)
    for name, values in (("starts", starts), ("ends", ends), ("strides", strides)):
        if len(values) != len(axes):
            raise ValueError(f"{name} must hold one for each of the axes {axes}, got {values}")
    if 0 in strides:
        raise ValueError(f"strides must not hold 0, got {strides}")
    shape, key = shape_of(x), [_ALL] * x.ndim
    for axis, *bounds in zip(axes, starts, ends, strides, strict=True):
        key[axis] = _slice(shape[axis], *bounds)
    return tuple(key)


@method
def slice_(
    x: Tensor,
    axes: Sequence[int],
    starts: Sequence[int],
    ends: Sequence[int],
    infer_flags: Sequence[int] = (),
    strides: Sequence[int] = (),
    decrease_axis: Sequence[int] = (),
) -> Tensor:
    """`start:end:stride` on each of `axes`. Those in `decrease_axis`, now of size 1, then go."""
    integers(infer_flags, "infer_flags")
    part: Tensor = x[_region(x, axes, starts, ends, strides)]
    shape, gone = shape_of(part), axes_of(decrease_axis, x.ndim, "decrease_axis")
    if any(shape[axis] != 1 for axis in gone):
        raise ValueError(f"decrease_axis must name axes of size 1 in the slice {shape}, got {gone}")
    return part.reshape([size for axis, size in enumerate(shape) if axis not in gone] or [1])


@method
def slice_assign(
    x: Tensor,
    assign: Tensor,
    axes: Sequence[int],
    starts: Sequence[int],
    ends: Sequence[int],
    strides: Sequence[int] = (),
) -> Tensor:
    """A copy of x with `assign` in place of the part that `slice` would give."""
    x, assign = of_one_type(x=x, assign=assign)
    key = _region(x, axes, starts, ends, strides)
    if shape_of(assign, "assign") != (shape := shape_of(x[key])):
        raise ValueError(f"assign must have the slice's shape, {shape}, got {list(assign.shape)}")
    changed: Tensor = x.at[key].set(assign)
    return changed


@method
def gather(x: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    """With a vector, `linfuse.take`; with an `index` of x's rank, `take_along_axis`."""
    axis = arguments.axis(axis, x.ndim)
    if require("integers", index, "index").ndim not in (1, x.ndim):
        raise ValueError(
            f"index must have 1 dimension or the {x.ndim} of x, got shape {list(index.shape)}"
        )
    if index.ndim > 1:
        shape = [*shape_of(x)[:axis], shape_of(index, "index")[axis], *shape_of(x)[axis + 1 :]]
        if any(size not in (1, full) for size, full in zip(index.shape, shape, strict=True)):
            raise ValueError(f"index must broadcast to {shape}, got shape {list(index.shape)}")
    taken: Tensor = (op.take if index.ndim == 1 else op.take_along_axis)(x, index, axis=axis)
    return taken


@method
def gather_nd(x: Tensor, index: Tensor) -> Tensor:
    """The last axis of `index` holds positions on the first axes of x."""
    shape = shape_of(require("integers", index, "index"), "index")
    if not shape or not 1 <= shape[-1] <= x.ndim:
        raise ValueError(
            f"the last axis of index must have a size from 1 to {x.ndim}, got shape {shape}"
        )
    taken: Tensor = x[tuple(index[..., axis] for axis in range(shape[-1]))]
    return taken


def _scatter(how: str, x: Tensor, updates: Tensor, index: Tensor, axis: int) -> Tensor:
    x, updates = of_one_type(x=x, updates=updates)
    axis, shape = arguments.axis(axis, x.ndim), shape_of(x)
    if require("integers", index, "index").ndim != 1:
        raise ValueError(f"index must have 1 dimension, got shape {list(index.shape)}")
    before, size, after = shape[:axis], shape[axis], shape[axis + 1 :]
    if shape_of(updates, "updates") != (wanted := [*before, *shape_of(index, "index"), *after]):
        raise ValueError(f"updates must have shape {wanted}, got {list(updates.shape)}")
    # CINN drops an update whose index is outside the axis. Here it goes to a spare last place.
    places = op.where((index >= 0) & (index < size), cast_to(index, INT64), size)
    padded = op.concat([x, op.zeros((*before, 1, *after), dtype=x.dtype)], axis=axis)
    changed = getattr(padded.at[(*[_ALL] * axis, places)], how)(updates)
    kept: Tensor = changed[(*[_ALL] * axis, slice(size))]
    return kept


@method
def scatter_assign(x: Tensor, updates: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    """A copy of x with slice i of `updates` at `index[i]`. Of equal indices, the last wins."""
    return _scatter("set", x, updates, index, axis)


@method
def scatter_add(x: Tensor, updates: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    """A copy of x with slice i of `updates` added at `index[i]`."""
    return _scatter("add", x, updates, index, axis)


@method
def lookup_table(table: Tensor, ids: Tensor, padding_idx: int) -> Tensor:
    """The rows `ids[..., 0]` of `table`, but zeros for `padding_idx`, unless that is -1."""
    padding = number(arguments.integer(padding_idx, "padding_idx"), "padding_idx")
    if table.ndim != 2:
        raise ValueError(f"table must have 2 dimensions, got shape {list(table.shape)}")
    if require("integers", ids, "ids").ndim < 2 or shape_of(ids, "ids")[-1] != 1:
        raise ValueError(f"ids must have a shape [n, ..., 1], got {list(ids.shape)}")
    if padding == -1:
        rows: Tensor = table[ids[..., 0]]
        return rows
    is_padding = ids == padding
    rows = table[op.where(is_padding, 0, ids)[..., 0]]
    padded: Tensor = op.where(is_padding, scalar(0, table.dtype, "table"), rows)
    return padded
