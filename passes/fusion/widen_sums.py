"""`widen-sums`: accumulates a sum of 16-bit floats in `f32`, as the operators and NumPy do.

An `f16` total stops growing at 2,048 times the term. The factors of a product are widened too:

    generic (k) { sum + a * b : f16 }     ->     generic (k) { sum + ext(a) * ext(b) : f32 }
                                                 generic { truncf }
"""

from mlir import ir

from linfuse.dialect.builder import Expr, defining_op
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.generic_builder import Operand, copy_elements
from linfuse.passes.analysis.accumulators import accumulator_of
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.registry import register
from linfuse.passes.rewriting import before, terminator, users, walk


@register
def widen_sums(module: ir.Operation) -> None:
    for generic in map(Generic, walk(module, "linalg.generic")):
        if len(generic.op.results) and _accumulates(generic):
            for number, result in enumerate(generic.yields):
                is_half = isinstance(result.type, ir.F16Type | ir.BF16Type)
                if is_half and len(users(result)) == 1:
                    accumulator = accumulator_of(generic.output_elements[number], result)
                    if accumulator and accumulator.combiner == "arith.addf":
                        _widen(generic, number, accumulator.term)


def _accumulates(generic: Generic) -> bool:
    """An unusual map does not show whether several steps write one element."""
    if generic.has_plain_outputs:
        return bool(generic.reductions)
    return any("reduction" in str(kind) for kind in generic.op.attributes["iterator_types"])


def _convert(x: Expr, type: ir.Type) -> Expr:
    return x.convert("arith.extf" if x.bits < type.width else "arith.truncf", type)


def _converted(tensor: ir.Value, type: ir.Type) -> ir.Value:
    sizes, loops = shaped.sizes_of(tensor), tuple(range(tensor.type.rank))
    output = shaped.empty(sizes, type)
    source, target = Operand(tensor, loops), Operand(output, loops)
    return copy_elements(source, target, lambda x: _convert(x, type)).result


def _widen(generic: Generic, number: int, term: ir.Value) -> None:
    """In place, so that the generic may have any maps and further outputs."""
    wide, position, result = (
        ir.F32Type.get(),
        generic.input_count + number,
        generic.op.results[number],
    )
    narrow, readers = result.type, [(use.owner, use.operand_number) for use in result.uses]
    with before(generic.op):
        start = _converted(generic.op.operands[position], wide)
        generic.op.operands[position] = shaped.cast_shape(start, narrow.shape)
    result.set_type(generic.op.operands[position].type)

    end, so_far = terminator(generic.body), generic.output_elements[number]
    addition, product = end.operands[number].owner.operation, defining_op(term, "arith.mulf")
    so_far.set_type(wide)
    with before(addition):
        factors = list(product.operands) if product else [term]
        first, *second = (_convert(Expr(factor), wide) for factor in factors)
        end.operands[number] = (Expr(so_far) + (first * second[0] if second else first)).value
    addition.erase()
    if product and not users(term):
        product.erase()

    with ir.InsertionPoint.after(generic.op), generic.op.location:
        rounded = shaped.cast_shape(_converted(result, narrow.element_type), narrow.shape)
    for reader, operand in readers:
        reader.operands[operand] = rounded
