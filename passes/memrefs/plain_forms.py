"""Rewrites operations on memrefs as plainer ones on memrefs, so that few kinds are left to lift."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    constant,
    create,
    defining_op,
    emit,
    fold,
    for_range,
    if_else,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.generic_builder import Operand, copy_elements
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import (
    before,
    body_of,
    clone_block,
    has_one_use,
    operations,
    replace,
    terminator,
    walk,
)
from linfuse.passes.support.forall import bounds_of
from linfuse.passes.support.maps import evaluate_map
from linfuse.passes.support.origins import check_equal

from .buffers import ALLOCATIONS, is_memref

PARALLEL = "linfuse.parallel"
"""Within the pass, on an `scf.for`: how many loops of the nest were one parallel loop."""

# In the order of arith.AtomicRMWKind.
_ATOMICS = (
    "addf addi andi assign maximumf maxnumf maxsi maxui minimumf minnumf minsi minui mulf muli "
    "ori xori"
).split()


def use_plain_forms(entry: ir.Operation) -> None:
    for op in reversed(walk(entry, *FORMS)):
        with before(op):
            FORMS[op.name](op)


def move_here(block: ir.Block, arguments: Sequence[Expr]) -> list[Expr]:
    """Moves a block's operations to the insertion point, and gives what it yields."""
    for argument, value in zip(block.arguments, arguments, strict=True):
        argument.replace_all_uses_with(value.value)
    *ops, end = operations(block)
    for op in ops:
        ir.InsertionPoint.current.insert(op.detach_from_parent())
    return list(map(Expr, end.operands))


def _copy(op: ir.Operation) -> None:
    source, target = op.operands
    loops = tuple(range(source.type.rank))
    copy_elements(Operand(source, loops), Operand(target, loops))
    op.erase()


def _select(op: ir.Operation) -> None:
    if is_memref(op.result):
        condition, first, second = map(Expr, op.operands)
        replace(op, if_else(condition, [op.result.type], lambda: [first], lambda: [second]))


def _atomic(op: ir.Operation) -> None:
    """Steps that share an element run one after another, so none needs to be atomic."""
    memref, *position = list(op.operands)[op.name == "memref.atomic_rmw" :]
    old = shaped.extract(memref, list(map(Expr, position)))
    if len(op.regions):
        [new] = move_here(body_of(op), [old])
    else:
        kind, new = _ATOMICS[op.attributes["kind"].value], Expr(op.operands[0])
        new = new if kind == "assign" else old.apply(f"arith.{kind}", new)
    create("memref.store", [new, memref, *position])
    # For the generic one, upstream's documentation and its lowering both give what was loaded.
    replace(op, [old])


def _transfer(memref: ir.Value, vector: ir.Type) -> dict[str, ir.Attribute]:
    along_last = ir.AffineMap.get_minor_identity(memref.type.rank, vector.rank)
    return {
        "permutation_map": ir.AffineMapAttr.get(along_last),
        "in_bounds": ir.ArrayAttr.get([ir.BoolAttr.get(True)] * vector.rank),
    }


def _vector_load(op: ir.Operation) -> None:
    memref, *rest = op.operands
    type, rank = op.result.type, memref.type.rank
    position, mask = rest[:rank], rest[rank : rank + 1]
    operands = [memref, *position, constant(0, type.element_type), *mask]
    segments = [1, rank, 1, len(mask)]
    read = emit(
        "vector.transfer_read", type, *operands, segments=segments, **_transfer(memref, type)
    )
    replace(op, [emit("arith.select", type, *mask, read, rest[-1]) if mask else read])


def _vector_store(op: ir.Operation) -> None:
    if op.name == "vector.store":
        (vector, memref, *position), mask = op.operands, []
    else:
        memref, *position, lanes, vector = op.operands
        mask = [lanes]
    operands, segments = [vector, memref, *position, *mask], [1, 1, len(position), len(mask)]
    create("vector.transfer_write", operands, segments=segments, **_transfer(memref, vector.type))
    op.erase()


def _reinterpret(op: ir.Operation) -> None:
    """Its type may hide a size that it has as a number, which `size_of` does not expect."""
    if list(op.attributes["static_sizes"]) != list(op.result.type.shape):
        [offset], sizes, strides = shaped.slice_of(op)
        replace(op, [shaped.reinterpret(op.operands[0], op.result.type, sizes, strides, offset)])


