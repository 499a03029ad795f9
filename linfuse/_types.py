"""What a user's type checker takes arrays and compiled functions for.

The same function gets NumPy's arrays when Python calls it and traced ones when `jit` does, and a
type checker cannot tell which. So to a checker, an array is both at once. Each type here is also
joined with `Any`: what is done with such a value is checked, but any value may be given for it.
"""

# Traced arrays and those of NumPy differ in details, which a class that is both must gloss over.
# mypy: disable-error-code="assignment, misc, override"

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeAlias, TypeVar, overload

import numpy as np

from .dialect.core import tensor
from .dialect.core.hints import DTypeLike, Flag

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result", covariant=True)


class TakesOut(Generic[Parameters, Result]):
    """Is called like the user's function, or with `out=`.

    Python's typing cannot add a keyword to a function's parameters, so with `out=` the other
    arguments are not checked.
    """

    if TYPE_CHECKING:
        __name__: str

        @overload
        def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result: ...
        @overload
        def __call__(self, *args: Any, out: Any, **kwargs: Any) -> Result: ...
        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


if TYPE_CHECKING:

    class TracedArray(tensor.Tensor, np.ndarray[Any, np.dtype[Any]]):
        """An array inside `jit`, or inside an operator's definition. It is `lf.Tensor`."""

        @property
        def dtype(self) -> np.dtype[Any]:
            """The type of the elements, as one of NumPy's dtypes."""

        @property
        def shape(self) -> tuple[Any, ...]:
            """The size of each axis. Inside `jit`, a size is symbolic and computes like an int."""

        @property
        def ndim(self) -> int:
            """The number of axes."""

        @property
        def size(self) -> Any:
            """The number of elements."""

        @property
        def itemsize(self) -> int:
            """The bytes of one element."""

        @property
        def nbytes(self) -> Any:
            """The bytes of all elements."""

        @property
        def device(self) -> Any:
            """Inside `jit` it is None, as the function's target decides where arrays are."""

        @property
        def T(self) -> Self:
            """A view with the axes in reverse order."""

        @property
        def mT(self) -> Self:
            """A view with the last two axes swapped."""

        @property
        def real(self) -> Self:
            """A view of the same values, as there are no complex dtypes."""

        @property
        def imag(self) -> Self:
            """Zeros, as there are no complex dtypes."""

        def astype(self, dtype: DTypeLike, order: Any = "K", *, copy: Flag = True) -> Self:
            """Converts each element. Integers wrap, and floats are truncated towards zero."""

        def conj(self) -> Self:
            """The same values, as there are no complex dtypes."""

        def copy(self, order: Any = "C") -> Self:
            """The same values, in an array that can be changed without changing this one."""

        def fill(self, value: Any) -> None:
            """Sets every element to `value`, in place."""

        def flatten(self, order: Any = "C") -> Self:
            """A copy with one axis, in C order."""

        def item(self, *position: Any) -> Any:
            """An element as a Python number. Inside `jit` the data is unknown, so this raises."""

        def to_device(self, device: Any, /, *, stream: Any = None) -> Self:
            """The same array, as the function's target decides where arrays are."""

        def tolist(self) -> Any:
            """The elements in Python's lists. Inside `jit` the data is unknown, so this raises."""

        def __iter__(self) -> Iterator[Any]: ...

    class ResultArray(TracedArray):
        """What an operator gives: one of NumPy's arrays, or inside `jit` a traced one."""

        # NumPy's own versions of these take more arguments than those of a traced array.
        def all(self, *args: Any, **kwargs: Any) -> Self: ...
        def any(self, *args: Any, **kwargs: Any) -> Self: ...
        def argmax(self, *args: Any, **kwargs: Any) -> Self: ...
        def argmin(self, *args: Any, **kwargs: Any) -> Self: ...
        def astype(self, *args: Any, **kwargs: Any) -> Self: ...
        def clip(self, *args: Any, **kwargs: Any) -> Self: ...
        def cumprod(self, *args: Any, **kwargs: Any) -> Self: ...
        def cumsum(self, *args: Any, **kwargs: Any) -> Self: ...
        def dot(self, *args: Any, **kwargs: Any) -> Self: ...
        def max(self, *args: Any, **kwargs: Any) -> Self: ...
        def mean(self, *args: Any, **kwargs: Any) -> Self: ...
        def min(self, *args: Any, **kwargs: Any) -> Self: ...
        def prod(self, *args: Any, **kwargs: Any) -> Self: ...
        def std(self, *args: Any, **kwargs: Any) -> Self: ...
        def sum(self, *args: Any, **kwargs: Any) -> Self: ...
        def trace(self, *args: Any, **kwargs: Any) -> Self: ...
        def var(self, *args: Any, **kwargs: Any) -> Self: ...
        def view(self, *args: Any, **kwargs: Any) -> Self: ...
        def put(self, *args: Any, **kwargs: Any) -> None: ...

    class LazyArray(ResultArray, Any):
        """The same, or by the arguments a Dask array, a sparse matrix or `Boundaries`."""

        data: Any

    # Each class stands twice for Jedi, which infers nothing for `A | Any` alone. `typing.Union`
    # would suit Jedi, but then mypy refuses `isinstance(x, lf.Tensor)`.
    Tensor: TypeAlias = TracedArray | Any | TracedArray
    Array: TypeAlias = ResultArray | Any | ResultArray
    AnyArray: TypeAlias = LazyArray | Any | LazyArray
else:
    Tensor, Array, AnyArray = tensor.Tensor, Any, Any
