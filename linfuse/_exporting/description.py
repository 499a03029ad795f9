"""What an exported file says of its function, read strictly. writing.py writes it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from linfuse._support.trees import Structure, leaf_count, leaf_names
from linfuse._tracing.returning import Returns
from linfuse.dialect.ir.shaped import MAX_RANK
from linfuse.dialect.support.guards import Guard
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.dtypes import DTYPES, dtype_named

from . import stored_guards, trees
from .container import unpack
from .fields import below, field, item, malformed, optional, typed

NUMBERS = {"bool": bool, "int64": int, "uint64": int, "float64": float}
"""The Python number that has each dtype."""


class Input(NamedTuple):
    """A leaf of the arguments, and an argument of the IR."""

    name: str
    dtype: np.dtype[Any]
    rank: int
    is_number: bool
    names: list[str] | None = None
    """The names of a frame's columns, each as its `repr`."""


class Traced(NamedTuple):
    """A parameter whose leaves are the inputs from `first`."""

    name: str
    structure: Structure
    first: int
    default: list[Array] | None


class Fixed(NamedTuple):
    """A parameter whose value is part of the code."""

    name: str
    spelling: str | None
    is_required: bool


class Variant(NamedTuple):
    guards: list[Guard]
    ir: memoryview
    captured: list[Array]
    returns: Returns
    flags: dict[int, bool]
    """The value that it needs of each input that is a Python bool."""
    updates: list[int]
    """The inputs that it writes."""
    code: dict[str, memoryview]
    """Its machine code, by the name of the CPU level."""


class Demands(NamedTuple):
    """What the code takes for granted of the inputs, besides their types."""

    libraries: list[str]
    """For each input, the library by whose rules it was traced."""
    any_library: bool
    """Whether the code is the same for arrays, Series and frames."""
    c_order: bool
    """Whether another order would change which reshapes are views, and so what is updated."""
    scalars: list[bool] | None
    """Which inputs are NumPy's scalars, if a 0-d array would behave otherwise, as in `x += 1`."""
    columns: list[list[str]] | None
    """If a column's own dtype matters, those of each input that is a frame with narrow ones."""
    categories: list[bool] | None
    """Which inputs may hold categories, if the code is not the same for those as for numbers."""
    nameless: list[list[int]]
    """Groups of inputs that had no names, and would be matched by name if all of a group had."""


class Description(NamedTuple):
    name: str
    parameters: dict[str, Traced | Fixed]
    positional: int
    """So many of the parameters may be given by position."""
    keywords: list[str]
    """The parameters that the function took as `**kwargs`, whose order it could see."""
    inputs: list[Input]
    demands: Demands | None
    """A file of version 1 has none."""
    variants: list[Variant]
    platform: str
    cpus: dict[str, str]
    """The features of each, from the oldest CPU to the newest."""
    runtime: tuple[str, memoryview] | None


def _dtype(described: Any) -> np.dtype[Any]:
    if (name := field(described, "dtype", str)) not in DTYPES:
        raise malformed("dtype", "one that linfuse has", name)
    return dtype_named(name)


def _array(described: Any, blocks: Sequence[memoryview]) -> Array:
    dtype, shape = _dtype(described), field(described, "shape", list)
    below(len(shape), MAX_RANK + 1, "a rank")
    block = item(blocks, described.get("block"), "block")
    if math.prod(below(size, 1 << 56, "a size") for size in shape) * dtype.itemsize != len(block):
        raise malformed("shape", f"that of {len(block)} bytes of {dtype}", shape)
    return np.frombuffer(block, dtype).reshape(shape)


def _input(described: Any, name: str) -> Input:
    dtype, is_number = _dtype(described), field(described, "number", bool)
    rank = below(described.get("rank"), 1 if is_number else MAX_RANK + 1, "rank")
    if is_number and dtype.name not in NUMBERS:
        raise malformed("dtype", "that of a Python number", dtype.name)
    names = optional(described, "names", list)
    return Input(name, dtype, rank, is_number, names and [typed(x, str, "names") for x in names])


