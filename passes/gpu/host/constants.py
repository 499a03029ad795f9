"""The bits of constants, as device memory holds them."""

import numpy as np
from mlir import ir

from linfuse.dialect.builder import bits_of, call, emit, int_type
from linfuse.dialect.ir.dtypes import dtype_of
from linfuse.passes.registry import clean_up
from linfuse.passes.support.signature import item_size


def bits_in(number: ir.Attribute) -> int:
    """A scalar's bits, as an unsigned integer."""
    if isinstance(number, ir.FloatAttr):
        value = np.array(number.value, dtype_of(number.type))
        return int(value.view(f"u{value.itemsize}"))
    return int(number.value) % (1 << bits_of(number.type))


def bytes_in(dense: ir.Attribute) -> bytes:
    """An array's elements in C order, with a byte for each bool."""
    type = dense.type
    count = int(np.prod(type.shape))
    if dense.is_splat:
        return bits_in(dense.get_splat_value()).to_bytes(item_size(type), "little") * count
    if isinstance(type.element_type, ir.BF16Type):  # The bindings have no buffer for these.
        dense = _as_integers(dense)
    return np.array(dense).tobytes()


def _as_integers(dense: ir.Attribute) -> ir.Attribute:
    """Lets upstream fold a bitcast."""
    holder = ir.Module.create()
    with ir.InsertionPoint(holder.body):
        value = emit("arith.constant", dense.type, value=dense)
        bits = emit("arith.bitcast", ir.RankedTensorType.get(dense.type.shape, int_type(16)), value)
        use = call("keep", [bits])
    clean_up(holder.operation)
    return use.operands[0].owner.attributes["value"]
