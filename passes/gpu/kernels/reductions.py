"""Kernels for reductions: a team of threads for each output, and several for a long one.

The team's size and the number of splits follow from the sizes alone, so that a sum has the same
bits on every run and GPU.
"""

from collections.abc import Callable, Sequence

from linfuse.dialect.builder import Expr, Extent, bits_for, ceil_divide, fold, index, select, when
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import MAX_SIZE
from linfuse.dialect.ir.generic_builder import Operand
from linfuse.passes.analysis.accumulators import Accumulator
from linfuse.passes.analysis.generic import Generic, stride_along
from linfuse.passes.analysis.starts import start_of

from .elementwise import is_auxiliary
from .strips import Body, Position, Strip, count_of, position_of
from .threads import BLOCK, BLOCK_BITS, RESIDENT_THREADS, WARP_BITS, State, launch

MAX_SPLITS = 1024
"""One block merges an output's partial totals, with a few for each thread."""

SHORT_REDUCTION = 1024
"""A reduction that is known to have at most this many steps gets no second kernel."""

NO_LANE = 1 << 58
"""The lane of a thread that has no work. It lies past the last strip of any loop, and is small
enough to be multiplied by a strip's width."""

STRIPS_FOR_EACH_SPLIT = 8
"""The least work for a thread that is worth a second kernel."""


def _starts(generic: Generic, strip: Strip, output: Operand) -> list[Expr]:
    start = start_of(generic)
    return strip.load(output) if start is None else [start] * strip.width


class Results:
    """Where a reduction's totals go: to its output, or if it is split, to a second kernel."""

    def __init__(self, body: Body, accumulator: Accumulator, splits: Extent = 1) -> None:
        self._body, self._accumulator, self.splits = body, accumulator, splits
        generic = body.generic
        self._split_loop = generic.rank
        self._partials: list[Operand] = []
        if isinstance(splits, Expr):
            sizes = [
                *(body.sizes[loop] for loop in generic.parallel),
                select(splits > 1, splits, 0),
            ]
            self._partials = [
                Operand(shaped.allocate(sizes, part.type), (*generic.parallel, self._split_loop))
                for part in accumulator.start(accumulator.term.type)
            ]

    def put(self, strip: Strip, split: Expr, states: Sequence[State]) -> None:
        """Takes the state for each output of the strip."""
        if not self._partials:
            self.write(strip, states)
            return
        with when(index(self.splits) == 1):
            self.write(strip, states)
        with when(index(self.splits) > 1):
            for at, is_live, state in zip(strip.steps, strip.live, states, strict=True):
                with when(is_live):
                    for part, partial in zip(state, self._partials, strict=True):
                        Strip(at | {self._split_loop: split}).store([part], partial)

    def write(self, strip: Strip, states: Sequence[State]) -> None:
        accumulator, generic = self._accumulator, self._body.generic
        starts = _starts(generic, strip, generic.outputs[0])
        results = [
            accumulator.result(accumulator.add(*pair)) for pair in zip(states, starts, strict=True)
        ]
        strip.store(results, generic.outputs[0])

    def finish(self) -> None:
        """Launches the second kernel, if there are splits."""
        if not self._partials:
            return
        accumulator, body = self._accumulator, self._body

        def merged(at: Position, lane: Expr, lanes: Expr) -> State:
            def step(split: Expr, state: State) -> State:
                strip = Strip(at | {self._split_loop: split})
                return accumulator.merge(
                    state, [strip.load(partial)[0] for partial in self._partials]
                )

            return fold(lane, self.splits, lanes, accumulator.start(accumulator.term.type), step)

        with when(index(self.splits) > 1):
            bits = team_bits(count_of(body.generic.parallel, body.sizes), self.splits)
            _teams(
                "merge_splits", body, accumulator, Results(body, accumulator), bits, True, merged
            )


