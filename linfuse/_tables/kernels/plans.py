"""A plan says which steps to run on which memory. One kernel runs any plan.

Each task takes a strip of rows through all lines of the plan, so the strip's codes never leave the
cache. A line has a piece for each chunk of its column, and a place in the task's scratch memory.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    advance,
    bits_for,
    ceil_divide,
    constant,
    create,
    emit,
    fold,
    for_range,
    index,
    index_type,
    int_type,
    select,
    when,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.dtypes import INT64, NOWHERE, DType
from linfuse.passes.cpu.vector.vectors import vector_type
from linfuse.passes.support import llvm
from linfuse.runtime import Executable
from linfuse.runtime.cpu.native import POOLED_BYTES
from linfuse.runtime.inputs.arrays import Array

from .memory import WORD, address_of, as_index, load, load_word, pointer, store
from .steps import (
    BAD,
    CODE,
    FIRST_BIT,
    FUNCTION,
    PIECE,
    START,
    STOP,
    VALIDITY,
    Strip,
    compiled,
    function,
    step_type,
)

ROWS, STRIP, SCRATCH, LINES, HEAD = range(5)
"""The first words of a plan. The lines follow, and then the pieces."""

FIRST_PIECE, PIECES, PLACE, FAILED, LINE = range(5)
"""The words of a line. FAILED becomes the first row with a BAD code, unless it is negative."""

_MINIMUM, _MONOTONIC = 8, 2
"""LLVM's numbers for a kind of `atomicrmw` and for an ordering."""

_PADDING = (0,) * PIECE


def address(array: Array) -> int:
    start: int = array.ctypes.data
    return start


def allocate(shape: Sequence[int], dtype: DType) -> Array:
    """As `np.empty`, but a large array comes from the runtime's pool."""
    if (size := math.prod(shape) * dtype.itemsize) < POOLED_BYTES:
        return np.empty(shape, dtype)
    if size > NOWHERE:
        raise MemoryError(f"an array of shape {tuple(shape)} cannot fit in memory")
    block: Array = _allocator()(np.array(size))
    # SciPy would copy a view, since the block has more than twice as many elements.
    return np.frombuffer(block.data, dtype).reshape(shape)


class Plan:
    """`kept` must hold whatever owns the memory that the pieces refer to."""

    def __init__(self, rows: int, strip: int, scratch: int = 0) -> None:
        self.kept: list[Any] = []
        self._head = [rows, strip, scratch, 0]
        self._pieces: list[int] = []

    def line(self, place: int = 0) -> None:
        """Starts a line, whose codes lie `place` bytes into the scratch memory."""
        self._head[LINES] += 1
        self._head += len(self._pieces), 0, place, -1

    def check_line(self) -> None:
        """Makes a BAD code in the last line a failure."""
        self._head[FAILED - LINE] = NOWHERE

    def piece(self, *words: int) -> None:
        """The pieces of a line must cover all rows, in order."""
        self._head[PIECES - LINE] += 1
        self._pieces += words
        self._pieces += _PADDING[len(words) :]

    def whole(self, step: int, *arguments: int, place: int = 0) -> None:
        """A line of one piece, for a step that reads no column."""
        self.line(place)
        self.piece(step, 0, self._head[ROWS], 0, 0, 0, 0, 0, 0, *arguments)

    def run(self) -> tuple[int, int] | None:
        """Gives the first row with a BAD code in a checked line, and that line's number."""
        self._words = words = np.array(self._head + self._pieces, INT64)
        _runner()(words)
        failed = words[HEAD + FAILED : len(self._head) : LINE].tolist()
        if failed == self._head[HEAD + FAILED :: LINE]:
            return None
        return min((row, line) for line, row in enumerate(failed) if row >= 0)

    def rerun(self, rows: int) -> None:
        """For the first `rows` of the same memory, if it has run and has no checked line."""
        self._words[ROWS] = rows
        _runner()(self._words)


@functools.cache
def _allocator() -> Executable:
    def main(size: Expr) -> list[Expr]:
        return [Expr(shaped.allocate([as_index(shaped.extract(size.value, []))], int_type(8)))]

    return compiled(lambda: function("main", [ir.MemRefType.get([], int_type(64))], main))


@functools.cache
def _runner() -> Executable:
    return compiled(lambda: function("main", [ir.MemRefType.get([DYNAMIC], int_type(64))], _run))


