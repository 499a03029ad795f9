"""`check-input`: brings a module to one function of generics, or says what it cannot compile.

Private functions are inlined, named linalg operations and arithmetic on tensors become
generics, and the entry's scalar arguments and results become 0-d tensors:

    func.func @main(%s: f32)     ->     func.func @main(%t: tensor<f32>) {
                                          %s = tensor.extract %t[]
"""

import re

from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    attribute,
    defining_op,
    element_of,
    index_type,
    int_type,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import (
    AUXILIARY,
    CHECK,
    ERROR,
    IN_BOUNDS,
    LAYOUT,
    MAX_SIZE,
    MESSAGE,
    RUNS,
    SCAN,
    SCATTER,
    SCHEDULE,
    SCHEDULE_CHECKSUM,
    SITE,
    SORTED,
    START,
    TIME,
    UNSIGNED,
    UPDATES,
    WRITTEN,
)
from linfuse.dialect.ir.dtypes import dtype_of
from linfuse.dialect.ir.shaped import MAX_INNER_RANK, MAX_RANK
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import register, upstream
from linfuse.passes.rewriting import (
    ancestors,
    before,
    body_of,
    is_check,
    retype,
    symbol_name,
    terminator,
    value_attributes,
    walk,
)
from linfuse.passes.support.schedules import read_schedule

from .inlining import checked_entry, inline_calls
from .known_aborts import divides_badly
from .module_limits import cannot_inline
from .text_limits import SHAPE_RULE
from .tiles import is_tile_operation, is_tile_type

_DIALECTS = ("arith.", "math.", "linalg.")
_OPERATIONS = {
    "affine": "apply max min",
    "cf": "assert",
    "func": "call func return",
    "scf": "condition for if while yield",
    "tensor": "cast collapse_shape concat dim empty expand_shape extract extract_slice "
    "from_elements generate insert insert_slice pad rank splat yield",
}
_SUPPORTED = {
    f"{dialect}.{name}" for dialect, names in _OPERATIONS.items() for name in names.split()
}
_UNSUPPORTED = ("arith.scaling_extf", "arith.scaling_truncf", "math.isnormal", "math.sincos")
_FLAGS = (AUXILIARY, IN_BOUNDS, RUNS, SCAN, SCATTER, SORTED, UNSIGNED)
_LITERALS = (
    ir.IntegerAttr
    | ir.BoolAttr
    | ir.FloatAttr
    | ir.DenseElementsAttr
    | ir.DenseResourceElementsAttr
)
_TIME = re.compile(r"(datetime|timedelta)64(\[([1-9]\d{0,9})?([YMWDhm]|[munpfa]?s)\])?")
_ELEMENT_REGIONS = ("linalg.generic", "tensor.generate", "tensor.pad")
_PLAIN_NAME = re.compile(r"(?!linfuse|llvm$|kernels|malloc$|free$)[A-Za-z][A-Za-z0-9_]*")
"""An entry may keep such a name. Another could be one that a later pass, or LLVM, has a use for."""


@register
def check_input(module: ir.Operation) -> None:
    entry = checked_entry(module)
    for op in walk(module)[1:]:
        _check_operation(op)
    inline_calls(module, entry)
    upstream(
        module,
        "symbol-dce",
        "convert-elementwise-to-linalg",
        "linalg-generalize-named-ops",
        "lower-affine",
    )
    for op in walk(entry):
        _check_lowered(op)
    if not _PLAIN_NAME.fullmatch(symbol_name(entry)):
        entry.attributes["sym_name"] = attribute("main")
    _check_layouts(entry)
    _check_times(entry)
    _flag_unsigned_results(entry)
    _check_updates(entry)
    _box_scalars(entry)


def _check_operation(op: ir.Operation) -> None:
    is_known = op.name in _SUPPORTED or op.name.startswith(_DIALECTS)
    if op.name in _UNSUPPORTED or not (is_known or is_tile_operation(op)):
        raise InvalidIR(
            f"{op.name} is not supported; write linalg on tensors, "
            "with arith, math, scf and tensor",
            op.location,
        )
    if "roundingmode" in op.attributes:
        raise InvalidIR("a rounding mode is not supported; floats round to nearest", op.location)
    if op.name == "arith.constant" and not isinstance(op.attributes["value"], _LITERALS):
        raise InvalidIR("a constant must be a number, or written as dense<...>", op.location)
    if op.name == "math.ipowi" and isinstance(element_of(op.result.type), ir.IndexType):
        raise InvalidIR("math.ipowi is not supported for index; cast to i64", op.location)
    _check_attributes(op)
    _check_static_sizes(op)
    _check_divisors(op)
    is_inner = op.name not in ("func.func", "func.return")
    arguments = [a for region in op.regions for block in region for a in block.arguments]
    returned = op.operands if op.name == "func.return" else ()
    for value in (*returned, *op.results, *arguments):
        if problem := _problem_with(value.type, MAX_INNER_RANK if is_inner else MAX_RANK):
            raise InvalidIR(f"the type {value.type} is not supported: {problem}", op.location)


