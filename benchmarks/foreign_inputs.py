"""The sizes and arguments of the programs that foreign.py times."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

DEPTH, COPIES = 64, 4
LAYERS, WIDTH = 6, 2048


def inputs(id_dtype: str) -> dict[str, list[NDArray[Any]]]:
    """By the name of an operator, which a number of boundaries may follow."""
    rng = np.random.default_rng(0)
    x, matrix = rng.random(1_000_000, np.float32), rng.random((1000, 1000), np.float32)
    searches = {
        f"{name} {count}": [x, np.sort(rng.random(count, np.float32))]
        for name in ("bucketize", "digitize")
        for count in (16, 1000)
    }
    ids = rng.integers(0, DEPTH, 200_000).astype(id_dtype)
    return searches | {"one_hot": [ids], "repeat-rows": [matrix], "repeat-columns": [matrix]}
