"""Lays a function over the blocks of Dask arrays."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np

from linfuse._support.chunks import unconverted
from linfuse.runtime.cpu.threads import single_threaded
from linfuse.runtime.inputs.times import zone_of

Index = Sequence[int]
"""A label for each axis. Those that the first array lacks are negative."""


def as_dask(value: Any, name: str) -> Any:
    """What is in memory already becomes one block. Empty blocks go: Dask broadcasts an axis of
    length 1 to each of them, and its reshape trips over them."""
    if not isinstance(value, da.Array):
        if zone_of((array := unconverted(value, name)[0]).dtype):
            raise TypeError(f"{name} has times with a zone, which a Dask array would lose")
        return da.from_array(array, chunks=-1)
    for axis, sizes in enumerate(value.chunks):
        kept = [place for place, size in enumerate(sizes) if size] or [0]
        if len(kept) < len(sizes):
            value = value.blocks[(*[slice(None)] * axis, kept)]
    return value


def is_known(x: Any) -> bool:
    """Whether its size is: that of `x[mask]` is NaN."""
    return not math.isnan(x.size)


def task(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Dask has a thread for each core, so each task keeps to its own."""
    with single_threaded():
        return function(*args, **kwargs)


def _by_name(function: Callable[..., Any], names: Sequence[str], *blocks: Any) -> Any:
    return task(function, **dict(zip(names, blocks, strict=True)))


def blockwise(
    function: Callable[..., Any],
    index: Index,
    dtype: Any,
    arguments: Mapping[str, tuple[Any, Index | None]],
    **options: Any,
) -> Any:
    """Dask's `blockwise`, with the arguments by name. An axis that the result lacks comes whole."""
    options.setdefault("token", getattr(function, "func", function).__name__)
    return da.blockwise(
        functools.partial(_by_name, function, list(arguments)),
        tuple(index),
        *(
            part
            for x, axes in arguments.values()
            for part in (x, None if axes is None else tuple(axes))
        ),
        meta=np.empty([0] * len(index), dtype),
        concatenate=True,
        **options,
    )
