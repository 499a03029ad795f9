"""Runs of copies whose lengths are data, which `linalg.generic` cannot express."""

from collections.abc import Callable

from mlir import ir

from linfuse.dialect.builder import Expr, index_type
from linfuse.dialect.core.compute import element, extents
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS, RUNS
from linfuse.dialect.ir.dtypes import INT64, DType, element_type
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.dialect.ir.scalars import cast

from .sweeps import scan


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
        with GenericBuilder([count]) as builder:
            builder.write([Operand(run, (0,))])
            filled = builder.finish([copied], **{IN_BOUNDS: True})
        shaped.end_forall((filled.result, whole, *place))
    return Tensor(loop.result, dtype, [length])
