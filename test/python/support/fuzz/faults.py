"""Faults to plant, each in another part of linfuse, which show that the fuzzer can find one."""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from linfuse._tracing.outside import state
from linfuse.passes.analysis import updates
from linfuse.passes.common import bufferize, collapse_loops, legalize_types, select_search, sparsify
from linfuse.passes.cpu.vector import memory


@dataclass(frozen=True)
class Fault:
    function: Callable
    right: str
    wrong: str
    generators: tuple[str, ...] = ("traced", "handwritten")
    """Those that are to find it."""

    def mutated(self):
        source = textwrap.dedent(inspect.getsource(self.function))
        assert source.count(self.right) == 1, f"{self.function.__name__} has changed"
        defined = {}
        exec(source.replace(self.right, self.wrong), self.function.__globals__, defined)
        return defined[self.function.__name__].__code__

    def __call__(self):
        self.function.__code__ = self.mutated()


FAULTS = {
    # A tail is read whole. No value is wrong, so only a guard page shows it.
    "vectorize": Fault(memory.Buffer.load, "if mask is None:\n", "if True:\n"),
    # A value above all boundaries counts the tree's padding too.
    "select-search": Fault(
        select_search._count, "by_halves()[0]).minimum(length)", "by_halves()[0])"
    ),
    # A negative index is taken for one in range.
    "sparsify": Fault(sparsify._Rule._visit, 'compare("ult"', 'compare("slt"'),
    # Loops are merged though the body reads a counter.
    "collapse-loops": Fault(
        collapse_loops._mergeable, "generic.indexed.isdisjoint((outer, inner))", "True"
    ),
    # A tie in bfloat16 rounds up, and not to even.
    "legalize-types": Fault(legalize_types._narrow, "0x7FFF + (bits >> 16 & 1)", "0x8000"),
    # The elements that an output's map skips lose their values.
    "bufferize": Fault(bufferize._keep_unwritten_elements, "if not users(so_far):", "if False:"),
    # A new value that was not computed in place is never copied into the argument.
    "lost-update": Fault(
        updates.write_arguments, "if whole != argument:", "if False:", ("effects",)
    ),
    # The dispatcher takes a number from outside to be what it was. Python's own check is intact.
    "stale-global": Fault(
        state.Read.describe, "pattern.static(self.value)", "pattern.any()", ("effects",)
    ),
}
