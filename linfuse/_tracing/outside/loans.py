"""Arrays that a library's object keeps, as `pd.Series(z, copy=False)` does.

Such an object has the values from tracing, and would miss a traced update, so that is refused.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from linfuse.runtime.inputs.arrays import Array

NextUpdate = Callable[[], str | None]
"""Gives the line of a traced update that has come since the array was lent, or None."""


class _Lender:
    """The base of an array that is lent. It lives as long as any view of that array does."""

    def __init__(self, array: Array) -> None:
        self._array, self.__array_interface__ = array, array.__array_interface__


def references_to(array: Any) -> int:
    """Grows when an object keeps the array or a view of it."""
    if not isinstance(array, np.ndarray):
        return 0
    return sys.getrefcount(array) + (0 if array.base is None else sys.getrefcount(array.base))


class Loans:
    def __init__(self) -> None:
        self._open: list[weakref.finalize[Any, Any]] = []
        self._missed: list[str] = []
        """The lines of the updates that came while an array was lent."""

    def lend(self, array: Array, update: NextUpdate) -> Array:
        """A view, which is on loan until the library lets go of it."""
        lender = _Lender(array)
        self._note(lender, update)
        return np.asarray(lender).view(array.dtype)

    def note_kept(self, update: NextUpdate, result: Any) -> None:
        """For an array that a function has kept: in its result, or else for good."""
        self._note(result if type(result).__weakrefoffset__ else self, update)

    def _note(self, holder: Any, update: NextUpdate) -> None:
        missed = self._missed

        def returned() -> None:
            if (line := update()) is not None:
                missed.append(line)

        self._open.append(weakref.finalize(holder, returned))

    def close(self) -> None:
        while self._open:
            self._open.pop()()

    def check(self) -> None:
        self.close()
        if self._missed:
            raise TypeError(
                "the function updates an array that a library's object has kept, and would not see "
                f"updated; give the library a copy() (at {self._missed[0]})"
            )
