"""Tries unusual text in a process of its own, in case one of MLIR's assertions fails on it.

Hundreds of operations each have their own parser and verifier. Those that are usual here have been
fuzzed, and `known_aborts.py` knows where they abort, so they are spared the cost of a process.

The child is a new Python, which takes 0.13 s. A fork would take 7 ms, but it can deadlock while
another thread is inside OpenBLAS, as in a product of NumPy's matrices.
"""

import bisect
import os
import re
import sys
from pathlib import Path

from mlir import ir

from linfuse.passes.errors import InvalidIR

from .text_limits import line_at

_USUAL = (
    r"(?:arith|math|func|scf)\.\w+|cf\.assert|affine\.(?:apply|max|min)|builtin\.module"
    r"|tensor\.(?:cast|co\w+|dim|empty|ex\w+|from_elements|generate|insert\w*|pad|splat|yield)"
    r"|linalg\.(?:broadcast|fill|generic|index|map|matmul|reduce|transpose|yield)"
    r"|(?:linfuse|bufferization\.buffer_layout)[\w.]*"
)
_UNUSUAL = re.compile(
    rf"(?<![\w$.%@^-])(?!(?:{_USUAL})\b)[a-z_]\w*+\."  # Any other name with a dialect.
    r'|""\s*+\(|\barray\s*+<'  # The generic form.
    # An alias can hide a mistake from `known_aborts.py`.
    r"|\bfrom_elements\b[^:]*+:\s*+!|\biterator_types\s*+=[^]#]*+#"
)

_CHILD = """
import contextlib, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
sys.path += sys.argv[1:]
sys.modules["numpy"] = None  # The bindings do without it, and it would double the time.
from mlir import ir
with ir.Context(load_on_create_dialects=[]) as context:
    context.enable_multithreading(False)
    text = sys.stdin.buffer.read()
    os.write(1, b"started")
    with contextlib.suppress(Exception):
        ir.Module.parse(text)
    os.write(1, b" and ended")
    os._exit(0)
"""
"""The child prints how far it came, because a parent that ignores SIGCHLD cannot get its status."""


def try_in_child_process(text: str, code: str) -> None:
    """Raises InvalidIR if `text` is unusual and crashes MLIR. `code` is it without its strings."""
    if not (unusual := _UNUSUAL.search(code)) or (complaint := _crash_on(text)) is None:
        return
    lines = text.rstrip().split("\n")
    count = bisect.bisect(
        range(len(lines)), False, key=lambda n: _crash_on("\n".join(lines[:n])) is not None
    )
    # If the first lines alone crash, the parser fails on the last of them. Otherwise it is the
    # verifier, which runs only on the whole text, and the first unusual line is the best guess.
    line = count if count < len(lines) else line_at(code, unusual.start())
    raise InvalidIR(f"MLIR fails on an operation here or below: {complaint}", line)


def _crash_on(text: str) -> str | None:
    """What MLIR says as it crashes. Where no Python can be started, nothing is tried."""
    import subprocess  # Few processes need it.

    if not os.path.basename(sys.executable or "").startswith("python"):
        return None
    try:
        ended = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _CHILD, str(Path(ir.__file__).parents[1])],
            input=text.encode(),
            capture_output=True,
        )
    except OSError:
        return None
    if ended.stdout != b"started":
        return None
    said = ended.stderr.rpartition(b"Assertion ")[2].strip() or b"it crashes"
    return said.splitlines()[0][:200].decode(errors="replace")
