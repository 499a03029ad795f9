"""A built program: compiles the instructions that its outputs need, and runs them."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from linfuse._compiling.building import build
from linfuse._compiling.lowering import Lowered
from linfuse._support.settings import target_named
from linfuse._tracing.tracer import Traced, tracing
from linfuse.common import Target
from linfuse.dialect.ir.dtypes import is_bfloat16
from linfuse.dialect.ir.interrupts import recovering
from linfuse.runtime import Executable
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.dlpack import CPU, capsule_for
from linfuse.runtime.inputs.frames import has_categories

from .graph import Instruction, Variable


class Tensor:
    """An output of a program."""

    def __init__(self, array: Any, as_bits: bool = False) -> None:
        self._array, self._as_bits = array, as_bits

    def numpy(self, target: Target | None = None) -> Array:
        """The values as a NumPy array. bfloat16 comes as uint16 unless an input was bfloat16."""
        array = np.asarray(self._array)
        return array.view(np.uint16) if self._as_bits and is_bfloat16(array.dtype) else array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """What `numpy` gives, but that a cast of bfloat16 takes its values and not its bits."""
        return np.array(self.numpy() if dtype is None else self._array, dtype, copy=copy)

    def shape(self) -> list[int]:
        """The size of each axis."""
        return list(self._array.shape)

    def _exchange_protocol(self, name: str) -> Any:
        """Other libraries take the output where it is, on the device too."""
        if name not in ("__cuda_array_interface__", "__dlpack__", "__dlpack_device__"):
            raise AttributeError(f"Tensor has no attribute {name!r}")
        if name == "__dlpack__" and type(self._array) is np.ndarray:
            return self._host_capsule if is_bfloat16(self._array.dtype) else self._array.__dlpack__
        return getattr(self._array, name)

    if TYPE_CHECKING:  # A type checker that saw `__getattr__` would accept every misspelt name.
        __cuda_array_interface__: Any
        __dlpack__: Any
        __dlpack_device__: Any
    else:
        __getattr__ = _exchange_protocol

    def _host_capsule(self, *, max_version: tuple[int, int] | None = None, **_: Any) -> Any:
        """NumPy exports no bfloat16. A copy suits a consumer whether it asks for one or not."""
        copy = self._array.copy()
        return capsule_for(copy.ctypes.data, copy, (CPU, 0), max_version, is_copy=True)


class Program:
    """What `NetBuilder.build` returns, ready to run. `program[i]` is one of its instructions."""

    def __init__(self, inputs: Sequence[Variable], instructions: Sequence[Instruction]) -> None:
        self._inputs, self._instructions = list(inputs), list(instructions)
        self._variables = [*inputs, *(v for step in instructions for v in step.get_outputs())]
        self._known = set(self._variables)
        self._compiled: dict[Any, Executable] = {}

    def size(self) -> int:
        """The number of instructions."""
        return len(self._instructions)

    def get_inputs(self) -> list[Variable]:
        """The Variables that `create_input` made."""
        return list(self._inputs)

    def __getitem__(self, position: int) -> Instruction:
        return self._instructions[position]

    def __str__(self) -> str:
        return "\n".join(map(str, self._instructions))

    def build_and_get_output(
        self,
        target: Target,
        feed_list: Sequence[Variable],
        feed_datas: Sequence[Any],
        fetch_list: Sequence[Variable],
        passes: Sequence[str] = (),
        scope: None = None,
    ) -> list[Tensor]:
        """Computes `fetch_list` from one array for each of `feed_list`. The first call compiles.

        `passes` name CINN's passes, and have no effect.
        """
        pipeline = _pipeline(target, passes)
        if scope is not None:
            raise TypeError(f"scope must be None, as all data is fed; got {scope!r:.60}")
        for name, variables in (("feed_list", feed_list), ("fetch_list", fetch_list)):
            _check_items(variables, name, Variable, "Variables")
            if strangers := [v for v in variables if v not in self._known]:
                raise ValueError(f"{name} must be Variables of this program, got {strangers[0]!r}")
        if not isinstance(feed_datas, list | tuple):
            raise TypeError(f"feed_datas must be a list of arrays, got {type(feed_datas).__name__}")
        if len(feed_datas) != len(feed_list):
            raise ValueError(
                "feed_datas must hold an array for each of the "
                f"{len(feed_list)} inputs, got {len(feed_datas)}"
            )
        key = (target, tuple(feed_list), tuple(fetch_list))
        if key not in self._compiled:
            traced = self._trace(feed_list, fetch_list)
            self._compiled[key] = build(traced.module, pipeline, traced.captured)
        executable = self._compiled[key]
        names = [f"the data for input {variable.name()!r}" for variable in feed_list]
        for name, data in zip(names, feed_datas, strict=True):
            if has_categories(data) and any(
                x.get_op_type() == "one_hot" for x in self._instructions
            ):
                raise TypeError(
                    f"{name} holds categories, of which a program sees the values and one_hot "
                    "needs the codes; feed the codes, or numpy.asarray of it for the values"
                )
        arrays = executable._accept(list(map(_as_declared, feed_list, feed_datas)), names)
        as_bits = not any("bfloat16" in str(getattr(data, "dtype", "")) for data in feed_datas)
        return [Tensor(result, as_bits) for result in executable._launch(arrays, None)]

    def apply_pass(
        self, fetch_ids: Collection[str], target: Target, passes: Sequence[str] = ()
    ) -> int:
        """How many kernels compute the Variables named in `fetch_ids`, after fusion.

        With no names, it counts for the Variables that no instruction reads. The program stays as
        it is.
        """
        pipeline = _pipeline(target, passes)
        _check_items(list(fetch_ids) if isinstance(fetch_ids, set) else fetch_ids, "fetch_ids")
        if unknown := set(fetch_ids) - {variable.name() for variable in self._variables}:
            raise ValueError(f"fetch_ids must name Variables of this program, got {min(unknown)!r}")
        used = {*self._inputs, *(v for step in self._instructions for v in step.get_inputs())}
        outputs = [
            v for v in self._variables if (v.name() in fetch_ids if fetch_ids else v not in used)
        ]
        return len(Lowered(self._trace(self._inputs, outputs).module, pipeline).kernels)

    def _trace(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Traced:
        fed = set(inputs)
        if len(fed) < len(inputs):
            raise ValueError("feed_list must name each Variable once")
        needed, steps = set(outputs) - fed, []
        for step in reversed(self._instructions):
            if not needed.isdisjoint(step.get_outputs()):
                needed.update(set(step.get_inputs()) - fed)
                steps.append(step)
        if missing := [variable for variable in self._inputs if variable in needed]:
            raise ValueError(f"feed_list must include {missing[0]!r}, on which the outputs depend")
        with recovering(), tracing() as tracer:
            traced = {v: tracer.static_argument(v._dtype, v._shape) for v in inputs}
            for step in reversed(steps):
                traced.update({v: x for v, x in step._trace(traced).items() if v not in fed})
            return tracer.finish([traced[variable] for variable in outputs])


def _check_items(items: Any, name: str, kind: type = str, plural: str = "strings") -> None:
    if not isinstance(items, list | tuple) or not all(isinstance(item, kind) for item in items):
        raise TypeError(f"{name} must be a list of {plural}, got {items!r:.60}")


def _pipeline(target: Any, passes: Any) -> str:
    if not isinstance(target, Target):
        raise TypeError(
            f"target must be a common.Target, such as DefaultHostTarget(), got {target!r:.60}"
        )
    _check_items(passes, "passes")
    return target_named(target._name)


def _as_declared(variable: Variable, data: Any) -> Any:
    """CINN copies bytes, so programs feed bfloat16 as uint16, and take liberties with shapes."""
    if type(data) is not np.ndarray and not isinstance(data, np.generic):
        return data
    array, shape = np.asarray(data), variable._shape
    if is_bfloat16(variable._dtype) and array.dtype == np.uint16:
        array = array.view(variable._dtype)
    given, declared = ([size for size in sizes if size != 1] for sizes in (array.shape, shape))
    is_flat = array.ndim == 1 and -1 not in shape and array.size == np.prod(shape, dtype=int)
    return array.reshape(shape) if given == declared or is_flat else array
