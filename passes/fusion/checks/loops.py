"""The steps of loops."""

from collections.abc import Callable

from mlir import ir

from linfuse.dialect.builder import Expr, index, static_value
from linfuse.dialect.ir.checks import check, check_product
from linfuse.passes.rewriting import body_of, terminator, walk
from linfuse.passes.support.forall import bounds_of, check_steps_differ, counts_of
from linfuse.passes.support.origins import described


def _step(op: ir.Operation) -> None:
    step = Expr(op.operands[2])
    if (static_value(step.value) or 0) < 1:
        check(step > 0, ValueError, f"{described(op)}: the step must be positive, got {{0}}", step)


def _forall(op: ir.Operation) -> None:
    for step in (index(step) for _, _, step in bounds_of(op)):
        check(step > 0, ValueError, f"{described(op)}: the step must be positive, got {{0}}", step)
    check_product(counts_of(op), ValueError, f"{described(op)} has too many steps")
    for write in walk(terminator(body_of(op)))[1:]:
        check_steps_differ(op, list(write.operands)[2:])


LOOP_CHECKS: dict[str, Callable[[ir.Operation], None]] = {"scf.for": _step, "scf.forall": _forall}
