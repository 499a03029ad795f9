"""The window that each of the operations that make a view gives."""

from collections.abc import Callable

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, Expr, Extent, index, index_type, product, ravel
from linfuse.dialect.ir import shaped
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import users
from linfuse.passes.support.origins import check_equal

from .checks import check_reach, check_shape, check_sizes, check_subview
from .views import Extents, Reshaped, Strided, Window, as_declared, known

_ELEMENTS = "the number of elements before and after"


def _declared_by(op: ir.Operation, sizes: Extents) -> list[Extent]:
    """The sizes as the result's type has them, after a check that its static ones are right."""
    declared = as_declared(sizes, op.result.type)
    check_sizes(op, sizes, declared)
    return declared


def _subview(op: ir.Operation, source: Window) -> Window:
    offsets, sizes, strides = shaped.slice_of(op)
    strides = list(map(known, strides))
    check_subview(op, source.sizes, offsets, sizes, strides)
    shape, kept = list(op.result.type.shape), list[int]()
    for axis, size in enumerate(shaped.static_part(sizes)):  # Axes of size 1 are all alike.
        if shape[len(kept) : len(kept) + 1] == [size]:
            kept.append(axis)
    return source.sliced(offsets, sizes, strides).with_axes(kept)


def _cast(op: ir.Operation, source: Window) -> Window:
    return source.resized(_declared_by(op, source.sizes))


def _transpose(op: ir.Operation, source: Window) -> Window:
    return source.with_axes([axis.position for axis in op.attributes["permutation"].value.results])


def _expand(op: ir.Operation, source: Window) -> Window:
    dynamic = map(Expr, op.operands[1:])
    sizes = [next(dynamic) if n == DYNAMIC else n for n in op.attributes["static_output_shape"]]
    check_shape(op, sizes)
    for old, group in zip(source.sizes, groups := shaped.groups_of(op), strict=True):
        check_equal(op, _ELEMENTS, old, product([sizes[axis] for axis in group]))
    return Window.on(Reshaped(source, _declared_by(op, sizes), groups))


def _collapse(op: ir.Operation, source: Window) -> Window:
    groups = shaped.groups_of(op)
    sizes = [product([source.sizes[axis] for axis in group]) for group in groups]
    return Window.on(Reshaped(source, _declared_by(op, sizes), groups))


def _flattened(source: Window) -> Window:
    axes = range(len(source.sizes))
    if len(axes) == 1:
        return source
    return Window.on(Reshaped(source, [product(source.sizes)], [axes] if axes else []))


def _unflattened(vector: Window, sizes: Extents) -> Window:
    if len(sizes) == 1:
        return vector.resized(sizes)
    return Window.on(Reshaped(vector, sizes, [range(len(sizes))] if sizes else []))


def _reshape(op: ir.Operation, source: Window) -> Window:
    """In its plain form, it has the sizes as operands in place of the shape."""
    given = [Expr(size).resize(index_type()) for size in op.operands[1:]]
    check_shape(op, given)
    flat, sizes = _flattened(source), _declared_by(op, given)
    check_equal(op, _ELEMENTS, flat.sizes[0], product(given))
    return _unflattened(flat, sizes)


def _memory(op: ir.Operation, source: Window) -> Window:
    """All of a buffer as a vector, for an operation that counts in addresses."""
    buffer = source.buffer
    if not shaped.is_contiguous(buffer.memref.type):
        raise InvalidIR(
            f"{op.name} needs a buffer with the default layout, got {buffer.memref.type}; "
            "use memref.subview",
            op.location,
        )
    return _flattened(Window.on(buffer))


def _reinterpret(op: ir.Operation, source: Window) -> Window:
    memory, ([offset], sizes, strides) = _memory(op, source), shaped.slice_of(op)
    strides = list(map(known, strides))
    check_reach(op, "its buffer", memory.sizes[0], offset, sizes, strides)
    if len(sizes) == 1:
        return memory.sliced([offset], sizes, strides)
    dense = shaped.contiguous_strides(sizes)
    if all(_is_same(known(a), known(b)) for a, b in zip(strides, dense, strict=True)):
        return _unflattened(memory.sliced([offset], [product(sizes)], [1]), sizes)
    return Window.on(Strided(memory, sizes, offset, strides))


def _is_same(a: Extent, b: Extent) -> bool:
    if isinstance(a, int) or isinstance(b, int):
        return isinstance(a, int) and isinstance(b, int) and a == b
    return bool(a.value == b.value)


def _metadata(op: ir.Operation, source: Window) -> Window:
    """The base is good only for `memref.reinterpret_cast`."""
    base, offset, *rest = op.results
    rank = len(source.sizes)
    for result, size in zip(rest, source.sizes, strict=False):
        result.replace_all_uses_with(index(size).value)
    if not any(map(users, [base, offset, *rest[rank:]])):
        return source
    memory = _memory(op, source)

    def address(position: Extents) -> Expr:
        return ravel(source.locate(position), source.buffer.sizes)

    start = address([0] * rank)
    offset.replace_all_uses_with(start.value)
    for axis, stride in enumerate(rest[rank:]):
        step = address([int(k == axis) for k in range(rank)]) - start
        stride.replace_all_uses_with(step.value)
    return memory.sliced([0], [1], [1]).with_axes([])


_WINDOWS: dict[str, Callable[[ir.Operation, Window], Window]] = {
    "memref.assume_alignment": lambda _, source: source,
    "memref.cast": _cast,
    "memref.collapse_shape": _collapse,
    "memref.expand_shape": _expand,
    "memref.extract_strided_metadata": _metadata,
    "memref.reinterpret_cast": _reinterpret,
    "memref.reshape": _reshape,
    "memref.subview": _subview,
    "memref.transpose": _transpose,
}


def window_of(op: ir.Operation, source: Window) -> Window:
    return _WINDOWS[op.name](op, source)
