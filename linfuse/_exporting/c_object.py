"""`build`: writes an object file and a C header, which docs/using/c.md describes."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mlir import ir

from linfuse._compiling.reading import read
from linfuse._support.files import as_path, replacing
from linfuse._support.trees import leaf_names
from linfuse._tracing.returning import Returns
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.support import guards
from linfuse.dialect.support.op_classes import without_op_classes
from linfuse.dialect.support.scope import new_context
from linfuse.passes.composing import Pipeline
from linfuse.passes.cpu.standalone.interface import ANY, Case, Interface, Spec, interface_of
from linfuse.passes.cpu.standalone.library import Library, symbols_of
from linfuse.passes.cpu.standalone.linking import is_taken
from linfuse.passes.support.lock import compiling
from linfuse.passes.targets.select_cpu import CPU
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.llvm.compiling import object_code

from . import machines
from .arguments import Argument
from .c_header import FIRST_WORDS, header, identifier
from .c_variants import worth_building
from .description import Description, Fixed, Variant, describe
from .ir_text import module_of
from .writing import content_of, lowered_for

MAX_TUNED = 8
"""How many variants get code for every level of CPU. The rest, which are for rare sizes, get it for
the oldest. Most functions have fewer, and each compilation takes about as long as a first call."""


class Options(NamedTuple):
    path: Any
    name: str | None = None
    """What the symbols start with. By default it is the file's name."""
    cpu: str | None = None
    pipeline: str | Pipeline = "cpu"


class _Program(NamedTuple):
    interface: Interface
    cases: list[Case]
    notes: list[str]
    """For the header."""


def build_function(
    options: Options, name: str, function: Callable[..., Any], arguments: Sequence[Argument]
) -> None:
    with _writing(options) as write:
        description = describe(content_of(name, function, arguments, has_code=False))
        write(lambda library: _add_variants(library, description, options))


def build_exported(options: Options, description: Description) -> None:
    with _writing(options) as write:
        write(lambda library: _add_variants(library, description, options))


def build_module(options: Options, source: Any, weights: Sequence[Array] = ()) -> None:
    """`source` is what `compile` takes. `weights` are the last arguments of its entry."""
    with _writing(options) as write:
        write(lambda library: _add_module(library, source, weights, options))


@contextmanager
def _writing(options: Options) -> Iterator[Callable[[Callable[[Library], _Program]], None]]:
    """Opens both files first, so that a bad path or name fails before the work."""
    path = as_path(options.path)
    if path.suffix != ".o" or os.fspath(options.path).endswith(os.sep):
        raise ValueError(f"path must end with .o, got {os.fspath(options.path)!r}")
    name = _symbol_prefix(options.name, path.stem)
    _levels(options.cpu)
    _refuse_to_replace(header_path := path.with_suffix(".h"))
    with replacing(options.path) as object_file, replacing(header_path) as header_file:

        def write(add: Callable[[Library], _Program]) -> None:
            with compiling(), recovering(), new_context(), ir.Location.unknown():
                library = Library()
                program = add(library)
                interface = replace(program.interface, name=name)
                without_op_classes(library.finish)(interface, program.cases)
                library.module.operation.verify()
                object_file.write(object_code(library.module))
            object_file.flush()  # A full disk must show before the header is replaced.
            header_file.write(header(interface, program.notes).encode())

        yield write


def _refuse_to_replace(header_path: Path) -> None:
    """The user has named only the object file, and may have written a header of that name."""
    text = header_path.read_bytes() if header_path.is_file() else b""
    if text and FIRST_WORDS.encode() not in text:
        raise ValueError(
            f"{header_path} would be replaced, but linfuse did not write it; remove it, or choose "
            "another name for the object file"
        )


def _symbol_prefix(given: str | None, stem: str) -> str:
    name = identifier(stem if given is None else given, "program")
    if given not in (None, name):
        rule = "must be ASCII letters and digits, from a letter, with single underscores between"
        raise ValueError(f"name {rule}, got {given!r:.60}")
    if taken := list(filter(is_taken, symbols_of(name).values())):
        raise ValueError(
            f"the C library has a symbol {taken[0]} too; choose another name than {name}"
        )
    return name


def _levels(cpu: str | None) -> Sequence[str]:
    if cpu is None:
        named = os.environ.get("LINFUSE_CPU")
        return [named] if named in machines.LEVELS else machines.LEVELS
    if cpu not in machines.LEVELS:
        raise ValueError(f"the CPU must be one of {', '.join(machines.LEVELS)}, got {cpu!r:.60}")
    return [cpu]


def _cpu_note(levels: Sequence[str]) -> str:
    choice = ", and runs the best that fits the CPU" * (len(levels) > 1)
    return f"It has code for {', '.join(levels)}{choice}."


def _for_c(specs: Sequence[Spec]) -> list[Spec]:
    """C has no use for a 0-d array, unless it is written."""
    return [replace(x, strides=None, is_scalar=not x.shape and not x.is_written) for x in specs]


