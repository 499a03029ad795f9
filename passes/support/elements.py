"""The elements of `dense<...>` and `dense_resource<...>` as NumPy arrays, and back."""

import math
from typing import Any

import numpy as np
from mlir import ir
from numpy.typing import NDArray

from linfuse.dialect.builder import call, emit, int_type
from linfuse.dialect.ir.dtypes import BOOL, DType, dtype_of, is_bfloat16
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import clean_up

from .bytecode import Container, written

_HEXADECIMAL = 'dense<"0x'


def is_resource(value: ir.Attribute) -> bool:
    """The bindings give a `dense_resource` as a plain Attribute, so `isinstance` cannot tell."""
    try:
        is_candidate = type(value) in (ir.Attribute, ir.DenseResourceElementsAttr)
        return is_candidate and ir.DenseResourceElementsAttr(value) is not None
    except ValueError:
        return False


def stored_dtype(elements: ir.Attribute) -> DType | None:
    """None for another kind of attribute, or for elements that linfuse does not compile."""
    if not isinstance(elements, ir.DenseElementsAttr) and not is_resource(elements):
        return None
    element = elements.type.element_type
    if isinstance(element, ir.IntegerType):
        return dtype_of(ir.IntegerType.get_signless(element.width, element.context))
    return dtype_of(elements.type)


def array_of(elements: ir.Attribute, location: ir.Location | None = None) -> NDArray[Any]:
    """A copy in C order. A resource that is absent or of another length is an InvalidIR."""
    dtype = stored_dtype(elements)
    if dtype is None:
        raise InvalidIR(f"a constant of the type {elements.type} is not supported", location)
    if not elements.type.has_static_shape:
        raise InvalidIR(f"a constant must have a static shape, got {elements.type}", location)
    if is_resource(elements):
        bits = np.frombuffer(_blob_of(elements, dtype, location), np.uint8)
        array = bits != 0 if dtype == BOOL else bits.copy()
    elif dtype == BOOL and elements.is_splat:  # The bindings would read past its one byte.
        array = np.full(elements.type.shape, elements.get_splat_value().value)
    elif is_bfloat16(dtype):
        array = _bits_of_bfloat16(elements)
    else:
        array = np.array(elements, order="C")
    return array.view(dtype).reshape(elements.type.shape)


def as_dense(array: NDArray[Any], type: ir.Type) -> ir.Attribute:
    if array.dtype == BOOL and array.size:
        # MLIR packs bools into bits, and takes a lone byte of 255 to say that all are true.
        return ir.DenseElementsAttr.get(np.packbits(array, bitorder="little"), type=type)
    return ir.DenseElementsAttr.get(array.reshape(-1).view(np.uint8), type=type)


def as_resource(array: NDArray[Any], type: ir.Type) -> ir.Attribute:
    """The context keeps the array."""
    bits = array.reshape(-1).view(np.uint8)
    return ir.DenseResourceElementsAttr.get_from_buffer(bits, "weight", type, array.itemsize)


def _blob_of(resource: ir.Attribute, dtype: DType, location: ir.Location | None) -> memoryview:
    holder = ir.Module.create(ir.Location.unknown(resource.context))
    holder.operation.attributes["linfuse.resource"] = resource
    blobs = Container(written(holder.operation)).blobs()
    length = math.prod(resource.type.shape) * dtype.itemsize
    if blobs and len(blobs[0]) == length:
        return blobs[0]
    text = holder.operation.get_asm(large_resource_limit=0)
    name = text[text.index("dense_resource<") : text.rindex("> : ") + 1]
    if blobs:
        problem = f"has {len(blobs[0]):,} bytes, but {resource.type} takes {length:,}"
    elif "elided" in name:
        problem = "has no data; print the module again without eliding its large constants"
    else:
        problem = "has no data; the module must have it in its `dialect_resources`, at its end"
    raise InvalidIR(f"{name} {problem}", location)


def _bits_of_bfloat16(dense: ir.Attribute) -> NDArray[Any]:
    """The bindings have no buffer for these. MLIR prints many as bytes, and can fold a few."""
    if (text := str(dense)).startswith(_HEXADECIMAL):
        return np.frombuffer(bytes.fromhex(text[len(_HEXADECIMAL) : text.rindex('"')]), np.uint16)
    holder = ir.Module.create(ir.Location.unknown())
    with ir.InsertionPoint(holder.body), ir.Location.unknown():
        value = emit("arith.constant", dense.type, value=dense)
        bits = emit("arith.bitcast", ir.RankedTensorType.get(dense.type.shape, int_type(16)), value)
        use = call("keep", [bits])
    clean_up(holder.operation)
    return np.array(use.operands[0].owner.attributes["value"], order="C")
