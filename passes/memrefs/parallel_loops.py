"""Finds the loops whose steps are independent, and says so in a form that later passes know.

If each step writes its own element of each buffer, and reads no other that is written, the nest is
a generic. If each step of a parallel loop writes its own subview, it is an `scf.forall` on tensors.
All other loops run in order.
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    ceil_divide,
    create,
    defining_op,
    emit,
    index,
    index_type,
    larger,
    product,
    static_value,
    unravel,
    when,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.passes.rewriting import (
    ancestors,
    before,
    body_of,
    clone,
    operations,
    replace,
    walk,
)

from .buffers import (
    VIEWS,
    buffer_of,
    element_access,
    is_inside,
    is_memref,
    is_variable,
    written_by,
)
from .checks import check_position, check_subview
from .plain_forms import PARALLEL
from .views import all_of, known

_FEW_STEPS = 64
"""A loop with fewer, inside another, stays a loop: a kernel's start would cost more than it."""

_MAX_NESTING = 6
"""Of the arithmetic that gives an index. Shared parts are visited once for each use."""

_ACCESSES = ("memref.load", "memref.store")
_NEVER_FAIL = tuple(f"arith.{n}" for n in "addi constant index_cast maxsi minsi muli subi".split())


class _Linear(NamedTuple):
    """An index that is `start + stride * n` in step n of one loop of a nest, or of none."""

    start: Extent
    stride: int = 0
    loop: int | None = None


def find_parallel_loops(op: ir.Operation) -> None:
    for inner in (x for region in op.regions for block in region for x in operations(block)):
        if inner.name.startswith(("linalg.", "tensor.")):
            continue
        if inner.name == "scf.for":
            with before(inner):
                if _as_generic(inner):
                    continue
                inner = _as_forall(inner) or inner
        find_parallel_loops(inner)


def _outside(value: ir.Value, loop: ir.Operation, nesting: int = 0) -> Extent | None:
    """A value that is the same in all steps, computed in front of the loop."""
    if not is_inside(value, loop):
        return known(Expr(value)) if value.type == index_type() else Expr(value)
    op = defining_op(value, *_NEVER_FAIL, "memref.dim")
    if op is None or nesting > _MAX_NESTING:
        return None
    if op.name == "memref.dim" and static_value(op.operands[1]) not in range(
        op.operands[0].type.rank
    ):
        return None
    inputs = {x: _outside(x, loop, nesting + 1) for x in op.operands}
    if any(x is None for x in inputs.values()):
        return None
    copy = clone(op, {old: index(new).value for old, new in inputs.items() if new is not None})
    return _outside(copy.result, loop)


class _Nest:
    """Loops in one another, each of which has the same steps every time and carries nothing."""

    def __init__(self, outer: ir.Operation) -> None:
        self.outer, self.written = outer, written_by(outer)
        self.loops: list[ir.Operation] = []
        self.counters: list[_Linear] = []
        self.sizes: list[Extent] = []
        loop = outer
        while loop.name == "scf.for" and self._add(loop):
            *first, _ = operations(body_of(loop))
            if not first or not all(map(self._can_repeat, first[:-1])):
                break
            loop = first[-1]

    def _add(self, loop: ir.Operation) -> bool:
        if len(loop.results) or "unsignedCmp" in loop.attributes:
            return False
        start, stop, step = (_outside(bound, self.outer) for bound in loop.operands)
        if start is None or stop is None or not isinstance(step, int) or step < 1:
            return False
        self.counters.append(_Linear(start, step, len(self.loops)))
        self.sizes.append(ceil_divide(larger(stop - start, 0), step))
        self.loops.append(loop)
        return True

    def _can_repeat(self, op: ir.Operation) -> bool:
        if op.name == "memref.load":
            return buffer_of(op.operands[0]) not in self.written
        return bool(op.name.startswith(("arith.", "math.", "memref.dim")))

    def ops(self, depth: int) -> list[ir.Operation]:
        """What a step of the first `depth` loops does."""
        loops = self.loops[:depth]
        return [op for loop in loops for op in operations(body_of(loop))[:-1] if op not in loops]

    def move_step(self, steps: Sequence[Expr]) -> None:
        """Moves the body to the insertion point, for the step with these numbers."""
        for loop, counter, step in zip(self.loops, self.counters, steps, strict=False):
            value = step * counter.stride + counter.start
            body_of(loop).arguments[0].replace_all_uses_with(value.value)
        for op in self.ops(len(steps)):
            ir.InsertionPoint.current.insert(op.detach_from_parent())

    def linear(self, value: ir.Value, depth: int, nesting: int = 0) -> _Linear | None:
        for loop, counter in zip(self.loops[:depth], self.counters, strict=False):
            if value == body_of(loop).arguments[0]:
                return counter
        if (fixed := _outside(value, self.outer, nesting)) is not None:
            return _Linear(fixed)
        op = defining_op(value, "arith.addi", "arith.subi", "arith.muli")
        if op is None or nesting > _MAX_NESTING:
            return None
        a, b = (self.linear(operand, depth, nesting + 1) for operand in op.operands)
        if a is None or b is None or (a.loop is not None and b.loop is not None):
            return None
        loop = b.loop if a.loop is None else a.loop
        if op.name != "arith.muli":
            sign = 1 if op.name == "arith.addi" else -1
            return _Linear(a.start + b.start * sign, a.stride + b.stride * sign, loop)
        varying, factor = (b, a.start) if a.loop is None else (a, b.start)
        if not isinstance(factor, int) or not 0 < abs(varying.stride * factor) < 1 << 32:
            return None
        return _Linear(varying.start * factor, varying.stride * factor, loop)

    def position(self, access: ir.Operation, depth: int) -> list[_Linear] | None:
        memref, indices = element_access(access)
        found = [self.linear(value, depth) for value in indices]
        if is_inside(memref, self.outer) or any(part is None for part in found):
            return None
        return [part for part in found if part is not None]


