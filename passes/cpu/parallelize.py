"""`parallelize`: makes the body of each `scf.parallel` a function that runs one numbered task.

    scf.parallel (%i, %j) step (%a, %b) {     ->     scf.parallel (%task) = (0) to (%count) {
      ...                                              func.call @task0(%task, <what it uses>)
    }                                                }

`bind-runtime` then hands that function to the thread pool. Its name goes on with those of its
kernels, as in `main.task0.kernel0_max.kernel1_sum`, which is what `perf` shows.
"""

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    attribute,
    ceil_divide,
    create,
    defining_op,
    index,
    index_type,
    private_function,
    product,
)
from linfuse.dialect.ir.locations import kernel_at, kernel_number
from linfuse.passes.registry import register
from linfuse.passes.rewriting import (
    Mapping,
    ancestors,
    before,
    body_of,
    clone,
    entry_of,
    functions,
    inputs_of,
    operations,
    symbol_name,
    walk,
)

TASK = "linfuse.task"
"""On a function: its first argument is a task's number, and its calls may run at the same time."""

LAUNCHES = "linfuse.launches"
"""On a function that the entry calls: it may start tasks, allocate and fail, as the entry does."""

COLD = "linfuse.cold"
"""On a function: it and its tasks take too little time to be worth optimizing."""


def launchers_of(module: ir.Operation) -> list[ir.Operation]:
    return [function for function in functions(module) if LAUNCHES in function.attributes]


@register
def parallelize(module: ir.Operation) -> None:
    entry = entry_of(module)
    loops = [op for caller in (entry, *launchers_of(module)) for op in walk(caller, "scf.parallel")]
    for number, loop in enumerate(loops):
        with before(loop):
            _outline(loop, ".".join([symbol_name(entry), f"task{number}", *_kernels(loop)]), entry)
        loop.erase()


def _kernels(loop: ir.Operation) -> list[str]:
    """The names of those that have a part in it, in order."""
    names = (kernel_at(op.location) for op in walk(loop, "scf.parallel", "scf.for"))
    return sorted(dict.fromkeys(filter(None, names)), key=kernel_number)


def _outline(loop: ir.Operation, name: str, entry: ir.Operation) -> None:
    counters = list(body_of(loop).arguments)
    starts, stops, steps = (
        list(map(Expr, loop.operands))[k * len(counters) :][: len(counters)] for k in range(3)
    )
    counts = [
        index(ceil_divide((stop - start).maximum(0), step))
        for start, stop, step in zip(starts, stops, steps, strict=True)
    ]
    used = list(dict.fromkeys([*inputs_of(loop), *(count.value for count in counts[1:])]))
    constants = [op for value in used if (op := defining_op(value, "arith.constant"))]
    passed = [value for value in used if not defining_op(value, "arith.constant")]

    types = [index_type(), *(value.type for value in passed)]
    with ir.InsertionPoint(entry):
        task = private_function(name, types, (), **{TASK: True})
    if any(COLD in outer.attributes for outer in ancestors(loop)):
        task.attributes[COLD] = attribute(True)
    block = task.regions[0].blocks.append(*types)
    with ir.InsertionPoint(block):
        mapping: Mapping = dict(zip(passed, block.arguments[1:], strict=True))
        for op in constants:
            clone(op, mapping)
        rest = Expr(block.arguments[0])
        for k in reversed(range(len(counters))):
            position = rest
            if k:
                count = Expr(mapping[counts[k].value])
                position, rest = rest % count, rest // count
            mapping[counters[k]] = (
                position * Expr(mapping[steps[k].value]) + Expr(mapping[starts[k].value])
            ).value
        for op in operations(body_of(loop))[:-1]:
            clone(op, mapping)
        create("func.return")

    launch = create(
        "scf.parallel", list(map(index, (0, product(counts), 1))), regions=1, segments=[1, 1, 1, 0]
    )
    block = launch.regions[0].blocks.append(index_type())
    with ir.InsertionPoint(block):
        create("func.call", [block.arguments[0], *passed], callee=ir.FlatSymbolRefAttr.get(name))
        create("scf.reduce")
