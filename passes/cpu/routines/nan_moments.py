"""For each column, how many elements are not NaN, their sum, and their squared deviations' sum.

Memory is read once. A block of rows gets its own moments while it is in the cache, and the blocks'
are then merged in order. All sums are float64.
"""

import math
from collections.abc import Callable

from mlir import ir

from linfuse.dialect.builder import Expr, ceil_divide, constant, fold, for_range, index, select

from .tools.calls import Call
from .tools.lanes import first_lanes
from .tools.memory import scratch
from .tools.tasks import tasks

BLOCK_ROWS = 128
"""Their cache lines fit the L1 cache. The blocks' moments then take 4% of float64 input."""

TASK_COLUMNS = 512
"""A page of each row."""

TASK_VECTORS = 1 << 12
"""Some 10 µs of work."""


def write(call: Call) -> None:
    x, *results = call.arrays([2], [1, 1, 1])
    real, (height, width) = ir.F64Type.get(), x.shape
    call.expect(x.is_float and x.bits >= 32, "an input of f32 or f64")
    call.expect(all(y.element == real for y in results), "outputs of f64")
    call.expect_sizes([y.size for y in results], [width] * 3)
    lanes, blocks = call.cpu.vector_bits // 64, index(ceil_divide(height, BLOCK_ROWS))
    zero, panels = constant(0, ir.VectorType.get([lanes], real)), ceil_divide(width, TASK_COLUMNS)

    def over_columns(panel: Expr, body: Callable[[Expr, Expr], None]) -> None:
        stop = ((panel + 1) * TASK_COLUMNS).minimum(width)
        with for_range(panel * TASK_COLUMNS, stop, lanes) as column:
            body(column, first_lanes(stop - column, lanes))

    def moments(start: Expr, stop: Expr, part: Callable[[Expr], list[Expr]]) -> list[Expr]:
        """A count, a sum, a flaw, and the sums of the squared and of the plain deviations from the
        mean. The flaw is 0, or NaN for an infinite element. The last would be 0 if the mean were
        exact. Each part gives these five, and its mean."""

        def add(k: Expr, sums: list[Expr]) -> list[Expr]:
            return list(map(Expr.__add__, sums, part(k)))

        def add_deviations(k: Expr, sums: list[Expr]) -> list[Expr]:
            own_count, _, _, squares, rest, own_mean = part(k)
            gap = own_mean - mean
            moved = gap * own_count + rest
            terms = (moved + rest) * gap + squares, moved
            return [a + select(own_count > 0, b, 0) for a, b in zip(sums, terms, strict=True)]

        count, total, flaw = fold(start, stop, 1, [zero] * 3, add)
        mean = total / count
        return [count, total, flaw, *fold(start, stop, 1, [zero, zero], add_deviations)]

    def of_block(column: Expr, mask: Expr) -> None:
        def element(row: Expr) -> list[Expr]:
            value = x.data.load(row * width + column, lanes, mask).convert("arith.extf", real)
            is_nan, nothing = value.is_nan(), zero.like(-0.0)  # Adding -0.0 takes no instruction.
            term = select(is_nan, zero, value)
            return [select(is_nan, zero, 1), term, term * 0, nothing, nothing, value]

        top = block * BLOCK_ROWS
        for k, moment in enumerate(moments(top, (top + BLOCK_ROWS).minimum(height), element)):
            partial.store((block * 5 + k) * width + column, moment, mask)

    def of_all(column: Expr, mask: Expr) -> None:
        def stored(block: Expr) -> list[Expr]:
            own = [partial.load((block * 5 + k) * width + column, lanes, mask) for k in range(5)]
            return [*own, own[1] / own[0]]

        count, total, flaw, squares, _ = moments(index(0), blocks, stored)
        squares = select(squares.is_nan(), math.inf, squares) + flaw  # An overflow stays infinite.
        for y, moment in zip(results, (count, total, squares), strict=True):
            y.data.store(column, moment, mask)

    vectors = index(ceil_divide(width.minimum(TASK_COLUMNS), lanes)).maximum(1)
    each = (TASK_VECTORS // BLOCK_ROWS // vectors).maximum(1)
    with scratch(blocks * 5 * width, real) as partial:
        with tasks(ceil_divide(blocks, each) * panels) as task:
            first = task // panels * each
            with for_range(first, (first + each).minimum(blocks)) as block:
                over_columns(task % panels, of_block)
        with tasks(panels) as panel:
            over_columns(panel, of_all)
