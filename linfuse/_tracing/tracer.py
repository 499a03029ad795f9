"""Calls a Python function on symbolic arrays, and collects the IR that its operators emit.

Start at `trace`. It makes a tensor for each input with `Tracer.argument`, calls the function, and
has `Tracer.finish` turn what that returns into a `Traced`. Meanwhile operators reach the tracer as
their `scope`, and its `watcher` notes what the function reads besides its arguments.
"""

import functools
import importlib
import os
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np
from mlir import ir

from linfuse._support.trees import flatten, leaf_names
from linfuse.dialect.builder import DYNAMIC, attribute, create, index
from linfuse.dialect.core import sizes
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.stand_ins import StandIn
from linfuse.dialect.core.tensor import Sample, Tensor
from linfuse.dialect.ir import checks, shaped
from linfuse.dialect.ir.attributes import ANY_ORDER, LAYOUT, ORDER, TIME, UNSIGNED, UPDATES
from linfuse.dialect.ir.dtypes import DType, as_dtype, element_type, is_time, zone_of
from linfuse.dialect.ir.generic_builder import outside_any
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.ir.locations import location_of
from linfuse.dialect.support import callers, scope
from linfuse.dialect.support.callers import Line
from linfuse.dialect.support.guards import Guard, Role
from linfuse.dialect.support.lazy import cached_property
from linfuse.dialect.support.op_classes import without_op_classes
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.input.parsing import snapshot
from linfuse.passes.rewriting import walk
from linfuse.passes.support.lock import compiling
from linfuse.runtime.inputs.arrays import Array, as_array, permuted_order, read_for, unit_strides
from linfuse.runtime.inputs.times import PYTHON_TIMES
from linfuse.runtime.updates import memory_of, place_of

from . import labelled
from .editing import Containers, Edit, Maker, as_result
from .explaining import explain, raise_if_caught
from .outside.kinds import is_constant, is_value
from .outside.proxies import Proxy, handler_of, target_of
from .outside.state import MISSING, State, have_same_bits
from .outside.watcher import Watcher
from .returning import Returns

Convert = Callable[[Any, str], Any]

ONLY_ARRAYS = (
    "A jitted function returns arrays, numbers and None, or tuples, lists and dicts of those; "
    "make other objects in its caller"
)


@dataclass(frozen=True)
class Traced:
    """A finished trace. Inputs are numbered as the arguments of the module's function are."""

    module: ir.Module
    guards: list[Guard]
    """What must hold of the inputs for the module to apply."""
    state: State
    """What the function read from outside. Arrays among that are inputs, after its arguments."""
    hidden: tuple[list[Any], list[Array]]
    """Those further inputs in this call: the user's objects, and the arrays that the code gets."""
    captured: tuple[Array, ...]
    """Constants that are too large to stand in the IR. They are passed after all inputs."""
    written: dict[int, str]
    """The inputs that the code updates, each with the first line that does."""
    merged: dict[int, tuple[int, bool]]
    """The inputs that have the memory of an earlier one, and whether they are the same object."""
    numbers: list[int]
    """The inputs that are Python's numbers."""
    lines: list[Line]
    """The user's lines. The IR's locations have only their positions in this list, so cached code
    stays valid when lines move."""
    dtypes: list[DType]
    """Of the code's results."""
    returns: Returns
    """How the code's results are put into the tuples, lists and dicts that the function returns."""
    edits: list[Edit]
    """The function's changes to lists and dicts among its arguments, which each call repeats."""
    edited_result: Maker | None
    """Takes the place of `returns` if there are edits."""
    keeps_order: bool | None
    """Whether results may be laid out as their operands are. None if that is C order anyway."""

    @cached_property
    def source(self) -> bytes:
        """The module as bytecode. Read it before the module is lowered."""
        return snapshot(self.module.operation)

    @property
    def sites(self) -> list[str]:
        """What the error of a failed check calls each line."""
        return list(map(str, self.lines))

    def with_lines(self) -> ir.Module:
        """The module, after its locations have been given the files and lines themselves."""
        with recovering(), self.module.context:
            lines = {location_of(k).attr: location_of(line) for k, line in enumerate(self.lines)}
            for op in without_op_classes(walk)(self.module.operation):
                op.location = lines.get(op.location.attr, op.location)
        return self.module


