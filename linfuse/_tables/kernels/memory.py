"""Builders for memory that is known by its address, as the buffers of Arrow are."""

from collections.abc import Callable, Sequence

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    call,
    constant,
    create,
    emit,
    if_else,
    index_type,
    int_type,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import MINOR
from linfuse.dialect.ir.dtypes import DType, element_type
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.dialect.ir.scalars import typed
from linfuse.passes.support import llvm

WORD = 8
"""The bytes of an address, and of each number in a plan. In IR, both have the type `index`."""


def pointer(address: Expr) -> Expr:
    return emit("llvm.inttoptr", llvm.pointer_type(), llvm.word(address))


def load(type: ir.Type, address: Expr) -> Expr:
    """The address need not be aligned."""
    return emit("llvm.load", type, pointer(address), alignment=1)


def unsigned(number: Expr) -> Expr:
    return Expr(number.value, unsigned=True)


def as_index(number: Expr) -> Expr:
    return number.resize(index_type())


def load_word(address: Expr, position: Extent = 0) -> Expr:
    return as_index(load(int_type(64), address + position * WORD))


def store(value: Expr, address: Expr) -> None:
    stored = llvm.word(value) if value.type == index_type() else value
    create("llvm.store", [stored, pointer(address)], alignment=1)


def address_of(memref: ir.Value) -> Expr:
    return emit("memref.extract_aligned_pointer_as_index", index_type(), memref)


def stack(size: int) -> Expr:
    """The address of so many bytes in the function's frame."""
    return address_of(shaped.allocate([size], int_type(8), "memref.alloca"))


def choose(
    condition: Expr, then: Callable[[], Expr], otherwise: Callable[[], Expr], type: ir.Type
) -> Expr:
    """As `select`, but only the chosen side runs."""
    return if_else(condition, [type], lambda: [then()], lambda: [otherwise()])[0]


def prefetch(address: Expr) -> None:
    """For reading, into all caches. Any address is harmless."""
    manner = (constant(number, int_type(32)) for number in (0, 3, 1))
    llvm.intrinsic_call("llvm.prefetch", [pointer(address), *manner], [])


def copy_bytes(target: Expr, source: Expr, count: Expr) -> None:
    call("memcpy", [pointer(target), pointer(source), llvm.word(count)], [llvm.pointer_type()])


def are_equal(a: Expr, b: Expr, count: Expr) -> Expr:
    operands = [pointer(a), pointer(b), llvm.word(count)]
    return Expr(call("memcmp", operands, [int_type(32)]).result) == 0


class View:
    """An array at an address. Its strides count elements, and are those of C by default."""

    def __init__(
        self,
        address: Expr,
        dtype: DType,
        sizes: Sequence[Extent],
        strides: Sequence[Extent] | None = None,
    ) -> None:
        strides = strides or shaped.contiguous_strides(sizes)
        layout = ir.StridedLayoutAttr.get(0, shaped.static_part(strides))
        type = ir.MemRefType.get(shaped.static_part(sizes), element_type(dtype), layout)
        self.memref = llvm.memref_at(pointer(address), type, sizes, strides).value
        self.dtype, self.sizes = dtype, sizes

    def __getitem__(self, position: Extent) -> Expr:
        at = position if isinstance(position, int) else as_index(position)
        return typed(shaped.extract(self.memref, [at]).value, self.dtype)

    def fill_by_position(self, body: Callable[[Expr], Expr]) -> None:
        with GenericBuilder(self.sizes) as builder:
            result = body(builder.index(0))
            builder.write([Operand(self.memref, (0,))])
            builder.finish([result], **{MINOR: True})

    def fill(self, body: Callable[..., Expr], *inputs: "View") -> None:
        """Sets each element of a vector to `body` of the elements of `inputs`, in vector code."""
        with GenericBuilder(self.sizes) as builder:
            result = body(*(typed(builder.read(x.memref, (0,)).value, x.dtype) for x in inputs))
            builder.write([Operand(self.memref, (0,))])
            builder.finish([result], **{MINOR: True})
