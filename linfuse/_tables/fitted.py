"""`Fitted`: all that an encoder has learned. It is replaced whole, so no thread sees half a fit."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from linfuse.dialect.ir.dtypes import DType

from .coders import Coder
from .encoding import Encoding
from .entries import Entry, Name
from .fitting import Fit
from .rows import RowEncoder


class Fitted:
    def __init__(
        self,
        entries: dict[Name, Entry],
        coders: dict[Name, Coder],
        names: Sequence[Hashable],
        fit: Fit | None = None,
    ) -> None:
        """`names` are those of the fitted table. `fit` is what further rows can be added to."""
        self.entries, self.coders, self.names, self.fit = entries, coders, names, fit
        self.has_names = not isinstance(names, range)
        self.used_up: Callable[[], Any] = lambda: None
        """Gives the stream that the fit has read to its end."""
        self._encoders: dict[tuple[str, DType | None], tuple[Encoding, RowEncoder]] = {}

    @staticmethod
    def of(fit: Fit) -> "Fitted":
        return Fitted(*fit.result(), fit.names, fit)

    def encoders(self, encode: str, dtype: DType | None) -> tuple[Encoding, RowEncoder]:
        if (encode, dtype) not in self._encoders:
            encoding = Encoding(self.entries, self.coders, encode, dtype)
            self._encoders[encode, dtype] = encoding, RowEncoder(encoding, self.names)
        return self._encoders[encode, dtype]
