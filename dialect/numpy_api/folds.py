"""A binary ufunc's `reduce`, `accumulate` and `reduceat`.

NumPy's own method is tried on an array of one element. That tells the result's dtype, and raises
NumPy's errors for dtypes, axes and keywords.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from linfuse.dialect.builder import Expr, if_else, select
from linfuse.dialect.core import arguments, elements, sizes
from linfuse.dialect.core.compute import broadcast_at, compute, filled, reduce
from linfuse.dialect.core.conversion import as_in_numpy
from linfuse.dialect.core.promotion import check_range, require_broadcasts
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.forms.scatters import Combine
from linfuse.dialect.forms.segments import reduce_segments
from linfuse.dialect.forms.sweeps import scan
from linfuse.dialect.indexing.selection import cast_size
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import BOOL, INT64, DType, accumulator, as_dtype, is_float, is_time
from linfuse.dialect.ir.scalars import cast, typed

_BYTE = np.dtype(np.uint8)

_AND, _OR, _XOR = (Expr.__and__, 1), (Expr.__or__, 0), (Expr.__xor__, 0)
_ON_BOOLS: dict[str, tuple[Combine, float]] = {
    **dict.fromkeys("multiply minimum fmin logical_and bitwise_and".split(), _AND),
    **dict.fromkeys("add maximum fmax logical_or bitwise_or".split(), _OR),
    **dict.fromkeys("not_equal logical_xor bitwise_xor".split(), _XOR),
}
_ON_FLOATS: dict[str, tuple[Combine, float]] = {
    "add": (Expr.__add__, -0.0),
    "multiply": (Expr.__mul__, 1),
    "maximum": (Expr.maximum, -math.inf),
    "minimum": (Expr.minimum, math.inf),
    "fmax": (lambda a, b: a.apply("arith.maxnumf", b), math.nan),
    "fmin": (lambda a, b: a.apply("arith.minnumf", b), math.nan),
}


def _on_integers(dtype: DType) -> dict[str, tuple[Combine, float]]:
    return {
        "add": (Expr.__add__, 0),
        "multiply": (Expr.__mul__, 1),
        "bitwise_and": (Expr.__and__, -1),
        "bitwise_or": _OR,
        "bitwise_xor": _XOR,
        **dict.fromkeys(("maximum", "fmax"), (Expr.maximum, np.iinfo(dtype).min)),
        **dict.fromkeys(("minimum", "fmin"), (Expr.minimum, np.iinfo(dtype).max)),
    }


@dataclass(frozen=True)
class _Operation:
    """It combines elements of `wide` into results of `dtype`."""

    dtype: DType
    wide: DType
    combine: Combine
    neutral: float | None = None
    """For one that is a single instruction, which the passes know to be associative."""

    def terms(self, x: Tensor) -> Tensor:
        """`x`, such that casting it to `wide` gives what a cast by way of `dtype` would."""
        return x if np.can_cast(x.dtype, self.dtype) else x.astype(self.dtype)


@dataclass(frozen=True)
class Folds:
    """The methods of `ufunc`, for which `function` computes elementwise."""

    ufunc: np.ufunc
    function: Callable[..., Any]

    def _operation(self, x: Tensor, probed: Any) -> _Operation:
        dtype = x.dtype if probed.dtype == x.dtype else as_dtype(probed.dtype, "dtype")
        if not is_time(dtype):
            is_bool = dtype == BOOL  # Bools are combined as bytes, which is how vectors hold them.
            known = _ON_BOOLS if is_bool else _ON_FLOATS if is_float(dtype) else _on_integers(dtype)
            if found := known.get(self.ufunc.__name__):
                return _Operation(dtype, _BYTE if is_bool else accumulator(dtype), *found)
        left, right = (elements.Element(dtype, _given) for _ in range(2))
        result = self.function(left, right)

        def combine(a: Expr, b: Expr) -> Expr:
            [value] = elements.evaluate([result], {}, {left.number: a, right.number: b})
            return cast(value, dtype)

        return _Operation(dtype, dtype, combine)

    def accumulate(self, x: Tensor, axis: Any = 0, dtype: Any = None) -> Tensor:
        operation = self._operation(x, self.ufunc.accumulate(_probe(x), axis, dtype))
        how = operation.combine, operation.neutral, operation.wide, operation.dtype
        return scan(operation.terms(x), _one_axis(x, axis), *how)

    def reduceat(self, x: Tensor, indices: Any, axis: Any = 0, dtype: Any = None) -> Tensor:
        operation = self._operation(x, self.ufunc.reduceat(_probe(x), [0], axis, dtype))
        along, given = _one_axis(x, axis), as_in_numpy(indices, "indices").detached()
        arguments.require_rank(given, "indices", 1, 1)
        if sizes.identical(given.size, 0) or given.dtype == BOOL:
            given = given.astype(INT64)
        arguments.require_integers(given, "indices")
        limit = sizes.extent(x.shape[along])

        def start(i: Expr) -> Expr:
            at, message = cast(given[i], INT64), "indices must lie in [0, {1}), got {0}"
            check(at.compare("ult", cast_size(limit)), IndexError, message, at, limit)
            return at

        # Pieces of a product of floats could overflow where the whole does not.
        in_order = self.ufunc is np.multiply and is_float(operation.dtype)
        how = operation.combine, None if in_order else operation.neutral, operation.wide
        totals = reduce_segments(operation.terms(x), along, compute(given.shape, start), *how)
        return totals.astype(operation.dtype)

    def reduce(
        self,
        x: Tensor,
        axis: Any = 0,
        dtype: Any = None,
        keepdims: bool = False,
        initial: Any = (),
        where: Any = True,
    ) -> Tensor:
        """An `initial` of None asks for the first element, even if the ufunc has an identity."""
        has_initial = not (initial is None or isinstance(initial, tuple))
        options: dict[str, Any] = {"where": where is True or np.ones((), bool)}
        if has_initial or initial is None:
            options["initial"] = _probe(x).reshape(())[()] if has_initial else None
        probed = self.ufunc.reduce(_probe(x), axis, dtype, keepdims=True, **options)
        operation = self._operation(x, np.asarray(probed))
        axes = sorted(arguments.axes(axis, x.ndim)) if x.ndim else []
        shape = [size for k, size in enumerate(x.shape) if k not in axes]
        kept = [1 if k in axes else size for k, size in enumerate(x.shape)]
        x, mask = operation.terms(x), None if where is True else as_mask(where, x)
        if has_initial:
            start = _initial(initial, operation, shape)
        elif self.ufunc.identity is not None and initial is not None:
            identity = np.array(self.ufunc.identity).astype(operation.dtype)
            start = _initial(identity, operation, shape)
        else:
            message = f"{self.ufunc.__name__}.reduce needs an element or initial=, got neither"
            for k in axes:
                sizes.require(x.shape[k], ">", 0, ValueError, message)
            if operation.neutral is None:
                x, start = _after_first(x.astype(operation.wide), axes, shape)
                axes = [x.ndim - 1]
            else:
                start = filled(shape, operation.neutral, operation.wide)
        result = _reduced(x, axes, operation, start, mask).astype(operation.dtype)
        return result.reshape(kept) if arguments.flag(keepdims, "keepdims") else result


def _given(*_: Any) -> Expr:
    raise AssertionError("the operands of a ufunc are given when it is evaluated")


def _probe(x: Tensor) -> Any:
    return np.ones((1,) * x.ndim, INT64).astype(x.dtype)


def _one_axis(x: Tensor, axis: Any) -> int:
    return arguments.axes(axis, x.ndim)[0]


def as_mask(where: Any, x: Tensor) -> Tensor:
    mask = as_in_numpy(where, "where").detached()
    if mask.dtype != BOOL:
        raise TypeError(f"where must hold bools, got {mask.dtype}")
    require_broadcasts(mask, x.shape, "where")
    return mask


def _initial(value: Any, operation: _Operation, shape: list[sizes.Dim]) -> Tensor:
    given = as_in_numpy(value, "initial")
    arguments.require_rank(given, "initial", 0, 0)
    check_range("initial", given, operation.dtype)
    given = given.astype(operation.dtype).astype(operation.wide)
    return compute(shape, lambda *_: given[()])


def _after_first(x: Tensor, axes: list[int], shape: list[sizes.Dim]) -> tuple[Tensor, Tensor]:
    """With `axes` as one last axis: all elements but the first, and a copy of the first."""
    order = [k for k in range(x.ndim) if k not in axes] + axes
    rows = x.transpose(order)
    if len(axes) != 1:
        rows = rows.reshape(*shape, sizes.total([x.shape[k] for k in axes]))
    return rows[..., 1:].detached(), rows[..., 0].copy()


def _reduced(
    x: Tensor, axes: list[int], operation: _Operation, start: Tensor, mask: Tensor | None
) -> Tensor:
    order, chosen = [k for k in range(x.ndim) if k not in axes] + axes, []

    def term(*i: Expr) -> Expr:
        at = tuple(i[order.index(k)] for k in range(x.ndim))
        value: Expr = cast(x[at], operation.wide)
        if mask is None:
            return value
        chosen.append(mask[broadcast_at(mask, at)])
        return value if operation.neutral is None else select(chosen[0], value, operation.neutral)

    def combine(so_far: Expr, value: Expr) -> Expr:
        if not chosen or operation.neutral is not None:
            return operation.combine(so_far, value)
        [new] = if_else(  # An element that is left out must not fail a check.
            chosen[0], [value.type], lambda: [operation.combine(so_far, value)], lambda: [so_far]
        )
        return typed(new.value, operation.wide)

    return reduce(start.shape, [x.shape[k] for k in axes], term, combine, start)
