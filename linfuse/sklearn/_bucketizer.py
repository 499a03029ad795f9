"""`Bucketizer`: bins for each feature, behind scikit-learn's interface."""

import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from linfuse._quantiles.data.arguments import sets_apart
from linfuse._quantiles.data.boundaries import Dtypes, Zones
from linfuse._quantiles.summary import QuantileSummary
from linfuse._tables.data.streams import is_dask_frame
from linfuse._tables.encoding import require_room
from linfuse.dialect.core.arguments import choice
from linfuse.dialect.core.hints import Integer
from linfuse.dialect.ir.dtypes import DType
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.columns import Columns

from . import _inputs, _saving
from ._binning import Binning, bin_counts, fingerprint
from ._inverse import middles_of
from ._learning import Learned, learned, merged, zones_kept
from ._request import Features, Request, checked_counts, checked_edges

PICKLE_VERSION = 4
"""Version 1 has no number, and no `ties`. Version 2 has no times, `edges` or `dtype`, and one
summary for all features. Version 3 has no `_dtypes`, so all features count as of the one
dtype of `bin_edges_`."""

_FITTED = (
    *("bin_edges_", "n_bins_", "n_features_in_", "feature_names_in_"),
    *("_labels", "_zones", "_dtypes", "_summaries", "_outline", "_cache"),
)
_NO_ROWS = object()
"""Transformed, it shows whether `set_output` asks for a frame, which scikit-learn makes at once."""
_parameters = operator.attrgetter("n_bins", "strategy", "encode", "nan", "ties", "edges", "dtype")


class Bucketizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Cuts each feature into `n_bins` bins or at given `edges`, and encodes each value's bin.

    Either parameter may be one value for all features, a list with one for each, or a dict by
    column name. A feature that has no `edges` is learned.
    With `strategy="quantile"` the boundaries are exactly those of `linfuse.quantiles`, with its
    `ties`, and with `"uniform"` they are evenly spaced over the feature's range. `encode` is
    `"ordinal"`, `"onehot-dense"` or `"onehot"`, which is sparse. NaN, nulls and infinity are
    refused if `nan` is `"error"`. Otherwise NaN and nulls land in the `"last"` bin, or in one of
    their `"own"` after that. A feature holds numbers, decimals, times or durations. Times compare
    as instants, whatever their unit and zone, and NaT counts as NaN.

    Once fitted, `bin_edges_` has a row for each feature: its least value, its boundaries and its
    greatest value. It is a matrix where the rows have one length and that rounds nothing, and else
    holds an array for each feature. No bin is dropped, so the result's width does not depend on
    the data.

    >>> from linfuse.sklearn import Bucketizer
    >>> Bucketizer(2, nan="own").fit_transform([[1.0, 30.0], [2.0, np.nan], [3.0, 10.0]])
    array([[0., 1.],
           [1., 2.],
           [1., 0.]])
    >>> Bucketizer(2, edges=[[18, 65], None], dtype="uint8").fit_transform([[70, 1], [18, 9]])
    array([[2, 0],
           [1, 1]], dtype=uint8)
    """

    __module__ = "linfuse.sklearn"
    n_features_in_: int
    feature_names_in_: Array
    """Only after a fit to a frame whose columns' names are strings."""
    _labels: list[str] | None = None
    """Of a frame's columns, where they are no strings."""
    _dtypes: Dtypes | None = None
    """Of each feature's uniform edges, if `bin_edges_` has widened some."""
    _zones: Zones | None = None
    """If any feature has one."""
    _summaries: dict[int, QuantileSummary] = {}  # noqa: RUF012
    _outline: dict[str, Any] = {"n_bins": 1, "edges": None}  # noqa: RUF012
    """That of the fit's request. Both defaults are for `bin_edges_` that were set without a fit."""
    _cache: list[tuple[tuple[Any, ...], Binning] | None]
    """The last binning, with the parameters that it is for. It is in a list, since scikit-learn
    does not let `transform` set an attribute."""
    __metadata_request__transform = {"out": UNUSED}  # noqa: RUF012

    def __init__(
        self,
        n_bins: Integer | Sequence[Integer | None] | Array | Mapping[Any, Integer] = 5,
        strategy: str = "quantile",
        encode: str = "ordinal",
        nan: str = "error",
        ties: str = "apart",
        *,
        edges: Any = None,
        dtype: Any = None,
    ) -> None:
        self.n_bins, self.strategy, self.encode, self.nan = n_bins, strategy, encode, nan
        self.ties, self.edges, self.dtype = ties, edges, dtype

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Finds the exact bins. Rows whose weight is NaN or not positive are left out. A feature
        with nothing to fit has NaN for edges. If this fails, the Bucketizer is not fitted."""
        for name in _FITTED:
            self.__dict__.pop(name, None)
        with self._undone_on_failure():
            if sample_weight is None and is_dask_frame(X):
                return self._merge(_on_dask().fit(self, X))
            table = self._table(X, None)
            weights = _inputs.row_weights(sample_weight, table.shape[0])
            if weights is not None and not (weights > 0).any():
                raise ValueError("sample_weight must have a positive weight, got none above zero")
            return self._learn(table, weights)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Adds rows to those seen so far. From the second batch on, quantiles are within
        `min(1 / n_bins, 0.01)` in rank. If this fails, the Bucketizer stays as it was."""
        with self._undone_on_failure():
            if sample_weight is None and is_dask_frame(X):
                return self._merge(_on_dask().fit(self, X))
            table = self._table(X, self._binning() if self.__sklearn_is_fitted__() else None)
            return self._learn(table, _inputs.row_weights(sample_weight, table.shape[0]))

    def transform(self, X: Any, *, out: Any = None) -> Any:
        """The encoded bins in `dtype`, or without one in float32 for float32 and else in float64.
        A dense result can be written into `out`, chunk by chunk, which may be a memory map.
        A Dask frame gives a lazy Dask array."""
        if X is _NO_ROWS:
            return self._binning().no_rows()
        if type(X) is not np.ndarray and out is None and is_dask_frame(X):
            if not hasattr(model := self.transform(_NO_ROWS), "columns"):
                return _on_dask().transform(self, X, model)
        return self._transform(X, out)

    def inverse_transform(self, X: Any) -> Any:
        """The middle of each bin, or NaN for the bin that NaN has to itself.

        Where no float lies in a bin, as between large integers, the result holds Python's numbers.
        It holds objects too for times that have a zone, or stand beside features of another dtype.
        """
        return middles_of(self._binning(), X)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the output's columns: for "ordinal" those of the features, and for a one-hot
        `age_0`, `age_1` and so on, with `age_nan` if NaN has its own bin."""
        binning = self._binning()
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        if self.encode == "ordinal":
            return names
        pairs, last = zip(names, binning.counts, strict=True), ["nan"] * binning.has_nan_bin
        return np.array([f"{name}_{x}" for name, n in pairs for x in (*range(n), *last)], object)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the parameters, the features' names and the exact edges as JSON."""
        binning = self._binning()
        dtype, counts = binning.dtype, binning.counts
        known = vars(self) | self._outline | {"code_dtype": None if dtype is None else dtype.name}
        if isinstance(known["n_bins"], int) and known["edges"] is None:  # `bin_edges_` may be set.
            known["n_bins"] = counts if binning.depth is None else counts[0]
        parameters = {key: known[key] for key in _saving.PARAMETERS}
        names = getattr(self, "feature_names_in_", None)
        listed = None if names is None else names.tolist()
        edges = self.bin_edges_, self._zones, self._dtypes
        _saving.write(path, _saving.Saved(parameters, listed, self._labels, *edges))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """A fitted Bucketizer, from a file that `save` wrote. Nothing in the file is run."""
        name = os.fspath(path)
        try:
            parameters, names, labels, edges, zones, dtypes = saved = _saving.read(path)
            outline = {key: parameters[key] for key in ("n_bins", "edges")}
            dtype, given = parameters.pop("code_dtype"), _saving.given_edges(saved)
            loaded = cls(**parameters | {"edges": given}, dtype=dtype)
            loaded.n_features_in_, loaded._labels = len(edges), labels
            if names is not None:
                loaded.feature_names_in_ = np.array(names, object)
            loaded._adopt(Learned(edges, zones_kept(edges, zones), {}, dtypes), outline)._binning()
        except (KeyError, TypeError, ValueError) as error:  # A KeyError is for an unknown zone.
            raise ValueError(f"{name!r} is no saved Bucketizer: {error}") from None
        return loaded

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "bin_edges_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan != "error"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"] * (self.dtype is None)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = {**super().__getstate__(), "_version": PICKLE_VERSION}
        state.pop("_cache", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {"ties": "apart", "edges": None, "dtype": None, **state}
        if (version := state.pop("_version", 1)) not in range(1, PICKLE_VERSION + 1):
            raise ValueError(
                f"this linfuse reads Bucketizers up to version {PICKLE_VERSION}, "
                f"got {version!r:.60}"
            )
        if "bin_edges_" in state:
            state["_cache"] = [None]
            if version <= 2:
                count, summary = len(state["bin_edges_"][0]) - 1, state.pop("_summary", None)
                state["_summaries"] = {} if summary is None else {count: summary}
                state["_outline"] = {"n_bins": count, "edges": None}
        super().__setstate__(state)

    @property
    def _features(self) -> Features:
        names = getattr(self, "feature_names_in_", None)
        return (self._labels or range(self.n_features_in_)) if names is None else list(names)

    @contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _check_parameters(self) -> None:
        checked_counts(self.n_bins)
        choice(self.strategy, "strategy", "quantile", "uniform")
        choice(self.encode, "encode", *_inputs.ENCODINGS)
        choice(self.nan, "nan", "error", "last", "own")
        sets_apart(self.ties)
        checked_edges(self.edges)

    def _code_dtype(self, counts: Array) -> DType | None:
        if self.dtype is None:
            return None
        dtype, k = _inputs.code_dtype(self.dtype), int(counts.argmax())
        if self.encode == "ordinal":
            require_room(dtype, self._features[k], int(counts[k]) - (self.nan != "own"))
        return dtype

    def _binning(self) -> Binning:
        """The last one, unless a parameter has been set or an edge has been changed since."""
        if "bin_edges_" not in vars(self):
            check_is_fitted(self)
        if "_cache" not in vars(self):  # The edges were set without a fit.
            self._cache = [None]
        cache, parameters, edges = self._cache, _parameters(self), self.bin_edges_
        if (last := cache[0]) and all(map(operator.is_, last[0], parameters)):
            if last[1].fingerprint == fingerprint(edges):
                return last[1]
        self._check_parameters()
        dtype = self._code_dtype(bin_counts(edges))
        binning = Binning(edges, self._zones, self.encode, self.nan == "own", dtype)
        cache[0] = parameters, binning
        return binning

    def _needs_no_check(self, X: Any) -> bool:
        """Whether it is a matrix that `_table` would take as it is."""
        return (
            _inputs.is_plain_matrix(X)
            and X.shape[1] == self.n_features_in_
            and "feature_names_in_" not in vars(self)
            and (self.nan != "error" or _inputs.is_small_and_finite(X))
        )

    def _table(self, X: Any, binning: Binning | None) -> Columns:
        """Without a `binning`, it is the first table."""
        if binning is None:
            self._check_parameters()
        table = _inputs.table_in(self, X, reset=binning is None)
        if binning is not None:
            binning.require_kinds(table)
        if self.nan == "error":
            _inputs.require_finite(table, getattr(self, "feature_names_in_", None))
        return table

    def _transform(self, X: Any, out: Any) -> Any:
        binning = self._binning()
        if out is None and self._needs_no_check(X):
            return binning.of_matrix(X)
        return binning.of_table(self._table(X, binning), out)

    def _learn(self, table: Columns, weights: Array | None) -> Self:
        request, earlier = Request.of(self.n_bins, self.edges, self._features), None
        if self.__sklearn_is_fitted__():
            request.require_same(self._outline, self.bin_edges_, self._features)
            earlier = Learned(self.bin_edges_, self._zones, self._summaries, self._dtypes)
        self._code_dtype(np.array(request.counts))
        found = learned(table, weights, request, self.strategy, self.ties, earlier)
        return self._adopt(found, request.outline)

    def _merge(self, other: Self) -> Self:
        """Takes in the fit of one with the same parameters."""
        if not self.__sklearn_is_fitted__():
            self.__dict__.update({name: x for name, x in vars(other).items() if name in _FITTED})
            return self
        if list(features := self._features) != list(other._features):
            raise ValueError(
                f"X must have the columns of the fit, {list(features)!r:.200}, "
                f"got {list(other._features)!r:.200}"
            )
        request = Request.of(self.n_bins, self.edges, features)
        request.require_same(self._outline, self.bin_edges_, features)
        a, b = (Learned(x.bin_edges_, x._zones, x._summaries, x._dtypes) for x in (self, other))
        return self._adopt(merged(a, b, request, self.ties), request.outline)

    def _adopt(self, found: Learned, outline: dict[str, Any]) -> Self:
        self._zones, self._summaries, self._outline = found.zones, found.summaries, outline
        self._cache, self._dtypes, self.n_bins_ = [None], found.dtypes, bin_counts(found.edges)
        self.bin_edges_: Array = found.edges
        return self


def _on_dask() -> Any:
    from . import _dask_bins  # It imports Dask, which is optional.

    return _dask_bins
