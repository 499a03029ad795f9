"""How much memory a value keeps alive if it is computed later than the program says.

Sizes are not known yet, so arrays of one rank count as having as many elements.
"""

import math
from collections.abc import Callable, Iterable

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, bits_of, defining_op
from linfuse.passes.rewriting import operations

from .generic import Generic, through_casts

MAX_HELD = 1.5
"""A value is stored where it stands if the temporaries that it is computed from take more than so
many times its bytes, and would stay alive while further ones are made. A sum of many scans then
takes about the memory that NumPy needs."""

_VIEWS = ("tensor.cast", "tensor.collapse_shape", "tensor.expand_shape", "tensor.extract_slice")
_BUFFERS = ("linalg.generic", "scf.", "tensor.concat", "tensor.insert", "tensor.pad")

Temporaries = dict[ir.Value, bool]
"""The temporaries behind a value, each with whether only a small part of it is read."""


def true_rank(value: ir.Value) -> int:
    return sum(size != 1 for size in getattr(value.type, "shape", ()))


def tensors_read_by(generic: Generic) -> list[ir.Value]:
    inside = (value for inputs in generic.inputs_of.values() for value in inputs)
    read = dict.fromkeys([*(x.value for x in generic.inputs), *inside])
    return [through_casts(value) for value in read if isinstance(value.type, ir.ShapedType)]


def temporaries_behind(values: Iterable[ir.Value]) -> Temporaries:
    found: Temporaries = {}
    for value in values:
        is_part = False
        while view := defining_op(value, *_VIEWS):
            is_part |= view.name == "tensor.extract_slice" and _is_small_part(view)
            value = view.operands[0]
        if (source := defining_op(value)) and _makes_an_array(source):
            found[value] = found.get(value, True) and is_part
    return found


def _is_small_part(op: ir.Operation) -> bool:
    sizes = zip(op.attributes["static_sizes"], op.operands[0].type.shape, strict=True)
    has_steps = any(abs(step) > 1 for step in op.attributes["static_strides"])
    return has_steps or any(whole == DYNAMIC != part for part, whole in sizes)


def _makes_an_array(op: ir.Operation) -> bool:
    return op.name.startswith(_BUFFERS) and any(map(true_rank, op.results))


def is_heavy(generic: Generic, held: Temporaries) -> bool:
    """Whether storing the generic's results would free much more memory than those take."""
    results = list(generic.op.results)
    rank = max(map(true_rank, results), default=0)
    weights = (
        math.inf if is_part or true_rank(value) > rank else max(bits_of(value.type), 8)
        for value, is_part in held.items()
        if true_rank(value) >= rank
    )
    return sum(weights) > MAX_HELD * sum(max(bits_of(result.type), 8) for result in results)


class Allocations:
    """Counts the arrays that are made before each operation of a block."""

    def __init__(self, is_stored: Callable[[ir.Operation], bool]) -> None:
        self._is_stored = is_stored
        self._before: dict[ir.Operation, int] = {}

    def lie_between(self, first: ir.Operation, later: ir.Operation) -> bool:
        if first not in self._before:
            count = 0
            for op in operations(first.block):
                self._before[op] = count
                count += _makes_an_array(op) and self._is_stored(op)
        own = _makes_an_array(first) and self._is_stored(first)
        return self._before.get(later, 0) > self._before[first] + own
