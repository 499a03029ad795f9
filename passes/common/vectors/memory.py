"""Reads and writes of vectors: by rows where those lie along memory, and else lane by lane."""

import numpy as np
from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    bits_of,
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
from .shuffles import all_of, counting


def move(pieces: Pieces, op: ir.Operation) -> list[Elements]:
    transfer, is_read = transfer_of(op), op.name in READS
    array, type = transfer.array, transfer.array.type.element_type
    values = pieces.zero(type) if transfer.value is None else pieces[transfer.value]
    along = [axis for axis in transfer.axes if axis is not None]
    if transfer.offsets is None:
        shape, mask = list(transfer.block.values()), _mask(pieces, transfer)
        values = values.transpose(np.argsort(along).tolist()) if values.ndim else values
    else:
        shape, mask = transfer.shape, pieces[transfer.mask]
    values, results = np.broadcast_to(values, shape), np.empty(shape, np.int64)
    for at in rows_of(shape, -1, pieces.width_for(type) if _has_dense_rows(transfer) else 1):
        row, position = pieces.piece(values[at]), _position(pieces, transfer, at)
        lanes = None if mask is None else pieces.piece(np.broadcast_to(mask, shape)[at])
        if is_read:
            results[at] = pieces.add(_load(array, position, lanes, row))
        else:
            _store(array, position, lanes, row)
    if is_read and transfer.offsets is None:
        repeated = tuple(k for k, axis in enumerate(transfer.axes) if axis is None)
        results = np.expand_dims(
            results.transpose([sorted(along).index(k) for k in along]), repeated
        )
    return [results] * is_read


def _has_dense_rows(transfer: Transfer) -> bool:
    """A vector of `i1` is bits, where an array has bytes."""
    type = transfer.array.type
    if transfer.offsets is not None or type.rank - 1 not in transfer.block or bits_of(type) == 1:
        return False
    return bool(type.get_strides_and_offset()[0][-1] == 1)


def _mask(pieces: Pieces, transfer: Transfer) -> Elements | None:
    block = transfer.block
    masks = [] if transfer.mask is None else [pieces[transfer.mask].reshape(list(block.values()))]
    for axis, is_inside in zip(transfer.axes, transfer.in_bounds, strict=True):
        if axis is not None and not is_inside:
            left = pieces.scalar(shaped.size_of(transfer.array, axis) - transfer.start[axis])
            lanes = counting(pieces, block[axis], list(block).index(axis), len(block))
            masks.append(pieces.map(Expr.__lt__, lanes, left))
    return all_of(pieces, masks, -1) if masks else None


def _position(pieces: Pieces, transfer: Transfer, at: tuple[int | slice | None, ...]) -> list[Expr]:
    """Where the row `at` starts in the array."""
    if transfer.offsets is not None:
        offset = pieces.piece(pieces[transfer.offsets][at]).resize(index_type())
        sizes = shaped.sizes_of(transfer.array)
        # A lane that is masked off must not divide by the size of an empty axis.
        return unravel(ravel(transfer.start, sizes) + offset, [larger(n, 1) for n in sizes])
    steps = {axis: getattr(k, "start", k) for axis, k in zip(transfer.block, at, strict=False)}
    return [start + steps.get(axis, 0) for axis, start in enumerate(transfer.start)]


def _load(array: ir.Value, position: list[Expr], mask: Expr | None, otherwise: Expr) -> Expr:
    if otherwise.lanes and mask is not None:
        return emit("vector.maskedload", otherwise.type, array, *position, mask, otherwise)
    if otherwise.lanes:
        return emit("vector.load", otherwise.type, array, *position)
    if mask is None:
        return shaped.extract(array, position)
    return if_else(
        mask, [otherwise.type], lambda: [shaped.extract(array, position)], lambda: [otherwise]
    )[0]


def _store(array: ir.Value, position: list[Expr], mask: Expr | None, row: Expr) -> None:
    if mask is None:
        create("vector.store" if row.lanes else "memref.store", [row, array, *position])
    elif row.lanes:
        create("vector.maskedstore", [array, *position, mask, row])
    else:
        with when(mask):
            create("memref.store", [row, array, *position])
