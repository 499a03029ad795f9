"""A bit for each element of a vector that differs from the one before, and the count of those.

If it is also given an order, it first writes the elements in that order to a third output, and
marks those. A kernel of its own for that would make the first call a tenth longer.
"""

from linfuse.dialect.builder import (
    Expr,
    if_else,
    index,
    index_type,
    int_type,
)

from .sets.arguments import WORD, Equality, has_order
from .tools.calls import Call
from .tools.lanes import as_bits
from .tools.loops import fold, for_range
from .tools.tasks import shares

TASK = 512
"""Words: some 10 µs."""

LANES = 16


def write(call: Call) -> None:
    call.arrays([1] + [1] * has_order(call), [1, 0] + [1] * has_order(call))
    (given, *order), (marks, count, *ordered) = call.inputs, call.outputs
    x = ordered[0] if order else given
    call.expect_elements([marks, count, *order], int_type(64))
    call.expect_elements(ordered, given.element)
    call.expect_sizes([y.size for y in order + ordered], [given.size] * 2 * len(order))
    call.expect_sizes([marks.size], [x.size // WORD + 1])
    bits, equality = x.data.cast(int_type(x.bits)), Equality(call, x)
    words = marks.data.cast(index_type())

    def differs(before: Expr, value: Expr) -> Expr:
        return (equality.key(before) != equality.key(value)) | equality.is_alone(value)

    def in_vectors(first: Expr) -> list[Expr]:
        def step(k: Expr, word: list[Expr]) -> list[Expr]:
            pair = bits.load(first + k - 1, LANES), bits.load(first + k, LANES)
            return [word[0] | as_bits(differs(*pair)) << k]

        return fold(0, WORD, LANES, [index(0)], step)

    def singly(first: Expr) -> list[Expr]:
        def step(k: Expr, word: list[Expr]) -> list[Expr]:
            is_start = (first + k == 0) | differs(bits[(first + k - 1).maximum(0)], bits[first + k])
            return [word[0] | is_start.resize(index_type()) << k]

        return fold(0, (x.size - first).minimum(WORD), 1, [index(0)], step)

    with shares(marks.size, TASK) as (start, stop):
        if order:  # The task before may not have written its last element yet.
            with for_range((start * WORD - 1).maximum(0), (stop * WORD).minimum(x.size)) as i:
                x.data[i] = given.data[order[0].data[i]]
        with for_range(start, stop) as k:
            first, is_inner = k * WORD, (k > 0) & (k < marks.size - 1)
            [words[k]] = if_else(
                is_inner, [index_type()], lambda: in_vectors(first), lambda: singly(first)
            )
    [count.data[0]] = fold(
        0, marks.size, 1, [index(0)], lambda k, total: [total[0] + words[k].apply("math.ctpop")]
    )
