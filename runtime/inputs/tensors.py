"""Other libraries' tensors: what a DLPack capsule leaves unsaid, and views of those on the host."""

from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .dlpack import CPU, PINNED, Described, capsule_of, describe


def needs_gradients(value: Any) -> bool:
    """PyTorch says so by `requires_grad`, and Paddle by `stop_gradient`."""
    return hasattr(type(value), "detach") and (
        getattr(value, "requires_grad", False) is True
        or getattr(value, "stop_gradient", True) is False
    )


def has_negative_bit(value: Any) -> bool:
    """PyTorch's `x.conj().imag` stands for the negative of its memory. No protocol says so."""
    return hasattr(type(value), "is_neg") and bool(value.is_neg())


def detached(value: Any) -> Any:
    return value.detach() if needs_gradients(value) else value


def exportable(value: Any) -> Any:
    """A tensor whose memory has the values of this one. Another one is only for reading."""
    value = detached(value)
    return value.resolve_neg() if has_negative_bit(value) else value


def is_mutable(value: Any) -> bool:
    """Whether its own library changes it in place, as PyTorch, CuPy and Paddle do, but not JAX."""
    return hasattr(type(value), "__iadd__") or hasattr(type(value), "copy_")


def may_write(value: Any, described: Described) -> bool:
    """An unversioned capsule cannot say that it is read-only."""
    return is_mutable(value) if described.is_writable is None else described.is_writable


def why_read_only(value: Any) -> str:
    """For a message, after "got". Empty if there is no more to say than that it is."""
    if needs_gradients(value):
        return "a tensor that needs gradients, which would miss the change; pass its detach()"
    if has_negative_bit(value):
        return "a tensor with the negative bit; pass its resolve_neg()"
    return ""


def refuse_gradients(
    values: Sequence[Any], given: Iterable[np.dtype[Any]], name_of: Callable[[int], str]
) -> None:
    """`given` are the dtypes of all that a call returns or updates. Integers have no gradient."""
    for number, value in enumerate(values):
        if type(value) is not np.ndarray and needs_gradients(value):
            if floats := [dtype for dtype in given if dtype.kind not in "biu"]:
                raise TypeError(
                    f"{name_of(number)} needs gradients, which linfuse does not compute, so the "
                    f"call must give only integers or bools, got {floats[0]}; pass its detach()"
                )
            return


def is_on_host(value: Any) -> bool:
    """Whether it is a tensor for `from_dlpack`."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
        return False
    return value.__dlpack_device__()[0] in (CPU, PINNED)


def from_dlpack(value: Any) -> NDArray[Any]:
    """A tensor's values. The array is writable only if writing to it rightly changes the tensor."""
    source = exportable(value)
    try:
        capsule = capsule_of(source)
    except (BufferError, RuntimeError, TypeError) as error:
        return _by_declared_dtype(source, error)
    described = describe(capsule)
    if described.device not in (CPU, PINNED):
        raise TypeError(f"its capsule must be for the CPU, got DLPack type {described.device}")
    return view_of(described, capsule, source is value and may_write(value, described))


def view_of(described: Described, owner: Any, is_writable: bool) -> NDArray[Any]:
    """NumPy's own `from_dlpack` has no bfloat16."""
    if not described.address and 0 not in described.shape:
        raise TypeError("it has no memory; pass its clone()")  # PyTorch has such zeros.
    interface = {
        "version": 3,
        "shape": described.shape,
        "strides": described.strides,
        "typestr": f"u{described.dtype.itemsize}",
        "data": (described.address or described.dtype.itemsize, not is_writable),
    }
    bits = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
    return bits.view(described.dtype)


def _by_declared_dtype(value: Any, error: Exception) -> NDArray[Any]:
    """For one that gives no capsule. `np.asarray` may give raw bits, as for Paddle's bfloat16, so
    it counts only where the tensor itself names the NumPy dtype that comes of it."""
    dtype = getattr(value, "dtype", None)
    if isinstance(dtype, np.dtype) and hasattr(value, "__array__"):
        if (array := np.asarray(value).view()).dtype == dtype:
            array.flags.writeable = False
            return array
    raise TypeError(error if dtype is None else f"{error} (its dtype is {dtype})") from error
