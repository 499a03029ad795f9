"""Follows `np.datetime64` and `pd.Timestamp` through a function's code.

Each reads the clock when it is called with "now", and neither can have a proxy. So each use of a
name that holds one must show that no such call follows. Any other use lets the class loose,
which matters if the function has the makings of the word.
"""

from collections.abc import Collection, Iterable, Iterator

from linfuse.dialect.numpy_api.creators import CREATORS

from . import uses
from .operands import names_of
from .uses import Steps

_TESTS = ("COMPARE_OP", "CONTAINS_OP", "IS_OP", "MATCH_CLASS")
_TAKE_A_TYPE = {"astype", "dtype", "isinstance", "issubclass", "issubdtype", "view", *CREATORS}
_HAVE_NO_ITEMS = ("Timestamp", "datetime64", "__class__", "type")
"""A value of another name may be a container, whose attributes can give the class."""


def is_called(holders: Collection[str], codes: Collection[Steps]) -> bool:
    """Whether a variable that holds such a class is called with what may be any text."""
    return any(use and uses.call_of(*use) for use in _doubtful_uses(holders, codes))


def is_loose(holders: Collection[str], codes: Collection[Steps]) -> bool:
    """`holders` are the names under which the `codes` got such a class, or a tuple with one.
    A value and a dtype have one too, as in `x.dtype.type(text)`."""
    return any(True for _ in _doubtful_uses(holders, codes)) or any(
        step.opname in uses.ATTRIBUTES and not is_harmless(steps, at)
        for steps in codes
        for at, step in enumerate(steps)
        if step.argval in ("__class__", "type")
    )


def _doubtful_uses(
    holders: Collection[str], codes: Collection[Steps]
) -> Iterator[tuple[Steps, int] | None]:
    """None stands for a use that cannot be found."""
    names = list(holders)
    for name in names:
        loads = list(_loads(name, codes))
        if not loads:
            yield None
        for steps, at in loads:
            step, following = steps[at], steps[at + 1]
            if following.opname.startswith(("STORE_FAST", "STORE_DEREF")):
                names += [x for x in names_of(following) if x not in names]
            elif names_of(step)[0] != name and uses.user_of(steps, at) != at + 1:
                yield None  # From Python 3.13 a step may load two, and has the place of the first.
            elif not (is_watched(steps, at) or is_harmless(steps, at)):
                yield steps, at


def is_watched(steps: Steps, at: int) -> bool:
    """Whether the step looks a class up only to call it, so that a function can stand in."""
    is_called = uses.call_of(steps, at) is not None or uses.is_mapped(steps, at)
    return steps[at].opname in uses.LOOKUPS and is_called


def is_harmless(steps: Steps, at: int) -> bool:
    """Whether what the step gives is only tested, taken for a dtype, or called with constants."""
    if uses.is_called_with_constants(steps, at) or uses.given_to(steps, at) in _TAKE_A_TYPE:
        return True
    if (user := uses.user_of(steps, at)) is None:
        return False
    if steps[user].opname in uses.GROUPS or steps[user].argrepr == "|":
        return is_harmless(steps, user)
    if steps[user].opname in uses.ATTRIBUTES:
        is_class = steps[at].argval in _HAVE_NO_ITEMS or "CALL" in steps[at].opname
        return is_class and steps[user].argval not in ("__call__", "__mro__", "__new__", "mro")
    return steps[user].opname in _TESTS


def _loads(name: str, codes: Iterable[Steps]) -> Iterator[tuple[Steps, int]]:
    kinds = (*uses.LOOKUPS, *uses.VARIABLES, "IMPORT_FROM")
    for steps in codes:
        for at, step in enumerate(steps):
            if step.opname.startswith(kinds) and name in names_of(step):
                yield steps, at
