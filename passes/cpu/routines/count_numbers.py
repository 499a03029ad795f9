"""How many elements of each row are not NaN or NaT.

Beside the routine `ranks`, whose keys it shares, it compiles much faster than a reduction.
"""

from linfuse.dialect.builder import Expr, index, index_type, int_type

from .selecting.rows import BLOCK, Rows
from .tools.calls import Call
from .tools.lanes import count_true
from .tools.loops import fold, for_range
from .tools.memory import stack


def write(call: Call) -> None:
    x, y = call.arrays([call.rank], [call.rank - 1])
    call.expect(x.is_float or call.flag("times"), "floats or times")
    call.expect(y.element == int_type(64), "an output of i64")
    call.expect_sizes(y.shape, x.shape[:-1])
    rows, totals = Rows(call, x, ties_zeros=False), y.data.cast(index_type())
    totals.clear(rows.count)
    with rows.shares(rows.count * rows.chunks) as share, for_range(*share) as number:
        row, start, length = rows.chunk(number)
        source = rows.at(row, start)
        keys = stack(BLOCK + rows.lanes, rows.type)

        def vector(at: Expr, count: list[Expr]) -> list[Expr]:
            return [count[0] + count_true(keys.load(at, rows.lanes) < rows.nan)]

        def block(at: Expr, count: list[Expr]) -> list[Expr]:
            rows.load_keys(source + at, size := (length - at).minimum(BLOCK), keys)
            return fold(0, size, rows.lanes, count, vector)

        (totals + row).update_atomically("add", fold(0, length, BLOCK, [index(0)], block)[0])
