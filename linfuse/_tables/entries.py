"""What a user asks for each column: `Bins`, `Categories`, `Hashed`, `Cross` or "passthrough"."""

import dataclasses
import graphlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from linfuse._quantiles.centres import in_zone
from linfuse._quantiles.data.arguments import bucket_count, sets_apart
from linfuse._quantiles.data.column_types import described
from linfuse.dialect.core.arguments import choice, integer
from linfuse.dialect.core.hints import Integer
from linfuse.runtime.inputs.column_readers import from_objects, from_polars
from linfuse.runtime.inputs.columns import Column

from .conversions import as_row, exact_items
from .data.arrow import is_a

MAX_CODES = 2**31 - 2
"""With the one for a missing value, an entry's codes fit in int32."""

PASSTHROUGH: Literal["passthrough"] = "passthrough"

Name: TypeAlias = str | int


def _count(value: Any, name: str) -> int:
    if not 1 <= (count := integer(value, name)) <= MAX_CODES:
        raise ValueError(f"{name} must be at least 1 and at most {MAX_CODES}, got {count}")
    return count


def as_name(value: Any, what: str) -> Name:
    if isinstance(value, bool) or not isinstance(value, str | int | np.integer):
        raise TypeError(f"{what} must be strings or ints, got {value!r:.60}; rename it")
    return str.__str__(value) if isinstance(value, str) else int(value)


def _listed(given: Any, name: str) -> tuple[Any, ...]:
    if is_a(given, "polars", "Series") and getattr(given.dtype, "time_unit", None) == "ns":
        times = from_polars(given)  # Its own items would lose their nanoseconds.
        return tuple(times.values if times.zone is None else in_zone(times.values, times.zone))
    if isinstance(given, str | bytes | Mapping | set) or not isinstance(given, Iterable):
        raise TypeError(f"{name} must be a list, got {given!r:.60}")
    return tuple(given.to_pylist() if hasattr(given, "to_pylist") else given)


class _Entry:
    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    def __repr__(self: Any) -> str:
        """As it would be written, without what is a default."""
        shown = []
        for field in dataclasses.fields(self):
            if (value := getattr(self, field.name)) != field.default:
                text = repr(list(value) if isinstance(value, tuple) else value)
                shown.append(f"{field.name}={text}" if field.kw_only else text)
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, repr=False)
class Bins(_Entry):
    """Cuts numbers, times or durations into `n_bins` bins, or at the given `edges`.

    The codes are 0 to n - 1, and n for a missing value. A value that equals an edge lies above it.
    `strategy` is `"quantile"`, with the `ties` of `linfuse.quantiles`, or `"uniform"`.

    >>> from linfuse.sklearn import Bins, TableEncoder
    >>> TableEncoder({"age": Bins(edges=[18, 65])}).fit_transform({"age": [17, 18, 70, None]}).T
    array([[0, 1, 2, 3]], dtype=int32)
    """

    __module__ = "linfuse.sklearn"
    n_bins: Integer | None = None
    _: dataclasses.KW_ONLY
    strategy: str = "quantile"
    ties: str = "apart"
    edges: Iterable[Any] | None = None

    def __post_init__(self) -> None:
        choice(self.strategy, "strategy", "quantile", "uniform")
        sets_apart(self.ties)
        if (self.n_bins is None) == (self.edges is None):
            got = "neither" if self.edges is None else "both"
            raise TypeError(f"Bins takes either n_bins or edges, got {got}")
        if isinstance(self.n_bins, list | tuple):
            raise TypeError(f"n_bins must be a number; for edges, write Bins(edges={self.n_bins})")
        if self.edges is None:
            self._set(n_bins=bucket_count(self.n_bins, "n_bins"))
        else:
            self._set(edges=_listed(self.edges, "edges"))
            given_edges(self.edges)

    def __eq__(self, other: object) -> bool:
        """Edges are compared as values are, whatever objects they were given as."""
        return self._key() == other._key() if isinstance(other, Bins) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[Any, ...]:
        key: tuple[Any, ...] = self.n_bins, self.strategy, self.ties
        if not self.edges:
            return key
        column = given_edges(self.edges)
        return *key, described(column.type), *exact_items(as_row(column))


def given_edges(edges: Iterable[Any]) -> Column:
    """Checked, in a type that holds them all."""
    items = list(edges)
    for text in (x for x in items if isinstance(x, str)):
        raise TypeError(
            f"edges must be numbers or times, got the text {text!r:.60}; parse it first"
        )
    try:
        column = from_objects(items)
    except (TypeError, ValueError) as error:
        raise type(error)(f"edges {error}") from None
    x = column.values
    exact = exact_items(x)
    if column.missing is not None or (x != x).any() or exact != sorted(exact):
        raise ValueError(f"edges must be in ascending order, with none missing, got {items!r:.200}")
    return column


