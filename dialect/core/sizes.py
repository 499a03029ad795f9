"""Symbolic sizes: polynomials over the sizes that are known only when the function is called."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, ClassVar, TypeAlias

import numpy as np

from linfuse.dialect.builder import Expr, Extent, index, index_type, int_type, product
from linfuse.dialect.ir.checks import DivisionError, check, check_product, filled
from linfuse.dialect.ir.dtypes import DType
from linfuse.dialect.support import callers, guards, scope
from linfuse.dialect.support.guards import OPPOSITES, RELATIONS, Expression, Guard, Role

from .stand_ins import StandIn

_LARGEST = 1 << 61
"""Arithmetic on sizes stays below this, so that a sum of a few cannot overflow 64 bits."""
_TOO_LARGE = "a size is too large: arithmetic on sizes must stay below 2**61"

MAX_TERMS, MAX_DEGREE = 64, 64
"""A product is multiplied out up to these. Beyond them its factors become symbols of their own,
as squaring again and again would double either each time."""

MAX_NESTING = 16
"""How deep symbols may stand within symbols, as quotients of quotients do. Guards hold the whole
formula, so beyond this, or beyond `guards.MAX_LEAVES`, the size is specialized."""

MAX_SHORT_ROW = 16
"""Rows up to this length are up to 4 times faster to compute on if their length is known, as one
vector can then hold several rows."""

_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True, order=True)
class _Symbol:
    value: Expr = field(compare=False)
    hint: int | None = field(compare=False)
    formula: Expression | None = field(compare=False)
    """How a guard computes it for a later call. None, as `hint` is, if the data decide."""
    may_be_one: bool = field(compare=False)
    nesting: int = field(default=0, compare=False)
    is_outside: bool = field(default=False, compare=False)
    made_in: scope.Scope | None = field(default_factory=scope.current, compare=False)
    checked_against: list[int] = field(default_factory=list, compare=False)
    """The numbers that a size with this symbol in it must equal."""
    number: int = field(default_factory=itertools.count().__next__)


_Terms: TypeAlias = dict[tuple[_Symbol, ...], int]


def symbol(value: Expr) -> Size:
    """A new size, which only the running code knows."""
    return Size({(_Symbol(value, None, None, True),): 1})


def of_input(value: Expr, hint: int, axis: guards.Axis, is_outside: bool, may_be_one: bool) -> Size:
    """A size of an argument or of an array from outside, which is `hint` in the call being traced.

    Unless it `may_be_one`, the trace is never used for a call in which it is 1.
    """
    return Size({(_Symbol(value, hint, ("size", *axis), may_be_one, is_outside=is_outside),): 1})


def with_short_row(shape: Sequence[Dim]) -> list[Dim]:
    """Specializes on a short last axis that an outside array gives, as that rarely changes."""
    match list(_terms(shape[-1]).items()) if len(shape) > 1 else None:
        case [((only,), 1)] if only.is_outside and (only.hint or 0) <= MAX_SHORT_ROW:
            return [*shape[:-1], int(shape[-1])]
    return list(shape)


def _terms(size: Dim) -> _Terms:
    return size.terms if isinstance(size, Size) else {(): size} if size else {}


def _from_terms(terms: _Terms) -> Dim:
    terms = {factors: count for factors, count in terms.items() if count}
    return Size(terms) if any(terms) else terms.get((), 0)


def _add(a: Dim, b: Dim) -> Dim:
    total = Counter(_terms(a))
    total.update(_terms(b))
    return _from_terms(total)


def _degree(size: Dim) -> int:
    return max(map(len, _terms(size)), default=0)


def _nesting(size: Dim) -> int:
    return max((s.nesting for factors in _terms(size) for s in factors), default=0)


def _multiply(a: Dim, b: Dim) -> Dim:
    if isinstance(a, Size) and isinstance(b, Size):
        count = len(a.terms) * len(b.terms)
        is_longer = count > max(MAX_TERMS, len(a.terms), len(b.terms))
        if is_longer or _degree(a) + _degree(b) > MAX_DEGREE:
            a, b = (_as_symbol(x) for x in (a, b))
    total: _Terms = Counter()
    for (left, m), (right, n) in itertools.product(_terms(a).items(), _terms(b).items()):
        total[tuple(sorted(left + right))] += m * n
    return _from_terms(total)


def _subtract(a: Dim, b: Dim) -> Dim:
    return _add(a, _multiply(b, -1))


def _exact_quotient(a: Dim, b: Dim) -> Dim | None:
    if len(_terms(b)) != 1:
        return None
    [(divisor, scale)] = _terms(b).items()
    quotient = {}
    for factors, count in _terms(a).items():
        if count % scale or not Counter(divisor) <= Counter(factors):
            return None
        quotient[tuple(sorted((Counter(factors) - Counter(divisor)).elements()))] = count // scale
    return _from_terms(quotient)


def _floor_divide(a: Dim, b: Dim) -> Dim:
    require(b, "!=", 0, DivisionError, "a size is divided by zero")
    exact = _exact_quotient(a, b)
    if exact is not None:
        return exact
    is_huge = any(
        abs(x) > _LARGEST if isinstance(x, int) else unless_huge(x) is not x for x in (a, b)
    )
    if is_huge and hint(a) is not None and hint(b) is not None:
        return int(a) // int(b)
    return _derived(index(extent(a)).apply("arith.floordivsi", extent(b)), "//", a, b)


def _remainder(a: Dim, b: Dim) -> Dim:
    rest = _subtract(a, _multiply(_floor_divide(a, b), b))
    if isinstance(rest, int) or not _nesting(a):
        return rest
    # The coefficients of remainders of remainders would outgrow 64 bits, though the values do not.
    return _as_symbol(rest)


def _as_symbol(size: Size) -> Dim:
    return _derived(size.expr(), "+", size)


def _derived(value: Expr, name: str, *operands: Dim) -> Dim:
    """A symbol for what the operator `name` makes of `operands`, which `value` computes."""
    hints, nesting = list(map(hint, operands)), 1 + max(map(_nesting, operands))
    if None in hints:
        return Size({(_Symbol(value, None, None, True, nesting),): 1})
    formula = _joined(name, list(map(formula_of, operands)))
    if nesting > MAX_NESTING or guards.is_too_large(formula):
        return _computed(name, list(map(int, operands)))
    return Size({(_Symbol(value, _computed(name, hints), formula, True, nesting),): 1})


def _computed(name: str, numbers: Sequence[Any]) -> int:
    return int(guards.evaluator(_joined(name, numbers))(()))


def at_least(a: Dim, b: int) -> Dim:
    return max(a, b) if isinstance(a, int) else _derived(a.expr().maximum(b), "max", a, b)


def decided(a: Dim, relation: str, b: Dim) -> bool | None:
    """Whether `a relation b`, on which the function is specialized; None if the data decide."""
    difference = _subtract(a, b)
    return None if hint(difference) is None else bool(RELATIONS[relation](difference, 0))


def is_long(size: Dim, limit: int) -> bool:
    """Whether a size is known to exceed `limit`, for a choice that affects only the speed."""
    if (value := hint(size)) is None:
        return False
    if isinstance(excess := _subtract(size, limit), Size):
        excess.guard(_condition(excess, ">" if value > limit else "<="), Role.PREFERRED)
    return value > limit


def minimum(a: Dim, b: Dim) -> Dim:
    is_first = decided(a, "<=", b)
    return symbol(index(extent(a)).minimum(extent(b))) if is_first is None else a if is_first else b


def maximum(a: Dim, b: Dim) -> Dim:
    is_first = decided(a, ">=", b)
    return symbol(index(extent(a)).maximum(extent(b))) if is_first is None else a if is_first else b


def from_data(number: Expr) -> Size:
    """The size that an integer element holds, clamped to a range that still exceeds any array."""
    wide = Expr(number.resize(int_type(64)).value, number.unsigned).minimum(_LARGEST // 2)
    return symbol((wide if wide.unsigned else wide.maximum(-_LARGEST // 2)).resize(index_type()))


def _joined(name: str, operands: Sequence[Any]) -> Expression:
    return (name, *operands) if len(operands) > 1 else operands[0]


def _sum_of(terms: _Terms) -> Expression:
    products = [
        _joined("*", [count] * (count != 1 or not factors) + [s.formula for s in factors])
        for factors, count in terms.items()
    ]
    return _joined("+", products or [0])


def formula_of(size: Dim) -> Expression:
    """How a guard computes a size that has a hint."""
    return _sum_of(_terms(size))


def _condition(difference: Size, relation: str) -> Guard:
    """`difference relation 0` as one would write it, since LINFUSE_DEBUG shows it: `n <= 15`."""
    left = {factors: n for factors, n in difference.terms.items() if factors and n > 0}
    if not left:
        return _condition(-difference, _MIRRORED[relation])
    right = {factors: -n for factors, n in difference.terms.items() if factors not in left}
    return relation, _sum_of(left), _sum_of(right)


def hint(size: Dim) -> int | None:
    """The size in the call being traced; None if it depends on data, or nothing is traced."""
    total = 0
    for factors, count in _terms(size).items():
        hints = [s.hint for s in factors if s.hint is not None]
        if len(hints) < len(factors):
            return None
        total += count * math.prod(hints)
    return total


def unless_huge(size: Dim) -> Dim:
    """A size that could outgrow 64 bits is specialized to a Python int, which has no limit."""
    if isinstance(size, int) or all(map(_is_bounded, size.terms.items())):
        return size
    reach = Size({factors: abs(count) for factors, count in size.terms.items()})
    if (most := hint(reach)) is None or (tracing := scope.current()) is None or not callers.line():
        return size
    size.check_scope()
    limit = _LARGEST // len(size.terms)
    fits = most <= limit
    is_guarded = tracing.guard_numbers(("<=" if fits else ">", formula_of(reach), limit))
    return size if fits or not is_guarded else int(size)


def _is_bounded(term: tuple[tuple[_Symbol, ...], int]) -> bool:
    """Whether it is a small multiple of the number of some elements of one array."""
    factors, count = term
    if not factors:
        return abs(count) < 1 << 48
    inputs = {s if s.nesting or not s.formula else guards.axes_in(s.formula)[0][0] for s in factors}
    return len(inputs) == 1 and len(set(factors)) == len(factors) and abs(count) < 1 << 16


def extent(size: Dim) -> Extent:
    return size.expr() if isinstance(size, Size) else size


def identical(a: Dim, b: Dim) -> bool:
    """Whether two sizes are equal in every call. Unlike `==`, this specializes nothing."""
    return _terms(a) == _terms(b)


def _is_never_one(size: Size) -> bool:
    return len(size.terms) == 1 and not all(s.may_be_one for s in next(iter(size.terms)))


def is_one(size: Dim) -> bool:
    """Specializes on whether a size is 1. One that depends on data is taken not to be."""
    if isinstance(size, int):
        return size == 1
    return not _is_never_one(size) and hint(size) is not None and bool(size == 1)


def is_broadcast(size: Dim, other: Dim) -> bool:
    """`is_one`, for a size that meets `other` in a broadcast.

    If the two are equal, the code that does not broadcast is right even where both are 1. An
    exported file then needs no variant for that.
    """
    if isinstance(size, int) or _is_never_one(size) or hint(size) in (None, 1):
        return is_one(size)
    if hint(other) != hint(size):
        return is_one(size)
    if isinstance(difference := _subtract(size, other), Size):
        size.guard(_condition(difference, "=="), Role.MATCHED)
    size.guard(_condition(Size(_terms(_subtract(size, 1))), "!="), Role.UNBROADCAST)
    return False


def is_minus_one(size: Dim) -> bool:
    """Specializes only on a size that has a difference in it, as no other can be negative."""
    has_difference = any(count < 0 for count in _terms(size).values())
    return has_difference and hint(size) is not None and bool(size == -1)


def total(sizes: Sequence[Dim]) -> Dim:
    result: Dim = 1
    for size in sizes:
        result = _multiply(result, size)
    return result


def require(a: Dim, relation: str, b: Dim, error: type[Exception], message: str) -> None:
    """Raises `error` unless `a relation b`: now if that is known, else on each call."""
    holds, left, right = RELATIONS[relation], hint(a), hint(b)
    difference = _subtract(a, b)
    if isinstance(difference, int) and holds(difference, 0):
        return
    if left is not None and right is not None:
        if not holds(left, right):
            if isinstance(difference, Size):  # The function may catch the error and go on.
                difference.guard(_condition(difference, OPPOSITES[relation]))
            raise error(filled(message, left, right))
        assert isinstance(difference, Size)
        difference.guard(_condition(difference, relation), Role.CHECKED)
    for size, number in ((a, b), (b, a)):
        if relation == "==" and isinstance(number, int):
            for factor in itertools.chain(*_terms(size)):
                factor.checked_against.append(number)
    x, y = index(extent(a)), index(extent(b))
    check(holds(x, y), error, message, x, y)


def may_become_static(size: Dim) -> bool:
    """Whether a pass may find it out, as it may the length of `x` after `x += np.zeros(16)`."""
    return any(factor.checked_against for factor in itertools.chain(*_terms(size)))


def is_whole_number(value: Any) -> bool:
    """NumPy's durations are a subclass of its integers."""
    return isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64)


