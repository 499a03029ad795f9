"""Tuples, lists and dicts as containers of arrays."""

from collections.abc import Iterator
from typing import Any, TypeAlias

Structure: TypeAlias = tuple[type, Any, tuple[Any, ...]] | None
"""None for a leaf; else the container's type, its keys if it is a dict, and its children."""

_NOTHING = (type(None), None, ())


MAX_DEPTH = 100


def deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise ValueError(
            f"containers can be nested {MAX_DEPTH} deep; got one that is deeper, or holds itself"
        )
    return depth + 1


def flatten(tree: Any, leaves: list[Any], depth: int = 0) -> Structure:
    """Appends the leaves of `tree` to `leaves`. None is a container of nothing."""
    if tree is None:
        return _NOTHING
    if isinstance(tree, tuple | list):
        return type(tree), None, tuple([flatten(item, leaves, deeper(depth)) for item in tree])
    if isinstance(tree, dict):
        return (
            dict,
            tuple(tree),
            tuple([flatten(item, leaves, deeper(depth)) for item in tree.values()]),
        )
    leaves.append(tree)
    return None


def unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    if structure == _NOTHING:
        return None
    kind, keys, children = structure
    items = [unflatten(child, leaves) for child in children]
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    return (
        kind(*items)
        if hasattr(kind, "_fields")
        else list(items)
        if issubclass(kind, list)
        else tuple(items)
    )


def leaf_names(structure: Any, name: str) -> Iterator[str]:
    if structure is None:
        yield name
        return
    _, keys, children = structure
    for key, child in zip(keys or range(len(children)), children, strict=True):
        yield from leaf_names(child, f"{name}[{key!r}]")


def leaves_like(structure: Any, tree: Any, name: str) -> list[Any]:
    """The leaves of `tree`, which must be built like `structure`. A list may stand for a tuple."""
    if structure is None:
        return list(tree) if isinstance(tree, tuple) and len(tree) == 1 else [tree]
    kind, keys, children = structure
    if kind is dict and isinstance(tree, dict) and set(tree) == set(keys):
        items = [tree[key] for key in keys]
    elif (
        kind is not dict
        and isinstance(tree, tuple | list | None)
        and len(tree or ()) == len(children)
    ):
        items = list(tree or ())
    else:
        wanted = (
            f"a dict with the keys {list(keys)}" if kind is dict else f"a tuple of {len(children)}"
        )
        raise TypeError(f"{name} must be {wanted}, like the function's result, got {tree!r:.60}")
    return [
        leaf
        for child, item in zip(children, items, strict=True)
        for leaf in leaves_like(child, item, name)
    ]
