"""The arrays that a program asks for with `new`."""

import math

import numpy as np
import reference
from reference import LAYOUTS, is_float

from .oracle import WIDE

_edge_values = {dtype: reference.edge_values(dtype) for dtype in reference.DTYPES}


def _mixed(rng, shape, dtype, _=None):
    """Small numbers and special values: many of those, or so few that most totals are finite."""
    is_special = rng.random(shape) < rng.choice([0.3, 0.3, 2 / (np.prod(shape) + 2)])
    special = rng.choice(_edge_values[dtype], shape)
    return np.where(is_special, special, reference.small(rng, shape, dtype))


def _smooth(rng, shape, dtype, _=None):
    if not is_float(dtype):
        return reference.random_bits(rng, shape, dtype)
    return rng.normal(0, 3, shape).astype(dtype)


def _sorted(rng, shape, dtype, _):
    x = (_mixed if rng.random() < 0.6 else _smooth)(rng, shape, dtype)
    keys = x.astype("float64") if is_float(dtype) else x.astype(WIDE)
    return np.take_along_axis(x, np.argsort(keys, -1), -1)


def _skewed(rng, shape, dtype, _):
    """Most elements are equal, or all."""
    is_other = rng.random(shape) < rng.choice([0, 0.01, 0.3])
    return np.where(is_other, _smooth(rng, shape, dtype), _mixed(rng, (), dtype))


def _within(rng, shape, dtype, size):
    limits = np.iinfo(dtype)
    low, high = max(-size, limits.min), min(size - 1, limits.max)
    return rng.integers(low, max(high, low), shape, dtype, endpoint=True)


def _indices(rng, shape, dtype, size):
    """Now and then one of them is out of range."""
    x, limits = _within(rng, shape, dtype, size), np.iinfo(dtype)
    if x.size and rng.random() < 0.08:
        wild = [
            n for n in (size, -size - 1, limits.min, limits.max) if limits.min <= n <= limits.max
        ]
        x.flat[rng.integers(x.size)] = min(wild[rng.integers(len(wild))], 1 << 62)
    return x


FILLS = {
    "small": lambda rng, shape, dtype, _: reference.small(rng, shape, dtype),
    "mixed": _mixed,
    "smooth": _smooth,
    "sorted": _sorted,
    "ascending": lambda rng, shape, *how: _sorted(rng, (math.prod(shape),), *how).reshape(shape),
    "skewed": _skewed,
    "within": _within,
    "indices": _indices,
    "below": lambda rng, shape, dtype, stop: rng.integers(0, stop, shape).astype(dtype),
    "rising": lambda rng, shape, dtype, stop: np.sort(rng.integers(0, stop, shape)).astype(dtype),
    "around": lambda rng, shape, dtype, stop: rng.integers(-1, stop + 1, shape).astype(dtype),
}


class Inputs:
    """`new` for the oracle: it makes each array, and keeps it as an argument for the code."""

    def __init__(self, oracle, seed):
        self._oracle, self._seed, self.arguments = oracle, seed, []

    def __call__(self, label, shape, dtype, fill, bound=None, layout="contiguous", selects=()):
        """An array's values depend on its `label`, so they stay when another is taken away.
        Each element of an index `selects` a block of that shape, and all blocks must fit too."""
        self._oracle.fits(*shape)
        self._oracle.fits(*shape, *selects)
        rng = np.random.default_rng([self._seed, label])
        array = np.asarray(FILLS[fill](rng, tuple(shape), np.dtype(dtype), bound))
        self.arguments.append(array.item() if layout == "python" else LAYOUTS[layout](array))
        return self.arguments[-1]


def constant(seed, shape, dtype, fill):
    """An array that a program closes over."""
    return np.asarray(FILLS[fill](np.random.default_rng(seed), shape, np.dtype(dtype), None))
