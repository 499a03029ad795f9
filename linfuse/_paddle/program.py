"""Reads a program in PIR, Paddle's intermediate representation, from its JSON.

The keys are short. An operation has its name in "#", its operands in "I", its results in "O" and
its attributes in "A". A value has its number in "%", where 0 is an absent operand, and its type in
"TT". A type or an attribute has its kind in "#" and its content in "D". Names start with the number
of their dialect: 0 is the built-in one, 1 that of the operators and 2 that of control flow.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from linfuse._support.files import opened, wrong_kind
from linfuse.dialect.ir import checks
from linfuse.dialect.ir.shaped import MAX_RANK

NEWEST_VERSION = 4
"""Of the format. Paddle 3.0 writes 1, and 3.3 writes 4."""

MAX_BYTES = 1 << 27
"""Some 300,000 operations, which is far more than can be compiled."""

DTYPES = {
    "0.t_bool": "bool",
    "0.t_i8": "int8",
    "0.t_i16": "int16",
    "0.t_i32": "int32",
    "0.t_i64": "int64",
    "0.t_ui8": "uint8",
    "0.t_f16": "float16",
    "0.t_bf16": "bfloat16",
    "0.t_f32": "float32",
    "0.t_f64": "float64",
}
_OTHER_DTYPES = {"0.t_c64": "complex64", "0.t_c128": "complex128"}
_NOT_FINITE = {"INF": "inf", "-INF": "-inf", "NaN": "nan"}
_RENAMED = {"0.combine": "builtin.combine", "0.split": "builtin.split"}
_JSON_NAMES = {dict: "an object", list: "an array", str: "a string", int: "an integer"}

_T = TypeVar("_T")


@dataclass(frozen=True)
class Type:
    dtype: str
    """NumPy's name, or what the file calls a type that is not supported."""
    shape: tuple[int, ...]
    """With -1 for a size that is not fixed."""

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join('?' if n < 0 else str(n) for n in self.shape)}]"


@dataclass(frozen=True)
class Variable:
    """An input or a parameter."""

    name: str
    value: int
    type: Type


@dataclass(frozen=True)
class Operation:
    name: str
    position: int
    operands: tuple[int, ...]
    results: dict[int, Type | tuple[Type, ...]]
    attributes: dict[str, Any]
    nested: tuple[str, ...]
    """The names of the operations in its branches or its loop."""

    def __str__(self) -> str:
        return f"operation {self.position} ({self.name})"


@dataclass(frozen=True)
class Program:
    path: Path
    inputs: list[Variable] = field(default_factory=list)
    parameters: list[Variable] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)


def read_program(path: Path) -> Program:
    with opened(path) as (file, start):
        document = _document(file, start)
        try:
            [region] = _get(_get(document, "program", dict), "regions", list)
            [block] = _get(region, "blocks", list)
            entries = _get(block, "ops", list)
        except ValueError:
            raise ValueError("it is malformed: it has no one block of operations") from None
        if len(entries) > checks.MAX_OPERATIONS:
            raise ValueError(
                f"it has {len(entries):,} operations, and a program can have at most "
                f"{checks.MAX_OPERATIONS:,}"
            )
        return _program(path, entries)


def _document(file: BinaryIO, start: bytes) -> Any:
    if (length := os.fstat(file.fileno()).st_size) > MAX_BYTES:
        raise ValueError(f"it has {length} bytes, and a program can have at most {MAX_BYTES}")
    foreign = wrong_kind("a program in JSON, as paddle.jit.save of Paddle 3 writes", start)
    try:
        document = json.loads(file.read())
    except RecursionError:
        raise ValueError("it is nested too deeply to be a program") from None
    except json.JSONDecodeError as error:
        is_object = error.doc.lstrip().startswith("{")
        raise (ValueError(_json_fault(error)) if is_object else foreign) from None
    except ValueError as error:  # It is not text, or has a number that is too long.
        raise ValueError(f"{foreign}: {error}") from None
    header = document.get("base_code") if isinstance(document, dict) else None
    if not isinstance(header, dict) or header.get("magic") != "pir":
        raise ValueError('it is JSON, but not a program of Paddle, whose "base_code" says "pir"')
    version = header.get("version")
    if type(version) is not int or not 1 <= version <= NEWEST_VERSION:
        raise ValueError(
            f"it has version {version!a:.20} of the format; versions 1 to {NEWEST_VERSION}, "
            "of Paddle 3.0 to 3.3, can be read"
        )
    return document


def _json_fault(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos :].strip()
    if error.msg == "Extra data":
        return f"it has more data after its JSON ends, at character {error.pos}"
    # What is left of a file that was cut short is part of one word, number or string.
    if error.msg.startswith("Unterminated string") or not set(rest) & set(",:{}[]"):
        return f"it is truncated: its JSON breaks off after {len(error.doc)} characters"
    return f"it is not valid JSON: {error}"


