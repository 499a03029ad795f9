"""What a summary has seen, and the union of two: columns by name, in types that hold both."""

import math
from typing import NamedTuple

import numpy as np

from linfuse._quantiles.data import dataset
from linfuse._quantiles.data.column_types import are_comparable, described, in_one_type, type_name
from linfuse._quantiles.data.dataset import Layout, positions_in
from linfuse._quantiles.data.keys import keys_of, values_of
from linfuse.dialect.ir.dtypes import is_float
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import is_time
from linfuse.runtime.inputs.columns import ColumnType
from linfuse.runtime.inputs.frames import column_label

from . import ranks
from .edges import Goal
from .estimates import estimated_edges
from .ranks import Ranks

FIRST_ALLOWANCE, HALF_WAY = 0.25, 12
"""One table uses a quarter of `epsilon`. Half of the rest is in use after 2**12 of them."""

MAX_PIECES = 1 << 40
"""More than a summary can have entries."""


def pieces_for(epsilon: float, tables: int = 1) -> int:
    """A gap may have one in so many of the weight. That share grows with each doubling of the
    tables, which lets a merged summary be pruned again, and never reaches twice `epsilon`."""
    unused = (1 - FIRST_ALLOWANCE) * HALF_WAY / (HALF_WAY + math.log2(tables))
    return math.ceil(1 / max(2 * epsilon * (1 - unused), 1 / MAX_PIECES))


def in_groups(whole: Ranks) -> list[Ranks]:
    starts = range(0, len(whole.counts), dataset.GROUP)
    return [whole.of_columns(slice(start, start + dataset.GROUP)).stored() for start in starts]


class Seen(NamedTuple):
    layout: Layout
    groups: list[Ranks]
    """For each GROUP of columns, as they are `stored`."""
    tables: int = 1

    def edges(self, goal: Goal) -> tuple[Array, Array]:
        """As keys, and which columns are empty."""
        are_floats = np.array([is_float(type.dtype) for type in self.layout.types])
        flags = np.split(are_floats, range(dataset.GROUP, len(are_floats), dataset.GROUP))
        pairs = zip(self.groups, flags, strict=True)
        edges = [estimated_edges(group.restored(), goal, own) for group, own in pairs]
        return np.concatenate(edges), np.concatenate([group.counts for group in self.groups]) == 0

    def union(self, other: "Seen", epsilon: float) -> "Seen":
        other, tables = self._aligned(other), self.tables + other.tables
        layout = self.layout._replace(names=self.layout.names or other.layout.names)
        types, groups = list(layout.types), []
        for number, pair in enumerate(zip(self.groups, other.groups, strict=True)):
            a, b = (group.restored()._replace(keys=group.keys.copy()) for group in pair)
            for row in range(len(a.counts)):
                if types[at := number * dataset.GROUP + row] != (new := other.layout.types[at]):
                    entries = [x.keys[row, : x.counts[row]] for x in (a, b)]
                    types[at] = _unify(entries, [types[at], new], layout, at)
            groups.append(ranks.pruned(ranks.joined(a, b), pieces_for(epsilon, tables)).stored())
        return Seen(layout._replace(types=tuple(types)), groups, tables)

    def _aligned(self, other: "Seen") -> "Seen":
        """With its columns in the order of these."""
        (shape, names, _), (new_shape, new_names, types) = self.layout, other.layout
        if names is not None and new_names is not None and names != new_names:
            rule = "all data must have the columns"
            at = positions_in(names, new_names, rule).argsort()
            if absent := set(names) - set(new_names):
                first = next(name for name in names if name in absent)
                raise ValueError(f"{rule} {list(names)!r:.200}, got none named {first!r}")
            whole = ranks.stacked([group.restored() for group in other.groups]).of_columns(at)
            layout = Layout(shape, names, tuple(types[k] for k in at))
            return Seen(layout, in_groups(whole), other.tables)
        if bool(shape) != bool(new_shape):
            raise ValueError(
                "a frame is fitted by column and an array as a whole, but got both; "
                "choose with elementwise=True or False"
            )
        if shape != new_shape:
            raise ValueError(
                f"with elementwise, all data must have rows of the shape {shape}, got {new_shape}"
            )
        return other


def _unify(keys: list[Array], types: list[ColumnType], layout: Layout, at: int) -> ColumnType:
    """Brings two summaries' keys of one column to one type, in place."""
    label = column_label("x", layout.names, at, bool(layout.shape))
    is_one_kind = are_comparable(*types)
    if not len(keys[0]) or not len(keys[1]):
        # Nulls alone have no type, but the boundaries of an array stay one array.
        if layout.names is not None or not layout.shape or not is_one_kind:
            keeps_first = len(keys[0]) or (not len(keys[1]) and is_time(types[0].dtype))
            return types[0] if keeps_first else types[1]
    if not is_one_kind:
        raise TypeError(
            f"{label} has {' in some chunks and '.join(map(described, types))} in others, which "
            "cannot be compared; convert the chunks to one kind"
        )
    parts = [(values_of(own, type.dtype), type) for own, type in zip(keys, types, strict=True)]
    if (found := in_one_type(parts)) is None:
        raise ValueError(
            f"{label} is {' in some chunks and '.join(map(type_name, types))} in others, and no "
            "type holds the values of both exactly; convert the chunks to one"
        )
    for own, values in zip(keys, found[0], strict=True):
        own[:] = keys_of(values)
    return found[1]
