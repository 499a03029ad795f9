"""The sizes that operations on tensors need to agree, and the bounds of what they touch."""

from collections.abc import Callable, Iterator, Sequence

from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    Extent,
    defining_op,
    index,
    product,
    select,
    static_value,
)
from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.dialect.ir.checks import MAX_ELEMENTS, check, check_product
from linfuse.dialect.ir.shaped import groups_of, size_of, sizes_of, slice_of
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.analysis.updates import updates_of
from linfuse.passes.rewriting import before, body_of, terminator, users
from linfuse.passes.support.maps import evaluate_map
from linfuse.passes.support.origins import check_equal, described


def check_updates(function: ir.Operation) -> None:
    end = terminator(body_of(function))
    for position, argument in updates_of(function).items():
        with before(end):
            pairs = zip(sizes_of(end.operands[position]), sizes_of(argument), strict=True)
            for axis, (new, old) in enumerate(pairs):
                message = f"an update must keep the size {{1}} of axis {axis}, got {{0}}"
                check(index(new) == old, ValueError, message, new, old)


def _within(op: ir.Operation, tensor: ir.Value, position: Sequence[Expr]) -> None:
    for axis, at in enumerate(position):
        size = size_of(tensor, axis)
        message = f"{described(op)}: index {{0}} is out of range for axis {axis}, of size {{1}}"
        check(at.compare("ult", size), IndexError, message, at, size)


def _generic(op: ir.Operation) -> None:
    generic = Generic(op)
    for loop in range(generic.rank):
        first, *others = generic.axes_of(loop)
        for other in others:
            check_equal(
                op, f"the operands' sizes along loop {loop}", size_of(*first), size_of(*other)
            )
    if not generic.is_plain:
        _corners(generic)
    with ir.InsertionPoint.at_block_begin(generic.body):
        for value, map, plain in zip(op.operands, generic.maps, generic.operands, strict=True):
            if plain is None:
                _within(op, value, evaluate_map(map))


def _corners(generic: Generic) -> None:
    """Upstream verifies the first and last step once all sizes are static, so settle them now."""
    sizes = generic.sizes()
    static = [size for size in sizes if isinstance(size, int) and size > 0]
    if len(static) < len(sizes):
        return
    for corner in ([0] * len(static), [size - 1 for size in static]):
        for value, map in zip(generic.op.operands, generic.maps, strict=True):
            _within(generic.op, value, evaluate_map(map, corner))


def _mixed(op: ir.Operation, name: str, dynamic: Iterator[ir.Value]) -> list[Expr]:
    return [
        Expr(next(dynamic)) if n == DYNAMIC else index(n) for n in op.attributes[f"static_{name}"]
    ]


def _slice(op: ir.Operation) -> None:
    whole = 0 if op.name == "tensor.extract_slice" else 1
    offsets, sizes, strides = (list(map(index, part)) for part in slice_of(op))
    for axis, (offset, size, stride) in enumerate(zip(offsets, sizes, strides, strict=True)):
        limit = size_of(op.operands[whole], axis)
        # Bounding the steps keeps their product with the stride from wrapping.
        distance = Expr(stride.maximum(-stride).value, unsigned=True)
        steps = select(
            stride == 0, MAX_ELEMENTS, index(limit).apply("arith.divui", distance.maximum(1))
        )
        last = offset + (size - 1) * stride
        inside = (
            offset.compare("ult", limit)
            & last.compare("ult", limit)
            & (size - 1).compare("ule", steps)
        )
        rule = f"the slice ends at {{0}}, and must lie within axis {axis}, of size {{1}}"
        check(inside | (size == 0), IndexError, f"{described(op)}: {rule}", last, limit)
    if whole:  # Only axes of static size 1 can be dropped, so the dynamic sizes pair up.
        source = op.operands[0]
        given = [
            size_of(source, axis)
            for axis in range(source.type.rank)
            if source.type.is_dynamic_dim(axis)
        ]
        wanted = [
            size
            for size, n in zip(sizes, op.attributes["static_sizes"], strict=True)
            if n == DYNAMIC
        ]
        for a, b in zip(given, wanted, strict=False):
            check_equal(op, "the sizes of the source and the slice", a, b)


