"""`name-kernels`: gives each kernel a name, in its location.

    generic { ... } loc("model":12:0)     ->     generic { ... } loc("kernel0_sum"("model":12:0))

What later passes build in a kernel's place takes its location. So the profile knows which loops to
time for it, and `parallelize` what to call its tasks. The numbers are positions in `.kernels`.
"""

import re

from mlir import ir

from linfuse.dialect.ir.attributes import SCAN, SCATTER, SORTED
from linfuse.dialect.ir.locations import in_kernel
from linfuse.passes.analysis.accumulators import accumulator_for
from linfuse.passes.analysis.generic import Generic, cost_of
from linfuse.passes.analysis.kernels import kernels_in, whole_location
from linfuse.passes.analysis.lane_loops import contraction_row
from linfuse.passes.registry import register
from linfuse.passes.rewriting import ancestors, walk
from linfuse.passes.support.routines import is_routine, mark_of

_WORDS = {"extract": "gather", "load": "gather", "call": "check", "for": "loop", "if": "select"}
_REDUCTIONS = {"add": "sum", "mul": "prod", "and": "all", "or": "any"}


@register
def name_kernels(module: ir.Operation) -> None:
    kernels = kernels_in(module)
    for number, op in enumerate(kernels):
        whole = op
        for outer in ancestors(op):  # The steps of such a loop may be too short to time.
            if outer.name == "scf.forall" and len(set(walk(outer)).intersection(kernels)) == 1:
                whole = outer
        op.location = whole.location = in_kernel(number, _operation(op), whole_location(whole))


def _operation(op: ir.Operation) -> str:
    """What a kernel does, in a word. An elementwise one is named for its costliest step."""
    if is_routine(op):
        return str(mark_of(op)["name"])
    if op.name != "linalg.generic":
        return "scan" if SCAN in op.attributes else "loop"
    generic = Generic(op)
    if SCATTER in op.attributes:
        return "scatter"
    if generic.reductions and generic.is_plain:
        if any(contraction_row(generic, loop) is not None for loop in generic.parallel[-1:]):
            return "matmul"
        if accumulator := accumulator_for(generic):
            word = _word(accumulator.combiner)
            return _REDUCTIONS.get(word, word)
    if generic.reductions:
        return "reduce"
    steps = [step for step in walk(op)[1:] if cost_of(step)]
    if any(SORTED in step.attributes for step in steps):
        return "search"
    return _word(max(steps, key=cost_of).name) if steps else "copy"


def _word(name: str) -> str:
    """Without dialect and type: `arith.maximumf` and `arith.maxsi` are both "max"."""
    dialect, _, word = name.rpartition(".")
    if dialect == "arith":
        word = re.sub(r"(?<=.{2})(imumf|numf|[su]i|[fi])$", "", word)
    return _WORDS.get(word, word)
