"""Refuses a transform that would overlook a part of its target, and so change the result.

A target is known only while the schedule runs, so each such transform gets a probe.
"""

from collections.abc import Callable, Iterator

from mlir import ir

from linfuse.dialect.builder import DYNAMIC
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import ancestors, body_of, operations, walk
from linfuse.passes.support.origins import described

from .probes import Probe
from .rehearsal import sizes_of

_PREFIX = "transform.structured."
_INSERT = "tensor.insert_slice"
_KEEP_ZERO = ("arith.mul", "arith.ext", "arith.trunc", "arith.sitofp", "arith.uitofp")


def probes_of_targets(library: ir.Operation, payload: ir.Operation) -> Iterator[Probe]:
    """No transform makes a softmax or a stride, so most programs need not be searched for them."""
    has_softmax = bool(walk(payload, "linalg.softmax"))
    has_strides = any(map(_has_strides, walk(payload, _INSERT, "tensor.parallel_insert_slice")))
    for step in walk(library):
        rule, names = _RULES.get(step.name.removeprefix(_PREFIX), (None, []))
        if rule and (rule is not _tile or has_softmax) and (names != [_INSERT] or has_strides):
            yield Probe(step, names, _check)


def _check(step: ir.Operation, found: list[ir.Operation]) -> None:
    rule, sizes = _RULES[step.name.removeprefix(_PREFIX)][0], sizes_of(step)
    for op in found:
        if overlooked := rule(op, sizes):
            message = f"{step.name} cannot be applied, as MLIR would overlook {overlooked}"
            raise InvalidIR(message, step.location)


def _has_strides(op: ir.Operation) -> bool:
    return any(stride != 1 for stride in op.attributes["static_strides"])


def _vectorize(op: ir.Operation, sizes: list[int]) -> str | None:
    if op.name == "tensor.pad" and any(n > 0 for n in op.attributes["static_low"]):
        return f"the low padding of the {described(op)}"
    if op.name == _INSERT:
        if _has_strides(op):
            return f"the strides of the {described(op)}"
        if sizes and sizes != op.operands[0].type.shape:
            return f"the sizes of the {described(op)}"
    return None


def _tile(op: ir.Operation, sizes: list[int]) -> str | None:
    """There are no `sizes` if one handle holds them all."""
    axis = op.attributes["dimension"].value
    if not sizes or any(sizes[axis : axis + 1]):
        return f"that the {described(op)} sums over axis {axis}, whose tile size must be 0"
    return None


def _renumber(index: ir.Operation, _: list[int]) -> str:
    """For a transform that changes what the loops count."""
    op = next(op for op in ancestors(index.parent) if op.name.startswith("linalg."))
    return f"that the {described(op)} uses the counters of its loops"


def _sums_products(op: ir.Operation) -> bool:
    names = [inner.name for inner in operations(body_of(op))[:-1]]
    is_sum = names[-1:] in (["arith.addf"], ["arith.addi"])
    return is_sum and all(name.startswith(_KEEP_ZERO) for name in names[:-1])


def _pack_greedily(op: ir.Operation, sizes: list[int]) -> str | None:
    """It takes any generic with the maps of a product for one, and pads it as `pack` does."""
    if not _sums_products(op):
        return f"that the {described(op)} is no sum of products, which alone can be padded"
    return None


def _pack(op: ir.Operation, sizes: list[int]) -> str | None:
    """It fills the last tile with zeros, which only a sum of products ignores."""
    from mlir.dialects.linalg import get_indexing_maps  # It takes 0.1 s.

    maps = [map.value for map in get_indexing_maps(op) or ()]
    if not maps or maps[0].n_dims != len(sizes):  # It fails, which the schedule may suppress.
        return None
    if not _sums_products(op):
        for value, map in zip(op.operands, maps, strict=True):
            for size, loop in zip(getattr(value.type, "shape", ()), map.results, strict=False):
                if isinstance(loop, ir.AffineDimExpr) and loop not in list(maps[-1].results):
                    tile = sizes[loop.position]
                    if tile not in (0, 1) and (DYNAMIC in (size, tile) or size % tile):
                        return f"that padding with zeros changes the result of the {described(op)}"
    return next((_renumber(index, sizes) for index in walk(op, "linalg.index")), None)


_RULES: dict[str, tuple[Callable[[ir.Operation, list[int]], str | None], list[str]]] = {
    "fuse": (_tile, ["linalg.softmax"]),
    "pack": (_pack, []),
    "pack_greedily": (_pack_greedily, ["linalg.generic"]),
    "split_reduction": (_renumber, ["linalg.index"]),
    "tile_reduction_using_for": (_renumber, ["linalg.index"]),
    "tile_reduction_using_forall": (_renumber, ["linalg.index"]),
    "tile_using_for": (_tile, ["linalg.softmax"]),
    "tile_using_forall": (_tile, ["linalg.softmax"]),
    "vectorize": (_vectorize, ["tensor.pad", _INSERT]),
    "vectorize_children_and_apply_patterns": (_vectorize, [_INSERT]),
}
"""For each transform, a rule and the operations that it gets, as in `Probe.names`."""
