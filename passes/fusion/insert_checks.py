"""`insert-checks`: makes undefined behaviour in hand-written IR an exception.

Sizes that a generic, slice or reshape needs to agree, the bounds of reads and writes, and
integer divisions are checked where no `linfuse.in_bounds` vouches for them. A shift or a
conversion that LLVM leaves undefined gives 0.

    %v = tensor.extract %t[%i]     ->     %ok = arith.cmpi ult, %i, %size
                                          call @linfuse.check(%ok, %i, %size) {IndexError}
                                          %v = tensor.extract %t[%i]
"""

from collections.abc import Callable, Iterator, Sequence

from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    Extent,
    attribute,
    bits_of,
    constant,
    create,
    defining_op,
    division_traps,
    emit,
    index,
    index_type,
    product,
    select,
    static_value,
)
from linfuse.dialect.ir.attributes import ERROR, IN_BOUNDS, MESSAGE
from linfuse.dialect.ir.checks import MAX_ELEMENTS, check, check_product, filled, verbatim
from linfuse.dialect.ir.shaped import empty, groups_of, size_of, sizes_of, slice_of
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.analysis.updates import updates_of
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import register, upstream
from linfuse.passes.rewriting import (
    ancestors,
    before,
    body_of,
    checks_in,
    functions,
    operations,
    replace,
    terminator,
    users,
    walk,
)
from linfuse.passes.support.forall import bounds_of, check_steps_differ, counts_of
from linfuse.passes.support.maps import evaluate_map
from linfuse.passes.support.masks import unmask
from linfuse.passes.support.origins import check_equal, described

from .vector_checks import VECTOR_CHECKS, flattened, reduced


@register
def insert_checks(module: ir.Operation) -> None:
    for region in walk(module, "vector.mask"):
        unmask(region)
    unchecked = [
        op
        for op in walk(module)
        if (op.name in _CHECKS or op.name.startswith(("arith.", "math.")))
        and not any(IN_BOUNDS in outer.attributes for outer in ancestors(op))
    ]
    has_shapes = any(op.name.startswith(("tensor.", "linalg.")) for op in unchecked)
    for op in unchecked:
        _drop_promises(op)
        if op.name in _CHECKS and op.name.startswith("arith.") and _gives_vector(op):
            with before(op):
                op = flattened(op)
        with before(op.parent if op.name == "tensor.parallel_insert_slice" else op):
            _CHECKS.get(op.name, lambda _: None)(op)
        if op.name in ("linalg.generic", "tensor.expand_shape", "tensor.collapse_shape"):
            op.attributes[IN_BOUNDS] = attribute(True)
    for function in functions(module):
        _check_updates(function)
    if has_shapes:
        _settle_certain_failures(module)
    for op in walk(module, "cf.assert"):
        with before(op):
            check(Expr(op.operands[0]), ValueError, verbatim(op.attributes["msg"].value))
        op.erase()


def _gives_vector(op: ir.Operation) -> bool:
    return isinstance(op.result.type, ir.VectorType)


def _check_updates(function: ir.Operation) -> None:
    end = terminator(body_of(function))
    for position, argument in updates_of(function).items():
        with before(end):
            pairs = zip(sizes_of(end.operands[position]), sizes_of(argument), strict=True)
            for axis, (new, old) in enumerate(pairs):
                message = f"an update must keep the size {{1}} of axis {axis}, got {{0}}"
                check(index(new) == old, ValueError, message, new, old)


def _settle_certain_failures(module: ir.Operation) -> None:
    """The canonicalizer would put sizes that never agree into types, and abort on those."""
    _propagate_constants(module)
    failing = [op for op in checks_in(module) if static_value(op.operands[0]) == 0]
    for op in failing:
        if op.parent.name == "func.func" and op.attributes[ERROR].value == "ValueError":
            message = filled(op.attributes[MESSAGE].value, *map(static_value, op.operands[1:]))
            raise InvalidIR(message, op.location)
    for op in reversed(failing):
        if op.parent.name in ("func.func", "scf.if", "scf.for", "scf.forall", "scf.while"):
            _drop_what_follows(op)


