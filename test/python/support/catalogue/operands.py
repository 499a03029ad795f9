"""The arrays that an entry's letters stand for."""

import numpy as np
import reference


def tame(rng, shape, dtype):
    x = reference.small(rng, shape, dtype, 4)
    if reference.is_float(dtype):
        odd = rng.choice([np.nan, np.inf, -np.inf, -0.0], shape).astype(dtype)
        x = np.where(rng.random(shape) < rng.choice([0, 0.02]), odd, x)
    return np.asarray(x)


def operand(letter, rng, shape, dtype, partner):
    rows, columns = (shape[0], shape[-1]) if shape else (0, 0)
    if letter == "x":
        return reference.mixed(rng, shape, dtype)
    if letter == "y":
        return reference.mixed(rng, shape[1:] or shape, partner)
    if letter in "st":
        return tame(rng, shape, dtype)
    if letter in "mr":
        return np.asarray(rng.random(shape if letter == "m" else rows) < 0.4)
    if letter == "i":
        return (
            rng.integers(-rows, rows, 9 if rows else 0, "int16") if rows else np.zeros(0, "int16")
        )
    if letter == "j":
        return rng.integers(-columns, max(columns, 1), shape)
    if letter == "c":
        return rng.integers(0, 4, rows, "int32")
    return np.sort(reference.small(rng, 6, "int8" if dtype.kind in "if" else "uint8", 4)).astype(
        dtype
    )
