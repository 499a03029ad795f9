"""The options and arrays that the three routines of dialect/forms/distinct.py have in common."""

from collections.abc import Sequence
from typing import NamedTuple

from linfuse.dialect.builder import Expr, constant, int_type
from linfuse.passes.cpu.routines.tools.calls import Array, Call
from linfuse.passes.cpu.routines.tools.keys import Keys
from linfuse.passes.cpu.routines.tools.memory import Pointer

WORD = 64
"""The marks of so many elements are one integer. The last word is never full."""


def has_order(call: Call) -> bool:
    """Whether the sort gives positions too."""
    return call.flag("indices") or call.flag("inverse")


def noted_in(call: Call) -> list[str]:
    """The results for which `Notes` has an array."""
    return list(filter(call.flag, ("inverse", "counts")))


class Notes(NamedTuple):
    """What `drop_repeats` leaves for `take_runs`."""

    positions: Pointer
    """Of the elements that were kept."""
    firsts: Pointer | None
    """At each position, that of the kept element which stands for it."""
    repeats: Pointer | None
    """At the position of each kept element, how many were left out for it."""

    @staticmethod
    def of(call: Call, arrays: Sequence[Array], length: Expr) -> "Notes":
        call.expect_elements(arrays, int_type(32))
        call.expect_sizes([x.size for x in arrays], [length] * len(arrays))
        given = dict(zip(noted_in(call), (x.data for x in arrays[1:]), strict=True))
        return Notes(arrays[0].data, given.get("inverse"), given.get("counts"))

    def after(self, start: Expr) -> "Notes":
        return Notes(self.positions + start, *(x and x + start for x in self[1:]))


class Equality:
    """Which elements count as one. The methods take their bits, as scalars or vectors."""

    def __init__(self, call: Call, x: Array) -> None:
        self._keys = Keys.of(x.element, call.flag("unsigned"), of_times=call.flag("times"))
        self._nans_differ = (x.is_float or call.flag("times")) and not call.flag("equal_nan")

    def key(self, bits: Expr) -> Expr:
        """A signed integer in the order of sorting, which is the greatest for NaN and NaT."""
        return self._keys.tied(bits)

    def is_alone(self, bits: Expr) -> Expr:
        """Whether it differs from all others, whatever their key."""
        if self._nans_differ:
            return self.key(bits) == self._keys.greatest
        return constant(0, bits.shaped(int_type(1)))
