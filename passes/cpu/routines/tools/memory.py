"""Typed addresses, and memory for a routine's own use."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    Number,
    bits_of,
    call,
    constant,
    create,
    emit,
    enclosing_module,
    index,
    index_type,
    int_type,
    select,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.support import llvm

_BY_OPERAND = -(1 << 31)  # In a getelementptr's constant indices.

Room = tuple[Expr, ir.Type]
"""How many elements, and of which type."""


class Pointer:
    """As C's: `p[i]` loads, `p[i] = x` stores a scalar or a vector, and `p + i` counts elements.

    Nothing checks a bound, and no address need be aligned. Elements may be of type `index`.
    """

    __slots__ = ("address", "element")

    def __init__(self, address: Expr, element: ir.Type) -> None:
        self.address, self.element = address, element

    @staticmethod
    def to_buffer(memref: ir.Value, element: ir.Type) -> Pointer:
        """To the start of a memref that has no layout."""
        number = emit("memref.extract_aligned_pointer_as_index", index_type(), memref)
        return Pointer(emit("llvm.inttoptr", llvm.pointer_type(), llvm.word(number)), element)

    @property
    def bits(self) -> int:
        return bits_of(self.element)

    def cast(self, element: ir.Type) -> Pointer:
        return Pointer(self.address, element)

    def __add__(self, offset: Extent) -> Pointer:
        """`offset` is an integer of any type. A vector of them gives a vector of addresses."""
        if isinstance(offset, int):
            if not offset:
                return self
            operands, step, type = [self.address], offset, self.address.type
        else:
            is_plain = offset.type != index_type() and offset.lanes and not offset.unsigned
            operands = [self.address, offset if is_plain else offset.resize(int_type(64))]
            step, type = _BY_OPERAND, offset.shaped(llvm.pointer_type())
        how = {"rawConstantIndices": ir.DenseI32ArrayAttr.get([step]), "elem_type": self._stored}
        return Pointer(emit("llvm.getelementptr", type, *operands, **how), self.element)

    @property
    def _stored(self) -> ir.Type:
        return int_type(64) if self.element == index_type() else self.element

    def __getitem__(self, at: Extent) -> Expr:
        value = emit("llvm.load", self._stored, (self + at).address, alignment=1)
        return value.resize(self.element) if self.element == index_type() else value

    def __setitem__(self, at: Extent, value: Number) -> None:
        value = value if isinstance(value, Expr) else constant(value, self._stored)
        stored = llvm.word(value) if value.type == index_type() else value
        create("llvm.store", [stored, (self + at).address], alignment=1)

    def load(self, at: Extent, lanes: int, mask: Expr | None = None, fill: Number = 0) -> Expr:
        """A vector. Where `mask` is false it reads nothing, and has `fill`."""
        type, address = ir.VectorType.get([lanes], self._stored), (self + at).address
        if mask is None:
            return emit("llvm.load", type, address, alignment=1)
        other = fill.splat(lanes) if isinstance(fill, Expr) else constant(fill, type)
        return emit("llvm.intr.masked.load", type, address, mask, other, alignment=_unaligned())

    def store(self, at: Extent, vector: Expr, mask: Expr | None) -> None:
        """Only the lanes where `mask` is true, or all."""
        if mask is None:
            self[at] = vector
            return
        operands = [vector, (self + at).address, mask]
        create("llvm.intr.masked.store", operands, alignment=_unaligned())

    def gather(self, at: Expr, mask: Expr | None = None) -> Expr:
        """The elements at a vector of positions, and 0 where `mask` is false."""
        type = at.shaped(self._stored)
        mask = constant(1, at.shaped(int_type(1))) if mask is None else mask
        operands = (self + at).address, mask, constant(0, type)
        return emit("llvm.intr.masked.gather", type, *operands, alignment=_unaligned())

    def copy_from(self, source: Pointer, count: Extent) -> None:
        """The two ranges may overlap."""
        length = llvm.word(index(count) * (self.bits // 8))
        call("memmove", [self.address, source.address, length], [llvm.pointer_type()])

    def clear(self, count: Extent) -> None:
        length = llvm.word(index(count) * (self.bits // 8))
        call("memset", [self.address, constant(0, int_type(32)), length], [llvm.pointer_type()])

    def update_atomically(self, operation: str, operand: Expr) -> Expr:
        """Of one index. Gives what it was before."""
        return llvm.atomic_update(operation, self.address, operand).resize(index_type())

    def prefetch(self, at: Extent) -> None:
        """For reading, into all caches. Any address is harmless."""
        manner = (constant(number, int_type(32)) for number in (0, 3, 1))
        llvm.intrinsic_call("llvm.prefetch", [(self + at).address, *manner], [])


def one_of(is_first: Expr, first: Pointer, second: Pointer) -> Pointer:
    return Pointer(select(is_first, first.address, second.address), first.element)


def _unaligned() -> ir.Attribute:
    return ir.IntegerAttr.get(int_type(32), 1)


@contextmanager
def scratch(count: Extent, element: ir.Type) -> Iterator[Pointer]:
    """Memory that starts at a cache line, in a routine or a task but not in a `shared` function."""
    buffer = shaped.allocate([count], element)
    yield Pointer.to_buffer(buffer, element)
    create("memref.dealloc", [buffer])


@contextmanager
def scratches(*rooms: Room) -> Iterator[list[Pointer]]:
    """Several arrays in one allocation, as each allocation takes time to compile.

    They follow each other without gaps, so those that must be aligned come first.
    """
    *starts, size = 0, *accumulate(count * (bits_of(type) // 8) for count, type in rooms)
    with scratch(size, int_type(8)) as memory:
        yield [(memory + at).cast(type) for at, (_, type) in zip(starts, rooms, strict=True)]


def stack(count: int, element: ir.Type) -> Pointer:
    """Some kilobytes at most, in the frame of the task or the function."""
    return Pointer.to_buffer(shaped.allocate([count], element, "memref.alloca"), element)


def table(name: str, content: bytes, element: ir.Type) -> Pointer:
    """Constant memory, which a module has once for each name."""
    module, symbol = enclosing_module(), f"linfuse.{name}"
    if symbol not in ir.SymbolTable(module):
        with ir.InsertionPoint(module.regions[0].blocks[0]):
            llvm.define_bytes(symbol, content, 64)
    return Pointer(llvm.address_of(symbol), element)
