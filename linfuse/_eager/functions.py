"""Operators as functions of arrays: compiled and run at once, or traced when inside `jit`."""

import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from mlir import ir

from linfuse._compiling import reasons
from linfuse._compiling.cache import Cache
from linfuse._jit import written_to
from linfuse._support.trees import static_key
from linfuse._tracing.outside.kinds import subjects_in
from linfuse._tracing.tracer import current_tracer
from linfuse.dialect import ops
from linfuse.dialect.core.arguments import is_sequence, several
from linfuse.dialect.core.conversion import holds_traced
from linfuse.dialect.core.registry import Kind, Parameter
from linfuse.dialect.core.sizes import is_whole_number
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ops.searching import searchsorted
from linfuse.dialect.support import scope
from linfuse.runtime.dispatch.patterns import Pattern
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.exactness import RoundingError

from .column_calls import SEARCHES, as_ranks, one_hot_indices, require_one_order
from .copying import WITH_COPY, heeding_copy
from .large import TAKE_DASK, large_call

MAX_STATIC_SIZE = 16
"""An eager call is compiled for counts and sizes up to this, as they pick the algorithm. Larger
ones are symbolic, so that `reshape(x, (n, 3))` does not compile again for each n."""

_SYMBOLIC = range(MAX_STATIC_SIZE + 1, 1 << 62)


def _is_symbolic(size: Any) -> bool:
    return is_whole_number(size) and int(size) in _SYMBOLIC


def _carrier(size: int) -> Array:
    """An empty array carries a size to the compiled code."""
    return np.empty((size, 0), np.int8)


def _sizes_key(value: Any) -> Hashable:
    return is_sequence(value), *[None if _is_symbolic(n) else static_key(n) for n in several(value)]


class _Call:
    """One call's arguments, split into arrays to trace and a key of all that picks the code.

    The first `count` of `given` were passed by position, and the others by name.
    """

    def __init__(
        self, operator: Callable[..., Any], given: list[tuple[Parameter, Any]], count: int
    ) -> None:
        self._operator, self._given, self._count = operator, given, count
        self.leaves: list[Any] = []
        self.subjects: list[Any] = []
        self.static_arrays: list[tuple[str, Any]] = []  # An operator updates no argument.
        self.arguments: dict[Any, Any] = {}
        key: list[Any] = []
        for parameter, value in given:
            key.append(parameter.name)
            if parameter.is_array(value):
                self.leaves.append(value)
            elif parameter.kind is Kind.ARRAYS:
                self.leaves += parameter.arrays_in(value).values()
                key.append(len(value))
            elif parameter.kind is Kind.STATIC:
                key.append(static_key(value))
                self.subjects += subjects_in(value)
            else:
                key.append(_sizes_key(value))
                self.leaves += [_carrier(size) for size in several(value) if _is_symbolic(size)]
        self.key: Hashable = tuple(key)
        try:
            hash(self.key)
        except TypeError:
            self.key = object()  # No valid argument is unhashable, and the operator will say why.

    def names(self) -> list[str]:
        names: list[str] = []
        for parameter, value in self._given:
            if parameter.is_array(value):
                names.append(parameter.name)
            elif parameter.kind is Kind.ARRAYS:
                names += parameter.arrays_in(value)
            elif parameter.kind is not Kind.STATIC:
                names += [parameter.name for size in several(value) if _is_symbolic(size)]
        return names

    def advice(self) -> str:
        return ""

    def apply(self, tensors: list[Tensor]) -> Any:
        remaining, args, kwargs = iter(tensors), list[Any](), {}
        for number, (parameter, value) in enumerate(self._given):
            if parameter.is_array(value):
                value = next(remaining)
            elif parameter.kind is Kind.ARRAYS:
                value = [next(remaining) for _ in value]
            elif parameter.kind is not Kind.STATIC and any(map(_is_symbolic, several(value))):
                sizes = [next(remaining).shape[0] if _is_symbolic(n) else n for n in several(value)]
                value = sizes if is_sequence(value) else sizes[0]
            elif not is_built_in(self._operator) and (tracer := current_tracer()):
                value = tracer.watcher.given(value, parameter.name)
            if number >= self._count:
                kwargs[parameter.name] = value
            else:
                args += value if parameter.is_variadic else [value]
        return self._operator(*args, **kwargs)


