"""NumPy's rules for combining operands: broadcasting, and the promotion of dtypes."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from linfuse.dialect.builder import Expr, Extent, index, select
from linfuse.dialect.ir.checks import RangeError, check
from linfuse.dialect.ir.dtypes import FLOAT64, DType, as_dtype, is_float, is_integer, is_time
from linfuse.dialect.ir.scalars import cast, scalar, sorts_before
from linfuse.dialect.ir.times import common_dtype
from linfuse.dialect.support import scope

from . import sizes
from .compute import broadcast_at, compute, element, extents
from .elements import Element, combined
from .sizes import Dim
from .tensor import Tensor

_MISMATCH = "{name}: the operands cannot be broadcast together: their sizes on axis {axis} "
_EQUAL_OR_ONE = "must be equal or 1, got {0} and {1}"


def agree(a: Dim, b: Dim, message: str, error: type[Exception] = ValueError) -> Dim:
    """The common value of two sizes that must be equal; the static one, if either is."""
    sizes.require(a, "==", b, error, message)
    return b if isinstance(b, int) else a


def broadcast_shapes(
    name: str, *shapes: Sequence[Dim], error: type[Exception] = ValueError
) -> list[Dim]:
    rank = max(map(len, shapes), default=0)
    result: list[Dim] = []
    for axis in range(-rank, 0):
        present = [shape[axis] for shape in shapes if -axis <= len(shape)]
        common = present[0]
        for size in present[1:]:
            if sizes.identical(size, common) or sizes.is_broadcast(size, common):
                continue
            rule = _EQUAL_OR_ONE
            if sizes.hint(size) is None or sizes.hint(common) is None:
                rule = "are {0} and {1}, and one that is unknown when compiling never broadcasts"
            message = _MISMATCH.format(name=name, axis=axis) + rule
            if sizes.is_broadcast(common, size):
                common = size
                continue
            if axis == -1:
                common, size = (sizes.with_short_row([*result, n])[-1] for n in (common, size))
            common = agree(common, size, message, error)
        result.append(common)
    return result


def require_broadcasts(x: Tensor, shape: Sequence[Dim], name: str) -> None:
    """Checks that `x` can be broadcast to `shape`."""
    if x.ndim > len(shape):
        raise ValueError(f"{name} can have at most {len(shape)} dimensions, got shape {x.shape}")
    for axis in range(-x.ndim, 0):
        pair = x.shape[axis], shape[axis]
        if not sizes.identical(*pair) and not sizes.is_broadcast(*pair):
            message = (
                f"{name} cannot be broadcast: axis {axis} must have size 1 or {{1}}, got {{0}}"
            )
            if sizes.hint(x.shape[axis]) is None:
                message += "; a size that is unknown when compiling never broadcasts"
            agree(x.shape[axis], shape[axis], message)


def _for_promotion(x: Tensor) -> Any:
    if not x.weak or x.dtype.kind == "b":
        return x.dtype
    return float if is_float(x.dtype) else int


def loop_dtypes(ufunc: np.ufunc, *operands: Tensor) -> list[DType]:
    """The dtypes to which `ufunc` casts its operands."""
    given = [_for_promotion(x) for x in operands]
    if all(x.weak for x in operands):
        given = [x.dtype for x in operands]
    try:
        return [as_dtype(dtype, "") for dtype in ufunc.resolve_dtypes((*given, None))[:-1]]
    except TypeError:
        names = " and ".join(x.dtype.name for x in operands)
        raise TypeError(
            f"{ufunc.__name__} is not defined for {names}; convert with astype first"
        ) from None


def result_dtype(name: str, *operands: Tensor, weak: bool = True) -> DType:
    """Without `weak`, a Python number counts as an array, as where NumPy converts it first."""
    if any(is_time(x.dtype) for x in operands):
        return common_dtype(name, [x.dtype for x in operands])
    kinds = [_for_promotion(x) if weak else x.dtype for x in operands]
    samples = [kind if isinstance(kind, np.dtype) else kind() for kind in kinds]
    try:
        return as_dtype(np.result_type(*samples), "")
    except TypeError:
        names = " and ".join(x.dtype.name for x in operands)
        raise TypeError(
            f"{name}: {names} have no common dtype; convert with astype first"
        ) from None


def float_dtype(x: Tensor) -> DType:
    """The dtype of NumPy's `exp(x)`."""
    return loop_dtypes(np.exp, x)[0]


