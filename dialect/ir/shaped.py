"""Builders for tensor and memref values: their sizes, new ones, and reshapes."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from mlir import ir
from numpy.typing import NDArray

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    Extent,
    create,
    defining_op,
    emit,
    index,
    index_type,
    product,
    static_value,
)
from linfuse.dialect.support.op_classes import without_op_classes

from .attributes import IN_BOUNDS

MAX_RANK = 64
"""NumPy's limit."""

MAX_INNER_RANK = 2 * MAX_RANK
"""Of a tensor between two operations: `tile` first gives each axis a second one."""


def dialect_of(value: ir.Value) -> str:
    return "memref" if isinstance(value.type, ir.MemRefType) else "tensor"


@without_op_classes
def argument_attribute(value: ir.Value, name: str) -> ir.Attribute | None:
    """An attribute of a function's argument; None if it has none, or `value` is no argument."""
    if not isinstance(value.owner, ir.Block) or "arg_attrs" not in value.owner.owner.attributes:
        return None
    attributes = value.owner.owner.attributes["arg_attrs"][ir.BlockArgument(value).arg_number]
    return attributes[name] if name in attributes else None


def static_part(extents: Sequence[object]) -> list[int]:
    return [extent if isinstance(extent, int) else DYNAMIC for extent in extents]


def dynamic_part(extents: Sequence[Extent]) -> list[Expr]:
    return [extent for extent in extents if isinstance(extent, Expr)]


def groups_of(reshape: ir.Operation) -> list[list[int]]:
    """For each collapsed axis of a reshape, the expanded axes that make it up."""
    return [[axis.value for axis in group] for group in reshape.attributes["reassociation"]]


def _nth_dynamic(op: ir.Operation, first_operand: int, axis: int) -> Extent:
    value = op.operands[first_operand + list(op.result.type.shape)[:axis].count(DYNAMIC)]
    known = static_value(value)
    return Expr(value) if known is None or known < 0 else known


def _shaped_like(value: ir.Value) -> ir.Value | None:
    """The operand from which a result has its shape."""
    if (op := defining_op(value)) is None:
        return None
    name = op.name.split(".")[1]
    if name in ("cast", "unrealized_conversion_cast"):
        is_ranked = isinstance(op.operands[0].type, ir.RankedTensorType | ir.MemRefType)
        return op.operands[0] if is_ranked else None
    if name == "generic":
        return op.operands[len(op.operands) - len(op.results) + list(op.results).index(value)]
    return op.operands[1] if name == "insert_slice" else None


def size_of(value: ir.Value, axis: int) -> Extent:
    """The size of an axis, traced to where it was given, so that asking keeps nothing alive."""
    while (static := value.type.shape[axis]) == DYNAMIC and (origin := _shaped_like(value)):
        value = origin
    if static != DYNAMIC:
        return int(static)
    op = defining_op(value)
    name = op and op.name.split(".")[1]
    if op and name in ("empty", "alloc", "alloca"):
        return _nth_dynamic(op, 0, axis)
    if op and name == "collapse_shape":
        return product([size_of(op.operands[0], part) for part in groups_of(op)[axis]])
    if op and name == "expand_shape" and op.attributes["static_output_shape"][axis] == DYNAMIC:
        return Expr(
            op.operands[1 + list(op.attributes["static_output_shape"])[:axis].count(DYNAMIC)]
        )
    if op and name in ("subview", "reinterpret_cast", "extract_slice"):
        if len(op.attributes["static_sizes"]) == value.type.rank:
            return _nth_dynamic(op, 1 + op.attributes["operandSegmentSizes"][1], axis)
    return emit(f"{dialect_of(value)}.dim", index_type(), value, index(axis))


def sizes_of(value: ir.Value) -> list[Extent]:
    return [size_of(value, axis) for axis in range(value.type.rank)]


def empty(sizes: Sequence[Extent], element: ir.Type) -> ir.Value:
    type = ir.RankedTensorType.get(static_part(sizes), element)
    return create("tensor.empty", dynamic_part(sizes), [type]).result


def empty_like(tensor: ir.Value) -> ir.Value:
    """A new tensor with the sizes and the exact type of another."""
    return cast_shape(empty(sizes_of(tensor), tensor.type.element_type), tensor.type.shape)


def boxed(scalar: ir.Value) -> ir.Value:
    """The 0-d tensor that holds a scalar."""
    return create(
        "tensor.from_elements", [scalar], [ir.RankedTensorType.get([], scalar.type)]
    ).result


def allocate(sizes: Sequence[Extent], element: ir.Type, name: str = "memref.alloc") -> ir.Value:
    type, dynamic = ir.MemRefType.get(static_part(sizes), element), dynamic_part(sizes)
    return create(name, dynamic, [type], segments=[len(dynamic), 0], alignment=64).result


