"""NumPy under linfuse's names. It refuses a step that has several right answers.

So most results are compared bit for bit. Where rounding may differ, in a sum of arbitrary floats or
an elementary function, a value is `Rough`: it carries a bound on its error from step to step.
"""

import functools
import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import reference
from reference import BFLOAT16, is_float

from .numpy_calls import call_numpy

WIDE = np.longdouble
"""On Linux it holds every int64, uint64 and float64, so it compares them as numbers."""


class Unsuitable(Exception):
    """The step has several right answers, or is too large."""


def require(condition):
    if not condition:
        raise Unsuitable


@dataclass(frozen=True)
class Rough:
    value: np.ndarray
    error: np.ndarray
    """The most by which a right answer differs. Where it is not finite, any answer is right."""

    shape = property(lambda self: self.value.shape)
    ndim = property(lambda self: self.value.ndim)
    size = property(lambda self: self.value.size)
    dtype = property(lambda self: self.value.dtype)

    def __getitem__(self, key):
        return Rough(np.asarray(self.value[key]), np.asarray(self.error[key]))

    def __array__(self, *_, **__):
        raise Unsuitable


def value_of(x):
    return x.value if isinstance(x, Rough) else x


def _real(x):
    return np.asarray(value_of(x)).astype("float64")


def _wide(x):
    return (_real(x) if is_float(x.dtype) else np.asarray(x)).astype(WIDE)


def _error(x):
    return x.error if isinstance(x, Rough) else np.zeros(np.shape(x))


def _rounded(exact, dtype, error, ulps=2):
    """`exact` in `dtype`, for an answer that is off by `error` before it is rounded."""
    limits, value = ml_dtypes.finfo(dtype), np.asarray(exact).astype(dtype)
    largest = abs(_real(value)) + error
    error = error + ulps * (float(limits.eps) * largest + float(limits.smallest_subnormal))
    return Rough(value, np.asarray(np.where(largest + error < float(limits.max), error, np.inf)))


def _summed(exact, dtype, terms, magnitude, error, is_whole):
    """A sum of so many `terms`, in any order. `magnitude` is the sum of their absolute values."""
    total = ml_dtypes.finfo("float64" if dtype == "float64" else "float32")
    if is_whole and np.all(magnitude < 2**19):  # Multiples of 1/16 then add exactly in float32.
        return np.asarray(exact + 0.0).astype(dtype)
    rounding = (terms + 1) * (float(total.eps) * (magnitude + error) + float(total.tiny))
    return _rounded(exact, dtype, np.where(magnitude < total.max / 2, error + rounding, np.inf))


def _finite(x):
    return np.nan_to_num(abs(_real(x)), nan=0, posinf=0)


def _is_whole(x):
    return not isinstance(x, Rough) and np.all(_finite(x) * 4 % 1 == 0)


def _has_one_zero(*operands):
    """NumPy's maximum of -0.0 and 0.0 depends on the CPU."""
    values = np.concatenate([_real(x).ravel() for x in operands])
    return len(np.unique(np.signbit(values[values == 0]))) < 2


def _by_data(result, axis=0):
    """A size that depends on the data never broadcasts, where NumPy's 1 would."""
    require(result.shape[axis] != 1)
    return result


MOVES = "broadcast_to expand_dims flip pad permute_dims repeat reshape roll take take_along_axis"
MOVES = [*MOVES.split(), "tile", "tril", "triu"]
ELEMENTARY = "acos asinh atan cbrt cos cosh exp exp2 expm1 log log1p log2 sin sinh tan tanh".split()


