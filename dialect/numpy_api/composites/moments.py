"""Weighted means, covariances and correlation coefficients."""

from typing import Any

from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import compute, with_shape
from linfuse.dialect.core.promotion import agree, result_dtype
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.checks import DivisionError
from linfuse.dialect.ir.dtypes import FLOAT64, DType, accumulator
from linfuse.dialect.ops import (
    arithmetic,
    contractions,
    creation,
    elementary,
    joining,
    reshaping,
    statistics,
)

from .declaring import as_array, numpy_function, provided
from .shapes import at_least

_LEAST_COLUMNS = 4
"""A narrower product of long rows is many times faster if it is made a column at a time."""


@numpy_function
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = as_array(a, "a")
    axes = arguments.axes(axis, a.ndim)
    if weights is None:
        mean = a.mean(axis, keepdims=keepdims)
        total = as_array(sizes.total([a.shape[k] for k in axes]), "the count").astype(mean.dtype)
    else:
        weights = lined_up(as_array(weights, "weights"), a, None if axis is None else axes)
        dtype = result_dtype("average", a, weights, statistics.mean(a, ()))
        a, weights = (x.astype(dtype).astype(accumulator(dtype)) for x in (a, weights))
        total = weights.sum(axis, keepdims=keepdims)
        total = provided(total, total != 0, DivisionError, "weights must not sum to zero")
        mean = ((a * weights).sum(axis, keepdims=keepdims) / total).astype(dtype)
    if not arguments.flag(returned, "returned"):
        return mean
    total = total.astype(mean.dtype)
    return mean, reshaping.broadcast_to(total, mean.shape).copy() if mean.ndim else total


def lined_up(weights: Tensor, a: Tensor, axes: list[int] | None) -> Tensor:
    """Weights in the shape of `a`, or of its `axes`, as an array that broadcasts to `a`."""
    pairs = zip(weights.shape, a.shape, strict=False)
    if weights.ndim == a.ndim and all(sizes.decided(m, "==", n) is not False for m, n in pairs):
        axes = list(range(a.ndim))
    elif axes is None:
        raise TypeError(f"axis must be given, as a has shape {a.shape} and weights {weights.shape}")
    arguments.require_rank(weights, "weights", len(axes), len(axes))
    for size, axis in zip(weights.shape, axes, strict=True):
        agree(size, a.shape[axis], f"weights has size {{0}} where axis {axis} of a has {{1}}")
    spread = reshaping.expand_dims(weights, range(weights.ndim, a.ndim))
    return reshaping.moveaxis(spread, range(len(axes)), axes)


def _variables(x: Tensor, name: str, rowvar: bool, dtype: DType) -> Tensor:
    """A row for each variable."""
    if x.ndim > 2:
        raise ValueError(f"{name} must have at most 2 dimensions, got shape {x.shape}")
    rows = at_least(2, x).astype(dtype).astype(accumulator(dtype))
    rows = rows if rowvar or x.ndim < 2 else rows.T
    if sizes.decided(rows.shape[0], "<=", sizes.MAX_SHORT_ROW):  # Else most lanes would be idle.
        return with_shape(rows.value, rows.dtype, [int(rows.shape[0]), rows.shape[1]])
    return rows


def _weights(given: Any, name: str, count: sizes.Dim) -> Tensor:
    weights = as_array(given, name).astype(FLOAT64)
    if weights.ndim != 1:
        raise RuntimeError(f"{name} must have 1 dimension, got shape {weights.shape}")
    agree(weights.size, count, f"{name} has {{0}} elements for {{1}} observations")
    if name == "fweights":
        weights = provided(weights, weights == weights.round(), TypeError, f"{name} must be whole")
    return provided(weights, ~(weights < 0), ValueError, f"{name} must not be negative")


def _covariance(
    m: Any, y: Any, rowvar: bool, ddof: int, fweights: Any, aweights: Any, dtype: Any
) -> tuple[Tensor, DType]:
    """The matrix, in the dtype in which it is summed, and the dtype of the result."""
    given = {name: as_array(x, name) for name, x in (("m", m), ("y", y)) if x is not None}
    dtype = statistics.real_dtype(given["m"], FLOAT64 if dtype is None else dtype)
    rowvar = arguments.flag(rowvar, "rowvar")
    first, *others = (_variables(x, name, rowvar, dtype) for name, x in given.items())
    if others and not rowvar and given["y"].ndim == 2 and sizes.is_one(given["y"].shape[0]):
        others = [others[0].T]  # NumPy takes a single row of `y` for one variable in any case.
    count, weights = first.shape[1], None
    for x in others:
        agree(x.shape[1], count, "y has {0} observations, but m has {1}")
    freedom: Any = as_array(count, "the count").astype(FLOAT64) - ddof
    if fweights is not None or aweights is not None:
        often, trusted = (
            creation.ones(count, FLOAT64) if x is None else _weights(x, name, count)
            for name, x in (("fweights", fweights), ("aweights", aweights))
        )
        weights = often * trusted
        freedom = weights.sum() - ddof * (weights * trusted).sum() / weights.sum()
    blocks = [x - average(x, 1, weights, keepdims=True).astype(x.dtype) for x in (first, *others)]

    def products(a: Tensor, b: Tensor) -> Tensor:
        b = b if weights is None else b * weights
        if isinstance(b.shape[0], int) and 1 < b.shape[0] < _LEAST_COLUMNS:
            return joining.stack([contractions.matmul(a, row) for row in b], 1)
        return contractions.tensordot(a, b, (1, 1))

    matrix = products(blocks[0], blocks[0])
    if others:  # Joining the results is cheaper than joining the observations.
        mixed, last = products(*blocks), products(blocks[1], blocks[1])
        matrix = joining.concat([joining.concat(x, 1) for x in ([matrix, mixed], [mixed.T, last])])
    scale = 1 / arithmetic.maximum(freedom, 0)
    return (matrix * scale).astype(matrix.dtype), dtype if weights is None else FLOAT64


@numpy_function
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Tensor:
    ddof = 1 - arguments.flag(bias, "bias") if ddof is None else arguments.integer(ddof, "ddof")
    matrix, dtype = _covariance(m, y, rowvar, ddof, fweights, aweights, dtype)
    matrix = matrix.astype(dtype)
    return reshaping.squeeze(matrix) if sizes.is_one(matrix.shape[0]) else matrix


@numpy_function
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Tensor:
    matrix, dtype = _covariance(x, y, rowvar, 1, None, None, dtype)
    if sizes.is_one(matrix.shape[0]):
        return arithmetic.divide(matrix[0, 0], matrix[0, 0]).astype(dtype)
    spread = elementary.sqrt(compute(matrix.shape[:1], lambda i: matrix[i, i]))
    coefficients: Tensor = (matrix / spread[:, None] / spread).clip(-1, 1)
    return coefficients.astype(dtype)
