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
    fold,
    index,
    index_type,
    int_type,
    select,
)
from linfuse.passes.cpu.lower_to_llvm import AS_WRITTEN
from linfuse.passes.support import llvm
from linfuse.passes.targets.select_cpu import Cpu

from .memory import stack, table


def numbers(values: Sequence[int], bits: int) -> Expr:
    """A constant vector of signed integers, or with 1 bit a mask."""
    type = ir.VectorType.get([len(values)], int_type(bits))
    if bits == 1:
        literal = ir.DenseElementsAttr.get([ir.BoolAttr.get(bool(x)) for x in values], type)
    else:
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
    how = {"loop_annotation": ir.Attribute.parse(AS_WRITTEN)}
    carried = fold(0, whole, lanes, initial, lambda at, so_far: step(at, so_far, None), **how)
    rest = (count & lanes - 1).resize(int_type(32))
    return list(step(whole, carried, numbers(range(lanes), 32) < rest))


def as_bits(mask: Expr) -> Expr:
    """The index whose bit k is lane k of a mask."""
    return Expr(emit("llvm.bitcast", int_type(mask.lanes or 1), mask).value, True).resize(
        index_type()
    )


def count_true(mask: Expr) -> Expr:
    return llvm.word(as_bits(mask)).apply("math.ctpop").resize(index_type())


def shuffle(first: Expr, second: Expr, picks: Sequence[int]) -> Expr:
    """The lanes of these numbers, where those of `second` follow those of `first`."""
    type = ir.VectorType.get([len(picks)], element_of(first.type))
    mask = ir.DenseI32ArrayAttr.get(list(picks))
    return first.with_value(emit("llvm.shufflevector", type, first, second, mask=mask).value)


def reduced(vector: Expr, kind: str) -> Expr:
    """`kind` is one of vector.reduction's, such as "add", "minsi" or "or"."""
    how = ir.Attribute.parse(f"#vector.kind<{kind}>")
    return vector.with_value(
        emit("vector.reduction", element_of(vector.type), vector, kind=how).value
    )


def compress(cpu: Cpu, vector: Expr, mask: Expr) -> Expr:
    """The lanes where `mask` is true, in order at the front. What follows them is arbitrary.

    It is fastest for a whole register, and without AVX-512 for at most 8 lanes. Store all of the
    result, or mask the store: a compressing store to memory is very slow on some CPUs.
    """
    lanes, bits = vector.lanes or 1, vector.bits
    if ("avx512f" if bits >= 32 else "avx512vbmi2") in cpu.features and lanes * bits >= 128:
        # With the vector itself behind the chosen lanes, Zen has no false dependency.
        name = "llvm.experimental.vector.compress"
        return vector.with_value(llvm.intrinsic(name, [vector, mask, vector], vector.type).value)
    return split(cpu, vector, mask)


def split(cpu: Cpu, vector: Expr, mask: Expr) -> Expr:
    """The lanes where `mask` is true and then the others, both in order."""
    lanes, bits = vector.lanes or 1, vector.bits
    kinds = {
        (512, "avx512f"): ("llvm.x86.avx512.permvar.di.512", 64),
        (256, "avx2"): ("llvm.x86.avx2.permd", 32),
        (128, "ssse3"): ("llvm.x86.ssse3.pshuf.b.128", 8),
        (128, "neon"): ("llvm.aarch64.neon.tbl1", 8),
    }
    for (width, feature), (name, unit) in kinds.items():
        fits = lanes <= 8 and unit <= bits and width // 2 <= lanes * bits <= width
        if fits and feature in cpu.features and (lanes * bits == width or unit == 8):
            return _split_by_table(vector, mask, name, width, unit)
    return _split_in_memory(vector, mask)


def _split_by_table(vector: Expr, mask: Expr, permute: str, width: int, unit: int) -> Expr:
    """The instruction `permute` moves pieces of `unit` bits in a register of `width`."""
    lanes, pieces = vector.lanes or 1, width // unit
    content = _orders(lanes, vector.bits // unit, pieces)
    orders = table(f"split{lanes}x{vector.bits // unit}", content, int_type(8))
    order = Expr(orders.load(as_bits(mask) * pieces, pieces).value, True).resize(int_type(unit))
    whole = vector if lanes * vector.bits == width else shuffle(vector, vector, range(2 * lanes))
    moved = llvm.intrinsic(permute, [emit("llvm.bitcast", order.type, whole), order], order.type)
    moved = vector.with_value(emit("llvm.bitcast", whole.type, moved).value)
    return moved if whole is vector else shuffle(moved, moved, range(lanes))


@functools.cache
def _orders(lanes: int, each: int, row: int) -> bytes:
    """For each mask, a `row` of the numbers of the pieces, of which a lane has `each`."""
    is_false = ~np.arange(1 << lanes)[:, None] >> np.arange(lanes) & 1
    order = np.argsort(is_false, axis=1, kind="stable")[:, :, None] * each + np.arange(each)
    return np.tile(order.reshape(1 << lanes, -1), row // (lanes * each)).astype(np.uint8).tobytes()


def _split_in_memory(vector: Expr, mask: Expr) -> Expr:
    lanes, element = vector.lanes or 1, element_of(vector.type)
    room, chosen = stack(2 * lanes, element), as_bits(mask)
    room[lanes] = vector

    def step(k: Expr, ends: list[Expr]) -> list[Expr]:
        is_chosen = chosen >> k & 1
        room[select(is_chosen == 1, *ends)] = room[k + lanes]
        return [ends[0] + is_chosen, ends[1] + (1 - is_chosen)]

    fold(0, lanes, 1, [index(0), count_true(mask)], step)
    return vector.with_value(room.load(0, lanes).value)
