"""`expand-vectors`: cuts the user's vectors into rows of one dimension, or for a GPU into scalars.

    %v = vector.transfer_read %x[%i, %j] : vector<2x8xf32>       %a = vector.load %x[%i, %j]
    %s = vector.multi_reduction <add>, %v, %t [0]           ->   %b = vector.load %x[%i + 1, %j]
                                                                 %s = %t + %a + %b

A vector that is too large for registers lies in a buffer. `lower-to-llvm` hands the rows to
upstream, whose own lowering of higher ranks does not serve: it reads an array of `i1` as bits, and
the later passes need scalars for a GPU, for 16-bit floats and for functions such as `math.exp`.
"""

from collections.abc import Callable, Sequence

from mlir import ir

from linfuse.dialect.builder import constant, element_of, select
from linfuse.passes.analysis.transfers import READS, WRITES
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import before, body_of, operations, walk
from linfuse.passes.support.masks import unmask
from linfuse.passes.support.origins import written_name
from linfuse.passes.targets.machine import machine_of

from .vectors.arithmetic import elementwise, mask_below
from .vectors.control_flow import Carried, is_vector
from .vectors.memory import move
from .vectors.pieces import (
    MAX_WORK,
    Elements,
    Formula,
    Pieces,
    TooMuchCode,
)
from .vectors.reductions import REDUCTIONS
from .vectors.shuffles import SHUFFLES, constant_elements


@register
def expand_vectors(module: ir.Operation) -> None:
    if not any(op.name.startswith("vector.") for op in walk(module)):
        return
    for region in walk(module, "vector.mask"):
        unmask(region)
    ops = [op for op in walk(module)[1:] if op.parent.name != "vector.mask" and _has_vectors(op)]
    pieces = Pieces(machine_of(module).vector_bits is not None)
    carried = Carried(pieces)
    for op in ops:
        try:
            with before(op):
                if op.name.startswith("scf."):
                    carried.rebuild(op)
                    continue
                for result, elements in zip(op.results, _expanded(pieces, op), strict=True):
                    pieces[result] = elements
        except TooMuchCode:
            raise _too_large(op) from None
    for op in reversed(ops):
        op.erase()
    for argument in reversed(carried.replaced):
        argument.owner.erase_argument(argument.arg_number)
    clean_up(module)


def _too_large(op: ir.Operation) -> InvalidIR:
    types = [value.type for value in (*op.results, *op.operands) if is_vector(value)]
    rule = f"the vectors of a block can take {MAX_WORK:,} instructions; make the tiles smaller"
    return InvalidIR(f"{written_name(op)} on {types[0]} is too much code: {rule}", op.location)


def _has_vectors(op: ir.Operation) -> bool:
    """Or poison, which pads them after a schedule that ran on buffers."""
    return op.name == "ub.poison" or any(map(is_vector, (*op.operands, *op.results)))


def _expanded(pieces: Pieces, op: ir.Operation) -> Sequence[Elements | Formula]:
    """The elements of each result."""
    if op.name in SHUFFLES:
        found = SHUFFLES[op.name](pieces, op, *(pieces[value] for value in op.operands))
        return found if isinstance(found, list) else [found]
    if op.name in _RULES:
        return _RULES[op.name](pieces, op)
    if op.name.startswith(("arith.", "math.", "vector.fma")):
        return elementwise(pieces, op)
    raise InvalidIR(f"{op.name} is not supported on vectors", op.location)


def _masked(pieces: Pieces, op: ir.Operation) -> Sequence[Elements | Formula]:
    """A reduction inside looks for the mask itself. There may be none."""
    *inside, end = operations(body_of(op))
    if inside:
        return _expanded(pieces, inside[0])
    found = [pieces[value] for value in end.operands]
    if len(op.operands) > 1:
        mask, otherwise = (pieces[value] for value in op.operands)
        return [pieces.map(select, mask, found[0], otherwise)]
    return found


_RULES: dict[str, Callable[[Pieces, ir.Operation], Sequence[Elements | Formula]]] = {
    **dict.fromkeys((*READS, *WRITES), move),
    **REDUCTIONS,
    "arith.constant": lambda pieces, op: [constant_elements(pieces, op)],
    "ub.poison": lambda pieces, op: [pieces.scalar(constant(1, element_of(op.result.type)))],
    "vector.constant_mask": mask_below,
    "vector.create_mask": mask_below,
    "vector.mask": _masked,
}
