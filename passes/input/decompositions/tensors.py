"""Rules for the operations that reshape, gather, scatter, allocate, load or retype tensors."""

from collections.abc import Sequence

from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    Extent,
    create,
    element_of,
    emit,
    fold,
    index,
    index_type,
    product,
    unravel,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import ancestors
from linfuse.passes.support.elements import is_resource
from linfuse.passes.support.origins import check_equal

from .scalars import Rule
from .signs import without_sign


def as_declared(value: ir.Value, op: ir.Operation) -> list[ir.Value]:
    """`value` in the type of `op`'s result. Static sizes that differ fail a check, not MLIR."""
    declared = op.result.type.shape
    agreed = [a if a == b else DYNAMIC for a, b in zip(value.type.shape, declared, strict=True)]
    return [shaped.cast_shape(shaped.cast_shape(value, agreed), declared)]


def _reshape(op: ir.Operation) -> list[ir.Value]:
    source, shape = op.operands
    sizes: list[Extent] = []
    for axis, declared in enumerate(op.result.type.shape):
        size = shaped.extract(shape, [axis]).resize(index_type())
        if declared != DYNAMIC:
            check_equal(op, f"the sizes of axis {axis}", size, declared)
        sizes.append(size if declared == DYNAMIC else declared)
    if source.type.rank:
        flat = shaped.collapse(source, [source.type.rank])
    else:
        type = ir.RankedTensorType.get([1], source.type.element_type)
        flat = create("tensor.from_elements", [shaped.extract(source, [])], [type]).result
    if len(sizes) < 2:
        count = shaped.size_of(flat, 0)
        check_equal(op, "the number of elements before and after", count, product(sizes))
    if not sizes:
        return [shaped.boxed(shaped.extract(flat, [0]).value)]
    return as_declared(shaped.expand(flat, [sizes]), op)


def _position(indices: ir.Value, axes: list[int], rank: int, place: Sequence[Expr]) -> list[Extent]:
    """Where in a tensor of `rank` a gather reads, or a scatter writes, the element at `place`."""
    batch, rest = place[: indices.type.rank - 1], place[indices.type.rank - 1 :]
    if len(rest) == rank:  # The indexed axes are kept, with a size of 1.
        rest = [at for axis, at in enumerate(rest) if axis not in axes]
    others = iter(rest)
    return [
        shaped.extract(indices, [*batch, axes.index(axis)]).resize(index_type())
        if axis in axes
        else next(others)
        for axis in range(rank)
    ]


def _sizes_of_part(whole: ir.Value, indices: ir.Value, axes: list[int], rank: int) -> list[Extent]:
    """Of a gather's result or a scatter's source, which has `rank`."""
    batch, sizes = shaped.sizes_of(indices)[:-1], shaped.sizes_of(whole)
    if rank == len(batch) + len(sizes):
        return [*batch, *(1 if axis in axes else size for axis, size in enumerate(sizes))]
    return [*batch, *(size for axis, size in enumerate(sizes) if axis not in axes)]


def _gather(op: ir.Operation) -> list[ir.Value]:
    (source, indices), axes = op.operands, list(op.attributes["gather_dims"])
    sizes = _sizes_of_part(source, indices, axes, op.result.type.rank)
    output, loops = shaped.empty(sizes, source.type.element_type), tuple(range(len(sizes)))
    with GenericBuilder(sizes) as builder:
        builder.write([Operand(output, loops)])
        position = _position(indices, axes, source.type.rank, list(map(builder.index, loops)))
        gathered = builder.finish([shaped.extract(source, position)])
    return as_declared(gathered.result, op)


def _scatter(op: ir.Operation) -> list[Expr]:
    (source, target, indices), axes = op.operands, list(op.attributes["scatter_dims"])
    sizes = _sizes_of_part(target, indices, axes, source.type.rank)
    for axis, size in enumerate(sizes):
        check_equal(
            op, f"the sizes of the source's axis {axis}", shaped.size_of(source, axis), size
        )

    def write(step: Expr, carried: list[Expr]) -> list[Expr]:
        place = unravel(step, sizes)
        position = map(index, _position(indices, axes, target.type.rank, place))
        element = shaped.extract(source, place)
        return [emit("tensor.insert", target.type, element, carried[0], *position)]

    return fold(0, product(sizes), 1, [Expr(target)], write)


def _allocate(op: ir.Operation) -> list[ir.Value]:
    """A tensor is a value, so a copy of it is itself."""
    sizes, copies, _ = op.attributes["operandSegmentSizes"]
    if copies:
        return [op.operands[sizes]]
    return [create("tensor.empty", list(op.operands)[:sizes], [op.result.type]).result]


def _materialize(op: ir.Operation) -> list[ir.Value]:
    source, target = op.operands
    pairs = zip(shaped.sizes_of(source), shaped.sizes_of(target), strict=True)
    for axis, (given, wanted) in enumerate(pairs):
        check_equal(op, f"the sizes of axis {axis}", given, wanted)
    return as_declared(source, op)


def _bitcast(op: ir.Operation) -> list[ir.Value]:
    value = op.operands[0]
    type = ir.RankedTensorType.get(value.type.shape, op.result.type.element_type)
    return as_declared(
        value if type == value.type else emit("arith.bitcast", type, value).value, op
    )


def _drop_cast(op: ir.Operation) -> list[ir.Value]:
    """Producers cast between `ui8` and `i8`, which are one type by now."""
    given, wanted = ([value.type for value in values] for values in (op.operands, op.results))
    if given != wanted:
        types = " to ".join(", ".join(map(str, side)) or "nothing" for side in (given, wanted))
        raise InvalidIR(f"{op.name} can only change an integer's sign, got {types}", op.location)
    return list(op.operands)


def _load_global(op: ir.Operation) -> list[ir.Value]:
    """Stores are refused, so even a mutable global keeps its first value."""
    name, type = op.attributes["global"], op.result.type
    *_, module = ancestors(op)
    found = ir.SymbolTable(module)[name.value].attributes
    value: ir.Attribute = found["value"] if "value" in found else ir.UnitAttr.get()
    if isinstance(value, ir.IntegerAttr | ir.FloatAttr | ir.BoolAttr) and value.type == type:
        return [emit("arith.constant", type, value=value).value]
    if isinstance(value, ir.DenseElementsAttr) or is_resource(value):
        if isinstance(type, ir.RankedTensorType) and type.rank == value.type.rank:
            value = without_sign(value)
            if element_of(value.type) == element_of(type):
                return as_declared(emit("arith.constant", value.type, value=value).value, op)
    raise InvalidIR(f"{op.name}: {name} needs a value of the type {type}", op.location)


RULES: dict[str, Rule] = {
    "bufferization.alloc_tensor": _allocate,
    "bufferization.dealloc_tensor": lambda op: [],
    "bufferization.materialize_in_destination": _materialize,
    "builtin.unrealized_conversion_cast": _drop_cast,
    "ml_program.global_load": _load_global,
    "ml_program.global_load_const": _load_global,
    "tensor.bitcast": _bitcast,
    "tensor.gather": _gather,
    "tensor.reshape": _reshape,
    "tensor.scatter": _scatter,
}
