"""Loads and stores for all lanes at once. The pattern of the addresses picks the instruction."""

from collections.abc import Sequence
from typing import Any

from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    Extent,
    bits_of,
    constant,
    create,
    either,
    emit,
    if_else,
    index,
    index_type,
    int_type,
    packed,
    select,
)
from linfuse.dialect.ir import shaped
from linfuse.passes.targets.select_cpu import CACHE_LINE, Cpu

from .lookup import lookup
from .vectors import Lane, Ramp, add, is_uniform, scale, shuffle, split, to_vector, vector_type

MAX_SPAN = 4
"""Lanes that lie within this many times their number are one load and a shuffle."""

MAX_SINGLE_LOADS = 32
"""Up to this many lanes at a stride are loaded one by one: three times as fast as a gather on
Zen 4. More would take too long to compile."""

BYTES_AHEAD = 2048
"""How far ahead of a block of short rows memory is prefetched. `repeat` took a third less time
than with no distance, and a tenth less than with a quarter of this one."""


class Buffer:
    """A memref of any layout, as a flat one and a stride for each axis.

    The vector dialect needs a last axis of stride 1. A position in the flat memref is negative
    where a stride is, which its lowering allows.
    """

    def __init__(self, memref: ir.Value, cpu: Cpu) -> None:
        self.cpu, self.type = cpu, memref.type
        self.streams: Expr | None = None
        """Whether stores that are aligned bypass the cache."""
        self.element = self.type.element_type
        needed = "avx" if bits_of(self.element) >= 32 else "avx512bw"
        self.has_masks = needed in cpu.features
        """If not, LLVM makes a branch for each lane of a masked access."""
        self.fills_in_order: Expr | None = None
        """Whether later stores overwrite all that follows a store, which then needs no mask."""
        base, self.offset, sizes, self.strides = shaped.layout_of(memref)
        self._reaches = [(n - 1) * stride for n, stride in zip(sizes, self.strides, strict=True)]
        span = sum(reach.maximum(-reach) for reach in self._reaches)
        flat = ir.MemRefType.get([DYNAMIC], self.element, ir.StridedLayoutAttr.get(DYNAMIC, [1]))
        self.flat = shaped.reinterpret(base, flat, [span + 1], [1], self.offset)

    def _address(self, position: Sequence[Lane]) -> tuple[Expr, Lane | None]:
        """The part of the address that all lanes share, and the part that they do not."""
        shared, varying = index(0), None
        for at, stride in zip(position, self.strides, strict=True):
            if isinstance(at, Ramp):
                shared += _times(at.base, stride)
                at = Ramp(index(0), at.offsets)
            elif is_uniform(at):
                shared += _times(at, stride)
                continue
            term = scale(at, stride) if isinstance(stride, int) else to_vector(at, None) * stride
            varying = term if varying is None else add(varying, term)
        return shared, varying

    def _load_run(self, start: Extent, length: int) -> Expr:
        return emit("vector.load", vector_type(length, self.element), self.flat, index(start))

    def load(self, position: Sequence[Lane], lanes: int | None, mask: Expr | None) -> Expr:
        start, offsets = self._address(position)
        if offsets is None or (isinstance(offsets, Ramp) and not any(offsets.offsets)):
            return shaped.extract(self.flat, [start])
        assert lanes
        type = vector_type(lanes, self.element)
        if _is_contiguous(offsets):
            if mask is None:
                return self._load_run(start, lanes)
            return self._load_masked(start, mask)
        if isinstance(offsets, Ramp) and mask is None:
            low, high = min(offsets.offsets), max(offsets.offsets)
            if high - low < MAX_SPAN * lanes:
                return shuffle(
                    self._load_run(start + low, high - low + 1),
                    [at - low for at in offsets.offsets],
                )
        if mask is None and (single := self._singly(position)) is not None:
            return single
        *row, last = position
        length, stride = self.type.shape[-1], self.strides[-1]
        is_table = all(map(is_uniform, row)) and isinstance(stride, int) and stride == 1
        if is_table and 0 < length <= self.cpu.entries_in_registers(self.element):
            table = self._load_run(self._address([*row, index(0)])[0], length)
            return lookup(table, to_vector(last, lanes), self.cpu)
        addresses = to_vector(offsets, lanes)
        return emit(
            "vector.gather",
            type,
            self.flat,
            start,
            addresses,
            _or_all(mask, lanes),
            constant(0, type),
        )

    def _singly(self, position: Sequence[Lane]) -> Expr | None:
        """The elements, if they are few and their positions follow from one scalar for each axis.
        The lanes of a short row may share an element, which is loaded once."""
        if not all(isinstance(at, Ramp) or is_uniform(at) for at in position):
            return None
        pairs = zip(position, self.strides, strict=True)
        ramps = [(at.offsets, stride) for at, stride in pairs if isinstance(at, Ramp)]
        places = list(zip(*(offsets for offsets, _ in ramps), strict=True))
        if len(distinct := list(dict.fromkeys(places))) > MAX_SINGLE_LOADS:
            return None
        start = self._address([at.base if isinstance(at, Ramp) else at for at in position])[0]
        gaps = (sum(ramp[1] * k for ramp, k in zip(ramps, at, strict=True)) for at in distinct)
        loaded = packed([shaped.extract(self.flat, [start + gap]) for gap in gaps])
        return loaded if distinct == places else shuffle(loaded, list(map(distinct.index, places)))

    def store(
        self, value: Lane, position: Sequence[Lane], lanes: int | None, mask: Expr | None
    ) -> None:
        start, offsets = self._address(position)
        stored = to_vector(value, lanes)
        if offsets is None:
            create("memref.store", [stored, self.flat, start])
        elif not _is_contiguous(offsets):
            create(
                "vector.scatter",
                [self.flat, start, to_vector(offsets, lanes), _or_all(mask, lanes), stored],
            )
        elif mask is None:
            self._store_run(stored, start)
        else:
            self._store_masked(stored, start, mask)

    def load_under(self, mask: Expr, position: Sequence[Lane], shift: Extent = 0) -> Expr:
        """The memory from `shift` elements after a position on, whatever the strides are."""
        return self._load_masked(self._address(position)[0] + shift, mask, BYTES_AHEAD)

    def store_under(self, mask: Expr, run: Expr, position: Sequence[Lane]) -> None:
        self._store_masked(run, self._address(position)[0], mask, BYTES_AHEAD)

    def _load_masked(self, start: Expr, mask: Expr, ahead: int = 0) -> Expr:
        lanes, zeros = mask.lanes or 1, constant(0, vector_type(mask.lanes, self.element))

        def masked() -> list[Expr]:
            return [emit("vector.maskedload", zeros.type, self.flat, start, mask, zeros)]

        def whole() -> list[Expr]:
            return [select(mask, self._load_run(start, lanes), zeros)]

        if self.has_masks:
            self._announce(start, ahead)
        if self.has_masks or (self.type.rank < 2 and not ahead):  # A vector's tail is never inside.
            return masked()[0]
        is_inside = (start >= 0) & (start + lanes <= self._end())
        return if_else(is_inside, [zeros.type], whole, masked)[0]

    def _store_masked(self, run: Expr, start: Expr, mask: Expr, ahead: int = 0) -> None:
        def masked() -> None:
            create("vector.maskedstore", [self.flat, start, mask, run])

        if self.has_masks:
            self._announce(start, ahead)
        if self.fills_in_order is None:
            masked()
        else:
            is_inside = self.fills_in_order & (start + (run.lanes or 1) <= self._end())
            either(is_inside, lambda: create("vector.store", [run, self.flat, start]), masked)

    def _end(self) -> Expr:
        """Just past the element at the highest address."""
        return sum((reach.maximum(0) for reach in self._reaches), index(1))

    def _announce(self, start: Expr, ahead: int) -> None:
        """Zen's prefetchers overlook masked accesses, but follow a prefetch of the same place.
        Without it, rows that are all tail took three times as long."""
        prefetch(self.flat, [start + ahead * 8 // max(bits_of(self.element), 8)], writes=False)

    def _byte_at(self, start: Expr) -> Expr:
        base = emit("memref.extract_aligned_pointer_as_index", index_type(), self.flat)
        return base + (self.offset + start) * (bits_of(self.element) // 8)

    def misaligned(self, position: Sequence[Lane]) -> Expr:
        """How many elements lie between a position and the start of the next cache line."""
        gap = -self._byte_at(self._address(position)[0]) & CACHE_LINE - 1
        return gap // (bits_of(self.element) // 8)

    def _store_run(self, run: Expr, start: Expr) -> None:
        if self.streams is None or (run.lanes or 1) * run.bits % self.cpu.vector_bits:
            create("vector.store", [run, self.flat, start])
            return
        # LLVM takes a vector of odd length apart, lane by lane, where it crosses a branch.
        lanes, alignment = self.cpu.vector_bits // run.bits, self.cpu.vector_bits // 8
        registers = split(run, lanes)

        def store(**manner: Any) -> None:
            for k, register in enumerate(registers):
                create("vector.store", [register, self.flat, start + k * lanes], **manner)

        bypass = {"nontemporal": ir.BoolAttr.get(True), "alignment": alignment}
        is_bypassed = (
            self._byte_at(start) | select(self.streams, index(0), 1)
        ) & alignment - 1 == 0
        either(is_bypassed, lambda: store(**bypass), store)


def prefetch(memref: ir.Value, position: Sequence[Lane], writes: bool) -> None:
    """Asks for an element's cache line. The position may be out of bounds."""
    create(
        "memref.prefetch",
        [memref, *(to_vector(at, None) for at in position)],
        isWrite=ir.BoolAttr.get(writes),
        localityHint=ir.IntegerAttr.get(int_type(32), 3),
        isDataCache=ir.BoolAttr.get(True),
    )


def _times(position: Expr, stride: Extent) -> Expr:
    """Most strides are 1, and a product that would be folded away still takes time to build."""
    return position if isinstance(stride, int) and stride == 1 else position * stride


def _is_contiguous(offsets: Lane) -> bool:
    return isinstance(offsets, Ramp) and offsets.offsets == tuple(range(len(offsets.offsets)))


def _or_all(mask: Expr | None, lanes: int | None) -> Expr:
    return constant(1, vector_type(lanes, int_type(1))) if mask is None else mask
