"""Casts to narrow integers, as a cast to a wide one and a truncation.

PyTorch writes `x.to(torch.uint8)` as `arith.fptosi`, and counts on 200.0 wrapping into an `i8`.
And upstream folds two index casts to none, even where the one between them truncates.
"""

from mlir import ir

from linfuse.dialect.builder import bits_of, emit, int_type
from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.passes.rewriting import ancestors, before, replace, users

_OF_FLOATS = ("arith.fptosi", "arith.fptoui")
_OF_INDICES = ("arith.index_cast", "arith.index_castui")
CASTS = (*_OF_FLOATS, *_OF_INDICES)


def narrow_in_two_steps(op: ir.Operation) -> None:
    type, name = op.result.type, op.name
    is_cast_back = name in _OF_INDICES and any(x.name in _OF_INDICES for x in users(op.result))
    if bits_of(type) > (32 if is_cast_back else 16):
        return
    if any(IN_BOUNDS in outer.attributes for outer in ancestors(op)):
        return
    name, wide = ("arith.fptosi", int_type(32)) if name in _OF_FLOATS else (name, int_type(64))
    if isinstance(type, ir.VectorType):
        wide = ir.VectorType.get(type.shape, wide)
    with before(op):
        replace(op, [emit("arith.trunci", type, emit(name, wide, op.operands[0]))])
