"""How a function here gets its place under NumPy's name."""

from collections.abc import Callable
from typing import Any

from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.tensor import Tensor

COMPOSITES: dict[str, Callable[..., Any]] = {}


def numpy_function(function: Callable[..., Any]) -> Callable[..., Any]:
    COMPOSITES[function.__name__] = function
    return function


def tensors(arrays: Any) -> list[Tensor]:
    return [as_tensor(x, f"arrays[{k}]") for k, x in enumerate(arrays)]
