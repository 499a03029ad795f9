"""`@method`: registers a function of traced tensors as a method of NetBuilder."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.tensor import Tensor

METHODS: dict[str, Callable[..., Any]] = {}
"""CINN's operators by name. Each takes traced tensors where the method takes Variables."""

_Definition = TypeVar("_Definition", bound=Callable[..., Any])


def _converted(value: Any, parameter: inspect.Parameter) -> Any:
    name = parameter.name
    if parameter.annotation is Tensor:
        return as_tensor(value, name)
    if parameter.annotation != Sequence[Tensor]:
        return value
    if not isinstance(value, list | tuple):
        raise TypeError(f"{name} must be a list of Variables, got {value!r:.60}")
    if not value:
        raise ValueError(f"{name} must hold at least one Variable, got none")
    return [as_tensor(item, f"{name}[{k}]") for k, item in enumerate(value)]


def register(name: str, define: Callable[..., Any], doc: str | None) -> None:
    """Parameters annotated `Tensor` or `Sequence[Tensor]` also take arrays and numbers."""
    signature = inspect.signature(define)

    @functools.wraps(define)
    def apply(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        return define(**{key: _converted(given[key], signature.parameters[key]) for key in given})

    apply.__doc__ = doc
    METHODS[name] = apply


def method(define: _Definition) -> _Definition:
    """A trailing underscore, which keeps a builtin visible, is no part of the method's name."""
    register(define.__name__.removesuffix("_"), define, define.__doc__)
    return define
