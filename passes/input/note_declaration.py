"""`note-declaration`: notes what later passes change of the entry: its name, and its scalars.

    func.func @scale(%x: tensor<?xf32>,    ->    module attributes {linfuse.declared = {
                     %by: f32)                     name = "scale", scalar_arguments = [1],
                                                   scalar_results = []}}

`make-standalone` gives its entry that form again. A `main` on tensors needs no note.
"""

from contextlib import suppress
from typing import Any

from mlir import ir

from linfuse.dialect.builder import attribute
from linfuse.dialect.ir.attributes import UPDATES
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import register
from linfuse.passes.rewriting import entry_of, functions, symbol_name, value_attributes, walk

from .module_limits import check_names

DECLARED = "linfuse.declared"

_PLAIN = {"name": "main", "scalar_arguments": [], "scalar_results": []}
_OTHERS = "other_interfaces"
"""The other functions that only a C interface could reach, which they cannot have."""


@register
def note_declaration(module: ir.Operation) -> None:
    if DECLARED in module.attributes:  # The module has been through this stage before.
        return
    with suppress(InvalidIR):  # `check-input` says what is wrong.
        for function in functions(module):
            check_names(function)
        entry = entry_of(module)
        type = entry.attributes["function_type"].value
        results = zip(
            type.results, value_attributes(entry, "res_attrs", len(type.results)), strict=True
        )
        declared = {
            "name": symbol_name(entry),
            "scalar_arguments": _scalars(type.inputs),
            "scalar_results": _scalars([each for each, own in results if UPDATES not in own]),
        }
        exposed = [f for f in functions(module) if "llvm.emit_c_interface" in f.attributes]
        called = {op.attributes["callee"].value for op in walk(module, "func.call") if exposed}
        if others := sorted(set(map(symbol_name, exposed)) - called - {symbol_name(entry)}):
            declared[_OTHERS] = others
        if declared != _PLAIN:
            module.attributes[DECLARED] = attribute(declared)


def _scalars(types: list[ir.Type]) -> list[int]:
    return [number for number, type in enumerate(types) if not isinstance(type, ir.ShapedType)]


def declaration_of(module: ir.Operation) -> dict[str, Any]:
    if DECLARED not in module.attributes:
        return _PLAIN | {_OTHERS: []}
    noted = module.attributes[DECLARED]
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        scalars = {key: [k.value for k in noted[key]] for key in _PLAIN if key != "name"}
        others = [name.value for name in noted[_OTHERS]] if _OTHERS in noted else []
        return {"name": ir.StringAttr(noted["name"]).value, _OTHERS: others, **scalars}
    raise InvalidIR(f"{DECLARED} is for linfuse's own passes; leave it out", module.location)
