"""The bounds of the vector dialect's operations. A lane that is masked off may lie anywhere."""

import math
from collections.abc import Callable

from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    constant,
    defining_op,
    element_of,
    emit,
    index,
    index_type,
    int_type,
    product,
    ravel,
    select,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.checks import check
from linfuse.passes.analysis.transfers import Transfer, transfer_of
from linfuse.passes.rewriting import clone, replace
from linfuse.passes.support.origins import described


def flat(vector: ir.Value) -> Expr:
    """Its elements in one dimension, which is what an Expr can hold."""
    type = ir.VectorType.get([math.prod(vector.type.shape)], vector.type.element_type)
    return Expr(vector) if vector.type == type else emit("vector.shape_cast", type, vector)


def flattened(op: ir.Operation) -> ir.Operation:
    """Replaces an elementwise operation on vectors with one in one dimension, and gives that."""
    operands = {value: flat(value) for value in op.operands}
    copy = clone(op, {old: new.value for old, new in operands.items()})
    copy.result.set_type(operands[op.operands[0]].shaped(element_of(op.result.type)))
    replace(op, [emit("vector.shape_cast", op.result.type, copy.result)])
    return copy


def reduced(kind: str, vector: Expr) -> Expr:
    combiner = ir.Attribute.parse(f"#vector.kind<{kind}>")
    return emit("vector.reduction", element_of(vector.type), vector, kind=combiner)


def _transfer(op: ir.Operation) -> None:
    transfer = transfer_of(op)
    is_idle, spans = _lanes_at_work(transfer)
    padded = {axis for axis, ok in zip(transfer.axes, transfer.in_bounds, strict=True) if not ok}
    for axis, start in enumerate(transfer.start):
        size = shaped.size_of(transfer.array, axis)
        message = f"{described(op)}: index {{0}} is out of range for axis {axis}, of size {{1}}"
        if axis in padded:
            check(is_idle | (start >= 0), IndexError, message, start, size)
            continue
        for lane in spans.get(axis, [index(0)]):
            at = start + lane
            check(is_idle | at.compare("ult", size), IndexError, message, at, size)


def _lanes_at_work(transfer: Transfer) -> tuple[Expr, dict[int, list[Expr]]]:
    """Whether there is none, and else the first and the last along each axis of the array."""
    block, mask, is_idle = transfer.block, transfer.mask, constant(0, int_type(1))
    lengths = list(map(index, block.values()))
    if mask is not None and block and (made := defining_op(mask, "vector.create_mask")):
        lengths = [n.minimum(Expr(bound)) for n, bound in zip(lengths, made.operands, strict=True)]
        for length in lengths:
            is_idle |= length <= 0
    elif mask is not None:
        lanes, spans = flat(mask), {}
        number, stride = emit("vector.step", lanes.shaped(index_type())), lanes.lanes or 1
        for axis, size in block.items():
            stride //= size
            lane = number // stride % size
            first, last = select(lanes, lane, size), select(lanes, lane, 0)
            spans[axis] = [reduced("minsi", first), reduced("maxsi", last)]
        return ~reduced("or", lanes), spans
    return is_idle, {axis: [index(0), n - 1] for axis, n in zip(block, lengths, strict=True)}


def _gather(op: ir.Operation) -> None:
    transfer = transfer_of(op)
    assert transfer.offsets is not None and transfer.mask is not None
    sizes = shaped.sizes_of(transfer.array)
    at = flat(transfer.offsets).resize(index_type()) + ravel(transfer.start, sizes)
    count, lanes = index(product(sizes)), flat(transfer.mask)
    furthest = reduced("maxui", select(lanes, at, 0))
    is_inside = ~reduced("or", lanes) | furthest.compare("ult", count)
    message = f"{described(op)}: index {{0}} is out of range for {{1}} elements"
    check(is_inside, IndexError, message, furthest, count)


def _position(op: ir.Operation) -> None:
    vector, *dynamic = list(op.operands)[op.name == "vector.insert" :]
    for axis, static in enumerate(op.attributes["static_position"]):
        at, size = Expr(dynamic.pop(0)) if static == DYNAMIC else static, vector.type.shape[axis]
        if isinstance(at, Expr) or at < 0:
            message = f"{described(op)}: index {{0}} is out of range for axis {axis}, of size {{1}}"
            check(index(at).compare("ult", size), IndexError, message, at, size)


VECTOR_CHECKS: dict[str, Callable[[ir.Operation], None]] = {
    "vector.extract": _position,
    "vector.gather": _gather,
    "vector.insert": _position,
    "vector.scatter": _gather,
    "vector.transfer_read": _transfer,
    "vector.transfer_write": _transfer,
}
