"""Subscripts of a tensor: an element inside `compute`, or new axes, as in `x[:, None]`."""

from typing import Any

from .builder import Expr
from .compute import check_rank, compute, read
from .nest import innermost
from .tensor import Tensor


def _is_whole(item: Any) -> bool:
    return isinstance(item, slice) and all(
        part is None for part in (item.start, item.stop, item.step)
    )


def subscript(x: Tensor, key: Any) -> Tensor | Expr:
    x.check_scope()
    items = key if isinstance(key, tuple) else (key,)
    if innermost() is not None:
        return read(x, items)
    for item in items:
        if item is not None and item is not Ellipsis and not _is_whole(item):
            raise TypeError(
                "a subscript of a traced array must be made of `:`, "
                f"`None` and `...`, got {item!r:.60}; "
                "slice the array before it is passed in"
            )
    named, ellipses = sum(map(_is_whole, items)), sum(item is Ellipsis for item in items)
    if named > x.ndim:
        raise IndexError(f"the subscript names {named} axes, but the array has {x.ndim}")
    if ellipses > 1:
        raise IndexError(f"a subscript can hold one `...`, got {ellipses}")
    is_new: list[bool] = []
    for item in items if ellipses else (*items, ...):
        is_new += [False] * (x.ndim - named) if item is Ellipsis else [item is None]
    old = iter(x.shape)
    shape = [1 if new else next(old) for new in is_new]
    check_rank(len(shape))
    return compute(
        shape, lambda *i: read(x, [at for at, new in zip(i, is_new, strict=True) if not new])
    ).as_view_of(x)
