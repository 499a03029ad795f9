"""Runs a generic's scalar body for many iterations at once, one in each lane of a vector.

Unlike upstream's vectorizer, this takes loops, conditions, reads at computed positions and
checks. What all lanes share stays scalar.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    bits_of,
    constant,
    create,
    emit,
    fold,
    for_range,
    if_else,
    index,
    int_type,
    select,
    static_value,
    when,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import NODE
from linfuse.passes.rewriting import (
    attributes_of,
    body_of,
    clone,
    inputs_of,
    is_check,
    operations,
)

from .lane_sums import lane_sum
from .memory import Buffer
from .vectors import (
    Lane,
    Ramp,
    across,
    add,
    integers,
    is_uniform,
    lane_of,
    scale,
    spill,
    to_vector,
    vector_type,
)

Values = dict[ir.Value, Lane]

_DIVISIONS = ("divsi", "divui", "remsi", "remui")


@dataclass(frozen=True)
class Lanes:
    """`count` lanes, of which those in `mask` are at work. No count stands for scalar code."""

    buffers: Mapping[ir.Value, Buffer]
    count: int | None = None
    mask: Expr | None = None

    def vector(self, value: Lane) -> Expr:
        return to_vector(value, self.count)

    def type_of(self, element: ir.Type) -> ir.Type:
        return vector_type(self.count, element)

    def load(self, memref: ir.Value, position: Sequence[Lane]) -> Expr:
        return self.buffers[memref].load(position, self.count, self.mask)

    def store(self, value: Lane, memref: ir.Value, position: Sequence[Lane]) -> None:
        self.buffers[memref].store(value, position, self.count, self.mask)

    def run(self, ops: Sequence[ir.Operation], values: Values) -> None:
        """Emits `ops`, and adds their results to `values`."""
        for op in ops:
            inputs = {value: values[value] for value in inputs_of(op) if value in values}
            operands = [values[value] if value in values else Expr(value) for value in op.operands]
            results: Sequence[Lane]
            if op.name == "memref.load" and op.operands[0] in self.buffers:
                results = [self.load(op.operands[0], operands[1:])]
            elif all(map(is_uniform, inputs.values())):
                copy = clone(op, {old: self._scalar(new).value for old, new in inputs.items()})
                results = [Expr(result) for result in copy.results]
            elif op.name == "scf.for" and NODE in op.attributes:
                results = [self._node(op, inputs)]
            elif op.name == "scf.for":
                results = self._loop(op, operands, values)
            elif op.name == "scf.if":
                results = self._branches(op, operands[0], values)
            elif is_check(op):
                self._check(op, operands)
                results = []
            else:
                results = self._arithmetic(op, operands)
            values.update(zip(op.results, results, strict=True))

    @staticmethod
    def _scalar(value: Lane) -> Expr:
        assert isinstance(value, Expr)
        return value

    def _block(self, block: ir.Block, values: Values) -> list[Expr]:
        *ops, end = operations(block)
        self.run(ops, values)
        return [
            self.vector(values[value] if value in values else Expr(value)) for value in end.operands
        ]

    def _arithmetic(self, op: ir.Operation, operands: list[Lane]) -> Sequence[Lane]:
        if (
            any(isinstance(operand, Ramp) for operand in operands)
            and (ramp := _on_ramps(op, operands)) is not None
        ):
            return [ramp]
        vectors = [self.vector(operand) for operand in operands]
        if self.mask is not None and op.name.endswith(_DIVISIONS):  # An idle lane must not trap.
            vectors[1] = select(self.mask, vectors[1], 1)
        attributes = attributes_of(op)
        types = [self.type_of(result.type) for result in op.results]
        return [Expr(result) for result in create(op.name, vectors, types, **attributes).results]

    def _loop(self, op: ir.Operation, operands: list[Lane], values: Values) -> list[Expr]:
        def step(counter: Expr, carried: list[Expr]) -> list[Expr]:
            return self._block(
                body_of(op),
                values | dict(zip(body_of(op).arguments, [counter, *carried], strict=True)),
            )

        start, stop, stride = map(self._scalar, operands[:3])
        unsigned = {"unsignedCmp": True} if "unsignedCmp" in op.attributes else {}
        return fold(
            start, stop, stride, [self.vector(value) for value in operands[3:]], step, **unsigned
        )

    def _node(self, op: ir.Operation, inputs: Values) -> Expr:
        """Turns the lanes around: one at a time, with all of the loop's steps in a vector."""
        assert self.count is not None
        counter, so_far = body_of(op).arguments
        steps = tuple(range(static_value(op.operands[1]) or 0))
        varying = {old: self.vector(new) for old, new in inputs.items() if not is_uniform(new)}
        spilled = {old: spill(vector) for old, vector in varying.items()}
        cpu = next(iter(self.buffers.values())).cpu
        sums = shaped.allocate([self.count], so_far.type, "memref.alloca")
        with for_range(0, self.count) as lane:
            own: Values = {old: read(lane) for old, read in spilled.items()}
            own |= {counter: Ramp(index(0), steps), so_far: constant(0, so_far.type)}
            [terms] = Lanes(self.buffers, len(steps))._block(body_of(op), inputs | own)
            create("memref.store", [lane_sum(terms, cpu), sums, lane])
        return emit("vector.load", self.type_of(so_far.type), sums, index(0))

    def _branches(self, op: ir.Operation, condition: Lane, values: Values) -> list[Expr]:
        types, condition = (
            [self.type_of(result.type) for result in op.results],
            self._scalar(condition),
        )

        def branch(lanes: Lanes, region: ir.Region) -> list[Expr]:
            return lanes._block(region.blocks[0], dict(values)) if len(region.blocks) else []

        def under(taken: Expr, region: ir.Region) -> list[Expr]:
            if len(region.blocks) and len(region.blocks[0].operations) == 1:  # It only yields.
                return branch(self, region)
            # Skipped if no lane takes it: what the lanes share is computed without a mask.
            mask = taken if self.mask is None else taken & self.mask
            return if_else(
                across("or", mask),
                types,
                lambda: branch(replace(self, mask=mask), region),
                lambda: [constant(0, type) for type in types],
            )

        then, otherwise = op.regions
        if is_uniform(condition):
            return if_else(
                condition, types, lambda: branch(self, then), lambda: branch(self, otherwise)
            )
        pairs = zip(under(condition, then), under(~condition, otherwise), strict=True)
        return [select(condition, yes, no) for yes, no in pairs]

    def _check(self, op: ir.Operation, operands: list[Lane]) -> None:
        """Fails with the details of the first lane that fails."""
        ok, *details = map(self.vector, operands)
        failed = ~ok if self.mask is None else ~ok & self.mask
        with when(across("or", failed)):
            first = across(
                "minui", select(failed, integers(range(self.count or 1), int_type(32)), -1)
            )
            copy = clone(op, {})
            with ir.InsertionPoint(copy):
                for position, value in enumerate(
                    [constant(0, int_type(1)), *(lane_of(d, first) for d in details)]
                ):
                    copy.operands[position] = value.value


def _on_ramps(op: ir.Operation, operands: list[Lane]) -> Lane | None:
    """The result of an operation on a ramp, if it can be had without a vector of 64-bit lanes."""
    first = operands[0]
    if op.name == "arith.addi":
        return add(*operands)
    if op.name == "arith.subi":
        return add(first, scale(operands[1], -1))
    if op.name == "arith.muli" and (factor := static_value(op.operands[1])) is not None:
        return scale(first, factor)
    if op.name in ("arith.index_cast", "arith.index_castui", "arith.trunci") and isinstance(
        first, Ramp
    ):
        type = op.result.type
        return (
            Ramp(first.base.resize(type), first.offsets)
            if bits_of(type) == 64
            else first.vector(type)
        )
    return None
