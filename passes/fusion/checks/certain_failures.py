"""Checks that fail whatever the arguments are."""

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, constant, create, index, static_value
from linfuse.dialect.ir.attributes import ERROR, MESSAGE
from linfuse.dialect.ir.checks import filled
from linfuse.dialect.ir.shaped import empty
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import upstream
from linfuse.passes.rewriting import (
    before,
    body_of,
    checks_in,
    functions,
    operations,
    replace,
    walk,
)


def settle_certain_failures(module: ir.Operation) -> None:
    """The canonicalizer would put sizes that never agree into types, and abort on those."""
    _propagate_constants(module)
    failing = [op for op in checks_in(module) if static_value(op.operands[0]) == 0]
    for op in failing:
        if op.parent.name == "func.func" and op.attributes[ERROR].value == "ValueError":
            message = filled(op.attributes[MESSAGE].value, *map(static_value, op.operands[1:]))
            raise InvalidIR(message, op.location)
    for op in reversed(failing):
        if op.parent.name in ("func.func", "scf.if", "scf.for", "scf.forall", "scf.while"):
            _drop_what_follows(op)


def _propagate_constants(module: ir.Operation) -> None:
    """Upstream takes the result of an `scf.forall` as never computed, and then a later sum over it
    as its start. It also takes a shared output to stay the constant that it starts as. So it gets
    to see unknown values in those places."""
    stand_ins = {}
    # It follows a routine's call into the portable form, which a walk of the module leaves out.
    for loop in [op for function in functions(module) for op in walk(function, "scf.forall")]:
        outputs = list(body_of(loop).arguments)[len(loop.attributes["staticStep"]) :]
        for values, place in (
            (loop.results, ir.InsertionPoint.after(loop)),
            (outputs, ir.InsertionPoint.at_block_begin(body_of(loop))),
        ):
            for value in values:
                with place:
                    stand_ins[value] = create(
                        "builtin.unrealized_conversion_cast", [], [value.type]
                    )
                value.replace_all_uses_with(stand_ins[value].result)
    upstream(module, "sccp")
    for value, stand_in in stand_ins.items():
        replace(stand_in, [value])


def _drop_what_follows(failure: ir.Operation) -> None:
    *ops, end = operations(failure.block)
    with before(failure):
        for position, value in enumerate(end.operands):
            end.operands[position] = _anything(value.type)
    for op in reversed(ops[ops.index(failure) + 1 :] + walk(end)[1:]):
        op.erase()


def _anything(type: ir.Type) -> ir.Value:
    if not isinstance(type, ir.RankedTensorType):
        return constant(0, type).value
    return empty([index(0) if size == DYNAMIC else size for size in type.shape], type.element_type)
