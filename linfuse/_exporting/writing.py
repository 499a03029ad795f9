"""`export`: traces a function's variants, compiles the likeliest, and writes the file."""

import functools
import io
import json
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from mlir import ir

from linfuse._support.files import replacing
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.support import guards
from linfuse.dialect.support.guards import Role
from linfuse.dialect.support.scope import new_context
from linfuse.passes import driver
from linfuse.passes.targets.select_cpu import CPU, FEATURES
from linfuse.runtime.cpu.machine_code import MachineCode
from linfuse.runtime.cpu.native import portable_runtime
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.llvm.compiling import object_code
from linfuse.runtime.signature import read_signature

from . import container, machines, trees
from .description import describe
from .examples import Argument, Example
from .exploring import Found, Point, Search
from .ir_text import module_of, text_of
from .stored_guards import on_one

MAX_COMPILED = 12
"""Variants of the batch that get machine code. Most functions have two, and a slice adds a few."""


class _Variant(NamedTuple):
    ir: bytes
    captured: list[int]
    results: str
    """As JSON, which tells the keys 1 and True apart."""
    effects: dict[str, Any]


class _Contents:
    """Numbers what the description refers to, and keeps one of each."""

    def __init__(self) -> None:
        self.blocks: list[container.Block] = []
        self.arrays: list[dict[str, Any]] = []
        self._numbers: dict[bytes, int] = {}

    def block(self, content: bytes) -> int:
        if content not in self._numbers:
            self._numbers[content] = len(self.blocks)
            self.blocks.append(content)
        return self._numbers[content]

    def array(self, array: Array) -> int:
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        new = {"dtype": array.dtype.name, "shape": array.shape}
        for number, old in enumerate(self.arrays):
            is_alike = new.items() <= old.items()
            if is_alike and np.array_equal(np.frombuffer(self.blocks[old["block"]], "u1"), content):
                return number
        self.arrays.append(new | {"block": len(self.blocks)})
        self.blocks.append(content.data)
        return len(self.arrays) - 1


def export(
    path: Any, name: str, function: Callable[..., Any], arguments: Sequence[Argument]
) -> None:
    with replacing(path) as file:  # First, so that a bad path fails before the work.
        content = _content(name, function, arguments)
        describe(content)  # What cannot be read must not replace what can.
        file.write(content)


def _trace(example: Example, contents: _Contents, flags: dict[int, bool], point: Point) -> Found:
    traced = example.trace(point, flags)
    axes = ((k, axis, n) for k, shape in enumerate(point) for axis, n in enumerate(shape))
    ones = [on_one((k, axis), n == 1) for k, axis, n in axes]
    kinds = [(guard, example.noted[guard]) for guard in traced.guards]
    conditions = list(dict.fromkeys([*ones, *(guard for guard, _ in kinds)]))
    needed = list(dict.fromkeys([*ones, *(g for g, kind in kinds if kind is not Role.PREFERRED)]))
    pins = [guard for guard, kind in kinds if kind is Role.PINNED]
    results, text = trees.encode(traced.returns.structure, "the result"), text_of(traced.module)
    effects = {
        "flags": [(number, int(flag)) for number, flag in flags.items()],
        "updates": list(traced.written),
        "returned": list(traced.returns.arguments.items()),
    }
    captured = list(map(contents.array, traced.captured))
    variant = _Variant(text, captured, json.dumps(results), effects)
    return Found(point, conditions, pins, needed, example.leading, len(text), variant)


def _content(name: str, function: Callable[..., Any], arguments: Sequence[Argument]) -> bytes:
    contents, example = _Contents(), Example(function, arguments)
    likeliest, found = list[Found](), list[Found]()
    for number, flags in enumerate(example.flags()):
        try:
            search = Search(functools.partial(_trace, example, contents, flags), (*example.shapes,))
        except Exception:
            if not number:
                raise
            continue  # A jitted call with these flags would raise it too.
        search.batches()
        likeliest, is_cut_short = likeliest + search.found[:MAX_COMPILED], search.is_exhausted
        fallbacks = [replace(each, guards=each.needed) for each in search.fallbacks()]
        search.everything()
        found += [*search.found, *fallbacks]
        _warn(name, search, [each.name for each in example.inputs], is_cut_short)

    code = {
        text: {cpu: contents.block(_machine_code(text, cpu)) for cpu in machines.LEVELS}
        for text in dict.fromkeys(each.variant.ir for each in likeliest)
    }
    conditions: dict[guards.Guard, int] = {}
    results: dict[str, int] = {}
    variants = [
        {
            "guards": [conditions.setdefault(guard, len(conditions)) for guard in each.guards],
            "ir": contents.block(each.variant.ir),
            "captured": each.variant.captured,
            "results": results.setdefault(each.variant.results, len(results)),
            **each.variant.effects,
            "code": code.get(each.variant.ir, {}),
        }
        for each in found
    ]
    key, runtime = portable_runtime()
    description = {
        "name": name,
        "written_by": sys.modules["linfuse"].__version__,
        **example.describe(contents.array),
        "guards": list(conditions),
        "results": list(map(json.loads, results)),
        "variants": variants,
        "arrays": contents.arrays,
        "platform": machines.PLATFORM,
        "cpus": [{"name": cpu, "features": machines.features_of(cpu)} for cpu in machines.LEVELS],
        "runtime": {"key": key, "code": contents.block(runtime)},
    }
    stream = io.BytesIO()
    container.write(stream, description, contents.blocks)
    return stream.getvalue()


def _warn(name: str, search: Search, names: list[str], is_cut_short: bool) -> None:
    """Not an error: a function that loops over its columns is of use with those columns."""
    if pins := next((each.pins for each in search.found if each.pins), None):
        message = (
            f"{name} uses a size as a Python number, as len(x), int(n) and range(n) do, so the "
            f"file serves few sizes, such as {' and '.join(guards.text(g, names) for g in pins)}; "
            "x.shape[0] in arithmetic and comparisons would serve every size"
        )
    elif search.is_ambiguous:
        message = (
            f"many arguments of {name} have a first axis of size 1, and the file may serve other "
            "sizes only if they all change; give the example a batch size that no other axis has"
        )
    elif is_cut_short:
        message = f"{name} depends on its batch size in too many ways: the file serves only some"
    else:
        return
    warnings.warn(message, stacklevel=5)


def _machine_code(text: bytes, cpu: str) -> bytes:
    """From the IR as the file has it, which shows that it can be read."""
    with recovering(), new_context():
        module = module_of(text)
        attributes = module.operation.attributes
        attributes[CPU] = ir.StringAttr.get(cpu)
        driver.run_passes(module.operation, "cpu")
        signature = read_signature(module.operation)
        return MachineCode(signature, cpu, attributes[FEATURES].value, object_code(module)).encode()
