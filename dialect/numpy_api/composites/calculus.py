"""Differences, integrals and polynomials of sampled values."""

import math
from typing import Any

import numpy as np

from linfuse.dialect.builder import Expr, fold
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import compute, element
from linfuse.dialect.core.conversion import as_in_numpy
from linfuse.dialect.core.promotion import agree, result_dtype
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import FLOAT64, INT64, is_float, is_integer, is_time
from linfuse.dialect.ir.scalars import cast, scalar
from linfuse.dialect.numpy_api.ufuncs import refuse
from linfuse.dialect.ops import arithmetic, creation, joining, reductions, reshaping
from linfuse.dialect.ops.comparisons import where as choose

from .declaring import along, as_array, at, numpy_function


@numpy_function
def gradient(f: Tensor, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    axes, order = arguments.axes(axis, f.ndim), arguments.integer(edge_order, "edge_order")
    if order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, got {order}")
    spacings = [as_in_numpy(x, "a spacing") for x in varargs or [1.0]]
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient takes one spacing, or {len(axes)}; got {len(spacings)}")
    if any(is_time(x.dtype) for x in (f, *spacings)):
        refuse("gradient", " of times or durations")
    f = f.astype(FLOAT64) if is_integer(f.dtype) else f
    slopes = tuple(_slope(f, k, dx, order) for k, dx in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


def _slope(f: Tensor, axis: int, spacing: Tensor, order: int) -> Tensor:
    message = f"gradient needs {{1}} elements along axis {axis}, got {{0}}"
    sizes.require(f.shape[axis], ">=", order + 1, ValueError, message)

    def run(start: int | None, stop: int | None) -> Any:
        return f[at(axis, slice(start, stop))]

    def weighted(a: Any, b: Any, c: Any, points: list[Tensor]) -> Any:
        return a * points[0] + b * points[1] + c * points[2]

    inner = [run(None, -2), run(1, -1), run(2, None)]
    head = [run(k, k + 1) for k in range(order + 1)]
    tail = [run(k, k + 1 or None) for k in range(-order - 1, 0)]

    def evenly(first: Any, last: Any) -> list[Any]:
        middle = (inner[2] - inner[0]) / (2.0 * first)
        if order == 1:
            return [(head[1] - head[0]) / first, middle, (tail[1] - tail[0]) / last]
        start = weighted(-1.5 / first, 2.0 / first, -0.5 / first, head)
        return [start, middle, weighted(0.5 / first, -2.0 / first, 1.5 / first, tail)]

    if not spacing.ndim:
        # Python's division would raise an error for a spacing of 0.
        step = spacing.as_float() if spacing.weak else spacing
        return joining.concat([x.astype(f.dtype) for x in evenly(step, step)], axis)
    arguments.require_rank(spacing, "a spacing", 1, 1)
    agree(spacing.size, f.shape[axis], f"axis {axis} has {{1}} elements, but {{0}} coordinates")
    steps = joining.diff(spacing.astype(FLOAT64) if is_integer(spacing.dtype) else spacing)
    parts, is_even = evenly(steps[0], steps[-1]), (steps == steps[0]).all()
    # The slopes of the parabola through three points that lie `p` and `q` apart.
    p, q = (along(x, axis, f.ndim) for x in (steps[:-1], steps[1:]))
    uneven = {1: weighted(-q / (p * (p + q)), (q - p) / (p * q), p / (q * (p + q)), inner)}
    if order == 2:
        p, q = steps[0], steps[1]
        factors = -(2.0 * p + q) / (p * (p + q)), (p + q) / (p * q), -p / (q * (p + q))
        uneven[0] = weighted(*factors, head)
        p, q = steps[-2], steps[-1]
        factors = q / (p * (p + q)), -(q + p) / (p * q), (2.0 * q + p) / (q * (p + q))
        uneven[2] = weighted(*factors, tail)
    for k, part in uneven.items():
        parts[k] = choose(is_even, parts[k], part)
    return joining.concat([x.astype(f.dtype) for x in parts], axis)


@numpy_function
def trapezoid(y: Tensor, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    k = arguments.axis(axis, y.ndim)
    if x is None:
        widths = as_in_numpy(dx, "dx")
    elif (x := as_array(x, "x")).ndim == 1:
        widths = along(joining.diff(x), k, y.ndim)
    else:
        widths = joining.diff(x, axis=axis)
    return (widths * (y[at(k, slice(1, None))] + y[at(k, slice(-1))]) / 2.0).sum(axis)


@numpy_function
def ediff1d(ary: Tensor, to_end: Any = None, to_begin: Any = None) -> Tensor:
    flat = ary.reshape(-1)
    steps: Tensor = flat[1:] - flat[:-1]

    def rim(given: Any, name: str) -> list[Tensor]:
        if given is None:
            return []
        if not np.can_cast((x := as_array(given, name)).dtype, steps.dtype, "same_kind"):
            raise TypeError(f"{name} must be of the same kind as ary, {ary.dtype}; got {x.dtype}")
        return [x.astype(steps.dtype)]

    return joining.concat([*rim(to_begin, "to_begin"), steps, *rim(to_end, "to_end")], None)


@numpy_function
def unwrap(p: Tensor, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Tensor:
    axis, period = arguments.axis(axis, p.ndim), as_in_numpy(period, "period")
    steps = joining.diff(p, axis=axis)
    dtype = result_dtype("unwrap", steps, period)
    half = period // 2 if is_integer(dtype) else period / 2
    wrapped = (steps + half) % period - half
    is_tie = (wrapped == -half) & (steps > 0) & (period % 2 == 0 if is_integer(dtype) else True)
    is_small = abs(steps) < (period / 2 if discont is None else discont)
    jumps = choose(is_small, False, choose(is_tie, half, wrapped) - steps)
    later = p[at(axis, slice(1, None))] + reductions.cumulative_sum(jumps, axis)
    return joining.concat([x.astype(dtype) for x in (p[at(axis, slice(1))], later)], axis)


@numpy_function
def polyval(p: Any, x: Any) -> Any:
    p, x = as_array(p, "p"), as_array(x, "x")
    if not p.ndim:
        raise TypeError("p must be a sequence of coefficients, got a scalar")
    if sizes.decided(p.shape[0], "==", 0):
        return creation.zeros_like(x)
    dtype = result_dtype("polyval", x, p)
    x, _ = reshaping.broadcast_arrays(x, creation.empty(p.shape[1:], dtype))
    rows = reshaping.expand_dims(p, range(1, 2 + x.ndim - p.ndim))
    is_spread = [sizes.is_one(size) for size in rows.shape[1:]]

    def horner(*i: Expr) -> Expr:
        point = cast(x[i], dtype)
        place = [0 if no else k for k, no in zip(i, is_spread, strict=True)]

        def step(k: Expr, so_far: list[Expr]) -> list[Expr]:
            coefficient = cast(element(rows, k, *place), dtype)
            return [arithmetic.plus(arithmetic.times(so_far[0], point), coefficient)]

        return fold(0, sizes.extent(p.shape[0]), 1, [scalar(0, dtype)], step)[0]

    return compute(x.shape, horner)


@numpy_function
def vander(x: Tensor, N: Any = None, increasing: bool = False) -> Tensor:
    arguments.require_rank(x, "x", 1, 1)
    count = x.size if N is None else arguments.length(N, "N")
    dtype = FLOAT64 if is_float(x.dtype) else np.promote_types(x.dtype, INT64)
    factors = choose(creation.arange(count) > 0, x.astype(dtype)[:, None], True)
    powers = reductions.cumulative_prod(factors, 1)
    return powers if arguments.flag(increasing, "increasing") else reshaping.flip(powers, 1).copy()
