"""Finds the generics on buffers that should run tile by tile together, while a tile is in cache.

Those are the passes over the rows of a softmax or a normalization, and a contraction with the
elementwise work on its result.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from mlir import ir

from ...dialect.attributes import AUXILIARY, SCATTER
from ..accesses import Access, accesses_of, ignores_memory, shared_rows
from ..generic import Generic, buffer_generics, stride_along
from ..rewriting import operations
from .schedule import schedule_for
from .select_cpu import Cpu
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
        generic = self.generic
        others = (loop for loop in generic.parallel + generic.reductions if loop not in self.rows)
        return [loop for loop in others if generic.static_size(loop) != 1]

    @cached_property
    def accesses(self) -> list[Access]:
        return list(accesses_of(self.generic, self.rows))

    def sweeps_rows(self) -> bool:
        """Its rows lie along memory, and no operand is better shared between them."""
        generic, inner, rows = self.generic, self.inner, set(self.rows)
        if not inner:
            return True
        if generic.reductions and not set(inner) <= set(generic.reductions):
            return False
        swept = [x for x in generic.live_inputs + generic.outputs if inner[-1] in x.loops]
        is_shared = any(set(x.loops) & rows not in (set(), rows) for x in swept)
        return not is_shared and all(stride_along(x, inner[-1]) == 1 for x in swept)


Group = list[Member]


def is_contraction(generic: Generic, cpu: Cpu) -> bool:
    if not generic.reductions or len(generic.parallel) < 2 or SCATTER in generic.op.attributes:
        return False
    return schedule_for(generic, cpu).row_loop is not None


def groups_of(module: ir.Operation, cpu: Cpu) -> list[Group]:
    """All generics, in order. One that has no company shares all its parallel loops."""
    waiting = {g.op: g for g in buffer_generics(module) if not fills_a_run(g)}
    blocks = dict.fromkeys(op.block for op in waiting)
    following = dict(pair for block in blocks for pair in pairwise(operations(block)))
    groups = []
    while waiting:
        first = waiting.pop(next(iter(waiting)))
        group = _group_from(first, waiting, following, cpu) or [Member(first, first.parallel)]
        for member in group[1:]:
            del waiting[member.generic.op]
        groups.append(group)
    return groups


def _may_join(generic: Generic) -> bool:
    marks = generic.op.attributes
    return not (generic.effects or AUXILIARY in marks or SCATTER in marks)


def _group_from(
    first: Generic,
    waiting: dict[ir.Operation, Generic],
    following: dict[ir.Operation, ir.Operation],
    cpu: Cpu,
) -> Group | None:
    """The group will stand where its last member does, so the others must be free to move there."""
    if not _may_join(first):
        return None
    rows = [loop for loop in first.parallel if first.static_size(loop) != 1]
    group = [Member(first, rows if first.reductions else rows[:-1])]
    if not group[0].rows:
        return None
    if not (contracts := is_contraction(first, cpu)) and not group[0].sweeps_rows():
        return None

    op, passed = first.op, 0
    while len(group) + passed < MAX_MEMBERS and (op := following.get(op)) is not None:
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
