"""The routine `sort`: a stable sort along the last axis, which gives values or positions.

Elements become integer keys (`sorting/codes.py`), so one sort for each of two widths serves all.
"""

import math
from contextlib import nullcontext

from linfuse.dialect.builder import (
    Expr,
    ceil_divide,
    either,
    for_range,
    index,
    int_type,
    product,
    when,
)
from linfuse.dialect.ir.checks import check

from .sorting.codes import (
    MAX_POSITIONS,
    Code,
    Positions,
    Rows,
    Values,
    needs_span,
    span_of,
    workspace,
)
from .sorting.monotone import sort_if_monotone
from .sorting.networks import (
    can_sort_across_rows,
    lanes_of,
    most_in_registers,
    sort_across_rows,
    sort_few,
)
from .sorting.quicksort import sort_keys
from .sorting.samplesort import sort_long_row
from .tools.calls import Call
from .tools.keys import Keys
from .tools.tasks import tasks

TASK_KEYS = 4096
"""A task takes short rows with so many elements in all, which stay in the L1 cache."""

LONG_ROW = 1 << 15
"""One thread sorts so many elements in about the time that it takes to wake the others."""

ENOUGH_ROWS = 32
"""With so many, only rows that exceed the caches are shared between threads."""


def write(call: Call) -> None:
    rank = call.rank
    x, y = call.arrays([rank], [rank])
    code: Code = Positions if call.flag("positions") else Values
    wanted = int_type(64) if code is Positions else x.element
    call.expect(y.element == wanted, f"an output of {wanted}")
    call.expect_sizes(y.shape, x.shape)
    keys = Keys.of(x.element, call.flag("unsigned"), call.flag("descending"), call.flag("times"))
    count, length = index(product(x.shape[:-1])), x.shape[-1]
    rows = Rows(call.cpu, keys, x.data.cast(keys.type), y.data.cast(int_type(y.bits)), length)
    if code is Positions:
        message = "a row whose positions are sorted can have at most {1} elements, got {0}"
        check((length <= MAX_POSITIONS) | (count == 0), ValueError, message, length, MAX_POSITIONS)

    def one_by_one() -> None:
        with for_range(0, x.size, length) if rank > 1 else nullcontext(index(0)) as first:
            row = rows.after(first)
            with when(~sort_if_monotone(code, row, length)):
                sort_long_row(code, row)

    def side_by_side() -> None:
        step = (TASK_KEYS // length).maximum(1) * length
        with tasks(ceil_divide(x.size, step)) as number:
            some, size = rows.after(number * step), (x.size - number * step).minimum(step)
            with nullcontext() if are_few else when(~sort_if_monotone(code, some, size)):
                _sort_rows(code, some, size, longest, rank > 1)

    longest = x.static_shape[-1] if x.static_shape[-1] >= 0 else math.inf
    are_few = longest <= most_in_registers(call.cpu, code.key_type(keys))
    with when(x.size > 0):
        if longest < LONG_ROW:
            side_by_side()
        else:
            either(length >= LONG_ROW * count.minimum(ENOUGH_ROWS), one_by_one, side_by_side)


def _sort_rows(code: Code, rows: Rows, count: Expr, longest: float, are_many: bool) -> None:
    """Those in `count` elements, on one thread. No code is built for rows above `longest`."""
    cpu, length, type = rows.cpu, rows.length, code.key_type(rows.keys)
    coder = code(rows, span_of(rows, index(0), count) if needs_span(code, rows) else None)
    with workspace(rows, type, index(0), count) as (keys, ordered):
        changed = coder.encode(index(0), count, keys)

        def each_row() -> None:
            with for_range(0, count, length) as at:
                if longest <= most_in_registers(cpu, type):
                    sort_few(cpu, keys + at, ordered + at, length, int(longest))
                else:
                    sort_keys(cpu, keys + at, ordered + at, keys + at, length)

        if are_many and can_sort_across_rows(cpu):
            either(
                length <= lanes_of(cpu, type),
                lambda: sort_across_rows(cpu, keys, ordered, count, length),
                each_row,
            )
        else:
            each_row()
        coder.decode(ordered, index(0), count, keys)
    if isinstance(coder, Values) and rows.keys.infinity:
        with when(changed != 0), for_range(0, count, length) as first:
            with coder.each_tie(first) as (tie, place, room):
                coder.collect(tie, first, length, place, room)
