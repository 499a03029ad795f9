"""Parses and verifies IR without trusting it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from mlir import ir

from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.errors import NO_FILE, InvalidIR, diagnosed, with_position
from linfuse.passes.rewriting import walk
from linfuse.passes.support.bytecode import Container, is_bytecode, producer_of, written

from .known_aborts import check_known_aborts
from .module_limits import check_nesting
from .payloads import with_packed_bools, without_payloads
from .positions import without_locations
from .text_limits import check_length, check_strings, check_text_limits, without_strings
from .trial import try_bytecode, try_in_child_process
from .unknown_dialects import (
    RECIPES,
    is_known,
    refusal,
    refuse_in_text,
    refuse_operations,
    remove_unknown,
    reworded,
)

_ONNX = re.compile(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]")
"""A ModelProto starts with its field `ir_version`, and then the tag of another."""


def parse(
    source: str | bytes, with_trial: bool = False, name: str | None = None, with_lines: bool = False
) -> ir.Module:
    """Parses and verifies text or bytecode in the current context. A mistake is an InvalidIR.

    With `with_trial`, text that the screen cannot vouch for is first parsed in a child process.
    Bytecode always is. `name` is the file's, for errors and for the locations of the operations.
    With `with_lines`, errors name a line of the text also where an operation has a `loc(...)`.
    """
    name = name and name.encode(errors="replace").decode()
    try:
        if isinstance(source, bytes) and not is_bytecode(source):
            if _ONNX.match(source):
                raise InvalidIR(f"this looks like an ONNX file; lower it to linalg, {RECIPES}")
            source = source.decode(json.detect_encoding(source), errors="replace")
        if isinstance(source, bytes):
            return _parse_bytecode(source)
        return _parse_text(source, with_trial, name, with_lines)
    except InvalidIR as error:
        error.place(error.file or name, error.line)
        raise


def _parse_text(text: str, with_trial: bool, name: str | None, with_lines: bool) -> ir.Module:
    if not text.isascii():
        text = text.encode(errors="replace").decode()  # The bindings refuse a lone surrogate.
        text = text.removeprefix("\N{BYTE ORDER MARK}")  # `Path.read_text` keeps a file's.
    text = with_packed_bools(text)
    short = without_payloads(text)
    check_length(short)
    check_strings(short)
    code = without_strings(short)
    check_text_limits(code)
    try:
        check_known_aborts(code)
    except InvalidIR:
        refuse_in_text(short)  # Another dialect's `dim = -1` is no mistake.
        raise
    if with_trial:
        try_in_child_process(short, code)
    bare = without_locations(short) if with_lines and re.search(r"\bloc\s*\(", code) else None
    try:
        module = _parse_any_dialect(text)
    except InvalidIR as error:
        raise reworded(_in_text(error, bare) if bare else error) from None
    if name:
        _name_file(module.operation, name)
    if bare:
        _note_positions(module.operation, bare, name)
    return _without_unknown(module)


def _in_text(error: InvalidIR, bare: str) -> InvalidIR:
    """The verifier's error at its line. `bare` is the text without its locations."""
    try:
        _parse_any_dialect(bare)
    except InvalidIR as again:
        if again.message == error.message:
            source = f" (from {error.file}:{error.line})" if error.file else ""
            return InvalidIR(error.message + source, again.line)
    return error


def _note_positions(module: ir.Operation, bare: str, name: str | None) -> None:
    with suppress(InvalidIR):  # An attribute may hold locations too, and not parse without them.
        twin = _parse_any_dialect(bare)
        if name:
            _name_file(twin.operation, name)
        for op, same in zip(walk(module), walk(twin.operation), strict=True):
            if op.location != same.location:
                op.location = with_position(op.location, same.location)


def _parse_bytecode(bytecode: bytes) -> ir.Module:
    files: list[str] = []
    try:
        container = Container(bytecode)
        files = container.strings()
        bytecode = container.readable()
        try_bytecode(bytecode)
        module = _parse_any_dialect(bytecode)
    except InvalidIR as error:
        # The verifier's errors have a line, unless the producer wrote no locations.
        is_placed = error.line and (error.file or NO_FILE) in files
        raise error if is_placed else _unreadable(bytecode, error) from None
    check_built(module.operation)
    return _without_unknown(module)


def _unreadable(bytecode: bytes, error: InvalidIR) -> InvalidIR:
    unknown = []
    with suppress(InvalidIR):
        names = Container(bytecode).operation_names()
        unknown = [name for name in names if not is_known(name, ir.Context.current)]
    if unknown:  # A dialect may have its own encoding, which only it can read.
        return refusal(unknown[0])
    theirs = producer_of(bytecode)
    ours = producer_of(written(ir.Module.create(ir.Location.unknown()).operation))
    if ours.startswith(theirs):
        return InvalidIR(f"the bytecode is damaged or invalid: {error.message}")
    return InvalidIR(
        f"the bytecode is from {theirs!r}, and linfuse's {ours} cannot read it: {error.message}; "
        "unless it is damaged, have its producer write text instead"
    )


def _parse_any_dialect(source: str | bytes) -> ir.Module:
    context = ir.Context.current
    allowed, context.allow_unregistered_dialects = context.allow_unregistered_dialects, True
    try:
        with diagnosed(context):
            return ir.Module.parse(source)
    finally:
        context.allow_unregistered_dialects = allowed


def _without_unknown(module: ir.Module) -> ir.Module:
    if not module.context.allow_unregistered_dialects and remove_unknown(module.operation):
        verify(module.operation)
    return module


def _name_file(module: ir.Operation, name: str) -> None:
    """The bindings cannot be told the name of what they parse."""

    def named(location: ir.Location) -> ir.Location:
        if location.is_a_file() and location.filename == NO_FILE:
            return ir.Location.file(name, location.start_line, location.start_col)
        return location

    for op in walk(module):
        op.location = named(op.location)
        for argument in (a for region in op.regions for block in region for a in block.arguments):
            argument.set_location(named(argument.location))


def copy_of(module: ir.Operation) -> ir.Module:
    """A module that a user has built, screened and copied into the current context."""
    check_built(module)
    verify(module)
    return _without_unknown(_parse_any_dialect(snapshot(module)))


def check_built(module: ir.Operation) -> None:
    """Screens a module that a user has built and not verified, as `parse` screens text."""
    check_nesting(module)
    short = {"large_elements_limit": 16, "large_resource_limit": 0}
    with module.context:
        printed = module.get_asm(True, print_generic_op_form=True, enable_debug_info=True, **short)
        text = printed.decode(errors="replace")
        with _without_line():
            check_strings(text)
        try:
            with _without_line():
                check_known_aborts(without_strings(text))
        except InvalidIR:
            refuse_operations(module)
            raise


@contextmanager
def _without_line() -> Iterator[None]:
    """For a line of a text that the user has never seen."""
    try:
        yield
    except InvalidIR as error:
        raise InvalidIR(error.message) from None


def verify(module: ir.Operation) -> None:
    with diagnosed(module.context):
        module.verify()


def snapshot(module: ir.Operation) -> bytes:
    """A valid module as bytecode, which `ir.Module.parse` reads."""
    return Container(written(module)).readable()
