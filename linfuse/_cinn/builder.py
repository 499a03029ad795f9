"""NetBuilder: each call of a method records one instruction."""

import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from linfuse.common import Type
from linfuse.dialect.core import arguments
from linfuse.dialect.core.compute import check_rank, extents
from linfuse.dialect.core.hints import DTypeLike, Flag, Integers
from linfuse.dialect.core.tensor import OPERATORS, Tensor

from .conventions import dtype_named, lengths, text
from .graph import Instruction, Variable
from .methods import METHODS
from .program import Program

if TYPE_CHECKING:
    from .declared import Operators
else:
    Operators = object

MAX_INSTRUCTIONS = 10_000
"""Stops a user's endless loop. The tracer's own limit cannot, as it sees one call at a time."""

_PUBLIC_TYPES = {
    Tensor: Variable,
    Sequence[Tensor]: Sequence[Variable],
    list[Tensor]: list[Variable],
}


class NetBuilder(Operators):
    """Builds a program, one operator at a time.

    Its methods are CINN's operators, and those of linfuse whose names CINN does not use. A method
    checks its arguments at once, and gives a Variable or several.
    """

    def __init__(self, name: str = "") -> None:
        self._name = text(name, "name")
        self._inputs: list[Variable] = []
        self._instructions: list[Instruction] = []
        self._variables: set[Variable] = set()
        self._numbers = itertools.count()

    def name(self) -> str:
        """The name that it was given."""
        return self._name

    __str__ = name

    def create_input(self, type: Type | DTypeLike, shape: Integers, id_hint: str = "") -> Variable:
        """A Variable whose data is given when the program runs."""
        dtype, sizes = dtype_named(type, "type"), lengths(shape, "shape")
        check_rank(len(sizes))
        extents(sizes)
        variable = Variable(text(id_hint, "id_hint") or self._new_name(), dtype, sizes)
        self._inputs.append(variable)
        self._variables.add(variable)
        return variable

    def build(self, in_reverse: Flag = False) -> Program:
        """The `Program` of all calls so far. `in_reverse` is CINN's option, and has no effect."""
        arguments.flag(in_reverse, "in_reverse")
        return Program(self._inputs, self._instructions)

    def _new_name(self) -> str:
        return f"var_{next(self._numbers)}"

    def _record(self, instruction: Instruction, name: Any = None) -> Any:
        for operand in instruction.get_inputs():
            if operand not in self._variables:
                raise ValueError(
                    f"{operand!r} must come from this NetBuilder, but comes from another"
                )
        if len(self._instructions) >= MAX_INSTRUCTIONS:
            raise ValueError(f"a NetBuilder can hold at most {MAX_INSTRUCTIONS:,} instructions")
        results = instruction._infer(lambda: text(name, "name") if name else self._new_name())
        self._instructions.append(instruction)
        self._variables.update(instruction.get_outputs())
        return results

    def _operator_named(self, name: str) -> Callable[..., Any]:
        if name not in OPERATORS:
            raise AttributeError(f"NetBuilder has no operator {name!r}")
        bound: Callable[..., Any] = _as_method(name, OPERATORS[name]).__get__(self)
        return bound

    if not TYPE_CHECKING:  # A type checker that saw it would accept every misspelt name.
        __getattr__ = _operator_named

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *OPERATORS})


def _as_method(name: str, define: Callable[..., Any]) -> Any:
    signature = inspect.signature(define)

    def record(self: NetBuilder, /, *args: Any, **kwargs: Any) -> Any:
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{name}(): {error}") from None
        return self._record(Instruction(name, define, args, kwargs), given.get("name"))

    parameters = [
        parameter.replace(annotation=_PUBLIC_TYPES.get(parameter.annotation, parameter.annotation))
        for parameter in signature.parameters.values()
    ]
    returned = signature.return_annotation
    record.__dict__["__signature__"] = inspect.Signature(
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY), *parameters],
        return_annotation=_PUBLIC_TYPES.get(returned, returned),
    )
    record.__name__, record.__qualname__ = name, f"NetBuilder.{name}"
    record.__doc__ = define.__doc__ and define.__doc__.partition(">>>")[0].rstrip()
    return record


for _name, _define in METHODS.items():
    setattr(NetBuilder, _name, _as_method(_name, _define))
