"""`@operator`: registers a definition, so that every front door reaches it."""

import enum
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar

from mlir import ir

from linfuse.dialect.ir.dtypes import is_float
from linfuse.dialect.support import scope

from . import elements, stand_ins, timed
from .compute import check_rank
from .conversion import as_shared, as_tensor, to_ir
from .mixed import as_searched
from .sizes import Dim, Shape, Size, is_whole_number
from .tensor import OPERATORS, Tensor

Result = TypeVar("Result")

Scalar: TypeAlias = Annotated[Any, "a Tensor of shape ()"]
Array: TypeAlias = Annotated[Tensor, "not from a list"]
Searched: TypeAlias = Annotated[Tensor, "or Mixed, for a list that no dtype holds"]
Sizes: TypeAlias = Annotated[Any, "integers that may be symbolic, among other things"]
Device: TypeAlias = Annotated[Any, "the Array API's device, which the target decides"]


class Kind(enum.Enum):
    """How a parameter is passed. Its annotation in the definition decides."""

    ARRAY = enum.auto()  # A run-time array, which the definition receives as a Tensor.
    ARRAYS = enum.auto()  # A list or tuple of those.
    COUNTS = enum.auto()  # As ARRAY, but an integer is passed as SIZES.
    SIZES = enum.auto()  # Integers that may be symbolic.
    STATIC = enum.auto()  # Known at compile time.


_KINDS = (
    (Kind.ARRAY, (Tensor, Tensor | None, Array, Scalar, Searched)),
    (Kind.ARRAYS, (Sequence[Tensor], list[Tensor])),
    (Kind.COUNTS, (Tensor | Dim,)),
    (Kind.SIZES, (Shape, Sizes)),
)


_KEEP_SCALARS = ("permute_dims", "reshape", "squeeze")
"""Given one of NumPy's scalars, these operators give a scalar again, and not a view."""


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Any
    kind: Kind
    is_variadic: bool

    def is_array(self, value: Any) -> bool:
        """Whether `value` is passed as an array."""
        if self.kind is Kind.COUNTS:
            return not (is_whole_number(value) or isinstance(value, Size))
        if self.annotation is Array and isinstance(value, list | tuple | range):
            raise TypeError(
                f"{self.name} must be an array or a number, got a {type(value).__name__}; "
                "convert it with numpy.asarray"
            )
        return self.kind is Kind.ARRAY and (value is not None or self.annotation != Tensor | None)

    def arrays_in(self, value: Any) -> dict[str, Any]:
        """For a parameter of the kind ARRAYS: its arrays, by name."""
        if not isinstance(value, list | tuple):
            raise TypeError(
                f"{self.name} must be a list or tuple of arrays, got {type(value).__name__}"
            )
        return {f"{self.name}[{k}]": item for k, item in enumerate(value)}

    def convert(self, value: Any, is_viewed: bool) -> Any:
        to_tensor = as_shared if is_viewed else as_tensor
        if self.kind is Kind.ARRAYS:
            return [to_tensor(item, name) for name, item in self.arrays_in(value).items()]
        if self.annotation is Device and not (value is None or _is_cpu(value)):
            raise ValueError(
                f"{self.name} must be None or NumPy's 'cpu', got {value!r:.60}; "
                "the target decides where arrays are"
            )
        if not self.is_array(value):
            return stand_ins.static(value)
        if self.annotation is Searched:
            return as_searched(value, self.name)
        tensor = to_tensor(value, self.name)
        if self.annotation is Scalar and tensor.ndim:
            raise ValueError(f"{self.name} must be a scalar, of shape (), got shape {tensor.shape}")
        return tensor


def _is_cpu(device: Any) -> bool:
    return isinstance(device, str) and device == "cpu"


def parameters(signature: inspect.Signature) -> dict[str, Parameter]:
    """How each parameter is passed. One with neither an annotation nor a default is an array."""

    def described(given: inspect.Parameter) -> Parameter:
        is_bare = given.annotation is given.empty and given.default is given.empty
        annotation = Tensor if is_bare else given.annotation
        kind = next((kind for kind, known in _KINDS if annotation in known), Kind.STATIC)
        is_variadic = given.kind is given.VAR_POSITIONAL
        if given.kind is given.VAR_KEYWORD or (is_variadic and kind is not Kind.ARRAY):
            raise TypeError(f"an operator can take any number of arrays only, but has {given}")
        return Parameter(given.name, annotation, Kind.ARRAYS if is_variadic else kind, is_variadic)

    return {name: described(given) for name, given in signature.parameters.items()}


