"""Vectors of any rank as NumPy arrays that say where each element is to be found.

An element is a lane of a piece: a scalar, or a short vector of one dimension. To transpose, slice
or broadcast is then to do so with the array, and emits nothing until a piece is asked for.
A vector that is too large to unroll lies in a buffer instead, and is worked on in loops.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np
from mlir import ir
from numpy.typing import NDArray

from linfuse.dialect.builder import Expr, Extent, element_of, emit, for_range, index, packed, ravel

from .scratch import read_row, scratch, write_row

MAX_LANES = 64
"""Of a piece. LLVM's time grows faster than the length of a vector."""

MAX_UNROLLED = 128
"""Instructions for one operation. No machine has registers for the results of more."""

MAX_WORK = 1 << 14
"""Instructions in one block. LLVM takes some ten seconds for so many."""

Elements: TypeAlias = NDArray[np.int64]
"""For each element, `MAX_LANES` times the number of its piece plus its lane."""

Row: TypeAlias = tuple[int | slice | None, ...]
"""A subscript that gives one dimension."""


def last_long_axis(shape: Sequence[int]) -> int:
    return max((axis for axis, size in enumerate(shape) if size > 1), default=-1)


def rows_of(shape: Sequence[int], axis: int, width: int) -> Iterator[Row]:
    """Subscripts that cut an array into rows of at most `width` along `axis`."""
    if not len(shape):
        yield (None,)
        return
    axis %= len(shape)
    for at in np.ndindex(*shape[:axis], *shape[axis + 1 :]):
        for first in range(0, shape[axis], width):
            yield (*at[:axis], slice(first, first + width), *at[axis:])


class Formula(NamedTuple):
    """Elements that have yet to be computed, row by row, from those of `operands`."""

    compute: Callable[..., Expr]
    operands: Sequence[Elements]

    @staticmethod
    def of(function: Callable[..., Expr], *parts: "Formula") -> "Formula":
        def compute(*rows: Expr) -> Expr:
            rest = iter(rows)
            return function(*(part.compute(*islice(rest, len(part.operands))) for part in parts))

        return Formula(compute, [operand for part in parts for operand in part.operands])


class _Stored(NamedTuple):
    """It stands for as many pieces as the buffer needs."""

    buffer: ir.Value
    first: int
    """The element at the start of the buffer."""


class TooMuchCode(Exception):
    """What has been unrolled exceeds `MAX_WORK`."""


