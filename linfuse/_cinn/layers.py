"""CINN's operators for the layers of a network: products, activations and `one_hot`."""

import math
from collections.abc import Sequence

from linfuse import dialect as op
from linfuse.common import Type
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.tensor import Tensor

from .conventions import (
    at_least_1d,
    axis_set,
    cast_to,
    dtype_named,
    number,
    of_one_type,
    require,
    scalar,
    shape_of,
    text,
)
from .methods import method


def _product(x: Tensor, y: Tensor) -> Tensor:
    if not x.ndim or not y.ndim:
        raise ValueError(f"x and y must have at least 1 dimension, got {x.ndim} and {y.ndim}")
    message = "x has {0} columns, so y must have as many rows, but has {1}"
    sizes.require(x.shape[-1], "==", y.shape[-min(y.ndim, 2)], ValueError, message)
    return cast_to(x @ y, x.dtype)


@method
def matmul(
    x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1.0
) -> Tensor:
    """`alpha * x @ y`. A vector is never transposed, and two give the shape [1]."""
    x, y = of_one_type(x=x, y=y)
    if arguments.flag(transpose_x, "transpose_x") and x.ndim > 1:
        x = op.matrix_transpose(x)
    if arguments.flag(transpose_y, "transpose_y") and y.ndim > 1:
        y = op.matrix_transpose(y)
    product = at_least_1d(_product(x, y))
    return product if number(alpha, "alpha") == 1 else product * scalar(alpha, x.dtype, "alpha")


def _matrix(x: Tensor, name: str, count: int) -> tuple[Tensor, list[int], list[int]]:
    """x as a matrix, and the sizes that make up its rows and its columns."""
    shape, cut = shape_of(x, name), arguments.integer(count, f"{name}_num_col_dims")
    if x.ndim < 2:
        raise ValueError(f"{name} must have at least 2 dimensions, got shape {shape}")
    if not 0 < abs(cut) < x.ndim:
        raise ValueError(f"{name}_num_col_dims must lie in [1, {x.ndim - 1}], got {cut}")
    rows, columns = shape[:cut], shape[cut:]
    return x.reshape(math.prod(rows), math.prod(columns)), rows, columns


@method
def mul(
    x: Tensor, y: Tensor, x_num_col_dims: int = 1, y_num_col_dims: int = 1, is_infer: bool = False
) -> Tensor:
    """The product of x and y as matrices, whose rows are their first `num_col_dims` axes.

    With `is_infer`, y's matrix is transposed.
    """
    x, y = of_one_type(x=x, y=y)
    left, rows, _ = _matrix(x, "x", x_num_col_dims)
    right, leading, columns = _matrix(y, "y", y_num_col_dims)
    if arguments.flag(is_infer, "is_infer"):
        right, columns = right.T, leading
    return _product(left, right).reshape(rows + columns)


@method
def softmax(
    x: Tensor, axes: Sequence[int] = (-1,), mode: str = "fast", data_format: str = "AnyLayout"
) -> Tensor:
    """`exp(x)` divided by its sum over `axes`. It overflows in no `mode`."""
    text(mode, "mode")
    text(data_format, "data_format")
    if not (over := axis_set(axes, x.ndim, "axes")):
        raise ValueError("axes must name at least one axis, got none")
    return cast_to(op.softmax(require("floats", x), axis=over), x.dtype)


@method
def relu6(a: Tensor, threshold: float = 6.0) -> Tensor:
    """`min(max(a, 0), threshold)`."""
    dtype = require("integers or floats", a, "a").dtype
    low, high = (scalar(bound, dtype, "threshold") for bound in (0, threshold))
    clipped: Tensor = op.minimum(op.maximum(a, low), high)
    return clipped


@method
def relu_grad(dout: Tensor, x: Tensor) -> Tensor:
    """`dout` where x is positive, and 0 elsewhere."""
    dout, x = of_one_type("integers or floats", dout=dout, x=x)
    gradient: Tensor = op.where(x > 0, dout, scalar(0, dout.dtype, "dout"))
    return gradient


@method
def dropout_infer(
    x: Tensor, dropout_prob: float = 0.5, dropout_implementation: str = "downgrade_in_infer"
) -> Tensor:
    """`x * (1 - dropout_prob)`, or with "upscale_in_train", x itself."""
    if not 0 <= number(dropout_prob, "dropout_prob") <= 1:
        raise ValueError(f"dropout_prob must lie in [0, 1], got {dropout_prob}")
    allowed = ("downgrade_in_infer", "upscale_in_train")
    if text(dropout_implementation, "dropout_implementation", allowed) == "upscale_in_train":
        return x
    kept: Tensor = x * scalar(1 - dropout_prob, x.dtype, "dropout_prob")
    return kept


@method
def one_hot(
    indices: Tensor,
    on_value: Tensor,
    off_value: Tensor,
    depth: int,
    axis: int = -1,
    dtype: str | Type = "float32",
) -> Tensor:
    """As `linfuse.one_hot`, in CINN's order. `on_value` and `off_value` may have shape [1]."""
    on, off = (
        value.reshape(()) if value.ndim == 1 and sizes.is_one(value.shape[0]) else value
        for value in (on_value, off_value)
    )
    if not -1 <= arguments.integer(axis, "axis") <= indices.ndim:
        raise ValueError(f"axis must lie in [-1, {indices.ndim}], the rank of indices, got {axis}")
    encoded: Tensor = op.one_hot(indices, depth, on, off, axis, dtype_named(dtype))
    return encoded
