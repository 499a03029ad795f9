"""Dask arrays. The modules here import Dask, so they are imported only once one has been seen."""

import sys
from collections.abc import Iterable
from typing import Any


def holds_dask(values: Iterable[Any]) -> bool:
    kind = getattr(sys.modules.get("dask.array"), "Array", ())
    return any(isinstance(value, kind) for value in values)


def require_no_out(out: Any) -> None:
    """On a cluster, each worker would write into a copy."""
    if out is not None:
        raise TypeError(
            "out must be None with a Dask array, as the result is lazy; write it with its store"
        )
