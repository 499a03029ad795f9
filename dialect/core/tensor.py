"""The traced array: an MLIR tensor with NumPy's dtype and a symbolic shape.

Its arithmetic, its subscripts and NumPy's methods are made of operators, which are in turn made of
tensors. numpy_api/methods.py therefore adds them to the class from above.
"""

from __future__ import annotations

import operator
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
from mlir import ir

from linfuse.dialect.builder import constant
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.checks import RangeError
from linfuse.dialect.ir.dtypes import FLOAT64, DType, element_type
from linfuse.dialect.ir.generic_builder import outside_bodies
from linfuse.dialect.support import callers, guards, scope

from . import sizes
from .declared import Methods
from .layouts import Strides
from .sizes import Dim, Size

OPERATORS: dict[str, Any] = {}
"""Every operator by name. Filled by `registry.operator`."""

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
"""The versions of the Array API standard that a traced array supports."""

MAX_ROWS = 256
"""The most rows that Python may iterate over. Each becomes code of its own."""


class Sample(NamedTuple):
    """A Python number in the call that is being traced, and a formula for it in later calls."""

    value: Any
    formula: guards.Expression


class NoAttributeError(AttributeError, TypeError):
    """What Python raises for a missing attribute, and what jit does for what it cannot trace."""


def is_python_number(value: Any) -> bool:
    if isinstance(value, Size):
        return value.numpy_dtype is None
    return value.weak if isinstance(value, Tensor) else type(value) in (int, float, bool)


_INSTEAD = {
    "choose": "np.choose",
    "compress": "np.compress",
    "strides": "sliding_window_view in place of as_strided",
}
"""What to use for an attribute that only NumPy's arrays have."""


def numpy_name(function: Any) -> str:
    return f"{function.__module__}.{function.__name__}".removeprefix("numpy.")


@dataclass
class Link:
    """What ties a view to its base."""

    base: Tensor
    read: Callable[[Tensor], Tensor]
    write: Callable[[Tensor, Tensor], Tensor] | None
    """From the base and new values of the view, the new base. None if the view is read-only."""
    strides: Callable[[Strides], Strides]
    """The view's, from those of its base."""
    is_shared: Callable[[Strides], bool | None] | None = None
    """For what NumPy copies unless the base's strides allow a view, such as a reshape. It may
    specialize on sizes, so it is asked only once there is an update. None: it cannot be known."""
    is_stale: bool = False


class Memory:
    """What an array and its views have in common."""

    def __init__(self) -> None:
        self.updates = 0
        self.first_update = ""
        """The user's line that made the first update."""
        self.views: weakref.WeakValueDictionary[int, Tensor] | None = None
        """In the order in which they were made, so that each comes after its base."""
        self.maybe_shared: list[Memory] = []
        self.lost_at: str | None = None
        """The line that updated one of `maybe_shared`, after which these values are unknown."""

    def add(self, view: Tensor) -> None:
        if self.views is None:
            self.views = weakref.WeakValueDictionary()
        self.views[id(view)], view._memory = view, self

    def live_views(self) -> list[Tensor]:
        return [] if self.views is None else list(self.views.values())


