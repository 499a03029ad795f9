"""What `datetime64` and `timedelta64` mean for single elements, which in IR are int64 counts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from mlir import ir

from linfuse.dialect.builder import Expr, Number, select
from linfuse.dialect.support import scope

from .checks import RangeError, check
from .dtypes import ZONE, DType, is_time, zone_of
from .units import LATEST, NAT, floored, has_unit, holds_all, range_for, unit_of


class Time(Expr):
    """An element of a time or a duration. It can be moved, chosen and compared.

    Whatever else an `Expr` does is refused, so no operator computes on the count by accident.
    """

    __slots__ = ("dtype",)

    def __init__(self, value: ir.Value, dtype: DType) -> None:
        super().__init__(value)
        self.dtype = dtype

    @staticmethod
    def of_key(key: Expr, dtype: DType) -> Time:
        return Time((key + 1).value, dtype)

    @property
    def count(self) -> Expr:
        return Expr(self.value)

    @property
    def key(self) -> Expr:
        """An int64 in the order of sorting: NaT wraps around from the first place to the last."""
        return self.count - 1

    def with_value(self, value: ir.Value) -> Time:
        return Time(value, self.dtype)

    def is_nan(self) -> Expr:
        return self.count == NAT

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        refuse(f"this operation is not defined for {described(self.dtype)}")

    apply = convert = resize = compare = _is = _refuse

    def __eq__(self, other: Number) -> Expr:  # type: ignore[override]
        other = self._comparable(other)
        if self.dtype == other.dtype:
            return (self.count == other.count) & ~self.is_nan()
        earlier, later = _in_order(self, other)
        return ~(earlier | later | self.is_nan())

    def __ne__(self, other: Number) -> Expr:  # type: ignore[override]
        return ~(self == other)

    def __lt__(self, other: Number) -> Expr:
        return self.sorts_before(other) & ~self._comparable(other).is_nan()

    def __le__(self, other: Number) -> Expr:
        other = self._comparable(other)
        return ~(other.sorts_before(self) | other.is_nan())

    def __gt__(self, other: Number) -> Expr:
        return self._comparable(other) < self

    def __ge__(self, other: Number) -> Expr:
        return self._comparable(other) <= self

    def sorts_before(self, other: Number) -> Expr:
        """Exact for any two units, with NaT last."""
        return _in_order(self, self._comparable(other))[0]

    def _comparable(self, other: Number) -> Time:
        if not isinstance(other, Time):
            self._refuse()
        require_alike("a comparison", [self.dtype, other.dtype])
        return other

    def minimum(self, other: Number) -> Time:
        """Of two in one unit; NaT if either is."""
        return self.with_value(self.count.minimum(self._comparable(other).count).value)

    def maximum(self, other: Number) -> Time:
        return Time.of_key(self.key.maximum(self._comparable(other).key), self.dtype)


def refuse(message: str) -> NoReturn:
    """NumPy may well have an answer, so the traced function must not catch this error."""
    scope.refuse(TypeError(message))


def described(dtype: DType) -> str:
    return f"zoned {dtype.name}" if zone_of(dtype) else dtype.name


def require_alike(name: str, dtypes: Sequence[DType], *, in_one_scale: bool = True) -> None:
    """All must be naive times, or zoned ones, or durations."""
    with_units = [dtype for dtype in dtypes if is_time(dtype) and has_unit(dtype)]
    if not all(map(is_time, dtypes)):
        rule = "times and numbers do not mix; give the number a unit, as in np.timedelta64(1, 's')"
    elif len({dtype.kind for dtype in dtypes}) > 1:
        rule = "a time is not a duration"
    elif len({not zone_of(dtype) for dtype in with_units}) > 1:
        rule = "a naive time is no instant; give both a zone, or neither"
    elif in_one_scale and len({x.kind == "m" and unit_of(x).in_months for x in with_units}) > 1:
        rule = "months and years have no fixed length"
    else:
        return
    refuse(f"{name} cannot take {_listed(dtypes)}: {rule}")


def _listed(dtypes: Sequence[DType]) -> str:
    return " and ".join(dict.fromkeys(map(described, dtypes)))


def in_unit_of(dtype: DType, model: DType) -> DType:
    """The kind and zone of `dtype`, with the unit of `model`."""
    plain: DType = np.dtype(dtype.char + model.str[2:])
    return np.dtype(plain, metadata={ZONE: zone}) if (zone := zone_of(dtype)) else plain


def common_unit(name: str, dtypes: Sequence[DType]) -> DType:
    """A dtype with the unit that NumPy picks for these times and durations, unless that rounds."""
    with_units = [dtype for dtype in dtypes if has_unit(dtype)]
    try:
        common: DType = np.result_type(*(np.dtype(dtype.name) for dtype in dtypes))
    except (TypeError, OverflowError):
        pass
    else:
        if all(holds_all(in_unit_of(dtype, common), dtype) for dtype in with_units):
            return common
    refuse(f"{name}: {_listed(dtypes)} have no common unit; convert one with astype first")


def common_dtype(name: str, dtypes: Sequence[DType]) -> DType:
    """Of several zones it has the first that belongs to a column, or else the first."""
    require_alike(name, dtypes)
    first = min(dtypes, key=lambda x: (not (zone := zone_of(x)), zone and not zone.has_columns))
    return in_unit_of(first, common_unit(name, dtypes))


class Placed(NamedTuple):
    """Where a time that is not NaT lies among the counts of another unit."""

    floor: Expr
    """It means nothing for a time that lies before or after them all."""
    is_rounded: Expr
    is_before: Expr
    is_after: Expr


def is_same_unit(a: DType, b: DType) -> bool:
    return not has_unit(a) or not has_unit(b) or unit_of(a) == unit_of(b)


def placed(x: Time, dtype: DType) -> Placed:
    (floor, lost), (first, last) = floored(x.count, x.dtype, dtype), range_for(x.dtype, dtype)
    return Placed(floor, lost != 0, x.count < first, x.count > last)


def _in_order(a: Time, b: Time) -> tuple[Expr, Expr]:
    """Whether the first sorts before the second, and the second before the first."""
    if is_same_unit(a.dtype, b.dtype):
        return a.key < b.key, b.key < a.key
    if unit_of(a.dtype).length < unit_of(b.dtype).length:  # Multiplying is cheaper than dividing.
        return _in_order(b, a)[::-1]
    at = placed(a, b.dtype)
    earlier = at.is_before | ~at.is_after & (at.floor < b.count)
    is_past = (at.floor > b.count) | (at.floor == b.count) & at.is_rounded
    later = at.is_after | ~at.is_before & is_past
    return ~a.is_nan() & (b.is_nan() | earlier), ~b.is_nan() & (a.is_nan() | later)


def threshold(boundary: Time, dtype: DType, or_equal: bool) -> Expr:
    """The least key in `dtype` that sorts after `boundary`, or with `or_equal` not before it.

    Nothing sorts after NaT, for which it is the key of NaT.
    """
    at = placed(boundary, dtype)
    key = select(at.is_rounded, at.floor, at.floor - 1) if or_equal else at.floor
    return select(boundary.is_nan() | at.is_after, LATEST, select(at.is_before, NAT, key))


def converted(x: Time, dtype: DType) -> Time:
    """In another unit, rounded down. A time that the unit cannot hold ends the call."""
    require_alike("a conversion", [x.dtype, dtype], in_one_scale=False)
    if has_unit(x.dtype) and not has_unit(dtype):
        refuse(f"{described(x.dtype)} cannot become {dtype}, which has no unit")
    if is_same_unit(x.dtype, dtype):
        return Time(x.value, dtype)
    at = placed(x, dtype)
    if range_for(x.dtype, dtype) != (-LATEST, LATEST):
        message = (
            f"{dtype} cannot hold the {x.dtype} whose count is {{0}}; convert to a coarser unit"
        )
        check(x.is_nan() | ~(at.is_before | at.is_after), RangeError, message, x.count)
    return Time(select(x.is_nan(), NAT, at.floor).value, dtype)
