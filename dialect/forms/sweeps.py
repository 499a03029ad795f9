"""Loops that go along one axis in order, with a state, and in parallel along the others."""

from collections.abc import Callable, Sequence

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    ceil_divide,
    emit,
    fold,
    if_else,
    index,
    product,
    select,
    smaller,
    unravel,
)
from linfuse.dialect.core import sizes
from linfuse.dialect.core.compute import element, extents
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS, SCAN
from linfuse.dialect.ir.dtypes import DType
from linfuse.dialect.ir.scalars import cast, scalar, typed

from . import windows

Position = list[Extent]
State = list[Expr]
Step = Callable[[Position, State], tuple[Sequence[Expr], State]]
"""From a position and the state: an element for each output, and the next state."""


def _moved(position: Position, axis: int, distance: Extent) -> Position:
    return [*position[:axis], position[axis] + distance, *position[axis + 1 :]]


def _along(
    rows: Sequence[ir.Value],
    first: Position,
    axis: int,
    count: Extent,
    state: State,
    step: Step,
    **attributes: bool,
) -> list[ir.Value]:
    """Fills tensors that have one row along `axis`, which starts at `first` of the whole."""

    def body(at: Expr, carried: State) -> State:
        values, following = step(_moved(first, axis, at), carried[: len(state)])
        place = list(map(index, _moved([0] * len(first), axis, at)))
        pairs = zip(values, carried[len(state) :], strict=True)
        return following + [emit("tensor.insert", row.type, x, row, *place) for x, row in pairs]

    results = fold(0, count, 1, [*state, *map(Expr, rows)], body, **attributes)
    return [result.value for result in results[len(state) :]]


def sweep(
    outputs: Sequence[ir.Value],
    shape: Sequence[Extent],
    axis: int,
    begin: Callable[[Position], State],
    step: Step,
    length: int | None = None,
    is_needed: Callable[[Position], Expr] | None = None,
) -> list[ir.Value]:
    """Writes tensors of `shape` in parallel pieces, of `length` along `axis` or else whole rows.

    `begin` gives the state at a piece's first position, by which the piece may also be left out.
    """
    grid = list(shape)
    grid[axis] = ceil_divide(shape[axis], length) if length else 1
    loop = shaped.forall(product(grid), outputs, **{IN_BOUNDS: True})
    number, *wholes = loop.regions[0].blocks[0].arguments
    with ir.InsertionPoint(loop.regions[0].blocks[0]):
        first: Position = list(unravel(Expr(number), grid))
        first[axis] = first[axis] * length if length else 0
        lengths: Position = [1] * len(shape)
        lengths[axis] = smaller(shape[axis] - first[axis], length) if length else shape[axis]
        count = select(is_needed(first), index(lengths[axis]), 0) if is_needed else lengths[axis]
        state = begin(first)
        rows = [shaped.extract_slice(whole, first, lengths) for whole in wholes]
        rows = _along(rows, first, axis, count, state, step)
        shaped.end_forall(*((*pair, first, lengths) for pair in zip(rows, wholes, strict=True)))
    return list(loop.results)


def scan(
    x: Tensor,
    axis: int,
    combine: Callable[[Expr, Expr], Expr],
    start: float | None,
    dtype: DType,
    stored: DType | None = None,
    **attributes: bool,
) -> Tensor:
    """The running totals along `axis`, computed in `dtype` and by default `stored` in it.

    Without a `start`, the first total is the first element.
    """
    stored = dtype if stored is None else stored
    output, shape = windows.uninitialized(x.shape, stored), extents(x.shape)
    if any(sizes.identical(size, 0) for size in x.shape):
        return output
    if axis < x.ndim - 2:  # A CPU's vectors run along the last axis, which may be short.
        rows = x.reshape(*x.shape[: axis + 1], sizes.total(x.shape[axis + 1 :]))
        totals: Tensor = scan(rows, axis, combine, start, dtype, stored).reshape(x.shape)
        return totals.detached()

    def step(position: Position, state: State) -> tuple[State, State]:
        term = cast(element(x, *position), dtype)

        def combined() -> State:
            return [combine(typed(state[0].value, dtype), term)]

        if start is None:
            [total] = if_else(index(position[axis]) == 0, [term.type], lambda: [term], combined)
        else:
            [total] = combined()
        return [cast(typed(total.value, dtype), stored)], [total]

    def along(row: ir.Value, first: Position) -> ir.Value:
        state = [scalar(0 if start is None else start, dtype)]
        marks = {SCAN: True, IN_BOUNDS: True}
        return _along([row], first, axis, shape[axis], state, step, **marks, **attributes)[0]

    if x.ndim == 1:
        return Tensor(along(output.value, [0]), stored, x.shape)
    loop = shaped.forall([*shape[:axis], *shape[axis + 1 :]], [output.value], **{IN_BOUNDS: True})
    *counters, whole = loop.regions[0].blocks[0].arguments
    with ir.InsertionPoint(loop.regions[0].blocks[0]):
        first: Position = [*map(Expr, counters[:axis]), 0, *map(Expr, counters[axis:])]
        lengths = [size if k == axis else 1 for k, size in enumerate(shape)]
        row = along(shaped.extract_slice(whole, first, lengths), first)
        shaped.end_forall((row, whole, first, lengths))
    return Tensor(loop.result, stored, x.shape)
