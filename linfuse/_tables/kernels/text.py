"""The steps for columns of text. `tally` counts the bytes of numbers too."""

from collections.abc import Callable

from linfuse.dialect.builder import (
    Expr,
    fold,
    for_range,
    index,
    index_type,
    int_type,
    select,
    when,
)
from linfuse.dialect.ir.dtypes import INT32

from . import murmur
from .hash_tables import BLOCK, COUNT, FIRST_BYTE, LENGTH, RECORD, TABLE, Table
from .layouts import Text, reader
from .memory import (
    WORD,
    View,
    choose,
    copy_bytes,
    load,
    load_word,
    stack,
    store,
    unsigned,
)
from .plans import is_valid
from .steps import BAD, CODE, Strip, step


@step
def categories(strip: Strip, words: Expr, unknown: Expr, *, layout: str) -> None:
    def finish(first: Expr, rows: Expr, find: Callable[..., Expr]) -> None:
        codes = View(strip.scratch + first * CODE, INT32, [rows])
        with for_range(0, rows) as k:
            store(find(k, adds=False).resize(int_type(32)), strip.scratch + (first + k) * CODE)
        last = unknown.resize(int_type(32))
        codes.fill(lambda number: select(number == 0, last, (number - 1).maximum(BAD)), codes)

    Table(words).in_blocks(strip, reader(strip, layout), finish)


@step
def tally(strip: Strip, tables: Expr, bitmap: Expr, first_bit: Expr, *, layout: str) -> None:
    """Counts the strings that are not null in the task's table.
    Each null adds to the COUNT of record 0, and a string outside its buffer sets its LENGTH."""
    table, numbers = Table(tables + strip.task * (TABLE * WORD)), stack(BLOCK * WORD)

    def finish(first: Expr, rows: Expr, find: Callable[..., Expr]) -> None:
        with for_range(0, rows) as k:
            bit = first_bit + strip.row + first + k
            counts = choose(
                bitmap != 0, lambda: is_valid(bitmap, bit), lambda: bitmap == 0, int_type(1)
            )
            number = choose(counts, lambda: find(k, adds=True), lambda: index(0), index_type())
            with when(number == BAD):
                store(index(1), table.record(index(0), LENGTH))
            store(number.maximum(0), numbers + k * WORD)
        with for_range(0, rows) as k:
            total = table.record(load_word(numbers, k), COUNT)
            store(load_word(total) + 1, total)

    table.in_blocks(strip, reader(strip, layout), finish)


@step
def collect(strip: Strip, records: Expr, offsets: Expr, target: Expr) -> None:
    """Copies the string of each record to its offset."""
    with for_range(strip.row, strip.row + strip.rows) as row:
        first, length = (load_word(records, row * RECORD + word) for word in (FIRST_BYTE, LENGTH))
        copy_bytes(target + load_word(offsets, row), first, length)


@step
def hashes(strip: Strip, size: Expr, *, layout: str) -> None:
    def code(text: Text) -> Expr:
        def mix(at: Expr, state: list[Expr]) -> list[Expr]:
            return [murmur.mixed(state[0], load(int_type(32), text.first + at))]

        def add_byte(at: Expr, block: list[Expr]) -> list[Expr]:
            byte = unsigned(load(int_type(8), text.first + blocks + at)).resize(int_type(32))
            return [block[0] | byte << (at * 8).resize(int_type(32))]

        length = select(text.is_whole, text.length, 0)
        blocks = length & -murmur.BLOCK
        [state] = fold(0, blocks, murmur.BLOCK, [murmur.seed()], mix)
        [rest] = fold(0, length - blocks, 1, [murmur.seed()], add_byte)
        return select(
            text.is_whole, murmur.bucket(state ^ murmur.scrambled(rest), length, size), BAD
        )

    read = reader(strip, layout)
    with for_range(0, strip.rows) as row:
        store(code(read(row)), strip.scratch + row * CODE)
