# `make docs` writes this file with tools/type_stubs.py. Change the operators, not this.
# ruff: noqa
# fmt: off
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn, SupportsFloat, TypeAlias
from linfuse.dialect.core.hints import ArrayLike, DTypeLike, Flag, Integer, Integers
from mlir import ir
_Operand: TypeAlias = ir.Value | ir.OpView | ir.Operation | ArrayLike
_Value: TypeAlias = ir.Value | Any  # Inside `jit` it is a Tensor.
class _TopK(NamedTuple): values: _Value; indices: _Value
class _UniqueCountsResult(NamedTuple): values: _Value; counts: _Value
class _UniqueInverseResult(NamedTuple): values: _Value; inverse_indices: _Value
class _UniqueAllResult(NamedTuple): values: _Value; indices: _Value; inverse_indices: _Value; counts: _Value

def abs(x: _Operand) -> _Value: """The absolute value."""
def acos(x: _Operand) -> _Value: """The inverse cosine."""
def acosh(x: _Operand) -> _Value: """The inverse hyperbolic cosine."""
def add(x1: _Operand, x2: _Operand) -> _Value: """`x1 + x2`."""
def all(x: _Operand, axis: Integers | None = None, *, keepdims: Flag = False) -> _Value: """Whether no element over `axis` is zero."""
def any(x: _Operand, axis: Integers | None = None, *, keepdims: Flag = False) -> _Value: """Whether some element over `axis` is not zero."""
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: DTypeLike | None = None, *, device: Any = None) -> _Value: """The numbers from `start` up to but not including `stop`. `arange(n)` starts at 0."""
def argmax(x: _Operand, axis: Integer | None = None, *, keepdims: Flag = False) -> _Value: """The first position of the largest element, or of NaN, along `axis` or in the flat array."""
def argmin(x: _Operand, axis: Integer | None = None, *, keepdims: Flag = False) -> _Value: """The first position of the smallest element, or of NaN, along `axis` or in the flat array."""
def argsort(x: _Operand, axis: Integer | None = -1, *, descending: Flag = False, stable: Flag = True) -> _Value: """The positions that put the elements in order. Equal ones keep their order."""
def asarray(obj: _Operand, dtype: DTypeLike | None = None, *, device: Any = None, copy: Flag | None = None) -> _Value: """An array, list or number as an array; inside `jit`, as a traced one."""
def asin(x: _Operand) -> _Value: """The inverse sine."""
def asinh(x: _Operand) -> _Value: """The inverse hyperbolic sine."""
def astype(x: _Operand, dtype: DTypeLike, *, copy: Flag = True, device: Any = None) -> _Value: """Converts each element to `dtype`. Integers wrap, and floats are truncated towards zero.

    A time is rounded down to its new unit. Its count is an int64, and any integer can be a count."""
def atan(x: _Operand) -> _Value: """The inverse tangent."""
def atan2(x1: _Operand, x2: _Operand) -> _Value: """The angle of the point `(x2, x1)`, from -pi to pi."""
def atanh(x: _Operand) -> _Value: """The inverse hyperbolic tangent."""
def bincount(x: _Operand, weights: _Operand | None = None, minlength: Any = 0) -> _Value: """How often each integer from 0 occurs in a vector, or the sum of its `weights` in float64."""
def bitcast(x: _Operand, dtype: DTypeLike) -> _Value: """Reads each element's bits as a dtype of the same size, like `x.view(dtype)`."""
def bitwise_and(x1: _Operand, x2: _Operand) -> _Value: """`x1 & x2`."""
def bitwise_count(x: _Operand) -> _Value: """The number of bits that are set in the absolute value, as uint8."""
def bitwise_invert(x: _Operand) -> _Value: """`~x`."""
def bitwise_left_shift(x1: _Operand, x2: _Operand) -> _Value: """`x1 << x2`. A count that is negative, or at least the width, gives 0."""
def bitwise_or(x1: _Operand, x2: _Operand) -> _Value: """`x1 | x2`."""
def bitwise_right_shift(x1: _Operand, x2: _Operand) -> _Value: """`x1 >> x2`. A count that is negative, or at least the width, leaves only the sign."""
def bitwise_xor(x1: _Operand, x2: _Operand) -> _Value: """`x1 ^ x2`."""
def broadcast_arrays(*arrays: _Operand) -> tuple[_Value, ...]: """Broadcasts the arrays against each other, so that all have one shape."""
def broadcast_to(x: _Operand, shape: Integers) -> _Value: """Repeats `x` along new axes in front, and along its axes of size 1."""
def bucketize(x: _Operand, sorted_sequence: _Operand, out_int32: Flag = False, right: Flag = False, name: str | None = None) -> _Value: """The bucket of each value, given the sorted boundaries `b` between the buckets.

    Bucket i holds `b[i-1] < x <= b[i]`, or with `right`, `b[i-1] <= x < b[i]`. NaN sorts last,
    and different dtypes compare exactly. `name` is accepted as in Paddle, and has no effect."""
