"""NumPy's functions that make an array, which no array of ours can take over by a protocol.

The user's code reaches these through its stand-in for `numpy`. Their parameters are NumPy's.
"""

import functools
from collections.abc import Callable
from typing import Any

from linfuse.dialect.core import arguments, views
from linfuse.dialect.core.conversion import as_shared, as_tensor, list_as
from linfuse.dialect.core.tensor import Link, Tensor
from linfuse.dialect.ir.dtypes import as_dtype, zone_of
from linfuse.dialect.ops import creation, reshaping

from .ufuncs import refuse


def _new(x: Tensor, order: Any = "C") -> Tensor:
    x._is_scalar, x._in_c_order = False, x.ndim < 2 or order in ("C", None)
    return x


def _filled(create: Callable[..., Tensor], shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return _new(create(shape, dtype), order)


def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Tensor:
    return _new(creation.full(shape, fill_value, dtype), order)


def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None, order: Any = "C") -> Tensor:
    return _new(creation.eye(N, M, k, dtype), order)


def _tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Tensor:
    return creation.tril(creation.ones((N, N if M is None else M), dtype), k)


def _arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    first = 0 if start is None else start
    return creation.arange(first, stop, 1 if step is None else step, dtype)


def _linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    if retstep:
        refuse("linspace", " with retstep=True")
    arguments.axis(axis, 1)
    return creation.linspace(start, stop, num, endpoint, dtype=dtype)


def _array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Tensor:
    dtype = None if dtype is None else as_dtype(dtype, "dtype", times=True)
    x = (as_tensor if copy else as_shared)(list_as(object, dtype, "object"), "object")
    is_same = dtype is None or (dtype == x.dtype and zone_of(dtype) == zone_of(x.dtype))
    if copy or not is_same or x._is_scalar:
        is_ordered = order == "C" or (order != "F" and x._in_c_order)
        x = _new(creation.asarray(x, dtype, copy=copy).detached(), "C" if is_ordered else "F")
    elif order == "C":
        x = _contiguous(x)
    elif order == "F" and x.ndim:
        x = _contiguous(x.T).T
    return reshaping.expand_dims(x, range(ndmin - x.ndim)) if ndmin > x.ndim else x


def _contiguous(x: Tensor) -> Tensor:
    """`x` where that is contiguous, and else a copy."""
    is_shared = views.contiguity(x)
    view = views.view_of(Link(x, Tensor.detached, lambda _, new: new, list, is_shared))
    view._in_c_order = True
    return view


def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Tensor:
    return _array(a, dtype, copy=copy, order=order)


CREATORS: dict[str, Callable[..., Tensor]] = {
    "arange": _arange,
    "array": _array,
    "asanyarray": _asarray,
    "asarray": _asarray,
    "ascontiguousarray": lambda a, dtype=None: _array(a, dtype, copy=None, order="C", ndmin=1),
    "asfortranarray": lambda a, dtype=None: _array(a, dtype, copy=None, order="F", ndmin=1),
    "empty": functools.partial(_filled, creation.empty),
    "eye": _eye,
    "full": _full,
    "identity": lambda n, dtype=None: _eye(n, dtype=dtype),
    "linspace": _linspace,
    "ones": functools.partial(_filled, creation.ones),
    "tri": _tri,
    "zeros": functools.partial(_filled, creation.zeros),
}