def extract(source: ir.Value, indices: Sequence[Extent]) -> Expr:
    """One element of a tensor or memref."""
    name = "memref.load" if dialect_of(source) == "memref" else "tensor.extract"
    return emit(name, source.type.element_type, source, *map(index, indices))


def view(
    name: str,
    operands: Sequence[ir.Value],
    type: ir.Type | None,
    offsets: Sequence[Extent],
    sizes: Sequence[Extent],
    strides: Sequence[Extent],
    **attributes: Any,
) -> ir.Operation:
    """An operation with offsets, sizes and strides, such as `memref.subview`."""
    parts = {"offsets": offsets, "sizes": sizes, "strides": strides}
    dynamic = [dynamic_part(part) for part in parts.values()]
    static = {
        f"static_{key}": ir.DenseI64ArrayAttr.get(static_part(part)) for key, part in parts.items()
    }
    segments = [*[1] * len(operands), *map(len, dynamic)]
    values = [*operands, *(value for part in dynamic for value in part)]
    return create(name, values, [] if type is None else [type], 0, segments, **static, **attributes)


def extract_slice(
    tensor: ir.Value,
    offsets: Sequence[Extent],
    sizes: Sequence[Extent],
    strides: Sequence[Extent] | None = None,
) -> ir.Value:
    """A block of a tensor, of the same rank, which the caller keeps in bounds."""
    type, steps = _type_like(tensor, static_part(sizes)), strides or [1] * len(sizes)
    attributes = {IN_BOUNDS: True}
    return view("tensor.extract_slice", [tensor], type, offsets, sizes, steps, **attributes).result


def slice_of(op: ir.Operation) -> list[list[Extent]]:
    """The offsets, sizes and strides of an operation that has them."""
    dynamic = iter(list(op.operands)[len(op.attributes["operandSegmentSizes"]) - 3 :])
    return [
        [Expr(next(dynamic)) if n == DYNAMIC else n for n in op.attributes[f"static_{part}"]]
        for part in ("offsets", "sizes", "strides")
    ]


def subview(memref: ir.Value, offsets: Sequence[Extent], sizes: Sequence[Extent]) -> ir.Value:
    """A block of a memref, of the same rank."""
    strides, start = memref.type.get_strides_and_offset()
    # The verifier wants a static offset wherever it can tell one, as it can for 0 times anything.
    terms = [pair for pair in zip(static_part(offsets), strides, strict=True) if 0 not in pair]
    is_static = start != DYNAMIC and not any(DYNAMIC in pair for pair in terms)
    start = start + sum(at * stride for at, stride in terms) if is_static else DYNAMIC
    layout = ir.StridedLayoutAttr.get(start, strides)
    type = ir.MemRefType.get(static_part(sizes), memref.type.element_type, layout)
    return view("memref.subview", [memref], type, offsets, sizes, [1] * len(sizes)).result


def is_contiguous(type: ir.Type) -> bool:
    return bool(type == ir.MemRefType.get(type.shape, type.element_type))


def forall(
    steps: Extent | list[Extent], outputs: Sequence[ir.Value], **attributes: Any
) -> ir.Operation:
    """An `scf.forall` from 0 to `steps`, or to each of them, whose block is still empty."""
    stops = steps if isinstance(steps, list) else [steps]
    dynamic, types, rank = dynamic_part(stops), [output.type for output in outputs], len(stops)
    bounds = {"LowerBound": [0] * rank, "UpperBound": static_part(stops), "Step": [1] * rank}
    static = {f"static{name}": ir.DenseI64ArrayAttr.get(bound) for name, bound in bounds.items()}
    segments = [0, len(dynamic), 0, len(outputs)]
    loop = create("scf.forall", [*dynamic, *outputs], types, 1, segments, **static, **attributes)
    loop.regions[0].blocks.append(*[index_type()] * rank, *types)
    return loop


def end_forall(*slices: tuple[ir.Value, ir.Value, Sequence[Extent], Sequence[Extent]]) -> None:
    """Ends a step, which writes each part into an output, at offsets and with sizes."""
    with ir.InsertionPoint(create("scf.forall.in_parallel", regions=1).regions[0].blocks.append()):
        for part, whole, offsets, sizes in slices:
            view(
                "tensor.parallel_insert_slice",
                [part, whole],
                None,
                offsets,
                sizes,
                [1] * len(sizes),
            )


