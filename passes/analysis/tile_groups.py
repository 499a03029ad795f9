"""The row groups that share their tiles on a CPU.

Those are the passes over the rows of a softmax or a normalization, and a contraction with the
elementwise work on its result. `tile` cuts them, and `collapse-loops` keeps their loops in step.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from mlir import ir

from linfuse.dialect.ir.attributes import AUXILIARY, SCATTER
from linfuse.passes.rewriting import ancestors

from .accesses import sweeps_memory
from .generic import Generic, buffer_generics
from .lane_loops import may_contract
from .row_groups import Group, Member, row_groups

RUN = "linfuse.run"
"""On a generic: it stood in an `scf.forall`, which `tile` has replaced."""


def fills_a_run(generic: Generic) -> bool:
    """Whether it is one step of an `scf.forall`, and so too short to be worth any preparation."""
    return RUN in generic.op.attributes or any(
        outer.name == "scf.forall" for outer in ancestors(generic.op)
    )


def tile_groups(module: ir.Operation, is_contraction: Callable[[Generic], bool]) -> list[Group]:
    rules = _Rules(
        functools.cache(lambda generic: may_contract(generic) and is_contraction(generic))
    )
    return row_groups((g for g in buffer_generics(module) if not fills_a_run(g)), rules)


def long_inner_loops(member: Member) -> list[int]:
    """The loops within a row that may have several steps, with the reductions last."""
    generic = member.generic
    wanted = set(generic.long_loops) - set(member.rows)
    return [loop for loop in generic.parallel + generic.reductions if loop in wanted]


@dataclass(frozen=True)
class _Rules:
    is_contraction: Callable[[Generic], bool]

    reorders = True

    def first(self, generic: Generic) -> Member | None:
        if not _may_join(generic):
            return None
        rows = [loop for loop in generic.parallel if generic.static_size(loop) != 1]
        member = Member(generic, rows if generic.reductions else rows[:-1])
        suits = member.rows and (self.is_contraction(generic) or _sweeps_rows(member))
        return member if suits else None

    def admits(self, first: Member, member: Member) -> bool:
        generic = member.generic
        if not _may_join(generic):
            return False
        if self.is_contraction(first.generic):
            return not generic.reductions and not long_inner_loops(member)
        return _sweeps_rows(member) and not self.is_contraction(generic)

    def pays(self, group: Group) -> bool:
        if self.is_contraction(group[0].generic):
            return True
        # One pass over the data gains nothing, and would lose the splitting of long rows.
        reduces = any(member.generic.reductions for member in group)
        return reduces and sum(bool(long_inner_loops(member)) for member in group) > 1


def _may_join(generic: Generic) -> bool:
    attributes = generic.op.attributes
    return not (generic.effects or AUXILIARY in attributes or SCATTER in attributes)


def _sweeps_rows(member: Member) -> bool:
    """Its rows lie along memory, and no operand is better shared between them."""
    generic, inner = member.generic, long_inner_loops(member)
    if not inner:
        return True
    if generic.reductions and not set(inner) <= set(generic.reductions):
        return False
    return sweeps_memory(generic, member.rows, inner[-1])
