"""From linalg to machine code, through the disk cache."""

from collections.abc import Sequence

from mlir import ir

from linfuse._support.settings import debug_level, report
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.support.op_classes import without_op_classes
from linfuse.passes import driver
from linfuse.passes.input.parsing import snapshot
from linfuse.passes.pipelines import PIPELINES
from linfuse.passes.registry import name_of
from linfuse.passes.support.lock import compiling
from linfuse.runtime import Executable
from linfuse.runtime.inputs.arrays import Array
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
