"""Gives the calls of routines their buffers, for `bufferize`. Upstream cannot see into a call.

%y = call @linfuse.routine0(%x, %empty)     ->     %buffer = memref.alloc(%n)
                                                   call @linfuse.routine0(%x, %buffer)
"""

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, attribute, create, defining_op
from linfuse.dialect.ir import shaped
from linfuse.passes.analysis.accesses import uncast
from linfuse.passes.analysis.generic import through_casts
from linfuse.passes.rewriting import attributes_of, before, replace
from linfuse.passes.support.routines import arrays_of


def pass_buffers(module: ir.Operation, call: ir.Operation) -> None:
    """Before One-Shot Bufferize, when an input's strides are not yet known."""
    inputs, outputs = arrays_of(call)
    with before(call):
        buffers = [_new_like(x) for x in outputs]
        for start, buffer in zip(outputs, buffers, strict=True):
            if not defining_op(through_casts(start), "tensor.empty"):
                create("memref.copy", [_read_only(start), buffer])
        operands = [*map(_read_only, inputs), *buffers]
        _declare(module, create("func.call", operands, **attributes_of(call)))
        replace(call, list(map(_as_tensor, buffers, outputs)))


def make_contiguous(module: ir.Operation, call: ir.Operation) -> None:
    """Afterwards. It copies each input that is not in C order from the start of its buffer."""
    with before(call):
        for position, value in enumerate(arrays_of(call)[0]):
            type = (source := uncast(value)).type
            plain = ir.MemRefType.get(type.shape, type.element_type)
            if type.rank == 1 and type != plain and type.get_strides_and_offset() == ([1], 0):
                source = create("memref.cast", [source], [plain]).result
            elif not shaped.is_contiguous(type):
                create("memref.copy", [value, source := _new_like(value)])
            call.operands[position] = source
    _declare(module, call)


def _new_like(array: ir.Value) -> ir.Value:
    buffer = shaped.allocate(shaped.sizes_of(array), array.type.element_type)
    return shaped.cast_shape(buffer, array.type.shape)


def _read_only(tensor: ir.Value) -> ir.Value:
    layout = ir.StridedLayoutAttr.get(DYNAMIC, [DYNAMIC] * tensor.type.rank)
    type = ir.MemRefType.get(tensor.type.shape, tensor.type.element_type, layout)
    return create("bufferization.to_buffer", [tensor], [type], read_only=True).result


def _as_tensor(buffer: ir.Value, like: ir.Value) -> ir.Value:
    op = create("bufferization.to_tensor", [buffer], [like.type], restrict=True, writable=True)
    return op.result


def _declare(module: ir.Operation, call: ir.Operation) -> None:
    """Makes the declaration follow its only call."""
    type = ir.FunctionType.get([value.type for value in call.operands], [])
    declaration = ir.SymbolTable(module)[call.attributes["callee"].value]
    declaration.attributes["function_type"] = attribute(type)
