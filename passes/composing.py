"""`Pipeline`: the table of `pipelines.py` for one target, as a value that users edit."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from .pipeline_text import nesting_of, split
from .pipelines import PIPELINES
from .registry import PASSES, RESERVED, name_of
from .steps import PassLike, Step, step_named, steps_of

RESERVED.update(PIPELINES, *PIPELINES.values())

PICKLE_VERSION = 1

Anchor: TypeAlias = str | Callable[..., object]
Stages: TypeAlias = tuple[tuple[str, tuple[Step, ...]], ...]
Edit: TypeAlias = tuple[str, Anchor, tuple[Step, ...]]
"""The name of a method, its anchor and its passes."""


@dataclass(frozen=True, repr=False)
class Pipeline:
    """The stages and passes for a target. It is immutable, so each edit gives a new one.

    An anchor is a pass, by its name or as the function, or the name of a stage. A pass is a
    function of a module; the name of one of linfuse's, a registered one or MLIR's, with any
    options; or a transform schedule, as text, a path or a module.
    """

    _name: str
    _stages: Stages
    _edits: tuple[Edit, ...] = field(default=(), compare=False)

    @property
    def name(self) -> str:
        """That of the pipeline that it was made from, such as "cpu", which is its target."""
        return self._name

    @property
    def stages(self) -> dict[str, tuple[str, ...]]:
        """A new dict of the stages in their order, each with the names of its passes."""
        return {stage: tuple(step.name for step in steps) for stage, steps in self._stages}

    def insert_after(self, anchor: Anchor, *passes: PassLike) -> "Pipeline":
        """With `passes` after the last pass that is `anchor`, or at the end of that stage."""
        return self._edited("insert_after", anchor, _steps(passes))

    def insert_before(self, anchor: Anchor, *passes: PassLike) -> "Pipeline":
        """With `passes` before the first pass that is `anchor`, or at the start of that stage."""
        return self._edited("insert_before", anchor, _steps(passes))

    def replace(self, anchor: Anchor, *passes: PassLike) -> "Pipeline":
        """With `passes` instead of each pass that is `anchor`, or of all those in that stage."""
        return self._edited("replace", anchor, _steps(passes))

    def remove(self, anchor: Anchor) -> "Pipeline":
        """Without each pass that is `anchor`, or without the passes of that stage."""
        return self._edited("replace", anchor, ())

    def _edited(self, how: str, anchor: Anchor, new: tuple[Step, ...]) -> "Pipeline":
        stages, spans = dict(self._stages), self._spans_of(anchor)
        if how == "insert_after":
            spans = [(stage, stop, stop) for stage, _, stop in spans[-1:]]
        elif how == "insert_before":
            spans = [(stage, start, start) for stage, start, _ in spans[:1]]
        for stage, start, stop in reversed(spans):
            stages[stage] = stages[stage][:start] + new + stages[stage][stop:]
        edits = (*self._edits, (how, anchor, new))
        return dataclasses.replace(self, _stages=tuple(stages.items()), _edits=edits)

    def _spans_of(self, anchor: Anchor) -> list[tuple[str, int, int]]:
        """The stage, and the range of its steps, for each place that `anchor` stands for."""
        if not isinstance(anchor, str) and not callable(anchor):
            raise TypeError(f"anchor must be a pass or the name of a stage, got {anchor!r:.60}")
        spans = []
        for stage, steps in self._stages:
            if isinstance(anchor, str) and anchor == stage:
                return [(stage, 0, len(steps))]
            spans += [(stage, k, k + 1) for k, step in enumerate(steps) if _is(step, anchor)]
        if not spans:
            names = dict.fromkeys(step.name for step in self._steps())
            raise ValueError(
                f"anchor must be a stage of this pipeline ({', '.join(self.stages)}) or one of its "
                f"passes ({', '.join(names)}); got {anchor!r:.60}"
            )
        return spans

    def _steps(self) -> list[Step]:
        return [step for _, steps in self._stages for step in steps]

    def _is_own(self) -> bool:
        """Whether all its passes are linfuse's."""
        return all(step.is_own for step in self._steps())

    def _changes(self) -> str:
        """How it differs from linfuse's pipeline of its name, if it does, for a message."""
        steps, usual = self._steps(), _stock(self._name)
        if self == usual:
            return ""
        added = [step.text for step in steps if step not in usual._steps()]
        reset = {step.name for step in steps if step.is_own and step not in usual._steps()}
        removed = [x.text for x in usual._steps() if x not in steps and x.name not in reset]
        parts = [f"with {', '.join(added)}"] * bool(added)
        parts += [f"without {', '.join(removed)}"] * bool(removed)
        return f"{self._name} {' and '.join(parts) or 'with passes moved or repeated'}"

    def __str__(self) -> str:
        """The text that `pipeline`, `run` and `linfuse-opt --pass-pipeline` read."""
        lines = [f"  {stage}({', '.join(x.text for x in steps)})" for stage, steps in self._stages]
        return f"{self._name}(\n" + ",\n".join(lines) + "\n)"

    __repr__ = __str__

    def __getstate__(self) -> dict[str, Any]:
        """The edits are stored, and not the passes, of which a later version may need others."""
        edits = [(how, _lasting(at), list(map(_stored, new))) for how, at, new in self._edits]
        return {"version": PICKLE_VERSION, "name": self._name, "edits": edits}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != PICKLE_VERSION:
            raise ValueError(
                f"the pipeline was pickled in format version {state['version']}, but this linfuse "
                f"reads only version {PICKLE_VERSION}; upgrade it"
            )
        restored = _stock(state["name"])
        for how, anchor, new in state["edits"]:
            steps = (step_named(each) if isinstance(each, str) else Step(*each) for each in new)
            restored = restored._edited(how, anchor, tuple(steps))
        vars(self).update(vars(restored))


