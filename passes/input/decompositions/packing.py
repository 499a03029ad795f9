"""Rules for `linalg.pack` and `linalg.unpack`: a pad, a reshape and a transpose, or their inverses.

Upstream's `lower_pack` and `lower_unpack` give the same operations, but `lower_pack` fails on a
tile of dynamic size. And both drop what the sizes must be: without a `padding_value`, a tensor that
does not fill its tiles would be padded with zeros, and here it is a ValueError.

    linalg.pack %x inner_dims_pos = [0] inner_tiles = [8] : tensor<13x5> -> tensor<2x5x8>
      ->  pad to 16x5,  expand to 2x8x5,  transpose to 2x5x8
"""

from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    Extent,
    ceil_divide,
    create,
    index,
    index_type,
    product,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.generic_builder import Operand, copy_elements
from linfuse.passes.support.origins import check_equal, described

from .scalars import Rule
from .tensors import as_declared


def _parts(op: ir.Operation, plain: ir.Value, packed: ir.Value) -> list[list[int]]:
    """For each axis of `plain`, those of `packed` that it is split into. Checks their sizes."""
    rank, attributes = plain.type.rank, op.attributes
    order = list(attributes["outer_dims_perm"]) if "outer_dims_perm" in attributes else []
    parts = [[order.index(axis) if order else axis] for axis in range(rank)]
    static = list(attributes["static_inner_tiles"])
    dynamic = iter(list(op.operands)[len(op.operands) - static.count(DYNAMIC) :])
    tiles: dict[int, Extent] = {}
    for number, (axis, tile) in enumerate(zip(attributes["inner_dims_pos"], static, strict=True)):
        parts[axis].append(rank + number)
        tiles[axis] = Expr(next(dynamic)) if tile == DYNAMIC else tile
    for axis, part in enumerate(parts):
        size = shaped.size_of(plain, axis)
        outer, *inner = (shaped.size_of(packed, k) for k in part)
        if inner:
            message = f"{described(op)}: a tile's size must be positive, got {{0}}"
            check(index(tiles[axis]) > 0, ValueError, message, tiles[axis])
            check_equal(op, f"the sizes of the tiles of axis {axis}", tiles[axis], inner[0])
            size = ceil_divide(size, index(tiles[axis]).maximum(1))
        what = f"the numbers of tiles of axis {axis}" if inner else f"the sizes of axis {axis}"
        check_equal(op, what, size, outer)
    return parts


def _padded(tensor: ir.Value, sizes: list[Extent], padding: ir.Value) -> ir.Value:
    high = [
        index(new) - index(old) for new, old in zip(sizes, shaped.sizes_of(tensor), strict=True)
    ]
    rank = len(sizes)
    pad = create(
        "tensor.pad",
        [tensor, *high],
        [ir.RankedTensorType.get([DYNAMIC] * rank, tensor.type.element_type)],
        regions=1,
        segments=[1, 0, rank],
        static_low=ir.DenseI64ArrayAttr.get([0] * rank),
        static_high=ir.DenseI64ArrayAttr.get([DYNAMIC] * rank),
    )
    with ir.InsertionPoint(pad.regions[0].blocks.append(*[index_type()] * rank)):
        create("tensor.yield", [padding])
    return pad.result


def _transposed(tensor: ir.Value, order: list[int]) -> ir.Value:
    sizes = shaped.sizes_of(tensor)
    output = shaped.empty([sizes[axis] for axis in order], tensor.type.element_type)
    source = Operand(tensor, tuple(range(len(order))))
    return copy_elements(source, Operand(output, tuple(order))).result


def _pack(op: ir.Operation) -> list[ir.Value]:
    plain, packed = op.operands[0], op.operands[1]
    parts = _parts(op, plain, packed)
    split = [[shaped.size_of(packed, axis) for axis in part] for part in parts]
    if op.attributes["operandSegmentSizes"][2]:
        plain = _padded(plain, list(map(product, split)), op.operands[2])
    else:
        for axis, sizes in enumerate(split):
            what = f"without a padding_value, the sizes of axis {axis} and of its tiles together"
            check_equal(op, what, shaped.size_of(plain, axis), product(sizes))
    axes = [axis for part in parts for axis in part]
    order = [axes.index(axis) for axis in range(len(axes))]
    return as_declared(_transposed(shaped.expand(plain, split), order), op)


def _unpack(op: ir.Operation) -> list[ir.Value]:
    packed, plain = op.operands[0], op.operands[1]
    parts = _parts(op, plain, packed)
    split = _transposed(packed, [axis for part in parts for axis in part])
    padded = shaped.collapse(split, list(map(len, parts)))
    padded = shaped.cast_shape(padded, [DYNAMIC] * len(parts))  # MLIR verifies static bounds.
    return as_declared(shaped.extract_slice(padded, [0] * len(parts), shaped.sizes_of(plain)), op)


RULES: dict[str, Rule] = {"linalg.pack": _pack, "linalg.unpack": _unpack}
