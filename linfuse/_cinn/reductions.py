"""CINN's operators that reduce or order the elements along axes."""

from collections.abc import Sequence

from linfuse import dialect as op
from linfuse.dialect.core import arguments
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ir.dtypes import INT32

from .conventions import at_least_1d, axis_set, require, shape_of
from .methods import method, register


def _reduction(name: str, kind: str, what: str) -> None:
    # CINN has two overloads, which differ in the names of their parameters.
    def reduce(
        x: Tensor,
        axis: Sequence[int] = (),
        keepdim: bool = False,
        *,
        dim: Sequence[int] = (),
        keep_dim: bool = False,
    ) -> Tensor:
        axes, dims = axis_set(axis, x.ndim, "axis"), axis_set(dim, x.ndim, "dim")
        if axes and dims:
            raise TypeError(f"axis and dim mean the same, so give one; got {axis} and {dim}")
        keep = arguments.flag(keepdim, "keepdim") | arguments.flag(keep_dim, "keep_dim")
        options = {"dtype": x.dtype} if name in ("sum", "prod") else {}
        result: Tensor = OPERATORS[name](
            require(kind, x), axis=axes or dims or None, keepdims=keep, **options
        )
        return result if keep else at_least_1d(result)

    register(f"reduce_{name}", reduce, f"{what} over `axis`, by default all axes, in x's dtype.")


_reduction("sum", "any", "The sum")
_reduction("prod", "any", "The product")
_reduction("max", "any", "The largest element")
_reduction("min", "any", "The smallest element")
_reduction("all", "bools", "Whether all are true")
_reduction("any", "bools", "Whether any is true")


def _position(name: str, x: Tensor, axis: int, keep_dim: bool) -> Tensor:
    axis, keep = arguments.axis(axis, x.ndim), arguments.flag(keep_dim, "keep_dim")
    return at_least_1d(OPERATORS[name](x, axis=axis, keepdims=keep).astype(INT32))


@method
def argmax(x: Tensor, axis: int, keep_dim: bool = False) -> Tensor:
    """The first position of the largest element, in int32."""
    return _position("argmax", x, axis, keep_dim)


@method
def argmin(x: Tensor, axis: int, keep_dim: bool = False) -> Tensor:
    """The first position of the smallest element, in int32."""
    return _position("argmin", x, axis, keep_dim)


@method
def sort(operand: Tensor, axis: int, is_ascend: bool = True) -> Tensor:
    """The elements in order along `axis`."""
    axis, ascending = arguments.axis(axis, operand.ndim), arguments.flag(is_ascend, "is_ascend")
    ordered: Tensor = op.sort(operand, axis=axis, descending=not ascending)
    return ordered


@method
def argsort(operand: Tensor, axis: int, is_ascend: bool = True) -> list[Tensor]:
    """Two int32 tensors: the stable order, and for each element how many sort strictly before."""
    axis, ascending = arguments.axis(axis, operand.ndim), arguments.flag(is_ascend, "is_ascend")
    order = op.argsort(operand, axis=axis, descending=not ascending, stable=True)
    rows = op.moveaxis(operand, axis, -1)
    below = op.searchsorted(op.sort(rows, axis=-1), rows, side="left" if ascending else "right")
    ranks = below if ascending else rows.shape[-1] - below
    return [order.astype(INT32), op.moveaxis(ranks, -1, axis).astype(INT32)]


@method
def top_k(x: Tensor, k: int, axis: int = -1, largest: bool = True) -> list[Tensor]:
    """The `k` largest or smallest elements, or all if there are fewer, and their int64 indices."""
    axis, count = arguments.axis(axis, x.ndim), arguments.integer(k, "k")
    if count < 1:
        raise ValueError(f"k must be at least 1, got {count}")
    mode = "largest" if arguments.flag(largest, "largest") else "smallest"
    return list(op.top_k(x, min(count, shape_of(x)[axis]), axis=axis, mode=mode))
