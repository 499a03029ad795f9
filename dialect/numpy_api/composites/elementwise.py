"""Functions of single elements that are no ufuncs."""

import math
from typing import Any

from linfuse.dialect.core import arguments
from linfuse.dialect.core.conversion import as_in_numpy
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ops import creation, elementary
from linfuse.dialect.ops.comparisons import where as choose

from .declaring import as_array, numpy_function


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
