"""Encodes a table: writes the plan for its columns, and runs that straight into the result."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from linfuse.dialect.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType, is_float
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.columns import Column

from .coders import Coder, CrossCoder, Passer, wrong_kind
from .conversions import as_floats, as_row
from .data.arrow import pa
from .data.dictionaries import DAMAGED
from .data.runs import Run, runs_of, stored
from .data.tables import Table
from .data.values import (
    TEXT,
    Values,
    as_column,
    blamed,
    is_categorical,
    is_text,
    kind_in,
    read,
    row_count,
    rows_in,
)
from .entries import PASSTHROUGH, Cross, Entry, Name, crosses_in_order
from .kernels import numbers, results
from .kernels.plans import Plan, address, allocate
from .kernels.steps import BAD, CODE

STRIP_CODES, LEAST_STRIP, MOST_STRIP = 1 << 16, 16, 1 << 13
"""A strip's codes take 256 KB of the L2 cache. In shorter strips, the hardware's prefetcher starts
over too often."""

DENSE_STRIP = 1 << 17
"""Elements of a dense one-hot in a strip. They stay in the cache from their zeros to their ones."""

COPIED_ROWS, SLAB_CODES = 1 << 15, 1 << 27
"""For one run of a plan: the rows where a column has to be copied, as Python's strings are, which
bounds that memory; and else the codes, so that Ctrl-C is heard within a second."""


def result_dtype(given: DType | None, encode: str, entries: Mapping[Name, Entry]) -> DType:
    if given is not None:
        return given
    if encode != "ordinal":
        return FLOAT32
    return FLOAT64 if PASSTHROUGH in entries.values() else INT32


def index_dtype(elements: int, width: int) -> DType:
    """For the positions in a CSR matrix."""
    return INT32 if max(elements, width) < 1 << 31 else INT64


def require_room(dtype: DType, name: Name, greatest: int) -> None:
    """For the ordinal codes of a column."""
    if is_float(dtype):
        most = 1 << np.finfo(dtype).nmant + 1
    else:
        most = 1 if dtype == BOOL else np.iinfo(dtype).max
    if greatest > most:
        raise ValueError(
            f"dtype must hold the codes of {name!r}, which go up to {greatest}, "
            f"got {dtype}; choose a wider one"
        )


class Encoding:
    """The fitted entries, and the form of the result. It never changes, so threads can share it."""

    def __init__(
        self,
        entries: Mapping[Name, Entry],
        fitted: Mapping[Name, Coder],
        encode: str,
        dtype: DType | None,
    ) -> None:
        """`fitted` has the coders of all entries but crosses and passthroughs."""
        self.names, self.encode = list(entries), encode
        self.dtype = result_dtype(dtype, encode, entries)
        number = {name: k for k, name in enumerate(entries)}
        self.coders: list[Coder | CrossCoder] = [
            CrossCoder([number[part] for part in entry.entries], int(entry.size))
            if isinstance(entry, Cross)
            else fitted.get(name) or Passer(self.dtype)
            for name, entry in entries.items()
        ]
        self.read = [(k, x) for k, x in enumerate(self.coders) if isinstance(x, Coder)]
        self.columns = [self.names[k] for k, _ in self.read]
        crossed = {k: x for k, x in enumerate(self.coders) if isinstance(x, CrossCoder)}
        self.crosses = [(number[name], crossed[number[name]]) for name in crosses_in_order(entries)]
        self._check_dtype()
        widths = np.array([coder.width for coder in self.coders], INT64)
        self.starts, count = widths.cumsum() - widths, len(widths)
        self.width = count if encode == "ordinal" else int(widths.sum())
        self.row_size = count if encode == "onehot" else self.width
        """The values that the result stores for a row."""
        self._table = np.concatenate([self.starts, widths - 1])
        strip = min(STRIP_CODES // count, MOST_STRIP)
        if encode == "onehot-dense":
            strip = min(strip, DENSE_STRIP // self.width)
        self._strip = max(strip // LEAST_STRIP, 1) * LEAST_STRIP
        self._pitch = self._strip + 16  # Rows a power of two apart would evict one another.
        self._places = [
            (np.array(cross.parts, INT64) - k) * self._pitch * CODE for k, cross in self.crosses
        ]

    def _check_dtype(self) -> None:
        dtype = self.dtype
        for name, coder in zip(self.names, self.coders, strict=True):
            if isinstance(coder, Passer) and not is_float(dtype):
                raise ValueError(f"dtype must be a float for the passthrough {name!r}, got {dtype}")
            if self.encode == "ordinal":
                require_room(dtype, name, coder.width - 1)

    def dense(
        self, table: Table, order: str, out: Array | None = None, ran: list[Plan] | None = None
    ) -> Array:
        """The ordinal codes or the dense one-hot, in the order "C" or "F". The caller sees to it
        that `out` has the result's shape, dtype and order, and overlaps no column. `ran` gets the
        plans."""
        rows, size, dtype = table.rows, self.dtype.itemsize, stored(self.dtype)
        down, across = (self.width, 1) if order == "C" else (1, rows)
        if out is not None:
            result = out
        elif order == "C":
            result = allocate((rows, self.width), self.dtype)
        else:
            result = allocate((self.width, rows), self.dtype).T
        for start, plan, passed in self._plans(table, ran):
            first = address(result) + start * down * size
            if self.encode == "ordinal":
                self._write_codes(plan, first, rows, dtype, order, False)
            else:
                step = results.one_hot(dtype=dtype, order=order)
                plan.whole(step, first, rows, *self._scratch(), self.width)
            for k, runs in passed:
                column = k if self.encode == "ordinal" else int(self.starts[k])
                self._pass(plan, k, runs, first + column * across * size, down)
        return result

    def sparse(self, table: Table, ran: list[Plan] | None = None) -> tuple[Array, Array, Array]:
        """The `data`, `indices` and `indptr` of the one-hot as a CSR matrix."""
        rows, count, size = table.rows, len(self.coders), self.dtype.itemsize
        index = index_dtype(rows * count, self.width)
        data, indices = (allocate([rows * count], dtype) for dtype in (self.dtype, index))
        ends = allocate([rows + 1], index)
        ends[0] = 0
        for start, plan, passed in self._plans(table, ran):
            first = address(data) + start * count * size
            self._write_codes(
                plan, address(indices) + start * count * index.itemsize, rows, index, "C", True
            )
            step = results.sparse_rest(dtype=stored(self.dtype), positions=index)
            plan.whole(step, first, address(ends) + (start + 1) * index.itemsize, count, start)
            for k, runs in passed:
                self._pass(plan, k, runs, first + k * size, count)
        return data, indices, ends

    def _scratch(self) -> tuple[int, int, int]:
        return len(self.coders), self._pitch, address(self._table)

    def _write_codes(
        self, plan: Plan, first: int, rows: int, dtype: DType, order: str, adds_starts: bool
    ) -> None:
        is_narrow = order == "C" and len(self.coders) < results.SIDE
        side = results.SIDE // 2 if is_narrow else results.SIDE
        step = results.matrix(dtype=dtype, order=order, side=side, adds_starts=adds_starts)
        plan.whole(step, first, rows, *self._scratch())

    def _pass(self, plan: Plan, number: int, runs: list[Run], first: int, stride: int) -> None:
        coder, start = self.coders[number], 0
        assert isinstance(coder, Passer)
        plan.line(number * self._pitch * CODE)
        for run in runs:
            step = coder.writers[run.form]
            target = first + start * stride * self.dtype.itemsize
            plan.piece(step, start, start + run.rows, 0, 0, 0, *run.source, target, stride)
            start += run.rows

    def _plans(
        self, table: Table, ran: list[Plan] | None
    ) -> Iterator[tuple[int, Plan, list[tuple[int, list[Run]]]]]:
        """For each slab of rows: its start, the plan of its codes, and each passthrough's runs.
        The plan runs once the caller has added the lines that write the result."""
        columns = table.columns(self.columns)
        start, rows, slab = 0, table.rows, COPIED_ROWS
        while start < rows:
            stop = min(start + slab, rows)
            parts = columns if stop - start == rows else [rows_in(x, start, stop) for x in columns]
            plan = Plan(stop - start, self._strip, len(self.coders) * self._pitch * CODE)
            passed, has_copies = self._add_codes(plan, parts)
            yield start, plan, passed
            if failure := plan.run():
                raise self._refusal(parts, start, *failure)
            if ran is not None:
                ran.append(plan)
            start = stop
            if not has_copies:
                slab = max(SLAB_CODES // self.row_size, slab)

    def _add_codes(
        self, plan: Plan, columns: Sequence[Any]
    ) -> tuple[list[tuple[int, list[Run]]], bool]:
        passed, has_copies = [], False
        for (k, coder), column in zip(self.read, columns, strict=True):
            try:
                values, is_copy = read(column)
                if type(coder) is Passer:
                    is_copy |= is_categorical(values)
                    values = _passable(values, coder)
                runs = add_line(plan, k * self._pitch * CODE, coder, values)
            except (TypeError, ValueError) as error:
                raise blamed(error, self.names[k]) from None
            has_copies |= is_copy
            if type(coder) is Passer:
                passed.append((k, runs))
        for (k, cross), places in zip(self.crosses, self._places, strict=True):
            arguments = address(places), len(places), cross.width
            plan.whole(numbers.cross(), *arguments, place=k * self._pitch * CODE)
        return passed, has_copies

    def _refusal(self, columns: Sequence[Any], start: int, row: int, line: int) -> Exception:
        (k, coder), reason = self.read[line], f"{DAMAGED}, in row {start + row}"
        with contextlib.suppress(ValueError):  # Only what is damaged cannot be read again.
            values = read(rows_in(columns[line], row, row + 1))[0]
            if coder.remedy and not is_text(values):
                [value] = as_row(as_column(values))
                reason = f"has {value} in row {start + row}, {coder.remedy}"
        return blamed(ValueError(reason), self.names[k])


def _passable(values: Values, coder: Passer) -> Values:
    """Plain numbers, as `pass_through` reads no dictionary and needs something to read."""
    if isinstance(values, Column) and values.values.dtype.kind not in "Mm":
        return as_floats(values)
    if not isinstance(values, Column) and (
        pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    ):
        return values
    if (kind := kind_in(values)) is None:
        return Column(np.broadcast_to(np.nan, row_count(values)))
    if not coder.takes(kind):
        raise wrong_kind(coder, kind)
    return as_floats(as_column(values))


def add_line(
    plan: Plan, place: int, coder: Coder, values: Values, checks: bool = True
) -> list[Run]:
    """The line that gives a column's codes."""
    runs, start, missing = runs_of(values), 0, coder.missing
    plan.kept.append(runs)
    plan.line(place)
    arguments: tuple[int, ...]
    is_blank = False  # It takes a pass over all chunks to see that, so that is done once.
    for run in runs:
        rows, form, source, validity, first_bit, _, dictionary = run
        if checks and (coder.remedy or form.kind == TEXT or dictionary is not None):
            plan.check_line()
        if dictionary is None and ((known := coder.steps.get(form)) or coder.takes(form.kind)):
            step, arguments, _ = known or coder.step(form)
        elif dictionary is not None and _takes_entries(coder, dictionary):
            plan.kept.append(codes := _codes_of(coder, dictionary))
            step = numbers.dictionary(source=form.numbers)
            arguments = address(codes), len(dictionary)
        elif is_blank or (kind := kind_in(values)) is None:
            step, arguments, is_blank = numbers.all_missing(), (), True
        else:
            raise wrong_kind(coder, kind)
        plan.piece(step, start, start + rows, validity, first_bit, missing, *source, *arguments)
        start += rows
    return runs


def _takes_entries(coder: Coder, dictionary: Any) -> bool:
    kind = kind_in(dictionary)
    return kind is None or coder.takes(kind)


def _codes_of(coder: Coder, dictionary: Any) -> Array:
    """Those of a dictionary's values, and then BAD. Only a row that has a BAD one is an error."""
    codes = np.full(len(dictionary) + 1, BAD, INT32)
    plan = Plan(len(dictionary), MOST_STRIP, MOST_STRIP * CODE)
    add_line(plan, 0, coder, dictionary, checks=False)
    step = results.matrix(dtype=INT32, order="F", side=results.SIDE, adds_starts=False)
    plan.whole(step, address(codes), len(codes), 1, MOST_STRIP, 0)
    plan.run()
    return codes
