"""Reductions over segments of an axis, whose bounds are data."""

from collections.abc import Callable

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, index, product, select
from linfuse.dialect.core import sizes
from linfuse.dialect.core.compute import as_position, element, extents, reduce
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.dialect.ir.dtypes import DType, element_type
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.dialect.ir.scalars import cast, scalar, typed

from . import windows

ENOUGH_PIECES = 64
"""Fewer segments than this are each cut into pieces, so that all threads have work."""

LEAST_PIECE = 4096
"""Steps in a piece, on average. Merging the pieces then costs next to nothing."""


def reduce_segments(
    x: Tensor,
    axis: int,
    starts: Tensor,
    combine: Callable[[Expr, Expr], Expr],
    neutral: float | None,
    dtype: DType,
) -> Tensor:
    """Along `axis`, combines the elements from each of `starts` up to the next, in `dtype`.

    The starts must lie in the axis. A segment has at least one element, and the last one runs to
    the end. Without a `neutral` element, each is combined in order.
    """
    shape = [*x.shape[:axis], starts.shape[0], *x.shape[axis + 1 :]]
    if any(sizes.identical(size, 0) for size in (*shape, x.shape[axis])):
        return windows.uninitialized(shape, dtype)
    given, [count] = extents(x.shape), extents(starts.shape)
    leading, length, trailing = given[:axis], given[axis], given[axis + 1 :]
    pieces: Extent = 1
    if neutral is not None:
        wanted = ENOUGH_PIECES // index(product([*leading, count])).maximum(1)
        pieces = wanted.minimum(length // index(count).maximum(1) // LEAST_PIECE).maximum(1)
    output = shaped.empty([pieces, *extents(shape)], element_type(dtype))

    loop = shaped.forall([pieces, *leading, count], [output], **{IN_BOUNDS: True})
    *counters, whole = loop.regions[0].blocks[0].arguments
    with ir.InsertionPoint(loop.regions[0].blocks[0]):
        piece, *row, segment = map(Expr, counters)
        first = as_position(element(starts, segment))
        following = as_position(element(starts, (segment + 1).minimum(count - 1)))
        stop = select(segment + 1 < count, following.maximum(first + 1), length)
        if neutral is not None:
            each = select(index(pieces) > 1, (stop - first) // pieces + 1, stop - first)
            first = (first + piece * each).minimum(stop)
            stop = (first + each).minimum(stop)

        def terms(start: Expr, steps: Extent) -> ir.Value:
            offsets = [*row, start, *[0] * len(trailing)]
            return shaped.extract_slice(x.value, offsets, [*[1] * axis, steps, *trailing])

        def folded(source: ir.Value, target: ir.Value, body: Callable[..., Expr]) -> ir.Value:
            steps, kept = shaped.size_of(source, axis), range(1, 1 + len(trailing))
            with GenericBuilder([steps, *trailing], [0]) as builder:
                term = builder.read(source, (*[None] * axis, 0, *kept))
                [so_far] = builder.write([Operand(target, (*[None] * (axis + 2), *kept))])
                new = body(typed(so_far.value, dtype), cast(typed(term.value, x.dtype), dtype))
                return builder.finish([new], **{IN_BOUNDS: True}).result

        place = [piece, *row, segment, *[0] * len(trailing)], [*[1] * (axis + 2), *trailing]
        own = shaped.extract_slice(whole, *place)
        if neutral is None:
            own, first = folded(terms(first, 1), own, lambda _, term: term), first + 1
        else:
            with GenericBuilder(trailing) as builder:
                builder.write([Operand(own, (*[None] * (axis + 2), *range(len(trailing))))])
                own = builder.finish([scalar(neutral, dtype)], **{IN_BOUNDS: True}).result
        shaped.end_forall((folded(terms(first, stop - first), own, combine), whole, *place))

    number = pieces if isinstance(pieces, int) else sizes.symbol(pieces)
    partials = Tensor(loop.result, dtype, [number, *shape])
    if neutral is None:
        return partials.reshape(shape)
    return reduce(shape, [number], lambda *i: partials[(i[-1], *i[:-1])], combine, neutral)
