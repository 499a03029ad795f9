"""The bucket of each value, between boundaries as the fit gives them."""

from .._jit import jit
from ..dialect.ops.reshaping import moveaxis
from ..dialect.ops.searching import searchsorted
from ..dialect.tensor import Tensor


@jit(target="cpu")
def buckets(x: Tensor, boundaries: Tensor) -> Tensor:
    """With a row of boundaries for each column, or one for all."""
    if boundaries.ndim == 1 or x.ndim == 1:
        return searchsorted(boundaries.reshape(boundaries.shape[-1]), x, "right")
    return moveaxis(searchsorted(boundaries, moveaxis(x, 0, -1), "right"), -1, 0)
