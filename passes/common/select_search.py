"""`select-search`: replaces a loop with `linfuse.sorted` by a search, chosen by its size.

    scf.for %k = 0 to %n {           ->     %tree = generic { the boundaries, level by level }
      count + (%b[%k] < x)                  p |= %level0[p] < x
    } {linfuse.sorted}                      p |= (%level1[p] < x) << 1 ...

A binary tree holds a few boundaries whole, and the vectorizer keeps its levels in registers. Of
more it holds evenly spaced samples, so that building it takes constant time. A CPU goes on through
nodes of 16 neighbours, each of which is one vector to compare: among every 256th boundary, say,
then among every 16th, and last among the boundaries themselves.

A GPU bisects instead of that, without branches. So does a search with a sequence for each row,
which on a CPU has a tree for each. Where a call has too few values to pay for the samples or for
the tree, it builds none and bisects the more.

The comparison is copied from the loop, so this pass knows nothing of sides or dtypes. On a CPU,
`support/search_nans.py` first takes the test for NaN out of it.
Reads past the last boundary are clamped to it, which keeps the outcomes monotone.
"""

from dataclasses import dataclass
from functools import partial

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    bit_length,
    constant,
    fold,
    if_else,
    index,
    index_type,
    int_type,
    product,
    select,
    static_value,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import MAX_SIZE, NODE, SORTED
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import before, body_of, clone_block, inputs_of, replace, users, walk
from linfuse.passes.support.search_nans import without_nan_test
from linfuse.passes.support.search_tables import node_bits, samples, tree
from linfuse.passes.targets.machine import Machine, machine_of

TREE_LEVELS = 10
"""Without nodes. 1,024 entries stay in the L1 cache, and take a microsecond to build."""

CHEAP_LEVELS = 4
"""The levels after these take more instructions, so a search skips those that its nodes spare."""

ENTRIES_FOR_A_VALUE = 4
"""Building this many entries of a table costs about what the table saves one value."""


@dataclass
class _Search:
    loop: ir.Operation
    read: ir.Operation
    """The `tensor.extract` of the boundary."""

    @property
    def sequence(self) -> ir.Value:
        return self.read.operands[0]

    @property
    def rows(self) -> list[ir.Value]:
        return list(self.read.operands[1:-1])

    def is_below(self, *, position: Expr | None = None, boundary: Expr | None = None) -> Expr:
        """Whether the loop would count the boundary at `position`, or a given one."""
        counter, count = body_of(self.loop).arguments
        mapping = {count: constant(0, count.type).value}
        if position is not None:
            mapping[counter] = position.resize(index_type()).value
        if boundary is not None:
            mapping[self.read.result] = boundary.value
        return clone_block(body_of(self.loop), mapping)[0] != 0


@register
def select_search(module: ir.Operation) -> None:
    loops = [loop for loop in walk(module, "scf.for") if SORTED in loop.attributes]
    for loop in loops:
        if search := _match(loop):
            with before(loop):
                start, machine = Expr(loop.operands[3]), machine_of(module)
                with_nans = without_nan_test(loop, search.read) if machine.vector_bits else None
                count = _count(search, machine)
                if with_nans:
                    count = with_nans(count)
                if machine.vector_bits:  # LLVM then keeps tests of the count in its narrow type.
                    count = Expr(count.value, unsigned=True)
                replace(loop, [start + count.resize(start.type)])
    if loops:
        clean_up(module)


def _match(loop: ir.Operation) -> _Search | None:
    if loop.parent.name != "linalg.generic" or len(loop.results) != 1:
        return None
    lower, upper, step, start = loop.operands
    readers = users(body_of(loop).arguments[0])
    counts_from_zero = (static_value(lower), static_value(step)) == (0, 1) and not Expr(
        start
    ).is_float
    if not counts_from_zero or len(readers) != 1 or readers[0].name != "tensor.extract":
        return None
    if readers[0].parent != loop or upper in body_of(loop.parent).arguments:
        return None
    return _Search(loop, readers[0])


