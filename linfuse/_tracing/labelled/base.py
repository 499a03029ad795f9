"""What the stand-ins for Series, frames and other libraries' arrays have in common."""

from __future__ import annotations

import operator
import sys
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from linfuse._support.operands import mapped
from linfuse.dialect.core.stand_ins import BINARY, DESCRIBING, StandIn, lifted
from linfuse.dialect.core.tensor import NoAttributeError, Tensor, numpy_name
from linfuse.dialect.numpy_api import calls
from linfuse.dialect.support import callers, scope


def plain(value: Any) -> Any:
    """With tensors in place of these stand-ins."""
    return mapped(lambda x: x._tensor if isinstance(x, Labelled) else x, value)


class Labelled(StandIn):
    _has_own_operators = True
    _describing: tuple[str, ...] = DESCRIBING
    _tensor: Tensor
    _kind: type

    def __init__(self, tensor: Tensor, kind: type) -> None:
        vars(self).update(_tensor=tensor, _kind=kind)

    def _as_tensor(self, *, is_shared: bool = False) -> Tensor:
        return self._tensor

    def _as_static(self) -> Any:
        return self._tensor

    def _python_type(self) -> type:
        return self._kind

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `match` goes by."""
        return self._kind if callers.is_users(sys._getframe(1)) else type(self)

    def _refuse(self, what: str) -> NoReturn:
        name = f"{self._kind.__module__.partition('.')[0]}.{self._kind.__name__}"
        message = (
            f"{what} is not supported on a traced {name}, where it may mean something else than on "
            f"an array; do it outside the jitted function, or use np.asarray on it first"
        )
        scope.refuse(NoAttributeError(message))

    @abstractmethod
    def _elementwise(self, name: str, function: Callable[..., Any], operands: list[Any]) -> Any:
        """`name` is that of Python's operator, without underscores, or of NumPy's ufunc."""

    @abstractmethod
    def _in_place(self, name: str, other: Any) -> Any: ...

    @abstractmethod
    def _attribute(self, name: str) -> Any: ...

    @abstractmethod
    def _function(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """One of NumPy's, of which this is some argument."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__array_namespace__":
            raise AttributeError(name)
        if self._has(name) and name not in self._describing:
            return self._attribute(name)
        if name not in (*vars(self._tensor), *dir(Tensor)):
            raise NoAttributeError(f"{self._kind.__name__!r} object has no attribute {name!r}")
        return getattr(self._tensor, name)

    def _has(self, name: str) -> bool:
        """Whether what it stands for has that attribute."""
        return hasattr(self._kind, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._refuse(f"setting the attribute {name!r}")

    def __len__(self) -> int:
        return len(self._tensor)

    def __bool__(self) -> bool:
        return bool(self._tensor)

    def __contains__(self, value: Any) -> bool:
        self._refuse("`in`")

    def __repr__(self) -> str:
        return f"<traced {self._kind.__name__} of {self._tensor!r}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._tensor.__array__(dtype, copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        def function(*operands: Any) -> Any:
            return getattr(ufunc, method)(*operands, **plain(kwargs))

        if any(
            isinstance(x, Labelled) for x in kwargs.get("out", args[:1] if method == "at" else ())
        ):
            self._refuse(f"writing with numpy.{ufunc.__name__}")
        if "out" in kwargs or method == "at":
            return function(*plain(args))
        if method != "__call__":
            return self._function(f"{ufunc.__name__}.{method}", (function, *args), {})
        return self._elementwise(ufunc.__name__, function, list(map(lifted, args)))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._function(numpy_name(function), args, kwargs)


def as_numpy(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """NumPy's function of that name, on plain arrays."""
    return calls.call(name, *plain((args, kwargs)))


def _operator(name: str, is_reflected: bool = False) -> Any:
    def method(*operands: Any) -> Any:
        ordered = list(map(lifted, operands[::-1] if is_reflected else operands))
        return operands[0]._elementwise(name, getattr(operator, f"__{name}__"), ordered)

    return method


for _name in (*BINARY, *"lt le gt ge eq ne neg pos abs invert".split()):
    setattr(Labelled, f"__{_name}__", _operator(_name))
for _name in BINARY:
    setattr(Labelled, f"__r{_name}__", _operator(_name, is_reflected=True))
    setattr(Labelled, f"__i{_name}__", lambda self, x, name=_name: self._in_place(name, x))
