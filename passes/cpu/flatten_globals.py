"""`flatten-globals`: makes each large constant in the LLVM dialect one array of bytes.

LLVM would otherwise get a constant for each row, and for bools one for each element:

    llvm.mlir.global constant @w(dense_resource<w> : tensor<512x512xf32>)
        : !llvm.array<512 x array<512 x f32>>
    ->
    llvm.mlir.global constant @w(dense<"0x..."> : tensor<1048576xi8>) : !llvm.array<1048576 x i8>
"""

import numpy as np
from mlir import ir

from linfuse.dialect.builder import attribute, int_type
from linfuse.passes.input.check_weights import size_of
from linfuse.passes.registry import register
from linfuse.passes.rewriting import body_of, operations
from linfuse.passes.support.elements import array_of, as_dense, is_resource

MAX_TYPED_BYTES = 1 << 12
"""A smaller constant stays as it is, so that its numbers can be read in the IR."""

_ALIGNMENT = 64


@register
def flatten_globals(module: ir.Operation) -> None:
    for op in operations(body_of(module)):
        if op.name != "llvm.mlir.global" or "value" not in op.attributes:
            continue
        elements = op.attributes["value"]
        if is_resource(elements) or (size_of(elements) > MAX_TYPED_BYTES and not elements.is_splat):
            raw = array_of(elements, op.location).reshape(-1).view(np.uint8)
            op.attributes["value"] = as_dense(raw, ir.RankedTensorType.get([raw.size], int_type(8)))
            op.attributes["global_type"] = attribute(ir.Type.parse(f"!llvm.array<{raw.size} x i8>"))
            op.attributes["alignment"] = attribute(_ALIGNMENT)