def _require_function_body(name: str) -> None:
    try:
        inside = ir.InsertionPoint.current.block.owner.operation
    except ValueError:
        inside = None
    names = []
    while inside is not None:
        names.append(inside.name)
        inside = inside.parent
    if len(names) < 2 or "builtin.module" not in names[1:]:
        raise TypeError(
            f"dialect.{name} builds IR, so it needs an insertion point inside a function of a "
            f"module; to compute on arrays, call linfuse.{name}"
        )
    scope.load_dialects(ir.Context.current)


def _each(function: Callable[[Any], Any], result: Any) -> Any:
    """Applies `function` to an operator's result, or to each of several."""
    if not isinstance(result, tuple | list):
        return function(result)
    parts = list(map(function, result))
    return type(result)(*parts) if hasattr(result, "_fields") else type(result)(parts)


def _operands(given: dict[str, Any]) -> Iterator[Any]:
    for value in given.values():
        yield from value if isinstance(value, list | tuple) else (value,)


def _refuse_huge(given: dict[str, Any], name: str) -> None:
    """A Python int beyond 64 bits can only become a float, as it does in `x / 2**64`."""
    tensors = {key: x for key, x in given.items() if isinstance(x, Tensor)}
    if name != "divide" and not any(is_float(x.dtype) and not x.weak for x in tensors.values()):
        for key, x in tensors.items():
            x.require_small(key)


def operator(
    define: Callable[..., Result], *, is_view: bool = False, always_traces: bool = False
) -> Callable[..., Result]:
    """Makes a function from tensors to a tensor, or to a tuple of them, an operator.

    It is then `linfuse.<name>` (eager and traced), `dialect.<name>` (on MLIR values) and a
    method of NetBuilder. Parameters annotated `Tensor` take anything that is like an array.
    `make docs` adds it to the manual and to the stubs for type checkers.
    """
    name, signature = define.__name__, inspect.signature(define, eval_str=True)
    declared = parameters(signature)
    # A user's operator is made of built-in ones, each of which takes times or refuses them.
    is_built_in = str(define.__module__).startswith("linfuse.")

    def converted(key: str, value: Any) -> Any:
        """A definition may change its arguments in place, which its caller must not see."""
        new = declared[key].convert(value, is_view)
        if is_view or declared[key].kind is Kind.STATIC:
            return new
        return _each(lambda x: x.detached() if isinstance(x, Tensor) else x, new)

    def finished(in_c_order: bool, result: Any) -> Tensor:
        tensor = as_tensor(result, f"the result of {name}")
        check_rank(tensor.ndim)
        if not is_view:
            tensor = tensor.detached()
            tensor.weak, tensor.sample = False, None
            tensor._is_scalar = not tensor.ndim and not always_traces
            # NumPy lays a result out as its operands are.
            tensor._in_c_order = in_c_order or tensor.ndim < 2
        return tensor

    @functools.wraps(define)
    def apply(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{name}(): {error}") from None
        bound.apply_defaults()
        given = bound.arguments
        for item in _operands(given):
            if isinstance(item, Tensor | Size):
                item.check_scope()
        with ExitStack() as entered:
            if on_ir := scope.current() is None:
                _require_function_body(name)
                entered.enter_context(scope.entered(scope.OnIr()))
            entered.enter_context(ir.Location.current or ir.Location.unknown())
            given.update({key: converted(key, value) for key, value in given.items()})
            _refuse_huge(given, name)
            chosen = timed.definition(define, given) if is_built_in else define
            if elements.names_loops(given.get("axis")):
                return elements.along_loops(
                    name, given, lambda: chosen(*bound.args, **bound.kwargs)
                )
            in_c_order = all(x._in_c_order for x in _operands(given) if isinstance(x, Tensor))
            result = chosen(*bound.args, **bound.kwargs)
            result = _each(functools.partial(finished, in_c_order), result)
            if name in _KEEP_SCALARS and not result.ndim:
                result._is_scalar = given["x"]._is_scalar and not given["x"].weak
            return _each(to_ir, result) if on_ir else result

    vars(apply).update(parameters=declared, always_traces=always_traces, is_view=is_view)
    OPERATORS[name] = apply
    return apply


def view(define: Callable[..., Result]) -> Callable[..., Result]:
    """An operator whose result may share memory in NumPy, as it says by `views.view_of`."""
    return operator(define, is_view=True)


def converter(define: Callable[..., Result]) -> Callable[..., Result]:
    """An operator that is both a `view` and a `creator`, such as `asarray`."""
    return operator(define, is_view=True, always_traces=True)


def creator(define: Callable[..., Result]) -> Callable[..., Result]:
    """An operator that gives a traced array inside `jit` even if none of its arguments is one."""
    return operator(define, always_traces=True)
