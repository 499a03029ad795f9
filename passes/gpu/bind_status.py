"""`bind-status`: lets a kernel report a failed check, through four words of device memory.

    call @linfuse.check(%ok, %a, %b)     ->     scf.if not %ok {
                                                  if atomic_add(status[0], 1) == 0:
                                                    status[1:4] = the failure's number, %a, %b
                                                  nvvm.exit

Later kernels end at once if the status is set, so the host need not wait for each check, and no
kernel reads what a failed one left unwritten. The module's `linfuse.signature` lists the failures.
"""

from mlir import ir

from linfuse.dialect.builder import Expr, attribute, create, emit, index, int_type, when
from linfuse.dialect.ir import shaped
from linfuse.passes.registry import register
from linfuse.passes.rewriting import ancestors, before, body_of, checks_in, entry_of, walk
from linfuse.passes.support.signature import (
    SIGNATURE,
    Failures,
    add_failure,
    failure_number,
    signature_of,
    site_of,
)
from linfuse.passes.targets.select_gpu import load_gpu_dialects

from .kernels.threads import store

STATUS = "linfuse.status"
"""On an allocation: it is the status, and starts as zeros. On a launch: it may set the status."""

FAILURE = "linfuse.failure"
"""On a check by the host, or an allocation: its number among the signature's failures."""


@register
def bind_status(module: ir.Operation) -> None:
    load_gpu_dialects()
    entry, failures = entry_of(module), Failures()
    signature = signature_of(entry)
    for op in checks_in(entry):
        op.attributes[FAILURE] = attribute(failure_number(op, failures))
    for op in walk(entry, "memref.alloc"):
        if site_of(op) is not None:  # The driver's own MemoryError would name no line.
            message = "{0} bytes cannot fit in the GPU's free memory"
            op.attributes[FAILURE] = attribute(add_failure(op, "MemoryError", message, failures))
    module.attributes[SIGNATURE] = attribute(signature | {"failures": failures})
    kernels = walk(entry, "gpu.launch")
    checking = list(filter(checks_in, kernels))
    if not checking:
        return
    with ir.InsertionPoint.at_block_begin(body_of(entry)):
        status = shaped.allocate([4], int_type(64))
        status.owner.attributes[STATUS] = attribute(True)
    for kernel in checking:
        kernel.attributes[STATUS] = attribute(True)
        for op in checks_in(kernel):
            with before(op):
                _report(op, status)
            op.erase()
    for position, kernel in enumerate(kernels):
        is_repeated = any(outer.name in ("scf.for", "scf.while") for outer in ancestors(kernel))
        if position > kernels.index(checking[0]) or is_repeated:
            with ir.InsertionPoint.at_block_begin(body_of(kernel)):
                with when(shaped.extract(status, [0]) != 0):
                    create("nvvm.exit")


def _report(check: ir.Operation, status: ir.Value) -> None:
    ok, *details = map(Expr, check.operands)
    word = int_type(64)
    with when(~ok):
        add = ir.IntegerAttr.get(word, 1)  # arith's AtomicRMWKind::addi
        earlier = emit("memref.atomic_rmw", word, index(1).resize(word), status, index(0), kind=add)
        with when(earlier == 0):
            for at, value in enumerate([index(check.attributes[FAILURE].value), *details], 1):
                store(value.resize(word), status, [at])
        create("nvvm.exit")
