"""The JSON file of a fitted `Bucketizer`. docs/using/sklearn.md describes the format."""

from typing import Any, NamedTuple

from linfuse._quantiles.data.boundaries import Dtypes, Zones, in_own_dtypes, joined, widened_dtypes
from linfuse._quantiles.data.json_rows import row_from_json, row_to_json
from linfuse._tables.decoding import objects_of
from linfuse.runtime.inputs.arrays import Array

from . import _files
from ._request import Features, checked_counts, for_each

FORMAT, VERSION = "linfuse.Bucketizer", 3

PARAMETERS = ("n_bins", "strategy", "encode", "nan", "ties", "edges", "code_dtype")
"""`edges` is as in a request's outline. "dtype" is that of `bin_edges`, so the parameter of that
name is "code_dtype"."""


class Saved(NamedTuple):
    parameters: dict[str, Any]
    feature_names: list[str] | None
    labels: list[str] | None
    edges: Array
    zones: Zones | None
    dtypes: Dtypes | None


def write(path: Any, saved: Saved) -> None:
    edges = in_own_dtypes(saved.edges, saved.dtypes)
    dtypes, rows = zip(*map(row_to_json, edges), strict=True)
    fields = {"format": FORMAT, "version": VERSION, **saved.parameters}
    fields |= {"feature_names": saved.feature_names, "labels": saved.labels}
    fields |= {"dtype": dtypes[0] if edges.ndim == 2 else dtypes, "zones": saved.zones}
    _files.write(path, fields, "bin_edges", rows)


def read(path: Any) -> Saved:
    """A TypeError or ValueError says what is wrong with the file, but not its name."""
    fields = _files.read(path, FORMAT, VERSION)
    version = fields["version"]
    if version == 1:
        fields |= {"ties": "apart", "labels": None}  # Its edges stay; `ties` is for a new fit.
    if version <= 2:
        fields |= {"zones": None, "edges": None, "code_dtype": None}
    for key in (*PARAMETERS, "feature_names", "labels", "dtype", "zones", "bin_edges"):
        if key not in fields:
            raise ValueError(f'it lacks "{key}"')
    rows, parameters = _rows(fields), {key: fields[key] for key in PARAMETERS}
    edges = joined(rows)
    for key in ("feature_names", "labels"):
        names = fields[key]
        are_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
        if names is not None and not (are_names and len(names) == len(edges)):
            raise ValueError(f"{key} must be null or {len(edges)} strings, got {names!r:.60}")
    zones = _zones(fields["zones"], edges)
    features = fields["feature_names"] or fields["labels"] or range(len(edges))
    _check_outline(parameters, edges, features)
    dtypes = widened_dtypes(rows, edges)
    return Saved(parameters, fields["feature_names"], fields["labels"], edges, zones, dtypes)


def _rows(fields: dict[str, Any]) -> list[Array]:
    rows = fields["bin_edges"]
    if not isinstance(rows, list) or not rows:
        raise ValueError(f"bin_edges must have a list for each feature, got {rows!r:.60}")
    for number, row in enumerate(rows):
        if not isinstance(row, list) or len(row) < 2:
            raise ValueError(f"bin_edges[{number}] must be a list of n_bins + 1 numbers")
    is_matrix = not isinstance(names := fields["dtype"], list)
    if not is_matrix and len(names) != len(rows):
        raise ValueError(f"dtype must be one name or {len(rows)}, got {names!r:.60}")
    if is_matrix and len(set(map(len, rows))) > 1:
        raise ValueError("dtype must be a list with a name for each feature, for unequal n_bins")
    if names == "decimal":
        raise ValueError("dtype must be a list with a name for each feature, for decimals")
    return [
        row_from_json(names if is_matrix else names[number], row, f"bin_edges[{number}]")
        for number, row in enumerate(rows)
    ]


def _check_outline(outline: dict[str, Any], edges: Array, features: Features) -> None:
    counts = for_each(checked_counts(outline["n_bins"]), "n_bins", features)
    marks = for_each(outline["edges"], "edges", features)
    for number, (row, count, mark) in enumerate(zip(edges, counts, marks, strict=True)):
        if mark is None and len(row) - 1 != count:
            raise ValueError(f"bin_edges[{number}] must be a list of n_bins + 1 numbers")
        if mark is not None and mark is not True:
            raise ValueError(f"edges must have true or null for each feature, got {mark!r:.60}")


def given_edges(saved: Saved) -> Any:
    """The parameter `edges`, in the form that it had."""
    outline, edges = saved.parameters["edges"], saved.edges
    features = saved.feature_names or saved.labels or range(len(edges))
    found = {
        k: objects_of(edges[k][1:-1], saved.zones[k] if saved.zones else None)
        for k, mark in enumerate(for_each(outline, "edges", features))
        if mark
    }
    if isinstance(outline, dict):
        return {features[k]: boundaries for k, boundaries in found.items()}
    return list(map(found.get, range(len(edges)))) if isinstance(outline, list) else found.get(0)


def _zones(given: Any, edges: Array) -> Zones | None:
    if given is None:
        return None
    if not isinstance(given, list) or len(given) != len(edges):
        raise ValueError(f"zones must be null or a list of {len(edges)}, got {given!r:.60}")
    for number, (zone, row) in enumerate(zip(given, edges, strict=True)):
        if zone is not None and not (isinstance(zone, str) and zone and row.dtype.kind == "M"):
            raise ValueError(f"zones[{number}] must be null, or a name for times; got {zone!r:.60}")
    return tuple(given)
