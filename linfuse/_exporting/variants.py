"""Derives the variants of a function from the guards of its traces.

A trace is valid while its guards hold. So each guard is negated in turn, sizes are found that meet
the negation and the guards before it, and the function is traced there unless a variant serves
those sizes already. This only decides which calls a file serves: the guards keep the answers right.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from linfuse.dialect.ops.searching import SIZE_CLASSES
from linfuse.dialect.support.guards import Axis, Guard, Role, depth, opposite

from .solving import Sizes, Solver
from .stored_guards import is_on_one, on_one


@dataclass(frozen=True)
class Budget:
    """How often a step may trace: until it has made `ir_bytes` of IR, but within `least` to `most`.

    A trace takes about a thirtieth of the time of a first call, whatever the program's size.
    """

    ir_bytes: int
    least: int
    most: int


BATCH_BUDGET = Budget(4 << 20, 48, 128)
"""For the batch's variants. A program seldom has more than five."""
GUARDS_BUDGET = Budget(2 << 20, 24, 64)
"""For the other sides of all other guards. Most programs have none."""
BROADCAST_BUDGET = Budget(256 << 10, 8, 32)
"""For inputs that are broadcast against others, of which n have 2**n combinations."""
CLASSES_BUDGET = Budget(96 << 10, 0, 18)
"""For searches that are faster than the general one. A large program goes without."""

FEW = 3
"""Among so many axes that may or may not change together, every subset is tried."""

_LARGE_BATCH = 1 << 16

_MANY_BOUNDARIES = SIZE_CLASSES[-2] + 1
"""A length in the last size class, whose search serves the shorter ones too."""


@dataclass(eq=False)
class Trace:
    """The function, traced at some `sizes`."""

    sizes: Sizes
    conditions: dict[Guard, Role]
    """In the order in which they came up. If the function raised an error, those before it."""
    variant: Any = None
    """None if the function raised an error."""
    ir_bytes: int = 0
    leading: int | None = None
    """The first size of the first result."""
    guards: list[Guard] = field(init=False)
    """Where these hold, `jit` makes the same trace."""
    regions: list[list[Guard]] = field(init=False)
    """Where all of one of these hold, the trace is right, though it may not be the fastest."""

    def __post_init__(self) -> None:
        # A size of 1 is a constant of the code. That another is not 1 matters only if it was asked.
        roles = {
            on_one(axis, size == 1): Role.NEEDED if size == 1 else Role.PREFERRED
            for axis, size in self.sizes.items()
        }
        roles |= {g: max(role, roles.get(g, role)) for g, role in self.conditions.items()}
        if self.variant is None:  # The error may depend on any of them.
            self.guards = [guard for guard, role in roles.items() if role > Role.MATCHED]
            self.regions = [self.guards]
            return
        self.guards = [guard for guard, role in roles.items() if role.is_guard]
        self.regions = [[guard for guard, role in roles.items() if role > Role.PREFERRED]]
        if self.having(Role.UNBROADCAST):
            strict = [guard for guard, role in roles.items() if role > Role.UNBROADCAST]
            # Any condition on an equality may have been noted as MATCHED too.
            self.regions.append([*strict, *(g for g in roles if g[0] == "==" and g not in strict)])

    def having(self, *roles: Role) -> list[Guard]:
        return [guard for guard, role in self.conditions.items() if role in roles]


