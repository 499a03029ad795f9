"""`write-routines`: replaces each call that names a routine by that routine's loops.

    call @linfuse.routine0(%x, %y)                  scf.parallel (%task) {
      {linfuse.routine = {name = "sort"}}     ->      call @linfuse.sort_i32(...)
                                                    }

The routines are the modules of `routines/`. They come in vectors and tasks, so no pass before this
one has anything to do for them.
"""

import importlib
import pkgutil

from mlir import ir

from linfuse.dialect.ir.attributes import ROUTINE
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import register, upstream
from linfuse.passes.rewriting import before
from linfuse.passes.support.routines import mark_of, routines_in

from . import routines


@register
def write_routines(module: ir.Operation) -> None:
    if not (calls := routines_in(module)):
        return
    from .routines.tools.calls import Call

    names = [found.name for found in pkgutil.iter_modules(routines.__path__) if not found.ispkg]
    for op in calls:
        if (name := mark_of(op)["name"]) not in names:
            rule = f"the name in {ROUTINE} must be one of {', '.join(names)}, got {name!r}"
            raise InvalidIR(rule, op.location)
        with before(op):
            importlib.import_module(f"{routines.__name__}.{name}").write(Call(op, module))
        op.erase()
    upstream(module, "cse")
