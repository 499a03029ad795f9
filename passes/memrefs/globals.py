"""Makes each `memref.global` a constant, as a function keeps nothing between calls.

%m = memref.get_global @table     ->     %t = arith.constant dense<...>
                                         %m = bufferization.to_buffer %t {linfuse.global = @table}
"""

from mlir import ir

from linfuse.dialect.builder import create
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import attributes_of, before, replace, symbol_name, users, walk
from linfuse.passes.support.origins import note_origin

GLOBAL = "linfuse.global"
"""On a `bufferization.to_buffer`: the global that it stands for, which must not be written."""


def inline_globals(module: ir.Operation) -> None:
    globals = {symbol_name(op): op for op in walk(module, "memref.global")}
    for op in walk(module, "memref.get_global"):
        name = op.attributes["name"]
        if not users(op.result):
            op.erase()
            continue
        value = attributes_of(globals[name.value]).get("initial_value")
        if value is None or isinstance(value, ir.UnitAttr):
            raise InvalidIR(
                f"the memref.global {name} has no initial value; pass it as an argument",
                op.location,
            )
        note_origin(op)
        with before(op):
            tensor = create("arith.constant", [], [value.type], value=value).result
            buffer = create("bufferization.to_buffer", [tensor], [op.result.type], **{GLOBAL: name})
        replace(op, buffer.results)
    for op in globals.values():
        op.erase()
