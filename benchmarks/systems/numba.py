"""Numba: each program fused by hand into one loop. A matrix product is left to NumPy's column."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numba import get_num_threads, njit, prange
from workloads import Array

from . import Case, Ways

SHORT_TABLE = 64
"""Up to here, counting the smaller boundaries has no branch to mispredict and beats a search."""


@njit(inline="always")
def _bucket(edges: Array, value: float) -> int:
    if len(edges) > SHORT_TABLE:
        return int(np.searchsorted(edges, value))
    below = 0
    for k in range(len(edges)):
        below += edges[k] < value
    return below


def _bucketize(x: Array, edges: Array) -> Array:
    buckets = np.empty(len(x), np.int64)
    for n in prange(len(x)):
        buckets[n] = _bucket(edges, x[n])
    return buckets


def _one_hot(indices: Array, depth: int) -> Array:
    rows = np.empty((len(indices), depth), np.float32)
    for n in prange(len(indices)):
        rows[n] = 0
        rows[n, indices[n]] = 1
    return rows


def _repeat_inner(x: Array) -> Array:
    flat = x.ravel()
    copies = np.empty(3 * len(flat), x.dtype)
    for n in prange(len(flat)):
        copies[3 * n] = copies[3 * n + 1] = copies[3 * n + 2] = flat[n]
    return copies.reshape(len(x), -1)


def _repeat_outer(x: Array) -> Array:
    copies = np.empty((4 * len(x), x.shape[1]), x.dtype)
    for n in prange(len(copies)):
        source = x[n // 4]
        for k in range(len(source)):
            copies[n, k] = source[k]
    return copies


def _encode(x: Array, edges: Array, scale: float, offset: float) -> Array:
    rows = np.empty((len(x), len(edges) + 1), np.float32)
    for n in prange(len(x)):
        rows[n] = 0
        rows[n, _bucket(edges, x[n] * scale + offset)] = 1
    return rows


def _histogram(x: Array, edges: Array, threads: int) -> Array:
    total = np.zeros(len(edges) + 1, np.int64)
    for thread in prange(threads):
        counts = np.zeros(len(edges) + 1, np.int64)
        for value in x[len(x) * thread // threads : len(x) * (thread + 1) // threads]:
            counts[_bucket(edges, value)] += 1
        total += counts
    return total.astype(np.float32)


def _embed(indices: Array, table: Array) -> Array:
    rows = np.empty((len(indices), table.shape[1]), table.dtype)
    for n in prange(len(indices)):
        source = table[indices[n]]
        for k in range(len(source)):
            rows[n, k] = source[k]
    return rows


def _cross_entropy(logits: Array, labels: Array) -> Array:
    losses = np.empty(len(logits), np.float32)
    for n in prange(len(logits)):
        top, total = logits[n].max(), np.float32(0)
        for logit in logits[n]:
            total += np.exp(logit - top)
        losses[n] = np.log(total) + top - logits[n, labels[n]]
    return losses


def _softmax(logits: Array) -> Array:
    shares = np.empty_like(logits)
    for n in prange(len(logits)):
        top, total = logits[n].max(), np.float32(0)
        for k in range(logits.shape[1]):
            shares[n, k] = np.exp(logits[n, k] - top)
            total += shares[n, k]
        for k in range(logits.shape[1]):
            shares[n, k] /= total
    return shares


LOOPS: dict[str, tuple[Any, ...]] = {
    "bucketize-15": (_bucketize,),
    "bucketize-255": (_bucketize,),
    "bucketize-64k": (_bucketize,),
    "one_hot-16": (_one_hot, 16),
    "one_hot-1000": (_one_hot, 1000),
    "repeat-inner3": (_repeat_inner,),
    "repeat-outer4": (_repeat_outer,),
    "fused-encode": (_encode, np.float32(0.5), np.float32(0.25)),
    "fused-histogram": (_histogram, get_num_threads()),
    "fused-embed": (_embed,),
    "fused-xent": (_cross_entropy,),
    "softmax": (_softmax,),
    "call-64": (_encode, 1.0, 0.0),
}
"""A row's function, and its arguments after the inputs."""


@cache
def _compiled(loop: Callable[..., Array], parallel: bool) -> Any:
    return njit(loop, parallel=parallel, fastmath=loop in (_cross_entropy, _softmax))


def ways(case: Case) -> Ways:
    if case.name in LOOPS:
        loop, *constants = LOOPS[case.name]
        # Waking threads would take longer than all of a small call.
        yield partial(_compiled(loop, parallel=case.name != "call-64"), *case.inputs, *constants)
