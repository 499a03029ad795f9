"""PyTorch in eager mode. Tensors share the arrays' memory."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

from . import Case, Way, Ways

BUILT_IN: dict[str, Callable[..., Any]] = {
    "softmax": lambda logits: logits.softmax(1),
    "fused-xent": partial(torch.nn.functional.cross_entropy, reduction="none"),
}


def operators(**replaced: Callable[..., Any]) -> SimpleNamespace:
    usual = {name: getattr(torch, name) for name in ("bucketize", "exp", "log", "sum")}
    usual |= {"max": torch.amax, "one_hot": _scattered, "repeat": torch.repeat_interleave}
    return SimpleNamespace(**usual | replaced)


def _scattered(indices: Any, depth: int) -> Any:
    """PyTorch's own one_hot makes int64, which a second pass would have to convert."""
    rows = torch.zeros((len(indices), depth), dtype=torch.float32)
    return rows.scatter_(1, indices.unsqueeze(1), 1)


def _stacked(x: Any, count: int, axis: int) -> Any:
    return torch.stack([x] * count, axis + 1).flatten(axis, axis + 1)


def on_arrays(function: Callable[..., Any], case: Case) -> Way:
    return lambda: function(*[torch.from_numpy(array) for array in case.inputs]).numpy()


def ways(case: Case) -> Ways:
    if case.name in BUILT_IN:
        yield on_arrays(BUILT_IN[case.name], case)
    yield on_arrays(partial(case.program, operators()), case)
    if case.name.startswith("repeat"):
        yield on_arrays(partial(case.program, operators(repeat=_stacked)), case)
