"""Unrolls a loop in which two buffers take turns, so that each step knows which it writes.

for i iter_args(p = a, q = b) {             for i step 2 { f(a, b); f(b, a) }
  f(p, q); yield q, p }             ->      if the number of steps is odd { f(a, b) }
"""

from mlir import ir

from linfuse.dialect.builder import Expr, fold, if_else, select, static_value
from linfuse.passes.rewriting import before, body_of, clone_block, replace, terminator, walk

from .buffers import is_memref

_MAX_OPERATIONS = 2000
"""Of a loop that is unrolled. Loops in one another would otherwise grow threefold with each."""


def unroll_swaps(entry: ir.Operation) -> None:
    for loop in reversed(walk(entry, "scf.for")):
        if _swaps(loop) and len(walk(loop)) <= _MAX_OPERATIONS:
            with before(loop):
                _unroll(loop)


def _swaps(loop: ir.Operation) -> bool:
    if (static_value(loop.operands[2]) or 0) < 1 or "unsignedCmp" in loop.attributes:
        return False
    carried = list(body_of(loop).arguments)[1:]
    following = dict(zip(carried, terminator(body_of(loop)).operands, strict=True))
    moved = [name for name in carried if is_memref(name) and following[name] != name]
    return bool(moved) and all(
        following[name] in moved and following[following[name]] == name for name in moved
    )


def _unroll(loop: ir.Operation) -> None:
    start, stop, step, *initial = map(Expr, loop.operands)

    def run(number: Expr, carried: list[Expr]) -> list[Expr]:
        values = (x.value for x in (start + number * step, *carried))
        return clone_block(body_of(loop), dict(zip(body_of(loop).arguments, values, strict=True)))

    last = Expr((stop - start - 1).value, unsigned=True) // step
    count = select(stop > start, last + 1, 0)
    pairs = count >> 1
    zero, one = start.like(0), start.like(1)
    even = fold(zero, pairs, one, initial, lambda k, now: run(k * 2 + 1, run(k * 2, now)))
    types = [result.type for result in loop.results]
    replace(loop, if_else((count & 1) == 1, types, lambda: run(count - 1, even), lambda: even))
