"""A ufunc as the step of a reduction, a scan or a scatter."""

import math
from collections.abc import Callable
from typing import Any

from linfuse.dialect.builder import Expr
from linfuse.dialect.core.elements import Element, evaluate
from linfuse.dialect.ir.dtypes import BOOL, DType, ends_of, is_float
from linfuse.dialect.ir.scalars import cast, scalar

Combine = Callable[[Expr, Expr], Expr]
"""From a total so far and a term: the new total."""

_AND, _OR, _XOR = (Expr.__and__, 1), (Expr.__or__, 0), (Expr.__xor__, 0)
_ON_BOOLS: dict[str, tuple[Combine, float]] = {
    **dict.fromkeys("multiply minimum fmin logical_and bitwise_and".split(), _AND),
    **dict.fromkeys("add maximum fmax logical_or bitwise_or".split(), _OR),
    **dict.fromkeys("not_equal logical_xor bitwise_xor".split(), _XOR),
}


def associative(name: str, dtype: DType) -> tuple[Combine, float] | None:
    """The instruction for the ufunc `name` and its neutral value, if its terms may be regrouped."""
    if dtype == BOOL:
        return _ON_BOOLS.get(name)
    low, high = ends_of(dtype)
    known: dict[str, tuple[Combine, float]] = {
        "add": (Expr.__add__, -0.0 if is_float(dtype) else 0),
        "multiply": (Expr.__mul__, 1),
        "maximum": (Expr.maximum, low),
        "minimum": (Expr.minimum, high),
    }
    if is_float(dtype):
        known["fmax"] = lambda a, b: a.apply("arith.maxnumf", b), math.nan
        known["fmin"] = lambda a, b: a.apply("arith.minnumf", b), math.nan
    else:
        known.update(fmax=known["maximum"], fmin=known["minimum"])
        known.update(bitwise_and=(Expr.__and__, -1), bitwise_or=_OR, bitwise_xor=_XOR)
    return known.get(name)


def from_elementwise(
    function: Callable[..., Any], of_total: DType, of_term: DType
) -> tuple[Combine, DType]:
    """The step that applies a function of two tensors, and the dtype that the function gives.

    The step casts that to the dtype of the total.
    """
    total, term = (Element(t, lambda _, t=t: scalar(0, t)) for t in (of_total, of_term))
    new = function(total, term)

    def combine(a: Expr, b: Expr) -> Expr:
        return cast(evaluate([new], {}, {total.number: a, term.number: b})[0], of_total)

    return combine, new.dtype
