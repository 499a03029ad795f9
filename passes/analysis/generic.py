"""A `linalg.generic` as the passes see it: loops, operands, and a body that can be copied."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, Expr, Extent, defining_op, static_value
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import SCHEDULE, SCHEDULE_CHECKSUM, SORTED
from linfuse.dialect.ir.generic_builder import GenericBuilder, IndexMap, Operand
from linfuse.dialect.support.lazy import cached_property
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import (
    Mapping,
    body_of,
    clone,
    inputs_of,
    operations,
    own_attributes_of,
    terminator,
    users,
    walk,
)
from linfuse.passes.support.schedules import is_overridden

# Rough costs of one element, in vector instructions. Fusing and tiling need only their order.
MEMORY_COST = 4
_LOOP_COST = 64
_MATH_COST = 24
_DIVISION_COST = 10
_FREE = (
    "arith.constant",
    "arith.index_cast",
    "arith.ext",
    "arith.trunci",
    "arith.bitcast",
    "linalg.",
    "scf.yield",
)
_EFFECTS = ("func.call", "cf.assert")
_CHEAP_MATH = ("math.absf", "math.absi", "math.copysign", "math.floor", "math.ceil", "math.fma")

RECOMPUTE_COST = 8
"""Work on one element that may be repeated to save a temporary: about a store and a load."""


def cost_of(op: ir.Operation) -> int:
    name = op.name
    if name.startswith(_FREE):
        return 0
    if len(op.regions):
        inside = sum(
            cost_of(inner)
            for region in op.regions
            for block in region
            for inner in operations(block)
        )
        return inside + (
            1 if name == "scf.if" else 2 * _LOOP_COST if SORTED in op.attributes else _LOOP_COST
        )
    if name in ("tensor.extract", "memref.load"):
        return MEMORY_COST
    if name.startswith("math.") and name not in _CHEAP_MATH:
        return _MATH_COST
    return _DIVISION_COST if "div" in name or "rem" in name else 1


def has_effects(op: ir.Operation) -> bool:
    """Whether it is a check, or holds one."""
    return op.name in _EFFECTS or bool(len(op.regions) and walk(op, *_EFFECTS))


def static_steps(loop: ir.Operation) -> int | None:
    """Those of an `scf.for` that counts up from 0 or more."""
    start, stop, step = map(static_value, loop.operands[:3])
    if start is None or stop is None or step is None or min(start, stop, step - 1) < 0:
        return None
    return len(range(start, stop, step))


def plain_loops(map: ir.AffineMap, type: ir.Type) -> IndexMap | None:
    """The map as loop numbers, if it only permutes, repeats and drops loops."""
    loops: list[int | None] = []
    for axis, result in enumerate(map.results):
        if isinstance(result, ir.AffineDimExpr):
            loops.append(result.position)
        elif (
            isinstance(result, ir.AffineConstantExpr)
            and result.value == 0
            and type.shape[axis] == 1
        ):
            loops.append(None)
        else:
            return None
    return tuple(loops)


def used_loops(loops: IndexMap) -> list[int]:
    return [loop for loop in loops if loop is not None]


def renumbered(axes: Sequence[int | None], loops: Sequence[int]) -> IndexMap:
    """An index map for a generic that has only `loops`, in that order."""
    return tuple(None if loop is None else loops.index(loop) for loop in axes)


def stride_along(operand: Operand, loop: int) -> int | None:
    """The distance in elements between two steps of a loop, if it is static."""
    strides = operand.value.type.get_strides_and_offset()[0]
    along = [stride for stride, at in zip(strides, operand.loops, strict=True) if at == loop]
    return None if DYNAMIC in along else sum(along)


def _as_in_memory(output: Operand) -> list[int]:
    """Its loops, with the contiguous one last. An updated argument may be in Fortran order."""
    loops, type = used_loops(output.loops), output.value.type
    if not isinstance(type, ir.MemRefType):
        return loops
    long = [loop for loop in loops if type.shape[output.loops.index(loop)] != 1]
    dense = [loop for loop in long if stride_along(output, loop) == 1]
    if not dense or dense[-1] == long[-1]:
        return loops
    return sorted(loops[::-1] if dense[0] == long[0] else loops, key=dense.__contains__)


class Generic:
    """`inputs` and `outputs` hold the operands whose maps are plain; `is_plain` says that all are.

    A loop is a reduction if the outputs do not depend on it, whatever its iterator type says.
    """

    def __init__(self, op: ir.Operation) -> None:
        self.op = op
        self.body = body_of(op)
        self.maps: list[ir.AffineMap] = [map.value for map in op.attributes["indexing_maps"]]
        self.rank: int = self.maps[0].n_dims
        self.input_count: int = op.attributes["operandSegmentSizes"][0]
        self.operands: list[Operand | None] = []
        for value, map in zip(op.operands, self.maps, strict=True):
            loops = plain_loops(map, value.type)
            self.operands.append(None if loops is None else Operand(value, loops))
        self.inputs = list(filter(None, self.operands[: self.input_count]))
        self.outputs = list(filter(None, self.operands[self.input_count :]))
        written = [sorted(used_loops(output.loops)) for output in self.outputs]
        self.parallel = used_loops(self.outputs[0].loops) if self.outputs else []
        """The loops that are not reductions, in the first output's order."""
        self.reductions = [loop for loop in range(self.rank) if loop not in self.parallel]
        if not self.reductions and len(self.parallel) > 1:
            self.parallel = _as_in_memory(self.outputs[0])
        self.has_plain_outputs = (
            all(self.operands[self.input_count :])
            and bool(written)
            and all(loops == sorted(set(self.parallel)) for loops in written)
        )
        self.is_plain = self.has_plain_outputs and all(self.operands)

    @property
    def own_attributes(self) -> dict[str, Any]:
        """linfuse's attributes that a rewritten generic inherits: all but a default schedule."""
        attributes = own_attributes_of(self.op)
        attributes.pop(SCHEDULE_CHECKSUM, None)
        if not is_overridden(self.op):
            attributes.pop(SCHEDULE, None)
        return attributes

    def axes_of(self, loop: int) -> list[tuple[ir.Value, int]]:
        """Each operand and axis that the loop runs over, static ones first."""
        operands = self.op.operands
        axes = [(operands[position], axis) for position, axis in self._axes[loop]]
        return sorted(axes, key=lambda found: found[0].type.is_dynamic_dim(found[1]))

    @cached_property
    def _axes(self) -> list[list[tuple[int, int]]]:
        """By the operands' positions, since a pass may replace an operand in place."""
        axes: list[list[tuple[int, int]]] = [[] for _ in range(self.rank)]
        for position, map in enumerate(self.maps):
            for axis, result in enumerate(map.results):
                if isinstance(result, ir.AffineDimExpr):
                    axes[result.position].append((position, axis))
        return axes

    def static_size(self, loop: int) -> int | None:
        value, axis = self.axes_of(loop)[0]
        return None if value.type.is_dynamic_dim(axis) else int(value.type.shape[axis])

    @property
    def long_loops(self) -> list[int]:
        """Those that are not known to have just one step."""
        return [loop for loop in range(self.rank) if self.static_size(loop) != 1]

    def sizes(self) -> list[Extent]:
        """The loops' sizes, computed at the insertion point."""
        return [shaped.size_of(*self.axes_of(loop)[0]) for loop in range(self.rank)]

    @cached_property
    def ops(self) -> list[ir.Operation]:
        """The body without its yield. Any `linalg.index` is brought to its top level."""
        for op in walk(self.op, "linalg.index"):
            if op.parent != self.op:
                op.move_before(self.body.operations[0])
        return operations(self.body)[:-1]

    @cached_property
    def inputs_of(self) -> dict[ir.Operation, list[ir.Value]]:
        """For each of `ops`. Finding those of a loop or a condition takes a walk."""
        return {op: inputs_of(op) for op in self.ops}

    @cached_property
    def arguments(self) -> list[ir.Value]:
        return list(self.body.arguments)

    @property
    def live_inputs(self) -> list[Operand]:
        """The inputs of a plain generic whose elements the body uses."""
        return [
            x for x, element in zip(self.inputs, self.arguments, strict=False) if users(element)
        ]

    @property
    def output_elements(self) -> list[ir.Value]:
        """The body's arguments for what the outputs hold so far."""
        return self.arguments[self.input_count :]

    @property
    def is_elementwise(self) -> bool:
        """Whether it overwrites its outputs without reading them."""
        return not self.reductions and not any(map(users, self.output_elements))

    @property
    def yields(self) -> list[ir.Value]:
        return list(terminator(self.body).operands)

    @cached_property
    def effects(self) -> list[ir.Operation]:
        """The operations of the body that hold a check, and so must run and stay in order."""
        return list(filter(has_effects, self.ops))

    @cached_property
    def cost(self) -> int:
        return sum(map(cost_of, self.ops))

    @cached_property
    def indexed(self) -> set[int]:
        """The loops whose counters the body reads."""
        return {op.attributes["dim"].value for op in self.ops if op.name == "linalg.index"}

    @cached_property
    def dependence(self) -> dict[ir.Value, frozenset[int]]:
        """For each value of a plain generic's body, the loops along which it changes."""
        loops = {
            a: frozenset(used_loops(x.loops))
            for a, x in zip(self.arguments, self.inputs, strict=False)
        }
        loops.update(dict.fromkeys(self.output_elements, frozenset(range(self.rank))))
        for op in self.ops:
            own = [op.attributes["dim"].value] if op.name == "linalg.index" else []
            varies = frozenset(own).union(*(loops.get(value, ()) for value in self.inputs_of[op]))
            loops.update(dict.fromkeys(op.results, varies))
        return loops

    def element_at(self, position: int, counter: Callable[[int], Expr]) -> Expr:
        """Reads an input's element, at the insertion point, for any values of the counters."""
        value, loops = self.inputs[position]
        return shaped.extract(value, [0 if loop is None else counter(loop) for loop in loops])

    def needed(
        self, wanted: Iterable[ir.Value], known: Collection[ir.Value] = ()
    ) -> tuple[list[ir.Operation], set[ir.Value]]:
        """The body's operations that give `wanted` from `known`, and all values that they use."""
        values, ops = {value for value in wanted if value not in known}, []
        effects = set(self.effects)
        for op in reversed(self.ops):
            if not values.isdisjoint(op.results) or op in effects:
                ops.append(op)
                values.update(value for value in self.inputs_of[op] if value not in known)
        return ops[::-1], values

    def copy_body(
        self,
        argument: Callable[[int], Expr],
        index: Callable[[int], Expr],
        wanted: Sequence[ir.Value] | None = None,
        known: Mapping | None = None,
    ) -> list[Expr]:
        """Computes the yields, or `wanted`, at the insertion point.

        `argument(k)` gives the element of operand k, and `index(loop)` a loop's counter. Only
        those that are needed are asked for, in order.
        """
        wanted = self.yields if wanted is None else wanted
        mapping = dict(known or {})
        ops, used = self.needed(wanted, mapping)
        mapping.update({a: argument(k).value for k, a in enumerate(self.arguments) if a in used})
        for op in ops:
            if op.name == "linalg.index":
                mapping[op.result] = index(op.attributes["dim"].value).value
            else:
                clone(op, mapping)
        return [Expr(mapping.get(value, value)) for value in wanted]

    def rebuild(
        self,
        builder: GenericBuilder,
        read: Callable[[int], Expr],
        outputs: Sequence[Operand],
        index: Callable[[int], Expr] | None = None,
        known: Mapping | None = None,
    ) -> ir.Operation:
        """Finishes `builder` with this body. `read(k)` gives the element of input k."""
        _, used = self.needed(self.yields, known or ())
        elements = {k: read(k) for k in range(self.input_count) if self.arguments[k] in used}
        elements.update(enumerate(builder.write(outputs), self.input_count))
        return builder.finish(
            self.copy_body(elements.__getitem__, index or builder.index, known=known),
            **self.own_attributes,
        )


