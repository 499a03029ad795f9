"""`fuse-rows`: puts generics that pass results on within each row into one loop over the rows.

That loop becomes one kernel, in which a team of threads keeps its row in cache:

    generic (i, j) { m[i] = max(x[i, j]) }             scf.forall (%i) {
    generic (i, j) { y[i, j] = x[i, j] - m[i] }   ->     generic (j) { m[i] = max(x[i, j]) }
                                                         generic (j) { y[i, j] = x[i, j] - m[i] }
                                                       } {linfuse.rows}
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from mlir import ir

from linfuse.dialect.builder import Expr
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import AUXILIARY
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.passes.analysis.accesses import (
    Access,
    accesses_of,
    ignores_memory,
    shared_rows,
    sweeps_memory,
)
from linfuse.passes.analysis.accumulators import accumulator_for
from linfuse.passes.analysis.generic import Generic, buffer_generics
from linfuse.passes.analysis.staging import stages_of
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import before, body_of, following

from .kernels.strips import Position, count_of, position_of

ROWS = "linfuse.rows"
"""On an `scf.forall`: it holds generics whose sizes are the same in all its steps."""

MAX_MEMBERS = 16
"""A longer chain starts a new kernel, which bounds the registers and parameters of each."""


@dataclass(frozen=True)
class _Member:
    generic: Generic
    rows: list[int]

    @property
    def inner(self) -> list[int]:
        return [loop for loop in range(self.generic.rank) if loop not in self.rows]

    def accesses(self) -> Iterator[Access]:
        return accesses_of(self.generic, self.rows)

    def suits_a_team(self) -> bool:
        """Its rows lie along memory, and it has no work that a kernel of its own would share."""
        generic = self.generic
        if generic.effects or AUXILIARY in generic.op.attributes or stages_of(generic):
            return False
        if not self.rows or not set(self.rows) <= set(generic.parallel):
            return False
        if generic.reductions and (
            self.inner != generic.reductions or not accumulator_for(generic)
        ):
            return False
        return not self.inner or sweeps_memory(generic, self.rows, self.inner[-1])


@register
def fuse_rows(module: ir.Operation) -> None:
    groups: list[list[_Member]] = []
    for generic in buffer_generics(module):
        if groups and (member := _joining(groups[-1], generic)):
            groups[-1].append(member)
        elif generic.reductions and generic.op.parent.name != "scf.forall":
            first = _Member(generic, generic.parallel)
            groups += [[first]] if first.suits_a_team() else []
    # One pass over the data gains nothing, and would lose the splitting of long rows.
    groups = [group for group in groups if sum(bool(member.inner) for member in group) > 1]
    for group in groups:
        with before(group[-1].generic.op):
            _loop_over_rows(group)
        for member in group:
            member.generic.op.erase()
    if groups:
        clean_up(module)


def _joining(group: list[_Member], generic: Generic) -> _Member | None:
    last = group[-1].generic.op
    if len(group) == MAX_MEMBERS or last.block != generic.op.block:
        return None
    if not all(map(ignores_memory, takewhile(lambda op: op != generic.op, following(last)))):
        return None
    earlier = [access for member in group for access in member.accesses()]
    for member in (_Member(generic, rows) for rows in shared_rows(generic, earlier)):
        if member.suits_a_team():
            if not any(a.clashes_with(b) for a in member.accesses() for b in earlier):
                return member
    return None


def _loop_over_rows(group: list[_Member]) -> None:
    sizes = [member.generic.sizes() for member in group]
    loop = shaped.forall(count_of(group[0].rows, sizes[0]), [], **{ROWS: True})
    with ir.InsertionPoint(body_of(loop)):
        row = position_of(Expr(body_of(loop).arguments[0]), group[0].rows, sizes[0])
        for member, own in zip(group, sizes, strict=True):
            at = dict(zip(member.rows, (row[k] for k in group[0].rows), strict=True))
            _one_row(member, own, at)
        shaped.end_forall()


def _one_row(member: _Member, sizes: list[Expr | int], at: Position) -> None:
    generic, inner = member.generic, member.inner

    def part_of(operand: Operand) -> Operand:
        memref, loops = operand
        shape = [sizes[loop] if loop in inner else 1 for loop in loops]
        if not at.keys().isdisjoint(loops):
            memref = shaped.subview(memref, [at[k] if k in at else 0 for k in loops], shape)
        return Operand(memref, tuple(inner.index(k) if k in inner else None for k in loops))

    parts = {operand: part_of(operand) for operand in generic.live_inputs + generic.outputs}
    with GenericBuilder(
        [sizes[k] for k in inner], [inner.index(k) for k in generic.reductions]
    ) as builder:
        generic.rebuild(
            builder,
            lambda k: builder.read(*parts[generic.inputs[k]]),
            [parts[output] for output in generic.outputs],
            lambda loop: at[loop] if loop in at else builder.index(inner.index(loop)),
        )
