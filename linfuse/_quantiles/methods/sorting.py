"""The cells of a table with few rows: one for each distinct value, found by NumPy's sort.

There, setting up each column's histogram would take longer than sorting the column.
"""

import numpy as np

from linfuse._quantiles.data.keys import keys_of
from linfuse._quantiles.data.table import Table
from linfuse._quantiles.data.weights import whole_units
from linfuse.dialect.ir.dtypes import INT64, is_float
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import is_time

from .cells import Cells, running

FEW_ROWS = 1 << 13
"""Up to about here, sorting is the faster for 1, 20 and 500 columns."""


def has_few_rows(table: Table) -> bool:
    """Weights with fractions are added as Python's ints, so for floats it is a quarter as many."""
    has_floats = table.weight_dtype is not None and is_float(table.weight_dtype)
    return table.rows <= FEW_ROWS // (4 if has_floats else 1)


def sorted_cells(table: Table) -> tuple[Cells, int]:
    """For a table that has elements. Also the exponent of two that is the unit of weight."""
    x, weights = table.matrices()
    keys, unit = keys_of(np.ascontiguousarray(x.T)), 0
    counts = x.T == x.T if is_float(x.dtype) or is_time(x.dtype) else np.ones(keys.shape, bool)
    if weights is not None:
        weights, unit = whole_units(weights.T, x.size)
        counts = counts & (weights > 0)
    firsts, is_whole = running(counts.sum(1)), counts.all()
    if weights is None:
        keys[~counts] = np.iinfo(INT64).max  # After all that count.
        keys.sort()
        counts = np.arange(len(x)) < np.diff(firsts)[:, None]
    else:
        order = keys.argsort()
        keys, weights, counts = (
            np.take_along_axis(matrix, order, 1) for matrix in (keys, weights, counts)
        )
    keys = keys.reshape(-1) if is_whole else keys[counts]

    is_first = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:-1])
    is_first[firsts] = True
    at: Array = np.flatnonzero(is_first)
    below = at if weights is None else running(weights[counts])[at]
    distinct = keys[at[:-1]]
    return Cells(distinct, distinct, below, at.searchsorted(firsts)), unit
