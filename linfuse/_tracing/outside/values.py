"""The two forms of a stand-in's values, an array and a tensor, and how they are kept in step."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from linfuse.dialect.core import views
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.tensor import Link, Tensor
from linfuse.runtime.inputs.arrays import Array

from .base import BaseWatcher
from .kinds import is_constant
from .loans import NextUpdate
from .state import have_same_bits


class Recipe(NamedTuple):
    """Gives the values of some moment, which nobody may change."""

    compute: Callable[[], Any]
    depth: int = 0


class Values(ABC):
    watcher: BaseWatcher
    owner: Owner

    @property
    def is_known(self) -> bool:
        """Whether Python can have them: no traced value has been written into their memory."""
        owner = self.owner
        return owner.traced is None or owner.traced._memory.updates == owner.known_at

    @property
    def is_plain(self) -> bool:
        """Whether Python has them already."""
        return self.owner.plain is not None and self.is_known

    @property
    def is_untouched(self) -> bool:
        """Whether only NumPy has worked on them, and nothing outside has them."""
        return self.is_plain and self.owner.traced is None and not self.owner.is_outside

    def described(self) -> Any:
        """What has their dtype and shape."""
        return self.array() if self.is_plain else self.tensor(False)

    def python_type(self) -> type:
        if self.is_plain:
            return type(self.array())
        return np.ndarray if self.owner.traced is None else self.tensor(False)._python_type()

    @abstractmethod
    def array(self) -> Any:
        """Of known values. From now on the code depends on all that they were computed from."""

    @abstractmethod
    def tensor(self, is_shared: bool) -> Tensor: ...

    @abstractmethod
    def has_tensor(self, x: Tensor) -> bool: ...

    @abstractmethod
    def within(self, memory: Any) -> Any:
        """This array, if its owner were `memory`."""


class Owner(Values):
    """Of an array that is no view. It has a `plain` array, or a `recipe` for one."""

    is_outside = False

    def __init__(
        self,
        watcher: BaseWatcher,
        plain: Array | None = None,
        recipe: Recipe | None = None,
        traced: Tensor | None = None,
        refusal: str | None = None,
    ) -> None:
        self.watcher, self.plain, self.recipe, self.traced = watcher, plain, recipe, traced
        self.refusal = refusal
        """Why no traced value can be written into it."""
        self.known_at = 0 if traced is None else traced._memory.updates
        self._last: Array | None = None
        """What `plain` held when the tensor was last made to agree with it."""

    @property
    def owner(self) -> Owner:  # type: ignore[override]
        return self

    def has_tensor(self, x: Tensor) -> bool:
        return x is self.traced

    def within(self, memory: Any) -> Any:
        return memory

    def array(self) -> Any:
        if self.plain is None:
            assert self.recipe is not None
            self._last = self.recipe.compute()
            is_array = isinstance(self._last, np.ndarray)
            self.plain = self._last.copy("K") if is_array else self._last
        return self.plain

    def snapshot(self) -> Recipe:
        if self.plain is None:
            assert self.recipe is not None
            return self.recipe
        is_fixed = not isinstance(self.plain, np.ndarray) or is_constant(self.plain)
        copy = self.plain if is_fixed else self.plain.copy("K")
        return Recipe(lambda: copy)

    def next_update(self) -> NextUpdate:
        lent = self.plain

        def line() -> str | None:
            if self.traced is None or (self.is_known and self.plain is lent):
                return None
            return self.traced._memory.first_update

        return line

    def defer(self, recipe: Recipe) -> None:
        """After the tensor was updated with known values."""
        assert self.traced is not None
        self.plain, self.recipe, self.known_at = None, recipe, self.traced._memory.updates

    def tensor(self, is_shared: bool) -> Tensor:
        if self.traced is None:
            assert self.plain is not None
            constant = as_tensor(self.plain, "an array")
            if self.refusal or not self.plain.flags.writeable:
                return unwritable(constant, self.refusal)
            if not is_shared:
                return constant
            self.traced, self._last = constant, self.plain.copy("K")
        self.follow_changes()
        return self.traced

    def follow_changes(self) -> None:
        """NumPy may have written into the plain array."""
        plain, last = self.plain, self._last
        if isinstance(plain, np.ndarray) and last is not None and self.is_known:
            if not have_same_bits(plain, last):
                self._last = plain.copy("K")
                updated = views.update(self.tensor(True), as_tensor(plain, "an array"))
                self.known_at = updated._memory.updates


class Outside(Owner):
    """Of an array from outside. `argument` makes it a hidden one, and `contents` watches those."""

    is_outside = True

    def __init__(
        self, watcher: BaseWatcher, argument: Callable[[], Tensor], contents: Callable[[], Array]
    ) -> None:
        super().__init__(watcher, recipe=Recipe(functools.cache(contents)))
        self._argument = argument

    def tensor(self, is_shared: bool) -> Tensor:
        if self.traced is None:
            self.traced = self._argument()
        return super().tensor(is_shared)


class View(Values):
    """`take` gives it of the base's array, and `trace` gives its tensor, or is that."""

    def __init__(
        self, base: Values, take: Callable[[Any], Any], trace: Callable[[], Any] | Tensor
    ) -> None:
        self.watcher, self.owner = base.watcher, base.owner
        self._base, self._take, self._trace = base, take, trace
        self._taken: tuple[Any, Any] | None = None
        """The owner's array, and this view of it."""

    def has_tensor(self, x: Tensor) -> bool:
        return x is self._trace

    def is_of(self, memory: Array, view: Array) -> View:
        self._taken = memory, view
        return self

    def within(self, memory: Any) -> Any:
        if self._taken is not None and self._taken[0] is memory:
            return self._taken[1]
        return self._take(self._base.within(memory))

    def array(self) -> Any:
        memory = self.owner.array()
        self._taken = memory, self.within(memory)
        return self._taken[1]

    def tensor(self, is_shared: bool) -> Tensor:
        self.owner.follow_changes()
        if isinstance(self._trace, Tensor):
            return self._trace
        if self.is_plain and not self.owner.is_outside:
            if not is_shared or self.owner.refusal:
                return unwritable(as_tensor(self.array(), "an array"), self.owner.refusal)
        try:
            view = self._trace()
            if not isinstance(view, Tensor):
                raise TypeError("it is a view that jit cannot make")
        except TypeError:
            if not self.is_known:
                raise
            return unwritable(as_tensor(self.array(), "an array"), "a view that a library has made")
        if self.owner.traced is not None:
            self._trace = view
        return view


def unwritable(x: Tensor, refusal: str | None) -> Tensor:
    """`x` as a read-only array, or with a `refusal`, as one that jit could not write back."""

    def refuse(*_: Any) -> NoReturn:
        raise TypeError(
            f"a traced value cannot be written into {refusal}; pass the array as an argument, "
            "or update a copy() of it"
        )

    return views.view_of(Link(x, Tensor.detached, refuse if refusal else None, list))
