"""Python's numbers among the arguments: a long list of them reaches the code as one array."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from linfuse.dialect.core.compute import element
from linfuse.dialect.core.items import MAX_NUMBERS, Item
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.checks import check
from linfuse.runtime.inputs.dtypes import DTYPES
from linfuse.runtime.inputs.times import PYTHON_TIMES

MAX_APART = 64
"""Numbers in a list that are each an argument of their own. Each takes some milliseconds to
compile, and packing a list takes some microseconds in each call."""

MAX_RANK = 4
"""Of a list that is packed."""


class Packed(NamedTuple):
    """How the one array that the code gets becomes the list again."""

    containers: tuple[type, ...]
    kinds: type | tuple[type, ...]
    """The type of all numbers, or that of each."""

    def unpack(self, array: Any) -> Any:
        shape = list(map(int, array.shape))
        kinds = self.kinds if isinstance(self.kinds, tuple) else [self.kinds] * int(array.size)
        level = list(Item.all_of(array, kinds))
        for kind, size in zip(self.containers[::-1], shape[::-1], strict=True):
            level = [kind(level[start : start + size]) for start in range(0, len(level), size)]
        return level[0]


def packed(tree: Any) -> tuple[Packed, Any] | None:
    """For a long list of numbers, or of rows of numbers: its form, and its array."""
    containers, shape, level = list[type](), list[int](), [tree]
    while (kinds := set(map(type, level))) in ({list}, {tuple}):
        if len(lengths := set(map(len, level))) > 1 or len(shape) == MAX_RANK:
            return None
        containers, shape = [*containers, *kinds], [*shape, *lengths]
        level = list(itertools.chain.from_iterable(level))
    if len(level) <= MAX_APART:
        return None
    kind: Any = next(iter(kinds))
    if kinds == {int, float}:
        if any(type(x) is int and abs(x) > 1 << 53 for x in level):
            return None
        form, kind = Packed(tuple(containers), tuple(map(type, level))), float
    elif len(kinds) == 1 and (kind in (int, float) or _is_scalar(kind)):
        form = Packed(tuple(containers), kind)
    else:
        return None
    try:
        return form, np.array(level, kind).reshape(shape)
    except OverflowError:
        return None


def _is_scalar(kind: type) -> bool:
    return issubclass(kind, np.generic) and kind.__name__ in DTYPES


def require_none_of(sought: list[Any], array: Tensor, name: str) -> None:
    """The numbers of a packed list have lost their identities, so it may hold no equal one."""
    for number in sought:
        found = array == number if number == number else array != array
        message = (
            f"the function may look for {number} by `is`, which fails in {name}, a list of more "
            f"than {MAX_APART} numbers; use == or np.isnan"
        )
        check(element(~found.any()), ValueError, message)


def require_few(leaves: list[Any], names: Iterator[str]) -> None:
    """Compiling for each of so many numbers would take minutes."""
    numbers = [isinstance(leaf, (int, float, np.generic, *PYTHON_TIMES)) for leaf in leaves]
    if sum(numbers) > MAX_NUMBERS:
        last = list(itertools.compress(names, numbers))[-1]
        raise ValueError(
            f"a call can have {MAX_NUMBERS:,} separate numbers among its arguments, got "
            f"{sum(numbers):,}, such as {last}; pass them in an array, made by np.asarray"
        )
