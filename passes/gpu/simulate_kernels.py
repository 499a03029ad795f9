"""`simulate-kernels`: makes each NVVM kernel a coroutine for the CPU, one for each GPU thread.

All else stays as the GPU would get it. `runtime/gpu/simulator.mlir` is the other half:

    nvvm.read.ptx.sreg.tid.x     ->     llvm.call @sim_position(0)
    llvm.store %v, %p                   llvm.call @sim_access(%p, ...);  llvm.store %v, %p
    nvvm.barrier0                       llvm.call @sim_wait(BARRIER, ...);  llvm.intr.coro.suspend

The attribute `linfuse.simulated` gives each kernel's limits and its arrays in shared memory.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    attribute,
    bits_of,
    call,
    constant,
    create,
    division_traps,
    emit,
    int_type,
    select,
)
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import register, upstream
from linfuse.passes.rewriting import (
    attributes_of,
    before,
    body_of,
    branch,
    operations,
    replace,
    split_after,
    symbol_name,
    walk,
)
from linfuse.passes.support import llvm

from .kernels.threads import WARP

SIMULATED = "linfuse.simulated"

_EXITED, _BARRIER, _SHUFFLE = 3, 4, 5
"""Why a thread stops, as simulator.mlir numbers it."""

_WAITS = ("nvvm.barrier0", "nvvm.shfl.sync")

_DIVISIONS = ("llvm.sdiv", "llvm.srem", "llvm.udiv", "llvm.urem")

_READ, _WRITE, _ATOMIC = 0, 1, 2
_ACCESSES = {"llvm.load": (_READ, 0), "llvm.store": (_WRITE, 1), "llvm.atomicrmw": (_ATOMIC, 0)}
"""The kind of each access, and which operand is its address."""

_GAP = 256
"""Unowned bytes before each array in shared memory, so that an overrun hits no other."""

_REGISTER = re.compile(r"nvvm\.read\.ptx\.sreg\.(n?)(tid|ctaid)\.([xyz])")


@register
def simulate_kernels(module: ir.Operation) -> None:
    described = {}
    for part in walk(module, "gpu.module"):
        shared = {symbol_name(op): op for op in walk(part, "llvm.mlir.global")}
        functions = [op for op in operations(body_of(part)) if op.name == "llvm.func"]
        for function in functions:  # All first, so that `call` finds its declarations last.
            body_of(module).append(function)
        for function in functions:
            described.update(_on_host(function, shared))
        part.erase()
    for op in walk(module, "llvm.call"):
        op.attributes["callee"] = ir.FlatSymbolRefAttr.get(_in_libm(op.attributes["callee"].value))
    module.attributes[SIMULATED] = attribute(json.dumps(described))
    upstream(module, "convert-arith-to-llvm", "convert-func-to-llvm", "convert-cf-to-llvm")


def _in_libm(name: str) -> str:
    return name.removeprefix("__nv_")


def _on_host(function: ir.Operation, shared: dict[str, ir.Operation]) -> dict[str, Any]:
    name = symbol_name(function)
    function.attributes["sym_name"] = attribute(_in_libm(name))
    if "nvvm.kernel" not in function.attributes:
        return {}
    limit = function.attributes["nvvm.maxntid"] if "nvvm.maxntid" in function.attributes else None
    parameters = len(body_of(function).arguments)
    for key in attributes_of(function):
        if key.startswith(("nvvm.", "gpu.")) or key == "arg_attrs":
            del function.attributes[key]
    # The ExecutionEngine's code generator optimizes whatever it is told, unless a function objects.
    function.attributes["optimize_none"] = function.attributes["no_inline"] = attribute(True)
    ops, arrays = walk(function), dict[str, tuple[int, int]]()
    suspended = _as_coroutine(function, any(op.name in _WAITS for op in ops))
    for site, op in enumerate(reversed(ops)):  # From the end, so that each split moves little.
        with before(op):
            if op.name in _ACCESSES:
                _check_access(op)
            elif op.name in _DIVISIONS:
                _keep_from_trapping(op)
            elif op.name == "llvm.mlir.addressof":
                _place_in_shared(op, shared, arrays)
            elif op.name == "llvm.return":
                branch("llvm.br", [suspended])
                op.erase()
            elif op.name.startswith("nvvm."):
                _replace_intrinsic(op, site, suspended)
    described = {"parameters": parameters, "shared": list(arrays.values())}
    return {name: described | {"threads": None if limit is None else list(limit)}}


def _service(name: str, arguments: Sequence[Expr | int], result: ir.Type | None = None) -> Any:
    words = [constant(x, int_type(64)) if isinstance(x, int) else x for x in arguments]
    op = call(f"sim_{name}", words, [] if result is None else [result])
    return result and Expr(op.result)


def _as_coroutine(function: ir.Operation, waits: bool) -> ir.Block:
    """Gives the function the type `(parameters) -> handle`. Returns the block that leaves it.

    A kernel that never waits stays a plain function, which compiles and runs faster.
    """
    entry, pointer, word = body_of(function), llvm.pointer_type(), int_type(64)
    parameters, token = list(entry.arguments), ir.Type.parse("!llvm.token")
    slots = Expr(entry.add_argument(pointer, function.location))
    with ir.InsertionPoint.at_block_begin(entry):
        handle = null = emit("llvm.mlir.zero", pointer)
        if waits:
            function.attributes["passthrough"] = attribute(["presplitcoroutine"])
            own = emit("llvm.intr.coro.id", token, constant(64, int_type(32)), null, null, null)
            frame = _service("frame", [emit("llvm.intr.coro.size", word)], pointer)
            handle = emit("llvm.intr.coro.begin", pointer, own, frame)
        for number, parameter in enumerate(parameters):
            at = emit("llvm.inttoptr", pointer, emit("llvm.ptrtoint", word, slots) + 8 * number)
            parameter.replace_all_uses_with(llvm.load(parameter.type, at).value)
    for _ in parameters:
        entry.erase_argument(0)
    function.attributes["function_type"] = attribute(ir.Type.parse("!llvm.func<ptr (ptr)>"))
    leave = function.regions[0].blocks.append()
    with ir.InsertionPoint(leave):
        if waits:
            none = emit("llvm.mlir.none", token)
            emit("llvm.intr.coro.end", int_type(1), handle, constant(0, int_type(1)), none)
        create("llvm.return", [handle])
    return leave


def _bytes_of(type: ir.Type) -> int:
    if isinstance(type, ir.VectorType):
        return int(type.shape[0] * _bytes_of(type.element_type))
    return max(bits_of(type) // 8, 1)


def _check_access(op: ir.Operation) -> None:
    kind, position = _ACCESSES[op.name]
    length = _bytes_of(op.operands[0].type if kind == _WRITE else op.result.type)
    alignment = op.attributes["alignment"].value if "alignment" in op.attributes else length
    address = emit("llvm.ptrtoint", int_type(64), op.operands[position])
    _service("access", [address, length, alignment, kind])


def _keep_from_trapping(op: ir.Operation) -> None:
    """A GPU gives some value where a CPU would end the process."""
    dividend, divisor = map(Expr, op.operands)
    traps = division_traps(dividend, divisor, op.name.startswith("llvm.s"))
    op.operands[1] = select(traps, 1, divisor).value


def _place_in_shared(
    op: ir.Operation, shared: dict[str, ir.Operation], arrays: dict[str, tuple[int, int]]
) -> None:
    name = op.attributes["global_name"].value
    if name not in arrays:
        found = re.fullmatch(
            r"!llvm.array<(\d+) x (\w+)>", str(shared[name].attributes["global_type"].value)
        )
        if found is None or shared[name].attributes["addr_space"].value != 3:
            raise InvalidIR(
                f"the simulator has no printf, assert or global, as {name} needs", op.location
            )
        end = max((start + length for start, length in arrays.values()), default=0)
        arrays[name] = (end // _GAP + 2) * _GAP, int(found[1]) * _bytes_of(ir.Type.parse(found[2]))
    address = _service("shared", [arrays[name][0]], int_type(64))
    replace(op, [emit("llvm.inttoptr", op.result.type, address)])


def _replace_intrinsic(op: ir.Operation, site: int, suspended: ir.Block) -> None:
    word = int_type(64)
    if found := _REGISTER.fullmatch(op.name):
        axis = 3 * (found[2] == "ctaid") + "xyz".index(found[3])
        value = _service("extent" if found[1] else "position", [axis], word)
        replace(op, [value.resize(op.result.type)])
        return
    results = []
    if op.name == "nvvm.shfl.sync":
        source, is_inside = _source_lane(op)
        bits = Expr(op.operands[1]).convert("arith.bitcast", int_type(32)).resize(word)
        _service("wait", [_SHUFFLE, site, bits, source.resize(word)])
    elif op.name in ("nvvm.barrier0", "nvvm.exit"):
        _service("wait", [_EXITED if op.name == "nvvm.exit" else _BARRIER, site, 0, 0])
    else:
        raise InvalidIR(f"the simulator does not have {op.name}", op.location)
    rest = split_after(op)
    if op.name not in _WAITS:
        # Upstream's conversions skip a block that nothing leads to, and leave it invalid.
        branch("llvm.cond_br", [suspended, rest], constant(1, int_type(1)).value)
        op.erase()
        return
    none = emit("llvm.mlir.none", ir.Type.parse("!llvm.token"))
    outcome = emit("llvm.intr.coro.suspend", int_type(8), none, constant(0, int_type(1)))
    branch("llvm.cond_br", [rest, suspended], (outcome == 0).value)
    if op.name == "nvvm.shfl.sync":
        with ir.InsertionPoint.at_block_begin(rest):
            value = _service("received", [], word).resize(int_type(32))
            value = value.convert("arith.bitcast", op.operands[1].type)
            if op.result.type != value.type:
                pair = emit("llvm.mlir.poison", op.result.type)
                value = llvm.insert(llvm.insert(pair, value, 0), is_inside, 1)
            results = [value]
    replace(op, results)


def _source_lane(op: ir.Operation) -> tuple[Expr, Expr]:
    """The lane that `shfl.sync` reads, as the PTX manual defines it, and whether it is in range."""
    _, _, distance, clamp = map(Expr, op.operands)
    lane = _service("lane", [], int_type(64)).resize(int_type(32))
    distance, segment = distance & WARP - 1, clamp >> 8 & WARP - 1
    bound = lane & segment | clamp & WARP - 1 & ~segment
    mode = str(op.attributes["kind"]).removesuffix(">").split()[-1]
    source = {
        "up": lane - distance,
        "down": lane + distance,
        "bfly": lane ^ distance,
        "idx": lane & segment | distance & ~segment,
    }[mode]
    is_inside = source >= bound if mode == "up" else source <= bound
    return select(is_inside, source, lane), is_inside
