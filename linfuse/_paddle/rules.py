"""The table of supported operators, and how an operation of the file is matched to its rule.

A rule is a function that calls linfuse's operators. Its positional parameters take the operands,
in the form that their annotations name, and its keyword-only ones take attributes by name. An
attribute outside a `Literal` makes the operation unsupported. A parameter `result` takes the type
that the file gives the first result.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args, get_origin

from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor

from .program import Operation, Type
from .values import Value

Dims: TypeAlias = Annotated[list[Dim], Value.dims]
OneDim: TypeAlias = Annotated[Dim, Value.dim]
Axes: TypeAlias = Annotated[list[int], Value.integers]
Axis: TypeAlias = Annotated[int, Value.integer]
Parts: TypeAlias = Annotated[tuple[Type, ...], "the types of a result that is several tensors"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_KINDS: dict[Any, str] = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
    list[int]: "a list of integers",
    list[float]: "a list of numbers",
}


def _is(value: Any, kind: Any) -> bool:
    if get_origin(kind) is list:
        return isinstance(value, list) and all(_is(item, *get_args(kind)) for item in value)
    if type(value) is int:
        return kind in (int, float) and abs(value) <= 1 << 63
    return type(value) is kind or (kind is float and type(value) is bool)


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    operands: list[inspect.Parameter]
    attributes: dict[str, inspect.Parameter]
    results: int
    """How many of the results it gives. The others serve training."""

    def refusals(self, operation: Operation) -> list[str]:
        """The attributes that have a value which is not supported."""
        return [
            f"{name}={operation.attributes[name]!a:.40}"
            for name, parameter in self.attributes.items()
            if get_origin(parameter.annotation) is Literal
            and name in operation.attributes
            and operation.attributes[name] not in get_args(parameter.annotation)
        ]

    def keywords(self, operation: Operation) -> dict[str, Any]:
        """The attributes that the function takes."""
        found: dict[str, Any] = {}
        for name, parameter in self.attributes.items():
            kind, key = parameter.annotation, name.removesuffix("_")
            if name == "result":
                found[name] = next(iter(operation.results.values()))
                if isinstance(found[name], tuple) != (kind is Parts):
                    raise ValueError("its result has the wrong type")
            elif key in operation.attributes:
                found[name] = operation.attributes[key]
                if get_origin(kind) is not Literal and not _is(found[name], kind):
                    raise ValueError(f"its attribute {key} must be {_KINDS[kind]}")
            elif parameter.default is parameter.empty:
                raise ValueError(f"it lacks the attribute {key}")
        return found

    def _kinds(self, count: int) -> list[Any]:
        kinds = [parameter.annotation for parameter in self.operands]
        if self.operands and self.operands[0].kind is inspect.Parameter.VAR_POSITIONAL:
            return kinds * count
        if count != len(kinds):
            raise ValueError(f"it must have {len(kinds)} operands, got {count}")
        return kinds

    def check_operands(self, types: list[Type | tuple[Type, ...] | None]) -> None:
        for number, (given, kind) in enumerate(zip(types, self._kinds(len(types)), strict=True)):
            if given is None and type(None) not in get_args(kind):
                raise ValueError(f"its operand {number} is missing")
            is_list = get_origin(kind) is list
            if isinstance(given, tuple) != is_list and kind is not Dims:
                wanted = "a list of tensors" if is_list else "one tensor"
                raise ValueError(f"its operand {number} must be {wanted}")

    def __call__(self, operands: list[Any], keywords: dict[str, Any]) -> Any:
        return self.function(*map(_in_form, operands, self._kinds(len(operands))), **keywords)


def _in_form(operand: Any, kind: Any) -> Any:
    if operand is None or kind in (Value, Value | None, list[Value]):
        return operand
    if isinstance(operand, list):
        if kind is Dims:
            return [value.dim() for value in operand]
        return [value.tensor() for value in operand]
    return operand.tensor() if kind in (Tensor, Tensor | None) else get_args(kind)[1](operand)


RULES: dict[str, Rule] = {}


def rule(*names: str, results: int = 1) -> Callable[[_Function], _Function]:
    """Makes a function the rule for the operators of these names, or else of its own name."""

    def register(function: _Function) -> _Function:
        parameters = inspect.signature(function).parameters.values()
        operands = [p for p in parameters if p.kind is not p.KEYWORD_ONLY]
        attributes = {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY}
        for name in names or [function.__name__]:
            RULES[name] = Rule(function, operands, attributes, results)
        return function

    return register