def check_range(name: str, x: Tensor, dtype: DType, number: Expr | None = None) -> None:
    """NumPy refuses to wrap a Python int into the other operand's dtype."""
    if (
        x.weak
        and x.literal is not None
        and is_integer(dtype)
        and not math.isfinite(x.small_literal)
    ):
        raise RangeError(f"{name}: {dtype} cannot hold {x.literal}")
    if not (x.weak and is_integer(x.dtype) and is_integer(dtype)) or x.dtype == dtype:
        return
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    message = f"{name}: a Python int used with {dtype} must lie in [{low}, {high}], got "
    if x.literal is not None:
        if not low <= x.literal <= high:
            raise RangeError(message + str(x.literal))
        return
    number = element(x) if number is None else number
    outside = sorts_before(number, scalar(low, dtype)) | sorts_before(scalar(high, dtype), number)
    check(~outside, RangeError, message + ("a larger one" if number.unsigned else "{0}"), number)


def map_elements(
    name: str, function: Callable[..., Expr], operands: Sequence[Tensor], dtypes: Sequence[DType]
) -> Tensor:
    """Broadcasts the operands, casts them to `dtypes`, and applies `function` to their elements."""
    pairs = zip(operands, dtypes, strict=True)
    operands = [x.as_float() if x.is_huge and is_float(dtype) else x for x, dtype in pairs]
    for x, dtype in zip(operands, dtypes, strict=True):
        if not isinstance(x, Element):
            check_range(name, x, dtype)

    def converted(x: Tensor, dtype: DType, value: Expr) -> Expr:
        if isinstance(x, Element) and not x.lies_in(dtype):
            check_range(name, x, dtype, value)
        # NumPy makes a Python int a float64 before it rounds it further.
        return cast(cast(value, FLOAT64) if x.weak and is_float(dtype) else value, dtype)

    def apply(*values: Expr) -> Expr:
        return function(*map(converted, operands, dtypes, values))

    if any(isinstance(x, Element) for x in operands):
        return combined(name, apply, operands)
    if (tracing := scope.current()) is not None and tracing.broadcasts_at_run_time:
        return _map_any_broadcast(name, apply, operands)
    shape = broadcast_shapes(name, *(x.shape for x in operands))
    return compute(shape, lambda *i: apply(*(x[broadcast_at(x, i)] for x in operands)))


def _map_any_broadcast(name: str, apply: Callable[..., Expr], operands: Sequence[Tensor]) -> Tensor:
    """One piece of code for all 2**n ways in which n operands can be broadcast.

    It is slower than the code for one way, as it gathers the elements at computed positions.
    """

    def common(axis: int, a: Dim, b: Dim) -> Dim:
        if sizes.identical(a, b) or sizes.identical(b, 1):
            return a
        if sizes.identical(a, 1):
            return b
        x, y = index(sizes.extent(a)), index(sizes.extent(b))
        message = _MISMATCH.format(name=name, axis=axis) + _EQUAL_OR_ONE
        check((x == y) | (x == 1) | (y == 1), ValueError, message, x, y)
        if isinstance(a, int) or isinstance(b, int):
            return a if isinstance(a, int) else b
        return sizes.symbol(select(x == 1, y, x))

    shape: list[Dim] = []
    for axis in range(-max(x.ndim for x in operands), 0):
        present = [x.shape[axis] for x in operands if -axis <= x.ndim]
        shape.append(functools.reduce(functools.partial(common, axis), present))
    lengths = [extents(x.shape) for x in operands]

    def position(x: Tensor, own: list[Extent], i: Sequence[Expr]) -> Iterator[Extent]:
        for axis in range(-x.ndim, 0):
            if sizes.identical(x.shape[axis], shape[axis]):
                yield i[axis]
            elif sizes.identical(x.shape[axis], 1):
                yield 0
            else:
                yield select(index(own[axis]) == 1, index(0), i[axis])

    pairs = list(zip(operands, lengths, strict=True))
    return compute(shape, lambda *i: apply(*(x[(*position(x, own, i),)] for x, own in pairs)))


def elementwise(ufunc: np.ufunc, function: Callable[..., Expr], *operands: Tensor) -> Tensor:
    """Applies `function` with the broadcasting and the promotion of NumPy's `ufunc`."""
    return map_elements(ufunc.__name__, function, operands, loop_dtypes(ufunc, *operands))
