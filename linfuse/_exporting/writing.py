"""`export`: traces a function's variants, compiles the likeliest, and writes the file."""

import contextlib
import functools
import io
import json
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from mlir import ir

from linfuse._support.files import replacing
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.support import guards
from linfuse.dialect.support.guards import Guard, Role
from linfuse.dialect.support.scope import new_context
from linfuse.passes import driver
from linfuse.passes.composing import Pipeline
from linfuse.passes.input.parsing import snapshot
from linfuse.passes.targets.select_cpu import CPU, FEATURES
from linfuse.runtime.cpu.machine_code import MachineCode
from linfuse.runtime.cpu.native import portable_runtime
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.llvm.compiling import object_code
from linfuse.runtime.signature import read_signature

from . import container, machines, trees
from .arguments import Argument
from .demands import demands_of, refuse_identities
from .description import describe
from .example import Example
from .ir_text import module_of, text_of
from .parameters import parameters_of
from .refusals import refusable
from .solving import Sizes
from .variants import Search, Trace

MAX_COMPILED, MAX_PORTABLE = 5, 3
"""How many variants of the batch get machine code, and how many of those get it for every CPU level
rather than this machine's. Most functions have two. These make 11 compilations, each of about two
thirds of a first call, which keeps `export` to about ten first calls at most."""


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
        content = content_of(name, function, arguments)
        describe(content)  # What cannot be read must not replace what can.
        file.write(content)


def _trace(
    example: Example,
    contents: _Contents,
    flags: dict[int, bool],
    sizes: Sizes,
    is_given: bool = False,
    broadcasts_at_run_time: bool = False,
) -> Trace:
    """An error is the user's to see if the call `is_given`. Else the file does not serve it."""
    conditions: dict[Guard, Role] = {}
    with contextlib.nullcontext() if is_given else refusable():
        traced, leading = example.trace(sizes, flags, conditions, broadcasts_at_run_time)
        results, text = trees.encode(traced.returns.structure, "the result"), text_of(traced.module)
        effects = {
            "flags": [(number, int(flag)) for number, flag in flags.items()],
            "updates": list(traced.written),
            "returned": list(traced.returns.arguments.items()),
        }
        captured = list(map(contents.array, traced.captured))
        variant = _Variant(text, captured, json.dumps(results), effects)
        return Trace(sizes, conditions, variant, len(text), leading)
    return Trace(sizes, conditions)


def _searches(name: str, example: Example, contents: _Contents, has_classes: bool) -> list[Search]:
    """One or two for each combination of bools that the function takes."""
    searches, ranks = [], [each.rank for each in example.inputs]
    for number, flags in enumerate(example.flags()):
        trace = functools.partial(_trace, example, contents, flags)
        if not (first := trace(example.sizes, is_given=not number)).variant:
            continue
        searches.append(search := Search(trace, first, ranks))
        search.vary_batch()
        search.vary_guards()
        search.vary_broadcasts()
        # They only add speed, and would be as many again for each combination.
        if has_classes and not number:
            search.vary_size_class()
        _warn(name, search, [each.name for each in example.inputs])
        # The mixes of broadcasts are too many to trace, so slower code serves the rest.
        trace = functools.partial(trace, broadcasts_at_run_time=True)
        if search.has_broadcasts and (first := trace(search.most_general_sizes())).variant:
            searches.append(search := Search(trace, first, ranks))
            search.vary_guards()
            search.vary_broadcasts()
    return searches


def _compiled(searches: list[Search], contents: _Contents) -> dict[bytes, dict[str, int]]:
    """For the IR of each likely variant, the block of its code for each CPU."""
    given = searches[0].batch_variants[0].variant.effects["flags"]
    # Each bool that differs from the example's moves a variant one place down.
    places = {
        each: place + len(set(each.variant.effects["flags"]) - set(given))
        for search in searches
        for place, each in enumerate(search.batch_variants)
    }
    ranked = sorted(places, key=places.__getitem__)
    texts = list(dict.fromkeys(each.variant.ir for each in ranked))[:MAX_COMPILED]
    own = machines.usable({cpu: machines.features_of(cpu) for cpu in machines.LEVELS})[:1]
    return {
        text: {
            cpu: contents.block(code)
            for cpu, code in _machine_code(text, machines.LEVELS if rank < MAX_PORTABLE else own)
        }
        for rank, text in enumerate(texts)
    }


