"""The conditions on outside state under which a trace stays valid."""

import enum
import reprlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from linfuse._support.trees import static_key
from linfuse.dialect.support import scope
from linfuse.runtime.dispatch.patterns import Pattern, UnmatchableError
from linfuse.runtime.inputs.arrays import Array, layout_key, pinned

from .fingerprints import Fingerprint
from .kinds import is_constant, is_value, read_only_chain

MISSING: Any = NotImplemented
"""What is in a place that holds nothing, as the dispatcher has it."""

MAX_COMPARED_BYTES = 1 << 16
"""The dispatcher keeps the GIL while it compares contents, so it leaves more to Python."""


class Way(enum.Enum):
    """How a value is had from what holds it. Only a call runs Python code of the holder's."""

    ENTRY = enum.auto()  # of a dict
    ITEM = enum.auto()  # of a list
    FIELD = enum.auto()  # a slot, a cell's contents, a function's code
    ITSELF = enum.auto()  # what a tuple holds, which cannot be replaced
    LENGTH = enum.auto()
    KEYS = enum.auto()
    CALL = enum.auto()  # of a function behind a cache, with its arguments bound


class Place(NamedTuple):
    way: Way
    holder: Any
    key: Any
    name: str
    """As the user would write it."""

    @property
    def identity(self) -> Hashable:
        return self.way, id(self.holder), self.key

    def get(self) -> Any:
        way, holder, key, _ = self
        if way is Way.ENTRY:
            return dict.get(holder, key, MISSING)
        if way is Way.ITSELF:
            return holder
        if way is Way.CALL:
            with scope.entered(None):
                return holder()
        if way is Way.KEYS:
            return tuple(holder)
        if way is Way.LENGTH:
            return len(holder)
        try:
            return list.__getitem__(holder, key) if way is Way.ITEM else getattr(holder, key)
        except (IndexError, AttributeError, ValueError):  # An empty cell gives the last.
            return MISSING

    def describe(self, pattern: Pattern) -> None:
        """What it holds must be described next."""
        if self.way is Way.ENTRY and type(self.key) in (str, int, bool, float, bytes):
            pattern.entry(self.holder, self.key)
        elif self.way is Way.ITEM:
            pattern.item(self.holder, self.key)
        elif self.way is Way.FIELD:
            pattern.field(self.holder, self.key)
        elif self.way is Way.ITSELF:
            pattern.object(self.holder)
        else:
            raise UnmatchableError


def _is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(_is_same, a, b))
    return is_value(a) and static_key(a) == static_key(b)


def _shown(value: Any) -> str:
    if value is MISSING:
        return "not defined"
    return reprlib.repr(value) if is_value(value) else f"a {type(value).__name__}"


@dataclass
class Read:
    """A place must hold what it did; with `by_type`, something of that type."""

    place: Place
    value: Any
    by_type: bool = False
    by_identity: bool = False
    """Whether an equal number will not do."""

    def holds(self) -> bool:
        now = self.place.get()
        if self.by_identity:
            return now is self.value
        return type(now) is self.value if self.by_type else _is_same(now, self.value)

    def change(self) -> str:
        now, name = self.place.get(), self.place.name
        if self.by_type:
            return f"{name} is {_shown(now)}, and was a {self.value.__name__}"
        if type(now) is type(self.value) and not is_value(now):
            return f"{name} is another {type(now).__name__}"
        return f"{name} is {_shown(now)}, and was {_shown(self.value)}"

    def describe(self, pattern: Pattern) -> None:
        way, holder, _, _ = self.place
        if way in (Way.LENGTH, Way.KEYS) and type(holder) not in (list, dict):
            raise UnmatchableError
        if way is Way.LENGTH:
            pattern.length(holder, self.value)
        elif way is Way.KEYS:
            pattern.object(holder)
            pattern.mapping(holder, lambda *_: pattern.any())
        else:
            self.place.describe(pattern)
            if self.by_type:
                pattern.any(self.value)
            elif type(self.value) in (int, float, str, np.float64) and not self.by_identity:
                pattern.static(self.value)
            else:
                pattern.same(self.place.get())
        if not self.holds():  # Another thread has changed it meanwhile.
            raise UnmatchableError


