"""Kernels for an `scf.forall`: a team of threads for each row, or a thread for each step."""

from mlir import ir

from linfuse.dialect.builder import Expr, ceil_divide, index, select, when
from linfuse.passes.analysis.accumulators import accumulator_for
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.rewriting import body_of, clone, operations
from linfuse.passes.support.forall import run_step, steps_of

from .elementwise import sweep
from .reductions import NO_LANE, Results, Terms, one_in_order, team_bits
from .strips import Body, Strip, count_of
from .threads import BLOCK, Block, barrier, launch

TYPICAL_WIDTH = 4
"""Steps in a typical strip. One size of team must serve all the generics of a row group."""


def by_steps(loop: ir.Operation) -> None:
    steps = steps_of(loop)
    with launch("steps", ceil_divide(steps, BLOCK)) as block, block.steps(steps) as step:
        run_step(loop, step)


def by_teams(loop: ir.Operation) -> None:
    """A barrier between two generics lets the team see what each of its threads has written."""
    rows, ops = steps_of(loop), operations(body_of(loop))[:-1]
    bits = team_bits(rows, ceil_divide(_longest_row(loop), TYPICAL_WIDTH))
    team, teams = index(1) << bits, index(BLOCK) >> bits
    tiles = ceil_divide(rows, teams)
    with launch("rows", tiles) as block, block.tiles(tiles) as tile:
        row = tile * teams + (block.thread >> bits)
        lane = select(row < rows, block.thread & team - 1, NO_LANE)
        mapping = {body_of(loop).arguments[0]: row.minimum(rows - 1).value}
        copies = [clone(op, mapping) for op in ops]
        members = [op for op in copies if op.name == "linalg.generic"]
        for op in members:
            _in_team(block, Body(Generic(op)), lane, team)
            if op != members[-1]:
                barrier()
            op.erase()


def _longest_row(loop: ir.Operation) -> Expr:
    """The steps of the loop's largest generic. The sizes are read from a copy of the loop's body,
    whose unused rest `clean_up` removes."""
    mapping, longest = {body_of(loop).arguments[0]: index(0).value}, index(1)
    for op in operations(body_of(loop))[:-1]:
        copy = clone(op, mapping)
        if op.name == "linalg.generic":
            generic = Generic(copy)
            longest = longest.maximum(count_of(range(generic.rank), generic.sizes()))
            copy.erase()
    return longest


def _in_team(block: Block, body: Body, lane: Expr, team: Expr) -> None:
    generic = body.generic
    if not generic.reductions:
        sweep(body, generic.parallel, body.outputs, lane, team)
    elif accumulator := accumulator_for(generic):
        state = block.combine(
            accumulator, Terms(body, accumulator).accumulate({}, lane, team), team - 1
        )
        with when(lane == 0):
            Results(body, accumulator).write(Strip({}), [state])
    else:
        with when(lane == 0):
            one_in_order(body, Strip({}))
