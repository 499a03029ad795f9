"""Repeating.

Each is a broadcast to a new axis, which is then merged with its neighbour. An index map with
`floordiv` or `mod` would say the same, but is neither tiled nor vectorized correctly upstream.
"""

from linfuse.dialect.builder import Expr, index_type
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import compute, element, gather, reduce
from linfuse.dialect.core.promotion import agree
from linfuse.dialect.core.registry import operator
from linfuse.dialect.core.sizes import Dim, Shape
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.forms.runs import runs
from linfuse.dialect.ir.attributes import AUXILIARY
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import BOOL, FLOAT64, INT64
from linfuse.dialect.ir.scalars import cast

from .reshaping import merge_axes, reshape

_NEGATIVE = "repeats must not be negative, got {0}"


@operator
def repeat(x: Tensor, repeats: Tensor | Dim, axis: int | None = None) -> Tensor:
    """Repeats each element along `axis`, or of the flattened array if there is none.

    `repeats` is one count, or a count for each element of the axis.

    >>> lf.repeat([[1, 2], [3, 4]], 2, axis=1)
    array([[1, 1, 2, 2],
           [3, 3, 4, 4]])
    >>> lf.repeat([7, 8, 9], [2, 0, 1])
    array([7, 7, 9])
    """
    if axis is None or x.ndim == 0:
        x = reshape(x, -1)
    axis = 0 if axis is None else arguments.axis(axis, x.ndim)
    if isinstance(repeats, Tensor):
        if repeats.dtype != BOOL:
            arguments.require_integers(repeats, "repeats")
        if repeats.ndim > 1:
            raise ValueError(
                f"repeats must be a count or a vector of counts, got shape {repeats.shape}"
            )
        if repeats.ndim == 1 and not sizes.is_one(repeats.shape[0]):
            return _repeat_each(x, repeats, axis)
        count = _single_count(repeats)
    else:
        count = arguments.dim(int(repeats) if isinstance(repeats, bool) else repeats, "repeats")
    sizes.require(count, ">=", 0, ValueError, _NEGATIVE)
    new = axis + 1
    copies = compute([*x.shape[:new], count, *x.shape[new:]], lambda *i: x[i[:new] + i[new + 1 :]])
    return merge_axes(copies, [1] * axis + [2] + [1] * (x.ndim - new))


def _single_count(repeats: Tensor) -> Dim:
    if repeats.literal is not None:
        return int(repeats.literal)
    count = element(repeats, *[0] * repeats.ndim)
    if count.unsigned and count.bits == 64:
        check(count < 1 << 63, MemoryError, "repeats is too large for the result to fit in memory")
    return sizes.symbol(cast(count, INT64).resize(index_type()))


def _repeat_each(x: Tensor, counts: Tensor, axis: int) -> Tensor:
    message = (
        f"repeats must have one count for each of the {{1}} elements of axis {axis}, got {{0}}"
    )
    agree(counts.shape[0], x.shape[axis], message)
    attributes = {AUXILIARY: True}
    if counts.dtype.kind == "i":
        least = element(
            reduce([], counts.shape, lambda i: counts[i], Expr.minimum, 0, **attributes)
        )
        check(least >= 0, ValueError, _NEGATIVE, least)
    # A float cannot wrap around, and below 2**53 it is exact.
    total = element(
        reduce([], counts.shape, lambda i: cast(counts[i], FLOAT64), Expr.__add__, 0, **attributes)
    )
    check(total < 2.0**53, MemoryError, "the sum of repeats is too large to fit in memory")
    length = sizes.symbol(cast(total, INT64).resize(index_type()))

    if x.ndim == 1:
        return runs(counts, length, lambda i: element(x, i), x.dtype)
    return gather(x, runs(counts, length, lambda i: cast(i, INT64), INT64), axis)


@operator
def tile(x: Tensor, reps: Shape) -> Tensor:
    """Lays `reps[k]` copies of the whole array side by side along each axis k.

    The shorter of `reps` and the shape is padded with ones in front.

    >>> lf.tile([1, 2], (2, 2))
    array([[1, 2, 1, 2],
           [1, 2, 1, 2]])
    """
    counts = arguments.dims(reps, "reps")
    for count in counts:
        sizes.require(count, ">=", 0, ValueError, "reps must not be negative, got {0}")
    added = len(counts) - x.ndim
    shape: list[Dim] = counts[: max(added, 0)]
    lengths, kept = [1] * len(shape), []
    for size, count in zip(x.shape, [*[1] * -added, *counts[len(shape) :]], strict=True):
        run = [size] if sizes.identical(count, 1) else [count, size]
        shape += run
        lengths.append(len(run))
        kept.append(len(shape) - 1)
    return merge_axes(compute(shape, lambda *i: x[tuple(i[loop] for loop in kept)]), lengths)
