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
from linfuse.passes.input.check_weights import elements_of, shows_structure, size_of
from linfuse.passes.input.inlining import checked_entry, inline_calls
from linfuse.passes.rewriting import body_of, functions, retype, users, value_attributes, walk
from linfuse.passes.support.elements import array_of, is_resource
from linfuse.runtime.inputs.arrays import Array

MAX_BYTES_IN_CODE = 1 << 12
"""A table up to this size stays a constant, which LLVM may fold, unless it is a model's parameter."""


def take_weights(module: ir.Operation) -> list[Array]:
    """The arrays for the new arguments. They share no memory with the module."""
    if not _weights_in(module):
        return []
    entry = checked_entry(module)
    if len(functions(module)) > 1:
        inline_calls(module, entry)
    block, arrays = body_of(entry), []
    given = value_attributes(entry, "arg_attrs", len(block.arguments))
    may_fold = not walk(module, "transform.named_sequence")  # A schedule may look for a transpose.

    def pass_in(array: Array, ops: list[ir.Operation]) -> None:
        argument = block.add_argument(ops[0].result.type, ops[0].location)
        arrays.append(np.ascontiguousarray(array))
        arrays[-1].flags.writeable = False
        for op in ops:
            op.result.replace_all_uses_with(argument)
            op.erase()

    for elements, constants in _weights_in(entry).items():
        if not _are_used(constants):
            continue
        if shows_structure(array := array_of(elements, constants[0].location)):
            continue
        for (permutation, _), ops in (_transposes_of(constants) if may_fold else {}).items():
            pass_in(array.transpose(permutation), ops)
        if _are_used(constants):
            pass_in(array, constants)
    retype(entry, entry.attributes["function_type"].value.results)
    if "arg_attrs" in entry.attributes:
        entry.attributes["arg_attrs"] = attribute(given + [{}] * len(arrays))
    return arrays


def _weights_in(root: ir.Operation) -> dict[ir.Attribute, list[ir.Operation]]:
    """Each weight, with the constants that have it."""
    found = defaultdict(list)
    for op in walk(root, "arith.constant"):
        elements = elements_of(op)
        if elements is not None and isinstance(op.result.type, ir.RankedTensorType):
            is_float = isinstance(elements.type.element_type, ir.FloatType)
            if size_of(elements) > MAX_BYTES_IN_CODE or (is_resource(elements) and is_float):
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