def cbrt(x: _Operand) -> _Value: """The cube root."""
def ceil(x: _Operand) -> _Value: """Rounds up to a whole number."""
def clip(x: _Operand, min: _Operand | None = None, max: _Operand | None = None) -> _Value: """Limits each element to the range from `min` to `max`; either may be None."""
def concat(arrays: Sequence[_Operand], axis: Integer | None = 0) -> _Value: """Joins arrays along `axis`, or if that is None, their flattened elements."""
def conj(x: _Operand) -> _Value: """A copy of `x`, as there are no complex dtypes."""
def copysign(x1: _Operand, x2: _Operand) -> _Value: """The magnitude of `x1` with the sign of `x2`."""
def cos(x: _Operand) -> _Value: """The cosine."""
def cosh(x: _Operand) -> _Value: """The hyperbolic cosine."""
def count_nonzero(x: _Operand, axis: Integers | None = None, *, keepdims: Flag = False) -> _Value: """How many elements over `axis` are not zero."""
def cumulative_prod(x: _Operand, axis: Integer | None = None, dtype: DTypeLike | None = None, *, include_initial: Flag = False) -> _Value: """The running products along `axis`. `include_initial` adds a 1 in front."""
def cumulative_sum(x: _Operand, axis: Integer | None = None, dtype: DTypeLike | None = None, *, include_initial: Flag = False) -> _Value: """The running sums along `axis` (optional for a vector). `include_initial` puts a 0 first."""
def diff(x: _Operand, n: Integer = 1, axis: Integer = -1, prepend: _Operand | None = None, append: _Operand | None = None) -> _Value: """The differences of neighbours along `axis`, taken `n` times. Bools use `!=`."""
def digitize(x: _Operand, bins: _Operand, right: Flag = False) -> _Value: """The bin of each value, for edges that rise or fall. `right` closes a bin on the right."""
def divide(x1: _Operand, x2: _Operand) -> _Value: """`x1 / x2`."""
def einsum(subscripts: str, *operands: _Operand) -> _Value: """A sum of products in Einstein's notation, with `...` and an optional `->`."""
def empty(shape: Integers, dtype: DTypeLike | None = None, *, device: Any = None) -> _Value: """An array whose elements are not specified."""
def empty_like(x: _Operand, dtype: DTypeLike | None = None, *, device: Any = None) -> _Value: """As `empty`, with the shape and by default the dtype of `x`."""
def equal(x1: _Operand, x2: _Operand) -> _Value: """`x1 == x2`."""
def erf(x: _Operand) -> _Value: """The error function."""
def erfc(x: _Operand) -> _Value: """`1 - erf(x)`, accurate where that is small."""
def exp(x: _Operand) -> _Value: """e to the power of each element."""
def exp2(x: _Operand) -> _Value: """2 to the power of each element."""
def expand_dims(x: _Operand, axis: Integers | None = 0) -> _Value: """Inserts an axis of size 1 at each position that `axis` names in the result."""
def expm1(x: _Operand) -> _Value: """`exp(x) - 1`, accurate near 0."""
def eye(n_rows: Any, n_cols: Any = None, k: Any = 0, dtype: DTypeLike | None = None, *, device: Any = None) -> _Value: """A matrix with ones on the diagonal that lies `k` above the main one."""
def flip(x: _Operand, axis: Integers | None = None) -> _Value: """Reverses the order of the elements along `axis`: one, several or all."""
def floor(x: _Operand) -> _Value: """Rounds down to a whole number."""
def floor_divide(x1: _Operand, x2: _Operand) -> _Value: """`x1 // x2`. An integer divided by zero gives 0."""
def fmod(x1: _Operand, x2: _Operand) -> _Value: """The remainder that has the sign of `x1`, as in C."""
def from_dlpack(x: _Operand, *, device: Any = None, copy: Flag | None = None) -> _Value: """Another library's array, as by `asarray`."""
def full(shape: Integers, fill_value: _Operand, dtype: DTypeLike | None = None, *, device: Any = None) -> _Value: """An array of `shape` that holds `fill_value`, broadcast to it."""
def full_like(x: _Operand, fill_value: _Operand, dtype: DTypeLike | None = None, *, device: Any = None) -> _Value: """As `full`, with the shape and by default the dtype of `x`."""
def gcd(x1: _Operand, x2: _Operand) -> _Value: """The greatest common divisor of integers, whatever their signs."""
def greater(x1: _Operand, x2: _Operand) -> _Value: """`x1 > x2`."""
def greater_equal(x1: _Operand, x2: _Operand) -> _Value: """`x1 >= x2`."""
def histogram(x: _Operand, bins: _Operand | Integer = 10, *, range: Any = None, weights: _Operand | None = None, density: Flag = False) -> tuple[_Value, _Value]: """The count or weight of the elements in each bin, and the bins' edges.

    `bins` are the edges, or a number of equal bins. Those cover `range`, a pair of numbers, or else
    all of `x`. The last bin holds its right edge too. With `density`, the bins' areas add up to 1.
    Integer weights give int64, or uint64 for uint64, and 16-bit floats give float32."""
