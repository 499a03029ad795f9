"""`check-host`: refuses a program that leaves any computation on elements to the host.

The host may allocate, make views, compute and check sizes, branch, and launch. It may read a
size or a condition back, and carry an element through a loop of kernels without looking at it.

    %v = memref.load %x[%i]     ->     error: memref.load would run on the host
"""

from mlir import ir

from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import register
from linfuse.passes.rewriting import ancestors, entry_of, users, walk

from .host.operations import CONTROL, READ_BACK, is_bookkeeping, is_size_arithmetic

_LAUNCHES = ("gpu.launch", "gpu.launch_func")


@register
def check_host(module: ir.Operation) -> None:
    for op in walk(entry_of(module))[1:]:
        if not _is_allowed(op) and not _is_in_kernel(op):
            raise InvalidIR(
                f"{op.name} would run on the host, which computes only with sizes; "
                "run offload-scalars and map-to-threads first",
                op.location,
            )


def _is_in_kernel(op: ir.Operation) -> bool:
    return any(outer.name in _LAUNCHES for outer in ancestors(op))


def _is_allowed(op: ir.Operation) -> bool:
    if op.name == "memref.load" and READ_BACK in op.attributes and len(op.operands) == 1:
        return isinstance(op.result.type, ir.IndexType) or all(
            user.name.startswith("scf.") or _is_in_kernel(user) for user in users(op.result)
        )
    return op.name in CONTROL or is_bookkeeping(op) or is_size_arithmetic(op)
