"""Finds generics on buffers that pass results to one another only within each row.

The steps of a softmax are such a group: the maximum, the sum and the quotient of a row need no
other row. A group can therefore finish a few rows, while those are in cache, before it starts the
next. This module finds where that is correct. Each target's `Rules` say where it pays.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from mlir import ir

from linfuse.dialect.support.lazy import cached_property
from linfuse.passes.rewriting import following

from .accesses import Access, accesses_of, ignores_memory, shared_rows
from .generic import Generic

MAX_MEMBERS = 16
"""A longer chain starts a new group. That keeps the time to find the groups linear, and bounds the
registers and parameters of a GPU's kernel."""


@dataclass(frozen=True)
class Member:
    generic: Generic
    rows: list[int]
    """The generic's loops that pick a row, in the order in which the group shares them."""

    @property
    def inner(self) -> list[int]:
        """Its other loops, which run within a row."""
        return [loop for loop in range(self.generic.rank) if loop not in self.rows]

    @cached_property
    def accesses(self) -> list[Access]:
        return list(accesses_of(self.generic, self.rows))


Group = list[Member]


class Rules(Protocol):
    @property
    def reorders(self) -> bool:
        """Whether members may move past a `memref.dealloc` and past generics that do not join."""

    def first(self, generic: Generic) -> Member | None:
        """The generic as the first member of a group, if it can start one."""

    def admits(self, first: Member, member: Member) -> bool: ...

    def pays(self, group: Group) -> bool: ...


def row_groups(generics: Iterable[Generic], rules: Rules) -> list[Group]:
    """All the generics, in order. One that has no company is a group, of all its parallel loops."""
    waiting = {generic.op: generic for generic in generics}
    groups = []
    for op in list(waiting):
        if (generic := waiting.pop(op, None)) is None:
            continue
        first = rules.first(generic)
        group = _grown_from(first, waiting, rules) if first else []
        if len(group) < 2 or not rules.pays(group):
            group = [Member(generic, generic.parallel)]
        for member in group[1:]:
            del waiting[member.generic.op]
        groups.append(group)
    return groups


def _grown_from(first: Member, waiting: dict[ir.Operation, Generic], rules: Rules) -> Group:
    """The group will stand where its last member does, so the others must be free to move there."""
    group, passed = [first], 0
    for op in following(first.generic.op):
        if len(group) + passed >= MAX_MEMBERS:
            break
        if op not in waiting:
            if ignores_memory(op) or (rules.reorders and op.name == "memref.dealloc"):
                continue
            break
        generic, earlier = waiting[op], [access for member in group for access in member.accesses]
        candidates = (Member(generic, rows) for rows in shared_rows(generic, earlier))
        fitting = (
            member
            for member in candidates
            if set(member.rows) <= set(generic.parallel)
            and rules.admits(first, member)
            and not _clash(member.accesses, earlier)
        )
        if member := next(fitting, None):
            group.append(member)
        elif rules.reorders and not _clash(accesses_of(generic, None), earlier):
            passed += 1
        else:
            break
    return group


def _clash(later: Iterable[Access], earlier: list[Access]) -> bool:
    return any(a.clashes_with(b) for a in later for b in earlier)
