"""Operations across the lanes of a vector."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    element_of,
    emit,
    index,
    index_type,
    int_type,
    select,
)
from linfuse.passes.support import llvm
from linfuse.passes.targets.select_cpu import Cpu

from .loops import fold
from .memory import stack, table

_PERMUTES = {
    (256, "avx2"): ("llvm.x86.avx2.permd", 32),
    (128, "ssse3"): ("llvm.x86.ssse3.pshuf.b.128", 8),
    (128, "neon"): ("llvm.aarch64.neon.tbl1", 8),
}
"""For the bits of a register and a feature: an instruction, and the bits of the pieces it moves."""


def numbers(values: Sequence[int], bits: int) -> Expr:
    """A constant vector of signed integers."""
    type = ir.VectorType.get([len(values)], int_type(bits))
    literal = ir.DenseElementsAttr.get(np.array(values, f"i{bits // 8}"), type=type)
    return emit("arith.constant", type, value=literal)


def first_lanes(count: Extent, lanes: int) -> Expr:
    """The mask of the lanes below `count`, which may be negative or above `lanes`."""
    limit = index(count).maximum(0).minimum(lanes).resize(int_type(32))
    return numbers(range(lanes), 32) < limit


def by_vectors(
    count: Expr,
    lanes: int,
    step: Callable[[Expr, list[Expr], Expr | None], Sequence[Expr]],
    initial: Sequence[Expr] = (),
) -> list[Expr]:
    """`step(at, carried, None)` for each whole vector, and once more with the mask of the rest."""
    whole = count & -lanes
    carried = fold(0, whole, lanes, initial, lambda at, so_far: step(at, so_far, None))
    rest = (count & lanes - 1).resize(int_type(32))
    return list(step(whole, carried, numbers(range(lanes), 32) < rest))


def as_bits(mask: Expr) -> Expr:
    """The index whose bit k is lane k of a mask."""
    bits = emit("llvm.bitcast", int_type(mask.lanes or 1), mask)
    return bits.as_unsigned().resize(index_type())


def count_true(mask: Expr) -> Expr:
    return llvm.word(as_bits(mask)).apply("math.ctpop").resize(index_type())


def shuffle(first: Expr, second: Expr, picks: Sequence[int]) -> Expr:
    """The lanes of these numbers, where those of `second` follow those of `first`."""
    type = ir.VectorType.get([len(picks)], element_of(first.type))
    mask = ir.DenseI32ArrayAttr.get(list(picks))
    return first.with_value(emit("llvm.shufflevector", type, first, second, mask=mask).value)


def compress(cpu: Cpu, vector: Expr, mask: Expr) -> Expr:
    """The lanes where `mask` is true, in order at the front. What follows them is arbitrary.

    It is fast for a whole register of 32-bit or 64-bit lanes, and with VBMI2 for narrower ones.
    Store all of the result, or mask the store: a compressing store to memory is very slow on some
    CPUs.
    """
    lanes, bits = vector.lanes or 1, vector.bits
    if ("avx512f" if bits >= 32 else "avx512vbmi2") in cpu.features and lanes * bits >= 128:
        # With the vector itself behind the chosen lanes, Zen has no false dependency.
        name = "llvm.experimental.vector.compress"
        return vector.with_value(llvm.intrinsic(name, [vector, mask, vector], vector.type).value)
    for (width, feature), (permute, unit) in _PERMUTES.items():
        if bits >= 32 and lanes * bits == width and feature in cpu.features:
            return _compress_by_table(vector, mask, permute, unit)
    return _compress_in_memory(vector, mask)


def _compress_by_table(vector: Expr, mask: Expr, permute: str, unit: int) -> Expr:
    lanes, each = vector.lanes or 1, vector.bits // unit
    orders, pieces = table(f"split{lanes}x{each}", _orders(lanes, each), int_type(8)), lanes * each
    order = orders.load(as_bits(mask) * pieces, pieces).as_unsigned().resize(int_type(unit))
    moved = llvm.intrinsic(permute, [emit("llvm.bitcast", order.type, vector), order], order.type)
    return vector.with_value(emit("llvm.bitcast", vector.type, moved).value)


@functools.cache
def _orders(lanes: int, each: int) -> bytes:
    """For each mask, the numbers of the pieces, with the chosen lanes' first. A lane has `each`."""
    is_false = ~np.arange(1 << lanes)[:, None] >> np.arange(lanes) & 1
    order = np.argsort(is_false, axis=1, kind="stable")[:, :, None] * each + np.arange(each)
    return order.astype(np.uint8).tobytes()


def _compress_in_memory(vector: Expr, mask: Expr) -> Expr:
    lanes, element = vector.lanes or 1, element_of(vector.type)
    room, chosen = stack(2 * lanes, element), as_bits(mask)
    room[lanes] = vector

    def step(k: Expr, ends: list[Expr]) -> list[Expr]:
        is_chosen = chosen >> k & 1
        room[select(is_chosen == 1, *ends)] = room[k + lanes]
        return [ends[0] + is_chosen, ends[1] + (1 - is_chosen)]

    fold(0, lanes, 1, [index(0), count_true(mask)], step)
    return vector.with_value(room.load(0, lanes).value)
