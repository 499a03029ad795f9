"""Which operators take times and durations. ops/times.py says so of each; all others refuse."""

import datetime
import inspect
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

import numpy as np

from linfuse.dialect.ir.dtypes import is_time
from linfuse.dialect.ir.times import described, refuse

from .tensor import Tensor

Definition = TypeVar("Definition", bound=Callable[..., Any])


class _Rule(NamedTuple):
    parameters: Collection[str]
    define: Callable[..., Any] | None = None
    """Takes the place of the operator's own definition."""


_RULES: dict[str, _Rule] = {}


def takes_times(parameters: str, operators: str) -> None:
    """Lets times reach these operators' own definitions, in these parameters."""
    _RULES.update(dict.fromkeys(operators.split(), _Rule(parameters.split())))


def for_times(define: Definition) -> Definition:
    """Defines the operator of the same name where one of its arrays holds times."""
    parameters = inspect.signature(define, eval_str=True).parameters
    arrays = [name for name, parameter in parameters.items() if parameter.annotation is Tensor]
    _RULES[define.__name__] = _Rule(arrays, define)
    return define


def _time_in(value: Any) -> str | None:
    for item in value if isinstance(value, list | tuple) else (value,):
        if isinstance(item, Tensor | np.ndarray | np.generic) and is_time(item.dtype):
            return described(item.dtype)
        if isinstance(item, datetime.date | datetime.timedelta):
            return f"a {type(item).__name__}"
    return None


def definition(define: Callable[..., Any], given: dict[str, Any]) -> Callable[..., Any]:
    """What computes a built-in operator for these arguments."""
    name, chosen = define.__name__, define
    for key, value in given.items():
        if (got := _time_in(value)) is None:
            continue
        if name not in _RULES:
            refuse(
                f"{name} does not take times or durations, got {got} as {key}; divide a duration "
                "by a unit first, as in (t - start) / np.timedelta64(1, 's')"
            )
        if key not in _RULES[name].parameters:
            refuse(f"{name}: {key} must not be a time or a duration, got {got}")
        chosen = _RULES[name].define or define
    return chosen
