"""Marks a portable form as one that a CPU has a routine for.

The form becomes a private function, which means the same to any tool. Its call names the routine,
and has as operands the inputs, then a tensor for each result, then whatever else the form uses:

    %y = call @linfuse.sort(%x, %empty, %n) {linfuse.routine = {name = "sort", inputs = 1}}
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from itertools import count
from typing import Any

from mlir import ir

from linfuse.dialect.builder import create, defining_op, private_function
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import ROUTINE
from linfuse.dialect.ir.dtypes import is_time
from linfuse.dialect.support.op_classes import without_op_classes

_is_inside = ContextVar("is_inside", default=False)


def key_options(x: Tensor) -> dict[str, bool]:
    """What a routine must know of the order of the elements, and their type does not say."""
    return {"unsigned": x.dtype.kind in "bu", "times": is_time(x.dtype)}


def routine(
    name: str,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    portable: Callable[[], Sequence[Tensor]],
    **options: int | str,
) -> list[Tensor]:
    """What `portable()` gives, which a CPU computes by passes/cpu/routines/<name>.py instead.

    Each result has the shape and dtype of one of `outputs`, whose elements the routine starts
    from. A tensor or a size that `portable` makes cannot be used after it has returned.
    """
    if _is_inside.get():  # No CPU runs this form.
        return list(portable())
    given = [x.value for x in (*inputs, *outputs)]
    types = [value.type for value in given[len(inputs) :]]
    holder = create("scf.execute_region", regions=1)
    token = _is_inside.set(True)
    try:
        with ir.InsertionPoint(holder.regions[0].blocks.append()):
            pairs = zip(portable(), types, strict=True)
            create("func.return", [shaped.cast_shape(y.value, type.shape) for y, type in pairs])
        symbol, operands = _outlined(holder, name, given, types)
    finally:
        _is_inside.reset(token)
        holder.erase()
    numbers = {key: int(x) if isinstance(x, bool) else x for key, x in options.items()}
    mark: dict[str, Any] = {ROUTINE: {"name": name, "inputs": len(inputs), **numbers}}
    call = create("func.call", operands, types, callee=ir.FlatSymbolRefAttr.get(symbol), **mark)
    return [Tensor(y, x.dtype, x.shape) for y, x in zip(call.results, outputs, strict=True)]


@without_op_classes
def _outlined(
    holder: ir.Operation, name: str, given: list[ir.Value], types: list[ir.Type]
) -> tuple[str, list[ir.Value]]:
    """Moves the block of `holder` to a new function. Gives its name, and what it must be passed."""
    module, block = holder, holder.regions[0].blocks[0]
    while module.name != "builtin.module":
        module = module.parent
    operands = list(given)
    inner = {value: block.add_argument(value.type, holder.location) for value in given}
    for op, position in _uses_from_outside(block, set()):
        if (value := op.operands[position]) not in inner:
            source = defining_op(value, "arith.constant")
            if source and not isinstance(value.type, ir.ShapedType):
                inner[value] = source.clone(ir.InsertionPoint.at_block_begin(block)).result
            else:
                inner[value] = block.add_argument(value.type, holder.location)
                operands.append(value)
        op.operands[position] = inner[value]
    body = module.regions[0].blocks[0]
    taken = {op.attributes["sym_name"].value for op in body if "sym_name" in op.attributes}
    symbol = next(s for k in count(len(taken)) if (s := f"linfuse.{name}{k}") not in taken)
    with ir.InsertionPoint(body):
        function = private_function(symbol, [value.type for value in operands], types)
    block.append_to(function.regions[0])
    return symbol, operands


def _uses_from_outside(block: ir.Block, own: set[ir.Value]) -> list[tuple[ir.Operation, int]]:
    """Each operand that is neither defined in `block` nor one of `own`, to which this adds."""
    own.update(block.arguments)
    found = []
    for op in block:
        found += [(op, k) for k, value in enumerate(op.operands) if value not in own]
        for region in op.regions:
            for inner in region:
                found += _uses_from_outside(inner, own)
        own.update(op.results)
    return found
