"""Helps a jitted function into a pickle and out of one, where names alone would not find it."""

import sys
import types
from typing import Any

_NAMED_BY_VERSION_1 = ("_defining", "_lowering", "dialect.tensor", "runtime.threads")
"""Where such a pickle looks for `compute`, `compile`, `Tensor` and other public names that its
function refers to. Later pickles look for them in `linfuse`."""


def redirect_version_1() -> None:
    """`pickle.load` is the user's call, so `sys.modules` is the only place for this migration."""
    for name in _NAMED_BY_VERSION_1:
        sys.modules[f"linfuse.{name}"] = sys.modules["linfuse"]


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
