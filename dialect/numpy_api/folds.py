"""A binary ufunc's `reduce`, `accumulate` and `reduceat`.

NumPy's own method is tried on an array of one element. That tells the result's dtype, and raises
NumPy's errors for dtypes, axes and keywords.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from linfuse.dialect.builder import Expr, if_else, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import broadcast_at, compute, filled, reduce
from linfuse.dialect.core.conversion import as_in_numpy
from linfuse.dialect.core.promotion import check_range, require_broadcasts
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.forms.combines import Combine, associative, from_elementwise
from linfuse.dialect.forms.segments import reduce_segments
from linfuse.dialect.forms.sweeps import scan
from linfuse.dialect.indexing.selection import cast_size
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import BOOL, INT64, DType, accumulator, as_dtype, is_float, is_time
from linfuse.dialect.ir.scalars import cast, typed
from linfuse.dialect.ops.reshaping import as_rows

_BYTE = np.dtype(np.uint8)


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
        if not is_time(dtype) and (found := associative(self.ufunc.__name__, dtype)):
            # Bools are combined as bytes, which is how vectors hold them.
            return _Operation(dtype, _BYTE if dtype == BOOL else accumulator(dtype), *found)
        return _Operation(dtype, dtype, from_elementwise(self.function, dtype, dtype)[0])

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
                rows = as_rows(x.astype(operation.wide), axes)
                x, axes, start = rows[..., 1:].detached(), [rows.ndim - 1], rows[..., 0].copy()
            else:
                start = filled(shape, operation.neutral, operation.wide)
        result = _reduced(x, axes, operation, start, mask).astype(operation.dtype)
        return result.reshape(kept) if arguments.flag(keepdims, "keepdims") else result


def _probe(x: Tensor) -> Any:
    return np.ones((1,) * x.ndim, INT64).astype(x.dtype)


def _one_axis(x: Tensor, axis: Any) -> int:
    return arguments.axes(axis, x.ndim)[0]


def as_mask(where: Any, x: Tensor) -> Tensor:
    mask = as_in_numpy(where, "where").detached()
    if mask.weak or isinstance(where, list | tuple):  # NumPy takes the truth of Python's numbers.
        mask = mask.astype(BOOL)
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
