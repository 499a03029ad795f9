"""Functions that update an array in place."""

from typing import Any

import numpy as np

from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.promotion import result_dtype
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.indexing.in_place import require_same_kind
from linfuse.dialect.numpy_api.folds import as_mask
from linfuse.dialect.numpy_api.ufuncs import updatable
from linfuse.dialect.ops import creation
from linfuse.dialect.ops.comparisons import where as choose

from .declaring import numpy_function


@numpy_function
def copyto(dst: Any, src: Tensor, casting: str = "same_kind", where: Any = True) -> None:
    target = updatable(dst, "copyto")
    if not src.weak and not np.can_cast(src.dtype, target.dtype, casting):  # type: ignore[arg-type]
        raise TypeError(f"numpy.copyto cannot cast {src.dtype} to {target.dtype} as {casting!r}")
    if src.weak and casting != "unsafe":
        require_same_kind("copyto", result_dtype("copyto", src, target), target)
    new = target.at[...].set(src)
    target[...] = new if where is True else choose(as_mask(where, target), new, target)


@numpy_function
def put(a: Any, ind: Tensor, v: Any) -> None:
    target, message = updatable(a, "put"), "put: a must have an element to replace, got none"
    sizes.require(target.size, ">=", sizes.minimum(ind.size, 1), IndexError, message)
    target.flat[ind.reshape(-1)] = v


@numpy_function
def putmask(a: Any, mask: Tensor, values: Any) -> None:
    target = updatable(a, "putmask")
    new = target.copy()
    new.flat[:] = values
    target[...] = choose(mask.reshape(target.shape), new, target)


@numpy_function
def fill_diagonal(a: Any, val: Any) -> None:
    target = updatable(a, "fill_diagonal")
    arguments.require_rank(target, "a", 2, 2)
    side = sizes.minimum(*target.shape)
    target.flat[creation.arange(side) * (target.shape[1] + 1)] = val
