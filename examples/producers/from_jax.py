"""Writes a JAX function as linalg: `python from_jax.py model.mlir`.

It needs `jax` and `iree-base-compiler`, and must not import linfuse.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from iree_tools import lower

PASSES = ("iree-stablehlo-input-transformation-pipeline",)


def to_linalg(function: Callable[..., Any], *examples: Any) -> str:
    """The function, for arguments with the shapes and dtypes of `examples`."""
    return lower(jax.jit(function, keep_unused=True).lower(*examples).as_text(), *PASSES)


def model(x: jax.Array) -> jax.Array:
    return jax.nn.softmax(jnp.tanh(x) @ x.T)


if __name__ == "__main__":
    x, path = np.random.default_rng(0).random((4, 8), "float32"), Path(sys.argv[1])
    path.write_text(to_linalg(model, x))
    np.savez(path.with_suffix(".npz"), x=x, y=jax.jit(model)(x))
