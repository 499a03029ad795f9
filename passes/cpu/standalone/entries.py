"""The functions by which a standalone module is called: one as MLIR's callers expect, one for C."""

from collections.abc import Sequence

from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    attribute,
    call,
    constant,
    create,
    emit,
    if_else,
    index_type,
    int_type,
    when,
)
from linfuse.dialect.ir.dtypes import BOOL, element_type, is_half
from linfuse.dialect.ir.shaped import contiguous_strides
from linfuse.passes.support import llvm

from .interface import ANY, Interface, Spec
from .serving import function, record_type, serve
from .views import View

PUBLIC = "public"
"""The entry's name until the module is published. A helper's is `public_error`, and so on."""

HELPERS = ("error", "free", "trim", "set_num_threads", "get_num_threads")

_NAME = "name"

_NOTHING = "nothing"
"""The data of a failed call's results: an element of zeros, as a 0-d result cannot be empty."""


def define_for_mlir(interface: Interface, keeps_threads: bool) -> None:
    """Upstream's conversion unpacks the memrefs, packs the results and adds the C interface."""
    inputs, outputs = (list(map(_mlir_type, x)) for x in (interface.arguments, interface.results))
    llvm.define_bytes(_NOTHING, bytes(8), alignment=8, is_constant=False)
    llvm.define_bytes(_NAME, interface.name.encode() + b"\0")
    with function(PUBLIC, inputs, outputs) as frame:
        views = [
            _scalar_view(spec, Expr(value), frame) if spec.is_scalar else _memref_view(spec, value)
            for spec, value in zip(interface.arguments, frame.arguments, strict=True)
        ]
        status, records = _served(views, interface.results, frame)
        with when(status != 0):
            call("linfuse_complain", [llvm.address_of(_NAME)])
        results = list(map(_mlir_result, interface.results, records))
        if not keeps_threads:
            call("linfuse_trim", [])
        create("func.return", results)
    for block in (frame, *_define_helpers(free="free_block", error="asked_error")):
        block.owner.attributes["llvm.emit_c_interface"] = attribute(True)


def define_for_c(interface: Interface) -> None:
    """A scalar goes by value, and an array as a pointer and its sizes that are not static. Then
    comes a pointer for each result: to a scalar, or to a struct of the data and the sizes."""
    pointer = llvm.pointer_type()
    inputs = [
        type
        for spec in interface.arguments
        for type in (_stored(spec) if spec.is_scalar else pointer, *[int_type(64)] * _unknown(spec))
    ]
    with function(PUBLIC, [*inputs, *[pointer] * len(interface.results)], [int_type(32)]) as frame:
        given, views = map(Expr, frame.arguments), []
        for spec in interface.arguments:
            first = next(given)
            sizes = [next(given).resize(index_type()) if n == ANY else n for n in spec.shape]
            data = llvm.spill([first], frame) if spec.is_scalar else first
            views.append(View.in_c_order(spec, data, sizes))
        status, records = _served(views, interface.results, frame)
        for spec, record, target in zip(interface.results, records, given, strict=True):
            value = _taken_scalar(spec, record) if spec.is_scalar else record
            is_unwanted = llvm.is_null(target)
            with when(~is_unwanted):
                create("llvm.store", [value, target])
            if not spec.is_scalar:
                with when(is_unwanted):
                    call("linfuse_free_data", [_data(record)])
        create("func.return", [status])
    _define_helpers(free="free_data")


def _define_helpers(**callees: str) -> list[ir.Block]:
    """Each calls the runtime's function of its own name, or of the one in `callees`."""
    pointer, number = llvm.pointer_type(), int_type(32)
    types = [([], [pointer]), ([pointer], []), ([], []), ([number], [number]), ([], [number])]
    blocks = []
    for name, (inputs, outputs) in zip(HELPERS, types, strict=True):
        with function(f"{PUBLIC}_{name}", inputs, outputs) as block:
            callee = f"linfuse_{callees.get(name, name)}"
            create("func.return", call(callee, list(map(Expr, block.arguments)), outputs).results)
        blocks.append(block)
    return blocks


def _unknown(spec: Spec) -> int:
    return spec.shape.count(ANY)


def _stored(spec: Spec) -> ir.Type:
    """An element as it lies in memory. LLVM may call helpers even to move a 16-bit float."""
    if spec.dtype == BOOL or is_half(spec.dtype):
        return int_type(8 * spec.dtype.itemsize)
    return element_type(spec.dtype)


def _mlir_type(spec: Spec) -> ir.Type:
    element = element_type(spec.dtype)
    return element if spec.is_scalar else ir.MemRefType.get([DYNAMIC] * len(spec.shape), element)


def _scalar_view(spec: Spec, value: Expr, frame: ir.Block) -> View:
    stored = value.convert("arith.extui" if value.is_bool else "arith.bitcast", _stored(spec))
    return View(spec, llvm.spill([stored], frame), [], [])


def _memref_view(spec: Spec, memref: ir.Value) -> View:
    descriptor, item = llvm.bridge(memref, llvm.converted(memref.type)), spec.dtype.itemsize

    def extent(*position: int) -> Expr:
        return llvm.field(descriptor, int_type(64), *position).resize(index_type())

    data = llvm.advanced(llvm.field(descriptor, llvm.pointer_type(), 1), extent(2) * item)
    axes = range(len(spec.shape))
    return View(spec, data, [extent(3, k) for k in axes], [extent(4, k) * item for k in axes])


def _data(record: Expr) -> Expr:
    return llvm.field(record, llvm.pointer_type(), 0)


def _served(
    views: Sequence[View], results: Sequence[Spec], frame: ir.Block
) -> tuple[Expr, list[Expr]]:
    """The status, and each result's record, which is all zeros if the call has failed."""
    blanks = [emit("llvm.mlir.zero", record_type(spec)) for spec in results]
    addresses = [llvm.spill([blank], frame) for blank in blanks]
    status = serve(views, addresses, frame)
    with when(status != 0):
        for blank, address in zip(blanks, addresses, strict=True):
            call("linfuse_free_data", [llvm.load(llvm.pointer_type(), address)])
            create("llvm.store", [blank, address])
    return status, [llvm.load(x.type, at) for x, at in zip(blanks, addresses, strict=True)]


def _taken_scalar(spec: Spec, record: Expr) -> Expr:
    """A 0-d result's element, or zero. Its block is freed."""
    type, data = _stored(spec), _data(record)
    [value] = if_else(
        llvm.is_null(data), [type], lambda: [constant(0, type)], lambda: [llvm.load(type, data)]
    )
    call("linfuse_free_data", [data])
    return value


def _mlir_result(spec: Spec, record: Expr) -> Expr:
    type, pointer = _mlir_type(spec), llvm.pointer_type()
    if spec.is_scalar:
        value = _taken_scalar(spec, record)
        return value != 0 if spec.dtype == BOOL else value.convert("arith.bitcast", type)
    block = Expr(call("linfuse_block_of", [_data(record)], [pointer]).result)
    data = emit(
        "llvm.select", pointer, llvm.is_null(block), llvm.address_of(_NOTHING), _data(record)
    )
    sizes = [llvm.field(record, int_type(64), 1 + axis) for axis in range(len(spec.shape))]
    return llvm.memref_at(data, type, sizes, contiguous_strides(sizes), block)
