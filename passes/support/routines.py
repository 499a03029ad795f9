"""Reads the calls that are marked `linfuse.routine`, and finds the portable forms behind them."""

from mlir import ir

from linfuse.dialect.builder import attribute
from linfuse.dialect.ir.attributes import PORTABLE, ROUTINE
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import entry_of, functions, walk

DECLARED = "linfuse.routine"
"""With a number, the callee of each call from `drop-portable-forms` to `write-routines`."""


def is_routine(op: ir.Operation) -> bool:
    return bool(op.name == "func.call" and ROUTINE in op.attributes)


def routines_in(root: ir.Operation) -> list[ir.Operation]:
    return [op for op in walk(root, "func.call") if ROUTINE in op.attributes]


def hide_portable_forms(module: ir.Operation) -> None:
    """Makes `walk` skip all functions but the entry, as fusing them would be time wasted.

    Any that is not a portable form must have been inlined.
    """
    entry = entry_of(module)
    if forms := [function for function in functions(module) if function != entry]:
        for op in (module, *forms):
            op.attributes[PORTABLE] = attribute(True)


def show_portable_forms(module: ir.Operation) -> None:
    for op in (module, *functions(module)):
        if PORTABLE in op.attributes:
            del op.attributes[PORTABLE]


def mark_of(call: ir.Operation) -> dict[str, int | str]:
    """The `name`, the number of `inputs`, and the routine's own options."""
    mark = call.attributes[ROUTINE]
    entries = list(mark) if isinstance(mark, ir.DictAttr) else []
    found = {
        entry.name: entry.attr.value
        for entry in entries
        if isinstance(entry.attr, ir.IntegerAttr | ir.StringAttr)
    }
    has_keys = isinstance(found.get("name"), str) and isinstance(found.get("inputs"), int)
    if len(found) != len(entries) or not has_keys:
        rule = "a dictionary of integers and strings, with a name and the number of inputs"
        raise InvalidIR(f"{ROUTINE} must be {rule}, got {mark}", call.location)
    return found


def arrays_of(call: ir.Operation) -> tuple[list[ir.Value], list[ir.Value]]:
    """The inputs, and the outputs. On buffers, a call has no results and no other operands."""
    count, operands = int(mark_of(call)["inputs"]), list(call.operands)
    return operands[:count], operands[count:][: len(call.results) or None]


def fits_its_mark(call: ir.Operation) -> bool:
    """Whether it has the inputs, and a tensor of each result's type. The routine checks the rest.

    A tool that does not know the mark may have dropped an operand, or made buffers of them.
    """
    count, (inputs, outputs) = mark_of(call)["inputs"], arrays_of(call)
    types = [result.type for result in call.results]
    are_tensors = all(isinstance(x.type, ir.RankedTensorType) for x in inputs + outputs)
    return are_tensors and count == len(inputs) and [x.type for x in outputs] == types != []
