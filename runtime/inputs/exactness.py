"""Brings the columns of a table, or the numbers of a list, to one dtype, unless that rounds one."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .columns import Block, Columns
from .frames import column_label

MAX_WHOLE = 2**53
"""float64 holds every integer up to this, and only some beyond."""


class RoundingError(ValueError):
    """No dtype holds all the values of an argument. A search can still go part by part."""


def joined_columns(columns: Columns, name: str) -> NDArray[Any]:
    """In the dtype that NumPy would pick. A null becomes NaN."""
    refuse_decimals(columns, name)
    blocks = columns.blocks
    if len(blocks) == 1 and blocks[0].missing is None:
        return blocks[0].values if len(columns.shape) == 2 else blocks[0].values[:, 0]
    dtypes = {block.values.dtype if block.missing is None else np.float64 for block in blocks}
    dtype = np.result_type(*dtypes or [np.float64])
    for block in blocks if dtype.kind == "f" else ():
        _require_floats_hold(block, columns, name)
    return _filled(columns, dtype)


def columns_as(columns: Columns, dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    """An array for a cast to `dtype`. Floats may round, and nothing else has room for a null."""
    blocks = columns.blocks
    if dtype.kind in "biu":
        for block in blocks:
            nulls = block.values != block.values if block.missing is None else block.missing
            if (has_nulls := nulls.any(0)).any():
                raise ValueError(
                    f"{_label(columns, block.positions[has_nulls.argmax()], name)} has nulls or "
                    f"NaN, which {dtype} cannot hold; fill those, or ask for a float dtype"
                )
    elif len(blocks) != 1 or blocks[0].missing is not None or blocks[0].scale is not None:
        with np.errstate(over="ignore"):
            return _filled(columns, dtype if dtype.kind == "f" else np.dtype(np.float64))
    return joined_columns(columns, name)


def _filled(columns: Columns, dtype: np.dtype[Any]) -> NDArray[Any]:
    matrix = np.empty((columns.shape[0], *(columns.shape[1:] or [1])), dtype, "F")
    for block in columns.blocks:
        values = block.values
        if block.scale is not None:  # Python rounds a quotient of ints only once.
            values = values.astype(object) / 10**block.scale
        matrix[:, block.positions] = values
        if block.missing is not None:
            rows, within = np.nonzero(block.missing)
            matrix[rows, block.positions[within]] = np.nan
    return matrix if len(columns.shape) == 2 else matrix[:, 0]


def refuse_null_bools(columns: Columns, name: str) -> None:
    for block in columns.blocks:
        if block.missing is not None and block.values.dtype == bool:
            raise RoundingError(
                f"{_label(columns, block.positions[block.missing.any(0).argmax()], name)} holds "
                "bools with nulls, which as NaN would count as True; fill the nulls, or cast it "
                "to floats"
            )


def refuse_decimals(columns: Columns, name: str) -> None:
    for block in columns.blocks:
        if block.scale is not None:
            raise TypeError(
                f"{_label(columns, block.positions[0], name)} holds decimals, which no dtype of an "
                "array does; bin them with linfuse.apply_buckets, or cast them to floats"
            )


def exact_list(items: Any, array: NDArray[Any], name: str) -> NDArray[Any]:
    """`array` is what NumPy has made of `items`."""
    if array.dtype != np.float64:
        return array
    sizes = np.abs(array)
    if not (large := (sizes >= MAX_WHOLE) & (sizes < np.inf)).any():
        return array
    numbers = python_numbers(items)
    # Python compares an int with a float exactly.
    if not (rounded := numbers[large][numbers[large] != array[large].astype(object)]).size:
        return array
    if all(isinstance(number, int) and number >= 0 for number in numbers.flat):
        return numbers.astype(np.uint64)
    _refuse(name, rounded[0], "its other numbers", "make an array of the dtype that you mean")


def python_numbers(items: Any) -> NDArray[np.object_]:
    """A nested list as an array of Python's own ints and floats."""
    plain = np.frompyfunc(lambda x: x.item() if hasattr(x, "item") else x, 1, 1)
    with np.errstate(all="ignore"):
        return np.asarray(plain(np.array(items, object)))


def _require_floats_hold(block: Block, columns: Columns, name: str) -> None:
    values = block.values
    if values.dtype.kind not in "iu" or values.itemsize < 8 or not values.size:
        return
    if int(values.min()) >= -MAX_WHOLE and int(values.max()) <= MAX_WHOLE:
        return
    # The greatest integers round to a float that their dtype does not hold.
    floats = np.minimum(values.astype(np.float64), np.nextafter(np.iinfo(values.dtype).max, 0.0))
    if len(rounded := np.argwhere(floats.astype(values.dtype) != values)):
        row, column = rounded[0]
        label = _label(columns, block.positions[column], name)
        if block.missing is not None and block.missing[:, column].any():
            _refuse(label, values[row, column], "its nulls", "fill those, or cast it to floats")
        remedy = "pass it by itself, or cast it to floats"
        _refuse(label, values[row, column], "the other columns", remedy)


def _label(columns: Columns, position: int, name: str) -> str:
    return column_label(name, columns.names, position, len(columns.shape) == 2)


def _refuse(label: str, number: int, cause: str, remedy: str) -> NoReturn:
    raise RoundingError(
        f"{label} has the int {number}, which would be rounded, as {cause} need float64; {remedy}"
    )
