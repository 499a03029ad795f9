"""Finds the sizes at which a function traces differently, starting from an example's.

A trace is valid while its guards hold, so the search moves sizes until a guard flips, and traces
there. It only decides which calls a file can serve. That they are served right is the guards' job.
"""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypeAlias

from linfuse.dialect.support import guards
from linfuse.dialect.support.guards import Axis, Guard

from .stored_guards import is_on_one, on_one

Point: TypeAlias = tuple[tuple[int, ...], ...]
"""The shape of each input."""

Move: TypeAlias = Callable[[int], Point]

IR_BYTES, MIN_TRACES, MAX_TRACES = 4 << 20, 48, 1024
"""The search ends after as many traces as make this much IR, which takes some seconds."""

ATTEMPTS = 4
"""Sizes that are tried in a range, as the function may refuse some, such as the odd ones."""

FEW = 3
"""Among so many axes that could move together, every subset is tried."""

_LARGE, _LARGEST = 1 << 11, 1 << 40
_LANDMARKS = sorted({*range(18), *(1 << power for power in range(_LARGEST.bit_length()))})


@dataclass
class Found:
    """One trace."""

    point: Point
    guards: list[Guard]
    pins: list[Guard]
    """Those of the guards that hold a size to a value, because Python used it as a number."""
    needed: list[Guard]
    """Those that do more than pick the faster code."""
    leading: int | None
    """The first size of the first result."""
    ir_bytes: int
    variant: Any


