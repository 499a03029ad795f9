"""The traced array: an MLIR tensor with NumPy's dtype, a symbolic shape and Python's operators."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
from mlir import ir

from . import callers, scope, sizes, views
from .builder import constant
from .checks import RangeError
from .dtypes import FLOAT64, DType, element_type
from .layouts import Strides
from .sizes import Dim, Size
from .stand_ins import StandIn, lifted, outranks

OPERATORS: dict[str, Any] = {}
"""Every operator by name. Filled by `registry.operator`."""

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
"""Of the Array API standard."""

MAX_ROWS = 256
"""That Python may iterate over. Each becomes code of its own."""


class Sample(NamedTuple):
    """A Python number in the call that is being traced, and a formula for it in later calls."""

    value: Any
    source: str


class NoAttributeError(AttributeError, TypeError):
    """What Python raises for a missing attribute, and what jit does for what it cannot trace."""


def is_python_number(value: Any) -> bool:
    if isinstance(value, Size):
        return value.numpy_dtype is None
    return value.weak if isinstance(value, Tensor) else type(value) in (int, float, bool)


def numpy_name(function: Any) -> str:
    return f"{function.__module__}.{function.__name__}".removeprefix("numpy.")


def _is_pythons(name: str, x: Tensor, other: Any = 0) -> bool:
    """Whether it is no arithmetic: `[0] * n` repeats a list, and `k == "auto"` is False."""
    if name == "multiply":
        return x._is_scalar and x.dtype.kind in "iu" and isinstance(other, list | tuple | str)
    is_equality = x.weak and name in ("equal", "not_equal")
    return is_equality and isinstance(other, list | tuple | str | None)


def _method(name: str, on_numbers: Callable[..., Any], reflected: bool = False) -> Any:
    def method(*operands: Any) -> Any:
        if outranks(operands[-1]) or _is_pythons(name, *operands):
            return NotImplemented
        operands = tuple(map(lifted, operands[::-1] if reflected else operands))
        if any(map(outranks, operands)):
            return on_numbers(*operands)
        if all(map(is_python_number, operands)):
            from . import numbers  # Which builds tensors.

            frame = sys._getframe(1)
            while frame.f_back is not None and frame.f_globals is vars(sizes):
                frame = frame.f_back
            return numbers.apply(name, on_numbers, operands, callers.is_users(frame))
        if any(isinstance(x, list | tuple) for x in operands):
            from .conversion import list_as  # Which builds tensors.

            operands = tuple(list_as(x, None, "an operand") for x in operands)
        return OPERATORS[name](*operands)

    return method


def _methods(name: str, on_numbers: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _method(name, on_numbers), _method(name, on_numbers, reflected=True)


def _numpy_methods(names: str) -> list[Any]:
    """Methods that are NumPy's functions of the same names."""

    def method_for(name: str) -> Any:
        def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
            from .numpy_calls import call  # Which builds tensors.

            return call(name, (self, *args), kwargs)

        return method

    return list(map(method_for, names.split()))


def _in_place(name: str) -> Any:
    def method(self: Tensor, other: Any) -> Any:
        from .in_place import updated  # Which builds tensors.

        if self._is_scalar or self._is_immutable:  # Python goes on to the plain operator.
            return NotImplemented
        return self.become(updated(name, self, OPERATORS[name](self, other)))

    return method


