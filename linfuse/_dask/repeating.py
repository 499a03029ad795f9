"""Computes a Dask array once more, where Dask would hold all its blocks until they are used again.

Dask's own `graph_manipulation.bind` loses the dependencies of some layers, as of a rechunk.
"""

import functools
from collections.abc import Sequence
from typing import Any

import dask.array as da
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, DataNode, Task, TaskRef


def _run(node: Any, keys: Sequence[Any], *values: Any) -> Any:
    """A value after those of `keys` was only waited for."""
    return node(dict(zip(keys, values, strict=False)))


def again(x: Any, after: Any) -> Any:
    """`x` from tasks of its own, which wait for the delayed `after`.

    Data in the graph and persisted blocks are shared. So is all of a graph whose tasks may not
    work under other keys: one with annotations, or a shuffle between workers.
    """
    layers, outputs = x.__dask_graph__(), list(flatten(x.__dask_keys__()))
    if any(layer.annotations for layer in layers.layers.values()):
        return x
    graph = dict(x.__dask_optimize__(layers, outputs))
    if any(type(node) not in (Alias, DataNode, Task) for node in graph.values()):
        return x

    name = f"again-{tokenize(x.name, after.key)}"
    tasks = (key for key, node in graph.items() if type(node) is not DataNode)
    renamed: dict[Any, Any] = {
        key: (f"for-{name}", number) for number, key in enumerate(sorted(tasks, key=str))
    }
    renamed |= {key: (name, *key[1:]) for key in outputs}
    layer = {}
    for key, new in renamed.items():
        node = graph[key] if type(graph.get(key)) in (Alias, Task) else None
        if node is None:
            layer[new] = Alias(new, key)
            continue
        keys = sorted(node.dependencies, key=str)
        needed = [renamed.get(other, other) for other in keys]
        needed += [after.key] * (needed == keys)
        layer[new] = Task(new, functools.partial(_run, node, keys), *map(TaskRef, needed))
    whole = HighLevelGraph.from_collections(name, layer, [x, after])
    return da.Array(whole, name, x.chunks, meta=x._meta)
