"""Reads tables and weights. scikit-learn checks what is no frame, and the names of what is one."""

import functools
import numbers
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from linfuse._quantiles.data.dataset import as_columns, has_times, read
from linfuse._quantiles.data.table import Table
from linfuse._quantiles.methods.sorting import FEW_ROWS
from linfuse._support.operands import leaves
from linfuse.dialect.ir.dtypes import FLOAT64, DType, as_dtype, is_float, is_half
from linfuse.runtime.inputs.arrays import Array, as_array, refuse_masked
from linfuse.runtime.inputs.attoseconds import is_time
from linfuse.runtime.inputs.columns import Columns
from linfuse.runtime.inputs.dtypes import SUPPORTED
from linfuse.runtime.inputs.frames import native_table, read_columns
from linfuse.runtime.inputs.time_readers import TIME_OBJECTS

from . import _kernels
from ._small_frames import small_frame

ENCODINGS = "ordinal", "onehot-dense", "onehot"

FEW_VALUES = 1 << 16
"""Up to here, NumPy finds NaN sooner than the slabs of a table are set up."""


def code_dtype(given: Any) -> DType:
    if is_half(dtype := as_dtype(given, "dtype")) or is_time(dtype):
        raise TypeError(f"dtype must be an integer dtype, bool, float32 or float64, got {dtype}")
    return dtype


