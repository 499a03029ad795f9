"""`np.r_` and `np.c_`, which join what stands between their brackets."""

from collections.abc import Sequence
from typing import Any

from linfuse.dialect.core.conversion import as_in_numpy
from linfuse.dialect.core.promotion import result_dtype
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ops import creation, joining, reshaping

from .creators import CREATORS
from .ufuncs import refuse


def concatenated(name: str, key: Any) -> Tensor:
    """`np.r_[key]` or `np.c_[key]`, by the name `r_` or `c_`."""
    parts = [_part(name, item) for item in (key if isinstance(key, tuple) else [key])]
    dtype, rank = result_dtype(name, *parts), 1 if name == "r_" else 2
    parts = [reshaping.expand_dims(creation.asarray(x, dtype), range(x.ndim, rank)) for x in parts]
    return joining.concat(parts, 0 if name == "r_" else -1)


def with_weak_numbers(arrays: Sequence[Any]) -> list[Tensor]:
    """For `np.concatenate` with `axis=None`, where a Python number takes the arrays' dtype too."""
    parts = [as_in_numpy(x, f"arrays[{k}]") for k, x in enumerate(arrays)]
    dtype = result_dtype("concatenate", *parts)
    return [creation.asarray(x, dtype) if x.weak else x for x in parts]


def _part(name: str, item: Any) -> Tensor:
    if isinstance(item, str):
        refuse(name, f" with the directive {item!r:.20}")
    if not isinstance(item, slice):
        return as_in_numpy(item, f"an item of np.{name}")
    start = 0 if item.start is None else item.start
    if isinstance(item.step, complex):
        return CREATORS["linspace"](start, item.stop, int(abs(item.step)))
    return CREATORS["arange"](start, item.stop, item.step)
