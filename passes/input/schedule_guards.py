"""Keeps the meaning of a program while a schedule transforms it.

Upstream's transforms take sizes to agree, tile a map with `floordiv` or `mod` as if it were linear,
and copy linfuse's promises about an operation to its tiles, of which they need not hold.
"""

import re
from collections.abc import Iterator

from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    Extent,
    attribute,
    call,
    ceil_divide,
    create,
    defining_op,
    index,
    larger,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import (
    CHECK,
    COMPRESSES,
    FIRST,
    IN_BOUNDS,
    MAX_SIZE,
    PACKS,
    SCAN,
    SCATTER,
    SCHEDULE,
    SCHEDULE_CHECKSUM,
    SORTED,
)
from linfuse.dialect.ir.checks import check
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.analysis.starts import unfold_starts
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import (
    ancestors,
    before,
    body_of,
    checks_in,
    functions,
    is_public,
    operations,
    own_attributes_of,
    symbol_name,
    value_attributes,
    walk,
)
from linfuse.passes.support.forall import check_steps_differ
from linfuse.passes.support.maps import evaluate_map
from linfuse.passes.support.origins import described

_PROMISES = (COMPRESSES, FIRST, IN_BOUNDS, MAX_SIZE, PACKS, SCAN, SCATTER, SORTED)
_SLICES = ("tensor.extract_slice", "memref.subview")
_WRITES = ("memref.copy", "memref.store", "vector.store", "vector.transfer_write")
_WRITABLE = "bufferization.writable"
_FORM = "linfuse.form"
"""On an operation with promises, while a schedule runs: what it looked like before."""
_HIDDEN = "emitc.call_opaque"
"""A check, while a schedule runs. Unlike a `func.call`, it needs no function for one to match."""


@contextmanager
def guarded(module: ir.Operation) -> Iterator[None]:
    for op in walk(module)[1:]:
        if not any(IN_BOUNDS in outer.attributes for outer in ancestors(op)):
            with before(op):
                _assert_sizes(op)
    unfold_starts(module)  # Each tile of a reduction would begin from its start again.
    for op in walk(module, "linalg.generic"):
        with before(op):
            _read_explicitly(op)
        for read in walk(op, "tensor.extract"):
            with before(read):
                _hide_uneven_sum(read, op)
    for op in walk(module, "linalg.generic", "scf.for"):
        if any(name in op.attributes for name in (*_PROMISES, SCHEDULE_CHECKSUM)):
            op.attributes[_FORM] = attribute(_form_of(op))
    divided, overlapping = len(_doubtful_tiles(module)), len(_overlapping_tiles(module))
    _hide_checks(module)
    _set_writable(module, ir.BoolAttr.get(False))
    yield
    _set_writable(module, None)
    if len(tiled := _doubtful_tiles(module)) > divided:
        rule = "cannot be tiled, as MLIR would mistake its map with floordiv, ceildiv or mod"
        raise InvalidIR(f"this linalg.generic {rule}", tiled[-1].location)
    if len(tiled := _overlapping_tiles(module)) > overlapping:
        rule = "cannot be tiled into an scf.forall, as the tiles of its output could overlap"
        raise InvalidIR(f"this linalg.generic {rule}", tiled[-1].location)
    for loop in walk(module, "scf.forall"):
        with before(loop):
            _check_writes_to_buffers(loop)
    for op in walk(module):
        if _FORM in op.attributes:
            _drop_stale_promises(op)
        elif op.name == _HIDDEN and op.attributes["callee"].value == CHECK:
            with before(op):
                call(CHECK, list(map(Expr, op.operands)), **own_attributes_of(op))
            op.erase()


def _hide_checks(module: ir.Operation) -> None:
    module.context.get_dialect_descriptor("emitc")  # This loads it.
    for op in checks_in(module):
        with before(op):
            create(_HIDDEN, list(op.operands), callee=CHECK, **own_attributes_of(op))
        op.erase()
    for op in operations(body_of(module)):
        if op.name == "func.func" and symbol_name(op) == CHECK:
            op.erase()


