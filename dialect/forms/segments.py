"""Reductions over segments of an axis, whose bounds are data."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, emit, fold, if_else, index, product, select
from linfuse.dialect.core import sizes
from linfuse.dialect.core.compute import as_position, element, extents, reduce
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.dialect.ir.dtypes import DType, element_type
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.dialect.ir.scalars import cast, scalar, typed

from . import windows
from .combines import Combine

ENOUGH_PIECES = 64
"""Fewer segments than this are each cut into pieces, so that all threads have work."""

LEAST_PIECE = 4096
"""Steps in a piece, on average. Merging the pieces then costs next to nothing."""

SHORT = 8
"""Up to so many elements are combined one by one, which is faster than starting on vectors."""


def reduce_segments(
    x: Tensor, axis: int, starts: Tensor, combine: Combine, neutral: float | None, dtype: DType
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
        piece, *row, number = map(Expr, counters)
        first = as_position(element(starts, number))
        following = as_position(element(starts, (number + 1).minimum(count - 1)))
        stop = select(number + 1 < count, following.maximum(first + 1), length)
        if isinstance(pieces, Expr):
            first, stop = _piece_of(first, stop, piece, pieces)
        offsets: list[Extent] = [piece, *row, number, *[0] * len(trailing)]
        place = offsets, [*[1] * (axis + 2), *trailing]
        segment = _Segment(x, row, trailing, combine, dtype)
        own = segment.reduced(shaped.extract_slice(whole, *place), first, stop, neutral)
        shaped.end_forall((own, whole, *place))

    depth = pieces if isinstance(pieces, int) else sizes.symbol(pieces)
    partials = Tensor(loop.result, dtype, [depth, *shape])
    if neutral is None:
        only: Tensor = partials.reshape(shape)
        return only
    return reduce(shape, [depth], lambda *i: partials[(i[-1], *i[:-1])], combine, neutral)


def _piece_of(first: Expr, stop: Expr, piece: Expr, pieces: Expr) -> list[Expr]:
    """Its own first position and stop. It may be empty."""

    def bounds() -> list[Expr]:
        each = (stop - first) // pieces + 1
        return [(first + (piece + k) * each).minimum(stop) for k in (0, 1)]

    return if_else(pieces > 1, [first.type] * 2, bounds, lambda: [first, stop])


@dataclass(frozen=True)
class _Segment:
    """A segment of `x[*row]`, along its first axis. The others have the sizes `trailing`."""

    x: Tensor
    row: Sequence[Expr]
    trailing: Sequence[Extent]
    combine: Combine
    dtype: DType

    def reduced(self, own: ir.Value, first: Expr, stop: Expr, neutral: float | None) -> ir.Value:
        """The slice `own` of the output, with the total of the steps from `first` to `stop`."""
        if neutral is None:
            own = self._into(own, first, 1, lambda _, term: term)
            return self._into(own, first + 1, stop - first - 1, self.combine)

        def in_vectors(target: ir.Value) -> ir.Value:
            with GenericBuilder(self.trailing) as builder:
                builder.write([self._operand(target, 0)])
                start = builder.finish([scalar(neutral, self.dtype)], **{IN_BOUNDS: True}).result
            return self._into(start, first, stop - first, self.combine)

        def step(at: Expr, total: list[Expr]) -> list[Expr]:
            return [self.combine(total[0], cast(element(self.x, *self.row, at), self.dtype))]

        if self.trailing:
            return in_vectors(own)
        origin = [index(0)] * own.type.rank
        [total] = if_else(
            stop - first <= SHORT,
            [own.type.element_type],
            lambda: fold(first, stop, 1, [scalar(neutral, self.dtype)], step),
            lambda: [shaped.extract(in_vectors(shaped.empty_like(own)), origin)],
        )
        return emit("tensor.insert", own.type, total, own, *origin).value

    def _operand(self, own: ir.Value, first_loop: int) -> Operand:
        loops = range(first_loop, first_loop + len(self.trailing))
        return Operand(own, (*[None] * (len(self.row) + 2), *loops))

    def _into(self, own: ir.Value, first: Expr, steps: Extent, combine: Combine) -> ir.Value:
        axis, rank = len(self.row), 1 + len(self.trailing)
        offsets: list[Extent] = [*self.row, first, *[0] * len(self.trailing)]
        terms = shaped.extract_slice(self.x.value, offsets, [*[1] * axis, steps, *self.trailing])
        with GenericBuilder([steps, *self.trailing], [0]) as builder:
            term = typed(builder.read(terms, (*[None] * axis, *range(rank))).value, self.x.dtype)
            [so_far] = builder.write([self._operand(own, 1)])
            new = combine(typed(so_far.value, self.dtype), cast(term, self.dtype))
            return builder.finish([new], **{IN_BOUNDS: True}).result
