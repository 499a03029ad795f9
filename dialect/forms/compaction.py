"""Compaction: moving the elements that a mask chooses next to one another, and back.

The mask is stored as words of 64 bits. The running count of their set bits tells where each word's
elements go, so all words can be served at once, and no array of positions is needed.
"""

from collections.abc import Callable, Sequence
from typing import Any

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, emit, fold, index, index_type, int_type, select
from linfuse.dialect.core import sizes
from linfuse.dialect.core.compute import as_position, compute, element, extents, filled, gather
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import COMPRESSES, IN_BOUNDS, MINOR, PACKS
from linfuse.dialect.ir.dtypes import INT64, DType
from linfuse.dialect.ir.scalars import cast

from . import windows
from .scatters import scatter
from .sweeps import scan

WORD = 64


def word_count(length: Dim) -> Dim:
    """The last word is never full, so there is always one."""
    return length // WORD + 1


def packed(mask: Tensor) -> Tensor:
    """A vector of bools as int64 words. Element i is bit `i % 64` of word `i // 64`."""
    words = windows.uninitialized([word_count(mask.shape[0])], INT64)
    [length], [steps] = extents(mask.shape), extents(words.shape)
    loop = shaped.forall(steps, [words.value], **{IN_BOUNDS: True})
    block = loop.regions[0].blocks[0]
    with ir.InsertionPoint(block):
        number, whole = Expr(block.arguments[0]), block.arguments[1]
        first, own = number * WORD, shaped.extract_slice(whole, [number], [1])

        def add_bit(k: Expr, word: list[Expr]) -> list[Expr]:
            return [word[0] | cast(element(mask, first + k), INT64) << cast(k, INT64)]

        count, none = (length - first).minimum(WORD), index(0).resize(int_type(64))
        [word] = fold(0, count, 1, [none], add_bit, **{PACKS: True})
        own = emit("tensor.insert", own.type, word, own, index(0)).value
        shaped.end_forall((own, whole, [number], [1]))
    return Tensor(loop.result, INT64, words.shape)


class Chosen:
    """The positions whose bits are set in `words`. There are `count` of them."""

    def __init__(self, words: Tensor) -> None:
        self._words = words
        counts = compute(words.shape, lambda i: words[i].apply("math.ctpop"))
        self._ends = scan(counts, 0, Expr.__add__, 0, INT64, INT64, **{MINOR: True})
        [self._steps] = extents(words.shape)
        self.count = sizes.symbol(as_position(element(self._ends, self._steps - 1)))

    def compress(self, value: Callable[[Expr], Expr], dtype: DType) -> Tensor:
        """The vector of `value(position)` for each chosen position."""
        return self._update(
            windows.uninitialized([self.count], dtype),
            lambda _, before, count: (before, count),
            lambda first, bit, _, k: (k, value(first + bit)),
            **{COMPRESSES: True},
        )

    def expand(self, x: Tensor, value: Callable[[Expr], Expr]) -> Tensor:
        """The vector `x` with `value(k)` at the k-th chosen position."""
        [length] = extents(x.shape)
        return self._update(
            x,
            lambda first, *_: (first, (length - first).minimum(WORD)),
            lambda _, bit, before, k: (bit, value(before + k)),
        )

    def _update(
        self,
        output: Tensor,
        part: Callable[[Expr, Expr, Expr], tuple[Extent, Extent]],
        write: Callable[[Expr, Expr, Expr, Expr], tuple[Expr, Expr]],
        **attributes: Any,
    ) -> Tensor:
        """Each word, which starts at position `first` and has `count` set bits after `before`
        others, has the slice `part(first, before, count)` of the output. For its k-th set bit,
        `write(first, bit, before, k)` gives a place in that slice and the element for it."""
        loop = shaped.forall(self._steps, [output.value], **{IN_BOUNDS: True})
        block = loop.regions[0].blocks[0]
        with ir.InsertionPoint(block):
            number, whole = Expr(block.arguments[0]), block.arguments[1]
            word, first = element(self._words, number), number * WORD
            count = as_position(word.apply("math.ctpop"))
            before = as_position(element(self._ends, number)) - count
            start, length = part(first, before, count)

            def visit(k: Expr, carried: list[Expr]) -> list[Expr]:
                rest, own = carried
                place, new = write(first, rest.apply("math.cttz").resize(index_type()), before, k)
                return [rest & rest - 1, emit("tensor.insert", own.type, new, own, place)]

            own = Expr(shaped.extract_slice(whole, [start], [length]))
            _, own = fold(0, count, 1, [word, own], visit, **attributes)
            shaped.end_forall((own.value, whole, [start], [length]))
        return Tensor(loop.result, output.dtype, output.shape)

    def positions(self) -> Tensor:
        return self.compress(lambda at: cast(at, INT64), INT64)

    def rows_of(self, x: Tensor, axis: int = 0) -> Tensor:
        """What `x` has at the chosen positions along `axis`, which must have them all."""
        x = x.detached()
        if x.ndim == 1:
            return self.compress(lambda at: element(x, at), x.dtype)
        rows = gather(x, self.positions(), axis)
        rows._in_c_order = x._in_c_order
        return rows


def all_but(positions: Tensor, length: Dim) -> Chosen:
    """The positions below `length` that are not among `positions`, which must all be below it."""
    limit = sizes.extent(length)

    def bit(step: Sequence[Expr], _: Sequence[Expr]) -> tuple[Expr, Expr]:
        at = positions[tuple(step)]
        return as_position(at // WORD), at.like(1) << (at & WORD - 1)

    def others(i: Expr) -> Expr:
        left = cast(limit - i * WORD, INT64)
        gone: Expr = named[i]
        return select(left < WORD, (left.like(1) << (left & WORD - 1)) - 1, -1) & ~gone

    named = scatter(filled([word_count(length)], 0, INT64), positions.shape, bit, Expr.__or__, 0)
    return Chosen(compute(named.shape, others))


def chosen_by(mask: Tensor) -> Chosen:
    """The true elements of a mask of any rank, numbered in C order."""
    return Chosen(packed(mask.reshape(-1).detached()))
