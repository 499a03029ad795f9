"""One step of a pipeline: linfuse's pass, a user's, MLIR's, or a transform schedule."""

import difflib
import inspect
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from mlir import ir
from mlir.passmanager import PassManager

from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.support.op_classes import without_op_classes
from linfuse.dialect.support.scope import new_context

from .analysis.starts import unfold_starts
from .errors import InvalidIR
from .input.apply_schedule import apply
from .input.child import run_child
from .input.parsing import check_built, parse, snapshot, verify
from .pipeline_text import name_in, nesting_of, options_in, split, value_for
from .recheck import recheck
from .registry import PASSES, REGISTERED, RESERVED, name_of, upstream

PassLike: TypeAlias = Callable[..., object] | str | bytes | os.PathLike[str] | ir.Module
"""All that a user may give as a pass."""

_SCHEDULE_TEXT = re.compile(r"\btransform\.(named_)?sequence\b")
_SCHEDULE_FILE = re.compile(r"[^,(){}\n]+\.mlir(bc)?")

_HARMLESS = ("canonicalize", "cse", "symbol-dce")
"""linfuse runs these on all IR itself."""

_COMMON = (
    *_HARMLESS,
    *("inline", "loop-invariant-code-motion", "transform-interpreter", "one-shot-bufferize"),
    *("convert-linalg-to-loops", "linalg-generalize-named-ops", "linalg-fuse-elementwise-ops"),
)
"""Passes of MLIR to suggest for a misspelt name. The bindings cannot list them all."""

_REHEARSAL = """
from mlir.passmanager import PassManager
context.allow_unregistered_dialects = True
text, _, module = given.partition(b"\\0")
with contextlib.suppress(Exception):
    PassManager.parse(f"builtin.module({text.decode()})").run(ir.Module.parse(module).operation)
"""


@dataclass(frozen=True)
class Step:
    text: str
    """As it is printed, with its options. It is in `<>` if a pipeline's text cannot name it."""
    function: Callable[..., object] | None = field(default=None, hash=False)
    schedule: str | None = None
    """The text of a transform schedule. A step with neither this nor a function is MLIR's."""

    @property
    def name(self) -> str:
        return self.text[1:-1] if self.text.startswith("<") else name_in(self.text)

    @property
    def is_own(self) -> bool:
        """Whether it is linfuse's, so that its text says all that it does."""
        return self.function is not None and PASSES.get(self.name) is self.function

    def run(self, module: ir.Operation) -> None:
        """It leaves verifying to the caller."""
        if self.schedule is not None:
            apply(parse(self.schedule), module)
        elif self.function is None:
            _run_upstream(module, self.text)
        elif self.is_own:
            without_op_classes(recheck)(module, PASSES[self.name])
            without_op_classes(self.function)(module, **self._options())
        else:
            # A ModuleOp has `body`, like an ir.Module, and the attributes of an ir.Operation too.
            result: Any = self.function(module.opview, **self._options())
            is_module = isinstance(result, ir.Module | ir.Operation | ir.OpView)
            is_another = is_module and result.operation != module
            if (is_another and result.operation.name == module.name) or _is_lazy(result):
                kind = "another module" if is_module else f"a {type(result).__name__}"
                raise TypeError(f"a pass must change its module in place, but this returned {kind}")

    def _options(self) -> dict[str, Any]:
        if self.function is None or not self.text.endswith("}"):
            return {}
        parameters = inspect.signature(self.function).parameters
        options = options_in(self.text).items()
        return {k: value_for(k, text, _kind_of(parameters.get(k))) for k, text in options}


def _run_upstream(module: ir.Operation, text: str) -> None:
    """Many of MLIR's passes assert what they could have reported, so a child process goes first."""
    if text not in _HARMLESS:
        unfold_starts(module)
        if crash := run_child(_REHEARSAL, text.encode() + b"\0" + snapshot(module)):
            raise InvalidIR(f"MLIR cannot run {text} on this program: {crash.complaint}")
    try:
        upstream(module, text)
    except RuntimeError as error:
        cause = error.__context__
        if not isinstance(cause, InvalidIR):
            raise
        first, *others = cause.diagnostics()
        named = first._replace(message=f"{text} failed: {first.message}")
        raise InvalidIR.of([named, *others]) from None


def _kind_of(parameter: inspect.Parameter | None) -> str:
    """The annotation as it is written, without `| None`. A default that is text means `str`."""
    if parameter is None:
        return ""
    if isinstance(parameter.default, str):
        return "str"
    kind = parameter.annotation
    text = kind if isinstance(kind, str) else inspect.formatannotation(kind)
    return re.sub(r"^Optional\[(.*)\]$|\| None$", r"\1", text).strip()


def _is_lazy(result: object) -> bool:
    return inspect.isgenerator(result) or inspect.iscoroutine(result)


