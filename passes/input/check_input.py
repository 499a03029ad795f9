"""`check-input`: brings a module to one function of generics, or says what it cannot compile.

Calls are inlined, and what is not used is dropped. Operations that the later passes do not know
are decomposed (`decompositions/`), named linalg operations and arithmetic on tensors become
generics, and the entry's scalar arguments and results become 0-d tensors:

    func.func @main(%s: f32)     ->     func.func @main(%t: tensor<f32>) {
                                          %s = tensor.extract %t[]
"""

from mlir import ir

from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import register
from linfuse.passes.rewriting import body_of, functions, operations, walk
from linfuse.passes.support.routines import hide_portable_forms, show_portable_forms

from .accepted import check_as_written, check_decomposed, is_core, refusal
from .decompositions import can_decompose, decompose
from .decompositions.dialects import lower_dialects
from .decompositions.signs import drop_signs
from .entry import settle_signature
from .inlining import checked_entry, inline_calls


@register
def check_input(module: ir.Operation) -> None:
    show_portable_forms(module)
    entry = checked_entry(module)
    inline_calls(module, entry)
    ops = _all_operations(module)
    for op in ops:  # An unknown operation keeps a call from being inlined.
        if not (is_core(op) or can_decompose(op)):
            raise refusal(op)
    if lower_dialects(module, ops):
        ops = _all_operations(module)
    drop_signs(entry, ops)
    for op in ops:
        check_as_written(op)
    decompose(module, ops)
    for op in _all_operations(module):
        check_decomposed(op)
    _keep_only_functions(module)
    settle_signature(entry)
    hide_portable_forms(module)


def _all_operations(module: ir.Operation) -> list[ir.Operation]:
    return [op for function in functions(module) for op in walk(function)]


def _keep_only_functions(module: ir.Operation) -> None:
    """The globals have become constants, and nothing can call into a nested module."""
    for op in operations(body_of(module)):
        if op.name == "builtin.module" or op.name.endswith(".global"):
            op.erase()
        elif op.name != "func.func":
            raise InvalidIR(f"{op.name} is not supported outside a function", op.location)