def hypot(x1: _Operand, x2: _Operand) -> _Value: """`sqrt(x1**2 + x2**2)`, without overflow or underflow on the way."""
def imag(x: _Operand) -> _Value: """Zeros, as there are no complex dtypes."""
def isclose(x1: _Operand, x2: _Operand, rtol: _Operand = 1e-05, atol: _Operand = 1e-08, equal_nan: Flag = False) -> _Value: """Whether `abs(x1 - x2) <= atol + rtol * abs(x2)`, or both are the same infinity."""
def isfinite(x: _Operand) -> _Value: """Whether an element is neither infinite nor NaN."""
def isinf(x: _Operand) -> _Value: """Whether an element is infinite."""
def isnan(x: _Operand) -> _Value: """Whether an element is NaN."""
def isnat(x: _Operand) -> _Value: """Whether a time or a duration is NaT."""
def lcm(x1: _Operand, x2: _Operand) -> _Value: """The least common multiple of integers, whatever their signs. It wraps as a product does."""
def less(x1: _Operand, x2: _Operand) -> _Value: """`x1 < x2`."""
def less_equal(x1: _Operand, x2: _Operand) -> _Value: """`x1 <= x2`."""
def linspace(start: _Operand, stop: _Operand, num: Any = 50, endpoint: Flag = True, *, dtype: DTypeLike | None = None, device: Any = None) -> _Value: """`num` evenly spaced numbers from `start` to `stop`. `endpoint=False` leaves `stop` out."""
def log(x: _Operand) -> _Value: """The natural logarithm."""
def log10(x: _Operand) -> _Value: """The logarithm to base 10."""
def log1p(x: _Operand) -> _Value: """`log(1 + x)`, accurate near 0."""
def log2(x: _Operand) -> _Value: """The logarithm to base 2."""
def log_softmax(x: _Operand, axis: Integers | None = -1) -> _Value: """The logarithm of `softmax`, accurate where that underflows."""
def logaddexp(x1: _Operand, x2: _Operand) -> _Value: """`log(exp(x1) + exp(x2))`, without overflow on the way."""
def logical_and(x1: _Operand, x2: _Operand) -> _Value: """Whether both elements are true: that is, not zero."""
def logical_not(x: _Operand) -> _Value: """Whether an element is zero."""
def logical_or(x1: _Operand, x2: _Operand) -> _Value: """Whether either element is true."""
def logical_xor(x1: _Operand, x2: _Operand) -> _Value: """Whether just one of two elements is true."""
def logsumexp(x: _Operand, axis: Integers | None = None, *, keepdims: Flag = False) -> _Value: """`log(sum(exp(x)))` over `axis`: one, several or all."""
def matmul(x1: _Operand, x2: _Operand) -> _Value: """The matrix product `x1 @ x2`, with NumPy's rules for vectors and for batch axes."""
def matrix_transpose(x: _Operand) -> _Value: """Swaps the last two axes."""
def max(x: _Operand, axis: Integers | None = None, *, keepdims: Flag = False) -> _Value: """The largest element over `axis`: one, several or all. It is NaN if any is."""
def maximum(x1: _Operand, x2: _Operand) -> _Value: """The larger of two elements; NaN if either is."""
def mean(x: _Operand, axis: Integers | None = None, dtype: DTypeLike | None = None, *, keepdims: Flag = False) -> _Value: """The mean over `axis`: one, several or all. Of integers, it is a float64."""
def meshgrid(*arrays: _Operand, indexing: str = 'xy') -> tuple[_Value, ...]: """The coordinate grids of vectors. `"xy"` swaps their first two axes, and `"ij"` does not."""
def min(x: _Operand, axis: Integers | None = None, *, keepdims: Flag = False) -> _Value: """The smallest element over `axis`: one, several or all. It is NaN if any is."""
def minimum(x1: _Operand, x2: _Operand) -> _Value: """The smaller of two elements; NaN if either is."""
def moveaxis(x: _Operand, source: Integers, destination: Integers) -> _Value: """Moves one or several axes to new places, and keeps the others in order."""
def multiply(x1: _Operand, x2: _Operand) -> _Value: """`x1 * x2`."""
def negative(x: _Operand) -> _Value: """`-x`."""
def nextafter(x1: _Operand, x2: _Operand) -> _Value: """The float next to `x1` in the direction of `x2`."""
def nonzero(x: _Operand) -> tuple[_Value, ...]: """For each axis, the positions of the elements that are not zero, in C order."""
def not_equal(x1: _Operand, x2: _Operand) -> _Value: """`x1 != x2`."""
def one_hot(indices: _Operand, depth: Integer, on_value: _Operand = 1, off_value: _Operand = 0, axis: Integer = -1, dtype: DTypeLike = 'float32') -> _Value: """Inserts an axis of length `depth` that holds `on_value` at each index, else `off_value`.

    An index that is negative, too large, fractional or NaN gives only `off_value`. A float
    `dtype` rounds the two values, and any other must hold them."""
