"""Kernels for generics without a reduction: plain, with work for each row, and transposing."""

from collections.abc import Sequence

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    bits_for,
    ceil_divide,
    for_range,
    index,
    ravel,
    when,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import AUXILIARY
from linfuse.dialect.ir.generic_builder import Operand
from linfuse.passes.analysis.generic import stride_along

from .strips import Body, Position, Strip, count_of, position_of, stored_type, to_stored
from .threads import BLOCK, WARP_BITS, barrier, launch, store

Targets = Sequence[tuple[ir.Value, Operand]]

STAGED_ROWS = 1024
"""The rows whose staged values a block holds at once: 8 KB for a 64-bit value."""

MAX_STAGED_VALUES = 3
"""With a search tree beside them, more would not fit in shared memory."""

STRIPS_FOR_EACH_BARRIER = 8
"""A thread's work in a tile of staged rows. With 32 floats to a row, it also stages one row."""

TILE_BITS = 10
"""A transposed tile has 1,024 elements: 32 by 32, unless the array is narrower."""

MAX_TRANSPOSED = 2
"""Operands that go through shared memory, at up to 16 KB each."""


def width_of(body: Body, loops: Sequence[int], targets: Targets) -> int:
    reads = body.reads([value for value, _ in targets]).values()
    return body.width(loops, [*reads, *(operand for _, operand in targets)])


def sweep(
    body: Body, loops: Sequence[int], targets: Targets, thread: Expr, threads: Extent
) -> None:
    """One thread's part of all steps. Neighbouring threads take neighbouring strips."""
    width = width_of(body, loops, targets)
    with for_range(thread * width, count_of(loops, body.sizes), threads * width) as start:
        body.write(Strip({}, loops, body.sizes, start, width), targets)


def plain(body: Body, loops: Sequence[int], targets: Targets, auxiliary: bool = False) -> None:
    tiles = ceil_divide(count_of(loops, body.sizes), BLOCK * width_of(body, loops, targets))
    with launch("elementwise", tiles, auxiliary=auxiliary or is_auxiliary(body)) as block:
        sweep(body, loops, targets, block.number * BLOCK + block.thread, block.blocks * BLOCK)


def is_auxiliary(body: Body) -> bool:
    return AUXILIARY in body.generic.op.attributes


def with_staged_rows(body: Body, depth: int, staged: Sequence[ir.Value]) -> None:
    """`staged` varies along the first `depth` loops alone, and is computed once for each row.

    A tile is a range of the flat output, so that long and short rows both fill the GPU.
    """
    loops, sizes = body.generic.parallel, body.sizes
    count, row = count_of(loops, sizes), index(count_of(loops[depth:], sizes))
    width = width_of(body, loops, body.outputs)
    length = (row.minimum(BLOCK) * STAGED_ROWS).minimum(BLOCK * width * STRIPS_FOR_EACH_BARRIER)
    tiles = ceil_divide(count, length)
    with launch("staged_rows", tiles, auxiliary=is_auxiliary(body)) as block:
        arrays = [block.shared(STAGED_ROWS + 1, stored_type(value)) for value in staged]
        with block.tiles(tiles) as tile:
            first = Expr((tile * length).value, unsigned=True)
            stop = (first + length).minimum(count)
            first_row = first // row
            with for_range(first_row + block.thread, (stop - 1) // row + 1, BLOCK) as number:
                values = body.evaluate(Strip({}, loops[:depth], sizes, number), staged)
                for [value], array in zip(values, arrays, strict=True):
                    store(to_stored(value), array, [number - first_row])
            barrier()
            with for_range(first + block.thread * width, stop, BLOCK * width) as start:
                strip = Strip({}, loops, sizes, start, width)
                slots = [_flat(at, loops[:depth], sizes) - first_row for at in strip.steps]
                known = {
                    value: [shaped.extract(array, [slot]) for slot in slots]
                    for value, array in zip(staged, arrays, strict=True)
                }
                body.write(strip, body.outputs, known)
            barrier()


def _flat(at: Position, loops: Sequence[int], sizes: Sequence[Extent]) -> Expr:
    return ravel([at[loop] for loop in loops], [sizes[loop] for loop in loops])


def transposed_reads(body: Body) -> tuple[int, dict[ir.Value, Operand]] | None:
    """A loop other than the output's last that is contiguous in some inputs, and those."""
    *outer, inner = body.generic.parallel
    reads = body.reads(body.generic.yields).items()
    for loop in reversed(outer):
        crossed = [
            (value, x)
            for value, x in reads
            if stride_along(x, loop) == 1 and stride_along(x, inner) not in (0, 1)
        ]
        if crossed:
            return loop, dict(crossed[:MAX_TRANSPOSED])
    return None


def transposing(body: Body, down: int, reads: dict[ir.Value, Operand]) -> None:
    """Reads a tile along the loop `down`, and writes it along the last one."""
    *outer, across = body.generic.parallel
    others, sizes = [loop for loop in outer if loop != down], body.sizes
    if not others:
        _through_tiles(body, others, down, across, reads)
        return
    # Each matrix of a batch takes a tile of its own, which a small one would leave empty.
    is_large = index(sizes[down] * sizes[across]) >= BLOCK
    with when(is_large):
        _through_tiles(body, others, down, across, reads)
    with when(~is_large):
        plain(body, body.generic.parallel, body.outputs, auxiliary=True)


def _through_tiles(
    body: Body, others: list[int], down: int, across: int, reads: dict[ir.Value, Operand]
) -> None:
    sizes = body.sizes
    across_bits = bits_for(sizes[across]).minimum(
        (TILE_BITS - bits_for(sizes[down])).maximum(WARP_BITS)
    )
    down_bits = TILE_BITS - across_bits
    width, height = (index(1) << bits for bits in (across_bits, down_bits))
    grid = list(sizes)
    grid[down], grid[across] = ceil_divide(sizes[down], height), ceil_divide(sizes[across], width)
    loops = [*others, down, across]
    tiles = count_of(loops, grid)
    with launch("transpose", tiles, auxiliary=is_auxiliary(body)) as block:
        # A row has one more element, so that a column lies in different banks.
        arrays = {value: block.shared(2 << TILE_BITS, stored_type(value)) for value in reads}
        with block.tiles(tiles) as tile:
            corner = position_of(tile, loops, grid)

            def place(row: Expr, column: Expr) -> tuple[Expr, Strip, Extent]:
                at = {down: corner[down] * height + row, across: corner[across] * width + column}
                is_inside = (at[down] < sizes[down]) & (at[across] < sizes[across])
                return is_inside, Strip(corner | at), row * (width + 1) + column

            with for_range(block.thread, 1 << TILE_BITS, BLOCK) as number:
                is_inside, strip, slot = place(number & height - 1, number >> down_bits)
                with when(is_inside):
                    for value, operand in reads.items():
                        store(strip.load(operand)[0], arrays[value], [slot])
            barrier()
            with for_range(block.thread, 1 << TILE_BITS, BLOCK) as number:
                is_inside, strip, slot = place(number >> across_bits, number & width - 1)
                with when(is_inside):
                    known = {value: [shaped.extract(x, [slot])] for value, x in arrays.items()}
                    body.write(strip, body.outputs, known)
            barrier()
