"""`--verify-diagnostics`: matches diagnostics to comments such as `expected-error {{words}}`."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from linfuse.passes.errors import Diagnostic

_COMMENT = re.compile(
    r"expected-(error|warning|remark|note)(-re)?\s*"
    r"(?:@([+-]\d{1,9}|above|below|unknown))?\s*\{\{(.*)\}\}"
)
_POSIX_CLASSES = {
    "[:space:]": r"\s",
    "[:digit:]": "0-9",
    "[:xdigit:]": "0-9A-Fa-f",
    "[:lower:]": "a-z",
    "[:upper:]": "A-Z",
    "[:alpha:]": "A-Za-z",
    "[:alnum:]": "A-Za-z0-9",
}
"""LLVM's regular expressions have these, and Python's do not."""


class _Expected(NamedTuple):
    number: int
    """The comment's line."""
    severity: str
    words: str
    is_pattern: bool
    line: int | None
    """The diagnostic's line, which is 0 if it has none."""

    def matches(self, diagnostic: Diagnostic) -> bool:
        if (diagnostic.severity, diagnostic.line) != (self.severity, self.line):
            return False
        if not self.is_pattern:
            return self.words in diagnostic.message
        parts = re.split(r"\{\{(.*?)\}\}", self.words)
        pattern = "".join(f"(?:{x})" if k % 2 else re.escape(x) for k, x in enumerate(parts))
        for name, members in _POSIX_CLASSES.items():
            pattern = pattern.replace(name, members)
        try:
            return bool(re.search(pattern, diagnostic.message))
        except re.error as error:
            raise ValueError(f"line {self.number} has an invalid regex: {error.msg}") from None


def _expected_in(text: str) -> Iterator[_Expected]:
    comments = dict(enumerate(map(_COMMENT.search, text.split("\n")), 1))
    code = [number for number, found in comments.items() if not found]
    for number, found in comments.items():
        if found:
            severity, is_pattern, where, words = found.groups()
            nearest = {
                "above": max((n for n in code if n < number), default=None),
                "below": min((n for n in code if n > number), default=None),
                "unknown": 0,
            }
            line = nearest[where] if where in nearest else number + int(where or 0)
            yield _Expected(number, severity, words, bool(is_pattern), line)


def mismatches(
    text: str, diagnostics: Sequence[Diagnostic], is_strict: bool = True
) -> list[tuple[int, str]]:
    """A line and a complaint for each unmet comment and, if `is_strict`, unexpected diagnostic."""
    expected = list(_expected_in(text))
    unmet, surprises = list(expected), []
    for diagnostic in diagnostics:
        matched = [each for each in expected if each.matches(diagnostic)]
        if is_strict and not matched:
            complaint = f"unexpected {diagnostic.severity}: {diagnostic.message}"
            surprises.append((diagnostic.line, complaint))
        elif waiting := [each for each in matched if each in unmet]:
            unmet.remove(waiting[0])
    missing = [(x.number, f'expected {x.severity} "{x.words}" was not produced') for x in unmet]
    return missing + surprises
