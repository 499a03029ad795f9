"""Describes an entry on buffers to the runtime: its arguments, results and failures."""

from typing import Any

from mlir import ir

from linfuse.dialect.builder import attribute, defining_op
from linfuse.dialect.ir.attributes import (
    ERROR,
    MESSAGE,
    SIGNED,
    TIME,
    TRANSPOSED,
    UNSIGNED,
    WRITTEN,
)
from linfuse.dialect.ir.dtypes import DType, dtype_of
from linfuse.dialect.ir.locations import sites_to_name
from linfuse.dialect.support.callers import Line
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import body_of, terminator, value_attributes

from .origins import names_a_line

SIGNATURE, ABI_VERSION = "linfuse.signature", 1

_IR_FILES = ("-", "<stdin>", ".mlir")
"""A line in one of these is a site only for a message that does not name it itself."""

Failures = list[dict[str, Any]]


def signature_of(entry: ir.Operation) -> dict[str, Any]:
    """The entry's signature, without the failures that later passes find."""
    return {
        "version": ABI_VERSION,
        "arguments": _describe(entry, "arg_attrs", list(body_of(entry).arguments)),
        "results": _describe(entry, "res_attrs", list(terminator(body_of(entry)).operands)),
    }


def site_of(op: ir.Operation) -> int | list[int] | str | None:
    """The line that a failure of `op` names, or the number that a trace has for it.

    Shared code has several.
    """
    sites = sites_to_name(op.location)
    if numbers := [site for site in sites if isinstance(site, int)]:
        return numbers if len(numbers) > 1 else numbers[0]
    lines = (site for site in sites if isinstance(site, Line) and not site.path.endswith(_IR_FILES))
    return " or ".join(map(str, lines)) or None


def failure_number(check: ir.Operation, failures: Failures) -> int:
    """The number, from 1, of a check's exception and message among `failures`, which it joins."""
    return add_failure(check, check.attributes[ERROR], check.attributes[MESSAGE], failures)


def add_failure(op: ir.Operation, error: Any, message: Any, failures: Failures) -> int:
    failure = {"error": attribute(error), "message": attribute(message)}
    site = site_of(op)
    if site is None and not names_a_line(failure["message"].value):
        site = " or ".join(map(str, sites_to_name(op.location))) or None
    if site is not None:
        failure["site"] = site
    if failure not in failures:
        failures.append(failure)
    return failures.index(failure) + 1


def item_size(type: ir.Type) -> int:
    """The bytes that a scalar or an element of this type takes in memory."""
    return _dtype(type).itemsize


def _dtype(type: ir.Type, unsigned: bool = False) -> DType:
    dtype = dtype_of(type, unsigned)
    assert dtype is not None
    return dtype


def _describe(entry: ir.Operation, key: str, values: list[ir.Value]) -> list[dict[str, Any]]:
    """The dtype, shape and strides of each array, with -1 for what is dynamic."""
    described = []
    for value, own in zip(values, value_attributes(entry, key, len(values)), strict=True):
        type = value.type
        if not isinstance(type, ir.MemRefType):
            raise InvalidIR(
                f"the entry must be on memrefs, got {type}; run check-input and bufferize first",
                entry.location,
            )
        spec: dict[str, Any] = {
            "dtype": own[TIME].value if TIME in own else _dtype(type, UNSIGNED in own).name,
            "shape": [max(size, -1) for size in type.shape],
        }
        if isinstance(type.layout, ir.StridedLayoutAttr):
            spec["strides"] = [max(stride, -1) for stride in type.layout.strides]
        if TRANSPOSED in own and key == "res_attrs":
            spec["order"] = order = axes_in(own, TRANSPOSED, value)
            spec["shape"] = [spec["shape"][order.index(axis)] for axis in range(type.rank)]
        if WRITTEN in own:
            spec["written"] = True
        if SIGNED in own:
            spec["signed"] = True
        described.append(spec)
    return described


def axes_in(attributes: dict[str, Any], name: str, value: ir.Value) -> list[int]:
    """An attribute of an argument or a result that lists each of its axes once."""
    given, rank = attributes[name], getattr(value.type, "rank", 0)
    items = given if isinstance(given, ir.ArrayAttr) else [given, given]
    axes = [item.value if isinstance(item, ir.IntegerAttr) else -1 for item in items]
    if sorted(axes) != list(range(rank)):
        raise InvalidIR(
            f"{name} must list each of {rank} axes once, got {given!s:.100}", value.location
        )
    return axes


def result_numbers(entry: ir.Operation) -> dict[ir.Value, int]:
    """The allocation behind each result, and the result's position."""
    numbers = {}
    for position, value in enumerate(terminator(body_of(entry)).operands):
        while cast := defining_op(value, "memref.cast"):
            value = cast.operands[0]
        if not defining_op(value, "memref.alloc") or value in numbers:
            raise InvalidIR(
                "each result must be a memref.alloc of its own; run bufferize first", entry.location
            )
        numbers[value] = position
    return numbers
