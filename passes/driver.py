"""Runs pipelines and passes by name, and turns a failure into the right exception."""

import re
import shlex
from collections.abc import Callable, Iterator
from itertools import accumulate

from mlir import ir
from mlir.passmanager import PassManager

from linfuse.dialect.builder import attribute
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.support import scope
from linfuse.dialect.support.op_classes import without_op_classes

from .errors import CompilerError, InvalidIR, UnknownCpu
from .input.module_limits import MAX_DEPTH, check_names
from .input.parsing import snapshot, verify
from .pipelines import PIPELINES
from .registry import PASSES, Pass, name_of, upstream
from .support.lock import compiling

STAGE = "linfuse.stage"
"""On a module: the last stage that it has been through. A pipeline continues after it."""

_PIPELINE_OF = {stage: name for name in reversed(PIPELINES) for stage in PIPELINES[name]}
"""A stage's name runs its pipeline up to there."""


def _check_brackets(pipeline: str) -> None:
    """MLIR's parser of pipelines recurses at each bracket, and could overflow the stack."""
    steps = ((character in "({[") - (character in ")}]") for character in pipeline)
    if (depth := max(accumulate(steps, lambda a, b: max(a + b, 0)), default=0)) > MAX_DEPTH:
        raise ValueError(f"pipeline can have brackets nested {MAX_DEPTH} deep, got {depth}")


def _split(pipeline: str) -> list[str]:
    """Splits at the commas that are outside all brackets."""
    parts, depth = [""], 0
    for character in pipeline:
        depth += (character in "({") - (character in ")}")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def _resolve(pipeline: str) -> Iterator[str]:
    """The names in `pipeline`, each checked to be one that linfuse or MLIR knows."""
    for name in _split(pipeline):
        if nested := re.fullmatch(r"builtin\.module\((.*)\)", name, re.DOTALL):
            yield from _resolve(nested[1])
            continue
        if name not in {*PIPELINES, *_PIPELINE_OF, *PASSES}:
            try:
                PassManager.parse(f"builtin.module({name})")
            except (TypeError, ValueError):  # The TypeError is for text that is not Unicode.
                raise ValueError(
                    f"pipeline must name a pipeline ({', '.join(PIPELINES)}), a stage "
                    f"({', '.join(_PIPELINE_OF)}), passes of linfuse "
                    f"({', '.join(PASSES)}) or passes of MLIR; got {name!r:.200}"
                ) from None
        yield name


def _run_upstream(module: ir.Operation, name: str) -> None:
    try:
        upstream(module, name)
    except RuntimeError as error:
        raise InvalidIR(f"{name} failed: {error}") from None


def _steps(module: ir.Operation, name: str, until: str | None) -> Iterator[tuple[str, Pass]]:
    """The passes that `name` stands for. The module's STAGE is set as each stage is finished."""
    if name in PASSES:
        yield name, PASSES[name]
    elif name in _PIPELINE_OF:
        yield from _steps(module, _PIPELINE_OF[name], name)
    elif name not in PIPELINES:
        yield name, lambda op: _run_upstream(op, name)
    else:
        check_names(module)
        stages = list(PIPELINES[name])
        done = (
            getattr(module.attributes[STAGE], "value", "") if STAGE in module.attributes else None
        )
        if done is not None and done not in stages:
            raise InvalidIR(
                f"{STAGE} must be one of {', '.join(stages)}, got {done!r}", module.location
            )
        first = 0 if done is None else stages.index(done) + 1
        for stage in stages[first : stages.index(until) + 1 if until else None]:
            yield from ((name_of(function), function) for function in PIPELINES[name][stage])
            if stage != stages[0]:  # The first stage checks the input, so it is never skipped.
                module.attributes[STAGE] = attribute(stage)


def _run_and_verify(function: Pass, module: ir.Operation) -> None:
    """An MLIRError becomes a RuntimeError: Dask pickles a fault's cause, and that class fails."""
    is_ours = str(function.__module__).startswith("linfuse.")  # A user's may want MLIR's classes.
    try:
        (without_op_classes(function) if is_ours else function)(module)
        module.verify()
    except ir.MLIRError as error:
        failure = RuntimeError(str(error)).with_traceback(error.__traceback__)
    else:
        return
    raise failure  # Out here, so that the MLIRError is not its context.


def run_passes(
    module: ir.Operation,
    pipeline: str,
    until: str | None = None,
    after: Callable[[str], None] | None = None,
) -> None:
    """Runs `pipeline` up to the stage `until`, and calls `after` with each pass's name."""
    # A function may be compiled while another is traced.
    with compiling(), recovering(), module.context, ir.Location.unknown(), scope.entered(None):
        scope.load_dialects(module.context)
        _check_brackets(pipeline)
        names = list(_resolve(pipeline))
        verify(module)
        original = snapshot(module)
        for name in names:
            for step, function in _steps(module, name, until):
                try:
                    _run_and_verify(function, module)
                except (InvalidIR, UnknownCpu, MemoryError):
                    raise
                except Exception as error:
                    raise fault(f"the pass {step} failed: {error}", original, pipeline) from error
                if after:
                    after(step)


def fault(message: str, original: bytes, pipeline: str) -> CompilerError:
    """The error for a fault of linfuse's, with the module that went in as its reproducer."""
    with scope.new_context():
        text = str(ir.Module.parse(original))
    command = f"// linfuse-opt --pass-pipeline={shlex.quote(' '.join(pipeline.split()))}"
    advice = "This is a fault in linfuse; the exception's `reproducer` has IR that shows it."
    return CompilerError(f"{message}\n{advice}", f"{command}\n{text}")
