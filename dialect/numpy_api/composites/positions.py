"""Positions in arrays of several axes, and choosing by them."""

import functools
from typing import Any

from linfuse.dialect.builder import Expr, Extent, if_else, index, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import as_position, compute, element
from linfuse.dialect.core.conversion import as_shared
from linfuse.dialect.core.promotion import agree, result_dtype
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.checks import check, check_product
from linfuse.dialect.ir.dtypes import BOOL, FLOAT64, INT64
from linfuse.dialect.ir.scalars import cast
from linfuse.dialect.numpy_api.ufuncs import refuse, updatable
from linfuse.dialect.ops import comparisons, creation, gathering, reshaping

from .declaring import along, as_array, numpy_function, tensors

_MOST_ELEMENTS = (1 << 63) - 1024
"""The largest float64 that int64 holds."""


def _inside(number: Expr, count: Expr, name: str, error: type[Exception] = ValueError) -> Expr:
    at, end = (as_position(cast(x, INT64)) for x in (number, count))
    check(at.compare("ult", end), error, f"{name} must lie in [0, {{1}}), got {{0}}", at, end)
    return cast(at, INT64)


def within(
    x: Tensor, size: Dim, mode: Any, name: str, error: type[Exception] = ValueError
) -> Tensor:
    """Positions from 0 to below `size`. `mode` says what becomes of those outside."""
    mode, end = arguments.choice(mode, "mode", "raise", "wrap", "clip"), sizes.extent(size)
    if x.dtype != BOOL:
        arguments.require_integers(x, name)

    def position(*i: Expr) -> Expr:
        at = as_position(cast(x[i], INT64))
        if mode == "wrap":
            at = at % index(end).maximum(1)
            at = select(at < 0, at + end, at)
        elif mode == "clip":
            at = at.minimum(end - 1).maximum(0)
        return _inside(at, index(end), name, error)

    return compute(x.shape, position)


def _axes_in(order: Any, shape: list[Dim], name: str) -> slice:
    """The subscript that puts the slowest axis first."""
    message = f"{name} must hold fewer than 2**63 elements"
    check_product(list(map(sizes.extent, shape)), ValueError, message, _MOST_ELEMENTS)
    return slice(None, None, 1 if arguments.choice(order, "order", "C", "F") == "C" else -1)


@numpy_function
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Tensor:
    shape, given, modes = arguments.shape(dims, "dims"), list(multi_index), arguments.several(mode)
    modes *= 1 if arguments.is_sequence(mode) else len(shape)
    for name, items in (("multi_index", given), ("mode", modes)):
        if len(items) != len(shape):
            raise ValueError(f"{name} must have {len(shape)} items, as dims has; got {len(items)}")
    turn = _axes_in(order, shape, "dims")
    flat: Tensor = as_array(0, "the position")
    for x, size, rule in list(zip(given, shape, modes, strict=True))[turn]:
        flat = flat * size + within(as_array(x, "multi_index"), size, rule, "multi_index")
    return flat


@numpy_function
def unravel_index(indices: Tensor, shape: Any, order: str = "C") -> tuple[Tensor, ...]:
    lengths = arguments.shape(shape)
    turn = _axes_in(order, lengths, "shape")
    count = functools.reduce(Tensor.__mul__, lengths, as_array(1, "the count"))
    if indices.dtype != BOOL:
        arguments.require_integers(indices, "indices")
    if not lengths and indices.ndim:
        raise ValueError(f"indices must be a scalar for an empty shape, got shape {indices.shape}")
    rest = compute(indices.shape, lambda *i: _inside(indices[i], element(count), "indices"))
    positions = []
    for size in lengths[turn][:0:-1]:
        divisor = sizes.extent(sizes.at_least(size, 1))
        quotient = compute(rest.shape, functools.partial(_quotient, rest, divisor, count))
        positions.append(rest - quotient * size)
        rest = quotient
    return (rest, *positions[::-1])[: len(lengths)][turn]


