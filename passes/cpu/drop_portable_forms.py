"""`drop-portable-forms`: leaves only the calls of the forms that a CPU has routines for.

    %y = call @linfuse.sort1(%x, %empty, %n)          %y = call @linfuse.routine0(%x, %empty)
    func.func private @linfuse.sort1 { ... }    ->    func.func private @linfuse.routine0

`bufferize` gives such a call contiguous buffers, and `write-routines` replaces it.
"""

from mlir import ir

from linfuse.dialect.builder import call
from linfuse.dialect.ir.attributes import ROUTINE
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import before, entry_of, functions, replace
from linfuse.passes.support.routines import DECLARED, arrays_of, routines_in, show_portable_forms


@register
def drop_portable_forms(module: ir.Operation) -> None:
    show_portable_forms(module)
    if len(defined := functions(module)) == 1:
        return
    entry = entry_of(module)
    for number, op in enumerate(routines_in(entry)):
        inputs, outputs = arrays_of(op)
        types, mark = [x.type for x in outputs], {ROUTINE: op.attributes[ROUTINE]}
        with before(op):
            replace(op, call(f"{DECLARED}{number}", inputs + outputs, types, **mark).results)
    for function in defined:
        if function != entry:
            function.erase()
    clean_up(module)
