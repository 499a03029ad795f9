"""What an exported function takes for granted that the dtypes and shapes of its inputs do not show.

`jit` would trace again for a Series in place of an array, say, and a file cannot. So the function
is traced for each such variation of the example, and where the code differs the file refuses it.
"""

import functools
import itertools
import operator
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from linfuse._tracing.labelled import (
    as_categories,
    library_of,
    like_pandas,
    narrow_names,
)
from linfuse._tracing.labelled.foreign import Schema
from linfuse._tracing.outside.identities import NANS
from linfuse.runtime.inputs.columns import RowsByName
from linfuse.runtime.inputs.frames import frame_names, has_categories

from .example import Example


class _NamedArray(np.ndarray[Any, Any], RowsByName):
    """Only the type of a traced input, which computes as an array and has names."""


def _like_array(names: tuple[Hashable, ...] | None) -> Any:
    """The labels of an array that has these column names."""
    return None if names is None else (_NamedArray, Schema(names, False), ())


def _like_frame(shape: Sequence[int], names: Any, is_mixed: bool = False) -> Any:
    labels = like_pandas(shape, is_mixed)
    return (*labels[:2], tuple(x._replace(names=names) for x in labels[2])) if names else labels


def demands_of(example: Example) -> dict[str, Any]:
    """As the file has them. description.py says what each means."""
    own, shapes = example.code(example.labels), example.shapes
    names = list(map(frame_names, example.leaves))
    tables = example.code(list(map(_like_frame, shapes, names)))
    # An array that stands for a frame has the example's columns, and so their names.
    uses_names = any(names) and example.code(list(map(like_pandas, shapes))) != tables
    plain = [_like_array(each if uses_names else None) for each in names]
    scalars = [isinstance(leaf, np.generic) for leaf in example.leaves]
    swapped = [
        x if each.rank or each.is_number else (np.asarray(x) if is_scalar else np.float64())
        for x, each, is_scalar in zip(example.leaves, example.inputs, scalars, strict=True)
    ]
    has_scalars = any(map(operator.is_not, swapped, example.leaves))
    needs_scalars = has_scalars and example.code(example.labels, leaves=swapped) != own
    has_frames = any(len(shape) == 2 for shape in shapes)
    mixed = list(map(functools.partial(_like_frame, is_mixed=True), shapes, names))
    needs_columns = has_frames and example.code(mixed) != tables
    categorical = list(map(as_categories, example.labels, map(len, shapes)))
    needs_numbers = example.code(categorical) != own
    return {
        "libraries": list(map(library_of, example.leaves)),
        "any_library": own == tables == example.code(plain),
        "c_order": example.code(example.labels, in_c_order=False) != own,
        "scalars": scalars if needs_scalars else None,
        "columns": list(map(narrow_names, example.leaves)) if needs_columns else None,
        "categories": list(map(has_categories, example.leaves)) if needs_numbers else None,
        "nameless": _nameless(example, own),
    }


def _nameless(example: Example, own: list[tuple[bytes, list[int]]]) -> list[list[int]]:
    """The matrices without names, alone or in pairs, for which names would change the code."""

    def names_matter(group: Sequence[int]) -> bool:
        labels = list(example.labels)
        for k in group:
            labels[k] = _like_array(tuple(f"{k}.{n}" for n in range(example.shapes[k][1])))
        return example.code(labels) != own

    matrices = [k for k, each in enumerate(example.inputs) if each.rank == 2 and not each.names]
    if not matrices or not names_matter(matrices):
        return []
    rest = [k for k in matrices if not names_matter([k])]
    pairs = filter(names_matter, itertools.combinations(rest, 2))
    return [*([k] for k in matrices if k not in rest), *map(list, pairs)]


def refuse_identities(example: Example) -> None:
    """A file sees only a number's value, so an equal object must do for each sentinel."""
    sentinels, named = example.sentinels.values(), zip(example.inputs, example.leaves, strict=True)
    kinds = set(map(type, sentinels))
    tested = [x.name for x, leaf in named if x.name in example.compared and type(leaf) in kinds]
    floats = [k for k, leaf in enumerate(example.leaves) if type(leaf) is float]
    for each in {id(x): x for x in (*NANS, *sentinels) if floats and type(x) is float}.values():
        same, equal = dict.fromkeys(floats, each), {k: float(repr(each)) for k in floats}
        if example.code(example.labels, untraced=same) != example.code(
            example.labels, untraced=equal
        ):
            tested = tested or [example.inputs[k].name for k in floats]
    if tested:
        raise TypeError(
            f"the function tests {' or '.join(tested):.200} by `is` or `in`, which a file "
            "cannot do; use == or np.isnan, or make that argument static"
        )
