"""The tables that `select-search` builds from sorted boundaries."""

import numpy as np
from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    bits_of,
    constant,
    create,
    if_else,
    index,
    index_type,
    select,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import AUXILIARY, IN_BOUNDS, MINOR
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand

_FLAGS = {AUXILIARY: True, IN_BOUNDS: True}


def node_bits(sequence: ir.Value) -> int:
    """A node has 2**bits entries: a cache line, or 16 of a narrow type."""
    return 3 if bits_of(sequence.type) == 64 else 4


def tree(
    sequence: ir.Value, length: Expr, spacing: Expr, levels: int, pays: Expr | None
) -> list[ir.Value]:
    """The levels of a binary tree over every `spacing`-th boundary, as slices of one table.

    Bit l of a position in a level says whether the search went right at level l.
    Each row of the sequence has its own. Unless it `pays`, no boundary is read.
    """
    # Level l starts at entry 2**l, which aligns it. Each entry has its rank, from 1.
    ranks, starts = [1], [0]
    for level in range(levels):
        half = 1 << (levels - 1 - level)
        ranks += [start + half for start in starts]
        starts += [start + half for start in starts]
    dense = ir.DenseElementsAttr.get(np.array(ranks, np.int16))
    order = create("arith.constant", [], [dense.type], value=dense).result
    element, rows = sequence.type.element_type, shaped.sizes_of(sequence)[:-1]
    if rows and pays is not None:
        rows[0] = select(pays, index(rows[0]), 0)
    is_read = length > 0 if pays is None else (length > 0) & pays
    output = shaped.empty([*rows, len(ranks)], element)
    with GenericBuilder([*rows, len(ranks)]) as builder:

        def entry() -> list[Expr]:
            rank = builder.read(order, (len(rows),)).resize(index_type())
            position = (rank * spacing).minimum(length) - 1
            return [shaped.extract(sequence, [*map(builder.index, range(len(rows))), position])]

        entries = if_else(is_read, [element], entry, lambda: [constant(0, element)])
        builder.write([Operand(output, tuple(range(len(rows) + 1)))])
        table = builder.finish(entries, **_FLAGS).result
    return [
        shaped.extract_slice(table, [*[0] * len(rows), 1 << level], [*rows, 1 << level])
        for level in range(levels)
    ]


def samples(sequence: ir.Value, length: Expr, levels: Expr) -> ir.Value:
    """Row l starts with the last entry of each node of row l - 1, or for row 0 of the sequence.
    The rest of it repeats the last boundary."""
    shape = [levels, length >> node_bits(sequence)]
    output = shaped.empty(shape, sequence.type.element_type)
    with GenericBuilder(shape) as builder:
        shift = (builder.index(0) + 1) * node_bits(sequence)
        rank = (builder.index(1) + 1).minimum((length >> shift) + 1)
        entry = shaped.extract(sequence, [(rank << shift).minimum(length) - 1])
        builder.write([Operand(output, (0, 1))])
        return builder.finish([entry], **_FLAGS, **{MINOR: True}).result
