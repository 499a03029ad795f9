"""Adds to `Tensor` and `Size` the methods that need the layers above them.

core/declared.py has their signatures.
"""

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from linfuse.dialect.core import numbers, sizes, views
from linfuse.dialect.core.conversion import list_as, size_as_tensor
from linfuse.dialect.core.stand_ins import StandIn, lifted, outranks
from linfuse.dialect.core.tensor import OPERATORS, Link, Tensor, is_python_number, numpy_name
from linfuse.dialect.indexing.in_place import updated
from linfuse.dialect.indexing.subscripts import subscript
from linfuse.dialect.indexing.updating import At, Flat
from linfuse.dialect.support import callers

from .calls import call
from .creators import CREATORS
from .ufuncs import call_ufunc, layout, refuse

_BINARY = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "pow",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
"""Python's operators that have a reflected form and one in place, with linfuse's for each."""

_OTHERS = {
    "lt": "less",
    "le": "less_equal",
    "eq": "equal",
    "ne": "not_equal",
    "neg": "negative",
    "pos": "positive",
    "abs": "abs",
    "invert": "bitwise_invert",
}

_NUMPY_METHODS = (
    "all any argmax argmin argpartition argsort clip cumprod cumsum diagonal dot max mean min "
    "nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace var"
).split()
"""Those that are NumPy's functions of the same names."""


def _is_pythons(name: str, x: Tensor, other: Any = 0) -> bool:
    """Whether it is no arithmetic: `[0] * n` repeats a list, and `k == "auto"` is False."""
    if name == "multiply":
        return x._is_scalar and x.dtype.kind in "iu" and isinstance(other, list | tuple | str)
    is_equality = x.weak and name in ("equal", "not_equal")
    return is_equality and isinstance(other, list | tuple | str | None)


def _arithmetic(symbol: str, name: str, reflected: bool = False) -> Callable[..., Any]:
    on_numbers = getattr(operator, f"__{symbol}__")

    def method(*operands: Any) -> Any:
        if outranks(operands[-1]) or _is_pythons(name, *operands):
            return NotImplemented
        operands = tuple(map(lifted, operands[::-1] if reflected else operands))
        if any(map(outranks, operands)):
            return on_numbers(*operands)
        if all(map(is_python_number, operands)):
            frame = sys._getframe(1)
            while frame.f_back is not None and frame.f_globals is vars(sizes):
                frame = frame.f_back
            return numbers.apply(name, on_numbers, operands, callers.is_users(frame))
        if any(isinstance(x, list | tuple) for x in operands):
            operands = tuple(list_as(x, None, "an operand") for x in operands)
        return OPERATORS[name](*operands)

    return method


def _in_place(name: str) -> Callable[..., Any]:
    def method(x: Tensor, other: Any) -> Any:
        if x._is_scalar or x._is_immutable:  # Python goes on to the plain operator.
            return NotImplemented
        return views.update(x, updated(name, x, OPERATORS[name](x, other)))

    return method


def _numpy_method(name: str) -> Callable[..., Any]:
    return lambda x, /, *args, **kwargs: call(name, (x, *args), kwargs)


def _astype(x: Tensor, dtype: Any, order: Any = "K", *, copy: bool = True) -> Tensor:
    y, order = x._apply("astype", dtype, copy=copy), layout(order)
    if order == "K" or not y.ndim:
        return y
    if y is x and order == "A":
        refuse("astype", " with order='A' and copy=False")
    return CREATORS["asarray"](x, order=order) if y is x else y.copy(order)


def _view(x: Tensor, dtype: Any = None) -> Tensor:
    own, other = x.dtype, x.dtype if dtype is None else dtype
    link = Link(
        x, lambda x: x._apply("bitcast", other), lambda _, x: x._apply("bitcast", own), list
    )
    return views.view_of(link)


def _reshape(x: Tensor, *shape: Any, **options: Any) -> Any:
    return call("reshape", (x, shape[0] if len(shape) == 1 else shape), options)


def _transpose(x: Tensor, *axes: Any) -> Any:
    return call("transpose", (x, axes[0] if len(axes) == 1 else axes or None), {})


def _sort(x: Tensor, axis: int = -1, *args: Any, **kwargs: Any) -> None:
    views.update(x, call("sort", (x, operator.index(axis), *args), kwargs))


def _partition(x: Tensor, kth: Any, axis: int = -1, *args: Any, **kwargs: Any) -> None:
    views.update(x, call("partition", (x, kth, operator.index(axis), *args), kwargs))


def _at(x: Tensor) -> At:
    """`x.at[key].set(v)` and `x.at[key].add(v)` give a changed copy."""
    return At(x)


def _get_item(x: Tensor, key: Any) -> Any:
    part = subscript(x, key)
    if isinstance(part, Tensor) and part._link is not None:
        part._taken = key, x
    return part


def _set_item(x: Tensor, key: Any, value: Any) -> None:
    # In `x[key] += v`, Python changes the view `x[key]`, and then assigns it.
    if isinstance(value, Tensor) and value._taken and value._memory.updates:
        if value._taken[0] is key and value._taken[1] is x:
            return
    views.update(x, x if x._is_scalar else x.at[key].set(value))


def _array_ufunc(_: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if any(map(outranks, (*inputs, *kwargs.get("out", ())))):
        return NotImplemented
    return call_ufunc(ufunc, method, inputs, kwargs)


def _array_function(_: Tensor, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if any(issubclass(kind, StandIn) and kind._has_own_operators for kind in types):
        return NotImplemented
    return call(numpy_name(function), args, kwargs)


METHODS: dict[str, Any] = {
    **{f"__{symbol}__": _arithmetic(symbol, name) for symbol, name in (_BINARY | _OTHERS).items()},
    **{f"__r{symbol}__": _arithmetic(symbol, name, True) for symbol, name in _BINARY.items()},
    **{f"__i{symbol}__": _in_place(name) for symbol, name in _BINARY.items()},
    **{name: _numpy_method(name) for name in _NUMPY_METHODS},
    "__gt__": _arithmetic("lt", "less", True),
    "__ge__": _arithmetic("le", "less_equal", True),
    "__getitem__": _get_item,
    "__setitem__": _set_item,
    "__array_ufunc__": _array_ufunc,
    "__array_function__": _array_function,
    "at": property(_at),
    "astype": _astype,
    "flat": property(Flat),
    "view": _view,
    "reshape": _reshape,
    "transpose": _transpose,
    "sort": _sort,
    "partition": _partition,
}

for _name, _method in METHODS.items():
    setattr(Tensor, _name, _method)
sizes.Size.as_tensor = size_as_tensor
