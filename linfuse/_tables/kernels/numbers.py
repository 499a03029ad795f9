"""The steps for columns of numbers and times, and for the codes of other entries.

The source of such a column is the address of its first value, and its stride in elements.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linfuse.dialect.builder import Expr, constant, fold, int_type, select
from linfuse.dialect.ir.dtypes import FLOAT64, INT32, INT64, UINT64, DType, is_float
from linfuse.dialect.ir.scalars import cast, scalar, sorts_before
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import NAT

from . import murmur
from .memory import View, load_word, unsigned
from .steps import BAD, Strip, step

LEAST_LEVELS = 3
"""Smaller trees would be no faster, and each would have to be compiled."""


class Numbers(NamedTuple):
    """How a column's values lie in memory."""

    dtype: DType
    is_strided: bool = False
    has_nat: bool = False

    def view(self, strip: Strip) -> View:
        first, stride, _ = strip.source
        step = stride if self.is_strided else 1
        return View(
            first + strip.row * step * self.dtype.itemsize, self.dtype, [strip.rows], [step]
        )

    def encode(self, strip: Strip, code: Callable[[Expr], Expr]) -> None:
        """Gives each value its `code`, unless it is NaN or NaT."""
        missing = strip.missing

        def body(x: Expr) -> Expr:
            if x.is_float or self.has_nat:
                return select(x.is_nan() if x.is_float else x == NAT, missing, code(x))
            return code(x)

        strip.codes.fill(body, self.view(strip))


def search_tree(boundaries: Array) -> tuple[Array, int]:
    """A binary tree, level by level, and the number of its levels. The greatest value fills it."""
    levels, dtype = max(len(boundaries).bit_length(), LEAST_LEVELS), boundaries.dtype
    padded = np.full(1 << levels, np.inf if is_float(dtype) else np.iinfo(dtype).max, dtype)
    padded[: len(boundaries)] = boundaries
    rows = (padded[(1 << level) - 1 :: 2 << level] for level in reversed(range(levels)))
    return np.concatenate([padded[-1:], *rows]), levels


def _searcher(tree: Expr, count: Expr, dtype: DType, levels: int) -> Callable[[Expr], Expr]:
    """Counts the boundaries that are at most a value. Small levels stay in registers."""
    rows = [View(tree + (dtype.itemsize << level), dtype, [1 << level]) for level in range(levels)]
    most = count.resize(int_type(32))

    def search(x: Expr) -> Expr:
        position = constant(0, int_type(max(x.bits, 32)))
        for row in rows:
            position = position + position + (row[position] <= x).resize(position.type)
        return position.resize(most.type).minimum(most)

    return search


@step
def bins(strip: Strip, tree: Expr, count: Expr, *, source: Numbers, levels: int) -> None:
    source.encode(strip, _searcher(tree, count, source.dtype, levels))


@step
def categories(
    strip: Strip, tree: Expr, count: Expr, known: Expr, codes: Expr, *, source: Numbers, levels: int
) -> None:
    """`known` and `codes` start with an entry for what is unknown."""
    search = _searcher(tree, count, source.dtype, levels)
    size = 1 << levels
    values, table = View(known, source.dtype, [size]), View(codes, INT32, [size])
    source.encode(strip, lambda x: table[select(values[at := search(x)] == x, at, 0)])


@step
def hashes(strip: Strip, size: Expr, unit: Expr, *, source: Numbers, is_decimal: bool) -> None:
    """A decimal is whole if it is a multiple of `unit`."""

    def code(x: Expr) -> Expr:
        is_whole = None
        if x.is_float:
            x = cast(x, FLOAT64)
            is_whole = (x == x.apply("math.floor")) & (x >= -(2.0**63)) & (x < 2.0**64)
            x = select(x >= 2.0**63, x - 2.0**64, x)
        elif is_decimal:
            divisor = cast(unit, INT64)
            x, is_whole = x // divisor, x % divisor == 0
        bits = unsigned(cast(x, INT64))
        found = murmur.bucket_of([half.resize(int_type(32)) for half in (bits, bits >> 32)], size)
        return found if is_whole is None else select(is_whole, found, BAD)

    source.encode(strip, code)


@step
def cross(strip: Strip, places: Expr, count: Expr, size: Expr) -> None:
    """`places` has, for each of `count` entries, how far its codes lie from this one's."""

    def mix(number: Expr, _: list[Expr]) -> list[Expr]:
        other = View(strip.scratch + load_word(places, number), INT32, [strip.rows])
        strip.codes.fill(murmur.mixed, strip.codes, other)
        return []

    strip.codes.fill(murmur.seed)
    fold(0, count, 1, [], mix)
    strip.codes.fill(lambda state: murmur.bucket(state, count * murmur.BLOCK, size), strip.codes)


@step
def dictionary(strip: Strip, codes: Expr, count: Expr, *, source: Numbers) -> None:
    """`codes` has those of a dictionary's `count` values, and then BAD."""
    table, last = View(codes, INT32, [count + 1]), cast(count, UINT64)
    source.encode(strip, lambda x: table[cast(x, UINT64).minimum(last)])


@step
def all_missing(strip: Strip) -> None:
    missing = strip.missing
    strip.codes.fill(lambda: missing)


@step
def passable(strip: Strip, *, source: Numbers, dtype: DType) -> None:
    """0 for a value that may pass through into `dtype`. Only a fraction may round.

    A float that would overflow is whole, as are all from 2**52 on.
    """

    def code(x: Expr) -> Expr:
        if x.is_float and source.dtype.itemsize <= dtype.itemsize:
            return scalar(0, INT32)
        near = cast(x, dtype)
        if x.is_float:
            is_bad = (x == x.apply("math.floor")) & (cast(near, source.dtype) != x)
        else:
            is_bad = sorts_before(x, near) | sorts_before(near, x)
        return select(is_bad, BAD, scalar(0, INT32))

    source.encode(strip, code)


@step
def pass_through(strip: Strip, first: Expr, stride: Expr, *, source: Numbers, dtype: DType) -> None:
    """Writes the values into the result, where `passable` has left a 0."""
    target = View(first + strip.row * stride * dtype.itemsize, dtype, [strip.rows], [stride])

    def value(x: Expr, code: Expr) -> Expr:
        return select(code == 0, cast(x, dtype), np.nan)

    target.fill(value, source.view(strip), strip.codes)
