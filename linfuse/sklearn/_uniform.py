"""Evenly spaced edges. Each is found exactly, in Python's integers, and rounded once."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from .._quantiles.boundaries import packed
from .._quantiles.column_types import by_key, numbers_of
from .._quantiles.dataset import Dataset
from ..dialect.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType, is_float
from ..runtime.arrays import Array
from ..runtime.columns import ColumnType
from . import _kernels


def uniform_edges(dataset: Dataset, n_bins: int, earlier: Array | None) -> Array:
    """Rows that span each column's finite values and its `earlier` edges."""
    types = dataset.layout.types
    ends: list[list[Any]] = [[] for _ in types]
    for number, row in enumerate(() if earlier is None else earlier):
        ends[number] += [x for x in numbers_of(row[[0, -1]]) if x == x and abs(x) != math.inf]
    for at, table in dataset.tables:
        for x, weights in table.slabs():
            *extremes, has_any = _kernels.finite_range(x, weights)
            lows, highs = (numbers_of(each[has_any], types[at[0]].scale) for each in extremes)
            for number, low, high in zip(at[has_any].tolist(), lows, highs, strict=True):
                ends[number] += low, high
    rows = [_row(own, type, n_bins) for own, type in zip(ends, types, strict=True)]
    groups = by_key(row.dtype for row in rows).values()
    return packed([(at, np.array([rows[k] for k in at.tolist()])) for at in groups])


def _row(ends: list[Any], type: ColumnType, n_bins: int) -> Array:
    """Where floats cannot tell the column's values apart, edges are rounded up to its own steps.
    That leaves each value in its bin."""
    dtype: DType = _kernels.float_dtype(type.dtype)
    if not ends:
        return np.full(n_bins + 1, np.nan, dtype)
    low, high = min(ends), max(ends)
    if type.scale is not None:
        low, high = (Decimal(repr(x) if isinstance(x, float) else x) for x in (low, high))
    (a, below_a), (b, below_b) = low.as_integer_ratio(), high.as_integer_ratio()
    first, step, below = a * below_b * n_bins, b * below_a - a * below_b, below_a * below_b * n_bins
    edges = range(first, first + step * n_bins + 1, step) if step else [first] * (n_bins + 1)

    if type.scale is not None:
        scale = max(type.scale, *(-x.as_tuple().exponent for x in (low, high)))
        return np.array([Decimal(f"{-(-x * 10**scale // below)}e-{scale}") for x in edges])
    has_integers = not is_float(type.dtype) or int in (low.__class__, high.__class__)
    if has_integers and below == n_bins and max(-a, b) * n_bins > 1 << 53:
        for whole in (INT64, UINT64):
            if np.iinfo(whole).min <= a and b <= np.iinfo(whole).max:
                return np.array([-(-x // below) for x in edges], whole)
    with np.errstate(over="ignore", under="ignore"):
        if dtype == FLOAT32 and np.array([low, high], FLOAT32).tolist() == [low, high]:
            return np.array([_for_float32(x, below) for x in edges], FLOAT32)
    return np.array([x / below for x in edges], FLOAT64)


def _for_float32(above: int, below: int) -> float:
    """The quotient, but never rounded onto the middle between two float32s."""
    near = above / below
    if (math.frexp(near)[0] * (1 << 25)).is_integer() and (exact := Fraction(above, below)) != near:
        return math.nextafter(near, math.inf if exact > near else -math.inf)
    return near
