"""`vectorize-loops`: runs the marked loops of scans and compactions in vectors.

    scf.for %k { word |= (x[i + k] > 0) << k }     ->     word = bitcast(x[i : i + 64] > 0)
    scf.for %k { y[k] = x[i + next set bit] }      ->     y[k:] = compress(x[i : i + 16], bits)
    scf.for %i { y[i] = total = total + x[i] }     ->     y[i : i + 16] = total + running(x[...])

A scan's running totals within a vector take a shift and an operation for each halving of its
length. The steps of a loop that `split-scans` found to be independent each get a lane.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    bits_of,
    constant,
    create,
    defining_op,
    element_of,
    emit,
    fold,
    for_range,
    if_else,
    index,
    index_type,
    int_type,
    static_value,
    when,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import COMPRESSES, MINOR, PACKS, SCAN
from linfuse.passes import rewriting
from linfuse.passes.analysis.scans import around_total, exact_accumulator, is_plain_scan
from linfuse.passes.registry import register
from linfuse.passes.rewriting import (
    before,
    body_of,
    checks_in,
    clone,
    inputs_of,
    is_check,
    operations,
    terminator,
    users,
    walk,
)
from linfuse.passes.targets.select_cpu import Cpu, cpu_of

from .routines.tools.lanes import compress, first_lanes, numbers
from .split_scans import INDEPENDENT
from .vector.lanes import Lanes, Values
from .vector.memory import Buffer
from .vector.vectors import Lane, Ramp, lane_of, shuffle, vector_type

WORD = 64

_VIEW = "builtin.unrealized_conversion_cast"
"""With it, `legalize-types` reads a buffer of bools or 16-bit floats as integers."""

_IN_LANES = ("arith.", "math.", "memref.load", "memref.store", "scf.if", "scf.yield", _VIEW)
"""How the names of the operations begin that lanes can run."""


class _StoringLanes(Lanes):
    """Unlike a generic's body, a loop's may store."""

    def run(self, ops: Sequence[ir.Operation], values: Values) -> None:
        for op in ops:
            if op.name == "memref.store":
                value, _, *position = (values.get(x, Expr(x)) for x in op.operands)
                self.store(value, op.operands[1], position)
            else:
                super().run([op], values)


@register
def vectorize_loops(module: ir.Operation) -> None:
    marked = [
        (loop, code)
        for loop in walk(module, "scf.for")
        for mark, code in _CODE.items()
        if mark in loop.attributes
    ]
    for loop, code in marked:
        if MINOR not in loop.attributes and _suits_lanes(loop):
            for view in walk(loop, _VIEW):
                view.move_before(loop)
            with before(loop):
                code(loop, cpu_of(module))


def _suits_lanes(loop: ir.Operation) -> bool:
    """Whether it counts indices by 1, and any loop in it is unmarked and has shared bounds."""
    outside = set(inputs_of(loop))
    for op in walk(loop)[1:]:
        if op.name == "scf.for":
            bounds = list(op.operands)[:3]
            if any(mark in op.attributes for mark in _CODE) or not all(
                x in outside or static_value(x) is not None for x in bounds
            ):
                return False
        elif not op.name.startswith(_IN_LANES) and not is_check(op):
            return False
    step = loop.operands[2]
    return step.type == index_type() and static_value(step) == 1


def _lanes_for(loop: ir.Operation, cpu: Cpu, count: int) -> Lanes:
    memrefs = (x for x in inputs_of(loop) if isinstance(x.type, ir.MemRefType))
    return _StoringLanes({memref: Buffer(memref, cpu) for memref in memrefs}, count)


def _lane_count(type: ir.Type, cpu: Cpu) -> int:
    """Shuffles of narrower elements than 32 bits are slow across a whole register."""
    return cpu.vector_bits // max(bits_of(type), 32)


def _from(first: Expr, lanes: Lanes) -> Ramp:
    return Ramp(first, tuple(range(lanes.count or 1)))


def _scan(loop: ir.Operation, cpu: Cpu) -> None:
    """Whole vectors go in front of the loop, which is left with the rest."""
    if not is_plain_scan(loop) or (accumulator := exact_accumulator(loop)) is None:
        return
    first, stop, _, start = map(Expr, loop.operands)
    count, combiner = _lane_count(start.type, cpu), accumulator.combiner
    lanes, body = _lanes_for(loop, cpu, count), body_of(loop)
    total, (reading, writing) = terminator(body).operands[0], around_total(loop)
    neutral = constant(accumulator.identity, vector_type(count, start.type))

    def step(at: Expr, carried: list[Expr]) -> list[Expr]:
        values: Values = {body.arguments[0]: _from(at, lanes)}
        lanes.run(reading, values)
        terms = lanes.vector(values.get(accumulator.term, Expr(accumulator.term)))
        if not writing:  # Only the last total is wanted, so each lane keeps its own until the end.
            return [carried[0].apply(combiner, terms)]
        terms = running(terms)
        values[total] = carried[0].apply(combiner, terms)
        lanes.run(writing, values)
        return [carried[0].apply(combiner, shuffle(terms, [count - 1] * count))]

    def running(terms: Expr) -> Expr:
        for distance in (1 << k for k in range(count.bit_length() - 1)):
            earlier = shuffle(neutral, range(count - distance, 2 * count - distance), terms)
            terms = earlier.apply(combiner, terms)
        return terms

    whole = first + ((stop - first).maximum(0) & -count)
    [totals] = fold(first, whole, count, [start.splat(count) if writing else neutral], step)
    last = lane_of(totals if writing else running(totals), index(count - 1))
    loop.operands[0] = whole.value
    loop.operands[3] = (last if writing else start.apply(combiner, last)).value
    del loop.attributes[SCAN]


def _pack(loop: ir.Operation, cpu: Cpu) -> None:
    """Only a full word is read as a vector."""
    if not _has_only(loop, stores=0):
        return
    body = body_of(loop)
    joined = defining_op(terminator(body).operands[0], "arith.ori")
    shifts = [defining_op(x, "arith.shli") for x in (joined.operands if joined else ())]
    widened = [defining_op(op.operands[0], "arith.extui") for op in shifts if op]
    if len(widened) != 1 or widened[0] is None or loop.result.type != int_type(WORD):
        return
    bit = widened[0].operands[0]
    if bit.type != int_type(1) or (ops := _needed(body, bit, body.arguments[0])) is None:
        return
    lanes = _lanes_for(loop, cpu, WORD)
    del loop.attributes[PACKS]

    def at_once() -> list[Expr]:
        values: Values = {body.arguments[0]: _from(index(0), lanes)}
        lanes.run(ops, values)
        bits = lanes.vector(values.get(bit, Expr(bit)))
        return [lane_of(emit("vector.bitcast", vector_type(1, int_type(WORD)), bits), index(0))]

    is_full, types = Expr(loop.operands[1]) == WORD, [loop.result.type]
    rewriting.replace(
        loop, if_else(is_full, types, at_once, lambda: [Expr(clone(loop, {}).result)])
    )


def _has_only(loop: ir.Operation, stores: int) -> bool:
    """Whether one carried value and so many stores are all that the loop leaves behind."""
    is_plain = len(loop.results) == 1 and not checks_in(loop)
    return is_plain and len(walk(loop, "memref.store")) == stores


def _needed(body: ir.Block, wanted: ir.Value, known: ir.Value) -> list[ir.Operation] | None:
    """The operations that give `wanted` from `known`. None if they need more of the loop."""
    values, ops = {wanted} - {known}, []
    for op in reversed(operations(body)):
        if not values.isdisjoint(op.results):
            ops.append(op)
            values.update(x for x in inputs_of(op) if x != known)
    return ops[::-1] if values.isdisjoint(body.arguments) else None


def _compress(loop: ir.Operation, cpu: Cpu) -> None:
    """Without an instruction that compresses, the loop over the set bits is as good."""
    body, stores = body_of(loop), walk(loop, "memref.store")
    if "avx512f" not in cpu.features or not _has_only(loop, stores=1) or users(loop.result):
        return
    places = [op.result for op in users(body.arguments[1]) if op.name == "math.cttz"]
    value, word = stores[0].operands[0], Expr(loop.operands[3], unsigned=True)
    if len(places) != 1 or (ops := _needed(body, value, places[0])) is None:
        return
    if list(stores[0].operands)[2:] != [body.arguments[0]] or word.type != int_type(WORD):
        return
    count = _lane_count(value.type, cpu)
    lanes = _lanes_for(loop, cpu, count)

    def evaluate(place: Lane, mask: Expr) -> Expr:
        values: Values = {places[0]: place}
        replace(lanes, mask=mask).run(ops, values)
        return lanes.vector(values.get(value, Expr(value)))

    def store(vector: Expr, at: Expr, mask: Expr) -> None:
        replace(lanes, mask=mask).store(vector, stores[0].operands[1], [_from(at, lanes)])

    def compress_values(first: Expr, carried: list[Expr]) -> list[Expr]:
        bit = first.resize(word.type)
        bits = word >> bit & (1 << count) - 1
        mask, taken = _as_mask(bits, count), bits.apply("math.ctpop")
        chosen = _compressed(evaluate(_from(bit, lanes), mask), mask, cpu)
        store(chosen, carried[0], _as_mask((word.like(1) << taken) - 1, count))
        return [carried[0] + taken.resize(index_type())]

    def compress_places() -> None:
        """One instruction finds all places, as bytes. Reading at those would need a gather."""
        found, stop = shaped.allocate([WORD], int_type(8), "memref.alloca"), Expr(loop.operands[1])
        chosen = compress(cpu, numbers(range(WORD), 8), _as_mask(word, WORD))
        create("vector.store", [chosen, found, index(0)])
        with for_range(0, stop, count) as at:
            place = emit("vector.load", vector_type(count, int_type(8)), found, at)
            mask = first_lanes(stop - at, count)
            store(evaluate(place.resize(word.type), mask), at, mask)

    with when(word != 0):
        if "avx512vbmi2" in cpu.features and not walk(loop, "memref.load"):
            compress_places()
        else:
            fold(0, WORD, count, [index(0)], compress_values)
    loop.erase()


def _as_mask(bits: Expr, count: int) -> Expr:
    narrow = bits.resize(int_type(count)).splat(1)
    return emit("vector.bitcast", vector_type(count, int_type(1)), narrow)


def _compressed(vector: Expr, mask: Expr, cpu: Cpu) -> Expr:
    """Only VBMI2 compresses elements of under 32 bits."""
    if vector.bits >= 32 or "avx512vbmi2" in cpu.features:
        return compress(cpu, vector, mask)
    return compress(cpu, vector.resize(int_type(32)), mask).resize(element_of(vector.type))


def _independent(loop: ir.Operation, cpu: Cpu) -> None:
    first, stop, _ = map(Expr, loop.operands)
    stored = [store.operands[0].type for store in walk(loop, "memref.store")]
    count = min((_lane_count(type, cpu) for type in stored), default=2)
    lanes, body = _lanes_for(loop, cpu, count), body_of(loop)
    whole = first + ((stop - first).maximum(0) & -count)
    with for_range(first, whole, count) as at:
        lanes.run(operations(body)[:-1], {body.arguments[0]: _from(at, lanes)})
    with when(whole < stop):
        masked = replace(lanes, mask=first_lanes(stop - whole, count))
        masked.run(operations(body)[:-1], {body.arguments[0]: _from(whole, lanes)})
    loop.erase()


_CODE: dict[str, Callable[[ir.Operation, Cpu], None]] = {
    SCAN: _scan,
    PACKS: _pack,
    COMPRESSES: _compress,
    INDEPENDENT: _independent,
}
