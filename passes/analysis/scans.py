"""What a loop with `linfuse.scan` may be turned into."""

from mlir import ir

from linfuse.dialect.builder import static_value
from linfuse.dialect.ir.attributes import SCAN
from linfuse.passes.rewriting import body_of, operations, terminator, users, walk

from .accumulators import Accumulator, accumulator_of


def is_plain_scan(loop: ir.Operation) -> bool:
    """Whether it is on buffers, counts up by 1, carries one total, and stores in each step."""
    if loop.name != "scf.for" or SCAN not in loop.attributes or len(loop.results) != 1:
        return False
    return (
        static_value(loop.operands[2]) == 1
        and all(store.parent == loop for store in walk(loop, "memref.store"))
        and not walk(loop, "linalg.generic", "memref.alloc")
    )


def scan_accumulator(loop: ir.Operation) -> Accumulator | None:
    """How a scan accumulates, if its operator is associative, or a sum of floats."""
    body = body_of(loop)
    accumulator = accumulator_of(body.arguments[1], terminator(body).operands[0])
    return accumulator if accumulator and accumulator.keeps_its_type else None


def exact_accumulator(loop: ir.Operation) -> Accumulator | None:
    """The same, if any grouping of the terms gives the bits that they give in order."""
    accumulator = scan_accumulator(loop)
    return None if accumulator is None or accumulator.combiner == "arith.addf" else accumulator


def around_total(loop: ir.Operation) -> tuple[list[ir.Operation], list[ir.Operation]]:
    """Of a scan with an accumulator: the operations before the new total, and those after it."""
    *ops, end = operations(body_of(loop))
    place = ops.index(end.operands[0].owner.operation)
    return ops[:place], ops[place + 1 :]


def stands_alone(loop: ir.Operation) -> bool:
    """Whether a scan starts at step 0, and nothing uses its last total."""
    return static_value(loop.operands[0]) == 0 and not users(loop.result)
