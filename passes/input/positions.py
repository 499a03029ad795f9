"""Finds the lines of a text whose operations have locations of their own.

A `loc(...)` takes the place of the position that the parser would give an operation, and may be
unknown, or name a file that its producer has long deleted. So the text is parsed without them too.
"""

import re

_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
_START = re.compile(rf"{_STRING}|//[^\r\n]*|=\s*+loc\b|(?P<location>(?<![\w$.%@#!^-])loc\s*+\()")
_BRACKET = re.compile(rf"{_STRING}|[()]")


def without_locations(text: str) -> str:
    """Blanks those of operations and arguments. Lines and columns stay the same."""
    parts: list[str] = []
    kept = position = 0
    while found := _START.search(text, position):
        position, depth = found.end(), 1
        if not found["location"]:
            continue
        while depth and (bracket := _BRACKET.search(text, position)):
            position, depth = bracket.end(), depth + {"(": 1, ")": -1}.get(bracket[0], 0)
        if depth:
            break
        parts += text[kept : found.start()], re.sub(r"[^\n]", " ", text[found.start() : position])
        kept = position
    return "".join([*parts, text[kept:]])
