"""Choosing among values, and finding the elements that are not zero."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linfuse.dialect.core import views
from linfuse.dialect.core.promotion import result_dtype
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import is_float, limits_of
from linfuse.dialect.ops import (
    creation,
    gathering,
    joining,
)
from linfuse.dialect.ops.comparisons import where as choose

from .declaring import numpy_function, tensors


@numpy_function
def where(condition: Tensor, *choices: Any) -> Any:
    return choose(condition, *choices) if choices else gathering.nonzero(condition)


@numpy_function
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Tensor = 0) -> Any:  # type: ignore[assignment]
    if not 0 < len(condlist) == len(choicelist):
        raise ValueError(
            f"choicelist must be as long as condlist, {len(condlist)}; got {len(choicelist)}"
        )
    *choices, result = tensors([*choicelist, default])
    result = result.astype(result_dtype("select", *choices, result))
    for condition, choice in zip(condlist[::-1], choices[::-1], strict=True):
        result = choose(condition, choice, result)
    return result


@numpy_function
def flatnonzero(a: Tensor) -> Any:
    return gathering.nonzero(a.reshape(-1))[0]


@numpy_function
def argwhere(a: Tensor) -> Tensor:
    return joining.stack(gathering.nonzero(a), 1)


@numpy_function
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
