"""A digest of an object and of all that it reaches, for one that is handed to a library."""

import contextvars
import gc
import hashlib
import io
import pickle
import threading
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from linfuse.runtime.dispatch.patterns import Pattern, UnmatchableError
from linfuse.runtime.inputs.arrays import Array

from .kinds import is_constant, is_routine, is_stateless, is_value, package_of
from .randomness import is_generator

_VIEWS = (types.MappingProxyType, *map(type, ({}.keys(), {}.values(), {}.items())))
_FOR_OUTPUT = (io.IOBase, type(threading.Lock()), type(threading.RLock()))


class Fingerprint:
    """The condition that `target` stays as it is. `is_users` tells whose a function or class is."""

    def __init__(self, target: Any, name: str, is_users: Callable[[Any], bool]) -> None:
        self._target, self._name, self._is_users = target, name, is_users
        walk = _Walk(target, is_users)
        self._digest, self.reached = walk.digest, walk.kept
        self.arrays, self.generators = walk.arrays, walk.generators
        self.is_blind = id(target) in walk.opaque and not isinstance(target, _FOR_OUTPUT)
        """Whether the target may change unseen, as a generator or a queue does."""

    def holds(self) -> bool:
        return _Walk(self._target, self._is_users).digest == self._digest

    def change(self) -> str:
        return f"something in {self._name} has changed"

    def describe(self, pattern: Pattern) -> None:
        raise UnmatchableError


class _Walk(pickle.Pickler):
    """Pickles into a hash. What pickle would only name, or cannot take, counts by its identity."""

    def __init__(self, target: Any, is_users: Callable[[Any], bool]) -> None:
        hashed = hashlib.sha256()
        super().__init__(types.SimpleNamespace(write=lambda data: hashed.update(_flat(data))), 5)
        self._is_users = is_users
        self.kept: dict[int, Any] = {}
        """So that no other object takes their identities."""
        self.arrays: list[Array] = []
        self.generators: list[Any] = []
        self.opaque: set[int] = set()
        self.dump(target)
        self.digest = hashed.digest()

    def _identity(self, value: Any, *parts: Any) -> Any:
        self.kept[id(value)] = value
        return tuple, (), (id(value), *parts)

    def _opaque(self, value: Any) -> Any:
        self.opaque.add(id(value))
        return self._identity(value)

    def reducer_override(self, value: Any) -> Any:
        if value is tuple or type(value) is pickle.PickleBuffer:
            return NotImplemented
        if type(value) in weakref.ProxyTypes:
            return self._opaque(value)
        if (seen := _seen_through(value)) is not None:
            return self._identity(value, *seen)
        if isinstance(value, types.FunctionType):
            return self._identity(value, *self._reach_of(value))
        if isinstance(value, type):
            own = (dict(vars(kind)) for kind in value.__mro__ if self._is_users(kind))
            return self._identity(value, *(_without_caches(names) for names in own))
        if isinstance(value, property):
            return self._identity(value, value.fget)
        if isinstance(value, staticmethod | classmethod):
            return self._identity(value, value.__func__)
        if is_generator(value):
            self.generators.append(value)
            return self._identity(value)
        if isinstance(value, np.ndarray) and value.dtype != object:
            if is_constant(value):
                return self._identity(value)
            self.arrays.append(value)
        if isinstance(value, types.ModuleType) or hasattr(type(value), "_python_type"):
            return self._identity(value)
        if isinstance(value, Iterator) or is_vectorized(value):
            return self._opaque(value)
        try:
            reduced = value.__reduce_ex__(5)
        except Exception:
            fields = getattr(value, "__dict__", None)
            is_seen = fields is not None or is_routine(value)
            return self._identity(value, fields) if is_seen else self._opaque(value)
        if isinstance(reduced, str):  # A global, such as a function behind a cache.
            return self._identity(value, getattr(value, "__wrapped__", None))
        # As the state of an empty tuple, which pickle neither checks nor minds a cycle in.
        parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
        return tuple, (), parts

    def _reach_of(self, function: types.FunctionType) -> Iterator[Any]:
        """All that it may read."""
        is_users, package = self._is_users(function), package_of(function)
        if not is_users and is_stateless(package):
            yield getattr(function, "__wrapped__", None)
            return
        names, known = list(names_in(function.__code__)), real_globals(function)
        reached = [known[name] for name in names if name in known]
        for cell in function.__closure__ or ():
            try:
                reached.append(cell.cell_contents)
            except ValueError:
                reached.append(None)
        for value in reached:
            if isinstance(value, types.ModuleType) and self._is_users(value):
                reached += [vars(value)[name] for name in names if name in vars(value)]
                names = [
                    name for name in names if not isinstance(vars(value).get(name), type(value))
                ]
        if not is_users:  # Of a library, its settings, and not all of its objects.
            reached = [value for value in reached if _is_setting(value, known)]
        yield from (id(function.__code__), function.__defaults__, function.__kwdefaults__, reached)


def _seen_through(value: Any) -> list[Any] | None:
    """What it shows, if it is a window on something else, which pickle refuses."""
    if isinstance(value, _VIEWS):
        return gc.get_referents(value)
    if isinstance(value, weakref.ref):
        return [value()]
    if isinstance(value, contextvars.ContextVar):
        return [value.get(None)]
    return [value.tobytes()] if isinstance(value, memoryview) else None


def is_vectorized(value: Any) -> bool:
    """Whether it is a ufunc that `np.frompyfunc` has made of a function, which it hides."""
    return isinstance(value, np.ufunc) and value.__name__.endswith("(vectorized)")


def _flat(data: Any) -> Any:
    return data.raw() if isinstance(data, pickle.PickleBuffer) else data


def _without_caches(names: dict[str, Any]) -> dict[str, Any]:
    """Python and its library add private notes to a class, as pickling does."""
    return {
        name: value
        for name, value in names.items()
        if not name.startswith(("__", "_abc_")) or isinstance(value, types.FunctionType)
    }


def _is_setting(value: Any, known: dict[str, Any]) -> bool:
    if isinstance(value, types.FunctionType):
        return value.__globals__ is known
    return is_value(value) or type(value) in (np.ndarray, list, dict, types.SimpleNamespace)


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


def names_in(code: types.CodeType) -> Iterator[str]:
    return iter(dict.fromkeys(name for inner in codes_in(code) for name in inner.co_names))


def real_globals(function: types.FunctionType) -> dict[str, Any]:
    """A function that was made during a trace has the globals of a twin."""
    real: dict[str, Any] = getattr(function.__globals__, "real", function.__globals__)
    return real
