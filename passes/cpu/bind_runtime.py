"""`bind-runtime`: gives the entry the runtime's calling convention (docs/compiler/runtime.md).

    func.func @main(%x) -> memref<?xi64> {       func.func @linfuse_main(%call) -> i32 {
      %r = memref.alloc(%n)                 ->     %x = call @linfuse_argument(%call, 0)
      scf.parallel { call @task }                  %r = call @linfuse_result(%call, 0, ...)
      return %r                                    call @linfuse_parallel(%call, @task, ...)

A function returns 0, or 1 as soon as a check or an allocation fails. The code reaches the
runtime by these names only, and so holds no address. The module's `linfuse.signature` describes
the arguments, the results and the failures.
"""

from collections.abc import Callable

from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    Extent,
    attribute,
    call,
    constant,
    create,
    emit,
    index_type,
    int_type,
    larger,
    product,
    static_value,
    when,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.checks import check, check_product
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import register, upstream
from linfuse.passes.rewriting import (
    before,
    body_of,
    checks_in,
    entry_of,
    functions,
    is_check,
    operations,
    replace,
    retype,
    symbol_name,
    terminator,
    walk,
)
from linfuse.passes.support import llvm
from linfuse.passes.support.signature import (
    SIGNATURE,
    Failures,
    failure_number,
    item_size,
    result_numbers,
    signature_of,
    site_of,
)

from .parallelize import TASK, launchers_of
from .task_memory import address_of, bind_memory, bound_stack

ENTRY = "linfuse_main"

_DATA, _RANK, _SIZES, _STRIDES = range(4)
"""The fields of an argument. They are NumPy's, and the struct `array` of runtime/layouts.py."""

BRIEF_STEPS = 1024
"""A loop that is known to end by this count is over too soon to look for signals before it."""


@register
def bind_runtime(module: ir.Operation) -> None:
    entry = entry_of(module)
    tasks = [function for function in functions(module) if TASK in function.attributes]
    signature, numbers = signature_of(entry), result_numbers(entry)
    orders = [spec.get("order") for spec in signature["results"]]
    failures: Failures = []
    launchers = launchers_of(module)
    for function in (entry, *launchers):
        bound_stack(function)  # Each kernel that is too small for tasks adds to the frame.
        handle = _bind_arguments(entry) if function == entry else _add_handle(function)
        _poll_before_loops(body_of(function), handle)
        _bind_buffers(function, handle, numbers, orders)
        for launch in walk(function, "scf.parallel"):
            _bind_launch(launch, handle, body_of(function))
        if launchers:
            _bind_calls(function, handle, list(map(symbol_name, launchers)))
        bind_checks(function, handle, failures)
        _return_status(function)
    for task in tasks:
        release = bind_memory(task)
        bind_checks(task, _bind_task(task), failures, release)
        _return_status(task)
    entry.attributes["sym_name"] = attribute(ENTRY)
    module.attributes[SIGNATURE] = attribute(signature | {"failures": failures})
    upstream(module, "symbol-dce")


def _replace_arguments(function: ir.Operation, count: int, values: list[Expr]) -> None:
    block = body_of(function)
    for argument, value in zip(block.arguments[:count], values, strict=True):
        argument.replace_all_uses_with(value.value)
    for _ in range(count):
        block.erase_argument(0)


def _add_handle(function: ir.Operation) -> Expr:
    return Expr(body_of(function).add_argument(llvm.pointer_type(), function.location))


def _bind_calls(function: ir.Operation, handle: Expr, launchers: list[str]) -> None:
    for op in walk(function, "func.call"):
        if (callee := op.attributes["callee"]).value in launchers:
            with before(op):
                status = emit("func.call", int_type(32), *op.operands, handle, callee=callee)
                return_unless(status == 0)
            op.erase()


