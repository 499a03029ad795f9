"""`hoist-results`: allocates all results before the first of them, or an argument, is written.

    %a = memref.alloc(%m)              %a = memref.alloc(%m)
    scf.parallel { store %a }    ->    %b = memref.alloc(%n)
    %b = memref.alloc(%n)              scf.parallel { store %a }

That is when the runtime looks at each array in `out=`, so it refuses a wrong one in time. A result
stays where it is if a later kernel computes its size, or a later check vouches for that.
"""

from mlir import ir

from linfuse.dialect.builder import defining_op
from linfuse.dialect.ir.attributes import ERROR
from linfuse.passes.analysis.updates import written_arguments
from linfuse.passes.registry import register
from linfuse.passes.rewriting import body_of, entry_of, inputs_of, is_check, operations
from linfuse.passes.support.signature import result_numbers


@register
def hoist_results(module: ir.Operation) -> None:
    entry = entry_of(module)
    results = result_numbers(entry)
    ops, views = iter(operations(body_of(entry))), {*results, *written_arguments(entry)}
    if len(views) < 2:
        return
    for writer in ops:
        if writer.name != "memref.dim" and not views.isdisjoint(inputs_of(writer)):
            if len(writer.regions) or not len(writer.results):
                break
            views.update(x for x in writer.results if isinstance(x.type, ir.MemRefType))
    # What follows the writer, and whether it could stand before it.
    later, has_passed_check = {writer: False}, False
    for op in ops:
        if is_check(op):
            if op.attributes[ERROR].value != MemoryError.__name__:
                return
            has_passed_check = True
        is_result = op.name == "memref.alloc" and op.result in results
        may_trap = has_passed_check and ("div" in op.name or "rem" in op.name)
        is_plain = op.name.startswith(("arith.", "math.", "memref.dim")) and not may_trap
        later[op] = (is_result or is_plain) and all(later.get(x, True) for x in _sources(op))
        if is_result and later[op]:
            _move(op, writer, later)


def _sources(op: ir.Operation) -> list[ir.Operation]:
    return list(filter(None, map(defining_op, op.operands)))


def _move(op: ir.Operation, writer: ir.Operation, later: dict[ir.Operation, bool]) -> None:
    """With the arithmetic that it needs, which may be too long a chain for recursion."""
    waiting = [op]
    while waiting:
        if source := next((x for x in _sources(waiting[-1]) if x in later), None):
            waiting.append(source)
        else:
            del later[waiting[-1]]
            waiting.pop().move_before(writer)
