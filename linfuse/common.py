"""Element types and targets for `frontend.NetBuilder`, under the names of CINN's `common`."""

import os
from dataclasses import dataclass

import numpy as np

from .dialect.dtypes import BOOL, FLOAT16, DType, named

__all__ = [
    "BFloat16",
    "Bool",
    "DefaultHostTarget",
    "DefaultNVGPUTarget",
    "Float",
    "Float16",
    "Int",
    "Target",
    "Type",
    "UInt",
]


@dataclass(frozen=True, repr=False)
class Type:
    """An element type, as `Float(32)` makes it. `str` gives NumPy's name."""

    _dtype: DType

    def __repr__(self) -> str:
        return self._dtype.name


@dataclass(frozen=True, repr=False)
class Target:
    """Where a program runs, as `DefaultHostTarget()` makes it."""

    _name: str

    def __repr__(self) -> str:
        return f"Target({self._name})"


def _sized(kind: str, bits: int, allowed: tuple[int, ...]) -> Type:
    if not isinstance(bits, int | np.integer):
        raise TypeError(f"bits must be an integer, one of {allowed}; got {bits!r:.60}")
    if bits not in allowed:
        raise ValueError(f"bits must be one of {allowed}, got {bits}")
    return Type(np.dtype(f"{kind}{bits}"))


def Float(bits: int) -> Type:
    return _sized("float", bits, (16, 32, 64))


def Int(bits: int) -> Type:
    return _sized("int", bits, (8, 16, 32, 64))


def UInt(bits: int) -> Type:
    return _sized("uint", bits, (8, 16, 32, 64))


def Bool() -> Type:
    return Type(BOOL)


def Float16() -> Type:
    return Type(FLOAT16)


def BFloat16() -> Type:
    return Type(named("bfloat16"))


def DefaultHostTarget() -> Target:
    """This machine's CPU."""
    return Target("cpu")


def DefaultNVGPUTarget() -> Target:
    """An NVIDIA GPU, or its simulator if LINFUSE_TARGET is `cuda-sim`."""
    return Target("cuda-sim" if os.environ.get("LINFUSE_TARGET") == "cuda-sim" else "cuda")
