"""What eager operators do with frames and columns that reading them as one array would miss."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from linfuse._tracing.labelled import column_names, is_categorical
from linfuse._tracing.tracer import current_tracer
from linfuse.dialect.core.conversion import holds_traced
from linfuse.runtime.inputs.arrays import Array, as_array, with_plain_rows
from linfuse.runtime.inputs.attoseconds import is_time
from linfuse.runtime.inputs.exactness import (
    MAX_WHOLE,
    RoundingError,
    python_numbers,
    refuse_decimals,
)
from linfuse.runtime.inputs.frames import frame_names, read_columns

SEARCHES = {
    "bucketize": ("sorted_sequence", "x"),
    "digitize": ("bins", "x"),
    "searchsorted": ("sorted_sequence", "values"),
}
"""For each operator that searches, its parameters for the boundaries and for the values."""

_PLAIN = (np.ndarray, np.generic, int, float, str, type(None))

_Parts = list[tuple[Any, Any]]
"""Numbers of one dtype each, with the subscript of their place. A later part overrides."""


def names_of(value: Any) -> tuple[Hashable, ...] | None:
    """The names of a table's columns, whether the table is traced or not."""
    return column_names(value) if holds_traced(value) else frame_names(_real(value))


def require_one_order(operator: str, values: list[Any]) -> None:
    """Operators go by position, which would combine each column with one of another name."""
    seen: dict[frozenset[Hashable], tuple[Hashable, ...]] = {}
    operands = list(_operands(values))
    for value in operands if len(operands) > 1 else ():
        names = names_of(value)
        if names and (first := seen.setdefault(frozenset(names), names)) != names:
            raise ValueError(
                f"{operator} got frames whose columns are in different orders, "
                f"{list(first)!r:.200} and {list(names)!r:.200}; select them in one order, or use "
                "numpy.asarray on one to combine them by position"
            )


def _operands(values: list[Any]) -> Iterator[Any]:
    for value in values:
        items = value if isinstance(value, list | tuple) else [value]
        if items and not isinstance(items[0], int | float | list | tuple):
            yield from (item for item in items if not isinstance(item, _PLAIN))


def _real(value: Any) -> Any:
    tracer = current_tracer()
    return value if tracer is None else tracer.watcher.real(value)


def one_hot_indices(value: Any) -> Any:
    """Turns a table or a column into an array of indices: a category's code, and -1 for a null."""
    if isinstance(value, list | tuple):
        has_columns = next(_operands([value]), None) is not None
        return list(map(one_hot_indices, value)) if has_columns else value
    if is_categorical(value):
        raise TypeError(
            "indices holds categories, of which jit sees the values and one_hot needs the codes; "
            "pass the codes to the function, as .cat.codes gives them"
        )
    if isinstance(value, _PLAIN) or holds_traced(value):
        return value
    if (columns := read_columns(_real(value), "indices", codes=True)) is None:
        return value
    refuse_decimals(columns, "indices")
    blocks = columns.blocks
    if any(is_time(block.values.dtype) for block in blocks):
        return value  # The operator refuses it.
    if len(blocks) == 1 and blocks[0].missing is None:
        return blocks[0].values.reshape(columns.shape)
    is_whole = all(block.values.dtype.kind in "biu" for block in blocks)
    matrix = np.empty((*columns.shape, 1)[:2], np.int64 if is_whole else np.float64, "F")
    for block in blocks:
        values = block.values
        if values.dtype.kind in "biu":  # What wraps or is clipped is beyond any depth, as it was.
            values = values.astype(np.int64).clip(-1, MAX_WHOLE)
        matrix[:, block.positions] = (
            values if block.missing is None else np.where(block.missing, -1, values)
        )
    return matrix.reshape(columns.shape)


def as_ranks(operator: str, given: dict[str, Any], search: Callable[..., Any]) -> dict[str, Array]:
    """Replaces a search's arguments, which no one dtype holds, by integers in the same order.

    A number's rank is how many boundaries lie below it plus how many do not lie above it.
    """
    split = {name: _parts(given[name], name) for name in SEARCHES[operator]}
    tables = [np.unique(part) for _, part in split[SEARCHES[operator][0]][1]]
    ranks = {name: np.empty(shape, np.int64) for name, (shape, _) in split.items()}
    for name, (_, parts) in split.items():
        for place, part in parts:
            counts = (search(table, part, side) for table in tables for side in ("left", "right"))
            ranks[name].reshape(_as_matrix(ranks[name].shape))[place] = sum(map(np.asarray, counts))
    return ranks


def _as_matrix(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape, 1, 1)[: max(len(shape), 2)]


def _parts(value: Any, name: str) -> tuple[tuple[int, ...], _Parts]:
    """The shape of `value`, and its parts, placed as in an array of at least two dimensions."""
    try:
        array = as_array(value, name)
    except RoundingError:
        pass
    else:
        return array.shape, [(..., array.reshape(_as_matrix(array.shape)))]
    parts: _Parts = []
    if (columns := read_columns(value, name)) is not None:
        for block in columns.blocks:
            parts.append(((slice(None), block.positions), block.values))
            if block.missing is not None:
                rows, within = np.nonzero(block.missing)
                parts.append(((rows, block.positions[within]), np.full(1, np.nan)))
        return columns.shape, parts
    numbers = python_numbers(with_plain_rows(value, name))
    matrix = numbers.reshape(_as_matrix(numbers.shape))
    kinds = np.frompyfunc(lambda n: "f8" if type(n) is float else "i8" if n < 0 else "u8", 1, 1)
    with np.errstate(all="ignore"):
        dtypes = kinds(matrix)
    parts = [(dtypes == x, matrix[dtypes == x].astype(x)) for x in sorted(set(dtypes.flat))]
    return numbers.shape, parts
