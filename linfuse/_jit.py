"""`jit`: compiles a Python function of arrays."""

import enum
import functools
import inspect
import itertools
import os
import types
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload
from typing import overload as overload_hidden_from_jedi

import numpy as np

from ._compiling import reasons
from ._compiling.cache import NOT_AN_ARRAY, Cache, CacheInfo
from ._compiling.lowering import Lowered, pipeline_for
from ._compiling.profiles import Profile
from ._support.numbers import require_few, require_none_of
from ._support.operands import leaves as parts
from ._support.pickling import named_in, renamed
from ._support.trees import are_packed, flatten, leaf_names, leaves_like, static_key, unflatten
from ._tracing.editing import Containers
from ._tracing.labelled import labelled, labels_of
from ._tracing.outside.identities import NANS
from ._tracing.outside.kinds import subjects_in
from ._tracing.tracer import current_tracer, follow
from ._types import Parameters, Result, TakesOut
from .dialect.core.conversion import as_tensor
from .dialect.core.tensor import Tensor
from .dialect.numpy_api.ufuncs import written
from .dialect.support import scope
from .dialect.support.lazy import cached_property
from .passes.composing import Pipeline
from .runtime.dispatch.patterns import Pattern

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)

_tracing_for: ContextVar[Pipeline | None] = ContextVar("tracing_for", default=None)
"""The pipeline of the jitted function that is being traced, if it was given one."""

Others = ParamSpec("Others")
"""The parameters of a method after `self`."""
Function = TypeVar("Function", bound=Callable[..., Any])


class _Call:
    """One call's arguments, split into arrays to trace and static values.

    `out_key` is "out" if that keyword names the arrays to write into, and None if the function has
    a parameter of that name itself.
    """

    def __init__(
        self,
        jitted: "Jitted[..., Any]",
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        out_key: str | None = None,
    ) -> None:
        self._jitted, self._args, self._kwargs, self._out_key = jitted, args, kwargs, out_key
        self.arguments: dict[Any, Any] = dict(enumerate(args))
        self.arguments.update(kwargs)
        self.out = self.arguments.pop(out_key, None)
        self._static, self._has_self = jitted._static_in(args), jitted._is_self(args)
        self.leaves: list[Any] = []
        self.subjects: list[Any] = []
        self.static_arrays: list[tuple[str, Any]] = []
        self._parts: list[tuple[Any, Any]] = []
        for place, value in self.arguments.items():
            if place == 0 and self._has_self:
                self._parts.append((place, _Identity(value)))
            elif place in self._static:
                name = jitted._name_of(place)
                self._parts.append((place, _hashable(value, name)))
                self.static_arrays += [(name, x) for x in parts(value) if isinstance(x, np.ndarray)]
                self.subjects += subjects_in(value)
            else:
                self._parts.append((place, flatten(value, self.leaves, is_argument=True)))
        self._labels = labels_of(self.leaves)
        self.key: Hashable = (*self._parts, self._labels)

    def names(self) -> list[str]:
        traced = ((place, part) for place, part in self._parts if place not in self._static)
        return [
            name
            for place, structure in traced
            for name in leaf_names(structure, self._jitted._name_of(place))
        ]

    def advice(self) -> str:
        return NOT_AN_ARRAY

    def facts(self) -> tuple[dict[str, reasons.Fact], list[str]]:
        given = {
            self._jitted._name_of(place): reasons.static(self.arguments[place])
            if place in self._static
            else reasons.container(part)
            for place, part in self._parts
        }
        return given, self.names()

    def describe(self, pattern: Pattern) -> None:
        def argument(place: int | str, value: Any) -> None:
            if place == self._out_key:
                pattern.tree(value, pattern.output)
            elif place == 0 and self._has_self:
                pattern.same(value)
            elif place in self._static:
                pattern.static(value)
            else:
                pattern.tree(value, leaf)

        def leaf(value: Any) -> None:
            (pattern.static if isinstance(value, bool | enum.Enum) else pattern.argument)(value)

        pattern.sequence(self._args)
        for position, value in enumerate(self._args):
            argument(position, value)
        pattern.mapping(self._kwargs, argument)

    def apply(self, tensors: list[Tensor]) -> Any:
        require_few(self.leaves, iter(self.names()))
        remaining, static = map(labelled, tensors, self._labels), self._static
        given = {
            place: unflatten(part, remaining) for place, part in self._parts if place not in static
        }
        tracer = current_tracer()
        assert tracer is not None
        tracer.containers = Containers(given)
        tracer.watcher.is_users.add(self._jitted._function)
        for kind in sorted(tracer.containers.kinds(), key=lambda kind: kind.__qualname__):
            tracer.watcher.watch_methods(kind)
        for place in filter(static.__contains__, self.arguments):
            given[place] = tracer.watcher.given(self.arguments[place], self._jitted._name_of(place))
        args = [given[position] for position in range(len(self._args))]
        kwargs = {key: given[key] for key in self.arguments if isinstance(key, str)}
        lists = [given[k] for k in static & given.keys() if type(given[k]) is list]
        before = static_key(lists)
        outer = _tracing_for.get()
        try:
            _tracing_for.set(self._jitted._pipeline)
            result = follow(self._jitted._function, *args, **kwargs)
        finally:
            _tracing_for.set(outer)
        if static_key(lists) != before:
            tracer.watcher.trace_each_call("the function changes a static argument")
        packed = [x for place, part in self._parts if place not in static for x in are_packed(part)]
        names = self.names()
        for tensor, name in itertools.compress(zip(tensors, names, strict=True), packed):
            require_none_of(tracer.watcher.identities.sought(names), tensor, name)
        return result


