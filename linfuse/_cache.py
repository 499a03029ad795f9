"""The compiled specializations of one function, and the choice among them on each call."""

import os
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ._lowering import Lowered, build
from ._settings import debug_level, report, target_named
from ._tracing import Traced, trace
from ._trees import leaves_like, unflatten
from .dialect.sizes import Size
from .dialect.tensor import Tensor
from .runtime.arrays import Array, as_array, unit_strides
from .runtime.gpu.importing import as_any_array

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


class _Specialization:
    def __init__(self, traced: Traced, target: str) -> None:
        self.guards = " and ".join(traced.guards)
        # The guards are made of integers and operators alone: see dialect/sizes.py.
        self.applies: Callable[[Sequence[Array]], bool] = eval(f"lambda a: {self.guards or True}")
        self._results = traced.results
        self._launch = build(traced.module, target, traced.captured)._launch

    def __call__(self, arrays: list[Array], out: Any) -> Any:
        outputs = None if out is None else leaves_like(self._results, out, "out")
        results = self._launch(arrays, outputs)
        return results[0] if self._results is None else unflatten(self._results, iter(results))


def _arrays(call: Call, target: str) -> list[Any]:
    convert = as_array if target == "cpu" else as_any_array
    try:
        return [convert(leaf, "") for leaf in call.leaves]
    except (TypeError, ValueError):
        pass  # Names are slow to make, so they are made only for a message.
    for leaf in call.leaves:
        if isinstance(leaf, Tensor | Size):
            leaf.check_scope()
    return list(map(convert, call.leaves, call.names()))


def _is_weak(leaf: Any) -> bool:
    return isinstance(leaf, int | float) and not isinstance(leaf, np.generic)


class Cache:
    def __init__(self, name: str, target: str | None) -> None:
        self._name, self._target = name, target
        self._by_key: dict[Hashable, list[_Specialization]] = {}
        # One for each process: the child of a fork may inherit a lock that is held.
        self._locks: dict[int, threading.RLock] = {}
        self._compiles = self._hits = 0

    def info(self) -> CacheInfo:
        return CacheInfo(self._compiles, self._hits)

    def run(self, call: Call, out: Any) -> Any:
        target = self._target or target_named(None)
        arrays = _arrays(call, target)
        key: list[Any] = [call.key, target]
        for leaf, array in zip(call.leaves, arrays, strict=True):
            shape = array.shape
            ones = tuple([size == 1 for size in shape]) if 1 in shape else len(shape)
            key += array.dtype, ones, unit_strides(array), leaf is not array and _is_weak(leaf)
        found = self._find(tuple(key), arrays)
        if found is None:
            with self._locks.setdefault(os.getpid(), threading.RLock()):
                found = self._find(tuple(key), arrays) or self._compile(
                    tuple(key), call, arrays, target
                )
        return found(arrays, out)

    def lower(self, call: Call) -> Lowered:
        target = target_named(self._target)
        traced = trace(call.apply, _arrays(call, target), list(map(_is_weak, call.leaves)))
        return Lowered(traced.module, target)

    def _find(self, key: Hashable, arrays: list[Array]) -> _Specialization | None:
        for specialization in self._by_key.get(key, ()):
            if specialization.applies(arrays):
                self._hits += 1
                return specialization
        return None

    def _compile(
        self, key: Hashable, call: Call, arrays: list[Array], target: str
    ) -> _Specialization:
        start = time.perf_counter()
        new = _Specialization(trace(call.apply, arrays, list(map(_is_weak, call.leaves))), target)
        self._by_key[key] = [new, *self._by_key.pop(key, ())]
        self._compiles += 1
        if sum(map(len, self._by_key.values())) > MAX_SPECIALIZATIONS:
            oldest = next(iter(self._by_key))
            self._by_key[oldest] = self._by_key[oldest][:-1]
            if not self._by_key[oldest]:
                del self._by_key[oldest]
        if debug_level():
            given = ", ".join(f"{array.dtype}{list(array.shape)}" for array in arrays)
            valid = f", valid while {new.guards}" if new.guards else ""
            report(
                f"compiled {self._name}({given}) in "
                f"{1e3 * (time.perf_counter() - start):.0f} ms{valid}"
            )
        return new
