"""Describes "calls that look like this one" as words, which patterns.mlir matches calls against.

A pattern must never match a call that Python would treat differently. It may match fewer.
"""

import enum
import os
import struct
import sys
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from linfuse.runtime.inputs.arrays import Array, axes_in_memory, unit_strides
from linfuse.runtime.inputs.attoseconds import is_time
from linfuse.runtime.inputs.dtypes import DTYPES
from linfuse.runtime.layouts import AXIS, NODE, WANTED, Node

from .guard_words import UnmatchableError as UnmatchableError
from .guard_words import guard_words

# NumPy's flags. The last marks an array that warns when it is written to.
_CONTIGUOUS, _FORTRAN, _ALIGNED, _WRITEABLE, _WARNS = 0x1, 0x2, 0x100, 0x400, 1 << 31

_ANY = (-(1 << 63), False)
"""A claim on a size or a stride that always holds."""

_SCALARS = {np.dtype(name).type for name in DTYPES if name != "bfloat16"}
_INTEGERS = {int, *(kind for kind in _SCALARS if issubclass(kind, np.integer))}


class Pattern:
    """Is told the tuple of arguments, then the dict of keyword arguments, then the conditions.

    `leaves` are the arguments that Python found in the call, and `arrays` what it made of them.
    These are what is described, as another thread may since have changed a container or an array.
    `outputs` are the arrays in `out=`, in the order of the results. They take the first slots.
    """

    def __init__(
        self, leaves: Sequence[Any], arrays: Sequence[Array], outputs: Sequence[Any] | None
    ) -> None:
        self._undescribed = list(zip(leaves, arrays, strict=True))[::-1]
        self._outputs = [id(array) for array in outputs or ()]
        self._unseen = set(self._outputs)
        if len(self._unseen) < len(self._outputs):
            raise UnmatchableError
        self.outputs = self.slots = len(self._outputs)
        self.kept: list[Any] = []
        """The objects whose addresses are among the words."""
        self._words: list[int] = []
        self._count_at: int | None = None
        self._arrays: dict[int, tuple[Array, int]] = {}
        """For the slot of each array: the array, and where its `wanted` starts among the words."""
        self._ints: set[int] = set()
        self._orders: list[tuple[Any, ...]] = []
        """Guards on the order of the arguments' axes in memory, which follow all else."""
        self.sentinels: Collection[Any] = ()
        """Numbers of which it matters whether an argument is that very object."""

    def words(self) -> list[int]:
        if self._unseen or self._undescribed:
            raise UnmatchableError
        while self._orders:
            self.guard(self._orders.pop())
        if self._count_at is None:
            return self._words + NODE.words(kind=Node.ALL, type=0, a=0, b=0)
        return self._words

    def address(self, value: Any) -> int:
        self.kept.append(value)
        return id(value)

    def _node(self, node: Node, kind: type | None, a: int = 0, b: int = 0) -> None:
        self._words += NODE.words(
            kind=node, type=0 if kind is None else self.address(kind), a=a, b=b
        )

    def _leaf(self, node: Node, kind: type | None, itemsize: int = 0) -> None:
        self._node(node, kind, self.slots, itemsize)
        self.slots += 1

    def _array_for(self, leaf: Any) -> Array:
        if not self._undescribed or self._undescribed[-1][0] is not leaf:
            raise UnmatchableError
        return self._undescribed.pop()[1]

    def sequence(self, value: Any) -> tuple[Any, ...]:
        """A tuple or a list. Gives its items, which must be described next."""
        kind: Any = type(value)
        is_tuple = isinstance(value, tuple) and kind.__iter__ is tuple.__iter__
        if not is_tuple and kind is not list:
            raise UnmatchableError
        items = tuple(value)
        self._node(Node.TUPLE if is_tuple else Node.LIST, kind, len(items))
        return items

    def mapping(self, value: Any, describe: Callable[[Any, Any], None]) -> None:
        """A dict with these keys in this order. `describe` is called with each key and value."""
        if type(value) is not dict:
            raise UnmatchableError
        items = value.copy().items()
        self._node(Node.DICT, dict, len(items))
        for key, item in items:
            self.static(key)
            describe(key, item)

    def tree(self, value: Any, leaf: Callable[[Any], None]) -> None:
        """Tuples, lists, dicts and None, with `leaf` for everything else."""
        if value is None:
            self.static(value)
        elif isinstance(value, tuple | list):
            for item in self.sequence(value):
                self.tree(item, leaf)
        elif isinstance(value, dict):
            self.mapping(value, lambda _, item: self.tree(item, leaf))
        else:
            leaf(value)

    def static(self, value: Any) -> None:
        """This value, of this exact type."""
        kind: Any = type(value)
        if kind in _INTEGERS or kind in (str, bytes):
            self._node(Node.EQUAL, kind, self.address(value))
        elif kind in (float, np.float64):
            self._node(Node.BITS, kind, *struct.unpack("q", struct.pack("d", value)))
        elif isinstance(value, tuple | list):
            for item in self.sequence(value):
                self.static(item)
        elif (
            value is None
            or kind is bool
            or kind in _SCALARS
            or isinstance(value, enum.Enum)
            or (isinstance(value, np.dtype) and value.fields is None)
            # Whatever changes in such an object, it equals itself and nothing else.
            or (kind.__eq__ is object.__eq__ and kind.__hash__ is object.__hash__)
        ):
            self.same(value)
        else:
            raise UnmatchableError

    def same(self, value: Any) -> None:
        self._node(Node.SAME, None, self.address(value))

    def argument(self, value: Any) -> None:
        """A number of this type, or an array like this in dtype, rank, layout and sizes of 1."""
        kind, array = type(value), self._array_for(value)
        for sentinel in self.sentinels:
            if type(sentinel) is kind:
                self._node(Node.IDENTITY, None, self.address(sentinel), value is sentinel)
        if kind is np.ndarray:
            units = unit_strides(array)
            strides = None if units is None else [(array.itemsize, unit) for unit in units]
            flags = _ALIGNED | (_CONTIGUOUS if units is None else 0)
            sizes = [(1, size == 1) for size in array.shape]
            self._array_leaf(array, _ALIGNED | _CONTIGUOUS, flags, sizes, strides)
            if units and any(units[:-1]):
                self._in_this_order(array, self.slots - 1 - self.outputs)
        elif kind is float:
            self._leaf(Node.FLOAT, kind)
        elif kind in (int, bool) and -(1 << 63) <= value < 1 << 63:
            self._ints.add(self.slots)
            self._leaf(Node.INT, kind)
        elif kind in _SCALARS:
            self._leaf(Node.SCALAR, kind)
        else:
            raise UnmatchableError

    def _in_this_order(self, array: Array, number: int) -> None:
        for outer, inner in pairwise(axes_in_memory(array)):
            relation = ">=" if outer < inner else ">"
            self._orders.append((relation, *(("distance", number, k) for k in (outer, inner))))

    def declared(self, value: Any, shape: Sequence[int], strides: Sequence[int] | None) -> None:
        """An argument of a fixed type, in which -1 is any size or stride. No strides: C order."""
        if type(value) is not np.ndarray:
            _, converted = self._undescribed[-1]
            self.argument(value)
            if np.asarray(value).dtype != converted.dtype:
                raise UnmatchableError
            return
        array = self._array_for(value)
        flags = _ALIGNED | (_CONTIGUOUS if strides is None else 0)
        sizes = [_ANY if size < 0 else (size, True) for size in shape]
        units = [_ANY if stride < 0 else (array.itemsize, True) for stride in strides or ()]
        self._array_leaf(array, flags, flags, sizes, units)

    def size(self, value: Any, allowed: range) -> None:
        """An integer n, which the code receives as an array of shape (n, 0)."""
        if type(value) not in _INTEGERS or not self._undescribed:
            raise UnmatchableError
        if self._undescribed.pop()[1].shape != (value, 0):
            raise UnmatchableError
        self._leaf(Node.SIZE, type(value))
        self._words += allowed.start, allowed.stop

    def output(self, value: Any) -> None:
        """One of the `outputs`."""
        if type(value) is not np.ndarray or id(value) not in self._unseen:
            raise UnmatchableError
        self._unseen.remove(id(value))
        self._node(Node.ARRAY, np.ndarray, self._outputs.index(id(value)), value.itemsize)
        flags = _ALIGNED | _CONTIGUOUS | _WRITEABLE
        self._array(value, flags | _WARNS, flags, [_ANY] * value.ndim, None)

    def _array_leaf(self, array: Array, mask: int, flags: int, *axes: Any) -> None:
        self._leaf(Node.ARRAY, np.ndarray, array.itemsize)
        self._arrays[self.slots - 1] = array, len(self._words)
        self._array(array, mask, flags, *axes)

    def _array(
        self,
        array: Array,
        mask: int,
        flags: int,
        sizes: Sequence[tuple[int, bool]],
        strides: Sequence[tuple[int, bool]] | None,
    ) -> None:
        dtype = array.dtype
        if not dtype.isnative or array.flags.num & mask != flags:
            raise UnmatchableError  # Python passes a copy.
        if is_time(dtype) and dtype.metadata is not None:
            raise UnmatchableError
        self._words += WANTED.words(
            dtype_class=self.address(type(dtype)),
            byte_order=ord(dtype.byteorder),
            time=self.address(dtype) if is_time(dtype) else 0,
            mask=mask,
            flags=flags,
            rank=array.ndim,
        )
        for (size, has_size), (stride, has_stride) in zip(
            sizes, strides or [_ANY] * array.ndim, strict=True
        ):
            self._words += AXIS.words(
                size=size, has_size=has_size, stride=stride, has_stride=has_stride
            )

    def _condition(self) -> None:
        if self._count_at is None:
            self._count_at = len(self._words) + NODE.position["a"]
            self._node(Node.ALL, None)
        self._words[self._count_at] += 1

    def captured(self, array: Array) -> None:
        """A further argument, which is the same in each call."""
        self._condition()
        self._leaf(Node.CAPTURED, None, array.itemsize)
        self._words.append(self.address(array))

    def written(self, number: int) -> None:
        """The code updates this argument. All slots must have been described."""
        # With `out=`, the dispatcher may leave a call to Python after it has begun.
        if self.outputs or number not in self._arrays:
            raise UnmatchableError
        array, at = self._arrays[number]
        order = array.flags.num & _CONTIGUOUS or array.flags.num & _FORTRAN
        self._words[at + WANTED.position["mask"]] |= order | _WRITEABLE | _WARNS
        self._words[at + WANTED.position["flags"]] |= order | _WRITEABLE
        if not order:
            self._without_overlap(number, array, at)
        self.apart(number)

    def _without_overlap(self, number: int, array: Array, at: int) -> None:
        """These very strides, and sizes with which each axis ends within a step of the next."""
        for axis, stride in enumerate(array.strides):
            start = at + len(WANTED) + axis * len(AXIS)
            self._words[start + AXIS.position["stride"]] = stride
            self._words[start + AXIS.position["has_stride"]] = True
        steps = sorted((abs(s), k) for k, s in enumerate(array.strides) if array.shape[k] != 1)
        if not steps or steps[0][0] < array.itemsize:
            raise UnmatchableError
        for axis in (axis for axis, size in enumerate(array.shape) if size == 1):
            self.guard(("==", ("size", number, axis), 1))
        for (step, axis), (following, _) in pairwise(steps):
            if array.shape[axis] > following // step:
                raise UnmatchableError
            self.guard(("<=", ("size", number, axis), following // step))

    def apart(self, number: int) -> None:
        """This argument must overlap none of those that have been described."""
        self._condition()
        self._node(Node.APART, None, self.outputs + number, self.slots)

    def one_owner(self, slot: int) -> None:
        """The code writes this slot, so no other may be a second map of its file."""
        self._condition()
        self._node(Node.ONE_OWNER, None, slot, self.slots)

    def entry(self, where: dict[Any, Any], key: Any) -> None:
        """A condition on `where.get(key, NotImplemented)`, which must be described next."""
        self._condition()
        self._node(Node.ENTRY, None, self.address(where), self.address(key))

    def variable(self, name: bytes, default: bytes) -> None:
        """The environment variable must be unset or empty, or have its default."""
        # The dispatcher asks libc. Python's own `os.environ` writes there, but a mock does not.
        if type(environ := os.environ) is not type(os.environb):  # type: ignore[comparison-overlap]
            raise UnmatchableError
        self.entry(vars(os), "environ")
        self.same(environ)
        self._condition()
        self._node(Node.VARIABLE, None, self.address(name), self.address(default))

    def item(self, where: list[Any], position: int) -> None:
        """A condition on `where[position]`, which must be described next."""
        self._condition()
        self._node(Node.ITEM, None, self.address(where), position)

    def field(self, owner: Any, name: str) -> None:
        """A condition on a slot, or the like, which must be described next."""
        self._condition()
        self._node(Node.FIELD, None, self.address(owner), self.address(sys.intern(name)))

    def object(self, value: Any) -> None:
        """A condition on `value`, which must be described next."""
        self._condition()
        self._node(Node.OBJECT, None, self.address(value))

    def length(self, where: list[Any] | dict[Any, Any], length: int) -> None:
        self._condition()
        self._node(Node.LENGTH, None, self.address(where), length)

    def read_only(self, array: Array) -> None:
        self._condition()
        self._node(Node.READ_ONLY, None, self.address(array))

    def contents(self, wanted: Array) -> None:
        """The array that was described last must equal this one."""
        slot = self.slots - 1
        if slot not in self._arrays or not self._arrays[slot][0].flags.c_contiguous:
            raise UnmatchableError
        for axis, size in enumerate(wanted.shape):
            self.guard(("==", ("size", slot - self.outputs, axis), size))
        self._condition()
        self._node(Node.CONTENTS, None, slot, self.address(wanted.tobytes()))

    def any(self, kind: type | None = None) -> None:
        """Any object, or any of this exact type."""
        self._node(Node.ALL, kind)

    def guard(self, condition: tuple[Any, ...]) -> None:
        """A comparison of sizes and ints among the arguments."""
        orders, words = guard_words(condition, self.outputs, self._ints)
        self._condition()
        self._node(Node.GUARD, None, orders)
        self._words += words
