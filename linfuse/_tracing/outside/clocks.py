"""Notices that a traced function reads the date or the time, which must not become a constant."""

import datetime
import dis
import re
import time
import types
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from .kinds import package_of
from .state import Read

_NOW = frozenset({"now", "today", "utcnow"})

_FUNCTIONS = "asctime clock_gettime clock_gettime_ns ctime gmtime localtime strftime time time_ns"
"""Of `time`. Counters such as `perf_counter` are left out, as they tell no date."""
_CLOCKS = {id(getattr(time, name)) for name in _FUNCTIONS.split()}

_OF_PANDAS = ("bdate_range", "date_range", "DatetimeIndex", "Period", "period_range", "to_datetime")
_DTYPE = re.compile(r"[<=]?(M8|datetime64)\b")


def reads_clock(
    reached: Iterable[Any], reads: Collection[Read], codes: Collection[types.CodeType]
) -> bool:
    """By the objects that it has `reached` outside, the places that it `reads`, and its code.

    A class such as `datetime` gets no proxy, since `is` would then tell the two apart. So its calls
    are not seen, and an attribute or a string `now` counts unless it is plainly something else.
    Such a false alarm costs only time.
    """
    can_tell = False
    for value in reached:
        if id(value) in _CLOCKS:
            return True
        if type(value) in (types.BuiltinMethodType, types.MethodType) and _can_tell(value.__self__):
            if value.__name__ in _NOW:
                return True
        can_tell = can_tell or _can_tell(value)
    constants = [x for code in codes for x in code.co_consts]
    if not can_tell and not any(type(x) is str and _DTYPE.match(x) for x in constants):
        return False
    if any(_says_now(read.value) for read in reads):
        return True
    return any(_asks_now(code, [read.place.name for read in reads]) for code in codes)


def _can_tell(value: Any) -> bool:
    is_class = issubclass(type(value), type)
    if is_class and issubclass(value, datetime.date | np.datetime64):
        return True
    is_named = is_class or type(value) is types.FunctionType
    return is_named and value.__name__ in _OF_PANDAS and package_of(value) == "pandas"


def _says_now(value: Any) -> bool:
    return type(value) is str and value.lower() in _NOW


def _asks_now(code: types.CodeType, places: list[str]) -> bool:
    """A variable called `now` does not count, nor does `state["now"]`, nor `self.now` if that is
    among the `places` that were read."""
    if not any(map(_says_now, (*code.co_names, *code.co_consts))):
        return False
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for before, step, after in zip(steps, steps[1:], steps[2:], strict=False):
        if not _says_now(step.argval):
            continue
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path = f".{before.argval}.{step.argval}"
            if not any(f".{place}".endswith(path) for place in places):
                return True
        elif step.opcode in dis.hasconst:
            if not after.opname.endswith("_SUBSCR") and after.argrepr != "[]":
                return True
    return False
