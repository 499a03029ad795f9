"""Windows that slide over an array, and the sums of products over them."""

from typing import Any

from linfuse.dialect.builder import Expr, index, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import check_rank, compute, element, from_elements, reduce
from linfuse.dialect.core.conversion import as_shared, list_as
from linfuse.dialect.core.promotion import result_dtype
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Link, Tensor
from linfuse.dialect.core.views import view_of
from linfuse.dialect.forms import windows
from linfuse.dialect.forms.routines import routine
from linfuse.dialect.ir.dtypes import BOOL, FLOAT32, INT64, accumulator, is_time
from linfuse.dialect.ir.scalars import cast
from linfuse.dialect.numpy_api.ufuncs import refuse
from linfuse.dialect.ops import contractions, reshaping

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
    dtype, is_reversed = result_dtype(name, a, v), name == "convolve"
    # A sum of zeros and ones in floats never comes back to zero, as one in integers could.
    a, v = (
        x.astype(dtype).astype(FLOAT32 if dtype == BOOL else accumulator(dtype)) for x in (a, v)
    )
    n, m = a.size, v.size
    if mode == "valid" and sizes.decided(n, "==", m):  # One sum, which all threads can share.
        total = contractions.tensordot(a, v[::-1] if is_reversed else v, 1)
        return total.reshape(1).astype(dtype)

    # The full result begins where the ends of the operands meet. The other modes cut it short.
    long = m + sizes.at_least(n - m, 0)
    cut = {"full": 0, "same": 1, "valid": 2}[mode] * (n + m - long - 1)
    # NumPy's `correlate` swaps a longer `v` and reverses the result, which moves an uneven cut.
    is_mirrored = 0 if is_reversed else -sizes.at_least(n - long, -1)
    front = (cut + is_mirrored) // 2
    count = n + m - 1 - cut
    if not sizes.is_long(m - n, 0):
        return _sums(a, v, front + 1 - m, count, is_reversed).astype(dtype)
    if is_reversed:
        return _sums(v, a, front + 1 - n, count, True).astype(dtype)
    return reshaping.flip(_sums(v, a, cut - front + 1 - n, count, False)).astype(dtype)


def _sums(x: Tensor, weights: Tensor, shift: Dim, count: Dim, is_reversed: bool) -> Tensor:
    """For each `i`, the sum of `x[i + k + shift] * weights[k]` where `x` has that element."""
    first, size, steps = map(sizes.extent, (shift, x.size, weights.size))

    def term(i: Expr, k: Expr) -> Expr:
        at = i + k + first
        is_inside = at.compare("ult", size)
        weight = element(weights, -k + steps - 1 if is_reversed else k)
        return select(is_inside, element(x, select(is_inside, at, 0)) * weight, 0)

    [sums] = routine(
        "correlate",
        [x, weights, from_elements([cast(index(first), INT64)], ())],
        [windows.uninitialized([count], x.dtype)],
        lambda: [reduce([count], [weights.size], term, Expr.__add__, 0)],
        reversed=is_reversed,
    )
    return sums
