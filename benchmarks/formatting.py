"""Numbers and tables as Markdown."""

from collections.abc import Iterable, Sequence

import numpy as np


def figure(value: float | None, digits: int = 3, unit: float = 1) -> str:
    """`value` in `unit`s, to so many significant digits and without an exponent."""
    if value is None:
        return "-"
    return np.format_float_positional(value / unit, digits, fractional=False, trim="-")


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(heads) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heads, rule, *rows))
