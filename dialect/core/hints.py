"""What the arguments of public functions may be, as types for the user's type checker.

Each is as wide as what the run time accepts, so that no right program is reported.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from datetime import date, timedelta

    from numpy.typing import DTypeLike as DTypeLike

    class _NumPy(Protocol):
        @property
        def __array__(self) -> Any: ...

    class _ArrayInterface(Protocol):
        @property
        def __array_interface__(self) -> Any: ...

    class _Buffer(Protocol):
        @property
        def __buffer__(self) -> Any: ...

    class _DLPack(Protocol):
        @property
        def __dlpack__(self) -> Any: ...

    class _Cuda(Protocol):
        @property
        def __cuda_array_interface__(self) -> Any: ...

    class _ArrowArray(Protocol):
        @property
        def __arrow_c_array__(self) -> Any: ...

    class _ArrowStream(Protocol):
        @property
        def __arrow_c_stream__(self) -> Any: ...

    class _Frame(Protocol):
        @property
        def columns(self) -> Any: ...

    _Array: TypeAlias = _NumPy | _ArrayInterface | _Buffer | _DLPack | _Cuda
    _Table: TypeAlias = _ArrowArray | _ArrowStream | _Frame

    ArrayLike: TypeAlias = float | date | timedelta | Sequence[Any] | _Array | _Table
    """A number, a time, a list, or any array, column or frame. A traced array or size too."""

    Integer: TypeAlias = SupportsIndex
    """An int, one of NumPy's integers, or a size of a traced array."""

    Integers: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | np.ndarray[Any, Any]
    """One `Integer` or several, as in a shape or a tuple of axes."""

    Flag: TypeAlias = bool | np.bool | SupportsIndex
    """True or False, or 1 or 0."""
else:
    ArrayLike = DTypeLike = Flag = Integer = Integers = Any
