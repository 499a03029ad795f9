"""`TableEncoder`: an entry for each column of a table, behind scikit-learn's interface."""

import copy
import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from linfuse._support.chunks import counter
from linfuse._support.files import as_path
from linfuse._tables import decoding, saving
from linfuse._tables.coders import BinCoder, CategoryCoder
from linfuse._tables.data import streams
from linfuse._tables.encoding import Encoding
from linfuse._tables.entries import Cross, Entry, Name, checked
from linfuse._tables.fitted import Fitted
from linfuse._tables.fitting import Fit, columns_read
from linfuse._tables.rows import RowEncoder
from linfuse._types import AnyArray
from linfuse.dialect.core.arguments import choice
from linfuse.runtime.inputs.arrays import Array

from . import _files
from ._inputs import ENCODINGS, code_dtype, matrix_in
from ._table_inputs import table_in
from ._table_outputs import OUTPUTS, EncodedBatches, encoded
from ._table_parameters import OWN, parameters_of, with_parameters

FORMAT, VERSION = "linfuse.TableEncoder", 1
"""Of the JSON file, and of a pickle."""


class TableEncoder(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[misc, call-arg]
    """Encodes the columns of a table, in one pass, into one matrix.

    `columns` maps each column's name to `Bins`, `Categories`, `Hashed` or `"passthrough"`, and
    other names to a `Cross`. Other columns are ignored. With None, every column gets an entry that
    suits its values. `encode` is `"ordinal"`, `"onehot"`, which is sparse, or `"onehot-dense"`.
    Unless `dtype` says otherwise, ordinal codes are int32, or float64 beside a passthrough, and
    one-hots are float32.

    A table is a frame of pandas, Polars or Arrow, a dict of columns, a list of dicts or a matrix.
    A stream of tables and a Dask frame may be larger than memory.

    >>> from linfuse.sklearn import Bins, Categories, TableEncoder
    >>> shop = {"price": [4.0, 1.0, None, 3.0], "city": ["Oslo", "Bern", "Oslo", None]}
    >>> encoder = TableEncoder({"price": Bins(2), "city": Categories()})
    >>> encoder.fit_transform(shop).tolist()
    [[1, 1], [0, 0], [2, 1], [1, 3]]
    >>> encoder.transform_row({"price": 2, "city": "Rome"})
    array([0, 2], dtype=int32)
    """

    __module__ = "linfuse.sklearn"
    _fitted: Fitted
    _output: str | None = None
    """What `set_output` has chosen."""

    def __init__(
        self, columns: Mapping[Any, Entry] | None = None, encode: str = "ordinal", dtype: Any = None
    ) -> None:
        self.columns, self.encode, self.dtype = columns, encode, dtype

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learns the bins and the vocabularies. A stream is read once, and a Dask frame on its
        workers. Their vocabularies are exact too, and their quantiles within an `epsilon` of
        `min(0.5 / n_bins, 0.01)` in rank."""
        return self._learn(X, None)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Adds rows to those seen so far. If it fails, the encoder stays as it was."""
        if not self.__sklearn_is_fitted__():
            return self._learn(X, None)
        if (earlier := self._fitted.fit) is None:
            raise ValueError(
                "partial_fit needs the counts and summaries of the earlier rows, which a "
                "TableEncoder lacks after load; call fit, or keep it by pickle"
            )
        if list((self._entries() or {}).items()) != list((earlier.entries or {}).items()):
            raise ValueError(
                f"columns must stay {earlier.entries!r:.300} for partial_fit, "
                f"got {self.columns!r:.300}"
            )
        return self._learn(X, earlier)

    def transform(self, X: Any) -> Any:
        """The codes or the one-hots, in the order of the entries.

        A stream gives an iterator with the result for each batch, and a Dask frame a lazy result.
        """
        fitted, encoding = self._learned(), self._encoders()[0]
        output = self._output or get_config()["transform_output"]
        if streams.is_dask_frame(X):
            if output == "polars":
                raise ValueError("a Dask frame holds no Polars frames; choose another set_output")
            wanted = encoding.columns if fitted.has_names else X.columns.tolist()
            return _on_dask().transform(X, wanted, self._snapshot(output).transform)
        if not streams.is_stream(X):
            return self._encoded(X, output, fitted)
        empty: Any = dict.fromkeys(encoding.columns, ())
        if not fitted.has_names:
            empty = np.empty((0, len(fitted.names)))
        batches = streams.batches_of(X, encoding.columns)
        if fitted.used_up() is X:
            batches = streams.not_used_up(batches)
        return EncodedBatches(batches, self._snapshot(output)._encoded, output, empty)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, and then `transform`. That reads `X` twice, so it cannot be an iterator."""
        if streams.is_stream(X) and not streams.can_be_read_again(X):
            raise TypeError(
                f"X is a {type(X).__name__}, which may be read only once; call fit, and then "
                "transform with a new one"
            )
        return self.fit(X).transform(X)

    def transform_row(self, row: Any) -> AnyArray:
        """One row of `transform`, for a dict of values by column, or a named tuple or Series. It is
        a dense vector whatever `encode` and `set_output` say. Many threads may call it at once."""
        return self._encoders()[1](row)

    def inverse_transform(self, X: Any) -> AnyArray:
        """A matrix of objects with a column for each entry: the category, the middle of the bin, or
        the value that passed through. It has None for what is missing, rare, hashed or crossed."""
        encoding = self._encoders()[0]
        sparse = encoding.encode != "ordinal" and "csr"
        return decoding.decoded(
            encoding, matrix_in(X, "X", accept_sparse=sparse, ensure_min_samples=0)
        )

    def get_feature_names_out(self, input_features: Any = None) -> AnyArray:
        """The names of the result's columns: those of the entries, or for a one-hot such names as
        `price_0`, `price_missing`, `city_Oslo` and `city_other`."""
        fitted, encoding = self._learned(), self._encoders()[0]
        known = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        renamed = {}
        if input_features is not None or not fitted.has_names:
            renamed = dict(zip(fitted.names, known, strict=True))
        names = [
            str(name if isinstance(entry, Cross) else renamed.get(name, name))
            for name, entry in fitted.entries.items()
        ]
        return np.array(decoding.column_names(encoding, names), object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Chooses what `transform` gives: "pandas", "polars" or "default". None changes nothing."""
        if transform is not None:
            self._output = choice(transform, "transform", *OUTPUTS)
        return self

    @property
    def columns_(self) -> dict[Name, Entry]:
        """A copy of the entries of the fit, as they were given or chosen."""
        return dict(self._learned().entries)

    @property
    def boundaries_(self) -> dict[Name, Array]:
        """For each `Bins`, the n - 1 values between its bins. Zoned times are in UTC."""
        coders = self._learned().coders.items()
        return {name: x.boundaries.copy() for name, x in coders if isinstance(x, BinCoder)}

    @property
    def categories_(self) -> dict[Name, Array]:
        """For each `Categories`, the values of the codes 0 to k - 1. Zoned times are in UTC."""
        coders = self._learned().coders.items()
        return {name: np.array(x.vocabulary) for name, x in coders if isinstance(x, CategoryCoder)}

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the fitted table, with those that are ignored."""
        return len(self._learned().names)

    @property
    def feature_names_in_(self) -> Array:
        """Their names, if all are strings."""
        if not all(isinstance(name, str) for name in self._learned().names):
            raise AttributeError("the fitted table's columns had no strings for names")
        return np.array(self._fitted.names, object)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the entries, what they have learned and the choice of `set_output` as JSON."""
        encoding, plain = self._encoders()[0], saving.to_plain(self._learned())
        fields = {"format": FORMAT, "version": VERSION, "encode": encoding.encode}
        fields |= {"dtype": None if self.dtype is None else encoding.dtype.name}
        fields |= {"output": self._output, "table": plain["table"]}
        _files.write(path, fields, "entries", plain["entries"])

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """A fitted TableEncoder, from a file that `save` wrote. Nothing in the file is run."""
        name = os.fspath(as_path(path))
        try:
            fields = _files.read(path, FORMAT, VERSION)
            fitted = saving.from_plain(fields)
            loaded = cls(dict(fitted.entries), fields["encode"], fields["dtype"])
            return loaded.set_output(transform=fields["output"])._adopt(fitted)
        except (KeyError, TypeError, ValueError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{name!r} is no saved TableEncoder: {reason}") from None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, also each entry and its parameters, as `price` and `price__n_bins`."""
        own: dict[str, Any] = super().get_params(False)
        return own | parameters_of(self.columns) if deep else own

    def set_params(self, **parameters: Any) -> Self:
        """Takes the names that `get_params` gives, so a grid search can vary one entry."""
        super().set_params(**{key: parameters.pop(key) for key in OWN if key in parameters})
        if parameters:
            self.columns = with_parameters(self.columns, parameters)
        return self

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        """Once it is fitted, that of an encoder with the entries that were chosen."""
        is_chosen = self.columns is None and self.__sklearn_is_fitted__()
        entries = self._fitted.entries if is_chosen else self.columns
        shown = [] if entries is None else [repr(entries)]
        if isinstance(entries, dict) and len(shown[0]) > 60:
            lines = "".join(f"    {name!r}: {x!r},\n" for name, x in entries.items())
            shown[0] = "{\n" + lines + "}"
        if self.encode != "ordinal":
            shown.append(f"encode={self.encode!r}")
        if self.dtype is not None:
            shown.append(f"dtype={self.dtype!r}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__().set_output(transform=self._output)  # type: ignore[no-any-return]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = {**super().__getstate__(), "_version": VERSION}
        if (fitted := state.get("_fitted")) is not None:
            fit = fitted.fit and saving.fit_to_plain(fitted.fit)
            state["_fitted"] = saving.to_plain(fitted) | {"fit": fit}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("_version", None)) != VERSION:
            raise ValueError(
                f"this linfuse reads TableEncoders of version {VERSION}, got {version!r:.60}"
            )
        if (plain := state.get("_fitted")) is not None:
            state["_fitted"] = fitted = saving.from_plain(plain)
            fitted.fit = plain["fit"] and saving.fit_from_plain(plain["fit"], fitted)
        super().__setstate__(state)

    def _entries(self) -> dict[Name, Entry] | None:
        return None if self.columns is None else checked(self.columns)

    def _learned(self) -> Fitted:
        if "_fitted" not in vars(self):
            check_is_fitted(self)
        return self._fitted

    def _encoders(self, fitted: Fitted | None = None) -> tuple[Encoding, RowEncoder]:
        return (fitted or self._learned()).encoders(*self._result_form())

    def _result_form(self) -> tuple[str, Any]:
        if self.encode not in ENCODINGS:
            choice(self.encode, "encode", *ENCODINGS)
        return self.encode, None if self.dtype is None else code_dtype(self.dtype)

    def _learn(self, X: Any, fit: Fit | None) -> Self:
        entries = self._entries()
        self._result_form()
        if streams.is_dask_frame(X):
            fit = _on_dask().fit(X, entries, fit)
        elif streams.is_stream(X):
            fit = _with_stream(fit, X, entries)
        else:
            fit = _with_table(fit, X, entries)[0]
        if fit is None or not fit.rows or not fit.tallies:
            raise ValueError("X must have rows and columns to learn from, got an empty table")
        fitted = Fitted.of(fit)
        if streams.is_stream(X) and not streams.can_be_read_again(X):
            fitted.used_up = streams.reference_to(X)
        return self._adopt(fitted)

    def _adopt(self, fitted: Fitted) -> Self:
        self._encoders(fitted)  # The dtype may be too narrow.
        self._fitted = fitted
        return self

    def _snapshot(self, output: str) -> Self:
        """For a lazy result, which a later fit must not change. It leaves out what is only for
        `partial_fit`."""
        twin = type(self).__new__(type(self))
        fitted = copy.copy(self._fitted)
        fitted.fit = None
        twin.__dict__ = vars(self) | {"_fitted": fitted, "_output": output}
        return twin

    def _encoded(self, X: Any, output: str, fitted: Fitted | None = None) -> Any:
        fitted = fitted or self._fitted
        encoding = self._encoders(fitted)[0]
        table = table_in(X, fitted.names)
        return encoded(encoding, table, output, lambda: list(self.get_feature_names_out()))


def _with_table(fit: Fit | None, X: Any, entries: dict[Name, Entry] | None) -> tuple[Fit, int]:
    table = table_in(X, None if fit is None else fit.names)
    grown = Fit.of(table, entries, None, True) if fit is None else fit.added(table)
    return grown, table.rows


def _with_stream(earlier: Fit | None, X: Any, entries: dict[Name, Entry] | None) -> Fit | None:
    fit, wanted = earlier, columns_read(entries, earlier, ())
    with counter("fitting", "rows") as count:
        for batch in streams.gathered(X, wanted):
            if isinstance(batch, list | tuple) and not batch:  # It has no names to start from.
                continue
            fit, rows = _with_table(fit, batch, entries)
            count(rows)
            del batch  # Its memory can then serve the next.
    if earlier is None and fit is not None:  # The batches may lack the columns that are ignored.
        return fit._replace(names=streams.declared_names(X) or fit.names)
    return fit


def _on_dask() -> Any:
    from linfuse._tables import on_dask  # It imports Dask, which is optional.

    return on_dask
