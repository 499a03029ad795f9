"""Runs a schedule in upstream's interpreter, first on a copy of the program in a child process.

Many transforms assert what they could have reported, which ends the process. In the child each
transform prints its number before it runs, so a failure of any kind is known by its operation.
"""

import re

from mlir import ir

from linfuse.dialect.builder import attribute, create
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import before, walk

from .child import run_child
from .parsing import snapshot

MAX_SECONDS = 120
"""Of CPU time. A schedule takes milliseconds, unless it unrolls without measure or never ends."""

_ENTRY = "linfuse.entry_point"
_SEQUENCES = ("transform.named_sequence", "transform.sequence", "transform.foreach")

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
    """Applies the sequence `entry`. A failure is an InvalidIR."""
    from mlir.dialects.transform.interpreter import apply_named_sequence  # It takes 0.1 s.

    try:
        apply_named_sequence(payload, entry, entry.parent)
    except ValueError as error:
        raise InvalidIR(f"the schedule failed: {_reason(str(error))}", entry.location) from None


def rehearse(entry: ir.Operation, library: ir.Operation, payload: ir.Operation) -> None:
    """Once this has returned, it is safe to interpret `entry`, a sequence in `library`."""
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
    _, is_reported, report = crash.stderr.partition(b"\0")
    if is_reported:
        message = f"{op.name} failed: {_reason(report.decode(errors='replace'))}"
    elif crash.returncode == -9:
        message = f"{op.name} takes over {MAX_SECONDS} seconds, or all the memory"
    else:
        message = f"MLIR cannot apply {op.name} to this program: {crash.complaint}"
    raise InvalidIR(message, op.location)


def _reason(report: str) -> str:
    """MLIR's own words, without the bindings' preface and the operations that they print."""
    said = re.findall(r"at loc\(.*?\): (?!see current operation)(.*)", report)
    return "; ".join(dict.fromkeys(said))[:2000] or "MLIR gives no reason"
