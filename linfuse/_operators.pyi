# `make docs` writes this file with tools/type_stubs.py. Change the operators, not this.
# ruff: noqa
# fmt: off
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn, SupportsFloat, TypeAlias
from linfuse.dialect.core.hints import ArrayLike, DTypeLike, Flag, Integer, Integers
from numpy import e as e, inf as inf, nan as nan, newaxis as newaxis, pi as pi, bool as bool, int8 as int8, int16 as int16, int32 as int32, int64 as int64, uint8 as uint8, uint16 as uint16, uint32 as uint32, uint64 as uint64, float16 as float16, float32 as float32, float64 as float64
from ._types import AnyArray, Array
bfloat16: type[Any]
class _TopK(NamedTuple): values: Array; indices: Array
class _UniqueCountsResult(NamedTuple): values: Array; counts: Array
class _UniqueInverseResult(NamedTuple): values: Array; inverse_indices: Array
class _UniqueAllResult(NamedTuple): values: Array; indices: Array; inverse_indices: Array; counts: Array

def abs(x: ArrayLike, *, out: Any = None) -> Array: """The absolute value."""
def acos(x: ArrayLike, *, out: Any = None) -> Array: """The inverse cosine."""
def acosh(x: ArrayLike, *, out: Any = None) -> Array: """The inverse hyperbolic cosine."""
def add(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 + x2`."""
def all(x: ArrayLike, axis: Integers | None = None, *, keepdims: Flag = False, out: Any = None) -> Array: """Whether no element over `axis` is zero."""
def any(x: ArrayLike, axis: Integers | None = None, *, keepdims: Flag = False, out: Any = None) -> Array: """Whether some element over `axis` is not zero."""
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: DTypeLike | None = None, *, device: Any = None, out: Any = None) -> Array: """The numbers from `start` up to but not including `stop`. `arange(n)` starts at 0.

    >>> lf.arange(1, 10, 4)
    array([1, 5, 9])"""
def argmax(x: ArrayLike, axis: Integer | None = None, *, keepdims: Flag = False, out: Any = None) -> Array: """The first position of the largest element, or of NaN, along `axis` or in the flat array.

    >>> lf.argmax([1, 9, 9])
    array(1)"""
def argmin(x: ArrayLike, axis: Integer | None = None, *, keepdims: Flag = False, out: Any = None) -> Array: """The first position of the smallest element, or of NaN, along `axis` or in the flat array."""
def argsort(x: ArrayLike, axis: Integer | None = -1, *, descending: Flag = False, stable: Flag = True, out: Any = None) -> Array: """The positions that put the elements in order. Equal ones keep their order."""
def asarray(obj: ArrayLike, dtype: DTypeLike | None = None, *, device: Any = None, copy: Flag | None = None, out: Any = None) -> Array: """An array, list or number as an array; inside `jit`, as a traced one."""
def asin(x: ArrayLike, *, out: Any = None) -> Array: """The inverse sine."""
def asinh(x: ArrayLike, *, out: Any = None) -> Array: """The inverse hyperbolic sine."""
def astype(x: ArrayLike, dtype: DTypeLike, *, copy: Flag = True, device: Any = None, out: Any = None) -> Array: """Converts each element to `dtype`. Integers wrap, and floats are truncated towards zero.

    A time is rounded down to its new unit. Its count is an int64, and any integer can be a count.

    >>> lf.astype([1.9, -1.9], "int8")
    array([ 1, -1], dtype=int8)"""
def atan(x: ArrayLike, *, out: Any = None) -> Array: """The inverse tangent."""
def atan2(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """The angle of the point `(x2, x1)`, from -pi to pi."""
def atanh(x: ArrayLike, *, out: Any = None) -> Array: """The inverse hyperbolic tangent."""
def bincount(x: ArrayLike, weights: ArrayLike | None = None, minlength: Any = 0, *, out: Any = None) -> Array: """How often each integer from 0 occurs in a vector, or the sum of its `weights` in float64.

    >>> lf.bincount([0, 2, 2])
    array([1, 0, 2])"""
def bitcast(x: ArrayLike, dtype: DTypeLike, *, out: Any = None) -> Array: """Reads each element's bits as a dtype of the same size, like `x.view(dtype)`.

    >>> lf.bitcast(np.float32([1]), "uint32")
    array([1065353216], dtype=uint32)"""
def bitwise_and(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 & x2`."""
def bitwise_count(x: ArrayLike, *, out: Any = None) -> Array: """The number of bits that are set in the absolute value, as uint8."""
def bitwise_invert(x: ArrayLike, *, out: Any = None) -> Array: """`~x`."""
def bitwise_left_shift(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 << x2`. A count that is negative, or at least the width, gives 0."""
def bitwise_or(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 | x2`."""
def bitwise_right_shift(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 >> x2`. A count that is negative, or at least the width, leaves only the sign."""
def bitwise_xor(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 ^ x2`."""
def broadcast_arrays(*arrays: ArrayLike, out: Any = None) -> tuple[Array, ...]: """Broadcasts the arrays against each other, so that all have one shape."""
def broadcast_to(x: ArrayLike, shape: Integers, *, out: Any = None) -> Array: """Repeats `x` along new axes in front, and along its axes of size 1."""
def bucketize(x: ArrayLike, sorted_sequence: ArrayLike, out_int32: Flag = False, right: Flag = False, name: str | None = None, *, out: Any = None) -> AnyArray: """The bucket of each value, given the sorted boundaries `b` between the buckets.

    Bucket i holds `b[i-1] < x <= b[i]`, or with `right`, `b[i-1] <= x < b[i]`. NaN sorts last,
    and different dtypes compare exactly. `name` is accepted as in Paddle, and has no effect.

    >>> lf.bucketize(np.array([0, 2, 5, 99]), [2, 4, 8])
    array([0, 0, 2, 3])"""
def cbrt(x: ArrayLike, *, out: Any = None) -> Array: """The cube root."""
def ceil(x: ArrayLike, *, out: Any = None) -> Array: """Rounds up to a whole number."""
def clip(x: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None, *, out: Any = None) -> Array: """Limits each element to the range from `min` to `max`; either may be None.

    >>> lf.clip([1, 5, 9], 2, 6)
    array([2, 5, 6])"""
def concat(arrays: Sequence[ArrayLike], axis: Integer | None = 0, *, out: Any = None) -> Array: """Joins arrays along `axis`, or if that is None, their flattened elements.

    >>> lf.concat([[1, 2], [3]])
    array([1, 2, 3])"""
def conj(x: ArrayLike, *, out: Any = None) -> Array: """A copy of `x`, as there are no complex dtypes."""
def copysign(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """The magnitude of `x1` with the sign of `x2`."""
def cos(x: ArrayLike, *, out: Any = None) -> Array: """The cosine."""
def cosh(x: ArrayLike, *, out: Any = None) -> Array: """The hyperbolic cosine."""
def count_nonzero(x: ArrayLike, axis: Integers | None = None, *, keepdims: Flag = False, out: Any = None) -> Array: """How many elements over `axis` are not zero."""
def cumulative_prod(x: ArrayLike, axis: Integer | None = None, dtype: DTypeLike | None = None, *, include_initial: Flag = False, out: Any = None) -> Array: """The running products along `axis`. `include_initial` adds a 1 in front."""
def cumulative_sum(x: ArrayLike, axis: Integer | None = None, dtype: DTypeLike | None = None, *, include_initial: Flag = False, out: Any = None) -> Array: """The running sums along `axis` (optional for a vector). `include_initial` puts a 0 first.

    >>> lf.cumulative_sum([1, 2, 3], include_initial=True)
    array([0, 1, 3, 6])"""
def diff(x: ArrayLike, n: Integer = 1, axis: Integer = -1, prepend: ArrayLike | None = None, append: ArrayLike | None = None, *, out: Any = None) -> Array: """The differences of neighbours along `axis`, taken `n` times. Bools use `!=`."""
def digitize(x: ArrayLike, bins: ArrayLike, right: Flag = False, *, out: Any = None) -> Array: """The bin of each value, for edges that rise or fall. `right` closes a bin on the right.

    >>> lf.digitize([1, 5, 8], [8, 4, 2])
    array([3, 1, 0])"""
def divide(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 / x2`."""
def einsum(subscripts: str, *operands: ArrayLike, out: Any = None) -> Array: """A sum of products in Einstein's notation, with `...` and an optional `->`.

    >>> lf.einsum("ij,j->i", [[1, 2], [3, 4]], [10, 1])
    array([12, 34])"""
def empty(shape: Integers, dtype: DTypeLike | None = None, *, device: Any = None, out: Any = None) -> Array: """An array whose elements are not specified."""
def empty_like(x: ArrayLike, dtype: DTypeLike | None = None, *, device: Any = None, out: Any = None) -> Array: """As `empty`, with the shape and by default the dtype of `x`."""
def equal(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 == x2`."""
def erf(x: ArrayLike, *, out: Any = None) -> Array: """The error function."""
def erfc(x: ArrayLike, *, out: Any = None) -> Array: """`1 - erf(x)`, accurate where that is small."""
def exp(x: ArrayLike, *, out: Any = None) -> Array: """e to the power of each element.

    >>> lf.exp([0.0, -np.inf])
    array([1., 0.])"""
def exp2(x: ArrayLike, *, out: Any = None) -> Array: """2 to the power of each element."""
def expand_dims(x: ArrayLike, axis: Integers | None = 0, *, out: Any = None) -> Array: """Inserts an axis of size 1 at each position that `axis` names in the result."""
def expm1(x: ArrayLike, *, out: Any = None) -> Array: """`exp(x) - 1`, accurate near 0."""
def eye(n_rows: Any, n_cols: Any = None, k: Any = 0, dtype: DTypeLike | None = None, *, device: Any = None, out: Any = None) -> Array: """A matrix with ones on the diagonal that lies `k` above the main one."""
def flip(x: ArrayLike, axis: Integers | None = None, *, out: Any = None) -> Array: """Reverses the order of the elements along `axis`: one, several or all."""
def floor(x: ArrayLike, *, out: Any = None) -> Array: """Rounds down to a whole number."""
def floor_divide(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 // x2`. An integer divided by zero gives 0."""
def fmod(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """The remainder that has the sign of `x1`, as in C."""
def from_dlpack(x: ArrayLike, *, device: Any = None, copy: Flag | None = None, out: Any = None) -> Array: """Another library's array, as by `asarray`."""
def full(shape: Integers, fill_value: ArrayLike, dtype: DTypeLike | None = None, *, device: Any = None, out: Any = None) -> Array: """An array of `shape` that holds `fill_value`, broadcast to it."""
def full_like(x: ArrayLike, fill_value: ArrayLike, dtype: DTypeLike | None = None, *, device: Any = None, out: Any = None) -> Array: """As `full`, with the shape and by default the dtype of `x`."""
def gcd(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """The greatest common divisor of integers, whatever their signs."""
def greater(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 > x2`."""
def greater_equal(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 >= x2`."""
def histogram(x: ArrayLike, bins: ArrayLike | Integer = 10, *, range: Any = None, weights: ArrayLike | None = None, density: Flag = False, out: Any = None) -> tuple[Array, Array]: """The count or weight of the elements in each bin, and the bins' edges.

    `bins` are the edges, or a number of equal bins. Those cover `range`, a pair of numbers, or else
    all of `x`. The last bin holds its right edge too. With `density`, the bins' areas add up to 1.
    Integer weights give int64, or uint64 for uint64, and 16-bit floats give float32.

    >>> lf.histogram([1, 2, 4, 9], [0, 2, 4])
    (array([1, 2]), array([0, 2, 4]))
    >>> lf.histogram([1, 2, 4, 9], 2, range=(0, 10))
    (array([3, 1]), array([ 0.,  5., 10.]))"""
def hypot(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`sqrt(x1**2 + x2**2)`, without overflow or underflow on the way."""
def imag(x: ArrayLike, *, out: Any = None) -> Array: """Zeros, as there are no complex dtypes."""
def isclose(x1: ArrayLike, x2: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: Flag = False, *, out: Any = None) -> Array: """Whether `abs(x1 - x2) <= atol + rtol * abs(x2)`, or both are the same infinity."""
def isfinite(x: ArrayLike, *, out: Any = None) -> Array: """Whether an element is neither infinite nor NaN."""
def isinf(x: ArrayLike, *, out: Any = None) -> Array: """Whether an element is infinite."""
def isnan(x: ArrayLike, *, out: Any = None) -> Array: """Whether an element is NaN."""
def isnat(x: ArrayLike, *, out: Any = None) -> Array: """Whether a time or a duration is NaT.

    >>> lf.isnat(np.array(["2024-03-01", "NaT"], "M8[D]"))
    array([False,  True])"""
def lcm(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """The least common multiple of integers, whatever their signs. It wraps as a product does."""
def less(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 < x2`."""
def less_equal(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 <= x2`."""
def linspace(start: ArrayLike, stop: ArrayLike, num: Any = 50, endpoint: Flag = True, *, dtype: DTypeLike | None = None, device: Any = None, out: Any = None) -> Array: """`num` evenly spaced numbers from `start` to `stop`. `endpoint=False` leaves `stop` out.

    >>> lf.linspace(0, 1, 3)
    array([0. , 0.5, 1. ])"""
def log(x: ArrayLike, *, out: Any = None) -> Array: """The natural logarithm."""
def log10(x: ArrayLike, *, out: Any = None) -> Array: """The logarithm to base 10."""
def log1p(x: ArrayLike, *, out: Any = None) -> Array: """`log(1 + x)`, accurate near 0."""
def log2(x: ArrayLike, *, out: Any = None) -> Array: """The logarithm to base 2."""
def log_softmax(x: ArrayLike, axis: Integers | None = -1, *, out: Any = None) -> Array: """The logarithm of `softmax`, accurate where that underflows."""
def logaddexp(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`log(exp(x1) + exp(x2))`, without overflow on the way."""
def logical_and(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """Whether both elements are true: that is, not zero."""
def logical_not(x: ArrayLike, *, out: Any = None) -> Array: """Whether an element is zero."""
def logical_or(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """Whether either element is true."""
def logical_xor(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """Whether just one of two elements is true."""
def logsumexp(x: ArrayLike, axis: Integers | None = None, *, keepdims: Flag = False, out: Any = None) -> Array: """`log(sum(exp(x)))` over `axis`: one, several or all."""
def matmul(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """The matrix product `x1 @ x2`, with NumPy's rules for vectors and for batch axes.

    >>> lf.matmul([[1, 2], [3, 4]], [10, 1])
    array([12, 34])"""
def matrix_transpose(x: ArrayLike, *, out: Any = None) -> Array: """Swaps the last two axes."""
def max(x: ArrayLike, axis: Integers | None = None, *, keepdims: Flag = False, out: Any = None) -> Array: """The largest element over `axis`: one, several or all. It is NaN if any is.

    >>> lf.max([[1, 9], [3, 4]], axis=1)
    array([9, 4])"""
def maximum(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """The larger of two elements; NaN if either is."""
def mean(x: ArrayLike, axis: Integers | None = None, dtype: DTypeLike | None = None, *, keepdims: Flag = False, out: Any = None) -> Array: """The mean over `axis`: one, several or all. Of integers, it is a float64.

    >>> lf.mean([[1, 2], [3, 5]], axis=0)
    array([2. , 3.5])"""
def meshgrid(*arrays: ArrayLike, indexing: str = 'xy', out: Any = None) -> tuple[Array, ...]: """The coordinate grids of vectors. `"xy"` swaps their first two axes, and `"ij"` does not."""
def min(x: ArrayLike, axis: Integers | None = None, *, keepdims: Flag = False, out: Any = None) -> Array: """The smallest element over `axis`: one, several or all. It is NaN if any is."""
def minimum(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """The smaller of two elements; NaN if either is."""
def moveaxis(x: ArrayLike, source: Integers, destination: Integers, *, out: Any = None) -> Array: """Moves one or several axes to new places, and keeps the others in order."""
def multiply(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 * x2`."""
def negative(x: ArrayLike, *, out: Any = None) -> Array: """`-x`."""
def nextafter(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """The float next to `x1` in the direction of `x2`."""
def nonzero(x: ArrayLike, *, out: Any = None) -> tuple[Array, ...]: """For each axis, the positions of the elements that are not zero, in C order.

    >>> lf.nonzero([[0, 7], [3, 0]])
    (array([0, 1]), array([1, 0]))"""
def not_equal(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 != x2`."""
def one_hot(indices: ArrayLike, depth: Integer, on_value: ArrayLike = 1, off_value: ArrayLike = 0, axis: Integer = -1, dtype: DTypeLike = 'float32', *, out: Any = None) -> AnyArray: """Inserts an axis of length `depth` that holds `on_value` at each index, else `off_value`.

    An index that is negative, too large, fractional or NaN gives only `off_value`. A float
    `dtype` rounds the two values, and any other must hold them.

    >>> lf.one_hot([0, 2, 7], 3)
    array([[1., 0., 0.],
           [0., 0., 1.],
           [0., 0., 0.]], dtype=float32)"""
def ones(shape: Integers, dtype: DTypeLike | None = None, *, device: Any = None, out: Any = None) -> Array: """An array of ones, by default in float64."""
def ones_like(x: ArrayLike, dtype: DTypeLike | None = None, *, device: Any = None, out: Any = None) -> Array: """Ones, with the shape and by default the dtype of `x`."""
def pad(x: ArrayLike, pad_width: Any, mode: str = 'constant', *, constant_values: ArrayLike = 0, out: Any = None) -> Array: """Extends each axis by `(before, after)` elements, or by one count on both sides.

    The modes are NumPy's `"constant"`, `"edge"`, `"reflect"`, `"symmetric"` and `"wrap"`.

    >>> lf.pad([1, 2, 3], (2, 1), "reflect")
    array([3, 2, 1, 2, 3, 2])"""
def permute_dims(x: ArrayLike, axes: Integers, *, out: Any = None) -> Array: """Reorders the axes: axis k of the result is axis `axes[k]` of `x`.

    >>> lf.permute_dims([[1, 2, 3]], (1, 0)).shape
    (3, 1)"""
def positive(x: ArrayLike, *, out: Any = None) -> Array: """`+x`."""
def pow(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 ** x2`. For integers, a negative exponent is a ValueError."""
def prod(x: ArrayLike, axis: Integers | None = None, dtype: DTypeLike | None = None, *, keepdims: Flag = False, out: Any = None) -> Array: """The product over `axis`: one, several or all."""
def real(x: ArrayLike, *, out: Any = None) -> Array: """`x` itself, as there are no complex dtypes."""
def reciprocal(x: ArrayLike, *, out: Any = None) -> Array: """`1 / x`, in the dtype of `x`."""
def remainder(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 % x2`, which has the sign of `x2`."""
def repeat(x: ArrayLike, repeats: ArrayLike | Integer, axis: Integer | None = None, *, out: Any = None) -> AnyArray: """Repeats each element along `axis`, or of the flattened array if there is none.

    `repeats` is one count, or a count for each element of the axis.

    >>> lf.repeat([[1, 2], [3, 4]], 2, axis=1)
    array([[1, 1, 2, 2],
           [3, 3, 4, 4]])
    >>> lf.repeat([7, 8, 9], [2, 0, 1])
    array([7, 7, 9])"""
def reshape(x: ArrayLike, shape: Integers, *, copy: Flag | None = None, out: Any = None) -> Array: """The same elements, in C order, in another shape. One size may be -1, and is then inferred.

    >>> lf.reshape([1, 2, 3, 4], (-1, 2))
    array([[1, 2],
           [3, 4]])"""
def roll(x: ArrayLike, shift: Any, axis: Integers | None = None, *, out: Any = None) -> Array: """Moves the elements `shift` places along `axis`; those that leave come back in front.

    >>> lf.roll([1, 2, 3], 1)
    array([3, 1, 2])"""
def round(x: ArrayLike, decimals: Integer = 0, *, out: Any = None) -> Array: """Rounds to `decimals` places, and a tie to the even neighbour.

    >>> lf.round([0.5, 1.5, 2.5])
    array([0., 2., 2.])"""
def searchsorted(sorted_sequence: ArrayLike, values: ArrayLike, side: str = 'left', sorter: ArrayLike | None = None, out_int32: Flag = False, *, out: Any = None) -> AnyArray: """Where each value would be inserted into a sorted sequence, whose order is not checked.

    A sequence of shape `[..., k]` is searched row by row for values of shape `[..., n]`.
    `sorter` holds the positions that put each row in order.

    >>> lf.searchsorted([[1, 3, 5], [2, 4, 6]], [[3, 6], [3, 6]], side="right")
    array([[2, 3],
           [1, 3]])"""
def sign(x: ArrayLike, *, out: Any = None) -> Array: """-1, 0 or 1 by the sign, and NaN for NaN."""
def signbit(x: ArrayLike, *, out: Any = None) -> Array: """Whether the sign bit is set, as for -0.0."""
def sin(x: ArrayLike, *, out: Any = None) -> Array: """The sine."""
def sinh(x: ArrayLike, *, out: Any = None) -> Array: """The hyperbolic sine."""
def softmax(x: ArrayLike, axis: Integers | None = -1, *, out: Any = None) -> Array: """`exp(x)` divided by its sum along `axis`. An element of -inf gets 0.

    >>> lf.softmax([1000, -np.inf, 1000])
    array([0.5, 0. , 0.5])"""
def sort(x: ArrayLike, axis: Integer | None = -1, *, descending: Flag = False, stable: Flag = True, out: Any = None) -> Array: """The elements in order along `axis`, or flattened if that is None.

    >>> lf.sort([2, np.nan, 1])
    array([ 1.,  2., nan])"""
def sqrt(x: ArrayLike, *, out: Any = None) -> Array: """The square root."""
def square(x: ArrayLike, *, out: Any = None) -> Array: """`x * x`."""
def squeeze(x: ArrayLike, axis: Integers | None = None, *, out: Any = None) -> Array: """Drops the axes `axis`, which must have size 1, or else all that have."""
def stack(arrays: Sequence[ArrayLike], axis: Integer = 0, *, out: Any = None) -> Array: """Joins arrays of one shape along a new axis."""
def std(x: ArrayLike, axis: Integers | None = None, dtype: DTypeLike | None = None, *, correction: ArrayLike = 0, keepdims: Flag = False, out: Any = None) -> Array: """The standard deviation over `axis`: the square root of `var`."""
def subtract(x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1 - x2`."""
def sum(x: ArrayLike, axis: Integers | None = None, dtype: DTypeLike | None = None, *, keepdims: Flag = False, out: Any = None) -> Array: """The sum over `axis`: one, several or all. Integers and bools are summed in 64 bits.

    >>> lf.sum([[1, 2], [3, 4]], axis=0)
    array([4, 6])"""
def take(x: ArrayLike, indices: ArrayLike, axis: Integer | None = None, *, out: Any = None) -> Array: """The elements at `indices` along `axis`, or of the flattened array if there is none.

    A negative index counts from the end, and one that is out of range is an IndexError.

    >>> lf.take([10, 20, 30], [2, -3])
    array([30, 10])"""
def take_along_axis(x: ArrayLike, indices: ArrayLike, axis: Integer | None = -1, *, out: Any = None) -> Array: """From each row along `axis`, the elements at that row's `indices`, as `argsort` gives them."""
def tan(x: ArrayLike, *, out: Any = None) -> Array: """The tangent."""
def tanh(x: ArrayLike, *, out: Any = None) -> Array: """The hyperbolic tangent."""
def tensordot(x1: ArrayLike, x2: ArrayLike, axes: Any = 2, *, out: Any = None) -> Array: """Sums over the last `axes` axes of `x1` and the first of `x2`, or over two lists of axes."""
def tile(x: ArrayLike, reps: Integers, *, out: Any = None) -> Array: """Lays `reps[k]` copies of the whole array side by side along each axis k.

    The shorter of `reps` and the shape is padded with ones in front.

    >>> lf.tile([1, 2], (2, 2))
    array([[1, 2, 1, 2],
           [1, 2, 1, 2]])"""
def top_k(x: ArrayLike, k: Any, axis: Integer = -1, mode: str = 'largest', *, out: Any = None) -> _TopK: """The `k` `"largest"` or `"smallest"` elements along `axis`, in order, and their positions.

    >>> lf.top_k([3, 9, 5, 9], 3)
    TopK(values=array([9, 9, 5]), indices=array([1, 3, 2]))"""
def tril(x: ArrayLike, k: Any = 0, *, out: Any = None) -> Array: """Each matrix with zeros above its diagonal `k`."""
def triu(x: ArrayLike, k: Any = 0, *, out: Any = None) -> Array: """Each matrix with zeros below its diagonal `k`."""
def trunc(x: ArrayLike, *, out: Any = None) -> Array: """Rounds towards zero to a whole number."""
def unique_all(x: ArrayLike, *, out: Any = None) -> _UniqueAllResult: """The distinct `values`, their first `indices`, the `inverse_indices` and the `counts`."""
def unique_counts(x: ArrayLike, *, out: Any = None) -> _UniqueCountsResult: """The distinct `values`, and the `counts` of each."""
def unique_inverse(x: ArrayLike, *, out: Any = None) -> _UniqueInverseResult: """The distinct `values`, and as `inverse_indices` the place of each element among them."""
def unique_values(x: ArrayLike, *, out: Any = None) -> Array: """The distinct values.

    >>> lf.unique_values([[3, 1], [3, 2]])
    array([1, 2, 3])"""
def unstack(x: ArrayLike, axis: Integer = 0, *, out: Any = None) -> tuple[Array, ...]: """Splits `x` into its slices along `axis`. Each new size of that axis compiles again."""
def var(x: ArrayLike, axis: Integers | None = None, dtype: DTypeLike | None = None, *, correction: ArrayLike = 0, keepdims: Flag = False, out: Any = None) -> Array: """The variance over `axis`: the sum of n squared deviations, divided by `n - correction`."""
def vecdot(x1: ArrayLike, x2: ArrayLike, axis: Integer = -1, *, out: Any = None) -> Array: """The dot products along `axis`. The other axes are broadcast."""
def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, *, out: Any = None) -> Array: """`x1` where `condition` is true, and `x2` elsewhere.

    >>> lf.where([True, False], [1, 2], -1)
    array([ 1, -1])"""
def zeros(shape: Integers, dtype: DTypeLike | None = None, *, device: Any = None, out: Any = None) -> Array: """An array of zeros, by default in float64."""
def zeros_like(x: ArrayLike, dtype: DTypeLike | None = None, *, device: Any = None, out: Any = None) -> Array: """Zeros, with the shape and by default the dtype of `x`."""
