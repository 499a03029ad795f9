"""Sorts a row that already rises or falls, in one pass. Any other mostly shows that at once."""

from linfuse.dialect.builder import Expr, advance, if_else, index, int_type, select
from linfuse.passes.cpu.routines.tools.functions import shared
from linfuse.passes.cpu.routines.tools.lanes import as_bits, numbers, shuffle
from linfuse.passes.cpu.routines.tools.memory import Pointer
from linfuse.passes.support import llvm

from .codes import Code, Positions, Rows
from .networks import lanes_of


def sort_if_monotone(code: Code, row: Rows) -> Expr:
    """Gives whether the row is sorted now. If not, a part of the target has been written."""
    keys, lanes = row.keys, lanes_of(row.cpu, code.key_type(row.keys))

    def body(source: Pointer, target: Pointer, length: Expr) -> list[Expr]:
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

    name = f"monotone_{code.__name__.lower()}_{keys.name}"
    [is_sorted] = if_else(
        row.length > lanes,
        [int_type(1)],
        lambda: shared(name, body, [row.source, row.target, row.length], [int_type(1)]),
        lambda: [index(0) == 1],
    )
    return is_sorted
