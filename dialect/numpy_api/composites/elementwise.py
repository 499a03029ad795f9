"""Functions of single elements that are no ufuncs."""

import functools
import math
from typing import Any

import numpy as np

from linfuse.dialect.core import arguments
from linfuse.dialect.core.conversion import as_in_numpy
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ir.dtypes import BOOL, FLOAT64, as_dtype
from linfuse.dialect.ops import creation, elementary
from linfuse.dialect.ops.comparisons import where as choose

from .declaring import as_array, numpy_function, provided


@numpy_function
def sinc(x: Any) -> Any:
    angle = math.pi * as_array(x, "x")
    return choose(angle == 0, True, elementary.sin(angle) / angle)


@numpy_function
def fix(x: Tensor) -> Any:
    return OPERATORS["trunc"](x)


@numpy_function
def isposinf(x: Tensor) -> Any:
    return as_array(x, "x") == math.inf


@numpy_function
def isneginf(x: Tensor) -> Any:
    return as_array(x, "x") == -math.inf


@numpy_function
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None
) -> Any:
    arguments.require_rank(base := as_in_numpy(base, "base"), "base", 0, 0)
    powers = base ** creation.linspace(start, stop, num, endpoint)
    return powers if dtype is None else powers.astype(dtype)


@numpy_function
def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None
) -> Any:
    wanted = FLOAT64 if dtype is None else as_dtype(dtype, "dtype")
    ends = {"start": as_array(start, "start"), "stop": as_array(stop, "stop")}
    for name, end in ends.items():
        arguments.require_rank(end, name, 0, 0)
    real = np.result_type(*(end.dtype for end in ends.values()), 1.0, wanted)
    first, last = (
        provided(end, end != 0, ValueError, f"geomspace: {name} must not be 0").astype(real)
        for name, end in ends.items()
    )
    sign = OPERATORS["sign"](first)
    powers = sign * logspace(*(elementary.log10(x / sign) for x in (first, last)), num, endpoint)
    places = creation.arange(powers.size)
    if endpoint:  # The ends are exact, which the power of a logarithm need not be.
        powers = choose(places == powers.size - 1, last / sign * sign, powers)
    return choose(places == 0, first, powers).astype(real if dtype is None else wanted)


def _conditions(condlist: Any, rank: int) -> list[Tensor]:
    """A vector that is given in place of the list is one condition, unless `x` has `rank` 0."""
    if isinstance(condlist, list | tuple):
        if not condlist:
            raise IndexError("condlist must hold at least one condition, got none")
        if (first := as_array(condlist[0], "condlist")).ndim or not rank:
            others = [as_array(mask, "condlist") for mask in condlist[1:]]
            return [mask.astype(BOOL) for mask in (first, *others)]
    masks = as_array(condlist, "condlist").astype(BOOL)
    return list(masks) if masks.ndim > min(rank, 1) else [masks]


@numpy_function
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any) -> Tensor:
    """A function gets only the elements of its piece, so it may take their mean, for example."""
    x = as_array(x, "x")
    masks = _conditions(condlist, x.ndim)
    if len(funclist) == len(masks) + 1:
        masks.append(~functools.reduce(Tensor.__or__, masks))
    elif len(funclist) != len(masks):
        raise ValueError(
            f"funclist must have the {len(masks)} items of condlist or one more, "
            f"got {len(funclist)}"
        )
    result = creation.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        result[mask] = piece(x[mask], *args) if callable(piece) else piece
    return result
