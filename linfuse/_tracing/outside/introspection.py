"""The builtins that would see through a proxy or a traced value, as a twin has them."""

from __future__ import annotations

import builtins
import functools
import sys
from collections.abc import Callable
from typing import Any

from linfuse._tracing.labelled.base import Labelled
from linfuse.dialect.core.sizes import Size
from linfuse.dialect.core.stand_ins import StandIn
from linfuse.dialect.core.tensor import Tensor

from . import clocks
from .base import BaseWatcher
from .clock_words import NOW
from .proxies import Proxy, handler_of, target_of


def _stands_in(value: Any) -> bool:
    return issubclass(type(value), Tensor | Size | StandIn)


def python_type(value: Any) -> type:
    """The type that `value` would have without jit."""
    return value._python_type() if _stands_in(value) else type(target_of(value))


def _classes(kinds: Any) -> Any:
    return tuple(map(_classes, kinds)) if type(kinds) is tuple else target_of(kinds)


def _isinstance(value: Any, kinds: Any, /) -> bool:
    kinds = _classes(kinds)
    if not _stands_in(value):
        return isinstance(target_of(value), kinds)
    names_tensor = kinds is Tensor or Tensor in getattr(kinds, "__args__", _several(kinds))
    return issubclass(python_type(value), kinds) or (names_tensor and isinstance(value, Tensor))


def _several(kinds: Any) -> tuple[Any, ...]:
    return kinds if type(kinds) is tuple else ()


def _issubclass(kind: Any, kinds: Any, /) -> bool:
    return issubclass(target_of(kind), _classes(kinds))


def _hasattr(value: Any, name: str, /) -> bool:
    """A traced number has the attributes of an array, and a traced frame lacks most of its own."""
    if issubclass(type(value), Labelled):
        return bool(value._has(name))
    is_traced = issubclass(type(value), Tensor | Size)
    return hasattr(python_type(value) if is_traced else value, name)


def _getattr(watcher: BaseWatcher, value: Any, name: str, /, *default: Any) -> Any:
    if name in NOW and clocks.can_tell(value):
        watcher.trace_each_call(clocks.REASON)
    if default and issubclass(type(value), Tensor | Size | Labelled):
        return getattr(value, name) if _hasattr(value, name) else default[0]
    return getattr(value, name, *default)


def _build_class(watcher: BaseWatcher, body: Any, name: str, *bases: Any, **options: Any) -> Any:
    for base in map(target_of, bases):
        watcher.watch_methods(base)
    options = {key: target_of(value) for key, value in options.items()}
    return builtins.__build_class__(body, name, *map(target_of, bases), **options)


class _Super:
    def __init__(self, after: type, instance: Proxy) -> None:
        self._find = functools.partial(handler_of(instance).inherited, after)

    def __getattribute__(self, name: str) -> Any:
        return object.__getattribute__(self, "_find")(name)


def _super(*given: Any) -> Any:
    if not given:  # As Python finds them.
        frame = sys._getframe(1)
        given = tuple(frame.f_locals[name] for name in ("__class__", frame.f_code.co_varnames[0]))
    after, *instance = target_of(given[0]), *given[1:]
    is_watched = instance and issubclass(type(instance[0]), Proxy)
    return _Super(after, *instance) if is_watched else super(after, *instance)


def replacements(watcher: BaseWatcher) -> dict[str, Callable[..., Any]]:
    def imported(name: str, known: Any = None, *others: Any) -> Any:
        module = __import__(name, getattr(known, "real", known), *others)
        return watcher.wrap(module, module.__name__)

    return {
        "__build_class__": functools.partial(_build_class, watcher),
        "__import__": imported,
        "getattr": functools.partial(_getattr, watcher),
        "hasattr": _hasattr,
        "id": lambda value: id(target_of(value)),
        "isinstance": _isinstance,
        "issubclass": _issubclass,
        "super": _super,
        "type": watcher.wrap(type, "type"),
    }
