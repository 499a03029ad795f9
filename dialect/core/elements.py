"""The values inside a formula of `linfuse.compute`: counters, reads, and what is made of them.

An element acts as a 0-d array, so that every elementwise operator takes it. It records how it is
computed, and `tabulate` then writes all of that into the body of one `linalg.generic`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np
from mlir import ir

from linfuse.dialect.builder import Expr, index
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import INT64, DType, is_integer
from linfuse.dialect.ir.generic_builder import GenericBuilder, innermost
from linfuse.dialect.ir.scalars import cast, dtype_of, scalar, typed

from . import affine, sizes
from .affine import Affine, Loop
from .compute import as_position, compute, element, read
from .numbers import as_numbers
from .sizes import Size
from .tensor import OPERATORS, Tensor, is_python_number

Counters = dict[Loop, Expr]
"""The counter of each loop, in the order of the generic that is being written."""


def _method(name: str, reflected: bool = False) -> Any:
    def method(*operands: Any) -> Tensor:
        operands = operands[::-1] if reflected else operands
        are_numbers = all(map(is_python_number, operands))  # As a counter is a Python int.
        result: Tensor = OPERATORS[name](*(as_numbers(name, operands) if are_numbers else operands))
        result.weak = are_numbers
        if isinstance(result, Element) and len(operands) == 2:
            result.affine = affine.applied(name, *map(_as_affine, operands))
        return result

    return method


def _methods(name: str) -> tuple[Any, Any]:
    return _method(name), _method(name, reflected=True)


def _as_affine(value: Any) -> Affine | sizes.Dim | None:
    if isinstance(value, Element):
        return value.affine
    if isinstance(value, int | np.int64) and not isinstance(value, bool):
        return int(value)
    return value if isinstance(value, Size) and value.numpy_dtype is None else None


class Element(Tensor):
    """`build(counters, *values of the inputs)` computes it. It varies along `loops`."""

    _numbers = itertools.count()
    __setattr__: Any = object.__setattr__

    def __init__(
        self,
        dtype: DType,
        build: Callable[..., Expr],
        inputs: Sequence[Element] = (),
        loops: Iterable[Loop] = (),
    ) -> None:
        super().__init__(None, dtype, ())
        self.build, self.inputs, self.number = build, inputs, next(self._numbers)
        self.loops: frozenset[Loop] = frozenset(loops).union(*(x.loops for x in inputs))
        self.affine: Affine | None = None
        self.runs_over: Loop | None = None
        self.start: sizes.Dim = 0
        """For a `reduce_axis`, its loop and its first value."""

    @staticmethod
    def counter(loop: Loop, start: sizes.Dim = 0) -> Element:
        def build(counters: Counters) -> Expr:
            return cast(counters[loop] + sizes.extent(start), INT64)

        made = Element(INT64, build, loops=[loop])
        made.weak, made.affine = True, affine.applied("add", Affine.counter(loop), start)
        return made

    @property
    def value(self) -> NoReturn:
        raise TypeError(
            "an element of a formula can go through elementwise operators, subscripts and "
            "reductions over a reduce_axis only, and cannot leave its formula"
        )

    def check_scope(self) -> None:
        """It holds no IR. The arrays that it reads are checked when it is built."""

    def lies_in(self, dtype: DType) -> bool:
        """Whether it is certain that an integer dtype can hold it."""
        if not is_integer(dtype) or dtype == self.dtype or self.affine is None:
            return False
        return self.affine.lies_in(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)

    def __repr__(self) -> str:
        return f"Element(dtype={self.dtype})"

    def __neg__(self) -> Any:
        return self * -1 if self.affine else _method("negative")(self)

    __add__, __radd__ = _methods("add")
    __sub__, __rsub__ = _methods("subtract")
    __mul__, __rmul__ = _methods("multiply")
    __truediv__, __rtruediv__ = _methods("divide")
    __floordiv__, __rfloordiv__ = _methods("floor_divide")
    __mod__, __rmod__ = _methods("remainder")
    __pow__, __rpow__ = _methods("pow")
    __and__, __rand__ = _methods("bitwise_and")
    __or__, __ror__ = _methods("bitwise_or")
    __xor__, __rxor__ = _methods("bitwise_xor")
    __lshift__, __rlshift__ = _methods("bitwise_left_shift")
    __rshift__, __rrshift__ = _methods("bitwise_right_shift")
    __lt__, __gt__ = _methods("less")
    __le__, __ge__ = _methods("less_equal")
    __eq__, __ne__ = _method("equal"), _method("not_equal")
    __pos__, __abs__, __invert__ = map(_method, ("positive", "abs", "bitwise_invert"))


def as_element(x: Tensor, name: str) -> Element:
    if isinstance(x, Element):
        return x
    if x.ndim:
        raise TypeError(
            f"{name} in a formula must be one element, got an array of shape {x.shape}; "
            "give it a subscript for each axis"
        )
    fixed = x.detached()
    return Element(x.dtype, lambda _: read(fixed, ()))


def combined(name: str, function: Callable[..., Expr], operands: Sequence[Tensor]) -> Element:
    inputs = [as_element(x, f"an operand of {name}") for x in operands]
    with GenericBuilder([]):  # A body that is thrown away shows the dtype.
        dtype = dtype_of(function(*(scalar(0, x.dtype) for x in inputs)))
    return Element(dtype, lambda _, *values: function(*values), inputs)


def subscripted(x: Tensor, subscripts: Sequence[Element | sizes.Dim]) -> Element:
    """`x[subscripts]`. What is not certain to be in bounds is checked for each element."""
    x = x.detached()
    forms = [at.affine if isinstance(at, Element) else Affine.constant(at) for at in subscripts]
    safe = [bool(form and form.lies_in(0, n)) for form, n in zip(forms, x.shape, strict=True)]
    inputs = [at for at in subscripts if isinstance(at, Element)]
    loops = frozenset().union(*(at.loops for at in inputs))
    expressions = [form.expression for form in forms if form and form.expression]
    # Upstream verifies a map at the last step even of a loop that has none.
    if all(safe) and len(expressions) == x.ndim and not any(_is_empty(loop) for loop in loops):
        return Element(x.dtype, lambda counters: _mapped(x, expressions, counters), loops=loops)
    limits = [sizes.extent(size) for size in x.shape]
    fixed = [None if isinstance(at, Element) else sizes.extent(at) for at in subscripts]

    def build(_: Counters, *values: Expr) -> Expr:
        given = iter(values)
        position = [as_position(next(given)) if at is None else index(at) for at in fixed]
        for axis, (at, limit) in enumerate(zip(position, limits, strict=True)):
            if not safe[axis]:
                message = f"a formula reads position {{0}} of axis {axis}, which has size {{1}}"
                check(at.compare("ult", limit), IndexError, message, at, limit)
        return element(x, *position)

    return Element(x.dtype, build, inputs)


def _is_empty(loop: Loop) -> bool:
    return sizes.identical(loop.size, 0)


def _mapped(x: Tensor, expressions: Sequence[Callable[..., Any]], counters: Counters) -> Expr:
    builder, loops = innermost(), list(counters)
    assert builder is not None
    numbers = {loop: number for number, loop in enumerate(loops)}
    # A map gives its results their true classes, as for d0 + 0, which MLIR has made d0.
    results = ir.AffineMap.get(len(loops), 0, [build(numbers) for build in expressions]).results
    along = [at.position if isinstance(at, ir.AffineDimExpr) else at for at in results]
    # In linalg, an axis that a loop runs over has exactly the size of that loop.
    shape = [
        loops[at].size if isinstance(at, int) else n for at, n in zip(along, x.shape, strict=True)
    ]
    value = x.value
    if not all(map(sizes.identical, shape, x.shape)):
        with builder.outside:
            value = shaped.extract_slice(value, [0] * x.ndim, list(map(sizes.extent, shape)))
    return typed(builder.read(value, tuple(along)).value, x.dtype)


def evaluate(wanted: Sequence[Element], counters: Counters, known: dict[int, Expr]) -> list[Expr]:
    """Writes elements into the body of a generic. `known` has those so far, by their numbers."""
    for x in steps_to(wanted):
        if x.number not in known:
            known[x.number] = x.build(counters, *(known[y.number] for y in x.inputs))
    return [known[x.number] for x in wanted]


def steps_to(wanted: Sequence[Element]) -> list[Element]:
    """All that `wanted` is computed from, in order. A long formula must not need recursion."""
    found, waiting = {}, list(wanted)
    while waiting:
        x = waiting.pop()
        if x.number not in found:
            found[x.number] = x
            waiting += x.inputs
    return [found[number] for number in sorted(found)]


def require_loops(x: Element, loops: Sequence[Loop]) -> None:
    if not x.loops <= set(loops):
        raise ValueError(
            "the formula's value depends on a reduce_axis that is not reduced, or on a counter of "
            "another formula; reduce it, as in lf.sum(value, axis=k)"
        )


def tabulate(x: Element, loops: Sequence[Loop]) -> Tensor:
    """The array of an element's values, with an axis for each loop."""
    require_loops(x, loops)

    def body(*counters: Expr) -> Expr:
        return evaluate([x], dict(zip(loops, counters, strict=True)), {})[0]

    return compute([loop.size for loop in loops], body)


