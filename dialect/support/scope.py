"""The trace that is in progress on this thread, as far as operators need to know it."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import Any, NoReturn, Protocol

import numpy as np
from mlir import ir
from numpy.typing import NDArray

from .guards import Guard, Role
from .with_blocks import contextmanager

TRACED = "affine arith bufferization cf func linalg math memref scf tensor".split()
_LOWERED = ["llvm", "vector"]


class Scope(Protocol):
    broadcasts_at_run_time: bool
    """Whether elementwise code finds out for itself which sizes are 1, instead of a guard."""

    def count_operation(self) -> None:
        """Called before each operation. It may refuse a program that has grown too large."""

    def guard(self, condition: Guard, role: Role = Role.NEEDED) -> None:
        """Makes the traced code valid only for sizes that meet `condition`."""

    def guard_numbers(self, condition: Guard) -> bool:
        """The same for a condition on Python's numbers. False if the scope cannot guard those."""

    def location(self) -> ir.Location | None:
        """That of the user's line, for a new operation. None stands for MLIR's current one."""

    def note_refusal(self, error: Exception) -> None:
        """Notes an error about what cannot be traced, which the function must not catch."""

    def lifted(self, value: Any) -> Any:
        """A stand-in for a Series or the like that meets a traced value. Anything else stays."""

    def as_array(self, value: Any, name: str) -> NDArray[Any]:
        """Converts what the traced function closes over."""

    def read_for(self, value: Any, dtype: np.dtype[Any], name: str) -> Any:
        """A list or a table as an array for a cast to `dtype`. Anything else stays as it is."""

    def capture(self, array: NDArray[Any]) -> ir.Value | None:
        """A tensor that holds a copy of a large array, without putting it in the IR."""


class OnIr:
    """The scope of an operator that is called on MLIR values, in a function of the user's."""

    broadcasts_at_run_time = False

    def count_operation(self) -> None:
        pass

    def guard(self, condition: Guard, role: Role = Role.NEEDED) -> None:
        raise AssertionError("only a trace gives hints")

    def guard_numbers(self, condition: Guard) -> bool:
        return False

    def location(self) -> None:
        return None

    def note_refusal(self, error: Exception) -> None:
        pass

    def lifted(self, value: Any) -> Any:
        return value

    def as_array(self, value: Any, name: str) -> NDArray[Any]:
        array = np.asarray(value)
        if isinstance(value, list | tuple) and array.dtype == np.float64:
            for x in np.array(value, object).flat:
                if isinstance(x, int | np.integer) and float(x) != int(x):
                    raise ValueError(
                        f"{name} has the int {x}, which would be rounded, as its other numbers "
                        "need float64; make an array of the dtype that you mean"
                    )
        return array

    def read_for(self, value: Any, dtype: np.dtype[Any], name: str) -> Any:
        return np.asarray(value, dtype) if isinstance(value, list | tuple) else value

    def capture(self, array: NDArray[Any]) -> None:
        return None


class _State(threading.local):
    scope: Scope | None = None


_state = _State()


def current() -> Scope | None:
    return _state.scope


@contextmanager
def entered(scope: Scope | None) -> Iterator[None]:
    outer, _state.scope = _state.scope, scope
    try:
        yield
    finally:
        _state.scope = outer


def refuse(error: Exception) -> NoReturn:
    """Raises an error that the function would not have met without jit."""
    if _state.scope is not None:
        _state.scope.note_refusal(error)
    raise error


def require_current(scope: Scope | None) -> None:
    """Using a value of a finished function would build broken IR, on which MLIR aborts."""
    if scope is not _state.scope:
        raise TypeError(
            "a traced value was used outside the jit call that made it; "
            "return it from the function, or pass it as an argument, instead of storing it"
        )


def new_context() -> ir.Context:
    """A context with only the dialects that operators build: loading all of them takes 25 ms."""
    context = ir.Context(load_on_create_dialects=[])
    context.enable_multithreading(False)
    for name in TRACED:
        context.get_dialect_descriptor(name)
    return context


def load_dialects(context: ir.Context) -> None:
    """Those that passes build, too."""
    for name in (*TRACED, *_LOWERED):
        context.get_dialect_descriptor(name)
