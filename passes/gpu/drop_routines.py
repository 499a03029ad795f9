"""`drop-routines`: takes the marks off the portable forms, which `check-input` then inlines.

call @linfuse.sort1(%x, %empty) {linfuse.routine = {...}}    ->    call @linfuse.sort1(%x, %empty)
"""

from mlir import ir

from linfuse.dialect.ir.attributes import ROUTINE
from linfuse.passes.registry import register
from linfuse.passes.support.routines import mark_of, routines_in, show_portable_forms


@register
def drop_routines(module: ir.Operation) -> None:
    show_portable_forms(module)
    for call in routines_in(module):
        mark_of(call)
        del call.attributes[ROUTINE]
