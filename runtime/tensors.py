"""Other libraries' tensors on the host, as NumPy arrays over the same memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def from_dlpack(value: Any) -> NDArray[Any]:
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError):
        if not hasattr(value, "__array__"):
            raise
        return np.asarray(value)  # NumPy's DLPack has no bfloat16.
