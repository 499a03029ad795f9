"""Runs upstream's passes on IR that linfuse has not yet checked, so a failure is the input's."""

from mlir import ir
from mlir.passmanager import PassManager

from linfuse.passes.errors import diagnosed


def run_on_input(module: ir.Operation, *passes: str, rehearsed: bool = False) -> None:
    pipeline = f"builtin.module({','.join(passes)})"
    with diagnosed(module.context):
        PassManager.parse(pipeline).run(module)