class Search:
    """`trace` raises for sizes that the function refuses."""

    def __init__(self, trace: Callable[[Point], Found], example: Point) -> None:
        self._trace, self._example = trace, trace(example)
        self.found, self._refused = [self._example], set[Point]()
        self._by_ones, self._ways = {_ones(example): [self._example]}, set[tuple[Point, Point]]()
        self._batch = _batch_axes(self._example)
        self._left = min(max(IR_BYTES // self._example.ir_bytes, MIN_TRACES), MAX_TRACES)
        self._sizes = set(_sizes(example).values())
        self._on_ones = {on_one(a, one) for a in _sizes(example) for one in (True, False)}

    @property
    def is_exhausted(self) -> bool:
        return self._left <= 0

    @property
    def is_ambiguous(self) -> bool:
        """Whether some of the first axes of size 1 may be broadcast, in too many ways to try."""
        return len(self._batch) > FEW and self._example.point[self._batch[0][0]][0] == 1

    def batches(self) -> None:
        """Varies the batch alone: in all inputs that seem to have it, and in each of a few."""
        point, axes = self._example.point, self._batch
        groups = _groups(axes) if len(axes) <= FEW else [tuple(axes)]
        lines = deque(self._line(self._example, *_together(point, group)) for group in groups)
        while lines:  # In turns, as the first variants are those that get machine code.
            if next(line := lines.popleft(), None):
                lines.append(line)

    def fallbacks(self) -> list[Found]:
        """For each trace so far, one with its other guarded sizes large, which may serve the small.

        Each set of boundaries has ten size classes, so three have too many to trace them all.
        """
        widest = []
        for found in self.found[:]:
            kept = {*self._batch, *(axis for pin in found.pins for axis in guards.axes_in(pin))}
            large = {axis: _LARGE for axis in self._asked() if axis not in kept}
            found = self._reach(_with(found.point, large)) or found
            if found.needed != found.guards and found not in widest:
                widest.append(found)
        return widest

    def _asked(self) -> list[Axis]:
        """The axes of which a guard asks more than whether they have the size 1."""
        asked = {guard for each in self.found for guard in each.guards} - self._on_ones
        return sorted({axis for guard in asked for axis in guards.axes_in(guard)})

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
        alone = self._asked()
        for equal in _by_size(point):
            firsts = [axis for axis in equal if axis[1] == 0]
            for group in ([axis for axis in firsts if axis not in alone], firsts):
                if group:
                    yield _together(point, group)
        yield from (_together(point, [axis]) for axis in alone)

    def _line(self, start: Found, axes: Sequence[Axis], move: Move) -> Iterator[Found]:
        """The new traces on the way that `move` takes. The first of its `axes` has its size."""
        line, way = _Line(start, axes, move, self._sizes), (move(0), move(1))
        # There is no end to a pinned size's variants, and `range(n)` must not meet a huge n.
        if line.moves_any(start.pins) or way in self._ways:
            return
        self._ways.add(way)
        while not self.is_exhausted and (sizes := line.next_range()):
            count = len(self.found)
            reached = next(filter(None, map(self._reach, map(move, sizes[:ATTEMPTS]))), None)
            if reached and not line.moves_any(reached.pins):
                line.learn(reached)
            else:
                line.give_up(sizes)
            yield from self.found[count:]

    def _reach(self, point: Point) -> Found | None:
        """The trace that serves `point`, which is made if there is none."""
        alike = self._by_ones.setdefault(_ones(point), [])
        if old := next((each for each in alike if _serves(each, point)), None):
            return old
        if point in self._refused or self.is_exhausted:
            return None
        self._left -= 1
        try:
            new = self._trace(point)
        except Exception:  # A jitted call with these sizes would raise it too.
            self._refused.add(point)
            return None
        self.found.append(new)
        alike.append(new)
        return new


class _Line:
    """The sizes that one move can give, and what is known of them."""

    def __init__(self, start: Found, axes: Sequence[Axis], move: Move, given: set[int]) -> None:
        self._axes, self._move, self._given = set(axes), functools.cache(move), given
        self._here = start.point[axes[0][0]][axes[0][1]]
        self._guards: list[Guard] = []
        self._learned: list[list[Guard]] = []
        self._sizes, self._hopeless = {*_LANDMARKS, *given}, set[int]()
        self._holds = functools.cache(lambda guard, size: _holds(guard, self._move(size)))
        self.learn(start)

    def moves_any(self, conditions: Iterable[Guard]) -> bool:
        return any(not self._axes.isdisjoint(guards.axes_in(guard)) for guard in conditions)

    def learn(self, found: Found) -> None:
        """Of a trace that serves some size on the line."""
        self._learned.append([guard for guard in found.guards if self.moves_any([guard])])
        for guard in self._learned[-1]:
            if guard not in self._guards:
                self._guards.append(guard)
                self._sizes.update(_edges(guard, self._move))

    def give_up(self, sizes: list[int]) -> None:
        self._hopeless.update(sizes)

    def next_range(self) -> list[int]:
        """The nearest sizes that are not served and on which all guards agree, the best first."""
        here, step = self._here, max(self._here, 1)
        sizes = self._sizes | {-(-size // step) * step for size in self._sizes}
        unserved = [
            size
            for size in sorted(sizes - self._hopeless, key=lambda n: (n == 0, abs(n - here), n))
            if not any(all(self._holds(guard, size) for guard in own) for own in self._learned)
            and all(self._move(size)[k][axis] >= 0 for k, axis in self._axes)
        ]
        alike = [
            size
            for size in unserved
            if all(self._holds(g, size) == self._holds(g, unserved[0]) for g in self._guards)
        ]
        # A function that refuses some sizes is likeliest to take those related to the example's.
        related = [n for n in alike if n in self._given or (n and 0 in (n % step, step % n))]
        return list(dict.fromkeys([*alike[:1], *related, *alike]))


def _batch_axes(example: Found) -> list[Axis]:
    """The first axes that are as long as the first result's, or else as the first input's."""
    firsts = {(k, 0): shape[0] for k, shape in enumerate(example.point) if shape}
    size = example.leading
    if size not in firsts.values():
        size = next(iter(firsts.values()), None)
    return [axis for axis in firsts if firsts[axis] == size]


def _ones(point: Point) -> tuple[bool, ...]:
    return tuple([size == 1 for shape in point for size in shape])


def _holds(guard: Guard, point: Point) -> bool:
    inputs = [SimpleNamespace(shape=shape) for shape in point]
    return not guards.first_broken([guards.evaluator(guard)], inputs)


def _serves(found: Found, point: Point) -> bool:
    return all(_holds(guard, point) for guard in found.guards)


def _edges(guard: Guard, move: Move) -> Iterator[int]:
    """The sizes around each place where the sides of a guard meet, found by bisection."""

    def order(size: int) -> tuple[bool, bool]:
        point = move(size)
        return _holds(("<", *guard[1:]), point), _holds((">", *guard[1:]), point)

    if is_on_one(guard):
        return  # The landmarks have those.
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