def _check_attributes(op: ir.Operation) -> None:
    """A flag counts by being there, so `linfuse.in_bounds = false` would turn checks off."""
    of_values = (op.attributes[key] for key in ("arg_attrs", "res_attrs") if key in op.attributes)
    for attributes in (op.attributes, *(attributes for group in of_values for attributes in group)):
        for flag in _FLAGS:
            if flag in attributes and str(attributes[flag]) not in ("unit", "true"):
                raise InvalidIR(f"{flag} takes no value, got {attributes[flag]}", op.location)
    if START in op.attributes:
        raise InvalidIR(f"{START} is for linfuse's own passes; fill the output", op.location)
    if SCHEDULE_CHECKSUM in op.attributes:
        raise InvalidIR(
            f"{SCHEDULE_CHECKSUM} is for linfuse's own passes; leave it out", op.location
        )
    if SCHEDULE in op.attributes:
        read_schedule(op)
    for name in (name for name in (MAX_SIZE, SITE) if name in op.attributes):
        number = op.attributes[name]
        if not isinstance(number, ir.IntegerAttr) or number.value < 0:
            raise InvalidIR(f"{name} must be an integer from 0, got {number}", op.location)


def _check_static_sizes(op: ir.Operation) -> None:
    """Upstream verifies a static size of these results only if all its terms are static."""
    if op.name == "tensor.expand_shape":
        sizes = zip(op.result.type.shape, op.attributes["static_output_shape"], strict=True)
        if any(declared not in (given, DYNAMIC) for declared, given in sizes):
            raise InvalidIR("output_shape must repeat the static sizes of the result", op.location)
        return
    if op.name == "tensor.pad":
        parts = [
            op.operands[0].type.shape,
            op.attributes["static_low"],
            op.attributes["static_high"],
        ]
        axes = list(range(op.result.type.rank))
    elif op.name == "tensor.concat":
        parts, axes = [value.type.shape for value in op.operands], [op.attributes["dim"].value]
    else:
        return
    for axis in axes:
        least, declared = sum(max(part[axis], 0) for part in parts), op.result.type.shape[axis]
        if declared != DYNAMIC and declared < least:
            rule = f"axis {axis} of the result must have a size of at least {least}"
            raise InvalidIR(f"{rule}, got {declared}", op.location)


def _check_divisors(op: ir.Operation) -> None:
    maps = list(op.attributes["indexing_maps"]) if op.name == "linalg.generic" else []
    for map in [op.attributes["map"]] if op.name.startswith("affine.") else maps:
        if any(divides_badly(result) for result in map.value.results):
            raise InvalidIR(f"a divisor in a map must be positive, got {map}", op.location)


def _problem_with(type: ir.Type, max_rank: int) -> str | None:
    if isinstance(type, ir.ShapedType) and not is_tile_type(type):
        if not isinstance(type, ir.RankedTensorType) or type.encoding is not None:
            return "arrays must be ranked tensors without an encoding"
        if type.rank > max_rank:
            return SHAPE_RULE
    if dtype_of(type) is None:
        return "elements must be i1, i8, i16, i32, i64, index, f16, bf16, f32 or f64"
    return None


def _check_lowered(op: ir.Operation) -> None:
    if op.name == "func.call" and not is_check(op):
        raise cannot_inline(op)
    if is_check(op):
        types = [operand.type for operand in op.operands]
        named = all(
            key in op.attributes and isinstance(op.attributes[key], ir.StringAttr)
            for key in (ERROR, MESSAGE)
        )
        if types != [int_type(1), index_type(), index_type()] or len(op.results) or not named:
            raise InvalidIR(
                f"@{CHECK} takes (i1, index, index) and the strings {ERROR} and {MESSAGE}",
                op.location,
            )
    if op.name.startswith("linalg.") and op.name not in (
        "linalg.generic",
        "linalg.index",
        "linalg.yield",
    ):
        raise InvalidIR(
            f"{op.name} is not supported, as it has no form as a linalg.generic", op.location
        )
    _check_divisors(op)
    if any(isinstance(result.type, ir.ShapedType) for result in op.results):
        if any(outer.name in _ELEMENT_REGIONS for outer in ancestors(op.parent)):
            raise InvalidIR(
                f"{op.name} makes a tensor inside a body, which can only compute scalars",
                op.location,
            )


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
            is_named = isinstance(own[TIME], ir.StringAttr) and _TIME.fullmatch(own[TIME].value)
            if not is_named or element_of(value.type) != int_type(64):
                rule = 'must be on i64, and name a dtype such as "datetime64[s]"'
                raise InvalidIR(f"{TIME} {rule}, got {own[TIME]} on {value.type}", entry.location)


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
        if (op := defining_op(value)) and UNSIGNED in op.attributes:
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
