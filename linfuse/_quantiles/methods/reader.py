"""Runs the passes of a fit over a table."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from linfuse._quantiles.data.table import Table
from linfuse._quantiles.data.times import ticks_of
from linfuse._quantiles.data.weights import Scale, carry
from linfuse._support.chunks import progress
from linfuse.dialect.ir.dtypes import INT64
from linfuse.dialect.support import scope
from linfuse.runtime.cpu.native import native
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import is_time

from .grid import Grid
from .tally import HIGH, LOW, WEIGHT, Plan, tally, tally_kept

ELEMENTS_FOR_A_CELL, ELEMENTS_FOR_A_THREAD = 8, 1 << 15
"""What a further thread has to take on, to pay for waking it and for its own tally."""

KEPT_BYTES = 64 << 20
"""The room for the entries that a pass keeps. Only the part that is used takes memory."""


def merged(total: Array | None, cells: Array) -> Array:
    """The cells of two parts of the data, in `total`."""
    if total is None:
        return cells.astype(INT64)
    np.minimum(total[:, LOW], cells[:, LOW], out=total[:, LOW])
    np.maximum(total[:, HIGH], cells[:, HIGH], out=total[:, HIGH])
    total[:, WEIGHT:] += cells[:, WEIGHT:]
    carry(total[:, WEIGHT:])
    return total


class Reader:
    """For a table that has elements."""

    def __init__(self, table: Table, scale: Scale, keeps: bool = True) -> None:
        self._table, self._scale = table, scale
        entry_bytes = 24 if table.weights is not None else 2 * max(table.dtype.itemsize, 4)
        self._kept_share = min(KEPT_BYTES / entry_bytes / table.x.size, 1.0) if keeps else 0.0
        self._kept: list[tuple[Array, Array]] = []
        """For each slab, the entries that lie in the last grid and their numbers, if all fitted."""

    def cells(self, grid: Grid) -> Array:
        """One pass: `[grid.cells, fields]`, in int64."""
        fixed: list[Any] = [grid.root.fields, *grid.tables(), grid.root.cells, grid.cells]
        fixed += [grid.bits, self._scale.least, self._scale.most, self._scale.limbs]

        def plan(parts: Any, room: Any) -> Plan:
            return Plan._make([*fixed, parts, room])

        total, kept = None, []
        if not grid.is_nested:
            self._kept = []
        with scope.entered(None):  # It may be called on plain arrays while a function is traced.
            results = self._on_kept(plan) if self._kept else self._on_table(grid, plan)
            for tallies, entries, counts in results:
                kept.append((entries, counts))
                for part in tallies:
                    total = merged(total, part[:-1])
        is_whole = all(counts.max() < entries.shape[1] for entries, counts in kept)
        self._kept = kept if grid.intervals and is_whole else []
        assert total is not None
        return total

    def _on_kept(self, plan: Callable[[int, int], Plan]) -> Iterator[tuple[Array, ...]]:
        while self._kept:
            entries, counts = self._kept.pop()
            room = int(counts.max()) + 2
            yield tally_kept(entries, counts, self._table.weight_dtype, plan(len(counts), room))

    def _on_table(
        self, grid: Grid, plan: Callable[[int, int], Plan]
    ) -> Iterator[tuple[Array, ...]]:
        least = ELEMENTS_FOR_A_CELL * grid.cells + ELEMENTS_FOR_A_THREAD
        with progress("fitting", self._table.x.size, self._table.x) as count:
            for x, weights in self._table.slabs():
                parts = max(min(native().threads, x.size // least), 1)
                room = int(x.size * self._kept_share / parts) if grid.intervals else 0
                column_axis = int(x.shape[1] > 1 and abs(x.strides[1]) <= abs(x.strides[0]))
                if not column_axis:
                    x, weights = x.T, None if weights is None else weights.T
                yield tally(
                    ticks_of(x), weights, column_axis, plan(parts, room + 2), is_time(x.dtype)
                )
                count(x.size)
