"""Lowers the two uses of strides that upstream gets wrong, to `memref.reinterpret_cast`."""

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, Expr, index, product
from linfuse.dialect.ir import shaped
from linfuse.passes.rewriting import before, replace, walk


def lower_expansions(module: ir.Operation) -> None:
    for op in walk(module, "memref.expand_shape"):
        with before(op):
            replace(op, [_expanded(op)])


def lower_strided_views(module: ir.Operation) -> None:
    for op in walk(module, "memref.expand_shape", "memref.load", "memref.store"):
        with before(op):
            if op.name == "memref.expand_shape":
                replace(op, [_expanded(op)])
            else:
                _address_by_offset(op, 1 if op.name == "memref.store" else 0)


def _expanded(op: ir.Operation) -> ir.Value:
    """Upstream aborts on an axis that is split into several of dynamic size."""
    base, offset, _, strides = shaped.layout_of(op.operands[0])
    sizes = shaped.sizes_of(op.result)
    finer = [
        stride * product([sizes[inner] for inner in group[k + 1 :]])
        for stride, group in zip(strides, shaped.groups_of(op), strict=True)
        for k in range(len(group))
    ]
    return shaped.reinterpret(base, op.result.type, sizes, finer or [1] * len(sizes), offset)


def _address_by_offset(op: ir.Operation, position: int) -> None:
    """Upstream marks an index's product with its stride as unsigned and never wrapping, which
    is undefined for a reversed array. It adds a memref's offset without such marks."""
    memref, *indices = list(op.operands)[position:]
    if not indices or not isinstance(memref.type.layout, ir.StridedLayoutAttr):
        return
    base, offset, _, strides = shaped.layout_of(memref)
    offset += sum(Expr(at) * stride for at, stride in zip(indices, strides, strict=True))
    ones = [1] * len(indices)
    type = ir.MemRefType.get(
        ones, memref.type.element_type, ir.StridedLayoutAttr.get(DYNAMIC, ones)
    )
    op.operands[position] = shaped.reinterpret(base, type, ones, ones, offset)
    for axis in range(len(indices)):
        op.operands[position + 1 + axis] = index(0).value
