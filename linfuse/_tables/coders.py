"""A fitted entry: the step that encodes a run of its column, and the code of a single value."""

import array
import bisect
import functools
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import murmurhash3_32

from linfuse._quantiles.data.column_types import plural
from linfuse.dialect.ir.dtypes import FLOAT32, INT32, DType
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.columns import ColumnType
from linfuse.runtime.inputs.exactness import MAX_WHOLE

from .conversions import ceilings, equals
from .counting import tallied
from .data.arrow import pa
from .data.runs import Form, runs_of, stored
from .data.values import NUMBER, TEXT
from .kernels import hash_tables, numbers, text
from .kernels.plans import address
from .kernels.steps import BAD

Step: TypeAlias = tuple[int, tuple[int, ...], Any]
"""Its address, its own words of a piece, and what owns the memory that those refer to."""

One: TypeAlias = Callable[[Any], Any]
"""For a Python value that is not missing: a string, a float, or an int of its type's units."""


class Coder(ABC):
    width: int
    """How many codes there are."""
    kind: str | None
    """Of the fitted column. None if that had only nulls, and then any of `kinds` is served."""
    zone: str | None = None
    kinds: tuple[str, ...] = (NUMBER, TEXT, "time", "zoned time", "duration")
    remedy = ""
    """What to say of a value that gets the code BAD, if any can."""

    def __init__(self, width: int, kind: str | None, zone: str | None = None) -> None:
        self.width, self.missing, self.kind, self.zone = width, width - 1, kind, zone
        self.steps: dict[Form, Step] = {}
        self.one = functools.cache(self._one)

    def takes(self, kind: str | None) -> bool:
        return kind in self.kinds if self.kind is None else kind == self.kind

    def step(self, form: Form) -> Step:
        return self.steps.setdefault(form, self._step(form))

    @abstractmethod
    def _step(self, form: Form) -> Step: ...

    @abstractmethod
    def _one(self, type: ColumnType | None) -> One:
        """None stands for text."""


class BinCoder(Coder):
    kinds = tuple(kind for kind in Coder.kinds if kind != TEXT)

    def __init__(
        self, edges: Array, kind: str | None, zone: str | None, has_ends: bool, spare: bool = True
    ) -> None:
        """With `has_ends`, the first and the last edge are the least and the greatest value. A
        missing value gets a `spare` code, or else that of the last bin."""
        self.edges, self.has_ends = edges, has_ends
        self.boundaries = edges[1:-1] if has_ends else edges
        super().__init__(len(self.boundaries) + 1 + spare, kind, zone)

    def _step(self, form: Form) -> Step:
        own = ceilings(self.boundaries, form.type, form.numbers.dtype)
        tree, levels = numbers.search_tree(own)
        return numbers.bins(source=form.numbers, levels=levels), (address(tree), len(own)), tree

    def _one(self, type: ColumnType | None) -> One:
        assert type is not None
        own = ceilings(self.boundaries, type, stored(type.dtype))
        return functools.partial(bisect.bisect_right, own.tolist())


class CategoryCoder(Coder):
    def __init__(self, vocabulary: Any, kind: str | None, zone: str | None) -> None:
        """`vocabulary` is a row, or an Arrow array of text."""
        self.vocabulary, self.unknown = vocabulary, len(vocabulary)
        super().__init__(len(vocabulary) + 2, kind, zone)
        self._tables: list[hash_tables.HashTables] = []

    def _step(self, form: Form) -> Step:
        if form.kind == TEXT:
            if not self._tables:
                texts = [self.vocabulary] if self.kind == TEXT else []
                self._tables.append(tallied(runs_of(pa.chunked_array(texts, pa.large_string()))))
            words = address(self._tables[0].words), self.unknown
            return text.categories(layout=form.layout), words, None
        known, positions = equals(self.vocabulary, form.type, form.numbers.dtype)
        tree, levels = numbers.search_tree(known)
        values, codes = np.zeros_like(tree), np.full(len(tree), self.unknown, INT32)
        values[1 : len(known) + 1], codes[1 : len(known) + 1] = known, positions
        arguments = address(tree), len(known), address(values), address(codes)
        step = numbers.categories(source=form.numbers, levels=levels)
        return step, arguments, (tree, values, codes)

    def _one(self, type: ColumnType | None) -> One:
        if type is None:
            codes = {x: code for code, x in enumerate(self.vocabulary.tolist())}
        else:
            known, positions = equals(self.vocabulary, type, stored(type.dtype))
            codes = dict(zip(known.tolist(), positions.tolist(), strict=True))
        find, unknown = codes.get, self.unknown
        return lambda x: find(x, unknown)


