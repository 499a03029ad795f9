"""The arrays that a caller passes: checks them, and copies those that the code cannot read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    call,
    constant,
    emit,
    if_else,
    index,
    index_type,
    int_type,
    product,
    select,
    when,
)
from linfuse.dialect.ir.checks import check, check_product, verbatim
from linfuse.dialect.ir.shaped import contiguous_strides
from linfuse.passes.cpu.bind_runtime import return_unless
from linfuse.passes.support import llvm

from .interface import ANY, Spec


def all_of(conditions: Sequence[Expr]) -> Expr:
    result = constant(1, int_type(1))
    for condition in conditions:
        result &= condition
    return result


@dataclass(frozen=True)
class View:
    spec: Spec
    data: Expr
    """The address of the first element."""
    sizes: Sequence[Expr]
    strides: Sequence[Expr]
    """In bytes."""

    @classmethod
    def in_c_order(cls, spec: Spec, data: Expr, sizes: Sequence[Extent]) -> "View":
        strides = [index(n * spec.dtype.itemsize) for n in contiguous_strides(sizes)]
        return cls(spec, data, list(map(index, sizes)), strides)

    @property
    def name(self) -> str:
        return verbatim(self.spec.name)

    def is_empty(self) -> Expr:
        return ~all_of([size != 0 for size in self.sizes])

    def span(self) -> tuple[Expr, Expr]:
        """The address of its lowest byte, and that past its highest."""
        low = high = emit("llvm.ptrtoint", int_type(64), self.data).resize(index_type())
        for size, stride in zip(self.sizes, self.strides, strict=True):
            reach = (size - 1) * stride
            low, high = low + reach.minimum(0), high + reach.maximum(0)
        return low, high + self.spec.dtype.itemsize


def check_views(views: Sequence[View], frame: ir.Block) -> None:
    """What holds for every variant: each is an array, and one that is written overlaps nothing."""
    for view in (view for view in views if not view.spec.is_scalar):
        for axis, size in enumerate(view.sizes):
            message = f"{view.name} must have a size from 0 on axis {axis}, got {{0}}"
            check(size >= 0, ValueError, message, size)
        check_product(view.sizes, ValueError, f"{view.name} has too many elements")
        has_data = view.is_empty() | ~llvm.is_null(view.data)
        check(has_data, ValueError, f"{view.name} has elements, but its pointer is null")
        if view.spec.is_written:
            message = f"{view.name} is written, so its elements must not share memory"
            check(view.is_empty() | _has_elements_apart(view), ValueError, message)
    arrays = [view for view in views if not view.spec.is_scalar]
    if not any(view.spec.is_written for view in arrays):
        return
    layouts = [_layout(view, frame) for view in arrays]
    for (a, a_layout), (b, b_layout) in combinations(zip(arrays, layouts, strict=True), 2):
        if a.spec.is_written or b.spec.is_written:
            (a_low, a_high), (b_low, b_high) = a.span(), b.span()
            is_apart = (a_high <= b_low) | (b_high <= a_low) | a.is_empty() | b.is_empty()
            with when(~is_apart):
                for stride in (a if a.spec.is_written else b).strides:
                    period = llvm.word(stride.maximum(-stride).maximum(1))
                    turns = call("linfuse_interleave", [a_layout, b_layout, period], [int_type(1)])
                    is_apart |= Expr(turns.result)
                message = f"{a.name} and {b.name} must not overlap, as one of them is written"
                check(is_apart, ValueError, message)


def _layout(view: View, frame: ir.Block) -> Expr:
    """An array as `linfuse_interleave` takes it."""
    axes = zip(view.sizes, view.strides, strict=True)
    pairs = [x for size, stride in axes for x in (size, stride.maximum(-stride))]
    return words([view.span()[0], view.spec.dtype.itemsize, len(view.sizes), *pairs], frame)


def _has_elements_apart(view: View) -> Expr:
    """Each axis must step over all that the axes with shorter steps reach."""
    steps, conditions = [stride.maximum(-stride) for stride in view.strides], []
    for axis, step in enumerate(steps):
        reach = index(0)
        for other in (other for other in range(len(steps)) if other != axis):
            reach += select(steps[other] <= step, (view.sizes[other] - 1) * steps[other], 0)
        conditions.append((view.sizes[axis] == 1) | (step > reach))
    return all_of(conditions)


def as_read_by(spec: Spec, view: View, handle: Expr, frame: ir.Block) -> View:
    """The view, or a copy in the layout that the code has been compiled for."""
    for axis, (size, wanted) in enumerate(zip(view.sizes, spec.shape, strict=True)):
        if wanted != ANY:
            message = f"{view.name} must have the size {{0}} on axis {axis}, got {{1}}"
            check(size == wanted, ValueError, message, wanted, size)
    axes = range(len(spec.shape))
    fixed = [axis for axis in axes if spec.strides is None or spec.strides[axis] != ANY]
    if not fixed:
        return view
    order = [*(axis for axis in axes if axis not in fixed), *fixed]
    packed = View.in_c_order(spec, view.data, [view.sizes[axis] for axis in order]).strides
    packed = [packed[order.index(axis)] for axis in axes]
    if spec.strides is not None and len(fixed) > 1:
        long = sum((select(view.sizes[axis] > 1, index(1), 0) for axis in fixed), index(0))
        message = f"{view.name} has a stride of 1 on several axes, so only one can be longer than 1"
        check((long <= 1) | view.is_empty(), ValueError, message)
    agree = [(view.sizes[axis] == 1) | (view.strides[axis] == packed[axis]) for axis in fixed]
    fits = all_of(agree) | view.is_empty()

    def copied() -> list[Expr]:
        length = llvm.word(product([*view.sizes, spec.dtype.itemsize]))
        data = Expr(call("linfuse_allocate", [handle, length], [llvm.pointer_type()]).result)
        return_unless(~llvm.is_null(data))
        _copy(view, replace(view, data=data, strides=packed), frame)
        return [data]

    [data] = if_else(fits, [llvm.pointer_type()], lambda: [view.data], copied)
    strides = [select(fits, own, new) for own, new in zip(view.strides, packed, strict=True)]
    return replace(view, data=data, strides=strides)


def write_back(used: View, given: View, frame: ir.Block) -> None:
    if used is not given:
        with when(used.span()[0] != given.span()[0]):
            _copy(used, given, frame)


def words(values: Sequence[Extent], frame: ir.Block) -> Expr:
    """The address of an array of them."""
    return llvm.spill(list(map(llvm.word, values)), frame)


def _copy(source: View, target: View, frame: ir.Block) -> None:
    ends = (part for x in (target, source) for part in (x.data, words(x.strides, frame)))
    counts = map(llvm.word, (len(source.sizes), source.spec.dtype.itemsize))
    call("linfuse_copy", [*ends, words(source.sizes, frame), *counts])