def _set_writable(module: ir.Operation, flag: ir.Attribute | None) -> None:
    """A schedule that bufferizes must not write the caller's arrays where the program did not."""
    for function in filter(is_public, functions(module)):
        arguments = list(body_of(function).arguments)
        given = value_attributes(function, "arg_attrs", len(arguments))
        for argument, attributes in zip(arguments, given, strict=True):
            attributes.pop(_WRITABLE, None)
            if flag is not None and isinstance(argument.type, ir.RankedTensorType):
                attributes[_WRITABLE] = flag
        function.attributes["arg_attrs"] = attribute(given)


def _assert_sizes(op: ir.Operation) -> None:
    if op.name in ("linalg.pack", "linalg.unpack"):
        _assert_tile_counts(op)
    for what, axes in _equal_axes(op).items():
        if not any(value.type.is_dynamic_dim(axis) for value, axis in axes):
            continue
        first, *others = dict.fromkeys(origin_of(value, axis) for value, axis in axes)
        for other in others:
            _assert_equal(op, what, shaped.size_of(*first), shaped.size_of(*other))


def _assert_equal(op: ir.Operation, what: str, a: Extent, b: Extent) -> None:
    if not (isinstance(a, int) and isinstance(b, int) and a == b):
        message = f"{described(op)}: {what} must be equal, got {{0}} and {{1}}"
        check(index(a) == b, ValueError, message, a, b)


def _assert_tile_counts(op: ir.Operation) -> None:
    plain, packed = list(op.operands)[:2][:: 1 if op.name == "linalg.pack" else -1]
    sizes, outer = (
        [shaped.size_of(*origin_of(x, k)) for k in range(x.type.rank)] for x in (plain, packed)
    )
    for axis, tile in zip(op.attributes["inner_dims_pos"], outer[len(sizes) :], strict=True):
        sizes[axis] = ceil_divide(sizes[axis], larger(tile, 1))
    order = list(op.attributes["outer_dims_perm"]) if "outer_dims_perm" in op.attributes else []
    for axis, count in zip(order or range(len(sizes)), outer, strict=False):
        _assert_equal(op, f"the numbers of tiles of axis {axis}", sizes[axis], count)


def _equal_axes(op: ir.Operation) -> dict[str, list[tuple[ir.Value, int]]]:
    """The groups of axes that `op` needs to have one size, each under its name."""
    from mlir.dialects.linalg import get_indexing_maps  # It takes 0.1 s.

    groups: dict[str, list[tuple[ir.Value, int]]] = {}
    if op.name in ("linalg.softmax", "tensor.cast"):
        values = [op.operands[0], op.result if op.name == "tensor.cast" else op.operands[1]]
        if all(value.type.has_rank for value in values):
            for axis in range(values[0].type.rank):
                groups[f"the sizes of axis {axis}"] = [(value, axis) for value in values]
    elif op.name.startswith("linalg.") and (maps := get_indexing_maps(op)) is not None:
        for value, map in zip(op.operands, maps, strict=False):
            for axis, result in enumerate(map.value.results):
                if isinstance(result, ir.AffineDimExpr):
                    what = f"the operands' sizes along loop {result.position}"
                    groups.setdefault(what, []).append((value, axis))
    if op.name == "tensor.cast":  # Its result does not exist yet. Only a static size is a claim.
        return {
            what: axes
            for what, axes in groups.items()
            if not op.result.type.is_dynamic_dim(axes[0][1])
        }
    return groups


def origin_of(value: ir.Value, axis: int) -> tuple[ir.Value, int]:
    """Skips linalg's results, so that the schedule finds no new users of them."""
    while (op := defining_op(value)) and op.name.startswith("linalg."):
        if value.type.shape[axis] != DYNAMIC or op.name in ("linalg.pack", "linalg.unpack"):
            break
        value = op.operands[len(op.operands) - len(op.results) + list(op.results).index(value)]
    return value, axis


def _defies_tiling(expression: ir.AffineExpr) -> bool:
    """Whether it divides, which upstream tiles wrongly, or runs backwards, at which it aborts."""
    if isinstance(expression, ir.AffineMulExpr) and getattr(expression.rhs, "value", 1) < 0:
        return True
    if isinstance(expression, ir.AffineAddExpr | ir.AffineMulExpr):
        return _defies_tiling(expression.lhs) or _defies_tiling(expression.rhs)
    return isinstance(expression, ir.AffineBinaryExpr)


