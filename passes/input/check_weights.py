"""`check-weights`: checks each `dense_resource`, and hides large constants from folding.

MLIR folds `dense<...>` element by element, into a new constant that its context keeps for ever.
It never looks into a resource. So large constants become resources, and small ones, which may be
sizes that a pass has to know, become plain:

    arith.constant dense<"0x..."> : tensor<512x512xf32>   ->   arith.constant dense_resource<weight>
    arith.constant dense_resource<n> : tensor<2xi64>      ->   arith.constant dense<[4, 8]>
"""

import math
from typing import Any

from mlir import ir
from numpy.typing import NDArray

from linfuse.dialect.ir.shaped import counts_from_zero
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import register
from linfuse.passes.rewriting import attributes_of, symbol_name, users, walk
from linfuse.passes.support.elements import (
    array_of,
    as_dense,
    as_resource,
    is_resource,
    stored_dtype,
)

MAX_PLAIN_BYTES = 1 << 16
"""A traced function has no larger constant."""

HOLDERS = {
    "arith.constant": "value",
    "memref.global": "initial_value",
    "ml_program.global": "value",
    "tosa.const": "values",
}
"""The operations that hold weights, each with the attribute that does."""


@register
def check_weights(module: ir.Operation) -> None:
    checked: dict[ir.Attribute, ir.Attribute] = {}
    for op in walk(module, *HOLDERS):
        if (elements := elements_of(op)) is None:
            continue
        if not is_resource(elements) and size_of(elements) <= MAX_PLAIN_BYTES:
            continue
        try:
            if elements not in checked:
                checked[elements] = _checked(elements, op.location)
            op.attributes[HOLDERS[op.name]] = checked[elements]
        except InvalidIR:
            if not _is_unused(op, module):
                raise
            op.erase()


def elements_of(op: ir.Operation) -> ir.Attribute | None:
    """What one of HOLDERS holds, if that is an array of a supported type and no splat."""
    key = HOLDERS[op.name]
    elements = op.attributes[key] if key in op.attributes else None
    if elements is None or stored_dtype(elements) is None or getattr(elements, "is_splat", False):
        return None
    return elements


def size_of(elements: ir.Attribute) -> int:
    """In bytes."""
    dtype = stored_dtype(elements)
    return 0 if dtype is None else int(math.prod(elements.type.shape)) * dtype.itemsize


def shows_structure(array: NDArray[Any]) -> bool:
    """A pass that sees `np.arange` in a comparison makes a one-hot of it."""
    return array.size < 2 or counts_from_zero(array)


def _is_unused(op: ir.Operation, module: ir.Operation) -> bool:
    if len(op.results):
        return not users(op.result)
    values = (value for other in walk(module) for value in attributes_of(other).values())
    names = (value.value for value in values if isinstance(value, ir.FlatSymbolRefAttr))
    return symbol_name(op) not in names


def _checked(elements: ir.Attribute, location: ir.Location) -> ir.Attribute:
    array = array_of(elements, location)
    # `check-input` gives a constant of `ui8` another type, which only a plain one can get.
    has_sign = not getattr(elements.type.element_type, "is_signless", True)
    is_tensor = isinstance(elements.type, ir.RankedTensorType)
    if array.nbytes <= MAX_PLAIN_BYTES or has_sign or not is_tensor or shows_structure(array):
        return as_dense(array, elements.type)
    return elements if is_resource(elements) else as_resource(array, elements.type)