def _has_only_scalars(loop: ir.Operation) -> bool:
    for op in walk(loop):
        if op.name.startswith("linalg.") or any(
            isinstance(result.type, ir.ShapedType) and not is_variable(result)
            for result in op.results
        ):
            return False
        is_plain = op.name in (*_ACCESSES, "memref.dim")
        if not is_plain and any(map(is_memref, op.operands)):
            return False
    return True


def _as_generic(loop: ir.Operation) -> bool:
    if len(loop.results) or not _has_only_scalars(loop):
        return False
    nest = _Nest(loop)
    uses: dict[ir.Value, list[ir.Operation]] = {buffer: [] for buffer in nest.written}
    for op in walk(loop, *_ACCESSES):
        uses.get(buffer_of(element_access(op)[0]), []).append(op)
    if any(isinstance(size, int) and size == 0 for size in nest.sizes):
        return False
    if not uses or any(
        element_access(op) != element_access(ops[0]) for ops in uses.values() for op in ops
    ):
        return False
    is_nested = any(outer.name in ("scf.for", "scf.while") for outer in ancestors(loop.parent))
    for depth in range(len(nest.loops), 0, -1):
        sizes = nest.sizes[:depth]
        if is_nested and all(isinstance(n, int) for n in sizes) and product(sizes) < _FEW_STEPS:
            continue
        # An access under a condition may be out of bounds in the steps that skip it.
        certain = {
            op: position
            for op in nest.ops(len(nest.loops))
            if op.name in _ACCESSES and (position := nest.position(op, depth)) is not None
        }
        outputs = [next((op for op in ops if op in certain), None) for ops in uses.values()]
        if all(
            op is not None
            and sorted(x.loop for x in certain[op] if x.loop is not None) == list(range(depth))
            for op in outputs
        ):
            _build_generic(nest, depth, certain, dict(zip(outputs, uses.values(), strict=True)))
            return True
    return False


def _build_generic(
    nest: _Nest,
    depth: int,
    certain: dict[ir.Operation, list[_Linear]],
    outputs: dict[ir.Operation, list[ir.Operation]],
) -> None:
    """`outputs` has, for one certain access to each written buffer, all accesses to it."""
    sizes = nest.sizes[:depth]
    inputs = [op for op in certain if buffer_of(element_access(op)[0]) not in nest.written]
    with ExitStack() as stack:
        if unknown := [size > 0 for size in nest.sizes if isinstance(size, Expr)]:
            stack.enter_context(when(all_of(unknown)))
        operands = {op: _all_steps(op, certain[op], sizes) for op in (*inputs, *outputs)}
        # An operation's hash changes with its operands, so these are looked up before any does.
        read, written = ([operands[op] for op in ops] for ops in (inputs, outputs))
        builder = stack.enter_context(GenericBuilder(sizes))
        for op, operand in zip(inputs, read, strict=True):
            replace(op, [builder.read(*operand)])
        variables = []
        olds = builder.write(written)
        for old, accesses in zip(olds, outputs.values(), strict=True):
            variables.append(variable := shaped.allocate([], old.type, "memref.alloca"))
            create("memref.store", [old, variable])
            for op in accesses:
                with before(op):
                    stored = list(op.operands)[: op.name == "memref.store"]
                    types = [result.type for result in op.results]
                    replace(op, create(op.name, [*stored, variable], types).results)
        nest.move_step([builder.index(loop) for loop in range(depth)])
        builder.finish([shaped.extract(variable, []) for variable in variables])
    nest.outer.erase()


