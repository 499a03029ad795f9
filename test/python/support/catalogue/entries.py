"""An entry of the table, and the ways to add one."""

import dataclasses
from collections.abc import Callable

ANY, SOME, MATRICES = (0, 1, 2, 3), (1, 2, 3), (2, 3)


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str
    call: Callable
    operands: str = "x"
    ranks: tuple[int, ...] = ANY
    wanted: Callable | None = None
    """Where NumPy has no such function, or another convention."""
    ulps: int = 0
    """The error allowed in units of the last place. In a sum, that of its largest term."""
    is_sum: bool = False
    """For 16-bit floats, the reference computes in float32."""
    kinds: str = "biuf"
    zeros_differ: bool = True
    """False where NumPy's sign of a zero depends on the order or the instruction set."""

    @property
    def operator(self):
        return self.name.split("-")[0]


TABLE: list[Entry] = []
"""Of linfuse's operators, and what a traced array can do."""

NUMPY_ONLY: list[Entry] = []
"""Of NumPy's functions that have no operator. Their library is always NumPy."""


def add(name, call=None, *args, table=TABLE, **kwargs):
    def by_name(xp, *arrays):
        return getattr(xp, name)(*arrays)

    table.append(Entry(name, call or by_name, *args, **kwargs))


def in_numpy(name, call=None, *args, **kwargs):
    add(name, call, *args, table=NUMPY_ONLY, **kwargs)
