"""Where each string of a column lies, in the layouts that Arrow has for text."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from linfuse.dialect.builder import Expr, select
from linfuse.dialect.ir.dtypes import INT32, INT64

from .memory import View, as_index, unsigned
from .steps import Strip

OFFSETS, LARGE_OFFSETS, VIEWS, FIXED = "offsets", "large offsets", "views", "fixed"
"""The three words of a source are, for each of these:

- the address of the first offset, and the address and size of the bytes;
- the address of the first view, and the address and number of rows of a table, in which each
  buffer has its address and size. The views' own buffer comes first, and an empty one last;
- the address of the first value, the stride in elements, and the bytes of an element.
"""

VIEW, INLINE = 16, 12
"""The bytes of one of Arrow's views, and the most that such a view holds itself."""

_WORD_OF_VIEW = np.dtype("u4")


class Text(NamedTuple):
    first: Expr
    length: Expr
    room: Expr
    """The bytes from `first` to the end of the buffer. Under a null, they may be too few."""

    @property
    def is_whole(self) -> Expr:
        return unsigned(self.length) <= self.room


Reader: TypeAlias = Callable[[Expr], Text]


def reader(strip: Strip, layout: str) -> Reader:
    """It serves scalar code, and the body of a generic."""
    rows, second, third = strip.source

    def by_offsets() -> Reader:
        dtype = INT32 if layout == OFFSETS else INT64
        offsets = View(rows + strip.row * dtype.itemsize, dtype, [strip.rows + 1])

        def read(row: Expr) -> Text:
            start, stop = (as_index(offsets[at]) for at in (row, row + 1))
            return Text(second + start, stop - start, third - unsigned(start).minimum(third))

        return read

    def by_views() -> Reader:
        views, buffers = rows + strip.row * VIEW, View(second, INT64, [2 * third])
        fields = [View(views + k, _WORD_OF_VIEW, [strip.rows], [4]) for k in (0, 8, 12)]

        def read(row: Expr) -> Text:
            length, number, offset = (as_index(field[row]) for field in fields)
            is_outside = length > INLINE
            at = select(is_outside, (number + 1).minimum(third - 1) * 2, 0)
            start, size = (as_index(buffers[at + k]) for k in range(2))
            offset = select(is_outside, offset, views + 4 + row * VIEW - start)
            return Text(start + offset, length, (size - offset).maximum(0))

        return read

    def by_stride(row: Expr) -> Text:
        room = select(second == 1, (strip.rows - row) * third, third)
        return Text(rows + (strip.row + row) * second * third, third, room)

    if layout == FIXED:
        return by_stride
    return by_views() if layout == VIEWS else by_offsets()
