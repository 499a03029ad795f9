"""NumPy's ufuncs on traced arrays, through `__array_ufunc__`."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from linfuse.dialect.core import views
from linfuse.dialect.core.arguments import choice, require_rank
from linfuse.dialect.core.conversion import as_in_numpy, as_shared
from linfuse.dialect.core.promotion import check_range, float_dtype, loop_dtypes, require_broadcasts
from linfuse.dialect.core.stand_ins import StandIn
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.indexing.in_place import require_same_kind
from linfuse.dialect.indexing.updating import updated_at
from linfuse.dialect.ir.dtypes import DType, as_dtype, is_float, is_time
from linfuse.dialect.support import scope

from .folds import Folds, as_mask

_RENAMED = {
    **{f"arc{name}": f"a{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()},
    "absolute": "abs",
    "conjugate": "conj",
    "degrees": "rad2deg",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "radians": "deg2rad",
    "right_shift": "bitwise_right_shift",
}

_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "all",
    "logical_or": "any",
    "logaddexp": "logsumexp",
}
"""The operators that serve for a `reduce` without `initial` and `where`."""

_FOLDS = {
    "accumulate": {"axis", "dtype"},
    "reduce": {"axis", "dtype", "initial", "keepdims", "where"},
    "reduceat": {"axis", "dtype"},
}
"""These methods of a ufunc, with their keywords."""


def _real(x: Tensor) -> Tensor:
    return x.astype(float_dtype(x))


def _ignoring_nan(name: str) -> Callable[[Tensor, Tensor], Any]:
    def extreme(a: Tensor, b: Tensor) -> Any:
        where = OPERATORS["where"]
        return where(a != a, b, where(b != b, a, OPERATORS[name](a, b)))

    return extreme


def _float_power(a: Tensor, b: Tensor) -> Any:
    """In float64, unless ml_dtypes gives NumPy a loop for the operands."""
    ones = (x.dtype.type(1).item() if x.weak else x.dtype.type(1) for x in (a, b))
    return (a.astype(np.float64) ** b.astype(np.float64)).astype(np.float_power(*ones).dtype)


def _heaviside(x: Tensor, at_zero: Tensor) -> Any:
    where, dtype = OPERATORS["where"], loop_dtypes(np.heaviside, x, at_zero)[0]
    x = x.astype(dtype)
    return where(x == 0, at_zero.astype(dtype), where(x != x, x, (x > 0).astype(dtype)))


def _modf(x: Tensor) -> Any:
    whole = OPERATORS["trunc"](x := _real(x))
    return OPERATORS["copysign"](OPERATORS["where"](whole == x, False, x - whole), x), whole


_COMPOSITES: dict[str, Callable[..., Any]] = {
    "deg2rad": lambda x: _real(x) * (math.pi / 180),
    "rad2deg": lambda x: _real(x) * (180 / math.pi),
    "divmod": divmod,
    "expit": lambda x: 1 / (1 + OPERATORS["exp"](-_real(x))),
    "fabs": lambda x: abs(_real(x)),
    "float_power": _float_power,
    "fmax": _ignoring_nan("maximum"),
    "fmin": _ignoring_nan("minimum"),
    "heaviside": _heaviside,
    "modf": _modf,
    "rint": lambda x: OPERATORS["round"](_real(x)),
}


def function_for(name: str) -> Callable[..., Any] | None:
    """What computes the ufunc `name`. `expit` is SciPy's."""
    name = _RENAMED.get(name, name)
    return _COMPOSITES.get(name) or OPERATORS.get(name)


_INSTEAD = {
    "apply_along_axis": "work on all slices at once, as in x.max(axis=1) - np.median(x, axis=1)",
    "apply_over_axes": "pass a tuple as axis=, with keepdims=True",
    "block": "use np.hstack and np.vstack",
    "is_busday": "write (days.astype('int64') + 3) % 7 < 5 for Monday to Friday",
    "polyfit": "take np.cov(x, y)[0, 1] / np.var(x, ddof=1) for the slope of a straight line",
    "rollaxis": "use np.moveaxis",
}
"""What to write in place of a function that does not trace."""


def refuse(name: str, detail: str = "", prefix: str = "numpy.") -> NoReturn:
    advice = _INSTEAD.get(name, "use linfuse's operators")
    message = (
        f"{prefix}{name} is not supported on a traced array{detail}; {advice}, "
        "or call it outside the jitted function"
    )
    scope.refuse(TypeError(message))


def updatable(array: Any, name: str) -> Tensor:
    """The array that NumPy's function `name` is to write traced values into."""
    if not isinstance(array, Tensor | StandIn):
        raise TypeError(
            f"numpy.{name} cannot write a traced value into a {type(array).__name__} that a "
            "library has made; write into np.array(a) instead, or use a = a + x, not a += x"
        )
    return as_shared(array, "out")


def written(name: str, result: Any, given: Any, broadcasts: bool = False) -> Any:
    """The result of a call that was `given` an `out`, which may be None."""
    if given is None:
        return result
    if not isinstance(result, Tensor):
        refuse(name, " with out=")
    out = updatable(given, name)
    require_same_kind(name, result.dtype, out)
    if not broadcasts:
        require_rank(out, "out", result.ndim, result.ndim)
        require_broadcasts(out, result.shape, "out")
    require_broadcasts(result, out.shape, "the result")
    out[...] = result
    return given