def _all_steps(access: ir.Operation, position: list[_Linear], sizes: Sequence[Extent]) -> Operand:
    """The elements that an access visits. The subview is lifted, so its layout does not matter."""
    memref, starts = element_access(access)[0], [x.start for x in position]
    counts = [1 if x.loop is None else sizes[x.loop] for x in position]
    strides = [x.stride or 1 for x in position]
    with access.location:
        ends = [x.start + (n - 1) * x.stride for x, n in zip(position, counts, strict=True)]
        for corner in (starts, ends):
            check_position(access, corner, shaped.sizes_of(memref))
        type = ir.MemRefType.get(shaped.static_part(counts), memref.type.element_type)
        part = shaped.view("memref.subview", [memref], type, starts, counts, strides)
    return Operand(part.result, tuple(x.loop for x in position))


def _as_forall(loop: ir.Operation) -> ir.Operation | None:
    if PARALLEL not in loop.attributes:
        return None
    nest, depth = _Nest(loop), loop.attributes[PARALLEL].value
    del loop.attributes[PARALLEL]
    tiles = [op for buffer in nest.written if (op := _only_tile(loop, buffer)) is not None]
    if len(nest.loops) < depth or not 0 < len(tiles) == len(nest.written):
        return None
    if not all(op in nest.ops(depth) and _are_apart(op, nest, depth) for op in tiles):
        return None
    targets, sizes = [op.operands[0] for op in tiles], nest.sizes[:depth]
    forall = shaped.forall(product(sizes), list(map(_to_tensor, targets)))
    step, *outputs = body_of(forall).arguments
    with ir.InsertionPoint(body_of(forall)):
        nest.move_step(unravel(Expr(step), [larger(size, 1) for size in sizes]))
        parts = [_as_buffer(op, output) for op, output in zip(tiles, outputs, strict=True)]
        news = [_to_tensor(buffer) for buffer, _ in parts]
        with ir.InsertionPoint(
            create("scf.forall.in_parallel", regions=1).regions[0].blocks.append()
        ):
            for new, output, (_, place) in zip(news, outputs, parts, strict=True):
                shaped.view("tensor.parallel_insert_slice", [new, output], None, *place)
    for result, target in zip(forall.results, targets, strict=True):
        create("bufferization.materialize_in_destination", [result, target])
    loop.erase()
    return forall


def _only_tile(loop: ir.Operation, buffer: ir.Value) -> ir.Operation | None:
    """The subview through which a loop makes all its use of a buffer."""
    uses = [
        op
        for op in walk(loop)
        if op.name != "memref.dim"
        and any(not is_inside(x, loop) and buffer_of(x) == buffer for x in op.operands)
    ]
    if len(uses) != 1 or uses[0].name != "memref.subview":
        return None
    source = uses[0].operands[0]
    while view := defining_op(source, *VIEWS):
        if view.name == "memref.reinterpret_cast":
            return None
        source = view.operands[0]
    return uses[0]


def _are_apart(tile: ir.Operation, nest: _Nest, depth: int) -> bool:
    """Whether each loop moves the subview by at least its size. Steps write their tiles whole."""
    apart = set()
    for offset, size, stride in zip(*shaped.slice_of(tile), strict=True):
        moves = nest.linear(offset.value, depth) if isinstance(offset, Expr) else None
        if moves and isinstance(stride, int) and _at_most(size) * abs(stride) <= abs(moves.stride):
            apart.add(moves.loop if stride else None)
    sizes = enumerate(nest.sizes[:depth])
    return all(loop in apart or (isinstance(size, int) and size == 1) for loop, size in sizes)


def _at_most(size: Extent, nesting: int = 0) -> float:
    if isinstance(size := known(size), int):
        return size
    op = defining_op(size.value, "arith.minsi", "arith.maxsi")
    if op is None or nesting > _MAX_NESTING:
        return math.inf
    return (min if op.name == "arith.minsi" else max)(
        _at_most(Expr(x), nesting + 1) for x in op.operands
    )


def _to_tensor(memref: ir.Value) -> ir.Value:
    type = ir.RankedTensorType.get(memref.type.shape, memref.type.element_type)
    return emit("bufferization.to_tensor", type, memref).value


def _as_buffer(tile: ir.Operation, output: ir.Value) -> tuple[ir.Value, list[list[Extent]]]:
    """Makes a subview a buffer of its own, that starts as the same slice of `output`."""
    with before(tile):
        _, sizes, _ = place = shaped.slice_of(tile)
        check_subview(tile, shaped.sizes_of(tile.operands[0]), *place)
        shape, element = shaped.static_part(sizes), output.type.element_type
        type = ir.RankedTensorType.get(shape, element)
        part = shaped.view("tensor.extract_slice", [output], type, *place).result
        buffer = emit("bufferization.to_buffer", ir.MemRefType.get(shape, element), part).value
        origin, steps = [0] * len(sizes), [1] * len(sizes)
        whole = shaped.view("memref.subview", [buffer], tile.result.type, origin, sizes, steps)
        replace(tile, whole.results)
    return buffer, place
