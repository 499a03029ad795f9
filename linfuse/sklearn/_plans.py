"""Runs an `Encoding` on a table's blocks: into a new result, into `out`, or by a kept plan."""

import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np

from linfuse._support.chunks import CHUNK, check_out, progress
from linfuse._tables.data.tables import Table
from linfuse._tables.data.values import NUMBERS, plain_bools
from linfuse._tables.encoding import Encoding
from linfuse._tables.kernels.plans import Plan
from linfuse.dialect.ir.dtypes import BOOL
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.columns import Block, Column, Columns
from linfuse.runtime.inputs.sharing import may_change
from linfuse.runtime.outputs import as_target

from ._sparse import csr

LEAST_CHUNK = 256
"""Rows that are written into `out` at once, however wide they are, as each chunk needs a plan."""

KEPT_ROWS, KEPT_VALUES, KEPT_PLANS = 512, 1 << 16, 8
"""Writing a plan takes longer than copying a batch this small to where a kept plan reads it. The
values are those of the result. With the number of plans, they bound the memory that is held."""

_READ_IN_PLACE = {*NUMBERS, BOOL}


class Planner:
    """Threads may share it: each takes a kept plan out while it runs that."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding
        self._kept_rows = min(KEPT_ROWS, KEPT_VALUES // encoding.row_size)
        self._kept: dict[Hashable, _KeptPlan] = {}

    def result(self, table: Columns) -> Any:
        rows = table.shape[0]
        if rows > self._kept_rows or not all(map(_is_read_in_place, table.blocks)):
            found = _encoded(self.encoding, table, None)
        else:
            key = tuple((x.positions.tobytes(), x.type) for x in table.blocks)
            kept = self._kept.pop(key, None) or _KeptPlan(self.encoding, table, self._kept_rows)
            found = kept.run(table)
            if len(self._kept) >= KEPT_PLANS:
                self._kept.clear()
            self._kept[key] = kept
        return csr(found, (rows, self.encoding.width)) if isinstance(found, tuple) else found

    def write(self, table: Columns, out: Any) -> Any:
        encoding, rows = self.encoding, table.shape[0]
        check_out(out, (rows, encoding.width), encoding.dtype)
        target, arrays = np.asarray(as_target(out, "out")), [x.values for x in table.blocks]
        if any(may_change(target, array) for array in arrays):
            np.copyto(target, self.result(table))
            return out
        step = max(CHUNK // encoding.width, LEAST_CHUNK)
        with progress("encoding", target.size, target, *arrays) as count:
            for start in range(0, rows, step):
                part = target[start : start + step]
                source = _rows_of(table, start, start + len(part))
                if part.flags.c_contiguous and part.flags.aligned and part.dtype == encoding.dtype:
                    encoding.dense(source, "C", part)
                else:
                    np.copyto(part, encoding.dense(source, "C"))
                count(part.size)
        return out


class _KeptPlan:
    """A plan with memory of its own, for up to `rows` rows with the types of a table's blocks."""

    def __init__(self, encoding: Encoding, table: Columns, rows: int) -> None:
        # A block of another kind than the fit's must hold only nulls, so it starts with its own.
        self._inputs = [_values_of(x)[:1].T.repeat(rows, 1).T for x in table.blocks]
        blocks = [x._replace(values=own) for x, own in zip(table.blocks, self._inputs, strict=True)]
        plans: list[Plan] = []
        self._result = _encoded(encoding, Columns((rows, table.shape[1]), None, blocks), plans)
        [self._plan] = plans

    def run(self, table: Columns) -> Any:
        rows, width = table.shape
        for own, block in zip(self._inputs, table.blocks, strict=True):
            own[:rows] = _values_of(block)
        self._plan.rerun(rows)
        if not isinstance(self._result, tuple):
            return self._result[:rows].copy()
        data, indices, ends = self._result
        return data[: rows * width].copy(), indices[: rows * width].copy(), ends[: rows + 1].copy()


def _values_of(block: Block) -> Array:
    """As `read` would leave them. A plan must not refer to a copy of its inputs."""
    return plain_bools(block.values) if block.values.dtype == BOOL else block.values


def _is_read_in_place(block: Block) -> bool:
    dtype = block.values.dtype
    is_plain = dtype in _READ_IN_PLACE or (dtype.kind in "Mm" and dtype.isnative)
    return is_plain and block.missing is None


def _encoded(encoding: Encoding, table: Columns, plans: list[Plan] | None) -> Any:
    whole = _rows_of(table, 0, table.shape[0])
    if encoding.encode == "onehot":
        return encoding.sparse(whole, plans)
    return encoding.dense(whole, "C", None, plans)


def _rows_of(table: Columns, start: int, stop: int) -> Table:
    columns: list[Any] = [None] * table.shape[1]
    for positions, values, missing, scale, zone in table.blocks:
        masks = () if missing is None else missing[start:stop].T
        for k, x, mask in itertools.zip_longest(positions.tolist(), values[start:stop].T, masks):
            columns[k] = Column(x, mask, scale, zone)
    return Table(stop - start, list(range(len(columns))), columns.__getitem__)
