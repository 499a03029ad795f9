"""How a function here gets its place under NumPy's name, and helpers that several use."""

from collections.abc import Callable
from typing import Any

from linfuse.dialect.builder import Expr
from linfuse.dialect.core.compute import compute, read
from linfuse.dialect.core.conversion import as_in_numpy, as_tensor
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ops import reshaping

COMPOSITES: dict[str, Callable[..., Any]] = {}

EXTENSIONS: dict[str, Callable[..., Any]] = {}
"""By an operator's name, what takes its place in a call with a keyword that only NumPy has."""


def numpy_function(function: Callable[..., Any]) -> Callable[..., Any]:
    COMPOSITES[function.__name__] = function
    return function


def numpy_function_in(module: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """For a function of a submodule of NumPy, such as `linalg`. It goes by its full name."""

    def declare(function: Callable[..., Any]) -> Callable[..., Any]:
        COMPOSITES[f"{module}.{function.__name__}"] = function
        return function

    return declare


def as_array(value: Any, name: str) -> Tensor:
    """As `np.asarray`: a Python number no longer takes the dtype of the other operand."""
    x = as_in_numpy(value, name)
    return x.astype(x.dtype) if x.weak else x


def at(axis: int, key: Any) -> tuple[Any, ...]:
    """The subscript that applies `key` to one axis, which counts from 0."""
    return (*[slice(None)] * axis, key)


def along(vector: Tensor, axis: int, ndim: int) -> Tensor:
    """A vector that broadcasts along `axis` of an array with `ndim` axes."""
    return reshaping.expand_dims(vector, range(1, ndim - axis))


def provided(x: Tensor, holds: Tensor, error: type[Exception], message: str) -> Tensor:
    """`x`, or an error unless `holds`, which has its shape, is true throughout."""

    def checked(*i: Expr) -> Expr:
        check(holds[i], error, message)
        return read(x, i)

    return compute(x.shape, checked)


def tensors(arrays: Any) -> list[Tensor]:
    return [as_tensor(x, f"arrays[{k}]") for k, x in enumerate(arrays)]
