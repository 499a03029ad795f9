"""Refuses text on which MLIR's parser would overflow the stack, abort, or take all the memory."""

import math
import re

from linfuse.dialect.ir.checks import MAX_ELEMENTS
from linfuse.dialect.ir.shaped import MAX_INNER_RANK
from linfuse.passes.errors import InvalidIR, TooLarge

MAX_CHARACTERS = 1 << 27
"""Without the elements of large constants. This also holds with each alias written out, as MLIR
does in a message or when it prints."""

MAX_NESTING = 256
"""Of brackets, with those in aliases. The parser recurses, and thousands overflow its stack."""

MAX_OPERATORS = 200
"""In one affine expression, where the parser recurses without brackets."""

MAX_DIGITS = 2000
"""The time to read a number grows with the square of its length. A float64 needs about 1,000."""

SHAPE_RULE = "a tensor can have 64 dimensions and 2**56 elements"

_ESCAPE = re.compile(rb"\\(?:([0-9a-fA-F]{2})|.)")
_BEFORE_VALUE = re.compile(r"(?:=|@[\w$.]+\()\s*\Z")
_OPERANDS = re.compile(r"\s*\(")
_STRING_OR_COMMENT = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|//[^\r\n]*')
# What matters for nesting: an alias such as `#map`, a bracket, or the start of an operation.
_TOKEN = re.compile(
    r"(?P<alias>[#!][\w$.-]+)(?P<defined>\s*=)?|->|[][(){}<>]"
    r'|(?P<operation>%|\bmodule\b|\bfunc\.func\b|""\s*(?=\())'
)
_OPENING = {")": "(", "]": "[", "}": "{"}
_SHAPE = re.compile(r"<\s*((?:(?:\d+|\?|\[\s*\d+\s*\])\s*x\s*)++)")  # The `4x?x` of `<4x?xf32>`.
_RESULT = re.compile(r"(%[\w$.-]++)\s*+#(\d+)")  # `%x#1`
_ONLY_SIGNS = dict.fromkeys(set(range(128)) - set(b"+-*,=:{}\n"))  # Deletes the rest of ASCII.
_REFUSED = {
    rf"(?<![0-9a-fA-F])[0-9a-fA-F]{{{MAX_DIGITS + 1}}}": f"a number can have {MAX_DIGITS} digits",
    # A constant of the type `i16777215` would take 2 MB for each element.
    r"(?:(?<![\w%@#!^.$])|(?<=[\d?*\]\s]x))[su]?i0*[1-9]\d{3}": "an integer type can have 64 bits",
}


def check_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise InvalidIR(
            f"IR can have {MAX_CHARACTERS:,} characters besides the elements of its constants, "
            f"got {len(text):,}"
        )


def check_text_limits(code: str) -> None:
    """`code` is the text as `without_strings` gives it."""
    for pattern, rule in _REFUSED.items():
        if found := re.search(pattern, code):
            raise InvalidIR(rule, line_at(code, found.start()))
    _check_result_numbers(code)
    _check_shapes(code)
    _check_operators(code)
    _check_nesting(code)


def check_strings(text: str) -> None:
    """The bindings abort when they hand Python a name or a location that is not UTF-8.

    The value of an attribute or of a global may hold any bytes.
    """
    if not re.search(r"\\[89a-fA-F]", text):
        return
    for found in _STRING_OR_COMMENT.finditer(text):
        if found[0][0] == "/" or "\\" not in found[0]:
            continue
        try:
            _ESCAPE.sub(
                lambda x: bytes.fromhex((x[1] or b"20").decode()), found[0].encode()
            ).decode()
        except UnicodeDecodeError:
            is_value = _BEFORE_VALUE.search(text, max(found.start() - 200, 0), found.start())
            if not is_value or _OPERANDS.match(text, found.end()):
                rule = "names, messages and locations must be valid UTF-8"
                raise InvalidIR(rule, line_at(text, found.start())) from None


def without_strings(text: str) -> str:
    """The text with its strings emptied and its comments removed. Line numbers stay the same."""
    return _STRING_OR_COMMENT.sub(_blank, text)


def largest_size(code: str) -> int:
    """The largest static size in any shape."""
    return max(map(int, re.findall(r"\d+", " ".join(set(_SHAPE.findall(code))))), default=0)


def _blank(found: re.Match[str]) -> str:
    """A string keeps its length, which counts where an alias is written out."""
    return "" if found[0][0] == "/" else '""'.rjust(len(found[0]))


def line_at(code: str, position: int) -> int:
    return code.count("\n", 0, position) + 1


def _check_result_numbers(code: str) -> None:
    """For `%x#9` the parser makes room for ten results. Each would need a type in the text."""
    counts: dict[str, int] = {}
    total = 0
    for found in _RESULT.finditer(code):
        more = max(int(found[2]) - counts.get(found[1], 0), 0)
        counts[found[1]], total = counts.get(found[1], 0) + more, total + more
        if total > len(code):
            raise InvalidIR("there is no result of this number", line_at(code, found.start()))


def _check_shapes(code: str) -> None:
    for shape in dict.fromkeys(_SHAPE.findall(code)):
        is_deep = shape.count("x") > MAX_INNER_RANK
        if is_deep or math.prod(int(n) or 1 for n in re.findall(r"\d+", shape)) > MAX_ELEMENTS:
            first = next(found for found in _SHAPE.finditer(code) if found[1] == shape)
            raise (InvalidIR if is_deep else TooLarge)(SHAPE_RULE, line_at(code, first.start()))


def _check_operators(code: str) -> None:
    """Counts the operators between two signs that no affine expression holds, such as commas."""
    for word in ("floordiv", "ceildiv", "mod"):
        code = code.replace(word, "*")
    signs = code.translate(_ONLY_SIGNS)
    if found := re.search(rf"(?:^|[,=:{{}}])(?:\n*[-+*]){{{MAX_OPERATORS + 1}}}", signs):
        rule = f"an affine expression can have {MAX_OPERATORS} operators"
        raise InvalidIR(rule, line_at(signs, found.end()))


def _check_nesting(code: str) -> None:
    """Measures the depth of brackets and the length that the text has with aliases written out.

    An alias's definition is taken to last until the next one, or until an operation starts.
    """
    brackets: list[str] = []
    aliases: dict[str, tuple[int, int]] = {}  # The depth and the length of each, written out.
    name, start, deepest, length = "", 0, 0, len(code)
    for token in _TOKEN.finditer(code):
        text, depth = token[0], 0
        if not brackets and (token["defined"] or token["operation"]):
            aliases[name] = deepest, length + token.start() - start
            name, start, deepest = token["alias"] or "", length + token.start(), 0
        elif token["alias"]:
            depth, more = aliases.get(token["alias"], (0, 0))
            length += more
        elif text in "([{<":
            brackets.append(text)
        elif text in _OPENING:  # Any `<` before it was a comparison.
            while brackets and brackets.pop() != _OPENING[text]:
                pass
        elif text == ">" and brackets[-1:] == ["<"]:
            brackets.pop()
        deepest = max(deepest, len(brackets) + depth)
        if deepest > MAX_NESTING:
            rule = f"brackets can be nested {MAX_NESTING} deep, with those in aliases"
            raise InvalidIR(rule, line_at(code, token.start()))
        if length > MAX_CHARACTERS:
            rule = f"IR can have {MAX_CHARACTERS:,} characters, with its aliases written out"
            raise InvalidIR(rule, line_at(code, token.start()))
