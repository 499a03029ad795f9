"""`fuse`: computes an elementwise generic inside the generics that read it.

    %a = generic ins(%x) { x * 2 }        ->     %b = generic ins(%x) { x * 2 + 1 }
    %b = generic ins(%a) { a + 1 }

Upstream's pass has no cost model that Python can set: it would repeat a search for each column
of a matmul, and stops at any value that is used twice. This one decides for the whole graph,
and then builds each kernel once, so its time is linear in the program.

A generic whose schedule the user has written takes in its producers, but is itself stored.
"""

from dataclasses import dataclass, field

from mlir import ir

from linfuse.dialect.builder import Expr, defining_op, index
from linfuse.dialect.ir.generic_builder import GenericBuilder, IndexMap
from linfuse.dialect.ir.locations import fused
from linfuse.passes.analysis.generic import (
    RECOMPUTE_COST,
    Generic,
    filled_with,
    generics,
    through_casts,
    used_loops,
)
from linfuse.passes.analysis.live_bytes import (
    Allocations,
    Temporaries,
    is_heavy,
    temporaries_behind,
    tensors_read_by,
    true_rank,
)
from linfuse.passes.analysis.one_hots import one_hots_in
from linfuse.passes.analysis.ranges import always_holds
from linfuse.passes.analysis.scatters import scatter_of
from linfuse.passes.analysis.updates import updates_of
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import before, checks_in, functions, walk
from linfuse.passes.support.schedules import is_overridden

from .simplify import simplify

MAX_COST, MAX_INPUTS = 1024, 64
"""Fusion into a kernel stops at this cost for one element, or at this many inputs. The
canonicalizer's time is quadratic in the length of a body, and LLVM's in the buffers of a loop.
Beside so much work, storing a temporary costs little."""


@dataclass(eq=False)
class _Node:
    """The plan for one generic. One that is stored is a kernel, and others are fused into those."""

    generic: Generic
    places: dict[tuple["_Node", IndexMap], None] = field(default_factory=dict)
    """Each kernel that computes this generic, with the kernel's loop for each of its own."""
    repeated_cost: int = 0
    """The cost of this generic and its fused readers, if that is paid more than once an element."""
    is_full: bool = False
    """Whether it must be stored, because it is kept or would reach `MAX_COST` or `MAX_INPUTS`."""
    producers: dict[int, tuple["_Node", int]] = field(default_factory=dict)
    """For each input that is fused, its producer and the number of the result."""
    members: list[tuple["_Node", IndexMap]] = field(default_factory=list)
    """For a kernel, all that is fused into it, consumers first."""

    @property
    def is_stored(self) -> bool:
        return any(kernel is self for kernel, _ in self.places)


@register
def fuse(module: ir.Operation) -> None:
    fuse_generics(module, RECOMPUTE_COST)
    # An element that a check reads may only now have become a constant.
    reads_fill = any(filled_with(op.operands[0]) for op in walk(module, "tensor.extract"))
    if reads_fill or any(always_holds(op.operands[0]) for op in checks_in(module)):
        simplify(module)


def fuse_generics(module: ir.Operation, shared_cost: int) -> None:
    """`shared_cost` is the most work on one element that several kernels may each repeat."""
    found = list(generics(module))
    # A check that fails must not leave an update half done.
    has_updates = any(map(updates_of, functions(module)))
    kept = {generic.op for generic in found if has_updates and generic.effects}
    kept.update(generic.op for generic in found if is_overridden(generic.op))
    nodes = _plan(found, kept, shared_cost)
    if heavy := _holding_too_much(nodes):
        _discard(nodes)
        nodes = _plan(found, kept | heavy, shared_cost)
    # Consumers first: a kernel must be built while its members' operands still exist.
    for node in reversed(nodes.values()):
        if node.members:
            parts = [node, *(member for member, _ in reversed(node.members))]
            with before(node.generic.op), fused(part.generic.op.location for part in parts):
                for old, new in zip(node.generic.op.results, _build(node).results, strict=True):
                    old.replace_all_uses_with(new)
    for node in reversed(nodes.values()):
        if node.members or not node.is_stored:
            _erase_with_casts(node.generic.op)
    _discard(nodes)
    clean_up(module)


