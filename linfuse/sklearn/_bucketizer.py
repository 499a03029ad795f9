"""`Bucketizer`: bins for each feature, behind scikit-learn's interface."""

import copy
import functools
import os
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted, validate_data

from .._chunks import CHUNK, apply_in_chunks
from .._quantiles.arguments import bucket_count, default_epsilon, require_data
from .._quantiles.summary import QuantileSummary, exact_with_summary
from .._quantiles.table import Table
from ..dialect.arguments import choice
from ..dialect.dtypes import FLOAT64, INT32, INT64, is_float
from ..runtime.arrays import Array
from . import _kernels, _saving
from ._edges import centres, evenly_spaced
from ._inputs import numbers_in, row_weights


class Bucketizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Cuts each feature into `n_bins` bins, and encodes the bin of each value.

    With `strategy="quantile"` the boundaries are exactly those of `linfuse.quantiles`, and with
    `"uniform"` they are evenly spaced over the feature's range. `encode` is `"ordinal"`,
    `"onehot-dense"` or `"onehot"`, which is sparse. NaN and infinity are refused if `nan` is
    `"error"`. Otherwise NaN lands in the `"last"` bin, or in one of its `"own"` after that.

    Once fitted, `bin_edges_` has a row for each feature: its least value, its boundaries and its
    greatest value. Equal boundaries stay, so the result's width does not depend on the data.

    >>> from linfuse.sklearn import Bucketizer
    >>> Bucketizer(2, nan="own").fit_transform([[1.0, 30.0], [2.0, np.nan], [3.0, 10.0]])
    array([[0., 1.],
           [1., 2.],
           [1., 0.]])
    """

    __module__ = "linfuse.sklearn"
    __metadata_request__transform = {"out": UNUSED}  # noqa: RUF012

    def __init__(
        self,
        n_bins: int = 5,
        strategy: str = "quantile",
        encode: str = "ordinal",
        nan: str = "error",
    ) -> None:
        self.n_bins, self.strategy, self.encode, self.nan = n_bins, strategy, encode, nan

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Finds the exact bins. Rows whose weight is NaN or not positive are left out."""
        self.__dict__.pop("bin_edges_", None)
        table = self._weighted(X, sample_weight)
        if sample_weight is not None and table.scale is None:
            raise ValueError("sample_weight must have a positive weight, got none above zero")
        edges, is_empty, summary = self._learned(table)
        require_data(is_empty, is_empty.shape, "X")
        return self._adopt(edges, summary)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Adds rows to those seen so far. From the second batch on, quantiles are within
        `min(1 / n_bins, 0.01)` in rank. A feature that has had only NaN has NaN for edges."""
        edges, is_empty, summary = self._learned(self._weighted(X, sample_weight))
        if is_empty.any():
            edges = edges if is_float(edges.dtype) else edges.astype(FLOAT64)
            edges[is_empty] = np.nan
        return self._adopt(edges, summary)

    def transform(self, X: Any, *, out: Any = None) -> Any:
        """The encoded bins, in float32 for float32 and else in float64. A dense result can be
        written into `out`, chunk by chunk, which may be a memory map."""
        check_is_fitted(self)
        X, depth = self._table(X), self._depth
        dtype, boundaries = _kernels.float_dtype(X.dtype), self.bin_edges_[:, 1:-1]
        encode = functools.partial(
            _kernels.encoded,
            boundaries=np.ascontiguousarray(boundaries),
            encode=self.encode,
            depth=depth,
            has_nan_bin=self.nan == "own",
        )
        if self.encode != "onehot":
            return apply_in_chunks(functools.partial(encode, dtype=dtype), X, out, 1)
        if out is not None:
            raise TypeError("out must be None for encode='onehot', whose result is sparse")
        rows, features = X.shape
        index = INT32 if max(rows, depth) * features <= np.iinfo(INT32).max else INT64
        starts = np.arange(0, X.size + 1, features, dtype=index)
        wants_array = get_config().get("sparse_interface") == "sparray"
        return (scipy.sparse.csr_array if wants_array else scipy.sparse.csr_matrix)(
            (np.ones(X.size, dtype), encode(X, dtype=index).reshape(-1), starts),
            shape=(rows, features * depth),
        )

    def inverse_transform(self, X: Any) -> Any:
        """The middle of each bin, or NaN for the bin that NaN has to itself."""
        check_is_fitted(self)
        self._check_parameters()
        is_hot, depth = self.encode != "ordinal", self._depth
        X = numbers_in(X, "X", accept_sparse=is_hot and "csr", input_name="X")
        if X.shape[1] != (width := self.n_features_in_ * (depth if is_hot else 1)):
            raise ValueError(f"X must have the {width} columns of transform, got {X.shape[1]}")
        table = centres(self.bin_edges_, _kernels.float_dtype(X.dtype, self.bin_edges_.dtype))
        table = np.pad(table, [(0, 0), (0, depth - table.shape[1])], constant_values=np.nan)
        if scipy.sparse.issparse(X):
            step = CHUNK // width + 1
            parts = (X[start : start + step].toarray() for start in range(0, X.shape[0], step))
            X = np.concatenate([_kernels.hot_bins(part, depth) for part in parts])
        elif is_hot:
            X = _kernels.hot_bins(X, depth)
        values, are_bins = _kernels.looked_up(X, table)
        if not are_bins:
            row, feature = np.argwhere(~np.isin(X, np.arange(depth)))[0]
            wanted = "a 1 for each feature" if is_hot else f"whole numbers from 0 to {depth - 1}"
            got = "none" if is_hot else X[row, feature]
            raise ValueError(f"X must hold {wanted}, got {got} in row {row} for feature {feature}")
        return values

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The features' own for "ordinal", and else `name_0`, `name_1`, and any `name_nan`."""
        check_is_fitted(self)
        self._check_parameters()
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        if self.encode == "ordinal":
            return names
        bins = [*range(self.bin_edges_.shape[1] - 1), "nan"][: self._depth]
        return np.array([f"{name}_{bin}" for name in names for bin in bins], object)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the parameters, the features' names and the exact edges as JSON."""
        check_is_fitted(self)
        self._check_parameters()
        parameters = {key: getattr(self, key) for key in _saving.PARAMETERS}
        parameters["n_bins"] = self.bin_edges_.shape[1] - 1
        names = getattr(self, "feature_names_in_", None)
        listed = None if names is None else names.tolist()
        _saving.write(path, _saving.Saved(parameters, listed, self.bin_edges_))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """A fitted one, from a file that `save` wrote. Nothing in the file is run."""
        try:
            parameters, names, edges = _saving.read(path)
            loaded = cls(**parameters)
            try:
                loaded._check_parameters()
            except TypeError as error:
                raise ValueError(str(error)) from None
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)!r} is no saved Bucketizer: {error}") from None
        loaded.n_features_in_ = len(edges)
        if names is not None:
            loaded.feature_names_in_ = np.array(names, object)
        return loaded._adopt(edges, None)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "bin_edges_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan != "error"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _depth(self) -> int:
        """A feature's bins, with that of NaN."""
        return int(self.bin_edges_.shape[1] - 1 + (self.nan == "own"))

    def _check_parameters(self) -> None:
        bucket_count(self.n_bins, "n_bins")
        choice(self.strategy, "strategy", "quantile", "uniform")
        choice(self.encode, "encode", "ordinal", "onehot-dense", "onehot")
        choice(self.nan, "nan", "error", "last", "own")

    def _table(self, X: Any) -> Array:
        """scikit-learn's own search for NaN takes as long as the whole transform."""
        self._check_parameters()
        is_new = not self.__sklearn_is_fitted__()
        table: Array = numbers_in(X, "X", functools.partial(validate_data, self), reset=is_new)
        start = 0
        for part, _ in Table(table, None, True).slabs() if self.nan == "error" else ():
            if part.dtype.kind not in "biu" and not _kernels.is_finite(part):
                feature = int(np.argmin([_kernels.is_finite(column) for column in part.T]))
                row = int(np.argmin(np.isfinite(part[:, feature])))
                name = getattr(self, "feature_names_in_", range(part.shape[1]))[feature]
                raise ValueError(
                    f"X must hold neither NaN nor infinity, got {part[row, feature]} in row "
                    f"{start + row} of feature {name!r}; allow them with nan='last' or nan='own'"
                )
            start += len(part)
        return table

    def _weighted(self, X: Any, weights: Any) -> Table:
        X = self._table(X)
        return Table(X, row_weights(weights, len(X)), True)

    def _learned(self, table: Table) -> tuple[Array, Array, QuantileSummary | None]:
        """The edges, which features have had no value, and what a later batch needs."""
        n_bins, is_first = int(self.n_bins), not self.__sklearn_is_fitted__()
        if not is_first and n_bins != self.n_bins_[0]:
            raise ValueError(f"n_bins must stay {self.n_bins_[0]} for partial_fit, got {n_bins}")
        if not is_first and self._summary is not None and self.strategy != "quantile":
            raise ValueError(
                f"strategy must stay 'quantile' for partial_fit, got {self.strategy!r}"
            )
        if self.strategy == "uniform":
            low, high = _finite_range(table, None if is_first else self.bin_edges_)
            return evenly_spaced(low, high, n_bins), low > high, None
        if is_first:
            return exact_with_summary(table, n_bins, default_epsilon(n_bins))
        if self._summary is None:
            raise ValueError(
                "partial_fit needs a summary of the earlier rows, which a Bucketizer lacks after "
                "load, or after a fit with strategy='uniform'; call fit, or keep it by pickle"
            )
        summary = copy.copy(self._summary).add(table.x, table.weights)
        return *summary._edges(n_bins), summary

    def _adopt(self, edges: Array, summary: QuantileSummary | None) -> Self:
        self.bin_edges_: Array = edges
        self.n_bins_ = np.full(len(edges), edges.shape[1] - 1)
        self._summary = summary
        return self


def _finite_range(table: Table, earlier: Array | None) -> tuple[Array, Array]:
    ranges = [_kernels.finite_range(x, weights) for x, weights in table.slabs()]
    if earlier is not None:
        ranges.append((earlier[:, 0], earlier[:, -1]))
    lows, highs = zip(*ranges, strict=True)
    return np.fmin.reduce(lows), np.fmax.reduce(highs)
