"""Named MLIR-to-MLIR passes, and the pipelines that order them.

Only `run` and the names of the passes are public. The modules may change in any release.
"""

from mlir import ir

from .driver import run_passes as _run_passes
from .input.parsing import check_built as _check_built

__all__ = ["run"]


def run(module: ir.Module, pipeline: str) -> None:
    """Transforms `module` in place.

    `pipeline` is a pipeline's name, such as "cpu", a stage's, such as "fused", or names of passes
    with commas between. MLIR's own passes may stand among them. IR that is invalid or not supported
    is a ValueError.
    """
    if not isinstance(module, ir.Module):
        raise TypeError(f"module must be an mlir.ir.Module, got {type(module).__name__}")
    if not isinstance(pipeline, str):
        raise TypeError(
            f"pipeline must be a string such as 'cpu' or 'simplify,fuse', got {pipeline!r:.60}"
        )
    _check_built(module.operation)
    _run_passes(module.operation, pipeline)