class HashCoder(Coder):
    kinds = (NUMBER, TEXT)
    remedy = "but Hashed takes text and whole numbers of 64 bits; round it, or use Bins"

    def _step(self, form: Form) -> Step:
        if form.kind == TEXT:
            return text.hashes(layout=form.layout), (self.missing,), None
        unit = min(10 ** (form.type.scale or 0), 2**63 - 1)  # No decimal reaches the latter.
        return numbers.hashes(source=form.numbers, is_decimal=unit > 1), (self.missing, unit), None

    def _one(self, type: ColumnType | None) -> One:
        size = self.missing
        if type is None:
            return lambda x: hashed(x.encode(), size)
        unit = 10 ** (type.scale or 0)

        def code(x: Any) -> int:
            if x % unit != 0 or not -(2**63) <= x < 2**64:
                return BAD
            return hashed((int(x) // unit % 2**64).to_bytes(8, "little"), size)

        return code


def hashed(content: bytes, size: int) -> int:
    return int(murmurhash3_32(content, 0, True)) % size


class Passer(Coder):
    """A passthrough. Its one column has no code, so the steps only mark what is missing."""

    kinds = (NUMBER,)

    def __init__(self, dtype: DType) -> None:
        super().__init__(1, NUMBER)
        self.missing, self.dtype = 1, dtype
        advice = "pass dtype='float64'" if dtype == FLOAT32 else "cast the column to floats"
        self.remedy = f"which a passthrough in {dtype} would change; {advice}, or use Bins"
        self.writers: dict[Form, int] = {}

    def _step(self, form: Form) -> Step:
        self.writers[form] = numbers.pass_through(source=form.numbers, dtype=self.dtype)
        return numbers.passable(source=form.numbers, dtype=self.dtype), (), None

    def _one(self, type: ColumnType | None) -> One:
        """The value itself, or None for one that is refused."""
        assert type is not None
        is_single, unit = self.dtype == FLOAT32, 10 ** (type.scale or 0)
        code, surely_held = ("f", 2**24) if is_single else ("d", MAX_WHOLE)

        def passed(x: Any) -> Any:
            is_kept = abs(x) <= surely_held or x % 1 or array.array(code, [x])[0] == x
            return x if is_kept else None

        return passed if unit == 1 else lambda x: passed(x / unit)


class CrossCoder:
    def __init__(self, parts: list[int], size: int) -> None:
        """`parts` are the numbers of entries."""
        self.parts, self.width = parts, size
        self._pack = struct.Struct(f"<{len(parts)}i").pack

    def code(self, codes: list[Any]) -> int:
        return hashed(self._pack(*[codes[part] for part in self.parts]), self.width)


def wrong_kind(coder: Coder, kind: str | None) -> TypeError:
    if coder.kind is None or isinstance(coder, Passer):
        return kind_refusal(coder.kinds, kind)
    remedy = "convert it, or fit again"
    if {kind, coder.kind} == {"time", "zoned time"}:
        remedy = "give it the fit's zone" if coder.kind == "zoned time" else "take its zone away"
    return TypeError(
        f"holds {plural(kind)}, but the encoder was fitted on {plural(coder.kind)}; {remedy}"
    )


def kind_refusal(allowed: tuple[str, ...], kind: str | None) -> TypeError:
    remedy = (
        f"convert it, or use {'Categories or Hashed' if kind == TEXT else 'Bins or Categories'}"
    )
    if {kind, *allowed} == {"time", "zoned time"}:
        remedy = "give both the column and the edges a zone, or neither"
    return TypeError(
        f"holds {plural(kind)}, but its entry takes only {', '.join(map(plural, allowed))}; "
        + remedy
    )
