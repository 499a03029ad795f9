"""The JSON file of a fitted `Bucketizer`. docs/using/sklearn.md describes the format."""

import itertools
import json
import math
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from linfuse._quantiles.data.boundaries import ragged
from linfuse._quantiles.data.column_types import numbers_of
from linfuse._support.files import as_path, replacing
from linfuse.dialect.ir.dtypes import DType, as_dtype, is_float
from linfuse.runtime.inputs.arrays import Array

FORMAT, VERSION = "linfuse.Bucketizer", 2

MAX_BYTES = 1 << 30
"""Some fifty million edges."""

PARAMETERS = ("n_bins", "strategy", "encode", "nan", "ties")

_NOT_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}
"""JSON has no numbers for these."""


_DECIMAL = re.compile(r"-?[0-9]{1,1000}(\.[0-9]{1,1000})?")


class Saved(NamedTuple):
    parameters: dict[str, Any]
    feature_names: list[str] | None
    labels: list[str] | None
    edges: Array


def _written(number: Any) -> Any:
    if isinstance(number, Decimal):
        return f"{number:f}"
    return number if math.isfinite(number) else str(number)


def _name(dtype: DType) -> str:
    return "decimal" if dtype.kind == "O" else dtype.name


def _text(saved: Saved) -> str:
    """A float64 holds every float exactly, and Python writes as many digits as tell it apart."""
    edges = saved.edges
    lines = (json.dumps(list(map(_written, numbers_of(row)))) for row in edges)
    dtype = _name(edges.dtype) if edges.ndim == 2 else [_name(row.dtype) for row in edges]
    fields = {"format": FORMAT, "version": VERSION, **saved.parameters}
    fields |= {"feature_names": saved.feature_names, "labels": saved.labels, "dtype": dtype}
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
    if type(version := fields.get("version")) is not int or not 1 <= version <= VERSION:
        raise ValueError(
            f"it has the version {version!r:.60}, and this linfuse reads those up to {VERSION}"
        )
    if version == 1:
        fields |= {"ties": "apart", "labels": None}  # Its edges stay; `ties` is for a new fit.
    for key in (*PARAMETERS, "feature_names", "labels", "dtype", "bin_edges"):
        if key not in fields:
            raise ValueError(f'it lacks "{key}"')
    edges, parameters = _edges(fields), {key: fields[key] for key in PARAMETERS}
    for key in ("feature_names", "labels"):
        names = fields[key]
        are_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
        if names is not None and not (are_names and len(names) == len(edges)):
            raise ValueError(f"{key} must be null or {len(edges)} strings, got {names!r:.60}")
    return Saved(parameters, fields["feature_names"], fields["labels"], edges)


def _edges(fields: dict[str, Any]) -> Array:
    rows, n_bins = fields["bin_edges"], fields["n_bins"]
    if not isinstance(rows, list) or not rows:
        raise ValueError(f"bin_edges must have a list for each feature, got {rows!r:.60}")
    for number, row in enumerate(rows):
        if not isinstance(row, list) or len(row) - 1 != n_bins:
            raise ValueError(f"bin_edges[{number}] must be a list of n_bins + 1 numbers")
    is_matrix = not isinstance(names := fields["dtype"], list)
    if not is_matrix and len(names) != len(rows):
        raise ValueError(f"dtype must be one name or {len(rows)}, got {names!r:.60}")
    found = []
    for number, row in enumerate(rows):
        kind, name = names if is_matrix else names[number], f"bin_edges[{number}]"
        own = _decimals(row, name) if kind == "decimal" and not is_matrix else _row(row, kind, name)
        numbers = numbers_of(own)
        is_unseen = all(x != x for x in numbers)
        if not is_unseen and not all(a <= b for a, b in itertools.pairwise(numbers)):
            raise ValueError(f"{name} must be in ascending order")
        found.append(own)
    return np.stack(found) if is_matrix else ragged(found)


def _decimals(given: list[Any], name: str) -> Array:
    for text in given:
        if not isinstance(text, str) or not _DECIMAL.fullmatch(text):
            raise ValueError(f'{name} must hold decimals such as "-1.25", got {text!r:.60}')
    return np.array(list(map(Decimal, given)), object)


def _row(given: list[Any], dtype_name: Any, name: str) -> Array:
    try:
        dtype = as_dtype(str(dtype_name), "dtype")
    except TypeError as error:
        raise ValueError(str(error)) from None
    numbers: list[Any] = [_NOT_FINITE.get(x, x) if isinstance(x, str) else x for x in given]
    for number in numbers:
        with suppress(OverflowError, ValueError), np.errstate(all="ignore"):
            if type(number) in ((bool,) if dtype.kind == "b" else (int, float)):
                held = np.array(number, dtype)
                back = float(held) if is_float(dtype) else held.item()
                if back == number or (back != back and number != number):
                    continue
        raise ValueError(f"{name} must hold numbers that {dtype} has exactly, got {number!r:.60}")
    return np.array(numbers, dtype)
