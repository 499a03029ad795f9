"""Checks a call of a loaded function against the parameters that it was exported with."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from linfuse._support.trees import Structure
from linfuse._tracing.labelled import library_of, narrow_names
from linfuse.runtime.inputs.arrays import pinned
from linfuse.runtime.inputs.frames import frame_names, has_categories, with_columns
from linfuse.runtime.signature import ArraySpec

from .constants import spelled
from .description import NUMBERS, Description, Fixed, Input, Traced
from .trees import numbered

AS_EXPORTED = object()
"""Stands for the value of any fixed parameter. The command line has no way to give one."""


def spec_of(given: Input) -> ArraySpec:
    return ArraySpec(given.dtype, (-1,) * given.rank, None)


def names_of(leaf: Any) -> list[str] | None:
    """Those of a frame's columns, as a file has them."""
    names = frame_names(leaf) or ()
    return [repr(x.item() if isinstance(x, np.generic) else x) for x in names] or None


def in_order(wanted: Input, value: Any) -> Any:
    """A frame with its columns as the example had them."""
    known, given = wanted.names, wanted.names and names_of(value)
    if not known or not given or known == given:
        return value
    if all(names == list(map(str, range(len(names)))) for names in (known, given)):
        return value  # pandas numbers the columns that have no names.
    absent, unknown = Counter(known) - Counter(given), Counter(given) - Counter(known)
    faults = [
        f"{fault} {', '.join(names):.200}"
        for fault, names in (("lacks", absent), ("also has", unknown))
        if names
    ]
    if faults or len(set(given)) < len(given):
        raise ValueError(
            f"{wanted.name} must have the columns {', '.join(known):.200}, as when it was "
            f"exported, but {' and '.join(faults) or 'has another order, and a name twice'}"
        )
    positions = {name: position for position, name in enumerate(given)}
    return with_columns(value, [positions[name] for name in known])


def accepted(wanted: Input, value: Any, convert: Callable[[Any, str], Any]) -> Any:
    """`value` as the code reads it. Python's numbers take its dtype, if that changes none."""
    if wanted.is_number:
        kind = NUMBERS[wanted.dtype.name]
        is_python = isinstance(value, kind | int) and not isinstance(value, np.generic)
        if not is_python or isinstance(value, bool) != (kind is bool):
            raise TypeError(
                f"{wanted.name} must be a Python {kind.__name__}, as when it was exported, "
                f"got {type(value).__name__}"
            )
    given = convert(pinned(value), wanted.name)
    array = spec_of(wanted).accept(given, value, wanted.name)
    if array.dtype != given.dtype:
        # Python compares exactly. A rounded boundary would give other buckets than under `jit`.
        pairs = zip(array.ravel().tolist(), given.ravel().tolist(), strict=True)
        if changed := [old for new, old in pairs if new != old and old == old]:
            raise ValueError(
                f"{wanted.name} must be {spec_of(wanted)}, which cannot hold {changed[0]!r} "
                "exactly; pass an array of that dtype"
            )
    return array