def _reshape(op: ir.Operation) -> None:
    source, shape = op.operands
    sizes = [shaped.extract(shape, [axis]) for axis in range(op.result.type.rank)]
    replace(op, create(op.name, [source, *sizes], [op.result.type]).results)


def _view(op: ir.Operation) -> None:
    """The only view of new bytes, as `transform.structured.promote` writes it, is an allocation."""
    memory, _, *sizes = op.operands
    allocation = defining_op(memory, *ALLOCATIONS)
    # A view in a loop sees what the step before wrote, so it is allocated where the bytes are.
    is_beside = allocation is not None and allocation.block == op.block
    if allocation is None or not has_one_use(memory) or (sizes and not is_beside):
        raise InvalidIR(
            "memref.view must be the only use of an allocation, and in the same block if its "
            "sizes are dynamic; allocate each buffer with its own type",
            op.location,
        )
    with before(op if is_beside else allocation):
        buffer = create(allocation.name, sizes, [op.result.type], segments=[len(sizes), 0])
    replace(op, buffer.results)
    allocation.erase()


def _nest(
    op: ir.Operation,
    bounds: Sequence[Sequence[Extent]],
    initial: Sequence[Expr],
    step: Callable[[list[Expr], list[Expr]], list[Expr]],
) -> None:
    """Puts an `scf.for` for each start, stop and step in the place of a parallel loop."""

    def loops(counters: list[Expr], carried: list[Expr]) -> list[Expr]:
        if len(counters) == len(bounds):
            return step(counters, carried)
        marks = {} if counters or carried else {PARALLEL: len(bounds)}
        start, stop, by = bounds[len(counters)]
        return fold(start, stop, by, carried, lambda i, now: loops([*counters, i], now), **marks)

    replace(op, loops([], list(initial)))


def _parallel(op: ir.Operation) -> None:
    rank, operands = len(body_of(op).arguments), list(map(Expr, op.operands))
    reductions = terminator(body_of(op)).regions

    def step(counters: list[Expr], totals: list[Expr]) -> list[Expr]:
        terms = zip(reductions, totals, move_here(body_of(op), counters), strict=True)
        return [move_here(region.blocks[0], [total, term])[0] for region, total, term in terms]

    _nest(op, [operands[k : 3 * rank : rank] for k in range(rank)], operands[3 * rank :], step)


def _forall(op: ir.Operation) -> None:
    if not len(op.results):
        _nest(op, bounds_of(op), [], lambda at, _: move_here(body_of(op), at))


FORMS: dict[str, Callable[[ir.Operation], None]] = {
    "arith.select": _select,
    "memref.alloca_scope": lambda op: replace(op, move_here(body_of(op), [])),
    "memref.atomic_rmw": _atomic,
    "memref.copy": _copy,
    "memref.generic_atomic_rmw": _atomic,
    "memref.prefetch": lambda op: op.erase(),
    "memref.reinterpret_cast": _reinterpret,
    "memref.reshape": _reshape,
    "memref.view": _view,
    "scf.forall": _forall,
    "scf.parallel": _parallel,
    "vector.load": _vector_load,
    "vector.maskedload": _vector_load,
    "vector.maskedstore": _vector_store,
    "vector.store": _vector_store,
}


def as_loops(generic: Generic) -> None:
    """What a generic does, as loops of loads and stores in the order of upstream's."""
    op, sizes = generic.op, generic.sizes()
    for loop, size in enumerate(sizes):
        for axis in generic.axes_of(loop)[1:]:
            check_equal(op, f"the operands' sizes along loop {loop}", size, shaped.size_of(*axis))
    with ExitStack() as nest:
        counters = [nest.enter_context(for_range(0, size)) for size in sizes]
        positions = [evaluate_map(map, counters) for map in generic.maps]
        known = {
            inner.result: counters[inner.attributes["dim"].value].value
            for inner in generic.ops
            if inner.name == "linalg.index"
        }
        for argument, value, at in zip(generic.arguments, op.operands, positions, strict=True):
            known[argument] = shaped.extract(value, at).value if is_memref(value) else value
        for k, new in enumerate(clone_block(generic.body, known), generic.input_count):
            create("memref.store", [new, op.operands[k], *positions[k]])
