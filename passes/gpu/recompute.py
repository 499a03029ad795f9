"""`recompute`: fuses a value that several kernels read into each, where a CPU would store it.

    %e = generic { exp(x) }                   %s = generic { sum + exp(x) }
    %s = generic { sum + e }          ->      %y = generic { exp(x) / s }
    %y = generic { e / s }

It is `fuse` again, with a higher limit on the work that may be repeated.
"""

from mlir import ir

from linfuse.passes.fusion.fuse import fuse_generics
from linfuse.passes.registry import register

SHARED_COST = 40
"""A GPU does some 40 operations in the time that it stores and loads an element: an `exp` and
the arithmetic around it, but not a search."""


@register
def recompute(module: ir.Operation) -> None:
    fuse_generics(module, SHARED_COST)
