"""Turns what users pass to an operator into tensors: MLIR values, arrays, lists, numbers, sizes."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np
from mlir import ir
from numpy.typing import NDArray

from linfuse.dialect.builder import Expr, create, defining_op, int_type
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import UNSIGNED
from linfuse.dialect.ir.checks import check, verbatim
from linfuse.dialect.ir.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    UINT64,
    DType,
    as_dtype,
    dtype_of,
    element_type,
    is_integer,
    is_time,
)
from linfuse.dialect.ir.generic_builder import innermost
from linfuse.dialect.ir.scalars import cast, scalar, sorts_before, typed
from linfuse.dialect.ir.shaped import MAX_RANK, counts_from_zero
from linfuse.dialect.support import scope

from . import sizes
from .compute import compute, element, filled, from_elements
from .items import Item
from .sizes import Size, symbol
from .stand_ins import StandIn
from .tensor import OPERATORS, Sample, Tensor

MAX_CONSTANT_BYTES = 1 << 16
"""A larger array that a traced function closes over becomes a hidden argument, so that its
size does not show in the compile time or in printed IR."""


def as_tensor(value: Any, name: str) -> Tensor:
    if isinstance(value, Tensor):
        value.check_scope()
        return value
    if isinstance(value, StandIn):
        return as_tensor(value._as_tensor(), name)
    if isinstance(value, Size):
        return size_as_tensor(value)
    if isinstance(value, ir.Value | ir.OpView | ir.Operation):
        return _from_ir(value, name)
    if isinstance(value, int | float) and not isinstance(value, np.generic):
        return _from_number(value)
    if isinstance(value, list | tuple) and holds_traced(value):
        return _from_traced_list(value, name)
    tracing = scope.current()
    array = tracing.as_array(value, name) if tracing else np.asarray(value)
    dtype = as_dtype(array.dtype, f"the dtype of {name}", times=True)
    native = array.astype(dtype, copy=False)
    x = (
        as_counts_of(_from_array(native.view(INT64)), dtype)
        if is_time(dtype)
        else _from_array(native)
    )
    x._is_scalar = isinstance(value, np.generic | datetime.date | datetime.timedelta)
    if not array.flags.c_contiguous:
        x._strides = [stride // array.itemsize for stride in array.strides]
        x._in_c_order = array.ndim < 2
    return x


def as_counts_of(counts: Tensor, dtype: DType) -> Tensor:
    """Times have no `literal`, as nothing may take their counts for numbers."""
    if counts.literal is not None:
        return from_elements([scalar(counts.literal, dtype)], ())
    return Tensor(counts.value, dtype, counts.shape)


def as_shared(value: Any, name: str) -> Tensor:
    """As `as_tensor`, for an array that is to be updated, or viewed."""
    shared = value._as_tensor(is_shared=True) if isinstance(value, StandIn) else value
    return as_tensor(shared, name)


def list_as(value: Any, dtype: DType | None, name: str) -> Any:
    """Reads a list for a cast to `dtype`, or without one as NumPy does, which may round its ints.
    Anything else stays as it is."""
    if not isinstance(value, list | tuple):
        return value
    if holds_traced(value):
        return _from_traced_list(value, name, FLOAT64 if dtype is None else dtype)
    return (
        value if dtype is None else (scope.current() or scope.OnIr()).read_for(value, dtype, name)
    )


def as_in_numpy(value: Any, name: str) -> Tensor:
    """As `as_tensor`, for an operand of one of NumPy's functions."""
    return as_tensor(list_as(value, None, name), name)


def size_as_tensor(size: Size) -> Tensor:
    weak, dtype = size.numpy_dtype is None, INT64 if size.numpy_dtype is None else size.numpy_dtype
    if weak and isinstance(huge := sizes.unless_huge(size), int):
        return _from_number(huge)
    value = from_elements([cast(size.expr().resize(int_type(64)), dtype)], ()).value
    number = Tensor(value, dtype, (), weak=weak, resolve=lambda: int(size))
    if weak and (hint := sizes.hint(size)) is not None:
        number.sample = Sample(hint, sizes.formula_of(size))
    return number


def _from_number(value: float) -> Tensor:
    if isinstance(value, bool):
        return Tensor(None, BOOL, (), weak=True, literal=value)
    if isinstance(value, float):
        return Tensor(None, FLOAT64, (), weak=True, literal=float(value))
    return Tensor(None, INT64 if value < 1 << 63 else UINT64, (), weak=True, literal=int(value))


def _from_array(array: NDArray[Any]) -> Tensor:
    if array.ndim == 0:
        return Tensor(None, array.dtype, (), literal=array.item())
    tracing = scope.current()
    if tracing and array.nbytes > MAX_CONSTANT_BYTES:
        if counts_from_zero(array):  # Hidden in an argument, it could not show a one-hot.
            return compute(
                array.shape, lambda *i: cast(i[int(np.argmax(array.shape))], array.dtype)
            )
        if _is_uniform(array):
            return filled(array.shape, array.flat[0].item(), array.dtype)
        if (captured := tracing.capture(array)) is not None:
            return Tensor(captured, array.dtype, array.shape)
    if array.size == 0:
        return Tensor(
            shaped.empty(array.shape, element_type(array.dtype)), array.dtype, array.shape
        )
    if array.dtype == BOOL:  # MLIR packs bools into bits.
        stored = _from_array(array.astype(np.int8))
        return compute(array.shape, lambda *i: stored[i] != 0)
    type = ir.RankedTensorType.get(list(array.shape), element_type(array.dtype))
    bits = np.ascontiguousarray(array).view(f"u{array.itemsize}")
    value = create(
        "arith.constant", [], [type], value=ir.DenseElementsAttr.get(bits, type=type)
    ).result
    return Tensor(value, array.dtype, array.shape)


