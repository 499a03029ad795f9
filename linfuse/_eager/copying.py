"""Lets the operators that have `copy=` return a host array itself where no copy is wanted."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from linfuse._support.settings import target_named
from linfuse.dialect.core.arguments import flag
from linfuse.dialect.core.conversion import holds_traced, list_as
from linfuse.dialect.ir.dtypes import DType, as_dtype, zone_of
from linfuse.dialect.support import scope
from linfuse.runtime.inputs.arrays import as_array, read_for
from linfuse.runtime.inputs.tensors import has_negative_bit, needs_gradients

WITH_COPY = ("asarray", "astype", "from_dlpack", "reshape")


def heeding_copy(function: Callable[..., Any], signature: inspect.Signature) -> Any:
    """Wraps an eager operator for what compiled code cannot do.

    That code always makes a new array. And a list must be read straight into the `dtype` that is
    asked for, as large integers would lose digits in a dtype chosen for the list.
    """
    name, first = function.__name__, next(iter(signature.parameters))

    @functools.wraps(function, updated=())
    def heeding(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        always_copies = name in ("astype", "reshape") and "copy" not in kwargs
        if always_copies and (name == "reshape" or (args and type(args[0]) is np.ndarray)):
            return function(*args, out=out, **kwargs)
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError:
            return function(*args, out=out, **kwargs)
        x, dtype, copy = given[first], given.get("dtype"), given.get("copy")
        is_python = isinstance(x, list | tuple | range) or type(x) in (bool, int, float)
        if dtype is not None and (name == "asarray" or not is_python):  # `astype` wraps ints.
            given[first] = _read(x, as_dtype(dtype, "dtype", times=True), first)
        if always_copies or holds_traced(x):
            return function(given.pop(first), **given, out=out)
        if scope.current() is not None or (copy is not None and flag(copy, "copy")):
            return function(**given, out=out)
        is_plain = not (needs_gradients(x) or has_negative_bit(x))
        if name != "reshape" and is_plain and out is None and target_named(None) == "cpu":
            array = as_array(given[first], first)
            is_same = not is_python and (
                array is x or not isinstance(x, np.ndarray) or array.base is x
            )
            is_right = dtype is None or array.dtype == as_dtype(dtype, "dtype", times=True)
            if (
                is_same
                and is_right
                and not zone_of(array.dtype)
                and str(given.get("device")) in ("None", "cpu")
            ):
                return array
        if copy is not None and name != "astype":
            raise ValueError(f"copy must not be False, as {name} has to make a new array here")
        return function(**given, out=out)

    return heeding


def _read(x: Any, dtype: DType, name: str) -> Any:
    if holds_traced(x):
        return list_as(x, dtype, name)
    tracing = scope.current()
    return read_for(x, dtype, name) if tracing is None else tracing.read_for(x, dtype, name)
