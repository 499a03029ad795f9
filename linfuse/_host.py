"""Connects linfuse to the process that imports it, and leaves no mark there."""

import os

from .dialect.support import process
from .runtime import private_apis
from .runtime.cpu import threads
from .runtime.llvm.api import ENGINE_LIBRARY

_SET_BY_THREADPOOLCTL = "KMP_DUPLICATE_LIB_OK"
"""Its import sets this, which turns off a check in Intel's OpenMP. linfuse uses no OpenMP."""


def connect(version: str) -> None:
    process.mlir_globals = private_apis.MLIR_GLOBALS
    process.parked_at_exit = private_apis.parked_at_exit
    _register_thread_pool(version)


def _register_thread_pool(version: str) -> None:
    """Lets threadpoolctl list and limit the pool."""
    was_set = _SET_BY_THREADPOOLCTL in os.environ
    try:
        import threadpoolctl
    finally:
        if not was_set:
            os.environ.pop(_SET_BY_THREADPOOLCTL, None)

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "linfuse"
        # A pool is found by a loaded library's name, in lower case. Ours is compiled in memory, so
        # a library of MLIR's that linfuse always loads stands for it.
        filename_prefixes = (os.path.basename(ENGINE_LIBRARY).lower(),)

        def get_num_threads(self) -> int:
            return threads.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            # A limit is meant for all libraries, and the others take any number.
            threads.set_num_threads(min(max(num_threads, 1), threads.MAX_THREADS))

        def get_version(self) -> str:
            return version

    threadpoolctl.register(Controller)
