"""Products of matrices, normalization and dropout."""

from collections.abc import Sequence
from typing import Literal

from linfuse._paddle.rules import rule
from linfuse._paddle.values import Value, xp
from linfuse.dialect.core import arguments
from linfuse.dialect.core.tensor import Tensor

from .elementwise import real


def _transposed(x: Tensor, wanted: bool) -> Tensor:
    return xp.matrix_transpose(x) if wanted and x.ndim > 1 else x


@rule("matmul", "bmm", "mv")
def matmul(x: Tensor, y: Tensor, *, transpose_x: bool = False, transpose_y: bool = False) -> Tensor:
    return xp.matmul(_transposed(x, transpose_x), _transposed(y, transpose_y))


@rule("linear_v2")
def linear(x: Tensor, weight: Tensor, bias: Tensor, *, transpose_weight: bool = False) -> Tensor:
    return xp.add(matmul(x, weight, transpose_y=transpose_weight), bias)


@rule()
def bilinear(x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    products = xp.vecdot(xp.tensordot(x, weight, axes=([1], [1])), y[:, None])
    return products if bias is None else xp.add(products, bias)


@rule()
def addmm(term: Tensor, x: Tensor, y: Tensor, *, beta: float, alpha: float) -> Tensor:
    return xp.add(beta * term, alpha * (x @ y))


@rule()
def dot(x: Tensor, y: Tensor) -> Tensor:
    return xp.vecdot(x, y)


@rule()
def einsum(operands: list[Tensor], *, equation: str) -> Tensor:
    return xp.einsum(equation, *operands)


@rule()
def dropout(
    x: Tensor,
    seed: Value | None,
    probability: Value,
    *,
    is_test: Literal[True],
    mode: Literal["upscale_in_train", "downgrade_in_infer", "downscale_in_infer"],
) -> Tensor:
    if mode == "upscale_in_train":
        return x
    return xp.multiply(x, xp.astype(1 - probability.scalar(probability.dtype), x.dtype))


@rule()
def label_smooth(x: Tensor, prior: Tensor | None, *, epsilon: float) -> Tensor:
    spread = epsilon / x.shape[-1] if prior is None else epsilon * xp.reshape(prior, -1)
    return xp.add((1 - epsilon) * x, spread)


def _standardized(x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    x, axes = real(x), tuple(axes)
    centred = x - xp.mean(x, axis=axes, keepdims=True)
    variance = xp.mean(centred * centred, axis=axes, keepdims=True)
    return xp.multiply(centred, 1 / xp.sqrt(variance + epsilon))


def _affine(
    x: Tensor, scale: Tensor | None, bias: Tensor | None, shape: Sequence[object]
) -> Tensor:
    x = x if scale is None else x * xp.reshape(scale, shape)
    return x if bias is None else xp.add(x, xp.reshape(bias, shape))


def _channels(x: Tensor, data_format: str) -> tuple[int, list[int]]:
    """The axis of the channels, and the shape that puts a vector along it."""
    axis = arguments.axis(1 if data_format.startswith("NC") else -1, x.ndim)
    return axis, [-1] + [1] * (x.ndim - axis - 1)


@rule()
def layer_norm(
    x: Tensor, scale: Tensor | None, bias: Tensor | None, *, epsilon: float, begin_norm_axis: int
) -> Tensor:
    first = arguments.axis(begin_norm_axis, x.ndim)
    return _affine(_standardized(x, range(first, x.ndim), epsilon), scale, bias, x.shape[first:])


@rule("batch_norm_")
def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    *,
    is_test: bool,
    epsilon: float,
    data_format: str,
    use_global_stats: bool,
    trainable_statistics: bool,
) -> Tensor:
    axis, shape = _channels(x, data_format)
    if use_global_stats or (is_test and not trainable_statistics):
        spread = xp.sqrt(real(xp.reshape(variance, shape)) + epsilon)
        x = (real(x) - xp.reshape(mean, shape)) / spread
    else:
        x = _standardized(x, [other for other in range(x.ndim) if other != axis], epsilon)
    return _affine(x, scale, bias, shape)


@rule()
def instance_norm(
    x: Tensor, scale: Tensor | None, bias: Tensor | None, *, epsilon: float
) -> Tensor:
    _, shape = _channels(x, "NC")
    return _affine(_standardized(x, range(2, x.ndim), epsilon), scale, bias, shape)


@rule()
def group_norm(
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    *,
    epsilon: float,
    groups: int,
    data_format: str,
) -> Tensor:
    axis, shape = _channels(x, data_format)
    split = [*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]]
    within = [other for other in range(1, len(split)) if other != axis]
    normal = _standardized(xp.reshape(x, split), within, epsilon)
    return _affine(xp.reshape(normal, x.shape), scale, bias, shape)
