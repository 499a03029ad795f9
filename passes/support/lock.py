"""The one lock of the compiler.

Passes and LLVM hold the GIL throughout, so compiling one program at a time loses nothing. With a
single lock, which is never held around a user's function, there is no order to get wrong.
"""

import os
import sys
import threading
from contextlib import AbstractContextManager, nullcontext

# Reentrant, as a `__del__` or a signal handler may call linfuse at any point.
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def compiling() -> AbstractContextManager[object]:
    """A fork waits for it. At exit, a daemon thread that holds it will never run again."""
    return nullcontext() if sys.is_finalizing() else _lock
