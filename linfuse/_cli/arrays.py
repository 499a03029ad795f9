"""Arrays in `.npy` and `.npz` files. Nothing is pickled or unpickled."""

import os
import tokenize
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from linfuse._support.files import opened, replacing, wrong_kind
from linfuse.runtime.inputs.arrays import Array, as_array
from linfuse.runtime.inputs.dtypes import dtype_named

_RAW_PAIRS = np.dtype("V2")
"""The format has no bfloat16. `np.save` writes it as this, so that is what this means here."""


def read(name: str) -> Array:
    with opened(Path(name)) as (file, start):
        if not start.startswith(npy.MAGIC_PREFIX):
            raise wrong_kind("a .npy file, as numpy.save writes", start)
        try:
            array = npy.read_array(file, allow_pickle=False)
        except (ArithmeticError, MemoryError, SyntaxError, TypeError, tokenize.TokenError) as error:
            raise ValueError(f"it cannot be read: {error}") from None
    return as_array(
        array.view(dtype_named("bfloat16")) if array.dtype == _RAW_PAIRS else array, name
    )


def is_archive(names: Sequence[str]) -> bool:
    return len(names) == 1 and names[0].lower().endswith(".npz")


def _write(file: IO[bytes], array: Array) -> None:
    raw = array.view(_RAW_PAIRS) if array.dtype.name == "bfloat16" else array
    npy.write_array(file, raw, allow_pickle=False)


def write(names: Sequence[str], results: dict[str, Array]) -> None:
    """No file is replaced before all are written."""
    if not is_archive(names) and len(names) != len(results):
        raise ValueError(
            f"the program has {len(results)} results, so -o must be given once for each, "
            f"or name one .npz file; got {len(names)}"
        )
    if len(set(map(os.path.realpath, names))) < len(names):
        raise ValueError(f"-o must name different files, got {', '.join(names)}")
    with ExitStack() as stack:
        if is_archive(names):
            archive = stack.enter_context(
                zipfile.ZipFile(stack.enter_context(replacing(names[0])), "w")
            )
            for key, array in results.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    _write(member, array)
            return
        for name, array in zip(names, results.values(), strict=True):
            _write(file := stack.enter_context(replacing(name)), array)
            file.flush()
