"""Decides who does a piece of work on stand-ins: NumPy at once, or the compiled code in each call.

| The operands                            | The work                                            |
|-----------------------------------------|-----------------------------------------------------|
| include a traced value                  | is traced                                           |
| are all made of plain numbers           | is NumPy's, now, as any other work of Python's is   |
| include a size or an array from outside | is traced, and keeps a recipe for NumPy             |

The recipe runs only if Python asks for the result, as in `if table[2] > 3`. Only then does the code
depend on those sizes, and on the contents of those arrays.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from linfuse._support.operands import leaves, mapped
from linfuse.dialect.core import sizes, views
from linfuse.dialect.core.sizes import Size
from linfuse.dialect.core.stand_ins import StandIn
from linfuse.dialect.core.tensor import Tensor

from .arrays import KnownArray
from .base import BaseWatcher
from .kinds import is_array
from .loans import references_to
from .proxies import Proxy
from .values import Owner, Recipe, View

MAX_DEPTH, MAX_DEFERRED = 64, 2000
"""Operations in one recipe, and with a recipe in one trace. Beyond either, NumPy does the work: it
is a Python loop over the elements of an array, whose steps would each become code."""

_FLAGS = type(np.empty(0).flags)

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def is_traced(value: Any) -> bool:
    """Whether only the compiled code can know it."""
    kind = type(value)
    if kind is slice:
        return any(map(is_traced, (value.start, value.stop, value.step)))
    if kind is KnownArray:
        return not value._values.is_known
    if issubclass(kind, Size):
        return sizes.hint(value) is None
    return value.resolve is None if issubclass(kind, Tensor) else issubclass(kind, StandIn)


def _is_deferred(value: Any) -> bool:
    kind = type(value)
    if kind is slice:
        return any(map(_is_deferred, (value.start, value.stop, value.step)))
    return not value._values.is_plain if kind is KnownArray else issubclass(kind, Tensor | Size)


def plain_number(value: Any) -> Any:
    """A size, or a number that is made of sizes, as Python's. The code is specialized on it."""
    kind = type(value)
    if issubclass(kind, Size) and sizes.hint(value) is not None:
        return value._python_type()(int(value))
    if issubclass(kind, Tensor) and value.resolve is not None:
        return value.resolve() if value.weak else value.dtype.type(value.resolve())
    return value


