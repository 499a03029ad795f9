"""A thread's share of a generic: a few neighbouring steps, read and written in one access."""

from collections.abc import Mapping, Sequence

from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    Extent,
    bits_of,
    emit,
    if_else,
    index,
    index_type,
    int_type,
    packed,
    product,
    select,
    unpacked,
    unravel,
    when,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.generic_builder import Operand
from linfuse.passes.analysis.generic import Generic, stride_along, used_loops
from linfuse.passes.rewriting import inputs_of, walk
from linfuse.passes.support.signature import item_size

from .threads import WIDEST_ACCESS, access_bytes, load_vector, store, store_vector

Position = dict[int, Expr]
"""The counter of each loop."""

MAX_UNROLLED_OPS = 512
"""A body is copied for each step of a strip. One that costs more than this is limited by its
arithmetic, so wider loads would gain nothing."""

MAX_STRIP_LOOPS = 4
"""Each step of a strip carries through all its loops, which beyond this costs more than loads."""


def position_of(flat: Expr, loops: Sequence[int], sizes: Sequence[Extent]) -> Position:
    """Step number `flat` of the loops, of which the last runs fastest."""
    return dict(zip(loops, unravel(flat, [sizes[loop] for loop in loops]), strict=True))


def count_of(loops: Sequence[int], sizes: Sequence[Extent]) -> Extent:
    return product([sizes[loop] for loop in loops])


def _subscripts(operand: Operand, at: Position) -> list[Extent]:
    return [0 if loop is None else at[loop] for loop in operand.loops]


class Strip:
    """`width` steps of `loops`, from step number `start`, which is a multiple of `width`.

    A strip runs on into the next row. Steps past the end repeat the last one, so that every
    read is in bounds, and are not `live`. `outer` has the counters of the other loops.
    """

    def __init__(
        self,
        outer: Position,
        loops: Sequence[int] = (),
        sizes: Sequence[Extent] = (),
        start: Expr | None = None,
        width: int = 1,
    ) -> None:
        self.loops, self.width = list(loops), width
        start, count = index(0) if start is None else start, count_of(loops, sizes)
        row = sizes[loops[-1]] if loops else 1
        if width == 1 or (isinstance(row, int) and row % width == 0):
            first = position_of(start.minimum(count - width), loops, sizes)
            steps = [first, *(first | {loops[-1]: first[loops[-1]] + k} for k in range(1, width))]
            self.live = [start < count] * width
            self._in_one_row = self.live[0]
        else:
            self.live = [start + k < count for k in range(width)]
            steps = [position_of(start.minimum(count - 1), loops, sizes)]
            for is_live in self.live[1:]:
                steps.append(self._following(steps[-1], sizes, is_live))
            self._in_one_row = steps[0][loops[-1]] + width <= row
        self.steps = [outer | step for step in steps]

    def _following(self, step: Position, sizes: Sequence[Extent], moves: Expr) -> Position:
        following = {}
        for loop in reversed(self.loops):
            following[loop] = step[loop] + moves.resize(index_type())
            if loop != self.loops[0]:
                moves = following[loop] == sizes[loop]
                following[loop] = select(moves, 0, following[loop])
        return following

    def _as_vector(self, operand: Operand) -> tuple[Expr, ir.Value] | None:
        """Whether the strip's elements are adjacent and aligned, and a view of them if so."""
        if self.width == 1 or not is_streamed(operand, self.loops[-1]):
            return None
        memref, element = operand.value, operand.value.type.element_type
        own = used_loops(operand.loops)
        ends_in_strip = own[-len(self.loops) :] == self.loops and len(set(own)) == len(own)
        has_no_gaps = ends_in_strip and shaped.is_contiguous(memref.type)
        base, offset, _, strides = shaped.layout_of(memref)
        subscripts = _subscripts(operand, self.steps[0])
        offset += sum(at * stride for at, stride in zip(subscripts, strides, strict=True))
        address = emit("memref.extract_aligned_pointer_as_index", index_type(), base)
        address += offset * item_size(element)
        is_aligned = address & access_bytes(element, self.width) - 1 == 0
        type = ir.MemRefType.get([self.width], element, ir.StridedLayoutAttr.get(DYNAMIC, [1]))
        view = shaped.reinterpret(base, type, [self.width], [1], offset)
        return is_aligned & (self.live[-1] if has_no_gaps else self._in_one_row), view

    def load(self, operand: Operand) -> list[Expr]:
        def one_by_one() -> list[Expr]:
            return [shaped.extract(operand.value, _subscripts(operand, at)) for at in self.steps]

        if set(operand.loops).isdisjoint(self.loops):
            return [shaped.extract(operand.value, _subscripts(operand, self.steps[0]))] * self.width
        if not (vector := self._as_vector(operand)):
            return one_by_one()
        fits, view = vector
        # Both branches give a vector: LLVM splits a load whose only users take it apart.
        type = ir.VectorType.get([self.width], view.type.element_type)
        [loaded] = if_else(
            fits, [type], lambda: [load_vector(view, 0, self.width)], lambda: [packed(one_by_one())]
        )
        return unpacked(loaded)

    def store(self, values: Sequence[Expr], operand: Operand) -> None:
        def one_by_one() -> list[Expr]:
            for value, at, is_live in zip(values, self.steps, self.live, strict=True):
                with when(is_live):
                    store(value, operand.value, _subscripts(operand, at))
            return []

        if not (vector := self._as_vector(operand)):
            one_by_one()
            return
        fits, view = vector

        def at_once() -> list[Expr]:
            store_vector(values, view, 0)
            return []

        if_else(fits, [], at_once, one_by_one)