class _Description:
    """Describes a call to the dispatcher, and to the user who asks why it compiled again.

    `args` and `kwargs` are as the user passed them, `out` included.
    """

    def __init__(
        self,
        call: _Call,
        declared: dict[str, Parameter],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self._call, self._declared, self._args, self._kwargs = call, declared, args, kwargs

    def facts(self) -> tuple[dict[str, reasons.Fact], list[str]]:
        given = {parameter.name: _fact(parameter, value) for parameter, value in self._call._given}
        return given, self._call.names()

    def describe(self, pattern: Pattern) -> None:
        def keyword(key: str, value: Any) -> None:
            if key == "out":
                pattern.tree(value, pattern.output)
            else:
                _describe(pattern, self._declared[key], value)

        pattern.sequence(self._args)
        for parameter, value in self._call._given[: self._call._count]:
            if parameter.is_variadic:
                for item in value:
                    pattern.argument(item)
            else:
                _describe(pattern, parameter, value)
        pattern.mapping(self._kwargs, keyword)


def _fact(parameter: Parameter, value: Any) -> reasons.Fact:
    if parameter.is_array(value):
        return reasons.container(None)
    if parameter.kind is Kind.ARRAYS:
        return reasons.Fact(len(value), f"{len(value)} arrays")
    fact = reasons.static(value)
    if parameter.kind is Kind.STATIC or not any(map(_is_symbolic, several(value))):
        return fact
    return reasons.Fact(_sizes_key(value), fact.text, carries_sizes=True)


def _describe(pattern: Pattern, parameter: Parameter, value: Any) -> None:
    if parameter.is_array(value):
        pattern.argument(value)
    elif parameter.kind is Kind.ARRAYS:
        for item in pattern.sequence(value):
            pattern.argument(item)
    elif parameter.kind is Kind.STATIC:
        pattern.static(value)
    else:
        for size in pattern.sequence(value) if is_sequence(value) else [value]:
            if _is_symbolic(size):
                pattern.size(size, _SYMBOLIC)
            else:
                pattern.static(size)


def _holds_ir(value: Any) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(first, ir.Value)


@functools.cache
def eager(operator: Any) -> Callable[..., Any]:
    """The public function for an operator."""
    name, signature, declared = operator.__name__, inspect.signature(operator), operator.parameters
    cache, always_traces = Cache(name, None), operator.always_traces
    positional = [
        declared[key] for key, p in signature.parameters.items() if p.kind <= p.VAR_POSITIONAL
    ]
    is_variadic = bool(positional) and positional[-1].is_variadic

    dispatcher, takes_dask = cache.dispatcher, name in TAKE_DASK and is_built_in(operator)

    takes_codes = name == "one_hot" and is_built_in(operator)

    @functools.wraps(operator, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        result = dispatcher.call(args, kwargs)
        return serve(args, kwargs) if result is NotImplemented else result

    def serve(passed: tuple[Any, ...], named: dict[str, Any]) -> Any:
        args, kwargs = passed, dict(named)
        out = kwargs.pop("out", None)
        require_one_order(name, [*args, *kwargs.values()])
        if takes_codes and args:
            args = (one_hot_indices(args[0]), *args[1:])
        elif takes_codes and "indices" in kwargs:
            kwargs["indices"] = one_hot_indices(kwargs["indices"])
        if scope.current() is not None and (
            always_traces or holds_traced([*args, *kwargs.values()])
        ):
            return written_to(out, operator(*args, **kwargs))
        if kwargs or len(args) > len(positional):
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{name}(): {error}") from None
        if args and type(args[0]) is not np.ndarray and _holds_ir(args[0]):
            return operator(*args, **kwargs)
        if takes_dask and (large := large_call(function, args, kwargs, out)) is not NotImplemented:
            return large
        if is_variadic and len(args) >= len(positional):
            args = (*args[: len(positional) - 1], args[len(positional) - 1 :])
        given = [
            *zip(positional, args, strict=False),
            *((declared[key], value) for key, value in kwargs.items()),
        ]
        call = _Call(operator, given, len(args))
        try:
            return cache.run(call, out, _Description(call, declared, passed, named))
        except RoundingError:
            if name not in SEARCHES or not is_built_in(operator):
                raise
        bound = signature.bind(*args, **kwargs).arguments
        ranks = as_ranks(name, bound, eager(searchsorted))
        ranked = [(declared[key], value) for key, value in (bound | ranks).items()]
        return cache.run(_Call(operator, ranked, 0), out)

    if name in WITH_COPY and is_built_in(operator):
        function = heeding_copy(function, signature)
    plain = [
        parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()
    ]
    out = inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None)
    vars(function).update(__signature__=inspect.Signature([*plain, out]), _is_operator=True)
    vars(function).update(_is_added=not is_built_in(operator))
    if is_built_in(operator):
        function.__module__ = "linfuse"
    return function


def is_built_in(operator: Callable[..., Any]) -> bool:
    return str(operator.__module__).startswith(f"{ops.__name__}.")  # Under `exec`, it may be None.
