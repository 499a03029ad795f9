"""Joins modules of the LLVM dialect and a runtime into one, which shows only the symbols it must.

Passes import no runtime, so this reads the runtime's `.mlir` files as data, and has structs and
numbers of its own for their `$names`. Nothing outside the module sees those structs.
"""

import ctypes
import functools
import os
import re
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from mlir import ir

from linfuse.dialect.builder import attribute, create
from linfuse.passes.cpu.bind_runtime import ENTRY
from linfuse.passes.cpu.lower_to_llvm import lower_to_llvm
from linfuse.passes.registry import upstream
from linfuse.passes.rewriting import body_of, operations, symbol_name, walk
from linfuse.passes.support.signature import SIGNATURE
from linfuse.passes.targets.select_cpu import CPU, FEATURES, cpu_of

from .interface import Code, Status, messages_of

IS_X86 = os.uname().machine == "x86_64"

_UNLOAD = "linfuse_unload"

_FILES = (
    *("memory", "threads", "standalone_call", "standalone_memory", "standalone_threads"),
    *(("relax_x86", "standalone_x86") if IS_X86 else ("relax_other",)),
    "standalone_linux" if sys.platform == "linux" else "standalone_other",
)

_STRUCTS = {
    "job": "task:ptr call:ptr data:ptr tasks:i64 parts:i64 claims:ptr has_failed:i64",
    "call": "arguments:ptr results:ptr messages:ptr temporaries:ptr failure:ptr "
    "first:i64 second:i64",
}

TUNING = {
    "MAX_THREADS": 1024,
    "PATIENCE_NS": 75_000,
    "POOLED_BYTES": 128 << 10,
    "SPARE_BYTES": 256 << 20,
}
"""As in runtime/cpu/, which gives the reasons. A test keeps the two equal."""


@functools.cache
def _text_of(files: tuple[str, ...]) -> str:
    numbers = TUNING | {f"Status.{status.name}": status.value for status in Status}
    numbers |= {
        "CLOCK_MONOTONIC": time.CLOCK_MONOTONIC,
        "MADV_HUGEPAGE": 14 if sys.platform == "linux" else -1,
        "SC_NPROCESSORS_ONLN": os.sysconf_names["SC_NPROCESSORS_ONLN"],
    }
    types = ""
    for struct, described in _STRUCTS.items():
        fields = dict(field.split(":") for field in described.split())
        numbers |= {f"{struct}.{field}": position for position, field in enumerate(fields)}
        types += f"!{struct} = !llvm.struct<({', '.join(fields.values())})>\n"
    folder = Path(sys.modules["linfuse"].__path__[0], "runtime", "cpu", "mlir")
    text = "".join(folder.joinpath(f"{name}.mlir").read_text("utf-8") for name in files)
    name = re.compile(r"\$([\w.]+)|\$\{([\w.]+)\}")
    return types + name.sub(lambda found: str(numbers[found[1] or found[2]]), text)


def _symbols(module: ir.Operation) -> dict[str, ir.Operation]:
    return {
        symbol_name(op): op for op in operations(body_of(module)) if "sym_name" in op.attributes
    }


def _is_declaration(op: ir.Operation) -> bool:
    return bool(op.name == "llvm.func" and not len(op.regions[0].blocks))


def _rename(module: ir.Operation, new_name: Callable[[str], str]) -> dict[str, ir.Operation]:
    """Renames all that the module defines, and gives those by their old names."""
    defined = {name: op for name, op in _symbols(module).items() if not _is_declaration(op)}
    for op in walk(module, "llvm.call", "llvm.mlir.addressof"):
        key = "callee" if op.name == "llvm.call" else "global_name"
        if key in op.attributes and (name := op.attributes[key].value) in defined:
            op.attributes[key] = ir.FlatSymbolRefAttr.get(new_name(name))
    for name, op in defined.items():
        op.attributes["sym_name"] = attribute(new_name(name))
    return defined


def set_apart(module: ir.Operation, prefix: str, level: int = 0) -> Code:
    """Gives the symbols of a module from the stage "llvm" a prefix, so that others can join it."""
    _rename(module, lambda name: f"{prefix}.{name}")
    return Code(f"{prefix}.{ENTRY}", messages_of(module.attributes[SIGNATURE]["failures"]), level)


def link(module: ir.Operation, part: ir.Operation) -> None:
    """Moves all of `part` into `module`. A definition takes the place of its declaration."""
    present = _symbols(module)
    for name, op in _symbols(part).items():
        if name in present and _is_declaration(op):
            continue
        if name in present:
            present[name].erase()
        body_of(module).append(op)


def link_front(module: ir.Operation, front: ir.Operation) -> None:
    """Lowers a module with an entry and `linfuse_serve`, and links it and the runtime."""
    cpu_of(module)
    for key in (CPU, FEATURES):
        front.attributes[key] = module.attributes[key]
    lower_to_llvm(front)
    link(module, front)
    runtime = ir.Module.parse(_text_of(_FILES)).operation
    passes = "convert-scf-to-cf", "convert-to-llvm", "reconcile-unrealized-casts", "strip-debuginfo"
    upstream(runtime, *passes)
    link(module, runtime)


def is_taken(symbol: str) -> bool:
    """Whether the C library has this symbol. LLVM may call it for `floor` or a copy, unasked."""
    return symbol != "main" and hasattr(ctypes.CDLL(None), symbol)


def publish(module: ir.Operation, names: Mapping[str, str], is_elf: bool = False) -> None:
    """Gives some functions their public names and hides the rest, so that two modules never
    clash. The module's destructor stops its threads before their code goes."""
    if is_elf:
        link(module, ir.Module.parse(_text_of(("standalone_elf",))).operation)
        names = {**names, "llvm.used": "llvm.used"}

    def final(name: str) -> str:
        return names.get(name, f"linfuse.{name}")

    hidden = ir.Attribute.parse("#llvm.linkage<internal>")
    for name, op in _rename(module, final).items():
        if name not in names:
            op.attributes["linkage"] = hidden
            op.attributes["sym_visibility"] = attribute("private")
    if not is_elf:
        with ir.InsertionPoint(body_of(module)):
            create(
                "llvm.mlir.global_dtors",
                dtors=[ir.FlatSymbolRefAttr.get(final(_UNLOAD))],
                priorities=[ir.IntegerAttr.get(ir.IntegerType.get_signless(32), 65535)],
                data=[ir.Attribute.parse("#llvm.zero")],
            )
    upstream(module, "symbol-dce")
