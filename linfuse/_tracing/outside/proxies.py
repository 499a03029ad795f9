"""An object that hands all that is done to it to a handler, and passes for its target."""

from __future__ import annotations

import dis
import functools
import sys
from collections.abc import Mapping, MutableSequence, Sequence
from typing import Any, Protocol

from linfuse.dialect.core.stand_ins import BINARY
from linfuse.dialect.support import callers

from .base import BaseWatcher

_OTHERS = """
    abs array array_function array_ufunc bool bytes call complex contains delattr delitem dir enter
    eq exit float format fspath ge getitem gt hash index instancecheck int invert iter le len lt ne
    neg next pos repr reversed round setattr setitem str subclasscheck
"""
_SPECIAL = [
    f"__{name}__"
    for name in (
        *_OTHERS.split(),
        *(prefix + name for name in (*BINARY, "divmod") for prefix in ("", "r", "i")),
    )
]
_HANDLER = "_linfuse_handler"


class Handler(Protocol):
    """Does the work of a proxy. objects.py has one for each kind of target."""

    watcher: BaseWatcher
    target: Any
    name: str
    is_local: bool
    proxy: Any

    def kind(self) -> Any: ...

    def attribute(self, name: str) -> Any: ...

    def inherited(self, after: type, name: str) -> Any: ...

    def special(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...

    def call_native(self, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...


class Proxy:
    def __getattribute__(self, name: str) -> Any:
        handler = handler_of(self)
        if name != "__class__":
            return handler.attribute(name)
        # `isinstance`, `match` and `super` ask too, and need the real class.
        frame = sys._getframe(1)
        step = dis.opname[frame.f_code.co_code[frame.f_lasti]]
        is_written = callers.is_users(frame) and step in ("LOAD_ATTR", "LOAD_METHOD")
        if is_written:
            return handler.kind()
        # PyTorch's C code would believe it, and crash.
        is_torch = hasattr(type(handler.target), "__torch_function__")
        return type(self if is_torch else handler.target)


def handler_of(proxy: Any) -> Handler:
    get = type.__getattribute__ if issubclass(type(proxy), type) else object.__getattribute__
    handler: Handler = get(proxy, _HANDLER)
    return handler


def target_of(value: Any) -> Any:
    """The real object, for a use that does not look into it."""
    return handler_of(value).target if issubclass(type(value), Proxy) else value


def _forwarded(name: str) -> Any:
    def method(self: Proxy, /, *args: Any, **kwargs: Any) -> Any:
        return handler_of(self).special(name, args, kwargs)

    return method


def _joined(self: Any, other: Any) -> Any:
    """`other + self` for a list or a tuple, whose own `+` takes no proxy."""
    frame = sys._getframe(1)
    steps = (x for x in dis.get_instructions(frame.f_code) if x.offset == frame.f_lasti)
    if isinstance(other, list) and any(step.argrepr == "+=" for step in steps):
        return NotImplemented  # Python then extends it in place.
    return other + self[:]


@functools.lru_cache(256)
def _proxy_class(
    methods: tuple[tuple[str, bool], ...], pattern: Any, is_class: bool, is_joined: bool
) -> Any:
    names: dict[str, Any] = {"__radd__": _joined} if is_joined else {}
    names |= {name: _forwarded(name) if is_defined else None for name, is_defined in methods}
    # That of a class is a class itself, as `match` requires.
    kind = type("Proxy", (Proxy, type) if is_class else (Proxy,), names)
    return kind if pattern is None else pattern.register(kind)


def new_proxy(handler: Handler) -> Any:
    """It has just the special methods of its target, so `callable` and the like tell the truth."""
    kind = type(handler.target)
    names = {name: value for base in reversed(kind.__mro__) for name, value in vars(base).items()}
    methods = [(name, names[name] is not None) for name in _SPECIAL if name in names]
    if is_class := issubclass(kind, type):
        methods.append(("__getitem__", True))  # For `__class_getitem__`.
    pattern = next((x for x in (MutableSequence, Sequence, Mapping) if issubclass(kind, x)), None)
    made = _proxy_class(tuple(methods), pattern, is_class, issubclass(kind, list | tuple))
    if is_class:
        return type.__new__(made, handler.target.__name__, (), {_HANDLER: handler})
    proxy = object.__new__(made)
    object.__setattr__(proxy, _HANDLER, handler)
    return proxy
