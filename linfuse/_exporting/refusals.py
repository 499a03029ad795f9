"""Tells a function's refusal of its arguments from a fault in linfuse.

`export` traces the function for calls that the user has not made. Where `jit` would raise an error
for such a call, the file does not serve it. A fault must not be mistaken for that, and go unseen.
"""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

_FOR_BAD_INPUT = (
    ArithmeticError,
    AttributeError,
    LookupError,
    MemoryError,
    NotImplementedError,
    TypeError,
    ValueError,
    Warning,
)
"""What linfuse raises, as NumPy or pandas would, for arguments that an operator cannot take."""


@contextmanager
def refusable() -> Iterator[None]:
    """Ends the block if the function refuses: through an operator, or by any error of its own."""
    try:
        yield
    except _FOR_BAD_INPUT:
        pass
    except Exception as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] in ("linfuse", "mlir"):
            error.add_note("export met this while it traced the function for another call")
            raise
