"""What a lowered module says of its arguments, results and failures, and checks against that."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mlir import ir

from .inputs.arrays import Array, RangeError, Strided
from .inputs.attoseconds import is_time
from .inputs.dtypes import dtype_named
from .inputs.times import zone_of

ABI_VERSION = 1
_DYNAMIC = -1


class DivisionError(ZeroDivisionError, ValueError):
    """A Python number or a size that is divided by zero."""


_ERRORS = {
    error.__name__: error
    for error in (DivisionError, IndexError, MemoryError, RangeError, TypeError, ValueError)
}


@dataclass(frozen=True)
class ArraySpec:
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    """In elements; None for C order."""
    is_written: bool = False
    """Of an argument: whether the code updates it."""
    is_signed: bool = False
    """Whether the IR gave its integers a sign, as `si8` does and `i8` does not."""
    order: tuple[int, ...] | None = None
    """Of a result that is not in C order: its axes, from the outermost in memory."""

    def __str__(self) -> str:
        sizes = ("?" if size == _DYNAMIC else str(size) for size in self.shape)
        return f"{self.dtype}[{', '.join(sizes)}]"

    def is_signed_form_of(self, dtype: np.dtype[Any]) -> bool:
        """Whether `dtype` is the unsigned integer of this one's width, and may stand for it."""
        is_twin = (self.dtype.kind, dtype.kind, dtype.itemsize) == ("i", "u", self.dtype.itemsize)
        return is_twin and not self.is_signed

    def accept(self, array: Any, value: Any, name: str, any_sign: bool = False) -> Any:
        """The `array` that `value` gave, as the code reads it: copied if the layout needs it.

        With `any_sign`, an unsigned array may stand for integers that have no sign in the IR.
        """
        is_python = isinstance(value, int | float | list | tuple) and not isinstance(
            value, np.generic
        )
        if is_python and not is_time(array.dtype) and not is_time(self.dtype):
            array = self._from_python(array, name)
        if zone_of(array.dtype):
            raise TypeError(f"{name} must be {self}, got times with a zone")
        if array.dtype != self.dtype and not (any_sign and self.is_signed_form_of(array.dtype)):
            raise TypeError(
                f"{name} must be {self}, got dtype {array.dtype}; convert it with astype"
            )
        sizes = zip(self.shape, array.shape, strict=False)
        if array.ndim != len(self.shape) or any(
            wanted not in (_DYNAMIC, size) for wanted, size in sizes
        ):
            raise ValueError(f"{name} must be {self}, got shape {array.shape}")
        if self.reads(array):
            return array
        if not isinstance(array, np.ndarray):
            wanted = "be C-contiguous" if self.strides is None else f"have strides {self.strides}"
            raise ValueError(
                f"{name} is on the device, so it must {wanted}; got {array.strides} in bytes"
            )
        if self.strides is None:
            return np.asarray(array, order="C")
        return self._with_unit_stride(array, self._misplaced(array)[0], name)

    def reads(self, array: Strided) -> bool:
        """Whether the compiled code can read this layout."""
        return (
            bool(array.flags.c_contiguous) if self.strides is None else not self._misplaced(array)
        )

    def _misplaced(self, array: Strided) -> list[int]:
        return [
            axis
            for axis, wanted in enumerate(self.strides or ())
            if wanted != _DYNAMIC
            and array.shape[axis] > 1
            and array.strides[axis] != array.itemsize
            and 0 not in array.shape
        ]

    def _from_python(self, array: Array, name: str) -> Array:
        """Python numbers take the argument's dtype, unless that would change an integer."""
        with np.errstate(all="ignore"):
            converted = array.astype(self.dtype)
        if self.dtype.kind in "biu" and not np.array_equal(converted, array):
            raise RangeError(f"{name} must be {self}, which cannot hold {array.tolist()!r:.60}")
        return converted

    def _with_unit_stride(self, array: Array, axis: int, name: str) -> Array:
        others = [
            k for k, stride in enumerate(self.strides or ()) if stride != _DYNAMIC and k != axis
        ]
        if any(array.shape[k] > 1 for k in others):
            raise ValueError(
                f"{name} must have the strides {self.strides}, in "
                f"elements, got {array.strides} in bytes"
            )
        return np.moveaxis(np.moveaxis(array, axis, -1).copy(), -1, axis)


