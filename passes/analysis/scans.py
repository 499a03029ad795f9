"""What a loop with `linfuse.scan`, on buffers, may be turned into."""

from mlir import ir

from linfuse.dialect.builder import static_value
from linfuse.dialect.ir.attributes import SCAN
from linfuse.passes.rewriting import body_of, checks_in, terminator, users, walk

from .accumulators import Accumulator, accumulator_of


def is_plain_scan(loop: ir.Operation) -> bool:
    """Whether it counts up by 1, carries one total, and has no effect but stores in each step."""
    if loop.name != "scf.for" or SCAN not in loop.attributes or len(loop.results) != 1:
        return False
    return (
        static_value(loop.operands[2]) == 1
        and all(store.parent == loop for store in walk(loop, "memref.store"))
        and not (checks_in(loop) or walk(loop, "linalg.generic", "memref.alloc"))
    )


def scan_accumulator(loop: ir.Operation) -> Accumulator | None:
    """How a plain scan accumulates, if its operator is associative, or a sum of floats."""
    if not is_plain_scan(loop):
        return None
    body = body_of(loop)
    accumulator = accumulator_of(body.arguments[1], terminator(body).operands[0])
    return accumulator if accumulator and accumulator.keeps_its_type else None


def exact_accumulator(loop: ir.Operation) -> Accumulator | None:
    """The same, if any grouping of the terms gives the bits that they give in order."""
    accumulator = scan_accumulator(loop)
    return None if accumulator is None or accumulator.combiner == "arith.addf" else accumulator


def stands_alone(loop: ir.Operation) -> bool:
    """Whether a scan starts at step 0, and nothing uses its last total."""
    return static_value(loop.operands[0]) == 0 and not users(loop.result)
