"""The dtypes that compiled code reads."""

import importlib
import re
from typing import Any

import numpy as np

from .attoseconds import LENGTHS

DTYPES = (
    *"bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split(),
    "bfloat16",
)
SUPPORTED = set(map(np.dtype, DTYPES[:-1]))

TIME_NAME = re.compile(
    rf"(datetime|timedelta)64(\[([1-9][0-9]{{0,9}})?(?P<unit>{'|'.join(LENGTHS)})\])?"
)


def dtype_named(name: str) -> np.dtype[Any]:
    """For times, or one of DTYPES. ml_dtypes is loaded only here, as that takes half a second."""
    if TIME_NAME.fullmatch(name):
        return np.dtype(name)
    if name not in DTYPES:
        raise KeyError(name)
    kind = importlib.import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name
    dtype: np.dtype[Any] = np.dtype(kind)
    SUPPORTED.add(dtype)
    return dtype
