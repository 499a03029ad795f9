"""Finds out whether a function asks which object it has, as in `x is TABLE` or `fill is np.nan`.

Python lets no traced value answer `is`. So a call in which the answer could be yes gets a trace of
its own, with one tensor for an array that is there twice, and with a number itself in its place.
"""

import dis
import itertools
import math
import types
from collections.abc import Collection, Iterable
from typing import Any, NoReturn

import numpy as np

from linfuse.dialect.support import callers, scope

from .fingerprints import codes_in
from .operands import OTHER, SIZE, is_constant, names_loaded, tests_of_sizes
from .state import Read, State

NANS = np.nan, math.nan
"""Any function may look for these, as `in`, `count` and `index` find a NaN only by its identity."""


def _is_among(name: str, others: Iterable[str]) -> bool:
    """Only the last part counts, as a module can have several names."""
    return name.rpartition(".")[2] in (other.rpartition(".")[2] for other in others)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.generic) and type(value) is not bool


def _numbers_in(value: Any) -> list[Any]:
    if isinstance(value, tuple | frozenset):
        return [number for item in value for number in _numbers_in(item)]
    return [value] if _is_number(value) else []


def _line(code: types.CodeType, step: dis.Instruction) -> str:
    return callers.place(code.co_filename, step.positions and step.positions.lineno)


def _refuse(test: str, line: str) -> NoReturn:
    scope.refuse(TypeError(f"{test} fails on a traced number or size; use == (at {line})"))


class Identities:
    def __init__(self, state: State) -> None:
        self._state = state
        self._read: dict[int, Any] = {}
        self._named: dict[str, Any] = {}
        self._against_sizes: dict[str, str] = {}
        """What it compares a size with by `is`, and where."""

    def scan(self, function: types.CodeType) -> None:
        for code in codes_in(function):
            self._state.compares_arrays |= not {"id", "is_", "is_not"}.isdisjoint(code.co_names)
            if dis.opmap["IS_OP"] not in code.co_code[::2]:
                continue  # Most functions have no `is`, and disassembling one takes a millisecond.
            steps = list(dis.get_instructions(code))
            for k, (before, step) in enumerate(itertools.pairwise(steps)):
                if step.opname != "IS_OP":
                    continue
                if not is_constant(before):
                    self._state.compares_arrays = True
                    self._state.compared.append(names_loaded(steps[k::-1]))
                elif _is_number(before.argval):
                    _refuse(f"`is {before.argval}`", _line(code, step))
            for k, other in tests_of_sizes(steps, code.co_cellvars):
                self._against_sizes[other] = _line(code, steps[k])

    def note(self, value: Any, name: str) -> None:
        """For a value that the function reads from outside."""
        if isinstance(value, np.bool_) and _is_among(name, itertools.chain(*self._state.compared)):
            message = f"`is {name}` needs the value of its operand, which jit does not have; use =="
            scope.refuse(TypeError(message))
        self._read |= {id(x): x for x in _numbers_in(value)}
        self._named[name] = value

    def sought(self, arguments: Collection[str]) -> list[Any]:
        """The numbers that it may look for by `is` in a list, whose items have no known name."""
        known = [*arguments, *self._named]
        tests = [
            each for each in self._state.compared if not all(_is_among(x, known) for x in each)
        ]
        operands = list(itertools.chain(*tests))
        named = [
            x for name, x in self._named.items() if _is_number(x) and _is_among(name, operands)
        ]
        return [*named, *(x for x in self._read.values() if tests and x != x)]

    def finish(self) -> None:
        ints = [name for name, x in self._named.items() if type(x) is int]
        for other, line in self._against_sizes.items():
            if other in (SIZE, OTHER) or _is_among(other, ints):
                _refuse("`is`", line)
        if self._state.compares_arrays:
            self._state.sentinels |= self._read
            for read in (x for x in self._state.conditions if isinstance(x, Read)):
                read.by_identity = isinstance(read.value, float)
