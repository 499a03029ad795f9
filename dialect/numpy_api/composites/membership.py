"""`np.isin`."""

import functools
from typing import Any

from linfuse.dialect.builder import Expr, index
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import compute, element, filled
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.forms.routines import routine
from linfuse.dialect.forms.windows import uninitialized
from linfuse.dialect.ir.dtypes import BOOL, DType, is_time
from linfuse.dialect.ir.scalars import cast, sorts_before
from linfuse.dialect.ir.times import Time, is_same_unit, placed, require_alike
from linfuse.dialect.ops.searching import searchsorted
from linfuse.dialect.ops.sorting import sort

from .declaring import numpy_function

MAX_LISTED = 12
"""So many tests are comparisons that fuse with their neighbours. More are slower than a lookup."""


@numpy_function
def isin(
    element: Tensor,
    test_elements: Tensor,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Any:
    """Dtypes compare exactly, as in all searches. `assume_unique` and `kind` change no result."""
    x, tests = element, test_elements.reshape(-1)
    if kind is not None and arguments.choice(kind, "kind", "sort", "table") == "table":
        if any(y.dtype.kind not in "biu" for y in (x, tests)):
            raise ValueError(
                f"kind='table' needs integers or bools, got {x.dtype} and {tests.dtype}"
            )
    if sizes.identical(tests.size, 0):
        return filled(x.shape, bool(invert), BOOL)
    if is_time(x.dtype) or is_time(tests.dtype):
        require_alike("isin", [x.dtype, tests.dtype])
    if isinstance(tests.size, int) and tests.size <= MAX_LISTED:
        return _is_listed(x, tests, bool(invert))
    return _is_member(x.reshape(-1), tests, bool(invert)).reshape(x.shape)


def _narrowed(test: Expr, dtype: DType) -> tuple[Expr, Expr]:
    """A test in the dtype of the elements, and whether any of those can equal it."""
    if isinstance(test, Time):
        count = test if is_same_unit(test.dtype, dtype) else placed(test, dtype).floor
        return (time := Time(count.value, dtype)), time == test
    near = cast(test, dtype)
    return near, (near == near) & ~(sorts_before(near, test) | sorts_before(test, near))


def _is_listed(x: Tensor, tests: Tensor, invert: bool) -> Tensor:
    listed = [_narrowed(element(tests, k), x.dtype) for k in range(tests.size)]

    def body(*i: Expr) -> Expr:
        hits = ((x[i] == test) & is_valid for test, is_valid in listed)
        found: Expr = functools.reduce(Expr.__or__, hits)
        return ~found if invert else found

    return compute(x.shape, body)


def _is_member(x: Tensor, tests: Tensor, invert: bool) -> Tensor:
    def by_search() -> list[Tensor]:
        # A search would specialize the function on a length that it can tell.
        length = sizes.symbol(index(sizes.extent(tests.size)))
        ordered = Tensor(sort(tests).value, tests.dtype, [length])
        found = (searchsorted(ordered, x) != searchsorted(ordered, x, "right")) & (x == x)
        return [~found if invert else found]

    def narrowed(part: int) -> Tensor:
        return compute(tests.shape, lambda k: _narrowed(tests[k], x.dtype)[part])

    is_plain = x.dtype == tests.dtype and x.dtype.kind in "biu"
    inputs = [x, tests] if is_plain else [x, narrowed(0), narrowed(1)]
    return routine("members", inputs, [uninitialized(x.shape, BOOL)], by_search, invert=invert)[0]
