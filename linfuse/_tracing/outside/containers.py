"""The methods of dicts, lists and tuples from outside, which note only what they read."""

from __future__ import annotations

import collections
import operator
from typing import Any

from .kinds import is_value
from .proxies import Handler, Proxy, handler_of
from .state import MISSING, Place, Way

_KNOWN = (dict, list, tuple, collections.OrderedDict, collections.defaultdict)

_LOGGING = ("append", "extend", "__iadd__", "__init__")
"""Changes that happen only when the function is traced, as `print` does."""
_CHANGES = (
    *_LOGGING,
    *"__ior__ clear update".split(),
    *"__delitem__ __imul__ __setitem__ insert move_to_end pop popitem remove".split(),
    *"reverse setdefault sort".split(),
)


def is_known(kind: type) -> bool:
    return kind in _KNOWN


def call_unbound(method: Any, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
    """As in `object.__setattr__(self, name, value)`."""
    if issubclass(type(instance), Proxy):
        return handler_of(instance).call_native(method, args, kwargs)
    return method(instance, *args, **kwargs)


def call(watched: Handler, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    target, name, watcher = watched.target, method.__name__, watched.watcher
    if watched.is_local:
        result = method(target, *args, **kwargs)
        return watched.proxy if result is target else result
    if name == "__len__":
        return _length(watched)
    if isinstance(target, dict) and name in ("__getitem__", "get", "__contains__", "setdefault"):
        return _by_key(watched, name, watcher.as_key(args[0]), *args[1:])
    if isinstance(target, dict) and name == "__setitem__":
        key = watcher.as_key(args[0])
        return method(target, key, *watcher.stored(_entry(watched, key), args[1]))
    if isinstance(target, list) and name in ("__getitem__", "__setitem__"):
        if not isinstance(args[0], slice):
            place = _item(watched, range(_length(watched))[args[0]])
            if name == "__getitem__":
                return watcher.read(place)
            return method(target, place.key, *watcher.stored(place, args[1]))
    if name in _CHANGES:
        return _change(watched, method, args, kwargs)
    if isinstance(target, dict) and name == "__iter__":
        return iter([watcher.wrap(key, f"a key of {watched.name}") for key in _keys(watched)])
    copy = contents(watched)
    others = [contents(handler_of(x)) if is_container(x) else x for x in args]
    if name in ("__add__", "__mul__"):  # An array on the right has its say.
        return getattr(operator, name)(copy, *others)
    return getattr(copy, name)(*others, **kwargs)


def is_container(value: Any) -> bool:
    """Whether it is a proxy of one whose items are as Python's own class gives them."""
    if not issubclass(type(value), Proxy):
        return False
    kind: Any = type(handler_of(value).target)
    methods = (getattr(kind, name, None) for name in ("__getitem__", "__iter__"))
    return all(getattr(method, "__objclass__", None) in _KNOWN for method in methods)


def contents(watched: Handler) -> Any:
    """A plain dict, list or tuple of the items as the function is to see them."""
    target, watcher = watched.target, watched.watcher
    if watched.is_local:
        return next(kind for kind in _KNOWN if isinstance(target, kind))(target)
    if isinstance(target, tuple):
        return tuple(watcher.items_of(target, watched.name))
    if isinstance(target, list):
        return [watcher.read(_item(watched, k)) for k in range(_length(watched))]
    return {
        watcher.wrap(key, f"a key of {watched.name}"): watcher.read(_entry(watched, key))
        for key in _keys(watched)
    }


def _entry(watched: Handler, key: Any) -> Place:
    shown = f"{key!r:.40}" if is_value(key) else "..."
    return Place(Way.ENTRY, watched.target, key, f"{watched.name}[{shown}]")


def _item(watched: Handler, position: int) -> Place:
    return Place(Way.ITEM, watched.target, position, f"{watched.name}[{position}]")


def _length(watched: Handler) -> int:
    length: int = watched.watcher.note(
        Place(Way.LENGTH, watched.target, None, f"len({watched.name})")
    )
    return length


def _keys(watched: Handler) -> tuple[Any, ...]:
    place = Place(Way.KEYS, watched.target, None, f"the keys of {watched.name}")
    keys: tuple[Any, ...] = watched.watcher.note(place)
    return keys


def _by_key(watched: Handler, name: str, key: Any, default: Any = None) -> Any:
    value = watched.watcher.read(_entry(watched, key))
    if name == "__contains__":
        return value is not MISSING
    if value is not MISSING:
        return value
    if name == "get":
        return default
    if name == "__getitem__" and not hasattr(watched.target, "__missing__"):
        raise KeyError(key)
    if name == "__getitem__":
        factory = getattr(watched.proxy, "default_factory", None)
        if factory is None:
            return watched.proxy.__missing__(key)
        default = factory()
    watched.proxy[key] = default
    return watched.proxy[key]


def _change(watched: Handler, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """It happens now. Should the function read the container, each call has to be traced."""
    watcher, name = watched.watcher, method.__name__
    if name not in _LOGGING:
        watcher.trace_each_call(f"the function calls {watched.name}.{name}")
    is_list = isinstance(watched.target, list)
    given, named = watcher.published((args, kwargs), watched.name, may_be_traced=is_list)
    result = method(watched.target, *given, **named)
    watcher.changed(watched.target, watched.name)
    return watcher.wrap(result, f"{watched.name}.{name}()")
