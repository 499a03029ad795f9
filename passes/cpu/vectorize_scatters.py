"""`vectorize-scatters`: gives a scatter with many steps a faster way for few rows and for many.

    generic {linfuse.scatter}     ->     if it counts in few rows:
                                           for each row, count its equals in a strip of bytes
                                         else if it has a range of rows, or a large output:
                                           compress a strip to the steps that name one of its rows
                                           take those in order, and prefetch their rows
                                         else:
                                           generic {linfuse.scatter}

Counts in memory take a load and a store for each step, which wait for the last step of that row.
The compression is what lets several tasks share an output (`tiling/ranges.py`) without a branch.
"""

from collections.abc import Callable, Iterator

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    bits_of,
    constant,
    create,
    defining_op,
    emit,
    fold,
    for_range,
    if_else,
    index,
    index_type,
    int_type,
    product,
    select,
    when,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.analysis.accumulators import accumulator_for
from linfuse.passes.analysis.generic import buffer_generics
from linfuse.passes.analysis.scatters import scatter_of
from linfuse.passes.common.expand_scatters import Steps
from linfuse.passes.registry import register
from linfuse.passes.rewriting import before, clone
from linfuse.passes.support.llvm import intrinsic
from linfuse.passes.targets.select_cpu import Cpu, cpu_of

from .routines.tools.lanes import compress, count_true
from .stage import STRIP
from .tiling.ranges import LEAST_RANGE, LEAST_STEPS, has_long_steps
from .vector.memory import prefetch
from .vector.vectors import across, integers, vector_type

AHEAD = 48
"""Steps between the prefetch of a row and its update. On Zen 5, 32 were best for an output in the
L3 cache, and 96 for one in memory."""

CACHED_BYTES = 1 << 19
"""A smaller output stays in the L2 cache, where prefetching it costs more than it saves."""

ROWS_AT_ONCE = 4
"""Counted from one load of the strip. Their sums also overlap in time."""

Way = Callable[[Steps, Cpu], None]


@register
def vectorize_scatters(module: ir.Operation) -> None:
    cpu = cpu_of(module)
    for generic in buffer_generics(module):
        scatter = scatter_of(generic)
        if scatter is None or not has_long_steps(generic, scatter):
            continue
        with before(generic.op):
            steps = Steps(generic, scatter)
            if ways := _ways(steps, cpu):
                _choose(steps, ways, cpu)
        if ways:
            generic.op.erase()


def _ways(steps: Steps, cpu: Cpu) -> list[tuple[Expr, Way]]:
    """Those that the static sizes allow, each with its condition."""
    generic, rows = steps.generic, steps.sizes[steps.row]
    elements = product([steps.sizes[loop] for loop in generic.parallel if loop not in steps.outer])
    is_long = index(steps.sizes[generic.reductions[-1]]) >= LEAST_STEPS
    ways: list[tuple[Expr, Way]] = []
    few = cpu.vector_bits // 8  # Counting then takes two instructions a step.
    if _adds_a_constant(steps) and not (isinstance(rows, int) and rows > few):
        ways.append((is_long & (index(rows) <= few), _count))
    if not (isinstance(elements, int) and elements < LEAST_RANGE):
        is_large = index(elements) >= CACHED_BYTES * 8 // max(bits_of(steps.output.value.type), 8)
        pays = is_large | (index(rows) < _all_rows(steps))
        ways.append((is_long & pays & (index(rows) < 1 << 31), _filter))
    return ways


def _all_rows(steps: Steps) -> Extent:
    """How many the array has, of which the task may have only a range."""
    array, loops = steps.output
    view = defining_op(array, "memref.subview")
    if view is None or steps.axes[0].offset is None or view.operands[0].type.rank != len(loops):
        return steps.sizes[steps.row]
    return shaped.sizes_of(view.operands[0])[loops.index(steps.row)]


def _choose(steps: Steps, ways: list[tuple[Expr, Way]], cpu: Cpu) -> list[Expr]:
    if not ways:
        clone(steps.generic.op, {})
        return []
    (condition, way), *others = ways
    return if_else(
        condition, [], lambda: way(steps, cpu) or [], lambda: _choose(steps, others, cpu)
    )


def _adds_a_constant(steps: Steps) -> bool:
    generic, accumulator = steps.generic, accumulator_for(steps.generic)
    if accumulator is None or accumulator.combiner != "arith.addi" or len(generic.parallel) > 1:
        return False
    ops, used = generic.needed([accumulator.term], [steps.axes[0].comparison.result])
    return used.isdisjoint(generic.arguments) and all(op.name != "linalg.index" for op in ops)


def _on_stack(count: int, bits: int) -> ir.Value:
    return shaped.allocate([count], int_type(bits), "memref.alloca")


