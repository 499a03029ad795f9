"""Builds one `linalg.generic`, collecting its operands while its body is written."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from types import TracebackType
from typing import Any, NamedTuple, TypeAlias

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, create, emit, index_type, int_type
from linfuse.dialect.support.op_classes import without_op_classes
from linfuse.dialect.support.with_blocks import contextmanager

from . import shaped

IndexMap: TypeAlias = tuple[int | None, ...]
"""An index map: for each axis the number of the loop that runs over it, or None for position 0."""


class Operand(NamedTuple):
    value: ir.Value
    loops: IndexMap


def affine_map(rank: int, loops: Sequence[int | ir.AffineExpr | None]) -> ir.Attribute:
    results = [
        ir.AffineConstantExpr.get(0)
        if loop is None
        else ir.AffineDimExpr.get(loop)
        if isinstance(loop, int)
        else loop
        for loop in loops
    ]
    return ir.AffineMapAttr.get(ir.AffineMap.get(rank, 0, results))


_innermost: ContextVar[GenericBuilder | None] = ContextVar("innermost", default=None)


def innermost() -> GenericBuilder | None:
    """The generic whose body is being written."""
    return _innermost.get()


@contextmanager
def outside_any() -> Iterator[None]:
    """For a new function, which a signal handler or a `__del__` may start in any body."""
    outer = _innermost.set(None)
    try:
        yield
    finally:
        _innermost.reset(outer)


@contextmanager
def outside_bodies() -> Iterator[None]:
    """For a tensor that turns out to be needed while the body of a generic is being written."""
    with ExitStack() as entered:
        if (builder := innermost()) is not None:
            entered.enter_context(builder.outside)
            entered.enter_context(outside_any())
        yield


class GenericBuilder:
    """A generic under construction. Inside `with`, new operations go into its body.

    Call `read` for each input, then `write` once, then `finish`.
    """

    def __init__(self, sizes: Sequence[Extent], reductions: Collection[int] = ()) -> None:
        self.sizes = sizes
        self.reductions = reductions
        self.outside = ir.InsertionPoint.current
        self._inputs: dict[Operand, ir.Value] = {}
        self._outputs: Sequence[Operand] = ()
        self._indices: dict[int, Expr] = {}

    def __enter__(self) -> GenericBuilder:
        # An operation's operands are fixed when it is made, so the body starts in a stand-in.
        self._holder = create("scf.execute_region", regions=1)
        self._block = self._holder.regions[0].blocks.append()
        self._inside = ir.InsertionPoint(self._block)
        self._inside.__enter__()
        self._outer = _innermost.set(self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        _innermost.reset(self._outer)
        self._inside.__exit__(kind, error, trace)
        self._holder.erase()

    def _argument(self, value: ir.Value) -> ir.Value:
        return self._block.add_argument(value.type.element_type, ir.Location.current)

    def index(self, loop: int) -> Expr:
        if loop not in self._indices:
            with ir.InsertionPoint.at_block_begin(self._block):
                self._indices[loop] = emit("linalg.index", index_type(), dim=loop)
        return self._indices[loop]

    def read(self, value: ir.Value, loops: tuple[int | ir.AffineExpr | None, ...]) -> Expr:
        """An input's element. An axis may have an expression of the loops in place of a loop."""
        if not isinstance(value.type, ir.ShapedType):
            return Expr(value)
        operand = Operand(value, loops)
        if operand not in self._inputs:
            assert not self._outputs, "inputs come before outputs"
            self._inputs[operand] = self._argument(value)
        return Expr(self._inputs[operand])

    def write(self, outputs: Sequence[Operand]) -> list[Expr]:
        """Names the outputs, and gives the elements that they hold so far."""
        on_buffers = shaped.dialect_of(outputs[0].value) == "memref"
        maps = (operand.loops for operand in (*self._inputs, *outputs))
        covered = {loop for loops in maps for loop in loops if isinstance(loop, int)}
        for loop, size in enumerate(self.sizes):
            if loop not in covered:
                # A loop takes its size from an operand. This one is never read or allocated.
                with self.outside:
                    ruler = (shaped.allocate if on_buffers else shaped.empty)([size], int_type(8))
                self.read(ruler, (loop,))
        self._outputs = outputs
        return [Expr(self._argument(output.value)) for output in outputs]

    @without_op_classes
    def finish(self, results: Sequence[Expr], **attributes: Any) -> ir.Operation:
        create("linalg.yield", results)
        for op in [op.operation for op in self._block]:
            if op.name in ("linalg.index", "arith.constant") and not list(op.result.uses):
                op.erase()
        rank, operands = len(self.sizes), [*self._inputs, *self._outputs]
        kinds = ["reduction" if loop in self.reductions else "parallel" for loop in range(rank)]
        with self.outside:
            op = create(
                "linalg.generic",
                [operand.value for operand in operands],
                [
                    out.value.type
                    for out in self._outputs
                    if shaped.dialect_of(out.value) == "tensor"
                ],
                regions=1,
                segments=[len(self._inputs), len(self._outputs)],
                indexing_maps=[affine_map(rank, operand.loops) for operand in operands],
                iterator_types=[
                    ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds
                ],
                **attributes,
            )
        self._block.append_to(op.regions[0])
        return op


def fill(output: ir.Value, sizes: Sequence[Extent], value: Expr) -> ir.Operation:
    """A generic that sets all of `output`, which has these sizes."""
    with GenericBuilder(sizes) as builder:
        builder.write([Operand(output, tuple(range(len(sizes))))])
        return builder.finish([value])


def copy_elements(
    source: Operand, target: Operand, convert: Callable[[Expr], Expr] = lambda x: x
) -> ir.Operation:
    """A generic that writes each element of `source`, whose loops are in order, to `target`."""
    pairs = zip(source.loops, shaped.sizes_of(source.value), strict=True)
    with GenericBuilder([size for loop, size in pairs if loop is not None]) as builder:
        element = builder.read(*source)
        builder.write([target])
        return builder.finish([convert(element)])
