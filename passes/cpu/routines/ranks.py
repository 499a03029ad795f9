"""The elements that a sort of each row would put at some ranks.

The inputs are the rows, and the ranks as a vector or with one for each row. Of elements that are
equal, such as two NaNs, it may give any. An empty row leaves its results as they are. With
`spreads_nan`, a row that has a NaN gives only NaN.
"""

from linfuse.dialect.builder import Expr, for_range, select

from .selecting.ranking import Found, find
from .selecting.rows import Rows
from .tools.calls import Call


def write(call: Call) -> None:
    call.expect(len(call.inputs) == 2, "two inputs")
    rank, own = (max(len(x.shape), 1) for x in call.inputs)
    x, ranks, y = call.arrays([rank, rank if own > 1 else 1], [rank])
    call.expect(y.element == x.element, "an output with the elements of its input")
    call.expect_sizes(y.shape, [*x.shape[:-1], ranks.shape[-1]])
    call.expect_sizes(ranks.shape, y.shape[-own:])
    rows = Rows(call, x, ties_zeros=False)
    spreads_nan = call.flag("spreads_nan")

    def store(row: Expr, found: Found) -> None:
        with for_range(0, found.ranks.size) as k:
            key = found.keys[k]
            key = select(found.greatest == rows.nan, rows.nan, key) if spreads_nan else key
            y.data[row * found.ranks.size + found.ranks.places[k]] = rows.restored(key)

    find(call, rows, ranks, store)
