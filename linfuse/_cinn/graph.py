"""What a NetBuilder records: Variables, and the instructions that compute them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from linfuse._support.trees import flatten, unflatten
from linfuse._tracing.tracer import tracing
from linfuse.common import Type
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import DType
from linfuse.dialect.ir.interrupts import recovering


class Variable:
    """An input of a program, or a result of one of its operators. `str` gives its name."""

    def __init__(self, name: str, dtype: DType, shape: Sequence[int]) -> None:
        self._name, self._dtype, self._shape = name, dtype, tuple(shape)

    def name(self) -> str:
        """Its name in the program. `name`, `id` and `str` give the same."""
        return self._name

    id = __str__ = name

    def shape(self) -> list[int]:
        """The size of each axis, or -1 where that depends on the data."""
        return list(self._shape)

    def type(self) -> str:
        """The name of the dtype, such as "float32"."""
        return self._dtype.name

    def __repr__(self) -> str:
        return f"Variable({self._name!r}, {self._dtype}, {self.shape()})"


class Instruction:
    """One call of an operator in a `Program`."""

    def __init__(
        self, name: str, define: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> None:
        leaves: list[Any] = []
        self._name, self._define = name, define
        self._structure = flatten((args, kwargs), leaves)
        self._leaves = list(map(_frozen, leaves))
        self._outputs: list[Variable] = []

    def get_op_type(self) -> str:
        """The name of the builder's method."""
        return self._name

    def get_inputs(self) -> list[Variable]:
        """The Variables that it reads."""
        return [leaf for leaf in self._leaves if isinstance(leaf, Variable)]

    def get_outputs(self) -> list[Variable]:
        """The Variables that it makes."""
        return list(self._outputs)

    def __repr__(self) -> str:
        outputs, inputs = (", ".join(map(str, v)) for v in (self._outputs, self.get_inputs()))
        return f"{outputs} = {self._name}({inputs})"

    def _apply(self, traced: Mapping[Variable, Tensor]) -> Any:
        leaves = (traced[leaf] if isinstance(leaf, Variable) else leaf for leaf in self._leaves)
        args, kwargs = unflatten(self._structure, leaves)
        return self._define(*args, **kwargs)

    def _infer(self, new_name: Callable[[], str]) -> Any:
        """Traces the operator alone, which checks its arguments and gives its Variables."""
        results: list[Tensor] = []
        with recovering(), tracing() as tracer:
            traced = {v: tracer.static_argument(v._dtype, v._shape) for v in self.get_inputs()}
            structure = flatten(self._apply(traced), results)
        for result in results:
            shape = [size if isinstance(size, int) else -1 for size in result.shape]
            self._outputs.append(Variable(new_name(), result.dtype, shape))
        return unflatten(structure, iter(self._outputs))

    def _trace(self, traced: Mapping[Variable, Tensor]) -> dict[Variable, Tensor]:
        results: list[Tensor] = []
        flatten(self._apply(traced), results)
        return dict(zip(self._outputs, results, strict=True))


def _frozen(value: Any) -> Any:
    """An operator's argument as it is now, whatever the user does to it before the program runs."""
    if isinstance(value, Type):
        return value._dtype
    return value.copy() if hasattr(value, "copy") and not isinstance(value, type) else value
