"""The call that `export` is given, and the function traced for variations of that call."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from linfuse._compiling.cache import NOT_AN_ARRAY
from linfuse._support.numbers import require_few
from linfuse._support.trees import Structure, flatten, leaf_names, unflatten
from linfuse._tracing.editing import Containers
from linfuse._tracing.labelled import (
    labelled,
    labels_of,
)
from linfuse._tracing.tracer import Traced, Tracer, current_tracer, follow, is_weak, trace
from linfuse.dialect.core.sizes import hint
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import DType, is_time
from linfuse.dialect.support.guards import Guard, Role
from linfuse.runtime.gpu.importing import as_any_array

from . import trees
from .arguments import Argument
from .binding import names_of
from .description import Input
from .ir_text import text_of
from .refusals import refusable
from .solving import Sizes

MAX_FLAGS = 4
"""The most bools among the inputs. Each doubles the number of traces."""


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


def _tracer() -> Tracer:
    tracer = current_tracer()
    assert tracer is not None
    return tracer


def _refuse_times(dtype: DType, name: str) -> None:
    if is_time(dtype):
        raise TypeError(
            f"an exported function cannot take or return times or durations, but {name} is "
            f"{dtype}; pass and return their counts as int64, and use astype inside the function"
        )


class Example:
    def __init__(self, function: Callable[..., Any], arguments: Sequence[Argument]) -> None:
        self._function, self.arguments = function, arguments
        if len({argument.name for argument in arguments}) < len(arguments):
            names = [argument.name for argument in arguments]
            raise TypeError(f"to be exported, arguments must have different names, got {names}")
        self.structures: dict[str, Structure] = {}
        self.inputs_of: dict[str, list[Input]] = {}
        """The leaves of each argument that is traced."""
        self.leaves: list[Any] = []
        self.shapes: list[tuple[int, ...]] = []
        # What the traces so far have shown.
        self._dicts = set[trees.Position]()
        self.ordered = set[trees.Position]()
        """The dicts of which the function may look at the order."""
        self.sentinels: dict[int, Any] = {}
        """The objects that the function compares with others by `is`."""
        self.compared = set[str]()
        """The names of the inputs that it compares so."""
        for argument in (argument for argument in arguments if argument.is_traced):
            leaves: list[Any] = []
            structure = self.structures[argument.name] = flatten(argument.value, leaves)
            own = self.inputs_of[argument.name] = []
            for leaf, name in zip(leaves, leaf_names(structure, argument.name), strict=True):
                try:
                    array = as_any_array(leaf, name)
                except TypeError as error:
                    raise TypeError(
                        f"{error}{NOT_AN_ARRAY * (not hasattr(leaf, 'shape'))}"
                    ) from None
                _refuse_times(array.dtype, name)
                self.leaves.append(leaf)
                own.append(Input(name, array.dtype, array.ndim, is_weak(leaf), names_of(leaf)))
                self.shapes.append(tuple(array.shape))
        self.inputs = [each for own in self.inputs_of.values() for each in own]
        self.sizes: Sizes = {
            (k, axis): size
            for k, shape in enumerate(self.shapes)
            for axis, size in enumerate(shape)
        }
        require_few(self.leaves, (each.name for each in self.inputs))
        self.labels = labels_of(self.leaves, may_compare=False)

    def flags(self) -> list[dict[int, bool]]:
        """Each combination of values for the inputs that are bools, the example's first."""
        given = {k: leaf for k, leaf in enumerate(self.leaves) if type(leaf) is bool}
        if len(given) > MAX_FLAGS:
            names = ", ".join(self.inputs[k].name for k in given)
            raise TypeError(
                f"to be exported, a function can take {MAX_FLAGS} bools, as it is traced for each "
                f"combination, got {names:.200}; pass them in an array, or make some static"
            )
        choices = itertools.product(*((flag, not flag) for flag in given.values()))
        return [dict(zip(given, values, strict=True)) for values in choices]

    def _arrays(self, sizes: Sizes, in_c_order: bool = True) -> list[Any]:
        """Stand-ins for arrays of these sizes, some of which would not fit in memory."""
        shapes = [[sizes[k, axis] for axis in range(x.rank)] for k, x in enumerate(self.inputs)]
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

    def code(
        self,
        labels: Sequence[Any],
        in_c_order: bool = True,
        leaves: Sequence[Any] | None = None,
        untraced: dict[int, Any] | None = None,
    ) -> list[tuple[bytes, list[int]]]:
        """What the function does in a variation of the example, for comparing with another."""
        found, arrays = [], self._arrays(self.sizes, in_c_order)
        for flags in self.flags():
            with refusable():
                apply = functools.partial(self._apply, dict, flags | (untraced or {}), labels)
                traced = trace(apply, leaves or self.leaves, arrays)
                body = text_of(traced.module).partition(b"^bb0")[2]  # Without the layouts.
                found.append((body, list(traced.written)))
        return found

    def trace(
        self,
        sizes: Sizes,
        flags: dict[int, bool],
        conditions: dict[Guard, Role],
        broadcasts_at_run_time: bool,
    ) -> tuple[Traced, int | None]:
        """The trace for arrays in C order, and the first size of its first result.

        The guards and checks go to `conditions`, which has them even if the function raises.
        """
        arrays, leading = self._arrays(sizes), list[int | None]()

        def apply(mapping: type, tensors: list[Tensor]) -> Any:
            _tracer().broadcasts_at_run_time = broadcasts_at_run_time
            return self._apply(mapping, flags, self.labels, tensors)

        def apply_and_note(tensors: list[Tensor]) -> Any:
            _tracer().conditions = conditions
            first = result = apply(dict, tensors)
            while isinstance(first, tuple | list | dict) and first:
                first = next(iter(first.values() if isinstance(first, dict) else first))
            leading.extend(map(hint, getattr(first, "shape", ())[:1]))
            return result

        traced = trace(apply_and_note, self.leaves, arrays)
        for dtype in traced.dtypes:
            _refuse_times(dtype, "a result")
        self.sentinels |= traced.state.sentinels
        self.compared.update(*traced.state.compared)
        if self._dicts - self.ordered:
            # Only a subclass can watch, and a function may tell that from a dict.
            watched = None
            with refusable():
                watched = trace(functools.partial(apply, _WatchedDict), self.leaves, arrays)
            if watched is None or text_of(watched.module) != text_of(traced.module):
                self.ordered |= self._dicts
        return traced, next(iter(leading), None)

    def _apply(
        self, mapping: type, flags: dict[int, Any], labels: Sequence[Any], tensors: list[Tensor]
    ) -> Any:
        leaves = map(labelled, tensors, labels)
        remaining = (flags.get(number, leaf) for number, leaf in enumerate(leaves))
        tracer, args, kwargs, traced = _tracer(), list[Any](), {}, {}
        tracer.watcher.is_users.add(self._function)
        for number, argument in enumerate(self.arguments):
            if argument.is_traced:
                value = self._built(self.structures[argument.name], remaining, (number,), mapping)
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
            built.notice = lambda: self.ordered.add(position)
        return built
