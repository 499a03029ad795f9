"""Runs of copies whose lengths are data, which `linalg.generic` cannot express."""

from collections.abc import Callable

from mlir import ir

from . import shaped
from .attributes import IN_BOUNDS, RUNS
from .builder import Expr, index_type
from .compute import element, extents
from .dtypes import INT64, DType, element_type
from .nest import Nest, Operand
from .scalars import cast
from .sizes import Dim
from .sweeps import scan
from .tensor import Tensor


def runs(counts: Tensor, length: Dim, value: Callable[[Expr], Expr], dtype: DType) -> Tensor:
    """The vector of `counts[i]` copies of `value(i)`, for each i. The counts add up to `length`.

    It is an `scf.forall` in which each step fills its own slice.
    """
    ends, type = scan(counts, 0, Expr.__add__, 0, INT64), element_type(dtype)
    [steps], output = extents(counts.shape), shaped.empty(extents([length]), type)
    loop = shaped.forall(steps, [output], **{IN_BOUNDS: True, RUNS: True})
    block = loop.regions[0].blocks[0]
    with ir.InsertionPoint(block):
        i, whole = Expr(block.arguments[0]), block.arguments[1]
        count = cast(element(counts, i), INT64).resize(index_type())
        place = [element(ends, i).resize(index_type()) - count], [count]
        run = shaped.extract_slice(whole, *place)
        copied = value(i)
        with Nest([count]) as nest:
            nest.write([Operand(run, (0,))])
            filled = nest.finish([copied], **{IN_BOUNDS: True})
        shaped.end_forall((filled.result, whole, *place))
    return Tensor(loop.result, dtype, [length])