def _discard(nodes: dict[ir.Operation, _Node]) -> None:
    """A plan has cycles, which would keep the module's context alive until a garbage collection."""
    for node in nodes.values():
        node.places.clear()


def _plan(
    found: list[Generic], kept: set[ir.Operation], shared_cost: int
) -> dict[ir.Operation, _Node]:
    """Decides where each generic is computed. Those in `kept` are not fused into their readers."""
    nodes = {generic.op: _Node(generic, is_full=generic.op in kept) for generic in found}
    _bound_kernels(nodes)
    for node in reversed(nodes.values()):
        _place(node, nodes, shared_cost)
    return nodes


def _holding_too_much(nodes: dict[ir.Operation, _Node]) -> set[ir.Operation]:
    """The generics that are better stored, because fusing them keeps many temporaries alive.

    A fused generic runs as late as its reader, and its inputs cannot be freed until then.
    """
    allocations = Allocations(lambda op: op not in nodes or nodes[op].is_stored)
    held: dict[ir.Operation | None, Temporaries] = {}
    heavy = set()
    for op, node in nodes.items():
        if node.is_stored:
            continue
        own: Temporaries = {}
        for value in tensors_read_by(node.generic):
            source = defining_op(value)
            own |= held[source] if source in held else temporaries_behind([value])
        readers = (user for result in op.results for user, _ in _uses(result))
        if is_heavy(node.generic, own) and any(allocations.lie_between(op, x) for x in readers):
            heavy.add(op)
        else:
            held[op] = own
    return heavy


def _bound_kernels(nodes: dict[ir.Operation, _Node]) -> None:
    """Finds the most that could be fused into each generic, and stores those that reach a limit."""
    reach: dict[ir.Operation | None, tuple[dict[_Node, int], dict[ir.Value, int]]] = {}
    for op, node in nodes.items():
        generic = node.generic
        costs = {node: max(generic.cost, 1)}
        ranks: dict[ir.Value, int] = {}
        for value in [through_casts(x.value) for x in generic.inputs]:
            members, inputs = reach.get(defining_op(value)) or ({}, {value: true_rank(value)})
            costs |= members
            ranks |= inputs
        for value in {value for inputs in generic.inputs_of.values() for value in inputs}:
            if isinstance(value.type, ir.ShapedType):
                ranks[value] = true_rank(value)
        # A broadcast, such as a one-hot, may be too large to store. A reduction often follows.
        grows = len(generic.long_loops) > max(ranks.values(), default=0)
        load = max(sum(costs.values()) / MAX_COST, len(ranks) / MAX_INPUTS)
        node.is_full |= load >= (2 if grows else 1)
        if generic.is_elementwise and not node.is_full:
            reach[op] = costs, ranks


def _erase_with_casts(op: ir.Operation) -> None:
    for result in op.results:
        for use in list(result.uses):
            _erase_with_casts(use.owner.operation)
    op.erase()


def _uses(value: ir.Value) -> list[tuple[ir.Operation, int]]:
    uses = [(use.owner.operation, use.operand_number) for use in value.uses]
    return [
        final
        for op, k in uses
        for final in (_uses(op.result) if op.name == "tensor.cast" else [(op, k)])
    ]


def _producer_loops(
    producer: Generic, result: int, read_with: IndexMap, place: IndexMap
) -> IndexMap:
    """The kernel's loop for each of the producer's, given its reader's map and place."""
    by_axis = dict(zip(producer.outputs[result].loops, read_with, strict=True))
    return tuple(
        None if (loop := by_axis[own]) is None else place[loop] for own in range(producer.rank)
    )


