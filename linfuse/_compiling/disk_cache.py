"""Which entry of the disk cache holds the code for a module, if one may."""

import os
import sys
from collections.abc import Sequence

from linfuse.passes.composing import Pipeline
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


_SOURCES = _sources()
"""Taken on import: a pass that is edited later is not the one that this process runs."""


def _may_be_kept(pipeline: Pipeline) -> bool:
    """No key can describe a pass from elsewhere, as it may depend on anything."""
    return (
        pipeline.name == TARGET
        and pipeline._is_own()
        and "check-input" in pipeline.stages["fused"]  # It checks what the code may call.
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


def entry_for(bytecode: bytes, pipeline: Pipeline) -> Entry | None:
    """The module's `bytecode` has its locations, whose line numbers reach messages of failures."""
    path = directory()
    if path is None or not _may_be_kept(pipeline):
        return None
    # The toolchain has the host's CPU, and the LLVM that says which features a name stands for.
    cpu, version = os.environ.get("LINFUSE_CPU", ""), sys.modules["linfuse"].__version__
    settings = ascii((version, cpu, str(pipeline))).encode()
    key = digest(fingerprints.toolchain(), _SOURCES, settings, bytecode)
    return Entry(Store(path), key)
