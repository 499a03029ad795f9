"""`Lowered`, whose stages can be read."""

from mlir import ir

from linfuse._support.settings import target_named
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.support.lazy import cached_property
from linfuse.dialect.support.op_classes import without_op_classes
from linfuse.dialect.support.scope import new_context
from linfuse.passes import driver
from linfuse.passes.composing import Pipeline, as_pipeline
from linfuse.passes.gpu.emit_ptx import PTX
from linfuse.passes.gpu.write_plan import PLAN
from linfuse.passes.input.parsing import snapshot
from linfuse.passes.kernels import kernels
from linfuse.passes.pipelines import TARGETS
from linfuse.runtime.llvm.compiling import assembly


def pipeline_for(target: object, pipeline: object) -> Pipeline:
    """The pipeline that these two arguments of `jit` or `compile` stand for."""
    if pipeline is None:
        return as_pipeline(target_named(target))
    chosen = as_pipeline(pipeline)
    if chosen.name not in TARGETS:
        raise ValueError(
            f"pipeline must be made from one of {', '.join(TARGETS)}; got {chosen.name!r}, which "
            "is for lf.passes.run and MLIR's own ExecutionEngine"
        )
    if target is not None and target_named(target) != chosen.name:
        raise ValueError(f"target must be {chosen.name!r}, as the pipeline's is, got {target!r}")
    return chosen


class Lowered:
    """What the compiler makes of a traced function. `jit(f).lower(...)` gives one."""

    def __init__(
        self, module: ir.Module, pipeline: str | Pipeline, stages: dict[str, bytes] | None = None
    ) -> None:
        """`stages` gets the module as "linalg", and may be shared with a compilation."""
        self._pipeline = as_pipeline(pipeline)
        self._on_cpu = self._pipeline.name == "cpu"
        self._stages = {} if stages is None else stages
        """Later ones are kept only after a user's pass, which may not do the same twice."""
        self._stages["linalg"] = snapshot(module.operation)

    def _after(self, stage: str) -> ir.Module:
        with recovering(), new_context():
            module = ir.Module.parse(self._stages.get(stage, self._stages["linalg"]))

        def keep(finished: str) -> None:
            if not self._pipeline._is_own():
                self._stages.setdefault(finished, snapshot(module.operation))

        if stage not in self._stages:
            driver.run_passes(module.operation, self._pipeline, stage, after_stage=keep)
        return module

    def ir(self, stage: str = "linalg", *, debug_info: bool = False) -> str:
        """The text after a stage: "linalg" (as traced) or "fused", and then by the target.

        For the CPU there are "scheduled", "vector", "llvm" and "asm". For a GPU there are "gpu",
        "nvvm", "ptx" and "plan", the launch plan as JSON. With `debug_info`, each operation of MLIR
        has its location.
        """
        own, extra = list(self._pipeline.stages), ["asm"] if self._on_cpu else ["ptx", "plan"]
        stages = list(dict.fromkeys(["linalg", *own, *extra]))
        if not isinstance(stage, str) or stage not in stages:
            raise ValueError(
                f"stage must be one of {', '.join(map(repr, stages))}, got {stage!r:.60}"
            )
        if not isinstance(debug_info, bool):
            raise TypeError(f"debug_info must be True or False, got {debug_info!r:.60}")
        if stage not in extra:
            module = self._after(stage).operation
            return str(module.get_asm(enable_debug_info=debug_info))
        module = self._after(stage if stage in own else "llvm" if self._on_cpu else "nvvm")
        if stage == "ptx" and stage not in own:  # The simulator's pipeline ends in another way.
            driver.run_passes(module.operation, "cuda")
        try:
            if stage == "asm":
                return assembly(module)
            return str(module.operation.attributes[PTX if stage == "ptx" else PLAN].value)
        except (KeyError, ValueError, RuntimeError) as error:
            if not self._pipeline._changes():
                raise
            message = f"there is no {stage}: {error}"
            raise driver.fault(message, self._stages["linalg"], self._pipeline) from error

    @cached_property
    def kernels(self) -> tuple[str, ...]:
        """The IR of each loop nest left after fusion, or of each kernel for a GPU.

        Checks, search trees and the merging of partial sums do not count.
        """
        module = self._after("fused" if self._on_cpu else "gpu")
        with recovering(), module.context:
            return tuple(without_op_classes(kernels)(module.operation))

    def __str__(self) -> str:
        return self.ir()

    def __repr__(self) -> str:
        return f"<Lowered for {self._pipeline.name}, {len(self.kernels)} kernels>"
