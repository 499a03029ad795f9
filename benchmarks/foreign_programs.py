"""Writes the programs of foreign.py into a folder, as PyTorch and JAX produce them.

It runs in a process of its own, because IREE's bindings cannot share one with linfuse.
"""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from foreign_inputs import COPIES, DEPTH, LAYERS, WIDTH, inputs

sys.path.append(str(Path(__file__).parents[1] / "examples" / "producers"))
from_jax, from_torch = map(importlib.import_module, ["from_jax", "from_torch"])

TORCH: dict[str, Callable[..., Any]] = {
    "bucketize": torch.bucketize,
    "one_hot": lambda ids: torch.nn.functional.one_hot(ids, DEPTH),
    "repeat-rows": lambda x: torch.repeat_interleave(x, COPIES, 0),
    "repeat-columns": lambda x: torch.repeat_interleave(x, COPIES, 1),
}
JAX: dict[str, Callable[..., Any]] = {
    "bucketize": lambda x, edges: jnp.searchsorted(edges, x),
    "digitize": lambda x, edges: jnp.digitize(x, edges, right=True),
    "one_hot": lambda ids: jax.nn.one_hot(ids, DEPTH),
    "repeat-rows": lambda x: jnp.repeat(x, COPIES, 0),
    "repeat-columns": lambda x: jnp.repeat(x, COPIES, 1),
}


def as_module(function: Callable[..., Any]) -> Any:
    return type("Program", (torch.nn.Module,), {"forward": lambda _, *xs: function(*xs)})()


def write_operators(folder: Path) -> None:
    for name, arrays in inputs("int64").items():
        if function := TORCH.get(name.split()[0]):
            tensors = [torch.from_numpy(array) for array in arrays]
            free = tuple(dict.fromkeys(range(x.ndim), torch.export.Dim.DYNAMIC) for x in tensors)
            for producer, shapes in (("PyTorch", None), ("PyTorch, dynamic sizes", [free])):
                text = from_torch.to_linalg(as_module(function), *tensors, dynamic_shapes=shapes)
                (folder / f"{name}; {producer}.mlir").write_text(text)
    for name, arrays in inputs("int32").items():
        (folder / f"{name}; JAX.mlir").write_text(from_jax.to_linalg(JAX[name.split()[0]], *arrays))


def write_model(folder: Path) -> None:
    layers = [x for _ in range(LAYERS) for x in (torch.nn.Linear(WIDTH, WIDTH), torch.nn.GELU())]
    model, x = torch.nn.Sequential(*layers).eval(), torch.randn(8, WIDTH)
    (folder / "model.mlir").write_text(from_torch.to_linalg(model, x))
    parameters = sum(parameter.numel() for parameter in model.parameters())
    np.savez(folder / "model.npz", x=x.numpy(), y=model(x).detach().numpy(), parameters=parameters)


if __name__ == "__main__":
    write_operators(Path(sys.argv[1]))
    write_model(Path(sys.argv[1]))
