"""What a standalone module takes and gives, and the code that it has for that."""

import enum
import re
from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir

from linfuse.dialect.ir.checks import filled, verbatim
from linfuse.dialect.ir.dtypes import DType, named
from linfuse.dialect.support.guards import Guard
from linfuse.passes.cpu.bind_runtime import ENTRY
from linfuse.passes.errors import InvalidIR, UnknownCpu
from linfuse.passes.input.note_declaration import declaration_of
from linfuse.passes.rewriting import body_of, operations, symbol_name
from linfuse.passes.support.signature import SIGNATURE, Failures

ANY = -1
"""A size or a stride that is not static."""


class Status(enum.IntEnum):
    """Why a call has failed. Users' C code holds these numbers."""

    VALUE = 1
    INDEX = 2
    MEMORY = 3
    CPU = 4


_STATUS_OF = {
    IndexError.__name__: Status.INDEX,
    MemoryError.__name__: Status.MEMORY,
    UnknownCpu.__name__: Status.CPU,
}


@dataclass(frozen=True)
class Spec:
    """An argument or a result."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    """In elements; None for C order."""
    is_written: bool = False
    is_scalar: bool = False


@dataclass(frozen=True)
class Interface:
    name: str
    arguments: Sequence[Spec]
    results: Sequence[Spec]


@dataclass(frozen=True)
class Code:
    """A function with the calling convention of `bind-runtime`."""

    symbol: str
    messages: bytes
    level: int = 0
    """The level of x86-64 that it needs, or 0 if the CPU is not asked."""


@dataclass(frozen=True)
class Variant:
    """A program that serves some calls."""

    arguments: Sequence[Spec]
    """The caller's, and then the `constants`."""
    codes: Sequence[Code]
    """The best last."""
    constants: Sequence[str] = ()
    """The symbols of their data."""


@dataclass(frozen=True)
class Case:
    """The calls that a variant serves."""

    variant: int
    guards: Sequence[Guard] = ()
    """Comparisons of sizes, and of bools among the arguments with 0 or 1."""


def interface_of(module: ir.Operation) -> Interface:
    """Of a module that has been through the stage "llvm"."""
    lowered = (symbol_name(op) for op in operations(body_of(module)) if op.name == "llvm.func")
    if SIGNATURE not in module.attributes or ENTRY not in lowered:
        rule = "the module must be as the stage llvm of the pipeline cpu leaves it"
        raise InvalidIR(rule, module.location)
    signature, declared = module.attributes[SIGNATURE], declaration_of(module)

    def specs(key: str) -> list[Spec]:
        return [
            Spec(
                f"{key[:-1]} {number}",
                named(each["dtype"].value),
                tuple(size.value for size in each["shape"]),
                tuple(stride.value for stride in each["strides"]) if "strides" in each else None,
                "written" in each,
                number in declared[f"scalar_{key}"] and not len(each["shape"]),
            )
            for number, each in enumerate(signature[key])
        ]

    return Interface(declared["name"], specs("arguments"), specs("results"))


def messages_of(failures: Failures) -> bytes:
    """As runtime/cpu/mlir/standalone_call.mlir reads them."""

    def encoded(failure: ir.DictAttr) -> str:
        text = failure["message"].value
        if "site" in failure and isinstance(failure["site"], ir.StringAttr):
            text += f" (at {verbatim(failure['site'].value)})"
        text = re.sub("[\0\1\2]", lambda found: ascii(found[0])[1:-1], text)
        status = _STATUS_OF.get(failure["error"].value, Status.VALUE)
        return chr(status) + filled(text, "\1", "\2") + "\0"

    return "".join(map(encoded, failures)).encode() or b"\0"
