"""`prepare-scatters`: restates a scatter so that its steps can be atomic updates.

    y[p[n]] += v[n] : f32     ->     the same in f64, between two conversions
    y[p[n]] = v[n]            ->     last[p[n]] = max(last[p[n]], n)
                                     generic (row) { last[row] < 0 ? y[row] : v[last[row]] }

A GPU has atomic updates only for 32 and 64 bits, and its addition of `f32` flushes subnormals.
The maximum or minimum of floats becomes that of integers in the same order. Any other scatter
takes its steps in order, on one thread.
"""

from collections.abc import Callable

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    bits_of,
    constant,
    defining_op,
    if_else,
    index_type,
    int_type,
    ravel,
    select,
    unravel,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS, SCATTER
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand, copy_elements, fill
from linfuse.passes.analysis.accumulators import Accumulator, FloatExtremum, accumulator_for
from linfuse.passes.analysis.generic import Generic, generics, renumbered
from linfuse.passes.analysis.scatters import Scatter, names_whole_rows, scatter_of
from linfuse.passes.fusion.fuse import fuse
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import before, replace

Convert = Callable[[Expr], Expr]


@register
def prepare_scatters(module: ir.Operation) -> None:
    changed = False
    for generic in generics(module):
        scatter = scatter_of(generic)
        if scatter is None or not scatter.axes or not len(generic.op.results):
            continue
        with before(generic.op):
            result = _restated(generic, scatter)
            if result is None:
                continue
            result = shaped.cast_shape(result, generic.op.result.type.shape)
        replace(generic.op, [result])
        changed = True
    if changed:
        clean_up(module)
        fuse(module)


def _restated(generic: Generic, scatter: Scatter) -> ir.Value | None:
    if accumulator := accumulator_for(generic):
        form = _atomic_form(accumulator)
        return form and _widened(generic, [accumulator.term], form[1], *form)
    choice, varies = defining_op(generic.yields[0], "arith.select"), generic.dependence
    if choice is None or generic.effects:
        return None
    (is_hit, new, otherwise), [old] = choice.operands, generic.output_elements
    if otherwise != old or not _is_hit(is_hit, scatter):
        return None
    if scatter.row not in varies.get(new, ()):
        is_whole = names_whole_rows(generic, scatter)
        return _by_last_steps(generic, scatter, is_hit, new) if is_whole else None
    term = _wider_term(new, old)
    if term is None or scatter.row in varies.get(term, ()):
        return None

    def widen(x: Expr) -> Expr:
        return x.convert("arith.extf", ir.F64Type.get())

    return _widened(
        generic,
        [is_hit, term],
        lambda hit, value: select(hit, widen(value), -0.0),
        "arith.addf",
        widen,
        lambda x: x.convert("arith.truncf", old.type),
    )


def _is_hit(truth: ir.Value, scatter: Scatter) -> bool:
    """Whether it is a conjunction of the scatter's comparisons."""
    if both := defining_op(truth, "arith.andi"):
        return all(_is_hit(part, scatter) for part in both.operands)
    return any(truth == axis.comparison.result for axis in scatter.axes)


def _wider_term(new: ir.Value, old: ir.Value) -> ir.Value | None:
    """`term`, if `new` is `truncf(extf(old) + term)`."""
    rounding = defining_op(new, "arith.truncf")
    addition = rounding and defining_op(rounding.operands[0], "arith.addf")
    widening = addition and defining_op(addition.operands[0], "arith.extf")
    return addition.operands[1] if addition and widening and widening.operands[0] == old else None


