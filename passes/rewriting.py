"""Small tools for reading and changing IR, which the bindings lack."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, repeat
from typing import Any, TypeAlias

from mlir import ir

from linfuse.dialect.builder import Expr, attribute
from linfuse.dialect.ir.attributes import CHECK, PORTABLE
from linfuse.dialect.support.with_blocks import contextmanager

from .errors import InvalidIR

Mapping: TypeAlias = dict[ir.Value, ir.Value]

LONG_BLOCK = 2000
"""Operations. The entry of a program with some dozen kernels has fewer."""


def walk(root: ir.Operation, *names: str) -> list[ir.Operation]:
    """A list of `root` and the operations in it, outer ones first. With `names`, only those.

    It does not enter a module's portable forms.
    """
    # The callback notes its argument as a key, and runs no Python code. In that, Ctrl-C would
    # become a RuntimeError, and a daemon thread that is ended would abort the process.
    found = defaultdict[ir.Operation, ir.WalkResult](repeat(ir.WalkResult.ADVANCE).__next__)
    parts = [root.operation]
    if parts[0].name == "builtin.module" and PORTABLE in root.attributes:
        found[parts[0]] = ir.WalkResult.ADVANCE
        parts = [op for op in operations(body_of(root)) if PORTABLE not in op.attributes]
    for part in parts:
        part.walk(found.__getitem__, ir.WalkOrder.PRE_ORDER)
    return [op for op in found if op.name in names] if names else list(found)


def body_of(op: ir.Operation) -> ir.Block:
    return op.regions[0].blocks[0]


def operations(block: ir.Block) -> list[ir.Operation]:
    return [op.operation for op in block]


def following(op: ir.Operation) -> Iterator[ir.Operation]:
    """What comes after `op` in its block, without a look at the whole block."""
    while (after := ir.InsertionPoint.after(op).ref_operation) is not None:
        yield (op := after.operation)


def terminator(block: ir.Block) -> ir.Operation:
    return block.operations[len(block.operations) - 1].operation


def users(value: ir.Value) -> list[ir.Operation]:
    """The operations that use `value`, once for each use."""
    return [use.owner.operation for use in value.uses]


def has_one_use(value: ir.Value) -> bool:
    return len(list(islice(value.uses, 2))) == 1


def ancestors(op: ir.Operation) -> Iterator[ir.Operation]:
    while op is not None:
        yield op
        op = op.parent


def symbol_name(op: ir.Operation) -> str:
    return str(op.attributes["sym_name"].value)


def functions(module: ir.Operation) -> list[ir.Operation]:
    """The functions that have a body."""
    return [
        op
        for op in operations(body_of(module))
        if op.name == "func.func" and len(op.regions[0].blocks)
    ]


def is_public(function: ir.Operation) -> bool:
    attributes = function.attributes
    return "sym_visibility" not in attributes or attributes["sym_visibility"].value == "public"


def entry_of(module: ir.Operation) -> ir.Operation:
    defined = functions(module)
    found = [f for f in defined if symbol_name(f) == "main"] or list(filter(is_public, defined))
    if len(found) != 1:
        raise InvalidIR(
            "the module needs a function named main, or exactly one "
            f"public function, but has {len(found)}",
            module.location,
        )
    return found[0]


def retype(function: ir.Operation, results: Sequence[ir.Type]) -> None:
    """Makes a function's type follow its block's arguments."""
    inputs = [argument.type for argument in body_of(function).arguments]
    function.attributes["function_type"] = attribute(ir.FunctionType.get(inputs, list(results)))


def value_attributes(function: ir.Operation, key: str, count: int) -> list[dict[str, Any]]:
    """The attributes of each of `count` arguments ("arg_attrs") or results ("res_attrs")."""
    given = function.attributes[key] if key in function.attributes else [[]] * count
    return [{named.name: named.attr for named in attributes} for attributes in given]


def attributes_of(op: ir.Operation) -> dict[str, Any]:
    attributes = op.attributes
    entries = map(attributes.__getitem__, range(len(attributes)))
    return {named.name: named.attr for named in entries}


def own_attributes_of(op: ir.Operation) -> dict[str, Any]:
    """linfuse's own attributes."""
    return {name: value for name, value in attributes_of(op).items() if name.startswith("linfuse.")}


