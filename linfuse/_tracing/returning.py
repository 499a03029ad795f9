"""What a call returns, from the results of its code and the arguments that it has updated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linfuse._support.trees import Structure, leaf_count, leaves_like, unflatten
from linfuse.dialect.support.lazy import cached_property
from linfuse.runtime.inputs.times import Zone, as_column
from linfuse.runtime.outputs import Outputs, as_target
from linfuse.runtime.signature import ArraySpec


@dataclass(frozen=True)
class Returns:
    structure: Structure
    arguments: dict[int, int] = field(default_factory=dict)
    """An updated argument is returned itself. This has its number, by its leaf's place."""
    zones: dict[int, Zone] = field(default_factory=dict)
    """Of the code's results that are zoned times, and become columns again."""

    @cached_property
    def count(self) -> int:
        """Of the code's results that are returned."""
        return leaf_count(self.structure) - len(self.arguments)

    def packer(self) -> Callable[..., Any] | None:
        """For the dispatcher, which gives it the code's results and then those arguments."""
        if self.structure is None:
            return None
        if self.structure[0] is type(None):
            return type(None)
        if self.structure[0] is tuple and not any(self.structure[2]) and not self.arguments:
            return tuple

        return lambda *given: self._filled(given[: self.count], given[self.count :])

    def _filled(self, results: Sequence[Any], arguments: Sequence[Any]) -> Any:
        leaves = list(results[: self.count])
        for place, argument in zip(self.arguments, arguments, strict=True):
            leaves.insert(place, argument)
        return unflatten(self.structure, iter(leaves))

    def outputs_in(self, out: Any, arrays: Sequence[Any]) -> list[Any] | None:
        """Those of the arrays in `out=` that the code writes."""
        if out is None:
            return None
        if self.zones:
            raise TypeError("out= cannot take times that have a zone, which an array would lose")
        given = leaves_like(self.structure, out, "out")
        for place, number in self.arguments.items():
            spec = ArraySpec(arrays[number].dtype, (), None)
            Outputs([given[place]], [spec], ()).of_shape(0, arrays[number].shape)
        return [array for place, array in enumerate(given) if place not in self.arguments]

    def result(self, results: Sequence[Any], values: Sequence[Any], out: Any) -> Any:
        """`values` are the arguments as the caller has them."""
        arguments = [values[number] for number in self.arguments.values()]
        if out is not None and arguments:
            given = leaves_like(self.structure, out, "out")
            for place, argument in zip(self.arguments, arguments, strict=True):
                np.copyto(as_target(given[place], "out"), np.asarray(as_target(argument, "out")))
            arguments = [given[place] for place in self.arguments]
        if self.zones:
            zones = map(self.zones.get, range(len(results)))
            results = [
                as_column(x, zone) if zone else x for x, zone in zip(results, zones, strict=True)
            ]
        return self._filled(results, arguments)