def splits_for(body: Body, steps_each: Extent, threads: Extent) -> Extent:
    """Into how many parts of at least `steps_each` to cut, where one part takes `threads`."""
    steps, attributes = count_of(body.generic.reductions, body.sizes), body.generic.own_attributes
    most = attributes[MAX_SIZE].value if MAX_SIZE in attributes else steps
    if isinstance(most, int) and most <= SHORT_REDUCTION:
        return 1
    idle = RESIDENT_THREADS // index(threads)
    return idle.minimum(steps // index(steps_each)).minimum(MAX_SPLITS).maximum(1)


def team_bits(outputs: Extent, strips: Extent, is_along: bool = True) -> Expr:
    """The exponent of the number of threads that work on one output.

    Neighbouring threads take neighbouring steps if `is_along`, and else neighbouring outputs.
    Either way a warp should have as many of those as there are.
    """
    useful = bits_for(strips).minimum(BLOCK_BITS)
    to_fill = bits_for(RESIDENT_THREADS // index(outputs).maximum(1))
    if is_along:
        return useful.minimum(to_fill.maximum(WARP_BITS))
    return useful.minimum(to_fill).minimum(BLOCK_BITS - bits_for(outputs).minimum(WARP_BITS))


class Terms:
    """The terms of a reduction, in the order that suits their layout."""

    def __init__(self, body: Body, accumulator: Accumulator) -> None:
        self._body, self._accumulator = body, accumulator
        reads = list(body.reads([accumulator.term]).values())

        def drawbacks(loop: int) -> tuple[int, int]:
            strides = [stride_along(operand, loop) for operand in reads]
            return sum(stride not in (0, 1) for stride in strides), -strides.count(1)

        self._loops = sorted(body.generic.reductions, key=drawbacks, reverse=True)
        self.is_along = all(
            drawbacks(self._loops[-1]) <= drawbacks(loop) for loop in body.generic.parallel[-1:]
        )
        self.width = body.width(self._loops, reads) if self.is_along else 1
        self.count = count_of(self._loops, body.sizes)

    def accumulate(self, at: Position, lane: Expr, lanes: Expr) -> State:
        """The total of one thread's terms for the output `at`."""
        body, accumulator, width = self._body, self._accumulator, self.width

        def step(start: Expr, state: State) -> State:
            strip = Strip(at, self._loops, body.sizes, start, width)
            [first, *others] = body.evaluate(strip, [accumulator.term])[0]
            state = accumulator.add(state, first)
            for term, is_live in zip(others, strip.live[1:], strict=True):
                state = accumulator.add(state, select(is_live, term, accumulator.identity))
            return state

        return fold(
            lane * width, self.count, lanes * width, accumulator.start(accumulator.term.type), step
        )


def in_teams(body: Body, accumulator: Accumulator) -> None:
    terms, outputs = Terms(body, accumulator), count_of(body.generic.parallel, body.sizes)
    bits = team_bits(outputs, ceil_divide(terms.count, terms.width), terms.is_along)
    steps_each = index(terms.width * STRIPS_FOR_EACH_SPLIT) << bits
    results = Results(body, accumulator, splits_for(body, steps_each, index(outputs) << bits))
    _teams("reduce", body, accumulator, results, bits, terms.is_along, terms.accumulate)
    results.finish()


def _teams(
    name: str,
    body: Body,
    accumulator: Accumulator,
    results: Results,
    bits: Expr,
    is_along: bool,
    accumulate: Callable[[Position, Expr, Expr], State],
) -> None:
    loops, splits = body.generic.parallel, index(results.splits)
    outputs, team, teams = count_of(loops, body.sizes), index(1) << bits, index(BLOCK) >> bits
    lane_shift, team_shift = (index(0), bits) if is_along else (BLOCK_BITS - bits, index(0))
    tiles = ceil_divide(outputs, teams) * splits
    with launch(name, tiles, auxiliary=name != "reduce" or is_auxiliary(body)) as block:
        lane = block.thread >> lane_shift & team - 1
        with block.tiles(tiles) as tile:
            part = position_of(tile, [0, 1], [0, splits])
            strip = Strip(
                {}, loops, body.sizes, part[0] * teams + (block.thread >> team_shift & teams - 1)
            )
            # A team without an output starts past the last term, and still meets the others.
            first = select(strip.live[0], part[1] * team + lane, NO_LANE)
            state = accumulate(strip.steps[0], first, splits * team)
            state = block.combine(accumulator, state, team - 1 << lane_shift)
            with when(strip.live[0] & (lane == 0)):
                results.put(strip, part[1], [state])


def in_order(body: Body) -> None:
    """A thread for each output, as the steps may not be reordered."""
    loops = body.generic.parallel
    outputs = count_of(loops, body.sizes)
    tiles = ceil_divide(outputs, BLOCK)
    with launch("reduce_in_order", tiles, auxiliary=is_auxiliary(body)) as block:
        with block.steps(outputs) as number:
            one_in_order(body, Strip({}, loops, body.sizes, number))


def one_in_order(body: Body, output: Strip) -> None:
    generic = body.generic

    def step(number: Expr, state: State) -> State:
        strip = Strip(output.steps[0], generic.reductions, body.sizes, number)
        known = {old: [new] for old, new in zip(generic.output_elements, state, strict=True)}
        return [values[0] for values in body.evaluate(strip, generic.yields, known)]

    start = [_starts(generic, output, operand)[0] for operand in generic.outputs]
    results = fold(0, count_of(generic.reductions, body.sizes), 1, start, step)
    for result, operand in zip(results, generic.outputs, strict=True):
        output.store([result], operand)