def content_of(
    name: str, function: Callable[..., Any], arguments: Sequence[Argument], has_code: bool = True
) -> bytes:
    """Without machine code it also lacks the variants that only make a search faster."""
    contents, example = _Contents(), Example(function, arguments)
    searches = _searches(name, example, contents, has_classes=has_code)
    refuse_identities(example)
    signature = parameters_of(example, contents.array) | {"demands": demands_of(example)}
    code = _compiled(searches, contents) if has_code else {}
    # First each variant for the calls that it is best for, then for all that it is right for.
    listed: list[tuple[list[Guard], _Variant]] = []
    for search in searches:
        listed += [(each.guards, each.variant) for each in search.found]
        for each in search.tightest_first():
            listed += [(own, each.variant) for own in each.regions if own != each.guards]
    conditions: dict[Guard, int] = {}
    results: dict[str, int] = {}
    variants = [
        {
            "guards": [conditions.setdefault(guard, len(conditions)) for guard in own],
            "ir": contents.block(variant.ir),
            "captured": variant.captured,
            "results": results.setdefault(variant.results, len(results)),
            **variant.effects,
            "code": code.get(variant.ir, {}),
        }
        for own, variant in listed
    ]
    description = {
        "name": name,
        "written_by": sys.modules["linfuse"].__version__,
        **signature,
        "guards": list(conditions),
        "results": list(map(json.loads, results)),
        "variants": variants,
        "arrays": contents.arrays,
        "platform": machines.PLATFORM,
        "cpus": [{"name": cpu, "features": machines.features_of(cpu)} for cpu in machines.LEVELS],
    }
    if has_code:
        key, runtime = portable_runtime()
        description["runtime"] = {"key": key, "code": contents.block(runtime)}
    stream = io.BytesIO()
    container.write(stream, description, contents.blocks)
    return stream.getvalue()


def _warn(name: str, search: Search, names: list[str]) -> None:
    """Not an error: a function that loops over its columns is of use with those columns."""
    if pins := next(filter(None, (each.having(Role.PINNED) for each in search.found)), None):
        message = (
            f"{name} uses a size as a Python number, as int(n) and range(n) do, so the "
            f"file serves few sizes, such as {' and '.join(guards.text(g, names) for g in pins)}; "
            "x.shape[0] in arithmetic and comparisons would serve every size"
        )
    elif search.is_ambiguous:
        message = (
            f"many arguments of {name} have a first axis of size 1, and the file may serve other "
            "sizes only if they all change; give the example a batch size that no other axis has"
        )
    elif search.misses_batches:
        message = f"{name} depends on its batch size in too many ways: the file serves only some"
    else:
        return
    warnings.warn(message, stacklevel=6)


def lowered_for(
    module: ir.Module, cpus: Sequence[str], pipeline: str | Pipeline = "cpu"
) -> Iterator[ir.Module]:
    """A copy for each CPU, in the current context. The module is fused in place, and only once."""
    if driver.STAGE not in module.operation.attributes:
        driver.run_passes(module.operation, pipeline, "fused", keeps_entry=True)
        module.operation.attributes[driver.STAGE] = ir.StringAttr.get("fused")
    fused = snapshot(module.operation)
    for cpu in cpus:
        copy = ir.Module.parse(fused)
        copy.operation.attributes[CPU] = ir.StringAttr.get(cpu)
        if FEATURES in copy.operation.attributes:
            del copy.operation.attributes[FEATURES]
        driver.run_passes(copy.operation, pipeline, keeps_entry=True)
        yield copy


def _machine_code(text: bytes, cpus: Sequence[str]) -> list[tuple[str, bytes]]:
    """From the IR as the file has it, which shows that it can be read."""
    encoded = []
    with recovering(), new_context():
        for cpu, module in zip(cpus, lowered_for(module_of(text), cpus), strict=True):
            signature, features = (
                read_signature(module.operation),
                module.operation.attributes[FEATURES].value,
            )
            encoded.append(
                (cpu, MachineCode(signature, cpu, features, object_code(module)).encode())
            )
    return encoded
