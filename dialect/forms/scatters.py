"""A scatter, stated as a reduction in which each step compares its row to every row."""

import functools
from collections.abc import Callable, Sequence

from linfuse.dialect.builder import Expr, constant, int_type, select
from linfuse.dialect.core.compute import reduce
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.attributes import SCATTER
from linfuse.dialect.ir.scalars import scalar

from .combines import Combine

Update = Callable[[Sequence[Expr], Sequence[Expr]], tuple[Expr, ...]]
"""From a step and a position within a row: the position along each axis that names the row which
the step changes, and then its term."""


def scatter(
    start: Tensor,
    steps: Sequence[Dim],
    update: Update,
    combine: Combine = Expr.__add__,
    neutral: float | None = -0.0,
    axes: Sequence[int] = (0,),
) -> Tensor:
    """Combines a term for each step into a row of `start`, unless it has no such row.

    A row is all elements with the same position along `axes`. The mark lets a pass visit just that
    row. Without a `neutral` term, the steps keep their order, and their terms may have any dtype.
    """
    is_hit: Expr
    value: Expr

    def term(*i: Expr) -> Expr:
        nonlocal is_hit, value
        within = [i[axis] for axis in range(start.ndim) if axis not in axes]
        *row, value = update(i[start.ndim :], within)
        hits = [i[axis] == position for axis, position in zip(axes, row, strict=True)]
        is_hit = functools.reduce(Expr.__and__, hits or [constant(1, int_type(1))])
        return scalar(0, start.dtype) if neutral is None else select(is_hit, value, neutral)

    def in_order(so_far: Expr, _: Expr) -> Expr:
        return select(is_hit, combine(so_far, value), so_far)

    attributes = {SCATTER: list(axes) == [0] or list(axes)} if steps and axes else {}
    return reduce(
        start.shape, steps, term, in_order if neutral is None else combine, start, **attributes
    )
