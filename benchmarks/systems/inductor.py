"""PyTorch under `torch.compile`, for the exact shapes. It needs a C++ compiler."""

from typing import Any

import torch

from . import Case, Ways
from .torch import on_arrays, operators


def _compared(indices: Any, depth: int) -> Any:
    """Unlike a scatter, this fuses with what comes before and after."""
    return torch.eq(indices.unsqueeze(1), torch.arange(depth)).to(torch.float32)


def ways(case: Case) -> Ways:
    # All rows share the lambda's code, and PyTorch stops compiling one code after a few times.
    torch.compiler.reset()
    xp, program = operators(one_hot=_compared), case.program
    yield on_arrays(torch.compile(lambda *tensors: program(xp, *tensors), dynamic=False), case)
