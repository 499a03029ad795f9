"""The memory of a task, which cannot ask Python for any, and so takes it from `malloc`.

A check that fails ends the task at once. So the blocks that it holds form a ring, by two pointers
at the start of each, and the task frees what is in the ring before it returns a failure.
"""

import math
from collections.abc import Callable

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    advance,
    call,
    create,
    emit,
    index,
    int_type,
    product,
    when,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.checks import check, check_product
from linfuse.passes.rewriting import before, body_of, checks_in, replace, walk
from linfuse.passes.support import llvm
from linfuse.passes.support.signature import item_size
from linfuse.passes.targets.select_cpu import CACHE_LINE

MAX_FRAME_BYTES = 64 << 10
"""Of the buffers on the stack of the entry, or of a step: half of a thread's stack under musl."""

_FREE_ALL = "linfuse.free_ring"
_NEXT, _PREVIOUS, _HEADER = 0, 8, 16
"""Bytes from the start of a block."""


def bound_stack(scope: ir.Operation) -> list[ir.Value]:
    """Allocates at the start of `scope` the buffers that its stack has no room for."""
    used, moved = 0, []
    for op in walk(scope, "memref.alloca"):
        type = op.result.type
        if type.has_static_shape:
            used += math.prod(type.shape) * item_size(type)
            if used > MAX_FRAME_BYTES:
                with ir.InsertionPoint.at_block_begin(body_of(scope)), op.location:
                    moved.append(shaped.allocate(type.shape, type.element_type))
                replace(op, moved[-1:])
    return moved


def address_of(buffer: ir.Value) -> Expr:
    """Of the block that was allocated for it."""
    return llvm.field(llvm.bridge(buffer, llvm.converted(buffer.type)), llvm.pointer_type(), 0)


def bind_memory(task: ir.Operation) -> Callable[[], object]:
    """Returns what emits the code that must come before a failure."""
    allocations, ring = walk(task, "memref.alloc"), None
    if allocations and (len(allocations) > 1 or checks_in(task)):
        _define_free_all(task.parent)
        with ir.InsertionPoint.at_block_begin(body_of(task)):
            ring = llvm.spill([llvm.null()] * 2, body_of(task))
            _join(ring, ring)
    for op in allocations:
        with before(op):
            _allocate(op, ring)
    for op in walk(task, "memref.dealloc"):
        with before(op):
            _free(address_of(op.operands[0]), is_in_ring=ring is not None)
        op.erase()
    return lambda: ring is None or call(_FREE_ALL, [ring])


def _allocate(op: ir.Operation, ring: Expr | None) -> None:
    type, sizes = op.result.type, shaped.sizes_of(op.result)
    check_product(sizes, MemoryError, "a tile has too many elements to fit in memory")
    # glibc's aligned_alloc is several times as slow as its malloc.
    length = llvm.word(product([*sizes, item_size(type)]) + (_HEADER + CACHE_LINE))
    block = Expr(call("malloc", [length], [llvm.pointer_type()]).result)
    check(~llvm.is_null(block), MemoryError, "a tile of {0} bytes cannot fit", length)
    if ring is not None:
        _join(block, _neighbour(ring, _NEXT))
        _join(ring, block)
    data = llvm.aligned(_at(block, _HEADER), CACHE_LINE)
    replace(op, [llvm.memref_at(data, type, sizes, shaped.contiguous_strides(sizes), block)])


def _free(block: Expr, is_in_ring: bool) -> None:
    if is_in_ring:
        _join(_neighbour(block, _PREVIOUS), _neighbour(block, _NEXT))
    call("free", [block])


def _at(block: Expr, offset: int) -> Expr:
    return llvm.advanced(block, index(offset)) if offset else block


def _neighbour(block: Expr, side: int) -> Expr:
    return llvm.load(llvm.pointer_type(), _at(block, side))


def _join(first: Expr, second: Expr) -> None:
    create("llvm.store", [second, _at(first, _NEXT)])
    create("llvm.store", [first, _at(second, _PREVIOUS)])


def _define_free_all(module: ir.Operation) -> None:
    if _FREE_ALL in ir.SymbolTable(module):
        return
    type = ir.FunctionType.get([llvm.pointer_type()], [])
    with ir.InsertionPoint(body_of(module)):
        function = create(
            "func.func", regions=1, sym_name=_FREE_ALL, function_type=type, sym_visibility="private"
        )
    block = function.regions[0].blocks.append(*type.inputs)
    ring = Expr(block.arguments[0])

    def frees_one(_: Expr) -> Expr:
        first = _neighbour(ring, _NEXT)
        here, start = (emit("llvm.ptrtoint", int_type(64), x) for x in (first, ring))
        with when(is_block := here != start):
            _free(first, is_in_ring=True)
        return is_block

    with ir.InsertionPoint(block):
        advance(0, 1, frees_one)
        create("func.return")
