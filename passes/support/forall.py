"""An `scf.forall` of any rank as one sequence of steps, numbered from 0."""

from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    Extent,
    for_range,
    index,
    product,
    select,
    unravel,
)
from linfuse.dialect.ir.checks import check
from linfuse.passes.rewriting import before, body_of, clone_block, inputs_of, walk

from .origins import described


def bounds_of(loop: ir.Operation) -> list[tuple[Extent, Extent, Extent]]:
    """The start, the stop and the step of each of its loops."""
    dynamic = map(Expr, loop.operands)
    starts, stops, steps = (
        [next(dynamic) if n == DYNAMIC else n for n in loop.attributes[f"static{name}"]]
        for name in ("LowerBound", "UpperBound", "Step")
    )
    return list(zip(starts, stops, steps, strict=True))


def counts_of(loop: ir.Operation) -> list[Extent]:
    """How many steps each of its loops has."""
    return [_count(*bounds) for bounds in bounds_of(loop)]


def _count(start: Extent, stop: Extent, step: Extent) -> Extent:
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        return len(range(start, stop, step)) if step > 0 else 0
    if isinstance(start, int) and isinstance(step, int) and (start, step) == (0, 1):
        return index(stop).maximum(0)
    last = Expr((index(stop) - start - 1).value, unsigned=True) // step
    return select(index(stop) > start, Expr(last.value) + 1, 0)


def steps_of(loop: ir.Operation) -> Expr:
    return index(product(counts_of(loop)))


def check_steps_differ(loop: ir.Operation, place: list[ir.Value]) -> None:
    """Checks that where a step writes depends on each counter. It does not if a reduction has
    been tiled like a parallel loop. `place` holds the offsets and sizes, or a view."""
    sources = set(place)
    for op in reversed(walk(loop)[1:]):
        if not sources.isdisjoint(op.results):
            if op.name in ("memref.alloc", "memref.alloca"):
                return
            sources.update(inputs_of(op))
        for block in (block for region in op.regions for block in region):
            if not sources.isdisjoint(block.arguments):
                sources.update(op.operands)
    for k, count in enumerate(counts_of(loop)):
        if body_of(loop).arguments[k] not in sources:
            message = f"{described(loop)}: the {{0}} steps of loop {k} would write the same slice"
            check(index(count) <= 1, ValueError, message, count)


def run_step(loop: ir.Operation, number: Expr) -> None:
    """Copies the body of a loop on memrefs to the insertion point, for one step."""
    pairs = zip(unravel(number, counts_of(loop)), bounds_of(loop), strict=True)
    counters = [(at * step + start).value for at, (start, _, step) in pairs]
    clone_block(body_of(loop), dict(zip(body_of(loop).arguments, counters, strict=True)))


def serialize(loop: ir.Operation) -> None:
    """Replaces a loop on memrefs with an `scf.for`."""
    with before(loop), for_range(0, steps_of(loop)) as step:
        run_step(loop, step)
    loop.erase()


def serialize_nested(loop: ir.Operation) -> None:
    """Only the outermost loop has threads to share out."""
    for inner in reversed(walk(loop, "scf.forall")[1:]):
        serialize(inner)
