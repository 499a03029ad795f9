"""A `TableEncoder`'s result in the container that was asked for, and a stream of such results."""

import importlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from linfuse._support.chunks import counter
from linfuse._tables.data.arrow import pa
from linfuse._tables.data.tables import Table
from linfuse._tables.encoding import Encoding

from ._sparse import csr

OUTPUTS = ("default", "pandas", "polars")


def encoded(encoding: Encoding, table: Table, output: str, names: Callable[[], list[str]]) -> Any:
    """A frame keeps each column together, so the kernel writes it so, and nothing is copied."""
    if encoding.encode == "onehot":
        if output != "default":
            raise ValueError(
                f"encode='onehot' gives a sparse matrix, which {output} does not hold; use "
                "encode='onehot-dense', or set_output(transform='default')"
            )
        return csr(encoding.sparse(table), (table.rows, encoding.width))
    if output == "default":
        return encoding.dense(table, "C")
    library, matrix = importlib.import_module(output), encoding.dense(table, "F")
    if output == "pandas":
        return library.DataFrame(matrix, index=table.index, columns=names(), copy=False)
    if output == "polars":
        return library.DataFrame(
            [library.Series(*pair) for pair in zip(names(), matrix.T, strict=True)]
        )
    return library.RecordBatch.from_arrays(list(matrix.T), names())


class EncodedBatches(Iterator[Any]):
    """The result for each batch of a stream, which is read as these are asked for.

    Unless they are sparse, it is also an Arrow stream, which pyarrow, Polars and DuckDB read.
    """

    def __init__(
        self, batches: Iterator[Any], encode: Callable[[Any, str], Any], output: str, empty: Any
    ) -> None:
        """`empty` is a table without rows."""
        self._batches, self._encode, self._output, self._empty = batches, encode, output, empty
        self._results = self._each(output)

    def _each(self, output: str) -> Iterator[Any]:
        with counter("encoding", "rows") as count:
            for batch in self._batches:
                result = self._encode(batch, output)
                count(result.shape[0])
                yield result

    def __next__(self) -> Any:
        return next(self._results)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        """All that is left, in memory, as the next step of a Pipeline asks for it."""
        if not isinstance(first := self._encode(self._empty, "default"), np.ndarray):
            raise TypeError(
                "these batches are sparse; join them with scipy.sparse.vstack(list(...))"
            )
        return np.concatenate([first, *self._each("default")], dtype=dtype)

    @property
    def schema(self) -> Any:
        """That of the Arrow stream."""
        return self._encode(self._empty, "pyarrow").schema

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        reader = pa.RecordBatchReader.from_batches(self.schema, self._each("pyarrow"))
        return reader.__arrow_c_stream__(requested_schema)
