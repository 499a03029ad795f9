"""Tables and columns of libraries without arithmetic that jit follows, such as Arrow's."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.tensor import Tensor

from .base import Labelled, as_numpy, plain


class Schema(NamedTuple):
    names: tuple[Hashable, ...] | None
    is_categorical: bool


class Foreign(Labelled):
    """It computes as a plain array, and keeps what linfuse's operators would see of it."""

    _schema: Schema

    def __init__(self, tensor: Tensor, kind: type, schema: Schema) -> None:
        super().__init__(tensor, kind)
        vars(self).update(_schema=schema)

    def _elementwise(self, name: str, function: Callable[..., Any], operands: list[Any]) -> Any:
        return function(*(as_tensor(x, "an operand") for x in operands))

    def _in_place(self, name: str, other: Any) -> Any:
        return NotImplemented

    def _attribute(self, name: str) -> Any:
        self._refuse(f"the attribute {name!r}")

    def _function(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return args[0](*plain(args[1:])) if callable(args[0]) else as_numpy(name, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        self._refuse("a subscript")

    def __iter__(self) -> Iterator[Any]:
        self._refuse("iteration")


class NamedRows(Foreign):
    """Boundaries, which are an array but for their names."""

    def _has(self, name: str) -> bool:
        return name == "names" or hasattr(np.ndarray, name)

    def _attribute(self, name: str) -> Any:
        return self._schema.names if name == "names" else getattr(self._tensor, name)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return self._tensor[plain(key)]
        self._refuse("a name as a subscript")

    def __iter__(self) -> Iterator[Any]:
        return iter(self._tensor)
