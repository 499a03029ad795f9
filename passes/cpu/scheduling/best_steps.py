"""The generic that finds an extremum and its position in one pass, which `merge-argmax` writes."""

from linfuse.dialect.builder import Expr, defining_op, int_type
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.analysis.lane_loops import can_widen

BEST_STEP = "linfuse.best_step"
"""On a reduction over one loop. Its first output is the first step with the best term, and its
second, which nothing reads, is that term. The value names the maximum or minimum that ranks them.
"""

RANKINGS = {
    "arith.maximumf": "ugt",
    "arith.minimumf": "ult",
    "arith.maxsi": "sgt",
    "arith.minsi": "slt",
    "arith.maxui": "ugt",
    "arith.minui": "ult",
}


def has_best_step(generic: Generic) -> bool:
    attributes = generic.op.attributes
    if BEST_STEP not in attributes or len(generic.reductions) != 1 or len(generic.outputs) != 2:
        return False
    position, best = generic.yields
    is_ranked = getattr(attributes[BEST_STEP], "value", None) in RANKINGS
    is_chosen = position.type == int_type(64) and defining_op(best, "arith.select") is not None
    return is_ranked and is_chosen and can_widen(generic, generic.reductions[0])


def beats(later: Expr, earlier: Expr, ranking: str) -> Expr:
    """NaN beats every number, and of equals the earlier wins."""
    is_better = later.compare(RANKINGS[ranking], earlier)
    return is_better & earlier.compare("ord", earlier) if later.is_float else is_better
