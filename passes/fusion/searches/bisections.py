"""Recognizes this loop in a body, and lets a search take its place where the keys ascend:

low, high = 0, n
for _ in range(n.bit_length()):
    middle = low + (high - low) // 2
    low, high = (low, middle) if value <= key(middle) else (middle, high)
"""

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    bits_of,
    constant,
    defining_op,
    emit,
    index_type,
    int_type,
    select,
    static_value,
)
from linfuse.dialect.ir import shaped
from linfuse.passes.analysis.generic import Generic, has_effects, static_steps
from linfuse.passes.rewriting import Mapping, before, body_of, clone, terminator, walk

from .comparisons import MIN_KEYS, Comparison, ascends, behind


def replace_bisection(kernel: Generic, loop: ir.Operation) -> bool:
    starts = list(map(static_value, loop.operands[3:]))
    if len(starts) != 2 or 0 not in starts or has_effects(loop):
        return False
    low = starts.index(0)
    length = starts[1 - low] or 0
    # Twice the length must not overflow.
    fits = MIN_KEYS <= length < 1 << bits_of(loop.results[0].type) - 2
    if not fits or (static_steps(loop) or 0) < length.bit_length():
        return False
    if not (comparison := _comparison_of(kernel, loop, low)):
        return False
    with before(kernel.op):
        descent, keys = comparison.first_descent(length), comparison.keys(length)
    with before(loop):
        is_sorted = ascends(shaped.extract(descent, []))
        is_idle = is_sorted | _is_discarded(kernel, loop)
        loop.operands[1] = select(is_idle, *map(Expr, loop.operands[:2])).value  # No steps.
        found = comparison.search(keys, length, _before_loop(comparison, loop), _counter)
        found = found.resize(loop.results[0].type)
        for k, end in {low: (found - 1).maximum(0), 1 - low: found}.items():
            loop.operands[3 + k] = select(is_sorted, end, Expr(loop.operands[3 + k])).value
    return True


def _counter(loop: int) -> Expr:
    return emit("linalg.index", index_type(), dim=loop)


def _is_discarded(kernel: Generic, loop: ir.Operation) -> Expr:
    """Whether the whole kernel selects another value in place of the loop's result. JAX's
    `digitize` bisects its keys both forwards and backwards, and then picks one."""
    values = list(loop.results)
    while len(uses := [use for value in values for use in value.uses]) == 1:
        op, position = uses[0].owner.operation, uses[0].operand_number
        if not op.name.startswith("arith.") or op.parent != kernel.op:
            break
        if op.name == "arith.select" and position and op.operands[0] not in kernel.dependence:
            return ~Expr(op.operands[0]) if position == 1 else Expr(op.operands[0])
        values = list(op.results)
    return constant(False, int_type(1))


def _before_loop(comparison: Comparison, loop: ir.Operation) -> Expr:
    """The value that is searched for, which the loop may compute anew in each step."""
    mapping: Mapping = {}
    for op in behind(comparison.kernel, [comparison.value])[0]:
        if op.parent == loop:
            clone(op, mapping)
    return Expr(mapping.get(comparison.value, comparison.value))


def _comparison_of(kernel: Generic, loop: ir.Operation, low_number: int) -> Comparison | None:
    body = body_of(loop)
    order = (low_number, 1 - low_number)
    low, high = (body.arguments[1 + k] for k in order)
    lower, upper = (defining_op(terminator(body).operands[k], "arith.select") for k in order)
    if not (lower and upper and (test := defining_op(lower.operands[0]))):
        return None
    starts_true = lower.operands[1] != low
    middle = lower.operands[1 if starts_true else 2]
    branches = [(low, middle), (middle, high)]
    for op, (left, right) in zip((lower, upper), branches, strict=True):
        if list(op.operands) != [
            test.results[0],
            *((right, left) if starts_true else (left, right)),
        ]:
            return None
    if not _is_middle(middle, low, high):
        return None
    changing = set(body.arguments)
    for side, key in enumerate(test.operands[:2]):
        if not (comparison := Comparison.of(kernel, test, side, middle)):
            continue
        key_ops, behind_key = behind(kernel, [key], [middle])
        reads = [op for op in key_ops if op.parent != loop and walk(op, "tensor.extract")]
        if reads and has_effects(kernel.op):
            continue  # The keys are computed before the kernel, and so before those reads' checks.
        inputs = behind_key | behind(kernel, [comparison.value])[1]
        is_plain = middle in behind_key and inputs.isdisjoint({*changing, *kernel.output_elements})
        if is_plain and comparison.starts_true == starts_true:
            return comparison
    return None


def _is_middle(value: ir.Value, low: ir.Value, high: ir.Value) -> bool:
    """Whether it is `(low + high) // 2` or `low + (high - low) // 2`."""
    if (whole := _halved(value)) and whole.name == "arith.addi":
        return set(whole.operands) == {low, high}
    add = defining_op(value, "arith.addi")
    if add is None or low not in list(add.operands):
        return False
    whole = _halved(add.operands[add.operands[0] == low])
    return bool(whole and whole.name == "arith.subi" and list(whole.operands) == [high, low])


def _halved(value: ir.Value) -> ir.Operation | None:
    by = {"divsi": 2, "divui": 2, "floordivsi": 2, "shrsi": 1, "shrui": 1}
    op = defining_op(value, *(f"arith.{name}" for name in by))
    is_half = op and static_value(op.operands[1]) == by[op.name.removeprefix("arith.")]
    return defining_op(op.operands[0]) if op and is_half else None