def _not_negative(op: ir.Operation, values: Sequence[Extent]) -> None:
    for value in values:
        check(
            index(value) >= 0,
            ValueError,
            f"{described(op)}: a size must not be negative, got {{0}}",
            value,
        )


def _new_tensor(op: ir.Operation) -> None:
    vouched = (IN_BOUNDS in user.attributes for user in users(op.result))
    if not all(vouched):
        _not_negative(op, [Expr(n) for n in op.operands if not defining_op(n, "tensor.dim")])


def _expand(op: ir.Operation) -> None:
    sizes = _mixed(op, "output_shape", iter(list(op.operands)[1:]))
    _not_negative(op, sizes)
    check_product(
        sizes, ValueError, f"{described(op)}: the shape holds more elements than any array can"
    )
    for axis, group in enumerate(groups_of(op)):
        expanded = product([sizes[part] for part in group])
        check_equal(
            op, "the number of elements before and after", size_of(op.operands[0], axis), expanded
        )


def _collapse(op: ir.Operation) -> None:
    check_product(
        sizes_of(op.operands[0]), MemoryError, "the result has too many elements to fit in memory"
    )


def _cast(op: ir.Operation) -> None:
    for axis, size in enumerate(op.result.type.shape):
        if size != DYNAMIC:
            check_equal(op, f"the sizes of axis {axis}", size_of(op.operands[0], axis), size)


def _concat(op: ir.Operation) -> None:
    along, shape = op.attributes["dim"].value, op.result.type.shape
    for axis, declared in enumerate(shape):
        sizes = [size_of(value, axis) for value in op.operands]
        if axis == along:
            sizes = [sum(sizes)]
        for size in sizes:
            check_equal(
                op, f"the sizes of axis {axis}", size, sizes[0] if declared == DYNAMIC else declared
            )


def _pad(op: ir.Operation) -> None:
    dynamic = iter(list(op.operands)[1:])
    low, high = (_mixed(op, side, dynamic) for side in ("low", "high"))
    for axis, declared in enumerate(op.result.type.shape):
        _not_negative(op, [low[axis], high[axis]])
        check_product(
            [low[axis] | high[axis]],
            MemoryError,
            f"{described(op)}: the padding cannot fit in memory",
        )
        if declared != DYNAMIC:
            check_equal(
                op,
                f"the sizes of axis {axis}",
                low[axis] + size_of(op.operands[0], axis) + high[axis],
                declared,
            )


def _dim(op: ir.Operation) -> None:
    axis, rank = Expr(op.operands[1]), op.operands[0].type.rank
    if static_value(axis.value) not in range(rank):
        check(
            axis.compare("ult", rank),
            IndexError,
            f"{described(op)}: axis {{0}} must be below {rank}",
            axis,
        )


TENSOR_CHECKS: dict[str, Callable[[ir.Operation], None]] = {
    "linalg.generic": _generic,
    "tensor.cast": _cast,
    "tensor.collapse_shape": _collapse,
    "tensor.concat": _concat,
    "tensor.dim": _dim,
    "tensor.empty": _new_tensor,
    "tensor.expand_shape": _expand,
    "tensor.generate": _new_tensor,
    "tensor.extract": lambda op: _within(op, op.operands[0], list(map(Expr, op.operands[1:]))),
    "tensor.extract_slice": _slice,
    "tensor.insert": lambda op: _within(op, op.operands[1], list(map(Expr, op.operands[2:]))),
    "tensor.insert_slice": _slice,
    "tensor.pad": _pad,
    "tensor.parallel_insert_slice": _slice,
}
