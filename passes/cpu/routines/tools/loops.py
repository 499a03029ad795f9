"""Loops that LLVM leaves as they are written.

Where a routine waits for memory or only keeps books, unrolling gains nothing. It costs a tenth
of a first call.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from mlir import ir

from linfuse.dialect import builder
from linfuse.dialect.builder import Expr, Extent
from linfuse.passes.cpu.lower_to_llvm import AS_WRITTEN


def fold(
    start: Extent,
    stop: Extent,
    step: Extent,
    initial: Sequence[Expr],
    body: Callable[[Expr, list[Expr]], Sequence[Expr]],
) -> list[Expr]:
    how = ir.Attribute.parse(AS_WRITTEN)
    return builder.fold(start, stop, step, initial, body, loop_annotation=how)


def for_range(start: Extent, stop: Extent, step: Extent = 1) -> AbstractContextManager[Expr]:
    return builder.for_range(start, stop, step, loop_annotation=ir.Attribute.parse(AS_WRITTEN))
