"""How users define operators: `operator`, `compute`, `reduce_axis` and `generic`."""

import dis
import functools
import inspect
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mlir import ir

from ._eager import eager, is_built_in
from ._lowering import build
from ._settings import target_named
from ._tracing import tracing
from .dialect import formulas, registry, scope
from .dialect.conversion import as_tensor
from .dialect.interrupts import recovering
from .dialect.tensor import OPERATORS, Tensor
from .passes.parsing import snapshot
from .runtime import Executable
from .runtime.arrays import as_array, pinned
from .runtime.gpu.arrays import DeviceArray
from .runtime.gpu.importing import as_any_array

MAX_FORMULAS = 64
"""Compiled programs that eager calls of `compute` and `generic` keep."""

Trace = Callable[[Any, str], Tensor]


def operator(define: Callable[..., Any]) -> Callable[..., Any]:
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
    name, package = define.__name__, sys.modules[__package__]
    is_taken = is_built_in(OPERATORS[name]) if name in OPERATORS else hasattr(package, name)
    if is_taken:
        raise ValueError(f"define must have a name that linfuse does not use, got {name!r}")
    if "out" in inspect.signature(define).parameters:
        raise ValueError("define must have no parameter named out, as every operator gets one")
    vars(package).pop(name, None)  # It may have been defined before, as in a notebook.
    return eager(registry.operator(define))


def compute(shape: Any, formula: Callable[..., Any], dtype: Any = None) -> Any:
    """The array whose element at each position is `formula(*position)`, cast to `dtype`.

    The formula reads single elements, and combines them with elementwise operators and with
    reductions over a `reduce_axis`. A subscript that is out of range is an IndexError.

    >>> a = np.array([[1, 2], [3, 4]])
    >>> lf.compute((2, 4), lambda i, j: a[i, j // 2])
    array([[1, 1, 2, 2],
           [3, 3, 4, 4]])
    """
    return _run(lambda trace: formulas.compute(shape, _with_traced_arrays(formula, trace), dtype))


def reduce_axis(size: Any) -> Any:
    """A counter for a formula of `compute`, from 0 to `size`, or over a pair `(start, stop)`.

    A reduction takes it as its `axis`.

    >>> a, k = np.array([[1, 2], [3, 4]]), lf.reduce_axis(2)
    >>> lf.compute((2,), lambda i: lf.sum(a[i, k] * 10**k, axis=k))
    array([21, 43])
    """
    return formulas.reduce_axis(size)


def generic(
    body: Callable[..., Any],
    inputs: Sequence[Any],
    indexing_maps: Sequence[Callable[..., Any]],
    iterator_types: Sequence[str],
    *,
    sizes: Sequence[Any] | None = None,
    init: Any = 0,
    dtype: Any = None,
) -> Any:
    """One `linalg.generic`. There is a map for each input, and last for the result.

    A map takes the loops' counters and gives subscripts. `body` takes an element of each input,
    and if a loop is a `"reduction"`, the result so far, which starts as `init`. `sizes` gives those
    of the loops that no input shows, and None for the others.

    >>> maps = [lambda i, k: (i, k), lambda i, k: k, lambda i, k: i]
    >>> lf.generic(lambda a, b, sum: sum + a * b, [[[1, 2], [3, 4]], [10, 1]], maps,
    ...            ["parallel", "reduction"])
    array([12, 34])
    """

    def define(trace: Trace) -> Tensor:
        arrays = inputs
        if isinstance(inputs, list | tuple):
            arrays = [trace(x, f"inputs[{k}]") for k, x in enumerate(inputs)]
        traced_body = _with_traced_arrays(body, trace)
        return formulas.generic(
            traced_body, arrays, indexing_maps, iterator_types, sizes, init, dtype
        )

    return _run(define)


def _with_traced_arrays(function: Any, trace: Trace) -> Any:
    """A copy of a function in which the arrays that it names are traced.

    NumPy lets no other type take over the subscripts of its arrays.
    """
    if not isinstance(function, types.FunctionType):
        return function

    def traced(name: str, value: Any) -> Any:
        return trace(value, name) if isinstance(value, np.ndarray | DeviceArray) else value

    def cell_for(name: str, cell: types.CellType) -> types.CellType:
        try:
            value = cell.cell_contents
        except ValueError:
            return cell
        return cell if (new := traced(name, value)) is value else types.CellType(new)

    code, known = function.__code__, function.__globals__
    named = {name: traced(name, known[name]) for name in _global_names(code) if name in known}
    changed = {name: value for name, value in named.items() if value is not known[name]}
    copy = types.FunctionType(
        code,
        known | changed if changed else known,
        function.__name__,
        tuple(traced("a default", value) for value in function.__defaults__ or ()),
        tuple(map(cell_for, code.co_freevars, function.__closure__ or ())),
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _global_names(code: types.CodeType) -> list[str]:
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    inner = (part for part in code.co_consts if isinstance(part, types.CodeType))
    return list(dict.fromkeys([*own, *(name for part in inner for name in _global_names(part))]))


def _run(define: Callable[[Trace], Tensor]) -> Any:
    """Outside `jit` each call traces, as a formula may use anything. Equal IR compiles once."""
    if scope.current() is not None:
        return define(as_tensor)
    target, arrays = target_named(None), list[Any]()
    with recovering(), tracing() as tracer:

        def trace(value: Any, name: str) -> Tensor:
            arrays.append((as_array if target == "cpu" else as_any_array)(pinned(value), name))
            return tracer.argument(arrays[-1], weak=False)

        program = tracer.finish(define(trace))
        text = snapshot(program.module.operation)
    return _compiled(text, target)._launch([*arrays, *program.captured], None)[0]


@functools.lru_cache(MAX_FORMULAS)
def _compiled(text: bytes, target: str) -> Executable:
    with recovering(), scope.new_context():
        return build(ir.Module.parse(text), target)
