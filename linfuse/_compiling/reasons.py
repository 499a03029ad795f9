"""Says why a function is compiled again, for LINFUSE_DEBUG."""

import reprlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linfuse._support.numbers import Packed
from linfuse._support.settings import debug_level
from linfuse._support.trees import Structure, Subclass, static_key
from linfuse.dialect.support import guards
from linfuse.runtime.inputs.arrays import Array, permuted_order, unit_strides


@dataclass(frozen=True)
class Fact:
    """Something that compiled code is specialized on. It completes "x is ..."."""

    key: Hashable
    text: str = field(compare=False)
    carries_sizes: bool = False


def static(value: Any) -> Fact:
    text = f"some {type(value).__name__}"
    # A user's `__repr__` may be slow, or call the very function that is being compiled.
    if value is None or type(value) in (bool, int, float, str) or debug_level():
        with suppress(Exception):  # As for an int of too many digits. It must not end the call.
            text = " ".join(reprlib.repr(value).split())
    return Fact(static_key(value), text)


def container(structure: Structure) -> Fact:
    return Fact(structure, "an array" if structure is None else _outline(structure))


def _outline(structure: Structure) -> str:
    if structure is None:
        return "array"
    kind, keys, children = structure
    if kind is bool or kind is Packed:
        return str(keys) if kind is bool else "a long list"
    items = list(map(_outline, children))
    if keys is not None:
        items = [f"{static(key).text}: {item}" for key, item in zip(keys, items, strict=True)]
    name = (kind.kind if isinstance(kind, Subclass) else kind).__name__
    return "None" if kind is type(None) else f"{name}({', '.join(items)})"


def _of_array(array: Array, value: Any) -> list[Fact]:
    is_number = isinstance(value, int | float) and not isinstance(value, np.generic)
    kind = f"a Python {type(array.item()).__name__}" if is_number else str(array.dtype)
    ones, units = tuple(size == 1 for size in array.shape), unit_strides(array)
    layout = "C-contiguous" if units is None else f"strided by {array.strides} bytes"
    return [
        Fact((array.dtype, is_number), kind),
        Fact(ones, f"of shape {array.shape}"),
        Fact((units, permuted_order(array)), layout),
    ]


class Facts:
    """What one call was like. `given` has a fact for each argument, by its name."""

    def __init__(
        self,
        target: str,
        given: dict[str, Fact],
        names: Sequence[str],
        arrays: Sequence[Array],
        values: Sequence[Any],
    ) -> None:
        self._given, self.names = {"the target": static(target)} | given, list(names)
        self._arrays = dict(zip(names, map(_of_array, arrays, values), strict=False))

    def changes_since(self, old: "Facts") -> list[str]:
        absent = Fact(object(), "not given")
        pairs = [
            (name, self._given.get(name, absent), old._given.get(name, absent))
            for name in self._given | old._given
        ]
        for name, facts in self._arrays.items():
            pairs += [(name, *both) for both in zip(facts, old._arrays.get(name, ()), strict=False)]
        return [
            f"{name} is {now.text}, and was {was.text}" for name, now, was in pairs if now != was
        ]

    def named(self, guard: guards.Guard, hidden: Sequence[str]) -> str:
        """A guard as text. `hidden` are the names of the inputs that are read from outside."""
        sizes = [name for name, fact in self._given.items() if fact.carries_sizes]
        return guards.text(guard, [*self.names, *hidden], sizes)


def reason(new: Facts, earlier: Iterable[tuple[Facts, Callable[[], str | None]]]) -> str:
    """How a call differs from the nearest of the `earlier` ones. Each comes with a function that
    says which of its guards, or what outside it, no longer holds."""

    def differences(old: Facts, broken: Callable[[], str | None]) -> tuple[int, list[str]]:
        if changes := new.changes_since(old):
            return 1 + len(changes), changes
        return (0, [why]) if (why := broken()) else (1, ["the arguments are passed in another way"])

    found = [differences(*each) for each in earlier]
    return "; ".join(min(found, key=lambda each: each[0])[1]) if found else ""
