"""Loops that go along one axis in order, with a state, and in parallel along the others."""

from collections.abc import Callable, Sequence

from mlir import ir

from . import shaped, sizes, windows
from .attributes import IN_BOUNDS, SCAN
from .builder import Expr, Extent, ceil_divide, emit, fold, index, product, smaller, unravel
from .compute import element, extents
from .dtypes import DType
from .scalars import cast, scalar
from .tensor import Tensor

Position = list[Extent]
State = list[Expr]
Begin = Callable[[Position, Extent], tuple[Extent, State]]
"""From a piece's first position and its length: how many elements to write, and the first state."""
Step = Callable[[Position, State], tuple[Sequence[Expr], State]]
"""From a position and the state: an element for each output, and the next state."""


def _along(
    outputs: Sequence[ir.Value],
    first: Position,
    axis: int,
    count: Extent,
    state: State,
    step: Step,
    **marks: bool,
) -> list[ir.Value]:
    """Fills tensors that have one row along `axis`, which starts at `first` of the whole."""

    def body(k: Expr, carried: State) -> State:
        position = [*first[:axis], k + first[axis], *first[axis + 1 :]]
        values, following = step(position, carried[: len(state)])
        at = [k if other == axis else index(0) for other in range(len(first))]
        pairs = zip(values, carried[len(state) :], strict=True)
        return [*following, *(emit("tensor.insert", row.type, x, row, *at) for x, row in pairs)]

    results = fold(0, count, 1, [*state, *map(Expr, outputs)], body, **marks)
    return [result.value for result in results[len(state) :]]


def sweep(
    outputs: Sequence[ir.Value],
    shape: Sequence[Extent],
    axis: int,
    piece: int | None,
    begin: Begin,
    step: Step,
) -> list[ir.Value]:
    """Writes tensors of `shape` in parallel pieces along `axis`; without `piece`, in whole rows."""
    grid = list(shape)
    grid[axis] = ceil_divide(shape[axis], piece) if piece else 1
    loop = shaped.forall(product(grid), outputs, **{IN_BOUNDS: True})
    number, *wholes = loop.regions[0].blocks[0].arguments
    with ir.InsertionPoint(loop.regions[0].blocks[0]):
        first: Position = list(unravel(Expr(number), grid))
        first[axis] = first[axis] * piece if piece else 0
        lengths: Position = [1] * len(shape)
        lengths[axis] = smaller(shape[axis] - first[axis], piece) if piece else shape[axis]
        rows = [shaped.extract_slice(whole, first, lengths) for whole in wholes]
        rows = _along(rows, first, axis, *begin(first, lengths[axis]), step)
        shaped.end_forall(*((*pair, first, lengths) for pair in zip(rows, wholes, strict=True)))
    return list(loop.results)


def scan(
    x: Tensor, axis: int, combine: Callable[[Expr, Expr], Expr], start: float, dtype: DType
) -> Tensor:
    """The running totals along `axis`, in `dtype`."""
    output, shape = windows.blank(x.shape, dtype), extents(x.shape)
    if any(sizes.identical(size, 0) for size in x.shape):
        return output

    def step(position: Position, state: State) -> tuple[State, State]:
        total = combine(state[0], cast(element(x, *position), dtype))
        return [total], [total]

    if x.ndim == 1:  # A GPU has a kernel for this form that uses all its threads.
        marks = {SCAN: True, IN_BOUNDS: True}
        [totals] = _along([output.value], [0], 0, shape[0], [scalar(start, dtype)], step, **marks)
    else:
        [totals] = sweep(
            [output.value], shape, axis, None, lambda _, n: (n, [scalar(start, dtype)]), step
        )
    return Tensor(totals, dtype, x.shape)
