"""Softmax and Winograd's transforms, which upstream decomposes only from a transform schedule."""

from pathlib import Path

from mlir import ir

from linfuse.dialect.builder import element_of
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import before, body_of, walk

from .passes import rehearse, run_on_input
from .tensors import as_declared

NAMES = (
    "linalg.softmax",
    *(f"linalg.winograd_{part}_transform" for part in ("filter", "input", "output")),
)

_SCHEDULE = Path(__file__).with_name("aggregates.mlir")
_INTERPRETER = "transform-interpreter{entry-point=linfuse.decompose}"


def decompose_aggregates(module: ir.Operation) -> None:
    for op in walk(module, *NAMES):
        _check(op)
        if op.name == "linalg.softmax":  # Upstream gives its result the type of the input.
            with before(op):
                op.operands[0] = as_declared(op.operands[0], op)[0]
    schedule = ir.Module.parse(_SCHEDULE.read_text())
    library = schedule.operation.clone(ir.InsertionPoint(body_of(module)))
    try:
        if winograds := walk(module, *NAMES[1:]):
            rehearse(module, winograds, _INTERPRETER)
        run_on_input(module, _INTERPRETER, "lower-affine")
    finally:
        library.erase()


def _check(op: ir.Operation) -> None:
    """Upstream's decompositions take these for granted, and abort."""
    types = [value.type for value in (*op.operands, *op.results)]
    if len(set(map(element_of, types))) > 1 or not isinstance(element_of(types[0]), ir.FloatType):
        rule = "one type of floats"
    elif op.name != "linalg.softmax" and not all(type.has_static_shape for type in types):
        rule = "static sizes"
    else:
        return
    given = ", ".join(map(str, types[: len(op.operands)]))
    raise InvalidIR(f"{op.name} is supported for {rule}, got {given}", op.location)
