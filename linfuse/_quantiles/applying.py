"""The bucket of each value, between boundaries as the fit gives them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from linfuse._eager.column_calls import names_of
from linfuse._jit import jit
from linfuse._support.chunks import apply_in_chunks
from linfuse._tracing.labelled.base import Labelled
from linfuse._types import Tensor
from linfuse.dialect.core.compute import element
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import INT32, INT64, is_float
from linfuse.dialect.ops.comparisons import where
from linfuse.dialect.ops.reshaping import moveaxis
from linfuse.dialect.ops.searching import searchsorted
from linfuse.dialect.support import scope
from linfuse.runtime.inputs.arrays import Array, as_array
from linfuse.runtime.inputs.attoseconds import NAT, is_time
from linfuse.runtime.inputs.columns import Block, Columns, ColumnType
from linfuse.runtime.inputs.frames import column_label

from .data.boundaries import Boundaries, Zones
from .data.column_types import are_comparable, described, is_blank, numbers_of, searchable
from .data.dataset import Names, as_columns, has_times, has_values, positions_in
from .data.given_boundaries import read_boundaries
from .data.table import Shape
from .data.times import ticks_of

_ASCENDING = "boundaries must be in ascending order, with NaN last"
_NONE = np.empty(0, INT64)


@jit(target="cpu", static_argnames=("nan_is_own", "out_int32"))
def buckets(x: Tensor, boundaries: Tensor, nan_is_own: bool, out_int32: bool = False) -> Tensor:
    """With a row of boundaries for each column, or one for all."""
    count = boundaries.shape[-1]
    if boundaries.ndim == 1 or x.ndim == 1:
        found = searchsorted(boundaries.reshape(count), x, "right", out_int32=out_int32)
    else:
        found = searchsorted(boundaries, moveaxis(x, 0, -1), "right", out_int32=out_int32)
        found = moveaxis(found, -1, 0)
    return found + (x != x) if nan_is_own and (is_float(x.dtype) or is_time(x.dtype)) else found


@jit(target="cpu")
def _block_buckets(x: Tensor, boundaries: Tensor, missing: Tensor | None, null: Any) -> Tensor:
    """`null` is the bucket of NaN, and of what is `missing`."""
    found = buckets(x, boundaries, False, True)
    return where(x != x if missing is None else missing, null, found)


@jit(target="cpu")
def _tick_buckets(x: Tensor, boundaries: Tensor, missing: Tensor | None, null: Any) -> Tensor:
    """As `_block_buckets`, for the ticks of times, which have NaT in place of `missing`."""
    found: Tensor = _block_buckets(x, boundaries, x == NAT, null)
    return found


@jit(target="cpu")
def _widened(codes: Tensor) -> Tensor:
    return codes.astype(INT64)


def _descents(boundaries: Any) -> Any:
    """For an array, traced or not."""
    before, after = boundaries[..., :-1], boundaries[..., 1:]
    return (after < before) | ((before != before) & (after == after))


def require_shape(boundaries: Shape, x: Shape) -> None:
    allowed = [(), (x[1:] or (1,))] if x else [()]
    if not boundaries or boundaries[:-1] not in allowed:
        raise ValueError(
            "boundaries must be one row for all of x, or have a row for each column of x, "
            f"whose shape is {x}; got shape {boundaries}"
        )


def _rows_for(known: Names | None, wanted: Names | None) -> Array | None:
    """None if they go by position, as one side has no names."""
    if known is None or wanted is None:
        return None
    return positions_in(known, wanted, "the columns of x must be among those of the fit,")


def traced_buckets(table: Any, given: Any, nan_is_own: bool) -> Tensor:
    x, boundaries = as_tensor(table, "x"), as_tensor(given, "boundaries")
    if (known := names_of(given)) is not None and x.ndim == 1 and isinstance(table, Labelled):
        raise TypeError(
            "x is a Series, whose name jit does not see, and boundaries are those of a frame; "
            "pass the boundaries of its column, as boundaries[name] gives them"
        )
    if (at := _rows_for(known, names_of(table))) is not None:
        boundaries = boundaries[at]
    if boundaries.ndim not in (1, max(x.ndim, 2)):
        raise ValueError(
            "boundaries must be one row for all of x, or have a row for each column of x, "
            f"which has {x.ndim} dimensions; got {boundaries.ndim}"
        )
    check(~element(_descents(boundaries).any()), ValueError, _ASCENDING)
    found: Tensor = buckets(x, boundaries, nan_is_own)
    return found


class Cuts(NamedTuple):
    """Boundaries in any of their forms, and checked."""

    rows: Array
    """As `boundaries` describes them."""
    shape: Shape
    names: Names | None = None
    zones: Zones | None = None

    @staticmethod
    def of(given: Any) -> "Cuts":
        found, shape, zones = read_boundaries(given)
        cuts = Cuts(found, shape, given.names if isinstance(given, Boundaries) else None, zones)
        for rows in [cuts.rows] if cuts.rows.ndim == 2 else cuts.rows:
            with np.errstate(invalid="ignore"):
                if (descents := _descents(rows)).any():
                    row = np.atleast_2d(rows)[np.atleast_2d(descents).any(1).argmax()]
                    raise ValueError(f"{_ASCENDING}, got {numbers_of(row)!r:.200}")
        return cuts

    def for_columns(self, names: Names | None) -> "Cuts":
        """Those of the columns with these names, if both sides have any."""
        if (at := _rows_for(self.names, names)) is None:
            return self
        zones = self.zones and tuple(self.zones[k] for k in at)
        return Cuts(self.rows[at], (len(at), self.shape[-1]), names, zones)

    def require_kinds(self, x: Columns, name: str) -> bool:
        """Each column must be of the kind of its boundaries, unless either has only nulls. Gives
        whether a column has passed only because it has no values."""
        if not has_times(x) and not self._has_times():
            return False
        is_by_nulls = False
        for block in x.blocks:
            own = ((k, *self._row(position)) for k, position in enumerate(block.positions))
            others = [
                k for k, row, type in own if not (are_comparable(type, block.type) or is_blank(row))
            ]
            if others and (is_wrong := has_values(block)[others]).any():
                position = block.positions[others[is_wrong.argmax()]]
                _, type = self._row(position)
                raise TypeError(
                    f"{column_label(name, x.names, position, x.shape[1:] > (1,))} must hold "
                    f"{described(type)}, as its boundaries do; got {described(block.type)}"
                )
            is_by_nulls |= bool(others)
        return is_by_nulls

    def _has_times(self) -> bool:
        return any(is_time(x.dtype) for x in ([self.rows] if self.rows.ndim == 2 else self.rows))

    def _row(self, position: int) -> tuple[Array, ColumnType]:
        """The boundaries of a column."""
        at = position if len(self.shape) > 1 else 0
        return self.rows[at], ColumnType(
            self.rows[at].dtype, zone=self.zones[at] if self.zones else None
        )

    def apply(self, x: Columns | Array, nan_is_own: bool, out: Any = None) -> Any:
        cuts = self.for_columns(x.names if isinstance(x, Columns) else None)
        require_shape(cuts.shape, x.shape)
        if out is not None:  # It may overlap them.
            cuts = cuts._replace(rows=cuts.rows.copy())

        def search(x: Columns | Array, out: Any = None) -> Any:
            if isinstance(x, Columns):
                return _widened(cuts.codes(x, nan_is_own).reshape(x.shape), out=out)
            if cuts.rows.ndim == 2 and not has_times(x) and not cuts._has_times():
                return buckets(x, cuts.rows.reshape(cuts.shape), nan_is_own, out=out)
            columns = as_columns(as_array(x, "x").reshape(-1, len(cuts.rows)))
            return _widened(cuts.codes(columns, nan_is_own).reshape(x.shape), out=out)

        with scope.entered(None):
            if isinstance(x, Columns):
                return search(x, out)
            return apply_in_chunks(search, x, out, x.ndim if len(cuts.shape) == 1 else 1)

    def codes(self, x: Columns, nan_is_own: bool) -> Array:
        """A matrix of int32, in which each column's lie together."""
        self.require_kinds(x, "x")
        width, rows = sum(len(block.positions) for block in x.blocks), x.shape[0] if x.shape else 1
        codes = np.empty((width, rows), INT32)
        null = np.int32(self.shape[-1] + nan_is_own)
        for block in x.blocks:
            search = _tick_buckets if is_time(block.values.dtype) else _block_buckets
            for own, boundaries in self._searches(block):
                at = block.positions[own]
                missing = None if block.missing is None else block.missing[:, own]
                given = ticks_of(as_array(block.values[:, own], "x")), boundaries, missing, null
                if len(at) == 1:
                    search(*given, out=codes[at[0], :, None])
                else:
                    codes[at] = search(*given).T
        return codes.T

    def _searches(self, block: Block) -> Iterator[tuple[slice, Array]]:
        """Columns of the block, with boundaries that a kernel can compare them with."""

        def of_column(position: int) -> Array:
            row, type = self._row(position)  # Where the kinds differ, one side has only nulls.
            return searchable(row, block.type) if are_comparable(type, block.type) else _NONE

        if len(self.shape) == 1:
            yield slice(None), of_column(0)
        elif self._are_searchable(block):
            yield slice(None), ticks_of(self.rows[block.positions])
        else:
            for k, position in enumerate(block.positions):
                yield slice(k, k + 1), of_column(position)

    def _are_searchable(self, block: Block) -> bool:
        """Whether the rows are a matrix that serves the block as it is."""
        if is_time(self.rows.dtype) or is_time(block.values.dtype):
            return self.rows.dtype == block.values.dtype and not np.isnat(self.rows).any()
        return self.rows.ndim == 2 and block.scale is None