def generics(root: ir.Operation) -> Iterator[Generic]:
    """The plain generics below `root`, in order. The others stay as they are, and run as loops.

    Each is read when its turn comes, so a pass may replace those before it.
    """
    return (generic for generic in map(Generic, walk(root, "linalg.generic")) if generic.is_plain)


def buffer_generics(root: ir.Operation) -> Iterator[Generic]:
    for op in walk(root, "linalg.generic"):
        if not all(isinstance(value.type, ir.MemRefType) for value in op.operands):
            raise InvalidIR("this pass takes generics on memrefs; run bufferize first", op.location)
    return generics(root)


def through_casts(value: ir.Value) -> ir.Value:
    while cast := defining_op(value, "tensor.cast"):
        value = cast.operands[0]
    return value


def erase_if_unused(value: ir.Value) -> None:
    """Erases the generic that gives `value`, and the casts between, as far as nothing uses them."""
    while not users(value):
        op = value.owner.operation
        is_cast, value = op.name == "tensor.cast", op.operands[0]
        op.erase()
        if not is_cast:
            return


def filled_with(tensor: ir.Value) -> ir.Operation | None:
    """The constant that all of a tensor holds."""
    op = defining_op(through_casts(tensor), "linalg.generic")
    if op is None or len(op.results) != 1:
        return None
    fill = Generic(op)
    fills_all = fill.is_plain and not fill.reductions
    return defining_op(fill.yields[0], "arith.constant") if fills_all else None