@dataclass
class Constant:
    """An array must stay read-only."""

    array: Array
    name: str

    def holds(self) -> bool:
        return is_constant(self.array)

    def change(self) -> str:
        return f"{self.name} has become writable"

    def describe(self, pattern: Pattern) -> None:
        for array in read_only_chain(self.array):
            pattern.read_only(array)


@dataclass
class Input:
    """An array that the code takes as a hidden argument."""

    place: Place
    kind: type
    layout: Hashable
    contents: Array | None = None
    """A copy, if Python has used its values."""

    def change(self, value: Any, convert: Callable[[Any, str], Any]) -> str | Any:
        """How `value` differs, or else the array for the code."""
        name, kind = self.place.name, type(value)
        if kind is not self.kind:
            return f"{name} is {_shown(value)}, and was an array"
        try:
            array = convert(pinned(value), name)
        except TypeError:
            return f"{name} is an array of {value.dtype}"
        if layout_key(array) != self.layout:
            return f"{name} is {array.dtype}{list(array.shape)} with the strides {array.strides}"
        if self.contents is not None and not have_same_bits(np.asarray(array), self.contents):
            return f"{name} has other values, which Python uses"
        return array

    def has_lost_its_contents(self) -> bool:
        if self.contents is None or self.contents.nbytes <= MAX_COMPARED_BYTES:
            return False
        now = self.place.get()
        return not (isinstance(now, np.ndarray) and have_same_bits(now, self.contents))


def have_same_bits(a: Array, b: Array) -> bool:
    bits = f"u{a.itemsize}"
    return a.dtype == b.dtype and np.array_equal(a.view(bits), b.view(bits))


@dataclass
class State:
    conditions: list[Read | Constant | Fingerprint] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    volatile: str | None = None
    """Why the function must be traced for each call, if it must."""
    compares_arrays: bool = False
    """Whether it may ask if two arrays are the same object."""
    compared: list[list[str]] = field(default_factory=list)
    """The names of the two operands of each `is`."""
    sentinels: dict[int, Any] = field(default_factory=dict)
    """By identity, the numbers of which it may ask if an argument is that very object."""

    def fetch(self, convert: Callable[[Any, str], Any]) -> tuple[list[Any], list[Any]] | None:
        """The hidden arguments as the user has them and as the code does, if all still holds."""
        if self.volatile or not all(condition.holds() for condition in self.conditions):
            return None
        values = [each.place.get() for each in self.inputs]
        arrays = [each.change(x, convert) for each, x in zip(self.inputs, values, strict=True)]
        return None if any(isinstance(array, str) for array in arrays) else (values, arrays)

    def change(self, convert: Callable[[Any, str], Any]) -> str | None:
        """What no longer holds."""
        broken = (each.change() for each in self.conditions if not each.holds())
        changes = (each.change(each.place.get(), convert) for each in self.inputs)
        others = (text for text in changes if isinstance(text, str))
        return self.volatile or next(broken, None) or next(others, None)

    def has_lost_an_object(self) -> bool:
        """Whether one that it keeps alive has been replaced, or has changed. A number, a string
        or a small array may well come back, as a flag does."""
        objects = (x for x in self.conditions if not (isinstance(x, Read) and is_value(x.value)))
        return not all(each.holds() for each in objects) or any(
            each.has_lost_its_contents() for each in self.inputs
        )

    def holders(self) -> list[Any]:
        """The dicts, lists and other objects that the function has read from."""
        reads = [each for each in self.conditions if isinstance(each, Read)]
        return [each.place.holder for each in reads] + [each.place.holder for each in self.inputs]

    def seen_whole(self) -> list[Array]:
        """The arrays that code which is not followed may have read."""
        whole = (each for each in self.conditions if isinstance(each, Fingerprint))
        return [array for each in whole for array in each.arrays]

    def describe(self, pattern: Pattern, values: Sequence[Any]) -> None:
        if self.volatile:  # Another thread has retired it meanwhile.
            raise UnmatchableError
        for condition in self.conditions:
            condition.describe(pattern)
        for each, value in zip(self.inputs, values, strict=True):
            each.place.describe(pattern)
            pattern.argument(value)
            if each.contents is not None:
                if each.contents.nbytes > MAX_COMPARED_BYTES:
                    raise UnmatchableError
                pattern.contents(each.contents)
