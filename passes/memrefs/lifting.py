"""Rewrites each operation on memrefs as one on the tensors that hold the buffers' contents."""

from collections.abc import Callable, Sequence

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    attribute,
    constant,
    create,
    index,
    select,
    static_value,
)
from linfuse.dialect.ir import shaped
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import (
    attributes_of,
    before,
    operations,
    replace,
    terminator,
    walk,
)

from .buffers import VIEWS, buffer_of, element_access, is_memref, is_variable, written_by
from .checks import check_axis, check_position, check_sizes
from .overlaps import block_map, conditions_for_any_order
from .plain_forms import as_loops
from .view_operations import window_of
from .views import CHECKED, Buffer, Window, all_of, as_declared, load

_STEPS_COMMUTE = "linfuse.steps_commute"
"""Within the pass, on a generic: a condition around it has shown that the order does not matter."""


def tensor_type(memref: ir.Value) -> ir.Type:
    return ir.RankedTensorType.get(memref.type.shape, memref.type.element_type)


class Lifter:
    def __init__(self) -> None:
        self._windows: dict[ir.Value, Window] = {}
        self._contents: dict[ir.Value, ir.Value] = {}
        """Of each buffer, at the place that has been reached: a tensor, or a variable's scalar."""
        self._leftovers: list[ir.Operation | ir.BlockArgument] = []
        """What defines a memref, which stays until all its users are gone."""

    def define(self, memref: ir.Value, contents: ir.Value) -> None:
        """A new buffer."""
        is_scalar = not isinstance(contents.type, ir.ShapedType)
        sizes = memref.type.shape if is_scalar else shaped.sizes_of(contents)
        self._windows[memref] = Window.on(Buffer(memref, as_declared(sizes, memref.type)))
        self._contents[memref] = contents
        if isinstance(memref.owner, ir.Block):
            self._leftovers.append(ir.BlockArgument(memref))

    def read(self, memref: ir.Value) -> ir.Value:
        return self._windows[memref].read(self._contents[buffer_of(memref)])

    def _write(self, memref: ir.Value, new: ir.Value) -> None:
        buffer = buffer_of(memref)
        self._contents[buffer] = self._windows[memref].write(self._contents[buffer], new)

    def _read_block(self, memref: ir.Value) -> ir.Value:
        return self._windows[memref].read_block(self._contents[buffer_of(memref)])

    def _write_block(self, memref: ir.Value, new: ir.Value) -> None:
        buffer = buffer_of(memref)
        self._contents[buffer] = self._windows[memref].write_block(self._contents[buffer], new)

    def lift(self, block: ir.Block) -> None:
        """All but the terminator."""
        for op in operations(block)[:-1]:
            with before(op):
                if op.name in _RULES and (len(op.regions) or has_memrefs(op)):
                    _RULES[op.name](self, op)
                else:
                    self._other(op)

    def finish(self, entry: ir.Operation) -> None:
        dims = walk(entry, "memref.dim")
        for op in reversed(dims):  # A size may be the result of an earlier one.
            with before(op):
                sizes, axis = self._windows[op.operands[0]].sizes, Expr(op.operands[1])
                if (number := static_value(axis.value)) is not None and 0 <= number < len(sizes):
                    size = index(sizes[number])
                else:
                    size = index(0)
                    for k, candidate in enumerate(sizes):
                        size = select(axis == k, index(candidate), size)
                op.result.replace_all_uses_with(size.value)
        for leftover in [*dims, *reversed(self._leftovers)]:
            if isinstance(leftover, ir.BlockArgument):
                leftover.owner.erase_argument(leftover.arg_number)
            else:
                leftover.erase()

    def _other(self, op: ir.Operation) -> None:
        if len(op.regions) and written_by(op):
            raise InvalidIR(f"the body of this {op.name} cannot write a memref", op.location)
        for block in (block for region in op.regions for block in region):
            self.lift(block)

    def _view(self, op: ir.Operation) -> None:
        self._windows[op.results[0]] = window_of(op, self._windows[op.operands[0]])
        self._leftovers.append(op)

    def _new_buffer(self, op: ir.Operation) -> None:
        memref, type = op.result, tensor_type(op.result)
        if op.name == "bufferization.to_buffer":
            contents = op.operands[0]
        elif op.name == "bufferization.clone":
            contents = shaped.cast_shape(self.read(op.operands[0]), type.shape)
        elif is_variable(memref):
            contents = constant(0, type.element_type).value
        else:
            dynamic = list(op.operands)[: op.attributes["operandSegmentSizes"][0]]
            contents = create("tensor.empty", dynamic, [type]).result
        self.define(memref, contents)
        self._leftovers.append(op)

    def _element(self, op: ir.Operation) -> None:
        memref, indices = element_access(op)
        buffer, position = buffer_of(memref), list(map(Expr, indices))
        check_position(op, position, self._windows[memref].sizes)
        old, place = self._contents[buffer], self._windows[memref].locate(position)
        is_scalar = not isinstance(old.type, ir.ShapedType)
        if op.name == "memref.load":
            replace(op, [old if is_scalar else load(old, place)])
            return
        new = op.operands[0]
        if not is_scalar:
            operands = [new, old, *map(index, place)]
            new = create("tensor.insert", operands, [old.type], **CHECKED).result
        self._contents[buffer] = new
        op.erase()

    def _materialize(self, op: ir.Operation) -> None:
        new, memref = op.operands
        check_sizes(op, shaped.sizes_of(new), self._windows[memref].sizes)
        self._write(memref, new)
        op.erase()

    def _softmax(self, op: ir.Operation) -> None:
        operands = list(map(self.read, op.operands))
        new = create(op.name, operands, [operands[1].type], **attributes_of(op))
        self._write(op.operands[1], new.result)
        op.erase()

    def _transfer(self, op: ir.Operation) -> None:
        is_write = op.name == "vector.transfer_write"
        operands, attributes = list(op.operands), attributes_of(op)
        memref, first = operands[is_write], is_write + 1
        window, last = self._windows[memref], first + memref.type.rank
        # A mask follows the order of the array's axes, so a transposed one is copied.
        on_block = list(window.axes) == sorted(window.axes)
        operands[is_write] = self._read_block(memref) if on_block else self.read(memref)
        if on_block:
            position = operands[first:last]
            operands[first:last] = [index(0) if k is None else position[k] for k in window.loops]
            own = [ir.AffineDimExpr.get(axis) for axis in window.axes]
            to_own = ir.AffineMap.get(len(window.loops), 0, own)
            results = [x.compose(to_own) for x in attributes["permutation_map"].value.results]
            map = ir.AffineMap.get(len(window.loops), 0, results)
            attributes["permutation_map"] = ir.AffineMapAttr.get(map)
            segments = list(attributes["operandSegmentSizes"])
            segments[first] = len(window.loops)
            attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get(segments)
        type = operands[1].type if is_write else op.result.type
        new = create(op.name, operands, [type], **attributes).result
        if is_write:
            (self._write_block if on_block else self._write)(memref, new)
        replace(op, [] if is_write else [new])

    def _generic(self, op: ir.Operation) -> None:
        if not has_memrefs(op):
            return self._other(op)
        generic, attributes = Generic(op), attributes_of(op)
        if attributes.pop(_STEPS_COMMUTE, None) is None:
            if conditions := conditions_for_any_order(generic, self._windows):
                return self._in_order_unless(all_of(conditions), generic)
        self.lift(generic.body)
        operands, maps = list(op.operands), list(generic.maps)
        for k, memref in enumerate(op.operands):
            if is_memref(memref):
                operands[k] = self._read_block(memref)
                maps[k] = block_map(maps[k], self._windows[memref])
        attributes["indexing_maps"] = [ir.AffineMapAttr.get(map) for map in maps]
        types = [output.type for output in operands[generic.input_count :]]
        new = create(op.name, operands, types, regions=1, **attributes)
        generic.body.append_to(new.regions[0])
        for memref, result in zip(op.operands[generic.input_count :], new.results, strict=True):
            self._write_block(memref, result)
        op.erase()

    def _in_order_unless(self, is_free: Expr, generic: Generic) -> None:
        choice = create("scf.if", [is_free], regions=2)
        any_order, in_order = (region.blocks.append() for region in choice.regions)
        with ir.InsertionPoint(in_order):
            as_loops(generic)
            create("scf.yield")
        with ir.InsertionPoint(any_order):
            end = create("scf.yield")
        generic.op.move_before(end)
        generic.op.attributes[_STEPS_COMMUTE] = attribute(True)
        if static_value(is_free.value) == 0:
            generic.op.erase()
        with before(choice):
            self._control_flow(choice)

    def _control_flow(self, op: ir.Operation) -> None:
        """Hands on the contents of its memrefs, and then those of the buffers that it writes."""
        buffers = written_by(op)
        blocks = [block for region in op.regions for block in region]
        carries = has_memrefs(op) or any(has_memrefs(terminator(block)) for block in blocks)
        if not buffers and not carries:
            return self._other(op)
        is_loop, at_start = op.name != "scf.if", dict(self._contents)
        kept = [result for result in op.results if not is_memref(result)]
        state = [self._contents[buffer].type for buffer in buffers]
        types = [*(x.type for x in kept), *map(tensor_type, filter(is_memref, op.results)), *state]
        operands = self._hand_on(op.operands, buffers if is_loop else [])
        new = create(op.name, operands, types, len(op.regions), **attributes_of(op))
        self._leftovers.append(op)
        for old, region in zip(op.regions, new.regions, strict=True):
            if len(old.blocks):
                old.blocks[0].append_to(region)
            else:
                _empty_block(region)
            block, self._contents = region.blocks[0], dict(at_start)
            if is_loop:
                memrefs = list(filter(is_memref, block.arguments))
                added = [*map(tensor_type, memrefs), *state]
                with ir.InsertionPoint.at_block_begin(block):
                    values = [block.add_argument(type, op.location) for type in added]
                    self._receive(memrefs, buffers, values)
            self.lift(block)
            end = terminator(block)
            with before(end):
                create(end.name, self._hand_on(end.operands, buffers))
            end.erase()
        self._contents = at_start
        for result, value in zip(kept, new.results, strict=False):
            result.replace_all_uses_with(value)
        self._receive(list(filter(is_memref, op.results)), buffers, list(new.results)[len(kept) :])

    def _hand_on(self, values: Sequence[ir.Value], buffers: list[ir.Value]) -> list[ir.Value]:
        kept = [value for value in values if not is_memref(value)]
        return [
            *kept,
            *map(self.read, filter(is_memref, values)),
            *map(self._contents.get, buffers),
        ]

    def _receive(
        self, memrefs: list[ir.Value], buffers: list[ir.Value], values: list[ir.Value]
    ) -> None:
        for memref, value in zip(memrefs, values, strict=False):
            self.define(memref, value)
        self._contents.update(zip(buffers, values[len(memrefs) :], strict=True))


