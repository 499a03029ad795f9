"""Where each string of a column lies, in the layouts that Arrow has for text."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from linfuse.dialect.builder import Expr, select
from linfuse.dialect.ir.dtypes import INT32, INT64

from .memory import WORD, View, as_index, unsigned
from .steps import Strip

OFFSETS, LARGE_OFFSETS, VIEWS, FIXED = "offsets", "large offsets", "views", "fixed"
"""The three words of a source are, for each of these:

- the address of the first offset, and the address and size of the bytes;
- the address of the first view, the address of a table, and its number of buffers. The table has
  their addresses and then their sizes. The views' own buffer comes first, and an empty one last;
- the address of the first value, the stride in elements, and the bytes of an element.
"""

FEW_VIEWS, FEW_BUFFERS = "views of few buffers", 16
"""As VIEWS, with a table of this length, which is looked up in registers."""

VIEW, INLINE = 16, 12
"""The bytes of one of Arrow's views, and the most that such a view holds itself."""

_WORD_OF_VIEW = np.dtype("u4")


class Text(NamedTuple):
    first: Expr
    length: Expr
    room: Expr
    """The bytes from `first` to the end of the buffer. Under a null, they may be too few."""
    origin: Expr
    """The address of its offset or its view."""

    @property
    def is_whole(self) -> Expr:
        return unsigned(self.length) <= self.room


Reader: TypeAlias = Callable[[Expr], Text]


def reader(strip: Strip, layout: str) -> Reader:
    """It serves scalar code, and the body of a generic."""
    rows, second, third = strip.source

    def by_offsets() -> Reader:
        dtype = INT32 if layout == OFFSETS else INT64
        offsets = View(first := rows + strip.row * dtype.itemsize, dtype, [strip.rows + 1])

        def read(row: Expr) -> Text:
            start, stop = (as_index(offsets[at]) for at in (row, row + 1))
            room, origin = third - unsigned(start).minimum(third), first + row * dtype.itemsize
            return Text(second + start, stop - start, room, origin)

        return read

    def by_views() -> Reader:
        views, count = rows + strip.row * VIEW, FEW_BUFFERS if layout == FEW_VIEWS else third
        starts, sizes = (View(second + count * (k * WORD), INT64, [count]) for k in range(2))
        fields = [View(views + k, _WORD_OF_VIEW, [strip.rows], [4]) for k in (0, 8, 12)]

        def read(row: Expr) -> Text:
            length, number, offset = (as_index(field[row]) for field in fields)
            is_outside = length > INLINE
            at = select(is_outside, (number + 1).minimum(count - 1), 0)
            start, size, view = as_index(starts[at]), as_index(sizes[at]), views + row * VIEW
            offset = select(is_outside, offset, view + 4 - start)
            return Text(start + offset, length, (size - offset).maximum(0), view)

        return read

    def by_stride(row: Expr) -> Text:
        room = select(second == 1, (strip.rows - row) * third, third)
        first = rows + (strip.row + row) * second * third
        return Text(first, third, room, first)

    if layout == FIXED:
        return by_stride
    return by_views() if layout in (VIEWS, FEW_VIEWS) else by_offsets()
