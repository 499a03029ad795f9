"""`fold-unit-reshapes`: lets a generic read through a reshape that adds or drops axes of size 1.

    %r = generic (n, 1)                            %r = generic (n, 1)
    %c = collapse_shape %r                  ->     generic ins(%r), map (i) -> (i, 0)
    generic ins(%c), map (i) -> (i)

The two can then fuse, however many readers the first has.
"""

from mlir import ir

from linfuse.dialect.builder import attribute, defining_op
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.generic_builder import IndexMap, affine_map
from linfuse.passes.analysis.generic import Generic, through_casts
from linfuse.passes.registry import register
from linfuse.passes.rewriting import users, walk


@register
def fold_unit_reshapes(module: ir.Operation) -> None:
    for reshape in walk(module, "tensor.collapse_shape", "tensor.expand_shape"):
        source = defining_op(through_casts(reshape.operands[0]), "linalg.generic")
        if source is None or not Generic(source).is_elementwise:
            continue
        for use in list(reshape.result.uses):
            if (reader := use.owner.operation).name == "linalg.generic":
                _read_through(Generic(reader), use.operand_number, reshape)
        if not users(reshape.result):
            reshape.erase()


def _read_through(reader: Generic, position: int, reshape: ir.Operation) -> None:
    if not reader.is_plain or position >= reader.input_count:
        return
    loops = _before_reshape(reader.inputs[position].loops, reshape)
    others = [x for k, x in enumerate(reader.inputs + reader.outputs) if k != position]
    # A loop takes its size from an operand.
    if loops is None or not set(range(reader.rank)) <= set(loops).union(*(x.loops for x in others)):
        return
    maps = list(reader.op.attributes["indexing_maps"])
    maps[position] = affine_map(reader.rank, loops)
    reader.op.attributes["indexing_maps"] = attribute(maps)
    reader.op.operands[position] = reshape.operands[0]


def _before_reshape(loops: IndexMap, reshape: ir.Operation) -> IndexMap | None:
    """The map that reads from the reshape's operand what `loops` reads from its result."""
    expands = reshape.name == "tensor.expand_shape"
    shape = (reshape.result if expands else reshape.operands[0]).type.shape
    long = [[axis for axis in group if shape[axis] != 1] for group in shaped.groups_of(reshape)]
    if any(len(axes) > 1 for axes in long):
        return None
    if expands:
        return tuple(loops[axes[0]] if axes else None for axes in long)
    by_axis = {axes[0]: loop for axes, loop in zip(long, loops, strict=True) if axes}
    return tuple(map(by_axis.get, range(len(shape))))
