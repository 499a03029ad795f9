"""`insert-checks`: makes undefined behaviour in hand-written IR an exception.

Sizes that a generic, slice or reshape needs to agree, the bounds of reads and writes, and
integer divisions are checked where no `linfuse.in_bounds` vouches for them. A shift or a
conversion that LLVM leaves undefined gives 0.

    %v = tensor.extract %t[%i]     ->     %ok = arith.cmpi ult, %i, %size
                                          call @linfuse.check(%ok, %i, %size) {IndexError}
                                          %v = tensor.extract %t[%i]
"""

from mlir import ir

from linfuse.dialect.builder import Expr, attribute
from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.dialect.ir.checks import check, verbatim
from linfuse.passes.registry import register
from linfuse.passes.rewriting import ancestors, before, functions, walk
from linfuse.passes.support.masks import unmask

from .checks.arithmetic import ARITHMETIC_CHECKS, drop_promises
from .checks.certain_failures import settle_certain_failures
from .checks.loops import LOOP_CHECKS
from .checks.tensors import TENSOR_CHECKS, check_updates
from .checks.vectors import VECTOR_CHECKS, flattened

_CHECKS = ARITHMETIC_CHECKS | LOOP_CHECKS | TENSOR_CHECKS | VECTOR_CHECKS


@register
def insert_checks(module: ir.Operation) -> None:
    for region in walk(module, "vector.mask"):
        unmask(region)
    unchecked = [
        op
        for op in walk(module)
        if (op.name in _CHECKS or op.name.startswith(("arith.", "math.")))
        and not any(IN_BOUNDS in outer.attributes for outer in ancestors(op))
    ]
    has_shapes = any(op.name.startswith(("tensor.", "linalg.")) for op in unchecked)
    for op in unchecked:
        drop_promises(op)
        if op.name in _CHECKS and op.name.startswith("arith.") and _gives_vector(op):
            with before(op):
                op = flattened(op)
        with before(op.parent if op.name == "tensor.parallel_insert_slice" else op):
            _CHECKS.get(op.name, lambda _: None)(op)
        if op.name in ("linalg.generic", "tensor.expand_shape", "tensor.collapse_shape"):
            op.attributes[IN_BOUNDS] = attribute(True)
    for function in functions(module):
        check_updates(function)
    if has_shapes:
        settle_certain_failures(module)
    for op in walk(module, "cf.assert"):
        with before(op):
            check(Expr(op.operands[0]), ValueError, verbatim(op.attributes["msg"].value))
        op.erase()


def _gives_vector(op: ir.Operation) -> bool:
    return isinstance(op.result.type, ir.VectorType)
