"""The data of a fit as rows and columns."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from linfuse._support.chunks import CHUNK, chunks_of, unconverted
from linfuse.dialect.ir.dtypes import INT64, DType
from linfuse.dialect.support import scope
from linfuse.dialect.support.lazy import cached_property
from linfuse.runtime.inputs.arrays import Array, as_array
from linfuse.runtime.inputs.attoseconds import is_time

from .weights import Scale, common_scale, scale_of

SLAB = 1 << 26
"""The most elements for one call of the kernel, unless they have to be copied. Each call has a
tally to set up and merge, and cannot be interrupted."""

MAX_COLUMNS = 1 << 27
"""The cells of the first pass are numbered in 32 bits."""

Shape = tuple[int, ...]


def columns_of(shape: Shape, elementwise: bool) -> Shape:
    """The leading axes of the boundaries of data with this shape."""
    if elementwise and not shape:
        raise ValueError("with elementwise, x must have at least 1 dimension, got shape ()")
    if elementwise and math.prod(shape[1:]) > MAX_COLUMNS:
        raise ValueError(f"with elementwise, x can have {MAX_COLUMNS} columns, got shape {shape}")
    return (shape[1:] or (1,)) if elementwise else ()


def spread_shape(weights: Shape, x: Shape) -> Shape:
    """The shape in which weights broadcast to `x`."""
    for_rows = (*x[:1], *[1] * (len(x) - 1))
    if weights not in (x, x[:1], for_rows):
        raise ValueError(
            f"weights must have one weight a row or one an element of x, whose shape is {x}; "
            f"got shape {weights}"
        )
    return x if weights == x else for_rows


def refuse_times(dtype: DType, name: str) -> None:
    if is_time(dtype):
        raise TypeError(f"{name} must hold numbers, got {dtype}")


class Table:
    """It copies nothing that is an array already."""

    def __init__(self, x: Any, weights: Any, elementwise: bool) -> None:
        self.x, self.dtype = unconverted(x, "x")
        self.columns = columns_of(self.x.shape, elementwise)
        self.width = math.prod(self.columns)
        self.weights: Array | None = None
        self.weight_dtype: DType | None = None
        if weights is not None:
            given, self.weight_dtype = unconverted(weights, "weights")
            refuse_times(self.weight_dtype, "weights")
            self.weights = given.reshape(spread_shape(given.shape, self.x.shape))
        if not elementwise:  # The order does not matter, so it is that of the memory.
            order = sorted(range(self.x.ndim), key=lambda axis: -abs(self.x.strides[axis]))
            self.x = self.x.transpose(order)
            self.weights = None if self.weights is None else self.weights.transpose(order)

    @classmethod
    def of_matrix(cls, x: Array, weights: Array | None, columns: Shape) -> "Table":
        """From a slab of a table with these columns."""
        table = cls(x, weights, True)
        table.columns = columns
        return table

    @property
    def rows(self) -> int:
        return self.x.size // max(self.width, 1)

    def slabs(self, limit: int | None = None) -> Iterator[tuple[Array, Array | None]]:
        """Runs of whole rows as matrices, with weights that broadcast to them."""
        if not self.x.size:
            return
        arrays = [self.x] if self.weights is None else [self.x, self.weights]
        if not self.columns:
            arrays = [np.broadcast_to(array, self.x.shape) for array in arrays]
        most = SLAB if all(map(self._is_read_in_place, arrays)) else CHUNK
        limit = min(limit or most, most)
        for chunk in chunks_of(self.x.shape, limit, 1 if self.columns else None):
            x, *weights = (as_array(self._as_matrix(array[chunk]), "x") for array in arrays)
            yield x, weights[0] if weights else None

    def pieces(self, limit: int) -> Iterator["Table"]:
        """Its slabs, as tables."""
        for x, weights in self.slabs(limit):
            yield Table.of_matrix(x, weights, self.columns)

    def matrices(self) -> tuple[Array, Array | None]:
        """All rows as one slab."""
        x, weights = self._whole
        return as_array(x, "x"), None if weights is None else as_array(weights, "weights")

    def some_columns(self, start: int, stop: int) -> "Table":
        if stop - start == self.width:
            return self
        x, weights = self._whole
        if weights is not None and weights.shape[1] > 1:
            weights = weights[:, start:stop]
        return Table(x[:, start:stop], weights, True)

    @cached_property
    def _whole(self) -> tuple[Array, Array | None]:
        weights = self.weights
        if weights is not None and not self.columns:
            weights = np.broadcast_to(weights, self.x.shape)
        return self._as_matrix(self.x), None if weights is None else self._as_matrix(weights)

    def _as_matrix(self, array: Array, copy: bool | None = None) -> Array:
        return np.reshape(array, (len(array), -1) if self.columns else (-1, 1), copy=copy)

    def _is_read_in_place(self, array: Array) -> bool:
        try:
            self._as_matrix(array, copy=False)
        except ValueError:
            return False
        return array.flags.aligned and array.dtype.isnative

    def sample(self, count: int) -> Array:
        """Rows from all over the table. The step is irrational, so that no period hides any."""
        places = np.sort(np.arange(count) * (math.sqrt(5) - 1) / 2 % 1 * self.rows).astype(INT64)
        at = places if self.columns else np.unravel_index(places, self.x.shape or (1,))
        return as_array(self._as_matrix(np.atleast_1d(self.x)[at]), "x")

    @cached_property
    def scale(self) -> Scale | None:
        """None if no weight is given and positive."""
        if self.weights is None:
            return None
        chunks = (self.weights[chunk] for chunk in chunks_of(self.weights.shape, CHUNK))
        with scope.entered(None):
            scales = [scale_of(as_array(chunk, "weights")) for chunk in chunks]
        return common_scale(scales) if any(scales) else None
