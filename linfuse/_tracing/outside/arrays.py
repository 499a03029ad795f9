"""The stand-in for a NumPy array in the user's code: one from outside, or made of plain numbers.

It is a tensor to traced values, and an array to Python. `deferring.py` decides which of the two
does each piece of work.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from linfuse.dialect.core.stand_ins import BINARY, DESCRIBING, StandIn, outranks
from linfuse.dialect.core.tensor import MAX_ROWS, NoAttributeError, Tensor, numpy_name
from linfuse.dialect.numpy_api import calls
from linfuse.dialect.support import callers, scope

from .values import Values


class KnownArray(StandIn):
    def __init__(self, values: Values) -> None:
        vars(self)["_values"] = values

    _values: Values

    def _as_tensor(self, *, is_shared: bool = False) -> Tensor:
        return self._values.tensor(is_shared)

    def _as_static(self) -> Any:
        return self._values.array() if self._values.is_known else self._as_tensor()

    def _python_type(self) -> type:
        return self._values.python_type()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `match` goes by."""
        return self._python_type() if callers.is_users(sys._getframe(1)) else KnownArray

    def _apply(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """`function` takes an array or a tensor first."""

        def traced(first: KnownArray, /, *args: Any, **kwargs: Any) -> Any:
            return function(first._as_tensor(is_shared=True), *args, **kwargs)

        return self._values.watcher.operate(function, traced, (self, *args), kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in DESCRIBING:
            return getattr(self._values.described(), name)
        if name.startswith("__array_") and name != "__array_namespace__":
            raise AttributeError(name)
        if name == "flat":
            return _Flat(self)
        if name in ("at", "__array_namespace__"):
            return getattr(self._as_tensor(), name)
        if not callable(getattr(self._python_type(), name)):
            return self._apply(getattr, name)
        return lambda *args, **kwargs: self._apply(_call_method, name, *args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "flat":
            self.flat[:] = value
        elif self._values.is_untouched:
            self._values.watcher.operate(setattr, setattr, (self, name, value), {})
        else:
            raise NoAttributeError(
                f"the attribute {name!r} of this array cannot be set inside jit; "
                "make a new array, as by x = x.reshape(shape)"
            )

    def __len__(self) -> int:
        return len(self._values.described())

    def __iter__(self) -> Iterator[Any]:
        if not self._values.is_known:
            return iter(self._as_tensor())
        if len(self) > MAX_ROWS:  # Each row would be code of its own.
            self._values.array()
        return (self._apply(operator.getitem, row) for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        own, watcher = self._as_static(), self._values.watcher
        if (array := np.array(own, dtype, copy=copy)) is own and watcher.is_open:
            return watcher.loans.lend(array, self._values.owner.next_update())
        return array

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if any(map(outranks, (*args, *kwargs.get("out", ())))):
            return NotImplemented
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self._values.watcher.run(function, ufunc.__name__, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(issubclass(kind, StandIn) and kind._has_own_operators for kind in types):
            return NotImplemented

        def traced(*args: Any, **kwargs: Any) -> Any:
            return calls.call(numpy_name(function), args, kwargs)

        return self._values.watcher.operate(function, traced, args, kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._as_static().__reduce_ex__(protocol)


def _call_method(x: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(x, Tensor) and not hasattr(Tensor, name):
        scope.refuse(TypeError(f"the method {name} is not supported on a traced array"))
    return getattr(x, name)(*args, **kwargs)


class _Flat:
    def __init__(self, x: KnownArray) -> None:
        self._x = x

    def __len__(self) -> int:
        return int(self._x.size)

    def __iter__(self) -> Iterator[Any]:
        elements: KnownArray = self._x.flatten()
        return iter(elements)

    def __getitem__(self, key: Any) -> Any:
        return self._x._apply(lambda x, key: x.flat[key], key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._x._apply(lambda x, key, value: x.flat.__setitem__(key, value), key, value)


def _on_either(function: Callable[..., Any]) -> Any:
    return lambda self, *args: self._apply(function, *args)


def _arithmetic(function: Callable[[Any, Any], Any], is_reflected: bool) -> Any:
    def ordered(x: Any, other: Any) -> Any:
        return function(other, x) if is_reflected else function(x, other)

    def traced(x: KnownArray, other: Any) -> Any:
        return ordered(x._as_tensor(), other)

    def method(self: KnownArray, other: Any) -> Any:
        if outranks(other):
            return NotImplemented
        return self._values.watcher.operate(ordered, traced, (self, other), {})

    return method


def _on_the_values(function: Callable[..., Any]) -> Any:
    return lambda self, *args: function(self._as_static(), *args)


for _name in (*BINARY, "divmod"):
    _function = divmod if _name == "divmod" else getattr(operator, f"__{_name}__")
    setattr(KnownArray, f"__{_name}__", _arithmetic(_function, False))
    setattr(KnownArray, f"__r{_name}__", _arithmetic(_function, True))
for _name in "lt le gt ge eq ne".split():
    setattr(KnownArray, f"__{_name}__", _arithmetic(getattr(operator, _name), False))
for _name in (*(f"i{name}" for name in BINARY), *"neg pos abs invert getitem setitem".split()):
    setattr(KnownArray, f"__{_name}__", _on_either(getattr(operator, f"__{_name}__")))
for _function in (bool, int, float, complex, hash, round, format, repr, str):
    setattr(KnownArray, f"__{_function.__name__}__", _on_the_values(_function))
for _name in ("index", "contains"):
    setattr(KnownArray, f"__{_name}__", _on_the_values(getattr(operator, _name)))
