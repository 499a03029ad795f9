"""`place-foralls`: readies each outermost `scf.forall` to run with a thread for each step.

A thread cannot allocate, so it gets a share of a buffer that the host allocates:

    scf.forall (%i) in (%n) {             %all = memref.alloc(%threads * 64)
      %tile = memref.alloc(16)      ->    scf.forall (%t) in (%threads) {
    }                                       %tile = memref.view %all[%t * 64]
                                            scf.for %i = %t to %n step %threads

Where the size of a buffer has no bound that the host can tell, the host runs the steps in turn,
and launches kernels for each. Loops within a thread become `scf.for`.
"""

from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    ceil_divide,
    defining_op,
    emit,
    for_range,
    index,
    int_type,
    product,
    static_value,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.checks import check_product
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import ancestors, before, body_of, replace, walk
from linfuse.passes.support.forall import run_step, serialize, serialize_nested, steps_of
from linfuse.passes.support.signature import item_size

from .kernels.threads import RESIDENT_THREADS, WIDEST_ACCESS

SCRATCH_BYTES = 256 << 20
"""What the threads' shares may take together. With larger tiles, fewer threads run."""


@register
def place_foralls(module: ir.Operation) -> None:
    has_changed = False
    while loop := next(filter(_needs_work, walk(module, "scf.forall")), None):
        has_changed = True
        with before(loop):
            bounds = [_most_bytes(op, loop) for op in walk(loop, "memref.alloc")]
        if any(bound is None for bound in bounds) or _hands_buffers_on(loop):
            serialize(loop)
            continue
        serialize_nested(loop)
        if bounds:
            with before(loop):
                _share_scratch(loop, [bound for bound in bounds if bound is not None])
            loop.erase()
    if has_changed:
        clean_up(module)


def _needs_work(loop: ir.Operation) -> bool:
    return len(walk(loop, "scf.forall", "memref.alloc")) > 1


def _hands_buffers_on(loop: ir.Operation) -> bool:
    """A buffer that an inner loop allocates could then live on while it allocates the next."""
    return any(
        isinstance(result.type, ir.MemRefType)
        for inner in walk(loop, "scf.for", "scf.while")
        if walk(inner, "memref.alloc")
        for result in inner.results
    )


def _most_bytes(allocation: ir.Operation, loop: ir.Operation) -> Expr | None:
    type, dynamic = allocation.result.type, iter(allocation.operands)
    bounds = [_bound(next(dynamic), loop) if n == DYNAMIC else index(n) for n in type.shape]
    sizes = [bound.maximum(0) for bound in bounds if bound is not None]
    if len(sizes) < len(bounds):
        return None
    check_product(sizes, MemoryError, "a tile has too many elements to fit in memory")
    return index(ceil_divide(product([*sizes, item_size(type)]), WIDEST_ACCESS) * WIDEST_ACCESS)


def _bound(size: ir.Value, loop: ir.Operation) -> Expr | None:
    """A value from outside the loop that `size` never exceeds."""
    if (known := static_value(size)) is not None:
        return index(known)
    op = defining_op(size)
    if loop not in ancestors(op or size.owner.owner.operation):
        return Expr(size)
    if op is None or op.name not in ("arith.minsi", "arith.maxsi"):
        return None
    a, b = (_bound(operand, loop) for operand in op.operands)
    if a is not None and b is not None:
        return a.apply(op.name, b)
    return None if op.name == "arith.maxsi" else b if a is None else a


def _share_scratch(loop: ir.Operation, lengths: list[Expr]) -> None:
    steps, share = steps_of(loop), index(sum(lengths))
    threads = (
        (SCRATCH_BYTES // share.maximum(1)).maximum(1).minimum(RESIDENT_THREADS).minimum(steps)
    )
    scratch = shaped.allocate([threads * share], int_type(8))
    outer = shaped.forall(threads, [])
    with ir.InsertionPoint(body_of(outer)):
        thread = Expr(body_of(outer).arguments[0])
        with for_range(thread, steps, threads) as step:
            run_step(loop, step)
        shaped.end_forall()
    for number, op in enumerate(walk(outer, "memref.alloc")):
        with before(op):
            start = thread * share + sum(lengths[:number])
            replace(op, [emit("memref.view", op.result.type, scratch, start, *op.operands)])
