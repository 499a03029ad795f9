"""`fuse-loops`: moves a short loop over elementwise generics into the body of one generic.

    scf.for iter_args(%t = %start) {          generic ins(%start, %x) {
      %u = generic ins(%t, %x) { t + x }  ->    scf.for iter_args(%t = start) { (t + x) / 2 }
      generic ins(%u) { u / 2 }               }
    }

An element then stays in a register for all steps. This is how JAX writes a bisection.
"""

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, Expr, defining_op, fold, index
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.dialect.ir.generic_builder import GenericBuilder, IndexMap, Operand
from linfuse.passes.analysis.generic import Generic, has_effects, static_steps
from linfuse.passes.registry import register
from linfuse.passes.rewriting import (
    Mapping,
    before,
    body_of,
    clone,
    inputs_of,
    operations,
    terminator,
    users,
    walk,
)
from linfuse.passes.support.schedules import is_overridden

from .simplify import simplify

MAX_STEPS = 64
"""A longer loop stays outside, where Ctrl-C can stop it between two kernels."""

_SAME_ELEMENTS = (
    "tensor.cast",
    "tensor.collapse_shape",
    "tensor.expand_shape",
    "tensor.extract",
    "tensor.from_elements",
)
"""These keep the elements and their order, if operand and result have the same long axes."""


@register
def fuse_loops(module: ir.Operation) -> None:
    changed = False
    for op in reversed(walk(module, "scf.for")):
        if any(map(_long_axes, op.results)) and 0 < (static_steps(op) or 0) <= MAX_STEPS:
            loop = _Loop(op)
            if loop.is_elementwise():
                with before(op):
                    loop.fuse()
                changed = True
    if changed:
        simplify(module)


def _long_axes(value: ir.Value) -> list[int]:
    return [size for size in getattr(value.type, "shape", ()) if size != 1]


def _long_loops(operand: Operand) -> list[int | None]:
    pairs = zip(operand.loops, operand.value.type.shape, strict=True)
    return [loop for loop, size in pairs if size != 1]


class _Loop:
    """Each value that changes from step to step must be one number, or have the long axes
    `sizes`. In the new body, one scalar stands for either."""

    def __init__(self, op: ir.Operation) -> None:
        self.op, self.body = op, body_of(op)
        self.sizes = max(map(_long_axes, op.results), key=len)
        self.changing = set(self.body.arguments)
        self.invariant: list[ir.Operation] = []
        self.steps: list[ir.Operation] = []
        for inner in operations(self.body)[:-1]:
            if has_effects(inner) or not self.changing.isdisjoint(inputs_of(inner)):
                self.steps.append(inner)
                self.changing.update(inner.results)
            else:
                self.invariant.append(inner)

    def is_elementwise(self) -> bool:
        return (
            not {0, DYNAMIC} & set(self.sizes)
            and any(map(users, self.op.results))
            and all(_long_axes(value) in ([], self.sizes) for value in self.changing)
            and not any(isinstance(value.type, ir.VectorType) for value in self.changing)
            and all(_long_axes(result) or not users(result) for result in self.op.results)
            and all(map(self._is_elementwise, self.steps))
        )

    def _is_elementwise(self, op: ir.Operation) -> bool:
        if op.name == "linalg.generic":
            return self._keeps_positions(Generic(op))
        if op.name in _SAME_ELEMENTS and op.operands[0] in self.changing:
            return _long_axes(op.operands[0]) == _long_axes(op.result)
        is_scalar = not any(isinstance(x.type, ir.ShapedType) for x in (*op.operands, *op.results))
        return is_scalar and op.name.startswith(("arith.", "math."))

    def _keeps_positions(self, generic: Generic) -> bool:
        """Whether an element of the result needs only the same element of what changes."""
        if not (generic.is_plain and generic.is_elementwise) or is_overridden(generic.op):
            return False
        order = _long_loops(generic.outputs[0])
        moving = [x for x in generic.live_inputs if x.value in self.changing] + generic.outputs
        return all(_long_loops(x) in ([], order) for x in moving) and all(
            op.name == "tensor.extract" and _counters_of(op) in ([], order)
            for op in generic.ops
            for value in generic.inputs_of[op]
            if value in self.changing and isinstance(value.type, ir.ShapedType)
        )

    def fuse(self) -> None:
        for op in self.invariant:
            op.move_before(self.op)
        kept = [result for result in self.op.results if users(result)]
        outputs = [self._operand(shaped.empty_like(result)) for result in kept]
        with GenericBuilder(self.sizes) as builder:

            def element(value: ir.Value) -> Expr:
                return builder.read(*self._operand(value))

            def step(counter: Expr, carried: list[Expr]) -> list[Expr]:
                scalars = dict(zip(self.body.arguments, [counter, *carried], strict=True))
                mapping = {value: scalar.value for value, scalar in scalars.items()}
                for op in self.steps:
                    self._copy(op, builder, mapping)
                ends = terminator(self.body).operands
                return [Expr(mapping[end]) if end in mapping else element(end) for end in ends]

            start, stop, stride, *initial = self.op.operands
            last = fold(Expr(start), Expr(stop), Expr(stride), list(map(element, initial)), step)
            builder.write(outputs)
            yields = [last[result.result_number] for result in kept]
            fused = builder.finish(yields, **{IN_BOUNDS: True})
        for old, new in zip(kept, fused.results, strict=True):
            old.replace_all_uses_with(new)
        self.op.erase()

    def _operand(self, value: ir.Value) -> Operand:
        loops = iter(range(len(self.sizes)))
        shape = getattr(value.type, "shape", ())
        return Operand(value, tuple(None if size == 1 else next(loops) for size in shape))

    def _copy(self, op: ir.Operation, builder: GenericBuilder, mapping: Mapping) -> None:
        if op.name in _SAME_ELEMENTS:
            mapping[op.result] = mapping[op.operands[0]]
        elif op.name != "linalg.generic":
            clone(op, mapping)
        else:
            yields = self._copy_body(Generic(op), builder, mapping)
            mapping.update(zip(op.results, (value.value for value in yields), strict=True))

    def _copy_body(self, generic: Generic, builder: GenericBuilder, mapping: Mapping) -> list[Expr]:
        places = {loop: k for k, loop in enumerate(_long_loops(generic.outputs[0]))}

        def read(k: int) -> Expr:
            value, loops = generic.inputs[k]
            if value in mapping:
                return Expr(mapping[value])
            own: IndexMap = tuple(map(places.get, loops))
            return builder.read(value, own)

        def counter(loop: int) -> Expr:
            return builder.index(places[loop]) if loop in places else index(0)

        reads = (op for op in generic.ops if op.name == "tensor.extract")
        known = {op.result: mapping[op.operands[0]] for op in reads if op.operands[0] in mapping}
        return generic.copy_body(read, counter, known=mapping | known)


def _counters_of(read: ir.Operation) -> list[int | None]:
    """For each long axis, the loop whose counter a `tensor.extract` reads at."""
    pairs = zip(read.operands[1:], read.operands[0].type.shape, strict=True)
    counters = (defining_op(at, "linalg.index") for at, size in pairs if size != 1)
    return [op and op.attributes["dim"].value for op in counters]
