"""Finds the sizes at which a function traces differently, starting from an example's.

A trace is valid while its guards hold, so the search moves sizes until a guard flips, and traces
there. It only decides which calls a file can serve. That they are served right is the guards' job.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from . import guards
from .guards import Axis, Guard

Point: TypeAlias = tuple[tuple[int, ...], ...]
"""The shape of each input."""

Move: TypeAlias = Callable[[int], Point]

IR_BYTES, MIN_TRACES, MAX_TRACES = 4 << 20, 48, 1024
"""The search ends after as many traces as make this much IR, which takes some seconds."""

ATTEMPTS = 3
"""Sizes that are tried in a range, as the function may refuse some, such as the odd ones."""

FEW = 3
"""Among so many axes that could move together, every subset is tried."""

_LARGEST = 1 << 40
_LANDMARKS = sorted({*range(18), *(1 << power for power in range(_LARGEST.bit_length()))})


@dataclass
class Found:
    """One trace."""

    point: Point
    guards: list[Guard]
    pins: list[Guard]
    """Those of the guards that hold a size to a value, because Python used it as a number."""
    leading: int | None
    """The first size of the first result."""
    ir_bytes: int
    variant: Any


class Search:
    """`trace` raises for sizes that the function refuses."""

    def __init__(self, trace: Callable[[Point], Found], example: Point) -> None:
        self._trace, self._example = trace, trace(example)
        self.found, self._refused = [self._example], set[Point]()
        self._left = min(max(IR_BYTES // self._example.ir_bytes, MIN_TRACES), MAX_TRACES)
        self._sizes = set(_sizes(example).values())
        self._on_ones = {guards.on_one(a, one) for a in _sizes(example) for one in (True, False)}

    @property
    def is_exhausted(self) -> bool:
        return self._left <= 0

    def batches(self) -> None:
        """Varies the batch alone: in all inputs that seem to have it, and in each of a few."""
        point = self._example.point
        firsts = {(k, 0): shape[0] for k, shape in enumerate(point) if shape}
        size = self._example.leading
        if size not in firsts.values():
            size = next(iter(firsts.values()), None)
        axes = [axis for axis in firsts if firsts[axis] == size]
        groups = _groups(axes) if len(axes) <= FEW else [tuple(axes)]
        lines = deque(self._line(self._example, *_together(point, group)) for group in groups)
        while lines:  # In turns, as the first variants are those that get machine code.
            if next(line := lines.popleft(), None):
                lines.append(line)

    def everything(self) -> None:
        """Varies all sizes, the variants nearest to the example first.

        The ways for some inputs to be broadcast against others are legion, so they come last.
        """
        for moves in (self._likely_moves, _all_moves):
            for start in self.found:  # It grows meanwhile.
                for axes, move in moves(start.point):
                    deque(self._line(start, axes, move), 0)
                    if self.is_exhausted:
                        return

    def _likely_moves(self, point: Point) -> Iterator[tuple[Sequence[Axis], Move]]:
        """Each axis that a guard asks about, and the other first axes of each size together."""
        asked = {guard for each in self.found for guard in each.guards} - self._on_ones
        alone = sorted({axis for guard in asked for axis in guards.axes_in(guard)})
        for equal in _by_size(point):
            firsts = [axis for axis in equal if axis[1] == 0]
            for group in ([axis for axis in firsts if axis not in alone], firsts):
                if group:
                    yield _together(point, group)
        yield from (_together(point, [axis]) for axis in alone)

    def _line(self, start: Found, axes: Sequence[Axis], move: Move) -> Iterator[Found]:
        """The new traces on the way that `move` takes. The first of its `axes` has its size."""

        def is_moved(guard: Guard) -> bool:
            return not set(axes).isdisjoint(guards.axes_in(guard))

        # There is no end to a pinned size's variants, and `range(n)` must not meet a huge n.
        if any(map(is_moved, start.pins)):
            return
        here = start.point[axes[0][0]][axes[0][1]]
        known, done = dict.fromkeys(filter(is_moved, start.guards)), [start]
        hopeless: set[int] = set()
        while sizes := self._next_range(list(known), move, here, done, hopeless):
            for point in map(move, sizes[:ATTEMPTS]):
                old = next((each for each in self.found if _serves(each, point)), None)
                if reached := old or self._attempt(point):
                    break
            else:
                hopeless.update(sizes)
                continue
            if not old:
                yield reached
            if any(map(is_moved, reached.pins)):
                hopeless.update(sizes)
            else:
                done.append(reached)
                known |= dict.fromkeys(filter(is_moved, reached.guards))

    def _next_range(
        self, known: list[Guard], move: Move, here: int, done: list[Found], hopeless: set[int]
    ) -> list[int]:
        """The nearest sizes that nothing `done` serves, on which the `known` guards all agree."""
        if self.is_exhausted:
            return []
        sizes = {*_LANDMARKS, *self._sizes, *(n for guard in known for n in _edges(guard, move))}
        if here > 1:  # A function that refuses some sizes is likeliest to take these.
            sizes |= {-(-size // here) * here for size in sizes}
        ranges: dict[tuple[bool, ...], list[int]] = {}
        for size in sorted(sizes, key=lambda n: (n != 1, n == 0, abs(n - here), n)):
            if min(itertools.chain(*(point := move(size)))) >= 0:
                ranges.setdefault(tuple([guards.holds(g, point) for g in known]), []).append(size)
        for members in ranges.values():
            nearest = members[0]
            if nearest not in hopeless and not any(_serves(each, move(nearest)) for each in done):
                likely = [n for n in members if n in self._sizes or (here > 1 and n % here == 0)]
                return list(dict.fromkeys([nearest, *likely, *members]))
        return []

    def _attempt(self, point: Point) -> Found | None:
        if point in self._refused or self.is_exhausted:
            return None
        self._left -= 1
        try:
            self.found.append(self._trace(point))
        except Exception:  # A jitted call with these sizes would raise it too.
            self._refused.add(point)
            return None
        return self.found[-1]


def _serves(found: Found, point: Point) -> bool:
    return all(guards.holds(guard, point) for guard in found.guards)


def _edges(guard: Guard, move: Move) -> Iterator[int]:
    """The sizes around each place where the sides of a guard meet, found by bisection."""

    def order(size: int) -> tuple[bool, bool]:
        point = move(size)
        return guards.holds(("<", *guard[1:]), point), guards.holds((">", *guard[1:]), point)

    orders = list(map(order, _LANDMARKS))
    for k, (low, high) in enumerate(itertools.pairwise(_LANDMARKS)):
        if orders[k] != orders[k + 1]:
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if order(middle) == orders[k] else (low, middle)
            yield from (low, high, high + 1)


def _with(point: Point, sizes: dict[Axis, int]) -> Point:
    shapes = list(point)
    for (k, axis), size in sizes.items():
        shapes[k] = (*shapes[k][:axis], size, *shapes[k][axis + 1 :])
    return tuple(shapes)


def _together(point: Point, axes: Sequence[Axis]) -> tuple[Sequence[Axis], Move]:
    return axes, lambda size: _with(point, dict.fromkeys(axes, size))


def _groups(axes: Sequence[Axis]) -> list[tuple[Axis, ...]]:
    """Of axes with one size, those that may have to keep it: all, all but one, or none."""
    counts = [count for count in (len(axes), 1, len(axes) - 1) if 0 < count <= len(axes)]
    return [group for n in dict.fromkeys(counts) for group in itertools.combinations(axes, n)]


def _sizes(point: Point) -> dict[Axis, int]:
    return {(k, axis): size for k, shape in enumerate(point) for axis, size in enumerate(shape)}


def _by_size(point: Point) -> list[list[Axis]]:
    equal: dict[int, list[Axis]] = {}
    for axis, size in _sizes(point).items():
        equal.setdefault(size, []).append(axis)
    return list(equal.values())


def _all_moves(point: Point) -> Iterator[tuple[Sequence[Axis], Move]]:
    groups: list[tuple[Axis, ...]] = []
    for equal in _by_size(point):
        groups += _groups([axis for axis in equal if axis[1] == 0]) + _groups(equal)
        if len(equal) <= 2 * FEW:
            groups += itertools.combinations(equal, 2)
    yield from (_together(point, group) for group in dict.fromkeys(groups))
    # Lengths may also be tied by a difference or a factor, as those of x and diff(x) are.
    firsts = {axis: size for axis, size in _sizes(point).items() if axis[1] == 0}
    for a, b in itertools.combinations(sorted(set(firsts.values()))[: FEW + 1], 2):
        yield _tied(point, firsts, a, b, lambda size, gap=b - a: size + gap)
        if a > 1 and b % a == 0:
            yield _tied(point, firsts, a, b, lambda size, factor=b // a: size * factor)


def _tied(
    point: Point, sizes: dict[Axis, int], a: int, b: int, follow: Callable[..., int]
) -> tuple[Sequence[Axis], Move]:
    first, second = ([axis for axis in sizes if sizes[axis] == size] for size in (a, b))
    return [*first, *second], lambda size: _with(
        point, dict.fromkeys(first, size) | dict.fromkeys(second, follow(size))
    )
