"""Named MLIR-to-MLIR passes, the pipelines that order them, and tools to write a pass with.

Only the names in `__all__` and the names of the passes are public. The modules may change in any
release.
"""

from mlir import ir

from linfuse.dialect.builder import Expr, constant, defining_op

from .composing import Pipeline, pipeline
from .driver import PassError
from .driver import run_passes as _run_passes
from .errors import InvalidIR
from .input.parsing import check_built as _check_built
from .registry import register
from .rewriting import before, replace, users, walk
from .support.schedules import get_schedule, set_schedule

__all__ = [
    "Expr",
    "InvalidIR",
    "PassError",
    "Pipeline",
    "before",
    "constant",
    "defining_op",
    "get_schedule",
    "pipeline",
    "register",
    "replace",
    "run",
    "set_schedule",
    "users",
    "walk",
]

# A pickle names a class by its module, and only this one is sure to stay.
Pipeline.__module__ = PassError.__module__ = __name__


def run(module: ir.Module, pipeline: Pipeline | str) -> None:
    """Transforms `module` in place.

    `pipeline` is a `Pipeline`, a pipeline's name, such as "cpu", a stage's, such as "fused", or
    names of passes with commas between. MLIR's own passes may stand among them. IR that is invalid
    or not supported is a ValueError. A pass may call this on the module that it gets.
    """
    is_operation = isinstance(module, ir.Operation | ir.OpView)
    if not (
        module.operation.name == "builtin.module" if is_operation else type(module) is ir.Module
    ):
        raise TypeError(f"module must be an mlir.ir.Module, got {type(module).__name__}")
    if not isinstance(pipeline, str | Pipeline):
        raise TypeError(
            "pipeline must be a Pipeline, or a string such as 'cpu' or 'simplify,fuse'; "
            f"got {pipeline!r:.60}"
        )
    _check_built(module.operation)
    _run_passes(module.operation, pipeline)
