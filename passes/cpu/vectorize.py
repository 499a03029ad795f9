"""`vectorize`: turns each generic on buffers into loops over vectors.

    generic (i) { y[i] = x[i] * 2 }     ->     scf.for %i = 0 to %whole step 16 {
                                                 vector.store (vector.load %x[%i]) * 2, %y[%i]
                                               }
                                               and the same under a mask for what is left

The generic's schedule names the kind of code and the loop to vectorize. `vector/` has a function
for each kind, and `vector/lanes.py` runs the body in vectors for all of them.
"""

from collections.abc import Callable

from mlir import ir

from linfuse.dialect.builder import when
from linfuse.dialect.ir.attributes import SCATTER
from linfuse.passes.analysis.accumulators import accumulator_for
from linfuse.passes.analysis.generic import buffer_generics
from linfuse.passes.analysis.starts import lower_to_loops
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import before, walk
from linfuse.passes.support.llvm import intrinsic_call
from linfuse.passes.support.schedules import Kind
from linfuse.passes.targets.select_cpu import cpu_of

from .scheduling.blocks import can_run_in_blocks
from .scheduling.checking import schedule_of
from .tiling.streaming import streams
from .vector import best_steps, elementwise, reductions
from .vector.blocks import BlockKernel
from .vector.kernel import Kernel, Position


def _scalar(kernel: Kernel, at: Position) -> None:
    if not kernel.generic.reductions:
        elementwise.row_by_vectors(kernel, at)
    elif accumulator_for(kernel.generic):
        reductions.across_outputs(kernel, at)
    else:
        reductions.in_order(kernel, at)


_CODE: dict[Kind, Callable[[Kernel, Position], None]] = {
    Kind.SCALAR: _scalar,
    Kind.ELEMENTWISE: elementwise.row_by_vectors,
    Kind.SHORT_ROWS: elementwise.short_rows,
    Kind.TRANSPOSE: elementwise.transpose,
    Kind.REDUCE_ALONG: reductions.along_steps,
    Kind.FIRST_HIT: reductions.first_hit,
    Kind.BEST_STEP: best_steps.along_steps,
    Kind.REDUCE_COLUMNS: reductions.down_columns,
    Kind.REDUCE_ACROSS: reductions.across_outputs,
    Kind.REDUCE_IN_ORDER: reductions.in_order,
    Kind.CONTRACTION: reductions.contraction,
}

_CODE_FOR_BLOCKS: dict[Kind, Callable[[BlockKernel, Position], None]] = {
    Kind.ELEMENTWISE: elementwise.each,
    Kind.REDUCE_ALONG: reductions.across_outputs,
    Kind.FIRST_HIT: reductions.across_outputs,
    Kind.BEST_STEP: best_steps.across_outputs,
    Kind.REDUCE_COLUMNS: reductions.down_short_columns,
    Kind.CONTRACTION: reductions.short_contraction,
}


def _as_scheduled(kernel: Kernel) -> None:
    with kernel.outer_loops() as at:
        _CODE[kernel.schedule.kind](kernel, at)


def _with_blocks(kernel: Kernel) -> None:
    blocks = BlockKernel(kernel)
    with when(fits := blocks.fits()):
        blocks.run(_CODE_FOR_BLOCKS[kernel.schedule.kind])
    with when(~fits):
        _as_scheduled(kernel)


@register
def vectorize(module: ir.Operation) -> None:
    cpu = cpu_of(module)
    for generic in buffer_generics(module):
        if SCATTER in generic.op.attributes:  # Without `expand-scatters`, it is a reduction.
            del generic.op.attributes[SCATTER]
        with before(generic.op):
            kernel = Kernel(generic, schedule_of(generic, cpu), cpu)
            bypass = kernel.scalar.buffers[generic.outputs[0].value].streams = streams(generic)
            in_blocks = kernel.schedule.row_blocks and can_run_in_blocks(generic, kernel.schedule)
            if in_blocks:
                elementwise.merge_dense_rows(kernel)
            elementwise.allow_overruns(kernel)
            (_with_blocks if in_blocks else _as_scheduled)(kernel)
            if bypass is not None:
                # Without a fence, other threads might not yet see stores that bypass the cache.
                with when(bypass):
                    intrinsic_call("llvm.x86.sse.sfence", [], [])
        generic.op.erase()
    if walk(module, "linalg.generic"):  # Those with unusual outputs.
        lower_to_loops(module)
    clean_up(module)
