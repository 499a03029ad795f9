"""The attribute `linfuse.schedule` as a Python object. docs/compiler/cpu.md defines it.

    linfuse.schedule = {kind = "reduce_along", loop = 1, lanes = 16, unroll = 4}

linfuse writes a checksum beside its own choice. That is how a pass which changes a generic knows
whether to keep the schedule, as the user's, or to let it be chosen again. A copy would not do, as
a search and replace in the printed IR would edit both.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from numbers import Integral
from typing import Any

from mlir import ir

from linfuse.dialect.builder import attribute, int_type
from linfuse.dialect.ir.attributes import SCHEDULE, SCHEDULE_CHECKSUM
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import ancestors

MAX_LANES = 256
"""In all the vectors of one step. That is 4 registers of bytes, and any row below 16 elements
fills whole registers within it. LLVM takes long to split a longer vector."""


class Kind(StrEnum):
    SCALAR = "scalar"
    ELEMENTWISE = "elementwise"
    SHORT_ROWS = "short_rows"
    TRANSPOSE = "transpose"
    REDUCE_ALONG = "reduce_along"
    FIRST_HIT = "first_hit"
    BEST_STEP = "best_step"
    REDUCE_COLUMNS = "reduce_columns"
    REDUCE_ACROSS = "reduce_across"
    REDUCE_IN_ORDER = "reduce_in_order"
    CONTRACTION = "contraction"
    SCATTER = "scatter"


@dataclass(frozen=True)
class Schedule:
    kind: Kind
    loop: int | None = None
    """The loop that runs in the lanes of a vector."""
    lanes: int = 1
    unroll: int = 1
    """Vectors in each step of the main loop. What is left over goes one vector at a time."""
    masked: bool = False
    """Whether to leave out the main loop, and run all vectors under masks. That halves the code."""
    row_blocks: bool = False
    """Whether there is also code for rows that turn out to be short, which then share vectors."""
    row_loop: int | None = None
    """A second loop, of which several steps are taken at once."""
    rows: int = 1
    """Steps of `row_loop` that share a vector, or for a contraction, a tile of registers."""
    columns: int | None = None
    """Outputs that are reduced together."""
    depth: int | None = None
    """Steps of a contraction for which `pack` copies a panel. With None, it copies none."""
    squares: tuple[int, int] | None = None
    """Two loops that `pack` cuts into squares, in which the second runs along memory."""
    task: int | None = None
    """Steps of the parallel loops in one of `tile`'s tasks. With None, it goes by their cost."""

    @property
    def unrolled_lanes(self) -> int:
        return self.lanes * self.unroll


_FIELDS = {
    Kind.SCALAR: ("", "squares"),
    Kind.ELEMENTWISE: ("loop lanes", "unroll masked row_blocks squares"),
    Kind.SHORT_ROWS: ("loop lanes row_loop rows", "squares"),
    Kind.TRANSPOSE: ("loop lanes row_loop", "squares"),
    Kind.REDUCE_ALONG: ("loop lanes", "unroll row_blocks"),
    Kind.FIRST_HIT: ("loop lanes", "unroll row_blocks"),
    Kind.BEST_STEP: ("loop lanes", "unroll row_blocks"),
    Kind.REDUCE_COLUMNS: ("loop lanes columns", "unroll masked row_blocks"),
    Kind.REDUCE_ACROSS: ("loop lanes", "unroll masked"),
    Kind.REDUCE_IN_ORDER: ("loop lanes", "unroll masked"),
    Kind.CONTRACTION: ("loop lanes row_loop rows", "unroll row_blocks depth"),
    Kind.SCATTER: ("", "loop lanes"),
}
"""For each kind, the fields that it needs, and those that it may have besides `task`."""

_SIZES: dict[str, Sequence[int]] = {
    "lanes": (2, 4, 8, 16, 32, 64, 128, MAX_LANES),
    "unroll": (1, 2, 4, 8),
    "rows": range(1, 65),
    "columns": (MAX_LANES, 512, 1024, 2048, 4096),  # Whole vectors, and at most 64 KB of stack.
    "depth": range(1, 8193),
    "task": range(1, 2**40 + 1),
}

_KINDS = {f'"{kind}"': kind for kind in Kind}
_UNSET = Schedule(Kind.SCALAR)


def _needed_and_optional(kind: Kind) -> tuple[list[str], list[str]]:
    needed, optional = _FIELDS[kind]
    return needed.split(), [*optional.split(), "task"]


def fields_of(kind: Kind) -> list[str]:
    needed, optional = _needed_and_optional(kind)
    return needed + optional


def broken_rule(name: str, size: object) -> str | None:
    """What the field `name` must be, if `size` is not that."""
    sizes = _SIZES[name]
    if type(size) is int and size in sizes:
        return None
    allowed = f"from 1 to {sizes[-1]}" if isinstance(sizes, range) else f"one of {sizes}"
    return f"{name} must be {allowed}"


def as_attribute(schedule: Schedule) -> ir.Attribute:
    needed, optional = _needed_and_optional(schedule.kind)
    needed += [name for name in optional if getattr(schedule, name) != getattr(_UNSET, name)]
    return attribute({name: getattr(schedule, name) for name in ("kind", *needed)})


