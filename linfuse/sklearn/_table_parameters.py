"""The entries of a `TableEncoder` as parameters, by such names as `price` and `price__n_bins`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from linfuse._tables.entries import Bins, Categories, Cross, Hashed

OWN = ("columns", "encode", "dtype")


def _places(columns: Any) -> dict[str, tuple[Any, str | None]]:
    """For each parameter, the name of its entry, and its field unless it is the whole entry."""
    entries = columns if isinstance(columns, Mapping) else {}
    places: dict[str, tuple[Any, str | None]] = {str(name): (name, None) for name in entries}
    for name, entry in entries.items():
        if isinstance(entry, Bins | Categories | Hashed | Cross):
            places |= {f"{name}__{x.name}": (name, x.name) for x in dataclasses.fields(entry)}
    return {key: place for key, place in places.items() if key not in OWN}


def parameters_of(columns: Any) -> dict[str, Any]:
    return {
        key: getattr(columns[name], field) if field else columns[name]
        for key, (name, field) in _places(columns).items()
    }


def with_parameters(columns: Any, parameters: Mapping[str, Any]) -> dict[Any, Any]:
    """A new dict. Whole entries are replaced first, and then their fields."""
    places = _places(columns)
    whole = {key: places[key][0] for key in parameters if key in places and not places[key][1]}
    changed = dict(columns or {}) | {name: parameters[key] for key, name in whole.items()}
    places, fields = _places(changed), dict[Any, dict[Any, Any]]()
    for key in (key for key in parameters if key not in whole):
        if key not in places:
            hint = "" if columns else "; an entry has parameters only if columns names it"
            allowed = [*OWN, *places]
            raise ValueError(f"a parameter must be among {allowed!r:.300}, got {key!r}{hint}")
        name, field = places[key]
        fields.setdefault(name, {})[field] = parameters[key]
    return changed | {name: dataclasses.replace(changed[name], **x) for name, x in fields.items()}