def _run(words: Expr) -> None:
    plan = address_of(words.value)
    rows, strip = load_word(plan, ROWS), load_word(plan, STRIP)
    bounds = [index(0), index(ceil_divide(rows, strip)), index(1)]
    tasks = create("scf.parallel", bounds, regions=1, segments=[1, 1, 1, 0])
    block = tasks.regions[0].blocks.append(index_type())
    with ir.InsertionPoint(block):
        task = Expr(block.arguments[0])
        first = task * strip
        _run_strip(plan, first, (first + strip).minimum(rows), task)
        create("scf.reduce")


def _run_strip(plan: Expr, first: Expr, stop: Expr, number: Expr) -> None:
    scratch = shaped.allocate([load_word(plan, SCRATCH)], int_type(8))
    lines = load_word(plan, LINES)
    pieces = plan + (HEAD + lines * LINE) * WORD
    with for_range(0, lines) as k:
        line = plan + (HEAD + k * LINE) * WORD
        codes = address_of(scratch) + load_word(line, PLACE)
        own = pieces + load_word(line, FIRST_PIECE) * WORD
        _run_line(own, load_word(line, PIECES), first, stop, codes, number)
        with when(load_word(line, FAILED) >= 0):
            _note_bad(codes, first, stop - first, line + FAILED * WORD)
    create("memref.dealloc", [scratch])


def _run_line(pieces: Expr, count: Expr, first: Expr, stop: Expr, codes: Expr, task: Expr) -> None:
    def piece(number: Expr) -> Expr:
        return pieces + number * (PIECE * WORD)

    def holding(row: Expr) -> Expr:
        def halve(step: Expr, found: list[Expr]) -> list[Expr]:
            probe = (found[0] + (index(1) << (steps - 1 - step))).minimum(count - 1)
            return [select(load_word(piece(probe), START) <= row, probe, found[0])]

        steps = bits_for(count)
        return fold(0, steps, 1, [index(0)], halve)[0]

    with for_range(holding(first), holding(stop - 1) + 1) as number:
        own = piece(number)
        start = load_word(own, START)
        low, high = start.maximum(first), load_word(own, STOP).minimum(stop)
        strip = Strip(own, low - start, high - low, codes + (low - first) * CODE, task)
        step = llvm.bridge(pointer(load_word(own, FUNCTION)), step_type())
        create("func.call_indirect", [step, *map(llvm.word, strip)])
        with when((validity := load_word(own, VALIDITY)) != 0):
            _mark_nulls(strip, validity, load_word(own, FIRST_BIT) + strip.row)


def is_valid(bitmap: Expr, bit: Expr) -> Expr:
    return as_index(load(int_type(8), bitmap + (bit >> 3))) >> (bit & 7) & 1 == 1


def _mark_nulls(strip: Strip, bitmap: Expr, first: Expr) -> None:
    """In vectors where they start at a whole byte, and else row by row."""
    lanes, missing = 16, strip.missing
    head = (-first & 7).minimum(strip.rows)
    tail = strip.rows - (strip.rows - head & lanes - 1)
    for start, stop in ((0, head), (tail, strip.rows)):
        with for_range(start, stop) as row, when(~is_valid(bitmap, first + row)):
            store(missing, strip.scratch + row * CODE)
    with for_range(head, tail, lanes) as row:
        bits = load(vector_type(lanes // 8, int_type(8)), bitmap + (first + row >> 3))
        codes = load(vector_type(lanes, int_type(32)), at := strip.scratch + row * CODE)
        are_valid = emit("vector.bitcast", vector_type(lanes, int_type(1)), bits)
        store(select(are_valid, codes, missing), at)


def _note_bad(codes: Expr, first: Expr, count: Expr, failed: Expr) -> None:
    def code(row: Expr) -> Expr:
        return load(int_type(32), codes + row * CODE)

    def join(row: Expr, so_far: list[Expr]) -> list[Expr]:
        return [so_far[0] | code(row)]

    with when(fold(0, count, 1, [constant(0, int_type(32))], join)[0] < 0):
        row = first + advance(0, 1, lambda row: code(row) != BAD)
        manner = {"bin_op": _MINIMUM, "ordering": _MONOTONIC}
        emit("llvm.atomicrmw", int_type(64), pointer(failed), llvm.word(row), **manner)
