"""Series and frames: their operands must be aligned, and their statistics skip what is missing."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from linfuse.dialect.core import arguments
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ir.dtypes import BOOL, INT64, UINT64, is_float, is_time, zone_of
from linfuse.dialect.support import callers, scope
from linfuse.runtime.inputs.frames import has_categories

from .base import Labelled, as_numpy, plain
from .columns import Dtypes, by_column, exact_integers, integer_range
from .methods import as_python_number, reduced, require, running, within
from .times import Moment, TimeRules, in_utc

_ARITHMETIC = "add sub subtract mul multiply truediv divide neg negative pos abs absolute".split()
_ALL_ARITHMETIC = [*_ARITHMETIC, *"pow power floordiv floor_divide mod remainder".split()]
_COMPARISONS = "lt le gt ge eq ne".split()
_OPERATORS = [*_ALL_ARITHMETIC, *_COMPARISONS]
_OPERATORS += "less less_equal greater greater_equal equal not_equal".split()
_DIVISIONS = ("floordiv", "floor_divide", "mod", "remainder")
_LOGICAL = ("and", "or", "xor", "bitwise_and", "bitwise_or", "bitwise_xor")

_STATISTICS = ("max", "mean", "min", "prod", "std", "sum", "var")
_WITHOUT_NAN = ("all", "any", "argmax", "argmin")
"""These are NumPy's as long as nothing is missing."""
_SAME_SHAPE = ("abs", "astype", "clip", "copy", "cumprod", "cumsum", "round")
_OTHERS = ("argsort", "repeat", "squeeze", "take", "transpose")
"""NumPy's functions of these names, too, leave the work to the method of a Series."""
_KEEP_THE_TYPE = ("fix", "flip", "imag", "isneginf", "isposinf", "real", "trim_zeros")


class Axis(NamedTuple):
    """Two are known to have the same labels if either of their parts is equal."""

    origin: Hashable
    labels: tuple[str, ...] | None = None
    dtypes: Dtypes = None
    """Of a frame's columns, if they differ. Its tensor has one dtype that holds them all."""
    names: tuple[Hashable, ...] | None = None
    """Of a frame's columns, as its library has them."""


class Rules(NamedTuple):
    library: str
    has_nulls: bool = False
    """Whether it has a missing value of its own, which the code sees as NaN. Few operations treat
    the two alike."""
    is_categorical: bool = False
    converted: str = ""
    """What else it holds that does not compute as the numbers that the code sees."""
    integers: tuple[int, int] | None = None
    """The range that all its columns hold, if they are integers. A null makes them floats."""

    @staticmethod
    def of(value: Any) -> Rules:
        packages = [base.__module__.partition(".")[0] for base in type(value).__mro__]
        if "pandas" not in packages and "polars" not in packages:
            return Rules("xarray")
        is_frame = len(value.shape) == 2
        dtypes = set(value.dtypes) if is_frame else {value.dtype}
        names = {str(dtype).lower() for dtype in dtypes}
        converted = "objects" * any("object" in name for name in names)
        if "pandas" not in packages:
            return Rules("polars", True, converted=converted, integers=integer_range(names))
        zoned = sys.modules["pandas"].DatetimeTZDtype  # Its missing value is NaT.
        has_nulls = not all(isinstance(dtype, np.dtype | zoned) for dtype in dtypes)
        if len({"bool" in name for name in names}) > 1:
            converted = "bools beside numbers"
        return Rules(
            "pandas",
            has_nulls,
            has_categories(value),
            converted,
            integer_range(names) if has_nulls else None,
        )


