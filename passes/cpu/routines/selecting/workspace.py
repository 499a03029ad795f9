"""Scratch arrays that share one allocation, as each allocation takes time to compile."""

from collections.abc import Iterator
from itertools import accumulate

from mlir import ir

from linfuse.dialect.builder import Expr, bits_of, int_type
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.cpu.routines.tools.memory import Pointer, scratch

Room = tuple[Expr, ir.Type]
"""How many elements, and of which type."""


@contextmanager
def workspace(*rooms: Room) -> Iterator[list[Pointer]]:
    """The arrays follow each other without gaps, so those that must be aligned come first."""
    *starts, size = 0, *accumulate(count * (bits_of(type) // 8) for count, type in rooms)
    with scratch(size, int_type(8)) as memory:
        yield [(memory + at).cast(type) for at, (_, type) in zip(starts, rooms, strict=True)]
