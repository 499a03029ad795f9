"""NumPy's functions on traced arrays, through `__array_function__` and the arrays' methods."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from linfuse.dialect.core.conversion import as_in_numpy, as_tensor, list_as
from linfuse.dialect.core.stand_ins import StandIn
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ir.dtypes import as_dtype, is_integer

from .composites import COMPOSITES, EXTENSIONS
from .concatenators import with_weak_numbers
from .falling import ends_with_nan, falling
from .ufuncs import dtype_for_out, refuse, written

_SAME = {
    # NumPy's name and its positional parameters, each with ours after a colon where they differ.
    "all": "a:x axis out keepdims",
    "amax:max": "a:x axis out keepdims",
    "amin:min": "a:x axis out keepdims",
    "any": "a:x axis out keepdims",
    "argmax": "a:x axis out",
    "argmin": "a:x axis out",
    "argsort": "a:x axis kind order",
    "around:round": "a:x decimals out",
    "astype": "x dtype",
    "bincount": "x weights minlength",
    "broadcast_to": "array:x shape",
    "clip": "a:x a_min:min a_max:max out",
    "concatenate:concat": "arrays axis out",
    "conj": "x",
    "count_nonzero": "a:x axis",
    "cumulative_prod": "x",
    "cumulative_sum": "x",
    "diff": "a:x n axis prepend append",
    "digitize": "x bins right",
    "empty_like": "prototype:x dtype order",
    "expand_dims": "a:x axis",
    "flip": "m:x axis",
    "full_like": "a:x fill_value dtype order",
    "imag": "val:x",
    "isclose": "a:x1 b:x2 rtol atol equal_nan",
    "linspace": "start stop num endpoint retstep dtype",
    "matrix_transpose": "x",
    "max": "a:x axis out keepdims",
    "mean": "a:x axis dtype out keepdims",
    "min": "a:x axis out keepdims",
    "moveaxis": "a:x source destination",
    "nonzero": "a:x",
    "ones_like": "a:x dtype order",
    "prod": "a:x axis dtype out keepdims",
    "real": "val:x",
    "repeat": "a:x repeats axis",
    "reshape": "a:x shape order",
    "roll": "a:x shift axis",
    "round": "a:x decimals out",
    "searchsorted": "a:sorted_sequence v:values side sorter",
    "sort": "a:x axis kind order",
    "squeeze": "a:x axis",
    "stack": "arrays axis out",
    "std": "a:x axis dtype out ddof:correction keepdims",
    "sum": "a:x axis dtype out keepdims",
    "take": "a:x indices axis out mode",
    "take_along_axis": "arr:x indices axis",
    "tensordot": "a:x1 b:x2 axes",
    "tile": "A:x reps",
    "top_k": "a:x k",
    "tril": "m:x k",
    "triu": "m:x k",
    "unique_all": "x",
    "unique_counts": "x",
    "unique_inverse": "x",
    "unique_values": "x",
    "unstack": "x",
    "var": "a:x axis dtype out ddof:correction keepdims",
    "zeros_like": "a:x dtype order",
}

_WITHOUT_EFFECT: dict[str, tuple[Any, ...]] = {
    "axis": (0,),
    "casting": ("same_kind",),
    "copy": (True,),
    "dtype": (None,),
    "kind": (None, "stable", "mergesort", "quicksort", "heapsort"),
    "mode": ("raise",),
    "order": (None, "C", "K"),
    "reflect_type": ("even",),
    "retstep": (False,),
    "shape": (None,),
    "sorted": (True, False),
    "sparse": (False,),
    "stable": (None,),
    "subok": (True, False),
    "where": (True,),
}
"""What a parameter may be that the operator lacks, or does not allow to be None."""


def _pair(text: str) -> tuple[str, str]:
    theirs, _, ours = text.partition(":")
    return theirs, ours or theirs


_ADAPTED = {
    _pair(names)[0]: (_pair(names)[1], dict(map(_pair, text.split())))
    for names, text in _SAME.items()
}

NAMES = sorted({*_ADAPTED, *COMPOSITES})


_NEVER_SCALARS = ("isin", "pad", "roll", "tile", "where")
"""These give a 0-d array, which can be updated in place, where others give a scalar."""

_TOTALS = (
    "cumprod cumsum cumulative_prod cumulative_sum mean nancumprod nancumsum nanmean nanprod "
    "nansum prod sum"
).split()
"""Their `out=` has a say in the dtype in which they compute."""

_NOT_GIVEN = inspect.signature(np.sum).parameters["keepdims"].default
"""NumPy's default for a keyword that it passes on only if it was given."""


