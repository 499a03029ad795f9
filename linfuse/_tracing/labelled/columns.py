"""Frames whose columns differ in dtype, while one tensor holds them all."""

import functools
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ir.dtypes import INT64, UINT64, DType, is_float
from linfuse.runtime.inputs.exactness import MAX_WHOLE

from .methods import require

_INEXACT = (
    "a column of integers with nulls or beside floats is held as floats, which would change a "
    "result this large; pass it by itself with its nulls filled, or cast it to floats"
)

Dtypes = tuple[DType, ...] | None
"""One for each column, or None if they do not differ."""


def integer_range(names: Iterable[str]) -> tuple[int, int] | None:
    """What all the dtypes of these names hold, if they are integers."""
    found = [re.match(r"u?int(8|16|32|64)\b", name) for name in names]
    if not found or not all(found):
        return None
    limits = [np.iinfo(each[0]) for each in found if each]
    return max(x.min for x in limits), min(x.max for x in limits)


def exact_integers(result: Tensor, held: tuple[int, int] | None = None) -> Tensor:
    """For integers that are computed as floats, which neither keep all digits nor wrap around."""
    if is_float(result.dtype):
        low, high = held or (-MAX_WHOLE, MAX_WHOLE)
        is_beyond = (result < max(low, 1 - MAX_WHOLE)) | (result > min(high, MAX_WHOLE - 1))
        require(~is_beyond, _INEXACT)
    return result


def column_dtypes(frame: Any) -> Dtypes:
    if len(frame.shape) != 2 or len(set(frame.dtypes)) < 2:
        return None
    if hasattr(frame, "get_columns"):
        return tuple(column.to_numpy().dtype for column in frame.clear().get_columns())
    own = tuple(getattr(dtype, "numpy_dtype", dtype) for dtype in frame.dtypes)
    return own if all(isinstance(dtype, np.dtype) for dtype in own) else None


def narrow_dtypes(frame: Any) -> Dtypes:
    """None too if the one dtype serves each column, as float64 does for int64."""
    own = column_dtypes(frame)
    return own if own and set(own) - {np.result_type(*own), INT64} else None


def by_column(
    function: Callable[..., Any],
    tensors: list[Tensor],
    dtypes: list[Dtypes],
    narrowed: str,
) -> tuple[Tensor, Dtypes]:
    """Computes each column in its own dtype: `frame > 0.1` rounds 0.1 for a column of float32.

    Only the kinds of dtype in `narrowed` count.
    """

    def own(each: Dtypes, k: int) -> DType | None:
        return each[k] if each and each[k].kind in narrowed else None

    count = max(len(each) for each in dtypes if each)
    kinds = [tuple(own(each, k) for each in dtypes) for k in range(count)]
    parts = {
        kind: function(
            *(x if to is None else x.astype(to) for x, to in zip(tensors, kind, strict=True))
        )
        for kind in dict.fromkeys(kinds)
    }
    (_, result), *others = parts.items()
    for kind, part in others:
        result = OPERATORS["where"](np.array([each == kind for each in kinds]), part, result)
    for kind, part in parts.items():
        if part.ndim == 2 and part.dtype in (INT64, UINT64) and is_float(result.dtype):
            is_other = np.array([each != kind for each in kinds])
            is_kept = functools.reduce(
                operator.or_,
                (x != x for x in tensors),
                part.astype(result.dtype).astype(part.dtype) == part,
            )
            require(is_kept | is_other, _INEXACT)
    new = tuple(parts[kind].dtype for kind in kinds)
    return result, new if len(set(new)) > 1 else None
