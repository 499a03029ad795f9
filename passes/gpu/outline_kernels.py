"""`outline-kernels`: makes each launch a function of one `gpu.module`, on pointers and scalars.

    gpu.launch {                   gpu.launch_func @kernels::@elementwise_0 args(%base, %size)
      memref.load %x[%i]    ->     gpu.func @elementwise_0(%base: memref<f32>, %size: index) {
    }                                %x = memref.reinterpret_cast %base to sizes: [%size]

A memref itself would be passed as its whole descriptor, with two pointers and every stride.
"""

from mlir import ir

from linfuse.dialect.builder import attribute, defining_op
from linfuse.dialect.ir import shaped
from linfuse.passes.registry import clean_up, register, upstream
from linfuse.passes.rewriting import (
    Mapping,
    before,
    body_of,
    inputs_of,
    operations,
    own_attributes_of,
    symbol_name,
    walk,
)

from .kernels.threads import KERNEL_NAME

KERNELS = "kernels"


@register
def outline_kernels(module: ir.Operation) -> None:
    launches = walk(module, "gpu.launch")
    attributes = list(map(own_attributes_of, launches))
    for number, (launch, given) in enumerate(zip(launches, attributes, strict=True)):
        name = f"{given.pop(KERNEL_NAME).value if KERNEL_NAME in given else 'kernel'}_{number}"
        launch.attributes["function"] = ir.FlatSymbolRefAttr.get(name)
        launch.attributes["module"] = ir.FlatSymbolRefAttr.get(f"{KERNELS}{number}")
        _pass_by_pointers(launch)
    # The canonicalizer would undo the views, so it has to wait until they are in the kernels.
    upstream(module, "convert-math-to-funcs")  # Outlining copies these functions with a kernel.
    _sink_constants(module)
    upstream(module, "gpu-kernel-outlining")
    _merge_modules(module)
    for call, given in zip(walk(module, "gpu.launch_func"), attributes, strict=True):
        for key, value in given.items():
            call.attributes[key] = value
    upstream(module, "symbol-dce")
    clean_up(module)


def _pass_by_pointers(launch: ir.Operation) -> None:
    inside, views = walk(launch), {}
    for memref in (x for x in inputs_of(launch) if isinstance(x.type, ir.MemRefType)):
        with before(launch):
            base, offset, sizes, strides = shaped.layout_of(memref)
        with ir.InsertionPoint.at_block_begin(body_of(launch)):
            given = strides if isinstance(memref.type.layout, ir.StridedLayoutAttr) else None
            views[memref] = shaped.reinterpret(base, memref.type, sizes, given, offset)
    _substitute(inside, views)


def _substitute(ops: list[ir.Operation], mapping: Mapping) -> None:
    for op in ops:
        for position, operand in enumerate(op.operands):
            if operand in mapping:
                op.operands[position] = mapping[operand]


def _sink_constants(module: ir.Operation) -> None:
    """Upstream's pass for this also sinks comparisons and `memref.dim`, with the whole memref."""
    for launch in walk(module, "gpu.launch"):
        inside = walk(launch)[1:]
        with ir.InsertionPoint.at_block_begin(body_of(launch)):
            copies = {
                value: op.clone(ir.InsertionPoint.current).result
                for value in inputs_of(launch)
                if (op := defining_op(value, "arith.constant"))
            }
        _substitute(inside, copies)


def _merge_modules(module: ir.Operation) -> None:
    """One module is one PTX text, which the driver compiles and loads at once."""
    parts = walk(module, "gpu.module")
    present = {symbol_name(op) for part in parts[:1] for op in operations(body_of(part))}
    for part in parts[1:]:
        for function in operations(body_of(part)):
            if symbol_name(function) not in present:
                present.add(symbol_name(function))
                body_of(parts[0]).append(function)
        part.erase()
    for part in parts[:1]:
        part.attributes["sym_name"] = attribute(KERNELS)
    for call in walk(module, "gpu.launch_func"):
        call.attributes["kernel"] = ir.SymbolRefAttr.get([KERNELS, kernel_of(call)])


def kernel_of(call: ir.Operation) -> str:
    return str(ir.SymbolRefAttr(call.attributes["kernel"]).value[-1])