def _has_effect(key: str, value: Any, is_ours: bool) -> bool:
    if value is _NOT_GIVEN:
        return False
    if is_ours:
        return not (value is None and key in ("descending", "stable"))
    return not any(type(value) is type(x) and value == x for x in _WITHOUT_EFFECT.get(key, ()))


def _effective(name: str, given: Mapping[str, Any], ours: Collection[str]) -> dict[str, Any]:
    """The arguments that have an effect, which must all be `ours`."""
    kept = {key: value for key, value in given.items() if _has_effect(key, value, key in ours)}
    if unknown := kept.keys() - ours:
        refuse(name, f" with this {min(unknown)}=")
    return kept


def _correction_as_ddof(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """`correction` is the Array API's name for `ddof`, which is NumPy's fifth parameter."""
    if (correction := kwargs.pop("correction", _NOT_GIVEN)) is _NOT_GIVEN:
        return kwargs
    ddof = args[4] if len(args) > 4 else kwargs.get("ddof", 0)
    if not (isinstance(ddof, int | float) and ddof == 0):
        raise ValueError(f"{name} takes ddof or correction, but got both")
    return kwargs | {"ddof": correction}


def _with_dtype_for_out(
    name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Sequence[Any], Mapping[str, Any]]:
    given = dict(zip(("a", "axis", "dtype", "out"), args, strict=False), **kwargs)
    if given.get("out") is None or given.get("dtype") is not None:
        return args, kwargs
    dtype = dtype_for_out(name, as_in_numpy(given["a"], "a"), given["out"])
    if len(args) > 2:
        return (*args[:2], dtype, *args[3:]), kwargs
    return args, {**kwargs, "dtype": dtype}


def call(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if name in ("var", "std", "nanvar", "nanstd"):
        kwargs = _correction_as_ddof(name, args, dict(kwargs))
    elif name in _TOTALS:
        args, kwargs = _with_dtype_for_out(name, args, kwargs)
    if name in COMPOSITES:
        result = _call_composite(name, COMPOSITES[name], args, dict(kwargs))
    else:
        result = _call_operator(name, args, dict(kwargs))
    if name in _NEVER_SCALARS and isinstance(result, Tensor) and result._is_scalar:
        result = result.detached()
        result._is_scalar = False
    return result


def _call_operator(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if name not in _ADAPTED:
        refuse(name)
    operator, ours = OPERATORS[_ADAPTED[name][0]], _ADAPTED[name][1]
    if len(args) > len(ours):
        refuse(name, f" with more than {len(ours)} positional arguments")
    given = dict(zip(ours.values(), args, strict=False))
    given.update((ours.get(key, key), value) for key, value in kwargs.items() if key in ours)
    for key in (key for key in kwargs if key not in ours and kwargs[key] is not _NOT_GIVEN):
        if key in given:
            theirs = next(theirs for theirs in ours if ours[theirs] == key)
            raise ValueError(f"{name} takes {theirs} or {key}, but got both")
        given[key] = kwargs[key]
    out = given.pop("out", None)
    others = (item for item in given.items() if item[0] not in operator.parameters)
    is_extended = any(_has_effect(*item, False) for item in others)
    if name == "mean" and out is None and given.get("dtype") is not None:
        # Only NumPy's takes an integer dtype.
        is_extended |= is_integer(as_dtype(given["dtype"], "dtype", times=True))
    if operator.__name__ in EXTENSIONS and is_extended:
        return _call_composite(name, EXTENSIONS[operator.__name__], (), given | {"out": out})
    given = _effective(name, given, operator.parameters)
    for key, value in given.items():
        if operator.parameters[key].annotation is Tensor:
            given[key] = list_as(value, None, key)
    if isinstance(given.get("arrays"), Tensor | StandIn):
        given["arrays"] = list(as_tensor(given["arrays"], "arrays"))
    if name == "concatenate" and given.get("axis", 0) is None and given["arrays"]:
        given["arrays"] = with_weak_numbers(given["arrays"])
    if ends_with_nan(name, given):
        return falling(name, **given)
    return written(name, operator(**given), out)


def _call_composite(
    name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    signature = inspect.signature(function)
    out, declared = kwargs.pop("out", None), signature.parameters
    kwargs = _effective(name, kwargs, declared)
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        refuse(name, f" in this form ({error})")
    for key, value in bound.arguments.items():
        if declared[key].annotation is Tensor:
            bound.arguments[key] = as_in_numpy(value, key)
    return written(name, function(*bound.args, **bound.kwargs), out)
