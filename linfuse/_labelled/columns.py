"""Frames whose columns differ in dtype, while one tensor holds them all."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..dialect.dtypes import INT64, DType
from ..dialect.tensor import OPERATORS, Tensor

Dtypes = tuple[DType, ...] | None
"""One for each column, or None if they do not differ."""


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
    new = tuple(parts[kind].dtype for kind in kinds)
    return result, new if len(set(new)) > 1 else None
