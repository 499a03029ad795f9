"""Calls of code that is not followed: NumPy's, linfuse's own, and that of other libraries."""

from __future__ import annotations

import copy
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from linfuse._support.operands import leaves, mapped
from linfuse.dialect.core.conversion import as_in_numpy, as_shared, holds_traced
from linfuse.dialect.core.stand_ins import StandIn, lifted, outranks
from linfuse.dialect.core.tensor import OPERATORS, Tensor, numpy_name
from linfuse.dialect.numpy_api import calls
from linfuse.dialect.numpy_api.concatenators import concatenated
from linfuse.dialect.numpy_api.creators import CREATORS
from linfuse.dialect.support import scope

from . import randomness
from .arrays import KnownArray
from .base import BaseWatcher
from .deferring import Operation, is_traced
from .introspection import python_type
from .proxies import Handler
from .state import MISSING, Place, Way

_SHARING = ("asarray", "astype", "from_dlpack")
"""The operators that may hand back their argument. The others give a new array, as outside jit."""

_UNSPECIFIED: dict[Any, Any] = {np.empty: np.zeros, np.empty_like: np.zeros_like}
"""Whatever was in memory must not become a constant of the code."""


def is_operator(function: Any) -> bool:
    return hasattr(function, "_is_added")


def is_added(function: Any) -> bool:
    """Whether it is an operator that the user has defined."""
    return is_operator(function) and bool(function._is_added)


def call(
    watcher: BaseWatcher, function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    randomness.check_call(function, name, args, kwargs)
    if function is np.isscalar and len(args) == 1:
        return issubclass(python_type(args[0]), (np.generic, *np.ScalarType))
    if getattr(function, "__name__", "") == "is_tensor" and function.__module__ == "torch":
        return issubclass(python_type(args[0]), sys.modules["torch"].Tensor)
    if function is np.errstate and "raise" in kwargs.values():
        message = "compiled code raises no floating-point errors; test the result with np.isfinite"
        scope.refuse(TypeError(f"np.errstate cannot be 'raise': {message}"))
    if function is os.getenv:
        return watcher.wrap(os.environ, "os.environ").get(*args, **kwargs)
    if function is np.ndenumerate and len(args) == 1 and isinstance(args[0], KnownArray | Tensor):
        x: Any = args[0]  # NumPy's would keep the array, which the loop may be filling.
        return ((at, x[at]) for at in np.ndindex(*map(int, x.shape)))
    if function in (copy.copy, copy.deepcopy) and isinstance(args[0], KnownArray):
        return args[0].copy("K")
    if is_operator(function):
        return _call_operator(watcher, function, *watcher.opened((args, kwargs)))
    if (traced := _traced_form(function)) is not None:
        args, kwargs = watcher.opened((args, kwargs))
        if any(map(is_traced, leaves((args, kwargs)))):
            args, kwargs = mapped(lifted, (args, kwargs))
        if not _is_creator(function):
            args, kwargs = _without_unseen(function, args, kwargs)
        given = list(leaves((args, kwargs)))
        if any(map(outranks, given)) and not _is_creator(function):
            return function(*args, **kwargs)
        # Other functions of sizes alone, such as `np.prod(x.shape)`, give Python a number.
        may_wait = _is_creator(function) or any(isinstance(x, KnownArray | Tensor) for x in given)
        operation = Operation(watcher, _UNSPECIFIED.get(function, function), traced)
        return operation(args, kwargs) if may_wait else operation.on_host(args, kwargs)
    return Operation(watcher, function, function).on_host(args, kwargs)


def _without_unseen(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """With tensors for the Series and the like that count only as arrays: those in a list, as in
    `np.maximum.reduce([a, b])`, and those in a ufunc's `where=`."""
    is_ufunc = _is_ufunc(function)

    def converted(x: Any) -> Any:
        if not outranks(x) or not hasattr(kind := python_type(x), "__array__"):
            return x
        return x._as_tensor() if is_ufunc or not hasattr(kind, "__array_function__") else x

    def seen(value: Any, key: str = "") -> Any:
        is_inside = isinstance(value, list | tuple) and key != "out"
        return mapped(converted, value) if is_inside or (is_ufunc and key == "where") else value

    return tuple(map(seen, args)), {key: seen(value, key) for key, value in kwargs.items()}


def remembered(
    watcher: BaseWatcher, function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """A call that may give what an earlier one made, as through a cache. That is outside state."""
    if any(map(is_traced, leaves((args, kwargs)))):
        return call(watcher, function, name, args, kwargs)
    real_args, real_kwargs = watcher.as_key((args, kwargs))
    ask = functools.partial(function, *real_args, **real_kwargs)
    return watcher.read(Place(Way.CALL, ask, None, f"{name}()"))


def _is_creator(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    return name in CREATORS and getattr(np, name) is function


def _is_ufunc(function: Any) -> bool:
    """Or a method of one."""
    return any(isinstance(x, np.ufunc) for x in (function, getattr(function, "__self__", None)))


def _traced_form(function: Any) -> Callable[..., Any] | None:
    if _is_creator(function):
        return CREATORS[function.__name__]
    if _is_ufunc(function):
        return functools.partial(traced_ufunc, function)
    if type(function) is type(np.sum):
        return lambda *args, **kwargs: calls.call(numpy_name(function), args, kwargs)
    return None


def traced_ufunc(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """NumPy sorts out the arguments, and hands them to the tensors among them."""

    def shared(value: Any) -> Any:
        return as_shared(value, "out") if isinstance(value, StandIn) else value

    inputs = 0 if function.__name__ == "at" else getattr(function, "nin", 1)
    operands = [as_in_numpy(x, "an operand") if holds_traced(x) else x for x in args[:inputs]]
    others, options = mapped(shared, (args[inputs:], kwargs))
    if function.__name__ == "at" and not isinstance(others[0], Tensor):
        others = (others[0], *(as_in_numpy(x, "an operand") for x in others[1:]))
    return function(*operands, *others, **options)


def _as_returned(x: Any) -> Any:
    """An eager call returns no view, and lays any other result out as its operands are."""
    return x.copy("K" if x._link is None else "C") if isinstance(x, Tensor) else x


def _call_operator(
    watcher: BaseWatcher, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    operator = OPERATORS.get(function.__name__, function)

    def traced(*args: Any, **kwargs: Any) -> Any:
        is_plain = not holds_traced([*args, *kwargs.values()])
        result = (operator if is_plain else function)(*args, **kwargs)
        if function.__name__ in _SHARING or watcher.uses_array_api or kwargs.get("out") is not None:
            return result
        return mapped(_as_returned, result)

    if operator.always_traces and "out" not in kwargs:
        return function(*args, **kwargs)
    # What the definition of a user's operator reads must be seen, even if its operands are plain.
    return Operation(watcher, function, traced)(args, kwargs, must_trace=is_added(function))


def special(watched: Handler, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """With a traced value: `np.r_[...]`, `np.c_[...]`, or arithmetic on a Series or the like from
    outside. Else MISSING."""
    if not any(map(is_traced, leaves((args, kwargs)))):
        return MISSING
    if name == "__getitem__" and (watched.target is np.r_ or watched.target is np.c_):
        [key] = mapped(lifted, watched.watcher.opened(args))
        return concatenated("r_" if watched.target is np.r_ else "c_", key)
    labelled = lifted(watched.proxy)
    return getattr(labelled, name)(*args, **kwargs) if outranks(labelled) else MISSING
