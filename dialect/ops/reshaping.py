"""Operators that rearrange elements: `reshape` and `permute_dims`."""

from collections.abc import Sequence
from itertools import islice

from mlir import ir

from .. import arguments, shaped, sizes
from ..attributes import IN_BOUNDS
from ..builder import DYNAMIC
from ..checks import check_product
from ..compute import compute, extents
from ..registry import operator
from ..sizes import Dim, Shape
from ..tensor import Tensor


@operator
def permute_dims(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Reorders the axes: axis k of the result is axis `axes[k]` of `x`.

    >>> lf.permute_dims([[1, 2, 3]], (1, 0)).shape
    (3, 1)
    """
    order = arguments.axes(arguments.several(axes), x.ndim, "axes")
    if len(order) != x.ndim:
        raise ValueError(f"axes must name each of the {x.ndim} axes once, got {axes!r}")
    return compute(
        [x.shape[axis] for axis in order],
        lambda *i: x[tuple(i[order.index(a)] for a in range(x.ndim))],
    ).as_view_of(x)


@operator
def reshape(x: Tensor, shape: Shape) -> Tensor:
    """The same elements, in C order, in another shape. One size may be -1, and is then inferred.

    >>> lf.reshape([1, 2, 3, 4], (-1, 2))
    array([[1, 2],
           [3, 4]])
    """
    return _reshaped(x, _resolved(arguments.dims(shape, "shape"), x.size)).as_view_of(x)


def _reshaped(x: Tensor, new: list[Dim]) -> Tensor:
    old = list(x.shape)
    if any(sizes.identical(size, 0) for size in (*old, *new)):
        return Tensor(shaped.empty(extents(new), x.value.type.element_type), x.dtype, new)
    # Axes that stay as they are stay apart, so that loops over them can still be fused. But if
    # one of those is empty, the others need not hold as many elements before as after.
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    if not sizes.identical(sizes.total(old), sizes.total(new)):
        head = tail = 0
    before, after = old[head : len(old) - tail], new[head : len(new) - tail]
    if not before and not after:
        return Tensor(x.value, x.dtype, new)
    if not before or not after:  # The axes that come or go have size 1.
        return compute(new, lambda *i: x[(*i[:head], *[0] * len(before), *i[len(i) - tail :])])
    merged = merge_axes(x, [1] * head + [len(before)] + [1] * tail)
    parts = [[size] for size in new[:head]] + [after] + [[size] for size in new[len(new) - tail :]]
    return _of_shape(
        shaped.expand(merged.value, [extents(part) for part in parts], **{IN_BOUNDS: True}), x, new
    )


def merge_axes(x: Tensor, lengths: Sequence[int]) -> Tensor:
    """Merges runs of `lengths` neighbouring axes."""
    remaining = iter(x.shape)
    shape = [sizes.total(list(islice(remaining, length))) for length in lengths]
    return _of_shape(shaped.collapse(x.value, lengths), x, shape)


def _of_shape(value: ir.Value, x: Tensor, shape: Sequence[Dim]) -> Tensor:
    static = [size if isinstance(size, int) else DYNAMIC for size in shape]
    return Tensor(shaped.cast_shape(value, static), x.dtype, shape)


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
        sizes.require(size, ">=", 0, ValueError, "shape must hold sizes from 0, or -1, got {0}")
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
