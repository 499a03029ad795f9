"""What the operators must give, written to be plainly right, and data to try them on."""

import bisect
import math

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype("float16"), BFLOAT16, np.dtype("float32"), np.dtype("float64")]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]

LENGTHS = [0, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 255, 257]
"""Around the vector widths. 1 is left out, as it is compiled apart."""


def is_float(dtype):
    return dtype in FLOATS


def assert_same(got, want, note=""):
    """Equal in dtype, shape and every value. NaN equals NaN, and -0.0 differs from 0.0."""
    __tracebackhide__ = True
    want = np.asarray(want)
    assert isinstance(got, np.ndarray), f"{note}: got a {type(got).__name__}"
    assert got.dtype == want.dtype, f"{note}: got {got.dtype}, want {want.dtype}"
    assert got.shape == want.shape, f"{note}: got shape {got.shape}, want {want.shape}"
    if is_float(got.dtype):
        with np.errstate(invalid="ignore"):
            a, b = got.astype("float64"), want.astype("float64")
        same = ((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))
    elif got.dtype == bool:  # A byte other than 0 or 1 is not a valid bool.
        same = got.view("uint8") == want
    else:
        same = got == want
    if not same.all():
        at = tuple(np.argwhere(~same)[0].tolist())
        raise AssertionError(
            f"{note}: {np.count_nonzero(~same)} of {same.size} {got.dtype} elements differ, "
            f"first at {at}: got {got[at]!r}, want {want[at]!r}"
        )


def assert_all_same(got, want, note=""):
    """`assert_same` for each entry of two dicts."""
    __tracebackhide__ = True
    assert got.keys() == want.keys()
    for key in want:
        assert_same(got[key], want[key], f"{key} {note}")


# The operators. Python compares its ints and floats exactly, so these work on Python numbers.


def numbers(array):
    """The elements as a flat list of Python numbers."""
    array = np.asarray(array)
    with np.errstate(invalid="ignore"):
        return (array.astype("float64") if is_float(array.dtype) else array).ravel().tolist()


def sort_key(number):
    return (1, 0) if math.isnan(number) else (0, number)


def in_order(array):
    """The flattened array, ascending, with NaN last."""
    keys = list(map(sort_key, numbers(array)))
    return array.ravel()[sorted(range(len(keys)), key=keys.__getitem__)]


def one_hot(indices, depth, on_value=1, off_value=0, axis=-1, dtype="float32"):
    on, off = np.asarray(on_value).astype(dtype), np.asarray(off_value).astype(dtype)
    rows = np.full((np.size(indices), depth), off)
    for row, index in enumerate(numbers(indices)):
        if 0 <= index < depth and index == int(index):
            rows[row, int(index)] = on
    return np.moveaxis(rows.reshape((*np.shape(indices), depth)), -1, axis)


def searchsorted(sorted_sequence, values, side="left", sorter=None, out_int32=False):
    sequence, values = np.asarray(sorted_sequence), np.asarray(values)
    if sorter is not None:
        sequence = np.take_along_axis(sequence, np.asarray(sorter, "int64"), -1)
    search = {"left": bisect.bisect_left, "right": bisect.bisect_right}[side]
    result = np.empty(values.shape, "int32" if out_int32 else "int64")
    for row in np.ndindex(sequence.shape[:-1]):
        keys = list(map(sort_key, numbers(sequence[row])))
        found = [search(keys, sort_key(value)) for value in numbers(values[row])]
        result[row] = np.reshape(found, values[row].shape)
    return result


def bucketize(x, sorted_sequence, out_int32=False, right=False):
    return searchsorted(sorted_sequence, x, "right" if right else "left", out_int32=out_int32)


def converts(x, dtype):
    """Where `x.astype(dtype)` is defined: C leaves a float outside an integer's range open."""
    if not is_float(x.dtype) or np.dtype(dtype).kind not in "iu":
        return np.ones(x.shape, bool)
    info = np.iinfo(dtype)
    return np.array([info.min - 1 < v < info.max + 1 for v in numbers(x)], bool).reshape(x.shape)


# Data.


def edge_values(dtype):
    """The values of a dtype at which conversions and comparisons go wrong, sorted."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    powers = (0, 1, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64)
    whole = sorted({sign * 2**p + step for p in powers for sign in (1, -1) for step in (-1, 0, 1)})
    if not is_float(dtype):
        return np.array(
            [n for n in whole if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max], dtype
        )
    info = ml_dtypes.finfo(dtype)
    limits = [info.smallest_subnormal, info.smallest_normal, info.max, 1 + float(info.eps)]
    sizes = [0.0, 0.1, 0.5, 1.5, 2.5, math.inf, *map(float, limits)]
    with np.errstate(over="ignore"):
        values = np.array([*whole, *sizes, *(-size for size in sizes), math.nan], "float64")
        return in_order(every_pattern_of(values.astype(dtype)))


def every_pattern_of(array):
    """Without duplicates. The two zeros are not duplicates."""
    return np.unique(array.view(f"u{array.itemsize}")).view(array.dtype)


def all_values(dtype):
    """Every value of a 16-bit dtype."""
    return np.arange(1 << 16, dtype="uint16").view(dtype)


def random_bits(rng, shape, dtype):
    """Any value of the dtype, each bit pattern as likely as the next."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    return rng.integers(0, 256**dtype.itemsize, shape, f"u{dtype.itemsize}").view(dtype)


def numbered(*shape):
    return np.arange(np.prod(shape, dtype=int), dtype="int32").reshape(shape)


def small(rng, shape, dtype, limit=8):
    """Whole numbers up to `limit`, which are often equal and can be added in any order."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return random_bits(rng, shape, dtype)
    return rng.integers(0 if dtype.kind == "u" else -limit, limit + 1, shape).astype(dtype)


def mixed(rng, shape, dtype):
    """Small numbers, with edge values among them."""
    edges = rng.choice(edge_values(dtype), shape)
    return np.where(rng.random(shape) < 0.3, edges, small(rng, shape, dtype))


def _strided(x):
    wide = np.zeros([2 * size + 1 for size in x.shape], x.dtype)
    view = wide[(*[slice(1, None, 2)] * x.ndim, ...)]
    view[...] = x
    return view


def _padded(x):
    wide = np.zeros([size + 3 for size in x.shape], x.dtype)
    view = wide[(*[slice(1, -2)] * x.ndim, ...)]
    view[...] = x
    return view


def _reversed(x):
    backwards = (*[slice(None, None, -1)] * x.ndim, ...)
    return x[backwards].copy()[backwards]


def _broadcast(x):
    return np.broadcast_to(x[:1], x.shape) if x.ndim else x


LAYOUTS = {
    "contiguous": lambda x: x,
    "fortran": lambda x: np.array(x, order="F"),
    "strided": _strided,
    "padded": _padded,
    "reversed": _reversed,
    "broadcast": _broadcast,
}
"""Each gives an array with other strides. All but "broadcast" keep the values."""
