"""The JSON file of a fitted `Bucketizer`. docs/using/sklearn.md describes the format."""

from typing import Any, NamedTuple

import numpy as np

from linfuse._quantiles.data.boundaries import Zones, ragged
from linfuse._quantiles.data.json_rows import row_from_json, row_to_json
from linfuse.runtime.inputs.arrays import Array

from . import _files

FORMAT, VERSION = "linfuse.Bucketizer", 3

PARAMETERS = ("n_bins", "strategy", "encode", "nan", "ties")


class Saved(NamedTuple):
    parameters: dict[str, Any]
    feature_names: list[str] | None
    labels: list[str] | None
    edges: Array
    zones: Zones | None


def write(path: Any, saved: Saved) -> None:
    dtypes, rows = zip(*map(row_to_json, saved.edges), strict=True)
    fields = {"format": FORMAT, "version": VERSION, **saved.parameters}
    fields |= {"feature_names": saved.feature_names, "labels": saved.labels}
    fields |= {"dtype": dtypes[0] if saved.edges.ndim == 2 else dtypes, "zones": saved.zones}
    _files.write(path, fields, "bin_edges", rows)


def read(path: Any) -> Saved:
    """A ValueError says what is wrong with the file, but not its name."""
    fields = _files.read(path, FORMAT, VERSION)
    version = fields["version"]
    if version == 1:
        fields |= {"ties": "apart", "labels": None}  # Its edges stay; `ties` is for a new fit.
    if version <= 2:
        fields["zones"] = None
    for key in (*PARAMETERS, "feature_names", "labels", "dtype", "zones", "bin_edges"):
        if key not in fields:
            raise ValueError(f'it lacks "{key}"')
    edges, parameters = _edges(fields), {key: fields[key] for key in PARAMETERS}
    for key in ("feature_names", "labels"):
        names = fields[key]
        are_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
        if names is not None and not (are_names and len(names) == len(edges)):
            raise ValueError(f"{key} must be null or {len(edges)} strings, got {names!r:.60}")
    zones = _zones(fields["zones"], edges)
    return Saved(parameters, fields["feature_names"], fields["labels"], edges, zones)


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
    if names == "decimal":
        raise ValueError("dtype must be a list with a name for each feature, for decimals")
    found = [
        row_from_json(names if is_matrix else names[number], row, f"bin_edges[{number}]")
        for number, row in enumerate(rows)
    ]
    return np.stack(found) if is_matrix else ragged(found)


def _zones(given: Any, edges: Array) -> Zones | None:
    if given is None:
        return None
    if not isinstance(given, list) or len(given) != len(edges):
        raise ValueError(f"zones must be null or a list of {len(edges)}, got {given!r:.60}")
    for number, (zone, row) in enumerate(zip(given, edges, strict=True)):
        if zone is not None and not (isinstance(zone, str) and zone and row.dtype.kind == "M"):
            raise ValueError(f"zones[{number}] must be null, or a name for times; got {zone!r:.60}")
    return tuple(given)
