"""What scikit-learn's checks of tables and weights leave to be done."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from ..dialect.dtypes import FLOAT32, FLOAT64
from ..runtime.arrays import Array, refuse_masked


def numbers_in(given: Any, name: str, check: Callable[..., Any] = check_array, **more: Any) -> Any:
    """`check(given)`. That would drop a mask, widen pandas' Float32, and let objects through."""
    refuse_masked(given, name)
    columns = given.dtypes if hasattr(given, "columns") and hasattr(given, "dtypes") else [None]
    is_single = {str(dtype).lower() for dtype in columns} == {"float32"}
    array = check(given, dtype=FLOAT32 if is_single else "numeric", ensure_all_finite=False, **more)
    try:
        return array.astype(FLOAT64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must hold numbers: {error}") from None


def row_weights(given: Any, rows: int) -> Array | None:
    if given is None:
        return None
    if isinstance(given, numbers.Real):
        given = np.full(rows, given)
    weights: Array = numbers_in(given, "sample_weight", ensure_2d=False, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have the shape {(rows,)}, got {weights.shape}")
    return weights