def names_loops(axis: Any) -> bool:
    """Whether an operator's `axis` is one of a formula."""
    return any(isinstance(x, Element) for x in (axis if isinstance(axis, tuple | list) else [axis]))


def along_loops(name: str, given: dict[str, Any], define: Callable[[], Any]) -> Element:
    """Runs an operator on the array of its first argument's values, with `axis` as numbers."""
    first, axis = next(iter(given)), given["axis"]
    is_several = isinstance(axis, tuple | list)
    named = [getattr(item, "runs_over", None) for item in (axis if is_several else [axis])]
    reduced = list(dict.fromkeys(loop for loop in named if loop))
    if len(reduced) < len(named) or not isinstance(given[first], Tensor):
        raise TypeError(f"{name} in a formula takes an element, and as axis distinct reduce_axis")
    x = as_element(given[first], f"the operand of {name}")
    kept = sorted(x.loops - set(reduced), key=lambda loop: loop.number)
    axes = tuple(range(len(kept), len(kept) + len(reduced)))
    given.update({first: tabulate(x, kept + reduced), "axis": axes if is_several else axes[0]})
    result = define()
    if not isinstance(result, Tensor) or result.ndim != len(kept):
        raise TypeError(f"{name} cannot take a reduce_axis, as it does not reduce to one element")
    if name in ("argmax", "argmin"):  # They give a value of the counter.
        result = result + axis.start
    return subscripted(result, [Element.counter(loop) for loop in kept])
