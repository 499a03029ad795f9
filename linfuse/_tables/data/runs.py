"""Where a column's values lie in memory, in the words that the steps take."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from linfuse._quantiles.data.column_types import kind_of
from linfuse._tables.kernels import layouts
from linfuse._tables.kernels.numbers import Numbers
from linfuse._tables.kernels.plans import address
from linfuse.dialect.ir.dtypes import BOOL, INT32, INT64, DType
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import is_time
from linfuse.runtime.inputs.columns import Column, ColumnType

from .arrow import pa
from .dictionaries import decoded
from .values import NUMBERS, TEXT, Values, chunks_in, text_types

ENTRIES_FOR_A_ROW, FEW_ENTRIES = 16, 4096
"""A dictionary's entries are all encoded, unless they are so many that it is quicker to decode the
rows."""

_WORDS, _PLAIN_WORDS = ColumnType(INT64), Numbers(INT64)


@dataclass(frozen=True, eq=False)
class Form:
    """What decides the step for some values. Each exists once, so it is quick to look up."""

    kind: str | None
    type: ColumnType = _WORDS
    numbers: Numbers = _PLAIN_WORDS
    layout: str = layouts.FIXED


_NULLS, _FEW_VIEWS = Form(None), Form(TEXT, layout=layouts.FEW_VIEWS)


class Run(NamedTuple):
    """Rows of a column that lie together."""

    rows: int
    form: Form
    source: tuple[int, int, int]
    validity: int
    first_bit: int
    owner: Any
    dictionary: Any = None
    """An Arrow array. If there is one, the run has positions in it."""


def stored(dtype: DType) -> DType:
    """The numbers that a kernel sees."""
    return INT64 if is_time(dtype) else np.dtype("u1") if dtype == BOOL else dtype


@functools.cache
def _form(type: ColumnType, is_strided: bool = False, dtype: DType | None = None) -> Form:
    numbers = Numbers(dtype or stored(type.dtype), is_strided, is_time(type.dtype) and not dtype)
    return Form(kind_of(type), type, numbers)


@functools.cache
def _arrow_forms() -> dict[int, Form]:
    """Of the types that have no parameters, by their ids."""
    pairs = zip(text_types(), (layouts.OFFSETS, layouts.LARGE_OFFSETS, layouts.VIEWS), strict=True)
    forms = {id: Form(TEXT, layout=layout) for id, layout in pairs}
    forms |= {pa.from_numpy_dtype(dtype).id: _form(ColumnType(dtype)) for dtype in NUMBERS}
    days = _form(ColumnType(np.dtype("M8[D]")), False, INT32)
    return forms | {pa.date32().id: days, pa.null().id: _NULLS}


def runs_of(values: Values) -> list[Run]:
    """None is empty."""
    if isinstance(values, Column):
        return [_of_column(values)] if len(values.values) else []
    return [_of_chunk(chunk) for chunk in chunks_in(values) if len(chunk)]


def _of_column(column: Column) -> Run:
    x, bits = column.values, None
    if column.missing is not None:
        bits = np.invert(np.packbits(column.missing, bitorder="little"))
    stride = x.strides[0] // x.itemsize if len(x) > 1 else 1
    source, validity = (address(x), stride, x.itemsize), 0 if bits is None else address(bits)
    return Run(len(x), _form(column.type, stride != 1), source, validity, 0, (x, bits))


def _of_chunk(chunk: Any) -> Run:
    type = chunk.type
    if (form := _arrow_forms().get(type.id)) is None:
        if pa.types.is_dictionary(type):
            if len(chunk.dictionary) > ENTRIES_FOR_A_ROW * len(chunk) + FEW_ENTRIES:
                return _of_chunk(decoded(chunk))
            return _of_chunk(chunk.indices)._replace(dictionary=chunk.dictionary)
        kind = "M" if pa.types.is_timestamp(type) else "m"
        form = _time_form(f"{kind}8[{type.unit}]", getattr(type, "tz", None) or None)
    if form is _NULLS:
        return Run(len(chunk), form, (0, 0, 0), 0, 0, None)
    (bits, first, *rest), offset = chunk.buffers(), chunk.offset
    validity = bits.address if bits is not None and chunk.null_count else 0
    table = None
    if form.layout == layouts.FIXED:
        size = form.numbers.dtype.itemsize
        source = first.address + offset * size, 1, size
    elif form.layout == layouts.VIEWS:
        table = _buffer_table([first, *rest])
        source = first.address + offset * layouts.VIEW, address(table), table.shape[1]
        form = _FEW_VIEWS if table.shape[1] == layouts.FEW_BUFFERS else form
    else:
        start = first.address + offset * (4 if form.layout == layouts.OFFSETS else 8)
        source = (start, 0, 0) if rest[0] is None else (start, rest[0].address, rest[0].size)
    return Run(len(chunk), form, source, validity, offset, (chunk, table))


@functools.cache
def _time_form(dtype: str, zone: str | None) -> Form:
    return _form(ColumnType(np.dtype(dtype), zone=zone))


def _buffer_table(buffers: list[Any]) -> Array:
    table = np.zeros((2, max(len(buffers) + 1, layouts.FEW_BUFFERS)), INT64)
    table[0, : len(buffers)] = [0 if x is None else x.address for x in buffers]
    table[1, : len(buffers)] = [0 if x is None else x.size for x in buffers]
    return table
