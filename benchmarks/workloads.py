"""The programs that are timed. Each is written once, over a set of operators `xp`."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Workload:
    program: Callable[..., Any]
    inputs: Callable[[], tuple[Array, ...]]
    tolerance: float = 0
    """The error allowed, as a part of the result's largest magnitude. Sums may be reordered."""

    def agrees(self, got: Array, wanted: Array) -> bool:
        return is_within(got, wanted, self.tolerance)


def is_within(got: Array, wanted: Array, tolerance: float) -> bool:
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return False
    return bool(np.abs(got - wanted).max() <= tolerance * np.abs(wanted).max())


def _scattered_one_hot(indices: Array, depth: int) -> Array:
    """NumPy's fastest way: the zeros come from the operating system."""
    rows = np.zeros((len(indices), depth), np.float32)
    np.put_along_axis(rows, indices[:, None], 1, axis=1)
    return rows


NUMPY = SimpleNamespace(
    bucketize=lambda x, edges: np.searchsorted(edges, x),
    one_hot=_scattered_one_hot,
    **{name: getattr(np, name) for name in ("repeat", "sum", "max", "exp", "log")},
)


def _encode(xp: Any, x: Any, edges: Any) -> Any:
    return xp.one_hot(xp.bucketize(x * 0.5 + 0.25, edges), 32)


def _histogram(xp: Any, x: Any, edges: Any) -> Any:
    return xp.sum(xp.one_hot(xp.bucketize(x, edges), 32), axis=0)


def _cross_entropy(xp: Any, logits: Any, labels: Any) -> Any:
    top = xp.max(logits, axis=1)
    normalizer = xp.log(xp.sum(xp.exp(logits - top[:, None]), axis=1)) + top
    return normalizer - xp.sum(logits * xp.one_hot(labels, 1000), axis=1)


def _softmax(xp: Any, logits: Any) -> Any:
    powers = xp.exp(logits - xp.max(logits, axis=1)[:, None])
    return powers / xp.sum(powers, axis=1)[:, None]


def workloads(seed: int, shrink: int = 1) -> dict[str, Workload]:
    """A seed other than 0 also moves the batch sizes and the bucketize rows' numbers of
    boundaries, by up to 30%. `shrink` divides the batch sizes."""
    rng = np.random.default_rng(seed)

    def moved(size: int) -> int:
        return round(size * rng.uniform(0.7, 1.3)) if seed else size

    def about(size: int) -> int:
        return moved(max(size // shrink, 2))

    def floats(*shape: int) -> Array:
        return rng.standard_normal(shape, np.float32)

    def values_and_edges(count: int, edges: int) -> Callable[[], tuple[Array, ...]]:
        return lambda: (floats(about(count)), np.sort(floats(edges)))

    def bucketize(edges: int) -> Workload:
        return Workload(
            lambda xp, x, b: xp.bucketize(x, b),
            lambda: (floats(about(1 << 22)), np.sort(floats(moved(edges)))),
        )

    def one_hot(count: int, depth: int) -> Workload:
        return Workload(
            lambda xp, ids: xp.one_hot(ids, depth),
            lambda: (rng.integers(depth, size=about(count)),),
        )

    def repeat(count: int, axis: int) -> Workload:
        return Workload(
            lambda xp, x: xp.repeat(x, count, axis), lambda: (floats(about(2048), about(2048)),)
        )

    def logits_and_labels() -> tuple[Array, ...]:
        rows = about(4096)
        return floats(rows, 1000), rng.integers(1000, size=rows)

    def matrices() -> tuple[Array, ...]:
        depth = about(1024)
        return floats(about(1024), depth), floats(depth, about(1024))

    return {
        "bucketize-15": bucketize(15),
        "bucketize-255": bucketize(255),
        "bucketize-64k": bucketize(65535),
        "one_hot-16": one_hot(1 << 20, 16),
        "one_hot-1000": one_hot(1 << 14, 1000),
        "repeat-inner3": repeat(3, axis=1),
        "repeat-outer4": repeat(4, axis=0),
        "fused-encode": Workload(_encode, values_and_edges(1 << 19, 31)),
        "fused-histogram": Workload(_histogram, values_and_edges(1 << 20, 31)),
        "fused-embed": Workload(
            lambda xp, ids, table: xp.one_hot(ids, 1000) @ table,
            lambda: (rng.integers(1000, size=about(1 << 14)), floats(1000, 64)),
        ),
        "fused-xent": Workload(_cross_entropy, logits_and_labels, 1e-6),
        "softmax": Workload(_softmax, lambda: (floats(about(4096), about(1024)),), 1e-6),
        "matmul-1024": Workload(lambda xp, a, b: a @ b, matrices, 1e-5),
        "call-64": Workload(
            lambda xp, x, edges: xp.one_hot(xp.bucketize(x, edges), 16), values_and_edges(64, 15)
        ),
    }
