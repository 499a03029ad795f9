"""The JSON file of a fitted `Bucketizer`. docs/sklearn.md describes the format."""

import itertools
import json
import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._files import as_path, replacing
from ..dialect.dtypes import FLOAT64, DType, as_dtype, is_float
from ..runtime.arrays import Array

FORMAT, VERSION = "linfuse.Bucketizer", 1

MAX_BYTES = 1 << 30
"""Some fifty million edges."""

PARAMETERS = ("n_bins", "strategy", "encode", "nan")

_NOT_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}
"""JSON has no numbers for these."""


class Saved(NamedTuple):
    parameters: dict[str, Any]
    feature_names: list[str] | None
    edges: Array


def _text(saved: Saved) -> str:
    """A float64 holds every float exactly, and Python writes as many digits as tell it apart."""
    edges = saved.edges
    rows = (edges.astype(FLOAT64) if is_float(edges.dtype) else edges).tolist()
    lines = (json.dumps([x if math.isfinite(x) else str(x) for x in row]) for row in rows)
    fields = {"format": FORMAT, "version": VERSION, **saved.parameters}
    fields |= {"feature_names": saved.feature_names, "dtype": edges.dtype.name}
    head = "".join(f'  "{key}": {json.dumps(value)},\n' for key, value in fields.items())
    return "{\n" + head + '  "bin_edges": [\n    ' + ",\n    ".join(lines) + "\n  ]\n}\n"


def _within_limit(content: bytes) -> bytes:
    if len(content) > MAX_BYTES:
        raise ValueError(f"a Bucketizer's file can have at most {MAX_BYTES:,} bytes")
    return content


def write(path: Any, saved: Saved) -> None:
    """An older file is replaced whole, or else stays as it was."""
    with replacing(path) as file:
        file.write(_within_limit(_text(saved).encode("ascii")))


def read(path: Any) -> Saved:
    """A ValueError says what is wrong with the file, but not its name."""
    with as_path(path).open("rb") as file:
        content = _within_limit(file.read(MAX_BYTES + 1))
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError(f'it must have "format": "{FORMAT}"')
    if type(fields.get("version")) is not int or fields["version"] != VERSION:
        raise ValueError(
            f"it has the version {fields.get('version')!r:.60}, and this linfuse reads {VERSION}"
        )
    for key in (*PARAMETERS, "feature_names", "dtype", "bin_edges"):
        if key not in fields:
            raise ValueError(f'it lacks "{key}"')
    edges, names = _edges(fields), fields["feature_names"]
    are_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
    if names is not None and not (are_names and len(names) == len(edges)):
        raise ValueError(f"feature_names must be null or {len(edges)} strings, got {names!r:.60}")
    return Saved({key: fields[key] for key in PARAMETERS}, names, edges)


def _edges(fields: dict[str, Any]) -> Array:
    rows, n_bins = fields["bin_edges"], fields["n_bins"]
    try:
        dtype = as_dtype(str(fields["dtype"]), "dtype")
    except TypeError as error:
        raise ValueError(str(error)) from None
    if not isinstance(rows, list) or not rows:
        raise ValueError(f"bin_edges must have a list for each feature, got {rows!r:.60}")
    for number, row in enumerate(rows):
        if not isinstance(row, list) or len(row) - 1 != n_bins:
            raise ValueError(f"bin_edges[{number}] must be a list of n_bins + 1 numbers")
    return np.stack([_row(row, dtype, f"bin_edges[{number}]") for number, row in enumerate(rows)])


def _row(given: list[Any], dtype: DType, name: str) -> Array:
    numbers: list[Any] = [_NOT_FINITE.get(x, x) if isinstance(x, str) else x for x in given]
    for number in numbers:
        with suppress(OverflowError, ValueError), np.errstate(all="ignore"):
            if type(number) in ((bool,) if dtype.kind == "b" else (int, float)):
                held = np.array(number, dtype)
                back = float(held) if is_float(dtype) else held.item()
                if back == number or (back != back and number != number):
                    continue
        raise ValueError(f"{name} must hold numbers that {dtype} has exactly, got {number!r:.60}")
    is_unseen = all(number != number for number in numbers)
    if not is_unseen and not all(a <= b for a, b in itertools.pairwise(numbers)):
        raise ValueError(f"{name} must be in ascending order")
    return np.array(numbers, dtype)
