"""Decides what a traced function gets for each object outside, and what each library gets."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from linfuse._support.operands import leaves, mapped
from linfuse._support.trees import Subclass, deeper
from linfuse.dialect.core.sizes import Size
from linfuse.dialect.core.stand_ins import StandIn
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.support import scope
from linfuse.runtime.gpu.arrays import DeviceArray

from . import clocks, containers, lengths, libraries, randomness
from .arrays import KnownArray
from .base import BaseWatcher, Trace
from .deferring import Operation, is_traced, plain_number
from .fingerprints import Fingerprint, is_vectorized
from .hidden import HiddenArguments
from .introspection import python_type
from .kinds import (
    is_array,
    is_installed,
    is_routine,
    is_stateless,
    is_value,
    is_value_class,
    package_of,
)
from .objects import Watched, WatchedClass, WatchedFunction, WatchedJitted, WatchedModule
from .proxies import Proxy, handler_of, target_of
from .state import MISSING, Place, Read, State, Way
from .twins import Twins
from .values import Owner

_TRANSPARENT = {"_functools", "_operator", "builtins", "functools", "itertools", "math", "operator"}
"""The packages whose functions do to a proxy or a stand-in what they would to the real thing."""

_LOOK_FOR_ARRAYS = {"pandas", "polars", "xarray"}
"""Their containers must get a real array. They refuse a stand-in, or would not copy it."""


class Watcher(BaseWatcher):
    def __init__(self, tracer: Trace) -> None:
        super().__init__(tracer)
        self.hidden = HiddenArguments(self)
        self._twins, self._draws = Twins(self), randomness.Draws()
        self._clocks = clocks.Clocks(self.is_users)
        self._wrapped: dict[int, tuple[Any, Any]] = {}
        """By identity, each object and what the function has for it."""
        self._whole: dict[int, Fingerprint] = {}
        self._made: set[int] = set()
        """The objects with proxies that the function has made itself."""

    # Calls.

    def follow(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Calls a function that was given to `jit`, `compute` or `operator`."""
        self.is_users.add(function)
        if self._twins.is_local(function):
            function = self._with_stand_ins(function)
        else:
            function = self.wrap(function, getattr(function, "__name__", "the function"))
        args, kwargs = mapped(self._borrowed, (args, kwargs))
        return function(*args, **kwargs)

    def _borrowed(self, value: Any) -> Any:
        return self.adopt(value, is_borrowed=True) if is_array(value) else value

    def _with_stand_ins(self, function: types.FunctionType) -> types.FunctionType:
        """A formula may subscript an array that a library has made."""
        contents = [
            Place(Way.FIELD, x, "cell_contents", "").get() for x in function.__closure__ or ()
        ]
        cells = [
            types.CellType(self._borrowed(value)) if is_array(value) else cell
            for cell, value in zip(function.__closure__ or (), contents, strict=True)
        ]
        defaults = mapped(self._borrowed, function.__defaults__)
        copy = types.FunctionType(
            function.__code__, function.__globals__, None, defaults, (*cells,)
        )
        copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
        return copy

    def run(self, function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not self.is_open:
            return Operation(self, function, function).on_host(args, kwargs)
        if type(function) is types.FunctionType and not libraries.is_operator(function):
            if self.is_users(function):
                return self._twins.of(function)(*args, **kwargs)
            if hasattr(function, "dispatch") and hasattr(function, "registry") and args:
                choice = functools.partial(function.dispatch, python_type(args[0]))
                return self.read(Place(Way.CALL, choice, None, name))(*args, **kwargs)
            if (decorated := self._around_a_twin(function, name)) is not None:
                return decorated(*args, **kwargs)
        if hasattr(function, "cache_clear") and self.is_users.wraps(function):
            return libraries.remembered(self, function, name, args, kwargs)
        self._watch_whole(function, name)
        return libraries.call(self, function, name, args, kwargs)

    def _around_a_twin(self, wrapper: types.FunctionType, name: str) -> Any:
        """A library's decorator, such as `contextmanager`, as if it had been given the twin."""
        inner, cells = getattr(wrapper, "__wrapped__", None), wrapper.__closure__ or ()
        holds = [Place(Way.FIELD, cell, "cell_contents", "").get() is inner for cell in cells]
        if package_of(wrapper) == "linfuse" or not any(holds) or not self.is_users.wraps(wrapper):
            return None
        twin = types.CellType(self.wrap(inner, name))
        cells = tuple(twin if is_it else cell for cell, is_it in zip(cells, holds, strict=True))
        parts = wrapper.__code__, wrapper.__globals__, wrapper.__name__, wrapper.__defaults__
        copy = types.FunctionType(*parts, cells)
        copy.__kwdefaults__ = wrapper.__kwdefaults__
        return copy

    def operate(
        self,
        host: Callable[..., Any],
        traced: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        return Operation(self, host, traced)(*self.opened((args, kwargs)))

    # From outside to the function.

    def read(self, place: Place) -> Any:
        value = self.note(place)
        if self.is_open and (is_array(value) or type(value) is DeviceArray):
            self._clocks.see(value)
            return self.hidden.stand_in(value, place)
        return self.wrap(value, place.name)

    def wrap(self, value: Any, name: str, is_local: bool = False) -> Any:
        kind = type(value)
        if not self.is_open or issubclass(kind, Tensor | Size):
            return value
        self._clocks.see(value)
        if is_value(value):
            self.identities.note(value, name)
            for each in leaves(value):
                self.watch_methods(type(each))
            return value
        if issubclass(kind, Proxy):  # An earlier trace may have left it behind.
            handler = handler_of(value)
            return value if handler.watcher is self else self.wrap(handler.target, name)
        if issubclass(kind, StandIn):
            is_stale = (
                kind is KnownArray and value._values.watcher is not self and value._values.is_plain
            )
            return self.wrap(value._values.array(), name) if is_stale else value
        if is_array(value) or kind is DeviceArray:
            return self.hidden.stand_in(value, Place(Way.ITSELF, value, None, name))
        if id(value) not in self._wrapped:
            self._wrapped[id(value)] = value, self._wrapper(value, name, is_local)
        wrapper = self._wrapped[id(value)][1]
        is_bare_class = wrapper is value and issubclass(kind, type)
        return self._clocks.watched(value, name) if is_bare_class else wrapper

    def _wrapper(self, value: Any, name: str, is_local: bool) -> Any:
        kind, package = type(value), package_of(value)
        if issubclass(kind, tuple) and not self.is_users.has_methods(kind):
            items = list(self.items_of(value, name))
            is_same = all(new is old for new, old in zip(items, value, strict=True))
            return value if is_same else tuple.__new__(kind, items)
        if kind is functools.partial:
            keywords = self.wrap(value.keywords, f"{name}.keywords")
            args = self.items_of(value.args, f"{name}.args")
            return kind(self.wrap(value.func, name), *args, **keywords)
        if kind is types.MethodType and not randomness.is_generator(value.__self__):
            return kind(self.wrap(value.__func__, name), self.wrap(value.__self__, "self"))
        if kind in (types.BuiltinMethodType, types.MethodWrapperType):
            owner = value.__self__
            is_own = issubclass(type(owner), types.ModuleType | type | np.ufunc | None)
            if not is_own and not randomness.is_generator(owner):
                return getattr(self.wrap(owner, name), value.__name__)
        if package in randomness.DRAWING or (is_installed(package) and not is_stateless(package)):
            self._draws.watch_shared(name)
        if getattr(kind, "_joins_traces", False) and hasattr(value, "__wrapped__"):
            return WatchedJitted(self, value, name, is_local).proxy
        own = value if issubclass(kind, type) else kind
        self.has_foreign_operators |= self.is_users(own) and lengths.has_operators(own)
        if self._is_transparent(value, package):
            if own is value:
                self._note_unwatched(value)
            self.watch_methods(value)
            return value
        if issubclass(kind, type):
            return WatchedClass(self, value, name, is_local).proxy
        if issubclass(kind, types.ModuleType):
            return WatchedModule(self, value, name, is_local).proxy
        is_function = is_routine(value) or kind is types.MethodType
        return (WatchedFunction if is_function else Watched)(self, value, name, is_local).proxy

    def _is_transparent(self, value: Any, package: str) -> bool:
        kind = type(value)
        if issubclass(kind, type):
            if value in (object, type, np.errstate, np.ndenumerate) or randomness.is_random(value):
                return False
            if package in _LOOK_FOR_ARRAYS and hasattr(value, "__array__"):
                return False
            is_fixed = issubclass(value, BaseException) or is_value_class(value)
            is_bare = issubclass(value, tuple) and not self.is_users.has_methods(value)
            return is_fixed or is_bare or not self.is_users(value)
        if self._twins.is_local(value) or kind is object or issubclass(kind, BaseException):
            return True
        if package == "linfuse" and not issubclass(kind, types.ModuleType):
            return bool(getattr(value, "_joins_traces", False))
        is_function = is_routine(value) and not hasattr(value, "__wrapped__")
        if kind is types.BuiltinFunctionType and value.__module__ is None:
            return False
        return (is_function and package in _TRANSPARENT) or package == "typing"

    def items_of(self, items: tuple[Any, ...], name: str) -> Iterator[Any]:
        return (self.wrap(item, f"{name}[{k}]") for k, item in enumerate(tuple.__iter__(items)))

    def given(self, value: Any, name: str) -> Any:
        """For a static argument. The key of the cache has the contents of its arrays and lists."""
        return mapped(
            lambda x: (
                x if type(x) is list else self._borrowed(x) if is_array(x) else self.wrap(x, name)
            ),
            value,
        )

    def adopt(self, value: Any, is_borrowed: bool = False) -> Any:
        self._clocks.see(value)
        if is_array(value):
            is_borrowed = is_borrowed or type(value) is np.memmap
            seen = (array for each in self._whole.values() for array in each.arrays)
            is_borrowed = is_borrowed or any(np.may_share_memory(value, array) for array in seen)
            refusal = (
                "an array that a library, or a static argument, holds" if is_borrowed else None
            )
            return KnownArray(Owner(self, value, refusal=refusal))
        if id(value) in self._wrapped:
            return self._wrapped[id(value)][1]
        kind = type(value)
        if issubclass(kind, Proxy | StandIn | Tensor | Size) or is_value(value):
            return value
        if issubclass(kind, types.ModuleType) or (
            kind in (type, types.FunctionType) and self.is_users(value)
        ):
            return self.wrap(value, value.__name__)
        if not self.is_users(kind):
            self._note_unwatched(kind, is_made=True)
            return value
        self._made.add(id(value))
        return self.wrap(value, kind.__name__, is_local=True)

    def _note_unwatched(self, kind: type, is_made: bool = False) -> None:
        """For a class or an object that the function gets as it is, so that its calls go unseen."""
        package = package_of(kind)
        is_known = package in sys.stdlib_module_names or package == "linfuse"
        if is_installed(package) and not is_known and not is_value_class(kind):
            self.has_foreign_operators |= package != "numpy"
            self._clocks.see_unwatched(kind, is_made)

    # From the function to code that is not followed.

    def opened(self, value: Any, depth: int = 0, is_result: bool = False) -> Any:

        def plain(x: Any) -> Any:
            if not containers.is_container(x):
                return x
            items, target = containers.contents(handler_of(x)), target_of(x)
            make = getattr(type(target), "_make", None)  # A NamedTuple with methods.
            made = self.opened(make(items) if make else items, deeper(depth), is_result)
            if not is_result or not isinstance(target, dict) or type(target) is dict:
                return made
            if not handler_of(x).is_local:
                self.real(getattr(x, "__dict__", None))  # Its attributes are fixed in the result.
            return Subclass.of(target)(made.items())

        return mapped(plain, value)

    def real(self, value: Any) -> Any:
        return mapped(lambda x: self._clocks.see_given(self._real(x)), value)

    def _real(self, value: Any) -> Any:
        kind = type(value)
        if kind is slice:
            return slice(*map(self._real, (value.start, value.stop, value.step)))
        if kind is KnownArray:
            return value._as_static()
        if not issubclass(kind, Proxy):
            return plain_number(value)
        handler = handler_of(value)
        is_users = isinstance(handler, WatchedFunction) and self.is_users(handler.target)
        if is_users or isinstance(handler, WatchedJitted):
            return value  # A callback is followed.
        if not handler.is_local and not isinstance(handler, WatchedModule):
            self._watch_whole(handler.target, handler.name)
        return handler.target

    def as_key(self, value: Any) -> Any:
        return mapped(
            lambda x: target_of(x) if issubclass(type(x), Proxy) else self._real(x), value
        )

    def watch_methods(self, kind: Any) -> None:
        if isinstance(kind, type) and self.is_open and self.is_users(kind):
            if issubclass(kind, BaseException) or self.is_users.has_methods(kind):
                self._watch_whole(kind, kind.__name__)
                self._draws.watch_shared(f"a method of {kind.__name__}")

    def _watch_whole(self, target: Any, name: str) -> None:
        is_code = is_routine(target) or isinstance(target, type)
        is_fixed = is_stateless(package_of(target)) and not self.is_users.wraps(target)
        is_fixed = (is_code and is_fixed) or isinstance(target, np.ufunc)
        if (is_fixed and not is_vectorized(target)) or libraries.is_operator(target):
            return
        if self.is_open and id(target) not in self._whole:
            self._whole[id(target)] = new = Fingerprint(target, name, self.is_users)
            self._draws.watch(new.generators, name)
            self._clocks.see_unfollowed(new.reached.values())
            if new.is_blind:
                self.trace_each_call(f"{name} may change unseen")

    # From the function to outside.

    def stored(self, place: Place, *value: Any) -> tuple[Any, ...]:
        old = place.get()
        if value and self.hidden.real_of(value[0]) is old and old is not MISSING:
            return (old,)  # As after `self.total += x`.
        new: tuple[Any, ...] = self.published(value, place.name)
        if not value or not all(map(self._lasts, leaves(value))) or type(new[0]) in (list, dict):
            self.trace_each_call(f"the function {'sets' if value else 'deletes'} {place.name}")
        self._stored[place.identity] = Read(place, new[0] if new else MISSING)
        return new

    def _lasts(self, value: Any) -> bool:
        """Whether the next call would store the same: it is a value, or was outside before."""
        if issubclass(type(value), Proxy):
            return id(target_of(value)) not in self._made
        return is_value(value) or issubclass(type(value), Size | Tensor)

    def published(self, value: Any, name: str, may_be_traced: bool = False) -> Any:
        seen: set[int] = set()

        def real(x: Any) -> Any:
            if is_traced(x) and self.hidden.real_of(x) is MISSING:
                if may_be_traced:
                    return x
                message = (
                    f"a traced value cannot be stored in {name}, which outlives the call; return "
                    "it, or write it into an array that is there, as in self.mean[...] = new"
                )
                scope.refuse(TypeError(message))
            if type(x) is KnownArray:
                # In the next call it is another array, or has other values.
                self.trace_each_call(f"the function stores an array in {name}")
                return self.hidden.publish(x, name)
            if issubclass(type(x), Proxy) and handler_of(x).is_local and hasattr(x, "__dict__"):
                own, handler_of(x).is_local = vars(target_of(x)), False
                own.update(mapped(real, own))
            elif type(x) is types.SimpleNamespace and id(x) not in seen:
                seen.add(id(x))
                vars(x).update(mapped(real, vars(x)))
            return plain_number(target_of(x))

        return mapped(real, value)

    # The end.

    def finish(self) -> State:
        """Refuses what the function should not have done."""
        self._twins.check_rebindings()
        self._draws.check()
        if self._clocks.are_read(self.reads.values(), self._twins.codes(), self.has_times):
            self.trace_each_call(clocks.REASON)
        self.loans.check()
        self.hidden.finish()
        self.state.conditions += [*self.reads.values(), *self._stored.values()]
        self.state.conditions += self._whole.values()
        self.identities.finish()
        return self.state

    def close(self) -> None:
        """What the function has left behind then acts as the real thing."""
        self.is_open = False
        self.hidden.close()
        self._clocks.close()
        del self.tracer, self.hidden, self._twins
        self._wrapped.clear()
        self.loans.close()
