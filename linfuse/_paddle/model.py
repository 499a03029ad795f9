"""A loaded model: takes its inputs by position or by name, checks them, and runs compiled code."""

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linfuse._compiling.cache import Cache, CacheInfo
from linfuse._compiling.lowering import Lowered
from linfuse._jit import written_to
from linfuse._support.operands import mapped
from linfuse._support.settings import target_named
from linfuse.dialect.core import sizes
from linfuse.dialect.core.compute import with_shape
from linfuse.dialect.core.conversion import as_tensor, holds_traced
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.checks import verbatim
from linfuse.dialect.ir.dtypes import is_float, named
from linfuse.dialect.support import scope
from linfuse.runtime.inputs.arrays import Array, as_numbers

from .files import locate
from .interpreter import Interpreter, check_support
from .parameters import read_parameters
from .program import Program, Variable, read_program
from .values import converted


def load(path: str | os.PathLike[str], target: str | None) -> "Model":
    if target is not None:
        target_named(target)
    program_path, parameters_path = locate(path)
    program = read_program(program_path)
    check_support(program)
    return Model(program, read_parameters(parameters_path, program), target)


def _label(variable: Variable) -> str:
    return f"input {variable.name!a:.80}"


def _from_python(given: Any, variable: Variable) -> Any:
    """Numbers and lists have no dtype, so they take the input's if it can hold them."""
    is_python = isinstance(given, int | float | list | tuple) and not isinstance(given, np.generic)
    if not is_python or holds_traced(given):
        return given
    array = as_numbers(given, _label(variable))
    cast = converted(array, named(variable.type.dtype))
    return cast if is_float(cast.dtype) or np.array_equal(cast, array) else array


def _checked(x: Tensor, variable: Variable) -> Tensor:
    """`x` with the sizes that the model fixes, so that the code is made for them."""
    declared, rule = variable.type, f"{_label(variable)} must be {variable.type}"
    if x.dtype.name != declared.dtype:
        raise TypeError(f"{rule}, got dtype {x.dtype}; convert it with astype")
    if x.ndim != len(declared.shape):
        raise ValueError(f"{rule}, with {len(declared.shape)} dimensions, got {x.ndim}")
    shape = list(x.shape)
    for axis, size in enumerate(declared.shape):
        if size >= 0:
            message = f"{verbatim(rule)}, but axis {axis} has size {{0}}"
            sizes.require(shape[axis], "==", size, ValueError, message)
            shape[axis] = size
    return with_shape(x.value, x.dtype, shape)


@dataclass
class _Call:
    leaves: list[Any]
    inputs: list[Variable]
    trace: Callable[[list[Tensor]], list[Tensor]]
    key: Hashable = ()
    subjects: list[Any] = field(default_factory=list)
    static_arrays: list[tuple[str, Any]] = field(default_factory=list)
    arguments: dict[Any, Any] = field(default_factory=dict)

    def advice(self) -> str:
        return ""

    def names(self) -> list[str]:
        return list(map(_label, self.inputs))

    def apply(self, tensors: list[Tensor]) -> Any:
        results = self.trace(list(map(_checked, tensors, self.inputs)))
        return results[0] if len(results) == 1 else tuple(results)


class Model:
    """What `load_paddle` returns. Call it on arrays, with `out=` to write into given ones."""

    _joins_traces = True

    def __init__(self, program: Program, parameters: dict[int, Array], target: str | None) -> None:
        self._program, self._parameters, self._target = program, parameters, target
        self._interpreter = Interpreter(program, parameters)
        self._cache = Cache(program.path.stem, target)
        self.input_names = tuple(variable.name for variable in program.inputs)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Call:
        names, inputs = self.input_names, self._program.inputs
        if kwargs or len(args) != len(names):
            rest = names[len(args) :]
            if len(args) > len(names) or set(kwargs) != set(rest):
                given = ", ".join([f"{len(args)} by position", *map(repr, kwargs)])
                raise TypeError(f"the model takes the inputs {list(names)} once each, got {given}")
            args = (*args, *(kwargs[name] for name in rest))
        leaves = [
            x if type(x) is np.ndarray else _from_python(x, variable)
            for x, variable in zip(args, inputs, strict=True)
        ]
        return _Call(leaves, inputs, self._interpreter.trace)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        is_input = "out" in self.input_names[len(args) :]
        out = None if is_input else kwargs.pop("out", None)
        call = self._call(args, kwargs)
        if scope.current() is None:
            return self._cache.run(call, out)
        tensors = [x.detached() for x in map(as_tensor, call.leaves, call.names())]
        results = mapped(Tensor.detached, call.apply(tensors))
        return written_to(out, results)

    def lower(self, /, *args: Any, **kwargs: Any) -> Lowered:
        """Traces the model for these inputs, to read its IR. Nothing runs."""
        return self._cache.lower(self._call(args, kwargs))

    def export(self, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Writes a file that `load` runs without the model's files. The inputs are an example."""
        from linfuse._exporting.writing import export

        export(path, *self._example(args, kwargs))

    def build(self, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Writes an object file, and a C header beside it. The inputs are an example."""
        from linfuse._exporting.c_object import Options, build_function

        build_function(Options(path), *self._example(args, kwargs))

    def _example(self, args: Any, kwargs: Any) -> tuple[str, Any, list[Any]]:
        """A name, a function and its arguments."""
        from linfuse._exporting.arguments import Argument

        call = self._call(args, kwargs)
        arguments = list(map(Argument, self.input_names, call.leaves, range(len(call.leaves))))
        return self._program.path.stem, lambda *inputs: call.apply(list(inputs)), arguments

    def cache_info(self) -> CacheInfo:
        """How often the model was compiled, and how many calls found compiled code."""
        return self._cache.info()

    def __reduce__(self) -> tuple[Any, ...]:
        """With its parameters, so that the files are not needed. Code is not carried."""
        return Model, (self._program, self._parameters, self._target)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{variable.name}: {variable.type}" for variable in self._program.inputs)
        return f"<Paddle model {self._program.path.stem}({inputs})>"
