"""Walks the arguments of a call, through the plain tuples, lists and dicts among them."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

MAX_DEPTH = 70
"""Above the rank that an array can have. What lies deeper is left as it is."""

_ATOMS = {int, float, bool, str}


def _items(value: Any) -> list[Any] | None:
    kind = type(value)
    if kind is list or (issubclass(kind, tuple) and hasattr(kind, "_make")) or kind is tuple:
        return None if set(map(type, value)) <= _ATOMS else list(value)
    return list(value.values()) if kind is dict else None


def leaves(value: Any) -> Iterator[Any]:
    waiting, seen = [value], set()
    while waiting:
        if (items := _items(value := waiting.pop())) is None:
            yield value
        elif id(value) not in seen:
            seen.add(id(value))
            waiting += reversed(items)


def mapped(function: Callable[[Any], Any], value: Any, around: tuple[int, ...] = ()) -> Any:
    """A container in which nothing changes stays the same object."""
    if (items := _items(value)) is None:
        return function(value)
    if id(value) in around or len(around) > MAX_DEPTH:
        return value
    new = [mapped(function, item, (*around, id(value))) for item in items]
    if all(map(operator.is_, new, items)):
        return value
    if type(value) is dict:
        return dict(zip(value, new, strict=True))
    return getattr(type(value), "_make", type(value))(new)
