"""Which operations, types and attributes `check-input` accepts."""

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, element_of, index_type, int_type
from linfuse.dialect.ir.attributes import (
    AUXILIARY,
    CHECK,
    COMPRESSES,
    ERROR,
    IN_BOUNDS,
    MAX_SIZE,
    MESSAGE,
    PACKS,
    RUNS,
    SCAN,
    SCATTER,
    SCHEDULE,
    SCHEDULE_CHECKSUM,
    SIGNED,
    SORTED,
    START,
    UNSIGNED,
)
from linfuse.dialect.ir.dtypes import dtype_of
from linfuse.dialect.ir.shaped import MAX_INNER_RANK, MAX_RANK
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import ancestors, functions, is_check, symbol_name
from linfuse.passes.support.elements import is_resource
from linfuse.passes.support.origins import written_name
from linfuse.passes.support.routines import is_routine
from linfuse.passes.support.schedules import read_schedule

from .known_aborts import divides_badly
from .module_limits import cannot_inline
from .text_limits import SHAPE_RULE
from .tiles import check_vector, is_tile_operation, is_tile_type

_OPERATIONS = {
    "cf": "assert",
    "func": "call func return",
    "linalg": "generic index yield",
    "scf": "condition for if while yield",
    "tensor": "cast collapse_shape concat dim empty expand_shape extract extract_slice "
    "from_elements generate insert insert_slice pad rank splat yield",
}
_CORE = {f"{dialect}.{name}" for dialect, names in _OPERATIONS.items() for name in names.split()}
_UNSUPPORTED = ("arith.scaling_extf", "arith.scaling_truncf")
_FLAGS = (AUXILIARY, COMPRESSES, IN_BOUNDS, PACKS, RUNS, SCAN, SIGNED, SORTED, UNSIGNED)
_LITERALS = ir.IntegerAttr | ir.BoolAttr | ir.FloatAttr | ir.DenseElementsAttr
_ELEMENT_REGIONS = ("linalg.generic", "tensor.generate", "tensor.pad")


def is_core(op: ir.Operation) -> bool:
    """Whether the later passes know operations of this kind."""
    if op.name.startswith(("arith.", "math.")):
        return op.name not in _UNSUPPORTED
    return op.name in _CORE or is_tile_operation(op)


def refusal(op: ir.Operation) -> InvalidIR:
    advice = "write linalg on tensors, with arith, math, scf and tensor"
    if (name := written_name(op)) != op.name:
        advice = f"MLIR lowers it to {op.name}"
    return InvalidIR(f"{name} is not supported; {advice}", op.location)


def check_as_written(op: ir.Operation) -> None:
    """Refuses what would be lost, or would abort MLIR, while `op` is decomposed."""
    if "roundingmode" in op.attributes and op.attributes["roundingmode"].value != 0:
        rule = "a rounding mode is not supported; floats round to nearest"
        raise InvalidIR(f"{op.name}: {rule}", op.location)
    _check_attributes(op)
    _check_static_sizes(op)
    is_inner = op.name not in ("func.func", "func.return")
    arguments = [a for region in op.regions for block in region for a in block.arguments]
    returned = op.operands if op.name == "func.return" else ()
    for value in (*returned, *op.results, *arguments):
        if is_tile_type(value.type):
            check_vector(value.type, op)
        if problem := _problem_with(value.type, MAX_INNER_RANK if is_inner else MAX_RANK):
            rule = f"the type {value.type} is not supported: {problem}"
            raise InvalidIR(f"{written_name(op)}: {rule}", op.location)


def check_decomposed(op: ir.Operation) -> None:
    if not is_core(op):
        raise refusal(op)
    if op.name == "func.call":
        _check_call(op)
    literal = op.attributes["value"] if op.name == "arith.constant" else None
    if literal is not None and not isinstance(literal, _LITERALS) and not is_resource(literal):
        raise InvalidIR("a constant must be a number, or written as dense<...>", op.location)
    if op.name == "math.ipowi" and isinstance(element_of(op.result.type), ir.IndexType):
        raise InvalidIR("math.ipowi is not supported for index; cast to i64", op.location)
    if op.name == "linalg.generic":
        check_divisors(op, *op.attributes["indexing_maps"])
    if any(isinstance(result.type, ir.ShapedType) for result in op.results):
        if any(outer.name in _ELEMENT_REGIONS for outer in ancestors(op.parent)):
            rule = "makes a tensor inside a body, which can only compute scalars"
            raise InvalidIR(f"{written_name(op)} {rule}", op.location)


def check_divisors(op: ir.Operation, *maps: ir.Attribute) -> None:
    for map in maps:
        if any(divides_badly(result) for result in map.value.results):
            raise InvalidIR(f"a divisor in a map must be positive, got {map}", op.location)


def _check_call(op: ir.Operation) -> None:
    if is_routine(op):
        module = list(ancestors(op))[-1]
        if op.attributes["callee"].value in map(symbol_name, functions(module)):
            return
    if not is_check(op):
        raise cannot_inline(op)
    types = [operand.type for operand in op.operands]
    named = all(
        key in op.attributes and isinstance(op.attributes[key], ir.StringAttr)
        for key in (ERROR, MESSAGE)
    )
    if types != [int_type(1), index_type(), index_type()] or len(op.results) or not named:
        raise InvalidIR(
            f"@{CHECK} takes (i1, index, index) and the strings {ERROR} and {MESSAGE}", op.location
        )


def _check_attributes(op: ir.Operation) -> None:
    """A flag counts by being there, so `linfuse.in_bounds = false` would turn checks off."""
    of_values = (op.attributes[key] for key in ("arg_attrs", "res_attrs") if key in op.attributes)
    for attributes in (op.attributes, *(attributes for group in of_values for attributes in group)):
        for flag in _FLAGS:
            if flag in attributes and str(attributes[flag]) not in ("unit", "true"):
                raise InvalidIR(f"{flag} takes no value, got {attributes[flag]}", op.location)
    if SCATTER in op.attributes and str(axes := op.attributes[SCATTER]) not in ("unit", "true"):
        items = axes if isinstance(axes, ir.ArrayAttr) else []
        if not len(items) or not all(isinstance(axis, ir.IntegerAttr) for axis in items):
            raise InvalidIR(f"{SCATTER} takes no value, or a list of axes; got {axes}", op.location)
    if START in op.attributes:
        raise InvalidIR(f"{START} is for linfuse's own passes; fill the output", op.location)
    if SCHEDULE_CHECKSUM in op.attributes:
        raise InvalidIR(
            f"{SCHEDULE_CHECKSUM} is for linfuse's own passes; leave it out", op.location
        )
    if SCHEDULE in op.attributes:
        read_schedule(op)
    if MAX_SIZE in op.attributes:
        number = op.attributes[MAX_SIZE]
        if not isinstance(number, ir.IntegerAttr) or number.value < 0:
            raise InvalidIR(f"{MAX_SIZE} must be an integer from 0, got {number}", op.location)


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


def _problem_with(type: ir.Type, max_rank: int) -> str | None:
    if isinstance(type, ir.ShapedType) and not is_tile_type(type):
        if not isinstance(type, ir.RankedTensorType) or type.encoding is not None:
            return "arrays must be ranked tensors without an encoding"
        if type.rank > max_rank:
            return SHAPE_RULE
    if dtype_of(type) is None:
        return "elements must be i1, i8, i16, i32, i64, index, f16, bf16, f32 or f64"
    return None