def _parameter(described: Any, inputs: list[Input], arrays: list[Array]) -> Traced | Fixed:
    """Appends its leaves to `inputs`."""
    name = field(described, "name", str)
    if "tree" not in described:
        return Fixed(name, optional(described, "fixed", str), field(described, "required", bool))
    structure, first = trees.decode(described["tree"], is_result=False), len(inputs)
    names, leaves = list(leaf_names(structure, name)), field(described, "inputs", list)
    if len(leaves) != len(names):
        raise malformed("inputs", f"{len(names)}, one for each leaf", leaves)
    inputs += map(_input, leaves, names)
    if (numbers := optional(described, "default", list)) is None:
        return Traced(name, structure, first, None)
    default = [item(arrays, number, "an array") for number in numbers]
    if [(x.dtype, x.ndim) for x in default] != [(x.dtype, x.rank) for x in inputs[first:]]:
        raise malformed("default", "an array like each input", numbers)
    return Traced(name, structure, first, default)


def _pairs(described: Any, key: str, stop: int, second_stop: int) -> dict[int, int]:
    pairs = [typed(pair, list, key) for pair in optional(described, key, list) or ()]
    if any(len(pair) != 2 for pair in pairs):
        raise malformed(key, "pairs", pairs)
    return {below(a, stop, key): below(b, second_stop, key) for a, b in pairs}


def _demands(described: Any, count: int) -> Demands | None:
    if described is None:
        return None
    libraries = [typed(name, str, "a library") for name in field(described, "libraries", list)]
    if len(libraries) != count:
        raise malformed("libraries", f"{count}, one for each input", libraries)
    any_library, c_order = (field(described, key, bool) for key in ("any_library", "c_order"))

    def for_each_input(key: str, kind: type) -> list[Any] | None:
        if (given := optional(described, key, list)) is not None and len(given) != count:
            raise malformed(key, f"{count}, one for each input", given)
        return given and [typed(each, kind, key) for each in given]

    scalars, columns = for_each_input("scalars", bool), for_each_input("columns", list)
    categories = for_each_input("categories", bool)
    nameless = [
        [below(number, count, "nameless") for number in typed(group, list, "nameless")]
        for group in optional(described, "nameless", list) or ()
    ]
    return Demands(libraries, any_library, c_order, scalars, columns, categories, nameless)


def describe(content: bytes) -> Description:
    given, blocks = unpack(content)
    arrays = [_array(each, blocks) for each in field(given, "arrays", list)]
    inputs: list[Input] = []
    listed = [_parameter(each, inputs, arrays) for each in field(given, "parameters", list)]
    parameters = {parameter.name: parameter for parameter in listed}
    if len(parameters) < len(listed):
        raise malformed("the parameters' names", "different", [each.name for each in listed])
    ranks = [each.rank for each in inputs]
    conditions = [stored_guards.decode(each, ranks) for each in field(given, "guards", list)]
    results = [trees.decode(each, is_result=True) for each in field(given, "results", list)]

    def variant(described: Any) -> Variant:
        code = field(described, "code", dict)
        structure = item(results, described.get("results"), "results")
        # A file of version 1 has none of these three.
        flags = _pairs(described, "flags", len(inputs), 2)
        same = _pairs(described, "returned", leaf_count(structure), len(inputs))
        updates = [
            below(k, len(inputs), "an input") for k in optional(described, "updates", list) or ()
        ]
        if not set(same.values()) <= set(updates) or not all(inputs[k].is_number for k in flags):
            raise malformed("returned and flags", "updated inputs and numbers", [same, flags])
        return Variant(
            [item(conditions, number, "a guard") for number in field(described, "guards", list)],
            item(blocks, described.get("ir"), "ir"),
            [item(arrays, number, "an array") for number in field(described, "captured", list)],
            Returns(structure, dict(sorted(same.items()))),
            {number: bool(value) for number, value in flags.items()},
            updates,
            {cpu: item(blocks, number, "code") for cpu, number in code.items()},
        )

    if not (variants := list(map(variant, field(given, "variants", list)))):
        raise malformed("variants", "one or more", variants)
    runtime = optional(given, "runtime", dict)
    return Description(
        field(given, "name", str),
        parameters,
        below(given.get("positional"), len(parameters) + 1, "positional"),
        [typed(name, str, "a keyword") for name in field(given, "keywords", list)],
        inputs,
        _demands(optional(given, "demands", dict), len(inputs)),
        variants,
        field(given, "platform", str),
        {
            field(cpu, "name", str): field(cpu, "features", str)
            for cpu in field(given, "cpus", list)
        },
        None
        if runtime is None
        else (field(runtime, "key", str), item(blocks, runtime.get("code"), "code")),
    )
