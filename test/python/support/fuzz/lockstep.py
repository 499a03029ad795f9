"""Runs a program with effects under `jit` and without it, and compares the two after each call."""

import collections
import itertools
import types
import warnings

import numpy as np
from reference import assert_same, is_float

import linfuse as lf

from . import watchdog
from .backends import BACKENDS, MAX_ELEMENTS, vary
from .drawing import REFUSALS
from .guards import unguard
from .memories import Memories, arrays_in, exact, unchecked
from .oracle import Oracle, require

CALLS = 3
"""In each state. The first may trace, the second teaches the dispatcher, which serves the last."""

MAX_COMPILES = 7
"""For one program. Trials that would need more are not run."""

ALL_STATES_EVERY = 6
"""The other trials stay in the first state, which leaves compilations for the larger sizes."""

_NO_ANSWER = (*REFUSALS, FloatingPointError, Warning)


class World:
    """A program with globals and cells of its own. They and the function outlast a trial."""

    def __init__(self, program, jit, exact):
        own = types.FunctionType(program.__code__, program.__globals__ | {"__name__": "__main__"})
        self.function, self._states = own(jit, exact)

    def start(self, oracle, sizes, seed):
        self.memories = Memories(oracle, seed)
        self._remaining = self._states(self.memories, *sizes)

    def advance(self):
        self.arguments, self.outside = next(self._remaining)

    def call(self):
        return self.function(*self.arguments)


class Lockstep:
    """As `trials.Subject`."""

    remembers_trials = True

    def __init__(self, program, backend):
        BACKENDS[backend]()
        self._backend = backend
        self._numpy = World(program, lambda function: function, exact)
        self._jit = World(program, lf.jit, unchecked)
        self._names = set(_names_in(program.__code__))
        self.calls = collections.Counter()

    @staticmethod
    def arranged(trials):
        """In several sweeps from small to large, as the small ones could take all compilations."""
        return [sizes for start in (0, 3, 1, 4, 2) for sizes in trials[start::5]]

    @property
    def is_spent(self):
        return self._jit.function.cache_info().compiles > MAX_COMPILES

    def check(self, sizes, seed):
        """Raises if the code is wrong. Gives False if no call could be compared."""
        worlds, compared = (self._numpy, self._jit), self.calls["compared"]
        for world in worlds:
            world.start(Oracle(MAX_ELEMENTS[self._backend]), sizes, seed)
        for state in range(1) if seed % ALL_STATES_EVERY else itertools.count():
            try:
                with np.errstate(all="ignore"):
                    self._numpy.advance()
                    self._jit.advance()
            except (StopIteration, *REFUSALS):
                break
            vary(self._backend, [1, 2, 3, 8][(seed + state) % 4])
            self._check_state(f"state {state}")
        return self.calls["compared"] > compared

    def _check_state(self, note):
        """Updates add up from call to call, while the values stay small enough to be exact."""
        first = self._numpy.memories.saved()

        def rewind():
            self._numpy.memories.restore(first)
            self._jit.memories.restore(first)

        for number in range(1, CALLS + 1):
            if not self._check_call(f"{note}, call {number}"):
                rewind()
                if number == 1 or not self._check_call(f"{note}, call {number}"):
                    break
        rewind()

    def _check_call(self, note):
        """Gives False if NumPy has no single answer."""
        before = self._numpy.memories.saved()
        for array in self._numpy.memories.arrays:
            if not array.size:  # NumPy's `copyto` with a mask reads an element of an empty source.
                unguard(array)
        try:
            wanted = self._wanted()
        except _NO_ANSWER:
            return False
        watchdog.renew()
        try:
            results = self._jit.call()
        except (TypeError, ValueError) as error:
            self._numpy.memories.restore(before)
            if not (reason := self._excuse(error)):
                raise
            self._numpy.memories.restore(before)
            self._jit.memories.assert_equals(self._numpy.memories, f"{note}, which was refused")
            self.calls[f"refused for {reason}"] += 1
            return True
        for number, (got, want) in enumerate(zip(results, wanted, strict=True)):
            assert_same(np.asarray(got), want, f"{note}, result {number}")
        self._jit.memories.assert_equals(self._numpy.memories, note)
        self.calls["compared"] += 1
        return True

    def _wanted(self):
        with np.errstate(all="raise", under="ignore"), warnings.catch_warnings(action="error"):
            results = [np.asarray(result) for result in self._numpy.call()]
            for array in (*results, *self._numpy.memories.arrays):
                require(not is_float(array.dtype) or not np.isnan(array).any())
        return results

    def _excuse(self, error):
        """Why `jit` may raise this, if it may."""
        if isinstance(error, TypeError):
            reshapes = self._names & {"reshape", "ravel", "ascontiguousarray"}
            return "a reshape" if reshapes and "may share memory" in str(error) else None
        return "an overlap" if "overlap" in str(error) and self._writes_an_overlap() else None

    def _writes_an_overlap(self):
        """Whether NumPy fails, or else changes them, with the inputs that overlap read-only."""
        inputs = arrays_in([self._numpy.arguments, self._numpy.outside])
        pairs = [pair for pair in itertools.combinations(inputs, 2) if np.shares_memory(*pair)]
        shared = [array for pair in pairs for array in pair]
        before = [array.tobytes() for array in shared]
        try:
            for array in shared:
                array.flags.writeable = False
            self._wanted()
        except ValueError:
            return True
        finally:
            for array in shared:
                array.flags.writeable = True
        return before != [array.tobytes() for array in shared]  # `add.at` may ignore the flag.


def _names_in(code):
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names_in(inner)
