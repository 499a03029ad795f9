"""`fuse-rows`: puts generics that pass results on within each row into one loop over the rows.

That loop becomes one kernel, in which a team of threads keeps its row in cache:

    generic (i, j) { m[i] = max(x[i, j]) }             scf.forall (%i) {
    generic (i, j) { y[i, j] = x[i, j] - m[i] }   ->     generic (j) { m[i] = max(x[i, j]) }
                                                         generic (j) { y[i, j] = x[i, j] - m[i] }
                                                       } {linfuse.rows}
"""

from mlir import ir

from linfuse.dialect.builder import Expr
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import AUXILIARY
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.passes.analysis.accesses import (
    sweeps_memory,
)
from linfuse.passes.analysis.accumulators import accumulator_for
from linfuse.passes.analysis.generic import Generic, buffer_generics
from linfuse.passes.analysis.row_groups import Group, Member, row_groups
from linfuse.passes.analysis.staging import stages_of
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import before, body_of

from .kernels.strips import Position, count_of, position_of

ROWS = "linfuse.rows"
"""On an `scf.forall`: it holds generics whose sizes are the same in all its steps."""


@register
def fuse_rows(module: ir.Operation) -> None:
    groups = [group for group in row_groups(buffer_generics(module), _Rules()) if len(group) > 1]
    for group in groups:
        with before(group[-1].generic.op):
            _loop_over_rows(group)
        for member in group:
            member.generic.op.erase()
    if groups:
        clean_up(module)


class _Rules:
    reorders = False

    def first(self, generic: Generic) -> Member | None:
        member = Member(generic, generic.parallel)
        may_start = generic.reductions and generic.op.parent.name != "scf.forall"
        return member if may_start and _suits_a_team(member) else None

    def admits(self, first: Member, member: Member) -> bool:
        return _suits_a_team(member)

    def pays(self, group: Group) -> bool:
        """One pass over the data gains nothing, and would lose the splitting of long rows."""
        return sum(bool(member.inner) for member in group) > 1


def _suits_a_team(member: Member) -> bool:
    """Its rows lie along memory, and it has no work that a kernel of its own would share."""
    generic, inner = member.generic, member.inner
    if not member.rows or generic.effects or AUXILIARY in generic.op.attributes:
        return False
    if generic.reductions and (inner != generic.reductions or not accumulator_for(generic)):
        return False
    return not stages_of(generic) and (not inner or sweeps_memory(generic, member.rows, inner[-1]))


def _loop_over_rows(group: Group) -> None:
    sizes = [member.generic.sizes() for member in group]
    loop = shaped.forall(count_of(group[0].rows, sizes[0]), [], **{ROWS: True})
    with ir.InsertionPoint(body_of(loop)):
        row = position_of(Expr(body_of(loop).arguments[0]), group[0].rows, sizes[0])
        for member, own in zip(group, sizes, strict=True):
            at = dict(zip(member.rows, (row[k] for k in group[0].rows), strict=True))
            _one_row(member, own, at)
        shaped.end_forall()


def _one_row(member: Member, sizes: list[Expr | int], at: Position) -> None:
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
