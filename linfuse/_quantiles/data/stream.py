"""Data that is read once: an iterator of chunks, or one chunk, as datasets of a good size."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from linfuse._support.chunks import CHUNK, unconverted
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.frames import frame_names

from .dataset import Dataset, dataset_of, in_order_of, read
from .sparse import is_sparse, refuse_sparse
from .table import Table

SMALL, BATCH = CHUNK, 2 * CHUNK
"""Chunks of fewer elements are gathered into a batch, as each dataset costs some milliseconds."""

_END = object()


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
        refuse_sparse(weights)
        rows, given = 0, np.atleast_1d(unconverted(weights, "weights")[0])
        names = frame_names(weights)
        for chunk in chunks:
            shape = (chunk if is_sparse(chunk) else read(chunk, "x")).shape
            chunk, shape = (chunk, shape) if shape else (np.atleast_1d(chunk), (1,))
            start, rows, row = rows, rows + shape[0], shape[1:]
            if rows > len(given) or given.shape[1:] not in ((), row, (1,) * len(row)):
                raise ValueError(
                    "weights must have a row for each row of x, or be an iterator of chunks; "
                    f"got shape {given.shape} for at least {rows} rows of shape {row}"
                )
            yield chunk, in_order_of(frame_names(chunk), given[start:rows], names)
        if rows != len(given):
            raise ValueError(f"weights must have the {rows} rows of x, got {len(given)}")


def _form(dataset: Dataset) -> tuple[Any, ...]:
    """Datasets of one form can be joined."""

    def of(at: Array, table: Table) -> tuple[Any, ...]:
        weights = table.weights is not None and table.columns and table.weights.shape[1:]
        return at.tobytes(), table.weight_dtype, weights

    return dataset.layout, *(of(*each) for each in dataset.tables)


class _Batch:
    """Copies of small datasets, as an iterator may fill the same buffer again."""

    def __init__(self, first: Dataset) -> None:
        self._form, self._layout, self._rows = _form(first), first.layout, 0
        self._room = BATCH // len(first.layout.types)
        self._buffers = [
            (at, [np.empty((self._room, x.shape[1]), x.dtype) for x in _present(table)])
            for at, table in first.tables
        ]

    def takes(self, dataset: Dataset) -> bool:
        return self._rows + dataset.rows <= self._room and _form(dataset) == self._form

    def add(self, dataset: Dataset) -> None:
        for (_, buffers), (_, table) in zip(self._buffers, dataset.tables, strict=True):
            for buffer, matrix in zip(buffers, _present(table), strict=True):
                buffer[self._rows : self._rows + len(matrix)] = matrix
        self._rows += dataset.rows

    def dataset(self) -> Dataset:
        tables = [
            (at, Table(x[: self._rows], weights[0][: self._rows] if weights else None, True))
            for at, (x, *weights) in self._buffers
        ]
        return Dataset(self._layout, tables)


def _present(table: Table) -> list[Array]:
    return [matrix for matrix in table.matrices() if matrix is not None]


def datasets_of(x: Any, weights: Any, elementwise: bool | None) -> Iterator[Dataset]:
    """Those that have elements, each valid until the next is asked for. Once a frame has been
    fitted by column, so is all that follows."""
    if not isinstance(x, Iterator):
        if (dataset := dataset_of(x, weights, elementwise)).size:
            yield dataset
        return
    batch = None
    for chunk, own in _with_weights(x, weights):
        if not (dataset := dataset_of(chunk, own, elementwise)).size:
            continue
        elementwise = elementwise or bool(dataset.layout.shape) or elementwise
        if batch and (dataset.size >= SMALL or not batch.takes(dataset)):
            yield batch.dataset()
            batch = None
        if dataset.size >= SMALL:
            yield dataset
        else:
            batch = batch or _Batch(dataset)
            batch.add(dataset)
    if batch:
        yield batch.dataset()
