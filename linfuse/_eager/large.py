"""Eager calls of the encoders on what may be larger than memory: Dask arrays and memory maps."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from linfuse._dask import holds_dask, require_no_out
from linfuse._support.chunks import apply_in_chunks
from linfuse.dialect.core.arguments import integer
from linfuse.runtime.inputs.sharing import may_change
from linfuse.runtime.outputs import as_target

TAKE_DASK = ("bucketize", "one_hot", "repeat", "searchsorted")


def large_call(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], out: Any
) -> Any:
    """Calls an operator of TAKE_DASK lazily or in chunks. NotImplemented if neither is needed."""
    name, values = function.__name__, [*args, *kwargs.values()]
    is_lazy = holds_dask(values)
    has_maps = out is not None and any(isinstance(x, np.memmap) for x in (*values, out))
    if not is_lazy and not (has_maps and name in ("bucketize", "one_hot")):
        return NotImplemented
    try:
        bound = inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return NotImplemented
    bound.apply_defaults()
    given = {key: value for key, value in bound.arguments.items() if key != "out"}
    if not is_lazy:
        return _chunked_call(function, given, out)
    require_no_out(out)
    from linfuse._dask.operators import lazy_call  # It imports Dask, which is optional.

    return lazy_call(function, given)


def _chunked_call(function: Callable[..., Any], given: dict[str, Any], out: Any) -> Any:
    x = given.pop(next(iter(given)))
    given = {key: np.asarray(v) if isinstance(v, np.memmap) else v for key, v in given.items()}
    if not isinstance(x, np.ndarray) or not isinstance(target := as_target(out, "out"), np.ndarray):
        return NotImplemented
    if any(isinstance(v, np.ndarray) and may_change(target, v) for v in given.values()):
        return NotImplemented
    # Chunks of a one-hot's indices are chunks of the result only before the new axis.
    axis = integer(given.get("axis", -1), "axis")
    axis += x.ndim + 1 if axis < 0 else 0
    cut_axes = axis if 0 <= axis < x.ndim else x.ndim
    return apply_in_chunks(lambda x, out=None: function(x, **given, out=out), x, out, cut_axes)
