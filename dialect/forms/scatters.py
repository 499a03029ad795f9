"""A scatter, stated as a reduction in which each step compares its row to every row."""

from collections.abc import Callable, Sequence

import numpy as np

from linfuse.dialect.builder import Expr, select
from linfuse.dialect.core.compute import reduce
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.attributes import SCATTER
from linfuse.dialect.ir.dtypes import FLOAT64, INT32, DType, is_float

Update = Callable[[Sequence[Expr], Sequence[Expr]], tuple[Expr, Expr]]
"""From a step and a position within a row: the row that the step changes, and its term."""


def scatter(
    start: Tensor,
    steps: Sequence[Dim],
    update: Update,
    combine: Callable[[Expr, Expr], Expr] = Expr.__add__,
    neutral: float = -0.0,
) -> Tensor:
    """Combines a term for each step into a row of `start`, unless it has no such row.

    The mark lets a pass visit just that row.
    """

    def term(*i: Expr) -> Expr:
        row, value = update(i[start.ndim :], i[1 : start.ndim])
        return select(i[0] == row, value, neutral)

    return reduce(start.shape, steps, term, combine, start, **{SCATTER: True} if steps else {})


def total_dtype(dtype: DType) -> DType:
    """In which terms of `dtype` are added up.

    A GPU has no atomic addition for narrow integers, and its one for float32 flushes subnormals.
    """
    return FLOAT64 if is_float(dtype) else dtype if dtype.itemsize >= 4 else np.dtype(INT32)