class Tensor(Methods):
    """An array inside `jit`, or inside an operator's definition.

    A `weak` tensor stands for a Python number, and takes the other operand's dtype. `literal`
    is the value of a scalar that is known at compile time. `resolve` gives the value of a
    number that was computed from sizes alone, and specializes them.
    """

    weak: bool
    literal: Any
    resolve: Callable[[], Any] | None
    sample: Sample | None
    _value: ir.Value | None
    _scope: scope.Scope | None
    _dtype: DType
    _shape: tuple[Dim, ...]
    # What NumPy would have in its place. views.py keeps these.
    _is_scalar: bool
    """Whether it is a scalar, which never changes, and not a 0-d array."""
    _is_immutable: bool
    """Whether it is an array of a library such as JAX, which never changes either."""
    _in_c_order: bool
    """Whether its strides are known to descend."""
    _strides: Strides | None
    """The strides of an array that owns its memory, unless they follow from `_in_c_order`."""
    _has_gaps: bool
    """Whether that array is known not to be C-contiguous."""
    _memory: Memory
    _link: Link | None
    _taken: tuple[Any, Tensor] | None
    """The subscript that gave this view, and the array."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(
        self,
        value: ir.Value | None,
        dtype: DType,
        shape: Sequence[Dim],
        *,
        weak: bool = False,
        literal: Any = None,
        resolve: Callable[[], Any] | None = None,
    ) -> None:
        vars(self).update(
            weak=weak,
            literal=literal,
            resolve=resolve if literal is None else lambda: literal,
            sample=None,
            _value=value,
            _scope=scope.current(),
            _dtype=dtype,
            _shape=tuple(shape),
            _is_scalar=not shape,
            _in_c_order=True,
        )
        self._own_memory()

    def _own_memory(self) -> None:
        vars(self).update(_memory=Memory(), _link=None, _taken=None)
        vars(self).update(_strides=None, _has_gaps=False, _is_immutable=False)

    if not TYPE_CHECKING:  # It would hide every misspelt name from mypy.

        def __getattr__(self, name: str) -> NoReturn:
            instead = _INSTEAD.get(name, "linfuse's operators")
            error = NoAttributeError(
                f"a traced array has no attribute {name!r}; use {instead}, or do this "
                "outside the jitted function"
            )
            if not name.startswith("_") and hasattr(self._python_type(), name):
                scope.refuse(error)
            raise error

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "flat":
            self.flat[:] = value
        elif name in vars(self):
            vars(self)[name] = value
        else:
            remedy = "x = x.reshape(shape)" if name == "shape" else "a variable of its own"
            raise NoAttributeError(
                f"the attribute {name!r} of a traced array cannot be set; use {remedy}"
            )

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The user's `isinstance` and `match` see the type that this stands for."""
        return self._python_type() if callers.is_users(sys._getframe(1)) else type(self)

    def _python_type(self) -> type:
        """The type that the function would see here without jit."""
        if self.weak:
            return {"b": bool, "f": float}.get(self.dtype.kind, int)
        return self.dtype.type if self._is_scalar else np.ndarray

    @property
    def value(self) -> ir.Value:
        if self._value is None:
            type = ir.RankedTensorType.get([], element_type(self.dtype))
            return constant(self.small_literal, type).value
        self.check_scope()
        return self._value

    @property
    def is_huge(self) -> bool:
        """Whether it is a Python int beyond 64 bits, which can only become a float."""
        return isinstance(self.literal, int) and not -(1 << 63) <= self.literal < 1 << 64

    def require_small(self, name: str) -> None:
        if self.is_huge:
            raise RangeError(
                f"{name} must fit in 64 bits, got an int of {self.literal.bit_length()} bits; "
                "pass a float"
            )

    @property
    def small_literal(self) -> Any:
        self.require_small("a Python int")
        return self.literal

    def as_float(self) -> Tensor:
        """A Python number, converted as `float` does."""
        if self.literal is None:
            return self if self.dtype == FLOAT64 else self.astype(FLOAT64)
        try:
            return Tensor(None, FLOAT64, (), weak=True, literal=float(self.literal))
        except OverflowError:
            bits = self.literal.bit_length()
            raise RangeError(f"a Python int must fit in a float, got one of {bits} bits") from None

    def check_scope(self) -> None:
        scope.require_current(self._scope)
        self._refresh()

    def _chain(self) -> list[tuple[Tensor, Link]]:
        """Each view and its link, from this one down to the array that owns the memory."""
        chain, view = [], self
        while view._link is not None:
            chain.append((view, view._link))
            view = view._link.base
        return chain

    def _refresh(self) -> None:
        """Brings a view up to date."""
        if self._memory.lost_at is not None:
            raise TypeError(
                "this array may share memory with one that was changed in place"
                f"{self._memory.lost_at}: NumPy's reshape makes a view or a copy, by strides that "
                "jit does not know. Reshape a copy() of the array, or update the array itself"
            )
        if self._link is None or not self._link.is_stale:
            return
        with outside_bodies():
            for view, link in reversed(self._chain()):
                if link.is_stale:
                    view._assign(link.read(link.base))

    def _assign(self, new: Tensor) -> None:
        self._value = shaped.cast_shape(new.value, shaped.static_part(self.shape))
        self.literal = self.resolve = None
        if self._link is not None:
            self._link.is_stale = False

    def detached(self) -> Tensor:
        """A tensor with the same values and its own memory: updating one leaves the other."""
        self.check_scope()
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._own_memory()
        return twin

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> tuple[Dim, ...]:
        return self._shape

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return sizes.total(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def device(self) -> None:
        """A traced array is wherever the target of its function is."""

    @property
    def T(self) -> Tensor:
        return self._apply("permute_dims", range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:
        return self._apply("matrix_transpose")

    @property
    def real(self) -> Tensor:
        return self._apply("real")

    @property
    def imag(self) -> Tensor:
        return self._apply("imag")

    def _apply(self, name: str, *args: Any, **kwargs: Any) -> Tensor:
        result: Tensor = OPERATORS[name](self, *args, **kwargs)
        return result

    def copy(self, order: str = "C") -> Tensor:
        twin = self.detached()
        twin._in_c_order = self.ndim < 2 or order == "C" or (order != "F" and self._in_c_order)
        return twin

    def __copy__(self) -> Tensor:
        return self.detached()

    def __deepcopy__(self, _: Any) -> Tensor:
        return self.detached()

    def to_device(self, device: None, /, *, stream: None = None) -> Tensor:
        return self._apply("asarray", device=device)

    def flatten(self, order: str = "C") -> Tensor:
        return self.ravel(order).detached()

    def conj(self) -> Tensor:
        return self

    def fill(self, value: Any) -> None:
        self[...] = value

    def __iter__(self) -> Iterator[Tensor]:
        if len(self) > MAX_ROWS:
            raise TypeError(
                f"a traced array can be iterated over if it has at most {MAX_ROWS} rows, got "
                f"{len(self)}: compute with the whole array, as in lf.sum(x, axis=0)"
            )
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no len()")
        return int(self.shape[0])

    def __repr__(self) -> str:
        if callers.is_users(sys._getframe(1)) and (number := self._pinned()) is not None:
            return repr(number)
        return f"Tensor(shape={self.shape}, dtype={self.dtype})"

    def __divmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(f"api_version must be one of {API_VERSIONS}, got {api_version!r:.60}")
        namespace, known = sys.modules[__name__.partition(".")[0]], sys._getframe(1).f_globals
        return known.namespace(namespace) if isinstance(known, callers.UsersGlobals) else namespace

    # What follows needs the data, which does not exist while a function is traced.

    def _number(self, use: str, advice: str, numpy_can: bool = True) -> Any:
        """Its value for Python. If a real array would fail too (not `numpy_can`), the function may
        catch the error."""
        if self.resolve is None:
            what = "a traced Python number" if self.weak else "a traced array"
            other = ", or list the argument that it comes from in static_argnames" * self.weak
            error = TypeError(
                f"{use} needs the value of {what}, which is not known inside jit. {advice}{other}"
            )
            if numpy_can:
                scope.refuse(error)
            raise error
        return self.resolve()

    def __bool__(self) -> bool:
        advice = (
            "Use lf.where(condition, a, b) in place of `if`; &, | and ~ for `and`, `or` and `not`; "
            "and np.maximum and np.minimum for Python's max and min"
        )
        if self.weak and self.sample is not None and (tracing := scope.current()) is not None:
            value, formula = self.sample
            if tracing.guard_numbers(("!=" if value else "==", formula, 0)):
                return bool(value)
        return bool(self._number("A condition", advice))

    def __int__(self) -> int:
        return int(self._number("int()", "Use x.astype('int64')", not self.ndim))

    def __float__(self) -> float:
        advice = "Use x.astype('float64'), and np.sqrt and its kin in place of those of math"
        return float(self._number("float()", advice, not self.ndim))

    def __index__(self) -> int:
        is_int = not self.ndim and self.dtype.kind in "iu"
        advice = "Compute with whole arrays"
        return operator.index(self._number("An index or a range", advice, is_int))

    def __round__(self, digits: int | None = None) -> Any:
        is_numpys = self._is_scalar and not self.weak and self.dtype.kind in "iuf"
        if is_numpys and digits is not None:
            return self._apply("round", digits)
        return round(self._number("round()", "Use np.round"), digits)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        advice = (
            "Call this library function outside jit. Write x.astype(np.float32) for "
            "np.float32(x), and np.asarray(a)[x] to subscript an array a that a library has made"
        )
        return np.array(self._number("A conversion to a NumPy array", advice), dtype)

    def __format__(self, spec: str) -> str:
        if (number := self._pinned()) is not None:
            return format(number, spec)
        return format(self._number("A format", "Format the result"), spec) if spec else repr(self)

    def __str__(self) -> str:
        return format(self)

    def _pinned(self) -> Any:
        """The value of a Python number, whose text may decide what is computed; else None."""
        tracing = scope.current()
        if not self.weak or self.sample is None or tracing is None or tracing is not self._scope:
            return None
        value, formula = self.sample
        sides = [formula, guards.constant(value)]
        if type(value) is not int:  # The text tells -0.0 from 0.0, and a NaN's equals itself.
            sides = [("str", side) for side in sides]
        return value if tracing.guard_numbers(("==", *sides)) else None

    def item(self) -> Any:
        return self._number("item()", "Return the array, and call item() on the result")

    def tolist(self) -> Any:
        return self._number("tolist()", "Return the array, and call tolist() on the result")
