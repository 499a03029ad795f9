"""Work that all threads share. It cannot be started in a task, or in a `shared` function."""

from collections.abc import Iterator

from linfuse.dialect.builder import Expr, Extent, ceil_divide
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.cpu.tiling.tasks import task_loop


@contextmanager
def tasks(count: Extent) -> Iterator[Expr]:
    """Runs the block for each number below `count`."""
    with task_loop([count], [1]) as [number]:
        yield number


@contextmanager
def shares(count: Expr, each: Extent) -> Iterator[tuple[Expr, Expr]]:
    """Tasks that cut `count` things into ranges of `each`. Gives the start and the stop of one."""
    with tasks(ceil_divide(count, each)) as task:
        yield task * each, (task * each + each).minimum(count)