class Pieces:
    def __init__(self, has_vectors: bool) -> None:
        self._has_vectors = has_vectors
        self._pieces: list[Expr | _Stored] = []
        self._elements: dict[ir.Value, Elements] = {}
        self._formulas: dict[ir.Value, Formula] = {}
        self._gathered: dict[tuple[ir.Block, bytes], Expr] = {}
        self._work: Counter[ir.Block] = Counter()

    def width_for(self, *types: ir.Type) -> int:
        """16-bit floats stay scalars, as only those are known to `legalize-types`."""
        has_halves = any(isinstance(element_of(x), ir.F16Type | ir.BF16Type) for x in types)
        return MAX_LANES if self._has_vectors and not has_halves else 1

    def unrolls(self, count: int, width: int, limit: int = MAX_UNROLLED) -> bool:
        """Whether an operation on `count` elements is small enough. A register holds about 8."""
        return count // min(width, 8) <= limit

    def spend(self, instructions: int) -> None:
        block = ir.InsertionPoint.current.block
        self._work[block] += instructions
        if self._work[block] > MAX_WORK:
            raise TooMuchCode

    def add(self, piece: Expr) -> Elements:
        self._pieces.append(piece)
        return (len(self._pieces) - 1) * MAX_LANES + np.arange(piece.lanes or 1)

    def scalar(self, value: Expr) -> Elements:
        return self.add(value).reshape(())

    def stored_in(self, buffer: ir.Value, shape: Sequence[int]) -> Elements:
        stored, count = _Stored(buffer, len(self._pieces) * MAX_LANES), math.prod(shape)
        self._pieces += [stored] * (count // MAX_LANES + 1)
        return np.arange(stored.first, stored.first + count).reshape(shape)

    def __getitem__(self, value: ir.Value) -> Elements:
        """Those of a vector that has been expanded, or of a scalar."""
        if isinstance(value.type, ir.VectorType):
            return self._elements[value]
        return self.scalar(Expr(value))

    def formula(self, value: ir.Value) -> Formula:
        return self._formulas.get(value) or Formula(lambda x: x, [self[value]])

    def __setitem__(self, value: ir.Value, elements: Elements | Formula) -> None:
        if isinstance(elements, Formula):
            operands = [np.broadcast_to(x, value.type.shape) for x in elements.operands]
            self._formulas[value] = Formula(elements.compute, operands)
        elif isinstance(value.type, ir.VectorType):
            self._elements[value] = np.broadcast_to(elements, value.type.shape)
        else:
            value.replace_all_uses_with(self.piece(elements).value)

    def type_of(self, elements: Elements) -> ir.Type:
        piece = self._pieces[elements.flat[0] // MAX_LANES]
        return element_of(piece.type if isinstance(piece, Expr) else piece.buffer.type)

    def piece(self, row: Elements) -> Expr:
        """A scalar or a vector that holds these elements, at the insertion point."""
        row = np.ravel(row)
        key = ir.InsertionPoint.current.block, row.tobytes()
        if key not in self._gathered:
            self.spend(1)
            self._gathered[key] = self._gather(row)
        return self._gathered[key]

    def _gather(self, row: Elements) -> Expr:
        if len(row) > 1 and (row == row[0]).all():
            return self.piece(row[:1]).splat(len(row))
        numbers, lanes = (part.tolist() for part in np.divmod(row, MAX_LANES))
        first = self._pieces[int(numbers[0])]
        if isinstance(first, _Stored) and (view := self._view_of(row)):
            return read_row(first.buffer, index(view[1]), view[2][0], len(row))
        if isinstance(first, _Stored) or len(set(numbers)) > 1:
            return packed([self.piece(element) for element in row])
        if lanes == list(range(first.lanes or 1)):
            return first
        element, chosen = self.type_of(row), ir.DenseI64ArrayAttr.get(lanes)
        if len(row) == 1:
            return emit("vector.extract", element, first, static_position=chosen)
        type = ir.VectorType.get([len(row)], element)
        return emit("vector.shuffle", type, first, first, mask=chosen)

    def _view_of(self, elements: Elements) -> tuple[ir.Value, int, list[int]] | None:
        """Their buffer, offset and strides, if they have such."""
        start, stored = int(elements.flat[0]), self._pieces[elements.min() // MAX_LANES]
        if isinstance(stored, Expr) or stored is not self._pieces[elements.max() // MAX_LANES]:
            return None
        steps = [np.diff(elements, axis=axis) for axis in range(elements.ndim)]
        strides = [int(step.flat[0]) if step.size else 0 for step in steps]
        is_even = all((step == stride).all() for step, stride in zip(steps, strides, strict=True))
        return (stored.buffer, start - stored.first, strides) if is_even else None

    def _in_memory(self, elements: Elements) -> tuple[ir.Value, int, list[int]]:
        """Stores them if need be, without the axes along which they repeat."""
        distinct = elements[(*(slice(None if x else 1) for x in elements.strides), ...)]
        if (view := self._view_of(distinct)) is None:
            buffer = scratch(distinct.size, type := self.type_of(distinct))
            places = np.arange(distinct.size).reshape(distinct.shape)
            for at in rows_of(distinct.shape, last_long_axis(distinct.shape), self.width_for(type)):
                write_row(self.piece(distinct[at]), buffer, index(int(places[at][0])))
            view = self._view_of(self.stored_in(buffer, distinct.shape))
        assert view is not None
        return view

    def loop_over(
        self,
        body: Callable[[list[Expr], list[Expr]], None],
        operands: Sequence[Elements],
        width: int,
    ) -> None:
        """Loops over operands of one shape. `body` gets a position and the rows that start there,
        which run along the last axis that is longer than 1."""
        shape, views = operands[0].shape, list(map(self._in_memory, operands))
        axis = last_long_axis(shape) % len(shape)
        lanes = max(n for n in range(1, width + 1) if shape[axis] % n == 0)
        with ExitStack() as loops:
            steps = (for_range(0, size, lanes if k == axis else 1) for k, size in enumerate(shape))
            at, rows = list(map(loops.enter_context, steps)), []
            for buffer, offset, strides in views:
                start: Extent = sum(k * stride for k, stride in zip(at, strides, strict=True))
                rows.append(read_row(buffer, index(start + offset), strides[axis], lanes))
            body(at, rows)

    def map_all(
        self,
        function: Callable[..., Sequence[Expr]],
        operands: Sequence[Elements],
        width: int = MAX_LANES,
    ) -> list[Elements]:
        """The results of an elementwise function, which is called for rows of up to `width`."""
        operands = np.broadcast_arrays(*operands)
        shape, width = operands[0].shape, min(width, self.width_for(*map(self.type_of, operands)))
        if not self.unrolls(math.prod(shape), width):
            buffers = self.map_to_buffers(lambda _, rows: function(*rows), operands, width)
            return [self.stored_in(buffer, shape) for buffer in buffers]
        self.spend(math.prod(shape) // min(width, 8))
        results: list[Elements] = []
        for at in rows_of(shape, last_long_axis(shape), width):
            rows = function(*(self.piece(operand[at]) for operand in operands))
            results = results or [np.empty(shape, np.int64) for _ in rows]
            for result, row in zip(results, rows, strict=True):
                result[at] = self.add(row)
        return results

    def map(self, function: Callable[..., Expr], *operands: Elements) -> Elements:
        return self.map_all(lambda *rows: [function(*rows)], operands)[0]

    def map_to_buffers(
        self,
        function: Callable[[list[Expr], list[Expr]], Sequence[Expr]],
        operands: Sequence[Elements],
        width: int,
    ) -> list[ir.Value]:
        """As `loop_over`, and stores the rows that `function` gives in new buffers."""
        shape, buffers = operands[0].shape, []

        def body(at: list[Expr], rows: list[Expr]) -> None:
            for row in function(at, rows):
                buffers.append(scratch(math.prod(shape), element_of(row.type)))
                write_row(row, buffers[-1], ravel(at, shape))

        self.loop_over(body, operands, width)
        return buffers

    def copy(self, elements: Elements, buffer: ir.Value | None = None) -> ir.Value:
        """Stores them in C order, by default in a new buffer."""
        elements, type = np.atleast_1d(elements), self.type_of(elements)
        target = scratch(elements.size, type) if buffer is None else buffer

        def body(at: list[Expr], rows: list[Expr]) -> None:
            write_row(rows[0], target, ravel(at, elements.shape))

        self.loop_over(body, [elements], self.width_for(type))
        return target
