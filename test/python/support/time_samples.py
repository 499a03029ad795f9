"""Tables of times, and what their values mean in Python's ints."""

import numpy as np
import pandas as pd

NAT, TOKYO = -(2**63), "Asia/Tokyo"
DAYS = np.array(["2024-03-01", "2024-03-02", "2024-03-03", "2024-03-04", "NaT"], "M8[D]")

_SECONDS = {"W": 604800, "D": 86400, "h": 3600, "m": 60, "s": 1}
_LENGTHS = {unit: seconds * 10**18 for unit, seconds in _SECONDS.items()}
_LENGTHS |= {"ms": 10**15, "us": 10**12, "ns": 10**9, "as": 1}


def zoned(values, zone=TOKYO, unit="ns"):
    return pd.Series(values.astype(f"M8[{unit}]")).dt.tz_localize("UTC").dt.tz_convert(zone)


EVENTS = pd.DataFrame(
    {
        "price": [1, 2, 3, 4, np.nan],
        "day": DAYS.astype("M8[ms]"),
        "seen": zoned(DAYS),
        "wait": (DAYS - DAYS[0]).astype("m8[us]"),
    }
)
EVENT_CODES = [0, 0, 1, 1, 2]
"""Of each column, in two buckets and one for nulls."""


def _days_before(months):
    """By counting leap years, from a year that starts in March."""
    year, month = divmod(1970 * 12 + months - 2, 12)
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719468


def instants(values):
    """In attoseconds, or in months for such durations. NaT is None."""
    unit, count = np.datetime_data(values.dtype)

    def exactly(ticks):
        if unit in _LENGTHS:
            return ticks * _LENGTHS[unit]
        months = ticks * (12 if unit == "Y" else 1)
        return months if values.dtype.kind == "m" else _days_before(months) * _LENGTHS["D"]

    return [None if x == NAT else exactly(x * count) for x in values.astype(np.int64).tolist()]
