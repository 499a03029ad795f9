"""Notices that a traced function reads the date or the time, which must not become a constant."""

import datetime
import time
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from .kinds import package_of

_NOW = frozenset({"now", "today", "utcnow"})

_FUNCTIONS = (time.time, time.time_ns, time.gmtime, time.localtime)
"""Counters such as `perf_counter` are left out, as they tell no date."""


def reads_clock(reached: Iterable[Any], codes: Iterable[types.CodeType]) -> bool:
    """By the objects that it has `reached` outside, and the names in its code.

    A class such as `datetime` gets no proxy, since `is` would then tell the two apart. So its calls
    are not seen, and `now` anywhere in the code counts. Such a false alarm costs only time.
    """
    has_class = False
    for value in reached:
        if any(value is function for function in _FUNCTIONS):
            return True
        if type(value) in (types.BuiltinMethodType, types.MethodType) and _can_tell(value.__self__):
            if value.__name__ in _NOW:
                return True
        has_class = has_class or _can_tell(value)
    words = (x for code in codes for x in (*code.co_names, *code.co_consts) if type(x) is str)
    return has_class and not _NOW.isdisjoint(words)


def _can_tell(value: Any) -> bool:
    if issubclass(type(value), type):
        return issubclass(value, datetime.date | np.datetime64)
    is_function = type(value) is types.FunctionType
    return is_function and value.__name__ == "to_datetime" and package_of(value) == "pandas"
