"""A Dask frame: workers fit the partitions, a tree merges those fits, and a transform is lazy."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed

from linfuse._dask.blocks import task
from linfuse._quantiles.on_dask import FAN_IN

from .data.tables import Table, table_of
from .entries import Entry, Name
from .fitting import Fit, columns_read


def _table(partition: Any) -> Table:
    table = table_of(partition)
    assert table is not None
    return table


def no_rows(frame: Any) -> Any:
    """A pandas frame with its columns."""
    import dask.dataframe.utils

    return dask.dataframe.utils.make_meta(frame)


def _only(frame: Any, wanted: Sequence[Hashable]) -> Any:
    """Dask then reads no other column. One that is absent is an error now, not on a worker."""
    _table(no_rows(frame)).positions(wanted)
    return frame[list(wanted)]


def _fit(entries: Mapping[Name, Entry] | None, is_exact: bool, partition: Any) -> Fit:
    return Fit.of(_table(partition), entries, None, is_exact)


def _merged(merge: Callable[[Any, Any], Any], *parts: Any) -> Any:
    return functools.reduce(merge, parts)


def reduced(frame: Any, function: Callable[[Any], Any], merge: Callable[[Any, Any], Any]) -> Any:
    """Computes `function` of each partition, and merges those in a tree, in a fixed order."""
    own = functools.partial(task, function)
    parts = [delayed(_apply)(own, partition) for partition in frame.to_delayed()]
    while len(parts) > 1:
        groups = (parts[start : start + FAN_IN] for start in range(0, len(parts), FAN_IN))
        parts = [delayed(_merged)(merge, *group) for group in groups]
    return parts[0].compute()


def fit(frame: Any, entries: Mapping[Name, Entry] | None, earlier: Fit | None) -> Fit:
    names = frame.columns.tolist()
    own = functools.partial(_fit, entries, earlier is None and frame.npartitions == 1)
    found: Fit = reduced(_only(frame, columns_read(entries, earlier, names)), own, Fit.merged)
    return found._replace(names=names) if earlier is None else earlier.merged(found)


def transform(frame: Any, wanted: Sequence[Hashable], encode: Callable[[Any], Any]) -> Any:
    """A Dask frame if `encode` gives pandas, and else an array with a block for each partition."""
    frame, own = _only(frame, wanted), functools.partial(task, encode)
    model = encode(no_rows(frame))
    if hasattr(model, "iloc"):
        return frame.map_partitions(own, meta=model, enforce_metadata=False)
    shared, shape = delayed(own, traverse=False), (np.nan, model.shape[1])
    blocks = [delayed(_apply)(shared, partition) for partition in frame.to_delayed()]
    return da.concatenate([da.from_delayed(block, shape, model.dtype, model) for block in blocks])


def _apply(function: Callable[[Any], Any], partition: Any) -> Any:
    return function(partition)