def checks_in(root: ir.Operation) -> list[ir.Operation]:
    return list(filter(is_check, walk(root, "func.call")))


def is_check(op: ir.Operation) -> bool:
    return bool(op.name == "func.call" and op.attributes["callee"].value == CHECK)


@contextmanager
def before(op: ir.Operation) -> Iterator[None]:
    """In this `with` block, new operations go in front of `op`, and take its location."""
    with ir.InsertionPoint(op), op.location:
        yield


def replace(op: ir.Operation, values: Sequence[Expr | ir.Value] | Expr | ir.Value) -> None:
    """Puts one of `values` in the place of each result of `op`, and erases `op`."""
    values = [values] if isinstance(values, Expr | ir.Value) else values
    results, new = list(op.results), [x.value if isinstance(x, Expr) else x for x in values]
    if len(new) != len(results):
        raise ValueError(f"values must have one for each of {len(results)} results, got {len(new)}")
    if any(value in results for value in new):  # MLIR would abort on erasing what is still used.
        raise ValueError(f"values cannot be results of the {op.operation.name} that they replace")
    for result, value in zip(results, new, strict=True):
        result.replace_all_uses_with(value)
    op.erase()


def split_after(op: ir.Operation) -> ir.Block:
    """Moves what follows `op` to a new block. The old one is left without a terminator."""
    rest = op.block.create_after()
    for later in list(following(op)):
        rest.append(later)
    return rest


def cut_into_blocks(function: ir.Operation) -> None:
    """`convert-scf-to-cf` moves the rest of a block for each loop or condition in it."""
    ops = operations(body_of(function))
    for op in reversed(ops[LONG_BLOCK:-1:LONG_BLOCK]):
        rest = split_after(op)
        with ir.InsertionPoint(op.block), op.location:
            branch("cf.br", [rest])


def branch(name: str, targets: list[ir.Block], condition: ir.Value | None = None) -> None:
    """Ends a block with a jump of the `cf` or `llvm` dialect that passes no values."""
    operands, attributes = [], {}
    if condition is not None:
        operands = [condition]
        attributes = {"operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, 0, 0])}
    ir.Operation.create(name, [], operands, attributes, successors=targets)


def inputs_of(op: ir.Operation) -> list[ir.Value]:
    """The operands of `op`, and the values from outside that its regions use."""
    if not len(op.regions):
        return list(op.operands)
    inside = walk(op)
    own = {result for inner in inside for result in inner.results}
    own.update(
        a
        for inner in inside
        for region in inner.regions
        for block in region
        for a in block.arguments
    )
    return list(
        dict.fromkeys(value for inner in inside for value in inner.operands if value not in own)
    )


def clone(op: ir.Operation, mapping: Mapping) -> ir.Operation:
    """Copies `op` to the insertion point with its inputs mapped, and maps its results."""
    copy = op.clone(ir.InsertionPoint.current).operation
    for inner in walk(copy) if len(copy.regions) else [copy]:
        for position, operand in enumerate(inner.operands):
            if operand in mapping:
                inner.operands[position] = mapping[operand]
    mapping.update(zip(op.results, copy.results, strict=True))
    return copy


def clone_block(block: ir.Block, mapping: Mapping) -> list[Expr]:
    """Copies the operations whose results are not yet mapped, and gives what the block yields."""
    *ops, end = operations(block)
    for op in ops:
        if not len(op.results) or op.results[0] not in mapping:
            clone(op, mapping)
    return [Expr(mapping.get(value, value)) for value in end.operands]
