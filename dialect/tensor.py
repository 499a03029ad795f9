"""The traced array: an MLIR tensor with NumPy's dtype, a symbolic shape and Python's operators."""

from __future__ import annotations

import copy
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from mlir import ir

from . import scope, sizes
from .builder import constant
from .dtypes import DType, element_type
from .sizes import Dim, Size

OPERATORS: dict[str, Any] = {}
"""Every operator by name. Filled by `registry.operator`."""

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
"""Of the Array API standard."""

MAX_ROWS = 256
"""That Python may iterate over. Each becomes code of its own."""


def is_python_number(value: Any) -> bool:
    if isinstance(value, Size):
        return value.numpy_dtype is None
    return value.weak if isinstance(value, Tensor) else type(value) in (int, float, bool)


def _method(name: str, on_numbers: Callable[..., Any], reflected: bool = False) -> Any:
    def method(*operands: Any) -> Tensor:
        operands = operands[::-1] if reflected else operands
        if all(map(is_python_number, operands)):
            from . import numbers  # Which builds tensors.

            return numbers.apply(name, on_numbers, operands)
        result: Tensor = OPERATORS[name](*operands)
        return result

    return method


def _methods(name: str, on_numbers: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _method(name, on_numbers), _method(name, on_numbers, reflected=True)


def _numpy_methods(names: str) -> list[Any]:
    """Methods that are NumPy's functions of the same names."""

    def method_for(name: str) -> Any:
        def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
            from .numpy_calls import call  # Which builds tensors.

            return call(name, (self, *args), kwargs)

        return method

    return list(map(method_for, names.split()))


def _in_place(name: str, on_numbers: Callable[[Any, Any], Any]) -> Any:
    anew = _method(name, on_numbers)

    def method(self: Tensor, other: Any) -> Tensor:
        from .in_place import updated  # Which builds tensors.

        result: Tensor = anew(self, other)
        # NumPy gives a scalar where this has a 0-d array, and a scalar never changes.
        return self.become(updated(name, self, result)) if self.ndim else result

    return method


class Tensor:
    """An array inside `jit`, or inside an operator's definition.

    A `weak` tensor stands for a Python number, and takes the other operand's dtype. `literal`
    is the value of a scalar that is known at compile time. `resolve` gives the value of a
    number that was computed from sizes alone, and specializes them.
    """

    def __init__(
        self,
        value: ir.Value | None,
        dtype: DType,
        shape: Sequence[Dim],
        *,
        weak: bool = False,
        literal: Any = None,
        resolve: Callable[[], Any] | None = None,
    ) -> None:
        self._value = value
        self._scope = scope.current()
        self._dtype, self._shape = dtype, tuple(shape)
        self.weak = weak
        self.literal = literal
        self.resolve = resolve if literal is None else lambda: literal
        self._updates = [0]  # Counts changes in place, for all that would share memory in NumPy.
        self._updates_seen = 0
        self._taken: tuple[Tensor, Any] | None = None  # The array and the subscript that gave it.

    @property
    def value(self) -> ir.Value:
        if self._value is None:
            return constant(
                self.literal, ir.RankedTensorType.get([], element_type(self.dtype))
            ).value
        self.check_scope()
        return self._value

    def check_scope(self) -> None:
        scope.require_current(self._scope)
        if self._updates_seen != self._updates[0]:
            raise TypeError(
                "this array shares memory, in NumPy, with one that was changed in place, which "
                "jit cannot follow: write a = a + b for a += b, and a[i, j] = b for a[i][j] = b"
            )

    def as_view_of(self, other: Tensor) -> Tensor:
        """Marks this new tensor as what NumPy gives as a view of `other`."""
        self._updates, self._updates_seen = other._updates, other._updates_seen
        return self

    def detached(self) -> Tensor:
        """The same values, which changes in place keep apart from these."""
        self.check_scope()
        twin = copy.copy(self)
        twin._updates, twin._updates_seen, twin._taken = [0], 0, None
        return twin

    def become(self, new: Tensor) -> Tensor:
        """Changes the values in place."""
        self.check_scope()
        self._value, self._shape, self.literal, self.resolve = new.value, new.shape, None, None
        self._updates[0] += 1
        self._updates_seen += 1
        return self

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> tuple[Dim, ...]:
        return self._shape

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return sizes.total(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def device(self) -> None:
        """A traced array is wherever the target of its function is."""

    @property
    def T(self) -> Tensor:
        return self._apply("permute_dims", range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:
        return self._apply("matrix_transpose")

    @property
    def real(self) -> Tensor:
        return self._apply("real")

    @property
    def imag(self) -> Tensor:
        return self._apply("imag")

    @property
    def at(self) -> Any:
        """`x.at[key].set(v)` and `x.at[key].add(v)` give a changed copy."""
        from .updating import At  # Which builds tensors.

        return At(self)

    def _apply(self, name: str, *args: Any, **kwargs: Any) -> Tensor:
        result: Tensor = OPERATORS[name](self, *args, **kwargs)
        return result

    def astype(self, dtype: Any, *, copy: bool = True) -> Tensor:
        return self._apply("astype", dtype, copy=copy)

    def view(self, dtype: Any) -> Tensor:
        return self._apply("bitcast", dtype).as_view_of(self)

    def to_device(self, device: None, /, *, stream: None = None) -> Tensor:
        return self._apply("asarray", device=device)

    def reshape(self, *shape: Any, **options: Any) -> Tensor:
        reshaped: Tensor = self._reshape(shape[0] if len(shape) == 1 else shape, **options)
        return reshaped

    def transpose(self, *axes: Any) -> Tensor:
        transposed: Tensor = self._transpose(axes[0] if len(axes) == 1 else axes or None)
        return transposed

    def flatten(self, order: str = "C") -> Tensor:
        flat: Tensor = self.ravel(order)
        return flat.detached()

    def sort(self, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        self.become(self._sort(operator.index(axis), *args, **kwargs))

    def conj(self) -> Tensor:
        return self

    def fill(self, value: Any) -> None:
        self[...] = value

    _reshape, _sort, _transpose = _numpy_methods("reshape sort transpose")
    all, any, argmax, argmin, argsort = _numpy_methods("all any argmax argmin argsort")
    clip, copy, cumprod, cumsum = _numpy_methods("clip copy cumprod cumsum")
    diagonal, dot, max, mean, min, nonzero = _numpy_methods("diagonal dot max mean min nonzero")
    prod, ravel, repeat, round, squeeze = _numpy_methods("prod ravel repeat round squeeze")
    searchsorted, std, sum, swapaxes = _numpy_methods("searchsorted std sum swapaxes")
    take, trace, var = _numpy_methods("take trace var")

    def __getitem__(self, key: Any) -> Any:
        from .indexing import subscript  # Which builds tensors.

        part = subscript(self, key)
        if isinstance(part, Tensor):
            part._taken = self, key
        return part

    def __setitem__(self, key: Any, value: Any) -> None:
        # In `x[key] += v`, Python changes the view `x[key]`, and then assigns it.
        if isinstance(value, Tensor) and value._taken and value._updates is self._updates:
            source, taken_with = value._taken
            if source is self and taken_with is key and self._updates[0] == self._updates_seen + 1:
                value.check_scope()
                self._updates_seen += 1
        if self.weak:
            raise TypeError("a Python number has no elements to assign")
        self.become(self.at[key].set(value))

    def __iter__(self) -> Iterator[Tensor]:
        if len(self) > MAX_ROWS:
            raise TypeError(
                f"a traced array can be iterated over if it has at most {MAX_ROWS} rows, got "
                f"{len(self)}: compute with the whole array, as in lf.sum(x, axis=0)"
            )
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no len()")
        return int(self.shape[0])

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype})"

    __add__, __radd__ = _methods("add", operator.add)
    __sub__, __rsub__ = _methods("subtract", operator.sub)
    __mul__, __rmul__ = _methods("multiply", operator.mul)
    __truediv__, __rtruediv__ = _methods("divide", operator.truediv)
    __floordiv__, __rfloordiv__ = _methods("floor_divide", operator.floordiv)
    __mod__, __rmod__ = _methods("remainder", operator.mod)
    __pow__, __rpow__ = _methods("pow", operator.pow)
    __matmul__, __rmatmul__ = _methods("matmul", operator.matmul)
    __and__, __rand__ = _methods("bitwise_and", operator.and_)
    __or__, __ror__ = _methods("bitwise_or", operator.or_)
    __xor__, __rxor__ = _methods("bitwise_xor", operator.xor)
    __lshift__, __rlshift__ = _methods("bitwise_left_shift", operator.lshift)
    __rshift__, __rrshift__ = _methods("bitwise_right_shift", operator.rshift)
    __lt__, __gt__ = _methods("less", operator.lt)
    __le__, __ge__ = _methods("less_equal", operator.le)
    __iadd__ = _in_place("add", operator.add)
    __isub__ = _in_place("subtract", operator.sub)
    __imul__ = _in_place("multiply", operator.mul)
    __itruediv__ = _in_place("divide", operator.truediv)
    __ifloordiv__ = _in_place("floor_divide", operator.floordiv)
    __imod__ = _in_place("remainder", operator.mod)
    __ipow__ = _in_place("pow", operator.pow)
    __imatmul__ = _in_place("matmul", operator.matmul)
    __iand__ = _in_place("bitwise_and", operator.and_)
    __ior__ = _in_place("bitwise_or", operator.or_)
    __ixor__ = _in_place("bitwise_xor", operator.xor)
    __ilshift__ = _in_place("bitwise_left_shift", operator.lshift)
    __irshift__ = _in_place("bitwise_right_shift", operator.rshift)
    __eq__ = _method("equal", operator.eq)
    __ne__ = _method("not_equal", operator.ne)
    __neg__ = _method("negative", operator.neg)
    __pos__ = _method("positive", operator.pos)
    __abs__ = _method("abs", operator.abs)
    __invert__ = _method("bitwise_invert", operator.invert)

    def __divmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        from .numpy_ufuncs import call_ufunc  # Which builds tensors.

        return call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        from .numpy_calls import call  # Which builds tensors.

        return call(
            f"{function.__module__}.{function.__name__}".removeprefix("numpy."), args, kwargs
        )

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(f"api_version must be one of {API_VERSIONS}, got {api_version!r:.60}")
        return sys.modules[__name__.partition(".")[0]]

    # What follows needs the data, which does not exist while a function is traced.

    def _number(self, use: str, advice: str) -> Any:
        if self.resolve is None:
            raise TypeError(
                f"{use} needs the value of a traced array, which is "
                f"not known inside jit. {advice}, "
                "or, if it comes from a Python number, list that argument in static_argnames"
            )
        return self.resolve()

    def __bool__(self) -> bool:
        advice = (
            "Use lf.where(condition, a, b) in place of `if`, and &, "
            "| and ~ for `and`, `or` and `not`"
        )
        return bool(self._number("A condition", advice))

    def __int__(self) -> int:
        return int(self._number("int()", "Use x.astype('int64')"))

    def __float__(self) -> float:
        return float(self._number("float()", "Use x.astype('float64')"))

    def __index__(self) -> int:
        return operator.index(self._number("An index or a range", "Compute with whole arrays"))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._number("round()", "Round the result"), digits)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        advice = (
            "Write lf.asarray(x) for np.asarray(x), and for np.array(x); "
            "where x subscripts a NumPy array a, write lf.asarray(a)[x]"
        )
        return np.array(self._number("NumPy", advice), dtype)

    def item(self) -> Any:
        return self._number("item()", "Return the array, and call item() on the result")

    def tolist(self) -> Any:
        return self._number("tolist()", "Return the array, and call tolist() on the result")
