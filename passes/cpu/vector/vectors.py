"""Values that differ from lane to lane, and builders for the vector dialect."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from mlir import ir

from linfuse.dialect.builder import Expr, create, element_of, emit, index, index_type, int_type
from linfuse.dialect.ir import shaped


@dataclass(frozen=True, eq=False)
class Ramp:
    """An integer vector known as one scalar plus a constant for each lane.

    Loop counters and the addresses computed from them are ramps, which is how an access is
    seen to be contiguous.
    """

    base: Expr
    offsets: tuple[int, ...]

    def vector(self, type: ir.Type | None = None) -> Expr:
        base = self.base.resize(type or self.base.type)
        return integers(self.offsets, base.type) + base


Lane: TypeAlias = Expr | Ramp
"""A value in vector code: a scalar that all lanes share, a vector, or a ramp."""


def is_uniform(value: Lane) -> bool:
    return isinstance(value, Expr) and value.lanes is None


def to_vector(value: Lane, lanes: int | None) -> Expr:
    return value.vector() if isinstance(value, Ramp) else value.splat(lanes)


def add(a: Lane, b: Lane) -> Lane:
    if isinstance(a, Ramp) and isinstance(b, Ramp):
        return Ramp(a.base + b.base, tuple(map(sum, zip(a.offsets, b.offsets, strict=True))))
    if isinstance(b, Ramp):
        a, b = b, a
    assert isinstance(b, Expr)
    return (
        Ramp(a.base + b, a.offsets)
        if isinstance(a, Ramp) and is_uniform(b)
        else to_vector(a, None) + b
    )


def scale(a: Lane, factor: int) -> Lane:
    return (
        Ramp(a.base * factor, tuple(offset * factor for offset in a.offsets))
        if isinstance(a, Ramp)
        else a * factor
    )


def vector_type(lanes: int | None, element: ir.Type) -> ir.Type:
    return ir.VectorType.get([lanes], element) if lanes else element


def integers(values: Sequence[int], element: ir.Type) -> Expr:
    """A constant vector. The values wrap to the element's width."""
    dense = ir.DenseElementsAttr.get(
        np.array([value % (1 << 64) for value in values], np.uint64),
        type=vector_type(len(values), int_type(64)),
    )
    return emit("arith.constant", dense.type, value=dense).resize(element)


def shuffle(vector: Expr, picks: Sequence[int], second: Expr | None = None) -> Expr:
    """The lanes `picks` of `vector` followed by `second`. -1 leaves a lane undefined."""
    type = vector_type(len(picks), element_of(vector.type))
    other = vector if second is None else second
    return emit("vector.shuffle", type, vector, other, mask=ir.DenseI64ArrayAttr.get(list(picks)))


def split(vector: Expr, lanes: int) -> list[Expr]:
    """Pieces of `lanes` lanes. The last one is padded with undefined ones."""
    count = vector.lanes or 1
    if count == lanes:
        return [vector]
    return [
        shuffle(vector, [k if k < count else -1 for k in range(at, at + lanes)])
        for at in range(0, count, lanes)
    ]


def join(pieces: Sequence[Expr], lanes: int) -> Expr:
    """The first `lanes` lanes of vectors of one length, end to end."""
    while len(pieces) > 1:
        width = 2 * (pieces[0].lanes or 1)
        pairs = zip(pieces[::2], [*pieces[1::2], pieces[-1]], strict=False)
        pieces = [shuffle(low, range(width), high) for low, high in pairs]
    return pieces[0] if pieces[0].lanes == lanes else shuffle(pieces[0], range(lanes))


def across(kind: str, vector: Expr) -> Expr:
    """Reduces the lanes with a kind of `vector.reduction`, such as "or"."""
    return emit(
        "vector.reduction",
        element_of(vector.type),
        vector,
        kind=ir.Attribute.parse(f"#vector.kind<{kind}>"),
    )


def first_lane(mask: Expr) -> Expr:
    """The number of the first lane that is true, or of all lanes if none is."""
    word = emit("vector.bitcast", vector_type(1, int_type(mask.lanes or 1)), mask)
    count = lane_of(word, index(0)).apply("math.cttz")
    return Expr(count.value, unsigned=True).resize(index_type())


def lane_of(vector: Expr, position: Expr) -> Expr:
    dynamic = ir.DenseI64ArrayAttr.get([ir.ShapedType.get_dynamic_size()])
    return emit(
        "vector.extract",
        element_of(vector.type),
        vector,
        position.resize(index_type()),
        static_position=dynamic,
    )


def transposed(lines: Sequence[Expr]) -> list[Expr]:
    """Of a square whose side is a power of two. Each round interleaves the two halves."""
    side = len(lines)
    half = side // 2
    picks = [[start + k // 2 + k % 2 * side for k in range(side)] for start in (0, half)]
    for _ in range(side.bit_length() - 1):
        lines = [shuffle(lines[k], pick, lines[k + half]) for k in range(half) for pick in picks]
    return list(lines)


def spill(vector: Expr) -> Callable[[Expr], Expr]:
    """Puts a vector on the stack, and gives a way to read one lane. `lane_of` would store it for
    each. Bools, which a vector packs, wait as bytes."""
    element = element_of(vector.type)
    stored = vector.resize(int_type(8)) if vector.is_bool else vector
    memory = shaped.allocate([vector.lanes or 1], element_of(stored.type), "memref.alloca")
    create("vector.store", [stored, memory, index(0)])
    return lambda lane: shaped.extract(memory, [lane]).resize(element)
