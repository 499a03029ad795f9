"""CINN's NetBuilder: a program put together one operator at a time, with static shapes.

>>> from linfuse import common, frontend
>>> builder = frontend.NetBuilder(name="example")
>>> x = builder.create_input(type=common.Int(32), shape=(2,), id_hint="x")
>>> y = builder.repeat(x, 2, 0)
>>> target = common.DefaultHostTarget()
>>> [result] = builder.build().build_and_get_output(target, [x], [np.int32([4, 5])], [y])
>>> result.numpy(target)
array([4, 4, 5, 5], dtype=int32)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._lowering import build
from ._settings import target_named
from ._tracing import tracing
from .common import Target, Type
from .dialect import arguments, sizes
from .dialect.compute import check_rank, extents
from .dialect.conversion import as_tensor
from .dialect.dtypes import DType, as_dtype
from .dialect.tensor import OPERATORS
from .dialect.tensor import Tensor as _Traced
from .runtime import Executable
from .runtime.arrays import Array

__all__ = ["NetBuilder", "Program", "Tensor", "Variable"]

_Recipe = tuple[Callable[..., _Traced], tuple[Any, ...], dict[str, Any]]


class Variable:
    """An input of a program, or the result of one of its operators."""

    def __init__(
        self,
        builder: NetBuilder,
        name: str,
        dtype: DType,
        shape: Sequence[int],
        recipe: _Recipe | None,
    ) -> None:
        self._builder, self._name, self._dtype, self._shape, self._recipe = (
            builder,
            name,
            dtype,
            tuple(shape),
            recipe,
        )

    def name(self) -> str:
        return self._name

    def shape(self) -> list[int]:
        """The sizes; -1 for one that depends on the data."""
        return list(self._shape)

    def type(self) -> Type:
        return Type(self._dtype)

    def __repr__(self) -> str:
        return f"Variable({self._name!r}, {self._dtype}, {self.shape()})"


class Tensor:
    """An output of a program."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def numpy(self, target: Target | None = None) -> Array:
        return np.asarray(self._array)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def __getattr__(self, name: str) -> Any:
        """Other libraries take the output where it is, on the device too."""
        if name not in ("__cuda_array_interface__", "__dlpack__", "__dlpack_device__"):
            raise AttributeError(f"Tensor has no attribute {name!r}")
        return getattr(self._array, name)


def _operands(recipe: _Recipe) -> list[Variable]:
    return [value for value in (*recipe[1], *recipe[2].values()) if isinstance(value, Variable)]


def _apply(recipe: _Recipe, traced: dict[Variable, _Traced]) -> _Traced:
    def resolved(value: Any) -> Any:
        return (
            traced[value]
            if isinstance(value, Variable)
            else value._dtype
            if isinstance(value, Type)
            else value
        )

    define, args, kwargs = recipe
    return define(*map(resolved, args), **{name: resolved(value) for name, value in kwargs.items()})


def _one_hot(
    indices: Any, on_value: Any, off_value: Any, depth: int, axis: int, dtype: Any
) -> _Traced:
    def scalar(
        value: Any, name: str
    ) -> _Traced:  # CINN has no 0-d tensors, and uses the shape (1,).
        tensor = as_tensor(value, name)
        return (
            tensor.reshape(())
            if tensor.ndim == 1 and sizes.identical(tensor.shape[0], 1)
            else tensor
        )

    on, off = scalar(on_value, "on_value"), scalar(off_value, "off_value")
    result: _Traced = OPERATORS["one_hot"](indices, depth, on, off, axis, dtype)
    return result


