"""Goes through arrays that may be larger than memory, a bounded chunk at a time."""

import importlib
import math
import mmap
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from linfuse.runtime.inputs.arrays import Array, as_array
from linfuse.runtime.inputs.sharing import comparable, may_change, owner_of
from linfuse.runtime.outputs import Outputs, as_target
from linfuse.runtime.signature import ArraySpec

CHUNK = 1 << 22
"""Elements of a chunk, or of its result. One that has to be converted takes up to 32 MB, and the
work on one is some thousand times a call's overhead."""

Chunk = tuple[slice, ...]


def is_mapped(value: Any) -> bool:
    """Whether it is a memory map, or a view of one."""
    return isinstance(owner_of(value), mmap.mmap)


def unconverted(value: Any, name: str) -> tuple[Array, np.dtype[Any]]:
    """As `as_array`, but a byte-swapped or unaligned array stays so; and its chunks' dtype."""
    if isinstance(value, np.ndarray) and not np.ma.is_masked(value):
        return np.asarray(value).view(), as_array(np.empty(0, value.dtype), name).dtype
    array = as_array(value, name)
    return array, array.dtype


def chunks_of(shape: Sequence[int], limit: int, cut_axes: int | None = None) -> Iterator[Chunk]:
    """Subscripts that cover an array in C order. Each selects up to `limit` elements, unless that
    needs more than the first `cut_axes` axes cut."""
    if not shape or cut_axes == 0:
        yield ()
        return
    step = limit // max(math.prod(shape[1:]), 1)
    for start in range(0, shape[0], step or 1):
        rest = 0 if step else cut_axes and cut_axes - 1
        for inner in chunks_of(shape[1:], limit, rest):
            yield (slice(start, start + (step or 1)), *inner)


@contextmanager
def counter(title: str, unit: str, total: int | None = None) -> Iterator[Callable[[int], Any]]:
    """A function that counts what is done, which a terminal shows."""
    if not getattr(sys.stderr, "isatty", bool)():
        yield lambda count: None
        return
    bar = importlib.import_module("tqdm").tqdm
    with bar(desc=title, total=total, unit=f" {unit}", unit_scale=True, leave=False) as shown:
        yield shown.update


def progress(title: str, total: int, *arrays: Any) -> AbstractContextManager[Callable[[int], Any]]:
    """A `counter` of elements, if the work is long and on memory maps."""
    is_long = total > CHUNK and any(map(is_mapped, arrays))
    return counter(title, "values", total) if is_long else nullcontext(lambda count: None)


def check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    Outputs([out], [ArraySpec(dtype, shape, None)], ()).of_shape(0, shape)


def apply_in_chunks(function: Callable[..., Array], x: Any, out: Any, cut_axes: int) -> Any:
    """`function(x, out=out)`, for one that treats each position on the first `cut_axes` axes
    alone, and keeps those axes first. Only `out` ever has the whole result."""
    source, dtype = unconverted(x, "x")
    if out is None:
        return function(source)
    view = as_target(out, "out")
    # The function refuses any other `out`, and knows why.
    target = np.asarray(view) if isinstance(view, np.ndarray) and view.flags.writeable else None
    if target is None or not cut_axes or not _can_be_cut(source, target, cut_axes):
        function(source, out=out if target is None else target)
        return out
    # No rows at all show the result's dtype and other axes, and meet the arguments' checks.
    model = function(np.empty((0, *source.shape[1:]), dtype))
    check_out(target, (len(source), *model.shape[1:]), model.dtype)
    with progress("encoding", target.size, source, target) as count:
        for chunk in chunks_of(source.shape, CHUNK * source.size // target.size, cut_axes):
            function(source[chunk], out=target[chunk])
            count(target[chunk].size)
    return out


def _can_be_cut(x: Array, out: Array, axes: int) -> bool:
    """Whether there are chunks, and none overwrites what a later one reads."""
    if not x.size or not out.size:
        return False
    written, read = comparable(out, x)
    if read.ctypes.data == written.ctypes.data and x.strides[:axes] == out.strides[:axes]:
        is_dense = x.flags.c_contiguous and out.flags.c_contiguous
        return is_dense or (x.shape, x.strides, x.itemsize) == (
            out.shape,
            out.strides,
            out.itemsize,
        )
    return not may_change(out, x)