def dtype_for_out(name: str, x: Tensor, out: Any) -> DType | None:
    """A reduction without `dtype=` computes in the dtype that `x` and `out` have in common."""
    if out is None or is_time(x.dtype) or is_time(wanted := updatable(out, name).dtype):
        return None
    if np.can_cast(x.dtype, wanted):
        return wanted
    return np.result_type(x.dtype, wanted) if is_float(wanted) and not is_float(x.dtype) else None


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], given: dict[str, Any]) -> Any:
    name, options = ufunc.__name__, dict(given)
    out, *more = options.pop("out", (None,))
    if method in _FOLDS:
        return written(name, _folded(ufunc, method, inputs, options, out), out)
    if method == "at" and getattr(np, name, None) is ufunc and (function := function_for(name)):
        x = updatable(inputs[0], f"{name}.at")
        views.update(x, updated_at(ufunc, function, x, *inputs[1:]))
        return None
    if method in ("__call__", "outer") and not more:
        return _elementwise(ufunc, method, inputs, options, out)
    refuse(name if method == "__call__" else f"{name}.{method}")


def _folded(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any], out: Any
) -> Any:
    name, function = ufunc.__name__, function_for(ufunc.__name__)
    if function is None or getattr(np, name, None) is not ufunc:
        refuse(f"{name}.{method}")
    # NumPy repeats among the keywords an input that was given by name.
    options = {key: value for key, value in options.items() if key not in ("array", "indices")}
    if unknown := options.keys() - _FOLDS[method]:
        refuse(f"{name}.{method}", f" with {min(unknown)}=")
    x = as_in_numpy(inputs[0], "array").detached()
    if options.get("dtype") is None:
        options.pop("dtype", None)
        if "logical" not in name and (dtype := dtype_for_out(name, x, out)) is not None:
            options["dtype"] = dtype
    if method == "reduce" and name in _REDUCTIONS:
        plain = OPERATORS[_REDUCTIONS[name]]
        if options.keys() <= plain.parameters.keys() and (name != "logaddexp" or is_float(x.dtype)):
            return plain(x, **{"axis": 0} | options)
    result = getattr(Folds(ufunc, function), method)(x, *inputs[1:], **options).detached()
    result.weak, result._is_scalar = False, not result.ndim
    result._in_c_order = x._in_c_order or result.ndim < 2
    return result


def _elementwise(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any], out: Any
) -> Any:
    name = ufunc.__name__
    # Another library's ufunc may have the name of an operator, and mean something else.
    is_known = getattr(np, name, None) is ufunc or name in ("erf", "erfc", "expit")
    if not is_known:
        refuse(name, prefix="the ufunc ")
    if (function := function_for(name)) is None:
        refuse(name)
    operands = [as_in_numpy(x, f"an operand of {name}") for x in inputs]
    if method == "outer":
        if np.add.outer(np.uint8(0), 0).dtype != np.uint8:  # Before NumPy 2.6, no number is weak.
            operands = [x.astype(x.dtype) for x in operands]
        first, second = operands
        operands = [first[(..., *[None] * second.ndim)] if first.ndim else first, second]
    if (dtype := options.pop("dtype", None)) is not None:
        dtype = as_dtype(dtype, "dtype")
        operands = [_as_loop(ufunc, x, dtype) for x in operands]
    mask, order = options.pop("where", True), layout(options.pop("order", None))
    if mask is not True and out is None:
        refuse(name, " with where= but without out=")
    if unknown := options.keys() - ({"axis"} if name == "vecdot" else set()):
        refuse(name, f" with {min(unknown)}=")
    result = function(*operands, **options)
    if dtype is not None and getattr(result, "dtype", None) != dtype:
        refuse(name, f" with dtype={dtype}")
    if mask is not True:
        old = updatable(out, name)
        require_same_kind(name, result.dtype, old)
        result = OPERATORS["where"](as_mask(mask, old), result.astype(old.dtype), old)
    if order != "K" and out is None:
        is_pair = isinstance(result, tuple)
        return tuple(y.copy(order) for y in result) if is_pair else result.copy(order)
    return written(name, result, out, broadcasts=True)


def layout(order: Any) -> str:
    """The `order` of a ufunc or of `astype`."""
    return "K" if order is None else choice(order, "order", "K", "A", "C", "F")


def _as_loop(ufunc: np.ufunc, x: Tensor, dtype: np.dtype[Any]) -> Tensor:
    if ufunc.types[0].endswith("?") and ufunc.types[-1].endswith("?"):
        refuse(ufunc.__name__, " with dtype=")
    check_range(ufunc.__name__, x, dtype)
    if not np.can_cast(x.dtype, dtype, "same_kind") and not (x.weak and x.dtype.kind != "f"):
        raise TypeError(f"numpy.{ufunc.__name__} cannot compute {x.dtype} in dtype={dtype}")
    return x.astype(dtype)