def read_schedule(op: ir.Operation) -> Schedule:
    """Refuses one that is malformed. Whether it fits the generic is not looked at here."""
    return _parsed(op.attributes[SCHEDULE], op)


def _parsed(given: ir.Attribute, op: ir.Operation) -> Schedule:
    if op.name != "linalg.generic":
        raise InvalidIR(f"{SCHEDULE} must be on a linalg.generic, got {op.name}", op.location)

    def refused(rule: str, got: ir.Attribute) -> InvalidIR:
        return InvalidIR(f"{SCHEDULE}{rule}, got {got!s:.200}", op.location)

    if not isinstance(given, ir.DictAttr) or "kind" not in given:
        raise refused(' must be a dictionary with a kind, such as {kind = "scalar"}', given)
    if (kind := _KINDS.get(str(given["kind"]))) is None:
        raise refused(f": kind must be one of {', '.join(_KINDS)}", given["kind"])
    needed, optional = _needed_and_optional(kind)
    names = [name for name in needed + optional if name in given]
    if names[: len(needed)] != needed or len(names) + 1 != len(given):
        rule = f"needs {', '.join(needed) or 'no other field'}, and may have {', '.join(optional)}"
        raise refused(f': the kind "{kind}" {rule}', given)

    def number(name: str, value: ir.Attribute) -> int:
        if not isinstance(value, ir.IntegerAttr) or value.type != int_type(64):
            raise refused(f": {name} must be an integer of type i64", value)
        if name in _SIZES and (rule := broken_rule(name, value.value)):
            raise refused(f": {rule}", value)
        return int(value.value)

    fields: dict[str, Any] = {}
    for name, value in ((name, given[name]) for name in names):
        if name in ("masked", "row_blocks"):
            if str(value) not in ("unit", "true"):
                raise refused(f": {name} takes no value", value)
            fields[name] = True
        elif name == "squares":
            if not isinstance(value, ir.ArrayAttr) or len(value) != 2:
                raise refused(": squares must be two loops, such as [0, 1]", value)
            fields[name] = tuple(number("each loop of squares", loop) for loop in value)
        else:
            fields[name] = number(name, value)
    if (schedule := Schedule(kind, **fields)).unrolled_lanes > MAX_LANES:
        raise refused(f": lanes times unroll must be at most {MAX_LANES}", given)
    return schedule


def get_schedule(op: ir.Operation) -> dict[str, Any]:
    """The fields of an operation's `linfuse.schedule`, with its "kind". Empty if it has none."""
    if SCHEDULE not in op.attributes:
        return {}
    with op.context:
        schedule = read_schedule(op.operation)
    fields = {name: getattr(schedule, name) for name in fields_of(schedule.kind)}
    return {"kind": schedule.kind.value} | {k: v for k, v in fields.items() if v is not None}


def set_schedule(op: ir.Operation, **fields: Any) -> None:
    """Changes fields of a generic's schedule, as in `set_schedule(op, rows=4)`. None removes one.

    A new `kind` keeps the fields that it shares with the old one.
    """
    old = get_schedule(op)
    if isinstance(kind := fields.get("kind"), str) and kind in list(Kind):
        old = {name: value for name, value in old.items() if name in fields_of(Kind(kind))}
    new = {k: _plain(k, v) for k, v in (old | fields).items() if v is not None and v is not False}
    with op.context:
        op.attributes[SCHEDULE] = as_attribute(_parsed(attribute(new), op.operation))
    if SCHEDULE_CHECKSUM in op.attributes:
        del op.attributes[SCHEDULE_CHECKSUM]


def _plain(name: str, value: Any) -> Any:
    """`value` as one that `attribute` takes."""
    if isinstance(value, tuple | list):
        return [_plain(name, each) for each in value]
    if isinstance(value, str) or value is True:
        return value
    if not isinstance(value, Integral) or not -(2**63) <= int(value) < 2**63:
        raise TypeError(f"{name} must be a whole number of 64 bits, got {value!r:.60}")
    return int(value)


def checksum_of(schedule: ir.Attribute) -> ir.Attribute:
    with schedule.context:
        return attribute(zlib.crc32(str(schedule).encode()))


def is_overridden(op: ir.Operation) -> bool:
    """Whether the user has written or changed its schedule. That names the generic's loops by
    their numbers, so no pass may then merge, split or drop one."""
    attributes = op.attributes
    return SCHEDULE in attributes and (
        SCHEDULE_CHECKSUM not in attributes
        or attributes[SCHEDULE_CHECKSUM] != checksum_of(attributes[SCHEDULE])
    )


def forget_default_schedule(changed: ir.Operation) -> None:
    """For a pass that changes a generic, or an operation in its body, in place."""
    for op in ancestors(changed):
        if SCHEDULE_CHECKSUM in op.attributes:
            if SCHEDULE in op.attributes and not is_overridden(op):
                del op.attributes[SCHEDULE]
            del op.attributes[SCHEDULE_CHECKSUM]
