"""Runs compiled code on arrays. It knows no operator.

Only `Executable` is public. The modules may change in any release.
"""

from .executable import Executable

__all__ = ["Executable"]
