"""Compiles a test's function, whose first parameter is the library that it computes with."""

import functools

import linfuse as lf


def compiled(function):
    return lf.jit(functools.partial(function, lf))
