"""Lets threadpoolctl list and limit the thread pool."""

import threadpoolctl

from .runtime.cpu import threads


def register(version: str) -> None:
    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "linfuse"
        # A pool is found by a loaded library's name, in lower case. Ours is compiled in memory, so
        # a library of MLIR's that linfuse always loads stands for it.
        filename_prefixes = ("_mlirexecutionengine",)

        def get_num_threads(self) -> int:
            return threads.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            # A limit is meant for all libraries, and the others take any number.
            threads.set_num_threads(min(max(num_threads, 1), threads.MAX_THREADS))

        def get_version(self) -> str:
            return version

    threadpoolctl.register(Controller)
