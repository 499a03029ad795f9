"""Reads a NumPy subscript: which elements it selects, and how they are laid out in the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from linfuse.dialect.builder import Expr, Extent, int_type, select
from linfuse.dialect.core import sizes
from linfuse.dialect.core.compute import as_position, broadcast_at, check_rank, compute, element
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.promotion import agree, broadcast_shapes
from linfuse.dialect.core.sizes import Dim, Size
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.forms import windows
from linfuse.dialect.forms.windows import Span
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import BOOL, INT64, is_integer
from linfuse.dialect.ir.scalars import cast

OUTSIDE = "index {{0}} is out of range for axis {axis}, of size {{1}}"


def checked_positions(indices: Tensor, size: Dim, axis: int) -> Tensor:
    """Indices as int64 positions from 0. One that is out of range is an IndexError."""
    limit = sizes.extent(size)

    def position(*i: Expr) -> Expr:
        given, length = cast(indices[i], INT64), cast_size(limit)
        at = given if indices.dtype.kind == "u" else select(given < 0, given + length, given)
        check(at.compare("ult", length), IndexError, OUTSIDE.format(axis=axis), given, limit)
        return at

    return compute(indices.shape, position)


def cast_size(size: Extent) -> Expr | int:
    return size if isinstance(size, int) else size.resize(int_type(64))


def checked_position(number: Dim, size: Dim, axis: int) -> Dim:
    message = OUTSIDE.format(axis=axis)
    if isinstance(number, int) and abs(number) >= 1 << 62:
        raise IndexError(f"an index of {number.bit_length()} bits is out of range for axis {axis}")
    sizes.require(number, "<", size, IndexError, message)
    if not isinstance(number, int) or number < 0:
        message = f"index {{0}} is out of range for axis {axis}, whose first is {{1}}"
        sizes.require(number, ">=", -size, IndexError, message)
    return windows.from_start(number, size)


def items_of(key: Any) -> list[Any]:
    """Each is None, `...`, a slice, a size, or a Tensor of integers or bools."""
    return list(map(_item, key if isinstance(key, tuple) else (key,)))


def _item(item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if (isinstance(item, Size) or sizes.is_whole_number(item)) and not isinstance(item, bool):
        return Size(item.terms) if isinstance(item, Size) else int(item)
    allowed = "integers, slices, `...`, None, and arrays of integers or bools"
    try:
        x = as_tensor(item, "a subscript")
    except TypeError:
        if isinstance(item, Tensor):
            raise
        raise IndexError(f"a subscript must be made of {allowed}; got {item!r:.60}") from None
    if not (is_integer(x.dtype) or x.dtype == BOOL):
        if isinstance(item, list | tuple) and sizes.identical(x.size, 0):
            return x.astype(INT64)
        raise IndexError(f"a subscript must be made of {allowed}; got {x.dtype}")
    return x


def is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype == BOOL


def _axes_named(item: Any) -> int:
    return 0 if item is None or item is Ellipsis else item.ndim if is_mask(item) else 1


def check_mask(mask: Tensor, x: Tensor, first: int) -> None:
    for axis, size in enumerate(mask.shape, first):
        message = f"a mask must match the array, but has size {{0}} where axis {axis} has {{1}}"
        agree(size, x.shape[axis], message, IndexError)


class Selection:
    """The result has the axes `kept`, with the axes of `block` at `place` among them."""

    def __init__(self, x: Tensor, items: Sequence[Any]) -> None:
        self.window: list[Span] = []
        self.kept: list[int | None] = []
        """For each axis that a slice keeps, its number in `x`. None stands for a new one."""
        self.arrays: list[tuple[int, Tensor]] = []
        """The arrays of integers and the masks, each with the first axis that it names."""
        named, ellipses = sum(map(_axes_named, items)), sum(item is Ellipsis for item in items)
        if named > x.ndim:
            raise IndexError(f"the subscript names {named} axes, but the array has {x.ndim}")
        if ellipses > 1:
            raise IndexError(f"a subscript can hold one `...`, got {ellipses}")
        advanced = []  # Beside an array, NumPy counts an integer as one.
        for number, item in enumerate(items if ellipses else [*items, ...]):
            if isinstance(item, Tensor | Size | int):
                advanced.append((number, len(self.kept)))
            for part in [slice(None)] * (x.ndim - named) if item is Ellipsis else [item]:
                self._add(x, part)
        are_neighbours = advanced and advanced[-1][0] - advanced[0][0] == len(advanced) - 1
        self.place = advanced[0][1] if are_neighbours else 0
        self.part_shape = [span.length for span in self.window]
        self.positions: dict[int, Tensor] = {}
        """After `locate`: for each axis that an array names, the positions along it."""
        self.block: list[Dim] = []

    def _add(self, x: Tensor, item: Any) -> None:
        axis = len(self.window)
        if item is None:
            self.kept.append(None)
        elif isinstance(item, slice):
            self.kept.append(axis)
            self.window.append(windows.span_of(item, x.shape[axis]))
        elif isinstance(item, Tensor):
            if is_mask(item):
                check_mask(item, x, axis)
            self.arrays.append((axis, item))
            self.window += windows.whole(x.shape[axis : axis + _axes_named(item)])
        else:
            self.window.append(Span(checked_position(item, x.shape[axis], axis), 1))

    def locate(
        self, checked: Callable[[Tensor, Dim, int], Tensor] = checked_positions
    ) -> Selection:
        """Checks the arrays of integers, and finds the true elements of masks."""
        shapes: list[Sequence[Dim]] = []
        for first, array in self.arrays:
            if not is_mask(array):
                self.positions[first] = checked(array, self.part_shape[first], first)
            elif array.ndim:
                self.positions.update(enumerate(OPERATORS["nonzero"](array), first))
            else:
                known = array.literal
                shapes.append([sizes.from_data(element(array)) if known is None else int(known)])
        shapes += [at.shape for at in self.positions.values()]
        self.block = broadcast_shapes("a subscript", *shapes, error=IndexError)
        check_rank(len(self.shape))
        return self

    @property
    def shape(self) -> list[Dim]:
        return self.arranged(self.block, self.part_shape, 1)

    def arranged(self, block: Sequence[Any], by_axis: Sequence[Any], new: Any = 0) -> list[Any]:
        """In the result's order: what stands for the block's axes, and for those of `x`."""
        kept = [new if axis is None else by_axis[axis] for axis in self.kept]
        return [*kept[: self.place], *block, *kept[self.place :]]

    def located(self, in_block: Sequence[Expr]) -> dict[int, Expr]:
        """Where the arrays point for one position of the block."""
        return {
            axis: as_position(at[broadcast_at(at, in_block)]) for axis, at in self.positions.items()
        }