@dataclass
class Operation:
    """`host` does the work on arrays, and `traced` on stand-ins and tensors."""

    watcher: BaseWatcher
    host: Callable[..., Any]
    traced: Callable[..., Any]

    def __call__(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], must_trace: bool = False
    ) -> Any:
        given = list(leaves((args, kwargs)))
        if any(map(is_traced, given)):
            return mapped(_as_given(given), self.traced(*args, **kwargs))
        may_defer = self.watcher.is_tracing and self.watcher.deferred < MAX_DEFERRED
        may_defer = may_defer and not any(issubclass(type(x), Proxy) for x in given)
        if not must_trace and not (may_defer and any(map(_is_deferred, given))):
            return self.on_host(args, kwargs)
        known = [x for x in given if type(x) is KnownArray]
        before = {x._values.owner: x._values.owner.snapshot() for x in known}
        depth = 1 + max((recipe.depth for recipe in before.values()), default=0)
        if depth > MAX_DEPTH and not must_trace:
            return self.on_host(args, kwargs)
        try:
            result = self.traced(*args, **kwargs)
        except (TypeError, ValueError, AttributeError):  # NumPy can do it, or says why not.
            if not all(owner.is_known for owner in before):
                raise
            return self.on_host(args, kwargs)
        updated = [owner for owner in before if not owner.is_known]
        shapes = (x.shape for x in leaves(result) if isinstance(x, Tensor))
        if not updated and any(sizes.hint(size) is None for shape in shapes for size in shape):
            return self.on_host(args, kwargs)  # Python may want its size, or broadcast it.
        self.watcher.deferred += 1
        return self._with_recipes((args, kwargs), result, before, updated, depth)

    def _with_recipes(
        self,
        arguments: Arguments,
        result: Any,
        before: dict[Owner, Recipe],
        updated: list[Owner],
        depth: int,
    ) -> Any:
        arguments = mapped(_as_it_is_now, arguments)

        @functools.cache
        def replay() -> tuple[list[Any], dict[Owner, Any]]:
            memories = {owner: recipe.compute() for owner, recipe in before.items()}
            memories |= {owner: memories[owner].copy("K") for owner in updated}
            return self._replayed(arguments, memories), memories

        for owner in updated:
            owner.defer(Recipe(lambda owner=owner: replay()[1][owner], depth))  # type: ignore[misc]
        given, numbers = list(leaves(arguments)), itertools.count()

        def known(x: Any) -> Any:
            number = next(numbers)
            if not isinstance(x := _as_given(given)(x), Tensor):
                return x
            for base in (each._values for each in given if type(each) is KnownArray):
                if base.owner.traced is not None and views.share_memory(x, base.owner.traced):
                    return KnownArray(View(base, self._taker(arguments, base, before, number), x))
            recipe = Recipe(lambda: replay()[0][number], depth)
            return KnownArray(Owner(self.watcher, recipe=recipe, traced=x))

        return mapped(known, result)

    def _replayed(self, arguments: Arguments, memories: dict[Owner, Any]) -> list[Any]:
        def value(x: Any) -> Any:
            if type(x) is KnownArray:
                return x._values.within(memories[x._values.owner])
            return self.watcher.real(x)

        args, kwargs = mapped(value, arguments)
        return list(leaves(self.host(*args, **kwargs)))

    def _taker(
        self, arguments: Arguments, base: Any, before: dict[Owner, Recipe], number: int
    ) -> Callable[[Any], Any]:
        """What gives result `number` again, for another array in the place of `base`."""

        def take(array: Any) -> Any:
            others = mapped(
                lambda x: array if type(x) is KnownArray and x._values is base else x, arguments
            )
            owners = {x._values.owner for x in leaves(others) if type(x) is KnownArray}
            return self._replayed(others, {x: before[x].compute() for x in owners})[number]

        return take

    def on_host(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The function gets the real objects. A traced value among them stays as it is."""
        watcher, given = self.watcher, list(leaves((args, kwargs)))
        real_args, real_kwargs = watcher.real((args, kwargs))
        known = [x for x in given if type(x) is KnownArray and x._values.is_known]
        arrays = [x._values.array() for x in known]
        before = list(map(references_to, arrays))
        try:
            result = self.host(*real_args, **real_kwargs)
        except ValueError as error:
            refusals = filter(None, (x._values.owner.refusal for x in known))
            if "read-only" in str(error) and (refusal := next(refusals, None)):
                raise TypeError(f"the function cannot update {refusal}") from error
            raise
        if not watcher.is_tracing:
            return result
        after = list(map(references_to, arrays))
        is_followed = any(is_array(x) or isinstance(x, _FLAGS) for x in leaves(result))
        for x, old, new in zip(known, before, after, strict=True):
            x._values.owner.follow_changes()
            if new > old and not is_followed:
                watcher.loans.note_kept(x._values.owner.next_update(), result)
        numbers = itertools.count()

        def adopted(value: Any) -> Any:
            number = next(numbers)
            if not is_array(value):
                return watcher.adopt(value)
            for x, array in zip(known, arrays, strict=True):
                if value is array:
                    return x
                if value.base is not None and np.may_share_memory(value, array):
                    return self._view(x, value, number, (args, kwargs))
            shared = (x for x in given if type(x) is np.ndarray and np.may_share_memory(x, value))
            return watcher.adopt(value, is_borrowed=next(shared, None) is not None)

        return mapped(adopted, result)

    def _view(self, base: KnownArray, view: Any, number: int, arguments: Arguments) -> KnownArray:
        args, kwargs = arguments = mapped(
            lambda x: x if x is base else _as_it_is_now(self.watcher.real(x)), arguments
        )

        def trace() -> Any:
            return list(leaves(self.traced(*args, **kwargs)))[number]

        values = View(base._values, self._taker(arguments, base._values, {}, number), trace)
        return KnownArray(values.is_of(base._values.owner.array(), view))


def _as_given(given: list[Any]) -> Callable[[Any], Any]:
    """An operation that returns its operand, as `+=` does, must return the stand-in."""

    def stand_in(result: Any) -> Any:
        if isinstance(result, Tensor):
            for x in given:
                if type(x) is KnownArray and x._values.has_tensor(result):
                    return x
        return result

    return stand_in


def _as_it_is_now(value: Any) -> Any:
    """For later, when the function may have changed it."""
    return value.copy() if type(value) in (list, np.ndarray) else value
