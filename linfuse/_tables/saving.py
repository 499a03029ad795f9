"""A fitted encoder as plain data, for its JSON file and its pickle. docs/using/tables.md has the
format. No class of linfuse's is named in either, so all may move."""

import dataclasses
import itertools
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from linfuse._quantiles.data.column_types import is_blank, kind_of, stored_dtype
from linfuse._quantiles.data.json_rows import row_from_json, row_to_json
from linfuse.dialect.ir.dtypes import FLOAT64, INT64
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.columns import ColumnType

from .coders import BinCoder, CategoryCoder, Coder, HashCoder
from .counting import Counts
from .data.arrow import pa
from .data.values import TEXT
from .decoding import objects_of
from .entries import PASSTHROUGH, Bins, Categories, Cross, Entry, Hashed, Name, checked
from .fitted import Fitted
from .fitting import Fit, Tally, columns_read

_ENTRIES = {entry.__name__: entry for entry in (Bins, Categories, Hashed, Cross)}


def to_plain(fitted: Fitted) -> dict[str, Any]:
    names = fitted.names
    table = len(names) if isinstance(names, range) else list(map(_plain_name, names))
    entries = [_described(name, x, fitted.coders.get(name)) for name, x in fitted.entries.items()]
    return {"table": table, "entries": entries}


def _plain_name(name: Any) -> Name:
    """A label that equals an int matches the entry of that int, so it must do so afterwards too."""
    is_whole = isinstance(name, numbers.Real) and name % 1 == 0
    if is_whole:
        return int(name)
    return str.__str__(name) if isinstance(name, str) else str(name)


def _described(name: Name, entry: Entry, coder: Coder | None) -> dict[str, Any]:
    if isinstance(entry, str):
        return {"name": name, "entry": entry}
    fields: dict[str, Any] = {"name": name, "entry": type(entry).__name__}
    fields |= {field.name: getattr(entry, field.name) for field in dataclasses.fields(entry)}
    if coder is not None:
        fields |= {"kind": coder.kind, "zone": coder.zone}
    if isinstance(coder, BinCoder):
        fields["dtype"], fields["edges"] = row_to_json(coder.edges)
    elif isinstance(coder, CategoryCoder):
        known = coder.vocabulary
        written = (TEXT, known.to_pylist()) if coder.kind == TEXT else row_to_json(known)
        fields["dtype"], fields["categories"] = written
    return fields


def from_plain(fields: Mapping[str, Any]) -> Fitted:
    """Anything wrong is a KeyError, a TypeError or a ValueError."""
    table, listed = fields["table"], fields["entries"]
    is_named = isinstance(table, list) and all(type(name) in (str, int) for name in table)
    if not is_named and not (type(table) is int and 0 < table < 2**31):
        raise ValueError(f"table must be a list of names or a number of columns, got {table!r:.60}")
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise ValueError(f"entries must be a list of objects, got {listed!r:.60}")
    entries, coders = {}, {}
    for own in listed:
        try:
            entries[name := own["name"]], coder = _restored(own)
        except (TypeError, ValueError) as error:
            raise ValueError(f"in the entry {own['name']!r:.60}, {error}") from None
        if coder is not None:
            coders[name] = coder
    if len(entries) < len(listed):
        raise ValueError("two entries have the same name")
    fitted = Fitted(checked(entries), coders, table if is_named else range(table))
    known = set(table) if is_named else fitted.names
    for name in columns_read(fitted.entries, None, ()):
        if (not is_named and isinstance(name, str)) or name not in known:
            raise ValueError(f"the entry {name!r:.60} must be a column of the table, but is not")
    return fitted


