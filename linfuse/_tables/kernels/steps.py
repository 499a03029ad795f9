"""Steps: small compiled functions, each of which does one thing to some rows of one column.

A table can have any number of columns, of any types and in any chunks. So no kernel is compiled for
a table. Each kind of step is compiled once, and a plan lists the addresses of those to call.
"""

import functools
import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mlir import ir

from linfuse._compiling.building import build
from linfuse.dialect.builder import Expr, attribute, create, emit, int_type
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.dtypes import INT32
from linfuse.dialect.ir.generic_builder import outside_any
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.support import scope
from linfuse.passes.driver import STAGE
from linfuse.passes.support import llvm
from linfuse.runtime import Executable

from .memory import View, as_index, load_word

FUNCTION, START, STOP, VALIDITY, FIRST_BIT, MISSING, SOURCE, ARGUMENTS, PIECE = *range(7), 9, 16
"""The words of a piece, which is one step for the rows from START to STOP. A row whose bit in the
bitmap at VALIDITY is 0 gets the code MISSING. Three words say where the values are, and the rest
are the step's own."""

BAD = -1
"""The code of a value that has none. It is an error, unless the row turns out to be null."""

CODE = INT32.itemsize


class Strip(NamedTuple):
    """What a step is called with."""

    piece: Expr
    row: Expr
    """The first, counted from the start of the piece."""
    rows: Expr
    """How many."""
    scratch: Expr
    """The address of these rows' codes."""
    task: Expr

    @property
    def codes(self) -> View:
        return View(self.scratch, INT32, [self.rows])

    @property
    def source(self) -> list[Expr]:
        return [load_word(self.piece, word) for word in range(SOURCE, ARGUMENTS)]

    @property
    def missing(self) -> Expr:
        return load_word(self.piece, MISSING).resize(int_type(32))


def step_type() -> ir.Type:
    return ir.FunctionType.get([int_type(64)] * len(Strip._fields), [])


def function(name: str, types: Sequence[ir.Type], body: Callable[..., list[Expr] | None]) -> None:
    op = create("func.func", regions=1, sym_name=name, function_type=ir.FunctionType.get([], []))
    block = op.regions[0].blocks.append(*types)
    with ir.InsertionPoint(block):
        results = body(*map(Expr, block.arguments)) or []
        create("func.return", results)
    signature = ir.FunctionType.get(list(types), [result.type for result in results])
    op.attributes["function_type"] = attribute(signature)


def compiled(write: Callable[[], None]) -> Executable:
    """The functions that `write` makes. They are on buffers, so they skip the first stages."""
    with recovering(), scope.new_context(), ir.Location.unknown(), scope.entered(None):
        scope.load_dialects(ir.Context.current)
        module = ir.Module.create()
        module.operation.attributes[STAGE] = attribute("scheduled")
        with ir.InsertionPoint(module.body), outside_any():
            write()
        return build(module, "cpu", is_own=True)


def _give_address() -> list[Expr]:
    step = emit("func.constant", step_type(), value=ir.FlatSymbolRefAttr.get("step"))
    address = emit("llvm.ptrtoint", int_type(64), llvm.bridge(step, llvm.pointer_type()))
    result = shaped.allocate([], int_type(64))
    create("memref.store", [address, result])
    return [Expr(result)]


def step(body: Callable[..., None]) -> Callable[..., int]:
    """Turns a function that writes a step into one that gives the compiled step's address.

    `body` gets a `Strip`, then a word of the piece for each further positional parameter. Its
    keywords choose the code, and are all that the result is called with.
    """
    parameters = inspect.signature(body).parameters.values()
    count = sum(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters) - 1
    assert ARGUMENTS + count <= PIECE
    known: dict[Any, tuple[int, Executable]] = {}

    def write(static: dict[str, Any]) -> None:
        def run(*words: Expr) -> None:
            strip = Strip(*map(as_index, words))
            body(strip, *(load_word(strip.piece, ARGUMENTS + k) for k in range(count)), **static)

        function("main", [], _give_address)
        function("step", step_type().inputs, run)

    def address(**static: Any) -> int:
        if (key := (os.environ.get("LINFUSE_CPU"), *static.items())) not in known:
            executable = compiled(functools.partial(write, static))
            known.setdefault(key, (int(executable()), executable))  # Plans hold only the address.
        return known[key][0]

    return address
