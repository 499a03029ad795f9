"""How a reduction accumulates when its steps are spread over lanes.

A float sum is kept in about twice its precision, to which a few terms at a time are added. Its
error then does not grow with the length, and is below that of NumPy's pairwise sum.
"""

import math
from dataclasses import dataclass

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    bits_of,
    constant,
    defining_op,
    element_of,
    in_float_order,
    int_type,
    select,
)
from linfuse.passes.rewriting import users

from .generic import Generic

CONTRACTION_BLOCK = 128
"""Products summed in the result's own precision before they go to the wider total. OpenBLAS's
blocks are longer, so the error stays below NumPy's, and the totals cost a few percent."""


def _identity(combiner: str, type: ir.Type) -> float | None:
    sign = 1 << (bits_of(type) - 1)
    return {
        "addf": -0.0,
        "addi": 0,
        "andi": -1,
        "maximumf": -math.inf,
        "maxnumf": math.nan,
        "maxsi": -sign,
        "maxui": 0,
        "minimumf": math.inf,
        "minnumf": math.nan,
        "minsi": sign - 1,
        "minui": -1,
        "muli": 1,
        "ori": 0,
        "xori": 0,
    }.get(combiner.removeprefix("arith."))


@dataclass(frozen=True)
class Accumulator:
    """Combines terms with an associative operation. A state is a list of scalars or vectors."""

    term: ir.Value
    combiner: str
    identity: float

    def start(self, type: ir.Type) -> list[Expr]:
        return [constant(self.identity, type)]

    def add(self, state: list[Expr], term: Expr) -> list[Expr]:
        return [state[0].apply(self.combiner, term)]

    def merge(self, a: list[Expr], b: list[Expr]) -> list[Expr]:
        return [a[0].apply(self.combiner, b[0])]

    def result(self, state: list[Expr]) -> Expr:
        return state[0]

    @property
    def keeps_its_type(self) -> bool:
        """False for bools and 16-bit floats, in whose place `legalize-types` puts integers."""
        type = self.term.type
        return bits_of(type) >= (32 if isinstance(type, ir.FloatType) else 8)

    @property
    def short_run(self) -> "Accumulator":
        """A cheaper accumulator that is good enough for a few terms. `absorb` takes its state."""
        return self

    def absorb(self, state: list[Expr], few: list[Expr]) -> list[Expr]:
        return self.merge(state, few)


class _FloatSum(Accumulator):
    @property
    def short_run(self) -> Accumulator:
        return Accumulator(self.term, self.combiner, self.identity)

    def absorb(self, state: list[Expr], few: list[Expr]) -> list[Expr]:
        return self.add(state, few[0])


class _Float32Sum(_FloatSum):
    """Sums in float64."""

    def start(self, type: ir.Type) -> list[Expr]:
        return [constant(self.identity, type).convert("arith.extf", ir.F64Type.get())]

    def add(self, state: list[Expr], term: Expr) -> list[Expr]:
        return [state[0] + term.convert("arith.extf", ir.F64Type.get())]

    def result(self, state: list[Expr]) -> Expr:
        return state[0].convert("arith.truncf", element_of(self.term.type))


class _Float64Sum(_FloatSum):
    """Keeps the sum of the rounding errors beside the sum, by Knuth's two-sum."""

    def start(self, type: ir.Type) -> list[Expr]:
        return [constant(self.identity, type)] * 2

    def add(self, state: list[Expr], term: Expr) -> list[Expr]:
        total = state[0] + term
        taken = total - state[0]
        return [total, state[1] + ((state[0] - (total - taken)) + (term - taken))]

    def merge(self, a: list[Expr], b: list[Expr]) -> list[Expr]:
        return self.add([a[0], a[1] + b[1]], b[0])

    def result(self, state: list[Expr]) -> Expr:
        total, error = state  # The error is NaN once the total is infinite.
        return select(error.compare("one", 0), total + error, total)


class FloatExtremum(Accumulator):
    """`maximumf` or `minimumf` on integers that are ordered as the floats are, with NaN winning.

    x86 has no instruction for these two, and LLVM's six wait for one another.
    """

    @property
    def _is_largest(self) -> bool:
        return self.combiner == "arith.maximumf"

    @property
    def _turn(self) -> int:
        """Adding it wraps the NaNs at the losing end around to the winning one."""
        nans = (1 << {32: 23, 64: 52}[bits_of(self.term.type)]) - 1
        return -nans if self._is_largest else nans

    def _key(self, x: Expr) -> Expr:
        return in_float_order(x.convert("arith.bitcast", int_type(x.bits))) + self._turn

    def start(self, type: ir.Type) -> list[Expr]:
        return [self._key(constant(self.identity, type))]

    def add(self, state: list[Expr], term: Expr) -> list[Expr]:
        return self.merge(state, [self._key(term)])

    def merge(self, a: list[Expr], b: list[Expr]) -> list[Expr]:
        return [a[0].maximum(b[0]) if self._is_largest else a[0].minimum(b[0])]

    def result(self, state: list[Expr]) -> Expr:
        return in_float_order(state[0] - self._turn).convert("arith.bitcast", self.term.type)


def accumulator_for(generic: Generic) -> Accumulator | None:
    """Recognizes a body that ends in `combiner(accumulator, term)`."""
    if not generic.reductions or len(generic.outputs) != 1:
        return None
    [so_far], [result] = generic.output_elements, generic.yields
    return accumulator_of(so_far, result) if len(users(result)) == 1 else None


def accumulator_of(so_far: ir.Value, result: ir.Value) -> Accumulator | None:
    op = defining_op(result)
    if op is None or users(so_far) != [op]:
        return None
    identity = _identity(op.name, result.type)
    if identity is None:
        return None
    [term] = (operand for operand in op.operands if operand != so_far)
    kinds: dict[int, type[Accumulator]] = (
        {32: _Float32Sum, 64: _Float64Sum} if op.name == "arith.addf" else {}
    )
    return kinds.get(bits_of(result.type), Accumulator)(term, op.name, identity)