@dataclass(frozen=True, repr=False)
class Categories(_Entry):
    """Numbers the k distinct values from 0, in ascending order. k is rare or unknown, and k + 1
    missing.

    A value is rare if the fit saw it fewer than `min_count` times, or if it is not among the
    `max_size` most frequent. Of two that are equally frequent, the smaller is kept.

    >>> from linfuse.sklearn import Categories, TableEncoder
    >>> cities = {"city": ["Oslo", "Bern", "Oslo", "Bern", "Rome", None]}
    >>> TableEncoder({"city": Categories(min_count=2)}).fit_transform(cities).T
    array([[1, 0, 1, 0, 2, 3]], dtype=int32)
    """

    __module__ = "linfuse.sklearn"
    _: dataclasses.KW_ONLY
    min_count: Integer = 1
    max_size: Integer | None = None

    def __post_init__(self) -> None:
        self._set(min_count=_count(self.min_count, "min_count"))
        if self.max_size is not None:
            self._set(max_size=_count(self.max_size, "max_size"))


@dataclass(frozen=True, repr=False)
class Hashed(_Entry):
    """Hashes text or whole numbers to a code below `size`, which itself is that of a missing value.

    The hash is scikit-learn's `murmurhash3_32`, unsigned, of the text in UTF-8 or of the number's 8
    bytes in little-endian order. It needs no vocabulary, but several values may share a code.

    >>> from linfuse.sklearn import Hashed, TableEncoder
    >>> TableEncoder({"user": Hashed(1000)}).fit_transform({"user": ["ada", "alan", None]}).T
    array([[ 814,  733, 1000]], dtype=int32)
    """

    __module__ = "linfuse.sklearn"
    size: Integer

    def __post_init__(self) -> None:
        self._set(size=_count(self.size, "size"))


@dataclass(frozen=True, repr=False)
class Cross(_Entry):
    """Hashes the codes of other `entries` together, to a code below `size`.

    The hash is that of `Hashed`, of the codes as 4 bytes each in little-endian order.

    >>> from linfuse.sklearn import Categories, Cross, TableEncoder
    >>> entries = {"a": Categories(), "b": Categories(), "ab": Cross(["a", "b"], 100)}
    >>> TableEncoder(entries).fit_transform({"a": ["x", "x"], "b": [1, 2]})
    array([[ 0,  0, 76],
           [ 0,  1, 56]], dtype=int32)
    """

    __module__ = "linfuse.sklearn"
    entries: Iterable[Name]
    size: Integer

    def __post_init__(self) -> None:
        names = tuple(as_name(x, "entries") for x in _listed(self.entries, "entries"))
        if not names:
            raise ValueError("entries must name at least one other entry, got none")
        self._set(entries=names, size=_count(self.size, "size"))


Entry: TypeAlias = Bins | Categories | Hashed | Cross | Literal["passthrough"]


def checked(columns: Any) -> dict[Name, Entry]:
    if not isinstance(columns, Mapping):
        raise TypeError(f"columns must be a dict of entries by name, or None, got {columns!r:.60}")
    entries = {as_name(name, "the keys of columns"): entry for name, entry in columns.items()}
    if not entries:
        raise ValueError("columns must have an entry, or be None to choose by type; got {}")
    for name, entry in entries.items():
        if not isinstance(entry, _Entry) and not (isinstance(entry, str) and entry == PASSTHROUGH):
            raise (ValueError if isinstance(entry, str) else TypeError)(
                f"the entry {name!r} must be a Bins(...), Categories(), Hashed(...), Cross(...) or "
                f"'passthrough', got {entry!r:.60}"
            )
    crosses_in_order(entries)
    return entries


def crosses_in_order(entries: Mapping[Name, Entry]) -> list[Name]:
    """Each after those that it crosses."""
    parts = {name: entry.entries for name, entry in entries.items() if isinstance(entry, Cross)}
    for name, own in parts.items():
        for part in (part for part in own if entries.get(part, PASSTHROUGH) == PASSTHROUGH):
            raise ValueError(
                f"the cross {name!r} must name entries that have codes, got {part!r}; "
                "give that column a Bins, Categories or Hashed entry"
            )
    try:
        return [name for name in graphlib.TopologicalSorter(parts).static_order() if name in parts]
    except graphlib.CycleError as error:
        raise ValueError(
            f"a cross cannot be part of itself, got the circle {error.args[1]}"
        ) from None
