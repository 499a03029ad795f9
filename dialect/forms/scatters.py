"""A scatter, stated as a reduction in which each step compares its row to every row."""

from collections.abc import Callable, Sequence

from linfuse.dialect.builder import Expr, select
from linfuse.dialect.core.compute import reduce
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.attributes import SCATTER
from linfuse.dialect.ir.scalars import scalar

Update = Callable[[Sequence[Expr], Sequence[Expr]], tuple[Expr, Expr]]
"""From a step and a position within a row: the row that the step changes, and its term."""

Combine = Callable[[Expr, Expr], Expr]
"""From an element and a term: the new element."""


def scatter(
    start: Tensor,
    steps: Sequence[Dim],
    update: Update,
    combine: Combine = Expr.__add__,
    neutral: float | None = -0.0,
) -> Tensor:
    """Combines a term for each step into a row of `start`, unless it has no such row.

    The mark lets a pass visit just that row. Without a `neutral` term, the steps keep their order,
    and their terms may have any dtype.
    """
    is_hit: Expr
    value: Expr

    def term(*i: Expr) -> Expr:
        nonlocal is_hit, value
        row, value = update(i[start.ndim :], i[1 : start.ndim])
        is_hit = i[0] == row
        return scalar(0, start.dtype) if neutral is None else select(is_hit, value, neutral)

    def in_order(so_far: Expr, _: Expr) -> Expr:
        return select(is_hit, combine(so_far, value), so_far)

    attributes = {SCATTER: True} if steps else {}
    return reduce(
        start.shape, steps, term, in_order if neutral is None else combine, start, **attributes
    )
