"""Encodes one row, given as a dict. It has too few values to pay for a kernel's plan, so each is
looked up in Python, in the same boundaries and categories as a column of its type would be."""

import datetime
import math
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from linfuse.dialect.ir.dtypes import FLOAT64, INT64
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import EPOCH, EPOCH_DAY, MICROSECOND, UTC_EPOCH
from linfuse.runtime.inputs.columns import ColumnType

from .coders import Coder, One, Passer, wrong_kind
from .data.runs import stored
from .data.tables import absent_column, as_dict, named_values
from .data.values import NUMBER, TEXT, as_column, blamed, is_text, kind_in, read
from .encoding import Encoding
from .kernels.steps import BAD

_MICROSECONDS = np.dtype("M8[us]")


class _ByType(dict[type, One]):
    """For each type of Python value, the function that gives its code. The common types have short
    cuts, which leave whatever is unusual to `_any`."""

    def __init__(self, coder: Coder) -> None:
        self._coder = coder
        self._missing = math.nan if isinstance(coder, Passer) else coder.missing
        self._refused = None if isinstance(coder, Passer) else BAD

    def __missing__(self, kind: type) -> One:
        return self.setdefault(kind, self._short_cut(kind) or self._any)

    def _any(self, value: Any) -> Any:
        values = read([value])[0]
        if (kind := kind_in(values)) is None:
            return self._missing
        if not self._coder.takes(kind):
            raise wrong_kind(self._coder, kind)
        if is_text(values):
            return self._coder.one(None)(values[0].as_py())
        column = as_column(values)
        code = self._coder.one(column.type)(column.values.view(stored(column.values.dtype)).item())
        if code == self._refused:
            raise ValueError(f"has {value}, {self._coder.remedy}")
        return code

    def _one(self, type: ColumnType | None) -> One:
        one, refused, slowly = self._coder.one(type), self._refused, self._any
        if type is None or not self._coder.remedy:
            return one
        return lambda x: slowly(x) if (code := one(x)) == refused else code

    def _short_cut(self, kind: type) -> One | None:
        coder, missing, slowly = self._coder, self._missing, self._any
        pandas = sys.modules.get("pandas")
        if kind is type(None):
            return lambda _: missing
        if kind is str and coder.takes(TEXT):
            one = self._one(None)
            return lambda x: one(x) if x.isascii() or x.isprintable() else slowly(x)
        if kind is float and coder.takes(NUMBER):
            one = self._one(ColumnType(FLOAT64))
            return lambda x: one(x) if x == x else missing
        if kind in (int, bool) and coder.takes(NUMBER):
            one = self._one(ColumnType(INT64))
            return lambda x: one(x) if -(2**63) <= x < 2**63 else slowly(x)
        if kind in (np.float64, np.float32, np.int64, np.int32, np.bool_) and coder.takes(NUMBER):
            one = self._one(ColumnType(np.dtype(kind)))
            plain = float if issubclass(kind, np.floating) else int
            return lambda x: one(plain(x)) if x == x else missing
        if coder.kind not in ("time", "zoned time"):
            return None
        is_naive = coder.kind == "time"
        zone, epoch = (None, EPOCH) if is_naive else ("UTC", UTC_EPOCH)
        if kind is datetime.datetime:
            one = self._one(ColumnType(_MICROSECONDS, zone=zone))
            return lambda x: (
                one((x - epoch) // MICROSECOND)
                if (x.utcoffset() is None) == is_naive
                else slowly(x)
            )
        if kind is datetime.date and is_naive:
            one = self._one(ColumnType(np.dtype("M8[D]")))
            return lambda x: one(x.toordinal() - EPOCH_DAY)
        if pandas and kind is pandas.Timestamp:
            return self._for_timestamps(zone)
        return None

    def _for_timestamps(self, zone: str | None) -> Callable[[Any], Any]:
        def code(x: Any) -> Any:
            if (x.tzinfo is None) != (zone is None):
                return self._any(x)
            time = x.to_datetime64()
            return self._coder.one(ColumnType(time.dtype, zone=zone))(int(time.view(INT64)))

        return code


class RowEncoder:
    def __init__(self, encoding: Encoding, fitted: Sequence[Hashable]) -> None:
        """`fitted` has the names of the fit's table."""
        self._encoding, self._fitted = encoding, fitted
        self._columns = [(encoding.names[k], _ByType(coder)) for k, coder in encoding.read]
        self._gaps = sorted(k for k, _ in encoding.crosses)
        self._passed = [k for k, coder in encoding.read if isinstance(coder, Passer)]

    def __call__(self, row: Any) -> Array:
        if type(row) is not dict:
            row = self._as_dict(row)
        codes, encoding = [], self._encoding
        try:
            for name, by_type in self._columns:
                value = row[name]
                codes.append(by_type[type(value)](value))
        except KeyError:
            raise absent_column(name, row) from None
        except (TypeError, ValueError) as error:
            raise blamed(error, name) from None
        for k in self._gaps:
            codes.insert(k, 0)
        for k, cross in encoding.crosses:
            codes[k] = cross.code(codes)
        if encoding.encode == "ordinal":
            return np.array(codes, encoding.dtype)
        hot, values = np.zeros(encoding.width, encoding.dtype), [codes[k] for k in self._passed]
        for k in self._passed:
            codes[k] = 0
        hot[encoding.starts + codes] = 1
        if values:
            hot[encoding.starts[self._passed]] = values
        return hot

    def _as_dict(self, row: Any) -> dict[Any, Any]:
        if (pairs := named_values(row)) is not None:
            return as_dict(pairs, self._encoding.columns)
        is_vector = isinstance(row, list | tuple) or (type(row) is np.ndarray and row.ndim == 1)
        if not is_vector or not isinstance(self._fitted, range):
            raise TypeError(
                f"row must be a dict of values by column, got {row!r:.60}; "
                "for a table, call transform"
            )
        if len(row) != len(self._fitted):
            raise ValueError(f"row must have {len(self._fitted)} values, got {len(row)}")
        return dict(enumerate(row))
