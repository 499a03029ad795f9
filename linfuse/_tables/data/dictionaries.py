"""Looks up the entries of Arrow's dictionaries. pyarrow would trust their offsets and views."""

from typing import Any

import numpy as np

from linfuse._tables.kernels.layouts import INLINE, VIEW
from linfuse.runtime.inputs.arrays import Array

from .arrow import pa, pc

DAMAGED = "has a value that lies outside its buffers, so the Arrow array is damaged"


def entries_at(dictionary: Any, indices: Any) -> Any:
    """Only the entries in use are read, since a small batch may share a large dictionary."""
    used = indices.unique().drop_null()
    places = used.to_numpy()
    if ((places < 0) | (places >= len(dictionary))).any():
        raise ValueError(DAMAGED)
    if dictionary.null_count:
        places = places[dictionary.is_valid().take(used).to_numpy(zero_copy_only=False)]
    if len(places) and not _are_within_buffers(dictionary, places.astype(np.intp)):
        raise ValueError(DAMAGED)
    if not pa.types.is_string_view(dictionary.type):
        return dictionary.take(indices)
    _, views, *buffers = dictionary.buffers()  # pyarrow cannot take from views.
    own = np.frombuffer(views or b"", f"V{VIEW}", dictionary.offset + len(dictionary))
    buffers[:0] = None, pa.py_buffer(own[dictionary.offset :][places].tobytes())
    texts = pa.Array.from_buffers(dictionary.type, len(places), buffers).cast(pa.large_string())
    return texts.take(pc.index_in(indices, pa.array(places)))


def decoded(chunk: Any) -> Any:
    """The values of a dictionary array."""
    return entries_at(chunk.dictionary, chunk.indices)


def _are_within_buffers(array: Any, places: Array) -> bool:
    type, end = array.type, array.offset + len(array)
    if pa.types.is_string_view(type):
        _, views, *buffers = array.buffers()
        words = np.frombuffer(views, np.uint32, 4 * end).reshape(end, 4)[places + array.offset]
        lengths, _, numbers, starts = words[words[:, 0] > INLINE].astype(np.int64).T
        sizes = np.array([*map(_size, buffers), 0])
        return bool((starts + lengths <= sizes.take(numbers, mode="clip")).all())
    if pa.types.is_string(type) or pa.types.is_large_string(type):
        _, offsets, content = array.buffers()
        own = np.frombuffer(offsets, "i4" if pa.types.is_string(type) else "i8", end + 1)
        starts, stops = own[places + array.offset], own[places + array.offset + 1]
        return bool(((0 <= starts) & (starts <= stops) & (stops <= _size(content))).all())
    return True


def _size(buffer: Any) -> int:
    return 0 if buffer is None else int(buffer.size)