def _propagate_constants(module: ir.Operation) -> None:
    """Upstream takes the result of an `scf.forall` as never computed, and then a later sum over it
    as its start. It also takes a shared output to stay the constant that it starts as. So it gets
    to see unknown values in those places."""
    stand_ins = {}
    for loop in walk(module, "scf.forall"):
        outputs = list(body_of(loop).arguments)[len(loop.attributes["staticStep"]) :]
        for values, place in (
            (loop.results, ir.InsertionPoint.after(loop)),
            (outputs, ir.InsertionPoint.at_block_begin(body_of(loop))),
        ):
            for value in values:
                with place:
                    stand_ins[value] = create(
                        "builtin.unrealized_conversion_cast", [], [value.type]
                    )
                value.replace_all_uses_with(stand_ins[value].result)
    upstream(module, "sccp")
    for value, stand_in in stand_ins.items():
        replace(stand_in, [value])


def _drop_what_follows(failure: ir.Operation) -> None:
    *ops, end = operations(failure.block)
    with before(failure):
        for position, value in enumerate(end.operands):
            end.operands[position] = _anything(value.type)
    for op in reversed(ops[ops.index(failure) + 1 :] + walk(end)[1:]):
        op.erase()


def _anything(type: ir.Type) -> ir.Value:
    if not isinstance(type, ir.RankedTensorType):
        return constant(0, type).value
    return empty([index(0) if size == DYNAMIC else size for size in type.shape], type.element_type)


def _drop_promises(op: ir.Operation) -> None:
    """A broken promise such as `nsw` gives poison, with which LLVM may skip a later check."""
    for key, none in (
        ("overflowFlags", "#arith.overflow<none>"),
        ("fastmath", "#arith.fastmath<none>"),
    ):
        if key in op.attributes:
            op.attributes[key] = ir.Attribute.parse(none)
    if "isExact" in op.attributes:
        del op.attributes["isExact"]


def _instead_of_poison(op: ir.Operation, is_defined: Expr) -> None:
    with ir.InsertionPoint.after(op):
        defined = select(is_defined, Expr(op.result), 0).value
    op.result.replace_all_uses_except(defined, defined.owner.operation)


def _shift(op: ir.Operation) -> None:
    amount = Expr(op.operands[1], unsigned=True)
    if static_value(amount.value) not in range(amount.bits):
        _instead_of_poison(op, amount <= amount.bits - 1)


def _to_integer(op: ir.Operation) -> None:
    x, bits = Expr(op.operands[0]).convert("arith.extf", ir.F64Type.get()), bits_of(op.result.type)
    low, high = (
        (0, 2.0**bits) if op.name == "arith.fptoui" else (-(2.0 ** (bits - 1)), 2.0 ** (bits - 1))
    )
    _instead_of_poison(op, ((x >= low) | (x > low - 1)) & (x < high))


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


def _division(op: ir.Operation) -> None:
    dividend, divisor = map(Expr, op.operands)
    if static_value(divisor.value) in (None, 0, -1):
        traps = division_traps(dividend, divisor, op.name.endswith("si"))
        if traps.lanes:  # The message shows the first lane that traps.
            lanes = emit("vector.step", traps.shaped(index_type()))
            first = lanes == reduced("minui", select(traps, lanes, -1))
            dividend, divisor = (reduced("or", select(first, x, 0)) for x in (dividend, divisor))
            traps = reduced("or", traps)
        check(
            ~traps, ValueError, f"{described(op)}: cannot divide {{0}} by {{1}}", dividend, divisor
        )


def _step(op: ir.Operation) -> None:
    step = Expr(op.operands[2])
    if (static_value(step.value) or 0) < 1:
        check(step > 0, ValueError, f"{described(op)}: the step must be positive, got {{0}}", step)


def _forall(op: ir.Operation) -> None:
    for step in (index(step) for _, _, step in bounds_of(op)):
        check(step > 0, ValueError, f"{described(op)}: the step must be positive, got {{0}}", step)
    check_product(counts_of(op), ValueError, f"{described(op)} has too many steps")
    for write in walk(terminator(body_of(op)))[1:]:
        check_steps_differ(op, list(write.operands)[2:])


def _on_vectors(op: ir.Operation) -> None:
    VECTOR_CHECKS[op.name](op, described(op))


_DIVISIONS = ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui")
_CHECKS: dict[str, Callable[[ir.Operation], None]] = {
    "linalg.generic": _generic,
    "scf.for": _step,
    "scf.forall": _forall,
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
    **dict.fromkeys(VECTOR_CHECKS, _on_vectors),
    **{f"arith.{name}": _shift for name in ("shli", "shrsi", "shrui")},
    **{f"arith.{name}": _to_integer for name in ("fptosi", "fptoui")},
    **{f"arith.{name}": _division for name in _DIVISIONS},
}