def _get(entry: Any, key: str, kind: type[_T]) -> _T:
    found = entry.get(key) if isinstance(entry, dict) else None
    if type(found) is not kind:
        raise ValueError(f'"{key}" is missing, or is not {_JSON_NAMES[kind]}')
    return found


def _printable(text: str) -> str:
    return text if text.isprintable() and len(text) <= 80 else f"{text!a:.80}"


def _name(entry: Any) -> str:
    name = _get(entry, "#", str)
    return _printable(_RENAMED.get(name) or name.removeprefix("1."))


def _tensor_type(entry: Any) -> Type:
    if (kind := _get(entry, "#", str)) != "0.t_dtensor":
        return Type(_printable(kind), ())
    match _get(entry, "D", list):
        case [{"#": str(element)}, list(shape), *_] if all(type(size) is int for size in shape):
            if len(shape) > MAX_RANK:
                raise ValueError(f"a tensor can have {MAX_RANK} axes, got {len(shape)}")
            dtype = DTYPES.get(element) or _OTHER_DTYPES.get(element) or _printable(element)
            # Paddle multiplies sizes of -1 like any others, and writes down the product.
            return Type(dtype, tuple(max(size, -1) for size in shape))
    raise ValueError("the type of a tensor must hold a dtype and sizes")


def _type(entry: Any) -> Type | tuple[Type, ...]:
    if _get(entry, "#", str) == "0.t_vec":
        return tuple(map(_tensor_type, _get(entry, "D", list)))
    return _tensor_type(entry)


def _item(entry: Any) -> Any:
    """None if it cannot be read, which matters only if an operator needs it."""
    match entry:
        case {"#": "1.a_scalar", "D": [_, number]}:
            return number
        case {"VD": str(word)} if word in _NOT_FINITE:
            return float(_NOT_FINITE[word])
        case {"D": content}:
            return content
    return None


def _attributes(entries: list[Any]) -> dict[str, Any]:
    found = {_get(entry, "N", str): _get(entry, "AT", dict) for entry in entries}
    return {
        name: list(map(_item, _get(entry, "D", list)))
        if entry.get("#") == "0.a_array"
        else _item(entry)
        for name, entry in found.items()
    }


def _nested(entry: Any) -> Iterator[str]:
    waiting = [entry]
    while waiting:
        outer = waiting.pop()
        for region in _get(outer, "regions", list) if "regions" in outer else ():
            for block in _get(region, "blocks", list):
                for inner in _get(block, "ops", list):
                    if not (name := _name(inner)).startswith("2."):
                        yield name
                    waiting.append(inner)


def _operation(entry: Any, position: int) -> Operation:
    if (name := _name(entry)) == "p":  # A parameter, whose attributes have no names.
        attributes = {"name": (_get(entry, "A", list) or [None])[-1]}
        operands, results = [], [_get(entry, "O", dict)]
    else:
        attributes = _attributes(_get(entry, "A", list))
        operands, results = _get(entry, "I", list), _get(entry, "O", list)
    return Operation(
        name,
        position,
        tuple(_get(operand, "%", int) for operand in operands),
        {_get(result, "%", int): _type(_get(result, "TT", dict)) for result in results},
        attributes,
        tuple(_nested(entry)),
    )


def _variable(operation: Operation) -> Variable:
    match list(operation.results.items()):
        case [(value, Type() as declared)]:
            return Variable(_get(operation.attributes, "name", str), value, declared)
    raise ValueError("it must give one tensor")


def _program(path: Path, entries: list[Any]) -> Program:
    program, outputs = Program(path), []
    types: dict[int, Type | tuple[Type, ...] | None] = {0: None}
    for position, entry in enumerate(entries):
        try:
            operation = _operation(entry, position)
            for value in operation.operands:
                if value not in types:
                    raise ValueError(f"it uses the value {value}, which nothing before it defines")
            for value in operation.results:
                if value in types:
                    raise ValueError(f"it defines the value {value} again")
            types |= operation.results
            if operation.name in ("p", "data"):
                variables = program.parameters if operation.name == "p" else program.inputs
                variables.append(_variable(operation))
            elif operation.name == "fetch":
                if [type(types[value]) for value in operation.operands] != [Type]:
                    raise ValueError("an output must be one tensor")
                outputs.append((_get(operation.attributes, "col", int), *operation.operands))
                types |= dict.fromkeys(operation.results)
            else:
                program.operations.append(operation)
        except ValueError as error:
            raise ValueError(f"operation {position} is malformed: {error}") from None
    if not outputs:
        raise ValueError("the program has no outputs")
    if len({variable.name for variable in program.inputs}) < len(program.inputs):
        raise ValueError("two of the program's inputs have the same name")
    program.outputs.extend(value for _, value in sorted(outputs))
    return program
