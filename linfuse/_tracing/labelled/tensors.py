"""PyTorch's tensors, many of whose methods have NumPy's names and other meanings."""

import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.tensor import Tensor

from .base import Labelled, as_numpy, plain

_AS_IN_NUMPY = "all any argmax argmin clip cumprod cumsum mean prod reshape sum swapaxes".split()
_WITHOUT_ARGUMENTS = ("flatten", "max", "min", "ravel", "round", "squeeze")


class TorchTensor(Labelled):
    _describing = ("itemsize", "nbytes", "ndim", "shape")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """PyTorch's C code would believe another answer, and crash."""
        return TorchTensor

    def _like(self, result: Any) -> Any:
        return TorchTensor(result, self._kind) if isinstance(result, Tensor) else result

    def _elementwise(self, name: str, function: Callable[..., Any], operands: list[Any]) -> Any:
        return self._like(function(*(as_tensor(x, "an operand") for x in operands)))

    def _in_place(self, name: str, other: Any) -> Any:
        result = getattr(operator, f"__i{name}__")(self._tensor, as_tensor(other, "an operand"))
        return self if result is self._tensor else self._like(result)

    def _attribute(self, name: str) -> Any:
        if name in ("T", "mT"):
            return self._like(getattr(self._tensor, name))
        if name == "dtype":
            return getattr(sys.modules["torch"], self._tensor.dtype.name)
        if name == "size":
            return lambda dim=None: self.shape if dim is None else self.shape[dim]
        if name == "numpy":
            return lambda: self._tensor
        if name not in (*_AS_IN_NUMPY, *_WITHOUT_ARGUMENTS):
            self._refuse(f"the attribute {name!r}")

        def method(*args: Any, **kwargs: Any) -> Any:
            if name in _WITHOUT_ARGUMENTS and (args or kwargs):
                self._refuse(f"{name} with arguments")
            return self._like(getattr(self._tensor, name)(*plain(args), **plain(kwargs)))

        return method

    def _function(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return args[0](*plain(args[1:])) if callable(args[0]) else as_numpy(name, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self._like(self._tensor[plain(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        self._tensor[plain(key)] = plain(value)

    def __iter__(self) -> Iterator[Any]:
        return map(self._like, self._tensor)
