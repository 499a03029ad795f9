"""`bufferize`: gives each tensor a buffer, with upstream's One-Shot Bufferize.

An argument is written only if a result `linfuse.updates` it. Each other result is an allocation
of its own, in its final shape, so that the runtime can put the user's `out=` in its place:

    %a = tensor.empty (n, 3)                  %r = memref.alloc (3n)
    %b = generic outs(%a)              ->     %a = memref.reinterpret_cast %r to (n, 3)
    %r = collapse_shape %b                    generic outs(%a)
    return %r                                 return %r
"""

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, attribute, defining_op
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import WRITTEN
from linfuse.dialect.ir.checks import check_product
from linfuse.dialect.ir.generic_builder import Operand, copy_elements
from linfuse.passes.analysis.chains import (
    RESHAPES,
    copy_of,
    cut_chains,
    first_reused,
    join_chains,
    share_destinations,
    spread_empty_tensors,
)
from linfuse.passes.analysis.generic import Generic, through_casts
from linfuse.passes.analysis.transfers import transfer_of
from linfuse.passes.analysis.updates import first_update, store_updates, write_arguments
from linfuse.passes.fusion.normalize import normalize
from linfuse.passes.registry import clean_up, register, upstream
from linfuse.passes.rewriting import (
    before,
    body_of,
    entry_of,
    replace,
    terminator,
    users,
    value_attributes,
    walk,
)
from linfuse.passes.support.routines import routines_in

from .routine_buffers import make_contiguous, pass_buffers


@register
def bufferize(module: ir.Operation) -> None:
    entry = entry_of(module)
    store_updates(entry)
    _protect_arguments(entry)
    for reshape in walk(entry, "tensor.collapse_shape", "tensor.expand_shape"):
        _drop_if_empty(reshape)
    for op in walk(entry, "tensor.concat", "tensor.pad"):
        _hide_empty_operands(op)
    for generic in map(Generic, walk(entry, "linalg.generic")):
        _keep_unwritten_elements(generic)
    for loop in walk(entry, "scf.for", "scf.forall", "scf.while"):
        _separate_empty_tensors(loop)
    _copy_slices_of_slices(entry)
    for op in walk(entry, "vector.transfer_write"):
        _keep_other_lanes(op)
    spread_empty_tensors(entry)
    share_destinations(entry)
    for call in routines_in(entry):
        pass_buffers(module, call)
    was_cut = cut_chains(entry)
    upstream(
        module,
        "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops "
        "function-boundary-type-conversion=identity-layout-map}",
        "linalg-generalize-named-ops",
        "lower-affine",
    )
    write_arguments(entry)
    clean_up(module)
    for call in routines_in(entry):
        make_contiguous(module, call)
    if was_cut:
        join_chains(entry)
    _allocate_results(entry)
    clean_up(module)
    expand_copies(module)


def expand_copies(module: ir.Operation) -> None:
    """Makes each `memref.copy` a generic, which is then as fast as any other."""
    for op in walk(module, "memref.copy"):
        with before(op):
            _copy(*op.operands)
        op.erase()
    normalize(module)


def _protect_arguments(entry: ir.Operation) -> None:
    given = value_attributes(entry, "arg_attrs", len(body_of(entry).arguments))
    entry.attributes["arg_attrs"] = attribute(
        [
            attributes | {"bufferization.writable": ir.BoolAttr.get(WRITTEN in attributes)}
            for attributes in given
        ]
    )


def _drop_if_empty(reshape: ir.Operation) -> None:
    """Upstream takes 0 times a dynamic size to be static, and then rejects its own memref type."""
    if 0 in reshape.operands[0].type.shape or 0 in reshape.result.type.shape:
        with before(reshape):
            replace(reshape, [shaped.empty_like(reshape.result)])


def _hide_empty_operands(op: ir.Operation) -> None:
    """Upstream rejects its own slice of static size 0 at the end of a buffer of static size."""
    tensors = [k for k, x in enumerate(op.operands) if isinstance(x.type, ir.ShapedType)]
    if not any(0 in op.operands[k].type.shape for k in tensors):
        return
    shape, unknown = op.result.type.shape, [DYNAMIC] * op.result.type.rank
    with before(op):
        for k in tensors:
            op.operands[k] = shaped.cast_shape(op.operands[k], unknown)
        loose = op.clone(ir.InsertionPoint.current).result
        loose.set_type(ir.RankedTensorType.get(unknown, loose.type.element_type))
        replace(op, [shaped.cast_shape(loose, shape)])


