"""`apply-schedule`: applies the transform schedule that a module holds, and erases it.

    %y = linalg.matmul ...                            %y = scf.forall (%i, %j) in (2, 2) {
    transform.named_sequence @__transform_main {  ->    linalg.matmul, on slices
      transform.structured.tile_using_forall ...      }

Upstream's interpreter does the work, after a rehearsal in a child process (`rehearsal.py`).
Where upstream's transforms would change the meaning of the program, `schedule_guards.py` keeps it,
or `blind_spots.py` and `vector_sizes.py` refuse them.
"""

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, attribute
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import register
from linfuse.passes.rewriting import body_of, operations, symbol_name, walk

from .blind_spots import probes_of_targets
from .parsing import parse, snapshot, verify
from .probes import probed
from .rehearsal import interpret, rehearse, sizes_of
from .schedule_guards import guarded
from .vector_sizes import check_masks, keep_masks, probes_of_masks

ENTRY_POINT = "__transform_main"

UNCHECKED = "linfuse.unchecked"
"""On a module: a schedule in a pipeline has changed it, and `recheck` has yet to run."""

_HAS_SEQUENCES = "transform.with_named_sequence"
_TOP_LEVEL = ("transform.sequence", "transform.with_pdl_patterns")


@register
def apply_schedule(module: ir.Operation) -> None:
    parts = list(filter(_is_schedule, operations(body_of(module))))
    if not parts:
        return
    library = ir.Module.create(parts[0].location)
    library.operation.attributes[_HAS_SEQUENCES] = attribute(True)
    for part in parts:
        library.body.append(part)
    if _HAS_SEQUENCES in module.attributes:
        del module.attributes[_HAS_SEQUENCES]
    _apply(library.operation, module)


def apply(schedule: str | ir.Module, payload: ir.Operation) -> None:
    """Applies a schedule, given as text or as a module of any context, to the module `payload`."""
    with payload.context, ir.Location.unknown():
        if isinstance(schedule, str):
            library = parse(schedule, with_trial=True)
        else:
            verify(schedule.operation)
            library = ir.Module.parse(snapshot(schedule.operation))
        _apply(library.operation, payload)
        payload.attributes[UNCHECKED] = attribute(True)


def _is_schedule(op: ir.Operation) -> bool:
    if op.name == "builtin.module":
        inside = operations(body_of(op))
        return bool(inside) and all(map(_is_schedule, inside))
    return bool(op.name.startswith("transform."))


def _apply(library: ir.Operation, payload: ir.Operation) -> None:
    entry = _entry_point(library)
    for op in walk(library):
        _check_sizes(op)
    keep_masks(library, payload)
    doubtful = ir.Module.create()
    with guarded(payload):
        rehearse(entry, library, payload)
        probes = [*probes_of_targets(library, payload), *probes_of_masks(library, doubtful)]
        with probed(probes, entry, library, payload):
            interpret(entry, payload)
            verify(payload)
    check_masks(payload, doubtful)


def _check_sizes(op: ir.Operation) -> None:
    """For a negative size upstream may make a loop that has no steps."""
    if any(DYNAMIC < size < 0 for size in sizes_of(op)):
        raise InvalidIR(f"{op.name}: sizes must not be negative, got {sizes_of(op)}", op.location)


def _entry_point(library: ir.Operation) -> ir.Operation:
    ops = [op for op in walk(library)[1:] if op.parent.name == "builtin.module"]
    named = [op for op in ops if op.name == "transform.named_sequence"]
    found = [op for op in named if symbol_name(op) == ENTRY_POINT]
    found += [op for op in ops if op.name in _TOP_LEVEL]
    if len(found) != 1 or not len(found[0].regions[0].blocks):
        raise InvalidIR(
            f"a schedule needs exactly one transform.named_sequence @{ENTRY_POINT} with a body, "
            f"or one transform.sequence, but has {len(found)}",
            (found or ops or [library])[-1].location,
        )
    return found[0]
