"""Reads from a function's bytecode what it does with a value that one of its steps gives.

This goes by the steps' places in the source. Unlike the steps around a call, those are the same in
all versions of Python.
"""

import bisect
import dis
import itertools
import types
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from .operands import names_of

Steps = Sequence[dis.Instruction]

VARIABLES = ("LOAD_DEREF", "LOAD_FAST", "STORE_FAST_LOAD_FAST")
ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
LOOKUPS = (*ATTRIBUTES, "LOAD_GLOBAL", "LOAD_NAME")
GROUPS = ("BUILD_LIST", "BUILD_SET", "BUILD_TUPLE")
_CALLS = ("CALL", "CALL_FUNCTION_EX", "CALL_KW")
_SILENT = ("KW_NAMES", "LOAD_CONST", "PRECALL", "PUSH_NULL")
"""They may have the place of a call or a pattern, but only prepare it."""


def steps_of(code: types.CodeType) -> Steps:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def step_at(steps: Steps, offset: int) -> int:
    """The step that a frame with this `f_lasti` is at."""
    return bisect.bisect_right(steps, offset, key=lambda step: step.offset) - 1


def call_of(steps: Steps, at: int) -> int | None:
    """The step that calls the value, if the next expression that starts with it is a call."""
    own, later = steps[at], range(at + 1, len(steps))
    around = (steps[k].positions for k in later if _start(steps[k]) == _start(own))
    outer = next((each for each in around if each != own.positions), None)
    return next(
        (k for k in later if steps[k].positions == outer and steps[k].opname in _CALLS), None
    )


def is_called_with_constants(steps: Steps, at: int) -> bool:
    end = call_of(steps, at)
    others = (step.opname.startswith(LOOKUPS + VARIABLES) for step in steps[at + 1 : end])
    return end is not None and len(names_of(steps[at])) == 1 and not any(others)


def user_of(steps: Steps, at: int) -> int | None:
    """The step that evaluates the smallest expression around the value."""
    later = (k for k in range(at + 1, len(steps)) if steps[k].opname not in _SILENT)
    return next((k for k in later if _is_around(steps[k], steps[at])), None)


def given_to(steps: Steps, at: int) -> str | None:
    """The name of the function or method of which the value is an argument."""
    end = user_of(steps, at)
    return None if end is None or end == call_of(steps, at) else callee_of(steps, end)


def callee_of(steps: Steps, at: int) -> str | None:
    """The name of the function or method that the step calls."""
    if steps[at].opname not in (*_CALLS, "PRECALL"):
        return None
    earlier = (x for x in reversed(steps[:at]) if x.opname not in _SILENT)
    callee = next((x for x in earlier if _start(x) == _start(steps[at])), steps[at])
    return callee.argval if callee.opname in LOOKUPS else None


def first_of(steps: Steps, at: int) -> dis.Instruction | None:
    """The step that starts the expression, as that which loads `np` does `np.sort(x)[k]`."""
    own = (x for x in steps[:at] if x.opname not in _SILENT and _is_around(steps[at], x))
    return next((x for x in own if _start(x) == _start(steps[at])), None)


def is_subscript(step: dis.Instruction) -> bool:
    return step.opname.endswith("_SUBSCR") or step.argrepr == "[]"


def is_key(steps: Steps, at: int, functions: Collection[str]) -> bool:
    """Whether the value, or a list with it, is in a subscript or goes to one of the `functions`."""
    if (user := user_of(steps, at)) is None:
        return False
    if steps[user].opname in (*GROUPS, "BUILD_MAP"):
        return is_key(steps, user, functions)
    return is_subscript(steps[user]) or given_to(steps, at) in functions


def constants_of(steps: Steps) -> Iterator[Any]:
    """But for those in a `raise` statement, and those that are subscripts."""
    raises = [step for step in steps if step.opname == "RAISE_VARARGS"]
    for step, following in itertools.pairwise(steps):
        if step.opname == "LOAD_CONST" and not is_subscript(following):
            if not any(_is_around(x, step) for x in raises):
                yield step.argval


def is_mapped(steps: Steps, at: int) -> bool:
    """Whether what this step loads is the first argument of `map`."""
    before = (x for x in reversed(steps[:at]) if x.opname != "PUSH_NULL")
    other = next((x for x in before if _start(x) != _start(steps[at])), steps[at])
    is_whole = _start(steps[at + 1]) != _start(steps[at])
    return is_whole and (other.opname, other.argval) == ("LOAD_GLOBAL", "map")


def _start(step: dis.Instruction) -> Any:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _end(step: dis.Instruction) -> Any:
    return step.positions and (step.positions.end_lineno, step.positions.end_col_offset)


def _is_around(outer: dis.Instruction, inner: dis.Instruction) -> bool:
    if not all(step.positions and None not in step.positions for step in (outer, inner)):
        return False
    is_within = _start(outer) <= _start(inner) and _end(inner) <= _end(outer)
    return bool(is_within) and outer.positions != inner.positions
