"""Finds the generics on buffers that should run tile by tile together, while a tile is in cache.

Those are the passes over the rows of a softmax or a normalization, and a contraction with the
elementwise work on its result.
"""

from dataclasses import dataclass

from mlir import ir

from linfuse.dialect.ir.attributes import AUXILIARY, SCATTER
from linfuse.dialect.support.lazy import cached_property
from linfuse.passes.analysis.accesses import (
    Access,
    accesses_of,
    ignores_memory,
    shared_rows,
    sweeps_memory,
)
from linfuse.passes.analysis.generic import Generic, buffer_generics
from linfuse.passes.rewriting import following
from linfuse.passes.targets.select_cpu import Cpu

from .schedule import schedule_for
from .window import fills_a_run

MAX_MEMBERS = 16
"""A longer chain starts a new group, which keeps the time to find the groups linear."""


@dataclass(frozen=True)
class Member:
    generic: Generic
    rows: list[int]
    """Its loops for those that the group shares, in the group's order."""

    @property
    def inner(self) -> list[int]:
        others = set(self.generic.long_loops) - set(self.rows)
        return [loop for loop in self.generic.parallel + self.generic.reductions if loop in others]

    @cached_property
    def accesses(self) -> list[Access]:
        return list(accesses_of(self.generic, self.rows))

    def sweeps_rows(self) -> bool:
        """Its rows lie along memory, and no operand is better shared between them."""
        generic, inner = self.generic, self.inner
        if not inner:
            return True
        if generic.reductions and not set(inner) <= set(generic.reductions):
            return False
        return sweeps_memory(generic, self.rows, inner[-1])


Group = list[Member]


def is_contraction(generic: Generic, cpu: Cpu) -> bool:
    if not generic.reductions or len(generic.parallel) < 2 or SCATTER in generic.op.attributes:
        return False
    return schedule_for(generic, cpu).row_loop is not None


def groups_of(module: ir.Operation, cpu: Cpu) -> list[Group]:
    """All generics, in order. One that has no company shares all its parallel loops."""
    waiting = {g.op: g for g in buffer_generics(module) if not fills_a_run(g)}
    groups = []
    for op in list(waiting):
        if (first := waiting.pop(op, None)) is None:
            continue
        group = _group_from(first, waiting, cpu) or [Member(first, first.parallel)]
        for member in group[1:]:
            del waiting[member.generic.op]
        groups.append(group)
    return groups


def _may_join(generic: Generic) -> bool:
    attributes = generic.op.attributes
    return not (generic.effects or AUXILIARY in attributes or SCATTER in attributes)


def _group_from(first: Generic, waiting: dict[ir.Operation, Generic], cpu: Cpu) -> Group | None:
    """The group will stand where its last member does, so the others must be free to move there."""
    if not _may_join(first):
        return None
    rows = [loop for loop in first.parallel if loop in first.long_loops]
    group = [Member(first, rows if first.reductions else rows[:-1])]
    if not group[0].rows:
        return None
    if not (contracts := is_contraction(first, cpu)) and not group[0].sweeps_rows():
        return None

    passed = 0
    for op in following(first.op):
        if len(group) + passed >= MAX_MEMBERS:
            break
        if op not in waiting:
            if ignores_memory(op) or op.name == "memref.dealloc":
                continue
            break
        generic, earlier = waiting[op], [access for member in group for access in member.accesses]
        offers = (Member(generic, rows) for rows in shared_rows(generic, earlier))
        fitting = (
            member
            for member in offers
            if _may_join(generic)
            and set(member.rows) <= set(generic.parallel)
            and (not member.inner and not generic.reductions if contracts else member.sweeps_rows())
            and not is_contraction(generic, cpu)
            and not any(a.clashes_with(b) for a in member.accesses for b in earlier)
        )
        if member := next(fitting, None):
            group.append(member)
        elif any(a.clashes_with(b) for a in accesses_of(generic, None) for b in earlier):
            break
        else:
            passed += 1
    if contracts:
        return group if len(group) > 1 else None
    # One pass over the data gains nothing, and would lose the splitting of long rows.
    reduces = any(member.generic.reductions for member in group)
    return group if reduces and sum(bool(member.inner) for member in group) > 1 else None
