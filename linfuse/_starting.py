"""Answers Ctrl-C in one line while the command `linfuse` is still importing the package.

That is most of a short command's time, and no code of the command runs before it.
"""

import os
import sys
from typing import Any


def _is_command() -> bool:
    first, *rest = sys.argv or [""]
    if first == "-m":  # Python has yet to find the module, whose name comes before its arguments.
        return sys.orig_argv[::-1][len(rest) :][:1] == ["linfuse"]
    return os.path.basename(first) == "linfuse"


def _report(kind: type[BaseException], *details: Any, usual: Any = sys.excepthook) -> None:
    if kind is KeyboardInterrupt:
        print("linfuse: error: interrupted", file=sys.stderr)
    else:
        usual(kind, *details)


if _is_command():
    sys.excepthook = _report