def _is_uniform(array: NDArray[Any]) -> bool:
    """As what `np.zeros` makes. A constant could not keep the bits of an unusual NaN."""
    bits = array.view(f"u{array.itemsize}")
    first, number = bits.flat[0], array.flat[0]
    if number != number and number.tobytes() != array.dtype.type(np.nan).tobytes():
        return False
    return bool(bits.flat[-1] == first and bits.min() == first == bits.max())


def holds_traced(items: Any, depth: int = 0) -> bool:
    if isinstance(items, list | tuple):
        if depth > MAX_RANK:
            raise ValueError(f"lists can be nested {MAX_RANK} deep, got one that is deeper")
        return any(holds_traced(item, depth + 1) for item in items)
    return isinstance(items, Tensor | Size | StandIn | ir.Value)


def flattened(items: Any, name: str) -> tuple[list[Any], tuple[int, ...]]:
    """The items of a nested list, and its shape."""
    if not isinstance(items, list | tuple):
        return [items], ()
    rows = [flattened(item, name) for item in items]
    if len({shape for _, shape in rows}) != 1:
        raise ValueError(f"the rows of {name} must all have the same, non-zero length")
    return [leaf for leaves, _ in rows for leaf in leaves], (len(rows), *rows[0][1])


def may_be_rounded(items: list[Tensor]) -> list[Tensor]:
    """The 64-bit integers among them, unless an integer dtype holds them all."""
    kinds = {x.dtype.kind for x in items if x.dtype == UINT64 or x.dtype.kind not in "bu"}
    return [x for x in items if len(kinds) > 1 and is_integer(x.dtype) and x.dtype.itemsize == 8]


def _from_traced_list(items: Any, name: str, wanted: DType | None = None) -> Tensor:
    """A list that was an argument of the jitted function arrives as a list of traced numbers.

    If no dtype is sure to hold them all, they become `wanted`, or are checked in each call.
    """
    if (whole := Item.array_of(items)) is not None:
        return whole
    given, shape = flattened(items, name)
    leaves = [as_tensor(item, name) for item in given]
    has_times = any(is_time(leaf.dtype) for leaf in leaves)
    integers = [] if innermost() or has_times else may_be_rounded(leaves)
    if integers and wanted is not None:
        leaves = [OPERATORS["asarray"](leaf, wanted) for leaf in leaves]
    for leaf in integers if wanted is None else ():
        if leaf.literal is None or float(leaf.literal) != leaf.literal:
            _require_float_holds(leaf, name)
    if has_times or any(leaf.ndim for leaf in leaves):
        stacked: Tensor = OPERATORS["stack"](leaves).reshape(*shape, *leaves[0].shape)
        return stacked
    dtype = as_dtype(np.result_type(*{leaf.dtype for leaf in leaves}), f"the dtype of {name}")
    return from_elements([cast(element(leaf), dtype) for leaf in leaves], shape)


def _require_float_holds(x: Tensor, name: str) -> None:
    def is_rounded(*i: Expr) -> Expr:
        near = cast(x[i], FLOAT64)
        return sorts_before(x[i], near) | sorts_before(near, x[i])

    message = (
        f"{verbatim(name)} has an int that would be rounded, as its other numbers need float64; "
        "make an array of the dtype that you mean"
    )
    check(~element(compute(x.shape, is_rounded).any()), ValueError, message)


def _is_unsigned(value: ir.Value) -> bool:
    if op := defining_op(value):
        return UNSIGNED in op.attributes
    return shaped.argument_attribute(value, UNSIGNED) is not None


def _from_ir(value: Any, name: str) -> Tensor:
    if not isinstance(value, ir.Value):
        if len(value.results) != 1:
            raise TypeError(
                f"{name} must be one value, got an operation with {len(value.results)} results"
            )
        value = value.result
    if value.context != ir.Context.current:
        raise ValueError(f"{name} must belong to the current MLIR context, but belongs to another")
    is_tensor = isinstance(value.type, ir.RankedTensorType)
    dtype = dtype_of(value.type, _is_unsigned(value))
    if dtype is None or (isinstance(value.type, ir.ShapedType) and not is_tensor):
        raise TypeError(
            f"{name} must be a scalar or ranked tensor of signless "
            f"integers or floats, got {value.type}"
        )
    if not is_tensor:
        return from_elements([cast(typed(value, dtype), dtype)], ())
    shape = [size if isinstance(size, int) else symbol(size) for size in shaped.sizes_of(value)]
    tensor = Tensor(value, dtype, shape)
    if isinstance(value.type.element_type, ir.IndexType):
        return compute(shape, lambda *i: cast(tensor[i], dtype))
    return tensor


def to_ir(tensor: Tensor) -> ir.Value:
    """The value of an operator's result, with an attribute that tells the next one its sign."""
    if is_time(tensor.dtype):
        raise TypeError(f"an MLIR value cannot hold {tensor.dtype}; use times inside linfuse.jit")
    value = tensor.value
    if tensor.dtype.kind == "u" and (op := defining_op(value)):
        op.attributes[UNSIGNED] = ir.UnitAttr.get()
    return value
