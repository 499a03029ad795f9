"""Runs pipelines and passes, and blames a failure on the input, the user's edit or linfuse."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from typing import Any, TypeAlias

from mlir import ir

from linfuse.dialect.builder import attribute
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.support import scope

from .composing import Pipeline, as_pipeline
from .errors import CompilerError, InvalidIR, UnknownCpu
from .input.module_limits import check_names
from .input.parsing import check_built, snapshot, verify
from .pipeline_text import nesting_of, split
from .pipelines import PIPELINES
from .rewriting import entry_of
from .steps import Step, step_named
from .support.diagnostics import watched
from .support.lock import compiling

STAGE = "linfuse.stage"
"""On a module: the last stage that it has been through. A pipeline continues after it."""

_PIPELINE_OF = {stage: name for name in reversed(PIPELINES) for stage in PIPELINES[name]}
"""A stage's name runs its pipeline up to there."""

Callback: TypeAlias = Callable[[str], None] | None
Part: TypeAlias = Step | tuple[Pipeline, str | None]
"""A pass, or a pipeline and the stage that it stops after."""


class PassError(RuntimeError):
    """A pass of yours has failed, or one of linfuse's in a pipeline that you have changed."""


def _parts(pipeline: str | Pipeline, until: str | None) -> Iterator[Part]:
    for part in split(pipeline) if isinstance(pipeline, str) else [pipeline]:
        if isinstance(part, Pipeline) or nesting_of(part)[0] in PIPELINES:
            yield as_pipeline(part), until
        elif part in _PIPELINE_OF:
            yield as_pipeline(_PIPELINE_OF[part]), part
        else:
            yield step_named(part)


def _steps(module: ir.Operation, part: Part, after_stage: Callback) -> Iterator[Step]:
    """The module's STAGE is set as each stage is finished."""
    if isinstance(part, Step):
        yield part
        return
    check_names(module)
    stages, until = dict(part[0]._stages), part[1]
    names = list(stages)
    done = getattr(module.attributes[STAGE], "value", "") if STAGE in module.attributes else None
    if done is not None and done not in names:
        raise InvalidIR(f"{STAGE} must be one of {', '.join(names)}, got {done!r}", module.location)
    first = 0 if done is None else names.index(done) + 1
    for stage in names[first : names.index(until) + 1 if until else None]:
        yield from stages[stage]
        if stage != names[0]:  # The first stage checks the input, so it is never skipped.
            module.attributes[STAGE] = attribute(stage)
        if after_stage:
            after_stage(stage)


def _entry_types(module: ir.Operation) -> list[Any]:
    """The shapes and elements that the entry takes and gives. Empty once it is lowered."""
    with suppress(InvalidIR):
        type = entry_of(module).attributes["function_type"].value
        return [
            [(x.shape, x.element_type) if isinstance(x, ir.ShapedType) else x for x in values]
            for values in (type.inputs, type.results)
        ]
    return []


def _run_and_verify(step: Step, module: ir.Operation, is_outside: bool, keeps_entry: bool) -> None:
    """An MLIRError becomes a RuntimeError: Dask pickles a fault's cause, and that class fails."""
    types = _entry_types(module) if keeps_entry and is_outside else []
    prefix = ""
    try:
        with nullcontext() if step.is_own else watched(module.context):
            step.run(module)
        if is_outside and step.function:
            check_built(module)  # MLIR's verifier aborts on some mistakes.
        prefix = "it left invalid IR: "
        module.verify()
    except ir.MLIRError as error:
        failure = RuntimeError(f"{prefix}{error}").with_traceback(error.__traceback__)
    else:
        if types and _entry_types(module) not in (types, []):
            raise RuntimeError("it changed the types that the compiled function takes or gives")
        return
    raise failure  # Out here, so that the MLIRError is not its context.


def run_passes(
    module: ir.Operation,
    pipeline: str | Pipeline,
    until: str | None = None,
    *,
    before: Callback = None,
    after: Callback = None,
    after_stage: Callback = None,
    keeps_entry: bool = False,
) -> None:
    """Runs `pipeline` up to the stage `until`. Callbacks get the name of the pass or the stage.

    `keeps_entry` is for a caller that relies on the types of the entry's arguments and results.
    """
    # A function may be compiled while another is traced.
    with compiling(), recovering(), module.context, ir.Location.unknown(), scope.entered(None):
        scope.load_dialects(module.context)
        parts = list(_parts(pipeline, until))
        verify(module)
        original = snapshot(module)
        for number, part in enumerate(parts, 1):
            for step in _steps(module, part, after_stage):
                if before:
                    before(step.name)
                is_outside = not step.is_own and bool(_changes_in(parts[:number]))
                try:
                    _run_and_verify(step, module, is_outside, keeps_entry)
                except (UnknownCpu, MemoryError):
                    raise
                except InvalidIR as error:
                    _explain(error, step, _changes_in(parts[:number]))
                    raise
                except Exception as error:
                    if is_outside:
                        what = f"{type(error).__name__}: {error}"
                        raise PassError(f"{_described(step)} failed: {what}") from error
                    message = f"the pass {step.name} failed: {error}"
                    changes = _changes_in(parts[:number])
                    raise _blamed(message, original, pipeline, changes) from error
                if after:
                    after(step.name)


def _changes_in(parts: list[Part]) -> str:
    """What the user has done, by which one of linfuse's passes may get IR that it cannot expect."""
    changes = (
        (f"one with {part.text}" * (not part.is_own))
        if isinstance(part, Step)
        else part[0]._changes()
        for part in parts
    )
    return ", and ".join(filter(None, changes))


def _described(step: Step) -> str:
    code = getattr(step.function, "__code__", None)
    place = f" ({code.co_name} in {code.co_filename}:{code.co_firstlineno})" if code else ""
    return f"the pass {step.name}{place if not step.is_own else ''}"


def _explain(error: InvalidIR, step: Step, changes: str) -> None:
    """The IR that a pass refuses may not be the input's, but what an edit has made of it."""
    is_said = step.function is None and step.schedule is None
    if changes and not is_said:
        note = f" [from {_described(step)}{f'; the pipeline is {changes}' * step.is_own}]"
        error.message += note
        error.place(error.file, error.line)


def fault(message: str, original: bytes, pipeline: Pipeline) -> RuntimeError:
    """The error for what `pipeline` has made of the module `original`, if that is unusable."""
    return _blamed(message, original, pipeline, pipeline._changes())


def _blamed(message: str, original: bytes, pipeline: str | Pipeline, changes: str) -> RuntimeError:
    if changes:
        advice = "Each of linfuse's passes relies on what those before it leave."
        return PassError(f"{message}\nThe pipeline is {changes}. {advice}")
    with scope.new_context():
        text = str(ir.Module.parse(original))
    names = " ".join(pipeline.split()) if isinstance(pipeline, str) else pipeline.name
    command = f"// linfuse-opt --pass-pipeline={shlex.quote(names)}"
    advice = "This is a fault in linfuse; the exception's `reproducer` has IR that shows it."
    return CompilerError(f"{message}\n{advice}", f"{command}\n{text}")
