"""Operators as functions of arrays: compiled and run at once, or traced when inside `jit`."""

import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from mlir import ir

from ._cache import Cache
from ._jit import refuse_out
from ._trees import static_key
from .dialect import scope
from .dialect.arguments import several
from .dialect.conversion import holds_traced
from .dialect.registry import Kind, Parameter, parameters
from .dialect.tensor import OPERATORS, Tensor

MAX_STATIC_SIZE = 16
"""An eager call is compiled for counts and sizes up to this, as they pick the algorithm. Larger
ones are symbolic, so that `reshape(x, (n, 3))` does not compile again for each n."""


def _is_symbolic(size: Any) -> bool:
    return isinstance(size, int | np.integer) and MAX_STATIC_SIZE < int(size) < 1 << 62


class _Call:
    def __init__(self, operator: Callable[..., Any], given: list[tuple[Parameter, Any]]) -> None:
        self._operator, self._given = operator, given
        self.leaves: list[Any] = []
        key: list[Any] = []
        for parameter, value in given:
            key.append(parameter.name)
            if parameter.is_array(value):
                self.leaves.append(value)
            elif parameter.kind is Kind.STATIC:
                key.append(static_key(value))
            else:
                sizes = several(value)
                key.append(
                    tuple([None if _is_symbolic(size) else static_key(size) for size in sizes])
                )
                # An empty array carries a size to the compiled code.
                self.leaves += [
                    np.empty((size, 0), np.int8) for size in sizes if _is_symbolic(size)
                ]
        self.key: Hashable = tuple(key)
        try:
            hash(self.key)
        except TypeError:
            self.key = object()  # No valid argument is unhashable, and the operator will say why.

    def names(self) -> list[str]:
        return [
            parameter.name
            for parameter, value in self._given
            for leaf in ([value] if parameter.is_array(value) else self._symbolic(parameter, value))
        ]

    @staticmethod
    def _symbolic(parameter: Parameter, value: Any) -> list[Any]:
        return [] if parameter.kind is Kind.STATIC else list(filter(_is_symbolic, several(value)))

    def apply(self, tensors: list[Tensor]) -> Any:
        remaining, arguments = iter(tensors), {}
        for parameter, value in self._given:
            if parameter.is_array(value):
                value = next(remaining)
            elif self._symbolic(parameter, value):
                sizes = [
                    next(remaining).shape[0] if _is_symbolic(size) else size
                    for size in several(value)
                ]
                value = sizes if parameter.kind is Kind.SIZES else sizes[0]
            arguments[parameter.name] = value
        return self._operator(**arguments)


@functools.cache
def eager(name: str) -> Callable[..., Any]:
    """The public function for an operator."""
    operator, cache = OPERATORS[name], Cache(name, None)
    signature, declared = inspect.signature(operator), parameters(operator)
    positional = [
        declared[p.name] for p in signature.parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD
    ]

    @functools.wraps(operator, updated=())
    def function(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        if scope.current() is not None and holds_traced([*args, *kwargs.values()]):
            refuse_out(out)
            return operator(*args, **kwargs)
        if kwargs or len(args) > len(positional):
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{name}(): {error}") from None
        if args and isinstance(args[0], ir.Value):
            return operator(*args, **kwargs)
        given = [
            *zip(positional, args, strict=False),
            *((declared[key], value) for key, value in kwargs.items()),
        ]
        return cache.run(_Call(operator, given), out)

    plain = [
        parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()
    ]
    out = inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None)
    vars(function).update(__signature__=inspect.Signature([*plain, out]), _is_operator=True)
    function.__module__ = "linfuse"
    return function
