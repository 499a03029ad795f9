"""The `len` of a twin, which keeps a length symbolic wherever that cannot be told from an int.

C code refuses a `Size` for an int, or takes it for some other object. So the function's code must
show that each use of the length is one of these, and any other use gets the plain int:

    x.sum() / len(x)      arithmetic, a comparison, a test of its truth, `min` or `max`
    x[: len(x) // 2]      a slice, or a subscript of an array
    np.arange(len(x))     an argument of one of NumPy's functions that take a shape
    n = len(x)            a local variable that has only such uses

Arithmetic with another int asks the same of its result. The left operand has the first say in
`matrix * len(x)`, so the length is plain too where that may be an object of another library.
"""

from __future__ import annotations

import dis
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any

import numpy as np

from linfuse._support.operands import leaves
from linfuse._tracing.labelled.base import Labelled
from linfuse.dialect.core import sizes
from linfuse.dialect.core.sizes import Size
from linfuse.dialect.core.stand_ins import StandIn
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.support import callers

from . import uses
from .arrays import KnownArray
from .fingerprints import codes_in
from .kinds import is_value, package_of
from .operands import names_of
from .proxies import target_of
from .uses import Steps

_ARITHMETIC = {f"{sign}{end}" for sign in ("+", "-", "*", "/", "//", "%") for end in ("", "=")}
_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "getitem", "setitem")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_TAKE_A_SHAPE = "arange empty eye full identity linspace ones reshape tri zeros".split()
_EXTREMA = ("max", "min")
_READ_VARIABLES = ("eval", "evaluate", "exec", "locals", "query", "vars")
"""They find a variable by its name, as `frame.query("age > @n")` does."""


def len_for(frame: FrameType) -> Callable[[Any], Any]:
    """What `frame` gets as it loads `len`. It is Python's own unless it is called on the spot."""
    call = _call_of_step(frame.f_code, frame.f_lasti) if callers.is_users(frame) else None
    return len if call is None else functools.partial(_len, call)


def _len(call: int, value: Any, /) -> Any:
    if not issubclass(type(value), Tensor | KnownArray | Labelled):
        return len(value)
    shape = (value._tensor if issubclass(type(value), Labelled) else value).shape
    return _for_its_uses(shape[0], sys._getframe(1), call) if shape else len(value)


