"""Tells the user's own code from linfuse's and from libraries, among the frames of a trace."""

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
