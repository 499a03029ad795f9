"""The functions of `numpy.linalg` that need no decomposition."""

import functools
import math
from typing import Any

import numpy as np

from linfuse.dialect.core import arguments
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import accumulator
from linfuse.dialect.numpy_api.ufuncs import refuse
from linfuse.dialect.ops import contractions, elementary, reshaping, statistics

from . import keywords, products, shapes
from .declaring import numpy_function_in

in_linalg = numpy_function_in("linalg")


def _largest(x: Tensor, axes: list[int]) -> Any:
    return keywords.reduced(np.maximum, x, tuple(axes), keepdims=True, initial=0)


def _of_vectors(x: Tensor, ord: Any, axes: list[int]) -> Any:
    total = functools.partial(Tensor.sum, axis=axes, keepdims=True)
    if isinstance(ord, bool) or not isinstance(ord, int | float):
        raise ValueError(f"ord must be None or a number for the norm of a vector, got {ord!r:.60}")
    if ord == 2:
        return elementary.sqrt(total(x * x))
    if ord in (0, 1):
        return total(abs(x) if ord else (x != 0).astype(x.dtype))
    if math.isinf(ord):
        return _largest(abs(x), axes) if ord > 0 else abs(x).min(axes, keepdims=True)
    return total(abs(x) ** ord) ** (1 / ord)


def _of_matrices(x: Tensor, ord: Any, axes: list[int]) -> Any:
    if ord in (None, "fro", "f"):
        return _of_vectors(x, 2, axes)
    if ord in (2, -2, "nuc"):
        refuse("linalg.norm", f" with ord={ord!r}, which needs singular values")
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError(f"ord must be 'fro', ±1 or ±inf for the norm of a matrix, got {ord!r:.60}")
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    sums = abs(x).sum(summed, keepdims=True)
    return _largest(sums, [compared]) if ord > 0 else sums.min(compared, keepdims=True)


def _norm(x: Tensor, ord: Any, axes: list[int], keepdims: bool, is_matrix: bool) -> Tensor:
    dtype, ord = statistics.real_dtype(x), arguments.static(ord, "ord")
    ord = ord.item() if hasattr(ord, "item") else ord
    x = x.astype(accumulator(dtype))
    found = _of_matrices(x, ord, axes) if is_matrix else _of_vectors(x, ord, axes)
    kept: Tensor = found if arguments.flag(keepdims, "keepdims") else reshaping.squeeze(found, axes)
    return kept.astype(dtype)


@in_linalg
def norm(x: Tensor, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    axes = arguments.axes(axis, x.ndim)
    if len(axes) not in (1, 2) and not (axis is None and ord is None):
        raise ValueError(f"a norm is taken over 1 or 2 axes, got {len(axes)}")
    is_matrix = len(axes) == 2
    return _norm(x, 2 if ord is None and not is_matrix else ord, axes, keepdims, is_matrix)


@in_linalg
def vector_norm(x: Tensor, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    return _norm(x, 2 if ord is None else ord, arguments.axes(axis, x.ndim), keepdims, False)


@in_linalg
def matrix_norm(x: Tensor, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    return _norm(x, ord, arguments.axes((-2, -1), x.ndim), keepdims, True)


@in_linalg
def outer(x1: Tensor, x2: Tensor) -> Any:
    arguments.require_rank(x1, "x1", 1, 1)
    arguments.require_rank(x2, "x2", 1, 1)
    return products.outer(x1, x2)


@in_linalg
def cross(x1: Tensor, x2: Tensor, *, axis: int = -1) -> Any:
    return products.cross(x1, x2, axis=axis)


@in_linalg
def diagonal(x: Tensor, *, offset: int = 0) -> Any:
    return shapes.diagonal(x, offset, -2, -1)


@in_linalg
def trace(x: Tensor, *, offset: int = 0, dtype: Any = None) -> Any:
    return shapes.trace(x, offset, -2, -1, dtype)


@in_linalg
def matmul(x1: Tensor, x2: Tensor) -> Tensor:
    return contractions.matmul(x1, x2)


@in_linalg
def matrix_transpose(x: Tensor) -> Tensor:
    return reshaping.matrix_transpose(x)


@in_linalg
def tensordot(x1: Tensor, x2: Tensor, *, axes: Any = 2) -> Tensor:
    return contractions.tensordot(x1, x2, axes)


@in_linalg
def vecdot(x1: Tensor, x2: Tensor, *, axis: int = -1) -> Tensor:
    return contractions.vecdot(x1, x2, axis)
