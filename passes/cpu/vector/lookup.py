"""Reads a small table at a different position in each lane, with permutes instead of a gather."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from mlir import ir

from linfuse.dialect.builder import Expr, element_of, emit, int_type, select, unpacked
from linfuse.passes.support.llvm import intrinsic
from linfuse.passes.targets.select_cpu import Cpu

from .vectors import join, split, vector_type

Part = TypeVar("Part")


def lookup(table: Expr, positions: Expr, cpu: Cpu) -> Expr:
    """`table[positions]`, for vectors. A position out of range gives any value."""
    element, lanes, words = element_of(table.type), positions.lanes or 1, cpu.permute_words
    if words is None or isinstance(element, ir.IndexType):
        entries = unpacked(table)
        return _blend(
            entries, lambda entry, _: entry.splat(lanes), positions.resize(int_type(32)), 1
        )

    bits = max(table.bits, 32)
    entries_type, register = int_type(bits), cpu.vector_bits // 32
    table_words = _as(table.convert("arith.bitcast", int_type(table.bits)).resize(entries_type), 32)
    positions = positions.resize(int_type(32))
    if bits == 64:  # An entry is the words 2p and 2p + 1.
        positions = _as(
            positions.convert("arith.extui", entries_type) * (2 + (2 << 32)) + (1 << 32), 32
        )
    registers, group = split(table_words, register), words // register
    groups = [registers[at : at + group] for at in range(0, len(registers), group)]
    pieces = [_blend(groups, _permute, piece, words) for piece in split(positions, register)]
    found = _as(join(pieces, lanes * bits // 32), bits)
    return found.resize(int_type(table.bits)).convert("arith.bitcast", element)


def _as(vector: Expr, bits: int) -> Expr:
    """The same bytes as integers of another width."""
    if vector.bits == bits:
        return vector
    return emit(
        "vector.bitcast",
        vector_type((vector.lanes or 1) * vector.bits // bits, int_type(bits)),
        vector,
    )


def _blend(
    parts: Sequence[Part], read: Callable[[Part, Expr], Expr], positions: Expr, span: int
) -> Expr:
    """Reads each part, of `span` positions, and keeps in each lane the one that it lies in."""
    found = [read(part, positions) for part in parts]
    while len(found) > 1:
        upper = (positions & span) != 0
        pairs = [found[at : at + 2] for at in range(0, len(found), 2)]
        found = [select(upper, pair[1], pair[0]) if len(pair) == 2 else pair[0] for pair in pairs]
        span *= 2
    return found[0]


def _permute(registers: Sequence[Expr], positions: Expr) -> Expr:
    if len(registers) == 2:
        name, operands = "avx512.vpermi2var.d.512", [registers[0], positions, registers[1]]
    else:
        name, operands = (
            "avx512.permvar.si.512" if positions.lanes == 16 else "avx2.permd",
            [registers[0], positions],
        )
    return intrinsic(f"llvm.x86.{name}", operands, positions.type)