class Oracle:
    def __init__(self, max_elements):
        self._max_elements = max_elements

    def fits(self, *sizes):
        require(math.prod(sizes) <= self._max_elements)

    def __getattr__(self, name):
        function = getattr(self, f"_{name}") if hasattr(Oracle, f"_{name}") else getattr(np, name)
        if name in ELEMENTARY:
            function = functools.partial(self._elementary, function)

        def checked(*args, **options):
            if isinstance(function, np.ufunc) or name in _BROADCASTING:
                self.fits(*np.broadcast_shapes(*(np.shape(value_of(x)) for x in args)))
            if name in MOVES and isinstance(args[0], Rough):
                parts = args[0].value, args[0].error
                result = Rough(*(np.asarray(function(x, *args[1:], **options)) for x in parts))
            else:
                result = function(*args, **options)
            self.fits(*result.shape)
            return result if isinstance(result, Rough) else np.asarray(result)

        return checked

    # The encoders, and what else NumPy lacks or does in another way.

    def _one_hot(self, indices, depth, on_value=1, off_value=0, axis=-1, dtype="float32"):
        self.fits(indices.size, depth)
        require(depth >= 1)
        on, off = (np.asarray(value).astype(dtype) for value in (on_value, off_value))
        require(on.dtype.kind not in "biu" or (on, off) == (on_value, off_value))
        is_on = _wide(np.asarray(indices))[..., None] == np.arange(depth)
        return np.moveaxis(np.where(is_on, on, off), -1, axis)

    def _searchsorted(self, sequence, values, side="left", out_int32=False):
        sequence, values = _wide(np.asarray(sequence)), _wide(np.asarray(values))
        found = np.empty(values.shape, "int32" if out_int32 else "int64")
        for row in np.ndindex(sequence.shape[:-1]):
            require(np.array_equal(np.sort(sequence[row]), sequence[row], equal_nan=True))
            found[row] = np.searchsorted(sequence[row], values[row], side)
        return found

    def _bucketize(self, x, boundaries, out_int32=False, right=False):
        require(boundaries.ndim == 1)
        return self._searchsorted(boundaries, x, "right" if right else "left", out_int32)

    def _repeat(self, x, repeats, axis=None):
        counts = np.asarray(repeats, "int64")
        self.fits(x.size, max(counts.max(initial=0), 1))
        result = np.repeat(x, counts, axis)
        return result if type(repeats) is int else _by_data(result, axis or 0)

    def _reshape(self, x, shape):
        result = np.reshape(x, shape)
        return _by_data(result, shape.index(-1)) if -1 in shape else result

    def _astype(self, x, dtype):
        if isinstance(x, Rough):
            require(is_float(np.dtype(dtype)))
            return _rounded(x.value, np.dtype(dtype), x.error)
        if is_float(x.dtype) and np.dtype(dtype).kind in "iu":  # C leaves the rest open.
            limits, wide = np.iinfo(dtype), _wide(x)
            require(np.all((wide > WIDE(limits.min) - 1) & (wide < WIDE(limits.max) + 1)))
        return x.astype(dtype)

    def _take(self, x, indices, axis):
        self.fits(*np.delete(x.shape, axis).tolist(), indices.size)
        return self._gathered(np.take, x, indices, axis)

    def _take_along_axis(self, x, indices, axis):
        return self._gathered(np.take_along_axis, x, indices, axis)

    def _gathered(self, function, x, indices, axis):
        """NumPy overlooks an index that is out of range if the result is empty."""
        result = function(x, indices.astype("int64"), axis)
        require(result.size or np.all(abs(indices.astype("int64") + 0.5) < x.shape[axis]))
        return result

    def _tril(self, x, k):
        require(x.ndim > 1)
        return np.tril(x, k)

    def _triu(self, x, k):
        require(x.ndim > 1)
        return np.triu(x, k)

    def _masked(self, x, mask):
        return _by_data(x[np.asarray(mask)])

    def _updated(self, x, key, values, adds):
        x = np.array(x)
        if not adds:
            x[key] = np.asarray(values)
            return x
        total = x.astype("float64" if is_float(x.dtype) else x.dtype)
        np.add.at(total, key, np.asarray(values).astype(total.dtype))
        if is_float(x.dtype):
            bound = _finite(x)
            np.add.at(bound, key, _finite(values))
            exact = 2 ** (ml_dtypes.finfo(x.dtype).nmant - 2)
            require(_is_whole(x) and _is_whole(values) and np.all(bound < exact))
            require(not np.signbit(_real(x)[x == 0]).any())
        return total.astype(x.dtype)

    def _bincount(self, x, weights=None, minlength=0):
        require(weights is None or (_is_whole(weights) and _finite(weights).sum() < 2**40))
        self.fits(int(np.max(x, initial=0)))
        counts = np.bincount(
            x.astype("int64"), None if weights is None else _real(weights), minlength
        )
        return _by_data(counts if weights is None else counts.astype("float64"))

    def _flatnonzero(self, x):
        return _by_data(np.flatnonzero(x))

    def _argsort(self, x, axis):
        return np.argsort(_wide(np.asarray(x)), axis, stable=True)

    def _sort(self, x, axis):
        return np.take_along_axis(x, self._argsort(x, axis), axis)

    def _unique_values(self, x):
        first = np.unique(_wide(np.asarray(x)), return_index=True, equal_nan=False)[1]
        return _by_data(x.ravel()[first])

    def _argmax(self, x, **options):
        return np.argmax(_wide(np.asarray(x)), **options)

    def _argmin(self, x, **options):
        return np.argmin(_wide(np.asarray(x)), **options)

    def _copysign(self, a, b):
        require(not np.isnan(_real(b)).any())  # The sign of a computed NaN is open.
        return np.copysign(a, b)

    def _concat(self, parts, axis):
        value = np.concat(list(map(value_of, parts)), axis)
        if not any(isinstance(part, Rough) for part in parts):
            return value
        return Rough(value, np.concat(list(map(_error, parts)), axis))

    def _where(self, condition, a, b):
        # A Python number takes the array's dtype, which `np.where` forgets for bfloat16.
        if any(getattr(x, "dtype", None) == BFLOAT16 for x in (a, b)):
            a, b = (BFLOAT16.type(x) if type(x) in (int, float) else x for x in (a, b))
        value = np.where(condition, value_of(a), value_of(b))
        if not isinstance(a, Rough) and not isinstance(b, Rough):
            return value
        return Rough(value, np.where(condition, _error(a), _error(b)))

    # Arithmetic that passes an error on.

    def _arithmetic(self, function, a, b, error):
        value = np.asarray(function(value_of(a), value_of(b)))
        if not isinstance(a, Rough) and not isinstance(b, Rough):
            return value
        return _rounded(
            value, value.dtype, error(abs(_real(a)), _error(a), abs(_real(b)), _error(b))
        )

    def _add(self, a, b):
        return self._arithmetic(np.add, a, b, lambda a, da, b, db: da + db)

    def _subtract(self, a, b):
        return self._arithmetic(np.subtract, a, b, lambda a, da, b, db: da + db)

    def _multiply(self, a, b):
        return self._arithmetic(np.multiply, a, b, lambda a, da, b, db: a * db + da * (b + db))

    def _divide(self, a, b):
        return self._arithmetic(
            np.divide, a, b, lambda a, da, b, db: (da + a / b * db) / np.maximum(b - db, 0)
        )

    def _extremum(self, function, a, b):
        require(_has_one_zero(a, b))
        return self._arithmetic(function, a, b, lambda a, da, b, db: np.maximum(da, db))

    def _maximum(self, a, b):
        return self._extremum(np.maximum, a, b)

    def _minimum(self, a, b):
        return self._extremum(np.minimum, a, b)

    def _elementary(self, function, x):
        require(is_float(x.dtype) and (function is np.exp or not isinstance(x, Rough)))
        exact = function(_real(x))
        return _rounded(exact, x.dtype, abs(exact) * np.expm1(_error(x)), ulps=5)

    def _softmax(self, x, axis):
        require(is_float(x.dtype) and x.size and not isinstance(x, Rough))
        shifted = _real(x) - _real(x).max(axis, keepdims=True)
        exact = np.exp(shifted) / np.exp(shifted).sum(axis, keepdims=True)
        steps = x.shape[axis] + 8 + np.minimum(-shifted, 1000)
        limits = ml_dtypes.finfo("float64" if x.dtype == "float64" else "float32")
        return _rounded(exact, x.dtype, exact * steps * float(limits.eps) + float(limits.tiny))

    # Reductions.

    def _max(self, x, **options):
        return self._reduced_extremum(np.max, x, options)

    def _min(self, x, **options):
        return self._reduced_extremum(np.min, x, options)

    def _reduced_extremum(self, function, x, options):
        require(_has_one_zero(x))
        value = np.asarray(function(_real(x) if is_float(x.dtype) else x, **options)).astype(
            x.dtype
        )
        return (
            Rough(value, np.asarray(np.max(x.error, **options))) if isinstance(x, Rough) else value
        )

    def _total(self, function, x, options):
        if not is_float(x.dtype):
            return function(x, **options)
        parts = _real(x), _finite(x), _error(x), np.ones(x.shape)
        exact, magnitude, error, terms = (function(part, **options) for part in parts)
        return _summed(exact, x.dtype, terms, magnitude, error, _is_whole(x))

    def _sum(self, x, **options):
        return self._total(np.sum, x, options)

    def _cumulative_sum(self, x, **options):
        require(not np.signbit(_real(x)[_real(x) == 0]).any())
        return self._total(np.cumulative_sum, x, options)

    def _prod(self, x, **options):
        require(not is_float(x.dtype))
        return np.prod(x, **options)

    def _mean(self, x, **options):
        require(is_float(x.dtype) and x.size)
        wide = "float64" if x.dtype == "float64" else "float32"
        total = self._sum(self._astype(x, wide), **options)
        count = x.size // total.size
        return _rounded(_real(total) / count, x.dtype, _error(total) / count)

    def _contraction(self, function, a, b):
        self.fits(math.prod(size or 1 for size in a.shape + b.shape) // 2000)
        self.fits(*function(np.zeros(a.shape, bool), np.zeros(b.shape, bool)).shape)
        dtype = np.result_type(a.dtype, b.dtype)
        if not is_float(dtype):
            return function(a, b)
        require(dtype != BFLOAT16)  # NumPy multiplies its matrices in float32, and stays there.
        a, b = (x if isinstance(x, Rough) else x.astype(dtype) for x in (a, b))
        parts = (_real(a), _real(b)), (_finite(a), _finite(b)), (np.ones(a.shape), np.ones(b.shape))
        exact, magnitude, terms = (function(*pair) for pair in parts)
        error = function(_finite(a), _error(b)) + function(_error(a), _finite(b) + _error(b))
        return _summed(exact, dtype, terms, magnitude, error, _is_whole(a) and _is_whole(b))

    def _matmul(self, a, b):
        return self._contraction(np.matmul, a, b)

    def _einsum(self, subscripts, a, b):
        return self._contraction(functools.partial(np.einsum, subscripts), a, b)

    # The rules for NumPy's own functions, which are called by name.

    def _each(self, result, finish=lambda part: part):
        if isinstance(result, tuple | list):
            return tuple(self._each(part, finish) for part in result)
        self.fits(*np.shape(result))
        return finish(np.asarray(result))

    def exactly(self, name, *args, **options):
        _floats_in(args)
        require(name != "floor_divide.at" or args[0].dtype != bool)  # The quotient is no bool.
        require(name != "unpackbits" or args[0].size)  # NumPy leaves the padding of none unwritten.
        return self._each(call_numpy(name, *args, **options))

    def ordered(self, name, *args, **options):
        """It compares elements, so it may give either of -0.0 and 0.0."""
        floats = _floats_in(args)
        require(all(x.dtype != BFLOAT16 for x in floats))  # NumPy cannot sort its NaN.
        is_open = floats and not _has_one_zero(*floats)

        def finish(part):
            return Rough(part, np.zeros(part.shape)) if is_open and is_float(part.dtype) else part

        call = _sorting_in_float32 if name in _SORTING else call_numpy
        return self._each(call(name, *args, **options), finish)

    def selected(self, name, *args, **options):
        """The same, with sizes that depend on the data."""
        result = self.ordered(name, *args, **options)
        require(all(1 not in x.shape for x in (result if isinstance(result, tuple) else [result])))
        return result

    def summed(self, name, *args, **options):
        """Each result is a sum of elements, or of products of two."""
        floats, value = _floats_in(args), self.exactly(name, *args, **options)
        if not is_float(value.dtype):
            return value
        operands = [
            x for x in args[: 1 if name.startswith("add.") else 2] if isinstance(x, np.ndarray)
        ]
        require(all(x.dtype != BFLOAT16 for x in floats) or len(operands) == 1)

        def of(change):
            changed = [change(x.astype(value.dtype)) for x in operands]
            return call_numpy(name, *changed, *args[len(operands) :], **options)

        parts = of(_real), value.dtype, of(lambda x: np.ones(x.shape)), of(_finite)
        return _summed(*parts, error=0, is_whole=False)

    def averaged(self, name, *args, **options):
        """Its results are about as large as its operands."""
        return self._bounded(lambda largest, _: largest, name, args, options)

    def squared(self, name, *args, **options):
        return self._bounded(lambda largest, _: largest**2, name, args, options)

    def totalled(self, name, *args, **options):
        return self._bounded(lambda largest, count: largest * count, name, args, options)

    def _bounded(self, scale, name, args, options):
        """Some roundings of a number as large as `scale(largest operand, count of elements)`."""
        floats, value = _floats_in(args), self.exactly(name, *args, **options)
        require(all(x.dtype != BFLOAT16 for x in floats) and args[0].size)
        if not is_float(value.dtype):
            return value
        limits = max((np.finfo(x.dtype) for x in (value, *floats)), key=lambda found: found.eps)
        arrays = [x for x in args if isinstance(x, np.ndarray)]
        largest = np.float64(max(4, *(_finite(x).max(initial=0) for x in arrays)))
        count = max(x.size for x in arrays)
        roundings = 32 * float(limits.eps) + count**0.5 * min(float(limits.eps), 2.0**-23)
        may_overflow = 4 * largest**2 * count > float(limits.max)
        error = np.inf if may_overflow else roundings * scale(largest, count)
        exact = call_numpy(name, *map(_widened, args), **options)
        result = _rounded(exact, value.dtype, np.full(value.shape, error))
        return result if may_overflow or any(np.isinf(x).any() for x in floats) else _nans(result)

    def powered(self, name, *args, **options):
        """Each result is one power of exact operands."""
        value = self.exactly(name, *args, **options)
        require(all(x.dtype != BFLOAT16 for x in _floats_in(args)))  # A number would widen it.
        return _nans(_rounded(value, value.dtype, 0, ulps=5))

    def correlated(self, name, *args):
        """Of rows. One whose spread is small beside its elements has lost that many digits."""
        value, rows = self.exactly(name, *args), np.vstack(list(map(_real, args)))
        require(rows.size)
        largest = abs(rows).max(1)
        loss = np.where((largest < 1e-100) | (largest > 1e100), np.inf, largest / rows.std(1))
        error = (32 + rows.shape[1] ** 0.5) * np.finfo(float).eps * np.add.outer(loss, loss)
        return _rounded(value, value.dtype, error.reshape(value.shape))


_SORTING = "sort partition top_k unique union1d intersect1d setdiff1d setxor1d".split()


def _sorting_in_float32(name, *args, **options):
    """With AVX-512, NumPy 2.4 leaves some long arrays of float16 out of order."""
    result = call_numpy(name, *args, **options)
    if all(x.dtype != "float16" for x in _floats_in(args)):
        return result
    wide = [x.astype("float32") if getattr(x, "dtype", None) == "float16" else x for x in args]
    right = call_numpy(name, *wide, **options)
    if isinstance(result, tuple):
        return tuple(x.astype(like.dtype) for x, like in zip(right, result, strict=True))
    return right.astype(result.dtype)


def _nans(x):
    """`x`, of which a NaN is the only right answer."""
    return Rough(x.value, np.where(np.isnan(x.value), 0, x.error))


def _floats_in(args):
    """The arrays of floats among these, in lists too. None may be `Rough`."""
    found = [x for arg in args for x in (arg if isinstance(arg, list | tuple) else [arg])]
    require(not any(isinstance(x, Rough) for x in found))
    return [x for x in found if isinstance(x, np.ndarray) and is_float(x.dtype)]


def _widened(x):
    return _real(x) if isinstance(x, np.ndarray) and is_float(x.dtype) else x


_BROADCASTING = "add copysign divide maximum minimum multiply subtract where".split()


def assert_matches(got, want, note):
    if isinstance(want, Rough) and (got.dtype, got.shape) == (want.dtype, want.shape):
        is_close = ~np.isfinite(want.error) | (abs(_real(got) - _real(want)) <= want.error)
        got = np.where(is_close, want.value, got)
    reference.assert_same(got, value_of(want), note)
