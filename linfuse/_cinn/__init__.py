"""What stands behind `frontend`: CINN's conventions on linfuse's operators, and their recording."""

from . import constants, elementwise, indexing, layers, reductions, shapes, unsupported

__all__ = ["constants", "elementwise", "indexing", "layers", "reductions", "shapes", "unsupported"]
