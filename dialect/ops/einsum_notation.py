"""Reads the subscripts of `einsum`."""

import re
from collections.abc import Sequence
from typing import Any

MAX_OPERANDS = 64
"""NumPy's limit."""

Labels = list[str | int]
"""A letter for each axis. One that `...` stands for has its position from their end: -1, -2..."""

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


def _parts(term: str, subscripts: str) -> tuple[str, bool, str]:
    found = _TERM.fullmatch(term)
    if found is None:
        raise ValueError(
            "subscripts must hold letters and at most one `...` for each operand, with commas "
            f"between and `->` before the result; got {subscripts!r:.60}"
        )
    return found[1], bool(found[2]), found[3]


def parse(subscripts: Any, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    """The labels of each operand, and of the result."""
    if not isinstance(subscripts, str):
        raise TypeError(f"subscripts must be a string such as 'ij,j->i', got {subscripts!r:.60}")
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(ranks) or len(ranks) > MAX_OPERANDS:
        raise ValueError(
            f"subscripts must have a term for each operand, and there can be {MAX_OPERANDS}; "
            f"got {len(terms)} for {len(ranks)}"
        )
    inputs: list[Labels] = []
    widest = 0
    for number, (term, rank) in enumerate(zip(terms, ranks, strict=True)):
        head, has_dots, tail = _parts(term, subscripts)
        hidden = rank - len(head + tail)
        if hidden < 0 or (hidden and not has_dots):
            raise ValueError(
                f"subscripts must name the {rank} axes of operand {number}, got {term!r:.60}"
            )
        inputs.append([*head, *range(-hidden, 0), *tail])
        widest = max(widest, hidden)
    if not arrow:
        wanted = "..." + "".join(sorted(a for a in given if a.isalpha() and given.count(a) == 1))
    head, has_dots, tail = _parts(wanted, subscripts)
    letters = head + tail
    if (
        len(set(letters)) < len(letters)
        or not set(letters) <= set(given)
        or (widest and not has_dots)
    ):
        raise ValueError(
            "the result in subscripts must name distinct letters of the operands, and `...` if "
            f"that stands for any axis; got {wanted!r:.60}"
        )
    return inputs, [*head, *range(-widest, 0), *tail]
