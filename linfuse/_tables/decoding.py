"""What the columns of a result are called, and the values that its codes stand for."""

from typing import Any

import numpy as np
import scipy.sparse

from linfuse._quantiles.centres import centres, in_zone
from linfuse._quantiles.data.boundaries import ragged
from linfuse._quantiles.data.column_types import numbers_of
from linfuse.dialect.ir.dtypes import FLOAT64
from linfuse.runtime.inputs.arrays import Array

from .coders import BinCoder, CategoryCoder, Coder, CrossCoder, Passer
from .encoding import Encoding


def objects_of(row: Any, zone: str | None) -> list[Any]:
    """Of a row of numbers or times, or an Arrow array of text."""
    if not isinstance(row, np.ndarray):
        return list(row.to_pylist())
    return numbers_of(row) if zone is None or row.dtype.kind != "M" else in_zone(row, zone)


def column_names(encoding: Encoding, names: list[str]) -> list[str]:
    """From those of the entries. One that is taken gets underscores until it is not."""
    if encoding.encode != "ordinal":
        pairs = zip(names, encoding.coders, strict=True)
        names = [name + suffix for name, coder in pairs for suffix in _suffixes(coder)]
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


def _suffixes(coder: Coder | CrossCoder) -> list[str]:
    if isinstance(coder, Passer):
        return [""]
    if isinstance(coder, CrossCoder):
        return [f"_{code}" for code in range(coder.width)]
    labels: Any = range(coder.missing)
    if isinstance(coder, CategoryCoder):
        labels = [*map(_label, objects_of(coder.vocabulary, coder.zone)), "other"]
    return [f"_{label}" for label in [*labels, "missing"]]


def _label(category: Any) -> Any:
    """A column of ints has the same names whether or not a null has made it one of floats."""
    is_whole = type(category) is float and abs(category) < 1e16 and category % 1 == 0
    return int(category) if is_whole else category


def decoded(encoding: Encoding, X: Any) -> Array:
    """A matrix of objects, with a column for each entry. None is what no value stands for."""
    if X.shape[1] != encoding.width:
        raise ValueError(f"X must have the {encoding.width} columns of transform, got {X.shape[1]}")
    result = np.empty((X.shape[0], len(encoding.coders)), object)
    X = X.tocsc() if scipy.sparse.issparse(X) else X
    for k, (name, coder) in enumerate(zip(encoding.names, encoding.coders, strict=True)):
        start = k if encoding.encode == "ordinal" else encoding.starts[k]
        if isinstance(coder, Passer):
            column = X[:, [start]]
            values = (column.toarray() if scipy.sparse.issparse(X) else column)[:, 0]
            result[:, k] = np.where(values == values, values.astype(object), None)
            continue
        if encoding.encode == "ordinal":
            codes, wanted = X[:, k], f"a whole number from 0 to {coder.width - 1}"
        else:
            codes, wanted = _hottest(X[:, start : start + coder.width]), "a 1"
        if not (is_code := (codes >= 0) & (codes < coder.width) & (codes == np.floor(codes))).all():
            row = is_code.argmin()
            got = codes[row] if encoding.encode == "ordinal" else "none"
            raise ValueError(f"X must hold {wanted} for {name!r}, got {got} in row {row}")
        if values_of_codes := _stand_ins(coder):
            table = np.fromiter([*values_of_codes, None], object)
            result[:, k] = table.take(codes.astype(np.intp), mode="clip")
    return result


def _hottest(block: Any) -> Array:
    """The column of each row's greatest element, or -1 where none is above 0."""
    if not block.shape[0]:
        return np.empty(0, int)
    most = block.max(axis=1)
    most = most.toarray() if scipy.sparse.issparse(most) else most
    return np.where(np.ravel(most) > 0, np.ravel(block.argmax(axis=1)), -1)


def _stand_ins(coder: Coder | CrossCoder) -> list[Any]:
    """A value for each of the first codes."""
    if isinstance(coder, CategoryCoder):
        return objects_of(coder.vocabulary, coder.zone)
    if not isinstance(coder, BinCoder) or not len(edges := coder.edges) or coder.kind is None:
        return []
    if not coder.has_ends:  # The outer bins are open, so they have no middle.
        edges = np.concatenate([edges, edges[-1:]])
    middles = centres(ragged([edges]) if edges.dtype == object else edges[None], FLOAT64)[0]
    return [None] * (not coder.has_ends) + objects_of(middles, coder.zone)
