"""Tells whether there is anything to lift."""

from mlir import ir

from linfuse.passes.rewriting import walk

from .buffers import is_memref

_PARALLEL = ("scf.parallel", "affine.parallel")
"""Loops for memrefs, which only lifting takes apart. Their reductions also serve without any."""


def makes_memrefs(root: ir.Operation) -> bool:
    return any(map(_makes_memrefs, walk(root)))


def _makes_memrefs(op: ir.Operation) -> bool:
    if op.name == "func.func":
        return any(is_memref(x) for block in op.regions[0] for x in block.arguments)
    return bool(op.name.startswith(("memref.", "bufferization.to_buffer")) or op.name in _PARALLEL)
