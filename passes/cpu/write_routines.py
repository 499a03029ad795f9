"""`write-routines`: replaces each call that names a routine by that routine's loops.

    call @linfuse.routine0(%x, %y)                  scf.parallel (%task) {
      {linfuse.routine = {name = "sort"}}     ->      call @linfuse.sort_i32(...)
                                                    }

The routines are the modules of `routines/`. They come in vectors and tasks, so no pass before this
one has anything to do for them. Calls with the same options and types share one copy of the code.
"""

import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Hashable

from mlir import ir

from linfuse.dialect.builder import create, private_function
from linfuse.dialect.ir.attributes import ROUTINE
from linfuse.dialect.ir.locations import any_of
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import register, upstream
from linfuse.passes.rewriting import attributes_of, before, body_of, operations, symbol_name
from linfuse.passes.support.routines import DECLARED, mark_of, routines_in

from . import routines
from .parallelize import LAUNCHES


@register
def write_routines(module: ir.Operation) -> None:
    declared = (op for op in operations(body_of(module)) if op.name == "func.func")
    if not any(symbol_name(op).startswith(DECLARED) for op in declared):
        return
    alike = defaultdict[Hashable, list[ir.Operation]](list)
    for op in routines_in(module):
        alike[op.attributes[ROUTINE], *(value.type for value in op.operands)].append(op)
    for number, calls in enumerate(alike.values()):
        _write(calls[0] if len(calls) == 1 else _shared(calls, number, module), module)
    upstream(module, "cse", "symbol-dce")


def _write(op: ir.Operation, module: ir.Operation) -> None:
    from .routines.tools.calls import Call

    names = [found.name for found in pkgutil.iter_modules(routines.__path__) if not found.ispkg]
    if (name := mark_of(op)["name"]) not in names:
        rule = f"the name in {ROUTINE} must be one of {', '.join(names)}, got {name!r}"
        raise InvalidIR(rule, op.location)
    with before(op):
        importlib.import_module(f"{routines.__name__}.{name}").write(Call(op, module))
    op.erase()


def _shared(calls: list[ir.Operation], number: int, module: ir.Operation) -> ir.Operation:
    """Lets all `calls` go through one new function, and gives the routine's call in that."""
    first, types = calls[0], [value.type for value in calls[0].operands]
    symbol = f"linfuse.{mark_of(first)['name']}.{number}"
    with ir.InsertionPoint(body_of(module)), any_of(op.location for op in calls):
        function = private_function(symbol, types, (), **{LAUNCHES: True})
        block = function.regions[0].blocks.append(*types)
        with ir.InsertionPoint(block):
            inner = create("func.call", list(block.arguments), **attributes_of(first))
            create("func.return")
    for op in calls:
        op.attributes["callee"] = ir.FlatSymbolRefAttr.get(symbol)
        del op.attributes[ROUTINE]
    return inner
