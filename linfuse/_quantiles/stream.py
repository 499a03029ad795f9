"""Data that is read once: an iterator of chunks, or one chunk, as tables of a good size."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._chunks import CHUNK, unconverted
from ..dialect.dtypes import DType
from .arguments import refuse_traced
from .sparse import canonical, is_sparse, stored
from .table import Table

SMALL, BATCH = CHUNK, 2 * CHUNK
"""Chunks of fewer elements are gathered into a batch, as each table costs some milliseconds."""

_END = object()


def _refuse_sparse(weights: Any) -> None:
    if is_sparse(weights):
        raise TypeError("weights may be sparse only beside one sparse x; convert them with toarray")


def table_of(x: Any, weights: Any, elementwise: bool) -> Table:
    refuse_traced(x, weights)
    if is_sparse(x):
        x, weights = stored(canonical(x), weights, elementwise)
    _refuse_sparse(weights)
    return Table(x, weights, elementwise)


def _with_weights(chunks: Iterator[Any], weights: Any) -> Iterator[tuple[Any, Any]]:
    if weights is None:
        yield from ((chunk, None) for chunk in chunks)
    elif isinstance(weights, Iterator):
        rule = "weights must have one chunk for each chunk of x"
        for number, chunk in enumerate(chunks):
            if (own := next(weights, _END)) is _END or own is None:
                raise ValueError(f"{rule}, but has none for chunk {number}")
            yield chunk, own
        if next(weights, _END) is not _END:
            raise ValueError(f"{rule}, but has more")
    else:
        _refuse_sparse(weights)
        rows, given = 0, np.atleast_1d(unconverted(weights, "weights")[0])
        for chunk in chunks:
            chunk = chunk if is_sparse(chunk) else np.atleast_1d(unconverted(chunk, "x")[0])
            start, rows, row = rows, rows + chunk.shape[0], chunk.shape[1:]
            if rows > len(given) or given.shape[1:] not in ((), row, (1,) * len(row)):
                raise ValueError(
                    "weights must have a row for each row of x, or be an iterator of chunks; "
                    f"got shape {given.shape} for at least {rows} rows of shape {row}"
                )
            yield chunk, given[start:rows]
        if rows != len(given):
            raise ValueError(f"weights must have the {rows} rows of x, got {len(given)}")


def _form(table: Table) -> tuple[Any, ...]:
    """Tables of one form can be joined."""
    weights = table.weights is not None and table.columns and table.weights.shape[1:]
    return table.columns, table.dtype, table.weight_dtype, weights


class _Batch:
    """Copies of small tables, as an iterator may fill the same buffer again."""

    def __init__(self, first: Table) -> None:
        self.form, self._columns, self._rows = _form(first), first.columns, 0
        room = BATCH // first.width
        self._x = np.empty((room, first.width), first.dtype)
        self._weights = None
        if first.weights is not None:
            across = math.prod(first.weights.shape[1:]) if first.columns else 1
            self._weights = np.empty((room, across), first.weight_dtype)

    def takes(self, table: Table) -> bool:
        return _form(table) == self.form and self._rows + table.rows <= len(self._x)

    def add(self, table: Table) -> None:
        for x, weights in table.slabs():
            place = slice(self._rows, self._rows + len(x))
            self._x[place] = x
            if self._weights is not None:
                self._weights[place] = weights
            self._rows = place.stop

    def table(self) -> Table:
        weights = None if self._weights is None else self._weights[: self._rows]
        return Table.of_matrix(self._x[: self._rows], weights, self._columns)


def tables_of(x: Any, weights: Any, elementwise: bool) -> Iterator[Table]:
    """Each is valid until the next is asked for. Their order is not that of the chunks."""
    if not isinstance(x, Iterator):
        yield table_of(x, weights, elementwise)
        return
    batch = None
    for chunk, own in _with_weights(x, weights):
        table = table_of(chunk, own, elementwise)
        if not table.x.size:
            continue
        if table.x.size >= SMALL:
            yield table
            continue
        if batch and not batch.takes(table):
            yield batch.table()
            batch = None
        batch = batch or _Batch(table)
        batch.add(table)
    if batch:
        yield batch.table()


def common_dtype(a: DType, b: DType) -> DType:
    """As NumPy promotes them. Only bfloat16 with some others has none there."""
    try:
        return np.promote_types(a, b)
    except TypeError:
        return np.promote_types(*(np.float32 if x.kind == "V" else x for x in (a, b)))