def _read_explicitly(op: ir.Operation) -> None:
    """Reads such an input with `tensor.extract`, which tiles rightly. An empty tensor takes its
    place, so that the operands keep their numbers and the loops their sizes."""
    generic = Generic(op)
    maps = list(generic.maps)
    for position, map in enumerate(generic.maps[: generic.input_count]):
        source = op.operands[position]
        if not any(_defies_tiling(x) for x in map.results) or isinstance(
            source.type, ir.MemRefType
        ):
            continue
        plain = [k for k, x in enumerate(map.results) if isinstance(x, ir.AffineDimExpr)]
        sizes = [shaped.size_of(source, axis) for axis in plain]
        op.operands[position] = shaped.empty(sizes, source.type.element_type)
        maps[position] = ir.AffineMap.get(map.n_dims, 0, [map.results[k] for k in plain])
        with ir.InsertionPoint.at_block_begin(generic.body):
            element = shaped.extract(source, evaluate_map(map))
        generic.arguments[position].replace_all_uses_with(element.value)
    op.attributes["indexing_maps"] = attribute([ir.AffineMapAttr.get(map) for map in maps])


def _hide_uneven_sum(read: ir.Operation, generic: ir.Operation) -> None:
    """The vectorizer loads `x[i + f(i)]` as if it were `x[i + c]`. Behind a maximum, which changes
    no index that is in bounds, it gathers."""
    last, counters, is_even = len(read.operands) - 1, [], True
    terms = [read.operands[last]] if last else []
    while terms and is_even:
        value = terms.pop()
        if (op := defining_op(value)) is None:
            is_even = generic not in ancestors(value.owner.owner.operation)
        elif op.name == "linalg.index":
            counters.append(op.attributes["dim"].value)
            is_even = counters.count(counters[-1]) == 1
        elif op.name in ("arith.addi", "affine.apply") and generic in ancestors(op):
            terms += op.operands
            is_even = op.name == "arith.addi" or not _defies_tiling(
                op.attributes["map"].value.results[0]
            )
        else:
            is_even = op.name == "arith.constant" or generic not in ancestors(op)
    if not is_even and defining_op(read.operands[last], "arith.addi", "affine.apply"):
        read.operands[last] = Expr(read.operands[last]).maximum(-1).value


def _doubtful_tiles(module: ir.Operation) -> list[ir.Operation]:
    """The generics that have such a map, and may be tiles. A schedule can make one itself."""
    return [
        op
        for op in walk(module, "linalg.generic")
        if any(_defies_tiling(result) for map in Generic(op).maps for result in map.results)
        if op.parent.name != "func.func" or any(defining_op(x, *_SLICES) for x in op.operands)
    ]


def _overlapping_tiles(module: ir.Operation) -> list[ir.Operation]:
    """The generics in an `scf.forall` that write to a place such as `i + j`."""
    return [
        op
        for loop in walk(module, "scf.forall")
        for op in walk(loop, "linalg.generic")
        if any(
            len(set(re.findall(r"\bd\d+", str(result)))) > 1
            for map in Generic(op).maps[Generic(op).input_count :]
            for result in map.results
        )
    ]


def _check_writes_to_buffers(loop: ir.Operation) -> None:
    """Those to tensors are left to `insert-checks`."""
    for op in walk(loop):
        is_linalg = op.name.startswith("linalg.") and op.name != "linalg.yield"
        if (is_linalg or op.name in _WRITES) and not len(op.results):
            buffers = [x for x in op.operands if isinstance(x.type, ir.MemRefType)]
            indices = [x for x in op.operands if isinstance(x.type, ir.IndexType)]
            conditions = [x.operands[0] for x in ancestors(op) if x.name == "scf.if"]
            check_steps_differ(loop, buffers[-1:] + indices + conditions)


def _form_of(op: ir.Operation) -> str:
    maps = op.attributes["indexing_maps"] if op.name == "linalg.generic" else op.name
    sources = [source and source.name for source in map(defining_op, op.operands)]
    types = [str(value.type) for value in op.operands]
    return f"{maps} {types} {sources} {len(list(ancestors(op)))} {len(walk(op))}"


def _drop_stale_promises(op: ir.Operation) -> None:
    stale = [_FORM]
    if op.attributes[_FORM].value != _form_of(op):
        stale += [*_PROMISES, *(SCHEDULE, SCHEDULE_CHECKSUM) * (SCHEDULE_CHECKSUM in op.attributes)]
    for name in stale:
        if name in op.attributes:
            del op.attributes[name]
