"""Notices that a traced function reads a clock, whose reading must not become a constant.

| The function                                   | It shows in                               |
|------------------------------------------------|-------------------------------------------|
| calls `time.time` or a library's `now`         | the objects that it reaches outside       |
| calls `np.datetime64` or a library with "now"  | the arguments of the call                 |
| calls `now` of a `datetime`, or of that class  | its code, as neither can have a proxy     |
| hands `np.datetime64` on, to be called later   | its code too, in `loose_classes.py`       |

With a proxy, `is` would fail on such a class, and C code would refuse such a value. Where the code
leaves a doubt, the function counts as reading the clock. A false alarm costs only time.
"""

import datetime
import dis
import functools
import os
import re
import sys
import time
import types
from collections.abc import Collection
from typing import Any

import numpy as np

from linfuse.dialect.core.sizes import Size
from linfuse.dialect.core.stand_ins import StandIn
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.support import callers

from . import loose_classes, uses
from .kinds import Authors, is_routine, package_of
from .proxies import Proxy
from .state import Read

NOW = ("now", "today", "utcnow")
REASON = "the function reads the clock"

_IN_SECONDS = "clock_gettime monotonic perf_counter process_time thread_time time".split()
_OF_TIME = [*_IN_SECONDS, *(f"{name}_ns" for name in _IN_SECONDS)]
_OF_TIME += "asctime ctime gmtime localtime strftime".split()
_CLOCKS = {id(os.times), *(id(getattr(time, name)) for name in _OF_TIME)}

_OF_PANDAS = ("bdate_range", "date_range", "DatetimeIndex", "Period", "period_range", "to_datetime")
_DTYPE = re.compile(r"[<=]?(M8|datetime64)\b")

_OPAQUE = int, float, Proxy, Size, StandIn, Tensor
"""No clock is among them, and a look at a proxy or a traced value may count as a use."""


class Clocks:
    """What one trace has met."""

    def __init__(self, is_users: Authors) -> None:
        self._is_users = is_users
        self._is_read = False
        self._can_tell = False
        self._texts: dict[int, Any] = {}
        """What it has read from outside or has handed to a library, and may say "now"."""
        self._fields: set[str] = set()
        """Those of its named tuples, which have no proxy either."""
        self._holders: set[str] = set()
        """The names under which it has the real `np.datetime64` or the like."""
        self._steps = functools.cache(uses.steps_of)

    def see(self, value: Any) -> None:
        """For all that passes between the function and the outside."""
        kind = type(value)
        if issubclass(kind, tuple):
            self._fields.update(getattr(kind, "_fields", ()))
            for item in tuple.__iter__(value):
                self.see(item)
        elif not issubclass(kind, _OPAQUE):
            self._is_read = self._is_read or self._is_clock(value)
            self._can_tell = self._can_tell or can_tell(value)
            if _holds_text(value):
                self._texts[id(value)] = value

    def see_given(self, value: Any) -> Any:
        """For what a library gets, which reads the items of a list unseen."""
        self.see(value)
        if type(value) is list:
            self.see(tuple(x for x in value if type(x) in (str, bytes)))
        return value

    def close(self) -> None:
        self._texts.clear()

    def _is_clock(self, value: Any) -> bool:
        is_function = is_routine(value) or type(value) is types.MethodType
        if is_function and getattr(value, "__name__", None) in NOW:
            return not self._is_users(getattr(value, "__func__", value))  # Those are followed.
        return id(value) in _CLOCKS

    def watched(self, kind: type, name: str) -> Any:
        """What the function gets for a class that has no proxy. Where it loads `np.datetime64` or
        the like only to call it, a function that looks at the arguments does as well."""
        if not _parses_now(kind):
            return kind

        def call(*args: Any, **kwargs: Any) -> Any:
            self.see((*args, *kwargs.values()))
            return kind(*args, **kwargs)

        holder = re.sub(r"(\[\d+\])+$", "", name)  # An item of a tuple comes with the tuple.
        if (frame := callers.users_frame()) is not None:
            steps = self._steps(frame.f_code)
            at = sum(step.offset <= frame.f_lasti for step in steps) - 1
            if name.startswith("type(") and loose_classes.is_harmless(steps, at):
                return kind
            if steps[at].argval == (last := holder.rpartition(".")[2]):
                if holder == name and loose_classes.is_watched(steps, at):
                    return call
                holder = last
        self._holders.add(holder)
        return kind

    def are_read(
        self, reads: Collection[Read], codes: Collection[types.CodeType], has_times: bool
    ) -> bool:
        """By what has been seen, the places that the function `reads`, its code, and whether an
        argument holds times, whose dtype has their class."""
        constants = (x for code in codes for x in code.co_consts if type(x) is str)
        asks_class = has_times and any({"dtype", "type"} <= {*code.co_names} for code in codes)
        self._can_tell = self._can_tell or asks_class or any(map(can_tell, constants))
        if self._is_read or any(self._asks_now(code, reads) for code in codes):
            return True
        if not self._can_tell:
            return False
        steps = list(map(self._steps, codes))
        return (
            any(map(_has_now, self._texts.values()))
            or loose_classes.is_loose(self._holders, steps)
            or any(map(loose_classes.is_found, steps))
        )

    def _asks_now(self, code: types.CodeType, reads: Collection[Read]) -> bool:
        """A variable called `now` does not count, nor does `state["now"]`, nor a field of a named
        tuple, nor `self.now` if that is among the `reads`."""
        if not any(map(_says_now, (*code.co_names, *code.co_consts))):
            return False
        steps = self._steps(code)
        for at, step in enumerate(steps[:-1]):
            if not _says_now(step.argval):
                continue
            if step.opname in uses.ATTRIBUTES:
                path = f".{steps[at - 1].argval}.{step.argval}"
                if any(f".{read.place.name}".endswith(path) for read in reads):
                    continue
                may_be_method = self._can_tell and step.argval not in self._fields
                if may_be_method or uses.call_of(steps, at) is not None:
                    return True
            elif step.opcode in dis.hasconst and self._can_tell:
                if not steps[at + 1].opname.endswith("_SUBSCR") and steps[at + 1].argrepr != "[]":
                    return True
        return False


def can_tell(value: Any) -> bool:
    """Whether it can make a time of "now", as a date, its class or its dtype can."""
    if type(value) is str:
        return bool(_DTYPE.match(value))
    if issubclass(type(value), np.ndarray | np.dtype):
        return bool(getattr(value, "dtype", value).kind == "M")
    named = value if issubclass(type(value), type | types.FunctionType) else type(value)
    if issubclass(type(named), type) and issubclass(named, datetime.date | np.datetime64):
        return True
    return named.__name__ in _OF_PANDAS and package_of(named) == "pandas"


def _parses_now(kind: type) -> bool:
    pandas = sys.modules.get("pandas")
    return issubclass(kind, (np.datetime64, pandas.Timestamp) if pandas else np.datetime64)


def _holds_text(value: Any) -> bool:
    kind = type(value)
    is_column = kind is np.ndarray or (hasattr(kind, "dtype") and package_of(kind) == "pandas")
    if is_column and hasattr(kind, "__array__"):
        return bool(value.dtype.kind in "OSTU")
    return issubclass(kind, str | bytes)


def _has_now(text: Any) -> bool:
    items = [text] if isinstance(text, str | bytes) else np.asarray(text).ravel().tolist()
    return any(map(_says_now, items))


def _says_now(value: Any) -> bool:
    if issubclass(type(value), bytes):
        value = value.decode("latin-1")
    return issubclass(type(value), str) and value.strip().lower() in NOW
