"""NumPy's shared memory, on tensors that never change.

A view knows how to read itself from its base, and how to write itself back. An update goes down
that chain to the array that owns the memory, and each other view is read again on its next use.
"""

from __future__ import annotations

from collections.abc import Callable

from linfuse.dialect.support import callers

from .layouts import Strides, c_strides, is_contiguous
from .tensor import Link, Memory, Tensor


def view_of(link: Link, *, keeps_order: bool = True, made: Tensor | None = None) -> Tensor:
    """The view that `link` describes. `made` is what its `read` gives, if that is at hand."""
    base = link.base
    view = link.read(base) if made is None else made
    view.weak, view._is_scalar = False, False
    view._in_c_order = view.ndim < 2 or (keeps_order and base._in_c_order)
    if not (base._is_scalar or base._is_immutable):
        view._link = link
        base._memory.add(view)
    return view


def update(x: Tensor, new: Tensor) -> Tensor:
    """Gives `x`, and all that shares its memory, new values. Returns `x`."""
    x.check_scope()
    if x._is_scalar:
        raise TypeError("a scalar has no elements to assign; give the name a new value instead")
    if x._is_immutable:
        raise TypeError("the array is immutable in its own library; use x = x.at[key].set(new)")
    settle(x)
    chain, memory = x._chain(), x._memory
    if any(link.write is None for _, link in chain):
        raise ValueError(
            "the array is a read-only view, as a broadcast or a diagonal is; update a copy() of it"
        )
    changes = [(x, new)]
    for _, link in chain:
        assert link.write is not None
        changes.append((link.base, link.write(link.base, changes[-1][1])))
    for view in memory.live_views():
        assert view._link is not None
        view._link.is_stale = True
    for tensor, values in changes:
        tensor._assign(values)
    memory.updates += 1
    line = callers.line()
    memory.first_update = memory.first_update or line
    waiting = list(memory.maybe_shared)
    while waiting:
        other = waiting.pop()
        if other is not memory and other.lost_at is None:
            other.lost_at = line and f" at {line}"
            waiting += other.maybe_shared
    return x


def settle(x: Tensor) -> None:
    """Cuts each view of the memory of `x` loose that is a copy in NumPy, or may be one."""
    views, x._memory.views = x._memory.live_views(), None
    for view in views:
        link = view._link
        assert link is not None
        is_shared = True if link.is_shared is None else link.is_shared(strides_of(link.base))
        if is_shared:
            link.is_shared = None
            link.base._memory.add(view)
            continue
        view._link, view._memory = None, Memory()
        view._strides = c_strides(view.shape) if is_shared is False else [None] * view.ndim
        if is_shared is None:
            view._memory.maybe_shared.append(link.base._memory)
            link.base._memory.maybe_shared.append(view._memory)


def contiguity(x: Tensor) -> Callable[[Strides], bool | None]:
    """As `Link.is_shared`, for what is a view of `x` only if that is C-contiguous."""
    shape, has_gaps = x.shape, x._has_gaps
    return lambda strides: False if has_gaps else is_contiguous(shape, strides)


def share_memory(a: Tensor, b: Tensor) -> bool:
    if a._memory is b._memory:
        settle(a)
    return a._memory is b._memory


def strides_of(x: Tensor) -> Strides:
    """As NumPy would have them."""
    chain = x._chain()
    owner = chain[-1][1].base if chain else x
    unknown: Strides = [None] * owner.ndim
    strides = owner._strides or (c_strides(owner.shape) if owner._in_c_order else unknown)
    for _, link in reversed(chain):
        strides = link.strides(strides)
    return strides
