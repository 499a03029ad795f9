"""Evaluates guards in compiled code, to choose the variant that serves a call."""

import functools
from collections.abc import Sequence

from mlir import ir

from linfuse.dialect.builder import Expr, constant, index, index_type, int_type, select, when
from linfuse.dialect.ir.checks import check, verbatim
from linfuse.dialect.support import guards
from linfuse.dialect.support.guards import Expression, Guard
from linfuse.passes.support import llvm

from .interface import Case
from .views import View, all_of

_LARGEST = 1 << 62
"""Of a term. A guard with a larger one does not hold, as it may have wrapped around."""


def chosen_variant(cases: Sequence[Case], views: Sequence[View]) -> Expr:
    """That of the first case whose guards hold. If there is none, the call fails."""
    holds = functools.cache(lambda guard: _holds(guard, views))
    chosen = index(-1)
    for case in reversed(cases):
        chosen = select(all_of(list(map(holds, case.guards))), index(case.variant), chosen)
    distinct = list(dict.fromkeys(guard for case in cases for guard in case.guards))
    with when(chosen < 0):
        # The message has a guard of the case that breaks the fewest.
        fewest, blamed = index(_LARGEST), index(0)
        for case in cases:
            count, first = index(0), index(0)
            for guard in reversed(case.guards):
                count += (~holds(guard)).resize(index_type())
                first = select(holds(guard), first, distinct.index(guard))
            fewest, blamed = fewest.minimum(count), select(count < fewest, first, blamed)
        for number, guard in enumerate(distinct):
            needed = verbatim(guards.text(guard, [view.spec.name for view in views]))
            message = f"there is no code for this call: the nearest needs {needed}, "
            sides = (_term(side, views, [])[0] for side in guard[1:])
            check(blamed != number, ValueError, message + "but the sides are {0} and {1}", *sides)
    return chosen


def _holds(guard: Guard, views: Sequence[View]) -> Expr:
    conditions: list[Expr] = []
    # Beside a term that is in range, a huge bound compares as the largest does.
    sides = [max(min(x, _LARGEST), -_LARGEST) if isinstance(x, int) else x for x in guard[1:]]
    left, right = (
        index(x) if isinstance(x, int) else _term(x, views, conditions)[0] for x in sides
    )
    return all_of([*conditions, guards.RELATIONS[guard[0]](left, right)])


def _term(term: Expression, views: Sequence[View], conditions: list[Expr]) -> tuple[Expr, Expr]:
    """Its value, and the same as a float. The value is right if the `conditions` hold."""
    f64 = ir.F64Type.get()

    def exact(value: Expr) -> tuple[Expr, Expr]:
        return value, value.resize(int_type(64)).convert("arith.sitofp", f64)

    if isinstance(term, int):
        conditions.append(constant(abs(term) < _LARGEST, int_type(1)))
        return exact(index(term))
    name, *operands = term
    if name == "size":
        return exact(views[operands[0]].sizes[operands[1]])
    if name == "number":
        return exact((llvm.load(int_type(8), views[operands[0]].data) != 0).resize(index_type()))
    (value, estimate), *rest = (_term(operand, views, conditions) for operand in operands)
    for other, roughly in rest:
        if name == "//":
            is_safe = (other != 0) & (value > -_LARGEST)  # The least int over -1 would trap too.
            conditions.append(is_safe)
            value = value.apply("arith.floordivsi", select(is_safe, other, 1))
        elif name == "max":
            value = value.maximum(other)
        else:
            estimate = estimate + roughly if name == "+" else estimate * roughly
            conditions.append(estimate.apply("math.absf") < _LARGEST)
            value = value + other if name == "+" else value * other
        value, estimate = exact(value)
    return value, estimate
