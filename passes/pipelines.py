"""The order of the passes. Each stage ends in IR that can be printed, parsed and continued."""

from . import (
    bufferize,
    check_input,
    collapse_loops,
    expand_math,
    expand_scatters,
    fuse,
    inline_search,
    insert_checks,
    legalize_types,
    move_reshapes,
    move_slices,
    normalize,
    select_search,
    simplify,
    widen_sums,
)
from .cpu import (
    bind_runtime,
    free_buffers,
    lower_to_llvm,
    parallelize,
    select_cpu,
    tile,
    vectorize,
)
from .gpu import (
    bind_status,
    check_host,
    emit_ptx,
    fold_starts,
    fuse_rows,
    lower_to_nvvm,
    map_to_threads,
    offload_scalars,
    outline_kernels,
    recompute,
    search_runs,
    select_gpu,
    share_tables,
    simulate_kernels,
    write_plan,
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
    move_slices.move_slices,
    fuse.fuse,
]

_TO_NVVM: dict[str, list[Pass]] = {
    "fused": _FUSED,
    "gpu": [
        select_gpu.select_gpu,
        recompute.recompute,
        search_runs.search_runs,
        select_search.select_search,
        fold_starts.fold_starts,
        bufferize.bufferize,
        expand_scatters.expand_scatters,
        fuse_rows.fuse_rows,
        collapse_loops.collapse_loops,
        offload_scalars.offload_scalars,
        legalize_types.legalize_types,
        expand_math.expand_math,
        map_to_threads.map_to_threads,
        share_tables.share_tables,
        bind_status.bind_status,
        outline_kernels.outline_kernels,
        check_host.check_host,
    ],
    "nvvm": [write_plan.write_plan, lower_to_nvvm.lower_to_nvvm],
}

PIPELINES: dict[str, dict[str, list[Pass]]] = {
    "cpu": {
        "fused": _FUSED,
        "vector": [
            select_cpu.select_cpu,
            select_search.select_search,
            bufferize.bufferize,
            free_buffers.free_buffers,
            expand_scatters.expand_scatters,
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
    "cuda": _TO_NVVM | {"ptx": [emit_ptx.emit_ptx]},
    "cuda-sim": _TO_NVVM | {"simulated": [simulate_kernels.simulate_kernels]},
}
