"""Reductions with NumPy's `where=` and `initial=`, which linfuse's operators do not have."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from linfuse.dialect.core.conversion import as_in_numpy
from linfuse.dialect.core.promotion import require_broadcasts
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ir.dtypes import BOOL, DType, is_time
from linfuse.dialect.ir.times import refuse
from linfuse.dialect.ops import creation, elementary, reductions, reshaping, statistics
from linfuse.dialect.ops.comparisons import where as choose


def mask_for(x: Tensor, where: Any) -> Tensor | None:
    """`where` in the shape of `x`, or None if it is the default."""
    if where is True:
        return None
    mask = as_in_numpy(where, "where")
    if mask.dtype != BOOL and not (mask.weak or isinstance(where, list | tuple)):
        raise TypeError(f"where must hold bools, got {mask.dtype}")
    require_broadcasts(mask, x.shape, "where")
    return reshaping.broadcast_to(mask.astype(BOOL), x.shape)


def _number(value: Any, name: str) -> Tensor:
    number = as_in_numpy(value, name)
    if number.ndim:
        raise ValueError(f"{name} must be a scalar, of shape (), got shape {number.shape}")
    return number


def start_in(dtype: DType, initial: Any) -> Tensor:
    return creation.asarray(_number(initial, "initial"), dtype)


def _filled(x: Tensor, where: Any, value: Any) -> Tensor:
    mask = mask_for(x, where)
    return x if mask is None else choose(mask, x, value)


def total(
    name: str,
    x: Tensor,
    axis: Any = None,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """`sum` or `prod`."""
    terms = _filled(x, where, np.array(int(name == "prod"), x.dtype))
    result = OPERATORS[name](terms, axis, dtype, keepdims=keepdims)
    if initial is None:
        return result
    start = start_in(result.dtype, initial)
    return start * result if name == "prod" else start + result


def truth(name: str, x: Tensor, axis: Any = None, keepdims: bool = False, where: Any = True) -> Any:
    """`all` or `any`."""
    return OPERATORS[name](_filled(x.astype(BOOL), where, name == "all"), axis, keepdims=keepdims)


def extremum(
    name: str,
    x: Tensor,
    axis: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """`max` or `min`."""
    if initial is None:
        if where is not True:
            raise ValueError(f"{name} needs initial= beside where=, which may select nothing")
        return OPERATORS[name](x, axis, keepdims=keepdims)
    if is_time(x.dtype):
        refuse(f"{name} of times or durations does not take initial=")
    start = start_in(x.dtype, initial)
    best = reductions.extremum(_filled(x, where, start), axis, keepdims, name == "max")
    return OPERATORS[f"{name}imum"](start, best)


def mean(
    x: Tensor, axis: Any = None, dtype: Any = None, keepdims: bool = False, where: Any = True
) -> Tensor:
    if where is True or is_time(x.dtype):
        if where is not True:
            refuse("mean of times or durations does not take where=")
        return statistics.mean(x, axis, dtype, keepdims=keepdims)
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
        refuse(f"{name} does not take times or durations; divide a duration by a unit first")
    if mean is not None:
        require_broadcasts(mean := as_in_numpy(mean, "mean"), x.shape, "mean")
    dtype, correction = statistics.real_dtype(x, dtype), _number(correction, "ddof")
    mask = mask_for(x, where)
    variance = statistics.variance_of(x, mask, axis, dtype, correction, keepdims, mean)
    return (elementary.sqrt(variance) if name == "std" else variance).astype(dtype)


REDUCTIONS: dict[str, Callable[..., Any]] = {"mean": mean} | {
    name: functools.partial(function, name)
    for function, names in (
        (total, ("sum", "prod")),
        (truth, ("all", "any")),
        (extremum, ("max", "min")),
        (spread, ("var", "std")),
    )
    for name in names
}
"""Each takes the parameters of the operator of its name, and those that only NumPy has."""


def needs_more(name: str, given: Mapping[str, Any]) -> bool:
    """Whether a call of the operator `name` has one of those."""
    has_mask = given.get("where", True) is not True
    return name in REDUCTIONS and (has_mask or "initial" in given or "mean" in given)
