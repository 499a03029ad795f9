"""Calls a Python function on symbolic arrays, and collects the IR that its operators emit."""

import functools
import importlib
import os
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from mlir import ir

from ._trees import Structure, flatten, leaf_names
from .dialect import checks, scope, shaped, sizes
from .dialect.attributes import LAYOUT, UNSIGNED
from .dialect.builder import DYNAMIC, attribute, create, index
from .dialect.conversion import as_tensor
from .dialect.dtypes import DType, as_dtype, element_type
from .dialect.interrupts import recovering
from .dialect.nest import outside_any
from .dialect.tensor import Tensor
from .passes.lock import compiling
from .runtime.arrays import Array, as_array, unit_strides


@dataclass(frozen=True)
class Traced:
    module: ir.Module
    guards: list[str]
    """Python expressions over the arguments `a` that must hold for the module to apply."""
    captured: tuple[Array, ...]
    """Arrays that the function closed over. They follow its own arguments."""
    results: Structure


class Tracer:
    """Builds the function `main` of a new module."""

    def __init__(self) -> None:
        self._module = ir.Module.create()
        with ir.InsertionPoint(self._module.body):
            self._function = create(
                "func.func", regions=1, sym_name="main", function_type=ir.FunctionType.get([], [])
            )
        self.block = self._function.regions[0].blocks.append()
        self._marks: list[dict[str, Any]] = []
        self._guards: dict[str, str] = {}
        self._captured: list[Array] = []
        self._copies: dict[Hashable, tuple[Array, ir.Value]] = {}
        self._operations = self._captured_bytes = 0

    def count_operation(self) -> None:
        self._operations += 1
        if self._operations > checks.MAX_OPERATIONS:
            raise ValueError(
                f"a program can have at most {checks.MAX_OPERATIONS:,} operations of MLIR, and "
                "this one has more. Each step of a Python loop, and each number in a list, adds "
                "its own: compute on whole arrays, or move the loop out of the compiled function"
            )

    def _add_argument(self, dtype: DType, shape: Sequence[int], **marks: Any) -> ir.Value:
        self.count_operation()
        self._marks.append(marks | _sign_of(dtype))
        return self.block.add_argument(
            ir.RankedTensorType.get(list(shape), element_type(dtype)), ir.Location.current
        )

    def static_argument(self, dtype: DType, shape: Sequence[int]) -> Tensor:
        """An argument of the given sizes, of which -1 is one that is not known."""
        value = self._add_argument(dtype, [DYNAMIC if size < 0 else size for size in shape])
        return Tensor(value, dtype, as_tensor(value, "argument").shape)

    def argument(self, array: Array, weak: bool) -> Tensor:
        """An argument like `array` in dtype, rank, layout and its sizes of 1."""
        number, dtype, marks = len(self._marks), as_dtype(array.dtype, "dtype"), {}
        if (unit := unit_strides(array)) is not None:
            marks[LAYOUT] = ir.StridedLayoutAttr.get(0, [1 if one else DYNAMIC for one in unit])
        value = self._add_argument(
            dtype, [1 if size == 1 else DYNAMIC for size in array.shape], **marks
        )
        shape = [
            1
            if size == 1
            else sizes.symbol(
                index(shaped.size_of(value, axis)), size, f"a[{number}].shape[{axis}]", False
            )
            for axis, size in enumerate(array.shape)
        ]
        return Tensor(value, dtype, shape, weak=weak)

    def guard(self, condition: str) -> None:
        if condition not in self._guards:
            self.count_operation()
        # What was only preferred may turn out to be needed.
        if isinstance(self._guards.get(condition, sizes.Preference()), sizes.Preference):
            self._guards[condition] = condition

    def as_array(self, value: Any, name: str) -> Array:
        return as_array(value, name)

    def capture(self, array: Array) -> ir.Value:
        """A loop that uses one array again and again copies it once."""
        place, bits = (array.ctypes.data, array.dtype, array.shape), f"u{array.itemsize}"
        if place in self._copies:
            copy, value = self._copies[place]
            if np.array_equal(copy.view(bits), array.view(bits)):
                return value
        self._captured_bytes += array.nbytes
        if self._captured_bytes > (limit := _memory() // 2):
            raise MemoryError(
                f"the arrays that a function closes over are copied, and can take at most half of "
                f"the machine's memory, {limit:,} bytes; pass them as arguments"
            )
        self._captured.append(np.array(array, order="C"))
        self._copies[place] = self._captured[-1], self._add_argument(array.dtype, array.shape)
        return self._copies[place][1]

    def finish(self, returned: Any) -> Traced:
        leaves: list[Any] = []
        structure = flatten(returned, leaves)
        results = list(map(as_tensor, leaves, leaf_names(structure, "the result")))
        values = [result.value for result in results]
        create("func.return", values)
        signature = ir.FunctionType.get(
            [a.type for a in self.block.arguments], [value.type for value in values]
        )
        self._function.attributes["function_type"] = attribute(signature)
        self._function.attributes["arg_attrs"] = attribute(self._marks)
        self._function.attributes["res_attrs"] = attribute(
            [_sign_of(result.dtype) for result in results]
        )
        return Traced(self._module, list(self._guards.values()), tuple(self._captured), structure)


def _memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _sign_of(dtype: DType) -> dict[str, Any]:
    return {UNSIGNED: True} if dtype.kind == "u" else {}


@functools.cache
def _import_dialects() -> None:
    """Among threads, the bindings would do so in mid-trace. A child that is forked meanwhile would
    wait for that import for ever."""
    with compiling():
        for name in ("builtin", *scope.TRACED):
            with suppress(ImportError):
                importlib.import_module(f"mlir.dialects.{name}")


@contextmanager
def tracing() -> Iterator[Tracer]:
    """Enter `recovering()` first."""
    if threading.active_count() > 1:
        _import_dialects()
    with scope.new_context(), ir.Location.unknown(), outside_any():
        tracer = Tracer()
        with ir.InsertionPoint(tracer.block), scope.entered(tracer):
            yield tracer


def trace(
    function: Callable[[list[Tensor]], Any], arrays: Sequence[Array], weak: Sequence[bool]
) -> Traced:
    with recovering(), tracing() as tracer:
        return tracer.finish(function(list(map(tracer.argument, arrays, weak))))