def _for_its_uses(size: sizes.Dim, frame: FrameType, at: int) -> sizes.Dim:
    if isinstance(size, int) or sizes.hint(size) is None:  # If the data decide, there is no int.
        return size
    known: Any = frame.f_globals
    watcher, names = known.watcher, known.real  # A look at the real globals counts as no read.
    owners, is_kept = _owners(frame.f_code, at)
    stays = watcher.is_open and not watcher.has_foreign_operators
    stays = stays and all(x is not None and _takes_sizes(x, frame, names) for x in owners)
    if stays and is_kept:  # What the function makes later must be NumPy's too.
        steps = (step for code in codes_in(frame.f_code) for step in _steps(code))
        named = [names.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"]
        stays = all(map(_is_numeric, leaves([*named, *frame.f_locals.values()])))
    return Length(size.terms) if stays else int(size)


def _takes_sizes(owner: dis.Instruction, frame: FrameType, names: dict[str, Any]) -> bool:
    """Whether the step loads an array, NumPy, or Python's `min` or `max`."""
    name = names_of(owner)[0]
    if owner.opname == "LOAD_GLOBAL":
        value = names.get(name)
    else:
        value = frame.f_locals.get(name) if owner.opname.startswith(uses.VARIABLES) else None
    is_array = issubclass(type(value), Tensor | KnownArray) or type(value) is np.ndarray
    is_builtin = owner.opname == "LOAD_GLOBAL" and name in _EXTREMA and name not in names
    return is_array or is_builtin or target_of(value) is np


def _is_numeric(value: Any) -> bool:
    value = target_of(value)
    return is_value(value) or package_of(value) in ("linfuse", "math", "numpy")


def has_operators(kind: type) -> bool:
    """Whether a class does arithmetic or subscripts in Python code of its own."""
    return any(type(getattr(kind, f"__{name}__", None)) is FunctionType for name in _OPERATORS)


_steps = functools.lru_cache(uses.steps_of)


@functools.lru_cache
def _call_of_step(code: CodeType, offset: int) -> int | None:
    steps = _steps(code)
    at = uses.step_at(steps, offset)
    is_direct = steps[at].argval == "len" and uses.user_of(steps, at) == uses.call_of(steps, at)
    return uses.call_of(steps, at) if is_direct else None


@functools.lru_cache
def _owners(code: CodeType, at: int) -> tuple[list[dis.Instruction | None], bool]:
    """The steps that load what is subscripted or called with the value of step `at`, and whether a
    variable keeps it. None stands for a use that needs an int."""
    steps, variables = _steps(code), set[str]()
    owners = list(_follow(steps, at, variables))
    is_found = any(name in code.co_names for name in _READ_VARIABLES)
    if variables and (is_found or any(step.opname == "IMPORT_NAME" for step in steps)):
        owners.append(None)
    return owners, bool(variables)


def _follow(steps: Steps, at: int, variables: set[str]) -> Iterator[dis.Instruction | None]:
    following, user = steps[at + 1], uses.user_of(steps, at)
    if following.opname.startswith("STORE_FAST"):
        yield from _follow_variable(steps, names_of(following)[0], variables)
    elif following.opname.startswith(("POP_JUMP", "TO_BOOL", "UNARY_NOT")):
        return
    elif user is None:
        yield None
    else:
        yield from _follow_into(steps, user, variables)


def _follow_variable(
    steps: Steps, name: str, variables: set[str]
) -> Iterator[dis.Instruction | None]:
    if name in variables:
        return
    variables.add(name)
    for at, step in enumerate(steps):
        if "LOAD_FAST" not in step.opname or name not in (names := names_of(step)):
            continue
        if len(names) == 1:
            yield from _follow(steps, at, variables)
        elif (user := uses.user_of(steps, at)) is None:
            yield None
        elif names[1] == name and user != at + 1:
            yield None  # From Python 3.13 a step may load two, and has the place of the first.
        elif names[1] == name or step.opname.startswith("LOAD"):
            yield from _follow_into(steps, user, variables)


def _follow_into(steps: Steps, user: int, variables: set[str]) -> Iterator[dis.Instruction | None]:
    step, callee = steps[user], uses.callee_of(steps, user)
    if step.opname == "COMPARE_OP" or (step.opname == "BINARY_OP" and step.argrepr in _ARITHMETIC):
        return
    if step.opname in ("BINARY_SLICE", "BUILD_SLICE", "STORE_SLICE"):
        return
    if step.opname == "BUILD_TUPLE" and (outer := uses.user_of(steps, user)) is not None:
        yield _owner(steps, outer)
    elif callee in _EXTREMA:
        first = uses.first_of(steps, user)
        yield first if first is not None and first.argval == callee else None
        yield from _follow(steps, user, variables)
    else:
        yield _owner(steps, user)


def _owner(steps: Steps, at: int) -> dis.Instruction | None:
    takes_sizes = uses.is_subscript(steps[at]) or uses.callee_of(steps, at) in _TAKE_A_SHAPE
    return uses.first_of(steps, at) if takes_sizes else None


def _method(name: str, is_reflected: bool = False) -> Callable[[Length, Any], Any]:
    function = getattr(operator, name)
    of_size = getattr(Size, f"__{'r' * is_reflected}{name}__")

    def method(self: Length, other: Any) -> Any:
        frame, kind = sys._getframe(1), type(other)
        is_users = callers.is_users(frame)
        is_ours = not is_users and frame.f_globals.get("__name__", "").startswith("linfuse.")
        is_traced = issubclass(kind, Tensor | StandIn) or kind is Size
        if is_ours or is_traced or (name in _COMPARISONS and kind in (int, Length)):
            return of_size(self, other)
        steps = _steps(frame.f_code) if is_users else ()
        at = uses.step_at(steps, frame.f_lasti)
        is_operator = is_users and steps[at].opname == "BINARY_OP"
        if is_operator and kind in (int, Length) and name != "truediv":
            if name in ("add", "sub", "mul") or (self if is_reflected else other) != 0:
                return _for_its_uses(sizes.unless_huge(of_size(self, other)), frame, at)
        if not is_reflected:
            return function(int(self), other)
        is_in_place = is_operator and steps[at].argrepr.endswith("=")
        return (getattr(operator, f"i{name}") if is_in_place else function)(other, int(self))

    return method


class Length(Size):
    """A size from `len`. With anything but an int or a traced value, it computes as a plain int."""

    __hash__ = Size.__hash__

    __add__, __radd__ = _method("add"), _method("add", True)
    __sub__, __rsub__ = _method("sub"), _method("sub", True)
    __mul__, __rmul__ = _method("mul"), _method("mul", True)
    __floordiv__, __rfloordiv__ = _method("floordiv"), _method("floordiv", True)
    __mod__, __rmod__ = _method("mod"), _method("mod", True)
    __truediv__, __rtruediv__ = _method("truediv"), _method("truediv", True)
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_method, _COMPARISONS)