def _add_module(
    library: Library, source: Any, taken: Sequence[Array], options: Options
) -> _Program:
    module, found = read(source)
    weights = [*taken, *found]
    attributes, cpu = module.operation.attributes, options.cpu
    if CPU in attributes:  # It may have been through passes that rely on that.
        if cpu not in (None, own := getattr(attributes[CPU], "value", "")):
            raise ValueError(f"the module's {CPU} is {own!r:.60}, so it cannot be built for {cpu}")
        cpu = own
    levels = _levels(cpu)
    lowered = [each.operation for each in lowered_for(module, levels, options.pipeline)]
    own_interface = interface_of(lowered[0])
    given = own_interface.arguments[: len(own_interface.arguments) - len(weights)]
    interface = Interface("", _for_c(given), _for_c(own_interface.results))
    return _Program(interface, [Case(library.add(lowered, weights))], [_cpu_note(levels)])


def _add_variants(library: Library, function: Description, options: Options) -> _Program:
    """C declares one list of results, so a variant with another list than the first is left out."""
    levels, first = _levels(options.cpu), function.variants[0]
    numbers: dict[tuple[int, ...], int | None] = {}
    cases, results, written = list[Case](), list[Spec](), set[int]()
    for variant in (variants := list(worth_building(function))):
        key = tuple(map(id, [variant.ir, *variant.captured]))
        if variant.returns != first.returns:
            continue
        if key not in numbers:
            cpus = levels if len(numbers) < MAX_TUNED else levels[:1]
            modules = lowered_for(module_of(bytes(variant.ir)), cpus, options.pipeline)
            lowered = [each.operation for each in modules]
            own = interface_of(lowered[0])
            _check(own, function, variant)
            numbers[key] = None
            if (shared := _shared(results if cases else own.results, own.results)) is not None:
                results, numbers[key] = shared, library.add(lowered, variant.captured)
        if (number := numbers[key]) is not None:
            flags = [("==", ("number", k), int(flag)) for k, flag in variant.flags.items()]
            cases.append(Case(number, [*flags, *variant.guards]))
            written.update(variant.updates)
    if len(cases) < len(variants):
        warnings.warn(
            f"for some sizes or bools, {function.name} has results of other types or ranks than "
            "for the example; the C function reports an error for such a call",
            stacklevel=6,
        )
    arguments = [
        Spec(each.name, each.dtype, (ANY,) * each.rank, is_written=number in written)
        for number, each in enumerate(function.inputs)
    ]
    named = [replace(x, name=name) for x, name in zip(results, _names(first.returns), strict=True)]
    notes = [*_notes(function, cases), _cpu_note(levels)]
    return _Program(Interface("", _for_c(arguments), _for_c(named)), cases, notes)


def _shared(results: Sequence[Spec], others: Sequence[Spec]) -> list[Spec] | None:
    """Results that stand for both lists. None if those differ in more than sizes."""
    pairs = list(zip(results, others, strict=True))
    if any((a.dtype, len(a.shape)) != (b.dtype, len(b.shape)) for a, b in pairs):
        return None
    return [
        replace(a, shape=tuple(m if m == n else ANY for m, n in zip(a.shape, b.shape, strict=True)))
        for a, b in pairs
    ]


def _check(code: Interface, function: Description, variant: Variant) -> None:
    """The code trusts its arguments, so the description must not contradict it."""
    wanted = [(x.dtype, x.rank) for x in function.inputs]
    wanted += [(x.dtype, x.ndim) for x in variant.captured]
    constants = [x.shape for x in code.arguments[len(function.inputs) :]]
    if not (
        [(x.dtype, len(x.shape)) for x in code.arguments] == wanted
        and constants == [x.shape for x in variant.captured]
        and [k for k, x in enumerate(code.arguments) if x.is_written] == variant.updates
        and len(code.results) == variant.returns.count
    ):
        raise ValueError("its description does not match its code")


def _names(returns: Returns) -> list[str]:
    """Of the results, but for those that are updated arguments. Keys and fields are kept."""
    names = list(leaf_names(returns.structure, "result"))
    if returns.structure is not None and not any(returns.structure[2]):
        keys = returns.structure[1] or getattr(returns.structure[0], "_fields", ())
        names = list(keys) if keys and all(isinstance(key, str) for key in keys) else names
    return [name for place, name in enumerate(names) if place not in returns.arguments]


def _notes(function: Description, cases: Sequence[Case]) -> Iterator[str]:
    names = [each.name for each in function.inputs]
    if common := [g for g in cases[0].guards if all(g in case.guards for case in cases)]:
        yield f"It needs {' and '.join(guards.text(guard, names) for guard in common)}."
    for each in function.inputs:
        if each.names:
            yield f"The columns of {each.name} are {', '.join(each.names)}."
    for parameter in function.parameters.values():
        if isinstance(parameter, Fixed) and parameter.spelling is not None:
            yield f"It was built with {parameter.name} = {parameter.spelling:.200}."
