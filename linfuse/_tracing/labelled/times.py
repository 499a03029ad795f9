"""Times in Series and in Python's own scalars, whose libraries do not always compute as NumPy."""

import datetime
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.stand_ins import BINARY, StandIn
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import FLOAT64, INT64, DType, is_float, is_time, zone_of
from linfuse.dialect.ir.times import in_unit_of, is_same_unit
from linfuse.runtime.inputs.times import PYTHON_TIMES

from .base import Labelled, as_numpy, plain
from .methods import as_python_number, require

_COMPARISONS = "lt le gt ge eq ne less less_equal greater greater_equal equal not_equal".split()
_SUMS = ("add", "sub", "subtract")
_SIGNS = ("abs", "absolute", "neg", "negative")
_RATIOS = ("divide", "truediv")
_SCALINGS = (*_RATIOS, "floor_divide", "floordiv", "mod", "mul", "multiply", "remainder")

_PANDAS_UNITS = [np.dtype(f"{kind}8[{unit}]") for kind in "Mm" for unit in ("s", "ms", "us", "ns")]
_DAYS = np.dtype("M8[D]")
_PYTHONS = (*BINARY, *"lt le gt ge eq ne neg pos abs invert".split())


def _kind_of(value: Any) -> type:
    """The type that it has without jit."""
    return value._python_type() if hasattr(type(value), "_python_type") else type(value)


def _is_scalar(kind: type) -> bool:
    """Python's times and pandas' take NumPy's numbers as Python's."""
    is_number = issubclass(kind, int | float | np.number) and not issubclass(kind, np.timedelta64)
    return is_number or issubclass(kind, PYTHON_TIMES)


def _as_scalar(x: Tensor, is_pandas: bool) -> Any:
    if not is_time(x.dtype):
        return as_python_number(x)
    types = datetime.datetime, datetime.timedelta
    if is_pandas:
        types = sys.modules["pandas"].Timestamp, sys.modules["pandas"].Timedelta
    return Moment(x, types[x.dtype.kind == "m"])


def _divided(name: str, function: Callable[..., Tensor], a: Tensor, b: Tensor) -> Tensor:
    """Unlike NumPy, Python and pandas refuse a divisor of 0, and `//` by an int rounds down."""
    is_by_number = not is_time(b.dtype)
    result = function(a, b.astype(FLOAT64) if is_by_number and name == "truediv" else b)
    require((b if is_by_number else b.astype(INT64)) != 0, "a duration cannot be divided by zero")
    if name != "floordiv":
        return result
    if not is_by_number:
        require((a == a) & (b == b), "`//` between durations has no whole number for NaT")
        return result
    rest = a - result * b
    is_rounded_up = (a == a) & (rest.astype(INT64) != 0) & ((rest.astype(INT64) < 0) != (b < 0))
    floor: Tensor = result - is_rounded_up.astype(INT64).astype(a.dtype)
    return floor


