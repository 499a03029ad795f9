"""`load_paddle`: opens what `paddle.jit.save` of Paddle 3 writes. All else here loads on use."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .model import Model


def load_paddle(path: str | os.PathLike[str], *, target: str | None = None) -> Model:
    """A model that `paddle.jit.save` wrote, as a function that compiles on its first call.

    `path` is the prefix that was given to `paddle.jit.save`, or its `.json` or `.pdiparams` file.
    Paddle is not needed, and nothing is unpickled. A file that is damaged or foreign is a
    ValueError, and so is one with operators that are not supported, which are all listed.
    """
    from .model import load

    return load(path, target)