def _keep_unwritten_elements(generic: Generic) -> None:
    """Upstream takes an output that the body does not read to be overwritten everywhere."""
    if generic.has_plain_outputs and not generic.reductions:
        return
    for position, so_far in enumerate(generic.output_elements, generic.input_count):
        if not users(so_far):
            initial = generic.op.operands[position]
            with before(generic.op):
                generic.op.operands[position] = copy_of(initial)


def _keep_other_lanes(write: ir.Operation) -> None:
    """Upstream overlooks a mask, a permutation and a lower rank when it decides that a vector
    overwrites all of a tensor of static shape."""
    transfer, shape = transfer_of(write), write.result.type.shape
    if transfer.mask is not None or transfer.axes != list(range(len(shape))):
        with before(write):
            write.operands[1] = shaped.cast_shape(transfer.array, [DYNAMIC] * len(shape))
            loose = write.clone(ir.InsertionPoint.current).result
            loose.set_type(write.operands[1].type)
            replace(write, [shaped.cast_shape(loose, shape)])


def _separate_empty_tensors(loop: ir.Operation) -> None:
    """Upstream gives one buffer to two tensors that a loop carries, if one `tensor.empty` starts
    both, as it does after CSE."""
    for position, value in enumerate(loop.operands):
        if defining_op(through_casts(value), "tensor.empty"):
            with before(loop):
                loop.operands[position] = shaped.empty_like(value)


def _copy_slices_of_slices(entry: ir.Operation) -> None:
    """Upstream takes `x[a] = x[a][b]` to put back what is there, and copies `x` over itself."""
    origins: dict[ir.Value, tuple[ir.Value, int]] = {}  # A whole, and how many slices deep in it.

    def origin(value: ir.Value) -> tuple[ir.Value, int]:
        return origins.get(value, (value, 0))

    for op in walk(entry):
        if op.name == "tensor.insert_slice":
            (read, deep), (written, shallow) = origin(op.operands[0]), origin(op.operands[1])
            if read == written and deep > shallow + 1:
                with before(op):
                    op.operands[0] = copy_of(op.operands[0])
        if (first := first_reused(op)) is not None:
            for position, result in enumerate(op.results, first):
                whole, depth = origin(op.operands[position])
                origins[result] = whole, depth + (op.name == "tensor.extract_slice")


def _copy(source: ir.Value, target: ir.Value) -> None:
    loops = tuple(range(source.type.rank))
    copy_elements(Operand(source, loops), Operand(target, loops))


def _allocate_results(entry: ir.Operation) -> None:
    returned, end, taken = terminator(body_of(entry)).operands, first_update(entry), set()
    for position in range(len(returned)):
        value = returned[position]
        with before(end):
            sizes = shaped.sizes_of(value)
            buffer = shaped.allocate(sizes, value.type.element_type)
        source = value
        while reshape := defining_op(source, *RESHAPES):
            source = reshape.operands[0]
        allocation = defining_op(source, "memref.alloc")
        if allocation and source not in taken and _hoist(buffer.owner.operation, allocation):
            _take_place_of(allocation, buffer, source != value or source.type != buffer.type)
        else:
            with before(end):
                _copy(value, buffer)
        taken.add(buffer)
        with before(end):
            returned[position] = shaped.cast_shape(buffer, returned[position].type.shape)


def _take_place_of(allocation: ir.Operation, buffer: ir.Value, is_reshaped: bool) -> None:
    old, buffer.owner.operation.location = allocation.result, allocation.location
    if is_reshaped:
        with before(allocation):
            sizes = shaped.sizes_of(old)
            # The buffer's own sizes are products of these, and may have wrapped around.
            check_product(sizes, MemoryError, "the result has too many elements to fit in memory")
            buffer = shaped.reinterpret(buffer, old.type, sizes)
    replace(allocation, [buffer])


def _hoist(op: ir.Operation, target: ir.Operation) -> bool:
    """Moves `op` and the arithmetic that it needs in front of `target`, if nothing forbids it."""
    waiting = [op]
    while waiting:
        sources = filter(None, map(defining_op, waiting[-1].operands))
        late = next((source for source in sources if not source.is_before_in_block(target)), None)
        if late is None:
            waiting.pop().move_before(target)
            continue
        may_trap = "div" in late.name or "rem" in late.name
        if may_trap or not late.name.startswith(("arith.", "memref.dim")):
            return False
        waiting.append(late)
    return True
