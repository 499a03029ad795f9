"""`np.matrix`, whose `*` is a product, and which keeps two axes."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.tensor import Tensor

from .base import Labelled, as_numpy, plain

_REDUCTIONS = "all amax amin any max mean min prod std sum var".split()
_KEEP_THE_TYPE = "astype clip copy dot round transpose".split()
_GIVE_ARRAYS = (
    "array_equal allclose count_nonzero digitize ndim searchsorted shape size where".split()
)


class Matrix(Labelled):
    def _like(self, result: Any) -> Any:
        if not isinstance(result, Tensor) or not result.ndim:
            return result
        if result.ndim > 2:
            self._refuse("a result with three axes")
        return Matrix(result if result.ndim == 2 else result[None], self._kind)

    def _elementwise(self, name: str, function: Callable[..., Any], operands: list[Any]) -> Any:
        if name == "pow":
            self._refuse("`**`, the power of a matrix,")
        if any(isinstance(x, Labelled) and not isinstance(x, Matrix) for x in operands):
            self._refuse("arithmetic with a Series or a frame")
        tensors = [as_tensor(x, "an operand") for x in operands]
        if name == "mul" and all(x.ndim for x in tensors):
            left, right = tensors
            return self._like(left @ (right[None] if right.ndim == 1 else right))
        return self._like(function(*tensors))

    def _in_place(self, name: str, other: Any) -> Any:
        if name in ("mul", "pow"):
            self._tensor[...] = getattr(operator, name)(self, other)
        else:
            getattr(operator, f"i{name}")(self._tensor, as_tensor(other, "an operand"))
        return self

    def _attribute(self, name: str) -> Any:
        if name in ("A", "A1", "T"):
            x = self._tensor
            return x[...] if name == "A" else x.ravel() if name == "A1" else self._like(x.T)
        if name in _REDUCTIONS:
            return lambda *args, **kwargs: self._function(name, (self, *args), kwargs)
        if name not in _KEEP_THE_TYPE:
            self._refuse(f"the attribute {name!r}")
        return lambda *args, **kwargs: self._like(
            getattr(self._tensor, name)(*plain(args), **kwargs)
        )

    def _function(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name in _REDUCTIONS:
            has_axis = (args[1] if len(args) > 1 else kwargs.get("axis")) is not None
            return self._like(as_numpy(name, args, kwargs | {"keepdims": has_axis}))
        if name in _KEEP_THE_TYPE and name != "copy":
            return self._like(as_numpy(name, args, kwargs))
        if name not in _GIVE_ARRAYS:
            self._refuse(f"numpy.{name}")
        return as_numpy(name, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        part = self._tensor[plain(key)]
        is_column = isinstance(key, tuple) and len(key) == 2 and not isinstance(key[1], slice)
        is_column = is_column and part.ndim == 1 and not as_tensor(key[1], "a subscript").ndim
        return self._like(part[:, None] if is_column else part)

    def __iter__(self) -> Iterator[Any]:
        return map(self._like, self._tensor)

    def __setitem__(self, key: Any, value: Any) -> None:
        values, part = as_tensor(value, "values"), self._tensor[plain(key)]
        self._tensor[plain(key)] = values.reshape(-1) if part.ndim == 1 < values.ndim else values
