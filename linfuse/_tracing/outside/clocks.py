"""Notices that a traced function reads a clock, whose reading must not become a constant.

| The function                                   | It shows in                               |
|------------------------------------------------|-------------------------------------------|
| calls `time.time` or a library's `now`         | the objects that it reaches outside       |
| calls `np.datetime64` or a library with "now"  | the arguments of the call                 |
| calls `now` of a `datetime`, or of that class  | its code, as neither can have a proxy     |
| hands `np.datetime64` on, to be called later   | its code too, in `loose_classes.py`       |
| has a Series or the like without a proxy       | the letters of its texts and tables       |
| calls a function that is not followed          | that function's code                      |

With a proxy, `is` would fail on such a class, and C code would refuse such a value. Where the code
leaves a doubt, the function counts as reading the clock. A false alarm costs only time.
"""

import datetime
import dis
import enum
import functools
import operator
import os
import re
import sys
import time
import types
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from linfuse.dialect.core.sizes import Size
from linfuse.dialect.core.stand_ins import StandIn
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.support import callers

from . import loose_classes, uses
from .clock_words import NOW, Words, is_data, is_frame, says_now
from .fingerprints import codes_in, names_in, real_globals
from .kinds import Authors, is_routine, package_of
from .proxies import Proxy
from .state import Read

REASON = "the function reads the clock"

_IN_SECONDS = "clock_gettime monotonic perf_counter process_time thread_time time".split()
_OF_TIME = [*_IN_SECONDS, *(f"{name}_ns" for name in _IN_SECONDS)]
_OF_TIME += "asctime ctime gmtime localtime strftime".split()
_CLOCKS = {id(os.times), *(id(getattr(time, name)) for name in _OF_TIME)}

_PARSERS = {
    *("busday_count", "busday_offset", "busdaycalendar", "is_busday"),
    *("bdate_range", "date_range", "DatetimeIndex", "DatetimeTZDtype", "to_datetime"),
    *("CustomBusinessDay", "Period", "PeriodIndex", "period_range", "datetime64", "Timestamp"),
}
_TAKE_A_LABEL = {
    *("agg", "alias", "col", "drop", "drop_duplicates", "drop_nulls", "dropna", "get", "group_by"),
    *("groupby", "join", "merge", "rename", "select", "set_index", "sort", "sort_values"),
}
_MAKE_LETTERS = (
    *("bytearray", "bytes", "chr", "decode", "encode", "translate"),
    *("ctime", "day_name", "month_name", "repr", "strftime"),
)
_DTYPE = re.compile(r"[<=>]?(M8|datetime64)\b|([pP]eriod|timestamp)\[")

_OPAQUE = int, float, Proxy, Size, StandIn, Tensor
"""No clock is among them, and a look at a proxy or a traced value may count as a use."""


