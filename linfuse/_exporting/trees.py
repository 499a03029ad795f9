"""The containers of arguments and results, to JSON and back."""

import collections
import functools
from collections.abc import Container
from typing import Any

from linfuse._support.trees import MAX_DEPTH, Structure, leaf_count, static_key

from .fields import field, malformed

Position = tuple[int, ...]
"""Where a container is: its position in each one around it."""


class AnyOrder:
    """In a structure, stands for a dict whose order of keys the function never looked at."""


_KINDS: dict[str, type] = {
    "none": type(None),
    "tuple": tuple,
    "list": list,
    "dict": dict,
    "unordered": AnyOrder,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def _is_key(key: Any, depth: int = 0) -> bool:
    if type(key) in (tuple, list):
        return depth < MAX_DEPTH and all(_is_key(part, depth + 1) for part in key)
    return key is None or type(key) in (str, int, bool) or (type(key) is float and key - key == 0)


def _as_key(described: Any) -> Any:
    return tuple(map(_as_key, described)) if isinstance(described, list) else described


def encode(
    structure: Structure,
    name: str,
    ordered: Container[Position] | None = None,
    position: Position = (),
) -> Any:
    """With `ordered`, the order of keys matters only in the dicts that are there."""
    if structure is None:
        return "leaf"
    kind, keys, children = structure
    items = [encode(child, name, ordered, (*position, k)) for k, child in enumerate(children)]
    if keys is not None:
        if unknown := [key for key in keys if not _is_key(key)]:
            raise TypeError(
                f"to be exported, the keys in {name} must be strings, finite Python numbers, None "
                f"or tuples of those, got {unknown[0]!r:.60}"
            )
        is_ordered = ordered is None or position in ordered
        return {"kind": _NAMES[dict if is_ordered else AnyOrder], "keys": keys, "items": items}
    if hasattr(kind, "_fields"):
        return {"kind": "named", "name": kind.__name__, "fields": kind._fields, "items": items}
    return {"kind": next(_NAMES[base] for base in kind.__mro__ if base in _NAMES), "items": items}


def decode(described: Any, is_result: bool, depth: int = 0) -> Structure:
    if described == "leaf":
        return None
    if depth > MAX_DEPTH:
        raise malformed("containers", f"nested at most {MAX_DEPTH} deep", described)
    kind, items = field(described, "kind", str), field(described, "items", list)
    children = tuple([decode(item, is_result, depth + 1) for item in items])
    if kind == "named":
        fields = field(described, "fields", list)
        if len(fields) != len(items) or not all(type(name) is str for name in fields):
            raise malformed("fields", f"{len(items)} names", fields)
        return _named(field(described, "name", str), tuple(fields)), None, children
    if kind not in _KINDS or (kind == "none" and items) or (kind == "unordered" and is_result):
        raise malformed("kind", "that of a container", kind)
    if _KINDS[kind] not in (dict, AnyOrder):
        return _KINDS[kind], None, children
    keys = field(described, "keys", list)
    if not _is_key(keys) or not len(keys) == len(set(_as_key(keys))) == len(items):
        raise malformed("keys", f"{len(items)} different ones", keys)
    return _KINDS[kind], _as_key(keys), children


@functools.lru_cache(256)
def _named(name: str, fields: tuple[str, ...]) -> type:
    """A named tuple like the function's own. It has no module, so it is pickled by its parts."""

    def reduced(value: Any) -> tuple[Any, ...]:
        return named_tuple, (name, fields, *value)

    try:
        # This replaces any field that is not a plain identifier.
        base = collections.namedtuple("base", fields, rename=True)  # type: ignore[misc]
        return type(name, (base,), {"__slots__": (), "__reduce__": reduced})
    except (SyntaxError, ValueError):
        raise malformed("fields", "those of a named tuple", [name, *fields]) from None


def named_tuple(name: str, fields: tuple[str, ...], *items: Any) -> Any:
    """Pickles hold this function's name."""
    return _named(name, fields)(*items)


def numbered(structure: Structure, value: Any, name: str, first: int) -> list[tuple[int, Any]]:
    """The leaves of an argument as it holds them, with their numbers in `structure`'s order."""
    if structure is None:
        return [(first, value)]
    kind, keys, children = structure
    places = _places(kind, keys, len(children), value)
    if places is None:
        got = f"the keys {list(value)!r:.200}" if isinstance(value, dict) else f"{value!r:.60}"
        wanted = _wanted(kind, keys, len(children))
        raise TypeError(f"{name} must be {wanted}, as when it was exported, got {got}")
    starts, leaves = [first], []
    for child in children:
        starts.append(starts[-1] + leaf_count(child))
    for place, key in places:
        leaves += numbered(children[place], value[key], f"{name}[{key!r}]", starts[place])
    return leaves


def _places(kind: Any, keys: Any, length: int, value: Any) -> list[tuple[int, Any]] | None:
    """For each item of `value`, its position among the exported ones and its subscript."""
    if kind is type(None):
        return [] if value is None else None
    if not isinstance(value, tuple | list if keys is None else dict) or len(value) != length:
        return None
    if keys is None:
        fields = getattr(kind, "_fields", None)
        is_other = fields is not None and getattr(value, "_fields", fields) != fields
        return None if is_other else list(enumerate(range(length)))
    positions = {static_key(key): place for place, key in enumerate(keys)}
    places = [(positions.get(static_key(key), -1), key) for key in value]
    order = [place for place, _ in places]
    return places if (order if kind is dict else sorted(order)) == list(range(length)) else None


def _wanted(kind: Any, keys: Any, length: int) -> str:
    if keys is not None:
        return f"a dict with the keys {list(keys)!r:.200}{' in this order' * (kind is dict)}"
    if hasattr(kind, "_fields"):
        return f"a tuple of the fields {', '.join(kind._fields)}"
    return "None" if kind is type(None) else f"a {kind.__name__} of {length}"
