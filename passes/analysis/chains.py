"""Cuts long chains of updates in place, such as a wide `concat`, for One-Shot Bufferize.

Its time is cubic in the number of tensors that share a buffer. A copy starts a new buffer, and is
dropped again once the buffers are known:

    %b = insert_slice %x into %a             %b = insert_slice %x into %a
    %c = insert_slice %y into %b      ->     %copy = bufferization.alloc_tensor copy(%b)
                                             %c = insert_slice %y into %copy
"""

from collections import Counter
from itertools import takewhile

from mlir import ir

from linfuse.dialect.builder import create, defining_op
from linfuse.dialect.ir import shaped
from linfuse.passes.rewriting import ancestors, before, operations, replace, terminator, users, walk

from .generic import through_casts

MAX_LINKS = 16
"""The analysis of so many updates takes about as long as tracing them."""

RESHAPES = ("memref.cast", "memref.collapse_shape", "memref.expand_shape")

_VIEWS = ("tensor.cast", "tensor.collapse_shape", "tensor.expand_shape")
_INSERTIONS = ("tensor.insert", "tensor.insert_slice")
_ON_LAST_OPERANDS = ("linalg.generic", "scf.for", "scf.forall")


def copy_of(tensor: ir.Value) -> ir.Value:
    return create("bufferization.alloc_tensor", [tensor], [tensor.type], segments=[0, 1, 0]).result


def first_reused(op: ir.Operation) -> int | None:
    """The position of the first of the operands whose buffers the results may take, in order."""
    if op.name in (*_VIEWS, "tensor.extract_slice"):
        return 0
    if op.name in _INSERTIONS:
        return 1
    return len(op.operands) - len(op.results) if op.name in _ON_LAST_OPERANDS else None


def spread_empty_tensors(function: ir.Operation) -> None:
    """Gives every MAX_LINKS kernels a `tensor.empty` of their own. After CSE, all of one shape
    start from the same, which upstream analyses as one long chain."""
    uses: Counter[tuple[ir.Value, ir.Block]] = Counter()
    latest: dict[tuple[ir.Value, ir.Block], ir.Value] = {}
    for op in walk(function, *_INSERTIONS, *_ON_LAST_OPERANDS):
        for position, value in enumerate(op.operands):
            if defining_op(through_casts(value), "tensor.empty") and op.parent.name != "scf.forall":
                key = value, op.block
                if uses[key] and uses[key] % MAX_LINKS == 0:
                    with before(op):
                        latest[key] = shaped.empty_like(value)
                uses[key] += 1
                op.operands[position] = latest.get(key, value)


def share_destinations(function: ir.Operation) -> None:
    """Lets all branches of an `scf.if` compute a result in one `tensor.empty` that nothing else
    uses. With a buffer in each branch, or one that another kernel needs, it would be copied."""
    seen: set[ir.Value] = set()
    for result in (result for op in walk(function, "scf.if") for result in op.results):
        writers = _first_writers(result, result.owner.operation.block)
        starts = {kernel.operands[position] for kernel, position in writers}
        if len(starts) == 1 and defining_op(start := starts.pop(), "tensor.empty"):
            # One that is made inside the branches has sizes that are not known before them.
            is_inside = result.owner.operation in ancestors(start.owner.operation)
            if start not in seen and not is_inside:
                with before(result.owner.operation):
                    seen.add(own := shaped.empty_like(start))
                for kernel, position in writers:
                    kernel.operands[position] = own


def _first_writers(value: ir.Value, block: ir.Block) -> list[tuple[ir.Operation, int]]:
    """In each branch, the first generic that writes a value's buffer, and that operand's number.
    Empty if a branch has none."""
    found: list[tuple[ir.Operation, int]] = []
    while (op := defining_op(value, "linalg.generic", "scf.if")) and op.block == block:
        number = list(op.results).index(value)
        if op.name == "scf.if":
            ends = [terminator(region.blocks[0]) for region in op.regions]
            branches = [_first_writers(end.operands[number], end.block) for end in ends]
            return [writer for own in branches for writer in own] if all(branches) else []
        position = len(op.operands) - len(op.results) + number
        found, value = [(op, position)], op.operands[position]
    return found


def cut_chains(function: ir.Operation) -> bool:
    """Puts a copy after every MAX_LINKS updates of a buffer. Returns whether it put any."""
    links: dict[ir.Value, int | None] = {}

    def links_before(value: ir.Value, user: ir.Operation) -> int | None:
        """None if the buffer is a part of another, or outlives the block: its copy would stay."""
        if source := defining_op(value):
            is_own = source.block == user.block and source.name != "tensor.extract_slice"
        else:
            is_own = user.parent == function
        return links.get(value, 0) if is_own else None

    was_cut = False
    for op in walk(function, *_VIEWS, *_INSERTIONS, *_ON_LAST_OPERANDS):
        if op.name in _VIEWS:
            links[op.result] = links_before(op.operands[0], op)
            continue
        for position, result in enumerate(op.results, first_reused(op) or 0):
            count = links_before(op.operands[position], op)
            if count is None or not isinstance(result.type, ir.RankedTensorType):
                links[result] = None
            elif count + 1 < MAX_LINKS:
                links[result] = count + 1
            else:
                with ir.InsertionPoint.after(op), op.location:
                    copy = copy_of(result)
                result.replace_all_uses_except(copy, copy.owner.operation)
                was_cut = True
    return was_cut


def join_chains(function: ir.Operation) -> None:
    """Lets a buffer that is not used after it was copied take the place of its copy."""
    copies = walk(function, "memref.copy")
    blocks = dict.fromkeys(op.block for op in copies)
    order = {op: k for block in blocks for k, op in enumerate(operations(block))}
    for op in [op for op in copies if _is_a_move(op, order)]:
        source, target = op.operands
        with before(op):
            moved = shaped.cast_shape(source, target.type.shape)
        op.erase()
        replace(target.owner.operation, [moved])


def _is_a_move(copy: ir.Operation, order: dict[ir.Operation, int]) -> bool:
    source, target = copy.operands
    root = source
    while reshape := defining_op(root, *RESHAPES):
        root = reshape.operands[0]
    for buffer in (root, target):
        if not (allocation := defining_op(buffer, "memref.alloc")):
            return False
        if allocation.block != copy.block:
            return False

    def place(op: ir.Operation) -> int:
        return next(order[outer] for outer in ancestors(op) if outer.block == copy.block)

    if not shaped.is_contiguous(source.type) or min(map(place, users(target))) < order[copy]:
        return False
    waiting, seen = [root], {copy}
    while waiting:
        for user in set(users(waiting.pop())) - seen:
            if place(user) > order[copy]:
                return False
            seen.add(user)
            # Whatever gives a buffer, or is inside what does, may give this one.
            for op in takewhile(lambda op: op != copy.parent, ancestors(user)):
                waiting += [x for x in op.results if isinstance(x.type, ir.MemRefType)]
    return True