def layout_of(memref: ir.Value) -> tuple[ir.Value, Extent, list[Expr], list[Extent]]:
    """The base buffer, the offset, the sizes and the strides."""
    type = memref.type
    results = [ir.MemRefType.get([], type.element_type), *[index_type()] * (1 + 2 * type.rank)]
    base, offset, *rest = create("memref.extract_strided_metadata", [memref], results).results
    declared = zip(rest[type.rank :], type.get_strides_and_offset()[0], strict=True)
    strides = [Expr(value) if static == DYNAMIC else static for value, static in declared]
    return base, Expr(offset), list(map(Expr, rest[: type.rank])), strides


def reinterpret(
    buffer: ir.Value,
    type: ir.Type,
    sizes: Sequence[Extent],
    strides: Sequence[Extent] | None = None,
    offset: Extent = 0,
) -> ir.Value:
    """A buffer as a memref of `type`, by default a contiguous one at its start."""

    def as_declared(extents: Sequence[Extent], declared: Sequence[int]) -> list[Extent]:
        pairs = zip(extents, declared, strict=True)
        return [index(extent) if static == DYNAMIC else static for extent, static in pairs]

    static_strides, static_offset = type.get_strides_and_offset()
    return view(
        "memref.reinterpret_cast",
        [buffer],
        type,
        as_declared([offset], [static_offset]),
        as_declared(sizes, type.shape),
        as_declared(contiguous_strides(sizes) if strides is None else strides, static_strides),
    ).result


def strided(
    buffer: ir.Value, sizes: Sequence[Extent], strides: Sequence[Extent], offset: Extent = 0
) -> ir.Value:
    """A buffer as a memref with these sizes and strides."""
    layout = ir.StridedLayoutAttr.get(DYNAMIC, static_part(strides))
    type = ir.MemRefType.get(static_part(sizes), buffer.type.element_type, layout)
    return reinterpret(buffer, type, sizes, strides, offset)


def contiguous_strides(sizes: Sequence[Extent]) -> list[Extent]:
    return [product(sizes[axis + 1 :]) for axis in range(len(sizes))]


def _type_like(value: ir.Value, shape: Sequence[int]) -> ir.Type:
    kind = ir.MemRefType if dialect_of(value) == "memref" else ir.RankedTensorType
    return kind.get(list(shape), value.type.element_type)


def cast_shape(value: ir.Value, shape: Sequence[int]) -> ir.Value:
    """The same value, with more or fewer of its sizes static."""
    if list(value.type.shape) == list(shape):
        return value
    return create(f"{dialect_of(value)}.cast", [value], [_type_like(value, shape)]).result


def _grouped(shape: Sequence[int], lengths: Sequence[int]) -> tuple[list[list[int]], list[Any]]:
    """The reassociation for runs of `lengths` axes, and the collapsed shape."""
    ends = accumulate(lengths)
    groups = [list(range(end - length, end)) for end, length in zip(ends, lengths, strict=True)]
    parts = [[shape[axis] for axis in group] for group in groups]
    return groups, [DYNAMIC if DYNAMIC in part else product(part) for part in parts]


def collapse(value: ir.Value, lengths: Sequence[int]) -> ir.Value:
    """Merges runs of `lengths` axes of a tensor or a contiguous memref."""
    if len(lengths) == value.type.rank:
        return value
    groups, shape = _grouped(value.type.shape, lengths)
    name = f"{dialect_of(value)}.collapse_shape"
    return create(name, [value], [_type_like(value, shape)], reassociation=groups).result


def expand(value: ir.Value, parts: Sequence[Sequence[Extent]], **attributes: Any) -> ir.Value:
    """Splits each axis of a tensor into axes of the sizes in its entry of `parts`."""
    sizes = [size for part in parts for size in part]
    if len(sizes) == len(parts):
        return value
    shape = static_part(sizes)
    groups, collapsed = _grouped(shape, [len(part) for part in parts])
    # Two static sizes that differ make an invalid cast, though a check may keep it from running.
    agreed = [a if a == b else DYNAMIC for a, b in zip(value.type.shape, collapsed, strict=True)]
    return create(
        "tensor.expand_shape",
        [cast_shape(cast_shape(value, agreed), collapsed), *dynamic_part(sizes)],
        [_type_like(value, shape)],
        reassociation=groups,
        static_output_shape=ir.DenseI64ArrayAttr.get(shape),
        **attributes,
    ).result


def counts_from_zero(array: NDArray[Any]) -> bool:
    """Whether it is `np.arange`, along one of its axes."""
    is_line = array.dtype.kind in "iu" and array.size > 1 and array.size in array.shape
    if not is_line or array.flat[0] != 0 or array.flat[-1] != array.size - 1:
        return False
    line = array.reshape(-1)  # Rising integers with these ends leave none out.
    return bool((line[:-1] < line[1:]).all())
