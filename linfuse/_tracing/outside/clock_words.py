"""Looks in a trace's texts for "now" and "today", and for what could be made into them."""

import collections
import re
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from linfuse._support.operands import leaves

from .kinds import package_of

NOW = ("now", "today", "utcnow")

_PLAIN_PIECE = re.compile(r"\b(now|today)\b|^(?:%s|{})?([now]+|[today]+)(?:%s|{})?$")
"""As in "now-7d" and "no", but not in "unknown", "price_now" or "to a day"."""
_QUOTED = re.compile(r"""[<=>] *["'](now|today)["']""")
"""As in `frame.query("start < 'now'")`."""
_TEXT = (str, bytes)
_DTYPE_OF_TEXT = re.compile(r"[<>|][SU]|(large_)?[sS]tr|object|category")


class Words:
    """It keeps none of what it is shown."""

    def __init__(self) -> None:
        self.is_said = False
        self._letters: set[str] = set()
        self._plain_pieces: set[str] = set()
        self._searched = weakref.WeakValueDictionary[int, Any]()

    @property
    def can_be_spelled(self) -> bool:
        """Whether the texts have all the letters of one, as "north" and "west" do."""
        return _spell(self._letters)

    @property
    def can_be_spelled_plainly(self) -> bool:
        """Whether one could be cut from a text, as from "now-7d", or joined from "no" and "w"."""
        return _spell(self._plain_pieces)

    def see(self, value: Any) -> None:
        if issubclass(type(value), _TEXT):
            self._keep_pieces(text := _lowered(value))
            if says_now(text) or _QUOTED.search(text):
                self.is_said = True
        elif is_data(value) and id(value) not in self._searched:
            self._searched[id(value)] = value
            if is_frame(value):
                self._searched[id(value.columns)] = value.columns  # Its labels are no times.
                labels = (_lowered(x) for x in value.columns if issubclass(type(x), _TEXT))
                self._letters.update(*(x for x in labels if x not in NOW))
            for column in (x for _, x in value.items()) if is_frame(value) else [value]:
                if _DTYPE_OF_TEXT.match(str(column.dtype)) and getattr(column, "nlevels", 1) == 1:
                    self._search(np.asarray(column).ravel().tolist())

    def see_items(self, value: Any) -> None:
        if type(value) in (list, dict, set, frozenset, collections.deque):
            self._search(_items(value if type(value) is dict else list(value)))

    def see_pieces(self, value: Any) -> None:
        for text in {_lowered(x) for x in _items(value) if issubclass(type(x), _TEXT)}:
            self._keep_pieces(text)

    def _keep_pieces(self, text: str) -> None:
        self._letters.update(text)
        self._plain_pieces.update(match[1] or match[2] for match in _PLAIN_PIECE.finditer(text))

    def _search(self, items: Iterable[Any]) -> None:
        texts = {_lowered(x).strip() for x in items if issubclass(type(x), _TEXT)}
        self._letters.update("".join(texts))
        self.is_said = self.is_said or not texts.isdisjoint(NOW)


def _spell(pieces: set[str]) -> bool:
    return any(
        set(word) <= {letter for x in pieces if not x.strip(word) for letter in x}
        for word in ("now", "today")
    )


def says_now(value: Any) -> bool:
    return issubclass(type(value), _TEXT) and _lowered(value).strip() in NOW


def is_data(value: Any) -> bool:
    """Whether it is an array, a column or a frame of pandas."""
    kind = type(value)
    if issubclass(kind, np.ndarray) or is_frame(value):
        return True
    is_column = hasattr(kind, "__array__") and hasattr(kind, "dtype")
    return is_column and package_of(kind) in ("pandas", "polars")


def is_frame(value: Any, library: str = "pandas") -> bool:
    return type(value).__name__ == "DataFrame" and package_of(type(value)) == library


def _items(value: Any) -> Iterator[Any]:
    for leaf in leaves(value):  # A list of strings is one leaf.
        yield from leaf if type(leaf) in (list, tuple) else [leaf]


def _lowered(text: Any) -> str:
    return str.lower(text.decode("latin-1") if isinstance(text, bytes) else text)
