"""One trace of a function with its code: whether it serves a call, and how it does."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from linfuse._tracing import editing
from linfuse._tracing.outside.state import State, have_same_bits
from linfuse._tracing.tracer import Convert, Traced
from linfuse.dialect.support import guards
from linfuse.passes.composing import Pipeline
from linfuse.runtime import Executable
from linfuse.runtime.dispatch.dispatcher import Callee
from linfuse.runtime.dispatch.patterns import Pattern
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.tensors import refuse_gradients
from linfuse.runtime.updates import memory_of, overlap, place_of, updating

from .profiles import Profile
from .reasons import Facts


class Inputs(NamedTuple):
    """The leaves of a call's arguments, and then the arrays from outside."""

    values: list[Any]
    """As the user has them."""
    arrays: list[Array]
    """As the code takes them."""

    def place(self, number: int) -> tuple[Any, ...]:
        return place_of(memory_of(self.values[number], self.arrays[number]))


class Identities(NamedTuple):
    """What a trace is told about which inputs are the same object.

    At first that is nothing. If the trace turns out to depend on it, it is made again.
    """

    arrays: bool = False
    """Whether inputs that are one array become one tensor."""
    numbers: frozenset[tuple[int, int]] = frozenset()
    """The leaves that the function gets as they are, each with its `id`."""

    def leaves(self, tensors: list[Any], own: Inputs) -> list[Any]:
        pairs = enumerate(zip(tensors, own.values, strict=True))
        return [given if (k, id(given)) in self.numbers else x for k, (x, given) in pairs]


def positions_of(sentinels: dict[int, Any], inputs: Inputs) -> frozenset[tuple[int, int]]:
    return frozenset([(k, id(x)) for k, x in enumerate(inputs.values) if id(x) in sentinels])


class Code(NamedTuple):
    """An executable, with the digest and constants that another trace needs to share it."""

    digest: bytes
    captured: tuple[Array, ...]
    executable: Executable
    copied: list[bool]
    """For each captured array, whether it is the code's own. A constant is still the user's."""

    def serves(self, digest: bytes, traced: Traced) -> bool:
        arrays = zip(self.captured, traced.captured, self.copied, strict=False)
        return self.digest == digest and all(
            place_of(old) == place_of(new) or (is_own and have_same_bits(old, new))
            for old, new, is_own in arrays
        )


def digest_of(traced: Traced) -> bytes:
    return hashlib.sha256(traced.source).digest()


