"""The results that are new values of arguments, and how they get into the arguments' buffers."""

from mlir import ir

from linfuse.dialect.builder import attribute, create, defining_op
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import UPDATES, WRITTEN
from linfuse.passes.rewriting import (
    before,
    body_of,
    retype,
    terminator,
    users,
    value_attributes,
    walk,
)

from .accesses import may_alias
from .chains import RESHAPES

_DESTINATION = "linfuse.destination"
"""Within `bufferize`: the number of the argument that an allocation stands for, or a copy fills."""


def updates_of(entry: ir.Operation) -> dict[int, ir.Value]:
    """The argument that a result updates, by the result's position."""
    attributes = value_attributes(entry, "res_attrs", len(terminator(body_of(entry)).operands))
    return {
        position: body_of(entry).arguments[own[UPDATES].value]
        for position, own in enumerate(attributes)
        if UPDATES in own
    }


def written_arguments(entry: ir.Operation) -> list[ir.Value]:
    """The arguments that an entry on buffers writes."""
    arguments = list(body_of(entry).arguments)
    attributes = value_attributes(entry, "arg_attrs", len(arguments))
    return [argument for argument, own in zip(arguments, attributes, strict=True) if WRITTEN in own]


def store_updates(entry: ir.Operation) -> None:
    """Before bufferizing: copies each update into a buffer of its own, in place of returning it.

    Upstream would fail on a copy into the argument itself wherever the old value is read later.
    """
    updates, end = updates_of(entry), terminator(body_of(entry))
    if not updates:
        return
    arguments = value_attributes(entry, "arg_attrs", len(body_of(entry).arguments))
    results = value_attributes(entry, "res_attrs", len(end.operands))
    kept = [k for k in range(len(results)) if k not in updates]
    with before(end):
        for position, argument in updates.items():
            new, number = end.operands[position], results[position][UPDATES]
            buffer = shaped.allocate(shaped.sizes_of(new), new.type.element_type)
            buffer.owner.attributes[_DESTINATION] = number
            new = shaped.cast_shape(new, buffer.type.shape)
            create("bufferization.materialize_in_destination", [new, buffer], writable=True)
            arguments[ir.BlockArgument(argument).arg_number][WRITTEN] = True
        returned = create("func.return", [end.operands[k] for k in kept]).operands
    end.erase()
    retype(entry, [value.type for value in returned])
    entry.attributes["arg_attrs"] = attribute(arguments)
    entry.attributes["res_attrs"] = attribute([results[k] for k in kept])


def write_arguments(entry: ir.Operation) -> None:
    """After bufferizing: ends the entry with the copies into arguments that are still needed."""
    written, end = written_arguments(entry), terminator(body_of(entry))
    for op in walk(entry, "memref.alloc") if written else ():
        if _DESTINATION not in op.attributes:
            continue
        number = op.attributes[_DESTINATION]
        argument = body_of(entry).arguments[number.value]
        del op.attributes[_DESTINATION]
        [copy] = [user for user in users(op.result) if user.name == "memref.copy"]
        source = whole = copy.operands[0]
        while reshape := defining_op(whole, *RESHAPES):
            whole = reshape.operands[0]
        # As in a swap, another of these copies may overwrite the source.
        if whole != argument and any(may_alias(source, other) for other in written):
            source = op.result
        else:
            copy.erase()
        if whole != argument:
            with before(end):
                create("memref.copy", [source, argument], **{_DESTINATION: number})


def first_update(entry: ir.Operation) -> ir.Operation:
    """Where the returned values are last intact: at the first of those copies, or at the end."""
    copies = (op for op in walk(entry, "memref.copy") if _DESTINATION in op.attributes)
    return next(copies, terminator(body_of(entry)))
