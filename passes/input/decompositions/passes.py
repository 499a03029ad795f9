"""Runs upstream's passes on IR that linfuse has not yet checked, so a failure is the input's."""

from mlir import ir
from mlir.passmanager import PassManager

from linfuse.passes.errors import InvalidIR, diagnosed
from linfuse.passes.input.child import run_child
from linfuse.passes.input.parsing import snapshot
from linfuse.passes.support.origins import written_name

_CHILD = """
from mlir.passmanager import PassManager
pipeline, _, module = given.partition(b"\\n")
with contextlib.suppress(Exception):
    PassManager.parse(pipeline.decode()).run(ir.Module.parse(module).operation)
"""


def run_on_input(module: ir.Operation, *passes: str) -> None:
    with diagnosed(module.context):
        PassManager.parse(_pipeline(passes)).run(module)


def rehearse(module: ir.Operation, lowered: list[ir.Operation], *passes: str) -> None:
    """Tries passes in a child process, as they abort at some cases that they do not cover."""
    if crash := run_child(_CHILD, f"{_pipeline(passes)}\n".encode() + snapshot(module)):
        names = " or ".join(dict.fromkeys(map(written_name, lowered)))
        message = f"MLIR cannot lower {names:.200}, here or below: {crash.complaint}"
        raise InvalidIR(message, lowered[0].location)


def _pipeline(passes: tuple[str, ...]) -> str:
    return f"builtin.module({','.join(passes)})"
