"""TOSA and the shape dialect, which upstream's own conversions lower."""

from mlir import ir

from linfuse.passes.errors import InvalidIR
from linfuse.passes.input.accepted import refusal
from linfuse.passes.rewriting import users, walk
from linfuse.passes.support.origins import note_origin

from .control_flow import inline_body, structure
from .passes import rehearse, run_on_input

_PASSES = {
    "tosa.": (
        "func.func(tosa-to-scf,tosa-optional-decompositions,tosa-make-broadcastable)",
        "func.func(tosa-to-linalg-named,tosa-to-linalg)",
        "func.func(tosa-to-arith{include-apply-rescale},tosa-to-tensor)",
    ),
    "shape.": (
        "func.func(shape-to-shape-lowering)",
        "convert-shape-to-std",
        "convert-shape-constraints",
    ),
}
PREFIXES = tuple(_PASSES)
_OWN_TYPES = ("!shape.shape", "!shape.size", "!shape.value_shape")


def lower_dialects(module: ir.Operation, ops: list[ir.Operation]) -> bool:
    """Whether there was anything to lower among `ops`."""
    found = [op for op in ops if op.name.startswith(PREFIXES)]
    if not found:
        return False
    for op in found:
        note_origin(op)
        for type in (str(result.type) for result in op.results if str(result.type) in _OWN_TYPES):
            rule = f"is not supported with the type {type}; use index and tensors of index"
            raise InvalidIR(f"{op.name} {rule}", op.location)
    needed = [prefix for prefix in _PASSES if any(op.name.startswith(prefix) for op in found)]
    passes = [name for prefix in needed for name in _PASSES[prefix]]
    rehearse(module, found, *passes)
    run_on_input(module, *passes)
    for op in reversed(walk(module, "shape.assuming")):  # Its constraints are assertions by now.
        inline_body(op)
    for op in reversed([op for op in walk(module) if op.name.startswith(PREFIXES)]):
        if not len(op.results) or any(map(users, op.results)) or "cstr" in op.name:
            raise refusal(op)
        op.erase()
    structure(module)
    return True
