"""Notices that a traced function reads a clock, whose reading must not become a constant.

| The function                                   | It shows in                               |
|------------------------------------------------|-------------------------------------------|
| calls `time.time` or a library's `now`         | the objects that it reaches outside       |
| calls `np.datetime64` or a library with "now"  | the arguments of the call                 |
| calls `now` of a `datetime`, or of that class  | its code, as neither can have a proxy     |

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
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from linfuse.dialect.core.sizes import Size
from linfuse.dialect.core.stand_ins import StandIn
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.support import callers

from .kinds import Authors, is_routine, package_of
from .operands import names_of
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

_VARIABLES = ("LOAD_DEREF", "LOAD_FAST")
_LOADS = ("LOAD_ATTR", "LOAD_GLOBAL", "LOAD_METHOD", "LOAD_NAME")
_CALLS = ("CALL", "CALL_FUNCTION_EX", "CALL_KW")


class Clocks:
    """What one trace has met."""

    def __init__(self, is_users: Authors) -> None:
        self._is_users = is_users
        self._is_read = False
        self._can_tell = False
        self._has_word = False
        """Whether it has read "now" from outside, or has handed it to a library."""
        self._fields: set[str] = set()
        """Those of its named tuples, which have no proxy either."""
        self._aliases: set[str] = set()
        """The variables that hold `np.datetime64` or the like, whose calls are not seen."""
        self._steps = functools.cache(_steps)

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
            self._has_word = self._has_word or _says_now(value)

    def see_given(self, value: Any) -> Any:
        """For what a library gets, which reads the items of a list unseen."""
        self.see(value)
        if type(value) is list and not {x for x in value if type(x) is str}.isdisjoint(NOW):
            self._has_word = True
        return value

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
            self._has_word = self._has_word or any(map(_says_now, (*args, *kwargs.values())))
            return kind(*args, **kwargs)

        if (frame := callers.users_frame()) is not None:
            steps = self._steps(frame.f_code)
            at = sum(step.offset <= frame.f_lasti for step in steps) - 1
            if steps[at].opname in _LOADS and steps[at].argval == name.rpartition(".")[2]:
                if _call_of(steps, at) is not None or _is_mapped(steps, at):
                    return call
            if at + 1 < len(steps) and steps[at + 1].opname.startswith("STORE_"):
                self._aliases.update(names_of(steps[at + 1]))
        self._aliases.add(name)
        return kind

    def are_read(self, reads: Collection[Read], codes: Collection[types.CodeType]) -> bool:
        """By what has been seen, the places that the function `reads`, and its code."""
        constants = (x for code in codes for x in code.co_consts if type(x) is str)
        self._can_tell = self._can_tell or any(map(can_tell, constants))
        if self._is_read or (self._can_tell and self._has_word):
            return True
        return any(self._asks_now(code, reads) or self._parses_unseen(code) for code in codes)

    def _parses_unseen(self, code: types.CodeType) -> bool:
        """Whether it calls one of the aliases with anything but constants."""
        if self._aliases.isdisjoint((*code.co_varnames, *code.co_cellvars, *code.co_freevars)):
            return False
        steps = self._steps(code)
        for at, step in enumerate(steps):
            is_alias = step.opname.startswith(_VARIABLES) and self._aliases & set(names_of(step))
            if is_alias and (end := _call_of(steps, at)) is not None:
                # From Python 3.13, one step may load both the alias and an argument.
                operands = (x for x in steps[at:end] if x.opname.startswith(_LOADS + _VARIABLES))
                if sum(len(names_of(x)) for x in operands) > 1:
                    return True
        return False

    def _asks_now(self, code: types.CodeType, reads: Collection[Read]) -> bool:
        """A variable called `now` does not count, nor does `state["now"]`, nor a field of a named
        tuple, nor `self.now` if that is among the `reads`."""
        if not any(map(_says_now, (*code.co_names, *code.co_consts))):
            return False
        steps = self._steps(code)
        for at, step in enumerate(steps[:-1]):
            if not _says_now(step.argval):
                continue
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                path = f".{steps[at - 1].argval}.{step.argval}"
                if any(f".{read.place.name}".endswith(path) for read in reads):
                    continue
                may_be_method = self._can_tell and step.argval not in self._fields
                if may_be_method or _call_of(steps, at) is not None:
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


def _says_now(value: Any) -> bool:
    if issubclass(type(value), bytes):
        value = value.decode("latin-1")
    if type(value) is np.ndarray and value.dtype.kind in "SU":
        return bool(np.isin(value, np.array(NOW, value.dtype.kind)).any())
    return issubclass(type(value), str) and value.strip().lower() in NOW


def _steps(code: types.CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def _start(step: dis.Instruction) -> Any:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _call_of(steps: Sequence[dis.Instruction], at: int) -> int | None:
    """The step that calls what this one loads, if the next expression that starts where it does is
    a call. Unlike the steps around a call, that is the same in all versions of Python."""
    own, later = steps[at], range(at + 1, len(steps))
    around = (steps[k].positions for k in later if _start(steps[k]) == _start(own))
    outer = next((each for each in around if each != own.positions), None)
    return next(
        (k for k in later if steps[k].positions == outer and steps[k].opname in _CALLS), None
    )


def _is_mapped(steps: Sequence[dis.Instruction], at: int) -> bool:
    """Whether what this step loads is the first argument of `map`."""
    before = (x for x in reversed(steps[:at]) if x.opname != "PUSH_NULL")
    other = next((x for x in before if _start(x) != _start(steps[at])), steps[at])
    is_whole = _start(steps[at + 1]) != _start(steps[at])
    return is_whole and (other.opname, other.argval) == ("LOAD_GLOBAL", "map")
