"""`Bucketizer`: bins for each feature, behind scikit-learn's interface."""

import copy
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from linfuse._quantiles.applying import Cuts
from linfuse._quantiles.centres import decoded_bins
from linfuse._quantiles.data.arguments import bucket_count, epsilon_for, sets_apart
from linfuse._quantiles.data.boundaries import Zones, without_extremes
from linfuse._quantiles.data.column_types import common_dtype, float_dtype, is_blank
from linfuse._quantiles.data.dataset import has_times, of_columns
from linfuse._quantiles.methods.edges import Goal
from linfuse._quantiles.summary import QuantileSummary
from linfuse._quantiles.uniform import uniform_edges
from linfuse._support.chunks import CHUNK, apply_in_chunks
from linfuse.dialect.core.arguments import choice
from linfuse.dialect.ir.dtypes import FLOAT64, INT32, INT64
from linfuse.dialect.support import scope
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import is_time
from linfuse.runtime.inputs.columns import Columns

from . import _kernels, _saving
from ._inputs import ENCODINGS, matrix_in, require_finite, row_weights, table_in
from ._sparse import csr

PICKLE_VERSION = 3
"""Version 1 has no number, and no `ties`. Version 2 has no times."""


class Bucketizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Cuts each feature into `n_bins` bins, and encodes the bin of each value.

    With `strategy="quantile"` the boundaries are exactly those of `linfuse.quantiles`, with its
    `ties`, and with `"uniform"` they are evenly spaced over the feature's range. `encode` is
    `"ordinal"`, `"onehot-dense"` or `"onehot"`, which is sparse. NaN, nulls and infinity are
    refused if `nan` is `"error"`. Otherwise NaN and nulls land in the `"last"` bin, or in one of
    their `"own"` after that. A feature holds numbers, decimals, times or durations. Times compare
    as instants, whatever their unit and zone, and NaT counts as NaN.

    Once fitted, `bin_edges_` has a row for each feature: its least value, its boundaries and its
    greatest value. It is a matrix where that rounds nothing, and else holds an array for each
    feature. Every feature has `n_bins` bins, so the result's width does not depend on the data.

    >>> from linfuse.sklearn import Bucketizer
    >>> Bucketizer(2, nan="own").fit_transform([[1.0, 30.0], [2.0, np.nan], [3.0, 10.0]])
    array([[0., 1.],
           [1., 2.],
           [1., 0.]])
    """

    __module__ = "linfuse.sklearn"
    n_features_in_: int
    feature_names_in_: Array
    """Only after a fit to a frame whose columns' names are strings."""
    _labels: list[str] | None = None
    """Of a frame's columns, where they are no strings."""
    _zones: Zones | None = None
    """If any feature has one."""
    __metadata_request__transform = {"out": UNUSED}  # noqa: RUF012

    def __init__(
        self,
        n_bins: int | np.integer[Any] = 5,
        strategy: str = "quantile",
        encode: str = "ordinal",
        nan: str = "error",
        ties: str = "apart",
    ) -> None:
        self.n_bins, self.strategy, self.encode, self.nan = n_bins, strategy, encode, nan
        self.ties = ties

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Finds the exact bins. Rows whose weight is NaN or not positive are left out. A feature
        with nothing to fit has NaN for edges."""
        self.__dict__.pop("bin_edges_", None)
        self.__dict__.pop("_summary", None)
        table = self._table(X)
        weights = row_weights(sample_weight, table.shape[0])
        if weights is not None and not (weights > 0).any():
            raise ValueError("sample_weight must have a positive weight, got none above zero")
        return self._learn(table, weights)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Adds rows to those seen so far. From the second batch on, quantiles are within
        `min(1 / n_bins, 0.01)` in rank."""
        table = self._table(X)
        return self._learn(table, row_weights(sample_weight, table.shape[0]))

    def transform(self, X: Any, *, out: Any = None) -> Any:
        """The encoded bins, in float32 for float32 and else in float64. A dense result can be
        written into `out`, chunk by chunk, which may be a memory map."""
        check_is_fitted(self)
        table, depth = self._table(X), self._depth
        dtypes = (x.values.dtype if x.missing is None else FLOAT64 for x in table.blocks)
        dtype = float_dtype(functools.reduce(common_dtype, dtypes))
        X, encode = self._encoder(table)
        if self.encode != "onehot":
            return apply_in_chunks(functools.partial(encode, dtype=dtype), X, out, 1)
        if out is not None:
            raise TypeError("out must be None for encode='onehot', whose result is sparse")
        rows, features = X.shape
        index = INT32 if max(rows, depth) * features <= np.iinfo(INT32).max else INT64
        starts = np.arange(0, X.size + 1, features, dtype=index)
        parts = np.ones(X.size, dtype), encode(X, dtype=index).reshape(-1), starts
        return csr(parts, (rows, features * depth))

    def inverse_transform(self, X: Any) -> Any:
        """The middle of each bin, or NaN for the bin that NaN has to itself.

        Where no float lies in a bin, as between large integers, the result holds Python's numbers.
        It holds objects too for times that have a zone, or stand beside features of another dtype.
        """
        check_is_fitted(self)
        self._check_parameters()
        is_hot, depth = self.encode != "ordinal", self._depth
        X = matrix_in(X, "X", accept_sparse=is_hot and "csr")
        if X.shape[1] != (width := self.n_features_in_ * (depth if is_hot else 1)):
            raise ValueError(f"X must have the {width} columns of transform, got {X.shape[1]}")
        dtype = float_dtype(X.dtype, self.bin_edges_.dtype)
        table = decoded_bins(self.bin_edges_, self._zones, depth, dtype)
        if scipy.sparse.issparse(X):
            step = CHUNK // width + 1
            parts = (X[start : start + step].toarray() for start in range(0, X.shape[0], step))
            X = np.concatenate([_kernels.hot_bins(part, depth) for part in parts])
        elif is_hot:
            X = _kernels.hot_bins(X, depth)
        # A kernel can look up the places of objects and of times.
        places = table if table.dtype.kind == "f" else np.arange(table.size).reshape(table.shape)
        values, are_bins = _kernels.looked_up(X, places)
        if not are_bins:
            row, feature = np.argwhere(~np.isin(X, np.arange(depth)))[0]
            wanted = "a 1 for each feature" if is_hot else f"whole numbers from 0 to {depth - 1}"
            got = "none" if is_hot else X[row, feature]
            raise ValueError(f"X must hold {wanted}, got {got} in row {row} for feature {feature}")
        return values if places is table else table.take(values)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the output's columns: for "ordinal" those of the features, and for a one-hot
        `age_0`, `age_1` and so on, with `age_nan` if NaN has its own bin."""
        check_is_fitted(self)
        self._check_parameters()
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        if self.encode == "ordinal":
            return names
        bins = [*range(self._n_bins), "nan"][: self._depth]
        return np.array([f"{name}_{bin}" for name in names for bin in bins], object)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the parameters, the features' names and the exact edges as JSON."""
        check_is_fitted(self)
        self._check_parameters()
        parameters = {key: getattr(self, key) for key in _saving.PARAMETERS}
        parameters["n_bins"] = self._n_bins
        names = getattr(self, "feature_names_in_", None)
        listed = None if names is None else names.tolist()
        saved = _saving.Saved(parameters, listed, self._labels, self.bin_edges_, self._zones)
        _saving.write(path, saved)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """A fitted Bucketizer, from a file that `save` wrote. Nothing in the file is run."""
        try:
            parameters, names, labels, edges, zones = _saving.read(path)
            loaded = cls(**parameters)
            try:
                loaded._check_parameters()
            except TypeError as error:
                raise ValueError(str(error)) from None
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)!r} is no saved Bucketizer: {error}") from None
        loaded.n_features_in_, loaded._labels = len(edges), labels
        if names is not None:
            loaded.feature_names_in_ = np.array(names, object)
        return loaded._adopt(edges, zones, None)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "bin_edges_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan != "error"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_version": PICKLE_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {"ties": "apart", **state}
        if (version := state.pop("_version", 1)) not in range(1, PICKLE_VERSION + 1):
            raise ValueError(
                f"this linfuse reads Bucketizers up to version {PICKLE_VERSION}, "
                f"got {version!r:.60}"
            )
        super().__setstate__(state)

    @property
    def _n_bins(self) -> int:
        """As it was fitted."""
        return len(self.bin_edges_[0]) - 1

    @property
    def _depth(self) -> int:
        """A feature's bins, with that of NaN."""
        return self._n_bins + (self.nan == "own")

    def _check_parameters(self) -> None:
        bucket_count(self.n_bins, "n_bins")
        choice(self.strategy, "strategy", "quantile", "uniform")
        choice(self.encode, "encode", *ENCODINGS)
        choice(self.nan, "nan", "error", "last", "own")
        sets_apart(self.ties)

    def _table(self, X: Any) -> Columns:
        self._check_parameters()
        table = table_in(self, X, reset=not self.__sklearn_is_fitted__())
        if self.__sklearn_is_fitted__():
            edges = self.bin_edges_
            Cuts(edges, (len(edges), self._n_bins + 1), None, self._zones).require_kinds(table, "X")
        if self.nan == "error":
            require_finite(table, getattr(self, "feature_names_in_", None))
        return table._replace(names=None)  # scikit-learn has seen to it that they are in order.

    def _encoder(self, table: Columns) -> tuple[Array, Callable[..., Any]]:
        """A matrix, and the kernel that encodes it. Any other table is searched first."""
        (block, *others), rows = table.blocks, without_extremes(self.bin_edges_)
        is_plain = block.missing is None and block.scale is None and not has_times(table)
        if others or not is_plain or rows.ndim == 1 or is_time(rows.dtype):
            cuts = Cuts(rows, (len(rows), self._n_bins - 1), None, self._zones)
            with scope.entered(None):
                x = cuts.codes(table, self.nan == "own")
            boundaries = None
        else:
            x, boundaries = block.values, np.ascontiguousarray(rows)
        settings = {"encode": self.encode, "depth": self._depth, "has_nan_bin": self.nan == "own"}
        return x, functools.partial(_kernels.encoded, boundaries=boundaries, **settings)

    def _learn(self, table: Columns, weights: Array | None) -> Self:
        n_bins, is_first = int(self.n_bins), not self.__sklearn_is_fitted__()
        if not is_first and n_bins != self._n_bins:
            raise ValueError(f"n_bins must stay {self._n_bins} for partial_fit, got {n_bins}")
        if not is_first and self._summary is not None and self.strategy != "quantile":
            raise ValueError(
                f"strategy must stay 'quantile' for partial_fit, got {self.strategy!r}"
            )
        dataset = of_columns(table, weights, True)
        zones = [type.zone for type in dataset.layout.types]
        for feature, row in enumerate(() if is_first else self.bin_edges_):
            if not is_blank(row):
                zones[feature] = self._zones[feature] if self._zones else None
        if self.strategy == "uniform":
            earlier = None if is_first else self.bin_edges_
            return self._adopt(uniform_edges(dataset, n_bins, earlier), zones, None)
        summary = QuantileSummary(epsilon_for(n_bins), True) if is_first else self._summary
        if summary is None:
            raise ValueError(
                "partial_fit needs a summary of the earlier rows, which a Bucketizer lacks after "
                "load, or after a fit with strategy='uniform'; call fit, or keep it by pickle"
            )
        summary = copy.copy(summary)
        edges = summary._edges_with(dataset, Goal(n_bins, sets_apart(self.ties)))
        return self._adopt(edges, zones, summary)

    def _adopt(
        self, edges: Array, zones: Sequence[str | None] | None, summary: QuantileSummary | None
    ) -> Self:
        """A feature without values has no zone."""
        own = tuple(
            zone and (None if is_blank(edges[k]) else zone) for k, zone in enumerate(zones or ())
        )
        self._zones = own if any(own) else None
        self.bin_edges_: Array = edges
        self.n_bins_ = np.full(len(edges), self._n_bins)
        self._summary = summary
        return self
