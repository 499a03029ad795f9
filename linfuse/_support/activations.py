"""The formulas that CINN's and Paddle's operators share. They take float32 or float64."""

import math

from linfuse.dialect.core.tensor import OPERATORS, Tensor


def sigmoid(x: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    share: Tensor = 1 / (1 + OPERATORS["exp"](-x))
    return share


def gelu(x: Tensor) -> Tensor:
    """`x * (1 + erf(x / sqrt(2))) / 2`."""
    gated: Tensor = 0.5 * x * (1 + OPERATORS["erf"](x * math.sqrt(0.5)))
    return gated
