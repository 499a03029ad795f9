"""Checks what the fit is asked for, and that it has found something."""

import numbers
from typing import Any

import numpy as np

from ..dialect.arguments import integer
from ..dialect.conversion import holds_traced
from ..runtime.arrays import Array

MAX_BUCKETS = 1 << 30
"""The product of two numbers up to this fits in int64."""


def bucket_count(value: Any, name: str = "num_buckets") -> int:
    count = integer(value, name)
    if not 1 <= count <= MAX_BUCKETS:
        raise ValueError(f"{name} must be at least 1 and at most {MAX_BUCKETS}, got {count}")
    return count


def default_epsilon(num_buckets: int) -> float:
    return min(1 / num_buckets, 0.01)


def rank_error(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"epsilon must be a number, got {value!r:.60}")
    if not (value <= 1 and float(value) >= 0):
        raise ValueError(f"epsilon must be a share of the data, from 0 to 1, got {value!r:.60}")
    return float(value)


def refuse_traced(x: Any, weights: Any) -> None:
    if holds_traced([x, weights]):
        raise TypeError(
            "x and weights must not be traced, as the passes of a fit depend on the values; "
            "fit outside jit, and pass the boundaries to bucketize"
        )


def nothing_to_fit(name: str = "x", where: str = "") -> ValueError:
    return ValueError(
        f"{name} must have a value that is not NaN and has a positive weight, got none{where}"
    )


def require_data(is_empty: Array, columns: tuple[int, ...], name: str = "x") -> None:
    if is_empty.any():
        first = np.unravel_index(is_empty.argmax(), columns or (1,))
        raise nothing_to_fit(name, f" in column {', '.join(map(str, first))}" if columns else "")
