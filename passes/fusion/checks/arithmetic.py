"""Integer divisions that trap, and operations whose result LLVM leaves undefined."""

from collections.abc import Callable

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    bits_of,
    division_traps,
    emit,
    index_type,
    select,
    static_value,
)
from linfuse.dialect.ir.checks import check
from linfuse.passes.support.origins import described

from .vectors import reduced


def drop_promises(op: ir.Operation) -> None:
    """A broken promise such as `nsw` gives poison, with which LLVM may skip a later check."""
    for key, none in (
        ("overflowFlags", "#arith.overflow<none>"),
        ("fastmath", "#arith.fastmath<none>"),
    ):
        if key in op.attributes:
            op.attributes[key] = ir.Attribute.parse(none)
    if "isExact" in op.attributes:
        del op.attributes["isExact"]


def _instead_of_poison(op: ir.Operation, is_defined: Expr) -> None:
    with ir.InsertionPoint.after(op):
        defined = select(is_defined, Expr(op.result), 0).value
    op.result.replace_all_uses_except(defined, defined.owner.operation)


def _shift(op: ir.Operation) -> None:
    amount = Expr(op.operands[1], unsigned=True)
    if static_value(amount.value) not in range(amount.bits):
        _instead_of_poison(op, amount <= amount.bits - 1)


def _to_integer(op: ir.Operation) -> None:
    x, bits = Expr(op.operands[0]).convert("arith.extf", ir.F64Type.get()), bits_of(op.result.type)
    low, high = (
        (0, 2.0**bits) if op.name == "arith.fptoui" else (-(2.0 ** (bits - 1)), 2.0 ** (bits - 1))
    )
    _instead_of_poison(op, ((x >= low) | (x > low - 1)) & (x < high))


def _division(op: ir.Operation) -> None:
    dividend, divisor = map(Expr, op.operands)
    if static_value(divisor.value) in (None, 0, -1):
        traps = division_traps(dividend, divisor, op.name.endswith("si"))
        if traps.lanes:  # The message shows the first lane that traps.
            lanes = emit("vector.step", traps.shaped(index_type()))
            first = lanes == reduced("minui", select(traps, lanes, -1))
            dividend, divisor = (reduced("or", select(first, x, 0)) for x in (dividend, divisor))
            traps = reduced("or", traps)
        check(
            ~traps, ValueError, f"{described(op)}: cannot divide {{0}} by {{1}}", dividend, divisor
        )


_DIVISIONS = ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui")
ARITHMETIC_CHECKS: dict[str, Callable[[ir.Operation], None]] = {
    **{f"arith.{name}": _shift for name in ("shli", "shrsi", "shrui")},
    **{f"arith.{name}": _to_integer for name in ("fptosi", "fptoui")},
    **{f"arith.{name}": _division for name in _DIVISIONS},
}
