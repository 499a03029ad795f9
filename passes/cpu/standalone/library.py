"""Joins the variants of a program, each lowered for some CPUs, into one module for C to call."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mlir import ir
from numpy.typing import NDArray

from linfuse.dialect.builder import attribute
from linfuse.passes.support import llvm
from linfuse.passes.targets.select_cpu import CACHE_LINE, CPU

from .entries import HELPERS, PUBLIC, define_for_c
from .interface import Case, Interface, Variant, interface_of
from .linking import IS_X86, link, link_front, publish, set_apart
from .serving import define_serve

X86_LEVELS = {"x86-64-v2": 2, "x86-64-v3": 3, "x86-64-v4": 4}

MAX_CONSTANT_BYTES = 2000 << 20
"""Code reaches its data by offsets of 32 bits."""


def symbols_of(name: str) -> Mapping[str, str]:
    """The public names. Each has a suffix, so none is `main` or a keyword."""
    return {PUBLIC: f"{name}_run"} | {f"{PUBLIC}_{each}": f"{name}_{each}" for each in HELPERS}


class Library:
    """All its modules are of the current context."""

    def __init__(self) -> None:
        self.module = ir.Module.create()
        self._variants: list[Variant] = []
        self._constants: dict[int, str] = {}
        self._constant_bytes = 0
        self._baseline = "x86-64"

    def add(self, lowered: Sequence[ir.Operation], constants: Sequence[NDArray[Any]]) -> int:
        """Takes in a variant, and gives its number. `lowered` has it for each CPU, the best last,
        from the stage "llvm". `constants` are its last arguments, which the caller keeps alive."""
        number, arguments, codes = len(self._variants), interface_of(lowered[0]).arguments, []
        for part in lowered:
            cpu = part.attributes[CPU].value
            codes.append(set_apart(part, f"variant{number}.{cpu}", X86_LEVELS.get(cpu, 0)))
            link(self.module.operation, part)
            self._baseline = self._baseline if IS_X86 else cpu
        self._variants.append(Variant(arguments, codes, list(map(self._symbol_for, constants))))
        return number

    def _symbol_for(self, array: NDArray[Any]) -> str:
        if id(array) not in self._constants:
            self._constant_bytes += array.nbytes
            if self._constant_bytes > MAX_CONSTANT_BYTES:
                raise ValueError(
                    f"an object file can hold {MAX_CONSTANT_BYTES >> 20} MB of constants, but "
                    "this program has more; pass the largest as arguments"
                )
            symbol = self._constants[id(array)] = f"constant{len(self._constants)}"
            with ir.InsertionPoint(self.module.body):
                llvm.define_bytes(symbol, np.asarray(array).tobytes() or b"\0", CACHE_LINE)
        return self._constants[id(array)]

    def finish(self, interface: Interface, cases: Sequence[Case]) -> None:
        """Adds the entry and the runtime. Those run on any CPU, so they can say that it is old."""
        self.module.operation.attributes[CPU] = attribute(self._baseline)
        front = ir.Module.create()
        with ir.InsertionPoint(front.body):
            define_serve(interface, self._variants, cases)
            define_for_c(interface)
        link_front(self.module.operation, front.operation)
        publish(self.module.operation, symbols_of(interface.name), sys.platform == "linux")
