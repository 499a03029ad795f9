"""`share-tables`: keeps a small table that threads read at computed positions in shared memory.

That is a search tree, mostly, whose levels are slices of one table:

    gpu.launch {                                gpu.launch workgroup(%copy) {
      %b = memref.load %level2[%p]      ->        the block copies %tree to %copy; gpu.barrier
                                                  %b = memref.load %copy[4 + %p]
"""

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, Expr, defining_op, for_range, static_value
from linfuse.dialect.ir import shaped
from linfuse.passes.registry import register
from linfuse.passes.rewriting import ancestors, before, checks_in, replace, walk
from linfuse.passes.support.signature import item_size

from .kernels.threads import BLOCK, MAX_SHARED_BYTES, Block, barrier, store

MAX_TABLE_BYTES = 8 << 10
"""A tree of 1,024 64-bit boundaries. Each block copies the table, so a larger one costs more
than it saves."""


@register
def share_tables(module: ir.Operation) -> None:
    for kernel in walk(module, "gpu.launch"):
        # A thread that fails leaves at once, and would leave its part of the table unwritten.
        if static_value(kernel.operands[3]) == BLOCK and not checks_in(kernel):
            with ir.InsertionPoint.at_block_begin(Block(kernel).body), kernel.location:
                _share(Block(kernel))


def _share(block: Block) -> None:
    loaded, reads = _from_memory(block.op), dict[ir.Value, list[tuple[ir.Operation, int]]]()
    for load in walk(block.op, "memref.load"):
        table, offset = _whole(load.operands[0])
        if _is_small(table) and block.op not in ancestors(_owner(table)):
            reads.setdefault(table, []).append((load, offset))
    written = {_whole(op.operands[1])[0] for op in walk(block.op, "memref.store")}
    copies = {}
    for table, loads in reads.items():
        [length], element = table.type.shape, table.type.element_type
        fits = block.shared_bytes + length * item_size(element) <= MAX_SHARED_BYTES - 1024
        if fits and table not in written and any(op.operands[1] in loaded for op, _ in loads):
            copies[table] = block.shared(length, element)
            with for_range(block.thread, length, BLOCK) as at:
                store(shaped.extract(table, [at]), copies[table], [at])
    if copies:
        barrier()
    for table, copy in copies.items():
        for load, offset in reads[table]:
            with before(load):
                replace(load, [shaped.extract(copy, [Expr(load.operands[1]) + offset])])


def _owner(value: ir.Value) -> ir.Operation:
    return defining_op(value) or value.owner.owner.operation


def _whole(memref: ir.Value) -> tuple[ir.Value, int]:
    """The vector that `memref` is a static slice of, and where the slice starts."""
    view = defining_op(memref, "memref.subview")
    if view is None or view.operands[0].type.rank != 1 or len(view.operands) > 1:
        return memref, 0
    if list(view.attributes["static_strides"]) != [1]:
        return memref, 0
    return view.operands[0], view.attributes["static_offsets"][0]


def _is_small(table: ir.Value) -> bool:
    shape = table.type.shape
    is_static = len(shape) == 1 and shape[0] != DYNAMIC
    return is_static and 0 < shape[0] * item_size(table.type) <= MAX_TABLE_BYTES


def _from_memory(kernel: ir.Operation) -> set[ir.Value]:
    """The values that may depend on something loaded."""
    found: set[ir.Value] = set()
    for op in walk(kernel)[1:]:
        is_load = op.name == "memref.load" or (len(op.regions) and walk(op, "memref.load"))
        if is_load or any(value in found for value in op.operands):
            found.update(op.results)
    return found
