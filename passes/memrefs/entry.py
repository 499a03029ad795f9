"""Checks an entry that works on memrefs, and takes it through the steps of lifting."""

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, attribute, constant, create
from linfuse.dialect.ir.attributes import LAYOUT, UPDATES
from linfuse.dialect.ir.shaped import groups_of, is_contiguous
from linfuse.passes.errors import InvalidIR
from linfuse.passes.input.decompositions.control_flow import structure
from linfuse.passes.input.inlining import checked_entry, inline_calls
from linfuse.passes.input.module_limits import cannot_inline
from linfuse.passes.registry import upstream
from linfuse.passes.rewriting import (
    ancestors,
    before,
    body_of,
    replace,
    retype,
    terminator,
    value_attributes,
    walk,
)
from linfuse.passes.support.origins import note_origin, written_name

from .aliases import check_aliases, forward_unchanged
from .buffers import buffer_of, destinations, is_memref
from .finding import makes_memrefs
from .globals import inline_globals
from .lifting import LIFTED, Lifter, has_memrefs, tensor_type
from .parallel_loops import find_parallel_loops
from .plain_forms import FORMS, use_plain_forms
from .swaps import unroll_swaps


def lift(module: ir.Operation) -> None:
    entry = checked_entry(module)
    for op in walk(module):
        if has_memrefs(op) or op.name.startswith("linalg."):
            note_origin(op)
    structure(module)  # Upstream inlines `affine.for` only in some places.
    inline_calls(module, entry)
    inline_globals(module)
    if not makes_memrefs(entry):  # They were in what is not used.
        return
    for op in walk(entry):
        _check_types(op)
    for op in walk(entry, "memref.dealloc", "bufferization.dealloc"):
        with before(op):  # Its results only say who is to free a buffer.
            replace(op, [constant(True, result.type) for result in op.results])
    upstream(module, "func.func(lower-vector-mask)", "linalg-generalize-named-ops", "cse")
    for op in walk(entry):
        _check_operation(op)
    use_plain_forms(entry)
    unroll_swaps(entry)
    forward_unchanged(entry)
    check_aliases(entry)
    find_parallel_loops(entry)
    _lift_entry(entry)


def _check_types(op: ir.Operation) -> None:
    arguments = [a for region in op.regions for block in region for a in block.arguments]
    for value in filter(is_memref, (*op.results, *arguments)):
        if problem := _problem_with(value.type):
            raise InvalidIR(
                f"{written_name(op)} has the type {value.type}, which is not supported: {problem}",
                op.location,
            )


def _problem_with(type: ir.Type) -> str | None:
    if not isinstance(type, ir.MemRefType):
        return "a memref must have a rank"
    if type.memory_space is not None:
        return "a memref must be in the default memory space"
    if not isinstance(type.element_type, ir.IntegerType | ir.IndexType | ir.FloatType):
        return "elements must be integers or floats"
    try:
        type.get_strides_and_offset()
    except RuntimeError:
        return "a layout must be one of strides"
    return None


def _check_operation(op: ir.Operation) -> None:
    if any(len(region.blocks) > 1 for region in op.regions):
        jump = terminator(body_of(op))
        raise InvalidIR(
            f"{jump.name} is not supported; write scf.for, scf.if or scf.while", jump.location
        )
    if not has_memrefs(op):
        return
    if op.name == "func.call":
        raise cannot_inline(op)
    if op.name not in (*LIFTED, *FORMS):
        raise InvalidIR(f"{written_name(op)} is not supported on memrefs", op.location)
    if op.name.startswith("linalg.") and any(
        x.name == "linalg.generic" for x in ancestors(op.parent)
    ):
        raise InvalidIR(f"{written_name(op)} is not supported in the body of another", op.location)


def _lift_entry(entry: ir.Operation) -> None:
    lifter, block, end = Lifter(), body_of(entry), terminator(body_of(entry))
    arguments = list(block.arguments)
    of_arguments = value_attributes(entry, "arg_attrs", len(arguments))
    of_results = value_attributes(entry, "res_attrs", len(end.operands))
    written = {buffer_of(memref) for op in walk(entry) for memref in destinations(op)}
    # With loose strides, each use of a collapsed view would copy. The call now does, once at most.
    collapsed = {buffer_of(op.result) for op in walk(entry, "memref.collapse_shape") if _merges(op)}
    with ir.InsertionPoint.at_block_begin(block), entry.location:
        for old, own in zip(arguments, of_arguments, strict=True):  # New ones, in the same order.
            new = block.add_argument(tensor_type(old) if is_memref(old) else old.type, old.location)
            if not is_memref(old):
                old.replace_all_uses_with(new)
                block.erase_argument(ir.BlockArgument(old).arg_number)
                continue
            lifter.define(old, new)
            if old not in collapsed and (layout := _layout(old.type)):
                own[LAYOUT] = layout
    lifter.lift(block)
    updates = {k: argument for k, argument in enumerate(arguments) if argument in written}
    with before(end):
        values = [lifter.read(x) if is_memref(x) else x for x in (*end.operands, *updates.values())]
        create("func.return", values)
    end.erase()
    lifter.finish(entry)
    retype(entry, [value.type for value in terminator(block).operands])
    entry.attributes["arg_attrs"] = attribute(of_arguments)
    entry.attributes["res_attrs"] = attribute([*of_results, *({UPDATES: k} for k in updates)])


def _merges(collapse: ir.Operation) -> bool:
    shape = collapse.operands[0].type.shape
    return any(sum(shape[axis] != 1 for axis in group) > 1 for group in groups_of(collapse))


def _layout(type: ir.Type) -> ir.Attribute | None:
    """The arrays that a memref's strides stand for. The code does not rely on their numbers."""
    if is_contiguous(type):
        return None
    strides, offset = type.get_strides_and_offset()
    unit = max((axis for axis, stride in enumerate(strides) if stride == 1), default=None)
    loose = [1 if axis == unit else DYNAMIC for axis in range(type.rank)]
    return ir.StridedLayoutAttr.get(DYNAMIC if offset else 0, loose)