class Clocks:
    """What one trace has met."""

    def __init__(self, is_users: Authors) -> None:
        self._is_users = is_users
        self._is_read = False
        self._can_tell = False
        self._has_unwatched = False
        """Whether it has an object of a library as it is, whose methods may parse any text."""
        self._words = Words()
        """In what it has read from outside or has handed to a library."""
        self._fields: set[str] = set()
        """Those of its named tuples and dataclasses, and its columns called "now" or the like."""
        self._unfollowed: list[types.FunctionType] = []
        self._members: list[Any] = []
        """The values of the Enums that have such functions."""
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
        elif kind is str:  # A vocabulary may have many.
            self._can_tell = self._can_tell or can_tell(value)
            self._words.see(value)
        elif kind in (operator.attrgetter, operator.methodcaller):
            self._words.see(repr(value))
        elif not issubclass(kind, _OPAQUE):
            self._is_read = self._is_read or self._is_clock(value)
            self._can_tell = self._can_tell or can_tell(value)
            self._words.see(value)
            self._fields.update(vars(kind).get("__dataclass_fields__", ()))
            if is_frame(value) or is_frame(value, "polars"):
                self._fields.update(word for word in NOW if word in value.columns)

    def see_given(self, value: Any) -> Any:
        """For what a library gets, which reads the items of a list unseen."""
        if not self._is_label(value):
            self.see(value)
            self._words.see_items(value)
        return value

    def _is_label(self, given: Any) -> bool:
        """Whether the function is picking a column of that name, as in `frame["today"]`."""
        texts = (x for x in (given if type(given) is list else [given]) if type(x) is str)
        if self._fields.intersection(NOW).isdisjoint(texts) or (place := self._place()) is None:
            return False
        steps, at = place
        is_lookup = uses.is_subscript(steps[at]) or steps[at].opname in uses.ATTRIBUTES
        return is_lookup or uses.callee_of(steps, at) in _TAKE_A_LABEL

    def see_unfollowed(self, reached: Collection[Any]) -> None:
        """For the parts of an object whose functions run as they are, as an Enum's methods do."""
        functions = (x for x in reached if type(x) is types.FunctionType)
        self._unfollowed += filter(self._is_users, functions)
        enums: list[Any] = [x for x in reached if type(x) is enum.EnumType]
        self._members += (member.value for kind in enums for member in kind)

    def see_unwatched(self, kind: type, is_made: bool) -> None:
        """For a library's class that has no proxy, or for an object of it that `is_made`."""
        is_array = issubclass(kind, np.ndarray) and (is_made or kind is not np.ndarray)
        is_table = is_made and package_of(kind) != "numpy"
        self._has_unwatched = self._has_unwatched or is_array or is_table or can_tell(kind)

    def close(self) -> None:
        self._unfollowed.clear()
        self._members.clear()

    def _place(self) -> tuple[uses.Steps, int] | None:
        """The step that the function is at."""
        if (frame := callers.users_frame()) is None:
            return None
        steps = self._steps(frame.f_code)
        return steps, uses.step_at(steps, frame.f_lasti)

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
        if (place := self._place()) is not None:
            steps, at = place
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
        names = {name for code in codes for name in code.co_names}
        codes = [*codes, *self._unfollowed_codes(names)]
        constants = (x for code in codes for x in code.co_consts if type(x) is str)
        asks_dtype = has_times and "dtype" in names
        self._can_tell = self._can_tell or asks_dtype or any(map(can_tell, constants))
        if self._is_read or any(self._asks_now(code, reads) for code in codes):
            return True
        if not self._can_tell or self._words.is_said:
            return self._can_tell
        steps = list(map(self._steps, codes))
        if loose_classes.is_called(self._holders, steps):
            return True
        loaded = (x for each in steps for x in uses.constants_of(each))
        self._words.see_pieces([x for x in loaded if type(x) is not str or x not in self._fields])
        if self._words.can_be_spelled_plainly:
            return True
        can_spell = self._words.can_be_spelled or not names.isdisjoint(_MAKE_LETTERS)
        return can_spell and (self._has_unwatched or loose_classes.is_loose(self._holders, steps))

    def _unfollowed_codes(self, names: set[str]) -> Iterator[types.CodeType]:
        """Of those that may run, whose globals it sees. A method must be among the `names`."""
        names, waiting = {*names, "__call__", "<lambda>"}, set(self._unfollowed)
        while ready := {x for x in waiting if x.__name__ in names or not _is_method(x)}:
            waiting -= ready
            for function in ready:
                own, known = set(names_in(function.__code__)), real_globals(function)
                reached = [known[name] for name in own if name in known]
                if any(x is time for x in reached):
                    reached += [getattr(time, name) for name in own.intersection(_OF_TIME)]
                self.see(tuple(reached))
                if not own.isdisjoint(_PARSERS):
                    self._can_tell = True
                    self._words.see_items(self._members)
                names |= own
                yield from codes_in(function.__code__)

    def _asks_now(self, code: types.CodeType, reads: Collection[Read]) -> bool:
        """A variable called `now` does not count, nor does `state["now"]`, nor a field of a named
        tuple, nor `self.now` if that is among the `reads`."""
        if not any(map(says_now, (*code.co_names, *code.co_consts))):
            return False
        steps = self._steps(code)
        for at, step in enumerate(steps[:-1]):
            if not says_now(step.argval):
                continue
            if step.opname in uses.ATTRIBUTES:
                path = f".{steps[at - 1].argval}.{step.argval}"
                if any(f".{read.place.name}".endswith(path) for read in reads):
                    continue
                may_be_method = self._can_tell and step.argval not in self._fields
                if may_be_method or uses.call_of(steps, at) is not None:
                    return True
            elif step.opcode in dis.hasconst and self._can_tell:
                is_label = step.argval in self._fields and uses.is_key(steps, at, _TAKE_A_LABEL)
                if not is_label and not uses.is_subscript(steps[at + 1]):
                    return True
        return False


def can_tell(value: Any) -> bool:
    """Whether it can make a time of "now", as a date, its class or its dtype can."""
    if type(value) is str:
        return bool(_DTYPE.match(value))
    if is_frame(value):
        return any(x.kind == "M" for x in (*set(value.dtypes), value.index.dtype))
    if is_data(value) or issubclass(type(value), np.dtype):
        return getattr(getattr(value, "dtype", value), "kind", "") == "M"
    named = value if issubclass(type(value), type) or is_routine(value) else type(value)
    if issubclass(type(named), type) and issubclass(named, datetime.date | np.datetime64):
        return True
    return getattr(named, "__name__", "") in _PARSERS and package_of(named) in ("numpy", "pandas")


def _is_method(function: types.FunctionType) -> bool:
    name = function.__qualname__.rpartition("<locals>.")[2]
    return "." in name or name.startswith("__")  # Those of a dataclass are made elsewhere.


def _parses_now(kind: type) -> bool:
    pandas = sys.modules.get("pandas")
    return issubclass(kind, (np.datetime64, np.character, *([pandas.Timestamp] if pandas else [])))
