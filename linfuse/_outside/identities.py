"""Finds where a function asks which object it has, as in `x is TABLE` or `fill is np.nan`.

Python lets no traced value answer `is`. So a call in which the answer would be yes is traced again,
with one tensor for an array that is there twice, and with the number itself for such an argument.
"""

import dis
import itertools
import re
import types
from typing import Any

import numpy as np

from .._operands import leaves
from ..dialect import scope
from .fingerprints import codes_in
from .state import State


def _is_within(inner: dis.Instruction, outer: dis.Instruction) -> bool:
    def span(step: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
        line, last_line, column, last_column = (x or 0 for x in step.positions or (0,) * 4)
        return (line, column), (last_line, last_column)

    (start, stop), (first, last) = span(inner), span(outer)
    return first <= start and stop <= last


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.generic) and type(value) is not bool


class Identities:
    def __init__(self, state: State) -> None:
        self._state = state
        self._names: dict[str, set[Any]] = {"IS_OP": set(), "CONTAINS_OP": set()}
        """Those in the operands of `is`, and of `in`, which finds a NaN only by its identity."""

    def scan(self, function: types.CodeType) -> None:
        for code in codes_in(function):
            self._state.compares_arrays |= "id" in code.co_names
            steps = list(dis.get_instructions(code))
            for before, step in itertools.pairwise(steps):
                is_literal = before.opname in ("LOAD_CONST", "LOAD_SMALL_INT")
                if step.opname == "IS_OP" and is_literal:
                    if _is_number(before.argval):
                        self._state.sentinels[id(before.argval)] = before.argval
                elif step.opname in self._names:
                    self._state.compares_arrays |= step.opname == "IS_OP"
                    named = (x for x in steps if isinstance(x.argval, str))
                    self._names[step.opname] |= {x.argval for x in named if _is_within(x, step)}

    def note(self, value: Any, name: str) -> None:
        """For a value that the function reads from outside."""
        last = re.sub(r"\[.*?\]", "", name).rpartition(".")[2]
        is_compared = last in self._names["IS_OP"]
        if is_compared and last in ("True_", "False_"):
            message = f"`is {name}` needs the value of its operand, which jit does not have; use =="
            scope.refuse(TypeError(message))
        if is_compared or last in self._names["CONTAINS_OP"]:
            for number in filter(_is_number, leaves(value)):
                if is_compared or number != number:
                    self._state.sentinels[id(number)] = number
