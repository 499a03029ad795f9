"""Checks the attributes of the entry's arguments and results, and makes all of them tensors."""

import re
from contextlib import suppress

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, attribute, defining_op, element_of, int_type
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import LAYOUT, TIME, UNSIGNED, UPDATES, WRITTEN
from linfuse.dialect.ir.dtypes import as_dtype, is_time
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import (
    before,
    body_of,
    retype,
    symbol_name,
    terminator,
    value_attributes,
)

_IREES_TYPE = "iree.abi.encoding"
"""On a result: its type before IREE made it signless, such as `tensor<4xui8>`."""

_PLAIN_NAME = re.compile(r"(?!linfuse|llvm$|kernels|malloc$|free$)[A-Za-z][A-Za-z0-9_]*")
"""An entry may keep such a name. Another could be one that a later pass, or LLVM, has a use for."""


def settle_signature(entry: ir.Operation) -> None:
    if not _PLAIN_NAME.fullmatch(symbol_name(entry)):
        entry.attributes["sym_name"] = attribute("main")
    _check_layouts(entry)
    _check_times(entry)
    _flag_unsigned_results(entry)
    _check_updates(entry)
    _box_scalars(entry)


def _check_layouts(entry: ir.Operation) -> None:
    for argument in body_of(entry).arguments:
        layout = shaped.argument_attribute(argument, LAYOUT)
        if layout is not None and not (
            isinstance(layout, ir.StridedLayoutAttr)
            and len(layout.strides) == getattr(argument.type, "rank", None)
            and set(layout.strides) <= {1, DYNAMIC}
            and layout.offset in (0, DYNAMIC)
        ):
            rule = "must be strided<[...]>, with a stride of 1 or ? for each axis"
            raise InvalidIR(f"{LAYOUT} {rule}, got {layout}", entry.location)


def _check_times(entry: ir.Operation) -> None:
    block = body_of(entry)
    for key, values in (("arg_attrs", block.arguments), ("res_attrs", terminator(block).operands)):
        for value, own in zip(values, value_attributes(entry, key, len(values)), strict=True):
            if TIME not in own:
                continue
            is_named = isinstance(own[TIME], ir.StringAttr) and _names_a_time(own[TIME].value)
            if not is_named or element_of(value.type) != int_type(64):
                rule = 'must be on i64, and name a dtype such as "datetime64[s]"'
                raise InvalidIR(f"{TIME} {rule}, got {own[TIME]} on {value.type}", entry.location)


def _names_a_time(name: str) -> bool:
    with suppress(TypeError):
        return is_time(dtype := as_dtype(name, TIME, times=True)) and dtype.name == name
    return False


def _check_updates(entry: ir.Operation) -> None:
    arguments, values = list(body_of(entry).arguments), terminator(body_of(entry)).operands
    if any(WRITTEN in own for own in value_attributes(entry, "arg_attrs", len(arguments))):
        raise InvalidIR(f"{WRITTEN} is for linfuse's own passes; use {UPDATES}", entry.location)
    free = dict(enumerate(arguments))
    for value, own in zip(values, value_attributes(entry, "res_attrs", len(values)), strict=True):
        if (number := own.get(UPDATES)) is None:
            continue
        argument = free.pop(number.value, None) if isinstance(number, ir.IntegerAttr) else None
        if argument is None or argument.type != value.type or not hasattr(value.type, "shape"):
            rule = "must be the number of a tensor of the result's type that no other one updates"
            raise InvalidIR(f"{UPDATES} {rule}, got {number}", entry.location)


def _flag_unsigned_results(entry: ir.Operation) -> None:
    """Copies UNSIGNED to the results: an operator cannot know that its value will be returned."""
    values = terminator(body_of(entry)).operands
    attributes = value_attributes(entry, "res_attrs", len(values))
    for value, own in zip(values, attributes, strict=True):
        before_iree = getattr(own.get(_IREES_TYPE), "value", None)
        was_unsigned = getattr(element_of(before_iree), "is_unsigned", False)
        if was_unsigned or ((op := defining_op(value)) and UNSIGNED in op.attributes):
            own[UNSIGNED] = True
            entry.attributes["res_attrs"] = attribute(attributes)


def _box_scalars(entry: ir.Operation) -> None:
    block = body_of(entry)
    for argument in block.arguments:
        if not isinstance(argument.type, ir.ShapedType):
            with ir.InsertionPoint.at_block_begin(block):
                argument.set_type(ir.RankedTensorType.get([], argument.type))
                scalar = shaped.extract(argument, []).value
            argument.replace_all_uses_except(scalar, scalar.owner.operation)
    end = terminator(block)
    for position, value in enumerate(end.operands):
        if not isinstance(value.type, ir.ShapedType):
            with before(end):
                end.operands[position] = shaped.boxed(value)
    retype(entry, [value.type for value in end.operands])