class Table(Labelled):
    """An axis that is None has no labels, and goes by position."""

    _rules: Rules
    _axes: tuple[Axis | None, ...]
    _is_argument: bool

    def __init__(
        self,
        tensor: Tensor,
        kind: type,
        rules: Rules,
        axes: tuple[Axis | None, ...],
        is_argument: bool = False,
    ) -> None:
        super().__init__(tensor, kind)
        vars(self).update(_rules=rules, _axes=axes, _is_argument=is_argument)

    def _like(
        self,
        result: Tensor,
        axes: tuple[Axis | None, ...] | None = None,
        dtypes: Dtypes = None,
    ) -> Any:
        """Without `dtypes`, each column has that of `result`."""
        axes = tuple(
            x and x._replace(dtypes=dtypes) for x in (self._axes if axes is None else axes)
        )
        kind = self._kind if len(axes) == len(self._axes) else _series_of(self._kind)
        return Table(result, kind, self._rules, axes) if axes else result

    def _as_floats(self) -> Table:
        """For what follows the rules of floats from here on."""
        return Table(self._tensor, self._kind, self._rules._replace(integers=None), self._axes)

    @property
    def _dtypes(self) -> Dtypes:
        columns = self._axes[1] if len(self._axes) == 2 else None
        return columns.dtypes if columns else None

    @property
    def _names(self) -> tuple[Hashable, ...] | None:
        columns = self._axes[1] if len(self._axes) == 2 else None
        return columns.names if columns else None

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        result = super().__array_ufunc__(ufunc, method, *args, **kwargs)
        if isinstance(result, Table) and result._rules.library == "polars" and result._names:
            # Of a Polars frame NumPy makes an array, which has no names.
            vars(result)["_axes"] = tuple(x and x._replace(names=None) for x in result._axes)
        return result

    def __getattr__(self, name: str) -> Any:
        if name == "dtype" and zone_of(self._tensor.dtype) and callers.is_users(sys._getframe(1)):
            self._refuse("the dtype of times with a zone")  # It would equal a naive one.
        return super().__getattr__(name)

    def _has(self, name: str) -> bool:
        columns = self._axes[1] if len(self._axes) == 2 else None
        return super()._has(name) or repr(name) in ((columns and columns.labels) or ())

    def _require_plain(self, what: str) -> None:
        if self._rules.is_categorical:
            self._refuse(f"{what} on categories")
        if self._rules.converted:
            self._refuse(f"{what} on {self._rules.converted}")

    def _on_times(self, what: str, *others: Any) -> TimeRules:
        """The few uses of times that are known to mean what they do in the table's library."""
        tables = [x for x in (self, *others) if isinstance(x, Table)]
        for x in tables:
            x._require_plain(what)
        if self._rules.library == "xarray":
            self._refuse(f"{what} on times")
        return TimeRules(self, self._rules.library, not any(x._rules.has_nulls for x in tables))

    def _check_use(self, what: str, allows_nan: bool, *others: Tensor) -> None:
        self._require_plain(what)
        if is_time(self._tensor.dtype):
            self._refuse(f"{what} on times")
        message = (
            f"{what} of a {self._kind.__name__} treats missing values in a way that jit does not; "
            "fill or drop them before the call"
        )
        for x in () if allows_nan else (self._tensor, *others):
            if is_float(x.dtype):
                require(x == x, message)

    def _aligned(self, operands: list[Any]) -> Table:
        """The operand with the most axes, whose labels the others must have."""
        tables: list[Any] = [
            x for x in operands if isinstance(x, Labelled) and not isinstance(x, Moment)
        ]
        if not all(
            isinstance(x, Table) and x._rules.library == self._rules.library for x in tables
        ):
            self._refuse("arithmetic with an object of another library")
        widest: Table = max(tables, key=lambda x: (len(x._axes), any(x._axes), x._rules.has_nulls))
        for x in tables:
            for a, b in zip(x._axes[::-1], widest._axes[::-1], strict=False):
                if a and b and a.origin != b.origin and (a.labels is None or a.labels != b.labels):
                    raise ValueError(
                        f"{self._rules.library} would align these operands by their labels, which "
                        "are not known to be the same; align them before the call, or use "
                        "np.asarray on one of them to combine them by position"
                    )
            if self._rules.library == "polars" and len(x._axes) != len(widest._axes):
                self._refuse("arithmetic between a frame and a Series")
        return widest

    def _elementwise(self, name: str, function: Callable[..., Any], operands: list[Any]) -> Any:
        if name == "matmul":
            return self._product(*operands)
        widest, tensors = self._aligned(operands), [as_tensor(x, "an operand") for x in operands]
        if any(is_time(x.dtype) for x in tensors):
            result = self._on_times(name, *operands).elementwise(name, function, operands)
            if result.ndim != len(widest._axes):
                self._refuse(f"{name} with a result of another rank")
            return widest._as_floats()._like(result)
        is_operator = name in _OPERATORS or name in _LOGICAL or name == "invert"
        for x in operands:
            if isinstance(x, Table):
                x._check_use(name, not x._rules.has_nulls or name in _ARITHMETIC or not is_operator)
        orders = {x._names for x in operands if isinstance(x, Table) and x._names}
        if self._rules.library == "polars" and name in _COMPARISONS and len(orders) > 1:
            raise ValueError("Polars compares only frames that have the same columns in one order")
        if is_operator and self._rules.library != "xarray":
            tensors = list(map(as_python_number, tensors))
        if self._rules.library == "polars" and name in _ALL_ARITHMETIC:
            if all(x.dtype == BOOL for x in tensors):
                self._refuse(f"{name} on bools")
            is_whole = name == "floordiv" and not any(is_float(x.dtype) for x in tensors)
            if len(widest._axes) == 2 and not is_whole:  # It takes a number as a 64-bit column.
                tensors = [Tensor(x.value, x.dtype, ()) if x.weak else x for x in tensors]
        if name in _DIVISIONS and not any(is_float(x.dtype) for x in tensors):
            message = (
                f"a {self._kind.__name__} of integers is divided by zero; convert it to floats"
            )
            require(OPERATORS["not_equal"](tensors[1], 0), message)
        if name in _LOGICAL and len({x.dtype == BOOL for x in tensors}) > 1:
            self._refuse(f"`{name}` between bools and numbers")
        result = function(*tensors)
        if not isinstance(result, Tensor) or result.ndim != len(widest._axes):
            self._refuse(f"{name} with a result of another rank")
        tables = [x if isinstance(x, Table) else None for x in operands]
        is_by_column = is_operator or (len(operands) == 1 and self._rules.library == "pandas")
        if not is_by_column or not any(x is not None and x._dtypes for x in tables):
            pairs = zip(tables, tensors, strict=True)
            are_whole = all(
                x._rules.integers if x is not None else not is_float(own.dtype) for x, own in pairs
            )
            if are_whole and name in _ALL_ARITHMETIC and name not in ("truediv", "divide"):
                return widest._like(exact_integers(result, widest._rules.integers))
            return widest._as_floats()._like(result)
        dtypes = [None if x is None else x._dtypes for x in tables]
        # An integer that is divided by zero becomes a float.
        may_widen = name in _DIVISIONS and is_float(result.dtype) and not tensors[1].literal
        result, new = by_column(function, tensors, dtypes, "f" if may_widen else "fiu")
        for table, x in zip(tables, tensors, strict=True):
            if table is not None and table._rules.has_nulls and is_float(x.dtype):
                result = result if result.dtype == BOOL else OPERATORS["where"](x != x, x, result)
        return widest._like(result, dtypes=new)

    def _product(self, left: Any, right: Any) -> Any:
        if self is right and len(self._axes) > 1:
            self._refuse("a product with it on the right")
        if isinstance(left, Table) and isinstance(right, Table):
            if len(right._axes) > 1:
                self._refuse("a product of two frames")
            self._aligned([left, right])
        self._check_use("a product", not self._rules.has_nulls)
        result = as_tensor(left, "an operand") @ as_tensor(right, "an operand")
        if self is right or len(self._axes) == 1:
            return result
        return self._like(result, (self._axes[0], Axis(object()))[: result.ndim])

    def _require_own(self) -> None:
        if self._is_argument:
            name = self._kind.__name__
            raise TypeError(
                f"jit cannot change a {name} of the caller's; work on its copy() and return that, "
                "or pass a writable NumPy array"
            )

    def _in_place(self, name: str, other: Any) -> Any:
        if not hasattr(self._kind, f"__i{name}__"):
            return NotImplemented
        self._require_own()
        vars(self).update(vars(getattr(operator, f"__{name}__")(self, other)))
        return self

    def _rows(self, key: Any) -> tuple[Any, Axis | None]:
        """The subscript for an array, and what becomes of the first axis."""
        parts = (key.start, key.stop, key.step) if isinstance(key, slice) else ()
        if isinstance(key, slice) and not any(isinstance(part, float | str) for part in parts):
            origin: Hashable = tuple(x if isinstance(x, int | None) else object() for x in parts)
        else:
            mask = None if isinstance(key, str | tuple | slice) else as_tensor(key, "a subscript")
            if mask is None or mask.dtype != BOOL or mask.ndim != 1:
                if isinstance(key, str):
                    message = f"jit cannot select {key!r} by its label; select it in the caller"
                    scope.refuse(TypeError(f"{message}, and pass it as an argument"))
                self._refuse("a subscript other than a mask or a slice of its rows")
            if isinstance(key, Table):
                self._aligned([self._like(mask, self._axes[:1]), key])
            key, origin = mask, mask.value
        return key, self._axes[0] and Axis((self._axes[0].origin, origin))

    def __getitem__(self, key: Any) -> Any:
        rows, axis = self._rows(key)
        return self._like(self._tensor[rows].copy(), (axis, *self._axes[1:]), self._dtypes)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._require_own()
        new = as_tensor(value, "the value")
        if is_time(self._tensor.dtype):
            new = self._on_times("an assignment").exactly(new, self._tensor.dtype)
        holds_floats = all(map(is_float, self._dtypes or [self._tensor.dtype]))
        if new.ndim or (is_float(new.dtype) and not holds_floats):
            self._refuse("assigning anything but one number of its kind")
        vars(self)["_tensor"] = self._tensor.at[self._rows(key)[0]].set(new)

    def __iter__(self) -> Iterator[Any]:
        if len(self._axes) > 1 or is_time(self._tensor.dtype):
            self._refuse("iteration")
        return map(as_python_number, self._tensor)

    def _attribute(self, name: str) -> Any:
        x = self._tensor
        if not super()._has(name):
            self._refuse(f"the column {name!r} as an attribute")
        if name == "values":  # Those of a nullable column follow its rules.
            is_nullable = self._rules.has_nulls and x.ndim == 1
            return self._like(x, (None,)) if is_nullable else in_utc(x)[...]
        if name == "to_numpy":
            if zone_of(x.dtype) and self._rules.library != "polars":
                self._refuse("to_numpy, which gives objects for times with a zone,")
            x = in_utc(x)
            return lambda dtype=None, copy=False: x.astype(dtype or x.dtype, copy=copy)
        if name == "T" and self._rules.library == "pandas":
            return self._like(x.T, self._axes[::-1])
        if name in ("isna", "isnull", "notna", "notnull"):
            return lambda: self._like(x == x if name.startswith("not") else x != x)
        if name == "fillna":
            return self._filled
        if name in _STATISTICS:
            ddof = {"ddof": int(self._rules.library != "xarray")} if name in ("std", "var") else {}
            axis = {"axis": 0} if self._rules.library == "pandas" else {}
            return lambda *args, **kwargs: self._statistic(
                name, *args, **({} if args else axis) | ddof | kwargs
            )
        if name not in (*_WITHOUT_NAN, *_SAME_SHAPE):
            self._refuse(f"the attribute {name!r}")
        return functools.partial(self._method, name)

    def _filled(self, value: Any) -> Any:
        x, new = self._tensor, as_tensor(value, "value")
        widest = self._aligned([self, value])
        if is_time(x.dtype) or is_time(new.dtype):
            new = self._on_times("fillna", value).exactly(new, x.dtype)
            return widest._like(OPERATORS["where"](x != x, new, x).astype(x.dtype))
        filled = OPERATORS["where"](x != x, new.astype(x.dtype), x)
        return widest._like(self._on_floats(Tensor.copy, filled), dtypes=self._dtypes)

    def _on_floats(self, function: Callable[..., Tensor], x: Tensor) -> Tensor:
        """Each column of floats in its own dtype."""
        return by_column(function, [x], [self._dtypes], "f")[0] if self._dtypes else function(x)

    def _axis(self, name: str, axis: Any) -> int | None:
        if len(self._axes) == 1:
            return None if axis is None else arguments.axis(_AXES.get(axis, axis), 1)
        if self._rules.library == "xarray" and axis is None:
            return None
        if self._rules.library == "polars" or axis is None:
            self._refuse(f"{name} without the number of an axis")
        if isinstance(axis, str) and self._rules.library == "xarray":
            self._refuse(f"{name} along a named axis")
        return arguments.axis(_AXES.get(axis, axis), len(self._axes))

    def _without(self, axis: int | None) -> tuple[Axis | None, ...]:
        return () if axis is None else self._axes[:axis] + self._axes[axis + 1 :]

    def _statistic(self, name: str, axis: Any = None, **options: Any) -> Any:
        x, ddof = self._tensor, options.pop("ddof", 0)
        skips = arguments.flag(options.pop("skipna", True), "skipna")
        if options or (self._rules.library == "polars" and axis is not None):
            self._refuse(f"{name} with these arguments")
        along = self._axis(name, axis)
        if is_time(x.dtype) and name in ("max", "min"):
            best = self._on_times(name).extremum(name, along, skips)
            return self._like(best, self._without(along))
        self._check_use(name, self._rules.library != "polars")
        statistic = functools.partial(reduced, name, along, ddof, skips)
        if self._dtypes and along == 0:
            narrowed = "f" if self._rules.has_nulls else "fiu"
            result, _ = by_column(statistic, [x], [self._dtypes], narrowed)
        else:
            result = statistic(x)
            if name in ("sum", "prod") and self._rules.integers and is_float(x.dtype):
                exact_integers(reduced(name, along, ddof, skips, abs(x)))
        is_python = self._rules.library == "polars"
        if is_python and name == "sum" and x.dtype.kind == "u" and x.dtype != UINT64:
            result = result.astype(INT64)
        return as_python_number(result) if is_python else self._like(result, self._without(along))

    def _method(self, name: str, *args: Any, **kwargs: Any) -> Any:
        x = self._tensor
        if is_time(x.dtype) and name in ("abs", "copy"):
            return abs(self) if name == "abs" else self._like(x.copy())
        if name in ("abs", "copy", "round"):
            self._check_use(name, True)
            if name == "round":
                rounded = self._on_floats(lambda part: part.round(*args, **kwargs), x)
                return self._like(rounded, dtypes=self._dtypes)
            return abs(self) if name == "abs" else self._like(x.copy(), dtypes=self._dtypes)
        if name == "astype":
            result = x.astype(*args, **kwargs)
            if is_time(x.dtype) or is_time(result.dtype):
                return self._like(self._on_times(name).converted(result))
            self._check_use(name, is_float(result.dtype))
            return self._as_floats()._like(result)
        if name == "clip":
            return self._clipped(*args, **kwargs)
        axis = (
            args[0] if args else kwargs.pop("axis", 0 if self._rules.library == "pandas" else None)
        )
        if len(args) > 1 or kwargs:
            self._refuse(f"{name} with these arguments")
        along = self._axis(name, axis)
        if name in _WITHOUT_NAN:
            self._check_use(name, False)
            return self._like(getattr(x, name)(along), self._without(along))
        self._check_use(name, self._rules.library == "pandas")
        if along is None and len(self._axes) > 1:
            self._refuse(f"{name} without the number of an axis")
        totals = functools.partial(running, name, along)
        if self._rules.integers and is_float(x.dtype):
            exact_integers(totals(x))
        return self._by_column(totals) if along == 0 else self._like(totals(x))

    def _by_column(self, function: Callable[..., Tensor]) -> Any:
        if not self._dtypes:
            return self._like(function(self._tensor))
        result, dtypes = by_column(function, [self._tensor], [self._dtypes], "fiu")
        if self._rules.has_nulls and is_float(self._tensor.dtype):
            result = OPERATORS["where"](self._tensor != self._tensor, self._tensor, result)
        return self._like(result, dtypes=dtypes)

    def _clipped(self, lower: Any = None, upper: Any = None, *args: Any, **options: Any) -> Any:
        """A bound that is NaN limits nothing."""
        if args or options:
            self._refuse("clip with arguments other than lower and upper")
        self._aligned([self, lower, upper])
        self._check_use("clip", True)
        bounds = {
            side: as_python_number(as_tensor(bound, "a bound"))
            for side, bound in ((-1, lower), (1, upper))
            if bound is not None
        }
        if len(bounds) == 2:  # The libraries differ on it.
            require(~OPERATORS["greater"](*bounds.values()), "clip: lower must not exceed upper")
        x = self._tensor
        widens = not is_float(x.dtype) and any(is_float(bound.dtype) for bound in bounds.values())
        if x.dtype == BOOL or (widens and self._rules.library == "polars"):
            self._refuse("clip with bounds of another kind")
        return self._by_column(functools.partial(within, bounds))

    def _function(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if "." in name and name.partition(".")[0] not in ("lib", "linalg"):
            # A ufunc's method, which comes first among the arguments.
            if not name.endswith(".reduce") or len(self._axes) > 1:
                self._refuse(f"numpy.{name}")
            self._check_use(name, not self._rules.has_nulls)
            return args[0](*plain(args[1:]))
        name = {"amax": "max", "amin": "min", "around": "round"}.get(name, name)
        is_method = name in (*_STATISTICS, *_WITHOUT_NAN, *_SAME_SHAPE, *_OTHERS)
        if not is_method or name == "copy" or not args or args[0] is not self:
            writes = name in ("copyto", "fill_diagonal", "put", "put_along_axis", "putmask")
            if (writes or name in _KEEP_THE_TYPE) and args[0] is self:
                self._refuse(f"numpy.{name}")
            return as_numpy(name, args, kwargs)
        if name in _OTHERS or (name == "round" and self._rules.library == "polars"):
            self._refuse(f"numpy.{name}")
        if name in _STATISTICS:
            return self._statistic(name, *args[1:], **kwargs)
        if name == "clip":
            names = {"a_min": "lower", "min": "lower", "a_max": "upper", "max": "upper"}
            return self._clipped(*args[1:], **{names.get(key, key): x for key, x in kwargs.items()})
        if len(args) == 1 and name not in ("astype", "round"):
            kwargs = {"axis": None} | kwargs
        return self._method(name, *args[1:], **kwargs)


_AXES = {"index": 0, "columns": 1}


def _series_of(frame: type) -> type:
    library = sys.modules[frame.__module__.partition(".")[0]]
    series: type = getattr(library, "Series", frame)
    return series
