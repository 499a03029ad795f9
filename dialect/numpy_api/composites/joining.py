"""Joining and splitting."""

from typing import Any

from linfuse.dialect.core import arguments, sizes, stand_ins
from linfuse.dialect.core.tensor import MAX_ROWS, Tensor
from linfuse.dialect.forms import windows
from linfuse.dialect.forms.windows import Span
from linfuse.dialect.ops import (
    creation,
    joining,
    repeating,
)
from linfuse.dialect.support import scope

from .declaring import COMPOSITES, at, numpy_function, tensors
from .keywords import joined
from .shapes import at_least


@numpy_function
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    arrays = [at_least(1, x) for x in tensors(tup)]
    return joined("concat", arrays, int(arrays[0].ndim > 1), dtype, casting)


@numpy_function
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    return joined("concat", [at_least(2, x) for x in tensors(tup)], 0, dtype, casting)


@numpy_function
def dstack(tup: Any) -> Tensor:
    return joining.concat([COMPOSITES["atleast_3d"](x) for x in tensors(tup)], 2)


@numpy_function
def column_stack(tup: Any) -> Tensor:
    return joining.concat([x if x.ndim > 1 else x.reshape(-1, 1) for x in tensors(tup)], 1)


@numpy_function
def append(arr: Tensor, values: Tensor, axis: int | None = None) -> Tensor:
    return joining.concat([arr, values], axis)


def _parts(ary: Tensor, cuts: Any, axis: int, are_equal: bool) -> list[Tensor]:
    axis, cuts = arguments.axis(axis, ary.ndim), stand_ins.static(cuts)
    if isinstance(cuts, Tensor) and cuts.ndim and cuts.resolve is None:
        message = (
            "indices_or_sections must be a number or a list, but got a traced array; for the "
            "total of each part, use np.add.reduceat or np.bincount"
        )
        scope.refuse(TypeError(message))
    if not arguments.is_sequence(cuts):
        count = arguments.integer(cuts, "indices_or_sections")
        if not 1 <= count <= MAX_ROWS:
            raise ValueError(f"indices_or_sections must lie in [1, {MAX_ROWS}], got {count}")
        each = ary.shape[axis] // count
        if are_equal:
            message = f"an axis of size {{0}} cannot be split into {count} equal parts"
            sizes.require(ary.shape[axis], "==", each * count, ValueError, message)
        rest = 0 if are_equal else ary.shape[axis] - each * count
        # The first `rest` parts are one longer. `minimum` would specialize on that number.
        cuts = [each * k - sizes.at_least(-rest, -k) for k in range(1, count)]
    ends = zip([None, *cuts], [*cuts, None], strict=True)
    return [ary[at(axis, slice(*pair))] for pair in ends]


@numpy_function
def split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    return _parts(ary, indices_or_sections, axis, True)


@numpy_function
def array_split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    return _parts(ary, indices_or_sections, axis, False)


@numpy_function
def hsplit(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    arguments.require_rank(ary, "ary", 1)
    return _parts(ary, indices_or_sections, int(ary.ndim > 1), True)


@numpy_function
def vsplit(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    arguments.require_rank(ary, "ary", 2)
    return _parts(ary, indices_or_sections, 0, True)


@numpy_function
def dsplit(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    arguments.require_rank(ary, "ary", 3)
    return _parts(ary, indices_or_sections, 2, True)


@numpy_function
def resize(a: Tensor, new_shape: Any) -> Tensor:
    shape, flat = arguments.shape(new_shape, "new_shape"), a.reshape(-1)
    if is_empty := sizes.decided(flat.size, "==", 0):
        return creation.zeros(shape, a.dtype)
    if is_empty is None:  # If the data leave no element, a single zero is repeated.
        flat = joining.concat([flat, creation.zeros(sizes.at_least(1 - flat.size, 0), a.dtype)])
    count = sizes.total(shape)
    copies = count // flat.size
    rest = windows.part_of(flat, [Span(0, count - copies * flat.size)])
    return joining.concat([repeating.tile(flat, copies), rest]).reshape(shape)
