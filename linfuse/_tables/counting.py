"""How often each distinct value of a column occurs. The counts are exact, and they merge."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from linfuse._quantiles.data.column_types import in_one_type, type_name
from linfuse.dialect.ir.dtypes import INT64, is_float
from linfuse.runtime.cpu.native import native
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.columns import Column, ColumnType

from .conversions import as_row
from .data.arrow import pa, pc
from .data.dictionaries import DAMAGED, entries_at
from .data.runs import Run, runs_of
from .data.values import Values, as_column, chunks_in, is_categorical, is_text, row_count
from .kernels import hash_tables, text
from .kernels.plans import Plan, address

MAX_DISTINCT, MAX_BYTES = 10_000_000, 1 << 30
"""Of one column's distinct values. Merging their counts takes a few times their bytes."""

TASK_ROWS, FEW_DISTINCT = 1 << 19, 1 << 15
"""The most rows that one task counts, and the values for which its table has room at first. That
table stays in the L2 cache. If it fills up, the rows are counted again in one with room for all."""

FEW_ROWS = 1 << 14
"""The fewest that are worth a task."""


class Counts(NamedTuple):
    parts: tuple[tuple[Any, Array], ...]
    """Values with their counts: NumPy vectors, or Arrow arrays for text. Those of the first are
    distinct. The others wait until they are as many, so that merging takes linear time."""
    type: ColumnType | None
    """None for text."""

    @property
    def size(self) -> int:
        """The least number of distinct values that there can be."""
        return len(self.parts[0][1])

    def merged(self, other: "Counts") -> "Counts":
        a, b = (self, other) if self.type == other.type else _in_one_type(self, other)
        a, b = (a, b) if a.size >= b.size else (b, a)
        both = Counts(a.parts + b.parts, a.type)
        waiting = sum(len(counts) + FEW_ROWS // 16 for _, counts in both.parts[1:])
        return both.settled() if waiting >= both.size else both

    def settled(self) -> "Counts":
        """With one part."""
        if len(self.parts) == 1:
            return self
        values, counts = zip(*self.parts, strict=True)
        return _summed(values, np.concatenate(counts), self.type)

    def vocabulary(self, min_count: int, max_size: int | None) -> Any:
        """In ascending order: a row of numbers or times, or an Arrow array of text."""
        [(values, counts)] = self.settled().parts
        order = pc.sort_indices(values).to_numpy() if self.type is None else np.arange(len(counts))
        order = order[counts[order] >= min_count]
        if max_size is not None and len(order) > max_size:
            order = order[np.sort(np.argsort(-counts[order], kind="stable")[:max_size])]
        if self.type is None:
            return _valid_text(values.take(order))
        return as_row(Column(values[order], None, self.type.scale))


def _valid_text(texts: Any) -> Any:
    """Other bytes could be neither saved nor named."""
    try:
        texts.validate(full=True)
    except ValueError:
        raise ValueError("has text that is not valid UTF-8; decode it properly") from None
    return texts


def _summed(parts: Any, counts: Array, type: ColumnType | None) -> Counts:
    if type is None:
        encoded = pa.concat_arrays(parts).dictionary_encode()
        values, places = encoded.dictionary, encoded.indices.to_numpy()
    else:
        values, places = np.unique(np.concatenate(parts), return_inverse=True)
    if len(values) > MAX_DISTINCT or values.nbytes > MAX_BYTES:
        raise ValueError(
            f"has {len(values):,} distinct values in {values.nbytes:,} bytes, but Categories can "
            f"count {MAX_DISTINCT:,} in {MAX_BYTES:,}; use Hashed, or Bins for numbers"
        )
    totals = np.zeros(len(values), INT64)
    np.add.at(totals, places, counts)
    return Counts(((values, totals),), type)


def _in_one_type(a: Counts, b: Counts) -> list[Counts]:
    assert a.type is not None and b.type is not None
    [(first, first_counts)], [(second, second_counts)] = a.settled().parts, b.settled().parts
    if (found := in_one_type([(first, a.type), (second, b.type)])) is None:
        raise ValueError(
            f"is {type_name(a.type)} in some batches and {type_name(b.type)} in others, and no "
            "type holds the values of both exactly; convert the batches to one"
        )
    pairs = zip(found[0], (first_counts, second_counts), strict=True)
    return [Counts((part,), found[1]) for part in pairs]


def counted(values: Values, limit: int | None = None) -> Counts | None:
    """For a column that has a value. None as soon as it is seen to have more than `limit`."""
    total = None
    for part in _parts(values if is_text(values) else as_column(values), limit is not None):
        total = part if total is None else total.merged(part)
        if limit is not None and total.size > limit:
            return None
    return total


def _parts(values: Values, starts_small: bool) -> Iterator[Counts]:
    if is_categorical(values):
        for chunk in chunks_in(values):
            found = pc.value_counts(chunk.indices)
            texts = entries_at(chunk.dictionary, found.field("values")).cast(pa.large_string())
            counts = found.field("counts").filter(texts.is_valid()).to_numpy()
            yield _summed([texts.drop_null()], counts, None)
        return
    start, rows = 0, row_count(values)
    while start < rows:
        stop = start + (FEW_ROWS if starts_small and not start else native().threads * TASK_ROWS)
        yield _of_slab(values, slice(start, stop))
        start = stop


def _of_slab(values: Values, rows: slice) -> Counts:
    if not isinstance(values, Column):
        offsets, content, counts = _distinct(runs_of(values[rows]))
        buffers = map(pa.py_buffer, (offsets, content))
        return _summed([pa.LargeStringArray.from_buffers(len(counts), *buffers)], counts, None)
    missing = None if values.missing is None else values.missing[rows]
    _, content, counts = _distinct(runs_of(Column(values.values[rows], missing)))
    found = content.view(values.values.dtype)
    is_there = found == found
    found = found[is_there] + 0 if is_float(found.dtype) else found[is_there]  # -0.0 is 0.0.
    return _summed([found], counts[is_there], values.type)


def tallied(runs: list[Run], tasks: int = 1, capacity: int | None = None) -> hash_tables.HashTables:
    """With a table for each task, which refers to the runs' memory."""
    rows = sum(run.rows for run in runs)
    share = max(-(-rows // tasks), 1)
    tables = hash_tables.HashTables(tasks, min(share, capacity or share))
    plan, start = Plan(rows, share), 0
    plan.line()
    for run in runs:
        arguments = address(tables.words), run.validity, run.first_bit
        step = text.tally(layout=run.form.layout)
        plan.piece(step, start, start + run.rows, 0, 0, 0, *run.source, *arguments)
        start += run.rows
    plan.run()
    if tables.records[:, 0, hash_tables.LENGTH].any():
        raise ValueError(DAMAGED)
    return tables


def _distinct(runs: list[Run]) -> tuple[Array, Array, Array]:
    """The offsets, bytes and counts of the values that each task has met."""
    tasks = min(native().threads, sum(run.rows for run in runs) // FEW_ROWS + 1)
    tables = tallied(runs, tasks, FEW_DISTINCT)
    if tables.words[:, hash_tables.SIZE].max() > FEW_DISTINCT:
        tables = tallied(runs, tasks)
    sizes = tables.words[:, hash_tables.SIZE]
    records = np.concatenate([own[1 : n + 1] for own, n in zip(tables.records, sizes, strict=True)])
    offsets = np.concatenate([[0], records[:, hash_tables.LENGTH].cumsum()])
    content, plan = np.empty(offsets[-1], np.uint8), Plan(len(records), FEW_ROWS)
    plan.whole(text.collect(), address(records), address(offsets), address(content))
    plan.run()
    return offsets, content, records[:, hash_tables.COUNT]
