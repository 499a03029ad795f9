"""The compiled specializations of one function, and the choice among them on each call.

Start at `Cache.run`. A call's key holds what can be hashed: static arguments, dtypes, ranks and
layouts. Of the specializations under that key, the first whose guards and outside state still hold
serves the call. If there is none, the function is traced, and compiled unless that gives known IR.
"""

import functools
import time
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from linfuse._support.settings import debug_level, report, require_cpu_target, target_named
from linfuse._support.trees import flatten
from linfuse._tracing.tracer import Convert, is_weak, trace
from linfuse.dialect.core.sizes import Size
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.support import scope
from linfuse.passes.composing import Pipeline
from linfuse.passes.support.lock import compiling
from linfuse.runtime.dispatch.dispatcher import Dispatcher
from linfuse.runtime.dispatch.patterns import Pattern
from linfuse.runtime.gpu.importing import as_any_array
from linfuse.runtime.inputs.arrays import Array, as_array, layout_key, permuted_order, pinned
from linfuse.runtime.llvm import perf_map

from .building import build
from .lowering import Lowered
from .reasons import Fact, Facts, reason
from .specialization import Code, Identities, Inputs, Specialization, digest_of, positions_of

NOT_AN_ARRAY = ". An argument that is no array or number must be listed in static_argnames"

MAX_SPECIALIZATIONS = 512
"""The most for one function. Beyond it the oldest is dropped, so that a static argument with ever
new values cannot exhaust the memory. One takes some 200 KB."""


class CacheInfo(NamedTuple):
    compiles: int
    """How often the function was compiled."""
    hits: int
    """How many calls found compiled code."""


class Call(Protocol):
    """One call, taken apart into what is traced and what is not."""

    key: Hashable
    """The static arguments, and how the others are nested in tuples, lists and dicts."""
    leaves: list[Any]
    """The arrays and numbers in those other arguments, which are traced."""
    subjects: list[Any]
    """Objects among the static arguments. The key compares them with `==`, but equal objects may
    have different attributes, so a specialization serves only those that it was traced for."""
    static_arrays: list[tuple[str, Array]]
    """The arrays in static arguments, by name. They are constants, which would miss an update."""
    arguments: dict[Any, Any]
    """By position or keyword, for a function that changes a list or a dict among them."""

    def names(self) -> Sequence[str]:
        """What to call each leaf in a message."""

    def advice(self) -> str:
        """What to add to the error for a leaf that is no array."""

    def apply(self, tensors: list[Tensor]) -> Any:
        """Calls the function with tensors in place of the leaves."""


class CallDescription(Protocol):
    """How a call was written, with its positions and keywords, which the dispatcher must match."""

    def describe(self, pattern: Pattern) -> None:
        """Tells `pattern` the arguments and the keyword arguments, with the leaves in order."""

    def facts(self) -> tuple[dict[str, Fact], Sequence[str]]:
        """Each argument's part of the key, and each leaf's name, to explain a new trace."""


def converter(target: str) -> Convert:
    return as_array if target == "cpu" else as_any_array


def _arrays(call: Call, target: str) -> list[Any]:
    convert = converter(target)
    try:
        return [convert(pinned(leaf), "") for leaf in call.leaves]
    except (TypeError, ValueError):
        pass  # Names are slow to make, so they are made only for a message.
    arrays = []
    for leaf, name in zip(call.leaves, call.names(), strict=True):
        if isinstance(leaf, Tensor | Size):
            leaf.check_scope()
        try:
            arrays.append(convert(pinned(leaf), name))
        except TypeError as error:
            error.args = (f"{error}{'' if hasattr(leaf, 'shape') else call.advice()}",)
            raise
    return arrays


def _keeps_order(out: Any, target: str) -> bool:
    """Whether results may be laid out as their operands are. An `out=` in C order goes first."""
    if out is None or target != "cpu":
        return target == "cpu"
    given: list[Any] = []
    flatten(out, given)
    return any(isinstance(x, np.ndarray) and permuted_order(x) for x in given)


