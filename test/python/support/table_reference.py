"""What a `TableEncoder` must give, in plain Python, for lists in which None is missing."""

import struct
from collections import Counter

import numpy as np
import ranking
import scipy.sparse
from sklearn.utils import murmurhash3_32

from linfuse.sklearn import Bins, Categories, Cross, Hashed


def present(values):
    return [x for x in values if x is not None]


def quantiles(values, n_bins):
    distinct = sorted(set(present(values)))
    if not distinct:
        return []
    ranks = np.array([distinct.index(x) for x in present(values)])
    return [distinct[int(rank)] for rank in ranking.exact(ranks, n_bins)]


def vocabulary(values, entry):
    counts = Counter(present(values))
    frequent = sorted((-count, x) for x, count in counts.items() if count >= entry.min_count)
    return sorted(x for _, x in frequent[: entry.max_size])


def bin_codes(values, boundaries, n_bins):
    return [n_bins if x is None else sum(edge <= x for edge in boundaries) for x in values]


def category_codes(values, known):
    codes = {x: code for code, x in enumerate(known)} | {None: len(known) + 1}
    return [codes.get(x, len(known)) for x in values]


def can_be_hashed(x):
    return x is None or isinstance(x, str) or (-(2**63) <= x < 2**64 and x == int(x))


def hash_codes(values, size):
    def content(x):
        return x.encode() if isinstance(x, str) else (int(x) % 2**64).to_bytes(8, "little")

    return [size if x is None else murmurhash3_32(content(x), positive=True) % size for x in values]


def _codes(entries, name, fitted, served):
    """Also how many there are, which is None for a passthrough."""
    match entry := entries[name]:
        case Bins(n_bins=None):
            return bin_codes(served[name], entry.edges, len(entry.edges) + 1), len(entry.edges) + 2
        case Bins(n_bins=count):
            return bin_codes(served[name], quantiles(fitted[name], count), count), count + 1
        case Categories():
            known = vocabulary(fitted[name], entry)
            return category_codes(served[name], known), len(known) + 2
        case Hashed(size=size):
            return hash_codes(served[name], size), size + 1
        case Cross(entries=parts, size=size):
            rows = zip(*(_codes(entries, part, fitted, served)[0] for part in parts), strict=True)
            packed = (struct.pack(f"<{len(parts)}i", *row) for row in rows)
            return [murmurhash3_32(row, positive=True) % size for row in packed], size
    return [np.nan if x is None else x for x in served[name]], None


def encoded(entries, fitted, served, encode="ordinal", dtype=None):
    """A dense matrix, from two dicts of lists."""
    columns = [_codes(entries, name, fitted, served) for name in entries]
    if encode == "ordinal":
        dtype = dtype or ("float64" if "passthrough" in entries.values() else "int32")
    blocks = [
        np.c_[codes] if encode == "ordinal" or not width else np.c_[codes] == np.arange(width)
        for codes, width in columns
    ]
    return np.hstack(blocks).astype(dtype or "float32")


def assert_encoded(got, wanted):
    if scipy.sparse.issparse(got):
        assert got.format == "csr"
        got.check_format()
        assert got.has_canonical_format
        got = got.toarray()
    np.testing.assert_array_equal(got, wanted, strict=True)


def mixed_table(rows, seed=0):
    """A dict of lists, with nulls in each, for `MIXED`."""
    rng = np.random.default_rng(seed)
    cities = ["Oslo", "Bern", "", "Zürich", "a name that is longer than thirty-two bytes"]
    columns = {
        "price": (rng.integers(-40, 400, rows) / 4).tolist(),
        "age": rng.integers(0, 90, rows).tolist(),
        "city": [cities[k] for k in rng.integers(0, len(cities), rows)],
        "user": [f"user {k}" for k in rng.integers(0, 1000, rows)],
        "floor": rng.integers(-1, 5, rows).tolist(),
        "score": (rng.integers(-8, 8, rows) / 8).tolist(),
    }
    return {
        name: [
            None if is_null else x for x, is_null in zip(own, rng.random(rows) < 0.1, strict=True)
        ]
        for name, own in columns.items()
    }


MIXED = {
    "price": Bins(4),
    "age": Bins(edges=[18, 65]),
    "city": Categories(),
    "city_age": Cross(["city", "age"], 7),
    "user": Hashed(11),
    "floor": Categories(min_count=2, max_size=4),
    "score": "passthrough",
}
