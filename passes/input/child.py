"""Runs a script with MLIR in a process of its own, where a failed assertion does no harm.

The child is a new Python, which takes 0.13 s. A fork would take 7 ms, but it can deadlock while
another thread is inside OpenBLAS, as in a product of NumPy's matrices.
"""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from mlir import ir

_START = """
import contextlib, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
sys.path += sys.argv[1:]
sys.modules["numpy"] = None  # The bindings do without it, and it would double the time.
from mlir import ir
context = ir.Context(load_on_create_dialects=[]).__enter__()
context.enable_multithreading(False)
given = sys.stdin.buffer.read()
os.write(1, b"started")
"""
_END = """
os.write(1, b" and ended")
os._exit(0)
"""
"""The child prints how far it came, because a parent that ignores SIGCHLD cannot get its status."""


class Crash(NamedTuple):
    stdout: bytes
    stderr: bytes
    returncode: int

    @property
    def complaint(self) -> str:
        """What MLIR said as it crashed."""
        said = self.stderr.rpartition(b"Assertion ")[2].strip() or b"it crashes"
        return said.splitlines()[0][:200].decode(errors="replace")


def run_child(script: str, given: bytes) -> Crash | None:
    """None if `script` comes to its end, or no Python can be started.

    The script finds `ir`, a `context` and the bytes `given`.
    """
    import subprocess  # Few processes need it.

    if not os.path.basename(sys.executable or "").startswith("python"):
        return None
    packages = str(Path(ir.__file__).parents[1])
    try:
        ended = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _START + script + _END, packages],
            input=given,
            capture_output=True,
        )
    except OSError:
        return None
    if not ended.stdout.startswith(b"started") or ended.stdout.endswith(b" and ended"):
        return None
    return Crash(ended.stdout, ended.stderr, ended.returncode)
