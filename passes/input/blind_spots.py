"""Refuses a transform that would overlook a part of its target, and so change the result.

A target is known only while the schedule runs, so each such transform gets a probe.
"""

from collections.abc import Callable, Iterator

from mlir import ir

from linfuse.dialect.builder import DYNAMIC
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import body_of, operations, walk
from linfuse.passes.support.origins import described

from .probes import Probe
from .rehearsal import sizes_of

_PREFIX = "transform.structured."
_KEEP_ZERO = ("arith.mul", "arith.ext", "arith.trunc", "arith.sitofp", "arith.uitofp")


def probes_of_targets(library: ir.Operation, payload: ir.Operation) -> Iterator[Probe]:
    has_softmax = bool(walk(payload, "linalg.softmax"))
    for step in walk(library):
        rule = _RULES.get(step.name.removeprefix(_PREFIX))
        if rule and (rule is not _tile or has_softmax):
            yield Probe(step, _check_target)


def _check_target(step: ir.Operation, target: ir.Operation) -> None:
    if overlooked := _RULES[step.name.removeprefix(_PREFIX)](target, sizes_of(step)):
        message = f"{step.name} cannot be applied, as MLIR would overlook {overlooked}"
        raise InvalidIR(message, step.location)


def _vectorize(op: ir.Operation, sizes: list[int]) -> str | None:
    if op.name == "tensor.pad" and any(n > 0 for n in op.attributes["static_low"]):
        return f"the low padding of the {described(op)}"
    if op.name == "tensor.insert_slice":
        if any(stride != 1 for stride in op.attributes["static_strides"]):
            return f"the strides of the {described(op)}"
        if sizes and sizes != op.operands[0].type.shape:
            return f"the sizes of the {described(op)}"
    return None


def _vectorize_children(op: ir.Operation, _: list[int]) -> str | None:
    found = (_vectorize(insert, []) for insert in walk(op, "tensor.insert_slice"))
    return next(filter(None, found), None)


def _tile(op: ir.Operation, sizes: list[int]) -> str | None:
    if op.name == "linalg.softmax" and any(sizes[(axis := op.attributes["dimension"].value) :][:1]):
        return f"that the {described(op)} sums over axis {axis}, whose tile size must be 0"
    return None


def _renumber(op: ir.Operation, _: list[int]) -> str | None:
    """For a transform that changes what the loops count."""
    if walk(op, "linalg.index"):
        return f"that the {described(op)} uses the counters of its loops"
    return None


def _sums_products(op: ir.Operation) -> bool:
    names = [inner.name for inner in operations(body_of(op))[:-1]]
    is_sum = names[-1:] in (["arith.addf"], ["arith.addi"])
    return is_sum and all(name.startswith(_KEEP_ZERO) for name in names[:-1])


def _pack_greedily(op: ir.Operation, sizes: list[int]) -> str | None:
    """It takes any generic with the maps of a product for one, and pads it as `pack` does."""
    if op.name == "linalg.generic" and not _sums_products(op):
        return f"that the {described(op)} is no sum of products, which alone can be padded"
    return None


def _pack(op: ir.Operation, sizes: list[int]) -> str | None:
    """It fills the last tile with zeros, which only a sum of products ignores."""
    from mlir.dialects.linalg import get_indexing_maps  # It takes 0.1 s.

    maps = [map.value for map in get_indexing_maps(op)]
    if not _sums_products(op):
        for value, map in zip(op.operands, maps, strict=True):
            for size, loop in zip(getattr(value.type, "shape", ()), map.results, strict=False):
                if isinstance(loop, ir.AffineDimExpr) and loop not in list(maps[-1].results):
                    tile = sizes[loop.position]
                    if tile not in (0, 1) and (DYNAMIC in (size, tile) or size % tile):
                        return f"that padding with zeros changes the result of the {described(op)}"
    return _renumber(op, sizes)


_RULES: dict[str, Callable[[ir.Operation, list[int]], str | None]] = {
    "fuse": _tile,
    "pack": _pack,
    "pack_greedily": _pack_greedily,
    "split_reduction": _renumber,
    "tile_reduction_using_for": _renumber,
    "tile_reduction_using_forall": _renumber,
    "tile_using_for": _tile,
    "tile_using_forall": _tile,
    "vectorize": _vectorize,
    "vectorize_children_and_apply_patterns": _vectorize_children,
}
