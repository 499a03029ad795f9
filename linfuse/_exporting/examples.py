"""The call that `export` is given: its parameters, and the function traced at other sizes."""

import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from linfuse._compiling.cache import NOT_AN_ARRAY
from linfuse._support.numbers import require_few
from linfuse._support.trees import Structure, flatten, leaf_names, unflatten
from linfuse._tracing.editing import Containers
from linfuse._tracing.labelled import (
    as_categories,
    labelled,
    labels_of,
    library_of,
    like_pandas,
    narrow_names,
)
from linfuse._tracing.labelled.foreign import Schema
from linfuse._tracing.outside.identities import NANS
from linfuse._tracing.tracer import Traced, current_tracer, follow, is_weak, trace
from linfuse.dialect.core.sizes import hint
from linfuse.dialect.core.tensor import Tensor
from linfuse.runtime.gpu.importing import as_any_array
from linfuse.runtime.inputs.arrays import Array, as_array
from linfuse.runtime.inputs.columns import RowsByName
from linfuse.runtime.inputs.frames import frame_names, has_categories

from . import trees
from .binding import accepted, in_order, names_of
from .constants import spelled
from .description import Input
from .ir_text import text_of

Shapes = Sequence[Sequence[int]]

MAX_FLAGS = 4
"""Each doubles the time to export."""

_NONE: Any = inspect.Parameter.empty


@dataclass
class Argument:
    name: str
    value: Any = _NONE
    place: int | str | None = None
    """Its position or keyword in the example. None if that leaves it out."""
    default: Any = _NONE
    is_positional: bool = True
    is_extra_keyword: bool = False
    is_static: bool = False

    @property
    def is_traced(self) -> bool:
        return self.place is not None and not self.is_static


def arguments_of(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    static: Collection[int | str],
) -> list[Argument]:
    """One for each parameter, and for each item of `*args` and `**kwargs`."""
    try:
        signature = inspect.signature(function)
        signature.bind(*args, **kwargs)
    except (TypeError, ValueError):  # If the call is wrong, tracing will say so.
        signature = inspect.signature(lambda *args, **kwargs: None)
    positions, keywords, found = dict(enumerate(args)), dict(kwargs), list[Argument]()
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            rest = enumerate(positions.items())
            found += [Argument(f"{name}[{k}]", value, place) for k, (place, value) in rest]
        elif parameter.kind is parameter.VAR_KEYWORD:
            found += [Argument(key, x, key, _NONE, False, True) for key, x in keywords.items()]
        else:
            is_positional = parameter.kind is not parameter.KEYWORD_ONLY
            new = Argument(name, parameter.default, None, parameter.default, is_positional)
            if is_positional and len(found) in positions:
                new.value, new.place = positions.pop(len(found)), len(found)
            elif name in keywords and parameter.kind is not parameter.POSITIONAL_ONLY:
                new.value, new.place = keywords.pop(name), name
            found.append(new)
    for argument in found:
        argument.is_static = argument.place in static
    return found


def _watching(method: str) -> Any:
    def watched(self: "_WatchedDict", *args: Any) -> Any:
        getattr(self, "notice", lambda: None)()  # One that the function makes has none.
        return getattr(dict, method)(self, *args)

    return watched


class _WatchedDict(dict[Any, Any]):
    """Tells whether the function looks at the order of its keys. If not, a call may have any."""

    __slots__ = ("notice",)
    notice: Callable[[], None]
    # With `__iter__` replaced, Python's own shortcuts such as `{**d}` go through `keys`.
    __iter__, __reversed__, __repr__ = map(_watching, ("__iter__", "__reversed__", "__repr__"))
    keys, values, items, popitem = map(_watching, ("keys", "values", "items", "popitem"))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)


class _NamedArray(np.ndarray[Any, Any], RowsByName):
    """Only the type of a traced input, which computes as an array and has names."""


def _like_array(names: tuple[Hashable, ...] | None) -> Any:
    """The labels of such an input."""
    return None if names is None else (_NamedArray, Schema(names, False), ())


