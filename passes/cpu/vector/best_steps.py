"""Vector code for `argmax` and `argmin`: each lane keeps its best term, and where that was."""

from functools import reduce

from linfuse.dialect.builder import (
    Expr,
    bits_of,
    constant,
    fold,
    if_else,
    in_float_order,
    index,
    index_type,
    int_type,
    select,
)
from linfuse.dialect.ir.dtypes import NOWHERE
from linfuse.passes.cpu.scheduling.best_steps import BEST_STEP, beats

from .kernel import Kernel, Position, State
from .lanes import Lanes
from .vectors import Ramp, across, first_lane, split, vector_type


class _Contest:
    """A state is the best keys and their positions. A key is an integer that ranks as its term
    does: comparisons of floats, which must look for NaN too, would wait twice as long."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, [self.loop] = kernel, kernel.generic.reductions
        self.term = kernel.generic.yields[1].owner.operands[1]
        self.key_type = int_type(bits_of(self.term.type))
        ranking, sign = kernel.generic.op.attributes[BEST_STEP].value, 1 << self.key_type.width - 1
        self.kind = ranking.removeprefix("arith.").replace("imumf", "si")
        self.worst = {"maxsi": -sign, "minsi": sign - 1, "maxui": 0, "minui": -1}[self.kind]

    def start(self, lanes: int | None) -> State:
        keys, positions = (vector_type(lanes, type) for type in (self.key_type, int_type(64)))
        return [constant(self.worst, keys), constant(0, positions)]

    def terms(self, lanes: Lanes, at: Position) -> Expr:
        return lanes.vector(self.kernel.evaluate(lanes, at, [self.term], {})[0])

    def keys(self, parts: list[Expr]) -> Expr:
        """Those of each lane's best term in several vectors."""
        if not parts[0].is_float:
            return reduce(lambda a, b: a.apply(f"arith.{self.kind}", b), parts)
        pairs = zip(parts[::2], parts[1::2] or parts, strict=True)
        has_nan = reduce(Expr.__or__, (a.compare("uno", b) for a, b in pairs))
        best = reduce(lambda a, b: select(a > b if self.kind == "maxsi" else a < b, a, b), parts)
        bits = (best + 0.0).convert("arith.bitcast", self.key_type)  # The two zeros tie.
        return select(has_nan, ~self.worst, in_float_order(bits))

    def have_key(self, terms: Expr, key: Expr) -> Expr:
        """For the best key of all."""
        if not terms.is_float:
            return terms == key
        best = in_float_order(key).convert("arith.bitcast", self.term.type)
        return (terms == best) | terms.is_nan()

    def merge(self, earlier: State, later: State) -> State:
        name = f"arith.{self.kind}"
        wins = beats(later[0], earlier[0], name)
        return [earlier[0].apply(name, later[0]), select(wins, later[1], earlier[1])]


def along_steps(kernel: Kernel, at: Position) -> None:
    """A lane notes only where the unrolled vectors began that held its best term. The first such
    vectors with the best of all are read again."""
    contest, count = _Contest(kernel), kernel.schedule.lanes

    def add(lanes: Lanes, inner: Position, state: State) -> State:
        keys, first = contest.keys(split(contest.terms(lanes, inner), count)), inner[contest.loop]
        assert isinstance(first, Ramp)
        keys = keys if lanes.mask is None else select(lanes.mask, keys, contest.worst)
        return contest.merge(state, [keys, first.base.resize(int_type(64))])

    keys, starts = kernel.over_vectors(at, contest.start(count), add)
    best = across(contest.kind, keys)
    size, wide = kernel.sizes[contest.loop], kernel.schedule.unrolled_lanes

    def earliest() -> State:
        return [across("minui", select(keys == best, starts, NOWHERE)).resize(index_type())]

    def position() -> State:
        # The branch lets a short row be read again before its best key is known.
        [start] = if_else(index(size) > wide, [index_type()], earliest, lambda: [index(0)])
        lanes, inner = kernel.vector_at(at, start, wide, size)
        first = start + first_lane(contest.have_key(contest.terms(lanes, inner), best))
        return [first.resize(int_type(64))]

    none = constant(NOWHERE, int_type(64))
    kernel.store(kernel.scalar, at, if_else(index(size) > 0, [none.type], position, lambda: [none]))


def across_outputs(kernel: Kernel, at: Position) -> None:
    """Each lane has a row."""
    contest = _Contest(kernel)
    size = kernel.sizes[contest.loop]

    def outputs(lanes: Lanes, outer: Position) -> None:
        def add(step: Expr, state: State) -> State:
            keys = contest.keys([contest.terms(lanes, outer | {contest.loop: step})])
            return contest.merge(state, [keys, step.resize(int_type(64))])

        _, positions = fold(0, size, 1, contest.start(lanes.count), add)
        kernel.store(lanes, outer, [select(index(size) > 0, positions, NOWHERE)])

    kernel.over_outputs(at, outputs)