class Cache:
    """Its owner tries `dispatcher.call` first, and `run` if that gives NotImplemented."""

    def __init__(
        self,
        name: str,
        target: str | None,
        sentinels: Sequence[Any] = (),
        pipeline: Pipeline | None = None,
    ) -> None:
        """`sentinels` are numbers that a function may look for with `is`, such as `np.nan`. An
        argument that is one of them reaches the function as it is, and is not traced. A `pipeline`
        is one for `target`."""
        self._name, self._target, self._pipeline = name, target, pipeline
        self._sentinels = {id(each): each for each in sentinels}
        self._by_key: dict[Hashable, list[Specialization]] = {}
        self._compiles = self._hits = 0
        # The dispatcher serves no call inside a trace, as such a call may be part of that trace.
        self.dispatcher = Dispatcher(scope._state, "scope")

    def info(self) -> CacheInfo:
        return CacheInfo(self._compiles, self._hits + self.dispatcher.hits)

    def run(
        self,
        call: Call,
        out: Any,
        description: CallDescription | None = None,
        profiles: bool = False,
    ) -> Any:
        """With a `description`, the dispatcher learns to serve calls like this one. With
        `profiles`, the result comes in a `Profile`."""
        target = self._target or target_named(None)
        own = Inputs(call.leaves, _arrays(call, target))
        keeps_order = _keeps_order(out, target)
        parts: list[Any] = [call.key, target]
        for leaf, array in zip(*own, strict=True):
            parts += layout_key(array), is_weak(leaf), isinstance(leaf, np.generic)
        same = Identities(numbers=positions_of(self._sentinels, own))
        # One round, unless the trace depends on which inputs are the same object, and some are.
        while True:
            key = (*parts, same)
            match = self._find(key, call, own, target, keeps_order)
            found, inputs = match or self._trace(
                key, call, description, own, target, same, keeps_order
            )
            if same == (same := found.identities(inputs, same)):
                break
        if profiles:
            pipeline = self._pipeline or target
            with perf_map.titled(self._name):
                return found.profile(pipeline, inputs, out, call.arguments, call.static_arrays)
        # The dispatcher does not learn from the call that traced, which may have changed arguments.
        learns = description is not None and match is not None and not found.needs_python

        def launch(arrays: list[Array], outputs: list[Any] | None) -> list[Array]:
            describe = functools.partial(self._pattern, description, found, inputs, outputs)
            return self.dispatcher.launch(
                found.callee, describe if learns else None, arrays, outputs
            )

        return found.launch(inputs, out, call.arguments, call.static_arrays, launch)

    def _pattern(
        self, description: Any, found: Specialization, inputs: Inputs, outputs: list[Any] | None
    ) -> Pattern:
        pattern = Pattern(*inputs, outputs)
        pattern.sentinels = found.sentinels.values()
        description.describe(pattern)
        found.describe(pattern, inputs)
        if self._target is None:
            require_cpu_target(pattern)
        return pattern

    def lower(self, call: Call) -> Lowered:
        target = target_named(self._target)
        arrays, keeps_order = _arrays(call, target), _keeps_order(None, target)
        traced = trace(call.apply, call.leaves, arrays, converter(target), keeps_order=keeps_order)
        return Lowered(traced.with_lines(), self._pipeline or target)

    def _find(
        self, key: Hashable, call: Call, own: Inputs, target: str, keeps_order: bool
    ) -> tuple[Specialization, Inputs] | None:
        for each in self._by_key.get(key, ()):
            if each.keeps_order not in (None, keeps_order):
                continue
            if (inputs := each.inputs_for(own, call.subjects, converter(target))) is not None:
                self._hits += 1
                return each, inputs
        return None

    def _trace(
        self,
        key: Hashable,
        call: Call,
        description: CallDescription | None,
        own: Inputs,
        target: str,
        same: Identities,
        keeps_order: bool,
    ) -> tuple[Specialization, Inputs]:
        start, convert = time.perf_counter(), converter(target)
        given, names = description.facts() if description else ({}, call.names())
        facts = Facts(target, given, names, own.arrays, own.values)
        why = self._reason(facts, own, convert) if debug_level() else ""
        # Under a lock, a function that imports a module or waits for a thread could deadlock. So
        # threads that race each trace it, and one of them compiles.
        traced = trace(
            lambda xs: call.apply(same.leaves(xs, own)), *own, convert, same.arrays, keeps_order
        )
        traced.state.sentinels |= self._sentinels | {i: own.values[k] for k, i in same.numbers}
        if self._pipeline and not self._pipeline._is_own():
            traced.with_lines()  # For the user's passes to see. Such code is not stored.
        inputs = Inputs(own.values + traced.hidden[0], own.arrays + traced.hidden[1])
        stale = traced.state.change(convert)
        outdated = [
            each
            for each in self._by_key.get(key, ())
            if each.state.has_lost_an_object() or not each.is_about(call.subjects)
        ]
        with compiling():
            digest, others = digest_of(traced), self._by_key.get(key, [])
            code = next((x.code for x in others if x.code.serves(digest, traced)), None)
            if compiles := code is None:
                copied = [array.flags.writeable for array in traced.captured]
                with perf_map.titled(self._name):
                    executable = build(traced.module, self._pipeline or target, traced.captured)
                code = Code(digest, traced.captured, executable, copied)
            self._compiles, self._hits = self._compiles + compiles, self._hits + (not compiles)
            new = Specialization(traced, code, facts, call.subjects)
            if debug_level():
                self._report(new, inputs, compiles, time.perf_counter() - start, why)
            for each in outdated:
                self._retire(each, each.state.change(convert) or "a static argument is another")
            self._keep(key, new)
            if stale:  # The function has changed what it reads.
                self._retire(new, stale)
        return new, inputs

    def _retire(self, old: Specialization, why: str) -> None:
        old.retire(why)
        self.dispatcher.forget(old.callee)

    def _keep(self, key: Hashable, new: Specialization) -> None:
        others = self._by_key.pop(key, ())
        self._by_key[key] = [new, *(x for x in others if not (x.is_retired and x.code is new.code))]
        if sum(map(len, self._by_key.values())) > MAX_SPECIALIZATIONS:
            oldest = next(iter(self._by_key))
            *rest, dropped = self._by_key[oldest]
            if rest:
                self._by_key[oldest] = rest
            else:
                del self._by_key[oldest]
            self.dispatcher.forget(dropped.callee)

    def _reason(self, facts: Facts, own: Inputs, convert: Convert) -> str:
        newest_first = [each for same in list(self._by_key.values())[::-1] for each in same]
        return reason(
            facts, [(x.facts, functools.partial(x.why_not, own, convert)) for x in newest_first]
        )

    def _report(
        self, new: Specialization, inputs: Inputs, compiles: bool, seconds: float, why: str
    ) -> None:
        own = inputs.arrays[: len(new.facts.names)]
        given = ", ".join(f"{array.dtype}{list(array.shape)}" for array in own)
        valid = " and ".join(map(new.named, new.guards))
        report(
            ("compiled" if compiles else "traced")
            + f" {self._name}({given}) in {1e3 * seconds:.0f} ms"
            + (f", valid while {valid}" if valid else "")
            + (f", because {why}" if why else "")
        )
