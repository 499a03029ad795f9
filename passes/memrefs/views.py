"""A memref as a part of the tensor that holds its buffer's present contents.

Each is a `Window` on a base: on the `Buffer`, or on another window that is `Reshaped` or `Strided`.
Slices, casts and transposes of a window give a window on the same base, however many there are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_, or_
from typing import Any, TypeAlias

from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    Extent,
    constant,
    create,
    index,
    int_type,
    larger,
    ravel,
    static_value,
    unravel,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.dialect.ir.generic_builder import GenericBuilder, IndexMap, Operand
from linfuse.passes.errors import InvalidIR

Extents: TypeAlias = Sequence[Extent]

CHECKED: dict[str, Any] = {IN_BOUNDS: True}


def known(extent: Extent) -> Extent:
    """A Python int where the value is a constant, and small enough to be multiplied."""
    number = extent if isinstance(extent, int) else static_value(extent.value)
    return extent if number is None or abs(number) >= 1 << 31 else number


def as_declared(sizes: Extents, type: ir.Type) -> list[Extent]:
    """The sizes, static exactly where `type` has them so."""
    return [index(size) if n == DYNAMIC else n for size, n in zip(sizes, type.shape, strict=True)]


def _with_sizes(tensor: ir.Value, sizes: Extents) -> ir.Value:
    """A cast between two static sizes is invalid, even where a check keeps it from running."""
    shape = shaped.static_part(sizes)
    agreed = [a if a == b else DYNAMIC for a, b in zip(tensor.type.shape, shape, strict=True)]
    return shaped.cast_shape(shaped.cast_shape(tensor, agreed), shape)


def load(tensor: ir.Value, position: Extents) -> ir.Value:
    """An element that is known to be there."""
    indices, element = map(index, position), tensor.type.element_type
    return create("tensor.extract", [tensor, *indices], [element], **CHECKED).result


@dataclass(frozen=True, eq=False)
class Buffer:
    memref: ir.Value
    sizes: Extents

    def locate(self, position: Extents) -> Extents:
        return position

    def read(self, contents: ir.Value) -> ir.Value:
        return contents

    def write(self, contents: ir.Value, new: ir.Value) -> ir.Value:
        return new


@dataclass(frozen=True, eq=False)
class Reshaped:
    source: Window
    sizes: Extents
    groups: Sequence[Sequence[int]]
    """For each axis of the side that has fewer, the axes of the other side that make it up."""

    def locate(self, position: Extents) -> Extents:
        old, groups = self.source.sizes, self.groups
        if len(self.sizes) >= len(old):
            parts = (([position[k] for k in g], [self.sizes[k] for k in g]) for g in groups)
            return self.source.locate([ravel(*part) for part in parts])
        inner = [
            at
            for flat, group in zip(position, groups, strict=True)
            for at in unravel(index(flat), [larger(old[k], 1) for k in group])
        ]
        return self.source.locate(inner or [0] * len(old))

    def read(self, contents: ir.Value) -> ir.Value:
        return self._regrouped(self.source.read(contents), self.sizes)

    def write(self, contents: ir.Value, new: ir.Value) -> ir.Value:
        return self.source.write(contents, self._regrouped(new, self.source.sizes))

    def _regrouped(self, tensor: ir.Value, sizes: Extents) -> ir.Value:
        if not self.groups:  # One side has no axes, and the other only axes of size 1.
            element = load(tensor, [0] * tensor.type.rank)
            type = ir.RankedTensorType.get([1] * len(sizes), element.type)
            tensor = create("tensor.from_elements", [element], [type]).result
        elif len(sizes) < tensor.type.rank:
            tensor = shaped.collapse(tensor, list(map(len, self.groups)))
        else:
            tensor = shaped.expand(tensor, [[sizes[k] for k in group] for group in self.groups])
        return _with_sizes(tensor, sizes)


@dataclass(frozen=True, eq=False)
class Strided:
    """Elements of a vector at any strides. Several positions may share one."""

    source: Window
    sizes: Extents
    offset: Extent
    strides: Extents

    def locate(self, position: Extents) -> Extents:
        steps = (at * stride for at, stride in zip(position, self.strides, strict=True))
        return self.source.locate([sum(steps, self.offset)])

    def read(self, contents: ir.Value) -> ir.Value:
        loops = tuple(range(len(self.sizes)))
        output = shaped.empty(self.sizes, contents.type.element_type)
        with GenericBuilder(self.sizes) as builder:
            builder.write([Operand(output, loops)])
            element = load(contents, self.locate(list(map(builder.index, loops))))
            return builder.finish([Expr(element)]).result

    def write(self, contents: ir.Value, new: ir.Value) -> ir.Value:
        raise InvalidIR(
            "only stores, copies and generics can write a memref.reinterpret_cast that is not "
            "contiguous; use memref.subview",
            ir.Location.current,
        )


@dataclass(frozen=True, eq=False)
class Window:
    """A block of its base, of which the memref has the axes `axes`. The others have size 1."""

    base: Buffer | Reshaped | Strided
    offsets: Extents
    extents: Extents
    strides: Extents
    axes: Sequence[int]
    is_whole: bool

    @staticmethod
    def on(base: Buffer | Reshaped | Strided) -> Window:
        rank = len(base.sizes)
        return Window(base, [0] * rank, base.sizes, [1] * rank, range(rank), True)

    @property
    def sizes(self) -> list[Extent]:
        return [self.extents[axis] for axis in self.axes]

    @property
    def chain(self) -> list[Window]:
        """The windows that lead to this one, from that on the buffer."""
        return [self] if isinstance(self.base, Buffer) else [*self.base.source.chain, self]

    @property
    def buffer(self) -> Buffer:
        return self.base if isinstance(self.base, Buffer) else self.base.source.buffer

    @property
    def loops(self) -> IndexMap:
        """For each axis of the block, the memref's axis, if it has kept it."""
        return tuple(
            self.axes.index(k) if k in self.axes else None for k in range(len(self.extents))
        )

    def resized(self, sizes: Extents) -> Window:
        pairs = zip(self.loops, self.extents, strict=True)
        return replace(self, extents=[old if k is None else sizes[k] for k, old in pairs])

    def sliced(self, offsets: Extents, sizes: Extents, strides: Extents) -> Window:
        pairs = zip(self.loops, self.strides, strict=True)
        steps = [old if k is None else old * strides[k] for k, old in pairs]
        return replace(
            self.resized(sizes), offsets=self._in_base(offsets), strides=steps, is_whole=False
        )

    def with_axes(self, axes: Sequence[int]) -> Window:
        return replace(self, axes=[self.axes[k] for k in axes])

    def _in_base(self, position: Extents) -> list[Extent]:
        parts = zip(self.loops, self.offsets, self.strides, strict=True)
        return [start if k is None else start + position[k] * step for k, start, step in parts]

    def locate(self, position: Extents) -> Extents:
        """Where an element is in the buffer."""
        return self.base.locate(self._in_base(position))

    def read_block(self, contents: ir.Value) -> ir.Value:
        """The elements, with the axes of the base."""
        whole = self.base.read(contents)
        if self.is_whole:
            return _with_sizes(whole, self.extents)
        type = ir.RankedTensorType.get(shaped.static_part(self.extents), whole.type.element_type)
        return self._slice("tensor.extract_slice", [whole], type)

    def write_block(self, contents: ir.Value, block: ir.Value) -> ir.Value:
        """The buffer's contents after a write."""
        if self.is_whole:
            return self.base.write(contents, _with_sizes(block, self.base.sizes))
        whole = self.base.read(contents)
        new = self._slice("tensor.insert_slice", [block, whole], whole.type)
        return self.base.write(contents, new)

    def _slice(self, name: str, operands: list[ir.Value], type: ir.Type) -> ir.Value:
        # The view has been checked. With static offsets, the verifier would reject what fails that.
        offsets, strides = list(map(index, self.offsets)), self.strides
        steps = [step if isinstance(step, int) and step > 0 else index(step) for step in strides]
        return shaped.view(name, operands, type, offsets, self.extents, steps, **CHECKED).result

    def read(self, contents: ir.Value) -> ir.Value:
        """The elements, with the axes of the memref."""
        return self._rearranged(self.read_block(contents), self.loops, self._own_loops)

    def write(self, contents: ir.Value, new: ir.Value) -> ir.Value:
        new = _with_sizes(new, self.sizes)
        return self.write_block(contents, self._rearranged(new, self._own_loops, self.loops))

    @property
    def _own_loops(self) -> IndexMap:
        return tuple(range(len(self.axes)))

    def _rearranged(self, tensor: ir.Value, old: IndexMap, new: IndexMap) -> ir.Value:
        if old == new:
            return tensor
        sizes = [1 if k is None else self.sizes[k] for k in new]
        output = shaped.empty(sizes, tensor.type.element_type)
        with GenericBuilder(self.sizes) as builder:
            element = builder.read(tensor, old)
            builder.write([Operand(output, new)])
            return builder.finish([element]).result


def all_of(conditions: Sequence[Expr]) -> Expr:
    return reduce(and_, conditions) if conditions else constant(True, int_type(1))


def any_of(conditions: Sequence[Expr]) -> Expr:
    return reduce(or_, conditions) if conditions else constant(False, int_type(1))
