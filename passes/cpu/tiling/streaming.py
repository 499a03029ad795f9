"""When a kernel's stores bypass the cache, which saves reading each line before it is written."""

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, bits_of, defining_op, index, product
from linfuse.dialect.ir import shaped
from linfuse.passes.analysis.accesses import may_alias
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.analysis.staging import stages_of
from linfuse.passes.support.schedules import Schedule
from linfuse.passes.targets.select_cpu import Cpu

STREAMS = "linfuse.streams"
"""On a generic that covers a tile: nothing in its task reads what it writes."""

LEAST_TRAFFIC = 80_000_000
"""Bytes read and written. With 32 MB of L3 cache, copies, sums and repeats gained 10 to 30% from
here on. At half of it they gained nothing, and below that they lost up to three times."""

MOST_WRITTEN = 1 << 30
"""The pool keeps no larger block. Fresh pages have just been zeroed, and so are in the cache."""


def may_stream(generic: Generic, schedule: Schedule, cpu: Cpu) -> bool:
    """Work in place has read its cache lines anyway. A store under a mask cannot bypass the
    cache, and a square writes too little of each row."""
    if "avx" not in cpu.features or generic.reductions or len(generic.outputs) != 1:
        return False
    if schedule.squares or (schedule.masked and not stages_of(generic)):
        return False
    return not any(may_alias(x.value, generic.outputs[0].value) for x in generic.live_inputs)


def streams(generic: Generic) -> Expr | None:
    """The run-time condition under which its stores bypass the cache, or None if they never do."""
    if STREAMS not in generic.op.attributes:
        return None
    written = _whole_bytes(generic.outputs[0].value)
    traffic = written + sum(_whole_bytes(x.value) for x in generic.live_inputs)
    if isinstance(traffic, int) and traffic < LEAST_TRAFFIC:
        return None
    return (index(traffic) >= LEAST_TRAFFIC) & (index(written) <= MOST_WRITTEN)


def _whole_bytes(tile: ir.Value) -> Extent:
    while view := defining_op(tile, "memref.subview", "builtin.unrealized_conversion_cast"):
        tile = view.operands[0]
    return product([*shaped.sizes_of(tile), max(bits_of(tile.type) // 8, 1)])