def _lasting(anchor: Anchor) -> Anchor:
    """linfuse's own passes are stored by name, as their modules may move."""
    return next((name for name, own in PASSES.items() if own is anchor), anchor)


def _stored(step: Step) -> str | tuple[Any, ...]:
    return step.text if step.is_own else (step.text, step.function, step.schedule)


def _is(step: Step, anchor: Anchor) -> bool:
    if not isinstance(anchor, str):
        return step.function is anchor or (step.function == anchor) is True
    return anchor == step.text or anchor.replace("_", "-") == step.name.replace("_", "-")


def _steps(passes: Iterable[PassLike]) -> tuple[Step, ...]:
    if not (steps := tuple(step for each in passes for step in steps_of(each))):
        raise TypeError("passes must follow the anchor, got none")
    return steps


def _stock(name: str) -> Pipeline:
    stages = PIPELINES[name].items()
    return Pipeline(name, tuple((k, tuple(Step(name_of(f), f) for f in v)) for k, v in stages))


def pipeline(name: str) -> Pipeline:
    """linfuse's pipeline of that name, such as "cpu" or "cuda", or the one that printed that text.

    >>> mine = lf.passes.pipeline("cpu").insert_after("parallelize", "cse")
    >>> mine.stages["llvm"][:2]
    ('parallelize', 'cse')
    >>> lf.passes.pipeline(str(mine)) == mine
    True
    """
    return as_pipeline(name, "name")


def as_pipeline(given: object, argument: str = "pipeline") -> Pipeline:
    if isinstance(given, Pipeline):
        return given
    name, inside = nesting_of(given.strip()) if isinstance(given, str) else (None, None)
    if name not in PIPELINES:
        raise (ValueError if isinstance(given, str) else TypeError)(
            f"{argument} must be one of {', '.join(map(repr, PIPELINES))}, or a pipeline that is "
            f"made from one with lf.passes.pipeline; got {given!r:.60}"
        )
    result = _stock(name)
    if inside is not None:
        written = [nesting_of(part) for part in split(inside)]
        if [stage for stage, passes in written if passes is not None] != list(result.stages) or (
            len(written) != len(result.stages)
        ):
            wanted = ", ".join(f"{stage}(...)" for stage in result.stages)
            raise ValueError(f"{argument} must read {name}({wanted}), got {given!r:.200}")
        for (stage, passes), (_, usual) in zip(written, result._stages, strict=True):
            if (steps := tuple(map(step_named, split(passes or "")))) != usual:
                result = result._edited("replace", stage, steps)
    return result
