"""The results of `unique`, from the sorted elements and the marks of their runs.

The inputs are those two, the order if indices or the inverse are asked, and the outputs of
`drop_repeats` after its count. If that left elements out, the results are first written for those
that it kept, and then corrected in place. dialect/forms/distinct.py has the whole.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from linfuse.dialect.builder import (
    Expr,
    advance,
    bit_length,
    ceil_divide,
    if_else,
    index,
    index_type,
    int_type,
    select,
    when,
)
from linfuse.dialect.support.with_blocks import contextmanager

from .sets.arguments import WORD, Equality, Notes, has_order, noted_in
from .tools.calls import Array, Call
from .tools.lanes import numbers
from .tools.loops import fold, for_range
from .tools.memory import Pointer, scratch
from .tools.tasks import shares, tasks

TASK = 1 << 14
"""Elements: some 10 µs, or more where each is a miss of the cache."""

AHEAD = 32
"""Elements whose places in the inverse are being fetched."""

SEARCHES = 16
"""Bisections in one vector. In scalars LLVM gives them branches, which takes five times as long."""


def write(call: Call) -> None:
    asked, fixed = list(filter(call.flag, ("indices", "inverse", "counts"))), 2 + has_order(call)
    call.arrays([1] * (fixed + 2 + len(noted_in(call))), [1] * (1 + len(asked)))
    (x, marks, *orders), (kept, *noted) = call.inputs[:fixed], call.inputs[fixed:]
    values, *others = call.outputs
    length, wide = kept.size, [marks, *orders, *others]
    call.expect_elements([kept, values], x.element)
    call.expect_elements(wide, int_type(64))
    lengths = [length if name == "inverse" else values.size for name in asked]
    call.expect_sizes(
        [y.size for y in wide], [x.size // WORD + 1, *[x.size] * len(orders), *lengths]
    )
    notes, is_thinned = Notes.of(call, noted, length), x.size < length
    results = {name: y.data.cast(index_type()) for name, y in zip(asked, others, strict=True)}
    indices, inverse, counts = map(results.get, ("indices", "inverse", "counts"))

    def origin(at: Expr) -> Expr:
        """The position in the whole vector of a sorted element."""
        k = orders[0].data[at]
        return if_else(
            is_thinned, [k.type], lambda: [notes.positions[k].resize(k.type)], lambda: [k]
        )[0]

    def take(run: Expr, at: Expr) -> None:
        values.data[run] = x.data[at]
        if indices:
            indices[run] = origin(at)

    task_count = index(ceil_divide(x.size, TASK))
    with scratch(task_count + 1, index_type()) as before:
        runs = _Runs(marks.data.cast(index_type()), x.size, before)
        call.expect_sizes([values.size], [runs.count(task_count)])
        with tasks(task_count) as task:
            runs.visit(task, take, counts)
            if inverse:
                runs.number(task, origin, inverse)
        with when(is_thinned):
            if inverse and notes.firsts:
                with shares(length, TASK) as share, for_range(*share) as i:
                    inverse[i] = inverse[notes.firsts[i]]
            if counts and notes.repeats:
                if orders:
                    runs.add_up(origin, notes.repeats, counts)
                else:
                    with _searched(Equality(call, x), values, kept, x.size) as found:
                        with for_range(0, x.size) as k:
                            repeats = notes.repeats[notes.positions[k]].resize(index_type())
                            counts[found[k]] = counts[found[k]] + repeats


@dataclass(frozen=True)
class _Runs:
    words: Pointer
    length: Expr
    before: Pointer
    """For each task, the number of runs that start before its elements."""

    def count(self, task_count: Expr) -> Expr:
        def add(k: Expr, total: list[Expr]) -> list[Expr]:
            return [total[0] + self.words[k].apply("math.ctpop")]

        self.before[0] = index(0)
        with for_range(0, task_count) as task:
            [self.before[task + 1]] = fold(*self._words_of(task), 1, [self.before[task]], add)
        return self.before[task_count]

    def _words_of(self, task: Expr) -> tuple[Expr, Expr]:
        first = task * (TASK // WORD)
        return first, (first + TASK // WORD).minimum(self.length // WORD + 1)

    def _starts_at(self, at: Expr) -> Expr:
        return self.words[at // WORD] >> (at & WORD - 1) & 1

    def visit(
        self, task: Expr, take: Callable[[Expr, Expr], None], lengths: Pointer | None
    ) -> None:
        """Calls `take` with the number and the start of each run that starts in a task."""
        (first, stop), own = self._words_of(task), self.before[task]

        def in_word(k: Expr, state: list[Expr]) -> list[Expr]:
            def step(run: Expr, carried: list[Expr]) -> list[Expr]:
                rest, previous = carried
                take(run, at := k * WORD + rest.apply("math.cttz"))
                if lengths:  # The first writes a length that the second corrects.
                    lengths[(run - 1).maximum(own)] = at - previous
                return [rest & rest - 1, at]

            end = state[0] + (word := self.words[k]).apply("math.ctpop")
            return [end, fold(state[0], end, 1, [word, state[1]], step)[1]]

        end, previous = fold(first, stop, 1, [own, index(0)], in_word)
        if lengths:
            with when(end > own):
                last = self.length // WORD
                k = advance(stop, 1, lambda k: (k < last) & (self.words[k.minimum(last)] == 0))
                start = k * WORD + self.words[k.minimum(last)].apply("math.cttz")
                lengths[end - 1] = start.minimum(self.length) - previous

    def number(self, task: Expr, origin: Callable[[Expr], Expr], inverse: Pointer) -> None:
        """Writes the number of each element's run where the element came from."""

        def step(at: Expr, run: list[Expr]) -> list[Expr]:
            inverse.prefetch(origin((at + AHEAD).minimum(self.length - 1)))
            inverse[origin(at)] = own = run[0] + self._starts_at(at)
            return [own]

        stop = (task * TASK + TASK).minimum(self.length)
        fold(task * TASK, stop, 1, [self.before[task] - 1], step)

    def add_up(self, origin: Callable[[Expr], Expr], repeats: Pointer, counts: Pointer) -> None:
        def step(at: Expr, run: list[Expr]) -> list[Expr]:
            own = run[0] + self._starts_at(at)
            counts[own] = counts[own] + repeats[origin(at)].resize(index_type())
            return [own]

        fold(0, self.length, 1, [index(-1)], step)


@contextmanager
def _searched(equality: Equality, values: Array, kept: Array, count: Expr) -> Iterator[Pointer]:
    """The run of each of `count` kept elements. Without an order, it must be looked for."""

    def keys(array: Array, at: Expr) -> Expr:
        return equality.key(array.data.cast(int_type(array.bits)).gather(at))

    def bisect(_: Expr, state: list[Expr]) -> list[Expr]:
        rest, at = state
        probe = at + (rest >> 1).resize(int_type(32))
        return [rest - (rest >> 1), select(keys(values, probe) <= wanted, probe, at)]

    with scratch(count + SEARCHES, int_type(32)) as runs:
        with shares(count, TASK // 16) as share, for_range(*share, SEARCHES) as k:
            own = numbers(range(SEARCHES), 32) + k.resize(int_type(32))
            wanted = keys(kept, own.minimum((count - 1).resize(int_type(32))))
            steps = bit_length(values.size - 1)
            runs[k] = fold(0, steps, 1, [values.size, own.like(0)], bisect)[1]
        yield runs
