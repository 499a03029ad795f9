"""Lets a jitted function that travels by value be compiled once in each process.

Dask unpickles a function anew for each task. Stored pickles name `restored`, so it keeps its place
and its parameters.
"""

import collections
import sys
import types
import uuid
import weakref
from collections.abc import Callable
from typing import Any

KEPT = 64
"""The latest unpickled functions stay alive with their code, though nothing else holds them."""

_by_token: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_latest: collections.deque[Any] = collections.deque(maxlen=KEPT)


def named_in(module: str, name: str) -> Any:
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def renamed(function: Any, name: str) -> Any:
    """A copy that `pickle` looks for under `name`, where the original's own name leads elsewhere.
    cloudpickle sends it by value, as it does all functions of a script or a notebook."""
    if not isinstance(function, types.FunctionType):
        return function
    parts = function.__code__, function.__globals__, function.__name__, function.__defaults__
    twin = types.FunctionType(*parts, function.__closure__)
    twin.__qualname__, twin.__module__, twin.__doc__ = name, function.__module__, function.__doc__
    twin.__kwdefaults__ = function.__kwdefaults__
    vars(twin).update(vars(function))
    return twin


def token_of(jitted: Any) -> str:
    token: str = vars(jitted).setdefault("_token", uuid.uuid4().hex)
    _by_token[token] = jitted
    return token


def restored(token: str, jit: Callable[..., Any], function: Any, target: Any, static: Any) -> Any:
    if (jitted := _by_token.get(token)) is None:
        new = jit(function, target=target, static_argnames=static)
        new._token = token
        jitted = _by_token.setdefault(token, new)
        _latest.append(jitted)
    return jitted
