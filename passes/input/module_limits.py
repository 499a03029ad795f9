"""Refuses modules that are too large or too deep for MLIR's recursive walks, and for the passes."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from mlir import ir

from linfuse.dialect.ir import checks
from linfuse.passes.errors import InvalidIR, TooLarge
from linfuse.passes.rewriting import attributes_of, functions, operations, symbol_name

from .text_limits import MAX_CHARACTERS, MAX_NESTING, SHAPE_RULE

MAX_DEPTH = 64
"""Of regions and calls in one another. Passes take several of Python's frames for each."""

_OPERANDS_AS_ONE = 8
"""This many operands count as one more operation, since passes spend time on each operand."""


class _Place(NamedTuple):
    """A location, which the bindings hash only as an attribute."""

    attr: ir.Attribute

    def location(self) -> ir.Location:
        return ir.Location.from_attr(self.attr, self.attr.context)


def check_nesting(module: ir.Operation) -> None:
    """For a module that was built, not parsed. Verifying or printing it first could overflow."""
    parts: Counter[Any] = Counter()
    for depth, op in _nested(module):
        if depth > MAX_NESTING:
            raise InvalidIR(f"regions can be nested {MAX_NESTING} deep", op.location)
        arguments = (a for region in op.regions for block in region for a in block.arguments)
        parts.update(value.type for value in (*op.results, *arguments))
        parts.update(
            [*(op.attributes[k].attr for k in range(len(op.attributes))), _Place(op.location.attr)]
        )
    count = 0
    for _ in range(MAX_NESTING):
        outer, parts = parts, Counter()
        for whole, times in outer.items():
            for part in parts_of(whole):
                parts[part] += times
        if (count := count + parts.total()) > MAX_CHARACTERS:
            raise InvalidIR(f"IR can have {MAX_CHARACTERS:,} characters, and this would have more")
    if parts:
        raise InvalidIR(f"attributes, types and locations can be nested {MAX_NESTING} deep")


def check_names(op: ir.Operation) -> None:
    """A string in MLIR may hold any bytes, but the passes read these ones as Python's text."""
    try:
        for name, value in attributes_of(op).items():
            if name in ("sym_name", "callee", "msg") or name.startswith("linfuse."):
                getattr(value, "value", None)
            elif name in ("arg_attrs", "res_attrs") and op.name == "func.func":
                [named.name for attributes in value for named in attributes]
    except (RuntimeError, UnicodeError):
        raise InvalidIR("names and messages must be valid UTF-8", op.location) from None


def _nested(root: ir.Operation) -> Iterator[tuple[int, ir.Operation]]:
    """Each operation with its depth, without recursion."""
    waiting = [(0, root)]
    while waiting:
        yield (found := waiting.pop())
        depth, op = found
        for block in (block for region in op.regions for block in region):
            waiting += [(depth + 1, inner) for inner in reversed(operations(block))]


def parts_of(whole: Any) -> list[Any]:
    """The attributes, types and expressions directly inside another."""
    match whole:
        case ir.ArrayAttr():
            return list(whole)
        case ir.DictAttr():
            return [whole[k].attr for k in range(len(whole))]
        case ir.TypeAttr():
            return [whole.value]
        case ir.AffineMapAttr():
            return list(whole.value.results)
        case ir.AffineBinaryExpr():
            return [whole.lhs, whole.rhs]
        case _Place():
            return [_Place(part.attr) for part in _places_in(whole.location())]
        case ir.FunctionType():
            return [*whole.inputs, *whole.results]
        case ir.TupleType():
            return list(map(whole.get_type, range(whole.num_types)))
        case ir.RankedTensorType() | ir.MemRefType() | ir.VectorType():
            if math.prod(max(size, 1) for size in whole.shape) > checks.MAX_ELEMENTS:
                raise TooLarge(SHAPE_RULE)
            encoding = getattr(whole, "encoding", None)
            return [whole.element_type, *([] if encoding is None else [encoding])]
    return []


def _places_in(location: ir.Location) -> list[ir.Location]:
    if location.is_a_callsite():
        return [location.callee, location.caller]
    if location.is_a_fused():
        return list(location.locations)
    return [location.child_loc] if location.is_a_name() else []


def check_inlined_size(module: ir.Operation, entry: ir.Operation) -> None:
    """Functions that each call the next twice are exponential once they are inlined."""
    _Inlining(module).measure(entry, ())


class _Inlining:
    def __init__(self, module: ir.Operation) -> None:
        self._defined = {symbol_name(function): function for function in functions(module)}
        self._measured: dict[ir.Operation, tuple[int, int]] = {}

    def measure(self, function: ir.Operation, callers: tuple[ir.Operation, ...]) -> tuple[int, int]:
        """The operations and the depth that `function` has with its calls inlined."""
        defined, measured = self._defined, self._measured
        size = deepest = 0
        for depth, op in _nested(function):
            size += 1 + len(op.operands) // _OPERANDS_AS_ONE
            if op.name == "func.call" and (callee := defined.get(op.attributes["callee"].value)):
                if callee in (*callers, function):
                    raise cannot_inline(op)
                if callee not in measured and len(callers) < MAX_DEPTH:
                    measured[callee] = self.measure(callee, (*callers, function))
                more, deeper = measured.get(callee, (0, MAX_DEPTH))
                size, depth = size + more, depth + deeper
            if (deepest := max(deepest, depth)) > MAX_DEPTH:
                raise InvalidIR(f"regions and calls can be nested {MAX_DEPTH} deep", op.location)
            if size > checks.MAX_OPERATIONS:
                rule = f"a program can have at most {checks.MAX_OPERATIONS:,} operations"
                raise InvalidIR(f"{rule}, with its calls inlined", op.location)
        return size, deepest


def cannot_inline(call: ir.Operation) -> InvalidIR:
    callee = call.attributes["callee"]
    return InvalidIR(f"{callee} is external or recursive, and cannot be inlined", call.location)
