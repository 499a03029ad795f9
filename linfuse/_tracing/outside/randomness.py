"""Refuses random draws in a traced function: each would be made once, and repeated for ever."""

import os
import pickle
import random
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from linfuse.dialect.support import scope

_SEEDED = (
    "default_rng Generator MT19937 PCG64 PCG64DXSM Philox Random RandomState SeedSequence SFC64"
)
DRAWING = ("pandas", "scipy", "sklearn")
"""Packages that draw from NumPy's shared generator unless they are given another."""
_HARMLESS = ("get_state", "getstate")


def is_generator(value: Any) -> bool:
    kinds: tuple[type, ...] = (random.Random,)
    if module := sys.modules.get("numpy.random"):
        kinds += (module.Generator, module.RandomState, module.BitGenerator)
    return issubclass(type(value), kinds)


def is_random(function: Any) -> bool:
    """Whether calling it draws numbers, or makes what does."""
    module = str(getattr(function, "__module__", ""))
    is_own = module.startswith("numpy.random") or module in ("random", "secrets")
    is_systems = function is os.urandom or (module, function.__name__) == ("uuid", "uuid4")
    return is_own or is_systems or is_generator(getattr(function, "__self__", None))


def refuse(what: str) -> NoReturn:
    message = (
        f"{what} draws random numbers, which would be drawn once, when the function is traced; "
        "draw them outside the jitted function, and pass them as an argument"
    )
    scope.refuse(TypeError(message))


def check_call(function: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """A generator that the function makes from a seed gives the same numbers in every call."""
    if not hasattr(function, "__name__") or not is_random(function):
        return
    has_seed = any(seed is not None for seed in (*args, *kwargs.values()))
    if (
        not (function.__name__ in _SEEDED.split() and has_seed)
        and function.__name__ not in _HARMLESS
    ):
        refuse(name)


class Draws:
    """Notices a draw that a library makes, by the states of the generators that it could reach."""

    def __init__(self) -> None:
        self._states: dict[int, tuple[Any, bytes, str]] = {}

    def watch(self, generators: Iterable[Any], name: str) -> None:
        for generator in generators:
            if id(generator) not in self._states and not isinstance(generator, random.SystemRandom):
                self._states[id(generator)] = generator, pickle.dumps(generator), name

    def watch_shared(self, name: str) -> None:
        """Only once a library is used, as another thread's draws look the same."""
        modules = filter(None, (random, sys.modules.get("numpy.random")))
        self.watch([getattr(module.shuffle, "__self__") for module in modules], name)  # noqa: B009

    def check(self) -> None:
        for generator, state, name in self._states.values():
            if pickle.dumps(generator) != state:
                refuse(name)
