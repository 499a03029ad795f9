"""Copies of the user's functions, whose globals, cells and defaults are read through a watcher."""

from __future__ import annotations

import builtins
import dis
import sys
import types
from contextlib import suppress
from typing import Any, NoReturn

from linfuse.dialect.support.callers import UsersGlobals, place

from .base import BaseWatcher
from .fingerprints import codes_in, real_globals
from .introspection import replacements
from .lengths import len_for
from .state import MISSING, Place, Way

_READ_FROM_C = ("__name__", "__file__", "__package__", "__spec__", "__loader__", "__path__")


class _Globals(UsersGlobals):
    """Holds no variable, so that each read comes to `__missing__`, and a rebinding stands out.

    It serves as the builtins too, which is where the body of a class looks next.
    """

    def __init__(self, watcher: BaseWatcher, real: dict[str, Any]) -> None:
        super().__init__({name: real[name] for name in _READ_FROM_C if name in real})
        self.watcher, self.real, self._replaced = watcher, real, replacements(watcher)
        self.update(__builtins__=self, __import__=self._replaced["__import__"])

    def __missing__(self, name: str) -> Any:
        value = self.watcher.read(Place(Way.ENTRY, self.real, name, name))
        if value is not MISSING or name in self.real:
            return value
        if name in self._replaced and self.watcher.is_open:
            return self._replaced[name]
        if name == "len" and self.watcher.is_open:
            return len_for(sys._getframe(1))
        value = vars(builtins)[name]
        return self.watcher.wrap(value, name) if name in ("object", "open") else value

    def namespace(self, module: types.ModuleType) -> Any:
        self.watcher.uses_array_api = True
        return self.watcher.wrap(module, module.__name__)

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        return self.watcher.note(Place(Way.ENTRY, self.real, name, name)) is not MISSING

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default


class Twins:
    def __init__(self, watcher: BaseWatcher) -> None:
        self._watcher = watcher
        self._twins: dict[types.FunctionType, types.FunctionType] = {}
        self._globals: dict[int, _Globals] = {}
        self._cells: dict[int, tuple[types.CellType, Any, str]] = {}
        """For each cell of the user's: its copy, what that was given, and the variable's name."""

    def is_local(self, function: Any) -> bool:
        """Whether a twin has made it, so that it is watched as it is."""
        is_function = type(function) is types.FunctionType
        return is_function and getattr(function.__globals__, "watcher", None) is self._watcher

    def of(self, function: types.FunctionType) -> types.FunctionType:
        if function not in self._twins:
            self._twins[function] = self._twin(function)
        return self._twins[function]

    def codes(self) -> list[types.CodeType]:
        return [code for twin in self._twins.values() for code in codes_in(twin.__code__)]

    def _twin(self, function: types.FunctionType) -> types.FunctionType:
        def field(name: str, what: str) -> Any:
            return self._watcher.read(Place(Way.FIELD, function, name, f"{what} of {title}"))

        title, real = function.__name__, real_globals(function)
        if id(real) not in self._globals:
            self._globals[id(real)] = _Globals(self._watcher, real)
        code = field("__code__", "the code")
        self._watcher.identities.scan(code)
        cells = tuple(map(self._cell, code.co_freevars, function.__closure__ or ()))
        defaults = function.__defaults__ and field("__defaults__", "the defaults")
        twin = types.FunctionType(code, self._globals[id(real)], title, defaults, cells)
        twin.__qualname__ = function.__qualname__
        if function.__kwdefaults__:
            twin.__kwdefaults__ = dict(field("__kwdefaults__", "the defaults"))
        return twin

    def _cell(self, name: str, cell: types.CellType) -> types.CellType:
        if id(cell) not in self._cells:
            value = self._watcher.read(Place(Way.FIELD, cell, "cell_contents", name))
            copy = types.CellType() if value is MISSING else types.CellType(value)
            self._cells[id(cell)] = copy, value, name
        return self._cells[id(cell)][0]

    def check_rebindings(self) -> None:
        """`total += x` on an array binds the name again, but to the same array."""
        for known in self._globals.values():
            for name, value in list(known.items()):
                if not name.endswith("__") and value is not _before(known, name):
                    self._refuse("global", name, "STORE_GLOBAL")
        for copy, value, name in self._cells.values():
            if Place(Way.FIELD, copy, "cell_contents", name).get() is not value:
                self._refuse("nonlocal variable", name, "STORE_DEREF")

    def _refuse(self, kind: str, name: str, opname: str) -> NoReturn:
        lines = (
            f" (at {place(code.co_filename, step.positions and step.positions.lineno)})"
            for code in self.codes()
            if opname == "STORE_GLOBAL" or name in code.co_freevars
            for step in dis.get_instructions(code)
            if (step.opname, step.argval) == (opname, name)
        )
        raise TypeError(rebinding(f"the {kind} {name}") + next(lines, ""))


def _before(known: _Globals, name: str) -> Any:
    with suppress(KeyError):
        return known.__missing__(name)
    return MISSING


def rebinding(what: str) -> str:
    return (
        f"the function assigns to {what}, which would happen only when it is traced; "
        "return the value, or update an array in place, as in total[...] = new"
    )
