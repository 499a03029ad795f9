"""Prefetches for a kernel whose own stores would otherwise make it wait for memory."""

from linfuse.dialect.builder import bits_of
from linfuse.dialect.ir.attributes import NODE
from linfuse.passes.analysis.generic import stride_along
from linfuse.passes.rewriting import walk
from linfuse.passes.targets.select_cpu import CACHE_LINE

from .kernel import Kernel, Position
from .lanes import Lanes
from .memory import prefetch
from .vectors import Ramp

VECTORS_AHEAD = 2
"""A search takes longer for this many vectors than a line takes to come from memory."""


def prefetch_around_nodes(kernel: Kernel, lanes: Lanes, at: Position) -> None:
    """A search's node passes its lanes through the stack. Stores reach the cache in order, so it
    waits for the results of the vector before, which doubles its time unless their lines are here.
    """
    generic, loop = kernel.generic, kernel.schedule.loop
    if loop is None or not any(NODE in op.attributes for op in walk(generic.op, "scf.for")):
        return
    first, count = at[loop], lanes.count or 1
    assert isinstance(first, Ramp)
    for x in generic.live_inputs + generic.outputs:
        if stride_along(x, loop) == 1:
            for lane in range(0, count, 8 * CACHE_LINE // max(bits_of(x.value.type), 8)):
                ahead = at | {loop: first.base + (VECTORS_AHEAD * count + lane)}
                prefetch(x.value, kernel.position(x, ahead), x in generic.outputs)
