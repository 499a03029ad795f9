"""Lets the tests of one run share machine code, so that each program is compiled only once.

This is linfuse's own disk cache, in a folder that is new for each run. Its key has the IR, the CPU
and the compiler's files, but cannot see what a test changes in memory. So a compilation neither
reads nor writes the folder while anything in the compiler differs from what was imported. The
environment keeps the cache off, and thus a child process, which is not watched, never finds it.
"""

import importlib
import operator
import os
import pkgutil
import sys
from types import FunctionType
from unittest import mock

from linfuse._compiling import building, disk_cache

COMPILER = "_compiling", "dialect", "passes", "runtime.cpu", "runtime.llvm"
"""The packages of linfuse that have a say in the machine code for a module."""

HARMLESS_VARIABLES = {"LINFUSE_CACHE_DIR", "LINFUSE_CPU", "LINFUSE_TARGET"}
"""The key has the CPU and the target. Any other variable of linfuse's turns the sharing off."""


def _modules():
    for name in COMPILER:
        yield (package := importlib.import_module(f"linfuse.{name}"))
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            yield importlib.import_module(found.name)


class Snapshot:
    """What the compiler's modules and classes hold: functions, their code, constants and tables."""

    def __init__(self):
        self._namespaces, self._functions, self._tables = [], set(), []
        for module in _modules():
            self._note(module, module.__name__)
        self._objects = self._read()

    def _note(self, owner, module_name):
        # None stands for something that is made on first use, and a dunder is Python's own.
        held = {
            name: value
            for name, value in vars(owner).items()
            if value is not None and (callable(value) or not name.startswith("__"))
        }
        self._namespaces.append((vars(owner).get, list(held)))
        for name, value in held.items():
            if isinstance(value, FunctionType):
                self._functions.add(value)
            elif isinstance(value, type) and value.__module__ == module_name:
                self._note(value, None)
            elif isinstance(value, dict | list | set) and name.isupper():
                self._tables.append(value)

    def _read(self):
        objects = list(map(operator.attrgetter("__code__"), self._functions))
        for get, names in self._namespaces:
            objects += map(get, names)
        for table in self._tables:
            objects += [*table, *table.values()] if isinstance(table, dict) else table
        return objects

    def is_current(self):
        objects = self._read()
        return len(objects) == len(self._objects) and all(map(operator.is_, objects, self._objects))


class SharedCode:
    """It is made before any test has run, and shares only while `is_wanted` is set."""

    def __init__(self, folder):
        self.folder, self.is_wanted = str(folder), False
        building.entry_for = self._entry_for
        self._snapshot = Snapshot()

    def _is_safe(self):
        variables = {name for name in os.environ if name.startswith("LINFUSE_")}
        return (
            os.environ.get("LINFUSE_CACHE_DIR") == os.devnull  # Or the test has its own cache.
            and variables <= HARMLESS_VARIABLES
            and sys.getprofile() is None  # With one, the test watches the compiler at work.
            and self._snapshot.is_current()
        )

    def _entry_for(self, *arguments, **options):
        if not (self.is_wanted and self._is_safe()):
            return disk_cache.entry_for(*arguments, **options)
        # The compiler's lock is held, so no other thread meets this patch.
        with mock.patch.object(disk_cache, "directory", lambda: self.folder):
            return disk_cache.entry_for(*arguments, **options)
