"""Describes the parameters of an exported function, as the file has them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from linfuse._tracing.tracer import is_weak
from linfuse.runtime.inputs.arrays import Array, as_array

from . import trees
from .arguments import NO_VALUE, Argument
from .binding import accepted, in_order
from .constants import spelled
from .example import Example


def parameters_of(example: Example, number_of: Callable[[Array], int]) -> dict[str, Any]:
    """All tracing must be done. `number_of` stores an array in the file."""
    arguments = example.arguments
    return {
        "parameters": [_described(example, k, number_of) for k in range(len(arguments))],
        "positional": sum(argument.is_positional for argument in arguments),
        "keywords": [argument.name for argument in arguments if argument.is_extra_keyword],
    }


def _described(example: Example, number: int, number_of: Callable[[Array], int]) -> dict[str, Any]:
    argument = example.arguments[number]
    name, value, default = argument.name, argument.value, argument.default
    if not argument.is_traced:
        # Left out, it would mean a default for which there is no code.
        spelling = spelled(value)
        is_required = default is not NO_VALUE and value is not default
        if is_required and spelling is None:
            raise TypeError(
                f"{name} has a default, so it must be a value that another process can "
                f"recognize, got {value!r:.60}; close over it instead"
            )
        is_required = is_required and spelling != spelled(default)
        return {"name": name, "fixed": spelling, "required": is_required}
    tree = trees.encode(example.structures[name], name, example.ordered, (number,))
    defaults = _default(example, argument)
    return {
        "name": name,
        "tree": tree,
        "inputs": [
            {"dtype": each.dtype.name, "rank": each.rank, "number": each.is_number}
            | ({"names": each.names} if each.names else {})
            for each in example.inputs_of[name]
        ],
        "default": None if defaults is None else list(map(number_of, defaults)),
    }


def _default(example: Example, argument: Argument) -> list[Array] | None:
    """The leaves of its default, if they are of the example's types."""
    name, inputs = argument.name, example.inputs_of[argument.name]
    if argument.default is not NO_VALUE:
        with suppress(TypeError, ValueError):
            leaves = trees.numbered(example.structures[name], argument.default, name, 0)
            leaves = [(k, in_order(inputs[k], leaf)) for k, leaf in leaves]
            # In another dtype, the function would compute something else with it.
            kinds = [(is_weak(leaf), as_array(leaf, name).dtype) for _, leaf in leaves]
            if kinds == [(inputs[k].is_number, inputs[k].dtype) for k, _ in leaves]:
                return [accepted(inputs[k], leaf, as_array) for k, leaf in leaves]
    return None
