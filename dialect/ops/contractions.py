"""Sums of products."""

import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from linfuse.dialect.builder import Expr, ravel
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import broadcast_at, compute, extents, reduce
from linfuse.dialect.core.promotion import agree, broadcast_shapes, loop_dtypes, result_dtype
from linfuse.dialect.core.registry import operator, view
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Link, Tensor
from linfuse.dialect.core.views import view_of
from linfuse.dialect.ir.dtypes import INT64, DType, accumulator
from linfuse.dialect.ir.scalars import cast

from .arithmetic import plus, times
from .einsum_notation import parse
from .reshaping import moveaxis


@operator
def matmul(x1: Tensor, x2: Tensor) -> Tensor:
    """The matrix product `x1 @ x2`, with NumPy's rules for vectors and for batch axes.

    >>> lf.matmul([[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    for name, x in (("x1", x1), ("x2", x2)):
        if x.ndim == 0:
            raise ValueError(
                f"matmul: {name} must have at least 1 dimension, got a scalar; use * to scale"
            )
    dtype, _ = loop_dtypes(np.matmul, x1, x2)
    message = "matmul: x1 has {0} columns, so x2 must have as many rows, but has {1}"
    depth = agree(x1.shape[-1], x2.shape[-2 if x2.ndim > 1 else 0], message)
    batch = broadcast_shapes("matmul", x1.shape[:-2], x2.shape[:-2])
    rows, columns = x1.shape[-2:-1], x2.shape[-1:] if x2.ndim > 1 else ()

    def term(*i: Expr) -> Expr:
        outer, own, k = i[: len(batch)], i[len(batch) : -1], i[-1]
        a = x1[(*broadcast_at(x1, outer, -2), *own[: len(rows)], k)]
        b = x2[(*broadcast_at(x2, outer, -2), k, *own[len(rows) :])]
        return times(*(cast(cast(factor, dtype), accumulator(dtype)) for factor in (a, b)))

    return reduce([*batch, *rows, *columns], [depth], term, plus, 0).astype(dtype)


class _Labelled(NamedTuple):
    x: Tensor
    labels: Sequence[Hashable]
    """One for each axis. Those that are equal run in step, and None stays at position 0."""


def _contract(
    factors: Sequence[_Labelled],
    kept: Sequence[Hashable],
    size_of: dict[Hashable, Dim],
    dtype: DType,
) -> Tensor:
    """The product of the factors, summed over each label that is not kept."""
    present = dict.fromkeys(label for _, labels in factors for label in labels)
    summed = [label for label in present if label is not None and label not in kept]

    def term(*i: Expr) -> Expr:
        at = dict(zip([*kept, *summed], i, strict=True))
        values = (x[tuple(at.get(label, 0) for label in labels)] for x, labels in factors)
        product = functools.reduce(times, (cast(value, dtype) for value in values))
        # NumPy adds even a single product to zero, so that it is never -0.0.
        return product + 0.0 if product.is_float and len(factors) > 1 and not summed else product

    shape, steps = ([size_of[label] for label in labels] for labels in (kept, summed))
    return reduce(shape, steps, term, plus, 0) if summed else compute(shape, term)


def _sum_of_products(name: str, factors: Sequence[_Labelled], kept: Sequence[Hashable]) -> Tensor:
    """Two factors at a time, first those that leave the fewest axes."""
    dtype = result_dtype(name, *(x for x, _ in factors), weak=False)
    size_of: dict[Hashable, Dim] = {}
    for x, labels in factors:
        for label, size in zip(labels, x.shape, strict=True):
            [size_of[label]] = broadcast_shapes(
                f"{name}, for {label!r}", [size_of.get(label, 1)], [size]
            )

    def prepared(x: Tensor, labels: Sequence[Hashable]) -> _Labelled:
        pairs = zip(labels, x.shape, strict=True)
        is_spread = [
            sizes.is_one(size) and not sizes.is_one(size_of[label]) for label, size in pairs
        ]
        return _Labelled(
            x.astype(dtype), [None if no else a for a, no in zip(labels, is_spread, strict=True)]
        )

    def left_by(pair: tuple[int, int]) -> list[Hashable]:
        others = (labels for k, (_, labels) in enumerate(waiting) if k not in pair)
        needed = set(kept).union(*others) - {None}
        return list(dict.fromkeys(a for k in pair for a in waiting[k].labels if a in needed))

    waiting, wide = [prepared(*factor) for factor in factors], accumulator(dtype)
    while len(waiting) > 2:
        pair = min(
            itertools.combinations(range(len(waiting)), 2), key=lambda two: len(left_by(two))
        )
        product = _contract([waiting[k] for k in pair], left_by(pair), size_of, wide)
        waiting = [
            _Labelled(product, left_by(pair)),
            *(x for k, x in enumerate(waiting) if k not in pair),
        ]
    return _contract(waiting, kept, size_of, wide).astype(dtype)


@view
def einsum(subscripts: str, *operands: Tensor) -> Tensor:
    """A sum of products in Einstein's notation, with `...` and an optional `->`.

    >>> lf.einsum("ij,j->i", [[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    inputs, output = parse(subscripts, [x.ndim for x in operands])
    for number, (x, labels) in enumerate(zip(operands, inputs, strict=True)):
        for axis, label in enumerate(labels):
            message = f"einsum: operand {number} has sizes {{0}} and {{1}} for {label!r}"
            agree(x.shape[labels.index(label)], x.shape[axis], message)
    result = _sum_of_products("einsum", list(map(_Labelled, operands, inputs)), output)
    if len(operands) > 1 or set(inputs[0]) != set(output) or not result.ndim:
        result = result.detached()
        result._is_scalar, result._in_c_order = not result.ndim, result.ndim < 2
        return result

    def read(base: Tensor) -> Tensor:
        return _sum_of_products("einsum", [_Labelled(base, inputs[0])], output).detached()

    def written(base: Tensor, new: Tensor) -> Tensor:
        numbers = compute(base.shape, lambda *i: cast(ravel(i, extents(base.shape)), INT64))
        changed: Tensor = base.flatten().at[read(numbers)].set(new).reshape(base.shape)
        return changed

    link = Link(operands[0], read, written, lambda _: [None] * result.ndim)
    return view_of(link, keeps_order=False, made=result.detached())


@operator
def tensordot(x1: Tensor, x2: Tensor, axes: Any = 2) -> Tensor:
    """Sums over the last `axes` axes of `x1` and the first of `x2`, or over two lists of axes."""
    if arguments.is_sequence(axes):
        if len(axes) != 2:
            raise ValueError(f"axes must be a count or two lists of axes, got {axes!r:.60}")
        left, right = (
            arguments.axes(arguments.several(given), x.ndim, "axes")
            for given, x in zip(axes, (x1, x2), strict=True)
        )
    else:
        count, most = arguments.integer(axes, "axes"), min(x1.ndim, x2.ndim)
        if not 0 <= count <= most:
            raise ValueError(f"axes must lie in [0, {most}] for these arrays, got {count}")
        left, right = list(range(x1.ndim - count, x1.ndim)), list(range(count))
    if len(left) != len(right):
        raise ValueError(f"axes must name as many axes of x2 as of x1, got {left} and {right}")
    first, second = list(range(x1.ndim)), list(range(x1.ndim, x1.ndim + x2.ndim))
    for a, b in zip(left, right, strict=True):
        message = f"tensordot: axis {a} of x1 has size {{0}}, but axis {b} of x2 has {{1}}"
        agree(x1.shape[a], x2.shape[b], message)
        second[b] = a
    kept = [label for label in first + second if label not in left]
    return _sum_of_products("tensordot", [_Labelled(x1, first), _Labelled(x2, second)], kept)


@operator
def vecdot(x1: Tensor, x2: Tensor, axis: int = -1) -> Tensor:
    """The dot products along `axis`. The other axes are broadcast."""
    for name, x in (("x1", x1), ("x2", x2)):
        arguments.require_rank(x, name, 1)
    a, b = (moveaxis(x, arguments.axis(axis, x.ndim), -1) for x in (x1, x2))
    agree(a.shape[-1], b.shape[-1], "vecdot: x1 has size {0} along axis, but x2 has {1}")
    factors = [_Labelled(x, range(-x.ndim, 0)) for x in (a, b)]
    return _sum_of_products("vecdot", factors, range(-max(a.ndim, b.ndim), -1))
