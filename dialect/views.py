"""NumPy's shared memory, on tensors that never change.

A view knows how to read itself from its base, and how to write itself back. An update goes down
that chain to the array that owns the memory, and each other view is read again on its next use.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from . import callers, shaped
from .layouts import Strides, c_strides, is_contiguous
from .nest import outside_bodies

if TYPE_CHECKING:
    from .tensor import Tensor


@dataclass
class Link:
    """What ties a view to its base."""

    base: Tensor
    read: Callable[[Tensor], Tensor]
    write: Callable[[Tensor, Tensor], Tensor] | None
    """From the base and new values of the view, the new base. None if the view is read-only."""
    strides: Callable[[Strides], Strides]
    """The view's, from those of its base."""
    is_shared: Callable[[Strides], bool | None] | None = None
    """For what NumPy copies unless the base's strides allow a view, such as a reshape. It may
    specialize on sizes, so it is asked only once there is an update. None: it cannot be known."""
    is_stale: bool = False


class Memory:
    """What an array and its views have in common."""

    def __init__(self) -> None:
        self.updates = 0
        self.first_update = ""
        """The user's line."""
        self.views: weakref.WeakValueDictionary[int, Tensor] | None = None
        """In the order in which they were made, so that each comes after its base."""
        self.maybe_shared: list[Memory] = []
        self.lost_at: str | None = None
        """The line that has updated one of those."""

    def add(self, view: Tensor) -> None:
        if self.views is None:
            self.views = weakref.WeakValueDictionary()
        self.views[id(view)], view._memory = view, self

    def live_views(self) -> list[Tensor]:
        return [] if self.views is None else list(self.views.values())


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


def _chain(x: Tensor) -> list[tuple[Tensor, Link]]:
    """From `x` down, each view and its link."""
    chain = []
    while x._link is not None:
        chain.append((x, x._link))
        x = x._link.base
    return chain


def refresh(x: Tensor) -> None:
    """Brings a view up to date."""
    if x._memory.lost_at is not None:
        raise TypeError(
            f"this array may share memory with one that was changed in place{x._memory.lost_at}: "
            "NumPy's reshape makes a view or a copy, by strides that jit does not know. "
            "Reshape a copy() of the array, or update the array itself"
        )
    if x._link is None or not x._link.is_stale:
        return
    with outside_bodies():
        for view, link in reversed(_chain(x)):
            if link.is_stale:
                _assign(view, link.read(link.base))


def _assign(x: Tensor, new: Tensor) -> None:
    x._value = shaped.cast_shape(new.value, shaped.static_part(x.shape))
    x.literal = x.resolve = None
    if x._link is not None:
        x._link.is_stale = False


def update(x: Tensor, new: Tensor) -> None:
    """Gives `x`, and all that shares its memory, new values."""
    settle(x)
    chain, memory = _chain(x), x._memory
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
    for change in changes:
        _assign(*change)
    memory.updates += 1
    line = callers.line()
    memory.first_update = memory.first_update or line
    waiting = list(memory.maybe_shared)
    while waiting:
        other = waiting.pop()
        if other is not memory and other.lost_at is None:
            other.lost_at = line and f" at {line}"
            waiting += other.maybe_shared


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
    chain = _chain(x)
    owner = chain[-1][1].base if chain else x
    unknown: Strides = [None] * owner.ndim
    strides = owner._strides or (c_strides(owner.shape) if owner._in_c_order else unknown)
    for _, link in reversed(chain):
        strides = link.strides(strides)
    return strides
