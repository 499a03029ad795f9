"""The order of the passes. Each stage ends in IR that can be printed, parsed and continued."""

from .common import (
    bufferize,
    collapse_loops,
    expand_math,
    expand_scatters,
    expand_vectors,
    fold_starts,
    hoist_checks,
    legalize_types,
    select_search,
    sparsify,
    update_in_place,
)
from .cpu import (
    bind_runtime,
    drop_portable_forms,
    extend_scans,
    flatten_globals,
    free_buffers,
    hoist_results,
    keep_order,
    lower_to_llvm,
    make_standalone,
    merge_argmax,
    name_kernels,
    pack,
    parallelize,
    select_schedule,
    split_scans,
    stage,
    tile,
    vectorize,
    vectorize_loops,
    vectorize_scatters,
    write_routines,
)
from .fusion import (
    find_searches,
    fold_unit_reshapes,
    fuse,
    fuse_loops,
    inline_reads,
    inline_search,
    inline_terms,
    insert_checks,
    move_reshapes,
    move_slices,
    normalize,
    simplify,
    widen_sums,
)
from .gpu import (
    bind_status,
    check_host,
    drop_routines,
    emit_ptx,
    fuse_rows,
    lower_to_nvvm,
    map_to_threads,
    offload_scalars,
    outline_kernels,
    place_foralls,
    prepare_scatters,
    recompute,
    search_runs,
    share_tables,
    simulate_kernels,
    write_plan,
)
from .input import apply_schedule, check_input, check_weights, note_declaration
from .memrefs import lift_memrefs
from .registry import Pass
from .targets import select_cpu, select_gpu

_FUSED: list[Pass] = [
    check_weights.check_weights,
    apply_schedule.apply_schedule,
    note_declaration.note_declaration,
    lift_memrefs.lift_memrefs,
    check_input.check_input,
    normalize.normalize,
    insert_checks.insert_checks,
    widen_sums.widen_sums,
    inline_search.inline_search,
    simplify.simplify,
    fuse_loops.fuse_loops,
    inline_reads.inline_reads,
    move_reshapes.move_reshapes,
    move_slices.move_slices,
    fold_unit_reshapes.fold_unit_reshapes,
    fuse.fuse,
    inline_terms.inline_terms,
    find_searches.find_searches,
]

_TO_NVVM: dict[str, list[Pass]] = {
    "fused": [drop_routines.drop_routines, *_FUSED],
    "gpu": [
        select_gpu.select_gpu,
        prepare_scatters.prepare_scatters,
        sparsify.sparsify,
        recompute.recompute,
        search_runs.search_runs,
        select_search.select_search,
        fold_starts.fold_starts,
        hoist_checks.hoist_checks,
        update_in_place.update_in_place,
        bufferize.bufferize,
        expand_vectors.expand_vectors,
        expand_scatters.expand_scatters,
        fuse_rows.fuse_rows,
        place_foralls.place_foralls,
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
        "scheduled": [
            select_cpu.select_cpu,
            drop_portable_forms.drop_portable_forms,
            name_kernels.name_kernels,
            extend_scans.extend_scans,
            sparsify.sparsify,
            select_search.select_search,
            fold_starts.fold_starts,
            keep_order.keep_order,
            hoist_checks.hoist_checks,
            update_in_place.update_in_place,
            bufferize.bufferize,
            expand_vectors.expand_vectors,
            free_buffers.free_buffers,
            collapse_loops.collapse_loops,
            select_schedule.select_schedule,
        ],
        "vector": [
            split_scans.split_scans,
            merge_argmax.merge_argmax,
            tile.tile,
            pack.pack,
            stage.stage,
            vectorize_scatters.vectorize_scatters,
            expand_scatters.expand_scatters,
            legalize_types.legalize_types,
            expand_math.expand_math,
            vectorize_loops.vectorize_loops,
            vectorize.vectorize,
            hoist_results.hoist_results,  # While a routine is one call, which plainly writes.
            write_routines.write_routines,
        ],
        "llvm": [
            parallelize.parallelize,
            bind_runtime.bind_runtime,
            lower_to_llvm.lower_to_llvm,
            flatten_globals.flatten_globals,
        ],
    },
    "cuda": _TO_NVVM | {"ptx": [emit_ptx.emit_ptx]},
    "cuda-sim": _TO_NVVM | {"simulated": [simulate_kernels.simulate_kernels]},
}

TARGETS = tuple(PIPELINES)
"""The pipelines whose code linfuse's runtime calls."""

PIPELINES["cpu-memref"] = PIPELINES["cpu"] | {
    # Its callers get every result in C order.
    "scheduled": [x for x in PIPELINES["cpu"]["scheduled"] if x is not keep_order.keep_order],
    "standalone": [make_standalone.make_standalone],
}
