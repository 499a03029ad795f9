"""The keywords that NumPy's functions have and the operators of the same names lack."""

import functools
from typing import Any

import numpy as np

from linfuse.dialect.core import arguments
from linfuse.dialect.core.conversion import as_in_numpy
from linfuse.dialect.core.promotion import require_broadcasts, result_dtype
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ir.dtypes import as_dtype, is_float, is_integer, is_time
from linfuse.dialect.numpy_api.folds import as_mask
from linfuse.dialect.numpy_api.ufuncs import call_ufunc, refuse
from linfuse.dialect.ops import elementary, gathering, reshaping, statistics

from .declaring import EXTENSIONS, tensors
from .positions import within


def reduced(
    ufunc: np.ufunc,
    x: Tensor,
    axis: Any = None,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = (),
    where: Any = True,
) -> Any:
    options = {"axis": axis, "dtype": dtype, "keepdims": keepdims}
    options |= {} if isinstance(initial, tuple) else {"initial": initial}
    options |= {} if where is True else {"where": where}
    return call_ufunc(ufunc, "reduce", (x,), options)


def mask_for(x: Tensor, where: Any) -> Tensor | None:
    """`where` in the shape of `x`, or None if it is the default."""
    return None if where is True else reshaping.broadcast_to(as_mask(where, x), x.shape)


def mean(
    x: Tensor, axis: Any = None, dtype: Any = None, keepdims: bool = False, where: Any = True
) -> Tensor:
    if is_time(x.dtype):
        refuse("mean", " of times or durations")
    if dtype is not None and is_integer(as_dtype(dtype, "dtype")):
        total = reduced(np.add, x, axis, dtype, keepdims, where=where)
        count = mask_for(x, np.True_ if where is True else where)
        quotient: Tensor = total / OPERATORS["sum"](count, axis, keepdims=keepdims)
        return quotient.astype(dtype)
    return statistics.mean_of(x, mask_for(x, where), axis, dtype, keepdims)


def spread(
    name: str,
    x: Tensor,
    axis: Any = None,
    dtype: Any = None,
    correction: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
) -> Tensor:
    """`var` or `std`."""
    if is_time(x.dtype):
        refuse(name, " of times or durations")
    if mean is not None:
        require_broadcasts(mean := as_in_numpy(mean, "mean"), x.shape, "mean")
        x = x.astype(result_dtype(name, x, mean)) if is_float(x.dtype) else x
    dtype, correction = statistics.real_dtype(x, dtype), as_in_numpy(correction, "ddof")
    arguments.require_rank(correction, "ddof", 0, 0)
    mask = mask_for(x, where)
    variance = statistics.variance_of(x, mask, axis, dtype, correction, keepdims, mean)
    return (elementary.sqrt(variance) if name == "std" else variance).astype(dtype)


def joined(
    name: str, arrays: Any, axis: Any = 0, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    """`concat` or `stack`."""
    parts = tensors(arrays)
    if dtype is None and casting == "same_kind":
        return OPERATORS[name](parts, axis)
    if dtype is None:
        dtype = result_dtype(name, *parts, weak=False)
    dtype = as_dtype(dtype, "dtype", times=True)
    for x in parts:
        if not np.can_cast(x.dtype, dtype, casting):
            raise TypeError(f"arrays of {x.dtype} cannot be cast to dtype={dtype} as {casting!r}")
    return OPERATORS[name]([x.astype(dtype) for x in parts], axis)


def take(x: Tensor, indices: Tensor, axis: Any = None, mode: str = "raise") -> Tensor:
    size = x.size if axis is None else x.shape[arguments.axis(axis, x.ndim)]
    return gathering.take(x, within(indices, size, mode, "indices", IndexError), axis)


def reshape(x: Tensor, shape: Any, order: str = "C", copy: bool | None = None) -> Tensor:
    if order != "F":
        refuse("reshape", " with this order=")
    return reshaping.reshape(x.T, arguments.several(shape)[::-1], copy=copy).T


_UFUNCS = {
    "all": np.logical_and,
    "any": np.logical_or,
    "max": np.maximum,
    "min": np.minimum,
    "prod": np.multiply,
    "sum": np.add,
}

EXTENSIONS.update({name: functools.partial(reduced, ufunc) for name, ufunc in _UFUNCS.items()})
EXTENSIONS.update({name: functools.partial(spread, name) for name in ("var", "std")})
EXTENSIONS.update({name: functools.partial(joined, name) for name in ("concat", "stack")})
EXTENSIONS.update(mean=mean, take=take, reshape=reshape)
