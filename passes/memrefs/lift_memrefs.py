"""`lift-memrefs`: makes a function on memrefs one on tensors, which updates what that one wrote.

    func @main(%x: memref<8xf32>) {             func @main(%x: tensor<8xf32>) -> {updates = 0} {
      %v = memref.subview %x[2] [4] [1]           %v = tensor.extract_slice %x[2] [4] [1]
      generic outs(%v)                   ->       %w = generic outs(%v)
      return                                      %y = tensor.insert_slice %w into %x[2] [4] [1]
                                                  return %y

`bufferize` later gives the tensors their buffers back, so the writes still happen in place.
"""

from mlir import ir

from linfuse.passes.registry import register

from .finding import makes_memrefs


@register
def lift_memrefs(module: ir.Operation) -> None:
    if makes_memrefs(module):
        from .entry import lift  # Few processes need it.

        lift(module)
