"""Refuses the mistakes at which MLIR's parsers and verifiers abort instead of reporting an error.

The bindings cannot parse without verifying, so this reads the text. Each mistake was found by
fuzzing the operations that `trial.py` lists as usual.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress

from mlir import ir

from linfuse.dialect.builder import DYNAMIC
from linfuse.passes.errors import InvalidIR, diagnosed

from .text_limits import largest_size, line_at

_INTEGERS = r"\[\s*+(?:-?\d{1,9}\s*+(?:,\s*+-?\d{1,9}\s*+)*+)?\]"
_ITERATOR = r'\s*+(?:""|#\w+\.iterator_type<\w+>|#\w+|,)'
_OUTSIZED = r"(?<![\w%#$.-])(?:-|0x|\d{18})"
_PADDING_RULE = "padding must not be negative, and must be below 10**17"
_MISTAKES = {
    # dimensions = 0
    rf"(?<![\w.$%#@!^])(?:dimensions|permutation)\s*+=(?!\s*+(?:{_INTEGERS}|array\b))": (
        "dimensions and a permutation must be axes in square brackets"
    ),
    # tensor.concat dim(-1)
    r"(?<![\w.$%#@!^])dim\s*+[(=]\s*+(?:-|0x|\d{10})": "dim must be the number of an axis",
    # dense<["1"]>
    r'\bdense\s*+<\s*+[\[(][^<>"]*+"': "the elements of a constant must be numbers",
    # iterator_types = [0]
    rf"\biterator_types\s*+=\s*+\[(?!(?:{_ITERATOR})*+\s*+\])": "iterator_types must be strings",
    # tensor.pad %x low[-9], and the same in the generic form
    rf"\b(?:low|high)\s*+\[[^]]*?{_OUTSIZED}": _PADDING_RULE,
    rf"\bstatic_(?:low|high)\s*+=\s*+array<i64:[^>]*?(?!{DYNAMIC}){_OUTSIZED}": _PADDING_RULE,
}
# The `[[0, 1], [2]]` of a reshape.
_GROUPS = re.compile(
    r"(?:\b(?:expand|collapse)_shape\s*+%[\w$.#-]++|\breassociation\s*+=)\s*+(\[(?:\[[^][]*+\]|[^][])*+\])"
)
# The sizes of the result of `tensor.from_elements`.
_ELEMENTS = re.compile(r"\btensor\.from_elements\b[^:]*+:\s*+tensor\s*+<([\dx\s]*)x")
_MAP = re.compile(r"\baffine_map\s*+<[^<>]*?->[^<>]*+>")


def check_known_aborts(code: str) -> None:
    """`code` is the text as `without_strings` gives it."""
    for position, rule in _mistakes(code):
        raise InvalidIR(rule, line_at(code, position))


def _mistakes(code: str) -> Iterator[tuple[int, str]]:
    for pattern, rule in _MISTAKES.items():
        yield from ((found.start(), rule) for found in re.finditer(pattern, code))
    for found in _GROUPS.finditer(code):
        axes = re.findall(r"[^][,\s]+", re.sub(r":\s*i64", "", found[1]))
        if axes != list(map(str, range(len(axes)))):
            yield found.start(), "the groups of a reshape must name the axes in order, from 0"
    for found in _ELEMENTS.finditer(code):
        if math.prod(map(int, re.findall(r"\d+", found[1]))) > len(code):
            yield found.start(), "tensor.from_elements needs an operand for each element"
    maps = {found[0]: found.start() for found in reversed(list(_MAP.finditer(code)))}
    largest = largest_size(code) if maps else 0
    for written, position in maps.items():
        for result in _results_of(written):
            if divides_badly(result):
                yield position, "a divisor in a map must be positive"
            if _reach(result, largest) >= 1 << 63:
                yield position, "a map must not overflow 64 bits"


def _results_of(map: str) -> list[ir.AffineExpr]:
    """A malformed map has none. The parser will report that later, with the right line."""
    with suppress(InvalidIR), diagnosed(ir.Context.current):
        return list(ir.Attribute.parse(map).value.results)
    return []


def divides_badly(expression: ir.AffineExpr) -> bool:
    """Whether a divisor in it is neither a positive constant nor a symbol."""
    if not isinstance(expression, ir.AffineBinaryExpr):
        return False
    divides = not isinstance(expression, ir.AffineAddExpr | ir.AffineMulExpr)
    by_symbol = isinstance(expression.rhs, ir.AffineSymbolExpr)
    if divides and not by_symbol and getattr(expression.rhs, "value", 0) < 1:
        return True
    return divides_badly(expression.lhs) or divides_badly(expression.rhs)


def _reach(expression: ir.AffineExpr, largest: int) -> int:
    """A bound on its magnitude, or on a part's if that overflows, for counters below `largest`."""
    if not isinstance(expression, ir.AffineBinaryExpr):
        return abs(getattr(expression, "value", max(largest - 1, 0)))
    left, right = _reach(expression.lhs, largest), _reach(expression.rhs, largest)
    if isinstance(expression, ir.AffineAddExpr) or max(left, right) >= 1 << 63:
        return left + right
    if isinstance(expression, ir.AffineMulExpr):
        return left * right
    return right if isinstance(expression, ir.AffineModExpr) else left
