"""What a program with effects works on: writable arrays, and objects that hold them."""

import ml_dtypes
import numpy as np
from reference import assert_same, is_float

from .guards import guarded, memory_around
from .inputs import Inputs
from .oracle import require


class Box:
    def __init__(self, w):
        self.w = w

    @property
    def held(self):
        return self.w

    def get(self):
        return self.w


class Slots:
    __slots__ = ("w",)

    def __init__(self, w):
        self.w = w


def arrays_in(value):
    if isinstance(value, Box | Slots):
        return arrays_in(value.w)
    if isinstance(value, dict):
        return arrays_in(list(value.values()))
    if isinstance(value, list | tuple):
        return [array for item in value for array in arrays_in(item)]
    return [value] * isinstance(value, np.ndarray)


class Memories(Inputs):
    """`new` for a program with effects. It keeps each array, with the bytes around its elements."""

    def __init__(self, oracle, seed):
        super().__init__(oracle, seed)
        self._arrays = []

    def __call__(self, label, *args, frozen=False, **options):
        array = super().__call__(label, *args, **options)
        if frozen:  # Read-only down to its base, so `jit` takes it for a constant.
            array = array.copy()
            array.flags.writeable = False
        elif isinstance(array, np.ndarray):
            array = guarded(array, at_end=(self._seed + label) % 2 == 0, writable=True)
            self._arrays.append((label, array))
        return array

    @property
    def arrays(self):
        return [array for _, array in self._arrays]

    def saved(self):
        return [memory_around(array).copy() for array in self.arrays]

    def restore(self, saved):
        for array, memory in zip(self.arrays, saved, strict=True):
            memory_around(array)[...] = memory

    def assert_equals(self, other, note):
        for (label, got), want in zip(self._arrays, other.arrays, strict=True):
            if not np.array_equal(memory_around(got), memory_around(want)):
                assert_same(got, want, f"{note}, the array of new({label}, ...)")
                raise AssertionError(f"{note}: bytes beside the elements of new({label}, ...)")


def exact(x, use, indices=0):
    """Gives `x`, if there is one right answer to its "order", its "sum" or its "product" with
    another such matrix. The two zeros have no order, and whole numbers add exactly while small.
    A sum may take each element once for each of the `indices`."""
    if is_float(np.asarray(x).dtype):
        values = np.asarray(x).astype("float64")
        require(not np.any(np.signbit(values) & (values == 0)))
        if use != "order":
            total = np.sum(abs(values) if use == "sum" else values**2) * np.size(indices)
            require(np.all(values % 1 == 0) and total <= 2 ** ml_dtypes.finfo(x.dtype).nmant)
    return x


def unchecked(x, *_):
    """In the place of `exact`, under `jit`."""
    return x
