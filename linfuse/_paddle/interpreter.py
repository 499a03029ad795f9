"""Checks a program against the table of rules, and traces it by applying them in order."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linfuse._support.files import blaming
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import is_float, named
from linfuse.dialect.ir.shaped import MAX_RANK
from linfuse.runtime.inputs.arrays import Array

from . import ops  # noqa: F401 (It fills the table.)
from .folding import fold
from .program import DTYPES, Operation, Program, Type
from .rules import RULES, Rule
from .values import Value, is_simple, xp

MAX_ELEMENTS = 1 << 30
"""What the fixed sizes of a tensor may multiply to, unless a parameter is larger. Without it, a
file of a few bytes could ask for all memory."""

_CONSTANTS = ("full", "full_int_array")
_IN_PLACE = ("set_value_", "set_value_with_tensor_")


@dataclass(frozen=True)
class _Step:
    operation: Operation
    rule: Rule
    keywords: dict[str, Any]

    @property
    def results(self) -> list[tuple[int, Type | tuple[Type, ...]]]:
        return list(self.operation.results.items())[: self.rule.results or None]


def _each(declared: Type | tuple[Type, ...]) -> tuple[Type, ...]:
    return declared if isinstance(declared, tuple) else (declared,)


def _fixed_factor(size: Dim) -> int:
    return size if isinstance(size, int) else max(size.terms.values())


def _unsupported(program: Program) -> Iterator[str]:
    used = {*program.outputs, *(value for op in program.operations for value in op.operands)}
    types = [variable.type for variable in (*program.inputs, *program.parameters)]
    for operation in program.operations:
        yield from (name for name in (operation.name, *operation.nested) if name not in RULES)
        if rule := RULES.get(operation.name):
            yield from (f"{operation.name} with {what}" for what in rule.refusals(operation))
            for number, (value, declared) in enumerate(operation.results.items()):
                if number < rule.results or not rule.results:
                    types += _each(declared)
                elif value in used:
                    yield f"result {number} of {operation.name}"
    yield from (f"the type {t.dtype}" for t in types if t.dtype not in DTYPES.values())


def check_support(program: Program) -> None:
    if missing := sorted(set(_unsupported(program))):
        raise ValueError(
            f"{program.path}: the model uses operators that are not supported: {', '.join(missing)}"
        )


class Interpreter:
    """For a program that has passed `check_support`."""

    def __init__(self, program: Program, parameters: dict[int, Array]) -> None:
        self._program, self._constants = program, dict(parameters)
        self._limit = max([MAX_ELEMENTS, *(array.size for array in parameters.values())])
        self._steps: list[_Step] = []
        types: dict[int, Type | tuple[Type, ...]] = {
            variable.value: variable.type for variable in (*program.inputs, *program.parameters)
        }
        with blaming(program.path):
            for variable in program.inputs:
                self._check_size(variable.type.shape)
            for operation in program.operations:
                try:
                    self._add(operation, [types.get(value) for value in operation.operands])
                except (ValueError, OverflowError) as error:
                    raise ValueError(f"{operation} is malformed: {error}") from None
                types |= operation.results

    def _add(self, operation: Operation, operands: list[Type | tuple[Type, ...] | None]) -> None:
        if not operation.results:
            raise ValueError("it has no result")
        rule = RULES[operation.name]
        rule.check_operands(operands)
        step = _Step(operation, rule, rule.keywords(operation))
        for _, declared in step.results:
            for type in _each(declared):
                self._check_size(type.shape)
        self._check_size(step.keywords.get("shape", ()))
        if operation.name in _CONSTANTS:
            self._constants[step.results[0][0]] = rule([], step.keywords)
        else:
            self._steps.append(step)

    def _check_size(self, shape: Sequence[Dim]) -> None:
        fixed = [factor for factor in map(_fixed_factor, shape) if factor > 1]
        if len(fixed) > MAX_RANK or math.prod(fixed) > self._limit:
            raise ValueError(
                f"a tensor with the sizes {fixed!s:.80} is too large: fixed sizes can multiply to "
                f"at most {self._limit}"
            )
        if not all(map(is_simple, shape)):
            raise ValueError("a size is the outcome of too much arithmetic")

    def trace(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        values: dict[int, Any] = {number: Value(array) for number, array in self._constants.items()}
        for variable, tensor in zip(self._program.inputs, inputs, strict=True):
            values[variable.value] = Value(tensor)
        for step in self._steps:
            operation = step.operation
            try:
                results = self._apply(step, [values.get(value) for value in operation.operands])
            except (ArithmeticError, IndexError, MemoryError, TypeError, ValueError) as error:
                # The inputs may be at fault, and raise the same when the code is compiled already.
                kind = type(error) if type(error) in (IndexError, MemoryError) else ValueError
                raise kind(f"{self._program.path}: {operation}: {error}") from None
            values.update(zip(operation.results, results, strict=False))
            if operation.name in _IN_PLACE:
                values[operation.operands[0]] = results[0]
        return [values[value].tensor() for value in self._program.outputs]

    def _apply(self, step: _Step, operands: list[Any]) -> list[Any]:
        declared = [type for _, type in step.results]
        if isinstance(first := declared[0], Type):
            dtype, rank = named(first.dtype), len(first.shape)
            if known := fold(step.operation.name, operands, step.keywords, dtype, rank):
                return [known]
        given = step.rule(operands, step.keywords)
        return self._values([given] if step.rule.results == 1 else list(given), declared)

    def _values(self, results: Any, types: Sequence[Type | tuple[Type, ...]]) -> list[Any]:
        if not isinstance(results, list) or len(results) != len(types):
            raise ValueError(f"it does not give the {len(types)} results that the file declares")
        return [
            self._values(result, type) if isinstance(type, tuple) else self._value(result, type)
            for result, type in zip(results, types, strict=True)
        ]

    def _value(self, result: Any, declared: Type) -> Value:
        """Rounds to the declared dtype, so that rules can compute in a wider one."""
        if not isinstance(result, Value | Tensor | np.ndarray):
            raise ValueError("it gives several tensors, where the file declares one")
        self._check_size(result.shape)
        dtype = named(declared.dtype)
        # Paddle declares that exp of an integer is an integer, and then gives a float.
        if result.dtype != dtype and (is_float(dtype) or not is_float(result.dtype)):
            return Value(xp.astype(result.tensor() if isinstance(result, Value) else result, dtype))
        return result if isinstance(result, Value) else Value(result)
