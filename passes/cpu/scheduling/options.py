"""The options of `select-schedule`, which replace sizes in the schedules that linfuse chose."""

from typing import Any

from mlir import ir

from linfuse.dialect.ir.attributes import AUXILIARY
from linfuse.passes.support.schedules import (
    MAX_LANES,
    Kind,
    broken_rule,
    fields_of,
    get_schedule,
    is_overridden,
    set_schedule,
)

_SIZES = ("lanes", "unroll", "rows", "columns", "depth", "task")
_KINDS = [kind.value for kind in Kind if kind != Kind.SCATTER]


def check_options(kind: Any = None, **sizes: Any) -> None:
    """Refuses what no generic could have, when the pipeline is made."""
    if kind is not None and kind not in _KINDS:
        raise ValueError(f"kind must be one of {', '.join(_KINDS)}, got {kind!r:.60}")
    allowed = [name for name in _SIZES if kind is None or name in fields_of(Kind(kind))]
    for name, size in sizes.items():
        if name not in allowed:
            raise ValueError(f"an option must be kind, {', '.join(allowed)}; got {name!r:.60}")
        if rule := broken_rule(name, size):
            raise ValueError(f"{rule}, got {size!r:.60}")
    if (total := sizes.get("lanes", 1) * sizes.get("unroll", 1)) > MAX_LANES:
        raise ValueError(f"lanes times unroll must be at most {MAX_LANES}, got {total}")


def resize(op: ir.Operation, kind: str | None = None, **sizes: int) -> bool:
    """Sets those of `sizes` that the generic's schedule has, and says whether there were any."""
    chosen = get_schedule(op)
    if is_overridden(op) or AUXILIARY in op.attributes:
        return False
    if chosen["kind"] not in ([kind] if kind else _KINDS):
        return False
    if not (sizes := {name: size for name, size in sizes.items() if name in (*chosen, "task")}):
        return False
    for given, other in (("lanes", "unroll"), ("unroll", "lanes")):
        if given in sizes and other in chosen:  # The size that linfuse chose gives way.
            sizes.setdefault(other, min(chosen[other], MAX_LANES // sizes[given]))
    set_schedule(op, **sizes)
    return True
