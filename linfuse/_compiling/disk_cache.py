"""Which entry of the disk cache holds the code for a module, if one may."""

import os
import sys
from collections.abc import Sequence

from linfuse.passes.pipelines import PIPELINES
from linfuse.passes.registry import PASSES, Pass, name_of
from linfuse.runtime import Executable
from linfuse.runtime.cpu.machine_code import MachineCode
from linfuse.runtime.cpu.program import HostProgram
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.llvm import fingerprints
from linfuse.runtime.store import Store, digest, directory

TARGET = "cpu"


def _sources() -> bytes:
    package = os.path.dirname(os.path.dirname(__file__))
    return fingerprints.sources(*(os.path.join(package, name) for name in ("dialect", "passes")))


def _pipeline() -> list[tuple[str, Pass]]:
    return [(stage, step) for stage, steps in PIPELINES[TARGET].items() for step in steps]


# Taken on import: a pass that is edited later is not the one that this process runs.
_SOURCES, _PIPELINE = _sources(), _pipeline()


def _compiler_is_as_imported() -> bool:
    """No key can describe a pass from elsewhere, as it may depend on anything."""
    return (
        _pipeline() == _PIPELINE
        and TARGET not in PASSES
        and all(PASSES.get(name_of(step)) is step for _, step in _PIPELINE)
        and all(step.__module__.startswith("linfuse.") for _, step in _PIPELINE)
        and _sources() == _SOURCES  # An edited module may have been reloaded.
    )


class Entry:
    def __init__(self, store: Store, key: bytes) -> None:
        self._store, self._key = store, key
        self.path = store.path_of(key)

    def load(self, captured: Sequence[Array]) -> Executable | None:
        """None if there is no entry. A bad one is an OSError, a ValueError or a LinkError."""
        if (content := self._store.read(self._key)) is None:
            return None
        code = MachineCode.decode(content)
        return Executable._of(HostProgram(code, code.signature, captured))

    def save(self, executable: Executable) -> None:
        assert isinstance(executable._program, HostProgram)
        self._store.write(self._key, executable._program.machine_code().encode())


def entry_for(bytecode: bytes, target: str) -> Entry | None:
    """The module's `bytecode` has its locations, whose line numbers reach messages of failures."""
    path = directory()
    if path is None or target != TARGET:
        return None
    if not _compiler_is_as_imported():
        return None
    # The toolchain has the host's CPU, and the LLVM that says which features a name stands for.
    cpu, version = os.environ.get("LINFUSE_CPU", ""), sys.modules["linfuse"].__version__
    key = digest(fingerprints.toolchain(), _SOURCES, ascii((version, cpu)).encode(), bytecode)
    return Entry(Store(path), key)
