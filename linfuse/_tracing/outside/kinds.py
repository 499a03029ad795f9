"""Sorts objects and functions by how closely a trace must watch them."""

import dataclasses
import enum
import functools
import inspect
import site
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import is_time
from linfuse.runtime.inputs.dtypes import DTYPES
from linfuse.runtime.inputs.times import PYTHON_TIMES

_VALUES = (
    *(type(None), int, float, complex, str, bytes, range, slice, frozenset, enum.Enum),
    *(types.EllipsisType, types.NotImplementedType, types.CodeType),
    *(np.number, np.bool, np.datetime64, np.dtype, *PYTHON_TIMES),
)
_PACKAGES_OF_VALUES = {"datetime", "decimal", "fractions", "ml_dtypes", "pathlib", "re", "uuid"}

STATELESS = {"dask", "jax", "linfuse", "numpy", "pandas", "polars", "scipy", "sklearn", "torch"}
"""With Python's own, the packages whose functions are taken to depend on their arguments alone."""


def is_routine(value: Any) -> bool:
    """Whether it is a function of some kind, as Cython's and those behind a cache are too."""
    kind = type(value)
    if issubclass(kind, types.FunctionType | types.BuiltinFunctionType | np.ufunc):
        return True
    is_in_c = callable(value) and isinstance(kind.__call__, types.WrapperDescriptorType)
    return is_in_c and hasattr(kind, "__get__") and not issubclass(kind, types.MethodType)


def package_of(value: Any) -> str:
    """Of a module, class or function, or else of the object's class."""
    if isinstance(value, types.ModuleType):
        name = vars(value).get("__name__")
    elif isinstance(value, types.FunctionType):
        name = value.__globals__.get("__name__")
    elif isinstance(value, type) or is_routine(value):
        name = getattr(value, "__module__", None) or type(value).__module__
    else:
        name = type(value).__module__
    return str(name).partition(".")[0]


def is_value(value: Any) -> bool:
    """Whether it never changes, and an equal one will do as well."""
    if type(value) in (tuple, frozenset):
        return all(map(is_value, value))
    kind = type(value)
    return issubclass(kind, _VALUES) or package_of(kind) in _PACKAGES_OF_VALUES


def is_array(value: Any) -> bool:
    """Whether compiled code can take it, and it computes as a plain array does."""
    is_plain = type(value) in (np.ndarray, np.memmap)
    return is_plain and (value.dtype.name in DTYPES or is_time(value.dtype))


def read_only_chain(array: Any) -> Iterator[Array]:
    while isinstance(array, np.ndarray):
        yield array
        array = array.base


def is_constant(array: Array) -> bool:
    """Whether it is read-only down to its base."""
    chain = list(read_only_chain(array))
    if any(each.flags.writeable for each in chain):
        return False
    owner: Any = chain[-1].base
    if isinstance(owner, memoryview):  # A read-only one may be of a bytearray.
        owner = owner.obj
    if owner is None or isinstance(owner, np.ndarray):
        return owner is None or is_constant(owner)
    with suppress(TypeError), memoryview(owner) as buffer:
        return buffer.readonly
    return False


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    return (*folders, *site.getsitepackages(), site.getusersitepackages())


def is_installed(package: str) -> bool:
    """Whether it is a library, and not a script, a notebook or a package under development."""
    if package in STATELESS:
        return True
    if package.endswith("main__") or (module := sys.modules.get(package)) is None:
        return False
    known: Mapping[str, Any] = vars(module)
    path = known.get("__file__") or next(iter(known.get("__path__") or ()), None)
    if path:
        return bool(path.startswith(_library_folders()))
    # Cython's runtime, for one, has a private module without a file.
    return package in sys.stdlib_module_names or package.startswith("_")


def is_stateless(package: str) -> bool:
    return package in STATELESS or (package in sys.stdlib_module_names and is_installed(package))


def is_value_class(kind: type) -> bool:
    return issubclass(kind, _VALUES)


class Authors:
    """Tells the user's functions, classes and modules, which a trace follows, from a library's.

    An installed package is the user's too if the jitted function is a part of it.
    """

    def __init__(self) -> None:
        self._packages: dict[str, bool] = {}

    def add(self, function: Any) -> None:
        while isinstance(function, functools.partial | types.MethodType):
            function = getattr(function, "func", None) or getattr(function, "__func__")  # noqa: B009
        package = package_of(inspect.unwrap(function))
        self._packages[package] = not is_stateless(package)

    def __call__(self, value: Any) -> bool:
        if (package := package_of(value)) not in self._packages:
            # The methods that `namedtuple` writes are in a module of their own.
            self._packages[package] = not (
                is_installed(package) or package.startswith("namedtuple_")
            )
        return self._packages[package]

    def wraps(self, function: Any) -> bool:
        """Whether it is a decorator around a function of the user's."""
        return hasattr(function, "__wrapped__") and self(inspect.unwrap(function))

    def has_methods(self, kind: type) -> bool:
        members = (member for base in kind.__mro__ if self(base) for member in vars(base).values())
        functions = (getattr(x, "fget", None) or getattr(x, "__func__", x) for x in members)
        return any(type(x) is types.FunctionType and self(x) for x in functions)


def subjects_in(static: Any) -> list[Any]:
    """The parts of a static argument that may be equal to others whose attributes differ."""
    kind: Any = type(static)
    if kind.__eq__ is object.__eq__ or is_value(static) or kind in (types.MethodType, np.ndarray):
        return []
    if issubclass(kind, tuple | list):
        return [subject for item in static for subject in subjects_in(item)]
    if getattr(getattr(kind, "__dataclass_params__", None), "frozen", False):
        fields = dataclasses.fields(kind)
        if all(field.compare for field in fields):
            return subjects_in([getattr(static, field.name) for field in fields])
    return [static]