def by_name(function: Description, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    if len(args) > function.positional:
        raise TypeError(
            f"{signature(function)} takes at most {function.positional} arguments by position, "
            f"got {len(args)}"
        )
    given = dict(zip(function.parameters, args, strict=False))
    for name in kwargs:
        if name in given or name not in function.parameters:
            fault = "got two values for" if name in given else "has no parameter"
            raise TypeError(f"{signature(function)} {fault} {name!r}")
    order = [name for name in kwargs if name in function.keywords]
    if order != [name for name in function.keywords if name in kwargs]:
        raise TypeError(
            f"the keyword arguments must come in the order {function.keywords}, "
            f"as when they were exported, got {order}"
        )
    return given | kwargs


def leaves_of(function: Description, given: dict[str, Any]) -> list[tuple[int, Any]]:
    """The number and the value of each input that was given, in the order of the call."""
    leaves = []
    for name, value in given.items():
        parameter = function.parameters[name]
        if isinstance(parameter, Traced):
            leaves += numbered(parameter.structure, value, name, parameter.first)
        elif value is AS_EXPORTED:
            continue
        elif parameter.spelling is None:
            raise ValueError(
                f"{name} was fixed by export, to a value that cannot be compared with another; "
                "leave it out, and pass later arguments by name"
            )
        elif spelled(value) != parameter.spelling:
            raise ValueError(
                f"{name} must be {parameter.spelling:.200}, got {value!r:.60}: export fixes a "
                "static argument, and a default that the example leaves out"
            )
    return leaves


def defaults_of(function: Description, given: dict[str, Any]) -> list[tuple[int, Any]]:
    """The number and the array of each input that was not."""
    arrays: list[tuple[int, Any]] = []
    for name, parameter in function.parameters.items():
        if name in given:
            continue
        if not is_optional(parameter):
            raise TypeError(f"{signature(function)} lacks the argument {name!r}")
        if isinstance(parameter, Traced):
            arrays += enumerate(parameter.default or (), parameter.first)
    return arrays


def is_optional(parameter: Traced | Fixed) -> bool:
    if isinstance(parameter, Fixed):
        return not parameter.is_required
    return parameter.default is not None


def signature(function: Description) -> str:
    """Such as `encode(x: float32[?, ?], scale: float, *, depth=32)`."""
    inputs = iter(function.inputs)

    def outline(structure: Structure) -> str:
        if structure is None:
            leaf = next(inputs)
            return NUMBERS[leaf.dtype.name].__name__ if leaf.is_number else str(spec_of(leaf))
        kind, keys, children = structure
        items = list(map(outline, children))
        if keys is not None:
            return f"{{{', '.join(map('{!r}: {}'.format, keys, items))}}}"
        return "None" if kind is type(None) else f"({', '.join(items)})"

    parts = [
        f"{name}={parameter.spelling or '...':.40}"
        if isinstance(parameter, Fixed)
        else f"{name}: {outline(parameter.structure)}{' = ...' * is_optional(parameter)}"
        for name, parameter in function.parameters.items()
    ]
    if function.positional < len(parts):
        parts.insert(function.positional, "*")
    return f"{function.name}({', '.join(parts)})"


def check_names(function: Description, leaves: dict[int, Any]) -> None:
    """The code goes by position where the example had no names."""
    for group in function.demands.nameless if function.demands else ():
        names = [names_of(leaves.get(number)) for number in group]
        if names and all(names) and (len(names) == 1 or names.count(names[0]) < len(names)):
            raise TypeError(
                f"{' and '.join(function.inputs[number].name for number in group)} must have no "
                f"column names, as in the example of export, got {', '.join(names[0] or ()):.200}, "
                f"which {function.name} would match; export it with an example that has the "
                "names, or go by position with numpy.asarray"
            )


def check_demands(function: Description, number: int, leaf: Any) -> None:
    demands, name = function.demands, function.inputs[number].name
    if demands is None or function.inputs[number].is_number:
        return
    if not function.inputs[number].rank:
        if demands.scalars and demands.scalars[number] == hasattr(leaf, "__len__"):
            raise TypeError(
                f"{name} must be a {'scalar' if demands.scalars[number] else '0-d array'}, as in "
                f"the example of export, got {type(leaf).__name__}: {function.name} treats the two "
                "differently, as x += 1 does"
            )
        return
    given, wanted = library_of(leaf), demands.libraries[number]
    if given != wanted and not (demands.any_library and "matrix" not in (given, wanted)):
        way = "by numpy.asarray" if wanted == "numpy" else f"to {wanted}"
        raise TypeError(
            f"{name} must follow the rules of {wanted}, as in the example of export, got one of "
            f"{given}, for which {function.name} may mean something else; convert it {way}, or "
            "export the function with an example like it"
        )
    if demands.categories and not demands.categories[number] and has_categories(leaf):
        raise TypeError(
            f"{name} must hold plain numbers, as in the example of export, got categories, for "
            f"which {function.name} would mean something else; pass their codes or their values"
        )
    if demands.columns:
        own, known = narrow_names(leaf), demands.columns[number]
        if own != known:
            kinds = known or f"{function.inputs[number].dtype} or int64"
            raise TypeError(
                f"the columns of {name} must have the dtypes {kinds!s:.200}, in which "
                f"{function.name} computes, got {own or 'others'!s:.200}; convert them, or export "
                "the function with an example like it"
            )
    if demands.c_order and isinstance(leaf, np.ndarray) and not leaf.flags.c_contiguous:
        raise ValueError(
            f"{name} must be in C order, as {function.name} updates an array that it reshapes; "
            "pass numpy.ascontiguousarray of it"
        )
