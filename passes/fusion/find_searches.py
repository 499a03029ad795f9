"""`find-searches`: lets a search replace a count, a first hit or a bisection, if the keys ascend.

                                          %ascends = generic { all(%b[k] <= %b[k + 1]) }
    generic ins(%x, %b) {          ->     scf.if %ascends {
      count + (b < x)                       generic ins(%x) { scf.for {...} {linfuse.sorted} }
    }                                     } else {
                                            generic ins(%x, %b) { count + (b < x) }
                                          }

This is how PyTorch and JAX write `bucketize`. The order is tested in each call, and keys that are
out of order, or NaN, give what the IR says.
"""

from mlir import ir

from linfuse.passes.analysis.generic import RECOMPUTE_COST, Generic
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import walk
from linfuse.passes.support.schedules import is_overridden

from .fuse import fuse_generics
from .searches.bisections import replace_bisection
from .searches.reductions import replace_reduction


@register
def find_searches(module: ir.Operation) -> None:
    changed = False
    # From the end, as a reduction takes its reader along.
    for op in reversed(walk(module, "linalg.generic")):
        if is_overridden(op) or not (kernel := Generic(op)).is_plain:
            continue
        for loop in [inner for inner in kernel.ops if inner.name == "scf.for"]:
            changed |= replace_bisection(Generic(op), loop)
        changed |= replace_reduction(Generic(op))
    if changed:
        clean_up(module)
        fuse_generics(module, RECOMPUTE_COST)
