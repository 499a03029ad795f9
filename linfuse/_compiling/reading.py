"""Reads a module that comes from outside."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from mlir import ir

from linfuse.dialect.support.op_classes import without_op_classes
from linfuse.dialect.support.scope import new_context
from linfuse.passes.driver import STAGE
from linfuse.passes.errors import InvalidIR, diagnosed
from linfuse.passes.input.parsing import copy_of, parse, snapshot
from linfuse.passes.input.unknown_dialects import reworded
from linfuse.runtime.inputs.arrays import Array

from .weights import take_weights

_FILE_NAME = re.compile(r"[^\n{}]{1,4096}")
"""No module with a function matches this, as that needs braces."""

_parse = partial(without_op_classes(parse), with_trial=True, with_lines=True)


def read(module: Any) -> tuple[ir.Module, list[Array]]:
    """A copy in the current context, and the arrays that its entry takes after the caller's."""
    # A context keeps each constant that it has seen, and the compiled function may keep its own.
    with new_context(), ir.Location.unknown():
        bytecode, weights = _without_weights(_parsed(module))
    try:
        with diagnosed(ir.Context.current):
            return ir.Module.parse(bytecode), weights
    except InvalidIR as error:  # Another dialect's attribute was inside one of MLIR's own.
        raise reworded(error) from None


def _parsed(module: Any) -> ir.Module:
    if isinstance(module, os.PathLike):
        name = os.fsdecode(module)
        return _parse(Path(name).read_bytes(), name=name)
    if isinstance(module, str) and _is_file_name(module):
        raise InvalidIR(
            f"module is a str, and so is read as MLIR text, but {module!r} looks like a file's "
            f"name; pass pathlib.Path({module!r})"
        )
    if isinstance(module, str | bytes | bytearray | memoryview):
        source = module if isinstance(module, str) else bytes(module)
        return _parse(source)
    is_built = isinstance(module, ir.Module | ir.Operation | ir.OpView)
    if not is_built or module.operation.name != "builtin.module":
        raise TypeError(
            "module must be MLIR text or bytecode, a path or an mlir.ir.Module, "
            f"got {type(module).__name__}"
        )
    return without_op_classes(copy_of)(module.operation)


def _is_file_name(text: str) -> bool:
    if not _FILE_NAME.fullmatch(text) or text.startswith("//"):
        return False
    return text.endswith((".mlir", ".mlirbc")) or os.path.isfile(text)


@without_op_classes
def _without_weights(module: ir.Module) -> tuple[bytes, list[Array]]:
    is_lowered = STAGE in module.operation.attributes  # Its signature may be fixed already.
    weights = [] if is_lowered else take_weights(module.operation)
    return snapshot(module.operation), weights
