"""The forms in which a column can reach a `TableEncoder`, each made from a list of plain values.

None is a missing value. A time or a duration is given as its nanoseconds.
"""

import datetime
import itertools
import math
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

DAY = 86_400 * 10**9
TICKS = {"D": DAY, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_WHOLE = [0, 1, 2, 3, -1, 100, 2**24 + 1, 2**53, 2**53 + 1, -(2**53) - 1]
_LIMITS = [x for bits in (8, 16, 32, 64) for x in (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)]
_LIMITS += [x for bits in (8, 16, 32, 64) for x in (2 ** (bits - 1), 2**bits - 1)]
_FLOATS = [-0.0, 0.5, 0.1, float(np.float32(0.1)), 2.75, 5e-324, 1e300, math.inf, -math.inf]
_LENGTHS = 1, 3, 4, 5, 11, 12, 13, 30, 31, 32, 33, 47, 48, 49, 100
_INSTANTS = [k * tick for k in (0, 1, -1, 3, 20_000) for tick in TICKS.values()]
_INSTANTS += [2**63 - 1, 1 - 2**63, 150_000 * DAY, -150_000 * DAY]
EDGES = {
    "number": [*_WHOLE, *_LIMITS, *_FLOATS, Decimal("0.1"), Decimal("-7.25"), Decimal("2.76")],
    "text": [
        *("", "\0", "\0\0", "a\0b", "é", "\uffff", "😀", "😀" * 8, "None", "nan"),
        *("a" * (length - 1) + last for length in _LENGTHS for last in "ab\0"),
    ],
    **dict.fromkeys(["time", "zoned time", "duration"], _INSTANTS),
}
"""For each kind of column, the values at which something changes."""


class Form(NamedTuple):
    kind: str
    holds: Callable
    """Whether it can have a value, which may be None."""
    column: Callable
    table: Callable
    """From a dict of columns."""
    type: str = ""
    """The dtype's name, or "decimal"."""

    def of(self, values):
        """A table with the one column "x"."""
        return self.table({"x": self.column(values)})


def rows_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def structured(columns):
    """Packed after one byte, so that no field is aligned."""
    fields = [("padding", "u1"), *((name, x.dtype) for name, x in columns.items())]
    result = np.zeros(len(next(iter(columns.values()))), fields)
    for name, column in columns.items():
        result[name] = column
    return result


def sliced(array):
    """At an offset that is no multiple of 8."""
    before = pa.nulls(3, array.type)
    return pa.concat_arrays([before, array, array]).slice(3, len(array))


def chunked(array):
    cuts = [0, 0, 1, 4, 4, *range(23, len(array), 37), max(len(array), 4)]
    chunks = [array[start:stop] for start, stop in itertools.pairwise(cuts)]
    return pa.chunked_array(chunks, array.type)


def with_garbage(array):
    """With all bits set under each null of an array of fixed width, or of views."""
    if not array.null_count:
        return array
    bits, values, *rest = array.buffers()
    width = 16 if pa.types.is_string_view(array.type) else array.type.byte_width
    content = np.frombuffer(values, np.uint8, len(array) * width).reshape(-1, width).copy()
    content[array.is_null().to_numpy(zero_copy_only=False)] = 0xFF
    return pa.Array.from_buffers(array.type, len(array), [bits, pa.py_buffer(content), *rest])


def dictionary(values, make, unused=(), index="int32", null_entry=False):
    """Its codes are in the reverse order of first sight, after the `unused` entries."""
    entries = [*unused, *reversed(dict.fromkeys(x for x in values if null_entry or x is not None))]
    codes = {x: code for code, x in enumerate(entries)}
    indices = with_garbage(pa.array([codes.get(x) for x in values], index))
    return pa.DictionaryArray.from_arrays(indices, make(entries), safe=False)


def _arrow_forms(name, kind, holds, make, filler, type=""):
    """`filler` is any value."""

    def two_dictionaries(values):
        halves = values[: len(values) // 2], values[len(values) // 2 :]
        return pa.chunked_array([dictionary(half, make, index="uint16") for half in halves])

    columns = {
        "": make,
        " sliced": lambda x: sliced(make(x)),
        " chunked": lambda x: chunked(make(x)),
        " dictionary": lambda x: dictionary(x, make, [filler]),
        " dictionary with a null": lambda x: dictionary(x, make, null_entry=True),
        " long dictionary": lambda x: dictionary(x, make, [filler] * (len(x) + 1), null_entry=True),
        " two dictionaries": two_dictionaries,
    }
    if name not in ("string", "large_string"):
        columns[" garbage"] = lambda x: with_garbage(make(x))
    for how, column in columns.items():
        yield f"arrow {name}{how}", Form(kind, holds, column, pa.table, type)


def _or_null(holds):
    return lambda x: x is None or holds(x)


def _holder(dtype):
    """Of the numbers that a dtype has exactly."""

    def holds(x):
        if x is None or isinstance(x, Decimal):
            return x is None and np.dtype(dtype).kind == "f"
        with np.errstate(all="ignore"):
            try:
                return np.array(x, dtype).item() == x
            except OverflowError:
                return False

    return holds


def _vector(values, dtype):
    return np.array([np.nan if x is None else x for x in values], dtype)


def _each(convert, values):
    return [None if x is None else convert(x) for x in values]


def _numpy_forms(name, kind, holds, make):
    columns = {
        "": make,
        " strided": lambda x: np.repeat(make(x), 3)[::3],
        " reversed": lambda x: make(x[::-1])[::-1],
        " swapped": lambda x: make(x).astype(make(x).dtype.newbyteorder()),
    }
    for how, column in columns.items():
        yield f"numpy {name}{how}", Form(kind, holds, column, dict, name)
    yield f"structured {name}", Form(kind, holds, make, structured, name)


def _of_dtype(name, in_all_forms):
    holds, plain = _holder(name), {"f": float, "b": bool}.get(np.dtype(name).kind, int)

    def form(column, table, holds=_or_null(holds)):  # noqa: B008
        return Form("number", holds, column, table, name)

    def vector(values):
        return _vector(values, name)

    def arrow(values):
        return pa.array(_each(plain, values), pa.from_numpy_dtype(np.dtype(name)))

    if not in_all_forms:
        yield f"numpy {name}", form(vector, dict, holds)
        return
    nullable = "boolean" if name == "bool" else name.capitalize().replace("Ui", "UI")
    yield from _numpy_forms(name, "number", holds, vector)
    yield f"pandas {name}", form(vector, pd.DataFrame, holds)
    yield f"pandas {nullable}", form(lambda x: pd.array(_each(plain, x), nullable), pd.DataFrame)
    yield f"pandas {name}[pyarrow]", form(lambda x: _arrow_backed(arrow(x)), pd.DataFrame)
    yield f"pandas categorical {name}", form(lambda x: _categorical(x, vector), pd.DataFrame)
    sparse = pd.arrays.SparseArray
    yield f"pandas sparse {name}", form(lambda x: sparse(vector(x)), pd.DataFrame, holds)
    yield f"polars {name}", form(lambda x: pl.Series(arrow(x)), pl.DataFrame)
    yield f"numpy scalars {name}", form(lambda x: _each(np.dtype(name).type, x), rows_of)
    if name == "bool":
        yield "arrow bool", form(lambda x: sliced(arrow(x)), pa.table)
    else:
        yield from _arrow_forms(name, "number", _or_null(holds), arrow, 77, name)


def _arrow_backed(array):
    return pd.arrays.ArrowExtensionArray(array)


def _categorical(values, make):
    entries = list(reversed(dict.fromkeys(x for x in values if x is not None)))
    codes = [-1 if x is None else entries.index(x) for x in values]
    return pd.Categorical.from_codes(codes, make(entries))


def _objects(values):
    return pd.Series(values, dtype=object)


def _numbers():
    for name in "bool int64 float64".split():
        yield from _of_dtype(name, True)
    for name in "int8 int16 int32 uint8 uint16 uint32 uint64 float16 float32".split():
        yield from _of_dtype(name, False)
    ints, floats = _or_null(_holder("int64")), _holder("float64")

    def is_cents(x):
        return x is None or (abs(x) < 10**15 and x * 100 % 1 == 0 and Decimal(x) * 100 % 1 == 0)

    def cents(values):
        return pa.array(_each(Decimal, values), pa.decimal128(18, 2))

    def wide(values):
        return pl.Series(_each(int, values), dtype=pl.Int128)

    forms = {
        "python ints": (ints, lambda x: _each(int, x), dict, "int64"),
        "python floats": (floats, lambda x: _each(float, x), rows_of, "float64"),
        "pandas object ints": (ints, lambda x: _objects(_each(int, x)), pd.DataFrame, "int64"),
        "polars Int128": (ints, wide, pl.DataFrame, "int64"),
        "python decimals": (is_cents, lambda x: _each(Decimal, x), dict, "decimal"),
        "arrow decimal": (is_cents, lambda x: chunked(cents(x)), pa.table, "decimal"),
        "polars Decimal": (is_cents, lambda x: pl.Series(cents(x)), pl.DataFrame, "decimal"),
    }
    yield from ((name, Form("number", *parts)) for name, parts in forms.items())


def _texts():
    def anything(_):
        return True

    def enum(values):
        entries = ["unused", *(x for x in reversed(values) if x is not None)]
        return pl.Series(values, dtype=pl.Enum(list(dict.fromkeys(entries))))

    for name in ("string", "large_string", "string_view"):
        type = getattr(pa, name)()
        yield from _arrow_forms(name, "text", anything, lambda x, t=type: pa.array(x, t), "unused")
    forms = {
        "python strings": (list, dict),
        "python rows of strings": (list, rows_of),
        "numpy StringDType": (lambda x: np.array(x, np.dtypes.StringDType(na_object=None)), dict),
        "pandas object": (
            lambda x: _objects([np.nan if s is None else s for s in x]),
            pd.DataFrame,
        ),
        "pandas str": (lambda x: pd.array(x, "string[pyarrow]"), pd.DataFrame),
        "pandas python str": (lambda x: pd.array(x, "string[python]"), pd.DataFrame),
        "a dict of Series": (lambda x: pd.Series(x, dtype="string[pyarrow]"), dict),
        "pandas categorical": (lambda x: _categorical(x, _object_index), pd.DataFrame),
        "polars String": (lambda x: pl.Series([None, *x], dtype=pl.String)[1:], pl.DataFrame),
        "polars Categorical": (lambda x: pl.Series(x, dtype=pl.Categorical), pl.DataFrame),
        "polars Enum": (enum, pl.DataFrame),
    }
    yield from ((name, Form("text", anything, *parts)) for name, parts in forms.items())
    fixed = Form("text", lambda x: x is not None and x[-1:] != "\0", np.array, structured)
    yield "structured str", fixed


def _object_index(values):
    return pd.Index(values, dtype=object)


def _of_unit(kind, unit, in_all_forms):
    name, zone = f"{'m' if kind == 'duration' else 'M'}8[{unit}]", "Asia/Tokyo"
    holds = _or_null(lambda x: x % TICKS[unit] == 0 and abs(x // TICKS[unit]) < 2**63)

    def vector(values):
        return np.array([-(2**63) if x is None else x // TICKS[unit] for x in values]).astype(name)

    def arrow(values):
        array = pa.array(vector(values), from_pandas=True)
        return array.cast(pa.timestamp(unit, zone)) if kind == "zoned time" else array

    def series(values):
        found = pd.Series(vector(values))
        return found.dt.tz_localize("UTC") if kind == "zoned time" else found

    label = f"zoned {name}" if kind == "zoned time" else name
    arrows = list(_arrow_forms(label, kind, holds, arrow, 0, name))
    yield from arrows if in_all_forms else arrows[:1]
    if kind != "zoned time":
        vectors = list(_numpy_forms(name, kind, holds, vector))
        yield from vectors if in_all_forms else vectors[:1]
    if unit != "D":
        yield f"pandas {label}", Form(kind, holds, series, pd.DataFrame, name)
        yield f"pandas scalars {label}", Form(kind, holds, lambda x: list(series(x)), rows_of, name)
    if unit != "s":
        yield (
            f"polars {label}",
            Form(kind, holds, lambda x: pl.Series(arrow(x)), pl.DataFrame, name),
        )


def _times():
    for unit in TICKS:
        yield from _of_unit("time", unit, unit in ("D", "ns"))
    for kind in ("zoned time", "duration"):
        for unit in ("s", "us", "ns"):
            yield from _of_unit(kind, unit, False)
    epoch, west = datetime.datetime(1970, 1, 1), datetime.timezone(datetime.timedelta(hours=-5))
    makers = {
        ("duration", "us"): lambda span: span,
        ("time", "us"): lambda span: epoch + span,
        ("time", "D"): lambda span: (epoch + span).date(),
        ("zoned time", "us"): lambda x: (epoch.replace(tzinfo=datetime.UTC) + x).astimezone(west),
    }
    for (kind, unit), make in makers.items():

        def column(values, make=make):
            return _each(lambda x: make(datetime.timedelta(microseconds=x // 1000)), values)

        holds = _or_null(lambda x, unit=unit: x % TICKS[unit] == 0)
        yield f"python {kind} in {unit}", Form(kind, holds, column, rows_of, unit)


FORMS = dict([*_numbers(), *_texts(), *_times()])
