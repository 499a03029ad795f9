"""The kernel for a sum of products, tiled through shared memory and registers."""

from dataclasses import dataclass

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    ceil_divide,
    constant,
    defining_op,
    fold,
    select,
    unpacked,
    when,
)
from linfuse.passes.analysis.accumulators import CONTRACTION_BLOCK, Accumulator
from linfuse.passes.analysis.generic import stride_along

from .elementwise import is_auxiliary
from .reductions import Results, splits_for
from .strips import Body, Position, Strip, count_of, position_of
from .threads import BLOCK, Block, State, barrier, launch, load_vector, store, store_vector

TILE, DEPTH, OWN = 64, 16, 4
"""A block computes 64 by 64 outputs in steps of 16 terms, and a thread 4 by 4 of them. With
its wider totals, a thread of 8 by 8 would need 192 of its 255 registers for float32 sums."""

PITCH = TILE + OWN
"""A row in shared memory stays aligned, and the rows start in different banks."""

MIN_SIDE = 8
"""With fewer rows or columns, most of a tile would be idle."""

_PRODUCTS = {"arith.addf": "arith.mulf", "arith.addi": "arith.muli"}


@dataclass(frozen=True)
class Factor:
    value: ir.Value
    loops: list[int]
    """The parallel loops along which this factor varies and the other does not."""
    padding: float


def factors_of(body: Body, accumulator: Accumulator) -> tuple[Factor, Factor] | None:
    """The factor of the rows and that of the columns, if tiles would reuse both."""
    generic = body.generic
    multiply = defining_op(accumulator.term, _PRODUCTS.get(accumulator.combiner, "none"))
    if multiply is None or generic.effects:
        return None
    varies = [generic.dependence.get(value, frozenset()) for value in multiply.operands]
    # The product of the paddings is -0.0, which changes no sum.
    a, b = (
        Factor(value, [loop for loop in generic.parallel if loop in own - other], padding)
        for value, own, other, padding in zip(
            multiply.operands, varies, varies[::-1], (-0.0, 0.0), strict=True
        )
    )
    sides = [count_of(factor.loops, body.sizes) for factor in (a, b)]
    if any(isinstance(side, int) and side < MIN_SIDE for side in sides):
        return None
    return (b, a) if generic.parallel[-1] in a.loops else (a, b)


def tiled(body: Body, accumulator: Accumulator, left: Factor, right: Factor) -> None:
    generic, sizes, type = body.generic, body.sizes, accumulator.term.type
    batch = [loop for loop in generic.parallel if loop not in left.loops + right.loops]
    depth = count_of(generic.reductions, sizes)
    grid = [count_of(batch, sizes)]
    grid += [ceil_divide(count_of(factor.loops, sizes), TILE) for factor in (left, right)]
    # A tile keeps a multiprocessor about as busy as four blocks of another kernel.
    busy = count_of(range(3), grid) * 4 * BLOCK
    results = Results(body, accumulator, splits_for(body, 8 * CONTRACTION_BLOCK, busy))
    grid.append(results.splits)
    tiles = count_of(range(4), grid)
    with launch("contract", tiles, auxiliary=is_auxiliary(body)) as block:
        arrays = [block.shared(DEPTH * PITCH, type) for _ in (left, right)]
        own = position_of(block.thread, [0, 1], [0, TILE // OWN])
        with block.tiles(tiles) as tile:
            corner = position_of(tile, range(4), grid)
            at = position_of(corner[0], batch, sizes)
            firsts = [corner[1] * TILE, corner[2] * TILE]

            def products(k: Expr, sums: State) -> State:
                a, b = (
                    unpacked(load_vector(arrays[n], k * PITCH + own[n] * OWN, OWN)) for n in (0, 1)
                )
                pairs = ((x, y) for x in a for y in b)
                return [
                    x.apply("math.fma", y, sum) if sum.is_float else x * y + sum
                    for (x, y), sum in zip(pairs, sums, strict=True)
                ]

            def slab(first_term: Expr, sums: State) -> State:
                for factor, first, array in zip((left, right), firsts, arrays, strict=True):
                    _fill(block, body, factor, at, first, first_term, array)
                barrier()
                sums = fold(0, DEPTH, 1, sums, products)
                barrier()
                return sums

            def add_block(first_term: Expr, state: State) -> State:
                stop = (first_term + CONTRACTION_BLOCK).minimum(depth)
                zeros = [constant(accumulator.identity, type)] * (OWN * OWN)
                pairs = zip(
                    _cut(state, OWN * OWN), fold(first_term, stop, DEPTH, zeros, slab), strict=True
                )
                return [part for so_far, sum in pairs for part in accumulator.add(so_far, sum)]

            first_term, stride = corner[3] * CONTRACTION_BLOCK, grid[3] * CONTRACTION_BLOCK
            state = fold(
                first_term, depth, stride, accumulator.start(type) * (OWN * OWN), add_block
            )
            for number, row_state in enumerate(_cut(state, OWN)):
                row = Strip(at, left.loops, sizes, firsts[0] + own[0] * OWN + number)
                with when(row.live[0]):
                    strip = Strip(row.steps[0], right.loops, sizes, firsts[1] + own[1] * OWN, OWN)
                    results.put(strip, corner[3], _cut(row_state, OWN))
    results.finish()


def _cut(state: State, parts: int) -> list[State]:
    length = len(state) // parts
    return [state[at : at + length] for at in range(0, len(state), length)]


def _fill(
    block: Block,
    body: Body,
    factor: Factor,
    at: Position,
    first: Expr,
    first_term: Expr,
    array: ir.Value,
) -> None:
    """Computes a factor's slab into shared memory, a strip for each thread, along its layout."""
    steps, sizes = body.generic.reductions, body.sizes
    reads = body.reads([factor.value]).values()
    along_terms = any(stride_along(operand, steps[-1]) == 1 for operand in reads)
    axes: list[tuple[list[int], Expr]] = [(steps, first_term), (factor.loops, first)]
    (slow, slow_first), (fast, fast_first) = axes[::-1] if along_terms else axes
    own = position_of(block.thread, [0, 1], [0, (DEPTH if along_terms else TILE) // OWN])
    line = Strip(at, slow, sizes, slow_first + own[0])
    strip = Strip(line.steps[0], fast, sizes, fast_first + own[1] * OWN, OWN)
    values = [
        select(line.live[0] & is_live, value, factor.padding)
        for value, is_live in zip(body.evaluate(strip, [factor.value])[0], strip.live, strict=True)
    ]
    if along_terms:
        for k, value in enumerate(values):
            store(value, array, [(own[1] * OWN + k) * PITCH + own[0]])
    else:
        store_vector(values, array, own[0] * PITCH + own[1] * OWN)
