"""Cuts a scatter into a large array by the rows of that array.

Each task reads all steps, and takes in order those that name one of its rows. So the result is
that of one task, however many there are. To read the steps no more often than it pays, there is
one task for each thread.
"""

from dataclasses import replace

from linfuse.dialect.builder import (
    Expr,
    call,
    ceil_divide,
    index,
    index_type,
    int_type,
    larger,
    product,
    select,
)
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.analysis.scatters import Scatter, names_whole_rows, scatter_of

from .tasks import Tasks

LEAST_RANGE = 8192
"""Elements of the output for one task. With fewer they stay in the L1 cache, and an update costs
little more than it does to pass over a step."""

LEAST_STEPS = 128
"""Of the innermost reduction loop, for which it pays to work on strips of steps."""

UPDATES_OF_A_TASK = 8192
"""The least. They take some 10 µs."""

MAX_RANGES = 16
"""On Zen 5, a task passes over a step in an eighth of the time of an update. With this many
tasks, most of their time goes on that."""


def has_long_steps(generic: Generic, scatter: Scatter) -> bool:
    """Whether the rows that a strip of steps names can be found in advance."""
    length = generic.static_size(generic.reductions[-1])
    is_long = length is None or length >= LEAST_STEPS
    return is_long and not generic.effects and names_whole_rows(generic, scatter)


def with_ranges(generic: Generic, tasks: Tasks) -> Tasks:
    """Also cuts the rows of a scatter, where `tasks` leave threads idle."""
    scatter = scatter_of(generic)
    if scatter is None or not has_long_steps(generic, scatter):
        return tasks
    sizes, row = generic.sizes(), scatter.row
    elements = product([sizes[loop] for loop in generic.parallel])
    if isinstance(elements, int) and elements < 2 * LEAST_RANGE:
        return tasks
    updates = product([size for loop, size in enumerate(sizes) if loop not in scatter.loops])
    tiles = product([ceil_divide(sizes[loop], step) for loop, step in tasks.steps.items()])
    threads = Expr(call("linfuse_threads", [], [int_type(64)]).result).resize(index_type())
    ranges = threads.minimum(MAX_RANGES)
    for limit in (elements // LEAST_RANGE, updates // UPDATES_OF_A_TASK):
        ranges = ranges.minimum(limit)
    is_cut = (index(tasks.chunks) <= 1) & (index(sizes[generic.reductions[-1]]) >= LEAST_STEPS)
    ranges = select(is_cut, larger(ranges // larger(tiles, 1), 1), index(1))
    return replace(tasks, steps={row: larger(ceil_divide(sizes[row], ranges), 1)} | tasks.steps)
