"""A stable merge sort along the last axis, in which every pass is parallel.

Each piece of a pass's output finds by bisection where in its two runs it starts, and then merges
without branches. This is the portable form of a sort, which a GPU runs.
"""

from collections.abc import Callable, Sequence

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, bit_length, bits_for, fold, index, select
from linfuse.dialect.core import sizes
from linfuse.dialect.core.compute import compute, extents
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.dialect.ir.scalars import typed

from . import windows
from .sweeps import Position, State, sweep

STRAND = 64
"""Elements that are merged after one bisection, which then adds a quarter at most."""

SHORT_STRAND = 16
"""The same where only the start of a row is needed. Only whole pieces are left out, so shorter
ones save more than their bisections cost."""

Precedes = Callable[[Expr, Expr], Expr]


def sorted_by(
    arrays: Sequence[Tensor], precedes: Precedes, needed: Dim | None = None
) -> list[Tensor]:
    """Orders all `arrays` by the first. With `needed`, only so many of each row are right."""
    shape = arrays[0].shape
    if any(sizes.identical(size, 0) for size in shape) or sizes.identical(shape[-1], 1):
        return [x.detached() for x in arrays]
    lengths, limit = extents(shape), None if needed is None else sizes.extent(needed)

    def is_before(a: Expr, b: Expr) -> Expr:
        return precedes(*(typed(x.value, arrays[0].dtype) for x in (a, b)))

    def two_passes(level: Expr, carried: State) -> State:
        """There and back, so that two buffers do for all passes."""
        ours, spare = (
            [x.value for x in half] for half in (carried[: len(arrays)], carried[len(arrays) :])
        )
        spare = _merged(ours, spare, lengths, index(1) << level, is_before, limit)
        ours = _merged(spare, ours, lengths, index(2) << level, is_before, limit)
        return list(map(Expr, ours + spare))

    copies = [compute(shape, lambda *i, x=x: x[i]) for x in arrays]
    buffers = [*copies, *(windows.uninitialized(shape, x.dtype) for x in arrays)]
    levels = bits_for(lengths[-1])
    results = fold(0, levels, 2, [Expr(x.value) for x in buffers], two_passes, **{IN_BOUNDS: True})
    return [Tensor(new.value, x.dtype, shape) for new, x in zip(results, arrays, strict=False)]


def _merged(
    sources: list[ir.Value],
    outputs: list[ir.Value],
    shape: Sequence[Extent],
    width: Expr,
    is_before: Precedes,
    needed: Extent | None,
) -> list[ir.Value]:
    """Merges neighbouring runs of `width` elements. The state is the position in the left one."""
    length = index(shape[-1])

    def runs_at(at: Expr) -> tuple[Expr, Expr, Expr]:
        start = at & -(width + width)
        return start, (start + width).minimum(length), (start + width + width).minimum(length)

    def read(source: ir.Value, position: Position, at: Expr) -> Expr:
        return shaped.extract(source, [*position[:-1], at])

    def right_is_first(position: Position, left: Expr, right: Expr) -> Expr:
        return is_before(read(sources[0], position, right), read(sources[0], position, left))

    def is_needed(position: Position) -> Expr:
        at = index(position[-1])
        return index(1) == 1 if needed is None else at - runs_at(at)[0] < needed

    def begin(position: Position) -> State:
        at = index(position[-1])
        start, middle, end = runs_at(at)

        def bisect(_: Expr, bounds: State) -> State:
            low, high = bounds
            probe = (low + high) >> 1
            is_open = low < high
            left, right = select(is_open, probe, at), select(is_open, middle + at - probe - 1, at)
            is_past = right_is_first(position, left, right) | ~is_open
            return [select(is_past, low, probe + 1), select(is_past, probe, high)]

        low, high = (at - (end - middle)).maximum(start), at.minimum(middle)
        steps = select(is_needed(position), bit_length(high - low), 0)
        return fold(0, steps, 1, [low, high], bisect)[:1]

    def step(position: Position, state: State) -> tuple[State, State]:
        at = index(position[-1])
        start, middle, end = runs_at(at)
        left = select(at == start, start, state[0])
        right = middle + at - left
        takes_right = (left >= middle) | (right < end) & right_is_first(
            position, left, right.minimum(end - 1)
        )
        taken = select(takes_right, right, left)
        return [read(x, position, taken) for x in sources], [select(takes_right, left, left + 1)]

    each = STRAND if needed is None else SHORT_STRAND
    return sweep(outputs, shape, len(shape) - 1, begin, step, length=each, is_needed=is_needed)
