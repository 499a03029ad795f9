"""Reads JSON that may be malformed. Whatever is not as wanted is a ValueError."""

import reprlib
from collections.abc import Sequence
from typing import Any, TypeVar

T = TypeVar("T")


def malformed(name: str, wanted: str, value: Any) -> ValueError:
    return ValueError(
        f"its description is malformed: {name} must be {wanted}, got {reprlib.repr(value)}"
    )


def typed(value: Any, kind: type[T], name: str) -> T:
    if type(value) is not kind:
        raise malformed(name, f"of the type {kind.__name__}", value)
    return value


def field(record: Any, key: str, kind: type[T]) -> T:
    return typed(typed(record, dict, f"what holds {key}").get(key), kind, key)


def optional(record: Any, key: str, kind: type[T]) -> T | None:
    is_null = typed(record, dict, f"what holds {key}").get(key) is None
    return None if is_null else field(record, key, kind)


def below(value: Any, stop: int, name: str) -> int:
    if type(value) is not int or not 0 <= value < stop:
        raise malformed(name, f"a number from 0 and below {stop}", value)
    return value


def item(items: Sequence[T], position: Any, name: str) -> T:
    return items[below(position, len(items), name)]
