"""Passes by name: linfuse's own and the user's, and a way to run upstream's."""

import functools
import re
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, overload

from mlir import ir
from mlir.passmanager import PassManager

from .errors import InvalidIR, diagnosed

Pass: TypeAlias = Callable[[ir.Operation], None]

_Function = TypeVar("_Function", bound=Callable[..., object])

PASSES: dict[str, Pass] = {}
"""linfuse's own."""

REGISTERED: dict[str, Callable[..., object]] = {}
"""The user's."""

RESERVED: set[str] = set()
"""The names of pipelines and stages, which no pass may have. `composing.py` fills it."""

# These two turn int64 -> float64 -> float32 into one conversion, which rounds differently.
# A pattern's name is its C++ type's, as GCC or Clang spells it.
_UNSOUND = ",".join(
    f"'{namespace}::TruncF{sign}IToFPTo{sign}IToFP'"
    for namespace in ("{anonymous}", "(anonymous namespace)")
    for sign in "SU"
)
CANONICALIZE = f"canonicalize{{disable-patterns={{{_UNSOUND}}}}}"


def name_of(function: Callable[..., object]) -> str:
    """A partial has the name of its function, and a callable object that of its class."""
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__)).replace("_", "-")


@overload
def register(function: _Function, *, name: str | None = None) -> _Function: ...
@overload
def register(*, name: str | None = None) -> Callable[[_Function], _Function]: ...
def register(function: Any = None, *, name: str | None = None) -> Any:
    """Gives a pass a name for pipelines and `linfuse-opt`: `my_pass` becomes `my-pass`.

    Its parameters after the module are its options, as in `my-pass{factor=2}`. Registering a name
    again replaces the pass, but not in the pipelines that have it already.
    """
    if function is None:
        return functools.partial(register, name=name)
    if not callable(function):
        raise TypeError(f"function must be a function of a module, got {function!r:.60}")
    name = name_of(function) if name is None else name
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]+", name):
        raise ValueError(f"name must be given, in letters, digits and dashes; got {name!r:.60}")
    # Not its `__module__`, which `functools.wraps` copies to a user's wrapper.
    home = getattr(function, "__globals__", {}).get("__name__", "")
    if home.startswith("linfuse.passes.") and name == name_of(function):
        PASSES[name] = function
    elif name in PASSES or name in RESERVED:
        raise ValueError(
            f"name must not be that of one of linfuse's passes, stages or pipelines, got {name!r}; "
            "choose another, and use a pipeline's `replace` to run your pass instead"
        )
    else:
        REGISTERED[name] = function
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
