"""`select-search`: replaces a loop marked `linfuse.sorted` by a search, chosen by its size.

    scf.for %k = 0 to %n {           ->     %tree = generic { the boundaries, level by level }
      count + (%b[%k] < x)                  p = 2 * p + (%level0[p] < x)
    } {linfuse.sorted}                      p = 2 * p + (%level1[p] < x) ...

Up to 2**TREE_LEVELS - 1 boundaries, the tree holds them all, and the vectorizer keeps its small
levels in registers. Of more, it holds evenly spaced samples, so that building it takes constant
time, and a bisection without branches finishes in the boundaries themselves. A search with a
sequence for each row only bisects.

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
    bit_length,
    constant,
    create,
    fold,
    if_else,
    index,
    index_type,
    int_type,
    select,
    static_value,
)
from ..dialect.nest import Nest, Operand
from .registry import clean_up, register
from .rewriting import before, body_of, clone_block, replace, users, walk

TREE_LEVELS = 10
"""A tree of 1,024 entries stays in the L1 cache, and takes about a microsecond to build."""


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
                replace(loop, [start + _count(search).resize(start.type)])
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


def _count(search: _Search) -> Expr:
    attributes, kernel = search.loop.attributes, search.loop.parent
    bound = attributes[MAX_SIZE].value if MAX_SIZE in attributes else 1 << 62
    type = int_type(
        32 if bound <= 1 << 30 else 64
    )  # Narrow positions fill a register with twice as many.
    levels = min(bound.bit_length(), TREE_LEVELS) if search.sequence.type.rank == 1 else 0
    whole = bound < 1 << levels

    with before(kernel):
        axis = list(search.read.operands[1:]).index(body_of(search.loop).arguments[0])
        length = index(shaped.size_of(search.sequence, axis))
        spacing = index(1) if whole else (length >> levels) + 1
        tables = _tree(search.sequence, length, spacing, levels) if levels else []
        steps = bit_length(spacing - 1)
        length, spacing = length.resize(type), spacing.resize(type)

    position = constant(0, type)
    for table in tables:
        below = search.is_below(boundary=shaped.extract(table, [position.resize(index_type())]))
        twice = position + position
        position = select(below, twice + 1, twice)

    def bisect(step: Expr, carried: list[Expr]) -> list[Expr]:
        half = (((spacing - 1) >> step.resize(type)) + 1) >> 1
        probe = (carried[0] + (half - 1)).minimum(length - 1)
        return [select(search.is_below(position=probe), carried[0] + half, carried[0])]

    if not whole:
        [position] = fold(0, steps, 1, [position * spacing], bisect)
    return position.minimum(length)


def _tree(sequence: ir.Value, length: Expr, spacing: Expr, levels: int) -> list[ir.Value]:
    """The levels of a search tree over every `spacing`-th boundary, as slices of one table."""
    # Level l starts at entry 2**l, which aligns it. Each entry has its rank, from 1.
    ranks = [1] + [
        (2 * k + 1) << (levels - 1 - level) for level in range(levels) for k in range(1 << level)
    ]
    dense = ir.DenseElementsAttr.get(np.array(ranks, np.int16))
    order = create("arith.constant", [], [dense.type], value=dense).result
    element = sequence.type.element_type
    output = shaped.empty([len(ranks)], element)
    with Nest([len(ranks)]) as nest:
        position = (nest.read(order, (0,)).resize(index_type()) * spacing).minimum(length) - 1
        entry = if_else(
            length > 0,
            [element],
            lambda: [shaped.extract(sequence, [position])],
            lambda: [constant(0, element)],
        )
        nest.write([Operand(output, (0,))])
        table = nest.finish(entry, **{AUXILIARY: True, IN_BOUNDS: True}).result
    sizes = [1 << level for level in range(levels)]
    return [
        shaped.view(
            "tensor.extract_slice",
            [table],
            ir.RankedTensorType.get([size], element),
            [size],
            [size],
            [1],
        ).result
        for size in sizes
    ]
