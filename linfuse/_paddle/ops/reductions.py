"""Reductions, scans and sorting. An empty list of axes stands for all."""

import math
from collections.abc import Callable
from typing import Literal

from linfuse._paddle.program import Type
from linfuse._paddle.rules import Axes, Axis, OneDim, rule
from linfuse._paddle.values import xp
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import named

from .elementwise import real


def _reduce(name: str, x: Tensor, axes: list[int], keepdim: bool) -> Tensor:
    function: Callable[..., Tensor] = getattr(xp, name)
    return function(x, axis=tuple(axes) if axes and x.ndim else None, keepdims=keepdim)


def _with_axes_as_operand(name: str) -> Callable[..., Tensor]:
    def apply(x: Tensor, axes: Axes, *, keepdim: bool, reduce_all: bool = False) -> Tensor:
        return _reduce(name, x, [] if reduce_all else axes, keepdim)

    return apply


def _with_axes_as_attribute(name: str) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, axis: list[int], keepdim: bool, reduce_all: bool = False) -> Tensor:
        return _reduce(name, x, [] if reduce_all else axis, keepdim)

    return apply


def _position_of(name: str) -> Callable[..., Tensor]:
    def apply(x: Tensor, axis: Axis, *, keepdims: bool, flatten: bool) -> Tensor:
        function: Callable[..., Tensor] = getattr(xp, name)
        return function(x, axis=None if flatten or not x.ndim else axis, keepdims=keepdims)

    return apply


for _name in ("max", "min", "prod"):
    rule(_name)(_with_axes_as_operand(_name))
for _name in ("all", "any", "logsumexp"):
    rule(_name)(_with_axes_as_attribute(_name))
for _name in ("max", "min"):
    rule(f"a{_name}")(_with_axes_as_attribute(_name))
    rule(f"arg{_name}")(_position_of(f"arg{_name}"))


@rule("sum")
def total(x: Tensor, axes: Axes, *, keepdim: bool, dtype: str, result: Type) -> Tensor:
    is_cast = not dtype.startswith("Undefined")
    return _reduce("sum", xp.astype(x, named(result.dtype)) if is_cast else x, axes, keepdim)


@rule()
def mean(x: Tensor, axes: Axes, *, keepdim: bool) -> Tensor:
    return xp.astype(_reduce("mean", x, axes, keepdim), x.dtype)


@rule()
def p_norm(x: Tensor, *, porder: float, axis: int, keepdim: bool, asvector: bool) -> Tensor:
    size, axes = abs(real(x)), [] if asvector else [axis]
    if math.isinf(porder):
        return _reduce("max" if porder > 0 else "min", size, axes, keepdim)
    if porder == 0:
        return _reduce("sum", xp.astype(size != 0, size.dtype), axes, keepdim)
    if porder == 1:
        return _reduce("sum", size, axes, keepdim)
    if porder == 2:
        return xp.sqrt(_reduce("sum", size * size, axes, keepdim))
    return xp.pow(_reduce("sum", size**porder, axes, keepdim), 1 / porder)


@rule()
def frobenius_norm(x: Tensor, axes: Axes, *, keep_dim: bool, reduce_all: bool) -> Tensor:
    return xp.sqrt(_reduce("sum", xp.square(real(x)), [] if reduce_all else axes, keep_dim))


@rule()
def dist(x: Tensor, y: Tensor, *, p: float) -> Tensor:
    return p_norm(x - y, porder=p, axis=0, keepdim=False, asvector=True)


@rule()
def cumprod(x: Tensor, *, dim: int, exclusive: Literal[False], reverse: Literal[False]) -> Tensor:
    return xp.cumulative_prod(x, axis=dim) if x.ndim else x


@rule()
def cumsum(
    x: Tensor, axis: Axis, *, flatten: bool, exclusive: Literal[False], reverse: Literal[False]
) -> Tensor:
    return xp.cumulative_sum(xp.reshape(x, -1) if flatten else x, axis=axis)


@rule(results=2)
def topk(x: Tensor, k: OneDim, *, axis: int, largest: bool) -> Tensor:
    return xp.top_k(x, k, axis=axis, mode="largest" if largest else "smallest")


@rule(results=2)
def argsort(x: Tensor, *, axis: int, descending: bool) -> tuple[Tensor, Tensor]:
    order = xp.argsort(x, axis=axis, descending=descending)
    return xp.take_along_axis(x, order, axis=axis), order
