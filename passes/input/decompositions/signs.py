"""Makes integers such as `ui8` and `si32` signless, as `arith` wants them.

The entry's arguments and results keep their meaning in an attribute:

    @main(%x: tensor<4xui8>)     ->     @main(%x: tensor<4xi8> {linfuse.unsigned})
"""

import numpy as np
from mlir import ir

from linfuse.dialect.builder import attribute, element_of, int_type
from linfuse.dialect.ir.attributes import SIGNED, UNSIGNED
from linfuse.passes.rewriting import retype, value_attributes

_WIDTHS = (8, 16, 32, 64)
_WITH_ANY_TYPE = ("arith.constant", "arith.select")


def drop_signs(entry: ir.Operation, ops: list[ir.Operation]) -> None:
    """`ops` are the module's functions and all their operations."""
    ops = [op for op in ops if op.name in _WITH_ANY_TYPE or not op.name.startswith("arith.")]
    values = [
        value
        for op in ops
        for value in (*op.results, *(a for r in op.regions for b in r for a in b.arguments))
    ]
    signless = {type: new for type in {value.type for value in values} if (new := _signless(type))}
    if not signless:
        return
    signature = entry.attributes["function_type"].value
    _flag_signs(entry, "arg_attrs", signature.inputs)
    _flag_signs(entry, "res_attrs", signature.results)
    for value in values:
        value.set_type(signless.get(value.type, value.type))
    for op in ops:
        if op.name == "arith.constant":
            op.attributes["value"] = without_sign(op.attributes["value"])
        elif op.name == "func.func":
            retype(op, [signless.get(x, x) for x in op.attributes["function_type"].value.results])


def without_sign(literal: ir.Attribute) -> ir.Attribute:
    """A constant tensor of signless integers that has the same bits."""
    if not isinstance(literal, ir.DenseIntElementsAttr) or not (type := _signless(literal.type)):
        return literal
    return ir.DenseElementsAttr.get(np.array(literal, order="C"), type=type)


def _signless(type: ir.Type) -> ir.Type | None:
    element = element_of(type)
    if not isinstance(element, ir.IntegerType) or element.is_signless:
        return None
    if element.width not in _WIDTHS:
        return None
    if isinstance(type, ir.RankedTensorType):
        return ir.RankedTensorType.get(type.shape, int_type(element.width), type.encoding)
    return None if isinstance(type, ir.ShapedType) else int_type(element.width)


def _flag_signs(entry: ir.Operation, key: str, types: list[ir.Type]) -> None:
    attributes = value_attributes(entry, key, len(types))
    for type, own in zip(types, attributes, strict=True):
        if not getattr(element := element_of(type), "is_signless", True):
            own[UNSIGNED if element.is_unsigned else SIGNED] = True
            entry.attributes[key] = attribute(attributes)