def _checked(given: Any, name: str, check: Callable[..., Any], **more: Any) -> Any:
    """`check(given)`, which would let objects through."""
    array = check(given, dtype="numeric", ensure_all_finite=False, **more)
    try:
        return array.astype(FLOAT64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must hold numbers: {error}") from None


def own_array(given: Any, name: str) -> Any:
    """Another library's tensor as a NumPy array. Anything else stays, unless it has a mask."""
    refuse_masked(given, name)
    is_foreign = hasattr(type(given), "__dlpack__") or hasattr(type(given), "__dask_graph__")
    return as_array(given, name) if is_foreign and not isinstance(given, np.ndarray) else given


def _own_reading(given: Any, name: str) -> Any:
    """What scikit-learn would round, or rob of its mask, is read before it sees it."""
    refuse_masked(given, name)
    is_list = isinstance(given, list | tuple)
    if isinstance(given, np.ndarray) and is_time(given.dtype):
        return read(given, name)
    if not is_list and not (isinstance(given, np.ndarray) and given.dtype == object):
        return own_array(given, name)
    try:
        return read(given, name)
    except TypeError:
        items = leaves(given) if is_list else given.flat
        if any(np.ma.is_masked(item) or isinstance(item, TIME_OBJECTS) for item in items):
            raise
        return given  # Its users expect scikit-learn's own words for what is no number.


def table_in(estimator: Any, X: Any, reset: bool) -> Columns:
    """Also notes or checks the features' number and names."""
    if not reset and (small := small_frame(X)) and _has_fitted_names(estimator, small):
        _check_labels(estimator, small.names, reset)
        return small
    frame = native_table(X, "X")
    table = _own_reading(X, "X") if frame is None else read(frame, "X")
    if not isinstance(table, Columns):
        table = as_columns(_matrix_for(estimator, table, reset))
    elif len(table.shape) != 2 or 0 in table.shape:
        raise ValueError(f"X must be a table with rows and columns, got the shape {table.shape}")
    elif reset or not _has_fitted_names(estimator, table):
        if hasattr(frame, "column_names"):  # scikit-learn sees no names in a RecordBatch.
            frame = sys.modules["pyarrow"].table(frame)
        validate_data(estimator, X if frame is None else frame, reset=reset, skip_check_array=True)
    _check_labels(estimator, table.names, reset)
    return table


def require_names(estimator: Any, frame: Any) -> None:
    """The fitted ones, of a pandas frame that need have no rows."""
    validate_data(estimator, frame, reset=False, skip_check_array=True)
    _check_labels(estimator, frame.columns.tolist(), False)


def _has_fitted_names(estimator: Any, table: Columns) -> bool:
    """If so, scikit-learn would find nothing, in more time than a small batch takes."""
    if table.shape[1] != estimator.n_features_in_:
        return False
    if (known := getattr(estimator, "feature_names_in_", None)) is None:
        return not any(isinstance(name, str) for name in table.names or ())
    return table.names == tuple(known)


def is_plain_matrix(X: Any) -> bool:
    """Whether it holds numbers, and needs neither a conversion nor a refusal."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in SUPPORTED


def _matrix_for(estimator: Any, X: Any, reset: bool) -> Any:
    if is_plain_matrix(X) and not hasattr(estimator, "feature_names_in_"):
        # scikit-learn would find nothing, in as much time as a small fit takes.
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return X
    return _checked(X, "X", functools.partial(validate_data, estimator), reset=reset)


def _check_labels(estimator: Any, names: Sequence[Hashable] | None, reset: bool) -> None:
    """scikit-learn heeds only names that are strings. Others, such as years, must not be mixed up
    either."""
    is_ours = names is not None and not hasattr(estimator, "feature_names_in_")
    labels = list(map(str, names or ())) if is_ours else None
    if reset:
        estimator._labels = labels
    elif labels and labels != (known := estimator._labels) and set(labels) == set(known or ()):
        raise ValueError(
            f"X must have its columns in the order of the fit, {', '.join(known):.200}; "
            f"got {', '.join(labels):.200}"
        )


def matrix_in(given: Any, name: str, **more: Any) -> Any:
    """An array of one dtype."""
    own = _own_reading(given, name) if native_table(given, name) is None else as_array(given, name)
    if isinstance(own, Columns | np.ndarray) and has_times(own):
        raise TypeError(f"{name} must hold numbers, got times or durations")
    return _checked(
        given if isinstance(own, Columns) else own, name, check_array, input_name=name, **more
    )


def row_weights(given: Any, rows: int) -> Array | None:
    if given is None:
        return None
    if isinstance(given, numbers.Real):
        given = np.full(rows, given)
    elif (column := read_columns(given, "sample_weight")) and len(column.shape) == 1:
        values, scale = column.blocks[0].values, column.blocks[0].scale
        given = given if scale is None else values[:, 0] / 10.0**scale  # A null is 0 there.
    weights: Array = matrix_in(given, "sample_weight", ensure_2d=False)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have the shape {(rows,)}, got {weights.shape}")
    return weights


def _is_finite(x: Array) -> bool:
    """A fit of few rows needs no other kernel, so it does not wait for the compiler."""
    if len(x) > FEW_ROWS:
        return bool(_kernels.is_finite(x))
    with np.errstate(invalid="ignore"):
        return bool(np.isfinite(x.min()) and np.isfinite(x.max()))


def is_small_and_finite(x: Array) -> bool:
    """NaT is not finite either."""
    return x.size <= FEW_VALUES and np.count_nonzero(np.isfinite(x)) == x.size


def require_finite(table: Columns, names: Any) -> None:
    """scikit-learn's own search for NaN takes as long as the whole transform."""

    def refuse(got: Any, row: int, feature: int) -> None:
        raise ValueError(
            f"X must hold neither NaN nor infinity, got {got} in row {row} of feature "
            f"{int(feature) if names is None else names[feature]!r}; "
            "allow them with nan='last' or nan='own'"
        )

    for block in table.blocks:
        if block.missing is not None:
            row, column = np.unravel_index(block.missing.argmax(), block.missing.shape)
            refuse("a null", int(row), block.positions[column])
        if is_small_and_finite(block.values):
            continue
        if is_time(block.values.dtype) and np.isnat(block.values.min()):
            row, column = np.unravel_index(np.isnat(block.values).argmax(), block.values.shape)
            refuse("NaT", int(row), int(block.positions[column]))
        start, whole = 0, Table(block.values, None, True)
        for part, _ in whole.slabs() if is_float(whole.dtype) else ():
            if not _is_finite(part):
                feature = int(np.argmin([_is_finite(each) for each in part.T]))
                at = int(np.argmin(np.isfinite(part[:, feature])))
                refuse(part[at, feature], start + at, block.positions[feature])
            start += len(part)