def _atomic_form(accumulator: Accumulator) -> tuple[str, Convert, Convert] | None:
    """The combiner, and the conversions to its type and back. None if there is nothing to gain."""
    type, combiner = accumulator.term.type, accumulator.combiner
    real = ir.F64Type.get() if combiner == "arith.addf" or bits_of(type) == 64 else ir.F32Type.get()

    def as_real(x: Expr) -> Expr:
        return x.convert("arith.extf", real)

    if combiner == "arith.addf" and type != real:
        return combiner, as_real, lambda x: x.convert("arith.truncf", type)
    if combiner in ("arith.maximumf", "arith.minimumf"):
        keys = FloatExtremum(constant(0, real).value, combiner, accumulator.identity)
        return (
            combiner.replace("imumf", "si"),
            lambda x: keys.add(keys.start(real), as_real(x))[0],
            lambda key: keys.result([key]).convert("arith.truncf", type),
        )
    if isinstance(type, ir.IntegerType) and type.width < 32 and combiner != "arith.muli":
        extend = "arith.extsi" if combiner.endswith("si") else "arith.extui"
        return combiner, lambda x: x.convert(extend, int_type(32)), lambda x: x.resize(type)
    return None


def _converted(tensor: ir.Value, convert: Convert) -> ir.Value:
    loops = tuple(range(tensor.type.rank))
    type = convert(constant(0, tensor.type.element_type)).type
    target = Operand(shaped.empty(shaped.sizes_of(tensor), type), loops)
    return copy_elements(Operand(tensor, loops), target, convert).result


def _widened(
    generic: Generic,
    parts: list[ir.Value],
    term: Callable[..., Expr],
    combiner: str,
    widen: Convert,
    narrow: Convert,
) -> ir.Value:
    """`term` makes the new scatter's term from `parts`, which are values of the body."""
    [output] = generic.outputs
    start = _converted(output.value, widen)
    with GenericBuilder(generic.sizes(), generic.reductions) as builder:
        known = generic.copy_body(lambda k: builder.read(*generic.inputs[k]), builder.index, parts)
        [so_far] = builder.write([Operand(start, output.loops)])
        total = builder.finish([so_far.apply(combiner, term(*known))], **generic.own_attributes)
    return _converted(total.result, narrow)


def _by_last_steps(generic: Generic, scatter: Scatter, hit: ir.Value, value: ir.Value) -> ir.Value:
    sizes, [output], long = generic.sizes(), generic.outputs, int_type(64)
    rows, lengths = ([sizes[k] for k in loops] for loops in (scatter.loops, generic.reductions))
    unset = fill(shaped.empty(rows, long), rows, constant(-1, long)).result
    loops = scatter.loops + generic.reductions
    steps = range(len(rows), len(loops))
    with GenericBuilder(rows + lengths, steps) as builder:

        def read(k: int) -> Expr:
            return builder.read(generic.inputs[k].value, renumbered(generic.inputs[k].loops, loops))

        [is_hit] = generic.copy_body(read, lambda loop: builder.index(loops.index(loop)), [hit])
        step = ravel([builder.index(k) for k in steps], lengths).resize(long)
        [so_far] = builder.write([Operand(unset, tuple(range(len(rows))))])
        attributes = generic.own_attributes | {SCATTER: list(range(len(rows)))}
        last = builder.finish([so_far.maximum(select(is_hit, step, -1))], **attributes)

    loops, result = generic.parallel, shaped.empty_like(output.value)
    with GenericBuilder([sizes[loop] for loop in loops]) as builder:
        step = builder.read(last.result, renumbered(scatter.loops, loops)).resize(index_type())
        old = builder.read(output.value, renumbered(output.loops, loops))

        def new() -> list[Expr]:
            at = dict(zip(generic.reductions, unravel(step, lengths), strict=True))
            at |= {loop: builder.index(k) for k, loop in enumerate(loops)}
            return generic.copy_body(
                lambda k: generic.element_at(k, at.__getitem__), at.__getitem__, [value]
            )

        chosen = if_else(step >= 0, [old.type], new, lambda: [old])
        builder.write([Operand(result, renumbered(output.loops, loops))])
        return builder.finish(chosen, **{IN_BOUNDS: True}).result
