"""Computes a Dask array once more, where Dask would hold all its blocks until they are used again.

Dask's own `graph_manipulation.bind` loses the dependencies of some layers, as of a rechunk.
"""

import enum
import functools
import itertools
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, DataNode, Task, TaskRef

UNREPEATABLE = ("shuffle", "choice")
"""In the names of Dask's own tasks that give another result each time."""


class _Skip(enum.Enum):
    SKIP = enum.auto()


SKIP = _Skip.SKIP
"""As what a reading waits for, it says that the reading is not needed."""

Block = Mapping[str, Any]
"""The blocks of the arguments that are read together, by name."""


def _checksums(block: Block) -> dict[str, int]:
    return {
        name: zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        for name, array in block.items()
        if array is not None
    }


def _leading(block: Block, checksums: dict[str, int]) -> Block:
    return block


def _verified(block: Block | _Skip, checksums: dict[str, int]) -> Block:
    if block is SKIP:
        return {"x": None, "weights": None}
    for name, checksum in _checksums(block).items():
        if checksum != checksums[name]:
            raise ValueError(
                f"{name} must give the same values each time that it is computed, as the fit "
                f"reads it more than once, but got others the second time; pass {name}.persist()"
            )
    return block


def _task(key: Any, function: Callable[..., Any], *needed: Any) -> Any:
    return Task(key, function, *map(TaskRef, needed))


def _run(node: Any, keys: Sequence[Any], *values: Any) -> Any:
    """The values after those of `keys` were only waited for."""
    if any(value is SKIP for value in values):
        return SKIP
    return node(dict(zip(keys, values, strict=False)))


def _repeatable_graph(x: Any, outputs: list[Any]) -> dict[Any, Any] | None:
    """None if its tasks may not work under other keys, or are known to give another result."""
    layers = x.__dask_graph__()
    if any(layer.annotations for layer in layers.layers.values()):
        return None
    if any(word in str(key) for key in layers for word in UNREPEATABLE):
        return None
    graph = dict(x.__dask_optimize__(layers, outputs))
    return graph if set(map(type, graph.values())) <= {Alias, DataNode, Task} else None


def _groups(graph: dict[Any, Any], outputs: list[Any]) -> Iterator[list[Any]]:
    """For each output, the keys of the tasks that it needs and no earlier one does."""
    seen = {key for key, node in graph.items() if type(node) is DataNode}
    for output in outputs:
        group, pending = [], [output]
        while pending:
            if (key := pending.pop()) in graph and key not in seen:
                seen.add(key)
                group.append(key)
                pending += sorted(graph[key].dependencies, key=str)
        yield group


class Source:
    """A Dask array of `Block`s that is read `first`, and then, if it `is_reread`, `again`.

    Each later block must have the checksums of the first. So all passes see the same data, and
    their result lines up with whatever else is computed from that.
    """

    def __init__(self, array: Any, is_reread: bool) -> None:
        self.first = self._array = array
        self._outputs = list(flatten(array.__dask_keys__()))
        self._graph = _repeatable_graph(array, self._outputs) if is_reread else None
        if self._graph is None:
            return
        self._sums, first = f"checksums-{tokenize(array.name)}", f"first-{tokenize(array.name)}"
        tasks = []
        for key in self._outputs:
            sums = (self._sums, *key[1:])
            tasks.append(_task(sums, _checksums, key))
            # Waiting for them keeps Dask from putting them off, and holding the block until then.
            tasks.append(_task((first, *key[1:]), _leading, key, sums))
        self.first = self._made_of(tasks, first, array)

    def again(self, after: Any) -> Any:
        """The array from tasks of its own. They wait for `after`, a delayed result of `first`."""
        if (graph := self._graph) is None:
            return self._array
        name, tasks = f"again-{tokenize(self._array.name, after.key)}", []
        groups = list(_groups(graph, self._outputs))
        renamed = {key: (f"for-{name}", n) for n, key in enumerate(itertools.chain(*groups))}
        for group in groups:
            # A block's other inputs wait for its first. Else Dask computes the first input of
            # all blocks before any second one.
            awaited = after.key
            for key in group:
                keys = sorted(graph[key].dependencies, key=str)
                needed = [renamed.get(other, other) for other in keys]
                if not any(other in renamed for other in keys):
                    needed.append(awaited)
                    awaited = renamed[key] if awaited == after.key else awaited
                run = functools.partial(_run, graph[key], keys)
                tasks.append(_task(renamed[key], run, *needed))
        for key in self._outputs:
            place = key[1:]
            tasks.append(_task((name, *place), _verified, renamed[key], (self._sums, *place)))
        return self._made_of(tasks, name, self.first, after)

    def _made_of(self, tasks: list[Any], name: str, *needed: Any) -> Any:
        graph = HighLevelGraph.from_collections(name, {task.key: task for task in tasks}, needed)
        return da.Array(graph, name, self._array.chunks, meta=da.utils.meta_from_array(self._array))
