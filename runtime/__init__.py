"""Runs compiled code on arrays. It knows no operator.

Only `Executable` and `DeviceArray` are public. The modules may change in any release.
"""

from .executable import Executable
from .gpu.arrays import DeviceArray

__all__ = ["DeviceArray", "Executable"]