@contextmanager
def _strips(steps: Steps, rows: ir.Value, lanes: int) -> Iterator[tuple[Expr, Expr]]:
    """Gives where each strip of steps starts, and its length. `rows` then has the row that each
    names, or -1, and after those a vector of -1."""
    *outer, loop = steps.generic.reductions
    element = rows.type.element_type
    with steps.over(steps.outer + outer), for_range(0, steps.sizes[loop], STRIP) as start:
        length = (steps.sizes[loop] - start).minimum(STRIP)
        part = shaped.subview(rows, [0], [length])
        with GenericBuilder([length]) as builder:
            row = steps.named_rows(builder, loop, start)
            builder.write([Operand(part, (0,))])
            builder.finish([_narrowed(row, steps.sizes[steps.row]).resize(element)])
        create("vector.store", [constant(-1, vector_type(lanes, element)), rows, length])
        yield start, length


def _narrowed(row: Expr, rows: Extent) -> Expr:
    """As an i32, or -1. One that was narrow is compared so, which fills twice the lanes."""
    cast = defining_op(row.value, "arith.index_cast")
    if cast is not None and cast.operands[0].type == int_type(32):
        row = Expr(cast.operands[0])
    return select(row.compare("ult", index(rows).resize(row.type)), row.resize(int_type(32)), -1)


def _count(steps: Steps, cpu: Cpu) -> None:
    """A lane's count fits a byte, since a strip has at most 64 vectors."""
    lanes, total, accumulator = (
        cpu.vector_bits // 8,
        steps.sizes[steps.row],
        accumulator_for(steps.generic),
    )
    assert accumulator is not None
    named, bytes = _on_stack(STRIP + lanes, 8), vector_type(lanes, int_type(8))
    term = steps.value_of(accumulator.term)
    with _strips(steps, named, lanes) as (_, length), for_range(0, total, ROWS_AT_ONCE) as first:
        rows = [first + k for k in range(ROWS_AT_ONCE)]
        wanted = [row.resize(int_type(8)).splat(lanes) for row in rows]

        def add(k: Expr, counts: list[Expr]) -> list[Expr]:
            vector = emit("vector.load", bytes, named, k)
            pairs = zip(counts, wanted, strict=True)
            return [_counted(count, vector == row, cpu) for count, row in pairs]

        counts = fold(0, length, lanes, [constant(0, bytes)] * ROWS_AT_ONCE, add)
        for row, count in zip(rows, counts, strict=True):
            # A row past the last has the count 0, which the last can take.
            steps.at[steps.row] = row.minimum(total - 1)
            memref, place = steps.output.value, steps.place(steps.output.loops)
            times = across("add", count.convert("arith.extui", int_type(32))).resize(term.type)
            create("memref.store", [shaped.extract(memref, place) + times * term, memref, *place])


def _counted(counts: Expr, mask: Expr, cpu: Cpu) -> Expr:
    if "avx512bw" not in cpu.features:
        return counts + mask.resize(int_type(8))
    # One masked instruction. Of a plain addition, LLVM makes two.
    return select(mask, intrinsic("llvm.uadd.sat", [counts, counts.like(1)], counts.type), counts)


def _filter(steps: Steps, cpu: Cpu) -> None:
    lanes, output = cpu.vector_bits // 32, steps.output
    rows, numbers = (_on_stack(STRIP + lanes, 32) for _ in range(2))
    words, loops = vector_type(lanes, int_type(32)), steps.generic.reductions
    loop = loops[-1]

    def keep(k: Expr, kept: list[Expr]) -> list[Expr]:
        named = emit("vector.load", words, rows, k)
        own, is_kept = integers(range(lanes), int_type(32)) + k.resize(int_type(32)), named >= 0
        for memref, vector in ((rows, named), (numbers, own)):
            create("vector.store", [compress(cpu, vector, is_kept), memref, kept[0]])
        return [kept[0] + count_true(is_kept)]

    def entry(memref: ir.Value, k: Expr) -> Expr:
        return shaped.extract(memref, [k]).resize(index_type())

    def visit(k: Expr) -> Expr:
        steps.at[steps.row] = entry(rows, k)
        steps.at[loop] = start + entry(numbers, k)
        return steps.locate(steps.axes[1:])

    def fetch(k: Expr) -> None:
        visit(k)
        steps.at.update(dict.fromkeys(steps.inner, index(0)))
        prefetch(output.value, steps.place(output.loops), True)

    def fetch_next_strip(k: Expr) -> None:
        """Read in bursts, the inputs would wait for memory, and so would the updates after them."""
        steps.at[loop] = start + entry(numbers, k) + STRIP
        for operand in steps.generic.live_inputs:
            if loop in operand.loops and set(operand.loops) <= {None, *steps.outer, *loops}:
                prefetch(operand.value, steps.place(operand.loops), False)

    with _strips(steps, rows, lanes) as (start, length):
        [count] = fold(0, length, lanes, [index(0)], keep)
        with for_range(0, count.minimum(AHEAD)) as k:
            fetch(k)
        with for_range(0, count) as k:
            fetch((k + AHEAD).minimum(count - 1))
            fetch_next_strip(k)
            inner, along = steps.loops_in_a_row(has_vectors=True)
            with when(visit(k)), steps.over(inner):
                steps.update(along)
