"""Tables that come a batch at a time. Their libraries read the files."""

import itertools
import sys
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import narwhals.stable.v2 as narwhals

from .arrow import is_a, pa

GATHERED_BYTES = 64 << 20
"""Arrow's batches are joined up to this size for a fit, in which each column of each table costs a
few milliseconds."""

READ_AHEAD = {"batch_readahead": 2, "fragment_readahead": 1}
"""For a dataset. With pyarrow's defaults, 16 batches of each of 4 files wait in memory."""


def is_dask_frame(given: Any) -> bool:
    return is_a(given, "dask.dataframe", "DataFrame")


def _gives_batches(given: Any) -> bool:
    return isinstance(given, Iterator) or is_a(given, "pyarrow", "RecordBatchReader")


def can_be_read_again(given: Any) -> bool:
    """Whether it is a stream that is known to start over each time."""
    if is_a(given, "polars", "LazyFrame") or is_a(given, "duckdb", "DuckDBPyRelation"):
        return True
    return is_a(given, "pyarrow.dataset", "Dataset")


def is_stream(given: Any) -> bool:
    if is_a(given, "polars", "DataFrame") or is_a(given, "pandas", "DataFrame"):
        return False
    if is_a(given, "pyarrow", "Table", "RecordBatch", "ChunkedArray"):
        return False
    if (
        _gives_batches(given)
        or can_be_read_again(given)
        or is_a(given, "pyarrow.dataset", "Scanner")
    ):
        return True
    if not hasattr(type(given), "__arrow_c_stream__"):
        return False
    frame = narwhals.from_native(given, pass_through=True, allow_series=True)
    return not isinstance(frame, narwhals.DataFrame | narwhals.Series)


def declared_names(stream: Any) -> list[str] | None:
    """Of all columns of a source that can leave some out. None for any other."""
    if is_a(stream, "pyarrow.dataset", "Dataset"):
        return list(stream.schema.names)
    return list(stream.collect_schema()) if is_a(stream, "polars", "LazyFrame") else None


def batches_of(stream: Any, wanted: Sequence[Hashable]) -> Iterator[Any]:
    """A source that can leave out columns is asked only for the `wanted` ones, if it has them."""
    names = declared_names(stream) or []
    if (own := set(wanted)) and own <= set(names):
        names = [name for name in names if name in own]
    if is_a(stream, "pyarrow.dataset", "Dataset"):
        batches = _scanned(stream, names)
    elif is_a(stream, "pyarrow.dataset", "Scanner"):
        batches = stream.to_batches()
    elif is_a(stream, "polars", "LazyFrame"):
        column = sys.modules["polars"].selectors.by_name
        batches = stream.select(column(names)).collect_batches()
    else:
        batches = stream if _gives_batches(stream) else pa.RecordBatchReader.from_stream(stream)
    iterator: Iterator[Any] = iter(batches)
    return iterator


def reference_to(stream: Any) -> Callable[[], Any]:
    """A weak one if it can be. Python's own iterators let go of their source at its end."""
    try:
        return weakref.ref(stream)
    except TypeError:
        return lambda: stream


def not_used_up(batches: Iterator[Any]) -> Iterator[Any]:
    """For the stream that was fitted, which may or may not start over."""
    if (first := next(batches, None)) is None:
        raise ValueError("X is the stream that fit has read to its end; open it again")
    return itertools.chain([first], batches)


def _scanned(dataset: Any, names: list[str]) -> Iterator[Any]:
    """A scan runs some 400 MB ahead of a slower reader, whatever its options. So each row group or
    file gets a scan of its own, unless the dataset has a filter and will not list them."""
    try:
        fragments = dataset.get_fragments()
    except ValueError:
        yield from dataset.to_batches(columns=names, **READ_AHEAD)
        return
    for fragment in fragments:
        can_split = hasattr(fragment, "split_by_row_group")
        for part in fragment.split_by_row_group() if can_split else [fragment]:
            yield from part.to_batches(dataset.schema, names, **READ_AHEAD)


def gathered(stream: Any, wanted: Sequence[Hashable]) -> Iterator[Any]:
    """As `batches_of`, with Arrow's batches joined.

    A generator may fill one buffer again and again. So any other table is handed on at once, and a
    batch of Arrow's that waits for the next has its own numbers, unless a library has read it.
    """
    waiting: list[Any] = []
    size, may_be_refilled = 0, not can_be_read_again(stream)
    for batch in batches_of(stream, wanted):
        is_arrow = is_a(batch, "pyarrow", "RecordBatch")
        if waiting and (not is_arrow or batch.schema != waiting[0].schema):
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
        if not is_arrow:
            yield batch
            continue
        size += batch.get_total_buffer_size() + 1024 * batch.num_columns
        if size < GATHERED_BYTES:
            waiting.append(_with_own_numbers(batch) if may_be_refilled else batch)
        else:
            yield pa.Table.from_batches([*waiting, batch])
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def _with_own_numbers(batch: Any) -> Any:
    """pyarrow wraps NumPy's numbers, times and codes without a copy."""

    def own(column: Any) -> Any:
        if pa.types.is_dictionary(column.type):
            parts = own(column.indices), column.dictionary
            return pa.DictionaryArray.from_arrays(*parts, ordered=column.type.ordered, safe=False)
        return pa.concat_arrays([column]) if pa.types.is_primitive(column.type) else column

    return pa.RecordBatch.from_arrays(list(map(own, batch.columns)), schema=batch.schema)
