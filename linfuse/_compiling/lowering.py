"""From linalg to machine code: `Lowered`, whose stages can be read, and `compile`."""

from collections.abc import Sequence
from typing import Any

from mlir import ir

from linfuse._support.settings import debug_level, report, target_named
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.support.lazy import cached_property
from linfuse.dialect.support.op_classes import without_op_classes
from linfuse.dialect.support.scope import new_context
from linfuse.passes import driver
from linfuse.passes.errors import diagnosed
from linfuse.passes.gpu.emit_ptx import PTX
from linfuse.passes.gpu.write_plan import PLAN
from linfuse.passes.input.parsing import check_built, parse, snapshot, verify
from linfuse.passes.kernels import kernels
from linfuse.passes.pipelines import PIPELINES
from linfuse.passes.registry import name_of
from linfuse.passes.support.lock import compiling
from linfuse.runtime import Executable
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.llvm.compiling import assembly
from linfuse.runtime.llvm.loading import LinkError

from .disk_cache import Entry, entry_for


def build(
    module: ir.Module, target: str, captured: Sequence[Array] = (), is_own: bool = False
) -> Executable:
    """The code for `module`, which this may lower in place. `captured` are its last arguments.
    `is_own` says that linfuse wrote all of it, with nothing of a user's."""
    with compiling(), recovering():
        return _build(module, target, captured, is_own)


def _build(module: ir.Module, target: str, captured: Sequence[Array], is_own: bool) -> Executable:
    original = snapshot(module.operation)
    # A user's module that is partly lowered has skipped the checks on what it may call.
    is_checked = is_own or driver.STAGE not in module.operation.attributes
    # From level 2 the IR of each stage is shown, so the passes must run.
    entry = entry_for(original, target) if is_checked and debug_level() < 2 else None
    if entry and (cached := _load(entry, captured)):
        return cached
    executable = _compile(module, original, target, captured)
    if entry:
        try:
            entry.save(executable)
        except OSError as error:
            explain(f"could not write {entry.path} to the disk cache: {error.strerror or error}")
    return executable


def explain(text: str) -> None:
    if debug_level():
        report(text)


def _load(entry: Entry, captured: Sequence[Array]) -> Executable | None:
    try:
        cached = entry.load(captured)
    except (OSError, ValueError, LinkError) as error:
        reason = getattr(error, "strerror", None) or error
        explain(f"refused {entry.path} from the disk cache: {reason}")
        return None
    if cached:
        explain(f"loaded {entry.path} from the disk cache")
    return cached


def _compile(
    module: ir.Module, original: bytes, target: str, captured: Sequence[Array]
) -> Executable:
    level = debug_level()
    stage_ends = {name_of(passes[-1]) for passes in PIPELINES[target].values()}

    def show(step: str) -> None:
        if level >= 3 or step in stage_ends:
            report(f"IR after {step}\n{module}")

    if level >= 2:
        report(f"IR as given\n{module}")
    driver.run_passes(module.operation, target, after=show if level >= 2 else None)
    try:
        return without_op_classes(Executable)(module, _captured=captured)
    except RuntimeError as error:
        raise driver.fault(str(error), original, target) from error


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
    if not isinstance(module, str | ir.Module):
        raise TypeError(
            f"module must be MLIR text or an mlir.ir.Module, got {type(module).__name__}"
        )
    with recovering(), new_context():
        if isinstance(module, str):
            return build(parse(module, with_trial=True), target)
        without_op_classes(check_built)(module.operation)
        verify(module.operation)
        with diagnosed(ir.Context.current):
            copy = ir.Module.parse(snapshot(module.operation))
        return build(copy, target)
