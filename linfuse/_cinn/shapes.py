"""CINN's operators that rearrange, join and copy elements."""

import itertools
from collections.abc import Sequence

from linfuse import dialect as op
from linfuse.dialect.core import arguments
from linfuse.dialect.core.tensor import Tensor

from .conventions import axes_of, axis_set, integers, lengths, of_one_type, on_axes, shape_of
from .methods import method, register


@method
def broadcast_to(
    x: Tensor, out_shape: Sequence[int], broadcast_axes: Sequence[int] | None = None
) -> Tensor:
    """Copies x to `out_shape`, in which its axes are `broadcast_axes`.

    By default they are the last, but a vector goes to the first axis that has its size.
    """
    old, new = shape_of(x), lengths(out_shape, "out_shape")
    if len(new) < x.ndim:
        raise ValueError(f"out_shape must have at least the {x.ndim} axes of x, got {new}")
    if broadcast_axes is not None:
        axes = sorted(axes_of(broadcast_axes, len(new), "broadcast_axes"))
        if len(axes) != x.ndim:
            raise ValueError(f"broadcast_axes must place the {x.ndim} axes of x, got {axes}")
    elif x.ndim == 1 and old[0] in new:
        axes = [new.index(old[0])]
    else:
        axes = list(range(len(new) - x.ndim, len(new)))
    if any(size not in (1, new[axis]) for size, axis in zip(old, axes, strict=True)):
        raise ValueError(
            f"out_shape must have the sizes of x, {old}, at the axes {axes}, "
            f"except where those are 1; got {new}"
        )
    copied: Tensor = op.broadcast_to(on_axes(x, axes, len(new)), new)
    return copied


@method
def concat(xs: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Joins a list of tensors along `axis`."""
    parts = of_one_type(**{f"xs[{k}]": x for k, x in enumerate(xs)})
    joined: Tensor = op.concat(parts, axis=arguments.axis(axis, parts[0].ndim))
    return joined


@method
def split(x: Tensor, num_or_sections: Sequence[int], axis: int = 0) -> list[Tensor]:
    """Cuts `axis` into `[n]` equal parts, or into parts of the given sizes; one may be -1."""
    axis, given = arguments.axis(axis, x.ndim), integers(num_or_sections, "num_or_sections")
    total = shape_of(x)[axis]
    if len(given) == 1:
        sizes = [total // given[0]] * given[0] if 1 <= given[0] <= total else []
    else:
        sizes = [total - sum(given) - 1 if size == -1 else size for size in given]
    if min(sizes, default=0) < 1 or sum(sizes) != total or given.count(-1) > 1:
        raise ValueError(
            f"num_or_sections must be one count that divides {total}, or positive sizes that add "
            f"up to {total}, of which one may be -1; got {given}"
        )
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [x[(*[slice(None)] * axis, slice(start, end))] for start, end in bounds]


@method
def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    """The same elements in another shape. A 0 keeps x's size on that axis; one -1 is inferred."""
    given = integers(shape, "shape")
    if 0 in given[x.ndim :]:
        raise ValueError(f"shape can hold a 0 only for the {x.ndim} axes that x has, got {given}")
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(given)])


@method
def squeeze(a: Tensor, axes: Sequence[int] = ()) -> Tensor:
    """Removes axes of size 1, by default all. At least one axis stays."""
    shape = shape_of(a, "a")
    gone = axis_set(axes, a.ndim, "axes") or [k for k, size in enumerate(shape) if size == 1]
    if any(shape[axis] != 1 for axis in gone):
        raise ValueError(f"axes must name axes of size 1 in the shape {shape}, got {list(gone)}")
    return a.reshape([size for axis, size in enumerate(shape) if axis not in gone] or [1])


@method
def expand_dims(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Inserts axes of size 1, which are `axes` of the result."""
    ndim = x.ndim + len(integers(axes, "axes"))
    return on_axes(x, set(range(ndim)) - set(axes_of(axes, ndim, "axes")), ndim)


@method
def transpose(x: Tensor, axis: Sequence[int]) -> Tensor:
    """Axis k of the result is axis `axis[k]` of x."""
    order = axes_of(axis, x.ndim, "axis")
    if len(order) != x.ndim:
        raise ValueError(f"axis must name each of the {x.ndim} axes once, got {order}")
    moved: Tensor = op.permute_dims(x, order)
    return moved


@method
def reverse(x: Tensor, axis: Sequence[int]) -> Tensor:
    """Reverses the order of the elements along each of the axes."""
    flipped: Tensor = op.flip(x, axis=axis_set(axis, x.ndim, "axis"))
    return flipped


register("flip", reverse, reverse.__doc__)


@method
def repeat(x: Tensor, repeats: int, axis: int | None = None) -> Tensor:
    """As `linfuse.repeat`, with one count of at least 1."""
    if arguments.integer(repeats, "repeats") < 1:
        raise ValueError(f"repeats must be at least 1, got {repeats}")
    repeated: Tensor = op.repeat(x, repeats, axis)
    return repeated
