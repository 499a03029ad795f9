"""A comparison of a value with each key of a sequence, whose outcome can change only once if the
keys ascend. This writes the test of their order, and the search for that change."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from mlir import ir

from linfuse.dialect.builder import (
    CMPF,
    CMPI,
    Expr,
    Extent,
    bits_of,
    constant,
    fold,
    index,
    int_type,
    larger,
    product,
    select,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import AUXILIARY, FIRST, IN_BOUNDS, MAX_SIZE, SORTED
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand, fill
from linfuse.passes.analysis.generic import Generic, used_loops
from linfuse.passes.rewriting import Mapping, clone, inputs_of, walk

MIN_KEYS = 8
"""Fewer are compared one by one in about the time that a search takes."""

MIN_VALUES = 4
"""For each sequence. The test of its order takes as long as comparing one or two values."""

MIN_VALUES_FOR_A_ROW = 16
"""Where each row has its own keys, which get a tree of their own: 60 of them in the time that 14
values are compared with them all."""

_FLAGS = {AUXILIARY: True, IN_BOUNDS: True}


def behind(
    kernel: Generic, wanted: Sequence[ir.Value], known: Collection[ir.Value] = ()
) -> tuple[list[ir.Operation], set[ir.Value]]:
    """The operations, at any depth of a body, that give `wanted` from `known`, and their inputs."""
    values, ops = set(wanted), []
    for op in reversed(walk(kernel.op)[1:]):
        if any(result in values and result not in known for result in op.results):
            ops.append(op)
            values.update(inputs_of(op))
    return ops[::-1], values


def loops_behind(kernel: Generic, value: ir.Value, known: Collection[ir.Value] = ()) -> set[int]:
    """The loops along which a value changes, other than through those that are `known`."""
    ops, values = behind(kernel, [value], known)
    loops = {op.attributes["dim"].value for op in ops if op.name == "linalg.index"}
    pairs = zip(kernel.arguments, kernel.inputs, strict=False)
    return loops.union(*(used_loops(x.loops) for element, x in pairs if element in values))


@dataclass
class Comparison:
    kernel: Generic
    op: ir.Operation
    side: int
    """The number of the operand that is the key."""
    position: int | ir.Value
    """What says which key it is: a loop of the kernel, or a value in its body."""

    @classmethod
    def of(
        cls, kernel: Generic, op: ir.Operation, side: int, position: int | ir.Value
    ) -> Comparison | None:
        """None unless it compares by order, with keys from memory that several values share."""
        if op.name not in ("arith.cmpf", "arith.cmpi"):
            return None
        found, type = cls(kernel, op, side, position), op.operands[0].type
        is_number = isinstance(type, ir.IntegerType | ir.FloatType) and bits_of(type) > 1
        if not is_number or found._predicate[1:] not in ("lt", "le", "gt", "ge"):
            return None
        ops, values = behind(kernel, [found.key], found._known)
        if values.isdisjoint(kernel.arguments) and all(x.name != "tensor.extract" for x in ops):
            return None  # Keys that are counted, as in a triangular mask.
        counts, least = list(map(kernel.static_size, found._shared)), found._least_values
        most = product([least if count is None else count for count in counts])
        return found if most >= least else None

    def pays(self, length: Extent) -> Expr:
        """Whether this call has enough keys and values for a search to be the faster way."""
        sizes = self.kernel.sizes()
        values = product([sizes[loop] for loop in self._shared])
        return (index(length) >= MIN_KEYS) & (index(values) >= self._least_values)

    @property
    def key(self) -> ir.Value:
        return self.op.operands[self.side]

    @property
    def value(self) -> ir.Value:
        return self.op.operands[1 - self.side]

    @property
    def starts_true(self) -> bool:
        """Whether it holds for the small keys, rather than for the large ones."""
        return (self._predicate[1] == "l") == (self.side == 0)

    @property
    def _predicate(self) -> str:
        names = CMPF if self.op.name == "arith.cmpf" else CMPI
        return str(names[self.op.attributes["predicate"].value])

    @property
    def _known(self) -> list[ir.Value]:
        return [] if isinstance(self.position, int) else [self.position]

    @property
    def _rows(self) -> list[int]:
        """The loops for each of whose steps there is another sequence."""
        loops = loops_behind(self.kernel, self.key, self._known)
        return [loop for loop in self.kernel.parallel if loop in loops]

    @property
    def _shared(self) -> list[int]:
        """The loops over the values that are compared with one sequence."""
        return sorted(loops_behind(self.kernel, self.value).difference(self._rows))

    @property
    def _least_values(self) -> int:
        has_rows = any(self.kernel.static_size(loop) != 1 for loop in self._rows)
        return MIN_VALUES_FOR_A_ROW if has_rows else MIN_VALUES

    def _shape(self, length: Extent) -> list[Extent]:
        sizes = self.kernel.sizes()
        return [*(sizes[loop] for loop in self._rows), length]

    def _key_at(self, builder: GenericBuilder, position: Expr) -> Expr:
        """In a generic whose first loops are the rows."""
        counters = {loop: builder.index(k) for k, loop in enumerate(self._rows)}
        mapping: Mapping = {}
        if isinstance(self.position, int):
            counters[self.position] = position
        else:
            mapping[self.position] = position.resize(self.position.type).value
        ops, values = behind(self.kernel, [self.key], self._known)
        for k, element in enumerate(self.kernel.arguments):
            if element in values:
                mapping[element] = self.kernel.element_at(k, counters.__getitem__).value
        for op in ops:
            if op.name == "linalg.index":
                mapping[op.result] = counters[op.attributes["dim"].value].value
            else:
                clone(op, mapping)
        return Expr(mapping[self.key], unsigned=self._predicate[0] == "u")

    def first_descent(self, length: Extent) -> ir.Value:
        """A 0-d tensor for `ascends`. A NaN among the keys counts as a descent."""
        shape, none = self._shape(larger(length - 1, 0)), constant(-1, int_type(64))
        start = fill(shaped.empty([], none.type), [], none).result
        with GenericBuilder(shape, range(len(shape))) as builder:
            k = builder.index(len(shape) - 1)
            key, following = self._key_at(builder, k), self._key_at(builder, k + 1)
            descends = key.compare("ugt", following) if key.is_float else key > following
            [first] = builder.write([Operand(start, ())])
            first = first.apply("arith.minui", select(descends, k.resize(none.type), none))
            return builder.finish([first], **_FLAGS, **({} if self._rows else {FIRST: True})).result

    def keys(self, length: Extent) -> ir.Value:
        """A tensor of them, so that the search need not compute those that it visits."""
        shape = self._shape(length)
        output = shaped.empty(shape, self.key.type)
        with GenericBuilder(shape) as builder:
            key = self._key_at(builder, builder.index(len(shape) - 1))
            builder.write([Operand(output, tuple(range(len(shape))))])
            return builder.finish([key], **_FLAGS).result

    def search(
        self, keys: ir.Value, bound: int | None, value: Expr, counter: Callable[[int], Expr]
    ) -> Expr:
        """How many keys, of at most `bound`, come before the outcome changes. `counter` gives
        the kernel's."""
        rows = list(map(counter, self._rows))
        none = constant(0, int_type(32 if bound and bound < 1 << 31 else 64))

        def add(k: Expr, count: list[Expr]) -> list[Expr]:
            key = shaped.extract(keys, [*rows, k])
            operands = (value, key) if self.side else (key, value)
            holds = operands[0].compare(self._predicate, operands[1])
            return [count[0] + (holds if self.starts_true else ~holds).resize(none.type)]

        attributes = {SORTED: True} | ({MAX_SIZE: bound} if bound else {})
        return fold(0, shaped.size_of(keys, len(rows)), 1, [none], add, **attributes)[0]


def ascends(first_descent: Expr) -> Expr:
    return first_descent == -1
