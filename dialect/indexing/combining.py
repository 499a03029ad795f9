"""What an update does to one element: an assignment, or a ufunc as `ufunc.at` applies it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from linfuse.dialect.builder import Expr
from linfuse.dialect.core.elements import Element, evaluate
from linfuse.dialect.core.promotion import loop_dtypes, result_dtype
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.forms.scatters import Combine
from linfuse.dialect.ir.dtypes import BOOL, FLOAT64, DType, accumulator, is_float, is_integer
from linfuse.dialect.ir.scalars import cast, scalar

from .in_place import require_same_kind


class Combiner(NamedTuple):
    values: Tensor
    combine: Combine
    dtype: DType
    """In which the elements are held meanwhile."""
    neutral: float | None = None
    """The value that changes nothing, if the updates may be grouped in any way."""


def _ends(dtype: DType) -> tuple[float, float]:
    if dtype == BOOL:
        return 0, 1
    return (-np.inf, np.inf) if is_float(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)


_ASSOCIATIVE: dict[str, tuple[Combine, Callable[[DType], float]]] = {
    "add": (lambda a, b: a | b if a.is_bool else a + b, lambda _: -0.0),
    "multiply": (lambda a, b: a & b if a.is_bool else a * b, lambda _: 1),
    "bitwise_and": (Expr.__and__, lambda _: -1),
    "bitwise_or": (Expr.__or__, lambda _: 0),
    "bitwise_xor": (Expr.__xor__, lambda _: 0),
    "maximum": (Expr.maximum, lambda dtype: _ends(dtype)[0]),
    "minimum": (Expr.minimum, lambda dtype: _ends(dtype)[1]),
}
"""Each with its neutral value."""


def replaced(_: Expr, new: Expr) -> Expr:
    return new


def assignment(x: Tensor, values: Tensor) -> Combiner:
    return Combiner(values.astype(x.dtype), replaced, x.dtype)


def summation(x: Tensor, values: Tensor) -> Combiner:
    """As `np.add.at`, but floats are added in float64, and rounded once."""
    if not is_float(x.dtype):
        return by_ufunc(np.add, OPERATORS["add"], x, values)
    terms = values.astype(result_dtype("add", x, values)).astype(FLOAT64)
    return Combiner(terms, Expr.__add__, FLOAT64, -0.0)


def by_ufunc(ufunc: np.ufunc, function: Callable[..., Any], x: Tensor, values: Tensor) -> Combiner:
    """`function` computes `ufunc` on tensors. One of a single operand ignores `values`."""
    name = ufunc.__name__
    if name.startswith("logical_") and ufunc.nin == 2 and x.dtype == BOOL:
        name, values = name.replace("logical", "bitwise"), values.astype(BOOL)
    if name not in (*_ASSOCIATIVE, "subtract"):
        return _in_order(ufunc, function, x, values)
    loop_dtypes(ufunc, x, values)  # It refuses the bits of floats, and a difference of bools.
    dtype = result_dtype(name, x, values)
    require_same_kind(name, dtype, x)
    if (name in ("maximum", "minimum")) != is_integer(dtype):
        dtype = x.dtype  # Rounding keeps the order, and low bits depend on no others.
    values = values.astype(dtype)
    if name == "subtract":
        name, values = "add", -values
    if name == "add" and is_float(dtype):  # A plain sum of 16-bit floats would be kept in float32.
        values = values.astype(dtype := accumulator(dtype))
    combine, neutral = _ASSOCIATIVE[name]
    if is_float(dtype) and dtype != x.dtype:  # Each step rounds, and no other element is touched.
        return Combiner(values, lambda a, b: cast(combine(cast(a, dtype), b), x.dtype), x.dtype)
    return Combiner(values, combine, dtype, neutral(dtype))


def _in_order(ufunc: np.ufunc, function: Callable[..., Any], x: Tensor, values: Tensor) -> Combiner:
    if values.weak:
        values = values.astype(result_dtype(ufunc.__name__, x, values))
    old, term = (Element(y.dtype, lambda _, y=y: scalar(0, y.dtype)) for y in (x, values))
    new = function(*[old, term][: ufunc.nin])
    require_same_kind(ufunc.__name__, new.dtype, x)

    def combine(a: Expr, b: Expr) -> Expr:
        return cast(evaluate([new], {}, {old.number: a, term.number: b})[0], x.dtype)

    return Combiner(values, combine, x.dtype)
