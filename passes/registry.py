"""Passes by name: linfuse's own, and a way to run upstream's."""

from collections.abc import Callable
from typing import TypeAlias

from mlir import ir
from mlir.passmanager import PassManager

from .errors import InvalidIR, diagnosed

Pass: TypeAlias = Callable[[ir.Operation], None]

PASSES: dict[str, Pass] = {}

# These two turn int64 -> float64 -> float32 into one conversion, which rounds differently.
# A pattern's name is its C++ type's, as GCC or Clang spells it.
_UNSOUND = ",".join(
    f"'{namespace}::TruncF{sign}IToFPTo{sign}IToFP'"
    for namespace in ("{anonymous}", "(anonymous namespace)")
    for sign in "SU"
)
CANONICALIZE = f"canonicalize{{disable-patterns={{{_UNSOUND}}}}}"


def name_of(function: Pass) -> str:
    return function.__name__.replace("_", "-")


def register(function: Pass) -> Pass:
    """Makes a function on a module a pass. `move_reshapes` is named `move-reshapes`."""
    PASSES[name_of(function)] = function
    return function


def upstream(module: ir.Operation, *passes: str) -> None:
    """Runs MLIR's own passes, given in its pipeline syntax."""
    manager = PassManager.parse(f"builtin.module({','.join(passes)})")
    manager.enable_verifier(False)  # The driver verifies once, after each of linfuse's passes.
    try:
        with diagnosed(module.context):
            manager.run(module)
    except InvalidIR as error:  # The input was checked, so this is not the user's to mend.
        raise RuntimeError(str(error)) from None


def clean_up(module: ir.Operation) -> None:
    upstream(module, CANONICALIZE, "cse", CANONICALIZE)
