"""Keys: signed integers in the order of the values that they stand for, one for each value.

A 16-bit float has the key of its float32. -0.0 comes just before 0.0, and NaN has no key.
"""

import numpy as np

from linfuse.dialect.builder import Expr, in_float_order, int_type
from linfuse.dialect.ir.dtypes import INT32, INT64, DType, accumulator, is_float
from linfuse.dialect.ir.scalars import cast, dtype_of
from linfuse.runtime.inputs.arrays import Array

NEGATIVE_ZERO = -1


def with_one_zero(keys: Array, are_floats: Array | bool) -> Array:
    """Keys that are equal where their values are."""
    return np.where((keys == NEGATIVE_ZERO) & are_floats, 0, keys)


def key_dtype(dtype: DType) -> DType:
    return INT64 if dtype.itemsize == 8 else INT32


def _fills_its_key(dtype: DType) -> bool:
    """Whether it is unsigned, and needs its top bit turned to be ordered as a signed key."""
    return dtype.kind == "u" and dtype.itemsize >= 4


def key_of(element: Expr) -> Expr:
    dtype, key = dtype_of(element), key_dtype(dtype_of(element))
    if is_float(dtype):
        wide = cast(element, accumulator(dtype))
        return in_float_order(wide.convert("arith.bitcast", int_type(wide.bits)))
    return cast(element, key) ^ (np.iinfo(key).min if _fills_its_key(dtype) else 0)


def _turned(bits: Array, dtype: DType) -> Array:
    """Bits to keys, and keys to bits."""
    limits = np.iinfo(bits.dtype)
    if is_float(dtype):
        return np.asarray(bits ^ (bits >> limits.bits - 1 & limits.max))
    return bits ^ limits.min if _fills_its_key(dtype) else bits


def keys_of(values: Array) -> Array:
    dtype, key = values.dtype, key_dtype(values.dtype)
    if is_float(dtype):
        bits = values.astype(accumulator(dtype), copy=False).view(key)
    else:
        bits = values.astype(key)
    return _turned(bits, dtype).astype(INT64, copy=False)


def values_of(keys: Array, dtype: DType) -> Array:
    bits = _turned(keys.astype(key_dtype(dtype)), dtype)
    return (bits.view(accumulator(dtype)) if is_float(dtype) else bits).astype(dtype, copy=False)
