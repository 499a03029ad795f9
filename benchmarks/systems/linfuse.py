"""linfuse: the program under `jit`."""

from functools import partial

import linfuse as lf

from . import Case, Ways


def ways(case: Case) -> Ways:
    yield partial(lf.jit(partial(case.program, lf)), *case.inputs)
