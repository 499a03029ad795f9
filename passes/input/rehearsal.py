"""Runs a schedule in upstream's interpreter, first on a copy of the program in a child process.

Many transforms assert what they could have reported, which ends the process. In the child each
transform prints its number before it runs, so a failure of any kind is known by its operation.
"""

import re
from itertools import takewhile

from mlir import ir

from linfuse.dialect.builder import attribute, create, int_type
from linfuse.passes.errors import Diagnostic, InvalidIR
from linfuse.passes.rewriting import before, body_of, terminator, walk
from linfuse.passes.support.diagnostics import collected_in, report

from .child import run_child
from .parsing import snapshot

MAX_SECONDS = 120
"""Of CPU time. A schedule takes milliseconds, unless it unrolls without measure or never ends."""

_ENTRY = "linfuse.entry_point"
_STOP = "linfuse.stop"
_SEQUENCES = ("transform.named_sequence", "transform.sequence", "transform.foreach")
_SIZES = [
    f"static_{name}"
    for name in ("sizes", "tile_sizes", "num_threads", "packed_sizes", "vector_sizes")
] + ["tile_sizes", "num_threads"]

_CHILD = f"""
from mlir.dialects.transform.interpreter import apply_named_sequence
resource.setrlimit(resource.RLIMIT_CPU, ({MAX_SECONDS}, {MAX_SECONDS}))
context.allow_unregistered_dialects = True
length = int.from_bytes(given[:8], "little")
library, payload = map(ir.Module.parse, (given[8 : 8 + length], given[8 + length :]))
def run(op):
    if "{_ENTRY}" in op.attributes:
        try:
            apply_named_sequence(payload, op, op.parent)
        except ValueError as error:
            os.write(2, b"\\0" + str(error).encode())
            os._exit(0)
    return ir.WalkResult.ADVANCE
library.operation.walk(run)
"""


def interpret(entry: ir.Operation, payload: ir.Operation) -> None:
    """After a success the bindings would print the remarks in a form of their own, so this stops
    the schedule at its end, and takes them from the exception."""
    from mlir.dialects.transform.interpreter import apply_named_sequence  # It takes 0.1 s.

    for outermost in walk(entry, *_SEQUENCES)[:1]:  # A `with_pdl_patterns` holds it.
        with ir.InsertionPoint(terminator(body_of(outermost))), ir.Location.file(_STOP, 1, 0):
            _stop(outermost.parent)
    try:
        apply_named_sequence(payload, entry, entry.parent)
    except ValueError as error:
        said = collected_in(str(error), "remark")
        if all(each.file != _STOP for each in said):
            raise _failure("the schedule", str(error), entry.location) from None
        for each in takewhile(lambda each: each.file != _STOP, said):
            report(each)


def _stop(module: ir.Operation) -> None:
    """Includes a sequence that has no body, which is a failure that no schedule can suppress."""
    propagate, type = ir.IntegerAttr.get(int_type(32), 1), ir.FunctionType.get([], [])
    create(
        "transform.include",
        target=ir.FlatSymbolRefAttr.get(_STOP),
        failure_propagation_mode=propagate,
    )
    with ir.InsertionPoint(body_of(module)):
        create("transform.named_sequence", regions=1, sym_name=_STOP, function_type=type)


def sizes_of(step: ir.Operation) -> list[int]:
    """The sizes of the tiles or vectors of a transform, or its numbers of threads."""
    found = (step.attributes[name] for name in _SIZES if name in step.attributes)
    return next((list(x) for x in found if isinstance(x, ir.DenseI64ArrayAttr) and len(x)), [])


def rehearse(entry: ir.Operation, library: ir.Operation, payload: ir.Operation) -> None:
    """Raises unless the sequence `entry` of the module `library` gets through `payload`."""
    steps = [op for op in walk(library)[1:] if op.parent.name in _SEQUENCES]
    prints = []
    for number, op in enumerate(steps):
        with before(op):
            prints.append(create("transform.print", skip_regions=True, assume_verified=True))
        prints[-1].attributes["name"] = attribute(f"linfuse.step {number}")
    entry.attributes[_ENTRY] = attribute(True)
    schedule = snapshot(library)
    for op in prints:
        op.erase()
    crash = run_child(_CHILD, len(schedule).to_bytes(8, "little") + schedule + snapshot(payload))
    if crash is None:
        return
    reached = re.findall(rb"IR printer: linfuse\.step (\d+)", crash.stdout)
    op = steps[int(reached[-1])] if reached else entry
    _, is_reported, text = crash.stderr.partition(b"\0")
    if is_reported:
        raise _failure(op.name, text.decode(errors="replace"), op.location)
    if crash.returncode == -9:
        message = f"{op.name} takes over {MAX_SECONDS} seconds, or all the memory"
    else:
        message = f"MLIR cannot apply {op.name} to this program: {crash.complaint}"
    raise InvalidIR(message, op.location)


def _failure(name: str, text: str, location: ir.Location) -> InvalidIR:
    """MLIR's own words, each once, and its notes with their lines."""
    said = dict.fromkeys(collected_in(text, "error"))
    reasons = dict.fromkeys(each.message for each in said if each.severity == "error")
    message = f"{name} failed: {'; '.join(reasons)[:2000] or 'MLIR gives no reason'}"
    notes = [each for each in said if each.severity == "note"]
    return InvalidIR.of([Diagnostic.at(location, "error", message), *notes])
