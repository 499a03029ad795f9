"""`@operator`: registers a definition, so that every front door reaches it."""

import enum
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from mlir import ir

from . import scope
from .compute import check_rank
from .conversion import as_tensor, to_ir
from .sizes import Dim, Shape, Size
from .tensor import OPERATORS, Tensor

Scalar: TypeAlias = Annotated[Any, "a Tensor of shape ()"]
Array: TypeAlias = Annotated[Tensor, "not from a list"]


class Kind(enum.Enum):
    """How a parameter is passed. Its annotation in the definition decides."""

    ARRAY = enum.auto()  # A run-time array, which the definition receives as a Tensor.
    COUNTS = enum.auto()  # As ARRAY, but an integer is passed as SIZES.
    SIZES = enum.auto()  # Integers that may be symbolic.
    STATIC = enum.auto()  # Known at compile time.


_KINDS = {
    Tensor: Kind.ARRAY,
    Tensor | None: Kind.ARRAY,
    Array: Kind.ARRAY,
    Scalar: Kind.ARRAY,
    Tensor | Dim: Kind.COUNTS,
    Shape: Kind.SIZES,
}


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Any
    kind: Kind

    def is_array(self, value: Any) -> bool:
        """Whether `value` is passed as an array."""
        if self.kind is Kind.COUNTS:
            return not isinstance(value, int | np.integer | Size)
        if self.annotation is Array and isinstance(value, list | tuple | range):
            raise TypeError(
                f"{self.name} must be an array or a number, got a {type(value).__name__}; "
                "convert it with numpy.asarray"
            )
        return self.kind is Kind.ARRAY and (value is not None or self.annotation != Tensor | None)

    def convert(self, value: Any) -> Any:
        if not self.is_array(value):
            return value
        tensor = as_tensor(value, self.name)
        if self.annotation is Scalar and tensor.ndim:
            raise ValueError(f"{self.name} must be a scalar, of shape (), got shape {tensor.shape}")
        return tensor


def parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    declared = inspect.signature(function, eval_str=True).parameters
    return {
        name: Parameter(name, p.annotation, _KINDS.get(p.annotation, Kind.STATIC))
        for name, p in declared.items()
    }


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


def operator(define: Callable[..., Tensor]) -> Callable[..., Any]:
    """Makes a function from tensors to a tensor an operator.

    It is then `linfuse.<name>` (eager and traced), `dialect.<name>` (on MLIR values) and a
    method of NetBuilder. Parameters annotated `Tensor` take anything that is like an array.
    """
    signature, declared = inspect.signature(define), parameters(define)

    @functools.wraps(define)
    def apply(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{define.__name__}(): {error}") from None
        bound.apply_defaults()
        given = bound.arguments
        traced = [value for value in given.values() if isinstance(value, Tensor | Size)]
        for value in traced:
            value.check_scope()
        on_ir = not traced and scope.current() is None
        if on_ir:
            _require_function_body(define.__name__)
        with ir.Location.current or ir.Location.unknown():
            result = define(
                **{name: declared[name].convert(value) for name, value in given.items()}
            )
            check_rank(result.ndim)
            return to_ir(result) if on_ir else result

    OPERATORS[define.__name__] = apply
    return apply
