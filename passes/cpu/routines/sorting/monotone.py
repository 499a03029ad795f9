"""Sorts rows that already rise or fall, in one pass. Any other mostly shows that at once."""

from linfuse.dialect.builder import Expr, advance, if_else, index, int_type, select
from linfuse.passes.cpu.routines.tools.functions import shared
from linfuse.passes.cpu.routines.tools.lanes import as_bits, numbers, shuffle
from linfuse.passes.cpu.routines.tools.memory import Pointer
from linfuse.passes.support import llvm

from .codes import Code, Positions, Rows
from .networks import lanes_of


def sort_if_monotone(code: Code, rows: Rows, count: Expr) -> Expr:
    """Whether all rows in `count` elements are sorted now. If not, the target is arbitrary."""
    keys, lanes = rows.keys, lanes_of(rows.cpu, code.key_type(rows.keys))

    def one_row(source: Pointer, target: Pointer, length: Expr) -> list[Expr]:
        falls, last = keys.tied(source[0]) > keys.tied(source[length - 1]), length - lanes

        def write(at: Expr) -> None:
            is_of_positions = code is Positions
            found = (
                numbers(range(lanes), 64) + llvm.word(at)
                if is_of_positions
                else source.load(at, lanes)
            )
            turned = shuffle(found, found, range(lanes)[::-1])
            target[select(falls, last - at, at)] = select(falls, turned, found)

        def goes_on(at: Expr) -> Expr:
            write(at.minimum(last))
            a, b = (source.load(at.minimum(last - 1) + k, lanes) for k in range(2))
            first, second = keys.tied(a), keys.tied(b)
            # Equal elements may change places only where that does not show.
            stops_fall = first <= second if code is Positions else (first <= second) & (a != b)
            wrong = select(falls, as_bits(stops_fall), as_bits(first > second))
            return (at < length) & (wrong == 0)

        return [advance(0, lanes, goes_on) >= length]

    def body(source: Pointer, target: Pointer, length: Expr, count: Expr) -> list[Expr]:
        def goes_on(at: Expr) -> Expr:
            return if_else(
                (at < count) & (length > lanes),
                [int_type(1)],
                lambda: one_row(source + at, target + at, length),
                lambda: [index(0) == 1],
            )[0]

        return [advance(0, length, goes_on) >= count]

    name = f"monotone_{code.__name__.lower()}_{keys.name}"
    return shared(name, body, [rows.source, rows.target, rows.length, count], [int_type(1)])[0]
