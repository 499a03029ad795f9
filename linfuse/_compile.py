"""`compile`, for a module that comes from outside, and what it returns."""

import os
from collections.abc import Sequence
from typing import Any

from ._compiling.building import build
from ._compiling.lowering import Lowered, pipeline_for
from ._compiling.profiles import Profile
from ._compiling.reading import read
from .dialect.ir.interrupts import recovering
from .dialect.support.scope import new_context
from .passes.composing import Pipeline
from .runtime import Executable
from .runtime.inputs.arrays import Array


class Compiled(Executable):
    """What `compile` returns: an `Executable` whose stages can be read."""

    def __init__(
        self,
        executable: Executable,
        source: bytes,
        pipeline: Pipeline,
        lowered: Lowered,
        weights: Sequence[Array],
    ) -> None:
        self._adopt(executable._program)
        self._source, self._pipeline, self._lowered = source, pipeline, lowered
        self._weights = tuple(weights)
        self._profiler: Any = None

    def ir(self, stage: str = "linalg", *, debug_info: bool = False) -> str:
        """The text after a stage, as for `jit(fn).lower(...)`. "linalg" is the module as read."""
        return self._lowered.ir(stage, debug_info=debug_info)

    @property
    def kernels(self) -> tuple[str, ...]:
        """The IR of each loop nest left after fusion, or of each kernel for a GPU."""
        return self._lowered.kernels

    @property
    def weights(self) -> tuple[Array, ...]:
        """The module's large constants, read-only. In `ir` they are the entry's last arguments."""
        return self._weights

    def build(self, path: str | os.PathLike[str], /) -> None:
        """Writes an object file such as model.o, with the weights inside, and model.h for C."""
        from ._exporting.c_object import Options, build_module

        pipeline = self._pipeline
        if pipeline.name != "cpu" and pipeline._changes():
            raise ValueError(f"build needs a pipeline made from cpu, got {pipeline._changes()}")
        options = Options(path, pipeline=pipeline if pipeline.name == "cpu" else "cpu")
        build_module(options, self._source, self._weights)

    def profile(self, *arguments: Any, out: Any = None) -> Profile:
        """Makes a call, and gives its `result` with each kernel's time, bytes and source lines."""
        from ._compiling.profiling import profiler_for

        if self._profiler is None:
            self._profiler = profiler_for(self._source, self._pipeline, self)
        profile: Profile = self._profiler.run(lambda code: code(*arguments, out=out))
        return profile


def compile(
    module: Any, target: str | None = None, *, pipeline: Pipeline | str | None = None
) -> Compiled:
    """Compiles linalg on tensors or memrefs: text, bytecode, a path, or an `mlir.ir.Module`.

    The entry is the function `main`, or else the only public one. A module stays as it is. IR that
    is invalid or not supported is a ValueError that names the line. A `pipeline` from
    `lf.passes.pipeline` takes the place of linfuse's own passes, and says what the target is.

    >>> square = lf.compile('''
    ...     func.func @main(%x: tensor<?xi64>) -> tensor<?xi64> {
    ...       %y = arith.muli %x, %x : tensor<?xi64>
    ...       return %y : tensor<?xi64>
    ...     }''')
    >>> square(np.arange(4))
    array([0, 1, 4, 9])
    >>> len(square.kernels), "linalg.generic" in square.ir("fused")
    (1, True)
    """
    chosen = pipeline_for(target, pipeline)
    with recovering(), new_context():
        own, captured = read(module)
        stages: dict[str, bytes] = {}
        lowered = Lowered(own, chosen, stages)
        executable = build(own, chosen, captured, stages=None if chosen._is_own() else stages)
        return Compiled(executable, stages["linalg"], chosen, lowered, captured)
