"""`compute` and `reduce`: a tensor defined element by element, as one `linalg.generic`.

    compute([m, n], lambda i, j: x[j, i] * y[j])

calls the function once, with an `Index` for each loop. Each subscript comes to `read`, which makes
`x` an operand with the map `(i, j) -> (j, i)`, and `y` one with `(i, j) -> (j)`. The arithmetic
becomes the body. These functions check no bounds. The public one is `lf.compute`, which does.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, create, index_type
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.dialect.ir.checks import MAX_ELEMENTS
from linfuse.dialect.ir.dtypes import DType
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand, innermost
from linfuse.dialect.ir.scalars import dtype_of, scalar, typed
from linfuse.dialect.ir.shaped import MAX_INNER_RANK, MAX_RANK

from . import sizes
from .sizes import Dim
from .tensor import Tensor


class Index(Expr):
    """A loop's counter. As a subscript, it becomes part of an affine index map."""

    __slots__ = ("loop", "size")

    def __init__(self, builder: GenericBuilder, loop: int, size: Dim) -> None:
        super().__init__(builder.index(loop).value)
        self.loop, self.size = loop, size


def check_rank(rank: int, limit: int = MAX_RANK) -> None:
    if rank > limit:
        raise ValueError(f"an array can have at most {MAX_RANK} dimensions, got {rank}")


def extents(shape: Sequence[Dim]) -> list[Extent]:
    """The sizes of a new tensor. MLIR aborts on a static shape whose product overflows."""
    check_rank(len(shape), MAX_INNER_RANK)
    if math.prod(size or 1 for size in shape if isinstance(size, int)) > MAX_ELEMENTS:
        raise MemoryError(f"an array of shape {tuple(shape)} cannot fit in memory")
    return [sizes.extent(size) for size in shape]


def with_shape(value: ir.Value, dtype: DType, shape: Sequence[Dim]) -> Tensor:
    """`value`, which is known to have `shape`, with each fixed size in its type."""
    return Tensor(shaped.cast_shape(value, shaped.static_part(shape)), dtype, shape)


def element(x: Tensor, *position: Extent) -> Expr:
    """The element at a computed position, which the caller keeps in bounds."""
    if x.literal is not None:
        return scalar(x.small_literal, x.dtype)
    return typed(shaped.extract(x.value, position).value, x.dtype)


def as_position(number: Expr) -> Expr:
    """An integer element as a subscript."""
    return number.resize(index_type())


def read(x: Tensor, position: Sequence[Extent]) -> Expr:
    """`x[position]`. It becomes an index map if each subscript is a loop's counter or 0."""
    if len(position) != x.ndim:
        raise IndexError(f"an element of this array needs {x.ndim} subscripts, got {len(position)}")
    builder = innermost()
    mapped = all(isinstance(at, Index) or (isinstance(at, int) and at == 0) for at in position)
    if builder is None or x.literal is not None or not mapped:
        return element(x, *position)
    loops = tuple(at.loop if isinstance(at, Index) else None for at in position)
    return typed(builder.read(x.value, loops).value, x.dtype)


def broadcast_at(
    x: Tensor, position: Sequence[Extent], axes: int | None = None
) -> tuple[Extent, ...]:
    """The subscripts of `x`, or of its first `axes` axes, for `position` in a broadcast result."""
    shape = x.shape[:axes]
    trailing = position[len(position) - len(shape) :]
    pairs = zip(shape, trailing, strict=True)
    return tuple(0 if _is_broadcast(size, at) else at for size, at in pairs)


def _is_broadcast(size: Dim, at: Extent) -> bool:
    if isinstance(size, int) or not isinstance(at, Index):
        return sizes.is_one(size)
    # A loop over this very size needs no guard on whether that is 1.
    return not sizes.identical(size, at.size) and sizes.is_broadcast(size, at.size)


def compute(shape: Sequence[Dim], body: Callable[..., Expr], **attributes: Any) -> Tensor:
    """The tensor whose element at each position is `body(*position)`."""
    loops = tuple(range(len(shape)))
    with GenericBuilder(extents(shape)) as builder:
        value = body(*(Index(builder, loop, size) for loop, size in enumerate(shape)))
        dtype = dtype_of(value)
        with builder.outside:
            output = shaped.empty(builder.sizes, value.type)
        builder.write([Operand(output, loops)])
        op = builder.finish([value], **{IN_BOUNDS: True}, **attributes)
    return Tensor(op.result, dtype, shape)


def reduce(
    shape: Sequence[Dim],
    over: Sequence[Dim],
    body: Callable[..., Expr],
    combine: Callable[[Expr, Expr], Expr],
    start: float | Tensor,
    **attributes: Any,
) -> Tensor:
    """Like `compute`, but combines `body(*position, *step)` over all steps of the sizes `over`."""
    loops = tuple(range(len(shape) + len(over)))
    kept = loops[: len(shape)]
    with GenericBuilder([*extents(shape), *extents(over)], loops[len(shape) :]) as builder:
        value = body(*(Index(builder, k, size) for k, size in enumerate([*shape, *over])))
        dtype = dtype_of(value)
        with builder.outside:
            initial = start if isinstance(start, Tensor) else filled(shape, start, dtype)
        [so_far] = builder.write([Operand(initial.value, kept)])
        op = builder.finish(
            [combine(typed(so_far.value, dtype), value)], **{IN_BOUNDS: True}, **attributes
        )
    return Tensor(op.result, dtype, shape)


def filled(shape: Sequence[Dim], value: float, dtype: DType) -> Tensor:
    return compute(shape, lambda *_: scalar(value, dtype))


def gather(x: Tensor, positions: Tensor, axis: int) -> Tensor:
    """As `take`, for positions from 0 that are known to be in range."""
    stop = axis + positions.ndim
    shape = [*x.shape[:axis], *positions.shape, *x.shape[axis + 1 :]]
    return compute(
        sizes.with_short_row(shape) if axis + 1 < x.ndim else shape,
        lambda *i: element(x, *i[:axis], as_position(positions[i[axis:stop]]), *i[stop:]),
    )


def from_elements(values: Sequence[Expr], shape: Sequence[int]) -> Tensor:
    type = ir.RankedTensorType.get(list(shape), values[0].type)
    return Tensor(create("tensor.from_elements", values, [type]).result, dtype_of(values[0]), shape)
