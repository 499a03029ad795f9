"""What a `Bucketizer`'s `n_bins` and `edges` ask for each feature."""

from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any, NamedTuple

from linfuse._quantiles.data.arguments import bucket_count
from linfuse._quantiles.data.boundaries import Boundaries
from linfuse._quantiles.data.given_boundaries import read_boundaries
from linfuse._tables.conversions import as_row, exact_items
from linfuse._tables.decoding import objects_of
from linfuse._tables.entries import Bins, given_edges
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.columns import Column
from linfuse.runtime.inputs.frames import frame_names

Features = Sequence[str] | range
"""The names of the features as text, or their positions if they have none."""


class Request(NamedTuple):
    counts: list[int]
    """Each feature's number of bins."""
    given: dict[int, Column]
    """By their positions, the boundaries of the features that are not learned."""
    outline: dict[str, Any]
    """Both parameters as JSON values, with True in place of each list of boundaries."""

    @staticmethod
    def of(n_bins: Any, edges: Any, features: Features) -> "Request":
        counts, columns = checked_counts(n_bins), checked_edges(edges)
        own = for_each(columns, "edges", features)
        given = {k: column for k, column in enumerate(own) if column is not None}
        found = for_each(counts, "n_bins", features)
        for k, column in given.items():
            found[k] = len(column.values) + 1
        if None in found:
            raise ValueError(
                "n_bins must have a number for each feature that has no edges, "
                f"got none for {features[found.index(None)]!r}"
            )
        outline = {"n_bins": counts, "edges": _mapped(lambda *_: True, columns, "edges")}
        return Request(found, given, outline)

    def require_same(self, outline: dict[str, Any], edges: Array, features: Features) -> None:
        """As the request that had this `outline`, and whose fit gave these `edges`."""
        for k, was_given in enumerate(for_each(outline["edges"], "edges", features)):
            before = edges[k][1:-1] if was_given else None
            now = as_row(self.given[k]) if k in self.given else None
            if not _are_same(before, now):
                raise ValueError(
                    f"edges must stay {before!s:.200} for partial_fit, "
                    f"got {now!s:.200} for feature {features[k]!r}"
                )
            if self.counts[k] != (count := len(edges[k]) - 1):
                where = f" for feature {features[k]!r}" * (not isinstance(outline["n_bins"], int))
                raise ValueError(
                    f"n_bins must stay {count} for partial_fit, got {self.counts[k]}{where}"
                )


def checked_counts(n_bins: Any) -> Any:
    """An int, or a list or dict of ints and None."""
    if isinstance(n_bins, Mapping):
        return _mapped(bucket_count, _with_text_keys(n_bins, "n_bins"), "n_bins")
    if _is_listed(n_bins):
        return _mapped(bucket_count, list(n_bins), "n_bins")
    return bucket_count(n_bins, "n_bins")


def checked_edges(edges: Any) -> Any:
    """None, a `Column`, or a list or dict of those."""
    edges = _as_lists(edges)
    if isinstance(edges, Mapping):
        return _mapped(_boundaries, _with_text_keys(edges, "edges"), "edges")
    if _is_listed(edges) and len(edges) and all(x is None or _is_listed(x) for x in edges):
        return _mapped(_boundaries, list(edges), "edges")
    return None if edges is None else _boundaries(edges, "edges")


def for_each(checked: Any, name: str, features: Features) -> list[Any]:
    """A parameter's value for each feature, or None."""
    if isinstance(checked, dict):
        keys = list(map(str, features))
        if unknown := checked.keys() - set(keys):
            raise ValueError(
                f"the keys of {name} must be among the features {list(features)!r:.300}, "
                f"got {min(unknown)!r}"
            )
        return list(map(checked.get, keys))
    if not isinstance(checked, list):
        return [checked] * len(features)
    if len(checked) != len(features):
        raise ValueError(
            f"{name} must have an item for each of the {len(features)} features, got {len(checked)}"
        )
    return checked.copy()


def _mapped(function: Callable[[Any, str], Any], given: Any, name: str) -> Any:
    """A parameter in its own form, with `function` of each value in it but None."""
    if isinstance(given, dict):
        return {key: function(x, f"{name}[{key!r}]") for key, x in given.items() if x is not None}
    if isinstance(given, list):
        return [None if x is None else function(x, f"{name}[{k}]") for k, x in enumerate(given)]
    return None if given is None else function(given, name)


def _with_text_keys(given: Mapping[Any, Any], name: str) -> dict[str, Any]:
    found = {str(key): value for key, value in given.items()}
    if len(found) < len(given):
        raise ValueError(f"the keys of {name} must differ as text, got {list(given)!r:.300}")
    return found


def _is_listed(given: Any) -> bool:
    is_other = isinstance(given, str | bytes | Mapping | set | frozenset) or frame_names(given)
    return isinstance(given, Sized) and not is_other and getattr(given, "ndim", 1) > 0


def _as_lists(given: Any) -> Any:
    """What `quantiles` has returned keeps its names and zones. Anything else stays."""
    if not isinstance(given, Boundaries):
        return given
    rows = list(map(objects_of, read_boundaries(given).rows, given.zones))
    if len(given.shape) == 1:
        return rows[0]
    return rows if given.names is None else dict(zip(given.names, rows, strict=True))


def _boundaries(given: Any, name: str) -> Column:
    if not _is_listed(given := _as_lists(given)):
        raise TypeError(f"{name} must be a list of boundaries, got {given!r:.60}")
    try:
        return given_edges(Bins(edges=given).edges or ())
    except (TypeError, ValueError) as error:
        raise type(error)(name + str(error).removeprefix("edges")) from None


def _are_same(a: Array | None, b: Array | None) -> bool:
    return a is b if a is None or b is None else exact_items(a) == exact_items(b)
