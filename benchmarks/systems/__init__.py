"""The systems that are compared. Each has a module here, with a function `ways(case)`.

A way is a call that takes the case's NumPy arrays to a NumPy array. A system offers the ways that
a practised user would try, and the fastest counts. Libraries and compilers run the program's
operators, or their own function for the same formula, such as `softmax`. Turning a product with a
one-hot into a look-up, or its sum into a count, is what the fused rows ask of a compiler, so only
Numba's loops, which are written by hand throughout, are given that.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from workloads import Array

Way = Callable[[], Array]
Ways = Iterator[Way]


class Case(NamedTuple):
    name: str
    program: Callable[..., Any]
    inputs: tuple[Array, ...]
    wanted: Array


class System(NamedTuple):
    title: str
    needs: tuple[str, ...]
    """The modules that it imports."""
    distribution: str
    """Whose version is reported."""


OWN, OWN_AVX2, LIMIT = "linfuse", "avx2", "limit"
PEERS = {
    "numpy": System("NumPy", ("numpy",), "numpy"),
    "torch": System("PyTorch", ("torch",), "torch"),
    "inductor": System("Inductor", ("torch",), "torch"),
    "jax": System("JAX", ("jax",), "jax"),
    "iree": System("IREE", ("jax", "iree.compiler", "iree.runtime"), "iree-base-compiler"),
    "tvm": System("TVM", ("tvm",), "apache-tvm"),
    "paddle": System("Paddle", ("paddle",), "paddlepaddle"),
    "numba": System("Numba", ("numba",), "numba"),
}
SYSTEMS = {
    **PEERS,
    LIMIT: System("memory limit", ("numba",), "numba"),
    OWN: System("linfuse", (), "linfuse"),
    OWN_AVX2: System("linfuse, AVX2", (), "linfuse"),
}