class Tensor:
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
    """Of an array that owns its memory, unless they follow from that."""
    _has_gaps: bool
    """Whether that array is known not to be C-contiguous."""
    _memory: views.Memory
    _link: views.Link | None
    _taken: tuple[Any, Tensor] | None
    """The subscript that gave this view, and the array."""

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
        vars(self).update(_memory=views.Memory(), _link=None, _taken=None)
        vars(self).update(_strides=None, _has_gaps=False, _is_immutable=False)

    if not TYPE_CHECKING:  # It would hide every misspelt name from mypy.

        def __getattr__(self, name: str) -> NoReturn:
            error = NoAttributeError(
                f"a traced array has no attribute {name!r}; use linfuse's operators, or do this "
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
        """What `match` goes by."""
        return self._python_type() if callers.is_users(sys._getframe(1)) else type(self)

    def _python_type(self) -> type:
        """That of what it stands for."""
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
        """Of a Python number, as `float` converts it."""
        if self.literal is None:
            return self if self.dtype == FLOAT64 else self.astype(FLOAT64)
        try:
            return Tensor(None, FLOAT64, (), weak=True, literal=float(self.literal))
        except OverflowError:
            bits = self.literal.bit_length()
            raise RangeError(f"a Python int must fit in a float, got one of {bits} bits") from None

    def check_scope(self) -> None:
        scope.require_current(self._scope)
        views.refresh(self)

    def detached(self) -> Tensor:
        """The same values, which changes in place keep apart from these."""
        self.check_scope()
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._own_memory()
        return twin

    def become(self, new: Tensor) -> Tensor:
        """Changes the values in place."""
        self.check_scope()
        if self._is_scalar:
            raise TypeError("a scalar has no elements to assign; give the name a new value instead")
        if self._is_immutable:
            raise TypeError("the array is immutable in its own library; use x = x.at[key].set(new)")
        views.update(self, new)
        return self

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

    @property
    def at(self) -> Any:
        """`x.at[key].set(v)` and `x.at[key].add(v)` give a changed copy."""
        from .updating import At  # Which builds tensors.

        return At(self)

    @property
    def flat(self) -> Any:
        from .updating import Flat  # Which builds tensors.

        return Flat(self)

    def _apply(self, name: str, *args: Any, **kwargs: Any) -> Tensor:
        result: Tensor = OPERATORS[name](self, *args, **kwargs)
        return result

    def astype(self, dtype: Any, *, copy: bool = True) -> Tensor:
        return self._apply("astype", dtype, copy=copy)

    def view(self, dtype: Any = None) -> Tensor:
        own, other = self.dtype, self.dtype if dtype is None else dtype
        link = views.Link(
            self, lambda x: x._apply("bitcast", other), lambda _, x: x._apply("bitcast", own), list
        )
        return views.view_of(link)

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

    def reshape(self, *shape: Any, **options: Any) -> Tensor:
        reshaped: Tensor = self._reshape(shape[0] if len(shape) == 1 else shape, **options)
        return reshaped

    def transpose(self, *axes: Any) -> Tensor:
        transposed: Tensor = self._transpose(axes[0] if len(axes) == 1 else axes or None)
        return transposed

    def flatten(self, order: str = "C") -> Tensor:
        flat: Tensor = self.ravel(order)
        return flat.detached()

    def sort(self, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        self.become(self._sort(operator.index(axis), *args, **kwargs))

    def conj(self) -> Tensor:
        return self

    def fill(self, value: Any) -> None:
        self[...] = value

    _reshape, _sort, _transpose = _numpy_methods("reshape sort transpose")
    all, any, argmax, argmin, argsort = _numpy_methods("all any argmax argmin argsort")
    clip, cumprod, cumsum, put = _numpy_methods("clip cumprod cumsum put")
    diagonal, dot, max, mean, min, nonzero = _numpy_methods("diagonal dot max mean min nonzero")
    prod, ravel, repeat, round, squeeze = _numpy_methods("prod ravel repeat round squeeze")
    searchsorted, std, sum, swapaxes = _numpy_methods("searchsorted std sum swapaxes")
    take, trace, var = _numpy_methods("take trace var")

    def __getitem__(self, key: Any) -> Any:
        from .indexing import subscript  # Which builds tensors.

        part = subscript(self, key)
        if isinstance(part, Tensor) and part._link is not None:
            part._taken = key, self
        return part

    def __setitem__(self, key: Any, value: Any) -> None:
        # In `x[key] += v`, Python changes the view `x[key]`, and then assigns it.
        if isinstance(value, Tensor) and value._taken and value._memory.updates:
            if value._taken[0] is key and value._taken[1] is self:
                return
        self.become(self if self._is_scalar else self.at[key].set(value))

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

    __add__, __radd__ = _methods("add", operator.add)
    __sub__, __rsub__ = _methods("subtract", operator.sub)
    __mul__, __rmul__ = _methods("multiply", operator.mul)
    __truediv__, __rtruediv__ = _methods("divide", operator.truediv)
    __floordiv__, __rfloordiv__ = _methods("floor_divide", operator.floordiv)
    __mod__, __rmod__ = _methods("remainder", operator.mod)
    __pow__, __rpow__ = _methods("pow", operator.pow)
    __matmul__, __rmatmul__ = _methods("matmul", operator.matmul)
    __and__, __rand__ = _methods("bitwise_and", operator.and_)
    __or__, __ror__ = _methods("bitwise_or", operator.or_)
    __xor__, __rxor__ = _methods("bitwise_xor", operator.xor)
    __lshift__, __rlshift__ = _methods("bitwise_left_shift", operator.lshift)
    __rshift__, __rrshift__ = _methods("bitwise_right_shift", operator.rshift)
    __lt__, __gt__ = _methods("less", operator.lt)
    __le__, __ge__ = _methods("less_equal", operator.le)
    __iadd__ = _in_place("add")
    __isub__ = _in_place("subtract")
    __imul__ = _in_place("multiply")
    __itruediv__ = _in_place("divide")
    __ifloordiv__ = _in_place("floor_divide")
    __imod__ = _in_place("remainder")
    __ipow__ = _in_place("pow")
    __imatmul__ = _in_place("matmul")
    __iand__ = _in_place("bitwise_and")
    __ior__ = _in_place("bitwise_or")
    __ixor__ = _in_place("bitwise_xor")
    __ilshift__ = _in_place("bitwise_left_shift")
    __irshift__ = _in_place("bitwise_right_shift")
    __eq__ = _method("equal", operator.eq)
    __ne__ = _method("not_equal", operator.ne)
    __neg__ = _method("negative", operator.neg)
    __pos__ = _method("positive", operator.pos)
    __abs__ = _method("abs", operator.abs)
    __invert__ = _method("bitwise_invert", operator.invert)

    def __divmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        from .numpy_ufuncs import call_ufunc  # Which builds tensors.

        if any(map(outranks, (*inputs, *kwargs.get("out", ())))):
            return NotImplemented
        return call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        from .numpy_calls import call  # Which builds tensors.

        if any(issubclass(kind, StandIn) and kind._has_own_operators for kind in types):
            return NotImplemented
        return call(numpy_name(function), args, kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(f"api_version must be one of {API_VERSIONS}, got {api_version!r:.60}")
        namespace, known = sys.modules[__name__.partition(".")[0]], sys._getframe(1).f_globals
        return known.namespace(namespace) if isinstance(known, callers.UsersGlobals) else namespace

    # What follows needs the data, which does not exist while a function is traced.

    def _number(self, use: str, advice: str, numpy_can: bool = True) -> Any:
        """Unless `numpy_can`, a real array fails too, which a function may well catch."""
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
            "Use lf.where(condition, a, b) in place of `if`, and &, "
            "| and ~ for `and`, `or` and `not`"
        )
        if self.weak and self.sample is not None and (tracing := scope.current()) is not None:
            value, source = self.sample
            if tracing.guard_numbers(f"{source} {'!=' if value else '=='} 0"):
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
        return round(self._number("round()", "Round the result"), digits)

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
        value, source = self.sample
        condition = f"{source} == {value}" if type(value) is int else f"str({source}) == '{value}'"
        return value if tracing.guard_numbers(condition) else None

    def item(self) -> Any:
        return self._number("item()", "Return the array, and call item() on the result")

    def tolist(self) -> Any:
        return self._number("tolist()", "Return the array, and call tolist() on the result")
