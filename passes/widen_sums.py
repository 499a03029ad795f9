"""`widen-sums`: accumulates a sum of 16-bit floats in `f32`, as the operators and NumPy do.

An `f16` total stops growing at 2,048 times the term. The factors of a product are widened too:

    generic (k) { sum + a * b : f16 }     ->     generic (k) { sum + ext(a) * ext(b) : f32 }
                                                 generic { truncf }
"""

from mlir import ir

from ..dialect import shaped
from ..dialect.builder import Expr, defining_op
from ..dialect.nest import Nest, Operand, copy_elements
from .generic import Generic, generics
from .registry import register
from .rewriting import before, replace
from .totals import total_for


@register
def widen_sums(module: ir.Operation) -> None:
    for generic in generics(module):
        total = total_for(generic) if len(generic.op.results) else None
        if total and total.combiner == "arith.addf" and Expr(total.term).bits == 16:
            with before(generic.op):
                rounded = _converted(_in_float32(generic, total.term), total.term.type)
                replace(generic.op, [shaped.cast_shape(rounded, generic.op.result.type.shape)])


def _convert(x: Expr, type: ir.Type) -> Expr:
    return x.convert("arith.extf" if x.bits < type.width else "arith.truncf", type)


def _converted(tensor: ir.Value, type: ir.Type) -> ir.Value:
    sizes, loops = shaped.sizes_of(tensor), tuple(range(tensor.type.rank))
    output = shaped.empty(sizes, type)
    source, target = Operand(tensor, loops), Operand(output, loops)
    return copy_elements(source, target, lambda x: _convert(x, type)).result


def _in_float32(generic: Generic, term: ir.Value) -> ir.Value:
    wide, [output] = ir.F32Type.get(), generic.outputs
    start, product = _converted(output.value, wide), defining_op(term, "arith.mulf")
    with Nest(generic.sizes(), generic.reductions) as nest:
        factors = generic.copy_body(
            lambda k: nest.read(*generic.inputs[k]),
            nest.index,
            list(product.operands) if product else [term],
        )
        first, *second = (_convert(factor, wide) for factor in factors)
        [so_far] = nest.write([Operand(start, output.loops)])
        total = so_far + (first * second[0] if second else first)
        return nest.finish([total], **generic.marks).result
