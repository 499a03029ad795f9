"""Takes the weights out of a module, as further arguments of its entry.

The code, and so its key in the disk cache, is then the same whatever their values:

    func.func @main(%x) {                             func.func @main(%x, %t) {
      %w = arith.constant dense_resource<w>      ->     linalg.matmul ins(%x, %t)
      %t = linalg.transpose ins(%w)
      linalg.matmul ins(%x, %t)
"""

from collections import defaultdict

import numpy as np
from mlir import ir

from linfuse.dialect.builder import attribute
from linfuse.dialect.ir.attributes import UPDATES
from linfuse.passes.input.check_weights import HOLDERS, elements_of, shows_structure, size_of
from linfuse.passes.input.inlining import checked_entry, inline_calls
from linfuse.passes.memrefs.globals import inline_globals
from linfuse.passes.registry import upstream
from linfuse.passes.rewriting import body_of, retype, symbol_name, users, value_attributes, walk
from linfuse.passes.support.elements import array_of, is_resource
from linfuse.runtime.inputs.arrays import Array

MAX_BYTES_IN_CODE = 1 << 12
"""A table up to this size stays a constant, which LLVM may fold, unless it is a float resource."""

_LOADS = ("ml_program.global_load", "ml_program.global_load_const")


def take_weights(module: ir.Operation) -> list[Array]:
    """The arrays for the new arguments. They share no memory with the module."""
    if not any(_is_weight(elements_of(op)) for op in walk(module, *HOLDERS)):
        return []
    entry = checked_entry(module)
    if _updates_no_argument(entry):  # `check-input` refuses that, unless it finds a weight there.
        return []
    # A schedule must find the functions and the transposes that it was written for.
    has_schedule = any(op.name.startswith("transform.") for op in walk(module))
    if not has_schedule:
        inline_calls(module, entry)
        inline_globals(module)
    elif any(
        op.attributes["callee"].value == symbol_name(entry) for op in walk(module, "func.call")
    ):
        return []
    block, arrays = body_of(entry), []
    given = value_attributes(entry, "arg_attrs", len(block.arguments))

    def pass_in(array: Array, ops: list[ir.Operation]) -> None:
        argument = block.add_argument(ops[0].result.type, ops[0].location)
        arrays.append(np.ascontiguousarray(array))
        arrays[-1].flags.writeable = False
        for op in ops:
            op.result.replace_all_uses_with(argument)
            op.erase()

    for elements, constants in _weights_in(entry, module).items():
        if not _are_used(constants):
            continue
        if shows_structure(array := array_of(elements, constants[0].location)):
            continue
        for (permutation, _), ops in ({} if has_schedule else _transposes_of(constants)).items():
            pass_in(array.transpose(permutation), ops)
        if _are_used(constants):
            pass_in(array, constants)
    retype(entry, entry.attributes["function_type"].value.results)
    if "arg_attrs" in entry.attributes:
        entry.attributes["arg_attrs"] = attribute(given + [{}] * len(arrays))
    if not has_schedule and walk(module, "ml_program.global"):
        upstream(module, "symbol-dce")
    return arrays


def _updates_no_argument(entry: ir.Operation) -> bool:
    type = entry.attributes["function_type"].value
    results = value_attributes(entry, "res_attrs", len(type.results))
    numbers = [getattr(own[UPDATES], "value", None) for own in results if UPDATES in own]
    return any(number not in range(len(type.inputs)) for number in numbers)


def _is_weight(elements: ir.Attribute | None) -> bool:
    if elements is None or not isinstance(elements.type, ir.RankedTensorType):
        return False
    is_parameter = is_resource(elements) and isinstance(elements.type.element_type, ir.FloatType)
    return is_parameter or size_of(elements) > MAX_BYTES_IN_CODE


def _weights_in(
    entry: ir.Operation, module: ir.Operation
) -> dict[ir.Attribute, list[ir.Operation]]:
    """Each weight, with the operations that give it. `check-input` refuses a store to a global."""
    globals = {symbol_name(op): elements_of(op) for op in walk(module, "ml_program.global")}
    found = defaultdict(list)
    for op in walk(entry, "arith.constant", "tosa.const", *_LOADS):
        is_load = op.name in _LOADS
        elements = globals.get(op.attributes["global"].value) if is_load else elements_of(op)
        if elements is not None and _is_weight(elements) and elements.type == op.result.type:
            found[elements].append(op)
    return found


def _are_used(constants: list[ir.Operation]) -> bool:
    """If they are not, this erases them."""
    if any(users(op.result) for op in constants):
        return True
    for op in constants:
        op.erase()
    return False


def _transposes_of(
    constants: list[ir.Operation],
) -> dict[tuple[tuple[int, ...], ir.Type], list[ir.Operation]]:
    """PyTorch transposes a weight before each product. That need be done only once."""
    found = defaultdict(list)
    for constant in constants:
        for op in dict.fromkeys(users(constant.result)):
            if op.name == "linalg.transpose" and op.operands[0] == constant.result:
                type = op.operands[1].type
                if len(op.results) == 1 and type.has_static_shape:
                    found[tuple(op.attributes["permutation"]), type].append(op)
    return found