@dataclass(frozen=True)
class Signature:
    arguments: tuple[ArraySpec, ...]
    results: tuple[ArraySpec, ...]
    failures: tuple[tuple[str, str, int | tuple[int, ...] | str | None], ...]
    """The exception's name, its message and the site for each check, from number 1. A site is
    a line, such as "model.py:12", or the number that the front end has for one."""

    @property
    def written(self) -> list[int]:
        """The numbers of the arguments that the code updates."""
        return [number for number, spec in enumerate(self.arguments) if spec.is_written]

    def given_dtypes(self) -> Iterator[np.dtype[Any]]:
        """Of all that a call gives: its results, and the arguments that it updates."""
        yield from (spec.dtype for spec in self.results)
        yield from (spec.dtype for spec in self.arguments if spec.is_written)

    def error(self, sites: Sequence[str], failure: int, first: int, second: int) -> Exception:
        """`sites` are the lines that the front end has numbered."""
        name, message, site = self.failures[failure - 1]
        parts = {"{0}": str(first), "{1}": str(second), "{{}": "{"}
        text = re.sub(r"\{[01{]\}", lambda found: parts[found[0]], message)
        error = _ERRORS.get(name, ValueError)(text)
        if isinstance(site, int | tuple):
            numbers = [site] if isinstance(site, int) else site
            site = " or ".join(sites[number] for number in numbers if number < len(sites))
        if site:
            error.add_note(f"(at {site})")
        return error


def _spec(described: ir.Attribute) -> ArraySpec:
    strides = (
        tuple(stride.value for stride in described["strides"]) if "strides" in described else None
    )
    return ArraySpec(
        dtype_named(described["dtype"].value),
        tuple(size.value for size in described["shape"]),
        strides,
        "written" in described,
        "signed" in described,
        tuple(axis.value for axis in described["order"]) if "order" in described else None,
    )


def _require_version(version: int) -> None:
    if version != ABI_VERSION:
        raise ValueError(
            f"module was lowered for version {version} of the runtime, but this is {ABI_VERSION}"
        )


def read_signature(module: ir.Operation) -> Signature:
    if "linfuse.signature" not in module.attributes:
        raise ValueError(
            "module must be lowered first, with passes.run(module, 'cpu'); or use linfuse.compile"
        )
    described = module.attributes["linfuse.signature"]
    try:
        _require_version(described["version"].value)
        return Signature(
            tuple(map(_spec, described["arguments"])),
            tuple(map(_spec, described["results"])),
            tuple(
                (
                    failure["error"].value,
                    failure["message"].value,
                    _site(failure["site"]) if "site" in failure else None,
                )
                for failure in described["failures"]
            ),
        )
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"the module's linfuse.signature is malformed: {error}") from error


def _site(described: Any) -> Any:
    """From an attribute or JSON: a line, its number, or the numbers of several."""
    if isinstance(described, list | ir.ArrayAttr):
        return tuple(map(_site, described))
    return getattr(described, "value", described)


def to_json(signature: Signature) -> dict[str, Any]:
    def described(spec: ArraySpec) -> dict[str, Any]:
        layout = {"dtype": spec.dtype.name, "shape": spec.shape, "strides": spec.strides}
        flags = {"written": spec.is_written, "signed": spec.is_signed}
        layout |= {"order": spec.order} if spec.order else {}
        return layout | {name: True for name, is_set in flags.items() if is_set}

    return {
        "version": ABI_VERSION,
        "arguments": list(map(described, signature.arguments)),
        "results": list(map(described, signature.results)),
        "failures": [
            dict(zip(("error", "message", "site"), each, strict=True))
            for each in signature.failures
        ],
    }


def from_json(described: dict[str, Any]) -> Signature:
    def spec(array: dict[str, Any]) -> ArraySpec:
        strides = None if array["strides"] is None else tuple(array["strides"])
        dtype = dtype_named(array["dtype"])
        order = tuple(array["order"]) if "order" in array else None
        return ArraySpec(
            dtype, tuple(array["shape"]), strides, "written" in array, "signed" in array, order
        )

    _require_version(described["version"])
    return Signature(
        tuple(map(spec, described["arguments"])),
        tuple(map(spec, described["results"])),
        tuple(
            (failure["error"], failure["message"], _site(failure.get("site")))
            for failure in described["failures"]
        ),
    )
