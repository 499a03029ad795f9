"""The traced array: an MLIR tensor with NumPy's dtype, a symbolic shape and Python's operators."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from mlir import ir

from . import scope, sizes
from .builder import constant
from .dtypes import DType, element_type
from .sizes import Dim, Size

OPERATORS: dict[str, Any] = {}
"""Every operator by name. Filled by `registry.operator`."""

_UFUNC_NAMES = {"absolute": "abs", "power": "pow", "invert": "bitwise_invert"}


def _is_python_number(value: Any) -> bool:
    if isinstance(value, Size):
        return value.numpy_dtype is None
    return value.weak if isinstance(value, Tensor) else type(value) in (int, float, bool)


def _method(name: str, on_numbers: Callable[..., Any], reflected: bool = False) -> Any:
    def method(*operands: Any) -> Tensor:
        operands = operands[::-1] if reflected else operands
        if all(map(_is_python_number, operands)):
            from . import numbers  # Which builds tensors.

            return numbers.apply(name, on_numbers, operands)
        result: Tensor = OPERATORS[name](*operands)
        return result

    return method


def _methods(name: str, on_numbers: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _method(name, on_numbers), _method(name, on_numbers, reflected=True)


def _in_place(name: str, on_numbers: Callable[[Any, Any], Any]) -> Any:
    anew = _method(name, on_numbers)

    def method(self: Tensor, other: Any) -> Tensor:
        from .in_place import updated  # Which builds tensors.

        result: Tensor = anew(self, other)
        # NumPy gives a scalar where this has a 0-d array, and a scalar never changes.
        return self._become(updated(name, self, result)) if self.ndim else result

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
        self.dtype = dtype
        self.shape = tuple(shape)
        self.weak = weak
        self.literal = literal
        self.resolve = resolve if literal is None else lambda: literal
        self._updates = [0]  # Counts changes in place, for all that would share memory in NumPy.
        self._updates_seen = 0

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
                "jit cannot follow: write a = a + b in place of a += b"
            )

    def as_view_of(self, other: Tensor) -> Tensor:
        """Marks this new tensor as what NumPy gives as a view of `other`."""
        self._updates, self._updates_seen = other._updates, other._updates_seen
        return self

    def detached(self) -> Tensor:
        """The same values, which changes in place keep apart from these."""
        self.check_scope()
        twin = copy.copy(self)
        twin._updates, twin._updates_seen = [0], 0
        return twin

    def _become(self, new: Tensor) -> Tensor:
        self._value, self.shape = new.value, new.shape
        self._updates[0] += 1
        self._updates_seen += 1
        return self

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return sizes.total(self.shape)

    @property
    def T(self) -> Tensor:
        return self._apply("permute_dims", range(self.ndim)[::-1])

    def _apply(self, name: str, *args: Any, **kwargs: Any) -> Tensor:
        result: Tensor = OPERATORS[name](self, *args, **kwargs)
        return result

    def astype(self, dtype: Any) -> Tensor:
        return self._apply("astype", dtype)

    def reshape(self, *shape: Any) -> Tensor:
        return self._apply("reshape", shape[0] if len(shape) == 1 else shape)

    def repeat(self, repeats: Any, axis: int | None = None) -> Tensor:
        return self._apply("repeat", repeats, axis)

    def sum(self, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
        return self._apply("sum", axis, dtype, keepdims=keepdims)

    def max(self, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        return self._apply("max", axis, keepdims=keepdims)

    def min(self, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        return self._apply("min", axis, keepdims=keepdims)

    def __getitem__(self, key: Any) -> Any:
        from .indexing import subscript  # Which builds tensors.

        return subscript(self, key)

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
    __eq__ = _method("equal", operator.eq)
    __ne__ = _method("not_equal", operator.ne)
    __neg__ = _method("negative", operator.neg)
    __pos__ = _method("positive", operator.pos)
    __abs__ = _method("abs", operator.abs)
    __invert__ = _method("bitwise_invert", operator.invert)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        """NumPy comes here for `array + traced`."""
        name = _UFUNC_NAMES.get(ufunc.__name__, ufunc.__name__)
        if "out" in kwargs:
            raise TypeError(
                "a traced value cannot be written into a NumPy array: use a = a + x, not a += x"
            )
        if method != "__call__" or kwargs or name not in OPERATORS:
            _refuse_numpy(ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}")
        return OPERATORS[name](*inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> NoReturn:
        _refuse_numpy(function.__name__)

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
        return np.array(self._number("NumPy", "Use linfuse's functions on it, or return it"), dtype)

    def item(self) -> Any:
        return self._number("item()", "Return the array, and call item() on the result")

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "a traced array cannot be iterated over: compute with the "
            "whole array, as in lf.sum(x, axis=0)"
        )

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError(
            "the elements of a traced array cannot be assigned: use x = lf.where(condition, new, x)"
        )


def _refuse_numpy(name: str) -> NoReturn:
    advice = f"use lf.{name}" if name in OPERATORS else "call it outside the jitted function"
    raise TypeError(f"numpy.{name} cannot take a traced array in this form: {advice}")