def ones(shape: Integers, dtype: DTypeLike | None = None, *, device: Any = None) -> _Value: """An array of ones, by default in float64."""
def ones_like(x: _Operand, dtype: DTypeLike | None = None, *, device: Any = None) -> _Value: """Ones, with the shape and by default the dtype of `x`."""
def pad(x: _Operand, pad_width: Any, mode: str = 'constant', *, constant_values: _Operand = 0) -> _Value: """Extends each axis by `(before, after)` elements, or by one count on both sides.

    The modes are NumPy's `"constant"`, `"edge"`, `"reflect"`, `"symmetric"` and `"wrap"`."""
def permute_dims(x: _Operand, axes: Integers) -> _Value: """Reorders the axes: axis k of the result is axis `axes[k]` of `x`."""
def positive(x: _Operand) -> _Value: """`+x`."""
def pow(x1: _Operand, x2: _Operand) -> _Value: """`x1 ** x2`. For integers, a negative exponent is a ValueError."""
def prod(x: _Operand, axis: Integers | None = None, dtype: DTypeLike | None = None, *, keepdims: Flag = False) -> _Value: """The product over `axis`: one, several or all."""
def real(x: _Operand) -> _Value: """`x` itself, as there are no complex dtypes."""
def reciprocal(x: _Operand) -> _Value: """`1 / x`, in the dtype of `x`."""
def remainder(x1: _Operand, x2: _Operand) -> _Value: """`x1 % x2`, which has the sign of `x2`."""
def repeat(x: _Operand, repeats: _Operand | Integer, axis: Integer | None = None) -> _Value: """Repeats each element along `axis`, or of the flattened array if there is none.

    `repeats` is one count, or a count for each element of the axis."""
def reshape(x: _Operand, shape: Integers, *, copy: Flag | None = None) -> _Value: """The same elements, in C order, in another shape. One size may be -1, and is then inferred."""
def roll(x: _Operand, shift: Any, axis: Integers | None = None) -> _Value: """Moves the elements `shift` places along `axis`; those that leave come back in front."""
def round(x: _Operand, decimals: Integer = 0) -> _Value: """Rounds to `decimals` places, and a tie to the even neighbour."""
def searchsorted(sorted_sequence: _Operand, values: _Operand, side: str = 'left', sorter: _Operand | None = None, out_int32: Flag = False) -> _Value: """Where each value would be inserted into a sorted sequence, whose order is not checked.

    A sequence of shape `[..., k]` is searched row by row for values of shape `[..., n]`.
    `sorter` holds the positions that put each row in order."""
