"""The signatures of the methods that numpy_api/methods.py adds to `Tensor`, for type checkers.

The parameters are NumPy's, as far as linfuse supports them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

if TYPE_CHECKING:
    from .hints import ArrayLike, DTypeLike, Flag, Integer, Integers

    Changed = TypeVar("Changed", covariant=True)

    class Update(Protocol[Changed]):
        def set(self, values: ArrayLike) -> Changed:
            """A copy of the array with `values` there. Of several for a place, the last counts."""

        def add(self, values: ArrayLike) -> Changed:
            """A copy of the array with `values` added there. Several for a place all count."""

    class At(Protocol[Changed]):
        def __getitem__(self, key: Any) -> Update[Changed]: ...


class Methods:
    if TYPE_CHECKING:

        @property
        def at(self) -> At[Self]:
            """`x.at[key].set(v)` and `x.at[key].add(v)` give a changed copy."""

        flat: Any
        """The elements in C order, to read and to assign by subscripts."""

        def __getitem__(self, key: Any) -> Any: ...
        def __setitem__(self, key: Any, value: Any) -> None: ...
        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any: ...
        def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any: ...

        def __add__(self, other: Any) -> Self: ...
        def __sub__(self, other: Any) -> Self: ...
        def __mul__(self, other: Any) -> Self: ...
        def __truediv__(self, other: Any) -> Self: ...
        def __floordiv__(self, other: Any) -> Self: ...
        def __mod__(self, other: Any) -> Self: ...
        def __pow__(self, other: Any) -> Self: ...
        def __matmul__(self, other: Any) -> Self: ...
        def __and__(self, other: Any) -> Self: ...
        def __or__(self, other: Any) -> Self: ...
        def __xor__(self, other: Any) -> Self: ...
        def __lshift__(self, other: Any) -> Self: ...
        def __rshift__(self, other: Any) -> Self: ...

        def __radd__(self, other: Any) -> Self: ...
        def __rsub__(self, other: Any) -> Self: ...
        def __rmul__(self, other: Any) -> Self: ...
        def __rtruediv__(self, other: Any) -> Self: ...
        def __rfloordiv__(self, other: Any) -> Self: ...
        def __rmod__(self, other: Any) -> Self: ...
        def __rpow__(self, other: Any) -> Self: ...
        def __rmatmul__(self, other: Any) -> Self: ...
        def __rand__(self, other: Any) -> Self: ...
        def __ror__(self, other: Any) -> Self: ...
        def __rxor__(self, other: Any) -> Self: ...
        def __rlshift__(self, other: Any) -> Self: ...
        def __rrshift__(self, other: Any) -> Self: ...

        def __iadd__(self, other: Any) -> Self: ...
        def __isub__(self, other: Any) -> Self: ...
        def __imul__(self, other: Any) -> Self: ...
        def __itruediv__(self, other: Any) -> Self: ...
        def __ifloordiv__(self, other: Any) -> Self: ...
        def __imod__(self, other: Any) -> Self: ...
        def __ipow__(self, other: Any) -> Self: ...
        def __imatmul__(self, other: Any) -> Self: ...
        def __iand__(self, other: Any) -> Self: ...
        def __ior__(self, other: Any) -> Self: ...
        def __ixor__(self, other: Any) -> Self: ...
        def __ilshift__(self, other: Any) -> Self: ...
        def __irshift__(self, other: Any) -> Self: ...

        def __lt__(self, other: Any) -> Self: ...
        def __le__(self, other: Any) -> Self: ...
        def __gt__(self, other: Any) -> Self: ...
        def __ge__(self, other: Any) -> Self: ...
        def __eq__(self, other: Any) -> Self: ...  # type: ignore[override]
        def __ne__(self, other: Any) -> Self: ...  # type: ignore[override]
        def __neg__(self) -> Self: ...
        def __pos__(self) -> Self: ...
        def __abs__(self) -> Self: ...
        def __invert__(self) -> Self: ...

        def view(self, dtype: DTypeLike | None = None) -> Self:
            """A view that reads each element's bits as `dtype`, which must be of the same size."""

        def reshape(self, *shape: Integers, order: Any = "C", copy: Flag | None = None) -> Self:
            """The same elements, in C order, in another shape. One size may be -1."""

        def transpose(self, *axes: Integers | None) -> Self:
            """A view with the axes in the given order, or reversed if none are given."""

        def swapaxes(self, axis1: Integer, axis2: Integer, /) -> Self:
            """A view with two axes swapped."""

        def squeeze(self, axis: Integers | None = None) -> Self:
            """Drops the axes `axis`, which must have size 1, or else all that have."""

        def astype(self, dtype: DTypeLike, order: Any = "K", *, copy: Flag = True) -> Self:
            """Converts each element to `dtype`."""

        def ravel(self, order: Any = "C") -> Self:
            """The elements along one axis, in C order; a view where NumPy gives one."""

        def diagonal(self, offset: Integer = 0, axis1: Integer = 0, axis2: Integer = 1) -> Self:
            """A read-only view of the diagonal that lies `offset` above the main one."""

        def repeat(self, repeats: ArrayLike, /, axis: Integer | None = None) -> Self:
            """Repeats each element along `axis`, or of the flattened array if there is none."""

        def take(
            self,
            indices: ArrayLike,
            /,
            axis: Integer | None = None,
            out: Any = None,
            mode: str = "raise",
        ) -> Self:
            """The elements at `indices` along `axis`, or of the flattened array."""

        def put(self, indices: ArrayLike, values: ArrayLike, /) -> None:
            """Sets the elements at `indices` of the flattened array to `values`, in place."""

        def nonzero(self) -> tuple[Self, ...]:
            """For each axis, the positions of the elements that are not zero."""

        def sort(
            self,
            axis: Integer = -1,
            kind: str | None = None,
            order: None = None,
            *,
            stable: Flag | None = None,
        ) -> None:
            """Sorts along `axis`, in place. The sort is stable whatever `kind` says."""

        def argsort(
            self,
            axis: Integer | None = -1,
            kind: str | None = None,
            order: None = None,
            *,
            stable: Flag | None = None,
        ) -> Self:
            """The positions that put the elements in order. Equal ones keep their order."""

        def partition(
            self, kth: ArrayLike, axis: Integer = -1, kind: str = "introselect", order: None = None
        ) -> None:
            """Moves each `kth` smallest element to its place, with no greater one before it."""

        def argpartition(
            self,
            kth: ArrayLike,
            axis: Integer | None = -1,
            kind: str = "introselect",
            order: None = None,
        ) -> Self:
            """The positions that partition the elements."""

        def searchsorted(
            self, v: ArrayLike, /, side: str = "left", sorter: ArrayLike | None = None
        ) -> Self:
            """Where each of `v` would be inserted into this sorted vector."""

        def clip(
            self, min: ArrayLike | None = None, max: ArrayLike | None = None, out: Any = None
        ) -> Self:
            """Limits each element to the range from `min` to `max`; either may be None."""

        def round(self, decimals: Integer = 0, out: Any = None) -> Self:
            """Rounds to `decimals` places, and a tie to the even neighbour."""

        def dot(self, b: ArrayLike, /, *, out: Any = None) -> Self:
            """The dot product of vectors, or the matrix product of matrices."""

        def trace(
            self,
            offset: Integer = 0,
            axis1: Integer = 0,
            axis2: Integer = 1,
            dtype: DTypeLike | None = None,
            *,
            out: Any = None,
        ) -> Self:
            """The sum of the diagonal that lies `offset` above the main one."""

        def all(
            self, axis: Integers | None = None, out: Any = None, *, keepdims: Flag = False
        ) -> Self:
            """Whether no element over `axis` is zero."""

        def any(
            self, axis: Integers | None = None, out: Any = None, *, keepdims: Flag = False
        ) -> Self:
            """Whether some element over `axis` is not zero."""

        def max(
            self, axis: Integers | None = None, out: Any = None, keepdims: Flag = False
        ) -> Self:
            """The largest element over `axis`: one, several or all. It is NaN if any is."""

        def min(
            self, axis: Integers | None = None, out: Any = None, keepdims: Flag = False
        ) -> Self:
            """The smallest element over `axis`: one, several or all. It is NaN if any is."""

        def argmax(
            self, axis: Integer | None = None, out: Any = None, *, keepdims: Flag = False
        ) -> Self:
            """The first position of the largest element, along `axis` or in the flat array."""

        def argmin(
            self, axis: Integer | None = None, out: Any = None, *, keepdims: Flag = False
        ) -> Self:
            """The first position of the smallest element, along `axis` or in the flat array."""

        def sum(
            self,
            axis: Integers | None = None,
            dtype: DTypeLike | None = None,
            out: Any = None,
            keepdims: Flag = False,
        ) -> Self:
            """The sum over `axis`: one, several or all."""

        def prod(
            self,
            axis: Integers | None = None,
            dtype: DTypeLike | None = None,
            out: Any = None,
            keepdims: Flag = False,
        ) -> Self:
            """The product over `axis`: one, several or all."""

        def mean(
            self,
            axis: Integers | None = None,
            dtype: DTypeLike | None = None,
            out: Any = None,
            keepdims: Flag = False,
        ) -> Self:
            """The mean over `axis`: one, several or all."""

        def var(
            self,
            axis: Integers | None = None,
            dtype: DTypeLike | None = None,
            out: Any = None,
            ddof: ArrayLike = 0,
            keepdims: Flag = False,
        ) -> Self:
            """The variance over `axis`: the sum of n squared deviations, divided by `n - ddof`."""

        def std(
            self,
            axis: Integers | None = None,
            dtype: DTypeLike | None = None,
            out: Any = None,
            ddof: ArrayLike = 0,
            keepdims: Flag = False,
        ) -> Self:
            """The standard deviation over `axis`: the square root of `var`."""

        def cumsum(
            self, axis: Integer | None = None, dtype: DTypeLike | None = None, *, out: Any = None
        ) -> Self:
            """The running sums along `axis`, or of the flattened array."""

        def cumprod(
            self, axis: Integer | None = None, dtype: DTypeLike | None = None, *, out: Any = None
        ) -> Self:
            """The running products along `axis`, or of the flattened array."""
