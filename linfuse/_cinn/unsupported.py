"""CINN's operators that linfuse does not have."""

from typing import Any, NoReturn

from .methods import METHODS

NAMES = (
    *("conv", "conv2d", "depthwise_conv2d", "pool2d", "pool2d_grad"),
    *("batchnorm", "batch_norm_grad", "resize"),
    *("gaussian_random", "uniform_random", "randint", "cholesky", "triangular_solve"),
)


def _refuse(name: str) -> None:
    def refusal(*args: Any, **kwargs: Any) -> NoReturn:
        """Raises NotImplementedError."""
        raise NotImplementedError(
            f"NetBuilder.{name} is not implemented: linfuse has no convolution, pooling, "
            "batch norm, resizing, random numbers or solvers"
        )

    METHODS[name] = refusal


for _name in NAMES:
    _refuse(_name)
