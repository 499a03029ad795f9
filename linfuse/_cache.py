"""The compiled specializations of one function, and the choice among them on each call."""

import functools
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ._lowering import Lowered, build
from ._reasons import Fact, Facts, reason
from ._settings import debug_level, report, require_cpu_target, target_named
from ._tracing import Traced, trace
from ._trees import Structure, leaves_like, unflatten
from .dialect import scope
from .dialect.sizes import Size
from .dialect.tensor import Tensor
from .passes.lock import compiling
from .runtime.arrays import Array, as_array, pinned, unit_strides
from .runtime.dispatch import Dispatcher, Route
from .runtime.gpu.importing import as_any_array
from .runtime.patterns import Pattern

MAX_SPECIALIZATIONS = 512
"""For each function. Beyond it the oldest is dropped, so that a static argument with ever new
values cannot exhaust the memory. One takes some 200 KB."""


class CacheInfo(NamedTuple):
    compiles: int
    """How often the function was compiled."""
    hits: int
    """How many calls found compiled code."""


class Call(Protocol):
    """One call, taken apart into what is traced and what is not."""

    key: Hashable
    leaves: list[Any]

    def names(self) -> Sequence[str]:
        """What to call each leaf in a message."""

    def apply(self, tensors: list[Tensor]) -> Any:
        """Calls the function with tensors in place of the leaves."""


class Form(Protocol):
    """How a call was written."""

    def describe(self, pattern: Pattern) -> None:
        """Tells `pattern` the arguments and the keyword arguments, with the leaves in order."""

    def facts(self) -> tuple[dict[str, Fact], Sequence[str]]:
        """What the key holds of each argument, and the plain name of each leaf."""


def packer(results: Structure) -> Callable[..., Any] | None:
    if results is None:
        return None
    if results[0] is tuple and not any(results[2]):
        return tuple
    return lambda *arrays: unflatten(results, iter(arrays))


class _Specialization:
    def __init__(self, traced: Traced, target: str, facts: Facts) -> None:
        self.guards, self.facts = traced.guards, facts
        # The guards are made of integers and operators alone: see dialect/sizes.py.
        self.applies: Callable[[Sequence[Array]], bool] = eval(
            f"lambda a: {' and '.join(self.guards) or True}"
        )
        self._results = traced.results
        self._launch = build(traced.module, target, traced.captured)._launch
        self.route = Route(self._launch, packer(traced.results))

    def outputs_in(self, out: Any) -> list[Any] | None:
        return None if out is None else leaves_like(self._results, out, "out")

    def __call__(self, arrays: list[Array], outputs: list[Any] | None) -> Any:
        results = self._launch(arrays, outputs)
        return results[0] if self._results is None else unflatten(self._results, iter(results))


def _arrays(call: Call, target: str) -> list[Any]:
    convert = as_array if target == "cpu" else as_any_array
    try:
        return [convert(pinned(leaf), "") for leaf in call.leaves]
    except (TypeError, ValueError):
        pass  # Names are slow to make, so they are made only for a message.
    for leaf in call.leaves:
        if isinstance(leaf, Tensor | Size):
            leaf.check_scope()
    return list(map(convert, map(pinned, call.leaves), call.names()))


def is_weak(leaf: Any) -> bool:
    return isinstance(leaf, int | float) and not isinstance(leaf, np.generic)


class Cache:
    """Its owner tries `dispatcher.call` first, and `run` if that gives NotImplemented."""

    def __init__(self, name: str, target: str | None) -> None:
        self._name, self._target = name, target
        self._by_key: dict[Hashable, list[_Specialization]] = {}
        self._compiles = self._hits = 0
        # A call inside a trace may have to join it.
        self.dispatcher = Dispatcher(scope._state, "scope")

    def info(self) -> CacheInfo:
        return CacheInfo(self._compiles, self._hits + self.dispatcher.hits)

    def run(self, call: Call, out: Any, form: Form | None = None) -> Any:
        """With a `form`, the dispatcher learns to serve calls like this one."""
        target = self._target or target_named(None)
        arrays = _arrays(call, target)
        key: list[Any] = [call.key, target]
        for leaf, array in zip(call.leaves, arrays, strict=True):
            shape = array.shape
            ones = tuple([size == 1 for size in shape]) if 1 in shape else len(shape)
            key += array.dtype, ones, unit_strides(array), is_weak(leaf)
        found = self._find(tuple(key), arrays)
        if found is None:
            found = self._compile(tuple(key), call, form, arrays, target)
            # Tracing may have changed the arguments, so that they no longer show what it saw.
            form = None
        outputs = found.outputs_in(out)
        if form is None or not found.route.is_worth_describing():
            return found(arrays, outputs)
        describe = functools.partial(self._pattern, form, found, call.leaves, arrays, outputs)
        with self.dispatcher.learning(found.route, describe):
            return found(arrays, outputs)

    def _pattern(
        self,
        form: Form,
        found: _Specialization,
        leaves: list[Any],
        arrays: list[Array],
        outputs: list[Any] | None,
    ) -> Pattern:
        pattern = Pattern(leaves, arrays, outputs)
        form.describe(pattern)
        for guard in found.guards:
            pattern.guard(guard)
        if self._target is None:
            require_cpu_target(pattern)
        return pattern

    def lower(self, call: Call) -> Lowered:
        target = target_named(self._target)
        traced = trace(call.apply, _arrays(call, target), list(map(is_weak, call.leaves)))
        return Lowered(traced.module, target)

    def _find(self, key: Hashable, arrays: list[Array]) -> _Specialization | None:
        for specialization in self._by_key.get(key, ()):
            if specialization.applies(arrays):
                self._hits += 1
                return specialization
        return None

    def _compile(
        self, key: Hashable, call: Call, form: Form | None, arrays: list[Array], target: str
    ) -> _Specialization:
        start, weak = time.perf_counter(), list(map(is_weak, call.leaves))
        given, names = form.facts() if form else ({}, call.names())
        facts = Facts(target, given, names, arrays, weak)
        # Under a lock, a function that imports a module or waits for a thread could deadlock. So
        # threads that race each trace it, and one of them compiles.
        traced = trace(call.apply, arrays, weak)
        with compiling():
            if found := self._find(key, arrays):
                return found
            new = _Specialization(traced, target, facts)
            if debug_level():
                self._report(new, arrays, time.perf_counter() - start)
            self._keep(key, new)
        return new

    def _keep(self, key: Hashable, new: _Specialization) -> None:
        self._by_key[key] = [new, *self._by_key.pop(key, ())]
        self._compiles += 1
        if sum(map(len, self._by_key.values())) > MAX_SPECIALIZATIONS:
            oldest = next(iter(self._by_key))
            *rest, dropped = self._by_key[oldest]
            if rest:
                self._by_key[oldest] = rest
            else:
                del self._by_key[oldest]
            self.dispatcher.forget(dropped.route)

    def _report(self, new: _Specialization, arrays: list[Array], seconds: float) -> None:
        given = ", ".join(f"{array.dtype}{list(array.shape)}" for array in arrays)
        newest_first = [each for same in reversed(self._by_key.values()) for each in same]
        why = reason(new.facts, arrays, [(each.facts, each.guards) for each in newest_first])
        valid = " and ".join(map(new.facts.named, new.guards))
        report(
            f"compiled {self._name}({given}) in {1e3 * seconds:.0f} ms"
            + (f", valid while {valid}" if valid else "")
            + (f", because {why}" if why else "")
        )
