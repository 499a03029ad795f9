"""Reads a module that comes from outside."""

from typing import Any

from mlir import ir

from linfuse.dialect.support.op_classes import without_op_classes
from linfuse.passes.errors import diagnosed
from linfuse.passes.input.parsing import check_built, parse, snapshot, verify
from linfuse.runtime.inputs.arrays import Array


def read(module: Any) -> tuple[ir.Module, list[Array]]:
    """A copy in the current context, and the arrays that its entry takes after the caller's."""
    if isinstance(module, str):
        return parse(module, with_trial=True), []
    if not isinstance(module, ir.Module):
        raise TypeError(
            f"module must be MLIR text or an mlir.ir.Module, got {type(module).__name__}"
        )
    without_op_classes(check_built)(module.operation)
    verify(module.operation)
    with diagnosed(ir.Context.current):
        return ir.Module.parse(snapshot(module.operation)), []
