"""Times and durations in a fit. Kernels see their ticks, as int64, in which NaT is the least."""

from collections.abc import Sequence

import numpy as np

from linfuse.dialect.ir.dtypes import INT64, DType
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import (
    MAX_TICKS,
    NAT,
    attoseconds_of,
    counts_months,
    exact_times,
    in_one_unit,
    is_time,
    tick_length,
    ticks_up,
)
from linfuse.runtime.inputs.times import zone_of


def ticks_of(values: Array) -> Array:
    """A view of times or durations in their own byte order. Numbers stay as they are."""
    if not is_time(values.dtype):
        return values
    return values.view(INT64 if values.dtype.isnative else INT64.newbyteorder())


def split_zone(values: Array) -> tuple[Array, str | None]:
    """`as_array` notes a zone in the dtype, where a fit keeps it in the column's type."""
    zone = zone_of(values.dtype)
    return (values, None) if zone is None else (values.view(values.dtype.str), zone.name)


def in_unit(values: Array, dtype: DType) -> Array | None:
    """None if `dtype` does not hold them all exactly."""
    if values.dtype == dtype:
        return values
    factor, rest = divmod(tick_length(values.dtype), tick_length(dtype))
    if rest or factor > MAX_TICKS or counts_months(values.dtype):
        found = exact_times(attoseconds_of(values.reshape(-1)), dtype)
        return None if found is None else found.reshape(values.shape)
    ticks = ticks_of(values)
    if np.abs(ticks).max(initial=0) > MAX_TICKS // factor:  # That of NaT is negative.
        return None
    return np.where(ticks == NAT, NAT, ticks * factor).view(dtype)


def in_finest_unit(parts: Sequence[Array]) -> list[Array] | None:
    """Arrays of one kind in the finest of their units, or else in any that holds all values."""
    dtypes = {part.dtype for part in parts}
    finest = min(dtypes, key=lambda dtype: (tick_length(dtype), dtype.str))
    found = [own for part in parts if (own := in_unit(part, finest)) is not None]
    if len(found) == len(parts):
        return found
    moments = [moment for part in parts for moment in attoseconds_of(part.reshape(-1))]
    if (whole := in_one_unit(moments, dtypes)) is None:
        return None
    pieces = np.split(whole, np.cumsum([part.size for part in parts])[:-1])
    return [piece.reshape(part.shape) for piece, part in zip(pieces, parts, strict=True)]


def searchable_ticks(boundaries: Array, dtype: DType) -> Array:
    """Ticks that cut values of `dtype` where these boundaries do."""
    if boundaries.dtype == dtype:
        return boundaries[~np.isnat(boundaries)].astype(INT64)
    ticks = (ticks_up(x, dtype) for x in attoseconds_of(boundaries) if x is not None)
    return np.array([max(tick, -MAX_TICKS) for tick in ticks if tick <= MAX_TICKS], INT64)
