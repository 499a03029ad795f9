"""Builders for a kernel: its launch, its shared memory, and how its threads work together."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    attribute,
    constant,
    create,
    element_of,
    emit,
    fold,
    for_range,
    if_else,
    index,
    index_type,
    int_type,
    packed,
    select,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import AUXILIARY
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.analysis.accumulators import Accumulator
from linfuse.passes.rewriting import body_of
from linfuse.passes.support.signature import item_size
from linfuse.passes.targets.select_gpu import load_gpu_dialects

WARP_BITS, BLOCK_BITS = 5, 8
WARP, BLOCK = 1 << WARP_BITS, 1 << BLOCK_BITS
"""Blocks of 256 threads fill a multiprocessor, and leave each thread up to 255 registers."""

RESIDENT_THREADS = 1 << 18
"""About what an A100 or an H100 runs at once. It is fixed, so that a sum has one order on all."""

MAX_BLOCKS = 4 * RESIDENT_THREADS // BLOCK
"""A few waves even out the multiprocessors. Beyond that, each block loops."""

MAX_SHARED_BYTES = 48 << 10
"""What a kernel may declare on every GPU."""

WIDEST_ACCESS = 16
"""The bytes that one thread can load or store at once."""

KERNEL_NAME = "linfuse.kernel"
"""On a launch: what its kernel does, in a word."""

State = list[Expr]

_COORDINATES = 12
"""A launch's body has these arguments before its shared memory: four for each of x, y and z."""


class Block:
    """A block of threads, as the body of a `gpu.launch` sees it."""

    def __init__(self, op: ir.Operation) -> None:
        self.op, self.body = op, body_of(op)
        self.number, self.thread, self.blocks = (Expr(self.body.arguments[k]) for k in (0, 3, 6))
        self._scratch: dict[tuple[int, ir.Type], ir.Value] = {}

    @property
    def shared_bytes(self) -> int:
        arrays = list(self.body.arguments)[_COORDINATES:]
        return sum(array.type.shape[0] * item_size(array.type) for array in arrays)

    def shared(self, length: int, element: ir.Type) -> ir.Value:
        """A new array in shared memory."""
        space = ir.Attribute.parse("#gpu.address_space<workgroup>")
        type = ir.MemRefType.get([length], element, memory_space=space)
        array = self.body.add_argument(type, ir.Location.current)
        count = len(self.body.arguments) - _COORDINATES
        self.op.attributes["workgroup_attributions"] = attribute(count)
        return array

    def tiles(self, count: Extent) -> AbstractContextManager[Expr]:
        """A loop over this block's share of `count` tiles, which all its threads run in step."""
        return for_range(self.number, count, self.blocks)

    def steps(self, count: Extent) -> AbstractContextManager[Expr]:
        """A loop over this thread's share of `count` steps, among all threads of the grid."""
        return for_range(self.number * BLOCK + self.thread, count, self.blocks * BLOCK)

    def publish(self, state: State, at: Expr) -> Callable[[Expr], State]:
        """Puts a state in shared memory, and gives a reader. The caller sets the barriers."""
        for key in enumerate(part.type for part in state):
            if key not in self._scratch:
                self._scratch[key] = self.shared(BLOCK, key[1])
        arrays = [self._scratch[k, part.type] for k, part in enumerate(state)]
        for part, array in zip(state, arrays, strict=True):
            store(part, array, [at])
        return lambda position: [shaped.extract(array, [position]) for array in arrays]

    def combine(self, accumulator: Accumulator, state: State, team_bits: Expr) -> State:
        """Merges the states of threads whose numbers differ only in `team_bits`, for all of them.

        Every thread of the block must come here.
        """

        def within_warp(bit: Expr, state: State) -> State:
            distance = index(1) << bit
            return _only_if(
                team_bits & distance,
                state,
                lambda own: accumulator.merge(
                    own, [shuffle(part, "xor", distance) for part in own]
                ),
            )

        def across_warps(state: State) -> State:
            read = self.publish(state, self.thread)
            barrier()

            def add(warp: Expr, so_far: State) -> State:
                other = warp | self.thread & WARP - 1
                is_mate = (other ^ self.thread) & ~team_bits == 0
                return choose(is_mate, accumulator.merge(so_far, read(other)), so_far)

            state = fold(0, BLOCK, WARP, accumulator.start(accumulator.term.type), add)
            barrier()
            return state

        state = fold(0, WARP_BITS, 1, state, within_warp)
        return _only_if(team_bits >> WARP_BITS, state, across_warps)


def _only_if(bits: Expr, state: State, change: Callable[[State], State]) -> State:
    return if_else(bits != 0, [part.type for part in state], lambda: change(state), lambda: state)


def choose(condition: Expr, a: State, b: State) -> State:
    return [select(condition, *pair) for pair in zip(a, b, strict=True)]


@contextmanager
def launch(
    name: str, tiles: Extent, *, auxiliary: bool = False, threads: int = BLOCK
) -> Iterator[Block]:
    """A kernel with a block for each of `tiles`, which is at least 1, up to MAX_BLOCKS."""
    load_gpu_dialects()
    sizes = [index(tiles).minimum(MAX_BLOCKS), *map(index, (1, 1, threads, 1, 1))]
    attributes = {KERNEL_NAME: name} | ({AUXILIARY: True} if auxiliary else {})
    op = create("gpu.launch", sizes, [], 1, [0, *[1] * 6, 0, 0, 0, 0], **attributes)
    with ir.InsertionPoint(op.regions[0].blocks.append(*[index_type()] * _COORDINATES)):
        yield Block(op)
        create("gpu.terminator")


def barrier() -> None:
    create("gpu.barrier")


def shuffle(value: Expr, mode: str, distance: Expr) -> Expr:
    """The value of another lane of the warp. The hardware moves 32 bits at a time."""
    word, whole = int_type(32), int_type(value.bits)
    kind = ir.Attribute.parse(f"#gpu<shuffle_mode {mode}>")
    bits = value.convert("arith.bitcast", whole) if value.is_float else value.resize(whole)

    def moved(part: Expr) -> Expr:
        operands = [part.resize(word), distance.resize(word), constant(WARP, word)]
        op = create("gpu.shuffle", operands, [word, int_type(1)], mode=kind)
        return Expr(op.results[0], unsigned=True).resize(whole)

    bits = moved(bits) | moved(bits >> 32) << 32 if value.bits == 64 else moved(bits)
    return bits.convert("arith.bitcast", value.type) if value.is_float else bits.resize(value.type)


def store(value: Expr, memref: ir.Value, position: Sequence[Extent]) -> None:
    create("memref.store", [value, memref, *map(index, position)])


def load_vector(memref: ir.Value, at: Extent, width: int) -> Expr:
    """`width` elements in one access, from an address that is aligned for it."""
    element = element_of(memref.type)
    type = ir.VectorType.get([width], element)
    return emit("vector.load", type, memref, index(at), alignment=access_bytes(element, width))


def store_vector(values: Sequence[Expr], memref: ir.Value, at: Extent) -> None:
    alignment = access_bytes(values[0].type, len(values))
    create("vector.store", [packed(values), memref, index(at)], alignment=alignment)


def access_bytes(element: ir.Type, width: int) -> int:
    return min(WIDEST_ACCESS, width * item_size(element))
