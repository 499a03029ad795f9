"""Paddle's operators in terms of linfuse's. Importing a module enters its rules in the table."""

from . import activations, creation, elementwise, indexing, layers, reductions, shapes

__all__ = ["activations", "creation", "elementwise", "indexing", "layers", "reductions", "shapes"]
