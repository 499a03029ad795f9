"""Running totals, and reductions that are no operators."""

from typing import Any

import numpy as np

from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.numpy_api.ufuncs import call_ufunc
from linfuse.dialect.ops import comparisons

from .declaring import at, numpy_function


def _running(ufunc: np.ufunc, a: Tensor, axis: int | None, dtype: Any) -> Any:
    rows, axis = arguments.array_and_axis(a if a.ndim else a.reshape(1), axis)
    return call_ufunc(ufunc, "accumulate", (rows,), {"axis": axis, "dtype": dtype})


@numpy_function
def cumsum(a: Tensor, axis: int | None = None, dtype: Any = None) -> Any:
    return _running(np.add, a, axis, dtype)


@numpy_function
def cumprod(a: Tensor, axis: int | None = None, dtype: Any = None) -> Any:
    return _running(np.multiply, a, axis, dtype)


@numpy_function
def ptp(a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@numpy_function
def array_equal(a1: Tensor, a2: Tensor, equal_nan: bool = False) -> Any:
    if a1.ndim != a2.ndim:
        return False
    are_alike: Any = True
    for axis, (m, n) in enumerate(zip(a1.shape, a2.shape, strict=True)):
        if (is_same := sizes.decided(m, "==", n)) is None:  # The data decide.
            are_alike, common = are_alike & (m == n), at(axis, slice(sizes.minimum(m, n)))
            a1, a2 = a1[common], a2[common]
        elif not is_same:
            return False
    equal = a1 == a2
    if arguments.flag(equal_nan, "equal_nan"):
        equal = equal | ((a1 != a1) & (a2 != a2))
    return equal.all() if are_alike is True else equal.all() & are_alike


@numpy_function
def allclose(
    a: Tensor, b: Tensor, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Any:
    return comparisons.isclose(a, b, rtol, atol, equal_nan).all()


@numpy_function
def array_equiv(a1: Tensor, a2: Tensor) -> Any:
    pairs = zip(a1.shape[::-1], a2.shape[::-1], strict=False)
    return all(a == b or a == 1 or b == 1 for a, b in pairs) and (a1 == a2).all()
