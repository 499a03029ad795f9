"""Which of a function's variants an object file has, as each takes a compilation."""

from collections.abc import Iterator

from linfuse.dialect.support.guards import Guard

from .description import Description, Variant
from .solving import Solver
from .stored_guards import is_on_one

MAX_MIXES = 3
"""How many mixes of broadcasts get code of their own. Two vectors have three, and n have 2**n."""


def worth_building(function: Description) -> Iterator[Variant]:
    """All but the later mixes of broadcasts, if the variant that broadcasts at run time has them.

    Like the search for variants, this only decides which calls are served, and how fast.
    """
    ranks = [each.rank for each in function.inputs]
    twos = {(number, axis): 2 for number, rank in enumerate(ranks) for axis in range(rank)}
    example, fewest = _ones(function.variants[0]), min(map(_ones, function.variants), key=len)
    general = [each for each in function.variants if _ones(each) <= fewest]
    solver, mixes = Solver(ranks), set[int]()

    def is_spare(mix: Variant) -> bool:
        if (sizes := solver.nearest(twos, mix.guards)) is None:
            return False
        solver.go_to(sizes)
        return any(each.flags == mix.flags and solver.all_hold(each.guards) for each in general)

    for variant in function.variants:
        if _ones(variant) not in (example, fewest) and id(variant.ir) not in mixes:
            if len(mixes) >= MAX_MIXES and is_spare(variant):
                continue
            mixes.add(id(variant.ir))
        yield variant


def _ones(variant: Variant) -> set[Guard]:
    """Its guards which say that a size is 1."""
    return {guard for guard in variant.guards if guard[0] == "==" and is_on_one(guard)}
