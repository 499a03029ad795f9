"""What both commands print: lines that are safe for a terminal, and the status after a signal."""

import signal
import sys
from contextlib import suppress

# A shell reports 128 plus the signal's number for a process that the signal has ended.
INTERRUPTED, BROKEN_PIPE = 128 + signal.SIGINT, 128 + signal.SIGPIPE


def one_line(message: object) -> str:
    """Joins the lines, and escapes what cannot be printed, as a file's name may hold anything."""
    line = " ".join(map(str.strip, str(message).splitlines()))
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def complain(message: str) -> None:
    """Prints one line on standard error, unless that is closed."""
    if sys.stderr:
        with suppress(OSError):
            print(one_line(message), file=sys.stderr)
