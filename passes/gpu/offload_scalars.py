"""`offload-scalars`: moves what the entry computes on single elements into one-thread kernels.

A value reaches later kernels through a cell in device memory. The host reads a cell back only
where it needs a size or a condition:

    %n = memref.load %counts[]              gpu.launch { cell[] = index_cast(counts[]) }
    %size = arith.index_cast %n      ->     %size = memref.load %cell[] {linfuse.read_back}
    memref.alloc(%size)                     memref.alloc(%size)
"""

from collections.abc import Sequence

from mlir import ir

from linfuse.dialect.builder import Expr, defining_op, emit, index, index_type, select, static_value
from linfuse.dialect.ir import shaped
from linfuse.passes.registry import register
from linfuse.passes.rewriting import (
    ancestors,
    before,
    body_of,
    entry_of,
    is_check,
    operations,
    replace,
    terminator,
    walk,
)

from .host.operations import (
    CONTROL,
    READ_BACK,
    host_operations,
    is_bookkeeping,
    is_host_control,
    is_parallel,
    is_size_arithmetic,
)
from .kernels.threads import launch, store


@register
def offload_scalars(module: ir.Operation) -> None:
    entry = entry_of(module)
    body = body_of(entry)
    for op in walk(entry, "memref.get_global"):
        if op.parent != entry:  # A kernel gets a constant array as a parameter.
            op.move_before(body.operations[0])
    for op in walk(entry, "memref.dim"):
        if static_value(op.operands[1]) is None:
            with before(op):
                replace(op, [_size_along(*op.operands)])
    ops = list(host_operations(body))
    fixed = {op for op in ops if is_bookkeeping(op) or is_parallel(op) or is_host_control(op)}
    read_back = _needed_by_host(fixed, _on_device(ops, fixed, set()))
    on_device = _on_device(ops, fixed, read_back)
    for block in dict.fromkeys(op.block for op in ops):
        _launch_runs(block, on_device)
    for kernel in walk(entry, "gpu.launch"):
        for op in operations(body_of(kernel)):
            for value in op.results:
                _pass_on(value, kernel)


def _size_along(memref: ir.Value, axis: ir.Value) -> Expr:
    """Upstream would index a copy of the sizes in a thread's local memory."""
    found = index(0)
    for number, size in enumerate(shaped.sizes_of(memref)):
        found = select(Expr(axis) == number, size, found)
    return found


def _is_size(value: ir.Value) -> bool:
    return isinstance(value.type, ir.IndexType)


def _on_device(
    ops: Sequence[ir.Operation], fixed: set[ir.Operation], read_back: set[ir.Value]
) -> set[ir.Operation]:
    """The operations on elements. A size that is read back is the host's from there on."""
    found: set[ir.Operation] = set()

    def is_element(value: ir.Value) -> bool:
        op = defining_op(value)
        if op in found:
            return not (value in read_back and _is_size(value))
        return (op is None or op.name in CONTROL) and not _is_size(value)

    for op in ops:
        if op not in fixed and (not is_size_arithmetic(op) or any(map(is_element, op.operands))):
            found.add(op)
    return found


def _needed_by_host(fixed: set[ir.Operation], on_device: set[ir.Operation]) -> set[ir.Value]:
    """The first sizes in each chain that leads to the host, which can do the rest itself."""
    wanted, seen, found = [value for op in fixed for value in op.operands], set(), set()
    while wanted:
        value = wanted.pop()
        if value not in seen and (op := defining_op(value)) and op in on_device:
            seen.add(value)
            if is_size_arithmetic(op) and all(map(_is_size, op.operands)):
                wanted += op.operands
            else:
                found.add(value)
    return found


def _launch_runs(block: ir.Block, on_device: set[ir.Operation]) -> None:
    """Gathers operations in one kernel for as long as nothing else could tell the difference."""
    run: dict[ir.Operation, None] = {}
    for op in operations(block):
        if op in on_device:
            run[op] = None
        elif run and (
            len(op.regions)
            or is_check(op)
            or op == terminator(block)
            or any(defining_op(value) in run for value in op.operands)
        ):
            with before(op), launch("scalars", 1, auxiliary=True, threads=1) as kernel:
                pass
            for moved in run:
                moved.move_before(terminator(kernel.body))
            run = {}


def _pass_on(value: ir.Value, kernel: ir.Operation) -> None:
    uses = [(use.owner.operation, use.operand_number) for use in value.uses]
    uses = [(user, number) for user, number in uses if kernel not in ancestors(user)]
    if not uses:
        return
    is_condition = Expr(value).is_bool
    with before(kernel):
        cell = shaped.allocate([], index_type() if is_condition else value.type)
    with before(terminator(body_of(kernel))):
        store(Expr(value).resize(index_type()) if is_condition else Expr(value), cell, [])

    def fetched(by_host: bool) -> ir.Value:
        held = emit(
            "memref.load", cell.type.element_type, cell, **{READ_BACK: True} if by_host else {}
        )
        return (held != 0 if is_condition else held).value

    on_host = None
    if not all(_is_in_kernel(user) for user, _ in uses):
        with ir.InsertionPoint.after(kernel):
            on_host = fetched(by_host=True)
    for user, number in uses:
        with before(user):
            user.operands[number] = fetched(by_host=False) if on_host is None else on_host


def _is_in_kernel(op: ir.Operation) -> bool:
    return any(outer.name == "gpu.launch" or is_parallel(outer) for outer in ancestors(op.parent))
