"""Shows the IR of a jitted function before and after fusion, and times it against NumPy.

It encodes the Wisconsin breast cancer table that scikit-learn bundles, which is by W. H. Wolberg,
W. N. Street and O. L. Mangasarian. Each of its 30 features is cut at its own quantiles.
"""

import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer

import linfuse as lf

BUCKETS = 8
COPIES = 200


@lf.jit
def encode(table: Any, edges: Any) -> Any:
    """[rows, features] and [features, BUCKETS - 1] to [rows, features, BUCKETS]."""
    return lf.one_hot(lf.searchsorted(edges, table.T).T, BUCKETS)


@lf.jit
def encode_column(column: Any, edges: Any) -> Any:
    return lf.one_hot(lf.bucketize(column, edges), BUCKETS)


def numpy_encode(table: Any, edges: Any) -> Any:
    buckets = np.stack([np.searchsorted(b, x) for b, x in zip(edges, table.T, strict=True)], 1)
    return np.eye(BUCKETS, dtype=np.float32).take(buckets, axis=0)


def numpy_encode_column(column: Any, edges: Any) -> Any:
    return np.eye(BUCKETS, dtype=np.float32).take(np.searchsorted(edges, column), axis=0)


def compare(title: str, own: Callable[..., Any], numpy: Callable[..., Any], *inputs: Any) -> None:
    result = own(*inputs)
    np.testing.assert_array_equal(result, numpy(*inputs), strict=True)
    own_ms, numpy_ms = (
        1e3 * min(timeit.Timer(lambda f=f: f(*inputs)).repeat(10, 1))  # type: ignore[misc]
        for f in (own, numpy)
    )
    print(
        f"{title}, {inputs[0].shape} -> {result.shape}: equal to NumPy's result; "
        f"{own_ms:.3g} ms against {numpy_ms:.3g} ms, {numpy_ms / own_ms:.1f} times as fast"
    )


def main() -> None:
    data = load_breast_cancer()
    table = data.data
    edges = np.quantile(table, np.arange(1, BUCKETS) / BUCKETS, axis=0).T.copy()
    radius = table[:, 0].copy()

    lowered = encode_column.lower(radius, edges[0])
    print(f"one_hot(bucketize(column, edges), {BUCKETS}) as traced:\n\n{lowered.ir('linalg')}")
    print(f"After fusion, {len(lowered.kernels)} kernel:\n", *lowered.kernels, sep="\n")

    print(f"\n{data.feature_names[0]} is cut at {edges[0].round(2)}:")
    for value, code in zip(radius[:5], encode_column(radius[:5], edges[0]), strict=True):
        print(f"  {value:6.2f} -> {code}")
    print()
    compare("The table", encode, numpy_encode, table, edges)
    many = np.tile(table, (COPIES, 1))
    compare(f"{COPIES} copies of it", encode, numpy_encode, many, edges)
    compare("Their first column", encode_column, numpy_encode_column, many[:, 0].copy(), edges[0])


if __name__ == "__main__":
    main()
