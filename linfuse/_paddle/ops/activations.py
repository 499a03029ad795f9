"""Activation functions. Halves are computed in float32, and rounded once."""

import math
from typing import Literal

from linfuse._paddle.rules import rule
from linfuse._paddle.values import xp
from linfuse._support import activations
from linfuse.dialect.core import arguments
from linfuse.dialect.core.tensor import Tensor

from .elementwise import real


@rule()
def relu(x: Tensor) -> Tensor:
    return xp.where(x > 0, x, 0)  # NaN gives 0.


@rule()
def relu6(x: Tensor) -> Tensor:
    return xp.clip(x, 0, 6)


@rule()
def leaky_relu(x: Tensor, *, negative_slope: float) -> Tensor:
    return xp.where(x < 0, real(x) * negative_slope, real(x))


@rule()
def rrelu(x: Tensor, *, lower: float, upper: float, is_test: Literal[True]) -> Tensor:
    return leaky_relu(x, negative_slope=(lower + upper) / 2)


@rule()
def prelu(
    x: Tensor, slope: Tensor, *, data_format: str, mode: Literal["all", "channel", "element"]
) -> Tensor:
    if mode == "all":
        slope = xp.reshape(slope, ())
    elif mode == "channel" and data_format.startswith("NC"):
        slope = xp.reshape(slope, [-1] + [1] * (x.ndim - 2))
    return xp.where(x > 0, x, x * slope)


@rule()
def thresholded_relu(x: Tensor, *, threshold: float, value: float = 0.0) -> Tensor:
    return xp.where(x <= threshold, value, x)


@rule()
def elu(x: Tensor, *, alpha: float) -> Tensor:
    x = real(x)
    return xp.where(x > 0, x, alpha * xp.expm1(x))


@rule()
def selu(x: Tensor, *, scale: float, alpha: float) -> Tensor:
    return xp.multiply(elu(x, alpha=alpha), scale)


@rule()
def celu(x: Tensor, *, alpha: float) -> Tensor:
    x = real(x)
    return xp.where(x < 0, alpha * xp.expm1(x / alpha), x)


@rule()
def gelu(x: Tensor, *, approximate: bool) -> Tensor:
    x = real(x)
    if not approximate:
        return activations.gelu(x)
    step = xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    return xp.multiply(0.5 * x, 1 + step)


@rule()
def sigmoid(x: Tensor) -> Tensor:
    return activations.sigmoid(real(x))


@rule("silu", "swish")
def silu(x: Tensor) -> Tensor:
    return xp.multiply(real(x), sigmoid(x))


@rule()
def swiglu(x: Tensor, y: Tensor | None) -> Tensor:
    if y is None:
        half = x.shape[-1] // 2
        x, y = x[..., :half], x[..., half:]
    return xp.multiply(silu(x), real(y))


@rule()
def maxout(x: Tensor, *, groups: int, axis: int) -> Tensor:
    axis = arguments.axis(axis, x.ndim)
    split = [*x.shape[:axis], x.shape[axis] // groups, groups, *x.shape[axis + 1 :]]
    return xp.max(xp.reshape(x, split), axis=axis + 1)


@rule()
def logsigmoid(x: Tensor) -> Tensor:
    x = real(x)
    return xp.subtract(xp.minimum(x, 0), xp.log1p(xp.exp(-abs(x))))


@rule()
def logit(x: Tensor, *, eps: float) -> Tensor:
    x = xp.clip(real(x), eps, 1 - eps) if eps else real(x)
    return xp.log(x / (1 - x))


@rule()
def softplus(x: Tensor, *, beta: float, threshold: float) -> Tensor:
    x = real(x)
    scaled = x * beta
    return xp.where(scaled > threshold, x, xp.log1p(xp.exp(scaled)) / beta)


@rule()
def mish(x: Tensor, *, lambda_: float) -> Tensor:
    return xp.multiply(real(x), xp.tanh(softplus(x, beta=1, threshold=lambda_)))


@rule()
def softsign(x: Tensor) -> Tensor:
    x = real(x)
    return xp.divide(x, 1 + abs(x))


@rule()
def hardsigmoid(x: Tensor, *, slope: float, offset: float) -> Tensor:
    return xp.clip(real(x) * slope + offset, 0, 1)


@rule()
def hardswish(x: Tensor) -> Tensor:
    x = real(x)
    return xp.divide(xp.clip(x + 3, 0, 6) * x, 6)


@rule()
def hardtanh(x: Tensor, *, t_min: float, t_max: float) -> Tensor:
    return xp.clip(x, t_min, t_max)


@rule()
def hardshrink(x: Tensor, *, threshold: float) -> Tensor:
    return xp.where(abs(x) <= threshold, 0, x)


@rule()
def softshrink(x: Tensor, *, threshold: float) -> Tensor:
    x = real(x)
    return xp.subtract(x, xp.clip(x, -threshold, threshold))


@rule()
def tanh_shrink(x: Tensor) -> Tensor:
    x = real(x)
    return xp.subtract(x, xp.tanh(x))


@rule()
def stanh(x: Tensor, *, scale_a: float, scale_b: float) -> Tensor:
    return xp.multiply(xp.tanh(real(x) * scale_a), scale_b)


@rule()
def softmax(x: Tensor, *, axis: int) -> Tensor:
    return xp.softmax(real(x), axis if x.ndim else None)


@rule()
def log_softmax(x: Tensor, *, axis: int) -> Tensor:
    return xp.log_softmax(real(x), axis if x.ndim else None)
