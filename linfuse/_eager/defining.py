"""How users define operators: `operator`, `compute`, `reduce_axis` and `generic`."""

import functools
import inspect
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, cast

from mlir import ir

from linfuse._compiling.building import build
from linfuse._compiling.cache import converter
from linfuse._support.settings import target_named
from linfuse._tracing.tracer import follow, tracing
from linfuse._types import Array, Parameters, Result, TakesOut
from linfuse.dialect.core import formulas, registry
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.hints import ArrayLike, DTypeLike, Integer, Integers
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.support import scope
from linfuse.runtime import Executable
from linfuse.runtime.inputs.arrays import pinned

from .functions import eager, is_built_in

MAX_FORMULAS = 64
"""Compiled programs that eager calls of `compute` and `generic` keep."""

Trace = Callable[[Any, str], Tensor]


def operator(define: Callable[Parameters, Result]) -> TakesOut[Parameters, Result]:
    """Makes a function of arrays an operator, like the built-in ones.

    It then computes on arrays, traces inside `jit`, and is `lf.<name>`, `dialect.<name>` and a
    method of NetBuilder. A parameter is an array if it is annotated `lf.Tensor`, or has neither an
    annotation nor a default. Any other is known when compiling.

    >>> @lf.operator
    ... def pair_sums(x: lf.Tensor):
    ...     return lf.compute((x.shape[0] // 2,), lambda i: x[2 * i] + x[2 * i + 1])
    >>> pair_sums([1, 2, 3, 4])
    array([3, 7])
    """
    if not isinstance(define, types.FunctionType) or not define.__name__.isidentifier():
        raise TypeError(f"define must be a function made with def, got {define!r:.60}")
    name, package = define.__name__, sys.modules["linfuse"]
    is_taken = is_built_in(OPERATORS[name]) if name in OPERATORS else hasattr(package, name)
    if is_taken:
        raise ValueError(f"define must have a name that linfuse does not use, got {name!r}")
    if "out" in inspect.signature(define).parameters:
        raise ValueError("define must have no parameter named out, as every operator gets one")
    vars(package).pop(name, None)  # It may have been defined before, as in a notebook.
    return cast("TakesOut[Parameters, Result]", eager(registry.operator(_followed(define))))


def compute(shape: Integers, formula: Callable[..., Any], dtype: DTypeLike | None = None) -> Array:
    """The array whose element at each position is `formula(*position)`, cast to `dtype`.

    The formula reads single elements, and combines them with elementwise operators and with
    reductions over a `reduce_axis`. A subscript that is out of range is an IndexError.

    >>> a = np.array([[1, 2], [3, 4]])
    >>> lf.compute((2, 4), lambda i, j: a[i, j // 2])
    array([[1, 1, 2, 2],
           [3, 3, 4, 4]])
    """
    return _run(lambda _: formulas.compute(shape, _followed(formula), dtype))


def reduce_axis(size: Integers) -> Any:
    """A loop to reduce over in a formula of `compute`: use it as a subscript and as the `axis`.

    It counts from 0 up to `size`, or over the range that a pair `(start, stop)` gives.

    >>> a, k = np.array([[1, 2], [3, 4]]), lf.reduce_axis(2)
    >>> lf.compute((2,), lambda i: lf.sum(a[i, k] * 10**k, axis=k))
    array([21, 43])
    """
    return formulas.reduce_axis(size)


def generic(
    body: Callable[..., Any],
    inputs: Sequence[ArrayLike],
    indexing_maps: Sequence[Callable[..., Any]],
    iterator_types: Sequence[str],
    *,
    sizes: Sequence[Integer | None] | None = None,
    init: Any = 0,
    dtype: DTypeLike | None = None,
) -> Array:
    """The array that one `linalg.generic` computes, given its body, its maps and its kinds of loop.

    There is a map for each input, and a last one for the result. A map takes the loops' counters
    and gives subscripts. `body` takes an element of each input, and if a loop is a `"reduction"`,
    the result so far, which starts as `init`. `sizes` has the size of each loop that no input's
    shape shows, and None for the other loops.

    >>> maps = [lambda i, k: (i, k), lambda i, k: k, lambda i, k: i]
    >>> lf.generic(lambda a, b, sum: sum + a * b, [[[1, 2], [3, 4]], [10, 1]], maps,
    ...            ["parallel", "reduction"])
    array([12, 34])
    """

    def define(trace: Trace) -> Tensor:
        arrays = inputs
        if isinstance(inputs, list | tuple):
            arrays = [trace(x, f"inputs[{k}]") for k, x in enumerate(inputs)]
        return formulas.generic(
            _followed(body), arrays, indexing_maps, iterator_types, sizes, init, dtype
        )

    return _run(define)


def _followed(function: Any) -> Any:
    """Wraps a user's function, so that the globals it reads are watched as under `jit`."""
    return (
        functools.wraps(function)(functools.partial(follow, function))
        if callable(function)
        else function
    )


def _run(define: Callable[[Trace], Tensor]) -> Any:
    """Outside `jit` each call traces, as a formula may use anything. Equal IR compiles once."""
    if scope.current() is not None:
        return define(as_tensor)
    target, arrays = target_named(None), list[Any]()
    with recovering(), tracing(converter(target)) as tracer:

        def trace(value: Any, name: str) -> Tensor:
            arrays.append(converter(target)(pinned(value), name))
            return tracer.argument(arrays[-1], arrays[-1])

        program = tracer.finish(define(trace))
        text = program.source
    if program.written:
        raise TypeError("a formula must not update an array; return the element's value instead")
    arguments = [*arrays, *program.hidden[1], *program.captured]
    return _compiled(text, target)._launch(arguments, None, program.sites)[0]


@functools.lru_cache(MAX_FORMULAS)
def _compiled(text: bytes, target: str) -> Executable:
    with recovering(), scope.new_context():
        return build(ir.Module.parse(text), target)


for _function in (compute, generic, operator, reduce_axis):
    vars(_function).update(_joins_traces=True)