class NetBuilder:
    """Each of linfuse's operators is a method, which checks its arguments and gives a Variable."""

    def __init__(self, name: str = "") -> None:
        if not isinstance(name, str):
            raise TypeError(f"name must be a string, got {name!r:.60}")
        self._name = name
        self._variables: list[Variable] = []

    def name(self) -> str:
        return self._name

    def _add(
        self, name: str, dtype: DType, shape: Sequence[int], recipe: _Recipe | None = None
    ) -> Variable:
        self._variables.append(
            Variable(self, name or f"var_{len(self._variables)}", dtype, shape, recipe)
        )
        return self._variables[-1]

    def create_input(self, type: Type, shape: Sequence[int], id_hint: str = "") -> Variable:
        dtype = type._dtype if isinstance(type, Type) else as_dtype(type, "type")
        lengths = [arguments.integer(size, "shape") for size in arguments.several(shape)]
        if any(size < 0 for size in lengths):
            raise ValueError(f"shape must hold sizes from 0, got {shape!r}")
        if not isinstance(id_hint, str):
            raise TypeError(f"id_hint must be a string, got {id_hint!r:.60}")
        check_rank(len(lengths))
        extents(lengths)
        return self._add(id_hint, dtype, lengths)

    def _record(self, define: Callable[..., _Traced], *args: Any, **kwargs: Any) -> Variable:
        """Traces the operator alone, which checks its arguments and gives its dtype and shape."""
        recipe = (
            define,
            tuple(map(_frozen, args)),
            {name: _frozen(value) for name, value in kwargs.items()},
        )
        for operand in _operands(recipe):
            if operand._builder is not self:
                raise ValueError(
                    f"{operand!r} must come from this NetBuilder, but comes from another"
                )
        with tracing() as tracer:
            result = _apply(
                recipe, {v: tracer.static_argument(v._dtype, v._shape) for v in _operands(recipe)}
            )
        return self._add(
            "",
            result.dtype,
            [size if isinstance(size, int) else -1 for size in result.shape],
            recipe,
        )

    def one_hot(
        self,
        indices: Variable,
        on_value: Variable,
        off_value: Variable,
        depth: int,
        axis: int = -1,
        dtype: Any = "float32",
    ) -> Variable:
        """As `linfuse.one_hot`, in CINN's order. `on_value` and `off_value` may have shape (1,)."""
        return self._record(_one_hot, indices, on_value, off_value, depth, axis, dtype)

    def repeat(self, x: Variable, repeats: int, axis: int | None = None) -> Variable:
        """As `linfuse.repeat`, with one count of at least 1."""
        if arguments.integer(repeats, "repeats") < 1:
            raise ValueError(f"repeats must be at least 1, got {repeats}")
        return self._record(OPERATORS["repeat"], x, repeats, axis)

    def __getattr__(self, name: str) -> Callable[..., Variable]:
        if name not in OPERATORS:
            raise AttributeError(f"NetBuilder has no operator {name!r}")
        return lambda *args, **kwargs: self._record(OPERATORS[name], *args, **kwargs)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *OPERATORS})

    def build(self) -> Program:
        return Program(self._variables)


def _frozen(value: Any) -> Any:
    """An operator's argument as it is now, whatever the user does to it before the program runs."""
    return value.copy() if hasattr(value, "copy") else value


class Program:
    """What a NetBuilder held when `build` was called."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self._variables = dict.fromkeys(variables)
        self._compiled: dict[Any, Executable] = {}

    def build_and_get_output(
        self,
        target: Target,
        inputs: Sequence[Variable],
        input_data: Sequence[Any],
        outputs: Sequence[Variable],
    ) -> list[Tensor]:
        """Runs the program on one array for each input. The first call compiles it."""
        if not isinstance(target, Target):
            raise TypeError(
                f"target must be a common.Target, such as DefaultHostTarget(), got {target!r:.60}"
            )
        for name, variables in (("inputs", inputs), ("outputs", outputs)):
            if not isinstance(variables, list | tuple) or not all(
                isinstance(v, Variable) for v in variables
            ):
                raise TypeError(f"{name} must be a list of Variables, got {variables!r:.60}")
            if strangers := [v for v in variables if v not in self._variables]:
                raise ValueError(f"{name} must be Variables of this program, got {strangers[0]!r}")
        if not isinstance(input_data, list | tuple):
            raise TypeError(f"input_data must be a list of arrays, got {type(input_data).__name__}")
        if len(input_data) != len(inputs):
            raise ValueError(
                "input_data must hold an array for each of the "
                f"{len(inputs)} inputs, got {len(input_data)}"
            )
        key = (target, tuple(inputs), tuple(outputs))
        if key not in self._compiled:
            self._compiled[key] = self._compile(target, inputs, outputs)
        executable = self._compiled[key]
        names = [f"the data for input {variable._name!r}" for variable in inputs]
        return list(map(Tensor, executable._launch(executable._accept(input_data, names), None)))

    def _compile(
        self, target: Target, inputs: Sequence[Variable], outputs: Sequence[Variable]
    ) -> Executable:
        if len(set(inputs)) < len(inputs):
            raise ValueError("inputs must name each Variable once")
        needed = set(outputs) - set(inputs)
        for variable in reversed(self._variables):
            if variable in needed:
                if variable._recipe is None:
                    raise ValueError(
                        f"inputs must include {variable!r}, on which the outputs depend"
                    )
                needed.update(set(_operands(variable._recipe)) - set(inputs))
        with tracing() as tracer:
            traced = {
                variable: tracer.static_argument(variable._dtype, variable._shape)
                for variable in inputs
            }
            for variable in self._variables:
                if variable in needed and variable._recipe:
                    traced[variable] = _apply(variable._recipe, traced)
            program = tracer.finish([traced[variable] for variable in outputs])
        return build(program.module, target_named(target._name), program.captured)