def is_weak(leaf: Any) -> bool:
    """Whether it is a Python number, which in arithmetic takes the other operand's dtype."""
    return isinstance(leaf, int | float) and not isinstance(leaf, np.generic)


class Tracer:
    """Builds the function `main` of a new module.

    For `jit`, an array that the function reads from outside becomes a further input, and `convert`
    prepares it for the target. `export` and NetBuilder pass no `convert`, as their code must run by
    itself. Such arrays then become constants, and only sizes can be guarded. That a size is not 1
    then takes a guard too, where `jit` has it in the key of its cache.

    With `merges`, inputs that are the same array become one tensor.
    """

    def __init__(self, convert: Convert | None, merges: bool) -> None:
        self._module = ir.Module.create()
        with ir.InsertionPoint(self._module.body):
            self._function = create(
                "func.func", regions=1, sym_name="main", function_type=ir.FunctionType.get([], [])
            )
        self.block = self._function.regions[0].blocks.append()
        self.convert, self._merges = convert, merges
        self.broadcasts_at_run_time = False
        self.keeps_order = False
        """Whether results may be laid out as their operands are."""
        self._has_permuted_input = False
        self.watcher = Watcher(self)
        self.containers: Containers | None = None
        """The function's own copies of the lists and dicts among its arguments."""
        self._inputs: list[Tensor] = []
        self._attributes: list[dict[str, Any]] = []
        self._places: dict[Hashable, tuple[int, Any]] = {}
        self._merged: dict[int, tuple[int, bool]] = {}
        self.runs_users_code = False
        """An eager call of a built-in operator runs none, and so has no lines."""
        self._locations: dict[tuple[str, int], ir.Location] = {}
        self._code: CodeType | None = None
        self._step = 0
        self._location: ir.Location | None = None
        self.refusals: list[Exception] = []
        self.conditions: dict[Guard, Role] = {}
        """The guards and the checks on sizes so far, in the order in which they came up."""
        self._captured: list[tuple[Array, ir.Value]] = []
        self._copies: dict[Hashable, tuple[Array, ir.Value]] = {}
        self._operations = self._captured_bytes = 0

    def close(self) -> None:
        """Drops what refers back to this tracer, so that the MLIR context goes with its last user.

        A context takes a megabyte, and each one that is alive makes the next slower to create.
        """
        self.watcher.close()
        self.refusals.clear()
        self._inputs.clear()
        self._locations.clear()
        self.containers = self._location = None

    def count_operation(self) -> None:
        self._operations += 1
        if self._operations > checks.MAX_OPERATIONS:
            raise ValueError(
                f"a program can have at most {checks.MAX_OPERATIONS:,} operations of MLIR, and "
                "this one has more. Each step of a Python loop adds its own: compute on whole "
                "arrays, or move the loop out of the compiled function"
            )

    def _add_argument(self, dtype: DType, shape: Sequence[int]) -> ir.Value:
        self.count_operation()
        self.watcher.has_times |= dtype.kind == "M"
        return self.block.add_argument(
            ir.RankedTensorType.get(list(shape), element_type(dtype)), ir.Location.current
        )

    def static_argument(self, dtype: DType, shape: Sequence[int]) -> Tensor:
        """An argument of the given sizes, of which -1 is one that is not known."""
        value = self._add_argument(dtype, [DYNAMIC if size < 0 else size for size in shape])
        self._attributes.append(_attributes_for(dtype))
        self._inputs.append(Tensor(value, dtype, as_tensor(value, "argument").shape))
        return self._inputs[-1]

    def argument(self, array: Array, given: Any, is_outside: bool = False) -> Tensor:
        """An input with the dtype, rank, layout and sizes of 1 of `array`, made from `given`."""
        number, dtype = len(self._inputs), as_dtype(array.dtype, "dtype", times=True)
        value = self._add_argument(dtype, [1 if size == 1 else DYNAMIC for size in array.shape])
        with ir.InsertionPoint.at_block_begin(self.block):
            shape = [
                1
                if size == 1
                else sizes.of_input(
                    index(shaped.size_of(value, axis)),
                    size,
                    (number, axis),
                    is_outside,
                    may_be_one=self.convert is None,
                )
                for axis, size in enumerate(array.shape)
            ]
        x = Tensor(value, dtype, shape, weak=is_weak(given))
        x._is_scalar = x.weak or isinstance(given, (np.generic, *PYTHON_TIMES))
        if x.weak:
            x.sample = Sample(given, ("number", number))
        self._attributes.append(_attributes_for(dtype))
        if (unit := unit_strides(array)) is not None:
            self._attributes[-1][LAYOUT] = ir.StridedLayoutAttr.get(
                0, [one or DYNAMIC for one in unit]
            )
            x._strides, x._in_c_order = [1 if one else None for one in unit], x.ndim < 2
            x._has_gaps = True
            if self.convert is not None and (order := permuted_order(array)):  # Not in an export.
                self._attributes[-1][ORDER], self._has_permuted_input = list(order), True
        self._inputs.append(x)
        if self._merges and not x._is_scalar:
            first, other = self._places.setdefault(
                place_of(memory_of(given, array)), (number, given)
            )
            if first != number:
                self._merged[number] = first, other is given
                return self._inputs[first] if other is given else self._inputs[first][...]
        return x

    def is_argument(self, array: Any) -> bool:
        """Whether `array` is one of the call's arguments itself. It is known only with `merges`."""
        own = len(self._inputs) - len(self.watcher.hidden.values)
        return any(given is array and k < own for k, given in self._places.values())

    def guard(self, condition: Guard, role: Role = Role.NEEDED) -> None:
        known = self.conditions.get(condition, Role.MATCHED)
        if role.is_guard and not known.is_guard:
            self.count_operation()
        self.conditions[condition] = max(role, known)

    def guard_numbers(self, condition: Guard) -> bool:
        if self.convert is not None:
            self.guard(condition)
        return self.convert is not None

    def location(self) -> ir.Location | None:
        """What is built after the user's function has returned gets its last line."""
        # An eager call inside the function starts its own module while this is still the scope.
        if not self.runs_users_code or ir.Context.current is not self._module.context:
            return None
        frame = callers.users_frame()
        # To find a frame's line, Python reads its function's table of lines from the start.
        if frame is not None and (frame.f_lasti != self._step or frame.f_code is not self._code):
            line = frame.f_code.co_filename, frame.f_lineno or 0
            if line not in self._locations:
                self._locations[line] = location_of(len(self._locations))
            self._code, self._step = frame.f_code, frame.f_lasti
            self._location = self._locations[line]
        return self._location

    def note_refusal(self, error: Exception) -> None:
        self.refusals.append(error)

    def as_array(self, value: Any, name: str) -> Array:
        return as_array(self.watcher.real(value), name)

    def read_for(self, value: Any, dtype: DType, name: str) -> Any:
        return read_for(self.watcher.real(value), dtype, name)

    def lifted(self, value: Any) -> Any:
        if not labelled.is_labelled(value.__class__):
            return value
        real = self.watcher.real(value)
        return labelled.from_outside(as_tensor(real, "an operand"), real)

    def capture(self, array: Array) -> ir.Value:
        """Makes a large array a constant of the code, which is passed as an argument.

        The array is copied, unless it is read-only and contiguous. Further uses share that copy.
        """
        place = (array.ctypes.data, array.dtype, array.shape, array.strides)
        if place in self._copies:
            copy, value = self._copies[place]
            if copy is array or have_same_bits(copy, array):
                return value
        is_copied = not (is_constant(array) and array.flags.c_contiguous)
        self._captured_bytes += array.nbytes * is_copied
        if self._captured_bytes > (limit := _memory() // 2):
            raise MemoryError(
                f"the arrays that become constants of a function are copied, and can take at most "
                f"half of the machine's memory, {limit:,} bytes; pass them as arguments"
            )
        copy = np.array(array, order="C") if is_copied else array
        self._captured.append((copy, self._add_argument(array.dtype, array.shape)))
        self._copies[place] = self._captured[-1]
        return self._captured[-1][1]

    def finish(self, returned: Any) -> Traced:
        """Ends the module's function. It returns `returned`, and then each updated input."""
        raise_if_caught(self.refusals)
        returned = self.watcher.opened(returned, is_result=True)
        extra: list[Tensor] = []
        added: dict[int, Maker] = {}

        def add(value: Any, name: str) -> Maker:
            """How a call gets a value that the function has put into a caller's list or dict."""
            if is_value(value) or (
                issubclass(type(value), Proxy) and not handler_of(value).is_local
            ):
                constant = target_of(value)
                return lambda _: constant
            if self.watcher.hidden.real_of(value) is not MISSING:
                own = value._as_tensor(is_shared=True)
                if numbers := [k for k, x in enumerate(self._inputs) if x is own]:
                    return lambda call: call.inputs[numbers[0]]
            if id(value) not in added:
                extra.append(x := _as_result(value, name, may_be_zoned=False))
                is_array = isinstance(value, StandIn) and not x._is_scalar
                kind = np.ndarray if is_array else x._python_type()
                added[id(value)] = as_result(len(extra) - 1, kind)
            return added[id(value)]

        edits, edited_result = list[Edit](), None
        if self.containers is not None and any(self.containers.changed()):
            (edits, edited_result), returned = self.containers.edits(add, returned), None
        leaves: list[Any] = []
        structure = flatten(returned, leaves)
        tensors = list(map(_as_result, leaves, leaf_names(structure, "the result")))
        state = self.watcher.finish()
        for x in self._inputs:
            x.check_scope()
        written = {
            k: x._memory.first_update for k, x in enumerate(self._inputs) if x._memory.updates
        }
        numbers = {id(self._inputs[number]): number for number in written}
        same = {place: numbers[id(x)] for place, x in enumerate(tensors) if id(x) in numbers}
        results = [x for place, x in enumerate(tensors) if place not in same] + extra
        self._end([*((x, None) for x in results), *((self._inputs[k], k) for k in written)])
        return Traced(
            self._module,
            [guard for guard, role in self.conditions.items() if role.is_guard],
            state,
            (self.watcher.hidden.values, self.watcher.hidden.arrays),
            tuple(array for array, _ in self._captured),
            written,
            self._merged,
            [k for k, x in enumerate(self._inputs) if x.weak],
            [Line(*line) for line in self._locations],
            [x.dtype for x in results],
            Returns(
                structure,
                same,
                {k: zone_of(x.dtype) for k, x in enumerate(results) if zone_of(x.dtype)},
            ),
            edits,
            edited_result,
            self.keeps_order if any(map(self._may_be_permuted, results)) else None,
        )

    def _may_be_permuted(self, result: Tensor) -> bool:
        """Not a view of arrays in C order, such as `x.T`, which is returned to transpose it."""
        return not result._in_c_order and (self._has_permuted_input or result._link is None)

    def _end(self, results: list[tuple[Tensor, int | None]]) -> None:
        """Each result comes with the number of the input that it updates, if it does."""
        values = create("func.return", [x.value for x, _ in results]).operands
        for array, value in self._captured:  # Inputs may have been added after it.
            value.replace_all_uses_with(self.block.add_argument(value.type, ir.Location.current))
            self._attributes.append(_attributes_for(array.dtype))
        for number in [ir.BlockArgument(value).arg_number for _, value in self._captured][::-1]:
            self.block.erase_argument(number)
        signature = ir.FunctionType.get(
            [a.type for a in self.block.arguments], [value.type for value in values]
        )
        self._function.attributes["function_type"] = attribute(signature)
        self._function.attributes["arg_attrs"] = attribute(self._attributes)

        def role(x: Tensor, updated: int | None) -> dict[str, Any]:
            if updated is not None:
                return {UPDATES: updated}
            return {ANY_ORDER: True} if self.keeps_order and self._may_be_permuted(x) else {}

        self._function.attributes["res_attrs"] = attribute(
            [_attributes_for(x.dtype) | role(x, k) for x, k in results]
        )


def _as_result(leaf: Any, name: str, may_be_zoned: bool = True) -> Tensor:
    try:
        x = as_tensor(leaf, name)
    except TypeError as error:
        if not hasattr(leaf, "shape"):
            error.args = (f"{error}. {ONLY_ARRAYS}",)
        raise
    if (zone := zone_of(x.dtype)) and not (may_be_zoned and zone.has_columns and x.ndim < 2):
        raise TypeError(
            f"{name} has times in the zone {zone.name}, which an array would lose. Only a column "
            "of pandas, Polars or Arrow is returned with its zone; return a difference of times, "
            "or the counts in UTC, by astype('int64')"
        )
    return x


def _memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _attributes_for(dtype: DType) -> dict[str, Any]:
    """What MLIR's type does not say of a dtype."""
    if is_time(dtype):
        return {TIME: dtype.name}
    return {UNSIGNED: True} if dtype.kind == "u" else {}


@functools.cache
def _import_dialects() -> None:
    """Where there are other threads, MLIR's bindings import these in the middle of a trace. A child
    that is forked just then would wait for that import for ever, so it is done under the lock."""
    with compiling():
        for name in scope.TRACED:
            with suppress(ImportError):
                importlib.import_module(f"mlir.dialects.{name}")


@contextmanager
def tracing(convert: Convert | None = None, merges: bool = False) -> Iterator[Tracer]:
    """Makes a new tracer this thread's scope. Use it inside `recovering()`, as `trace` does."""
    if threading.active_count() > 1:
        _import_dialects()
    with scope.new_context(), ir.Location.unknown(), outside_any():
        tracer = Tracer(convert, merges)
        try:
            with ir.InsertionPoint(tracer.block), scope.entered(tracer):
                yield tracer
        except (AttributeError, IndexError, MemoryError, TypeError, ValueError) as error:
            explain(error, tracer.refusals)
            raise
        finally:
            tracer.close()


def trace(
    function: Callable[[list[Tensor]], Any],
    values: Sequence[Any],
    arrays: Sequence[Array],
    convert: Convert | None = None,
    merges: bool = False,
    keeps_order: bool = False,
) -> Traced:
    """Calls `function` with a tensor for each of `arrays`, which were converted from `values`."""
    with recovering(), tracing(convert, merges) as tracer:
        tracer.keeps_order = keeps_order
        return tracer.finish(function(list(map(tracer.argument, arrays, values))))


def current_tracer() -> Tracer | None:
    """None outside a trace, which includes an operator that is called on MLIR values."""
    tracer = scope.current()
    return tracer if isinstance(tracer, Tracer) else None


def follow(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function of the user's inside a scope, and notes what it reads from outside."""
    entered: Any = scope.current()
    if not hasattr(entered, "watcher"):  # On MLIR values, all that it reads becomes constants.
        entered.convert, entered.watcher = None, Watcher(entered)
    entered.runs_users_code = entered.convert is not None  # An exported file keeps no lines.
    return entered.watcher.follow(function, args, kwargs)
