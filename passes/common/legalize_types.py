"""`legalize-types`: stores bools as bytes, and 16-bit floats as their bits.

LLVM packs a vector of `i1` into bits, where NumPy has a byte for each. For `f16` and `bf16` it
calls helpers that a process may not have, and AVX-512's `bf16` conversion flushes subnormals.
So each operation computes in `f32` and rounds, as NumPy's does:

    %c = arith.addf %a, %b : f16     ->     %c = narrow(arith.addf widen(%a), widen(%b)) : i16
"""

import numpy as np
from mlir import ir

from linfuse.dialect.builder import Expr, constant, create, emit, int_type, select
from linfuse.dialect.ir.dtypes import BOOL, FLOAT16, DType, dtype_of, is_bfloat16, is_half
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.registry import register
from linfuse.passes.rewriting import ancestors, before, replace, terminator, users, walk
from linfuse.passes.support.schedules import forget_default_schedule
from linfuse.passes.targets.machine import Machine, machine_of

_MOVES = ("arith.select", "arith.bitcast")


@register
def legalize_types(module: ir.Operation) -> None:
    ops = walk(module)
    values = (
        v
        for op in ops
        for v in (*op.results, *(a for r in op.regions for b in r for a in b.arguments))
    )
    halves = {
        value: dtype_of(value.type)
        for value in values
        if isinstance(value.type, ir.F16Type | ir.BF16Type)
    }
    for op in ops:
        if op.name in ("linalg.generic", "memref.load", "memref.store"):
            _view_as_storage(op)
    for value in halves:
        value.set_type(int_type(16))
    machine = machine_of(module)
    for op in ops if halves else ():
        computes = op.name.startswith(("arith.", "math.")) and op.name not in _MOVES
        if computes and any(value in halves for value in (*op.operands, *op.results)):
            forget_default_schedule(op)
            with before(op):
                result = _in_float32(
                    op, [halves.get(value) for value in op.operands], halves.get(op.result), machine
                )
            if op.result in halves:
                halves[result.value] = halves.pop(op.result)
            replace(op, [result])


def _view_as_storage(op: ir.Operation) -> None:
    """Makes `op` read and write integers. To LLVM a pointer has no type, so the views are free."""
    for position, buffer in enumerate(op.operands):
        dtype = dtype_of(buffer.type)
        if not isinstance(buffer.type, ir.MemRefType) or dtype is None:
            continue
        if dtype != BOOL and not is_half(dtype):
            continue
        type = ir.MemRefType.get(
            buffer.type.shape, int_type(8 * dtype.itemsize), buffer.type.layout
        )
        forget_default_schedule(op)
        kernel = next((outer for outer in ancestors(op) if outer.name == "linalg.generic"), op)
        with before(kernel):
            op.operands[position] = emit("builtin.unrealized_conversion_cast", type, buffer).value
        if dtype != BOOL:
            continue
        if op.name == "memref.store":
            _store_byte(op, 0)
        elif op.name == "memref.load":
            _load_byte(op.result, ir.InsertionPoint.after(op))
        else:
            generic = Generic(op)
            _load_byte(generic.arguments[position], ir.InsertionPoint.at_block_begin(generic.body))
            if position >= generic.input_count:
                _store_byte(terminator(generic.body), position - generic.input_count)


def _load_byte(value: ir.Value, where: ir.InsertionPoint) -> None:
    value.set_type(int_type(8))
    if not users(value):
        return
    with where:
        truth = (Expr(value) != 0).value
    value.replace_all_uses_except(truth, truth.owner.operation)


def _store_byte(op: ir.Operation, position: int) -> None:
    with before(op):
        op.operands[position] = Expr(op.operands[position]).resize(int_type(8)).value


def _in_float32(
    op: ir.Operation, given: list[DType | None], half: DType | None, machine: Machine
) -> Expr:
    if op.name == "arith.constant":
        return constant(
            int(np.array(op.attributes["value"].value, half).view(np.uint16)), int_type(16)
        )
    operands = [
        Expr(v) if kind is None else _widen(Expr(v), kind, machine)
        for v, kind in zip(op.operands, given, strict=True)
    ]
    if op.name == "arith.extf":
        return operands[0].convert("arith.extf", op.result.type)
    if op.name == "arith.truncf":
        result = _round_to_odd(operands[0])
    elif op.name in ("arith.sitofp", "arith.uitofp") and is_bfloat16(half):
        result = _round_to_odd(_to_float64(Expr(op.operands[0], op.name == "arith.uitofp")))
    else:
        kept = {"predicate": op.attributes["predicate"]} if "predicate" in op.attributes else {}
        type = op.result.type if half is None else ir.F32Type.get()
        result = Expr(create(op.name, operands, [type], **kept).result)
    return result if half is None else _narrow(result, half, machine)


def _bits(x: Expr) -> Expr:
    return Expr(x.convert("arith.bitcast", int_type(32)).value, unsigned=True)


def _float(bits: Expr) -> Expr:
    return bits.convert("arith.bitcast", ir.F32Type.get())


def _to_float64(n: Expr) -> Expr:
    """Rounds to odd, by folding the bits that float64 may lack into the last one that it has."""
    name = "arith.uitofp" if n.unsigned else "arith.sitofp"
    rounded = n.convert(name, ir.F64Type.get())
    if n.bits < 64:
        return rounded
    sticky = (n | (n & 0x7FF) + 0x7FF) & ~0x7FF
    return select(rounded.apply("math.absf") < 2.0**53, rounded, sticky.convert(name, rounded.type))


def _round_to_odd(x: Expr) -> Expr:
    """A float32 that rounds to 16 bits as `x` itself would, with no error from rounding twice."""
    if x.bits == 32:
        return x
    nearest = x.convert("arith.truncf", ir.F32Type.get())
    back, bits = nearest.convert("arith.extf", x.type), _bits(nearest)
    towards_zero = select(back.apply("math.absf") > x.apply("math.absf"), bits - 1, bits)
    return _float(select(back.compare("one", x), towards_zero | 1, bits))


def _widen(half: Expr, kind: DType, machine: Machine) -> Expr:
    if kind == FLOAT16 and machine.converts_float16:
        return half.convert("arith.bitcast", ir.F16Type.get()).convert(
            "arith.extf", ir.F32Type.get()
        )
    bits = half.convert("arith.extui", int_type(32))
    if is_bfloat16(kind):
        return _float(bits << 16)
    magnitude = (bits & 0x7FFF) << 13
    finite = _bits(_float(magnitude) * 2.0**112)  # Moves the exponent's bias, for subnormals too.
    return _float(
        select(magnitude >= 0x7C00 << 13, magnitude | 0x7F800000, finite) | (bits & 0x8000) << 16
    )


def _narrow(x: Expr, kind: DType, machine: Machine) -> Expr:
    """Rounds to nearest, ties to even."""
    if kind == FLOAT16 and machine.converts_float16:
        return x.convert("arith.truncf", ir.F16Type.get()).convert("arith.bitcast", int_type(16))
    bits = _bits(x)
    if is_bfloat16(kind):
        rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return select(x.is_nan(), bits >> 16 | 0x40, rounded).resize(int_type(16))
    size = x.apply("math.absf")
    magnitude = _bits(size)
    normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13
    subnormal = _bits(size + 0.5) - 0x3F000000  # The sum's last place is float16's smallest step.
    result = select(size < 2.0**-14, subnormal, select(size < 2.0**16, normal, 0x7C00))
    return (select(x.is_nan(), 0x7E00, result) | bits >> 16 & 0x8000).resize(int_type(16))