def _is_repeated(kernel: Generic, loops: IndexMap, member: Generic) -> bool:
    """Whether each element of a member would be computed several times in this kernel.

    What varies along parallel loops only is computed once for each tile, by the `stage` pass.
    """
    along = set(used_loops(loops))
    if not member.effects and (scatter := scatter_of(kernel)):
        along.update(scatter.loops)  # A step visits one row.
    if all(loop in along or kernel.static_size(loop) == 1 for loop in range(kernel.rank)):
        return False
    return not along <= set(kernel.parallel) or bool(member.effects or kernel.effects)


def _is_one_hot(generic: Generic) -> bool:
    return generic.cost <= 2 * RECOMPUTE_COST and bool(generic.indexed and one_hots_in(generic))


def _place(node: _Node, nodes: dict[ir.Operation, _Node], shared_cost: int) -> None:
    """Decides where a generic is computed, given the decisions for all that follow it."""
    generic = node.generic
    readers: list[tuple[_Node, int, int]] = []
    elementwise = generic.is_elementwise and not node.is_full
    stored = not elementwise or not len(generic.op.results)
    for result, value in enumerate(generic.op.results):
        for op, position in _uses(value):
            reader = nodes.get(op)
            if (
                elementwise
                and reader
                and position < reader.generic.input_count
                and op.block == generic.op.block
            ):
                readers.append((reader, position, result))
            else:
                stored = True
    places = {
        (
            kernel,
            _producer_loops(generic, result, reader.generic.inputs[position].loops, place),
        ): None
        for reader, position, result in readers
        for kernel, place in reader.places
    }
    is_repeated = any(_is_repeated(kernel.generic, loops, generic) for kernel, loops in places)
    # A check runs once for each element, even where a reader has none.
    limit = (
        -1 if is_repeated and generic.effects else RECOMPUTE_COST if is_repeated else shared_cost
    )
    if is_repeated or len(places) > 1:
        node.repeated_cost = generic.cost + max(reader.repeated_cost for reader, _, _ in readers)
    # Stored, a one-hot would be hidden from `sparsify`, which leaves nothing of it to repeat.
    if _is_one_hot(generic) and all(kernel.generic.reductions for kernel, _ in places):
        node.repeated_cost = min(node.repeated_cost, RECOMPUTE_COST)
    if readers and (generic.cost == 0 if stored else node.repeated_cost <= limit):
        node.places = places
        for kernel, loops in places:
            kernel.members.append((node, loops))
        for reader, position, result in readers:
            reader.producers[position] = (node, result)
    else:
        stored, node.repeated_cost = True, 0
    if stored:
        node.places[node, tuple(range(generic.rank))] = None


def _build(kernel: _Node) -> ir.Operation:
    """A new generic whose body has those of all the kernel's members, and then its own."""
    computed: dict[tuple[_Node, IndexMap], list[Expr]] = {}
    with GenericBuilder(kernel.generic.sizes(), kernel.generic.reductions) as builder:

        def read(node: _Node, place: IndexMap, position: int) -> Expr:
            value, loops = node.generic.op.operands[position], node.generic.inputs[position].loops
            if position in node.producers:
                producer, result = node.producers[position]
                return computed[producer, _producer_loops(producer.generic, result, loops, place)][
                    result
                ]
            return builder.read(
                value, tuple(None if loop is None else place[loop] for loop in loops)
            )

        def compute(node: _Node, place: IndexMap) -> list[Expr]:
            def counter(loop: int) -> Expr:
                outer = place[loop]
                return index(0) if outer is None else builder.index(outer)

            return node.generic.copy_body(lambda position: read(node, place, position), counter)

        for member in reversed(kernel.members):
            computed[member] = compute(*member)
        own = tuple(range(kernel.generic.rank))
        return kernel.generic.rebuild(
            builder, lambda position: read(kernel, own, position), kernel.generic.outputs
        )
