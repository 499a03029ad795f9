"""What a `TableEncoder` takes as a table, and how a matrix's columns meet those of a frame."""

import os
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from linfuse._tables.data.tables import Table, of_matrix, table_of
from linfuse.runtime.inputs.arrays import Array

from ._inputs import own_array


def table_in(X: Any, fitted: Sequence[Hashable] | None) -> Table:
    """`fitted` has the names of the fit's table, if there was one."""
    if isinstance(X, str | os.PathLike):
        raise TypeError(
            f"X must be a table, got {X!r:.60}; open a file with its own library, such as "
            "pyarrow.dataset.dataset(path) or polars.scan_parquet(path)"
        )
    if fitted is not None and isinstance(X, list | tuple) and not X:
        return Table(0, fitted, lambda _: ())
    table = table_of(X) or of_matrix(_matrix(X, fitted is None))
    if fitted is None or (table.has_names and not isinstance(fitted, range)):
        return table
    if len(table.names) != len(fitted):
        raise ValueError(
            f"X has {len(table.names)} features, but TableEncoder is expecting {len(fitted)} "
            "features as input. Columns go by position unless both the fit and X have names"
        )
    if table.has_names and set(table.names) == set(fitted):
        return table
    if any(isinstance(name, str) for name in (*table.names, *fitted)):
        has, lacks = ("X", "the fit") if table.has_names else ("the fit", "X")
        warnings.warn(
            f"{has} has names for its columns and {lacks} has none, so they go by position",
            stacklevel=4,
        )
    return table._replace(names=fitted)


def _matrix(X: Any, is_first: bool) -> Array:
    """A list's numbers stay numbers beside its strings, which NumPy would not see to."""
    given = np.array(X, object) if isinstance(X, list | tuple) else own_array(X, "X")
    matrix: Array = check_array(
        given, dtype=None, ensure_all_finite=False, ensure_min_samples=int(is_first), input_name="X"
    )
    return matrix
