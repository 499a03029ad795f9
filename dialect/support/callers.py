"""Tells the user's own code from linfuse's and from libraries, among the frames of a trace."""

import dis
import os
import sys
from types import FrameType, ModuleType
from typing import Any, NamedTuple


class UsersGlobals(dict[str, Any]):
    """The globals with which a function of the user's runs while it is traced."""

    def namespace(self, module: ModuleType) -> ModuleType:
        """What the function gets for the Array API's namespace."""
        raise NotImplementedError


def is_users(frame: FrameType | None) -> bool:
    return frame is not None and isinstance(frame.f_globals, UsersGlobals)


_LOOKUPS = ("LOAD_ATTR", "LOAD_GLOBAL", "LOAD_METHOD")
_REPORTERS = ("critical", "debug", "error", "info", "pprint", "print", "warn", "warning")


def is_reporting(frame: FrameType | None) -> bool:
    """Whether the user's code is within a `raise`, or a call that only shows text, as `print`."""
    while frame is not None:
        if is_users(frame) and _is_in_report(frame):
            return True
        frame = frame.f_back
    return False


def _is_in_report(frame: FrameType) -> bool:
    """This goes by the steps' places in the source, which are the same in all Pythons."""
    spans: list[tuple[dis.Instruction, Any, Any]] = [
        (step, (at.lineno, at.col_offset), (at.end_lineno, at.end_col_offset))
        for step in dis.get_instructions(frame.f_code)
        if (at := step.positions) and None not in at
    ]
    earlier = [span for span in spans if span[0].offset <= frame.f_lasti]
    callees = {first: x.argval for x, first, _ in earlier if x.opname.startswith(_LOOKUPS)}
    return any(
        step.opname == "RAISE_VARARGS"
        or (step.opname.startswith("CALL") and callees.get(first) in _REPORTERS)
        for _, start, end in earlier[-1:]
        for step, first, last in spans
        if first <= start and end <= last
    )


def place(path: str, number: int | None) -> str:
    """Without the folder, as it may end up in compiled code."""
    return f"{os.path.basename(path)}:{number}"


class Line(NamedTuple):
    """A line of source. It prints as `model.py:12`."""

    path: str
    """It is "-" for IR that was given as text."""
    number: int

    def __str__(self) -> str:
        return f"line {self.number}" if self.path == "-" else place(self.path, self.number)


def users_frame() -> FrameType | None:
    """The innermost frame of the user's that is being traced."""
    frame: FrameType | None = sys._getframe(1)
    # This runs for each traced operation, and `isinstance` is slow to say no.
    while frame is not None and (type(frame.f_globals) is dict or not is_users(frame)):
        frame = frame.f_back
    return frame


def line() -> str:
    """The innermost line of the user's that is being traced, or ""."""
    frame = users_frame()
    return "" if frame is None else place(frame.f_code.co_filename, frame.f_lineno)
