"""Lists that no dtype holds, such as `[-inf, 2**60 + 1, inf]`. A search takes them part by part."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linfuse.dialect.ir.dtypes import is_time
from linfuse.dialect.support import scope

from .conversion import as_tensor, flattened, holds_traced, may_be_rounded
from .sizes import is_whole_number
from .tensor import Tensor

_MAX_WHOLE = 2**53
"""float64 holds every integer up to this."""


@dataclass(frozen=True)
class Mixed:
    parts: list[Tensor]
    """One of the list's shape for each dtype, with zeros in place of the other numbers."""
    which: NDArray[np.int64]
    """The part that has each number."""


def as_searched(value: Any, name: str) -> Tensor | Mixed:
    """An ordinary list stays one tensor, as that is searched several times as fast."""
    if not isinstance(value, list | tuple) or not (holds_traced(value) or _has_large(value)):
        return as_tensor(value, name)
    items, shape = flattened(value, name)
    numbers = [as_tensor(item, name) for item in items]
    integers = may_be_rounded(numbers)
    if any(x.ndim or is_time(x.dtype) for x in numbers) or not any(map(_is_large, integers)):
        return as_tensor(value, name)
    dtypes = list(dict.fromkeys(x.dtype for x in numbers))
    parts = [
        [
            item if x.dtype == dtype else dtype.type(0)
            for item, x in zip(items, numbers, strict=True)
        ]
        for dtype in dtypes
    ]
    which = np.reshape([dtypes.index(x.dtype) for x in numbers], shape)
    return Mixed([as_tensor(part, name).reshape(shape) for part in parts], which)


def _has_large(items: Any) -> bool:
    """For a list of constants, which may be too long to look at one by one."""
    return any(
        _has_large(item)
        if isinstance(item, list | tuple)
        else is_whole_number(item) and abs(int(item)) > _MAX_WHOLE
        for item in items
    )


def _is_large(x: Tensor) -> bool:
    """Whether it may be. If a Python int among the arguments is not, a call in which it is traces
    again. NumPy's integers have no value in a trace."""
    if x.literal is not None:
        return bool(abs(x.literal) > _MAX_WHOLE)
    if x.sample is None or (tracing := scope.current()) is None:
        return not x.weak
    if abs(x.sample.value) > _MAX_WHOLE:
        return True
    tracing.guard_numbers(("<=", x.sample.formula, _MAX_WHOLE))
    tracing.guard_numbers((">=", x.sample.formula, -_MAX_WHOLE))
    return False
