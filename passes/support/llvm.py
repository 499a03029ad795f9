"""Builders for the little of the LLVM dialect that passes write themselves."""

from collections.abc import Sequence

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, constant, create, emit, index, int_type


def pointer_type() -> ir.Type:
    return ir.Type.parse("!llvm.ptr")


def struct_type(fields: Sequence[ir.Type]) -> ir.Type:
    return ir.Type.parse(f"!llvm.struct<({', '.join(map(str, fields))})>")


def converted(type: ir.Type) -> ir.Type:
    """What upstream's conversions make of a type."""
    if isinstance(type, ir.MemRefType):
        shape = [ir.Type.parse(f"!llvm.array<{type.rank} x i64>")] * 2 if type.rank else []
        return struct_type([pointer_type(), pointer_type(), int_type(64), *shape])
    if isinstance(type, ir.VectorType):
        return ir.VectorType.get(type.shape, converted(type.element_type))
    return int_type(64) if isinstance(type, ir.IndexType) else type


def bridge(value: Expr | ir.Value, type: ir.Type) -> Expr:
    """A value as its converted type, or back. The cast cancels once all is converted."""
    return emit("builtin.unrealized_conversion_cast", type, value)


def word(value: Extent) -> Expr:
    return index(value).resize(int_type(64))


def insert(aggregate: Expr, value: Expr, *position: int) -> Expr:
    return emit(
        "llvm.insertvalue",
        aggregate.type,
        aggregate,
        value,
        position=ir.DenseI64ArrayAttr.get(position),
    )


def field(aggregate: Expr, type: ir.Type, *position: int) -> Expr:
    return emit("llvm.extractvalue", type, aggregate, position=ir.DenseI64ArrayAttr.get(position))


def load(type: ir.Type, address: Expr) -> Expr:
    return emit("llvm.load", type, address)


def atomic_update(operation: str, address: Expr, operand: Extent) -> Expr:
    """Applies "add" or "max" to a signed word, which orders no other access. Gives the old one."""
    number, monotonic = {"add": 1, "max": 7}[operation], 2  # AtomicBinOp and AtomicOrdering.
    operands = address, word(operand)
    return emit("llvm.atomicrmw", int_type(64), *operands, bin_op=number, ordering=monotonic)


def spill(values: Sequence[Expr], function_body: ir.Block) -> Expr:
    """The address of a struct of `values` on the stack."""
    record = emit("llvm.mlir.poison", struct_type([value.type for value in values]))
    for position, value in enumerate(values):
        record = insert(record, value, position)
    with ir.InsertionPoint.at_block_begin(function_body):
        address = emit(
            "llvm.alloca", pointer_type(), constant(1, int_type(64)), elem_type=record.type
        )
    create("llvm.store", [record, address])
    return address


def memref_at(
    data: Expr,
    type: ir.Type,
    sizes: Sequence[Extent],
    strides: Sequence[Extent],
    block: Expr | None = None,
) -> Expr:
    """`block` is what was allocated, if the data does not start there."""
    descriptor = emit("llvm.mlir.poison", converted(type))
    for position, value in enumerate([data if block is None else block, data, word(0)]):
        descriptor = insert(descriptor, value, position)
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        descriptor = insert(insert(descriptor, word(size), 3, axis), word(stride), 4, axis)
    return bridge(descriptor, type)


def intrinsic_call(
    name: str, operands: Sequence[Expr | ir.Value], types: Sequence[ir.Type]
) -> ir.Operation:
    bundles, segments = ir.DenseI32ArrayAttr.get([]), [len(operands), 0]
    return create(
        "llvm.call_intrinsic", operands, types, 0, segments, intrin=name, op_bundle_sizes=bundles
    )


def intrinsic(name: str, operands: Sequence[Expr | ir.Value], type: ir.Type) -> Expr:
    return Expr(intrinsic_call(name, operands, [type]).result)


def aligned(address: Expr, alignment: int) -> Expr:
    """The first multiple of a power of two from `address` on."""
    return advanced(address, -emit("llvm.ptrtoint", int_type(64), address) & alignment - 1)


def advanced(address: Expr, bytes: Expr) -> Expr:
    by_operand = ir.DenseI32ArrayAttr.get([-(1 << 31)])
    how = {"rawConstantIndices": by_operand, "elem_type": int_type(8)}
    return emit("llvm.getelementptr", pointer_type(), address, word(bytes), **how)


def is_null(address: Expr) -> Expr:
    return emit("llvm.ptrtoint", int_type(64), address) == 0


def null() -> Expr:
    return emit("llvm.mlir.zero", pointer_type())


def address_of(symbol: str) -> Expr:
    return emit("llvm.mlir.addressof", pointer_type(), global_name=ir.FlatSymbolRefAttr.get(symbol))


def define_bytes(
    symbol: str,
    content: bytes,
    alignment: int = 1,
    is_constant: bool = True,
    linkage: str = "internal",
) -> None:
    """A global of the module at the insertion point. As a string, LLVM takes it at any size."""
    op = create(
        "llvm.mlir.global",
        regions=1,
        sym_name=symbol,
        global_type=ir.Type.parse(f"!llvm.array<{len(content)} x i8>"),
        linkage=ir.Attribute.parse(f"#llvm.linkage<{linkage}>"),
        value=ir.StringAttr.get(content),
        alignment=alignment,
    )
    if is_constant:
        op.attributes["constant"] = ir.UnitAttr.get()
