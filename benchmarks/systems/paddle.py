"""Paddle in its dynamic mode. Tensors share the arrays' memory."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import paddle
from paddle.nn import functional

from . import Case, Way, Ways

OPERATORS = SimpleNamespace(
    one_hot=functional.one_hot,
    repeat=paddle.repeat_interleave,
    **{name: getattr(paddle, name) for name in ("bucketize", "sum", "max", "exp", "log")},
)
BUILT_IN: dict[str, Callable[..., Any]] = {
    "softmax": functional.softmax,
    "fused-xent": lambda *tensors: functional.cross_entropy(*tensors, reduction="none").flatten(),
}


def _on_arrays(function: Callable[..., Any], case: Case) -> Way:
    return lambda: np.from_dlpack(function(*[paddle.from_dlpack(array) for array in case.inputs]))


def ways(case: Case) -> Ways:
    if case.name in BUILT_IN:
        yield _on_arrays(BUILT_IN[case.name], case)
    yield _on_arrays(partial(case.program, OPERATORS), case)
