"""Makes an error that arises in a trace speak of the user's code, and not of linfuse's classes."""

import re
import traceback
from collections.abc import Sequence

from linfuse.dialect.support import callers

_A_TENSOR = re.compile(r"'(Torch)?Tensor'( object)?|(?<=not )(Torch)?Tensor\b")
"""As Python and other libraries name a type that they do not know. PyTorch's is called the same."""


def raise_if_caught(refusals: Sequence[Exception]) -> None:
    """The function would go on with its fallback, which it does not take without jit."""
    for error in refusals:
        if any(callers.is_users(frame) for frame, _ in traceback.walk_tb(error.__traceback__)):
            error.add_note("The function caught this error, which it would not meet without jit.")
            raise error


def explain(error: Exception, refusals: Sequence[Exception]) -> None:
    """The traceback has the user's line too, but far from its end."""
    steps = list(traceback.walk_tb(error.__traceback__))
    lines = [callers.place(f.f_code.co_filename, line) for f, line in steps if callers.is_users(f)]
    is_ours = str(steps[-1][0].f_globals.get("__package__")).partition(".")[0] == "linfuse"
    text = str(error)
    is_plain = error.args == (text,)
    if is_plain and error.__cause__ in refusals:  # NumPy has put its own in front.
        is_ours, text = (
            True,
            (
                "a traced value cannot be written into an array that a library has made; "
                "write into np.array(a), a copy of it"
            ),
        )
    if is_plain and isinstance(error, TypeError | AttributeError) and _A_TENSOR.search(text):
        is_ours, text = True, _A_TENSOR.sub("a traced value", text)
        text += (
            ". That has no value yet, so only NumPy's functions and linfuse's can take it; do this "
            "outside the jitted function, or list the argument in static_argnames"
        )
    place = f"(at {lines[-1]})" if is_ours and lines and " (at " not in text else ""
    if is_plain and is_ours:
        error.args = (f"{text} {place}".rstrip(),)
    if place not in str(error):  # It makes its text itself, as NumPy's AxisError does.
        error.add_note(place)
