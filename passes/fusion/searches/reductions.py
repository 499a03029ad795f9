"""Recognizes a reduction that sees its steps only through one comparison, such as a count of hits
or the `argmax` that finds the first, and lets a search take its place where the keys ascend.

The steps then form two runs, in each of which the comparison has one outcome. A sum over a run is
a product. For a maximum and its position, only the run's first two steps and its last can matter.
So the body is copied for those steps, and keeps its own rules for ties and for no hit.
"""

from functools import partial

from mlir import ir

from linfuse.dialect.builder import (
    CMPI,
    Expr,
    attribute,
    bits_of,
    constant,
    defining_op,
    if_else,
    index,
    index_type,
    int_type,
    select,
    static_value,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS, SCATTER, UNSIGNED, UNSORTED
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.passes.analysis.accumulators import accumulator_of
from linfuse.passes.analysis.generic import Generic, filled_with, renumbered, through_casts
from linfuse.passes.rewriting import Mapping, clone, users

from .comparisons import MIN_KEYS, Comparison, ascends, behind

FEW_KEYS = 63
"""So many fit the registers of AVX2. Where the number of keys is not static, they get a search of
their own, which is five times as fast as the one for any number."""

_EXTREMES = ("arith.maxsi", "arith.maxui", "arith.minsi", "arith.minui")
_IDEMPOTENT = ("arith.andi", "arith.ori", "arith.max", "arith.min")


def replace_reduction(kernel: Generic) -> bool:
    is_excluded = any(name in kernel.op.attributes for name in (SCATTER, UNSORTED))
    if len(kernel.reductions) != 1 or is_excluded or kernel.effects:
        return False
    if not any(map(users, kernel.op.results)):
        return False
    length = kernel.static_size(kernel.reductions[0])
    if (length is not None and length < MIN_KEYS) or not (comparison := _comparison_of(kernel)):
        return False
    if not (runs := _Runs(comparison)).can_be_skipped():
        return False
    _branch(kernel, runs)
    return True


def _comparison_of(kernel: Generic) -> Comparison | None:
    [loop], varies = kernel.reductions, kernel.dependence
    for op in kernel.ops:
        sides = [k for k, value in enumerate(op.operands) if loop in varies.get(value, ())]
        if len(sides) == 1 and (found := Comparison.of(kernel, op, sides[0], loop)):
            if behind(kernel, list(op.operands))[1].isdisjoint(kernel.output_elements):
                return found
    return None


class _Runs:
    """What the body does in steps for which the comparison has the same outcome."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.kernel = comparison, comparison.kernel
        [self.loop] = self.kernel.reductions
        self.states = list(zip(self.kernel.output_elements, self.kernel.yields, strict=True))
        self.sums = {k: term for k, state in enumerate(self.states) if (term := self._term(*state))}
        self.steps = 1
        """How many of a run's steps can matter: the first, then the last, then the second."""

    def can_be_skipped(self) -> bool:
        others = [state for k, state in enumerate(self.states) if k not in self.sums]
        settled = [old for old, new in others if self._settles(old, new)]
        return all(old in settled or self._picks(old, new, settled) for old, new in others)

    def _is_steady(self, value: ir.Value, *given: ir.Value) -> bool:
        """Whether it is the same throughout a run, if those that are `given` are."""
        known = {self.comparison.op.result, *given}
        ops, values = behind(self.kernel, [value], known)
        counters = (op.result for op in ops if op.name == "linalg.index")
        sources = {*counters, *values.intersection(self.kernel.arguments)} - known
        return not any(self.loop in self.kernel.dependence[source] for source in sources)

    def _never_falls(self, value: ir.Value) -> bool:
        """Whether it is steady or the counter, in a type that holds the counter."""
        if self._is_steady(value):
            return True
        if op := defining_op(value, "arith.select"):
            return self._is_steady(op.operands[0]) and all(map(self._never_falls, op.operands[1:]))
        length = self.kernel.static_size(self.loop) or 1 << 62
        while cast := defining_op(value, "arith.index_cast", "arith.extsi", "arith.trunci"):
            if length >> bits_of(value.type) - 1:
                return False
            value = cast.operands[0]
        return defining_op(value, "linalg.index") is not None

    def _term(self, old: ir.Value, new: ir.Value) -> ir.Value | None:
        """What a sum adds in each step. Of floats, only a count is the same in any order."""
        sum = accumulator_of(old, new)
        if sum is None or len(users(new)) > 1 or not self._is_steady(sum.term):
            return None
        count = defining_op(sum.term, "arith.uitofp")
        is_count = count and bits_of(count.operands[0].type) == 1 and bits_of(new.type) >= 32
        is_exact = sum.combiner == "arith.addi" or (sum.combiner == "arith.addf" and is_count)
        return sum.term if is_exact else None

    def _settles(self, old: ir.Value, new: ir.Value) -> bool:
        """Whether only the first step of a run can change this state."""
        op = defining_op(new)
        if op is None or not (op.name == "arith.select" or op.name.startswith(_IDEMPOTENT)):
            return False
        *condition, a, b = op.operands
        if not all(self._is_steady(value, old) for value in condition):
            return False
        return old in (a, b) and self._is_steady(b if a == old else a)

    def _picks(self, old: ir.Value, new: ir.Value, settled: list[ir.Value]) -> bool:
        """Whether, once the others have settled, this state is kept, or replaced by the counter,
        or becomes the smaller or the larger of the two."""
        op = defining_op(new, "arith.select", *_EXTREMES)
        if op is None:
            return False
        *condition, a, b = op.operands
        if old not in (a, b) or not self._never_falls(b if a == old else a):
            return False
        orders = [
            test.result
            for test in self.kernel.ops
            if test.name == "arith.cmpi" and set(test.operands) == {a, b}
            if CMPI[test.attributes["predicate"].value] not in ("eq", "ne")
        ]
        self.steps = max(self.steps, 3 if orders else 2)
        return all(self._is_steady(value, *settled, *orders[:1]) for value in condition)

    def as_search(self, bound: int | None) -> Mapping:
        """An elementwise generic, with a result for each of the reduction's that is used. There
        are at most `bound` keys."""
        kernel, sizes, parallel = self.kernel, self.kernel.sizes(), self.kernel.parallel
        length = sizes[self.loop]
        keys = self.comparison.keys(length)
        used = [n for n, result in enumerate(kernel.op.results) if users(result)]
        outputs = [
            Operand(shaped.empty_like(value), renumbered(loops, parallel))
            for value, loops in map(kernel.outputs.__getitem__, used)
        ]
        with GenericBuilder([sizes[loop] for loop in parallel]) as builder:

            def read(operand: Operand) -> Expr:
                return builder.read(operand.value, renumbered(operand.loops, parallel))

            def start(output: Operand) -> Expr:
                fill = filled_with(output.value)
                return Expr(clone(fill, {}).result) if fill else read(output)

            def counter(loop: int) -> Expr:
                return builder.index(parallel.index(loop))

            def step(k: Expr, outcome: bool, count: Expr, states: list[Expr]) -> list[Expr]:
                """Step k, with the sums' terms taken `count` times."""
                known = {self.comparison.op.result: constant(outcome, int_type(1)).value}
                known |= {old: x.value for (old, _), x in zip(self.states, states, strict=True)}
                wanted = [self.sums.get(n, new) for n, (_, new) in enumerate(self.states)]
                values = kernel.copy_body(
                    lambda n: read(kernel.inputs[n]),
                    lambda loop: k if loop == self.loop else counter(loop),
                    wanted,
                    known,
                )
                for n in self.sums:
                    values[n] = states[n] + values[n] * _as_number(count, values[n])
                return values

            [value] = kernel.copy_body(
                lambda n: read(kernel.inputs[n]), counter, [self.comparison.value]
            )
            change = self.comparison.search(keys, bound, value, counter).resize(index_type())
            states, outcome = list(map(start, kernel.outputs)), self.comparison.starts_true
            for first, end in ((index(0), change), (change, index(length))):
                count = end - first
                for n, k in enumerate([first, *[first + 1, end - 1][3 - self.steps :]]):
                    pairs = zip(
                        step(k, outcome, index(0) if n else count, states), states, strict=True
                    )
                    states = [select(count > n, new, old) for new, old in pairs]
                outcome = not outcome
            builder.write(outputs)
            flags = {name: True for name in (IN_BOUNDS, UNSIGNED) if name in kernel.op.attributes}
            results = builder.finish([states[n] for n in used], **flags).results
        return {kernel.op.results[n]: result for n, result in zip(used, results, strict=True)}


def _as_number(count: Expr, like: Expr) -> Expr:
    if like.is_float:
        return count.resize(int_type(64)).convert("arith.sitofp", like.type)
    return count.resize(like.type)


def _branch(kernel: Generic, runs: _Runs) -> None:
    """Each branch also gets the reduction's only reader, which then fuses with the search."""
    reader = _only_reader(kernel)
    last = reader or kernel.op
    used = [result for result in last.results if users(result)]

    def finish(mapping: Mapping) -> list[Expr]:
        if reader:
            clone(reader, mapping)
        return [Expr(mapping[result]) for result in used]

    def as_written() -> list[Expr]:
        mapping: Mapping = {}
        for output in kernel.outputs:
            if filled_with(output.value) and through_casts(output.value) == output.value:
                clone(output.value.owner.operation, mapping)  # The search needs no fill.
        clone(kernel.op, mapping).attributes[UNSORTED] = attribute(True)
        return finish(mapping)

    def searched(bound: int | None) -> list[Expr]:
        return finish(runs.as_search(bound))

    def by_length() -> list[Expr]:
        if isinstance(length, int):
            return searched(length)
        return if_else(
            length <= FEW_KEYS, types, partial(searched, FEW_KEYS), partial(searched, None)
        )

    with ir.InsertionPoint(last), kernel.op.location:
        length, types = kernel.sizes()[runs.loop], [value.type for value in used]
        pays = runs.comparison.pays(length)
        tested = length if static_value(pays.value) else select(pays, index(length), 0)
        is_sorted = ascends(shaped.extract(runs.comparison.first_descent(tested), []))
        results = if_else(pays & is_sorted, types, by_length, as_written)
    for old, new in zip(used, results, strict=True):
        old.replace_all_uses_with(new.value)
    if reader:
        reader.erase()
    kernel.op.erase()


def _only_reader(kernel: Generic) -> ir.Operation | None:
    readers = {op for result in kernel.op.results for op in users(result)}
    if len(readers) != 1 or (op := readers.pop()).name != "linalg.generic":
        return None
    reader = Generic(op)
    is_simple = reader.is_plain and reader.is_elementwise and not reader.effects
    return op if is_simple and op.block == kernel.op.block else None
