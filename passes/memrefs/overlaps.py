"""Whether the steps of a generic on memrefs can see one another's writes.

On tensors they never do. Where that cannot be ruled out, the generic has to run as loops, in order.
"""

from collections.abc import Mapping

from mlir import ir

from linfuse.dialect.builder import Expr, index
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.rewriting import users, walk

from .buffers import buffer_of, destinations, is_memref, is_variable, written_by
from .views import Strided, Window, all_of, any_of


def block_map(map: ir.AffineMap, window: Window) -> ir.AffineMap:
    """An operand's index map for the axes of its window's block."""
    zero = ir.AffineConstantExpr.get(0)
    results = [zero if k is None else map.results[k] for k in window.loops]
    return ir.AffineMap.get(map.n_dims, map.n_symbols, results)


def conditions_for_any_order(generic: Generic, windows: Mapping[ir.Value, Window]) -> list[Expr]:
    """Usually there are none."""
    operands, conditions = list(generic.op.operands), []
    if _body_needs_order(generic.op):
        return [any_of([])]
    for k in range(generic.input_count, len(operands)):
        output = windows[operands[k]]
        if any(isinstance(link.base, Strided) for link in output.chain):
            return [any_of([])]
        strides = (stride for link in output.chain for stride in link.strides)
        conditions += [index(n) != 0 for n in strides if not isinstance(n, int) or n == 0]
        for j in (j for j in range(k) if buffer_of(operands[j]) == buffer_of(operands[k])):
            other, is_input = windows[operands[j]], j < generic.input_count
            if is_input and not users(generic.arguments[j]):
                continue
            # Each step may read the element that it writes, and that no other step does.
            may_be_own = (
                is_input
                and generic.maps[k].is_permutation
                and block_map(generic.maps[j], other) == block_map(generic.maps[k], output)
            )
            if not may_be_own:
                conditions.append(_are_disjoint(output, other))
            elif other is not output:
                conditions.append(
                    _are_disjoint(output, other) | _start_and_step_alike(output, other)
                )
    return conditions


def _body_needs_order(generic: ir.Operation) -> bool:
    """Whether it works on memrefs in other ways than reading what the generic does not write."""
    outputs = set(map(buffer_of, destinations(generic)))
    for op in walk(generic)[1:]:
        if op.name != "memref.dim" and not outputs.isdisjoint(map(buffer_of, op.operands)):
            return True
        if any(is_memref(x) and x == buffer_of(x) and not is_variable(x) for x in op.results):
            return True
    return not outputs or bool(written_by(generic))


def _are_disjoint(first: Window, second: Window) -> Expr:
    """True only if two windows on one buffer share no element."""
    apart = []
    for a, b in zip(first.chain, second.chain, strict=False):
        if a.base is not b.base or isinstance(a.base, Strided):
            break
        for axis in range(len(a.extents)):
            (a_low, a_high), (b_low, b_high) = _span(a, axis), _span(b, axis)
            apart += [a_high < b_low, b_high < a_low]
            if isinstance(step := a.strides[axis], int) and step > 1:  # As x[0::2] and x[1::2].
                apart.append((index(b.strides[axis]) == step) & ((a_low - b_low) % step != 0))
    return any_of(apart)


def _span(window: Window, axis: int) -> tuple[Expr, Expr]:
    first = index(window.offsets[axis])
    last = first + (window.extents[axis] - 1) * window.strides[axis]
    return first.minimum(last), first.maximum(last)


def _start_and_step_alike(first: Window, second: Window) -> Expr:
    """True only if each position of the two blocks is the same element."""
    if first.base is not second.base:
        return any_of([])
    pairs = zip([*first.offsets, *first.strides], [*second.offsets, *second.strides], strict=True)
    return all_of([index(a) == b for a, b in pairs])
