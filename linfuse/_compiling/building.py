"""From linalg to machine code, through the disk cache."""

from collections.abc import Sequence

from mlir import ir

from linfuse._support.settings import debug_level, report
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.support.op_classes import without_op_classes
from linfuse.passes import driver
from linfuse.passes.composing import Pipeline, as_pipeline
from linfuse.passes.input.parsing import snapshot
from linfuse.passes.support.lock import compiling
from linfuse.runtime import Executable
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.llvm.loading import LinkError

from .disk_cache import Entry, entry_for


def build(
    module: ir.Module,
    pipeline: str | Pipeline,
    captured: Sequence[Array] = (),
    is_own: bool = False,
    stages: dict[str, bytes] | None = None,
) -> Executable:
    """The code for `module`, which this may lower in place. `captured` are its last arguments.

    `is_own` says that linfuse wrote all of it, with nothing of a user's. `stages` is for `compile`
    with a user's pass, and gets the module after each stage. Its caller checks arguments against
    the code's own signature, so there a pass may change the types of the entry.
    """
    with compiling(), recovering():
        return _build(module, as_pipeline(pipeline), captured, is_own, stages)


def _build(
    module: ir.Module,
    pipeline: Pipeline,
    captured: Sequence[Array],
    is_own: bool,
    stages: dict[str, bytes] | None,
) -> Executable:
    original = snapshot(module.operation)
    # A user's module that is partly lowered has skipped the checks on what it may call.
    is_checked = is_own or driver.STAGE not in module.operation.attributes
    # From level 2 the IR of each stage is shown, so the passes must run.
    entry = entry_for(original, pipeline) if is_checked and debug_level() < 2 else None
    if entry and (cached := _load(entry, captured)):
        return cached
    executable = _compile(module, original, pipeline, captured, stages)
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
    module: ir.Module,
    original: bytes,
    pipeline: Pipeline,
    captured: Sequence[Array],
    stages: dict[str, bytes] | None,
) -> Executable:
    level = debug_level()

    def after(step: str) -> None:
        if level >= 3:
            report(f"IR after {step}\n{module}")

    def after_stage(stage: str) -> None:
        if level == 2 and (passes := pipeline.stages[stage]):
            report(f"IR after {passes[-1]}\n{module}")
        if stages is not None:
            stages[stage] = snapshot(module.operation)

    if level >= 2:
        report(f"IR as given\n{module}")
    keeps_entry = stages is None or bool(captured)
    driver.run_passes(
        module.operation, pipeline, after=after, after_stage=after_stage, keeps_entry=keeps_entry
    )
    try:
        return without_op_classes(Executable)(module, _captured=captured)
    except (RuntimeError, ValueError, KeyError) as error:
        if not isinstance(error, RuntimeError) and not pipeline._changes():
            raise
        raise driver.fault(str(error), original, pipeline) from error
