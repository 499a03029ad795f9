"""NumPy's functions that are no operator of their own, written with those that are.

The names of the functions and of their parameters are NumPy's. A parameter annotated `Tensor`
gets one.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from linfuse.dialect.core import arguments, sizes, stand_ins, views
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.promotion import result_dtype
from linfuse.dialect.core.tensor import MAX_ROWS, Tensor
from linfuse.dialect.indexing.in_place import require_same_kind
from linfuse.dialect.ir.dtypes import BOOL, FLOAT64, is_float, is_time, limits_of
from linfuse.dialect.ops import (
    arithmetic,
    comparisons,
    contractions,
    creation,
    gathering,
    joining,
    reshaping,
    times,
)
from linfuse.dialect.ops.comparisons import where as choose
from linfuse.dialect.ops.reductions import cumulative_prod, cumulative_sum
from linfuse.dialect.ops.searching import searchsorted
from linfuse.dialect.ops.sets import Groups

from .creators import CREATORS
from .ufuncs import refuse, updatable

COMPOSITES: dict[str, Callable[..., Any]] = {}


def _numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    COMPOSITES[function.__name__] = function
    return function


def _tensors(arrays: Any) -> list[Tensor]:
    return [as_tensor(x, f"arrays[{k}]") for k, x in enumerate(arrays)]


# What an array is.

COMPOSITES.update(shape=lambda a: a.shape, ndim=lambda a: a.ndim)


@_numpy
def size(a: Tensor, axis: Any = None) -> Any:
    return sizes.total([a.shape[k] for k in arguments.axes(axis, a.ndim)])


@_numpy
def result_type(*arrays_and_dtypes: Any) -> Any:
    def sample(x: Any) -> Any:
        if isinstance(x, sizes.Size):
            x = x.as_tensor()
        return x if not isinstance(x, Tensor) else x.dtype.type(0).item() if x.weak else x.dtype

    return np.result_type(*map(sample, arrays_and_dtypes))


@_numpy
def can_cast(from_: Tensor, to: Any, casting: Any = "safe") -> bool:
    return np.can_cast(from_.dtype, to, casting)


# Shapes.


@_numpy
def copy(a: Tensor, order: Any = None) -> Any:
    return CREATORS["array"](a, order=order)


@_numpy
def ravel(a: Tensor, order: str = "C") -> Tensor:
    if order != "C":
        refuse("ravel", " with this order=")
    return reshaping.reshaped_view(a, [a.size], views.contiguity(a))


@_numpy
def transpose(a: Tensor, axes: Any = None) -> Tensor:
    return a.T if axes is None else reshaping.permute_dims(a, axes)


@_numpy
def swapaxes(a: Tensor, axis1: int, axis2: int) -> Tensor:
    order, first, second = list(range(a.ndim)), *(arguments.axis(k, a.ndim) for k in (axis1, axis2))
    order[first], order[second] = second, first
    return reshaping.permute_dims(a, order)


@_numpy
def fliplr(m: Tensor) -> Tensor:
    return reshaping.flip(m, 1)


@_numpy
def flipud(m: Tensor) -> Tensor:
    return reshaping.flip(m, 0)


def _at_least(rank: int, x: Tensor) -> Tensor:
    return x if x.ndim >= rank else reshaping.expand_dims(x, range(rank - x.ndim))


@_numpy
def atleast_1d(a: Tensor) -> Tensor:
    return _at_least(1, a)


@_numpy
def atleast_2d(a: Tensor) -> Tensor:
    return _at_least(2, a)


@_numpy
def broadcast_arrays(*args: Any) -> Any:
    return reshaping.broadcast_arrays(*args)


@_numpy
def meshgrid(*xi: Any, indexing: str = "xy") -> Any:
    return creation.meshgrid(*xi, indexing=indexing)


@_numpy
def diagonal(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    matrices, k = (
        reshaping.moveaxis(a, (axis1, axis2), (-2, -1)),
        arguments.integer(offset, "offset"),
    )
    corner = matrices[..., max(-k, 0) :, max(k, 0) :]
    side = sizes.minimum(*corner.shape[-2:])
    line = contractions.einsum("...ii->...i", corner[..., :side, :side])
    return reshaping.broadcast_to(line, line.shape)  # Which is read-only, as NumPy's is.


@_numpy
def diag(v: Tensor, k: int = 0) -> Any:
    arguments.require_rank(v, "v", 1, 2)
    if v.ndim == 2:
        return diagonal(v, k)
    k = arguments.integer(k, "k")
    by_column = joining.pad(v, (max(k, 0), max(-k, 0)))
    return choose(
        creation.eye(by_column.shape[0], k=k, dtype=BOOL), by_column, creation.zeros((), v.dtype)
    )


@_numpy
def trace(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


# Joining and splitting.


@_numpy
def hstack(tup: Any) -> Tensor:
    arrays = [_at_least(1, x) for x in _tensors(tup)]
    return joining.concat(arrays, int(arrays[0].ndim > 1))


@_numpy
def vstack(tup: Any) -> Tensor:
    return joining.concat([_at_least(2, x) for x in _tensors(tup)])


@_numpy
def column_stack(tup: Any) -> Tensor:
    return joining.concat([x if x.ndim > 1 else x.reshape(-1, 1) for x in _tensors(tup)], 1)


@_numpy
def append(arr: Tensor, values: Tensor, axis: int | None = None) -> Tensor:
    return joining.concat([arr, values], axis)


@_numpy
def split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    axis, cuts = arguments.axis(axis, ary.ndim), stand_ins.static(indices_or_sections)
    if not arguments.is_sequence(cuts):
        count = arguments.integer(cuts, "indices_or_sections")
        if not 1 <= count <= MAX_ROWS:
            raise ValueError(f"indices_or_sections must lie in [1, {MAX_ROWS}], got {count}")
        each = ary.shape[axis] // count
        message = f"an axis of size {{0}} cannot be split into {count} equal parts"
        sizes.require(ary.shape[axis], "==", each * count, ValueError, message)
        cuts = [each * k for k in range(1, count)]
    ends = zip([None, *cuts], [*cuts, None], strict=True)
    return [ary[(*[slice(None)] * axis, slice(*pair))] for pair in ends]


# Choosing.


@_numpy
def where(condition: Tensor, *choices: Any) -> Any:
    return choose(condition, *choices) if choices else gathering.nonzero(condition)


@_numpy
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Tensor = 0) -> Any:  # type: ignore[assignment]
    if not 0 < len(condlist) == len(choicelist):
        raise ValueError(
            f"choicelist must be as long as condlist, {len(condlist)}; got {len(choicelist)}"
        )
    *choices, result = _tensors([*choicelist, default])
    result = result.astype(result_dtype("select", *choices, result))
    for condition, choice in zip(condlist[::-1], choices[::-1], strict=True):
        result = choose(condition, choice, result)
    return result


@_numpy
def flatnonzero(a: Tensor) -> Any:
    return gathering.nonzero(a.reshape(-1))[0]


@_numpy
def argwhere(a: Tensor) -> Tensor:
    return joining.stack(gathering.nonzero(a), 1)


@_numpy
def nan_to_num(
    x: Tensor, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Tensor:
    result = x.detached()
    if is_float(x.dtype):
        largest = float(limits_of(x.dtype).max)
        for is_it, new in (
            (x != x, nan),
            (x == np.inf, largest if posinf is None else posinf),
            (x == -np.inf, -largest if neginf is None else neginf),
        ):
            result = choose(is_it, creation.asarray(new, x.dtype), result)
    return result if copy or x._is_scalar else views.update(x, result)


@_numpy
def unique(
    ar: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    if axis is not None:
        refuse("unique", " with axis=")
    groups = Groups(ar, bool(return_index or return_inverse), bool(equal_nan))
    asked = {
        groups.indices: return_index,
        groups.inverse: return_inverse,
        groups.counts: return_counts,
    }
    others = [part() for part, is_asked in asked.items() if is_asked]
    return (groups.values(), *others) if others else groups.values()


@_numpy
def isin(
    element: Tensor, test_elements: Tensor, assume_unique: bool = False, invert: bool = False
) -> Any:
    ordered = test_elements.reshape(-1).copy()
    ordered.sort()
    found = (searchsorted(ordered, element) != searchsorted(ordered, element, "right")) & (
        element == element
    )
    return ~found if invert else found


# Updates.


@_numpy
def copyto(dst: Any, src: Tensor, casting: str = "same_kind", where: Any = True) -> None:
    target = updatable(dst, "copyto")
    if not src.weak and not np.can_cast(src.dtype, target.dtype, casting):  # type: ignore[arg-type]
        raise TypeError(f"numpy.copyto cannot cast {src.dtype} to {target.dtype} as {casting!r}")
    if src.weak and casting != "unsafe":
        require_same_kind("copyto", result_dtype("copyto", src, target), target)
    new = target.at[...].set(src)
    target[...] = new if where is True else choose(where, new, target)


@_numpy
def put(a: Any, ind: Tensor, v: Any) -> None:
    target, message = updatable(a, "put"), "put: a must have an element to replace, got none"
    sizes.require(target.size, ">=", sizes.minimum(ind.size, 1), IndexError, message)
    target.flat[ind.reshape(-1)] = v


@_numpy
def putmask(a: Any, mask: Tensor, values: Any) -> None:
    target = updatable(a, "putmask")
    new = target.copy()
    new.flat[:] = values
    target[...] = choose(mask.reshape(target.shape), new, target)


@_numpy
def fill_diagonal(a: Any, val: Any) -> None:
    target = updatable(a, "fill_diagonal")
    arguments.require_rank(target, "a", 2, 2)
    side = sizes.minimum(*target.shape)
    target.flat[creation.arange(side) * (target.shape[1] + 1)] = val


# Totals.


@_numpy
def cumsum(a: Tensor, axis: int | None = None, dtype: Any = None) -> Tensor:
    return cumulative_sum(a.reshape(-1) if axis is None else a, axis, dtype)


@_numpy
def cumprod(a: Tensor, axis: int | None = None, dtype: Any = None) -> Tensor:
    return cumulative_prod(a.reshape(-1) if axis is None else a, axis, dtype)


@_numpy
def ptp(a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


def _without_nan(a: Tensor, value: float) -> Tensor:
    return choose(a != a, a.dtype.type(value), a) if is_float(a.dtype) else a


@_numpy
def nansum(a: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if a.dtype.kind == "m" and not np.isnat(np.nansum(np.array("NaT", a.dtype))):  # From NumPy 2.6.
        a = choose(a != a, np.zeros((), a.dtype), a)
    return _without_nan(a, 0).sum(axis, dtype, keepdims=keepdims)


@_numpy
def nanmean(a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    dtype = a.dtype if is_float(a.dtype) else FLOAT64
    total = nansum(a, axis, FLOAT64, keepdims=keepdims)
    return (total / (a == a).sum(axis, keepdims=keepdims)).astype(dtype)


def _nan_extremum(name: str, a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    if is_time(a.dtype):
        return times.extremum(name, a, axis, keepdims, skips_nat=True)
    best = getattr(_without_nan(a, -np.inf if name == "max" else np.inf), name)(
        axis, keepdims=keepdims
    )
    if not is_float(a.dtype):
        return best
    return choose((a == a).any(axis, keepdims=keepdims), best, a.dtype.type(np.nan))


COMPOSITES.update({f"nan{name}": functools.partial(_nan_extremum, name) for name in ("max", "min")})


@_numpy
def array_equal(a1: Tensor, a2: Tensor) -> Any:
    are_alike = a1.ndim == a2.ndim and all(a == b for a, b in zip(a1.shape, a2.shape, strict=True))
    return are_alike and (a1 == a2).all()


@_numpy
def allclose(
    a: Tensor, b: Tensor, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Any:
    return comparisons.isclose(a, b, rtol, atol, equal_nan).all()


# Products.


@_numpy
def einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Tensor:
    return contractions.einsum(subscripts, *operands)


@_numpy
def dot(a: Tensor, b: Tensor) -> Tensor:
    if not a.ndim or not b.ndim:
        return arithmetic.multiply(a.astype(a.dtype), b.astype(b.dtype))
    return contractions.tensordot(a, b, (-1, -min(b.ndim, 2)))


@_numpy
def inner(a: Tensor, b: Tensor) -> Tensor:
    return contractions.tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else dot(a, b)


@_numpy
def outer(a: Tensor, b: Tensor) -> Tensor:
    return arithmetic.multiply(a.reshape(-1, 1), b.reshape(-1))
