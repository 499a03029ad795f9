"""Loops and conditions that carry vectors: as pieces, or in a buffer if they are large."""

import math

import numpy as np
from mlir import ir

from linfuse.dialect.builder import Expr, create
from linfuse.passes.rewriting import attributes_of

from .pieces import Pieces, Row, last_long_axis, rows_of
from .scratch import scratch


def is_vector(value: ir.Value) -> bool:
    return isinstance(value.type, ir.VectorType)


class Carried:
    def __init__(self, pieces: Pieces) -> None:
        self.pieces = pieces
        self.replaced: list[ir.BlockArgument] = []
        """The arguments to erase once their users are gone."""
        self._buffers: dict[tuple[ir.Operation, bool, int], ir.Value] = {}

    def rebuild(self, op: ir.Operation) -> None:
        """Makes a loop, a condition or the end of one anew, with the pieces of its vectors after
        its other values."""
        operands = [Expr(value) for value in op.operands if not is_vector(value)]
        vectors = list(filter(is_vector, op.operands))
        operands += [
            self.pieces.piece(self.pieces[x][at]) for x in vectors for at, _ in self._rows(x)
        ]
        # One may be read from the buffer that another is written to, so all are copied first.
        copies = {
            k: self.pieces.copy(self.pieces[x]) for k, x in enumerate(vectors) if not self._rows(x)
        }
        kept = [x for x in op.results if not is_vector(x)]
        given = list(filter(is_vector, op.results))
        types = [x.type for x in kept] + [type for x in given for _, type in self._rows(x)]
        new = create(op.name, operands, types, len(op.regions), **attributes_of(op))
        with ir.InsertionPoint(new):
            owner = new if len(op.regions) else op.parent
            for k, copy in copies.items():
                target = self._buffer(owner, op.name == "scf.condition", k, vectors[k])
                self.pieces.copy(self.pieces.stored_in(copy, [copy.type.shape[0]]), target)
        results, is_while = list(new.results), op.name == "scf.while"
        for old in kept:
            old.replace_all_uses_with(results.pop(0))
        for k, vector in enumerate(given):
            self._assemble(vector, results, new, is_while, k)
        for number, (source, target) in enumerate(zip(op.regions, new.regions, strict=True)):
            for block in list(source.blocks):
                block.append_to(target)
            for block in target.blocks:
                for k, vector in enumerate(list(filter(is_vector, block.arguments))):
                    parts = [
                        block.add_argument(type, op.location) for _, type in self._rows(vector)
                    ]
                    self._assemble(vector, parts, new, is_while and number == 1, k)
                    self.replaced.append(vector)

    def _rows(self, vector: ir.Value) -> list[tuple[Row, ir.Type]]:
        """The places and types of its pieces. There are none if it goes through a buffer."""
        shape, element = vector.type.shape, vector.type.element_type
        if not self.pieces.unrolls(math.prod(shape), width := self.pieces.width_for(element)):
            return []
        sizes = (
            (at, np.empty(shape)[at].size) for at in rows_of(shape, last_long_axis(shape), width)
        )
        return [(at, ir.VectorType.get([n], element) if n > 1 else element) for at, n in sizes]

    def _buffer(
        self, owner: ir.Operation, by_condition: bool, k: int, vector: ir.Value
    ) -> ir.Value:
        """For the k-th vector of `owner`. An `scf.while` has others that `scf.condition` passes."""
        if (key := (owner, by_condition, k)) not in self._buffers:
            self._buffers[key] = scratch(math.prod(vector.type.shape), vector.type.element_type)
        return self._buffers[key]

    def _assemble(
        self,
        vector: ir.Value,
        parts: list[ir.Value],
        owner: ir.Operation,
        by_condition: bool,
        k: int,
    ) -> None:
        """Takes the vector's pieces from the start of `parts`."""
        shape, rows = vector.type.shape, self._rows(vector)
        if rows:
            elements = np.empty(shape, np.int64)
            for at, _ in rows:
                elements[at] = self.pieces.add(Expr(parts.pop(0)))
        else:
            elements = self.pieces.stored_in(self._buffer(owner, by_condition, k, vector), shape)
        self.pieces[vector] = elements
