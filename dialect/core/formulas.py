"""Arrays that users define element by element: `compute`, `reduce_axis` and `generic`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from linfuse.dialect.builder import Expr
from linfuse.dialect.ir.dtypes import DType, as_dtype
from linfuse.dialect.ir.scalars import cast, scalar

from . import arguments, sizes
from .affine import Loop
from .compute import check_rank, reduce
from .conversion import as_tensor
from .elements import Element, as_element, evaluate, require_loops, steps_to, tabulate
from .promotion import agree, result_dtype
from .tensor import OPERATORS, Tensor


def _called(function: Any, name: str, values: Sequence[Any], what: str) -> Any:
    if not callable(function):
        raise TypeError(f"{name} must be a function, got {function!r:.60}")
    try:
        inspect.signature(function).bind(*values)
    except TypeError:
        raise TypeError(f"{name} must take {len(values)} arguments: {what}") from None
    except ValueError:
        pass  # It has no signature to check.
    return function(*values)


def _value(result: Any, name: str, dtype: Any) -> Element:
    value = as_tensor(result, f"the result of {name}")
    value = value if dtype is None else value.astype(as_dtype(dtype, "dtype"))
    return as_element(value, f"the result of {name}")


def compute(shape: Any, formula: Callable[..., Any], dtype: Any = None) -> Tensor:
    loops = [Loop(size) for size in arguments.shape(shape)]
    result = _called(formula, "formula", list(map(Element.counter, loops)), "one for each axis")
    return tabulate(_value(result, "formula", dtype), loops)


def reduce_axis(size: Any) -> Element:
    start: sizes.Dim = 0
    if isinstance(size, tuple | list) and len(size) == 2:
        start = arguments.size(size[0], "size")
        size = arguments.size(size[1], "size") - start
    loop = Loop(arguments.length(size, "size"))
    counter = Element.counter(loop, start)
    counter.runs_over, counter.start = loop, start
    return counter


def generic(
    body: Callable[..., Any],
    inputs: Sequence[Any],
    indexing_maps: Sequence[Callable[..., Any]],
    iterator_types: Sequence[str],
    loop_sizes: Any,
    init: Any,
    dtype: Any,
) -> Tensor:
    arrays = [as_tensor(x, f"inputs[{k}]") for k, x in enumerate(_listed(inputs, "inputs"))]
    kinds = [
        arguments.choice(kind, "each of iterator_types", "parallel", "reduction")
        for kind in _listed(iterator_types, "iterator_types")
    ]
    check_rank(len(kinds))
    if len(_listed(indexing_maps, "indexing_maps")) != len(arrays) + 1:
        raise ValueError(
            f"indexing_maps must have {len(arrays) + 1} maps, one for each input and one for the "
            f"result, got {len(indexing_maps)}"
        )
    lengths = _loop_sizes(arrays, indexing_maps, len(kinds), loop_sizes)
    loops = [Loop(size) for size in lengths]
    counters = list(map(Element.counter, loops))
    *subscripts, written = _subscripts(indexing_maps, counters)
    reduced = [loop for loop, kind in zip(loops, kinds, strict=True) if kind == "reduction"]
    kept = [loops[k] for k in _plain(written, counters) if k is not None]
    if (
        len(kept) != len(written)
        or len({*kept, *reduced}) != len(loops)
        or (len(kept) + len(reduced) != len(loops))
    ):
        raise ValueError(
            "the last of indexing_maps must give each parallel loop once, and no other"
        )
    values = [x[tuple(at)] for x, at in zip(arrays, subscripts, strict=True)]
    if not reduced:
        return tabulate(
            _value(_called(body, "body", values, "one for each input"), "body", dtype), kept
        )
    start = as_tensor(init, "init")
    if dtype is None:
        dtype = _step(body, values, result_dtype("generic", *arrays, start))[1].dtype
    return _folded(
        body, values, OPERATORS["full"]([x.size for x in kept], start, dtype), kept, reduced
    )


def _listed(value: Any, name: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise TypeError(f"{name} must be a list or tuple, got {value!r:.60}")
    return value


def _subscripts(maps: Sequence[Any], counters: Sequence[Element]) -> list[list[Any]]:
    return [
        arguments.several(_called(map, f"indexing_maps[{k}]", counters, "one for each loop"))
        for k, map in enumerate(maps)
    ]


def _plain(subscripts: Sequence[Any], counters: Sequence[Element]) -> list[int | None]:
    """For each subscript, the loop whose bare counter it is."""
    return [next((k for k, x in enumerate(counters) if x is at), None) for at in subscripts]


def _loop_sizes(
    arrays: list[Tensor], maps: Sequence[Any], rank: int, given: Any
) -> list[sizes.Dim]:
    """As in linalg, a loop has the size of each axis that its bare counter runs over."""
    stated = [None] * rank if given is None else _listed(given, "sizes")
    if len(stated) != rank:
        raise ValueError(
            f"sizes must have an entry for each of the {rank} loops, got {len(stated)}"
        )
    found = {k: arguments.length(n, "sizes") for k, n in enumerate(stated) if n is not None}
    counters = [Element.counter(Loop(2)) for _ in range(rank)]
    for number, (x, at) in enumerate(zip(arrays, _subscripts(maps, counters), strict=False)):
        if len(at) != x.ndim:
            raise ValueError(
                f"indexing_maps[{number}] must give {x.ndim} subscripts, got {len(at)}"
            )
        for loop, size in zip(_plain(at, counters), x.shape, strict=True):
            if loop is not None:
                message = f"loop {loop} has size {{0}}, but an axis of inputs[{number}] has {{1}}"
                found[loop] = agree(found.get(loop, size), size, message)
    if missing := [loop for loop in range(rank) if loop not in found]:
        raise ValueError(f"sizes must give the size of loop {missing[0]}, as no input shows it")
    return [found[loop] for loop in range(rank)]


def _step(body: Callable[..., Any], values: list[Any], dtype: DType) -> tuple[Element, Element]:
    """The result so far, and what `body` makes of it."""

    def unknown(_: Any) -> Expr:
        raise TypeError("body cannot use the result so far inside a reduction over a reduce_axis")

    so_far, what = Element(dtype, unknown), "one for each input, and the result so far"
    return so_far, _value(_called(body, "body", [*values, so_far], what), "body", None)


def _folded(
    body: Callable[..., Any],
    values: list[Any],
    start: Tensor,
    kept: list[Loop],
    reduced: list[Loop],
) -> Tensor:
    so_far, result = _step(body, values, start.dtype)
    require_loops(result, kept + reduced)
    counters: dict[Loop, Expr] = {}
    known: dict[int, Expr] = {}

    def read_inputs(*position: Expr) -> Expr:  # They must come before the output.
        counters.update(zip(kept + reduced, position, strict=True))
        evaluate(
            [x for x in steps_to([result]) if not x.inputs and x.number != so_far.number],
            counters,
            known,
        )
        return scalar(0, start.dtype)

    def step(total: Expr, _: Expr) -> Expr:
        return cast(evaluate([result], counters, known | {so_far.number: total})[0], start.dtype)

    return reduce(start.shape, [loop.size for loop in reduced], read_inputs, step, start)
