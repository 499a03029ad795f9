"""The bits of constants, as device memory holds them."""

import numpy as np
from mlir import ir

from linfuse.dialect.builder import bits_of
from linfuse.dialect.ir.dtypes import dtype_of
from linfuse.passes.support.elements import array_of


def bits_in(number: ir.Attribute) -> int:
    """A scalar's bits, as an unsigned integer."""
    if isinstance(number, ir.FloatAttr):
        value = np.array(number.value, dtype_of(number.type))
        return int(value.view(f"u{value.itemsize}"))
    return int(number.value) % (1 << bits_of(number.type))


def bytes_in(elements: ir.Attribute) -> bytes:
    """An array's elements in C order, with a byte for each bool."""
    return array_of(elements).tobytes()