def steps_of(given: PassLike) -> list[Step]:
    """Text may name several, with commas between them."""
    if isinstance(given, str) and not _SCHEDULE_TEXT.search(given):
        if not (parts := split(given)):
            raise ValueError(f"a pass must have a name, got {given!r:.60}")
        return list(map(step_named, parts))
    if isinstance(given, str | bytes | os.PathLike | ir.Module):
        return [_schedule(given)]
    if not callable(given) or isinstance(given, type):
        raise TypeError(
            "a pass must be a function of a module, a name, or a transform schedule as text, "
            f"a path or an mlir.ir.Module; got {given!r:.60}"
        )
    names = [name for name, each in (PASSES | REGISTERED).items() if each is given]
    return [_checked(Step(names[0] if names else f"<{name_of(given).strip('<>')}>", given))]


def step_named(text: str) -> Step:
    name = name_in(text)
    if (function := PASSES.get(name, REGISTERED.get(name))) is not None:
        return _checked(Step(text, function))
    if _SCHEDULE_FILE.fullmatch(text):
        return _schedule(Path(text))
    if text.startswith("<"):
        raise ValueError(
            f"pipeline cannot name {text!r:.60} in text; register the function, or keep the "
            "schedule in a file"
        )
    if (complaint := _complaint_about(text)) is None:
        return Step(text)
    if _complaint_about(nested := f"func.func({text})") is None:  # As `mlir-opt` nests a flag.
        return Step(nested)
    raise ValueError(_refusal(text, complaint))


def _refusal(text: str, complaint: str) -> str:
    """Why MLIR does not take `text`. In `func.func(cse, cze)`, this names the pass inside."""
    name = name_in(text)
    if name in RESERVED:
        return f"{name} is a pipeline or a stage, which can stand only at the top level, by itself"
    if name != text and _complaint_about(f"any({name})") is None:
        return f"MLIR's pass {name} refuses its options in {text!r:.200}: {complaint}"
    if text.count("(") != text.count(")") or text.count("{") != text.count("}"):
        return f"the brackets in {text!r:.200} do not match"
    if (inside := nesting_of(text)[1]) is not None:
        for part in split(inside):
            if (inner := _complaint_about(f"any({part})")) is not None:
                if name_in(part) in PASSES | REGISTERED:
                    return f"{name_in(part)} runs on the module, and cannot be inside {text!r:.200}"
                return _refusal(part, inner)
    known = [*PASSES, *REGISTERED, *RESERVED, *_COMMON]
    closest = difflib.get_close_matches(name[:200], known, cutoff=0.7)
    hint = f"did you mean {' or '.join(closest)}?" if closest else "linfuse-opt --help lists them"
    return f"{text!r:.200} is not a pass, a stage or a pipeline; {hint}"


def _complaint_about(text: str) -> str | None:
    """What MLIR says, if `text` is not a pipeline of its own passes for a module."""
    with recovering(), new_context():
        try:
            PassManager.parse(f"builtin.module({text})")
        except (TypeError, ValueError) as error:  # The TypeError is for text that is not Unicode.
            return str(error).strip().partition("\n")[0][:200]
    return None


def _checked(step: Step) -> Step:
    """Refuses a function that cannot take a module and the options. It may have a check too."""
    assert step.function is not None
    try:
        signature = inspect.signature(step.function)
    except ValueError:  # Some builtins have none.
        return step
    try:
        signature.bind(None, **(options := step._options()))
        if step.is_own:
            vars(step.function).get("check_options", dict)(**options)
    except TypeError as error:
        kind = TypeError if step.text.startswith("<") else ValueError
        options_wanted = ", ".join(list(signature.parameters)[1:]) or "none"
        raise kind(
            f"the pass {step.text:.200} must take a module, and then its options "
            f"({options_wanted}): {error}"
        ) from None
    except ValueError as error:
        raise ValueError(f"the pass {step.name}: {error}") from None
    return step


def _schedule(given: str | bytes | os.PathLike[str] | ir.Module) -> Step:
    """It is read now, so that a later change of the file or the module changes no pipeline."""
    name = os.fsdecode(given) if isinstance(given, os.PathLike) else None
    if isinstance(given, ir.Module):
        check_built(given.operation)
        verify(given.operation)
        given = given.operation.get_asm(enable_debug_info=True)
    source = Path(given).read_bytes() if isinstance(given, os.PathLike) else given
    with recovering(), new_context():
        module = parse(source, with_trial=True, name=name).operation
        text = module.get_asm(enable_debug_info=True)
    if not _SCHEDULE_TEXT.search(text):
        raise ValueError(f"{name or 'a schedule'} must hold a transform.named_sequence")
    return Step(name if name and _SCHEDULE_FILE.fullmatch(name) else "<schedule>", schedule=text)