def is_streamed(operand: Operand, loop: int) -> bool:
    """Whether the loop's steps are neighbours in memory. A vector of `i1` would be bits."""
    return stride_along(operand, loop) == 1 and bits_of(operand.value.type) > 1


def stored_type(value: ir.Value) -> ir.Type:
    """A bool is kept as a byte, as `legalize-types` does for the program's own buffers."""
    return int_type(8) if Expr(value).is_bool else value.type


def to_stored(x: Expr) -> Expr:
    return x.resize(int_type(8)) if x.is_bool else x


class Body:
    """A generic's body, of which the values in `stored` have been computed into buffers."""

    def __init__(self, generic: Generic) -> None:
        self.generic, self.sizes = generic, generic.sizes()
        self.stored = dict(zip(generic.arguments, generic.inputs + generic.outputs, strict=True))

    def reads(
        self, wanted: Sequence[ir.Value], known: Sequence[ir.Value] = ()
    ) -> dict[ir.Value, Operand]:
        """What must be loaded to compute `wanted`."""
        ops, _ = self.generic.needed(wanted, {*known, *self.stored})
        used = {*wanted, *(value for op in ops for value in inputs_of(op))} - {*known}
        return {value: operand for value, operand in self.stored.items() if value in used}

    def width(self, loops: Sequence[int], operands: Sequence[Operand]) -> int:
        """Steps in a strip: the widest operand gets 16 bytes, so a warp's accesses have no gaps."""
        sizes = [item_size(x.value.type) for x in operands if loops and is_streamed(x, loops[-1])]
        width = WIDEST_ACCESS // max(sizes) if sizes and len(loops) <= MAX_STRIP_LOOPS else 1
        while width > 1 and width * len(walk(self.generic.op)) > MAX_UNROLLED_OPS:
            width //= 2
        return width

    def evaluate(
        self,
        strip: Strip,
        wanted: Sequence[ir.Value],
        known: Mapping[ir.Value, Sequence[Expr]] | None = None,
    ) -> list[list[Expr]]:
        """Each of `wanted`, at each step of the strip."""
        given = dict(known or {})
        given |= {value: strip.load(x) for value, x in self.reads(wanted, list(given)).items()}

        for value, held in given.items():
            given[value] = [x if x.type == value.type else x != 0 for x in held]

        def unreachable(position: int) -> Expr:
            raise AssertionError(f"operand {position} was not loaded")

        by_step = [
            self.generic.copy_body(
                unreachable, at.__getitem__, wanted, {old: x[k].value for old, x in given.items()}
            )
            for k, at in enumerate(strip.steps)
        ]
        return [list(values) for values in zip(*by_step, strict=True)]

    def write(
        self,
        strip: Strip,
        targets: Sequence[tuple[ir.Value, Operand]],
        known: Mapping[ir.Value, Sequence[Expr]] | None = None,
    ) -> None:
        """Computes values of the body, and stores each in its operand."""
        results = self.evaluate(strip, [value for value, _ in targets], known)
        for values, (_, operand) in zip(results, targets, strict=True):
            is_bits = bits_of(operand.value.type) == 1
            strip.store(values if is_bits else list(map(to_stored, values)), operand)

    @property
    def outputs(self) -> list[tuple[ir.Value, Operand]]:
        return list(zip(self.generic.yields, self.generic.outputs, strict=True))
