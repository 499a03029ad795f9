"""What a proxy does: Python's own lookup of attributes, with each step noted."""

from __future__ import annotations

import functools
import gc
import inspect
import types
from collections.abc import Iterable
from typing import Any

from . import containers, libraries
from .base import BaseWatcher
from .introspection import python_type
from .kinds import package_of
from .proxies import new_proxy, target_of
from .state import MISSING, Place, Way
from .twins import rebinding

_HEAP_TYPE = 1 << 9

_BY_IDENTITY = ("__eq__", "__ne__", "__hash__", "__init__", "__init_subclass__")
"""What `object` does without a look at the contents."""


class Watched:
    """An object from outside, or with `is_local`, one whose attributes need no watching."""

    def __init__(self, watcher: BaseWatcher, target: Any, name: str, is_local: bool) -> None:
        self.watcher, self.target, self.name, self.is_local = watcher, target, name, is_local
        self.proxy = new_proxy(self)

    def kind(self) -> Any:
        return self.watcher.wrap(type(self.target), type(self.target).__name__)

    def read(self, way: Way, holder: Any, key: Any, name: str) -> Any:
        """What the target holds in some place, as the function is to see it."""
        place = Place(way, holder, key, name)
        if not self.is_local:
            return self.watcher.read(place)
        value = self.watcher.adopt(old := place.get())
        if value is not old and way is Way.ENTRY:  # A stand-in has to stay the same one.
            dict.__setitem__(holder, key, value)
        return value

    def _in_classes(self, classes: Iterable[type], name: str) -> tuple[Any, Place | None]:
        """The first of that name, unbound, and the place that is to be watched for it."""
        for kind in classes:
            # A class shows its dict only through a proxy, which the dispatcher cannot read.
            [names] = gc.get_referents(vars(kind))
            place = Place(Way.ENTRY, names, name, f"{kind.__name__}.{name}")
            is_fixed = not self.watcher.is_users(kind)
            if name in names:
                return names[name], None if is_fixed and callable(names[name]) else place
            if not is_fixed and not name.startswith("__"):
                self.watcher.read(place)
        return MISSING, None

    def attribute(self, name: str) -> Any:
        if not self.watcher.is_open:
            return getattr(self.target, name)
        custom, _ = self._in_classes(type(self.target).__mro__, "__getattribute__")
        try:
            if isinstance(custom, types.FunctionType):
                return self._call_special("__getattribute__", (name,), {})
            return self.look_up(name)
        except AttributeError:
            if not hasattr(type(self.target), "__getattr__"):
                raise
        return self._call_special("__getattr__", (name,), {})

    def look_up(self, name: str) -> Any:
        """As `object.__getattribute__`."""
        target, title = self.target, f"{self.name}.{name}"
        if name == "__dict__" and self._own_dict() is not None:
            return vars(target) if self.is_local else self.read(Way.FIELD, target, name, title)
        found = _in_class(type(target), name)
        if not inspect.isdatadescriptor(found) and (own := self._own_dict()) is not None:
            if (value := self.read(Way.ENTRY, own, name, title)) is not MISSING:
                return value
        found, place = self._in_classes(type(target).__mro__, name)
        if found is not MISSING:
            return self._bound(found, place, name)
        if _has_lookup_in_c(type(target)):
            return libraries.call(self.watcher, getattr, title, (self.proxy, name), {})
        raise AttributeError(f"{type(target).__name__!r} object has no attribute {name!r}")

    def _own_dict(self) -> dict[str, Any] | None:
        try:
            own = object.__getattribute__(self.target, "__dict__")
        except AttributeError:
            return None
        if not self.is_local and not isinstance(
            type(self.target).__getattribute__, types.FunctionType
        ):
            self.watcher.note(Place(Way.FIELD, self.target, "__dict__", f"vars({self.name})"))
            if self.watcher.is_users(type(self.target)):
                self.watcher.note(Place(Way.FIELD, self.target, "__class__", f"type({self.name})"))
        return own if isinstance(own, dict) else None

    def inherited(self, after: type, name: str) -> Any:
        """As `super(after, target)` has it."""
        classes = type(self.target).__mro__
        found, place = self._in_classes(classes[classes.index(after) + 1 :], name)
        if found is MISSING:
            raise AttributeError(f"'super' object has no attribute {name!r}")
        return self._bound(found, place, name)

    def _bound(self, found: Any, place: Place | None, name: str) -> Any:
        """What a class's attribute gives for the target."""
        watcher, title = self.watcher, f"{self.name}.{name}"
        if not hasattr(type(found), "__get__"):
            return watcher.wrap(found, title) if place is None else watcher.read(place)
        if place is not None and watcher.is_users(type(self.target)):
            watcher.note(place)
        if isinstance(found, types.MemberDescriptorType):
            if (value := self.read(Way.FIELD, self.target, name, title)) is MISSING:
                raise AttributeError(f"{type(self.target).__name__!r} has no attribute {name!r}")
            return value
        if isinstance(found, types.WrapperDescriptorType | types.MethodDescriptorType):
            return lambda *args, **kwargs: self.call_native(found, args, kwargs)
        if isinstance(found, staticmethod):
            return watcher.wrap(found.__func__, title)
        if isinstance(found, classmethod):
            return types.MethodType(watcher.wrap(found.__func__, title), self.kind())
        if isinstance(found, property) and found.fget is not None:
            return watcher.wrap(found.fget, title)(self.proxy)
        if isinstance(found, functools.cached_property) and watcher.is_users(found.func):
            self.store(name, watcher.wrap(found.func, title)(self.proxy))
            return self.look_up(name)
        if isinstance(found, functools.singledispatchmethod):
            choose = found.dispatcher.dispatch
            return lambda first, /, *args, **kwargs: self._bound(
                choose(python_type(first)), None, name
            )(first, *args, **kwargs)
        if isinstance(type(found).__get__, types.FunctionType) and watcher.is_users(type(found)):
            return watcher.wrap(found, title).__get__(self.proxy, self.kind())
        if callable(found):
            return types.MethodType(watcher.wrap(found, title), self.proxy)
        if isinstance(self.target, tuple) and name in getattr(self.target, "_fields", ()):
            return self.proxy[type(self.target)._fields.index(name)]  # type: ignore[attr-defined]
        return libraries.call(watcher, found.__get__, title, (self.proxy, type(self.target)), {})

    def special(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A method that Python looks for in the class, such as `__call__`."""
        if not self.watcher.is_open:
            return getattr(type(self.target), name)(self.target, *args, **kwargs)
        if name == "__next__" and not self.is_local:
            self.watcher.trace_each_call(f"{self.name} is an iterator")
        return self._call_special(name, args, kwargs)

    def _call_special(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        found, place = self._in_classes(type(self.target).__mro__, name)
        if not self.watcher.is_users(found) and not isinstance(self.target, dict | list | tuple):
            if (result := libraries.special(self, name, args, kwargs)) is not MISSING:
                return result
        return self._bound(found, place, name)(*args, **kwargs)

    def call_native(self, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A method that is written in C."""
        owner, name = method.__objclass__, method.__name__
        if name == "__getattribute__":
            return self.look_up(*args)
        if name in ("__setattr__", "__delattr__"):
            return self.store(*args)
        if owner is object and name in _BY_IDENTITY:
            return method(self.target, *map(target_of, args), **kwargs)
        if containers.is_known(owner):
            return containers.call(self, method, args, kwargs)
        title = f"{self.name}.{name}"
        return libraries.call(self.watcher, method, title, (self.proxy, *args), kwargs)

    def store(self, name: str, *value: Any) -> None:
        """As `object.__setattr__`, or without a value, `object.__delattr__`."""
        target, title = self.target, f"{self.name}.{name}"
        found = _in_class(type(target), name)
        if value and isinstance(found, property) and found.fset is not None:
            self.watcher.wrap(found.fset, title)(self.proxy, *value)
        elif value and self.watcher.is_users(type(found)) and hasattr(found, "__set__"):
            self.watcher.wrap(found, title).__set__(self.proxy, *value)
        else:
            own = None if inspect.isdatadescriptor(found) else self._own_dict()
            place = Place(Way.FIELD, target, name, title)
            place = place if own is None else Place(Way.ENTRY, own, name, title)
            if not self.is_local:
                value = self.watcher.stored(place, *value)
            base = next(x for x in type(target).__mro__ if not x.__flags__ & _HEAP_TYPE)
            getattr(base, "__setattr__" if value else "__delattr__")(target, name, *value)


def _in_class(kind: type, name: str) -> Any:
    """As an instance finds it, which does not see the class's own `__name__`."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


def _has_lookup_in_c(kind: type) -> bool:
    """As a `threading.local` and a weak proxy have."""
    owner = getattr(kind.__getattribute__, "__objclass__", object)
    return owner.__module__ not in ("builtins", "types", "collections")


class WatchedFunction(Watched):
    def _call_special(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name == "__call__":
            return self.watcher.run(self.target, self.name, args, kwargs)
        return super()._call_special(name, args, kwargs)

    def look_up(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__call__", "__wrapped__"):
            return getattr(self.target, name)
        if isinstance(self.target, types.FunctionType):
            return super().look_up(name)
        return self.watcher.wrap(getattr(self.target, name), f"{self.name}.{name}")


class WatchedJitted(Watched):
    """A call joins the trace. Users may keep attributes on it, as on any function."""

    def _call_special(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name == "__call__":
            return self.target(*args, **kwargs)
        return super()._call_special(name, args, kwargs)

    def look_up(self, name: str) -> Any:
        is_for_wraps = name in ("__annotations__", "__dict__")
        return getattr(self.target, name) if is_for_wraps else super().look_up(name)


class WatchedModule(Watched):
    def look_up(self, name: str) -> Any:
        title, names = f"{self.name}.{name}", vars(self.target)
        try:
            value = getattr(self.target, name)  # That may load it.
        except AttributeError:
            self.watcher.note(Place(Way.ENTRY, names, name, title))
            raise
        package = package_of(self.target)
        is_fixed = package == "numpy" or (package == "linfuse" and not libraries.is_added(value))
        if is_fixed or name not in names:
            return self.watcher.wrap(value, title, is_local=is_fixed)
        return self.watcher.read(Place(Way.ENTRY, names, name, title))

    def store(self, name: str, *value: Any) -> None:
        if not value or value[0] is not self.look_up(name):
            raise TypeError(rebinding(f"the global {self.name}.{name}"))


class WatchedClass(Watched):
    def look_up(self, name: str) -> Any:
        return self._of_class(self.target.__mro__, name)

    def inherited(self, after: type, name: str) -> Any:
        classes = self.target.__mro__
        return self._of_class(classes[classes.index(after) + 1 :], name)

    def _of_class(self, classes: Iterable[type], name: str) -> Any:
        watcher, title = self.watcher, f"{self.name}.{name}"
        found, place = self._in_classes(classes, name)
        if found is MISSING or inspect.isdatadescriptor(vars(type).get(name)):
            return watcher.wrap(getattr(self.target, name), title)
        if isinstance(found, types.WrapperDescriptorType | types.MethodDescriptorType):
            return functools.partial(containers.call_unbound, found)
        if not isinstance(found, staticmethod | classmethod):
            return watcher.wrap(found, title) if place is None else watcher.read(place)
        if place is not None:
            watcher.note(place)
        function = watcher.wrap(found.__func__, title)
        return (
            function if isinstance(found, staticmethod) else types.MethodType(function, self.proxy)
        )

    def _call_special(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name == "__call__":
            return self._instance(args, kwargs)
        if name == "__setattr__" or name == "__delattr__":
            [names] = gc.get_referents(vars(self.target))
            place = Place(Way.ENTRY, names, args[0], f"{self.name}.{args[0]}")
            args = (args[0], *self.watcher.stored(place, *args[1:]))
        if name == "__getitem__":
            return self.watcher.wrap(self.target[target_of(args[0])], self.name)
        if name == "__instancecheck__":
            return issubclass(python_type(args[0]), self.target)
        return getattr(type(self.target), name)(self.target, *map(target_of, args))

    def _instance(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        kind, watcher = self.target, self.watcher
        if kind is type and len(args) == 1:
            return watcher.wrap(python_type(args[0]), f"type({self.name})")
        if watcher.is_users(type(kind).__call__):  # It may hand out one object again and again.
            return libraries.remembered(watcher, kind, self.name, args, kwargs)
        if not watcher.is_users(kind) or type(kind).__call__ is not type.__call__:
            return libraries.call(watcher, kind, self.name, args, kwargs)
        if watcher.is_users(kind.__new__):
            made = watcher.adopt(self.look_up("__new__")(self.proxy, *args, **kwargs))
        else:
            made = watcher.adopt(kind.__new__(kind, *args, **kwargs))
        if isinstance(made, kind) and kind.__init__ is not object.__init__:
            made.__init__(*args, **kwargs)
        return made
