"""JAX under `jit`, on the CPU."""

from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from workloads import Array

from . import Case, Ways

# Otherwise each call would first convert the int64 indices.
jax.config.update("jax_enable_x64", True)

MOST_EDGES_TO_COMPARE = 64
"""Comparing with every boundary is tried up to here. It takes time and memory for each."""


def _operators(search: str) -> SimpleNamespace:
    return SimpleNamespace(
        bucketize=lambda x, edges: jnp.searchsorted(edges, x, method=search),
        one_hot=partial(jax.nn.one_hot, dtype=jnp.float32),
        **{name: getattr(jnp, name) for name in ("repeat", "sum", "max", "exp", "log")},
    )


def jitted(case: Case) -> Iterator[Any]:
    """The program with each method of searching that may win."""
    edges = case.inputs[-1]
    if edges.ndim == 1 and edges.dtype.kind == "f" and len(edges) <= MOST_EDGES_TO_COMPARE:
        yield jax.jit(partial(case.program, _operators("compare_all")))
    yield jax.jit(partial(case.program, _operators("scan_unrolled")))


def _finished(function: Callable[..., Any], *arrays: Array) -> Array:
    return np.asarray(function(*arrays))


def ways(case: Case) -> Ways:
    for function in jitted(case):
        yield partial(_finished, function, *case.inputs)
    if case.name == "softmax":
        yield partial(_finished, jax.jit(jax.nn.softmax), *case.inputs)
