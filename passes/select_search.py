"""`select-search`: replaces a loop marked `linfuse.sorted` by a search, chosen by its size.

    scf.for %k = 0 to %n {           ->     %tree = generic { the boundaries, level by level }
      count + (%b[%k] < x)                  p = 2 * p + (%level0[p] < x)
    } {linfuse.sorted}                      p = 2 * p + (%level1[p] < x) ...

Up to 2**TREE_LEVELS - 1 boundaries, the tree holds them all, and the vectorizer keeps its small
levels in registers. Of more, it holds evenly spaced samples, so that building it takes constant
time, and a bisection without branches finishes in the boundaries themselves. A search with a
sequence for each row has a tree for each, except on a GPU. Where a call has too few values to pay
for a tree, it builds none and only bisects.

The comparison is copied from the loop, so this pass knows nothing of sides, NaN or dtypes.
Reads past the last boundary are clamped to it, which keeps the outcomes monotone.
"""

from dataclasses import dataclass

import numpy as np
from mlir import ir

from ..dialect import shaped
from ..dialect.attributes import AUXILIARY, IN_BOUNDS, MAX_SIZE, SORTED
from ..dialect.builder import (
    Expr,
    Extent,
    bit_length,
    constant,
    create,
    fold,
    if_else,
    index,
    index_type,
    int_type,
    product,
    select,
    static_value,
)
from ..dialect.nest import Nest, Operand
from .generic import Generic
from .gpu.select_gpu import CHIP
from .registry import clean_up, register
from .rewriting import before, body_of, clone_block, inputs_of, replace, users, walk

TREE_LEVELS = 10
"""A tree of 1,024 entries stays in the L1 cache, and takes about a microsecond to build."""

ENTRIES_FOR_A_VALUE = 4
"""Building this many entries of a tree costs about what the tree saves one value."""


@dataclass
class _Search:
    loop: ir.Operation
    read: ir.Operation
    """The `tensor.extract` of the boundary."""

    @property
    def sequence(self) -> ir.Value:
        return self.read.operands[0]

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
    for loop in walk(module, "scf.for"):
        if search := _match(loop):
            with before(loop):
                start = Expr(loop.operands[3])
                replace(
                    loop, [start + _count(search, CHIP in module.attributes).resize(start.type)]
                )
    clean_up(module)


def _match(loop: ir.Operation) -> _Search | None:
    if (
        SORTED not in loop.attributes
        or loop.parent.name != "linalg.generic"
        or len(loop.results) != 1
    ):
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


def _count(search: _Search, on_gpu: bool) -> Expr:
    attributes, kernel = search.loop.attributes, search.loop.parent
    bound = attributes[MAX_SIZE].value if MAX_SIZE in attributes else 1 << 62
    # Narrow positions fill a register with twice as many.
    type = int_type(32 if bound <= 1 << 30 else 64)
    axis = list(search.read.operands[1:]).index(body_of(search.loop).arguments[0])
    rows = list(search.read.operands[1:-1])

    with before(kernel):
        length = index(shaped.size_of(search.sequence, axis))
        values = _values_for_a_row(search, rows) if axis == len(rows) else 1
        has_tree = not rows if on_gpu else not isinstance(values, int) or values > 1
        levels = min(bound.bit_length(), TREE_LEVELS) if has_tree else 0
        whole = bound < 1 << levels and not rows
        spacing = index(1) if whole else (length >> levels) + 1
        pays = None
        if levels and not whole and not on_gpu:
            pays = index(values) >= (1 << levels) // ENTRIES_FOR_A_VALUE
            spacing = select(pays, spacing, length + 1)
        tables = _tree(search.sequence, length, spacing, levels, pays) if levels else []
        steps = bit_length(spacing - 1)
        length, spacing = length.resize(type), spacing.resize(type)

    def descend() -> list[Expr]:
        position = constant(0, type)
        for table in tables:
            entry = shaped.extract(table, [*map(Expr, rows), position.resize(index_type())])
            twice = position + position
            position = select(search.is_below(boundary=entry), twice + 1, twice)
        return [position]

    def bisect(step: Expr, carried: list[Expr]) -> list[Expr]:
        half = (((spacing - 1) >> step.resize(type)) + 1) >> 1
        probe = (carried[0] + (half - 1)).minimum(length - 1)
        return [select(search.is_below(position=probe), carried[0] + half, carried[0])]

    [position] = (
        descend() if pays is None else if_else(pays, [type], descend, lambda: [constant(0, type)])
    )
    if not whole:
        [position] = fold(0, steps, 1, [position * spacing], bisect)
    return position.minimum(length)


def _values_for_a_row(search: _Search, rows: list[ir.Value]) -> Extent:
    """How many values are searched in one sequence. 1 if that cannot be told."""
    kernel = Generic(search.loop.parent)
    if not kernel.is_plain or any(at not in inputs_of(search.loop) for at in rows):
        return 1
    varies, sizes = kernel.dependence, kernel.sizes()
    loops = varies[search.loop.result].difference(*(varies.get(at, ()) for at in rows))
    return product([sizes[loop] for loop in sorted(loops)])


def _tree(
    sequence: ir.Value, length: Expr, spacing: Expr, levels: int, pays: Expr | None
) -> list[ir.Value]:
    """The levels of a search tree over every `spacing`-th boundary, as slices of one table."""
    # Level l starts at entry 2**l, which aligns it. Each entry has its rank, from 1.
    ranks = [1] + [
        (2 * k + 1) << (levels - 1 - level) for level in range(levels) for k in range(1 << level)
    ]
    dense = ir.DenseElementsAttr.get(np.array(ranks, np.int16))
    order = create("arith.constant", [], [dense.type], value=dense).result
    element, rows = sequence.type.element_type, shaped.sizes_of(sequence)[:-1]
    if rows and pays is not None:
        rows[0] = select(pays, index(rows[0]), 0)
    is_read = length > 0 if pays is None else (length > 0) & pays
    output = shaped.empty([*rows, len(ranks)], element)
    with Nest([*rows, len(ranks)]) as nest:

        def entry() -> list[Expr]:
            rank = nest.read(order, (len(rows),)).resize(index_type())
            position = (rank * spacing).minimum(length) - 1
            return [shaped.extract(sequence, [*map(nest.index, range(len(rows))), position])]

        entries = if_else(is_read, [element], entry, lambda: [constant(0, element)])
        nest.write([Operand(output, tuple(range(len(rows) + 1)))])
        table = nest.finish(entries, **{AUXILIARY: True, IN_BOUNDS: True}).result
    return [
        shaped.extract_slice(table, [*[0] * len(rows), 1 << level], [*rows, 1 << level])
        for level in range(levels)
    ]
