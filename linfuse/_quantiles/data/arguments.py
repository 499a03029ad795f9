"""Checks what the fit is asked for, and that it has found something."""

import numbers
from typing import Any

from linfuse.dialect.core.arguments import choice, flag, integer
from linfuse.dialect.core.conversion import holds_traced

MAX_BUCKETS = 1 << 30
"""The product of two numbers up to this fits in int64."""


def bucket_count(value: Any, name: str = "num_buckets") -> int:
    count = integer(value, name)
    if not 1 <= count <= MAX_BUCKETS:
        raise ValueError(f"{name} must be at least 1 and at most {MAX_BUCKETS}, got {count}")
    return count


def by_column(elementwise: Any) -> bool | None:
    return None if elementwise is None else flag(elementwise, "elementwise")


def sets_apart(ties: Any) -> bool:
    return choice(ties, "ties", "apart", "keep") == "apart"


def has_own_bucket(nan: Any) -> bool:
    return choice(nan, "nan", "last", "own") == "own"


def epsilon_for(num_buckets: int, given: Any = None) -> float:
    """For a summary that is to give so many buckets. None of its gaps is as wide as a bucket."""
    return min(0.01 if given is None else rank_error(given), 0.5 / num_buckets)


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
            "fit outside jit, and pass the boundaries to apply_buckets"
        )


def nothing_to_fit(name: str = "x", where: str = "") -> ValueError:
    return ValueError(
        f"{name} must have a value that is not NaN and has a positive weight, got none{where}"
    )
