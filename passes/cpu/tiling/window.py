"""A block of a generic's iteration space, and generics that cover just that block."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, for_range
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import SCHEDULE, SCHEDULE_CHECKSUM
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.analysis.generic import Generic, renumbered, used_loops
from linfuse.passes.support.schedules import (
    Kind,
    Schedule,
    as_attribute,
    is_overridden,
    read_schedule,
)


@dataclass
class Window:
    generic: Generic
    sizes: list[Extent]
    offsets: dict[int, Expr] = field(default_factory=dict)
    scratch: dict[ir.Value, Operand] = field(default_factory=dict)
    """Values of the body that are at hand for this block, each in a buffer of its own."""
    tiles: dict[ir.Value, ir.Value] = field(default_factory=dict)
    """For some operands, a buffer that holds only this block."""

    @classmethod
    def whole(cls, generic: Generic) -> Window:
        return cls(generic, generic.sizes())

    def narrow(self, loop: int, start: Expr, step: Extent) -> None:
        self.sizes[loop] = 1 if covers(1, step) else (self.sizes[loop] - start).minimum(step)
        self.offsets[loop] = start + self.offsets.get(loop, 0)

    @contextmanager
    def strips(self, steps: Mapping[int, Extent]) -> Iterator[None]:
        """Loops in which the window goes over what it was, in steps of these sizes."""
        with ExitStack() as loops:
            for loop, step in steps.items():
                if not covers(step, self.sizes[loop]):
                    start = loops.enter_context(for_range(0, self.sizes[loop], step))
                    self.narrow(loop, start, step)
            yield

    def shape_of(self, operand: Operand) -> list[Extent]:
        return [1 if loop is None else self.sizes[loop] for loop in operand.loops]

    def part_of(self, operand: Operand) -> Operand:
        value, loops = operand
        if value in self.tiles:
            return Operand(self.tiles[value], loops)
        if not self.offsets.keys() & set(loops):
            return operand
        offsets = [self.offsets[loop] if loop in self.offsets else 0 for loop in loops]
        return Operand(shaped.subview(value, offsets, self.shape_of(operand)), loops)

    def builder(self, loops: Sequence[int], reductions: Collection[int] = ()) -> GenericBuilder:
        own = [loops.index(loop) for loop in reductions]
        return GenericBuilder([self.sizes[loop] for loop in loops], own)

    def stage(self, values: Sequence[ir.Value], buffers: Sequence[Operand]) -> None:
        """Computes values of the body into buffers. Later generics read them from there."""
        self._build(used_loops(buffers[0].loops), (), buffers, values, {})
        self.scratch.update(zip(values, buffers, strict=True))

    def finish(self, outputs: Sequence[Operand] | None = None, **attributes: Any) -> None:
        """The generic itself. An attribute of None takes one of its own away."""
        generic, schedule = self.generic, self._schedule(has_own_outputs=not outputs)
        outputs = outputs or [self.part_of(output) for output in generic.outputs]
        kept = {
            name: value
            for name, value in (generic.own_attributes | schedule | attributes).items()
            if value is not None
        }
        self._build(range(generic.rank), generic.reductions, outputs, generic.yields, kept)

    def _schedule(self, has_own_outputs: bool) -> dict[str, Any]:
        """The attributes that hand the generic's schedule down to this block.

        A default is handed down if all that it was chosen by is the same: the body and the
        operands' layouts, and no further size is static. A size that was static still bounds the
        block's, whose type cannot say so. Else the block has none, and `schedule_of` chooses again.
        """
        generic, attributes = self.generic, self.generic.op.attributes
        if is_overridden(generic.op):
            given = read_schedule(generic.op)
            if given.kind == Kind.SHORT_ROWS and given.loop in self.offsets:  # No static length.
                given = Schedule(Kind.ELEMENTWISE, given.loop, given.lanes, squares=given.squares)
            return {SCHEDULE: as_attribute(given)}
        is_same = (
            SCHEDULE in attributes
            and not (self.scratch or self.tiles)
            and (has_own_outputs or generic.reductions)
            and generic.indexed.isdisjoint(self.offsets)
            and all(isinstance(self.sizes[loop], Expr) for loop in self.offsets)
        )
        return {name: attributes[name] for name in (SCHEDULE, SCHEDULE_CHECKSUM) if is_same}

    def _build(
        self,
        loops: Sequence[int],
        reductions: Collection[int],
        outputs: Sequence[Operand],
        wanted: Sequence[ir.Value],
        attributes: dict[str, Any],
    ) -> None:
        generic = self.generic
        ops, used = generic.needed(wanted, self.scratch)
        direct = {*wanted, *(value for op in ops for value in generic.inputs_of[op])}
        pairs = zip(generic.arguments, generic.inputs, strict=False)
        sources = {argument: self.part_of(x) for argument, x in pairs if argument in used}
        sources |= {value: operand for value, operand in self.scratch.items() if value in direct}
        with generic.op.location, self.builder(loops, reductions) as builder:

            def counter(loop: int) -> Expr:
                return builder.index(loops.index(loop)) + self.offsets.get(loop, 0)

            known = {value: builder.read(*within(x, loops)).value for value, x in sources.items()}
            so_far = builder.write([within(output, loops) for output in outputs])
            results = generic.copy_body(
                lambda k: so_far[k - generic.input_count], counter, wanted, known
            )
            builder.finish(results, **attributes)

    def fill(self, operand: Operand, value: Expr) -> None:
        """Sets all of an operand that has the window's shape."""
        loops = used_loops(operand.loops)
        with self.builder(loops) as builder:
            builder.write([within(operand, loops)])
            builder.finish([value])


def within(operand: Operand, loops: Sequence[int]) -> Operand:
    """For a generic that has only `loops`."""
    return Operand(operand.value, renumbered(operand.loops, loops))


def covers(step: Extent, size: Extent) -> bool:
    return isinstance(step, int) and isinstance(size, int) and step >= size


def on_stack(sizes: Sequence[Extent], element: ir.Type, capacity: int) -> ir.Value:
    """A buffer of up to `capacity` elements."""
    if not shaped.dynamic_part(sizes):
        return shaped.allocate(sizes, element, "memref.alloca")
    memory = shaped.allocate([capacity], element, "memref.alloca")
    return shaped.reinterpret(memory, ir.MemRefType.get(shaped.static_part(sizes), element), sizes)