class Specialization:
    """`subjects` are the static arguments whose attributes it may have read."""

    def __init__(self, traced: Traced, code: Code, facts: Facts, subjects: Sequence[Any]) -> None:
        self.guards, self.facts, self.code = traced.guards, facts, code
        self.state: State = traced.state
        self._subjects, self.keeps_order = subjects, traced.keeps_order
        self._conditions = list(map(guards.evaluator, self.guards))
        self._written, self._merged = traced.written, traced.merged
        self._compares_arrays = traced.state.compares_arrays
        self._returns, self._edits = traced.returns, traced.edits
        self._edited_result = traced.edited_result
        self._names = [each.place.name for each in traced.state.inputs]
        self._seen_whole = traced.state.seen_whole()
        self._holders = traced.state.holders() if traced.edits else []
        returned = list(self._returns.arguments.values())
        self.callee = Callee(
            code.executable._launch, self._returns.packer(), returned, traced.sites
        )
        self.sentinels = traced.state.sentinels
        numbers = {facts.names[k]: k for k in traced.numbers}
        pairs = [pair for pair in traced.state.compared if numbers.keys() >= set(pair)]
        self._compared = [[numbers[name] for name in pair] for pair in pairs]
        """The numbers among the inputs that it tests against each other by `is`."""
        self.needs_python = bool(
            self._merged or self._edits or subjects or pairs or self._returns.zones
        )
        self.is_retired = False
        self._source, self._lines = traced.source, traced.lines
        self._profiler: Any = None

    def retire(self, reason: str) -> None:
        """Lets go of the user's objects. The code stays, for a trace that gives the same again."""
        self.state, self._subjects, self._seen_whole = State(volatile=reason), (), []
        self._holders, self.is_retired = [], True

    def is_about(self, subjects: Sequence[Any]) -> bool:
        return all(a is b for a, b in zip(subjects, self._subjects, strict=False))

    def inputs_for(self, own: Inputs, subjects: Sequence[Any], convert: Convert) -> Inputs | None:
        """None unless it serves the call."""
        if not self.is_about(subjects) or (hidden := self.state.fetch(convert)) is None:
            return None
        inputs = Inputs(own.values + hidden[0], own.arrays + hidden[1])
        if self._conditions and guards.first_broken(self._conditions, inputs.arrays):
            return None
        for number, (first, is_same_object) in self._merged.items():
            is_same = inputs.values[number] is inputs.values[first]
            if inputs.place(number) != inputs.place(first) or is_same != is_same_object:
                return None
        return inputs

    def named(self, guard: guards.Guard) -> str:
        return self.facts.named(guard, self._names)

    def why_not(self, own: Inputs, convert: Convert) -> str | None:
        """For a call of the same types."""
        if (hidden := self.state.fetch(convert)) is None:
            return self.state.change(convert)
        if broken := guards.first_broken(self._conditions, own.arrays + hidden[1]):
            return f"{self.named(self.guards[self._conditions.index(broken)])} no longer holds"
        return None

    def identities(self, inputs: Inputs, known: Identities) -> Identities:
        """What a trace for these inputs must be told. This one was told `known`."""
        numbers = known.numbers | positions_of(self.sentinels, inputs)
        for pair in self._compared:
            first, second = (id(inputs.values[k]) for k in pair)
            numbers |= {(k, first) for k in pair if first == second}
        return Identities(known.arrays or self._tells_twins_apart(inputs), numbers)

    def _tells_twins_apart(self, inputs: Inputs) -> bool:
        """Whether two inputs that it takes to be different are one array, and that matters."""
        apart = [k for k in range(len(inputs.arrays)) if k not in self._merged]
        if self._compares_arrays:
            objects = [id(inputs.values[k]) for k in apart if inputs.arrays[k].ndim]
            if len(set(objects)) < len(objects):
                return True
        places = {k: inputs.place(k) for k in apart} if self._written else {}
        return any(list(places.values()).count(places[k]) > 1 for k in self._written)

    def describe(self, pattern: Pattern, inputs: Inputs) -> None:
        """What must hold besides the types and containers of the arguments."""
        state = self.state
        state.describe(pattern, inputs.values[len(inputs.values) - len(state.inputs) :])
        for guard in self.guards:
            pattern.guard(guard)
        for number in range(len(inputs.arrays)) if self._compares_arrays else ():
            pattern.apart(number)

    def launch(
        self,
        inputs: Inputs,
        out: Any,
        arguments: dict[Any, Any],
        static_arrays: Sequence[tuple[str, Array]],
        launch: Callable[[list[Array], list[Any] | None], list[Array]],
    ) -> Any:
        if self._edits and out is not None:
            raise TypeError("out= cannot be used on a function that changes a list or dict it gets")
        if self._edits:
            editing.require_unshared(self._edits, arguments, self._holders)
        given = self.code.executable._signature.given_dtypes()
        refuse_gradients(inputs.values, given, self._name_of)
        outputs = self._returns.outputs_in(out, inputs.arrays)
        if self._written:
            with self._updating(inputs, static_arrays):
                results = launch(inputs.arrays, outputs)
        else:
            results = launch(inputs.arrays, outputs)
        if self._edited_result is None:
            return self._returns.result(results, inputs.values, out)
        made = editing.Made(arguments, inputs.values, results, {})
        return editing.apply(self._edits, self._edited_result, made)

    def profile(
        self,
        pipeline: str | Pipeline,
        inputs: Inputs,
        out: Any,
        arguments: dict[Any, Any],
        static_arrays: Sequence[tuple[str, Array]],
    ) -> Profile:
        """Makes the call that `launch` would, and times its kernels."""
        from .profiling import profiler_for

        if self._profiler is None:
            self._profiler = profiler_for(self._source, pipeline, self.code.executable, self._lines)

        def call(code: Executable) -> Any:
            def launch(arrays: list[Array], outputs: list[Any] | None) -> list[Array]:
                return code._launch(arrays, outputs, self.callee.sites)

            return self.launch(inputs, out, arguments, static_arrays, launch)

        profile: Profile = self._profiler.run(call)
        return profile

    def _name_of(self, number: int) -> str:
        return [*self.facts.names, *self._names][number]

    def _updating(self, inputs: Inputs, static_arrays: Sequence[tuple[str, Array]]) -> Any:
        values, arrays = (
            [np.empty(0) if k in self._merged else x for k, x in enumerate(each)] for each in inputs
        )
        for number in self._written:
            name, memory = self._name_of(number), memory_of(values[number], arrays[number])
            if any(map(functools.partial(overlap, memory), self._seen_whole)):
                raise ValueError(
                    f"the function updates {name}, which a library that it calls reads "
                    "too, and would not see updated; call the library outside the jitted function"
                )
            for static, array in static_arrays:
                if overlap(memory, array):
                    raise ValueError(
                        f"the function updates {name}, which shares memory with the "
                        f"static argument {static}; pass a copy, or take it out of static_argnames"
                    )
        return updating(self._written, values, arrays, self._name_of)
