"""Calls NumPy's functions by name, on arrays and on traced tensors alike.

A function that updates its argument, or has several right answers, gets a form that does not.
"""

import functools
import operator

import numpy as np

import linfuse as lf


def _on_a_copy(update):
    def updated(x, *args):
        changed = np.copy(x, "C")  # A scalar becomes an array.
        update(changed, *args)
        return changed

    return updated


def _sorted_around(x, kth):
    """It is in order if `x` is partitioned, in whichever way."""
    return np.concat([np.sort(x[..., :kth]), x[..., kth, None], np.sort(x[..., kth:][..., 1:])], -1)


def _top_k(x, k, axis, mode):
    """linfuse's own, as most NumPys have none."""
    if isinstance(x, lf.Tensor):
        return tuple(lf.top_k(x, k, axis, mode))
    if k > x.shape[axis]:
        raise ValueError
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if mode == "largest" else ranks, axis, stable=True)
    first = order.take(range(k), axis)
    return np.take_along_axis(x, first, axis), first


def _reduced_power(x, axis):
    """The `power.reduce` of NumPy 2.4 gives wrong values with AVX-512."""
    if isinstance(x, lf.Tensor):
        return np.power.reduce(x, axis)
    return functools.reduce(np.power, np.moveaxis(x, axis, 0))


_FORMS = {
    "r_": lambda *items: np.r_[items],
    "c_": lambda *items: np.c_[items],
    # These give a Python bool, and further steps need an array.
    "iscomplexobj": lambda x: np.full_like(x, np.iscomplexobj(x), bool),
    "isrealobj": lambda x: np.full_like(x, np.isrealobj(x), bool),
    "top_k": _top_k,
    "power.reduce": _reduced_power,
    "partition": lambda x, kth: _sorted_around(np.partition(x, kth), kth),
    "argpartition": lambda x, kth: _sorted_around(
        np.take_along_axis(x, np.argpartition(x, kth), -1), kth
    ),
    "windows": np.lib.stride_tricks.sliding_window_view,
}


def call_numpy(name, *args, **options):
    if name in _FORMS:
        return _FORMS[name](*args, **options)
    function = operator.setitem if name == "setitem" else operator.attrgetter(name)(np)
    if name.endswith(".at") or name in ("place", "put_along_axis", "setitem"):
        function = _on_a_copy(function)
    return function(*args, **options)
