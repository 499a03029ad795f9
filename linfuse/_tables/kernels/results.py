"""The last steps of a strip, which write its codes into the result.

The scratch memory has a row of `pitch` codes for each of `count` entries. `table` has each entry's
first column in a one-hot, and then each one's greatest code. That bounds a BAD code, and turns the
marks of a passthrough into 0.
"""

from typing import Any

from linfuse.dialect.builder import Expr, attribute, for_range, index, int_type
from linfuse.dialect.ir.attributes import MINOR, SCHEDULE
from linfuse.dialect.ir.dtypes import INT32, INT64, DType
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand, fill
from linfuse.dialect.ir.scalars import cast, scalar
from linfuse.passes.support.schedules import Kind

from .memory import WORD, View, as_index, load, load_word, store, unsigned
from .steps import CODE, Strip, step

SIDE = 8
"""Of the squares that are transposed. With fewer entries, half of it is."""


def _block(strip: Strip, first: Expr, width: Expr, rows: Expr, dtype: DType, order: str) -> View:
    """The strip's rows of a matrix, with their columns as the first axis in Fortran's order."""
    if order == "F":
        return View(first + strip.row * dtype.itemsize, dtype, [width, strip.rows], [rows, 1])
    return View(first + strip.row * width * dtype.itemsize, dtype, [strip.rows, width])


@step
def matrix(
    strip: Strip,
    first: Expr,
    rows: Expr,
    count: Expr,
    pitch: Expr,
    table: Expr,
    *,
    dtype: DType,
    order: str,
    side: int,
    adds_starts: bool,
) -> None:
    """The codes, or with `adds_starts` the columns of a one-hot's ones."""
    codes = View(strip.scratch, INT32, [count, strip.rows], [pitch, 1])
    target = _block(strip, first, count, rows, dtype, order)
    starts, limits = (View(table + count * (k * WORD), INT64, [count]) for k in range(2))
    entry, attributes = (0, {}) if order == "F" else (1, _transposing(side))
    with GenericBuilder(target.sizes) as builder:
        code = builder.read(codes.memref, (entry, 1 - entry))
        if adds_starts:
            start, limit = (builder.read(x.memref, (entry,)) for x in (starts, limits))
            code = cast(unsigned(code).minimum(cast(limit, INT32)), dtype) + cast(start, dtype)
        builder.write([Operand(target.memref, (0, 1))])
        builder.finish([cast(code, dtype)], **attributes, **{MINOR: True})


def _transposing(side: int) -> dict[str, Any]:
    return {SCHEDULE: {"kind": Kind.TRANSPOSE.value, "loop": 1, "lanes": side, "row_loop": 0}}


@step
def sparse_rest(
    strip: Strip,
    ones: Expr,
    ends: Expr,
    count: Expr,
    before: Expr,
    *,
    dtype: DType,
    positions: DType,
) -> None:
    """The `data` of a CSR matrix, and where each row ends, after those `before` the plan's."""
    View(ones + strip.row * count * dtype.itemsize, dtype, [strip.rows * count]).fill(
        lambda: scalar(1, dtype)
    )
    with for_range(strip.row, strip.row + strip.rows) as row:
        store(cast((before + row + 1) * count, positions), ends + row * positions.itemsize)


@step
def one_hot(
    strip: Strip,
    first: Expr,
    rows: Expr,
    count: Expr,
    pitch: Expr,
    table: Expr,
    width: Expr,
    *,
    dtype: DType,
    order: str,
) -> None:
    block = _block(strip, first, width, rows, dtype, order)
    fill(block.memref, block.sizes, scalar(0, dtype)).attributes[MINOR] = attribute(True)
    down, across = (index(1), rows) if order == "F" else (width, index(1))
    with for_range(0, count) as entry:
        start, limit = load_word(table, entry), load_word(table, count + entry)
        with for_range(0, strip.rows) as row:
            code = as_index(
                unsigned(load(int_type(32), strip.scratch + (entry * pitch + row) * CODE))
            )
            place = (strip.row + row) * down + (start + code.minimum(limit)) * across
            store(scalar(1, dtype), first + place * dtype.itemsize)