def _quotient(x: Tensor, divisor: Extent, count: Tensor, *i: Expr) -> Expr:
    """Vectors cannot divide integers. Below 2**52, a quotient of floats never rounds up to one."""
    number, by = x[i], cast(index(divisor), INT64)
    return if_else(
        element(count) < 1 << 52,
        [number.type],
        lambda: [(cast(number, FLOAT64) / cast(by, FLOAT64)).convert("arith.fptosi", number.type)],
        lambda: [number // by],
    )[0]


@numpy_function
def triu_indices_from(arr: Tensor, k: int = 0) -> tuple[Tensor, ...]:
    arguments.require_rank(arr, "arr", 2, 2)
    return gathering.nonzero(creation.triu(creation.ones(arr.shape, BOOL), k))


@numpy_function
def tril_indices_from(arr: Tensor, k: int = 0) -> tuple[Tensor, ...]:
    arguments.require_rank(arr, "arr", 2, 2)
    return gathering.nonzero(creation.tril(creation.ones(arr.shape, BOOL), k))


@numpy_function
def diag_indices_from(arr: Tensor) -> tuple[Tensor, ...]:
    arguments.require_rank(arr, "arr", 2)
    for size in arr.shape[1:]:
        agree(arr.shape[0], size, "the axes of arr must have one size, got {0} and {1}")
    return (creation.arange(arr.shape[0]),) * arr.ndim


@numpy_function
def ix_(*args: Any) -> tuple[Tensor, ...]:
    def spread(axis: int, given: Any) -> Tensor:
        arguments.require_rank(x := as_array(given, "a sequence"), "a sequence", 1, 1)
        if x.dtype == BOOL:
            [x] = gathering.nonzero(x)
        elif isinstance(given, list | tuple) and not given:
            x = x.astype(INT64)
        return reshaping.expand_dims(x, [k for k in range(len(args)) if k != axis])

    return tuple(spread(*pair) for pair in enumerate(args))


@numpy_function
def choose(a: Tensor, choices: Any, *, mode: str = "raise") -> Tensor:
    options = tensors(choices)
    if not options:
        raise ValueError("choices must hold at least one array, got none")
    numbers, dtype = within(a, len(options), mode, "a"), result_dtype("choose", *options)
    result = creation.asarray(options[0], dtype)
    for number, option in list(enumerate(options))[len(options) > 1 :]:
        result = comparisons.where(numbers == number, option, result)
    return result


@numpy_function
def put_along_axis(arr: Any, indices: Tensor, values: Any, axis: int | None) -> None:
    target = updatable(arr, "put_along_axis")
    if indices.dtype.kind not in "iu":
        raise IndexError(f"indices must hold integers, got {indices.dtype}")
    if axis is None:  # A reshape may be a copy, in which the values would be lost.
        put_along_axis(flat := target.flatten(), indices, values, 0)
        target[...] = flat.reshape(target.shape)
        return
    axis = arguments.axis(axis, target.ndim)
    arguments.require_rank(indices, "indices", target.ndim, target.ndim)
    key = [along(creation.arange(size), k, target.ndim) for k, size in enumerate(target.shape)]
    target[(*key[:axis], indices, *key[axis + 1 :])] = values


@numpy_function
def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Any:
    if isinstance(filt, list | tuple):  # NumPy would give a list, which adds and repeats as one.
        refuse("trim_zeros", " in a list or tuple")
    filt = as_shared(filt, "filt")
    sides = arguments.choice(trim.lower(), "trim", "fb", "bf", "f", "b")
    key, is_set = [slice(None)] * filt.ndim, filt.astype(BOOL)
    for k in arguments.axes(axis, filt.ndim):
        length = filt.shape[k]
        places = along(creation.arange(length), k, filt.ndim)
        # Both are 0 if there are only zeros, so that either side alone trims everything.
        rest, stop = ((is_set * x).max(initial=0) for x in (length - places, places + 1))
        key[k] = slice(length - rest if "f" in sides else None, stop if "b" in sides else None)
    return filt[tuple(key)] if key else filt