def _count(search: _Search, machine: Machine) -> Expr:
    attributes, sequence, rows = search.loop.attributes, search.sequence, search.rows
    bound = attributes[MAX_SIZE].value if MAX_SIZE in attributes else 1 << 62
    # Narrow positions fill a register with twice as many.
    type = int_type(32 if bound <= 1 << 30 else 64)
    axis = list(search.read.operands[1:]).index(body_of(search.loop).arguments[0])

    bits, has_vectors = node_bits(sequence), machine.vector_bits is not None

    with before(search.loop.parent):
        length = index(shaped.size_of(sequence, axis))
        values = _values_for_a_row(search) if axis == len(rows) else 1
        has_tree = not isinstance(values, int) or values > 1 if has_vectors else not rows
        levels, has_nodes = _levels(search, bound, machine) if has_tree else (0, False)
        whole = bound < 1 << levels and not rows
        spacing = index(1) if whole else (length >> levels) + 1
        tree_pays = nodes_pay = spare = None
        if has_vectors and levels and not whole:
            tree_pays = index(values) >= (1 << levels) // ENTRIES_FOR_A_VALUE
            spacing = select(tree_pays, spacing, length + 1)
        if has_nodes:
            assert tree_pays is not None
            depth = ((bit_length(length >> levels) + (bits - 1)) // bits).maximum(1)
            entries = (depth - 1) * (length >> bits)
            nodes_pay = tree_pays & (length >= (1 << bits))
            nodes_pay &= entries // ENTRIES_FOR_A_VALUE <= values
            depth = select(nodes_pay, depth, 0)
            spacing = select(nodes_pay, index(1) << depth * bits, spacing)
            upper = samples(sequence, length, (depth - 1).maximum(0))
            if (optional := min(levels - CHEAP_LEVELS, bits)) > 0:
                spare = (levels - bit_length(length >> depth * bits)).minimum(optional)
                spare = select(nodes_pay, spare, 0)
        between = spacing if spare is None else spacing >> spare
        tables = tree(sequence, length, between, levels, tree_pays) if levels else []
        steps = bit_length(spacing - 1)
        length, spacing = length.resize(type), spacing.resize(type)

    def through(level: int, path: Expr, position: Expr) -> list[Expr]:
        # Two masked operations. LLVM makes four of `2 * path + is_below`.
        entry = shaped.extract(tables[level], [*map(Expr, rows), path.resize(index_type())])
        is_below = search.is_below(boundary=entry)
        path = select(is_below, path | 1 << level, path)
        return [path, select(is_below, position | 1 << (levels - 1 - level), position)]

    def descend() -> list[Expr]:
        found = [constant(0, type)] * 2
        for level in range(levels):
            if spare is None or level < levels - optional:
                found = through(level, *found)
            else:
                step = partial(through, level, *found)
                found = if_else(spare < levels - level, [type] * 2, step, found.copy)
        return [found[1] if spare is None else found[1] >> spare.resize(type)]

    def bisect(step: Expr, carried: list[Expr]) -> list[Expr]:
        half = (((spacing - 1) >> step.resize(type)) + 1) >> 1
        probe = (carried[0] + (half - 1)).minimum(length - 1)
        return [select(search.is_below(position=probe), carried[0] + half, carried[0])]

    def by_halves() -> list[Expr]:
        return fold(0, steps, 1, [position * spacing], bisect)

    def upper_node(step: Expr, above: list[Expr]) -> list[Expr]:
        level = depth - 2 - step
        count = length >> ((level + 1) * bits).resize(type)
        return [_through_node(search, upper, [level], count, above[0])]

    def by_nodes() -> list[Expr]:
        is_deep = bound >> levels >= (1 << bits)
        [above] = fold(0, depth - 1, 1, [position], upper_node) if is_deep else [position]
        return [_through_node(search, sequence, [], length, above)]

    if tree_pays is None:
        [position] = descend()
    else:
        [position] = if_else(tree_pays, [type], descend, lambda: [constant(0, type)])
    if nodes_pay is not None:
        return if_else(nodes_pay, [type], by_nodes, by_halves)[0].minimum(length)
    return (position if whole else by_halves()[0]).minimum(length)


def _levels(search: _Search, bound: int, machine: Machine) -> tuple[int, bool]:
    """The levels of the tree, and whether nodes follow it. A node does the work of four levels,
    and costs about as much as the largest level that fits the registers."""
    needed = bound.bit_length()
    if machine.vector_bits is None or search.rows:
        return min(needed, TREE_LEVELS), False
    cheap = machine.entries_in_registers(search.sequence.type.element_type).bit_length() - 1
    if needed <= cheap:
        return needed, False
    # The top row of samples may be only as long as the tree, and must hold a whole node.
    bits = node_bits(search.sequence)
    return max(min(needed - bits, max(cheap, bits)), 1), True


def _through_node(
    search: _Search, table: ir.Value, row: list[Expr], length: Expr, above: Expr
) -> Expr:
    """How many of a row's `length` entries lie below, given how many whole nodes do."""
    bits = node_bits(table)
    first = (above << bits).minimum(length - (1 << bits))
    start = first.resize(index_type())

    def add(k: Expr, count: list[Expr]) -> list[Expr]:
        is_below = search.is_below(boundary=shaped.extract(table, [*row, start + k]))
        return [count[0] + is_below.resize(first.type)]

    return first + fold(0, (1 << bits), 1, [constant(0, first.type)], add, **{NODE: True})[0]


def _values_for_a_row(search: _Search) -> Extent:
    """How many values are searched in one sequence. 1 if that cannot be told."""
    kernel = Generic(search.loop.parent)
    if not kernel.is_plain or any(at not in inputs_of(search.loop) for at in search.rows):
        return 1
    varies, sizes = kernel.dependence, kernel.sizes()
    loops = varies[search.loop.result].difference(*(varies.get(at, ()) for at in search.rows))
    return product([sizes[loop] for loop in sorted(loops)])
