"""Runs one program on one backend at many sizes, and compares each result with the oracle's."""

import collections
import math
import random
import warnings

import numpy as np

import linfuse as lf

from .backends import BACKENDS, MAX_ELEMENTS, vary
from .drawing import REFUSALS
from .guards import blank, guarded, margins_are_intact
from .inputs import Inputs
from .interpreter import Interpreter
from .numpy_calls import call_numpy
from .oracle import assert_matches

EDGES = [0, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 23, 24, 31, 32, 33, 47, 48, 63, 64, 65, 96]
EDGES += [127, 128, 129, 255, 256, 257, 511, 513, 1023, 1024, 1025, 2049, 4095, 4097, 8191, 8193]
EDGES += [16385, 32769, 70001, 131073, 300007, 1048577]
"""Around the widths of vectors, the sides of tiles, and the lengths of blocks and of long rows."""

MAX_COMPILES = 3
"""For one program. Trials that would need more are not run."""


class Library:
    """linfuse, with functions for the subscripts that the oracle must see."""

    def __getattr__(self, name):
        return getattr(np if name == "flatnonzero" else lf, name)

    exactly = ordered = selected = summed = staticmethod(call_numpy)
    averaged = squared = totalled = correlated = powered = exactly

    def masked(self, x, mask):
        return x[mask]

    def updated(self, x, key, values, adds):
        return x.at[key].add(values) if adds else x.at[key].set(values)


def other_sizes(case, count, backend):
    """Ascending, so that the first to fail is a small one."""
    generator, found = random.Random(case.source), set()
    body = case.source.partition("def program")[2].partition("n3):")[2]
    is_ir, is_large = case.source.startswith("IR"), backend == "large"
    # A traced function is specialized on a 1.
    is_free = [f"n{k}" in body and (is_ir or size > 1) for k, size in enumerate(case.sizes)]
    for _ in range(3 * count):
        sizes = list(case.sizes)
        room = MAX_ELEMENTS[backend] ** generator.uniform(0.85 if is_large else 0.4, 1) / 2
        free = [k for k in generator.sample(range(len(sizes)), len(sizes)) if is_free[k]]
        for k in free:
            options = [n for n in EDGES + [1] * is_ir if n <= max(room, 3)]
            fills_room = is_large and k == free[-1]
            options = [max(options)] if fills_room else options + options[1:] + options[-4:]
            sizes[k] = generator.choice(options)
            room /= max(sizes[k], 1)
        if len(found) < count:
            found.add(tuple(sizes))
    ordered = sorted(found, key=lambda sizes: (0 in sizes, math.prod(n or 1 for n in sizes), sizes))
    return [*ordered, *[case.sizes] * (len(ordered) < 4) * 3]


class Subject:
    """A program as compiled code. With `ir` it is hand-written, and takes the sizes first."""

    remembers_trials = False
    """Whether a script must repeat the trials before the one that fails."""

    arranged = list
    """Gives the trials in the order in which they are to run."""

    def __init__(self, program, backend, ir=None):
        BACKENDS[backend]()
        self._program, self._backend, self._is_ir = program, backend, ir is not None
        self._function = lf.compile(ir) if self._is_ir else lf.jit(self._traced)
        self._arity = None
        self.calls = collections.Counter()
        """By their outcome, for a subject that may refuse some."""

    def _traced(self, *arguments):
        remaining = iter(arguments[4:])
        return self._program(Library(), lambda *_, **__: next(remaining), *self._sizes(arguments))

    @staticmethod
    def _sizes(arguments):
        return [carrier.shape[0] for carrier in arguments[:4]]

    @property
    def is_spent(self):
        return not self._is_ir and self._function.cache_info().compiles > MAX_COMPILES

    def _call(self, sizes, arguments, **out):
        carriers = sizes if self._is_ir else [np.empty((n, 0), bool) for n in sizes]
        results = self._function(*carriers, *arguments, **out)
        return results if isinstance(results, tuple) else (results,)

    def check(self, sizes, seed):
        """Raises if the code is wrong. Gives False if the oracle has no answer for these inputs."""
        oracle = Interpreter(MAX_ELEMENTS[self._backend])
        new = Inputs(oracle, seed)
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                # Older NumPys only warn of it where the result is empty.
                warnings.filterwarnings("error", "Out of bound index", DeprecationWarning)
                # Newer ones refuse such a cross product, as linfuse does.
                warnings.filterwarnings("error", "Arrays of 2-dimensional", DeprecationWarning)
                wanted = self._program(oracle, new, *sizes)
        except (IndexError, DeprecationWarning):
            wanted = None
        except REFUSALS:
            return False
        if wanted is None and len(new.arguments) != self._arity:
            return False
        self._arity, at_end = len(new.arguments), seed % 2 == 0
        arguments = [guarded(x, at_end) if isinstance(x, np.ndarray) else x for x in new.arguments]
        if wanted is None:
            try:
                self._call(sizes, arguments)
            except (IndexError, ValueError):
                return True
            raise AssertionError("NumPy raises an IndexError, and linfuse does not")

        vary(self._backend, 1)
        results = self._call(sizes, arguments)
        with np.errstate(all="ignore"):
            for number, (got, want) in enumerate(zip(results, wanted, strict=True)):
                assert_matches(got, want, f"result {number}")

        # Again with other threads, the other guard pages, and `out=`. No bit may change.
        vary(self._backend, [2, 3, 8][seed % 3])
        arguments = [guarded(x, not at_end) if isinstance(x, np.ndarray) else x for x in arguments]
        out = tuple(blank(x.shape, x.dtype, seed % 4 < 2) for x in results)
        self._call(sizes, arguments, out=out)
        for number, (again, got) in enumerate(zip(out, results, strict=True)):
            assert_matches(again, got, f"result {number}, with other threads and out=")
            assert margins_are_intact(again), f"bytes beside out[{number}] have changed"
        return True
