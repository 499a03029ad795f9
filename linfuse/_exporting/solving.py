"""Finds sizes that meet some conditions, near sizes that are given.

It repairs one broken condition at a time, by changing a size that it has not changed yet. That is
no complete solver: what it misses is a call that the file refuses, never one that it gets wrong.
"""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import NamedTuple, TypeAlias

from linfuse.dialect.support import guards
from linfuse.dialect.support.guards import Axis, Evaluator, Guard

Sizes: TypeAlias = Mapping[Axis, int]
"""The size of each axis of each input."""

CHOICES = 3
"""How many axes are tried to repair a condition, and how many sizes for each."""

STEPS, STEPS_PER_AXIS = 32, 2
"""The search gives up after so many changes. Where there is a solution, most axes take one."""

_SMALL = range(18)
_LANDMARKS = sorted({*_SMALL, *(1 << power for power in range(41))})
"""Between two of these, the sides of a condition are taken to cross at most once."""


class _Condition(NamedTuple):
    axes: list[Axis]
    holds: Evaluator
    difference: Evaluator
    """Of its two sides."""
    constants: set[int]
    """Empty for a plain comparison, which has no divisor."""


class Solver:
    def __init__(self, ranks: Sequence[int]) -> None:
        self._inputs = [SimpleNamespace(shape=[0] * rank) for rank in ranks]
        self._conditions: dict[Guard, _Condition] = {}
        self._crossings: dict[tuple[int, ...], list[int]] = {}

    def axes_in(self, guard: Guard) -> list[Axis]:
        return self._prepared(guard).axes

    def go_to(self, sizes: Sizes) -> None:
        for axis, size in sizes.items():
            self._set(axis, size)

    def all_hold(self, conditions: Sequence[Guard]) -> bool:
        """For the sizes that `go_to` was last given."""
        return all(map(self._holds, map(self._prepared, conditions)))

    def nearest(
        self,
        start: Sizes,
        wanted: Sequence[Guard],
        fixed: Collection[Axis] = (),
        last: Collection[Axis] = (),
    ) -> Sizes | None:
        """The axes in `fixed` keep their sizes, and those in `last` do if another can change."""
        conditions, changed = list(map(self._prepared, wanted)), set(fixed)
        steps = iter(range(STEPS + STEPS_PER_AXIS * len(start)))
        self.go_to(start)

        def changes(broken: _Condition) -> Iterator[bool]:
            """Makes each change in turn, and takes it back before the next."""
            free = sorted((x for x in broken.axes if x not in changed), key=lambda x: x in last)
            for axis, size in self._repairs(broken, free[:CHOICES], conditions, changed):
                changed.add(axis)
                self._set(axis, size)
                yield True
                changed.remove(axis)
                self._set(axis, start[axis])

        trail: list[Iterator[bool]] = []
        while broken := next(itertools.filterfalse(self._holds, conditions), None):
            trail.append(changes(broken))
            while trail and not next(trail[-1], False):
                trail.pop()
            if not trail or next(steps, None) is None:
                return None
        return {axis: self._size(axis) for axis in start}

    def _repairs(
        self, broken: _Condition, free: list[Axis], conditions: list[_Condition], changed: set[Axis]
    ) -> Iterator[tuple[Axis, int]]:
        """Changes that make `broken` hold, and then some that a further change may complete."""
        partial = []
        for axis in free:
            here = self._size(axis)
            about = [each for each in conditions if axis in each.axes]
            settled = [x for x in about if all(a == axis or a in changed for a in x.axes)]
            # A size of 1 has a trace of its own, so it would not stand for the others in a range.
            sizes = sorted(self._candidates(axis, about), key=lambda n: (n == 1, abs(n - here), n))
            allowed = filter(self._test(axis, [broken, *settled]), sizes)
            yield from ((axis, size) for size in list(itertools.islice(allowed, CHOICES)))
            if len(free) > 1:  # As for m + n < 3, or m * n == 1.
                partial += [(axis, n) for n in filter(self._test(axis, settled), (2, 1, 0))]
        yield from partial

    def _candidates(self, axis: Axis, conditions: list[_Condition]) -> set[int]:
        """Sizes at which the conditions may change, with those nearby that a divisor may need."""
        edges = {self._size(axis)}.union(*(self._edges(axis, each) for each in conditions))
        found = edges | set(_SMALL)
        for each in (each for each in conditions if each.constants):
            numbers = each.constants | set(map(self._size, each.axes))
            for step, rest, edge in itertools.product(numbers - {0}, numbers | {0, 1}, edges):
                below = edge - edge % step + rest % step
                found |= {below - step, below, below + step}
        return {size for size in found if size >= 0}

    def _edges(self, axis: Axis, condition: _Condition) -> list[int]:
        """The sizes around each place where the sides of a condition cross, found by bisection."""
        others = (-1 if each == axis else self._size(each) for each in condition.axes)
        if (key := (id(condition), *others)) in self._crossings:
            return self._crossings[key]

        def sign(size: int) -> int | None:
            self._set(axis, size)
            try:
                difference: int = condition.difference(self._inputs)
            except ZeroDivisionError:
                return None
            return (difference > 0) - (difference < 0)

        here, edges = self._size(axis), self._crossings.setdefault(key, [])
        signs = {size: sign(size) for size in _LANDMARKS}
        for low, high in itertools.pairwise(_LANDMARKS):
            if (before := signs[low]) != signs[high]:
                while high - low > 1:
                    middle = (low + high) // 2
                    low, high = (middle, high) if sign(middle) == before else (low, middle)
                edges += low, high, high + 1
        self._set(axis, here)
        return edges

    def _test(self, axis: Axis, conditions: list[_Condition]) -> Callable[[int], bool]:
        def all_hold(size: int) -> bool:
            here = self._size(axis)
            self._set(axis, size)
            outcome = all(map(self._holds, conditions))
            self._set(axis, here)
            return outcome

        return all_hold

    def _prepared(self, guard: Guard) -> _Condition:
        if (known := self._conditions.get(guard)) is None:
            is_plain = guards.depth(guard) == 1
            known = self._conditions[guard] = _Condition(
                guards.axes_in(guard),
                guards.evaluator(guard),
                guards.evaluator(("-", *guard[1:])),
                {abs(x) for x in guards.leaves(guard) if isinstance(x, int) and not is_plain},
            )
        return known

    def _holds(self, condition: _Condition) -> bool:
        return not guards.first_broken([condition.holds], self._inputs)

    def _size(self, axis: Axis) -> int:
        return int(self._inputs[axis[0]].shape[axis[1]])

    def _set(self, axis: Axis, size: int) -> None:
        self._inputs[axis[0]].shape[axis[1]] = size
