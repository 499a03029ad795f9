"""NumPy, which also gives the results that the others are checked against."""

from functools import partial

from workloads import NUMPY

from . import Case, Ways


def ways(case: Case) -> Ways:
    yield partial(case.program, NUMPY, *case.inputs)
