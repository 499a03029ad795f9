"""Reads and writes of vectors: by rows where those lie along memory, and else lane by lane."""

from collections.abc import Sequence
from functools import reduce
from operator import and_

import numpy as np
from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    constant,
    create,
    emit,
    if_else,
    index_type,
    larger,
    ravel,
    unravel,
    when,
)
from linfuse.dialect.ir import shaped
from linfuse.passes.analysis.transfers import READS, Transfer, transfer_of

from .pieces import Elements, Pieces, rows_of
from .scratch import holds_vectors
from .shuffles import counting


def move(pieces: Pieces, op: ir.Operation) -> list[Elements]:
    transfer, is_read = transfer_of(op), op.name in READS
    type, along = transfer.array.type.element_type, [k for k in transfer.axes if k is not None]
    values = pieces[constant(0, type).value if transfer.value is None else transfer.value]
    if transfer.offsets is None:
        shape, offsets = list(transfer.block.values()), []
        values = values.transpose(np.argsort(along).tolist()) if values.ndim else values
        masks = _masks(pieces, transfer)
    else:
        shape, offsets, masks = transfer.shape, [pieces[transfer.offsets]], [pieces[transfer.mask]]
    operands = [np.broadcast_to(x, shape) for x in (values, *offsets, *masks)]

    def one_row(at: Sequence[Extent], rows: list[Expr]) -> list[Expr]:
        position = _gathered_at(transfer, rows[1]) if offsets else _position(transfer, at)
        mask = reduce(and_, rows[-len(masks) :]) if masks else None
        return (_load if is_read else _store)(transfer.array, position, mask, rows[0])

    width, results = (
        pieces.width_for(type) if _has_dense_rows(transfer) else 1,
        np.empty(shape, np.int64),
    )
    if pieces.unrolls(results.size, width):
        pieces.spend(results.size // min(width, 8))
        for at in rows_of(shape, -1, width):
            starts = [k.start if isinstance(k, slice) else k or 0 for k in at]
            for row in one_row(starts, [pieces.piece(operand[at]) for operand in operands]):
                results[at] = pieces.add(row)
    else:
        for buffer in pieces.map_to_buffers(one_row, operands, width):
            results = pieces.stored_in(buffer, shape)
    if is_read and not offsets:
        repeated = tuple(k for k, axis in enumerate(transfer.axes) if axis is None)
        results = np.expand_dims(
            results.transpose([sorted(along).index(k) for k in along]), repeated
        )
    return [results] * is_read


def _has_dense_rows(transfer: Transfer) -> bool:
    type = transfer.array.type
    if transfer.offsets is not None or transfer.block.get(type.rank - 1, 1) == 1:
        return False
    return holds_vectors(transfer.array) and type.get_strides_and_offset()[0][-1] == 1


def _masks(pieces: Pieces, transfer: Transfer) -> list[Elements]:
    """A lane is at work where all of these hold."""
    block = transfer.block
    masks = [] if transfer.mask is None else [pieces[transfer.mask].reshape(list(block.values()))]
    for axis, is_inside in zip(transfer.axes, transfer.in_bounds, strict=True):
        if axis is not None and not is_inside:
            left = pieces.scalar(shaped.size_of(transfer.array, axis) - transfer.start[axis])
            lanes = counting(pieces, block[axis], list(block).index(axis), len(block))
            masks.append(pieces.map(Expr.__lt__, lanes, left))
    return masks


def _position(transfer: Transfer, at: Sequence[Extent]) -> list[Expr]:
    steps = dict(zip(transfer.block, at, strict=False))
    return [start + steps.get(axis, 0) for axis, start in enumerate(transfer.start)]


def _gathered_at(transfer: Transfer, offset: Expr) -> list[Expr]:
    """A lane that is masked off must not divide by the size of an empty axis."""
    sizes = shaped.sizes_of(transfer.array)
    flat = ravel(transfer.start, sizes) + offset.resize(index_type())
    return unravel(flat, [larger(size, 1) for size in sizes])


def _load(array: ir.Value, position: list[Expr], mask: Expr | None, other: Expr) -> list[Expr]:
    if other.lanes and mask is not None:
        return [emit("vector.maskedload", other.type, array, *position, mask, other)]
    if other.lanes:
        return [emit("vector.load", other.type, array, *position)]
    if mask is None:
        return [shaped.extract(array, position)]
    return if_else(mask, [other.type], lambda: [shaped.extract(array, position)], lambda: [other])


def _store(array: ir.Value, position: list[Expr], mask: Expr | None, row: Expr) -> list[Expr]:
    if mask is None:
        create("vector.store" if row.lanes else "memref.store", [row, array, *position])
    elif row.lanes:
        create("vector.maskedstore", [array, *position, mask, row])
    else:
        with when(mask):
            create("memref.store", [row, array, *position])
    return []
