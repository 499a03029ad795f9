"""The order of the passes. Each stage ends in IR that can be printed, parsed and continued."""

from . import (
    check_input,
    fuse,
    inline_search,
    insert_checks,
    move_reshapes,
    normalize,
    simplify,
    widen_sums,
)
from .cpu import (
    bind_runtime,
    bufferize,
    collapse_loops,
    expand_math,
    legalize_types,
    lower_to_llvm,
    parallelize,
    select_cpu,
    select_search,
    tile,
    vectorize,
)
from .registry import Pass

_FUSED: list[Pass] = [
    check_input.check_input,
    normalize.normalize,
    insert_checks.insert_checks,
    widen_sums.widen_sums,
    inline_search.inline_search,
    simplify.simplify,
    move_reshapes.move_reshapes,
    fuse.fuse,
]

PIPELINES: dict[str, dict[str, list[Pass]]] = {
    "cpu": {
        "fused": _FUSED,
        "vector": [
            select_cpu.select_cpu,
            select_search.select_search,
            bufferize.bufferize,
            collapse_loops.collapse_loops,
            tile.tile,
            legalize_types.legalize_types,
            expand_math.expand_math,
            vectorize.vectorize,
        ],
        "llvm": [
            parallelize.parallelize,
            bind_runtime.bind_runtime,
            lower_to_llvm.lower_to_llvm,
        ],
    },
}
