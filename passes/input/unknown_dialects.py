"""Refuses the operations and types of dialects that MLIR does not come with, by their names.

Their attributes, such as `#stream.affinity<...>`, are hints for other compilers, and are dropped.
"""

import re
from typing import Any

from mlir import ir

from linfuse.dialect.builder import attribute
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import attributes_of, walk

from .module_limits import parts_of
from .text_limits import line_at

RECIPES = "as docs/compiler/producers.md shows"

_ADVICE = {
    (
        "stablehlo",
        "mhlo",
        "chlo",
        "vhlo",
        "sdy",
    ): f"convert the program from StableHLO to linalg first, {RECIPES}",
    ("torch", "torch_c", "onnx"): f"lower the program to linalg on tensors first, {RECIPES}",
    ("tm_tensor", "iree_linalg_ext"): (
        "compute it outside the program and pass its result as an argument, "
        "or write it with linalg.generic and scf"
    ),
    ("util", "flow", "hal", "stream", "iree_tensor_ext", "iree_encoding"): (
        "it is IREE's own, so take the program before IREE's passes add it, as func and linalg"
    ),
}
_IN_CUSTOM_FORM = re.compile(r"Dialect `.*' not found for custom op '([^']*)'")
_AT_START_OF_LINE = re.compile(
    r'^[ \t]*+(?:%[^=\n]*+=[ \t]*+)?"?([a-z_][a-z_0-9]*+\.[\w.]++)(?!"?[ \t]*+[=:,}])', re.MULTILINE
)


def refusal(name: str, location: ir.Location | int | None = None) -> InvalidIR:
    """For an operation or a type of this name."""
    dialect = name.removeprefix("!").partition(".")[0]
    advice = next(
        (advice for dialects, advice in _ADVICE.items() if dialect in dialects),
        f"linfuse does not know the dialect {dialect}, so lower it to linalg on tensors first",
    )
    return InvalidIR(f"{name} is not supported; {advice}", location)


def reworded(error: InvalidIR) -> InvalidIR:
    """MLIR's advice is for those who build a compiler. Its parser cannot read a custom form."""
    if "-allow-unregistered-dialect" in error.message:
        name = error.message.partition(" : ")[0]
        return InvalidIR(f"{name} is of an unknown dialect, and not supported here")
    if not error.line and "must be signless" in error.message:  # Its body has no location.
        rule = "a named linalg operation computes on signless integers, so use tensor.bitcast first"
        return InvalidIR(f"{rule}: {error.message}")
    found = _IN_CUSTOM_FORM.match(error.message)
    return refusal(found[1], error.line) if found else error


def is_known(name: str, context: ir.Context) -> bool:
    """Whether MLIR has the dialect of the operation `name`."""
    try:
        context.get_dialect_descriptor(name.partition(".")[0])
    except ValueError:
        return False
    return True


def refuse_in_text(text: str) -> None:
    """Refuses the first operation that starts a line, for text that must not be parsed."""
    for found in _AT_START_OF_LINE.finditer(text):
        if not is_known(found[1], ir.Context.current):
            raise refusal(found[1], line_at(text, found.start()))


def refuse_operations(module: ir.Operation) -> None:
    ops = walk(module)
    unknown = {name for name in {op.name for op in ops} if not is_known(name, module.context)}
    for op in (op for op in ops if op.name in unknown):
        raise refusal(op.name, op.location)


def remove_unknown(module: ir.Operation) -> bool:
    """Leaves a module that parses without `allow_unregistered_dialects`. True if it changed."""
    refuse_operations(module)
    found: dict[Any, bool] = {}
    changed = False
    for op in walk(module):
        if "function_type" in op.attributes:
            type = getattr(op.attributes["function_type"], "value", None)
            for part in (*getattr(type, "inputs", ()), *getattr(type, "results", ())):
                if isinstance(part, ir.OpaqueType):
                    raise refusal(f"{part!s:.200}", op.location)
        changed |= _drop_attributes(op, found)
        arguments = (a for region in op.regions for block in region for a in block.arguments)
        for value in (*op.results, *arguments):
            if _is_unknown(value.type, found):
                rule = "convert it to a plain tensor or number first"
                raise InvalidIR(f"the type {value.type} is not supported; {rule}", op.location)
    return changed


def _is_unknown(whole: Any, found: dict[Any, bool]) -> bool:
    if whole not in found:
        space = getattr(whole, "memory_space", None)
        parts = [*parts_of(whole), *([] if space is None else [space])]
        is_opaque = isinstance(whole, ir.OpaqueAttr | ir.OpaqueType)
        found[whole] = is_opaque or any(_is_unknown(part, found) for part in parts)
    return found[whole]


def _drop_attributes(op: ir.Operation, found: dict[Any, bool]) -> bool:
    unknown = {key: value for key, value in attributes_of(op).items() if _is_unknown(value, found)}
    for key, value in unknown.items():
        if key in ("arg_attrs", "res_attrs"):
            op.attributes[key] = attribute(
                [{x.name: x.attr for x in own if not _is_unknown(x.attr, found)} for own in value]
            )
        elif key in ("value", "initial_value", "function_type") or key.startswith("linfuse."):
            rule = "write it with MLIR's builtin attributes and types"
            raise InvalidIR(f"{key} = {value!s:.200} is not supported; {rule}", op.location)
        else:
            del op.attributes[key]
    return bool(unknown)