class Search:
    """Each `vary_` method adds traces. Those with a variant are `found`, the example's first."""

    def __init__(self, trace: Callable[[Sizes], Trace], example: Trace, ranks: list[int]) -> None:
        self._trace, self._example, self._solver = trace, example, Solver(ranks)
        self._traces, self._left, self._is_cut_short = [example], 0, False
        self._negated = set[tuple[Any, ...]]()
        self._batch = self._batch_axes()
        self.batch_variants: list[Trace] = []
        """The variants that differ from the example in the batch alone, the likeliest first."""
        self.misses_batches = False

    @property
    def found(self) -> list[Trace]:
        return [each for each in self._traces if each.variant is not None]

    @property
    def has_broadcasts(self) -> bool:
        return any(each.having(Role.UNBROADCAST) for each in self.found)

    @property
    def is_ambiguous(self) -> bool:
        """Whether some of the first axes of size 1 may be broadcast, in too many ways to try."""
        return len(self._batch) > FEW and self._example.sizes[self._batch[0]] == 1

    def most_general_sizes(self) -> Sizes:
        """Those of the variant that has the fewest sizes of 1, and the most boundaries."""
        general = reversed(self.tightest_first())
        return min((each.sizes for each in general), key=lambda x: list(x.values()).count(1))

    def tightest_first(self) -> list[Trace]:
        """What was found, with the faster searches, for fewer boundaries, before the slower."""
        return sorted(self.found, key=lambda x: sum(x.sizes[axis] for axis in self._searched(x)))

    # The steps.

    def vary_batch(self) -> None:
        """Changes the batch in all inputs that seem to have it, and then in each of a few."""
        self._allow(BATCH_BUDGET)
        example, batch = self._example, self._batch
        is_one = all(example.sizes[axis] == 1 for axis in batch)
        if batch and not self._pinned(example) & set(batch):
            self._reach(self._moved(example, batch, 2 if is_one else 1), exactly=True)
        groups = self._tied_groups(example, batch)
        for group in _subsets(groups) if len(groups) <= FEW else ():
            if not self._pinned(example) & set(axes := list(itertools.chain(*group))):
                self._reach(self._moved(example, axes, 2 if is_one else 1))
        for start in self._traces:  # It grows meanwhile.
            axes = sorted(self._batch_of(start))
            alike = [a for a in batch if (start.sizes[a] == 1) == (start.sizes[batch[0]] == 1)]
            equal = [("==", ("size", *a), ("size", *b)) for a, b in itertools.pairwise(alike)]
            fixed = start.sizes.keys() - axes if start.variant else ()
            self._reach_each(self._negations(start, fixed, equal))
            self._reach_each(self._tied_ones(start, axes) if start.variant else ())
            for length in (_MANY_BOUNDARIES, SIZE_CLASSES[-1] + 1):
                self._reach(self._with_boundaries(start, length, equal))
        self.batch_variants = sorted(self.found, key=self._rarity)
        self.misses_batches = self._is_cut_short

    def vary_guards(self) -> None:
        self._allow(GUARDS_BUDGET)
        self._vary_all(self._tied_ones)

    def vary_broadcasts(self) -> None:
        self._allow(BROADCAST_BUDGET)
        self._vary_all(self._single_ones)

    def _vary_all(self, ones: Callable[[Trace], Iterable[Sizes | None]]) -> None:
        """Starts from each trace with its searches made general, so that its variants are too."""
        done = set[Trace]()
        for each in self._traces:  # It grows meanwhile.
            if (start := self._general(each)) not in done:
                done.add(start)
                self._reach_each(self._negations(start))
                self._reach_each(ones(start) if start.variant else ())

    def vary_size_class(self) -> None:
        """All boundaries get each class together, as their combinations would be too many."""
        self._allow(CLASSES_BUDGET)
        example = self._example
        longest = max(map(example.sizes.__getitem__, self._searched(example)), default=0)
        # The example's own variant serves shorter ones nearly as well.
        lengths = [*sorted(SIZE_CLASSES, key=lambda n: (n < longest, n)), SIZE_CLASSES[-1] + 1]
        for start in (each for each in self.batch_variants if self._rarity(each)[0] <= 1):
            self._reach_each((self._with_boundaries(start, n) for n in lengths), exactly=True)

    # Other sizes than those of a trace. None stands for sizes that the solver did not find.

    def _negations(
        self, start: Trace, fixed: Collection[Axis] = (), also: Sequence[Guard] = ()
    ) -> Iterator[Sizes | None]:
        """For each guard that decides what is computed, sizes that take its other side."""
        before, checks = list(also), start.having(Role.CHECKED)
        ones = tuple(axis for axis, size in start.sizes.items() if size == 1)
        fixed = {*fixed, *ones}
        for guard, role in start.conditions.items():
            if role in (Role.MATCHED, Role.PREFERRED, Role.SIZE_CLASS) or is_on_one(guard):
                continue
            before.append(guard)
            key = (len(fixed), ones, *before)
            if role in (Role.UNBROADCAST, Role.NEEDED) and key not in self._negated:
                self._negated.add(key)
                yield self._solve(start.sizes, [opposite(guard), *before[:-1]], checks, fixed)

    def _tied_ones(
        self, start: Trace, among: Collection[Axis] | None = None
    ) -> Iterator[Sizes | None]:
        """Each axis that the trace needs not to be 1 becomes 1, with those that are tied to it.

        And each that the example has as 1, though it is not the batch, becomes longer.
        """
        asked = [axis for axis in self._asked_if_one(start) if among is None or axis in among]
        while asked:
            yield (sizes := self._moved(start, asked[:1], 1))
            asked = [axis for axis in asked[1:] if sizes is None or sizes[axis] != 1]
        if among is None:
            ones = [a for a, size in start.sizes.items() if size == self._example.sizes[a] == 1]
            for group in _subsets([axis for axis in ones if axis not in self._batch]):
                yield self._moved(start, group, 2)

    def _single_ones(self, start: Trace) -> Iterator[Sizes | None]:
        """Each such axis changes alone, so that its input is broadcast, or no longer is."""
        yield from self._tied_ones(start)
        for axis in self._asked_if_one(start):
            yield {**start.sizes, axis: 1}
        for axis in self._batch:
            if start.sizes[axis] == 1:
                yield {**start.sizes, axis: max(2, *map(start.sizes.__getitem__, self._batch))}

    def _with_boundaries(
        self, start: Trace, length: int, batch_ties: Sequence[Guard] | None = None
    ) -> Sizes | None:
        """With `length` for what is searched: in the batch if it has `batch_ties`, or outside."""
        searched, batch = self._searched(start), self._batch_of(start)
        if not (axes := searched - batch if batch_ties is None else searched & batch):
            return None
        kept = start.having(Role.CHECKED, Role.UNBROADCAST, Role.PINNED, Role.NEEDED)
        wanted = [*(batch_ties or ()), *kept]
        ones = [axis for axis, size in start.sizes.items() if size == 1]
        return self._solver.nearest(
            {**start.sizes, **dict.fromkeys(axes, length)}, wanted, ones, axes
        )

    def _general(self, start: Trace) -> Trace:
        """The same trace, but with searches that take any number of boundaries."""
        if start.variant is None:
            return start
        general = self._reach(self._with_boundaries(start, _MANY_BOUNDARIES))
        return general if general and general.variant else start

    def _moved(self, start: Trace, axes: Collection[Axis], size: int) -> Sizes | None:
        sizes = {**start.sizes, **dict.fromkeys(axes, size)}
        return self._solve(sizes, [], start.having(Role.CHECKED), axes)

    def _solve(
        self, start: Sizes, wanted: list[Guard], checks: list[Guard], fixed: Collection[Axis]
    ) -> Sizes | None:
        """The other side of a guard is likely to make the same `checks`, but need not."""
        for likely in dict.fromkeys([(*checks,), (*filter(self._is_tie, checks),), ()]):
            if sizes := self._solver.nearest(start, [*wanted, *likely], fixed, self._batch):
                return sizes
        return None

    # Tracing.

    def _allow(self, budget: Budget) -> None:
        self._left = min(max(budget.ir_bytes // self._example.ir_bytes, budget.least), budget.most)
        self._is_cut_short = False

    def _reach_each(self, options: Iterable[Sizes | None], exactly: bool = False) -> None:
        for sizes in () if self._is_cut_short else options:
            self._reach(sizes, exactly)
            if self._is_cut_short:
                return

    def _reach(self, sizes: Sizes | None, exactly: bool = False) -> Trace | None:
        """The trace that serves `sizes`, or with `exactly` the one that `jit` would make there."""
        if sizes is None:
            return None
        self._solver.go_to(sizes)
        for each in self._traces:
            if any(map(self._solver.all_hold, [each.guards] if exactly else each.regions)):
                return each
        if not self._left:
            self._is_cut_short = True
            return None
        self._left -= 1
        self._traces.append(self._trace(sizes))
        return self._traces[-1]

    # What a trace says of the axes.

    def _axes(self, conditions: Iterable[Guard]) -> set[Axis]:
        return set().union(*map(self._solver.axes_in, conditions))

    def _pinned(self, trace: Trace) -> set[Axis]:
        """There would be no end to their variants."""
        return self._axes(trace.having(Role.PINNED))

    def _searched(self, trace: Trace) -> set[Axis]:
        """The lengths of boundaries."""
        return self._axes(trace.having(Role.SIZE_CLASS))

    def _asked_if_one(self, trace: Trace) -> list[Axis]:
        return sorted(
            self._axes(filter(is_on_one, trace.having(Role.UNBROADCAST, Role.NEEDED)))
            - self._pinned(trace)
        )

    def _is_tie(self, check: Guard) -> bool:
        return check[0] == "==" and len(self._solver.axes_in(check)) > 1

    def _tied_groups(self, trace: Trace, axes: Iterable[Axis]) -> list[set[Axis]]:
        """Each of `axes` with those that the checks tie to it, as x's length is to diff(x)'s."""
        group_of = {axis: {axis} for axis in trace.sizes}
        for tie in filter(self._is_tie, trace.having(Role.CHECKED)):
            tied = [axis for axis in self._solver.axes_in(tie) if axis[1] == 0 or depth(tie) == 1]
            group = set[Axis]().union(*map(group_of.__getitem__, tied))
            group_of |= dict.fromkeys(group, group)
        return list({id(group_of[axis]): group_of[axis] for axis in axes}.values())

    def _batch_of(self, trace: Trace) -> set[Axis]:
        return set[Axis]().union(*self._tied_groups(trace, self._batch))

    def _batch_axes(self) -> list[Axis]:
        """The first axes that are as long as the first result's, or else as the first input's."""
        example = self._example
        firsts = {axis: size for axis, size in example.sizes.items() if axis[1] == 0}
        size = example.leading
        if size not in firsts.values():
            size = next(iter(firsts.values()), None)
        alike = [axis for axis in firsts if firsts[axis] == size]
        boundaries = set[Axis]().union(*self._tied_groups(example, self._searched(example)))
        return [axis for axis in alike if axis not in boundaries] or alike

    def _rarity(self, trace: Trace) -> tuple[int, int]:
        """The example is the likeliest, then a large batch, then one row, then most rows."""
        if trace is self._example:
            return 0, 0
        size = max(map(trace.sizes.__getitem__, self._batch), default=0)
        if size > SIZE_CLASSES[-1]:
            return 4, 0
        large = {**trace.sizes, **dict.fromkeys(self._batch, _LARGE_BATCH)}
        is_large = self._solver.nearest(large, trace.regions[0], self._batch)
        return 1 if is_large else 2 if size == 1 else 3, -size


def _subsets(items: Sequence[Any]) -> list[tuple[Any, ...]]:
    """All of them, each alone, all but each, and among a few each pair: for three, every subset."""
    counts = [len(items), 1, len(items) - 1, *[2] * (len(items) <= 2 * FEW)]
    sizes = [count for count in dict.fromkeys(counts) if 0 < count <= len(items)]
    return [group for count in sizes for group in itertools.combinations(items, count)]