def _bind_arguments(entry: ir.Operation) -> Expr:
    block, pointer = body_of(entry), llvm.pointer_type()
    types = [argument.type for argument in block.arguments]
    handle = _add_handle(entry)
    header = llvm.struct_type([pointer, int_type(32), pointer, pointer])
    memrefs = []
    with ir.InsertionPoint.at_block_begin(block):
        for number, type in enumerate(types):
            view = llvm.load(
                header,
                Expr(call("linfuse_argument", [handle, llvm.word(number)], [pointer]).result),
            )
            sizes = _read_extents(llvm.field(view, pointer, _SIZES), type.shape)
            strides = shaped.contiguous_strides(sizes)
            if isinstance(type.layout, ir.StridedLayoutAttr):
                given = _read_extents(llvm.field(view, pointer, _STRIDES), type.layout.strides)
                strides = [s if isinstance(s, int) else s // item_size(type) for s in given]
            memrefs.append(llvm.memref_at(llvm.field(view, pointer, _DATA), type, sizes, strides))
    _replace_arguments(entry, len(types), memrefs)
    return handle


def _read_extents(address: Expr, declared: list[int]) -> list[Extent]:
    if DYNAMIC not in declared:
        return list(declared)
    words = llvm.load(llvm.struct_type([int_type(64)] * len(declared)), address)
    return [
        llvm.field(words, int_type(64), k).resize(index_type()) if n == DYNAMIC else n
        for k, n in enumerate(declared)
    ]


def return_unless(ok: Expr) -> None:
    """Marks an early return, which `lower-to-llvm` makes a branch once there are no regions."""
    create("cf.assert", [ok], msg="")


def _poll_before_loops(block: ir.Block, handle: Expr) -> None:
    """Lets Ctrl-C be answered before each kernel that has no tasks, as a launch does by itself.

    A loop that launches or allocates is one around kernels.
    """
    for op in operations(block):
        if not len(op.regions) or op.name == "scf.parallel":
            continue
        if op.name not in ("scf.for", "scf.while") or walk(op, "scf.parallel", "memref.alloc"):
            for inner in (inner for region in op.regions for inner in region):
                _poll_before_loops(inner, handle)
        elif not _is_brief(op):
            with before(op):
                return_unless(Expr(call("linfuse_poll", [handle], [int_type(32)]).result) == 0)


def _is_brief(loop: ir.Operation) -> bool:
    stop = static_value(loop.operands[1]) if loop.name == "scf.for" else None
    return stop is not None and stop <= BRIEF_STEPS


def _bind_buffers(
    entry: ir.Operation, handle: Expr, numbers: dict[ir.Value, int], orders: list[list[int] | None]
) -> None:
    pointer = llvm.pointer_type()
    for op in walk(entry, "memref.alloc"):
        type, number = op.result.type, numbers.pop(op.result, None)
        with before(op):
            sizes = shaped.sizes_of(op.result)
            check_product(sizes, MemoryError, "an array has too many elements to fit in memory")
            length = llvm.word(product([*(larger(size, 0) for size in sizes), item_size(type)]))
            if number is None:
                data = call("linfuse_allocate", [handle, length], [pointer])
            elif order := orders[number]:
                strides = [stride * item_size(type) for stride in shaped.contiguous_strides(sizes)]
                layout = [
                    llvm.spill(
                        [llvm.word(each[order.index(k)]) for k in sorted(order)], body_of(entry)
                    )
                    for each in (sizes, strides)
                ]
                data = call(
                    "linfuse_permuted_result",
                    [handle, llvm.word(number), llvm.word(len(sizes)), *layout, length],
                    [pointer],
                )
            else:
                shape = llvm.spill([llvm.word(size) for size in sizes], body_of(entry))
                data = call(
                    "linfuse_result",
                    [handle, llvm.word(number), llvm.word(len(sizes)), shape, length],
                    [pointer],
                )
            exists = ~llvm.is_null(Expr(data.result))
            if site_of(op) is None:
                return_unless(exists)
            else:  # The runtime's own MemoryError would name no line.
                check(exists, MemoryError, "an array of {0} bytes cannot fit in memory", length)
            replace(
                op,
                [llvm.memref_at(Expr(data.result), type, sizes, shaped.contiguous_strides(sizes))],
            )
    for op in walk(entry, "memref.dealloc"):
        with before(op):
            call("linfuse_free", [handle, address_of(op.operands[0])])
        op.erase()


def _task_type() -> ir.Type:
    return ir.FunctionType.get(
        [llvm.pointer_type(), llvm.pointer_type(), int_type(64)], [int_type(32)]
    )


def _bind_launch(launch: ir.Operation, handle: Expr, function_body: ir.Block) -> None:
    inner = operations(body_of(launch))[0]
    if inner.name != "func.call" or is_check(inner):
        raise InvalidIR("scf.parallel must call a task; run parallelize first", launch.location)
    with before(launch):
        passed = llvm.spill(
            [llvm.bridge(value, llvm.converted(value.type)) for value in inner.operands[1:]],
            function_body,
        )
        task = llvm.bridge(
            emit("func.constant", _task_type(), value=inner.attributes["callee"]),
            llvm.pointer_type(),
        )
        status = call(
            "linfuse_parallel",
            [handle, task, passed, llvm.word(Expr(launch.operands[1]))],
            [int_type(32)],
        )
        return_unless(Expr(status.result) == 0)
    launch.erase()


def _bind_task(task: ir.Operation) -> Expr:
    block = body_of(task)
    types = [argument.type for argument in block.arguments]
    handle, passed, number = (
        Expr(block.add_argument(type, task.location)) for type in _task_type().inputs
    )
    fields = [llvm.converted(type) for type in types[1:]]
    with ir.InsertionPoint.at_block_begin(block):
        record = llvm.load(llvm.struct_type(fields), passed)
        values = [
            llvm.bridge(llvm.field(record, fields[k], k), type) for k, type in enumerate(types[1:])
        ]
        _replace_arguments(task, len(types), [number.resize(index_type()), *values])
    return handle


def bind_checks(
    function: ir.Operation,
    handle: Expr,
    failures: Failures,
    release: Callable[[], object] = lambda: None,
) -> None:
    """`release` emits what a failure must do before it returns."""
    for op in checks_in(function):
        ok, *details = map(Expr, op.operands)
        number = failure_number(op, failures)
        with before(op):
            with when(~ok):
                call("linfuse_fail", [handle, llvm.word(number), *map(llvm.word, details)])
                release()
            return_unless(ok)
        op.erase()


def _return_status(function: ir.Operation) -> None:
    end = terminator(body_of(function))
    with before(end):
        create("func.return", [constant(0, int_type(32))])
    end.erase()
    retype(function, [int_type(32)])
    for key in ("arg_attrs", "res_attrs"):
        if key in function.attributes:
            del function.attributes[key]
