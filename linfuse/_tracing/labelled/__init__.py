"""Series, frames and other libraries' arrays in a trace: they compute as those do, or refuse.

linfuse's operators and most of NumPy's functions take them as plain arrays, as they do outside jit.
"""

import functools
from collections.abc import Hashable, Sequence
from typing import Any, cast

import numpy as np

from linfuse.dialect.core.tensor import Tensor
from linfuse.runtime.inputs.columns import RowsByName
from linfuse.runtime.inputs.frames import frame_names, has_categories, may_be_table
from linfuse.runtime.inputs.times import PYTHON_TIMES
from linfuse.runtime.updates import is_immutable

from .base import Labelled
from .columns import column_dtypes, narrow_dtypes
from .foreign import Foreign, NamedRows, Schema
from .matrices import Matrix
from .subclasses import Subclass, overrides_arrays
from .tables import Axis, Rules, Table
from .tensors import TorchTensor
from .times import Moment

_LIBRARIES = ("pandas", "polars", "torch", "xarray")
_IMMUTABLE = object()


def is_labelled(kind: type) -> bool:
    if _is_of_a_library(kind):
        return True
    return issubclass(kind, np.ndarray) and (issubclass(kind, np.matrix) or overrides_arrays(kind))


@functools.lru_cache(maxsize=64)
def _is_of_a_library(kind: type) -> bool:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    is_other_array = hasattr(kind, "__array__") and not issubclass(kind, np.ndarray)
    return is_other_array and any(package in _LIBRARIES for package in packages)


def library_of(leaf: Any) -> str:
    """Whose rules its operators and methods follow."""
    kind = type(leaf)
    if not is_labelled(kind):
        return "numpy"
    if issubclass(kind, np.ndarray):
        return kind.__name__
    return "torch" if hasattr(kind, "__torch_function__") else Rules.of(leaf).library


def column_names(x: Any) -> tuple[Hashable, ...] | None:
    """Of a traced frame, whose specialization serves no others. None for anything else."""
    return x._names if isinstance(x, Table) else x._schema.names if isinstance(x, Foreign) else None


def is_categorical(x: Any) -> bool:
    """Whether it is traced, and stands for categories. Its tensor holds their values."""
    if isinstance(x, Foreign):
        return x._schema.is_categorical
    return isinstance(x, Table) and x._rules.is_categorical


def as_categories(labels: Any, rank: int) -> Any:
    """The labels that an input would have if its numbers were categories."""
    if not rank:
        return labels
    kind, rules, axes = labels if isinstance(labels, tuple) else (np.ndarray, None, ())
    rules = rules or Schema(None, True)
    return kind, rules._replace(is_categorical=True), axes


def narrow_names(leaf: Any) -> list[str]:
    """The dtypes of a frame's columns, if one is narrower than the frame's array. Else none."""
    is_frame = library_of(leaf) in ("pandas", "polars")
    return [dtype.name for dtype in (is_frame and narrow_dtypes(leaf)) or ()]


def like_pandas(shape: Sequence[int], is_mixed: bool = False) -> Any:
    """The labels of a Series or a frame, without pandas. A mixed frame has narrower columns."""
    dtypes = (np.dtype("float16"),) * shape[1] if is_mixed and len(shape) == 2 else None
    axes = tuple(Axis(object(), dtypes=dtypes) for _ in shape)
    return (np.ndarray, Rules("pandas"), axes) if shape else None


def labels_of(leaves: Sequence[Any], *, may_compare: bool = True) -> tuple[Hashable, ...]:
    """For each leaf None, or all that decides what operations on it mean. Indexes that are equal
    get one number, so that later calls may have others, as long as those are equal too."""
    indexes: list[Any] = []

    def axis(index: Any, is_named: bool) -> Axis:
        same = (k for k, old in enumerate(indexes) if may_compare and old.equals(index))
        if (number := next(same, None)) is None:
            number = len(indexes)
            indexes.append(index)
        return Axis(number, tuple(map(repr, index)) if is_named and may_compare else None)

    def described(number: int, leaf: Any) -> Any:
        if (kind := type(leaf)) in (np.ndarray, int, float) or issubclass(kind, np.generic):
            return None
        if issubclass(kind, PYTHON_TIMES):
            return kind, None, ()
        if not is_labelled(kind):
            if may_be_table(cast(Hashable, kind)) or isinstance(leaf, RowsByName):
                if any(schema := Schema(frame_names(leaf), has_categories(leaf))):
                    return kind, schema, ()
            return _IMMUTABLE if is_immutable(leaf) else None
        if issubclass(kind, np.ndarray) or hasattr(kind, "__torch_function__"):
            return kind, None, ()
        rules = Rules.of(leaf)
        if rules.library == "xarray":  # It aligns by names that only an array and itself share.
            return kind, rules, tuple(Axis((number, k)) for k in range(leaf.ndim))
        axes: list[Axis | None] = [None] * len(leaf.shape)
        if hasattr(leaf, "axes"):
            axes = [axis(index, k == 1) for k, index in enumerate(leaf.axes)]
        if dtypes := (column_dtypes if may_compare else narrow_dtypes)(leaf):
            axes[1] = (axes[1] or Axis("by position"))._replace(dtypes=dtypes)
        if len(axes) == 2:
            axes[1] = (axes[1] or Axis("by position"))._replace(names=frame_names(leaf))
        return kind, rules, tuple(axes)

    return tuple(map(described, range(len(leaves)), leaves))


def labelled(x: Tensor, labels: Any) -> Tensor | Labelled:
    """An argument, as the function is to see it."""
    if labels is None:
        return x
    if labels is _IMMUTABLE:
        x = x.detached()
        x._is_immutable = True
        return x
    kind, rules, axes = labels
    if isinstance(rules, Schema):
        return (NamedRows if issubclass(kind, RowsByName) else Foreign)(x, kind, rules)
    if rules is None:
        if issubclass(kind, PYTHON_TIMES):
            return Moment(x, kind)
        if not issubclass(kind, np.ndarray):
            return TorchTensor(x, kind)
        return (Subclass if overrides_arrays(kind) else Matrix)(x, kind)
    return Table(x, kind, rules, axes, is_argument=True)


def from_outside(x: Tensor, value: Any) -> Tensor | Labelled:
    """One that is no argument, and whose labels are therefore fixed."""
    labels: Any = labels_of([value])[0]
    kind, rules, axes = labels
    if hasattr(value, "axes"):
        fixed = (tuple(map(repr, index)) for index in value.axes)
        axes = tuple(
            old._replace(origin=object(), labels=x) for x, old in zip(fixed, axes, strict=True)
        )
    return labelled(x, (kind, rules, axes))
