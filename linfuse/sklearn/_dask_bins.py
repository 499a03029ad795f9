"""A `Bucketizer` on a Dask frame: a clone fits each partition, and a transform is lazy."""

import copy
import functools
from typing import Any

from sklearn.base import clone

from linfuse._tables import on_dask
from linfuse.dialect.ir.dtypes import FLOAT32

from ._inputs import require_names


def _fit(unfitted: Any, partition: Any) -> Any:
    return clone(unfitted).fit(partition) if len(partition) else None


def _merged(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return b if a is None else a
    both = copy.copy(a)
    return both._merge(b)


def fit(bucketizer: Any, frame: Any) -> Any:
    """A new Bucketizer, with the parameters of this one."""
    fitted = on_dask.reduced(frame, functools.partial(_fit, clone(bucketizer)), _merged)
    if fitted is None:
        raise ValueError("X must be a table with rows and columns, got a Dask frame without rows")
    return fitted


def _encode(bucketizer: Any, model: Any, partition: Any) -> Any:
    if not len(partition):
        return model
    return bucketizer._transform(partition, None).astype(model.dtype, copy=False)


def transform(bucketizer: Any, frame: Any, model: Any) -> Any:
    """`model` is a result without rows."""
    require_names(bucketizer, on_dask.no_rows(frame))
    if bucketizer.dtype is None and set(frame.dtypes) == {FLOAT32}:
        model = model.astype(FLOAT32)
    encode = functools.partial(_encode, copy.copy(bucketizer), model)
    return on_dask.transform(frame, frame.columns.tolist(), encode)
