"""`hoist-checks`: runs the checks between kernels, and all that they need, before the rest.

    %a = generic ins(%x)                      call @linfuse.check(%is_sorted)
    call @linfuse.check(%is_sorted)    ->     %a = generic ins(%x)
    %b = generic ins(%x, %edges)              %b = generic ins(%x, %edges)

A call that such a check refuses has then written nothing into `out=`. The checks keep their order.
In a function that updates an argument, the kernels that check their elements go first too.
"""

from mlir import ir

from linfuse.dialect.builder import defining_op
from linfuse.passes.analysis.updates import updates_of
from linfuse.passes.registry import register
from linfuse.passes.rewriting import body_of, checks_in, entry_of, inputs_of, operations, users


@register
def hoist_checks(module: ir.Operation) -> None:
    ops = operations(body_of(entry_of(module)))[:-1]
    has_updates = bool(updates_of(entry_of(module)))
    needed: set[ir.Operation] = set()
    last_check = None
    for op in reversed(ops):
        if op in needed or _is_guard(op) or (has_updates and checks_in(op)):
            last_check = last_check or op
            needed.add(op)
            needed.update(filter(None, map(defining_op, inputs_of(op))))
        elif last_check and op.name != "arith.constant":
            op.move_after(last_check)


def _is_guard(op: ir.Operation) -> bool:
    """The checks in the body of a generic that computes something guard that body alone."""
    computes = op.name == "linalg.generic" and any(map(users, op.results))
    return not computes and bool(checks_in(op))
