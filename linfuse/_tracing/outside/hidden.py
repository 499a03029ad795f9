"""The arrays from outside: each is a hidden argument of the code, unless it is a constant."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from linfuse.dialect.core.tensor import Tensor
from linfuse.runtime.inputs.arrays import Array, layout_key

from .arrays import KnownArray
from .base import BaseWatcher
from .kinds import is_constant
from .state import MISSING, Constant, Input, Place, Read
from .values import Outside, Owner


class HiddenArguments:
    def __init__(self, watcher: BaseWatcher) -> None:
        self._watcher = watcher
        self._known: dict[int, tuple[Any, KnownArray, Place]] = {}
        """By identity: each array, its stand-in, and where it was first found."""
        self._shared: set[int] = set()
        """Those that were found in several places, which must go on holding the same one."""
        self._used: dict[int, tuple[Input, Any]] = {}
        self.values: list[Any] = []
        self.arrays: list[Any] = []
        """For the call that is being traced: as the user has them, and as the code does."""

    def stand_in(self, array: Any, place: Place) -> KnownArray | Tensor:
        if id(array) not in self._known:
            self._known[id(array)] = array, KnownArray(self._values(array, place)), place
        elif self._known[id(array)][2].identity != place.identity:
            self._shared.add(id(array))
        known, watcher = self._known[id(array)][1], self._watcher
        if watcher.state.compares_arrays and isinstance(known._values, Outside):
            if watcher.tracer.is_argument(array):  # So that `x is TABLE` holds.
                return known._as_tensor(is_shared=True)
        return known

    def _values(self, array: Any, place: Place) -> Owner:
        watcher = self._watcher
        if watcher.tracer.convert is None:
            frozen = np.asarray(array).view()
            frozen.flags.writeable = False
            refusal = f"{place.name}, of which the compiled function keeps a copy"
            return Owner(watcher, frozen, refusal=refusal)
        if isinstance(array, np.ndarray) and is_constant(array):
            watcher.state.conditions.append(Constant(array, place.name))
            return Owner(watcher, np.asarray(array))
        argument = functools.partial(self._argument, array, place)
        return Outside(watcher, argument, functools.partial(self._contents, array, place))

    def _input(self, array: Any, place: Place) -> tuple[Input, Any]:
        if id(array) not in self._used:
            converted = self._watcher.tracer.convert(array, place.name)  # type: ignore[misc]
            self._used[id(array)] = Input(place, type(array), layout_key(converted)), converted
        return self._used[id(array)]

    def _argument(self, array: Any, place: Place) -> Tensor:
        new, converted = self._input(array, place)
        self._watcher.state.inputs.append(new)
        self.values.append(array)
        self.arrays.append(converted)
        return self._watcher.tracer.argument(converted, array, is_outside=True)

    def _contents(self, array: Any, place: Place) -> Array:
        new, converted = self._input(array, place)
        new.contents = np.array(converted)
        return new.contents

    def real_of(self, value: Any) -> Any:
        """The user's own array, if `value` stands for one."""
        if type(value) is not KnownArray:
            return MISSING
        return next((array for array, x, _ in self._known.values() if x is value), MISSING)

    def publish(self, value: KnownArray, name: str) -> Any:
        """The array for a stand-in that the function stores outside."""
        if (real := self.real_of(value)) is not MISSING:
            return real
        values = value._values
        array, values.owner.refusal = values.array(), f"a view of {name}, made before it was stored"
        if values is values.owner and isinstance(array, np.ndarray):
            # From now on it is an array from outside, whose updates must reach that one.
            outside = self._watcher.wrap(array, name)
            vars(value)["_values"] = outside._values
            self._known[id(array)] = array, value, self._known[id(array)][2]
        return array

    def finish(self) -> None:
        """An array that is used is checked as an argument is, and not by its identity."""
        watcher = self._watcher
        for key, (array, known, place) in self._known.items():
            if not isinstance(known._values, Outside):
                continue
            # Even if only Python has read it, it must not be overwritten, or be an argument too.
            if key in self._used or watcher.state.compares_arrays:
                known._as_tensor()
            if key not in self._shared and place.identity in watcher.reads:
                if key in self._used:
                    del watcher.reads[place.identity]
                else:
                    watcher.reads[place.identity] = Read(place, type(array), by_type=True)

    def close(self) -> None:
        """The stand-ins refer back to this object, and hold values of the finished trace."""
        self._known.clear()
