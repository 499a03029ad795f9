"""Finds out whether a function asks which object it has, as in `x is TABLE` or `fill is np.nan`.

Python lets no traced value answer `is`. So a call in which the answer could be yes gets a trace of
its own, with one tensor for an array that is there twice, and with a number itself in its place.
"""

import dis
import itertools
import math
import types
from typing import Any

import numpy as np

from .._operands import leaves
from ..dialect import callers, scope
from .fingerprints import codes_in
from .state import Read, State

NANS = np.nan, math.nan
"""Any function may look for these, as `in`, `count` and `index` find a NaN only by its identity."""


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.generic) and type(value) is not bool


class Identities:
    def __init__(self, state: State) -> None:
        self._state = state
        self._read: dict[int, Any] = {}
        self._named: dict[str, Any] = {}
        self._compared: set[Any] = set()

    def scan(self, function: types.CodeType) -> None:
        state = self._state
        for code in codes_in(function):
            state.compares_arrays |= not {"id", "is_", "is_not"}.isdisjoint(code.co_names)
            for before, step in itertools.pairwise(dis.get_instructions(code)):
                if step.opname != "IS_OP":
                    continue
                if before.opname not in ("LOAD_CONST", "LOAD_SMALL_INT"):
                    state.compares_arrays = True
                    state.compares_variables |= "LOAD_FAST" in before.opname
                    self._compared.add(before.argrepr)
                elif _is_number(before.argval):
                    line = callers.place(code.co_filename, step.positions and step.positions.lineno)
                    message = f"`is {before.argval}` fails on a traced number or size; use =="
                    scope.refuse(TypeError(f"{message} (at {line})"))

    def note(self, value: Any, name: str) -> None:
        """For a value that the function reads from outside."""
        if self._state.compares_arrays and name.endswith((".True_", ".False_")):
            message = f"`is {name}` needs the value of its operand, which jit does not have; use =="
            scope.refuse(TypeError(message))
        self._read |= {id(x): x for x in leaves(value) if _is_number(x)}
        if _is_number(value):
            self._named[name] = value

    def sought(self) -> dict[str, Any]:
        """By name, the numbers from outside that stand right behind an `is`."""
        return {k: x for k, x in self._named.items() if k.rpartition(".")[2] in self._compared}

    def finish(self) -> None:
        if self._state.compares_arrays:
            self._state.sentinels |= self._read
            for read in (x for x in self._state.conditions if isinstance(x, Read)):
                read.by_identity = isinstance(read.value, float)
