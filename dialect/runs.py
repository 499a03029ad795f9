"""The two structured forms that `linalg.generic` cannot express: a scan, and runs of copies."""

from collections.abc import Callable

from mlir import ir

from . import shaped
from .attributes import IN_BOUNDS, RUNS, SCAN
from .builder import DYNAMIC, Expr, constant, create, emit, fold, index_type
from .compute import element, extents
from .dtypes import INT64, DType, element_type
from .nest import Nest, Operand
from .scalars import cast
from .sizes import Dim
from .tensor import Tensor


def running_sum(x: Tensor) -> Tensor:
    """The sums of each prefix of a vector, in int64."""
    [length], type = extents(x.shape), element_type(INT64)

    def step(i: Expr, carried: list[Expr]) -> list[Expr]:
        total = carried[0] + cast(element(x, i), INT64)
        return [total, emit("tensor.insert", carried[1].type, total, carried[1], i)]

    initial = [constant(0, type), Expr(shaped.empty([length], type))]
    _, sums = fold(0, length, 1, initial, step, **{SCAN: True, IN_BOUNDS: True})
    return Tensor(sums.value, INT64, x.shape)


def runs(counts: Tensor, length: Dim, value: Callable[[Expr], Expr], dtype: DType) -> Tensor:
    """The vector of `counts[i]` copies of `value(i)`, for each i. The counts add up to `length`.

    It is an `scf.forall` in which each step fills its own slice.
    """
    ends, type = running_sum(counts), element_type(dtype)
    [steps], output = extents(counts.shape), shaped.empty(extents([length]), type)
    loop = shaped.forall(steps, [output], **{IN_BOUNDS: True, RUNS: True})
    block = loop.regions[0].blocks[0]
    with ir.InsertionPoint(block):
        i, whole = Expr(block.arguments[0]), block.arguments[1]
        count = cast(element(counts, i), INT64).resize(index_type())
        place = [element(ends, i).resize(index_type()) - count], [count], [1]
        run = shaped.view(
            "tensor.extract_slice", [whole], ir.RankedTensorType.get([DYNAMIC], type), *place
        )
        copied = value(i)
        with Nest([count]) as nest:
            nest.write([Operand(run.result, (0,))])
            filled = nest.finish([copied], **{IN_BOUNDS: True})
        with ir.InsertionPoint(
            create("scf.forall.in_parallel", regions=1).regions[0].blocks.append()
        ):
            shaped.view("tensor.parallel_insert_slice", [filled.result, whole], None, *place)
    return Tensor(loop.result, dtype, [length])
