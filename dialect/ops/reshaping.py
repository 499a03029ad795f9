"""Shapes and axes."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from linfuse.dialect.core import arguments, layouts, sizes
from linfuse.dialect.core.compute import broadcast_at, check_rank, compute, extents, with_shape
from linfuse.dialect.core.promotion import broadcast_shapes, require_broadcasts
from linfuse.dialect.core.registry import view
from linfuse.dialect.core.sizes import Dim, Shape
from linfuse.dialect.core.tensor import Link, Tensor
from linfuse.dialect.core.views import view_of
from linfuse.dialect.forms.windows import uninitialized
from linfuse.dialect.indexing.subscripts import part
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.dialect.ir.checks import check_product


@view
def permute_dims(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Reorders the axes: axis k of the result is axis `axes[k]` of `x`.

    >>> lf.permute_dims([[1, 2, 3]], (1, 0)).shape
    (3, 1)
    """
    order = arguments.axes(arguments.several(axes), x.ndim, "axes")
    if len(order) != x.ndim:
        raise ValueError(f"axes must name each of the {x.ndim} axes once, got {axes!r}")
    back = [order.index(axis) for axis in range(x.ndim)]
    link = Link(
        x,
        lambda base: _permuted(base, order),
        lambda _, new: _permuted(new, back),
        lambda strides: [strides[axis] for axis in order],
    )
    return view_of(link, keeps_order=order == sorted(order))


def _permuted(x: Tensor, order: list[int]) -> Tensor:
    return compute(
        [x.shape[axis] for axis in order],
        lambda *i: x[tuple(i[order.index(a)] for a in range(x.ndim))],
    )


@view
def matrix_transpose(x: Tensor) -> Tensor:
    """Swaps the last two axes."""
    arguments.require_rank(x, "x", 2)
    return moveaxis(x, -1, -2)


@view
def moveaxis(x: Tensor, source: Any, destination: Any) -> Tensor:
    """Moves one or several axes to new places, and keeps the others in order."""
    old = arguments.axes(arguments.several(source), x.ndim, "source")
    new = arguments.axes(arguments.several(destination), x.ndim, "destination")
    if len(old) != len(new):
        raise ValueError(f"destination must name {len(old)} axes, as source does, got {len(new)}")
    others = (axis for axis in range(x.ndim) if axis not in old)
    return permute_dims(x, [old[new.index(k)] if k in new else next(others) for k in range(x.ndim)])


@view
def expand_dims(x: Tensor, axis: Any = 0) -> Tensor:
    """Inserts an axis of size 1 at each position that `axis` names in the result."""
    named = arguments.several(axis)
    check_rank(rank := x.ndim + len(named))
    new = arguments.axes(named, rank)
    return part(x, (*(None if k in new else slice(None) for k in range(rank)), ...))


@view
def squeeze(x: Tensor, axis: Any = None) -> Tensor:
    """Drops the axes `axis`, which must have size 1, or else all that have."""
    gone = arguments.axes(axis, x.ndim)
    if axis is None:
        if any(sizes.hint(size) is None for size in x.shape):
            raise TypeError("axis must be given, as a size of x is not known when compiling")
        gone = [k for k in gone if sizes.is_one(x.shape[k])]
    for k in gone:
        sizes.require(x.shape[k], "==", 1, ValueError, f"axis {k} must have size 1, got {{0}}")
    return part(x, (*(0 if k in gone else slice(None) for k in range(x.ndim)), ...))


@view
def flip(x: Tensor, axis: Any = None) -> Tensor:
    """Reverses the order of the elements along `axis`: one, several or all."""
    axes = arguments.axes(axis, x.ndim)
    return part(x, tuple(slice(None, None, -1 if k in axes else 1) for k in range(x.ndim)))


@view
def broadcast_to(x: Tensor, shape: Shape) -> Tensor:
    """Repeats `x` along new axes in front, and along its axes of size 1."""
    lengths = arguments.shape(shape)
    require_broadcasts(x, lengths, "x")

    def read(base: Tensor) -> Tensor:
        return compute(lengths, lambda *i: base[broadcast_at(base, i)])

    return view_of(Link(x, read, None, lambda _: [None] * len(lengths)), keeps_order=False)


@view
def broadcast_arrays(*arrays: Tensor) -> tuple[Tensor, ...]:
    """Broadcasts the arrays against each other, so that all have one shape."""
    shape = broadcast_shapes("broadcast_arrays", *(x.shape for x in arrays))

    def has_shape(x: Tensor) -> bool:
        return x.ndim == len(shape) and all(map(sizes.identical, x.shape, shape))

    return tuple(x[...] if has_shape(x) else broadcast_to(x, shape) for x in arrays)


