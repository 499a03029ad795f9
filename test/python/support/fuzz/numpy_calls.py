"""Calls NumPy's functions by name, on arrays and on traced tensors alike.

A function that updates its argument, or has several right answers, gets a form that does not.
"""

import operator

import numpy as np


def _on_a_copy(update):
    def updated(x, *args):
        changed = np.copy(x, "C")  # A scalar becomes an array.
        update(changed, *args)
        return changed

    return updated


def _sorted_around(x, kth):
    """It is in order if `x` is partitioned, in whichever way."""
    return np.concat([np.sort(x[..., :kth]), x[..., kth, None], np.sort(x[..., kth:][..., 1:])], -1)


_FORMS = {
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
