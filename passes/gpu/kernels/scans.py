"""Kernels for a loop with `linfuse.scan`: each block's total, and then the running ones."""

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    ceil_divide,
    defining_op,
    fold,
    index,
    select,
    when,
)
from linfuse.dialect.ir import shaped
from linfuse.passes.analysis import scans
from linfuse.passes.analysis.accumulators import Accumulator
from linfuse.passes.rewriting import (
    body_of,
    checks_in,
    clone,
    clone_block,
    operations,
    terminator,
)

from .reductions import MAX_SPLITS, STRIPS_FOR_EACH_SPLIT
from .threads import BLOCK, WARP, WARP_BITS, Block, State, barrier, choose, launch, shuffle, store


def scan_accumulator(loop: ir.Operation) -> Accumulator | None:
    """How a scan accumulates, if it starts from a constant and only stores its running totals."""
    if not scans.is_plain_scan(loop) or checks_in(loop):
        return None
    accumulator = scans.scan_accumulator(loop)
    if accumulator and scans.stands_alone(loop) and defining_op(loop.operands[3], "arith.constant"):
        return accumulator
    return None


def scan(loop: ir.Operation, accumulator: Accumulator) -> None:
    body, count, type = body_of(loop), Expr(loop.operands[1]), accumulator.term.type
    blocks = index(ceil_divide(count, BLOCK * STRIPS_FOR_EACH_SPLIT)).minimum(MAX_SPLITS)
    length = ceil_divide(count, blocks * BLOCK) * BLOCK
    partials = [shaped.allocate([blocks], part.type) for part in accumulator.start(type)]

    def term(at: Expr) -> Expr:
        mapping = {body.arguments[0]: at.value, body.arguments[1]: loop.operands[3]}
        for op in operations(body)[:-1]:
            if len(op.results):
                clone(op, mapping)
        return Expr(mapping.get(accumulator.term, accumulator.term))

    def range_of(block: Block) -> tuple[Expr, Expr]:
        return block.number * length, ((block.number + 1) * length).minimum(count)

    with when(blocks > 1), launch("scan_totals", blocks, auxiliary=True) as block:
        first, stop = range_of(block)
        state = fold(
            first + block.thread,
            stop,
            BLOCK,
            accumulator.start(type),
            lambda at, so_far: accumulator.add(so_far, term(at)),
        )
        state = block.combine(accumulator, state, index(BLOCK - 1))
        with when(block.thread == 0):
            for part, partial in zip(state, partials, strict=True):
                store(part, partial, [block.number])

    def add_partial(number: Expr, so_far: State) -> State:
        return accumulator.merge(
            so_far, [shaped.extract(partial, [number]) for partial in partials]
        )

    with launch("scan", blocks) as block:
        first, stop = range_of(block)
        state = fold(block.thread, block.number, BLOCK, accumulator.start(type), add_partial)
        state = accumulator.add(
            block.combine(accumulator, state, index(BLOCK - 1)), Expr(loop.operands[3])
        )

        def tile(start: Expr, before: State) -> State:
            at = start + block.thread
            own = select(at < stop, term(at.minimum(stop - 1)), accumulator.identity)
            running, after = _running(
                block, accumulator, accumulator.add(accumulator.start(type), own), before
            )
            with when(at < stop):
                result = terminator(body).operands[0]
                clone_block(
                    body, {body.arguments[0]: at.value, result: accumulator.result(running).value}
                )
            return after

        fold(first, stop, BLOCK, state, tile)


def _running(
    block: Block, accumulator: Accumulator, state: State, before: State
) -> tuple[State, State]:
    """The total up to this thread, and that up to the block's last one."""

    def within_warp(bit: Expr, own: State) -> State:
        distance = index(1) << bit
        earlier = [shuffle(part, "up", distance) for part in own]
        return choose(block.thread & WARP - 1 >= distance, accumulator.merge(earlier, own), own)

    state = fold(0, WARP_BITS, 1, state, within_warp)
    read = block.publish(state, block.thread)
    barrier()

    def add_warp(last: Expr, carried: State) -> State:
        own, whole = carried[: len(state)], accumulator.merge(carried[len(state) :], read(last))
        return [*choose(last < block.thread, whole, own), *whole]

    carried = fold(WARP - 1, BLOCK, WARP, before * 2, add_warp)
    barrier()
    return accumulator.merge(carried[: len(state)], state), carried[len(state) :]
