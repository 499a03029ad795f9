"""The names by which the IR tells passes what they may assume. docs/compiler/ir.md defines each."""

UNSIGNED = "linfuse.unsigned"
"""On a function's argument or result, or an operation's result: its integers are unsigned."""

SIGNED = "linfuse.signed"
"""On a function's argument or result: no unsigned array may stand for its integers."""

TIME = "linfuse.time"
"""On a function's argument or result: the dtype of times whose counts its i64 are."""

LAYOUT = "bufferization.buffer_layout"
"""Upstream's, on an argument that need not be in C order: which of its strides are 1."""

ORDER = "linfuse.order"
"""On an argument: its axes from the outermost in memory, as a call is likely to have them."""

ANY_ORDER = "linfuse.any_order"
"""On a function's result: it may be laid out as the arguments are, and not in C order."""

TRANSPOSED = "linfuse.transposed"
"""On a function's result: for each of its axes, the axis that it is of the caller's array."""

UPDATES = "linfuse.updates"
"""On a function's result: it is not returned, but replaces the argument of this number."""

WRITTEN = "linfuse.written"
"""On an argument of a function on buffers: the function writes it."""

IN_BOUNDS = "linfuse.in_bounds"
"""On a generic or a reshape: its sizes agree, and its body reads and divides safely."""

SORTED = "linfuse.sorted"
"""On a reduction over one loop: it adds 1 in its first steps, and 0 in all that follow."""

UNSORTED = "linfuse.unsorted"
"""On a reduction: it runs only where a search could not take its place, so none is looked for."""

MAX_SIZE = "linfuse.max_size"
"""On a reduction over one loop: it has at most this many steps."""

AUXILIARY = "linfuse.auxiliary"
"""On a generic: it checks or prepares an operand, and is not counted as a kernel."""

MINOR = "linfuse.minor"
"""On a generic or a scan: it is a small part of the work, and not worth compiling tasks for."""

START = "linfuse.start"
"""On a reduction: the constant that it starts from, in place of what its output holds."""

SCAN = "linfuse.scan"
"""On an `scf.for`: it writes the running totals of a vector, and no step reads another's."""

PACKS = "linfuse.packs"
"""On an `scf.for` with at most 64 steps: step k ors a bool into bit k of an i64, from 0."""

COMPRESSES = "linfuse.compresses"
"""On an `scf.for` over the set bits of an i64: step k stores element k, given the bit's place."""

RUNS = "linfuse.runs"
"""On an `scf.forall`: its steps fill slices of a vector that follow one another and cover it."""

ROUTINE = "linfuse.routine"
"""On a call: the name and the options of the routine that a CPU runs in place of the function."""

PORTABLE = "linfuse.portable"
"""On a function: only calls with ROUTINE reach it, so passes skip it. On a module: it has some."""

SCATTER = "linfuse.scatter"
"""On a reduction: a step changes one row, named along the first axis or along those listed."""

FIRST = "linfuse.first"
"""On a reduction over one loop, of `select(c, a, identity)`: the first step with c decides it."""

NODE = "linfuse.node"
"""On an `scf.for` with few steps: it adds up integers from neighbouring elements, starting at 0."""

SCHEDULE = "linfuse.schedule"
"""On a generic: the kind of code that a CPU runs for it, and the sizes of that code."""

SCHEDULE_CHECKSUM = "linfuse.schedule_checksum"
"""On a generic: that of the schedule which linfuse chose. Any other SCHEDULE is the user's."""

CHECK = "linfuse.check"
"""The function `(i1, index, index) -> ()` that fails the call unless its first operand is true."""

ERROR = "linfuse.error"
"""On a call of CHECK: the name of the Python exception."""

MESSAGE = "linfuse.message"
"""On a call of CHECK: its text, in which {0} and {1} stand for the two index operands."""
