"""Gives back the memory that the runtime keeps for reuse."""

from .cpu.native import started
from .gpu import cuda


def empty_pool() -> int:
    """Returns the freed memory that is kept for reuse to the system, and says how many bytes.

    That is the pool of large arrays, and the like on each GPU in use. Live arrays are not touched.

    >>> _ = lf.empty_pool()
    >>> lf.empty_pool()
    0
    """
    runtime = started()
    return (runtime.empty_pool() if runtime else 0) + cuda.empty_pools()
