"""Element types and targets for `frontend.NetBuilder`, under the names of CINN's `common`."""

import os
from dataclasses import dataclass

import numpy as np

from ._support.settings import target_named
from .dialect.ir.dtypes import BOOL, FLOAT16, DType, is_bfloat16, is_float, named
from .runtime.gpu import cuda
from .runtime.gpu.driver import DeviceError

__all__ = [
    "BFloat16",
    "Bool",
    "DefaultHostTarget",
    "DefaultNVGPUTarget",
    "DefaultTarget",
    "Float",
    "Float16",
    "Int",
    "Target",
    "Type",
    "UInt",
    "is_compiled_with_cuda",
    "is_compiled_with_cudnn",
]


@dataclass(frozen=True, repr=False)
class Type:
    """An element type, as `Float(32)` makes it. `str` gives NumPy's name."""

    _dtype: DType

    def __repr__(self) -> str:
        return self._dtype.name

    def _has(self, bits: int) -> bool:
        return bits in (-1, 1 if self.is_bool() else 8 * self._dtype.itemsize)

    def is_bool(self) -> bool:
        """Whether it is the type of truth values."""
        return self._dtype == BOOL

    def is_int(self, bits: int = -1) -> bool:
        """Whether it is a signed integer, of `bits` bits unless that is -1."""
        return self._dtype.kind == "i" and self._has(bits)

    def is_uint(self, bits: int = -1) -> bool:
        """Whether it is an unsigned integer. As in CINN, a bool is one of 1 bit."""
        return self._dtype.kind in "ub" and self._has(bits)

    def is_float(self, bits: int = -1) -> bool:
        """Whether it is a float, of `bits` bits unless that is -1."""
        return is_float(self._dtype) and self._has(bits)

    def is_float16(self) -> bool:
        """Whether it is IEEE's float of 16 bits."""
        return self._dtype == FLOAT16

    def is_bfloat16(self) -> bool:
        """Whether it is the float of 16 bits that has the range of float32."""
        return is_bfloat16(self._dtype)


@dataclass(frozen=True, repr=False)
class Target:
    """Where a program runs, as `DefaultHostTarget()` makes it."""

    _name: str

    def __repr__(self) -> str:
        return f"Target({self._name})"


def _type(name: str, lanes: int) -> Type:
    if not isinstance(lanes, int) or lanes != 1:
        raise ValueError(f"lanes must be 1, got {lanes!r:.60}")
    return Type(named(name))


def _sized(kind: str, bits: int, allowed: tuple[int, ...], lanes: int) -> Type:
    if not isinstance(bits, int | np.integer):
        raise TypeError(f"bits must be an integer, one of {allowed}; got {bits!r:.60}")
    if bits not in allowed:
        raise ValueError(f"bits must be one of {allowed}, got {bits}")
    return _type(f"{kind}{bits}", lanes)


def Float(bits: int, lanes: int = 1) -> Type:
    """A float of 16, 32 or 64 bits. In all types, `lanes` must be 1."""
    return _sized("float", bits, (16, 32, 64), lanes)


def Int(bits: int, lanes: int = 1) -> Type:
    """A signed integer of 8, 16, 32 or 64 bits."""
    return _sized("int", bits, (8, 16, 32, 64), lanes)


def UInt(bits: int, lanes: int = 1) -> Type:
    """An unsigned integer of 8, 16, 32 or 64 bits."""
    return _sized("uint", bits, (8, 16, 32, 64), lanes)


def Bool(lanes: int = 1) -> Type:
    """A truth value, which takes a byte."""
    return _type("bool", lanes)


def Float16(lanes: int = 1) -> Type:
    """The same as `Float(16)`."""
    return _type("float16", lanes)


def BFloat16(lanes: int = 1) -> Type:
    """The bfloat16 of `ml_dtypes`."""
    return _type("bfloat16", lanes)


def DefaultHostTarget() -> Target:
    """This machine's CPU."""
    return Target("cpu")


def DefaultNVGPUTarget() -> Target:
    """An NVIDIA GPU, or its simulator if LINFUSE_TARGET is `cuda-sim`."""
    return Target("cuda-sim" if os.environ.get("LINFUSE_TARGET") == "cuda-sim" else "cuda")


def DefaultTarget() -> Target:
    """The target in LINFUSE_TARGET; without one, a GPU if there is one, and else the CPU."""
    if os.environ.get("LINFUSE_TARGET"):
        return Target(target_named(None))
    return DefaultNVGPUTarget() if is_compiled_with_cuda() else DefaultHostTarget()


def is_compiled_with_cuda() -> bool:
    """Whether programs can run on `DefaultNVGPUTarget()` here."""
    if DefaultNVGPUTarget()._name == "cuda-sim":
        return True
    try:
        cuda.cuda()
    except DeviceError:
        return False
    return True


def is_compiled_with_cudnn() -> bool:
    """False: linfuse makes all its kernels itself."""
    return False
