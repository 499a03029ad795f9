"""Windows that slide over an array, and the sums of products over them."""

from typing import Any

from linfuse.dialect.builder import Expr, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import check_rank, compute, element, reduce
from linfuse.dialect.core.conversion import as_shared, list_as
from linfuse.dialect.core.promotion import result_dtype
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Link, Tensor
from linfuse.dialect.core.views import view_of
from linfuse.dialect.ir.dtypes import accumulator, is_time
from linfuse.dialect.numpy_api.ufuncs import refuse
from linfuse.dialect.ops import arithmetic, reshaping

from .declaring import as_array, numpy_function, numpy_function_in
from .shapes import at_least


@numpy_function_in("lib.stride_tricks")
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, writeable: bool = False
) -> Tensor:
    if arguments.flag(writeable, "writeable"):
        refuse("lib.stride_tricks.sliding_window_view", " with writeable=True")
    x, window = as_shared(list_as(x, None, "x"), "x"), arguments.shape(window_shape, "window_shape")
    named = range(x.ndim) if axis is None else arguments.several(axis)
    axes = [arguments.axis(k, x.ndim) for k in named]
    if len(axes) != len(window):
        raise ValueError(f"window_shape must have a size for {len(axes)} axes, got {len(window)}")
    check_rank(x.ndim + len(window))
    starts = list(x.shape)
    for along, length in zip(axes, window, strict=True):
        message = f"window_shape must be at most {{1}} along axis {along}, got {{0}}"
        sizes.require(length, "<=", starts[along], ValueError, message)
        starts[along] += 1 - length

    def read(base: Tensor) -> Tensor:
        def within(*i: Expr) -> Expr:
            position = list(i[: base.ndim])
            for along, step in zip(axes, i[base.ndim :], strict=True):
                position[along] += step
            return element(base, *position)

        return compute([*starts, *window], within)

    link = Link(x, read, None, lambda strides: [*strides, *(strides[k] for k in axes)])
    return view_of(link, keeps_order=False)


@numpy_function
def correlate(a: Any, v: Any, mode: str = "valid") -> Tensor:
    return _slid("correlate", as_array(a, "a"), as_array(v, "v"), mode)


@numpy_function
def convolve(a: Any, v: Any, mode: str = "full") -> Tensor:
    return _slid("convolve", at_least(1, as_array(a, "a")), at_least(1, as_array(v, "v")), mode)


def _slid(name: str, a: Tensor, v: Tensor, mode: Any) -> Tensor:
    mode = arguments.choice(mode, "mode", "valid", "same", "full")
    for key, x in (("a", a), ("v", v)):
        arguments.require_rank(x, key, 1, 1)
        sizes.require(x.size, ">", 0, ValueError, f"{name}: {key} must not be empty")
        if is_time(x.dtype):
            refuse(name, " of times or durations")
    dtype = result_dtype(name, a, v)
    a, v = (x.astype(dtype).astype(accumulator(dtype)) for x in (a, v))
    if name == "convolve":
        v = reshaping.flip(v)
    # The full result begins where only the last of `v` meets `a`. The other modes cut its ends.
    n, m = a.size, v.size
    short = n - sizes.at_least(n - m, 0)
    skipped, count = {"full": (0, n + m - 1), "valid": (short - 1, n + m + 1 - 2 * short)}.get(
        mode, ((short - 1) // 2, n + m - short)
    )
    if mode == "same" and name == "correlate":  # NumPy swaps a longer `v`, and reverses the result.
        is_swapped = -sizes.at_least(-sizes.at_least(m - n, 0), -1)
        skipped = (short - 1 + is_swapped) // 2
    return correlation(a, v, skipped + 1 - m, count).astype(dtype)


def correlation(x: Tensor, weights: Tensor, shift: Dim, count: Dim) -> Tensor:
    first, size = sizes.extent(shift), sizes.extent(x.size)

    def term(i: Expr, k: Expr) -> Expr:
        at = i + k + first
        is_inside = at.compare("ult", size)
        product = arithmetic.times(element(x, select(is_inside, at, 0)), weights[k,])
        return select(is_inside, product, 0)

    return reduce([count], [weights.size], term, arithmetic.plus, 0)