@view
def reshape(x: Tensor, shape: Shape, *, copy: bool | None = None) -> Tensor:
    """The same elements, in C order, in another shape. One size may be -1, and is then inferred.

    >>> lf.reshape([1, 2, 3, 4], (-1, 2))
    array([[1, 2],
           [3, 4]])
    """
    wanted = [arguments.size(size, "shape") for size in arguments.several(shape)]
    infers = any(map(sizes.is_minus_one, wanted))
    new = _resolved(wanted, x.size)
    if copy is not None and arguments.flag(copy, "copy"):
        return _reshaped(x, new, infers)
    return reshaped_view(x, new, lambda steps: layouts.can_reshape(x.shape, steps, new), infers)


def reshaped_view(
    x: Tensor,
    new: list[Dim],
    is_shared: Callable[[layouts.Strides], bool | None],
    infers: bool = False,
) -> Tensor:
    old = list(x.shape)
    link = Link(
        x,
        lambda base: _reshaped(base, new, infers),
        lambda _, changed: _reshaped(changed, old, infers),
        lambda strides: layouts.reshaped(old, strides, new),
        is_shared,
    )
    return view_of(link)


def _reshaped(x: Tensor, new: list[Dim], infers: bool = False) -> Tensor:
    """`infers` says that the shape had a -1, so that none of its other sizes is 0."""
    old = list(x.shape)
    if any(sizes.identical(size, 0) for size in (*old, *new)):
        return uninitialized(new, x.dtype)
    # Axes that stay as they are stay apart, so that loops over them can still be fused. But if
    # one of those is empty, the others need not hold as many elements before as after.
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    if not infers and not sizes.identical(sizes.total(old), sizes.total(new)):
        head = tail = 0
    before, after = old[head : len(old) - tail], new[head : len(new) - tail]
    if not before and not after:
        return Tensor(x.value, x.dtype, new)
    if not before or not after:  # The axes that come or go have size 1.
        return compute(new, lambda *i: x[(*i[:head], *[0] * len(before), *i[len(i) - tail :])])
    merged = merge_axes(x, [1] * head + [len(before)] + [1] * tail)
    parts = [[size] for size in new[:head]] + [after] + [[size] for size in new[len(new) - tail :]]
    expanded = shaped.expand(merged.value, list(map(extents, parts)), **{IN_BOUNDS: True})
    return with_shape(expanded, x.dtype, new)


def merge_axes(x: Tensor, lengths: Sequence[int]) -> Tensor:
    """Merges runs of `lengths` neighbouring axes."""
    remaining = iter(x.shape)
    shape = [sizes.total(list(islice(remaining, length))) for length in lengths]
    return with_shape(shaped.collapse(x.value, lengths), x.dtype, shape)


def as_rows(x: Tensor, axes: Sequence[int]) -> Tensor:
    """With `axes` merged into a last one, in C order."""
    kept = [k for k in range(x.ndim) if k not in axes]
    moved = permute_dims(x, [*kept, *sorted(axes)])
    if len(axes) == 1:
        return moved
    return moved.reshape(*moved.shape[: len(kept)], sizes.total(moved.shape[len(kept) :]))


def _common_start(a: Sequence[Dim], b: Sequence[Dim]) -> int:
    differing = (k for k, pair in enumerate(zip(a, b, strict=False)) if not sizes.identical(*pair))
    return next(differing, min(len(a), len(b)))


def _resolved(shape: list[Dim], count: Dim) -> list[Dim]:
    """The shape with its -1 replaced, checked to hold `count` elements."""
    unknown = [axis for axis, size in enumerate(shape) if sizes.is_minus_one(size)]
    if len(unknown) > 1:
        raise ValueError(f"shape can hold one -1, got {tuple(shape)}")
    given = [size for axis, size in enumerate(shape) if axis not in unknown]
    for size in given:
        sizes.require(
            size,
            ">=",
            0,
            ValueError,
            "shape must hold sizes from 0, or a -1 that is not traced, got {0}",
        )
    known = sizes.total(given)
    if not unknown:
        sizes.require(
            known,
            "==",
            count,
            ValueError,
            "shape must hold the array's {1} elements, but holds {0}",
        )
    else:
        sizes.require(known, "!=", 0, ValueError, "shape cannot hold -1 beside a size of 0")
        message = "shape must hold the array's {1} elements, but the nearest that -1 allows is {0}"
        shape[unknown[0]] = count // known
        sizes.require(sizes.total(shape), "==", count, ValueError, message)
    extents(shape)
    if len(given) > 1:  # A product that wraps around could pass for the right one.
        check_product(extents(given), ValueError, "shape holds more elements than any array can")
    return shape
