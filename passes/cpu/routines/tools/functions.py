"""Code that a module has only once, however often its routines use it."""

from collections.abc import Callable, Sequence
from typing import Any

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, create, enclosing_module, index, private_function
from linfuse.passes.cpu.parallelize import COLD, LAUNCHES

from .memory import Pointer


def shared(
    name: str,
    body: Callable[..., Sequence[Expr] | None],
    arguments: Sequence[Pointer | Extent],
    results: Sequence[ir.Type] = (),
    **attributes: Any,
) -> list[Expr]:
    """`body(*arguments)`, as a call of a function that is built on first use. It may recurse.

    `name` must tell apart all that `body` depends on, other than its arguments' values. The body
    uses no value from outside, and has no task, check or scratch memory.
    """
    module, symbol = enclosing_module(), f"linfuse.{name}"
    values = [x.address if isinstance(x, Pointer) else index(x) for x in arguments]
    body_of_module = module.regions[0].blocks[0]
    names = (
        op.attributes["sym_name"].value for op in body_of_module if "sym_name" in op.attributes
    )
    if symbol not in names:
        types = [value.type for value in values]
        with ir.InsertionPoint(body_of_module):
            function = private_function(symbol, types, results, **attributes)
        block = function.regions[0].blocks.append(*types)
        with ir.InsertionPoint(block):
            create("func.return", body(*map(_like, arguments, block.arguments)) or ())
    called = create("func.call", values, results, callee=ir.FlatSymbolRefAttr.get(symbol))
    return [Expr(result) for result in called.results]


def directing(name: str, body: Callable[..., None], arguments: Sequence[Pointer | Extent]) -> None:
    """`body(*arguments)` in a function that may start tasks, check and have scratch memory.

    It and its tasks must leave all hard work to `shared` functions: LLVM does not optimize them,
    which saves a seventh of its time for a sort. Each use has its own, as errors name its line.
    """
    number = len(enclosing_module().regions[0].blocks[0].operations)
    shared(f"{name}.{number}", body, arguments, (), **{LAUNCHES: True, COLD: True})


def _like(model: Pointer | Extent, value: ir.Value) -> Any:
    if isinstance(model, Pointer):
        return Pointer(Expr(value), model.element)
    return model.with_value(value) if isinstance(model, Expr) else Expr(value)
