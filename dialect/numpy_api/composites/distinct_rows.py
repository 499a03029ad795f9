"""`np.unique` along an axis. As in NumPy, a row that holds NaN differs from every other."""

from linfuse.dialect.builder import Expr, advance, fold, if_else, index
from linfuse.dialect.core import sizes
from linfuse.dialect.core.compute import as_position, compute, element, gather
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.forms.distinct import Asked, firsts_of_runs
from linfuse.dialect.forms.merge_sort import sorted_by
from linfuse.dialect.ir.dtypes import INT64
from linfuse.dialect.ir.scalars import cast, sorts_before
from linfuse.dialect.ops.reshaping import moveaxis


def distinct_along(x: Tensor, axis: int, asked: Asked) -> list[Tensor]:
    """The distinct slices of `x` in lexicographic order, followed by what else is `asked`."""
    moved = moveaxis(x, axis, 0)
    rows = moved.reshape(moved.shape[0], sizes.total(moved.shape[1:]))
    order, width = _in_order(rows), rows.shape[1]

    def is_first(i: Expr) -> Expr:
        above, own = as_position(element(order, (i - 1).maximum(0))), as_position(order[i])

        def step(k: Expr, differs: list[Expr]) -> list[Expr]:
            return [differs[0] | (element(rows, above, k) != element(rows, own, k))]

        return fold(0, sizes.extent(width), 1, [i == index(0)], step)[0]

    firsts, *others = firsts_of_runs(order, compute(order.shape, is_first), asked)
    return [gather(x, firsts, axis), *others]


def _in_order(rows: Tensor) -> Tensor:
    """The rows' numbers, by a merge sort that reads two rows only as far as they agree."""
    order = compute(rows.shape[:1], lambda i: cast(i, INT64))
    width = index(sizes.extent(rows.shape[1]))

    if sizes.identical(rows.shape[1], 0):
        return order

    def precedes(a: Expr, b: Expr) -> Expr:
        def pair(k: Expr) -> list[Expr]:
            return [element(rows, as_position(row), k) for row in (a, b)]

        def is_tied(k: Expr) -> Expr:
            x, y = pair(k)
            return ~(sorts_before(x, y) | sorts_before(y, x))

        last = advance(0, 1, lambda k: (k < width - 1) & is_tied(k))
        return sorts_before(*pair(last))

    def ordered() -> list[Expr]:
        return [Expr(sorted_by([order], precedes)[0].value)]

    [result] = if_else(width > 0, [order.value.type], ordered, lambda: [Expr(order.value)])
    return Tensor(result.value, INT64, order.shape)
