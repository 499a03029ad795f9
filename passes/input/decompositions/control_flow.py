"""Brings branches, affine loops and switches to `scf.for`, `scf.if` and `scf.while`."""

import re
from contextlib import suppress

from mlir import ir

from linfuse.dialect.builder import Expr, if_else, index, select
from linfuse.passes.errors import InvalidIR
from linfuse.passes.input.accepted import check_divisors
from linfuse.passes.rewriting import before, body_of, operations, replace, walk
from linfuse.passes.support.origins import note_origin

from .elementwise import convert_dynamic_arithmetic
from .passes import run_on_input

_BRANCHES = {"cf.br", "cf.cond_br", "cf.switch"}
_INDEX_OPERATIONS = {"affine.delinearize_index", "affine.linearize_index"}


def structure(module: ir.Operation) -> None:
    ops = walk(module)
    names = {op.name for op in ops}
    affine = [op for op in ops if op.name.startswith("affine.")]
    convert_dynamic_arithmetic(ops)  # No pass that folds has run yet.
    for op in affine:
        note_origin(op)
        check_divisors(op, *_maps_of(op))
    if names & _INDEX_OPERATIONS:
        run_on_input(module, "affine-expand-index-ops")
    if affine:
        run_on_input(module, "lower-affine")
    if names & _BRANCHES:
        run_on_input(module, "lift-cf-to-scf")
    if names & {*_BRANCHES, "scf.execute_region", "scf.index_switch"}:
        for op in reversed(walk(module, "scf.execute_region", "scf.index_switch")):
            if op.name == "scf.index_switch":
                _switch_to_conditions(op)
            elif len(op.regions[0].blocks) == 1:
                inline_body(op)


def inline_body(op: ir.Operation) -> None:
    """Replaces an operation that runs its one block once."""
    with before(op):
        replace(op, _moved(body_of(op)))


def _maps_of(op: ir.Operation) -> list[ir.Attribute]:
    attributes = [op.attributes[k].attr for k in range(len(op.attributes))]
    maps = [map for map in attributes if isinstance(map, ir.AffineMapAttr)]
    if op.name == "affine.if":  # The bindings cannot look into an integer set.
        sides = re.sub(r" [=>]= 0", "", str(op.attributes["condition"])).replace(" : ", " -> ")
        with suppress(ir.MLIRError):
            return [ir.Attribute.parse(sides.replace("affine_set", "affine_map"))]
        raise InvalidIR("affine.if needs a condition that is affine", op.location)
    return maps


def _moved(block: ir.Block) -> list[Expr]:
    """Moves a block's operations to the insertion point, and gives what it yields."""
    *ops, end = operations(block)
    for op in ops:
        ir.InsertionPoint.current.insert(op.detach_from_parent())
    return list(map(Expr, end.operands))


def _switch_to_conditions(op: ir.Operation) -> None:
    """They form a balanced tree, as regions cannot be nested very deep."""
    types = [result.type for result in op.results]

    def one_of(first: int, end: int) -> list[Expr]:
        if end - first == 1:
            return _moved(op.regions[first].blocks[0])
        middle = (first + end) // 2
        return if_else(
            chosen < middle, types, lambda: one_of(first, middle), lambda: one_of(middle, end)
        )

    with before(op):
        chosen = index(0)  # The first region is the default.
        for number, case in enumerate(op.attributes["cases"], 1):
            chosen = select(Expr(op.operands[0]) == case, index(number), chosen)
        replace(op, one_of(0, len(op.regions)))
