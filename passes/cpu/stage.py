"""`stage`: computes what is costly and varies along only some loops once, into scratch memory.

That is the search under a one-hot, or the positions of a scatter. A generic of its own computes
a strip of them, in vectors along its own loops:

    generic (i, j) { search(x[i]) == j }   ->   scf.for %strip {
                                                  generic (i) { scratch[i] = search(x[i]) }
                                                  generic (i, j) { scratch[i] == j }
"""

from collections.abc import Sequence

from mlir import ir

from linfuse.dialect.builder import Extent, larger, product, smaller
from linfuse.dialect.ir.generic_builder import Operand
from linfuse.passes.analysis.generic import buffer_generics
from linfuse.passes.analysis.scatters import scatter_of
from linfuse.passes.analysis.staging import Stages, stages_of
from linfuse.passes.analysis.tile_groups import fills_a_run
from linfuse.passes.registry import register
from linfuse.passes.rewriting import before

from .tiling.window import Window, covers, on_stack

STRIP = 1024
"""Elements of one staged value in scratch memory, which stays in the L1 cache."""


@register
def stage(module: ir.Operation) -> None:
    for generic in buffer_generics(module):
        if fills_a_run(generic) or not (stages := stages_of(generic)):
            continue
        order = generic.reductions * bool(scatter_of(generic)) + generic.parallel
        with before(generic.op):
            window = Window.whole(generic)
            with window.strips(_strip_steps(order, window.sizes, stages)):
                for along, values in stages.items():
                    loops = tuple(loop for loop in order if loop in along)
                    sizes = [window.sizes[loop] for loop in loops]
                    buffers = [on_stack(sizes, value.type, STRIP) for value in values]
                    window.stage(values, [Operand(buffer, loops) for buffer in buffers])
                window.finish()
        generic.op.erase()


def _strip_steps(
    order: Sequence[int], sizes: Sequence[Extent], stages: Stages
) -> dict[int, Extent]:
    """Steps that keep each staged value within STRIP elements."""
    taken: dict[int, Extent] = {}
    steps = {}
    for loop in reversed(order):
        if shared := [loops for loops in stages if loop in loops]:
            step: Extent = STRIP
            for loops in shared:
                step = smaller(
                    step, STRIP // product([taken[inner] for inner in taken if inner in loops])
                )
            taken[loop] = larger(smaller(step, sizes[loop]), 1)
            if not covers(step, sizes[loop]):
                steps[loop] = step
    return dict(reversed(steps.items()))