def _as_dim(value: Any) -> Dim | None:
    if isinstance(value, Size):
        return value
    return int(value) if is_whole_number(value) else None


def _numpy_dtype(*operands: Any) -> DType | None:
    """The dtype that NumPy's integers among `operands` give the result of arithmetic."""
    dtypes = [x.dtype for x in operands if isinstance(x, np.integer)]
    dtypes += [x.numpy_dtype for x in operands if getattr(x, "numpy_dtype", None) is not None]
    return np.result_type(*dtypes) if dtypes else None


def _typed(size: Dim, dtype: DType | None) -> Any:
    if dtype is None:
        return size
    return Size(size.terms, dtype) if isinstance(size, Size) else dtype.type(size)


def _outranks_sizes(other: Any) -> bool:
    """An element of a formula does the arithmetic itself, to keep `n - 1 - i` affine.

    So does a stand-in, whose values Python can still have afterwards.
    """
    return isinstance(other, StandIn) or hasattr(other, "affine")


def _arithmetic(name: str, on_sizes: Callable[[Dim, Dim], Dim] | None = None) -> tuple[Any, Any]:
    """A method and its reflection. What is not a size again is a traced Python number."""

    def method(reflected: bool) -> Callable[[Size, Any], Any]:
        def apply(self: Size, other: Any) -> Any:
            if _outranks_sizes(other):
                return NotImplemented
            size, dtype = _as_dim(other), _numpy_dtype(self, other)
            if size is None or on_sizes is None or (dtype is not None and dtype.kind == "f"):
                return getattr(self.as_tensor(), f"__{'r' * reflected}{name}__")(other)
            return _typed(on_sizes(size, self) if reflected else on_sizes(self, size), dtype)

        return apply

    return method(False), method(True)


