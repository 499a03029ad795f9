"""Passes by name: linfuse's own, and a way to run upstream's."""

from collections.abc import Callable
from typing import TypeAlias

from mlir import ir
from mlir.passmanager import PassManager

Pass: TypeAlias = Callable[[ir.Operation], None]

PASSES: dict[str, Pass] = {}

# These two turn int64 -> float64 -> float32 into one conversion, which rounds differently.
_UNSOUND = ",".join(f"'(anonymous namespace)::TruncF{sign}IToFPTo{sign}IToFP'" for sign in "SU")
CANONICALIZE = f"canonicalize{{disable-patterns={_UNSOUND}}}"


def register(function: Pass) -> Pass:
    """Makes a function on a module a pass. `move_reshapes` is named `move-reshapes`."""
    PASSES[function.__name__.replace("_", "-")] = function
    return function


def upstream(module: ir.Operation, *passes: str) -> None:
    """Runs MLIR's own passes, given in its pipeline syntax."""
    PassManager.parse(f"builtin.module({','.join(passes)})").run(module)


def clean_up(module: ir.Operation) -> None:
    upstream(module, CANONICALIZE, "cse", CANONICALIZE)