def _restored(own: dict[str, Any]) -> tuple[Entry, Coder | None]:
    if own["entry"] == PASSTHROUGH:
        return PASSTHROUGH, None
    if (make := _ENTRIES.get(own["entry"])) is None:
        raise ValueError(
            f"entry must be one of {[*_ENTRIES, PASSTHROUGH]}, got {own['entry']!r:.60}"
        )
    given = {field.name: own[field.name] for field in dataclasses.fields(make)}
    if make is Cross:
        return Cross(**given), None
    kind, zone = own["kind"], own["zone"]
    allowed = {Bins: BinCoder.kinds, Hashed: HashCoder.kinds}.get(make, Coder.kinds)
    if kind not in (None, *allowed):
        raise ValueError(f"kind must be null or one of {allowed}, got {kind!r:.60}")
    if not (isinstance(zone, str) and zone if kind == "zoned time" else zone is None):
        raise ValueError(f"zone must be a name for zoned times, and else null; got {zone!r:.60}")
    if make is Hashed:
        return (hashed := Hashed(**given)), HashCoder(int(hashed.size) + 1, kind)
    if make is Categories:
        known = _texts(own["categories"]) if kind == TEXT else _row(own, "categories")
        if kind != TEXT and not ((known[:-1] < known[1:]).all() and (known == known).all()):
            raise ValueError("categories must be distinct, with none missing")
        return Categories(**given), CategoryCoder(known, kind, zone)
    edges, has_ends = _row(own, "edges"), given["n_bins"] is not None
    given["edges"] = None if has_ends else _as_given(edges, zone)
    bins = Bins(**given)
    if bins.n_bins is not None and len(edges) != int(bins.n_bins) + 1:
        raise ValueError(f"edges must be n_bins + 1 numbers, got {len(edges)}")
    return bins, BinCoder(edges, kind, zone, has_ends)


def _as_given(edges: Array, zone: str | None) -> list[Any]:
    """Items from which a new fit gets the same edges, in the same dtype."""
    is_plain = edges.dtype in (INT64, FLOAT64) or zone is not None
    return objects_of(edges, zone and "UTC") if is_plain else list(edges)


def _row(own: dict[str, Any], key: str) -> Array:
    row = row_from_json(own["dtype"], own[key], key)
    kind = kind_of(ColumnType(row.dtype, zone=own["zone"]))
    if not is_blank(row) and kind != own["kind"]:
        raise ValueError(f"kind must be {kind!r}, as its {key} are, got {own['kind']!r}")
    return row


def _texts(given: Any) -> Any:
    if not isinstance(given, list) or not all(type(each) is str for each in given):
        raise ValueError(f"categories must be a list of strings, got {given!r:.60}")
    if not all(a < b for a, b in itertools.pairwise(given)):
        raise ValueError("categories must be distinct, and in ascending order")
    return pa.array(given, pa.large_string())


def fit_to_plain(fit: Fit) -> dict[str, Any]:
    """What `partial_fit` goes on from, which only a pickle keeps."""
    tallies = {
        name: tally._replace(counts=tally.counts and _plain_counts(tally.counts))._asdict()
        for name, tally in fit.tallies.items()
    }
    return {"is_chosen": fit.entries is None, "rows": fit.rows, "tallies": tallies}


def _plain_counts(counts: Counts) -> Any:
    [(values, totals)], type = counts.settled()
    if type is None:
        return values.to_pylist(), totals, None
    return values, totals, (type.dtype.name, type.scale, type.zone)


def fit_from_plain(fields: Mapping[str, Any], fitted: Fitted) -> Fit:
    tallies = {
        name: Tally(**own | {"counts": own["counts"] and _counts(*own["counts"])})
        for name, own in fields["tallies"].items()
    }
    return Fit(
        None if fields["is_chosen"] else fitted.entries, fitted.names, tallies, fields["rows"]
    )


def _counts(values: Any, totals: Array, type: tuple[str, int | None, str | None] | None) -> Counts:
    if type is None:
        return Counts(((pa.array(values, pa.large_string()), totals),), None)
    return Counts(((np.asarray(values), totals),), ColumnType(stored_dtype(type[0]), *type[1:]))