def _on_the_value(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """A method and its reflection that specialize the size."""
    return lambda size, other: function(int(size), other), lambda size, other: function(
        other, int(size)
    )


def _comparison(relation: str) -> Any:
    def compare(self: Size, other: Any) -> Any:
        if _outranks_sizes(other):
            return NotImplemented
        holds, size = RELATIONS[relation], _as_dim(other)
        if size is None:
            numeric = isinstance(other, float) or hasattr(other, "dtype")
            return holds(self.as_tensor(), other) if numeric else NotImplemented
        difference = _subtract(self, size)
        if isinstance(difference, int):
            return holds(difference, 0)
        if hint(difference) is None:
            return holds(self.as_tensor(), other)
        outcome = holds(hint(difference), 0)
        difference.guard(_condition(difference, relation if outcome else OPPOSITES[relation]))
        return outcome

    return compare


def first_bound(size: Size, bounds: Sequence[int]) -> int | None:
    """The first of `bounds` that a size with a hint does not exceed, on which this specializes."""
    for bound in bounds:
        excess = Size(_terms(_subtract(size, bound)))
        if (hint(excess) or 0) <= 0:
            size.guard(_condition(excess, "<="), Role.SIZE_CLASS)
            return bound
        size.guard(_condition(excess, ">"), Role.PREFERRED)
    return None


class Size:
    """A size inside `jit`, such as `x.shape[0]`. It computes like a Python int.

    A comparison specializes the function on its outcome, and `int(size)` or `str(size)` on the
    value. After arithmetic with one of NumPy's integers it is one too, of `numpy_dtype`.
    """

    as_tensor: ClassVar[Callable[[Size], Any]]
    """The size as a traced Python number. numpy_api/methods.py adds it."""

    def __init__(self, terms: _Terms, numpy_dtype: DType | None = None) -> None:
        self.terms = terms
        self.numpy_dtype = numpy_dtype

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The user's `isinstance` and `match` see the type that this stands for."""
        return self._python_type() if callers.is_users(sys._getframe(1)) else type(self)

    def _python_type(self) -> type:
        return int if self.numpy_dtype is None else self.numpy_dtype.type

    def __deepcopy__(self, _: Any) -> Size:
        return self

    def check_scope(self) -> None:
        for factors in self.terms:
            for factor in factors:
                scope.require_current(factor.made_in)

    def expr(self) -> Expr:
        self.check_scope()
        result: Extent = 0
        added: list[Expr] = []
        for factors, count in self.terms.items():
            parts: list[Extent] = [s.value for s in factors]
            if abs(count) > _LARGEST:
                raise MemoryError(_TOO_LARGE)
            if len(parts) > 1 or (parts and abs(count) > 1):
                check_product([*parts, abs(count)], MemoryError, _TOO_LARGE, _LARGEST)
            term = product([*parts, count])
            result = result + term
            if parts and count > 0:
                added.append(index(term))
        if len(added) > 1:  # Their sum must not wrap around either.
            largest = functools.reduce(Expr.maximum, added)
            check(largest <= _LARGEST // len(added), MemoryError, _TOO_LARGE)
        return index(result)

    def guard(self, condition: Guard, role: Role = Role.NEEDED) -> None:
        self.check_scope()
        tracing = scope.current()
        assert tracing is not None, "only a trace gives hints"
        tracing.guard(condition, role)

    def __index__(self) -> int:
        value = hint(self)
        if value is None:
            message = (
                "this size depends on the data, so Python cannot have it as a number; "
                "keep it symbolic: use it in arithmetic, and not in int() or range()"
            )
            scope.refuse(TypeError(message))
        self.guard(("==", formula_of(self), value), Role.PINNED)
        return value

    def __float__(self) -> float:
        return float(int(self))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return self._text(sys._getframe(1))

    def _text(self, caller: FrameType) -> str:
        is_live = all(s.made_in is scope.current() for factors in self.terms for s in factors)
        if hint(self) is None:
            if is_live and callers.is_users(caller) and not callers.is_reporting(caller):
                message = (
                    "this size depends on the data, so Python cannot have it as text; "
                    "return the size, and format it after the call"
                )
                scope.refuse(TypeError(message))
            return "?"
        return str(int(self) if is_live else hint(self))  # The text may decide what is computed.

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(int(self), self.numpy_dtype if dtype is None else dtype)

    __array_priority__ = 100  # NumPy's operators defer to ours, so that the size stays symbolic.

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Size:
        return self

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    __add__, __radd__ = _arithmetic("add", _add)
    __sub__, __rsub__ = _arithmetic("sub", _subtract)
    __mul__, __rmul__ = _arithmetic("mul", _multiply)
    __floordiv__, __rfloordiv__ = _arithmetic("floordiv", _floor_divide)
    __mod__, __rmod__ = _arithmetic("mod", _remainder)
    __truediv__, __rtruediv__ = _arithmetic("truediv")
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_comparison, RELATIONS)

    def __pow__(self, other: Any) -> Any:
        if isinstance(other, int) and other > MAX_DEGREE and hint(self) is not None:
            return _typed(int(self) ** other, self.numpy_dtype)
        if isinstance(other, int) and 0 <= other <= MAX_DEGREE:
            return _typed(total([self] * other), self.numpy_dtype)
        return self.as_tensor() ** other

    def __format__(self, spec: str) -> str:
        return format(int(self), spec) if spec else self._text(sys._getframe(1))

    def __round__(self, digits: int | None = None) -> Dim:
        return self if not digits else round(int(self), digits)

    __rpow__ = _on_the_value(operator.pow)[1]
    __and__, __rand__ = _on_the_value(operator.and_)
    __or__, __ror__ = _on_the_value(operator.or_)
    __xor__, __rxor__ = _on_the_value(operator.xor)
    __lshift__, __rlshift__ = _on_the_value(operator.lshift)
    __rshift__, __rrshift__ = _on_the_value(operator.rshift)
    __divmod__, __rdivmod__ = _on_the_value(divmod)


Dim: TypeAlias = Size | int
Shape: TypeAlias = Dim | Sequence[Dim]
