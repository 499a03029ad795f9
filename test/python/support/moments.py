"""A reference for times in Python's ints, which never overflow, and arrays that strain a unit."""

import datetime

import numpy as np

NAT, LATEST = -(2**63), 2**63 - 1
DAY = 86400 * 10**18
LENGTHS = {"W": 7 * DAY, "D": DAY, "h": DAY // 24, "m": DAY // 1440}
LENGTHS |= {unit: 1000 ** (6 - k) for k, unit in enumerate("s ms us ns ps fs as".split())}
MONTHS = {"Y": 12, "M": 1}


def _start_of_month(months):
    eras, month = divmod(months, 4800)
    days = (datetime.date(1970 + month // 12, month % 12 + 1, 1) - datetime.date(1970, 1, 1)).days
    return (eras * 146097 + days) * DAY


def moment(count, dtype):
    """In attoseconds. NaT is infinite, and so sorts last."""
    dtype = np.dtype(dtype)
    unit, multiple = np.datetime_data(dtype)
    if count == NAT:
        return float("inf")
    if unit not in MONTHS:
        return count * multiple * LENGTHS[unit]
    months = count * multiple * MONTHS[unit]
    return _start_of_month(months) if dtype.kind == "M" else months * 146097 * DAY // 4800


def moments(array):
    return [moment(count, array.dtype) for count in array.view(np.int64).tolist()]


def count_at(time, dtype):
    """The last count that is not after `time`, found by bisection. It may be beyond int64."""
    low, high = -LATEST - 2, LATEST + 1
    while low < high:
        middle = (low + high + 1) // 2
        probe = middle if middle != NAT else middle - 1
        is_after = moment(probe, dtype) > time if middle != NAT else moment(-LATEST, dtype) > time
        low, high = (low, middle - 1) if is_after else (middle, high)
    return low


def times(counts, dtype):
    return np.array(counts, np.int64).view(dtype)


def straining(dtype, other, rng):
    """NaT, both ends, all magnitudes, and the neighbours of such times of the `other` dtype."""
    spread = [
        int(x) >> int(k)
        for x, k in zip(rng.integers(-LATEST, LATEST, 16), range(0, 64, 4), strict=True)
    ]
    own = [LATEST, -LATEST, 0, 1, -1, 2, 59, -60]
    near = [count_at(moment(x, other), dtype) + k for x in own for k in (-1, 0, 1)]
    return times([NAT, *own, *spread, *(x for x in near if abs(x) <= LATEST)], dtype)


def assert_same_times(got, wanted):
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    if got.dtype.kind in "Mm":
        got, wanted = got.view(np.int64), wanted.view(np.int64)
    np.testing.assert_array_equal(got, wanted)
