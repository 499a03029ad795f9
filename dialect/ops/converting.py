"""Dtypes."""

from typing import Any

from linfuse.dialect.builder import Expr
from linfuse.dialect.core import arguments
from linfuse.dialect.core.promotion import map_elements
from linfuse.dialect.core.registry import Device, operator, view
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.checks import RangeError, check
from linfuse.dialect.ir.dtypes import (
    BOOL,
    INT64,
    UINT64,
    DType,
    as_dtype,
    element_type,
    is_integer,
    is_time,
    zone_of,
)
from linfuse.dialect.ir.scalars import cast, dtype_of, typed
from linfuse.dialect.ir.times import Time, described, refuse, require_alike
from linfuse.dialect.ir.units import has_unit


def _converted(x: Expr, dtype: DType) -> Expr:
    if isinstance(x, Time) and not is_time(dtype):
        if dtype != INT64:
            refuse(f"astype: {x.dtype} can become another unit or int64, but not {dtype}")
        return x.count
    if is_time(dtype) and is_integer(dtype_of(x)):
        if dtype.kind == "M" and not has_unit(dtype):
            raise TypeError("astype: integers need a unit to become times, as in 'datetime64[s]'")
        count = cast(x, INT64)
        if dtype_of(x) == UINT64:
            check(count >= 0, RangeError, f"{dtype} cannot hold a count from 2**63 on")
        return Time(count.value, dtype)
    if is_time(dtype) and x.is_float:
        refuse(
            f"astype: {dtype} takes whole counts, got {dtype_of(x)}; convert that to int64 first"
        )
    return cast(x, dtype)


@view
def astype(x: Tensor, dtype: Any, *, copy: bool = True, device: Device = None) -> Tensor:
    """Converts each element to `dtype`. Integers wrap, and floats are truncated towards zero.

    A time is rounded down to its new unit. Its count is an int64, and any integer can be a count.

    >>> lf.astype([1.9, -1.9], "int8")
    array([ 1, -1], dtype=int8)
    """
    dtype, copies = as_dtype(dtype, "dtype", times=True), arguments.flag(copy, "copy")
    if zone_of(x.dtype) and dtype.kind == "M" and not zone_of(dtype):
        refuse(
            f"astype: {described(x.dtype)} cannot become {dtype}, as jit knows no zone's offsets; "
            "take the zone away before the call, as tz_localize(None) does"
        )
    if x.dtype.kind == dtype.kind and is_time(dtype):
        require_alike("astype", [x.dtype, dtype], in_one_scale=False)
        dtype = dtype if has_unit(dtype) else x.dtype
    if dtype == x.dtype and not x.weak and zone_of(dtype) == zone_of(x.dtype):
        return x.detached() if copies else x
    result = map_elements("astype", lambda a: _converted(a, dtype), [x], [x.dtype])
    result._is_scalar, result._in_c_order = x._is_scalar, x._in_c_order
    return result


@operator
def bitcast(x: Tensor, dtype: Any) -> Tensor:
    """Reads each element's bits as a dtype of the same size, like `x.view(dtype)`.

    >>> lf.bitcast(np.float32([1]), "uint32")
    array([1065353216], dtype=uint32)
    """
    dtype = as_dtype(dtype, "dtype", times=True)
    if zone_of(x.dtype) and is_time(dtype) and not zone_of(dtype):
        refuse(f"a view of {described(x.dtype)} as {dtype} would lose the zone")
    if dtype.itemsize != x.dtype.itemsize:
        raise ValueError(f"dtype must have {x.dtype.itemsize} bytes, like {x.dtype}; got {dtype}")
    if BOOL in (x.dtype, dtype):
        return x.astype(dtype)
    type = element_type(dtype)
    return map_elements(
        "bitcast",
        lambda a: typed(Expr(a.value).convert("arith.bitcast", type).value, dtype),
        [x],
        [x.dtype],
    )
