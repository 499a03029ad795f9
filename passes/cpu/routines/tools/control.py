"""Tasks, branches and loops with a condition, beside the loops of dialect/builder.py."""

from collections.abc import Callable, Iterator

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, create
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.cpu.tiling.tasks import task_loop


@contextmanager
def tasks(count: Extent) -> Iterator[Expr]:
    """Runs the block on all threads, for each number below `count`. Not in a task or a function."""
    with task_loop([count], [1]) as [number]:
        yield number


def either(condition: Expr, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
    """An `if` and its `else`, which give nothing."""
    op = create("scf.if", [condition], regions=2)
    for region, branch in zip(op.regions, (then, otherwise), strict=True):
        with ir.InsertionPoint(region.blocks.append()):
            branch()
            create("scf.yield")


def enclosing_module() -> ir.Operation:
    op = ir.InsertionPoint.current.block.owner.operation
    while op.name != "builtin.module":
        op = op.parent
    return op
