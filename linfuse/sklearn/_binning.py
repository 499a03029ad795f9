"""A `Bucketizer`'s transform, with all that its edges and parameters determine worked out once."""

import functools
import itertools
from typing import Any

import numpy as np

from linfuse._quantiles.applying import Cuts
from linfuse._quantiles.data.boundaries import Zones, ragged, without_extremes
from linfuse._quantiles.data.column_types import common_dtype, float_dtype, is_blank, kind_of
from linfuse._support.chunks import apply_in_chunks
from linfuse._tables.coders import BinCoder, Coder
from linfuse._tables.encoding import Encoding, index_dtype
from linfuse._tables.entries import Bins, Name
from linfuse.dialect.ir.dtypes import FLOAT64, DType
from linfuse.dialect.support import scope
from linfuse.dialect.support.lazy import cached_property
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import is_time
from linfuse.runtime.inputs.columns import Block, Columns, ColumnType

from . import _kernels
from ._plans import Planner
from ._sparse import csr

MANY_FEATURES, FEW_ROWS = 256, 1 << 14
"""A plan takes some Python for each column. In a table that is both this wide and this short, that
outweighs a second pass, so its columns are searched a block at a time."""


def fingerprint(edges: Array) -> Any:
    """Changes with any edge. For Decimals it has their addresses, so they must be kept alive."""
    if edges.ndim == 2:
        return edges.dtype, edges.shape, edges.tobytes()
    return [(row.dtype, row.tobytes()) for row in edges]


class Binning:
    """It keeps its own copy of the edges, and threads may share it."""

    def __init__(
        self, edges: Array, zones: Zones | None, encode: str, has_nan_bin: bool, dtype: DType | None
    ) -> None:
        self.edges = edges.copy() if edges.ndim == 2 else ragged([row.copy() for row in edges])
        self.fingerprint = fingerprint(self.edges)
        self.zones, self.encode, self.has_nan_bin, self.dtype = zones, encode, has_nan_bin, dtype
        self.counts = bin_counts(edges).tolist()
        self.depth = self.counts[0] + has_nan_bin if len(set(self.counts)) == 1 else None
        """Each feature's number of codes, if that is the same for all."""
        self._accepted: Any = None
        """The types of the last table, if any values of those types have the right kinds."""
        self.boundaries = None
        """If one kernel can compare a matrix of numbers with them."""
        if edges.ndim == 2 and not is_time(edges.dtype):
            self.boundaries = np.ascontiguousarray(without_extremes(self.edges))
        self._planners: dict[DType, Planner] = {}
        self._positions = np.arange(len(edges))

    def require_kinds(self, table: Columns) -> None:
        """Each column must be of the kind of its edges. Most often its type alone shows that."""
        key = tuple((x.positions.tobytes(), x.values.dtype, x.zone) for x in table.blocks)
        if key != self._accepted:
            cuts = Cuts(self.edges, (len(self.edges), 0), None, self.zones)
            if not cuts.require_kinds(table, "X"):
                self._accepted = key

    def of_table(self, table: Columns, out: Any) -> Any:
        if out is not None and self.encode == "onehot":
            raise TypeError("out must be None for encode='onehot', whose result is sparse")
        (block, *others), (rows, width) = table.blocks, table.shape
        is_plain = block.missing is None and block.scale is None and not is_time(block.values.dtype)
        dtypes = (x.values.dtype if x.missing is None else FLOAT64 for x in table.blocks)
        dtype = self._dtype_for(functools.reduce(common_dtype, dtypes))
        if self.boundaries is not None and is_plain and not others:
            return self._by_kernel(block.values, self.boundaries, dtype, out)
        if self.depth is not None and width > MANY_FEATURES and rows < FEW_ROWS:
            cuts = Cuts(without_extremes(self.edges), (width, self.counts[0] - 1), None, self.zones)
            with scope.entered(None):
                codes = cuts.codes(table, self.has_nan_bin)
            return self._by_kernel(codes, None, dtype, out)
        planner = self._planner(dtype)
        return planner.result(table) if out is None else planner.write(table, out)

    def of_matrix(self, x: Array) -> Any:
        """For numbers in a dtype that kernels read."""
        if self.boundaries is not None:
            return self._by_kernel(x, self.boundaries, self._dtype_for(x.dtype), None)
        self.require_kinds(table := Columns(x.shape, None, [Block(self._positions, x)]))
        return self.of_table(table, None)

    def no_rows(self) -> Any:
        dtype = self._dtype_for(FLOAT64)
        hot = sum(self.counts) + self.has_nan_bin * len(self.counts)
        if self.encode == "onehot":
            return csr((np.empty(0, dtype), np.empty(0, int), np.zeros(1, int)), (0, hot))
        return np.empty((0, len(self.counts) if self.encode == "ordinal" else hot), dtype)

    def _dtype_for(self, data: DType) -> DType:
        return _float_for(data) if self.dtype is None else self.dtype

    def _by_kernel(self, x: Array, boundaries: Array | None, dtype: DType, out: Any) -> Any:
        assert self.depth is not None
        settings = boundaries, self.encode, self.depth, self.has_nan_bin
        if self.encode == "onehot":
            rows, features = x.shape
            index = index_dtype(x.size, features * self.depth)
            starts = np.arange(0, x.size + 1, features, dtype=index)
            columns = _kernels.encoded(x, *settings, index).reshape(-1)
            return csr((np.ones(x.size, dtype), columns, starts), (rows, features * self.depth))
        if out is None:
            return _kernels.encoded(x, *settings, dtype)
        return apply_in_chunks(
            lambda x, out=None: _kernels.encoded(x, *settings, dtype, out=out), x, out, 1
        )

    def _planner(self, dtype: DType) -> Planner:
        if dtype not in self._planners:
            entries: dict[Name, Bins] = dict(enumerate(map(functools.cache(Bins), self.counts)))
            self._planners[dtype] = Planner(Encoding(entries, self._coders, self.encode, dtype))
        return self._planners[dtype]

    @cached_property
    def _coders(self) -> dict[Name, Coder]:
        coders: dict[Name, Coder] = {}
        for k, (row, zone) in enumerate(itertools.zip_longest(self.edges, self.zones or ())):
            kind = None if is_blank(row) else kind_of(ColumnType(row.dtype, zone=zone))
            coders[k] = BinCoder(row, kind, zone, True, self.has_nan_bin)
        return coders


def bin_counts(edges: Array) -> Array:
    lengths = [edges.shape[1]] * len(edges) if edges.ndim == 2 else list(map(len, edges))
    return np.array([length - 1 for length in lengths])


_float_for = functools.cache(float_dtype)
