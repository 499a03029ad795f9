"""Vectors of any rank as NumPy arrays that say where each element is to be found.

An element is a lane of a piece: a scalar, or a short vector of one dimension. To transpose, slice
or broadcast is then to do so with the array, and emits nothing until a piece is asked for.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from mlir import ir
from numpy.typing import NDArray

from linfuse.dialect.builder import Expr, constant, element_of, emit, packed
from linfuse.dialect.ir.dtypes import dtype_of, is_half

MAX_LANES = 64
"""Of a piece. LLVM's time grows faster than the length of a vector."""

Elements: TypeAlias = NDArray[np.int64]
"""For each element, `MAX_LANES` times the number of its piece plus its lane."""


def last_long_axis(shape: Sequence[int]) -> int:
    return max((axis for axis, size in enumerate(shape) if size > 1), default=-1)


def rows_of(shape: Sequence[int], axis: int, width: int) -> Iterator[tuple[int | slice, ...]]:
    """Subscripts that cut an array into rows of at most `width` along `axis`. The first part of
    a subscript makes an array of no dimensions a row."""
    if not len(shape):
        yield (None,)
        return
    axis %= len(shape)
    for at in np.ndindex(*shape[:axis], *shape[axis + 1 :]):
        for first in range(0, shape[axis], width):
            yield (*at[:axis], slice(first, first + width), *at[axis:])


class Pieces:
    def __init__(self, has_vectors: bool) -> None:
        self._has_vectors = has_vectors
        self._pieces: list[Expr] = []
        self._elements: dict[ir.Value, Elements] = {}
        self._gathered: dict[tuple[ir.Block, bytes], Expr] = {}

    def width_for(self, *types: ir.Type) -> int:
        """16-bit floats stay scalars, as only those are known to `legalize-types`."""
        return MAX_LANES if self._has_vectors and not any(map(is_half, map(dtype_of, types))) else 1

    def add(self, piece: Expr) -> Elements:
        self._pieces.append(piece)
        return (len(self._pieces) - 1) * MAX_LANES + np.arange(piece.lanes or 1)

    def scalar(self, value: Expr) -> Elements:
        return self.add(value).reshape(())

    def zero(self, type: ir.Type) -> Elements:
        return self.scalar(constant(0, element_of(type)))

    def __getitem__(self, value: ir.Value) -> Elements:
        """Those of a vector that has been expanded, or of a scalar."""
        if isinstance(value.type, ir.VectorType):
            return self._elements[value]
        return self.scalar(Expr(value))

    def __setitem__(self, value: ir.Value, elements: Elements) -> None:
        if isinstance(value.type, ir.VectorType):
            self._elements[value] = np.broadcast_to(elements, value.type.shape)
        else:
            value.replace_all_uses_with(self.piece(elements).value)

    def type_of(self, elements: Elements) -> ir.Type:
        return element_of(self._pieces[elements.flat[0] // MAX_LANES].type)

    def piece(self, row: Elements) -> Expr:
        """A scalar or a vector that holds these elements, at the insertion point."""
        row = np.ravel(row)
        key = ir.InsertionPoint.current.block, row.tobytes()
        if key not in self._gathered:
            self._gathered[key] = self._gather(row)
        return self._gathered[key]

    def _gather(self, row: Elements) -> Expr:
        numbers, lanes = np.divmod(row, MAX_LANES)
        first, lanes = self._pieces[numbers[0]], lanes.tolist()
        if (numbers == numbers[0]).all() and lanes == list(range(first.lanes or 1)):
            return first
        if len(row) == 1:
            position = ir.DenseI64ArrayAttr.get(lanes)
            return emit("vector.extract", self.type_of(row), first, static_position=position)
        if (row == row[0]).all():
            return self.piece(row[:1]).splat(len(row))
        if (numbers == numbers[0]).all():
            type = ir.VectorType.get([len(row)], self.type_of(row))
            return emit("vector.shuffle", type, first, first, mask=ir.DenseI64ArrayAttr.get(lanes))
        return packed([self.piece(element) for element in row])

    def map_all(
        self,
        function: Callable[..., Sequence[Expr]],
        operands: Sequence[Elements],
        axis: int | None = None,
        width: int = MAX_LANES,
    ) -> list[Elements]:
        """The results of an elementwise function, which is called for rows along `axis`."""
        operands = np.broadcast_arrays(*operands)
        shape, width = operands[0].shape, min(width, self.width_for(*map(self.type_of, operands)))
        results: list[Elements] = []
        done: dict[bytes, list[Elements]] = {}
        for at in rows_of(shape, last_long_axis(shape) if axis is None else axis, width):
            rows = [operand[at] for operand in operands]
            if (key := b"".join(row.tobytes() for row in rows)) not in done:
                done[key] = list(map(self.add, function(*map(self.piece, rows))))
            results = results or [np.empty(shape, np.int64) for _ in done[key]]
            for result, row in zip(results, done[key], strict=True):
                result[at] = row
        return results

    def map(
        self, function: Callable[..., Expr], *operands: Elements, axis: int | None = None
    ) -> Elements:
        return self.map_all(lambda *rows: [function(*rows)], operands, axis)[0]
