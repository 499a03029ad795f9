"""Dtypes."""

from typing import Any

from linfuse.dialect.core import arguments
from linfuse.dialect.core.promotion import map_elements
from linfuse.dialect.core.registry import Device, operator, view
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import BOOL, as_dtype, element_type
from linfuse.dialect.ir.scalars import cast, typed


@view
def astype(x: Tensor, dtype: Any, *, copy: bool = True, device: Device = None) -> Tensor:
    """Converts each element to `dtype`. Integers wrap, and floats are truncated towards zero.

    >>> lf.astype([1.9, -1.9], "int8")
    array([ 1, -1], dtype=int8)
    """
    dtype, copies = as_dtype(dtype, "dtype"), arguments.flag(copy, "copy")
    if dtype == x.dtype and not x.weak:
        return x.detached() if copies else x
    result = map_elements("astype", lambda a: cast(a, dtype), [x], [x.dtype])
    result._is_scalar, result._in_c_order = x._is_scalar, x._in_c_order
    return result


@operator
def bitcast(x: Tensor, dtype: Any) -> Tensor:
    """Reads each element's bits as a dtype of the same size, like `x.view(dtype)`.

    >>> lf.bitcast(np.float32([1]), "uint32")
    array([1065353216], dtype=uint32)
    """
    dtype = as_dtype(dtype, "dtype")
    if dtype.itemsize != x.dtype.itemsize:
        raise ValueError(f"dtype must have {x.dtype.itemsize} bytes, like {x.dtype}; got {dtype}")
    if BOOL in (x.dtype, dtype):
        return x.astype(dtype)
    type = element_type(dtype)
    return map_elements(
        "bitcast", lambda a: typed(a.convert("arith.bitcast", type).value, dtype), [x], [x.dtype]
    )
