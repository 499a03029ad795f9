"""`select-schedule`: decides what kind of code each generic on buffers becomes, and writes it down.

    generic (i, j) { y[i] += x[i, j] }     ->     the same, with linfuse.schedule =
                                                  {kind = "reduce_along", loop = 1, lanes = 16, ...}

`tile`, `pack` and `vectorize` carry the schedule out. One that the user has written is checked and
kept. `scheduling/defaults.py` makes the choice for all others, and options replace its sizes:
`select-schedule{kind=contraction rows=4 depth=256}`.
"""

from typing import Any

from mlir import ir

from linfuse.dialect.ir.attributes import SCHEDULE
from linfuse.passes.analysis.generic import buffer_generics
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import register
from linfuse.passes.rewriting import walk
from linfuse.passes.support.schedules import Kind, Schedule, read_schedule
from linfuse.passes.targets.select_cpu import cpu_of

from .scheduling.checking import schedule_of
from .scheduling.options import check_options, resize


@register
def select_schedule(module: ir.Operation, **options: Any) -> None:
    cpu, scheduled = cpu_of(module), set()
    for generic in buffer_generics(module):
        schedule_of(generic, cpu)
        if options and resize(generic.op, **options):
            schedule_of(generic, cpu)  # It checks that the sizes fit.
        scheduled.add(generic.op)
    for op in walk(module):
        if op not in scheduled and SCHEDULE in op.attributes:
            if read_schedule(op) != Schedule(Kind.SCALAR):
                rule = 'must be {kind = "scalar"} unless the maps only permute and drop loops'
                raise InvalidIR(f"{SCHEDULE} {rule}, got {op.attributes[SCHEDULE]}", op.location)


vars(select_schedule).update(check_options=check_options)
