"""Changes that a function makes to the lists and dicts among its arguments, as in `row["z"] = z`.

It is traced with copies of those. What it has changed in a copy is done to the caller's own after
each call, and the arrays that it has put there are further results of the code.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from linfuse._support.trees import Subclass, base_of, deeper

Path = tuple[Any, ...]
"""Leads to a part of the arguments: a position or a keyword, and then subscripts."""


class Made(NamedTuple):
    """What one call has."""

    arguments: dict[Any, Any]
    inputs: Sequence[Any]
    """The leaves of those, and then the arrays from outside."""
    results: Sequence[Any]
    containers: dict[int, Any]
    """Those that were built for it so far, so that one which is stored twice is built once."""


Maker = Callable[[Made], Any]


class Edit(NamedTuple):
    path: Path
    contents: Maker


def _at(path: Path, arguments: dict[Any, Any]) -> Any:
    part = arguments
    for key in path:
        part = part[key]
    return part


def _entries(value: Any) -> list[tuple[Any, Any]]:
    return list(base_of(type(value)).items(value) if isinstance(value, dict) else enumerate(value))


class Containers:
    """Remembers the traced `arguments` as they were before the function ran."""

    def __init__(self, arguments: dict[Any, Any]) -> None:
        self._paths: dict[int, tuple[Any, Path]] = {}
        self._before: list[tuple[Any, Path, list[tuple[Any, Any]]]] = []
        waiting: list[tuple[Path, Any]] = [((place,), value) for place, value in arguments.items()]
        for path, value in waiting:
            if not isinstance(value, bool | None):
                self._paths[id(value)] = value, path
            if isinstance(value, tuple | list | dict):
                self._before.append((value, path, _entries(value)))
                waiting += [((*path, key), item) for key, item in self._before[-1][2]]

    def kinds(self) -> set[type]:
        return {type(value) for value, _ in self._paths.values()}

    def changed(self) -> Iterator[tuple[Any, Path]]:
        for container, path, before in self._before:
            now = _entries(container)
            pairs = zip(now, before, strict=False)
            if len(now) != len(before) or any(a[0] != b[0] or a[1] is not b[1] for a, b in pairs):
                yield container, path

    def edits(self, leaf: Callable[[Any, str], Maker], returned: Any) -> tuple[list[Edit], Maker]:
        """With them comes the result, in which an object may be one that the arguments hold."""

        def made(value: Any, name: str, depth: int) -> Maker:
            if id(value) in self._paths:
                path = self._paths[id(value)][1]
                return lambda call: _at(path, call.arguments)
            if not issubclass(type(value), tuple | list | dict):  # A proxy only passes for one.
                return leaf(value, name)
            build, key = rebuilt(value, name, deeper(depth)), id(value)
            return lambda call: call.containers.setdefault(key, build(call))

        def rebuilt(container: Any, name: str, depth: int) -> Maker:
            keys = [key for key, _ in _entries(container)]
            items = [made(x, f"{name}[{key!r}]", depth) for key, x in _entries(container)]
            if isinstance(container, dict):
                mapping = Subclass.of(container)
                return lambda call: mapping(zip(keys, [x(call) for x in items], strict=True))
            kind = getattr(container, "_make", list if isinstance(container, list) else tuple)
            return lambda call: kind([x(call) for x in items])

        edits = [Edit(path, rebuilt(edited, "an argument", 0)) for edited, path in self.changed()]
        return edits, made(returned, "the result", 0)


def as_result(number: int, kind: type) -> Maker:
    """For a result of the code that the function has as a value of that type."""
    if issubclass(kind, np.generic | int | float):
        return lambda call: kind(np.asarray(call.results[number])[()])
    return lambda call: call.results[number]


def require_unshared(
    edits: Sequence[Edit], arguments: dict[Any, Any], outside: Iterable[Any]
) -> None:
    """The function has edited a copy, so a read under another name would miss the edit."""
    seen = Counter({id(holder) for holder in outside})
    waiting = list(arguments.values())
    for value in waiting:
        seen[id(value)] += 1
        if isinstance(value, tuple | list | dict) and seen[id(value)] <= 2:
            waiting += [item for _, item in _entries(value)]
    for edit in edits:
        if seen[id(container := _at(edit.path, arguments))] > 1:
            raise ValueError(
                f"the function changes a {type(container).__name__} among its arguments, and has "
                "it under another name too; pass it once, and use only that name"
            )


def apply(edits: Sequence[Edit], result: Maker, call: Made) -> Any:
    returned = result(call)  # The paths hold only until the first edit.
    changes = [(_at(edit.path, call.arguments), edit.contents(call)) for edit in edits]
    for container, contents in changes:
        if isinstance(container, list):
            container[:] = contents
            continue
        base = base_of(type(container))
        if len(container) > len(contents) or not all(map(operator.eq, container, contents)):
            base.clear(container)
        for key, item in _entries(contents):
            base.__setitem__(container, key, item)
    return returned
