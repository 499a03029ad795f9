"""Runs scripts in new processes, and watches threads."""

import os
import subprocess
import sys
import textwrap
import threading

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or sets the affinity")

STEPS = """
func.func @main(%steps: tensor<index>, %x: tensor<?xf64>) -> tensor<?xf64> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %count = tensor.extract %steps[] : tensor<index>
  %last = scf.for %k = %zero to %count step %one iter_args(%y = %x) -> tensor<?xf64> {
    %negated = arith.negf %y : tensor<?xf64>
    scf.yield %negated : tensor<?xf64>
  }
  return %last : tensor<?xf64>
}"""
"""As many kernels as its first argument says."""

PRELUDE = """
import os
import numpy as np
import linfuse as lf

def thread_count():
    return len(os.listdir("/proc/self/task"))

def memory(kind):
    with open("/proc/self/statm") as file:
        return int(file.read().split()[kind == "resident"]) * os.sysconf("SC_PAGE_SIZE")
"""


def run_python(source, **environment):
    """What a script prints in a new process: the runtime reads its settings only once."""
    process = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(source)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def releases_the_gil(call):
    calling, seen, go = False, [], threading.Event()
    watcher = threading.Thread(target=lambda: go.wait() and seen.append(calling))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The watcher then runs only if this thread lets go.
    try:
        watcher.start()
        calling = True
        go.set()
        for _ in range(1000):
            if not seen:
                call()
        calling = False
    finally:
        sys.setswitchinterval(interval)
    watcher.join()
    return seen == [True]