class _Identity:
    def __init__(self, value: Any) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self._value is other._value

    def __hash__(self) -> int:
        return id(self._value)


def _hashable(value: Any, name: str) -> Hashable:
    key = static_key(value)
    try:
        hash(key)
    except TypeError:
        raise TypeError(
            f"{name} is in static_argnames, so it must be hashable, got {type(value).__name__}; "
            "bind any other object with functools.partial before jit, or close over it"
        ) from None
    return key


class Jitted(TakesOut[Parameters, Result]):
    """What `jit` returns. Call it like the function, with `out=` to write into given arrays."""

    _joins_traces = True
    __wrapped__: Callable[Parameters, Result]

    def __init__(
        self,
        function: Callable[..., Any],
        target: str | None,
        static_argnames: Sequence[str],
        pipeline: Pipeline | None = None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._options = function, (target, static_argnames)
        self._name = getattr(function, "__name__", type(function).__name__)
        self._pipeline = pipeline if pipeline and pipeline._changes() else None
        self._cache = Cache(self._name, target, NANS, self._pipeline)
        self._dispatcher = self._cache.dispatcher
        try:
            parameters = dict(inspect.signature(function).parameters)
        except ValueError:
            parameters = {}
        self._positional = [
            name for name, parameter in parameters.items() if parameter.kind in _POSITIONAL
        ]
        has_own_out = "out" in parameters and not hasattr(function, "_is_operator")
        self._out_key = None if has_own_out else "out"
        takes_any = any(
            parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()
        )
        for name in static_argnames:
            if name not in parameters and not takes_any:
                raise ValueError(
                    f"static_argnames must name parameters among {list(parameters)}, got {name!r}"
                )
        self._static: set[int | str] = {
            *static_argnames,
            *(k for k, name in enumerate(self._positional) if name in static_argnames),
        }

    def _name_of(self, place: int | str) -> str:
        if isinstance(place, str):
            return place
        return self._positional[place] if place < len(self._positional) else f"argument {place}"

    def _is_self(self, args: tuple[Any, ...]) -> bool:
        """Whether the first argument is a method's object, which is watched and not traced."""
        if not args or self._positional[:1] not in (["self"], ["cls"]):
            return False
        if 0 in self._static:
            return type(args[0]).__hash__ is None and not isinstance(args[0], list | np.ndarray)
        is_array = hasattr(type(args[0]), "__array__") or hasattr(type(args[0]), "__dlpack__")
        return not is_array and not isinstance(args[0], tuple | list | dict | int | float | None)

    def _static_in(self, args: tuple[Any, ...]) -> set[int | str]:
        return self._static | {0} if self._is_self(args) else self._static

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        result = self._dispatcher.call(args, kwargs)
        if result is not NotImplemented:
            return result
        if scope.current() is None:
            call = _Call(self, args, kwargs, self._out_key)
            return self._cache.run(call, call.out, call)
        # Inside another function it joins that one's trace.
        if self._pipeline not in (None, _tracing_for.get()):
            raise ValueError(
                f"{self._name} has a pipeline of its own, but is called while another function is "
                "traced, and would be compiled as a part of that one; give the outer function "
                f"the same pipeline, or call {self._name}.__wrapped__ to do without it"
            )
        out = kwargs.pop(self._out_key, None) if self._out_key else None
        return written_to(out, follow(self._function, *args, **kwargs))

    if not TYPE_CHECKING:  # A type checker sees the overloads of `TakesOut`.
        __call__ = _call

    def __get__(
        self: "Jitted[Concatenate[Any, Others], Result]", instance: Any, owner: Any = None
    ) -> "JittedMethod[Parameters, Others, Result]":
        return self if instance is None else types.MethodType(self, instance)  # type: ignore[return-value]

    def lower(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Lowered:
        """Traces the function for these arguments, to read its IR. Nothing runs."""
        return self._cache.lower(_Call(self, args, kwargs))

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Makes a call, and gives its `result` with each kernel's time, bytes and source lines."""
        if scope.current() is not None:
            raise TypeError("profile cannot be called inside jit; profile the outer function")
        call = _Call(self, args, kwargs, self._out_key)
        profile: Profile = self._cache.run(call, call.out, call, profiles=True)
        return profile

    def export(
        self, path: str | os.PathLike[str], /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> None:
        """Writes a file that `load` runs without this function's source, at any batch size.

        The arguments are an example: they fix the dtypes, ranks, containers and static values.
        """
        from ._exporting.writing import export

        self._refuse_own_pipeline("export")
        export(path, *self._example(args, kwargs))

    def build(
        self, path: str | os.PathLike[str], /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> None:
        """Writes an object file such as encode.o, and encode.h, which declares `encode_run` for C.

        The arguments are an example, as for `export`. The code needs only libc, libm and pthreads.
        """
        from ._exporting.c_object import Options, build_function

        if not self._pipeline or self._pipeline.name != "cpu":
            self._refuse_own_pipeline("build")
        options = Options(path, pipeline=self._pipeline or "cpu")
        context = copy_context()
        context.run(_tracing_for.set, self._pipeline)
        context.run(build_function, options, *self._example(args, kwargs))

    def _example(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, Any, list[Any]]:
        """A name, a function and its arguments."""
        from ._exporting.arguments import arguments_of

        arguments = arguments_of(self._function, args, kwargs, self._static_in(args))
        return str(self._name), self._function, [x for x in arguments if x.name != self._out_key]

    def _refuse_own_pipeline(self, method: str) -> None:
        if self._pipeline:
            raise ValueError(
                f"{method} compiles with linfuse's own pipelines, but that of {self._name} is "
                f"{self._pipeline._changes()}; lf.jit({self._name}.__wrapped__) does without it"
            )

    def cache_info(self) -> CacheInfo:
        """How often the function was compiled, and how many calls found compiled code."""
        return self._cache.info()

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickles it by name if another process can import it, and else by its function.

        Compiled code is left out, so each process compiles for its own CPU.
        """
        name: str = getattr(self, "__qualname__", "")
        is_named = named_in(self.__module__, name) is self
        if is_named and self.__module__ != "__main__":
            return name
        target, static_argnames = self._options
        again = functools.partial(jit, target=target, static_argnames=static_argnames)
        if self._pipeline:  # Without one, an older linfuse reads the pickle too.
            again = functools.partial(again, pipeline=self._pipeline)
        return again, (self._twin if is_named else self._function,)

    @cached_property
    def _twin(self) -> Any:
        return renamed(self._function, f"{vars(self)['__qualname__']}._twin")

    def __repr__(self) -> str:
        return f"<jitted {self._function!r}>"


if TYPE_CHECKING:

    class JittedMethod(Jitted[Parameters, Result], Generic[Parameters, Others, Result]):
        """A jitted function in a class. It may be called without its first argument or with it, as
        type checkers do not see here whether it is a plain, a class or a static method."""

        @overload  # type: ignore[override]
        def __call__(self, *args: Others.args, **kwargs: Others.kwargs) -> Result: ...
        @overload
        def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result: ...
        @overload
        def __call__(self, *args: Any, out: Any, **kwargs: Any) -> Result: ...
        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


def written_to(out: Any, result: Any) -> Any:
    """`out=` inside a trace, where it is an update like any other."""
    if out is None:
        return result
    results: list[Any] = []
    structure = flatten(result, results)
    targets = leaves_like(structure, out, "out")
    for target, new in zip(
        targets, [as_tensor(x, "the result").detached() for x in results], strict=True
    ):
        if new.dtype != getattr(target, "dtype", new.dtype):
            raise TypeError(f"out must have the result's dtype {new.dtype}, got {target.dtype}")
        written("out=", new, target)
    return unflatten(structure, iter(targets))


# Jedi cannot follow a ParamSpec. It knows an overload only by that name, so it reads the last
# signature instead, by which the result is both the user's function and a `Jitted`.
@overload_hidden_from_jedi
def jit(
    fn: Callable[Parameters, Result],
    *,
    target: str | None = None,
    static_argnames: str | Iterable[str] = (),
    pipeline: Pipeline | str | None = None,
) -> Jitted[Parameters, Result]: ...
@overload_hidden_from_jedi
def jit(
    fn: None = None,
    *,
    target: str | None = None,
    static_argnames: str | Iterable[str] = (),
    pipeline: Pipeline | str | None = None,
) -> Callable[[Callable[Parameters, Result]], Jitted[Parameters, Result]]: ...
def jit(
    fn: Function | None = None,
    *,
    target: str | None = None,
    static_argnames: str | Iterable[str] = (),
    pipeline: Pipeline | str | None = None,
) -> Function | Jitted[..., Any] | Callable[[Function], Function | Jitted[..., Any]]:
    """Compiles `fn` on its first call, fusing its operators. Later calls may have other sizes.

    Arguments are arrays, Python numbers, and tuples, lists and dicts of them. Those named in
    `static_argnames` reach `fn` as they are, and each new value of one compiles again. A call does
    what `fn` does, with its updates of arrays and the globals and attributes of the moment, or
    raises an error that says why it cannot. A `pipeline` from `lf.passes.pipeline` takes the place
    of linfuse's own passes, and says what the target is.

    >>> @lf.jit
    ... def encode(x, edges):
    ...     return lf.one_hot(lf.bucketize(x * 0.5, edges), 3, dtype="int8")
    >>> encode(np.array([1.0, 3.0, 9.0]), np.array([1.0, 2.0]))
    array([[1, 0, 0],
           [0, 1, 0],
           [0, 0, 1]], dtype=int8)
    """
    chosen = None if target is None and pipeline is None else pipeline_for(target, pipeline)
    target = chosen.name if chosen else None
    is_several = isinstance(static_argnames, Iterable) and not isinstance(static_argnames, str)
    names: list[Any] = list(static_argnames) if is_several else [static_argnames]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(
            f"static_argnames must be a name or several names, got {static_argnames!r:.60}"
        )
    if fn is None:
        return functools.partial(jit, target=target, static_argnames=names, pipeline=chosen)
    if not callable(fn):
        raise TypeError(f"fn must be a function, got {type(fn).__name__}")
    return Jitted(fn, target, names, chosen)


vars(jit).update(_joins_traces=True)
