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
from .generic import Generic, generics

_DESTINATION = "linfuse.destination"
"""Within `bufferize`: the number of the argument that an allocation stands for, or a copy fills."""

_OWN_INPUT = "linfuse.own_input"
"""Within `bufferize`, on a generic: the input for which its body reads the output."""

_SLICE_ATTRIBUTES = ("static_offsets", "static_sizes", "static_strides")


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
    for generic in generics(entry):
        _read_through_output(generic)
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


def _read_through_output(generic: Generic) -> None:
    """Upstream lets a generic write what it reads only if that is one value with the identity map.
    Otherwise it copies the input first, unless the body reads the output in its place."""
    if len(generic.op.results) != 1 or not generic.is_elementwise:
        return
    [output] = generic.outputs
    for position, (value, loops) in enumerate(generic.inputs):
        if loops == output.loops and _is_same_slice(value, output.value):
            generic.op.operands[position] = output.value
            if loops != tuple(range(generic.rank)) and _OWN_INPUT not in generic.op.attributes:
                generic.arguments[position].replace_all_uses_with(generic.output_elements[0])
                generic.op.attributes[_OWN_INPUT] = attribute(position)


def _is_same_slice(first: ir.Value, second: ir.Value) -> bool:
    """CSE keeps two apart if just one has `linfuse.in_bounds`."""
    a, b = (defining_op(value, "tensor.extract_slice") for value in (first, second))
    if a is None or b is None:
        return bool(first == second)
    same = (a.attributes[key] == b.attributes[key] for key in _SLICE_ATTRIBUTES)
    return first.type == second.type and list(a.operands) == list(b.operands) and all(same)


def _read_through_input(generic: Generic) -> None:
    if _OWN_INPUT in generic.op.attributes:
        position = generic.op.attributes[_OWN_INPUT].value
        del generic.op.attributes[_OWN_INPUT]
        generic.op.operands[position] = generic.outputs[0].value
        generic.output_elements[0].replace_all_uses_with(generic.arguments[position])


def write_arguments(entry: ir.Operation) -> None:
    """After bufferizing: ends the entry with the copies into arguments that are still needed."""
    written, end = written_arguments(entry), terminator(body_of(entry))
    for generic in generics(entry) if written else ():
        _read_through_input(generic)
    for op in walk(entry, "memref.alloc") if written else ():
        if _DESTINATION not in op.attributes:
            continue
        number = op.attributes[_DESTINATION]
        argument = body_of(entry).arguments[number.value]
        del op.attributes[_DESTINATION]
        [copy] = [user for user in users(op.result) if user.name == "memref.copy"]
        source = copy.operands[0]
        whole = _whole(source, {})
        # As in a swap, another of these copies may overwrite the source.
        if whole != argument and any(may_alias(source, other) for other in written):
            source = op.result
        else:
            copy.erase()
        if whole != argument:
            with before(end):
                create("memref.copy", [source, argument], **{_DESTINATION: number})


def _whole(memref: ir.Value, known: dict[ir.Value, ir.Value]) -> ir.Value:
    """The first name of the same elements: before reshapes, and control flow that hands them on."""
    passed = []
    while memref not in known and (earlier := _handed_on(memref, known)) is not None:
        passed.append(memref)
        memref = earlier
    whole = known.get(memref, memref)
    known.update(dict.fromkeys([memref, *passed], whole))
    return whole


def _handed_on(memref: ir.Value, known: dict[ir.Value, ir.Value]) -> ir.Value | None:
    if (op := defining_op(memref, *RESHAPES, "scf.for", "scf.if", "scf.while")) is None:
        return None
    if op.name in RESHAPES:
        return op.operands[0]
    blocks, k = [region.blocks[0] for region in op.regions], list(op.results).index(memref)

    def yielded(block: ir.Block, position: int) -> ir.Value:
        return _whole(terminator(block).operands[position], known)

    if op.name == "scf.if":
        return first if (first := yielded(blocks[0], k)) == yielded(blocks[1], k) else None
    if op.name == "scf.for":
        return op.operands[3 + k] if yielded(blocks[0], k) == blocks[0].arguments[1 + k] else None
    for position, argument in enumerate(blocks[0].arguments):
        if yielded(blocks[0], 1 + k) == argument:
            stays = yielded(blocks[1], position) == blocks[1].arguments[k]
            return op.operands[position] if stays else None
    return None


def first_update(entry: ir.Operation) -> ir.Operation:
    """Where the returned values are last intact: at the first of those copies, or at the end."""
    copies = (op for op in walk(entry, "memref.copy") if _DESTINATION in op.attributes)
    return next(copies, terminator(body_of(entry)))