def _empty_block(region: ir.Region) -> None:
    with ir.InsertionPoint(region.blocks.append()):
        create("scf.yield")


def has_memrefs(op: ir.Operation) -> bool:
    return any(map(is_memref, (*op.operands, *op.results)))


_RULES: dict[str, Callable[[Lifter, ir.Operation], None]] = {
    **dict.fromkeys(VIEWS, Lifter._view),
    **dict.fromkeys(("scf.for", "scf.if", "scf.while"), Lifter._control_flow),
    "bufferization.clone": Lifter._new_buffer,
    "bufferization.materialize_in_destination": Lifter._materialize,
    "bufferization.to_buffer": Lifter._new_buffer,
    "bufferization.to_tensor": lambda lifter, op: replace(op, [lifter.read(op.operands[0])]),
    "linalg.generic": Lifter._generic,
    "linalg.softmax": Lifter._softmax,
    "memref.alloc": Lifter._new_buffer,
    "memref.alloca": Lifter._new_buffer,
    "memref.dim": lambda _, op: check_axis(op, Expr(op.operands[1]), op.operands[0].type.rank),
    "memref.load": Lifter._element,
    "memref.rank": lambda _, op: replace(op, [index(op.operands[0].type.rank)]),
    "memref.store": Lifter._element,
    "vector.transfer_read": Lifter._transfer,
    "vector.transfer_write": Lifter._transfer,
}

LIFTED = (*_RULES, "func.return", "scf.condition", "scf.yield")
"""The operations that may have memrefs when `Lifter` starts."""
