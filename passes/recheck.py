"""Checks and normalizes what a schedule in the middle of a pipeline has made.

It waits for the next of linfuse's own passes, so that a second schedule finds what the first left.
It also sees to the routines that an edited pipeline has disturbed, or has no pass for.
"""

from mlir import ir

from linfuse.dialect.builder import attribute
from linfuse.dialect.ir.attributes import PORTABLE

from .common.bufferize import bufferize, expand_copies
from .common.expand_vectors import expand_vectors
from .cpu.drop_portable_forms import drop_portable_forms
from .cpu.parallelize import parallelize
from .cpu.write_routines import write_routines
from .fusion.simplify import simplify
from .gpu.drop_routines import drop_routines
from .gpu.place_foralls import place_foralls
from .input.apply_schedule import UNCHECKED
from .pipelines import PIPELINES
from .registry import Pass, name_of, upstream
from .support.routines import fits_its_mark, routines_in
from .targets.select_gpu import CHIP

_ORDERS = [[each for stage in stages.values() for each in stage] for stages in PIPELINES.values()]


def recheck(module: ir.Operation, upcoming: Pass) -> None:
    _mend_routines(module, upcoming)
    if UNCHECKED not in module.attributes:
        return
    del module.attributes[UNCHECKED]
    order = next((order for order in _ORDERS if upcoming in order), [upcoming])
    done = order[: order.index(upcoming)]
    names = list(map(name_of, done))
    if "bufferize" not in names:
        for each in done[: names.index("insert-checks") + 1] if "insert-checks" in names else done:
            each(module)
        if "simplify" in names:
            simplify(module)
    elif {"vectorize", "map-to-threads"}.isdisjoint(names):
        upstream(module, "linalg-generalize-named-ops", "affine-expand-index-ops", "lower-affine")
        expand_copies(module)
        expand_vectors(module)
        if CHIP in module.attributes:
            place_foralls(module)


def _mend_routines(module: ir.Operation, upcoming: Pass) -> None:
    if upcoming is parallelize:
        write_routines(module)
    elif PORTABLE in module.attributes and upcoming in (drop_portable_forms, bufferize):
        if upcoming is bufferize or not all(map(fits_its_mark, routines_in(module))):
            drop_routines(module)
            module.attributes[UNCHECKED] = attribute(True)
