"""The strides that NumPy would give a traced array, which decide whether a reshape is a view."""

from collections.abc import Sequence
from typing import TypeAlias

from . import sizes
from .sizes import Dim

Strides: TypeAlias = list[Dim | None]
"""In elements. None is one that is not known."""


def c_strides(shape: Sequence[Dim]) -> Strides:
    return [sizes.total(shape[axis + 1 :]) for axis in range(len(shape))]


def times(stride: Dim | None, factor: Dim) -> Dim | None:
    return None if stride is None else stride * factor


def is_contiguous(shape: Sequence[Dim], strides: Strides) -> bool | None:
    """Whether it lies in C order without gaps. None if that cannot be known."""
    axes = _long_axes(shape, strides)
    return _merge([*axes, (1, 1)])


def can_reshape(shape: Sequence[Dim], strides: Strides, new: Sequence[Dim]) -> bool | None:
    """Whether NumPy gives a view: the axes that are merged must follow one another in memory."""
    if _are_dense(shape, strides):
        return True
    groups = _groups(_long_axes(shape, strides), new)
    return None if groups is None else _all([_merge(old) for old, _ in groups])


def reshaped(shape: Sequence[Dim], strides: Strides, new: Sequence[Dim]) -> Strides:
    """The strides of that view."""
    if _are_dense(shape, strides):
        return c_strides(new)
    result: Strides = [None] * len(new)
    for old, axes in _groups(_long_axes(shape, strides), new) or ():
        for k, axis in enumerate(axes):
            result[axis] = times(old[-1][1], sizes.total([new[later] for later in axes[k + 1 :]]))
    return result


_Axis: TypeAlias = tuple[Dim, Dim | None]
"""A size and a stride."""


def _are_dense(shape: Sequence[Dim], strides: Strides) -> bool:
    """Specializes on nothing."""
    pairs = zip(strides, c_strides(shape), strict=True)
    return all(a is not None and b is not None and sizes.identical(a, b) for a, b in pairs)


def _long_axes(shape: Sequence[Dim], strides: Strides) -> list[_Axis]:
    return [axis for axis in zip(shape, strides, strict=True) if not sizes.is_one(axis[0])]


def _all(answers: Sequence[bool | None]) -> bool | None:
    return False if False in answers else None if None in answers else True


def _merge(axes: Sequence[_Axis]) -> bool | None:
    def follows(outer: Dim | None, size: Dim, inner: Dim | None) -> bool | None:
        if outer is not None and inner is not None:
            return sizes.decided(outer, "==", size * inner)
        # A stride of 1 is no multiple of a longer axis's.
        is_unit = outer is not None and sizes.identical(outer, 1)
        return False if is_unit and sizes.decided(size, ">", 1) else None

    return _all([follows(a[1], *b) for a, b in zip(axes, axes[1:], strict=False)])  # noqa: RUF007


def _groups(axes: list[_Axis], new: Sequence[Dim]) -> list[tuple[list[_Axis], list[int]]] | None:
    """Runs of old axes, each with the new axes that have as many elements."""
    targets = [axis for axis, size in enumerate(new) if not sizes.is_one(size)]
    groups: list[tuple[list[_Axis], list[int]]] = []
    while len(axes) > 1 and len(targets) > 1:
        taken = given = 1
        while taken < len(axes) and given < len(targets):
            before = sizes.total([size for size, _ in axes[:taken]])
            after = sizes.total([new[axis] for axis in targets[:given]])
            if sizes.decided(before, "==", after):
                break
            if (is_less := sizes.decided(before, "<", after)) is None:
                return None
            taken, given = taken + is_less, given + (not is_less)
        else:
            break
        groups.append((axes[:taken], targets[:given]))
        axes, targets = axes[taken:], targets[given:]
    return [*groups, (axes, targets)] if axes else groups
