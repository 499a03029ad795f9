"""Tuples, lists and dicts as containers of arrays, and as parts of a cache's key."""

import dataclasses
import datetime
import enum
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .numbers import Packed, packed

Structure: TypeAlias = tuple[Any, Any, tuple[Any, ...]] | None
"""None for a leaf; else the container's type, its keys if it is a dict, and its children. A bool,
an Enum's member and a packed list have in place of the keys what tells them apart."""

_NOTHING = (type(None), None, ())
_PLAIN = (int, float, str, np.generic, type(None))


MAX_DEPTH = 100


def deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise ValueError(
            f"containers can be nested {MAX_DEPTH} deep; got one that is deeper, or holds itself"
        )
    return depth + 1


def static_key(value: Any, depth: int = 0) -> tuple[Any, ...]:
    """Tells apart what Python's == does not: 1, 1.0 and True, and the two zeros."""
    if value is None or type(value) in (int, str, bool):
        return type(value), value
    if isinstance(value, tuple | list):
        return type(value), *[static_key(item, deeper(depth)) for item in value]
    if isinstance(value, frozenset):
        return type(value), frozenset([static_key(item, deeper(depth)) for item in value])
    if isinstance(value, float | complex | np.floating):
        return type(value), repr(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return type(value), value.dtype, value.tobytes()
    if isinstance(value, datetime.date | datetime.timedelta):  # Equal ones differ in zone or unit.
        return type(value), repr(value), getattr(value, "unit", None)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.dtype, value.shape, value.tobytes()
    if dataclasses.is_dataclass(value) and not isinstance(value, type) and _hashes_fields(value):
        hashed = (f.name for f in dataclasses.fields(value) if f.compare and f.hash is not False)
        return value, *[static_key(getattr(value, name), deeper(depth)) for name in hashed]
    return type(value), value


def _hashes_fields(value: Any) -> bool:
    method: Any = type(value).__hash__
    return method is not None and method is not object.__hash__


class _Keys(tuple[Any, ...]):
    """The keys of a dict, which the traced function may compute with."""

    def __eq__(self, other: object) -> bool:
        return static_key(self) == static_key(other)

    def __hash__(self) -> int:
        return tuple.__hash__(self)


class Subclass(NamedTuple):
    """Of dict. It makes one without the class's own code, which may count or convert."""

    kind: Any
    default_factory: Any
    attributes: _Keys
    """The instance's own, each a name and a plain value."""
    mirrored: tuple[str, ...]
    """The attributes that are entries too."""

    @staticmethod
    def of(value: dict[Any, Any]) -> "Subclass":
        kind, own = value.__class__, getattr(value, "__dict__", {})
        mirrored = tuple(name for name, x in own.items() if dict.get(value, name, ...) is x)
        others = {name: x for name, x in own.items() if name not in mirrored}
        attributes = _Keys((name, x) for name, x in others.items() if issubclass(type(x), _PLAIN))
        for name, x in others.items():
            # A private one, as scikit-learn's Bunch has, is left out: reading it is an error.
            is_private = name.startswith("_") and not hasattr(kind, name)
            if not (issubclass(type(x), _PLAIN) or is_private):
                raise TypeError(
                    f"jit takes a {kind.__name__} as a dict, so its attribute {name!r} must be a "
                    f"plain number, a string or None, got {x!r:.60}; make that an entry, or use "
                    "dict() of it"
                )
        factory = value.default_factory if isinstance(value, defaultdict) else None
        return Subclass(kind, factory, attributes, mirrored)

    def __call__(self, entries: Iterable[tuple[Any, Any]]) -> Any:
        made = base_of(self.kind).__new__(self.kind)
        if isinstance(made, defaultdict):
            made.default_factory = self.default_factory
        for key, item in entries:
            base_of(self.kind).__setitem__(made, key, item)
        for name, x in (
            *self.attributes,
            *((name, dict.get(made, name)) for name in self.mirrored),
        ):
            vars(made)[name] = x
        return made


def base_of(kind: type) -> Any:
    """The class that holds the entries of a subclass of dict."""
    return next(base for base in (OrderedDict, defaultdict, dict) if issubclass(kind, base))


def flatten(tree: Any, leaves: list[Any], depth: int = 0, is_argument: bool = False) -> Structure:
    """Appends the leaves of `tree` to `leaves`. None is a container of nothing.

    In an argument so are a bool and an Enum's member, and a long list of numbers is one leaf.
    """
    if tree is None:
        return _NOTHING
    if is_argument and type(tree) is bool:
        return bool, tree, ()
    if is_argument and isinstance(tree, enum.Enum):
        return bool, (type(tree), tree), ()
    keys: Any = None
    kind: Any
    items: Any
    if isinstance(tree, tuple | list):
        if is_argument and (found := packed(tree)) is not None:
            leaves.append(found[1])
            return Packed, found[0], (None,)
        kind, items = tree.__class__, tree
    elif isinstance(tree, dict):
        # Strings are equal only to strings, and a plain tuple compares without Python code.
        keys = tuple(tree) if set(map(type, tree)) <= {str} else _Keys(tree)
        kind, items = dict if tree.__class__ is dict else Subclass.of(tree), tree.values()
    else:
        leaves.append(tree)
        return None
    return kind, keys, tuple([flatten(x, leaves, deeper(depth), is_argument) for x in items])


def unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    if structure == _NOTHING:
        return None
    kind, keys, children = structure
    items = [unflatten(child, leaves) for child in children]
    if kind is bool:
        return keys if type(keys) is bool else keys[1]
    if kind is Packed:
        return keys.unpack(*items)
    if keys is not None:
        return (kind if isinstance(kind, Subclass) else dict)(zip(keys, items, strict=True))
    return (
        kind(*items)
        if hasattr(kind, "_fields")
        else list(items)
        if issubclass(kind, list)
        else tuple(items)
    )


def leaf_count(structure: Structure) -> int:
    return 1 if structure is None else sum(map(leaf_count, structure[2]))


def are_packed(structure: Structure) -> list[bool]:
    """For each leaf."""
    if structure is None or structure[0] is Packed:
        return [structure is not None]
    return [each for child in structure[2] for each in are_packed(child)]


def leaf_names(structure: Any, name: str) -> Iterator[str]:
    if structure is None or structure[0] is Packed:
        yield name
        return
    kind, keys, children = structure
    for key, child in zip(
        keys if kind is not bool and keys else range(len(children)), children, strict=True
    ):
        yield from leaf_names(child, f"{name}[{key!r}]")


def leaves_like(structure: Any, tree: Any, name: str) -> list[Any]:
    """The leaves of `tree`, which must be built like `structure`. A list may stand for a tuple."""
    if structure is None:
        return list(tree) if isinstance(tree, tuple) and len(tree) == 1 else [tree]
    _, keys, children = structure
    if keys is not None and isinstance(tree, dict) and set(tree) == set(keys):
        items = [tree[key] for key in keys]
    elif (
        keys is None and isinstance(tree, tuple | list | None) and len(tree or ()) == len(children)
    ):
        items = list(tree or ())
    else:
        wanted = (
            f"a tuple of {len(children)}" if keys is None else f"a dict with the keys {list(keys)}"
        )
        raise TypeError(f"{name} must be {wanted}, like the function's result, got {tree!r:.60}")
    return [
        leaf
        for child, item in zip(children, items, strict=True)
        for leaf in leaves_like(child, item, name)
    ]
