"""`Lowered`, whose stages can be read, and `compile`."""

from typing import Any

from mlir import ir

from linfuse._support.settings import target_named
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.support.lazy import cached_property
from linfuse.dialect.support.op_classes import without_op_classes
from linfuse.dialect.support.scope import new_context
from linfuse.passes import driver
from linfuse.passes.gpu.emit_ptx import PTX
from linfuse.passes.gpu.write_plan import PLAN
from linfuse.passes.input.parsing import snapshot
from linfuse.passes.kernels import kernels
from linfuse.passes.pipelines import PIPELINES
from linfuse.runtime import Executable
from linfuse.runtime.llvm.compiling import assembly

from .building import build
from .reading import read


class Lowered:
    """What the compiler makes of a traced function. `jit(f).lower(...)` gives one."""

    def __init__(self, module: ir.Module, target: str) -> None:
        self._source = snapshot(module.operation)
        self._target = target

    def _after(self, stage: str) -> ir.Module:
        with recovering(), new_context():
            module = ir.Module.parse(self._source)
        if stage != "linalg":
            driver.run_passes(module.operation, "cuda" if stage == "ptx" else self._target, stage)
        return module

    def ir(self, stage: str = "linalg") -> str:
        """The text after a stage: "linalg" (as traced) or "fused", and then by the target.

        For the CPU there are "scheduled", "vector", "llvm" and "asm". For a GPU there are "gpu",
        "nvvm", "ptx" and "plan", the launch plan as JSON.
        """
        on_cpu = self._target == "cpu"
        stages = ["linalg", *PIPELINES["cpu" if on_cpu else "cuda"], "asm" if on_cpu else "plan"]
        if not isinstance(stage, str) or stage not in stages:
            raise ValueError(
                f"stage must be one of {', '.join(map(repr, stages))}, got {stage!r:.60}"
            )
        module = self._after({"asm": "llvm", "plan": "nvvm"}.get(stage, stage))
        if stage in ("ptx", "plan"):
            return str(module.operation.attributes[PTX if stage == "ptx" else PLAN].value)
        return assembly(module) if stage == "asm" else str(module)

    @cached_property
    def kernels(self) -> tuple[str, ...]:
        """The IR of each loop nest left after fusion, or of each kernel for a GPU.

        Checks, search trees and the merging of partial sums do not count.
        """
        module = self._after("fused" if self._target == "cpu" else "gpu")
        with recovering(), module.context:
            return tuple(without_op_classes(kernels)(module.operation))

    def __str__(self) -> str:
        return self.ir()

    def __repr__(self) -> str:
        return f"<Lowered for {self._target}, {len(self.kernels)} kernels>"


def compile(module: Any, target: str | None = None) -> Executable:
    """Compiles linalg on tensors, given as text or as an `mlir.ir.Module`, which stays as it is.

    The entry is the function `main`, or else the only public one. IR that is invalid or not
    supported is a ValueError that names the line.

    >>> square = lf.compile('''
    ...     func.func @main(%x: tensor<?xi64>) -> tensor<?xi64> {
    ...       %y = arith.muli %x, %x : tensor<?xi64>
    ...       return %y : tensor<?xi64>
    ...     }''')
    >>> square(np.arange(4))
    array([0, 1, 4, 9])
    """
    target = target_named(target)
    with recovering(), new_context():
        own, captured = read(module)
        return build(own, target, captured)
