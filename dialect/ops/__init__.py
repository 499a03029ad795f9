"""The operators' definitions. Importing a module registers those in it."""

from . import elementwise, encoding, reductions, repeating, reshaping, searching

__all__ = ["elementwise", "encoding", "reductions", "repeating", "reshaping", "searching"]