def _like_frame(shape: Sequence[int], names: Any, is_mixed: bool = False) -> Any:
    labels = like_pandas(shape, is_mixed)
    return (*labels[:2], tuple(x._replace(names=names) for x in labels[2])) if names else labels


class Example:
    def __init__(self, function: Callable[..., Any], arguments: Sequence[Argument]) -> None:
        self._function, self._arguments = function, arguments
        if len({argument.name for argument in arguments}) < len(arguments):
            names = [argument.name for argument in arguments]
            raise TypeError(f"to be exported, arguments must have different names, got {names}")
        self._structures: dict[str, Structure] = {}
        self._inputs: dict[str, list[Input]] = {}
        self._dicts, self._ordered = set[trees.Position](), set[trees.Position]()
        self.shapes: list[tuple[int, ...]] = []
        self.conditions: dict[Any, Any] = {}
        self.leading: int | None = None
        """The first size of the first result, in the latest trace."""
        self._leaves: list[Any] = []
        self._sentinels: dict[int, Any] = {}
        self._compared = set[str]()
        for argument in (argument for argument in arguments if argument.is_traced):
            leaves: list[Any] = []
            structure = self._structures[argument.name] = flatten(argument.value, leaves)
            own = self._inputs[argument.name] = []
            for leaf, name in zip(leaves, leaf_names(structure, argument.name), strict=True):
                try:
                    array = as_any_array(leaf, name)
                except TypeError as error:
                    raise TypeError(
                        f"{error}{NOT_AN_ARRAY * (not hasattr(leaf, 'shape'))}"
                    ) from None
                self._leaves.append(leaf)
                own.append(Input(name, array.dtype, array.ndim, is_weak(leaf), names_of(leaf)))
                self.shapes.append(tuple(array.shape))
        self.inputs = [each for own in self._inputs.values() for each in own]
        require_few(self._leaves, (each.name for each in self.inputs))
        self._labels = labels_of(self._leaves, may_compare=False)

    def flags(self) -> list[dict[int, bool]]:
        """Each combination of values for the inputs that are bools, the example's first."""
        given = {k: leaf for k, leaf in enumerate(self._leaves) if type(leaf) is bool}
        if len(given) > MAX_FLAGS:
            names = ", ".join(self.inputs[k].name for k in given)
            raise TypeError(
                f"to be exported, a function can take {MAX_FLAGS} bools, as it is traced for each "
                f"combination, got {names:.200}; pass them in an array, or make some static"
            )
        choices = itertools.product(*((flag, not flag) for flag in given.values()))
        return [dict(zip(given, values, strict=True)) for values in choices]

    def _arrays(self, shapes: Shapes, in_c_order: bool = True) -> list[Any]:
        """They need not exist, as some would not fit in memory."""
        return [
            SimpleNamespace(
                dtype=each.dtype,
                shape=tuple(shape),
                ndim=each.rank,
                flags=SimpleNamespace(c_contiguous=in_c_order or set(shape) <= {1}),
                strides=(0,) * each.rank,
                itemsize=each.dtype.itemsize,
            )
            for each, shape in zip(self.inputs, shapes, strict=True)
        ]

    def _code(
        self,
        labels: Sequence[Any],
        in_c_order: bool = True,
        leaves: Sequence[Any] | None = None,
        untraced: dict[int, Any] | None = None,
    ) -> list[tuple[bytes, list[int]]]:
        """What the function does in a variation of the example, for comparing with another."""
        found, arrays = [], self._arrays(self.shapes, in_c_order)
        for flags in self.flags():
            with suppress(Exception):
                apply = functools.partial(self._apply, dict, flags | (untraced or {}), labels)
                traced = trace(apply, leaves or self._leaves, arrays)
                body = text_of(traced.module).partition(b"^bb0")[2]  # Without the layouts.
                found.append((body, list(traced.written)))
        return found

    def _demands(self) -> dict[str, Any]:
        """What the code takes for granted that an array's dtype and shape do not show."""
        own, shapes = self._code(self._labels), self.shapes
        names = list(map(frame_names, self._leaves))
        tables = self._code(list(map(_like_frame, shapes, names)))
        # An array that stands for a frame has the example's columns, and so their names.
        uses_names = any(names) and self._code(list(map(like_pandas, shapes))) != tables
        plain = [_like_array(each if uses_names else None) for each in names]
        scalars = [isinstance(leaf, np.generic) for leaf in self._leaves]
        swapped = [
            x if each.rank or each.is_number else (np.asarray(x) if is_scalar else np.float64())
            for x, each, is_scalar in zip(self._leaves, self.inputs, scalars, strict=True)
        ]
        has_scalars = any(map(operator.is_not, swapped, self._leaves))
        needs_scalars = has_scalars and self._code(self._labels, leaves=swapped) != own
        has_frames = any(len(shape) == 2 for shape in shapes)
        mixed = list(map(functools.partial(_like_frame, is_mixed=True), shapes, names))
        needs_columns = has_frames and self._code(mixed) != tables
        categorical = list(map(as_categories, self._labels, map(len, shapes)))
        needs_numbers = self._code(categorical) != own
        return {
            "libraries": list(map(library_of, self._leaves)),
            "any_library": own == tables == self._code(plain),
            "c_order": self._code(self._labels, in_c_order=False) != own,
            "scalars": scalars if needs_scalars else None,
            "columns": list(map(narrow_names, self._leaves)) if needs_columns else None,
            "categories": list(map(has_categories, self._leaves)) if needs_numbers else None,
            "nameless": self._nameless(own),
        }

    def _nameless(self, own: list[tuple[bytes, list[int]]]) -> list[list[int]]:
        """The matrices without names, alone or in pairs, for which names would change the code."""

        def names_matter(group: Sequence[int]) -> bool:
            labels = list(self._labels)
            for k in group:
                labels[k] = _like_array(tuple(f"{k}.{n}" for n in range(self.shapes[k][1])))
            return self._code(labels) != own

        matrices = [k for k, each in enumerate(self.inputs) if each.rank == 2 and not each.names]
        if not matrices or not names_matter(matrices):
            return []
        rest = [k for k in matrices if not names_matter([k])]
        pairs = filter(names_matter, itertools.combinations(rest, 2))
        return [*([k] for k in matrices if k not in rest), *map(list, pairs)]

    def _refuse_identities(self) -> None:
        """A file sees only a number's value, so an equal object must do for each sentinel."""
        sentinels, named = self._sentinels.values(), zip(self.inputs, self._leaves, strict=True)
        kinds = set(map(type, sentinels))
        tested = [x.name for x, leaf in named if x.name in self._compared and type(leaf) in kinds]
        floats = [k for k, leaf in enumerate(self._leaves) if type(leaf) is float]
        for each in {id(x): x for x in (*NANS, *sentinels) if floats and type(x) is float}.values():
            same, equal = dict.fromkeys(floats, each), {k: float(repr(each)) for k in floats}
            if self._code(self._labels, untraced=same) != self._code(self._labels, untraced=equal):
                tested = tested or [self.inputs[k].name for k in floats]
        if tested:
            raise TypeError(
                f"the function tests {' or '.join(tested):.200} by `is` or `in`, which a file "
                "cannot do; use == or np.isnan, or make that argument static"
            )

    def trace(self, shapes: Shapes, flags: dict[int, bool]) -> Traced:
        """For arrays in C order."""
        arrays = self._arrays(shapes)
        traced = trace(
            functools.partial(self._apply, dict, flags, self._labels), self._leaves, arrays
        )
        self.noted = self.conditions
        self._sentinels |= traced.state.sentinels
        self._compared.update(*traced.state.compared)
        if self._dicts - self._ordered:
            # Only a subclass can watch, and a function may tell that from a dict.
            watched = None
            with suppress(Exception):
                apply = functools.partial(self._apply, _WatchedDict, flags, self._labels)
                watched = trace(apply, self._leaves, arrays)
            if watched is None or text_of(watched.module) != text_of(traced.module):
                self._ordered |= self._dicts
        return traced

    def _apply(
        self, mapping: type, flags: dict[int, Any], labels: Sequence[Any], tensors: list[Tensor]
    ) -> Any:
        leaves = map(labelled, tensors, labels)
        remaining = (flags.get(number, leaf) for number, leaf in enumerate(leaves))
        tracer, args, kwargs, traced = current_tracer(), list[Any](), {}, {}
        assert tracer is not None
        self.conditions = tracer.conditions
        tracer.watcher.is_users.add(self._function)
        for number, argument in enumerate(self._arguments):
            if argument.is_traced:
                value = self._built(self._structures[argument.name], remaining, (number,), mapping)
                traced[argument.name] = value
            else:
                value = tracer.watcher.given(argument.value, argument.name)
            if isinstance(argument.place, int):
                args.append(value)
            elif argument.place is not None:
                kwargs[argument.place] = value
        containers = Containers(traced)
        result = follow(self._function, *args, **kwargs)
        for _, (name, *_) in containers.changed():
            raise TypeError(
                f"an exported function cannot add, replace or remove items of its argument {name}; "
                f"begin with {name} = {name}.copy(), or update the arrays in it in place"
            )
        first = result
        while isinstance(first, tuple | list | dict) and first:
            first = next(iter(first.values() if isinstance(first, dict) else first))
        self.leading = next(map(hint, getattr(first, "shape", ())[:1]), None)
        return result

    def _built(
        self, structure: Structure, tensors: Iterator[Any], position: trees.Position, mapping: type
    ) -> Any:
        if structure is None:
            return next(tensors)
        kind, keys, children = structure
        items = [
            self._built(child, tensors, (*position, k), mapping) for k, child in enumerate(children)
        ]
        kind = kind if keys is None else dict  # A file knows no subclass.
        built = unflatten((kind, keys, (None,) * len(items)), iter(items))
        if kind is dict:
            self._dicts.add(position)
        if kind is dict and mapping is _WatchedDict:
            built = _WatchedDict(built)
            built.notice = lambda: self._ordered.add(position)
        return built

    def describe(self, number_of: Callable[[Array], int]) -> dict[str, Any]:
        """The parameters as the file has them. All tracing must be done."""
        arguments = self._arguments
        self._refuse_identities()
        return {
            "parameters": [self._described(k, number_of) for k in range(len(arguments))],
            "demands": self._demands(),
            "positional": sum(argument.is_positional for argument in arguments),
            "keywords": [argument.name for argument in arguments if argument.is_extra_keyword],
        }

    def _described(self, number: int, number_of: Callable[[Array], int]) -> dict[str, Any]:
        argument = self._arguments[number]
        name, value, default = argument.name, argument.value, argument.default
        if not argument.is_traced:
            # Left out, it would mean a default for which there is no code.
            spelling = spelled(value)
            is_required = default is not _NONE and value is not default
            if is_required and spelling is None:
                raise TypeError(
                    f"{name} has a default, so it must be a value that another process can "
                    f"recognize, got {value!r:.60}; close over it instead"
                )
            is_required = is_required and spelling != spelled(default)
            return {"name": name, "fixed": spelling, "required": is_required}
        tree = trees.encode(self._structures[name], name, self._ordered, (number,))
        defaults = self._default(argument)
        return {
            "name": name,
            "tree": tree,
            "inputs": [
                {"dtype": each.dtype.name, "rank": each.rank, "number": each.is_number}
                | ({"names": each.names} if each.names else {})
                for each in self._inputs[name]
            ],
            "default": None if defaults is None else list(map(number_of, defaults)),
        }

    def _default(self, argument: Argument) -> list[Array] | None:
        """Its leaves, if they are of the example's types."""
        name, inputs = argument.name, self._inputs[argument.name]
        if argument.default is not _NONE:
            with suppress(TypeError, ValueError):
                leaves = trees.numbered(self._structures[name], argument.default, name, 0)
                leaves = [(k, in_order(inputs[k], leaf)) for k, leaf in leaves]
                # In another dtype, the function would compute something else with it.
                kinds = [(is_weak(leaf), as_array(leaf, name).dtype) for _, leaf in leaves]
                if kinds == [(inputs[k].is_number, inputs[k].dtype) for k, _ in leaves]:
                    return [accepted(inputs[k], leaf, as_array) for k, leaf in leaves]
        return None