def sign(x: _Operand) -> _Value: """-1, 0 or 1 by the sign, and NaN for NaN."""
def signbit(x: _Operand) -> _Value: """Whether the sign bit is set, as for -0.0."""
def sin(x: _Operand) -> _Value: """The sine."""
def sinh(x: _Operand) -> _Value: """The hyperbolic sine."""
def softmax(x: _Operand, axis: Integers | None = -1) -> _Value: """`exp(x)` divided by its sum along `axis`. An element of -inf gets 0."""
def sort(x: _Operand, axis: Integer | None = -1, *, descending: Flag = False, stable: Flag = True) -> _Value: """The elements in order along `axis`, or flattened if that is None."""
def sqrt(x: _Operand) -> _Value: """The square root."""
def square(x: _Operand) -> _Value: """`x * x`."""
def squeeze(x: _Operand, axis: Integers | None = None) -> _Value: """Drops the axes `axis`, which must have size 1, or else all that have."""
def stack(arrays: Sequence[_Operand], axis: Integer = 0) -> _Value: """Joins arrays of one shape along a new axis."""
def std(x: _Operand, axis: Integers | None = None, dtype: DTypeLike | None = None, *, correction: _Operand = 0, keepdims: Flag = False) -> _Value: """The standard deviation over `axis`: the square root of `var`."""
def subtract(x1: _Operand, x2: _Operand) -> _Value: """`x1 - x2`."""
def sum(x: _Operand, axis: Integers | None = None, dtype: DTypeLike | None = None, *, keepdims: Flag = False) -> _Value: """The sum over `axis`: one, several or all. Integers and bools are summed in 64 bits."""
def take(x: _Operand, indices: _Operand, axis: Integer | None = None) -> _Value: """The elements at `indices` along `axis`, or of the flattened array if there is none.

    A negative index counts from the end, and one that is out of range is an IndexError."""
def take_along_axis(x: _Operand, indices: _Operand, axis: Integer | None = -1) -> _Value: """From each row along `axis`, the elements at that row's `indices`, as `argsort` gives them."""
def tan(x: _Operand) -> _Value: """The tangent."""
def tanh(x: _Operand) -> _Value: """The hyperbolic tangent."""
def tensordot(x1: _Operand, x2: _Operand, axes: Any = 2) -> _Value: """Sums over the last `axes` axes of `x1` and the first of `x2`, or over two lists of axes."""
def tile(x: _Operand, reps: Integers) -> _Value: """Lays `reps[k]` copies of the whole array side by side along each axis k.

    The shorter of `reps` and the shape is padded with ones in front."""
def top_k(x: _Operand, k: Any, axis: Integer = -1, mode: str = 'largest') -> _TopK: """The `k` `"largest"` or `"smallest"` elements along `axis`, in order, and their positions."""
def tril(x: _Operand, k: Any = 0) -> _Value: """Each matrix with zeros above its diagonal `k`."""
def triu(x: _Operand, k: Any = 0) -> _Value: """Each matrix with zeros below its diagonal `k`."""
def trunc(x: _Operand) -> _Value: """Rounds towards zero to a whole number."""
def unique_all(x: _Operand) -> _UniqueAllResult: """The distinct `values`, their first `indices`, the `inverse_indices` and the `counts`."""
def unique_counts(x: _Operand) -> _UniqueCountsResult: """The distinct `values`, and the `counts` of each."""
def unique_inverse(x: _Operand) -> _UniqueInverseResult: """The distinct `values`, and as `inverse_indices` the place of each element among them."""
def unique_values(x: _Operand) -> _Value: """The distinct values."""
def unstack(x: _Operand, axis: Integer = 0) -> tuple[_Value, ...]: """Splits `x` into its slices along `axis`. Each new size of that axis compiles again."""
def var(x: _Operand, axis: Integers | None = None, dtype: DTypeLike | None = None, *, correction: _Operand = 0, keepdims: Flag = False) -> _Value: """The variance over `axis`: the sum of n squared deviations, divided by `n - correction`."""
def vecdot(x1: _Operand, x2: _Operand, axis: Integer = -1) -> _Value: """The dot products along `axis`. The other axes are broadcast."""
def where(condition: _Operand, x1: _Operand, x2: _Operand) -> _Value: """`x1` where `condition` is true, and `x2` elsewhere."""
def zeros(shape: Integers, dtype: DTypeLike | None = None, *, device: Any = None) -> _Value: """An array of zeros, by default in float64."""
def zeros_like(x: _Operand, dtype: DTypeLike | None = None, *, device: Any = None) -> _Value: """Zeros, with the shape and by default the dtype of `x`."""