class Moment(Labelled):
    """A `datetime`, `date` or `timedelta`, or one of pandas'. To an array it is a scalar."""

    _describing = ()
    _has_own_operators = False

    def _elementwise(self, name: str, function: Callable[..., Any], operands: list[Any]) -> Any:
        if any(isinstance(x, StandIn) and x._has_own_operators for x in operands):
            return NotImplemented
        tensors = [as_tensor(x, "an operand") for x in operands]
        kinds = list(map(_kind_of, operands))
        if name not in _PYTHONS or not all(map(_is_scalar, kinds)):
            return function(*tensors)
        # Python adds whole days to a date, goes by the wall clock in a zone, and rounds fractions.
        is_pandas = any(kind.__module__.startswith("pandas") for kind in kinds)
        is_zoned = not is_pandas and any(zone_of(x.dtype) for x in tensors)
        is_plain = not is_zoned and datetime.date not in kinds
        if name in _COMPARISONS and (is_plain or set(kinds) == {datetime.date}):
            return function(*tensors)
        has_float = any(is_float(x.dtype) for x in tensors)
        is_exact = name in (*_SUMS, *_SIGNS, "mod") or (
            name in ("mul", "floordiv") and not has_float
        )
        is_ratio = name == "truediv" and is_time(tensors[1].dtype)
        if not is_plain or not (is_exact or is_ratio or (is_pandas and name in ("mul", "truediv"))):
            self._refuse(f"`{name}` without an array")
        is_division = name in ("floordiv", "mod", "truediv")
        result = _divided(name, function, *tensors) if is_division else function(*tensors)
        return _as_scalar(result, is_pandas)

    def _in_place(self, name: str, other: Any) -> Any:
        return NotImplemented

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not self._has(name):
            raise AttributeError(f"{self._kind.__name__!r} object has no attribute {name!r}")
        return self._attribute(name)

    def _attribute(self, name: str) -> Any:
        self._refuse(f"the attribute {name!r}")

    def __format__(self, spec: str = "") -> str:
        self._refuse("formatting")

    __str__ = __format__

    def __hash__(self) -> int:
        self._refuse("a look-up in a set or a dict")

    def _function(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return args[0](*plain(args[1:])) if callable(args[0]) else as_numpy(name, args, kwargs)


class TimeRules(NamedTuple):
    """What a Series or a frame does with times. `table` refuses the rest."""

    table: Labelled
    library: str
    is_numpy_backed: bool
    """As pandas is by default. Polars and Arrow compare a null as a null, and Polars brings two
    units to the coarser one."""

    def elementwise(self, name: str, function: Callable[..., Any], operands: list[Any]) -> Any:
        tensors = [as_tensor(x, "an operand") for x in operands]
        kinds = list(map(_kind_of, operands))
        if not self.is_numpy_backed:
            return function(*self._in_one_unit(name, tensors))
        if name not in (*_COMPARISONS, *_SUMS, *_SIGNS, *_SCALINGS, "isnat"):
            self.table._refuse(f"`{name}` on times")
        if datetime.date in kinds or any(x.dtype == bool for x in tensors):
            self.table._refuse(f"`{name}` between times and a date or a bool")
        if name == "add" or self.table._tensor.dtype.kind == "m":  # pandas' NaT is of both kinds.
            nat, duration = type(sys.modules["pandas"].NaT), np.timedelta64("NaT", "s")
            pairs = zip(tensors, kinds, strict=True)
            tensors = [as_tensor(duration, "NaT") if kind is nat else x for x, kind in pairs]
        tensors = list(map(self._in_pandas_unit, tensors))
        if name in ("floordiv", "floor_divide") and is_time(tensors[1].dtype):
            self.require_known("`//`", *tensors)  # pandas gives floats.
        return function(*tensors)

    def _in_pandas_unit(self, x: Tensor) -> Tensor:
        if not is_time(x.dtype) or x.dtype in _PANDAS_UNITS:
            return x
        unit, multiple = np.datetime_data(x.dtype)
        if multiple != 1 or unit in ("ps", "fs", "as") or (x.dtype.kind == "m" and unit in "YM"):
            self.table._refuse(f"an operand of {x.dtype}")
        return x if unit == "generic" else x.astype(in_unit_of(x.dtype, _PANDAS_UNITS[0]))

    def _in_one_unit(self, name: str, tensors: list[Tensor]) -> list[Tensor]:
        own = self.table._tensor.dtype
        is_polars = self.library == "polars"
        are_durations = all(x.dtype.kind == "m" for x in tensors)
        is_ratio = is_polars and name == "truediv" and are_durations and tensors[0].ndim > 0
        if not (name in (*_COMPARISONS, *_SUMS, *_SIGNS) or is_ratio) or not is_time(own):
            self.table._refuse(f"`{name}` on times")
        if name in _COMPARISONS:
            self.require_known(f"`{name}`", *tensors)
        # In a sum, Polars brings Python's scalars to the column's unit only if that is coarser.
        is_coarser = is_polars and np.datetime_data(own)[0] == "ms"
        takes_own_unit = name in _COMPARISONS or is_ratio or is_coarser
        if takes_own_unit and _DAYS not in (x.dtype for x in tensors):
            tensors = [x if x.ndim else self.exactly(x, own) for x in tensors]
        units = [x.dtype for x in tensors if is_time(x.dtype)]
        if not all(is_same_unit(own, x) for x in units) or (name in _SUMS and own == _DAYS):
            self.table._refuse(f"`{name}` on {' and '.join(x.name for x in units)}")
        return tensors

    def exactly(self, x: Tensor, model: DType) -> Tensor:
        """A scalar in the column's unit. The libraries differ on one that does not fit that."""
        if not is_time(x.dtype) or is_same_unit(x.dtype, model):
            return x
        new = x.astype(in_unit_of(x.dtype, model))
        message = f"a scalar used with a column of {model} must be a whole number of that unit"
        require((new == x) | (x != x), message)
        return new

    def require_known(self, what: str, *tensors: Tensor) -> None:
        for x in tensors:
            message = (
                f"{what} of a {self.table._kind.__name__} treats missing times in a way that jit "
                "does not; fill or drop them before the call"
            )
            require(x == x, message)

    def extremum(self, name: str, axis: int | None, skips_nat: bool) -> Any:
        x = self.table._tensor
        best = as_numpy(f"nan{name}" if skips_nat else name, (x, axis), {})
        if not self.is_numpy_backed:
            self.require_known(name, best)
        if best.ndim:
            return best
        if best.dtype == _DAYS:
            return Moment(best, datetime.date)
        is_pandas = self.library == "pandas"  # Polars gives Python's scalars.
        return _as_scalar(best if is_pandas else self.exactly(best, np.dtype("M8[us]")), is_pandas)

    def converted(self, result: Tensor) -> Tensor:
        """What NumPy's `astype` gives, if the library gives the same."""
        is_known = result.dtype == INT64 or result.dtype in _PANDAS_UNITS
        if not self.is_numpy_backed or not is_known or not is_time(self.table._tensor.dtype):
            self.table._refuse(f"astype to {result.dtype}")
        return result


def in_utc(x: Tensor) -> Tensor:
    """Without its zone, as pandas' `values` and Polars' `to_numpy` give it."""
    return x.astype(INT64).astype(x.dtype.name) if zone_of(x.dtype) else x
