"""`write-plan`: replaces the entry by its launch plan, as JSON in the attribute `linfuse.plan`.

    %n = memref.dim %x, 0                      {"do": "allocate", "to": 3, "of": [1], ...}
    %y = memref.alloc(%n)               ->     {"do": "launch", "kernel": "elementwise_0", ...}
    gpu.launch_func @elementwise_0

Numbers in a plan are registers; docs/compiler/runtime.md defines the steps. A memref is a
register for its buffer, and one for each of its offset, sizes and strides, so a view needs no step.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from mlir import ir

from linfuse.dialect.builder import CMPF, CMPI, DYNAMIC, attribute, bits_of, static_value
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import clean_up, register, upstream
from linfuse.passes.rewriting import body_of, entry_of, operations, symbol_name, walk
from linfuse.passes.support.addressing import lower_expansions
from linfuse.passes.support.signature import SIGNATURE, item_size, result_numbers

from .bind_status import FAILURE, STATUS
from .check_host import check_host
from .host.constants import bits_in, bytes_in
from .outline_kernels import kernel_of

PLAN, PLAN_VERSION = "linfuse.plan", 1

Step = dict[str, Any]


@register
def write_plan(module: ir.Operation) -> None:
    entry = entry_of(module)
    if SIGNATURE not in module.attributes or walk(entry, "gpu.launch"):
        raise InvalidIR("write-plan needs bind-status and outline-kernels first", entry.location)
    check_host(module)
    lower_expansions(module)
    upstream(module, "expand-strided-metadata", "lower-affine")
    clean_up(module)
    module.attributes[PLAN] = attribute(json.dumps(_Writer(module).plan()))
    for op in operations(body_of(module)):
        if op.name != "gpu.module":
            op.erase()


class _Writer:
    def __init__(self, module: ir.Operation) -> None:
        self._entry = entry_of(module)
        self._globals = {symbol_name(op): op for op in walk(module, "memref.global")}
        self._results = result_numbers(self._entry)
        self._initial: list[int] = []
        self._numbers: dict[int, int] = {}
        self._held: dict[ir.Value, list[int]] = {}
        self._constants: list[Step] = []
        self._steps: list[Step] = []

    def plan(self) -> dict[str, Any]:
        body, arguments = body_of(self._entry), []
        for argument in body.arguments:
            type = argument.type
            buffer, sizes, strides = self._new(), *(self._fresh(type.rank) for _ in range(2))
            arguments.append({"buffer": buffer, "sizes": sizes, "strides": strides})
            self._held[argument] = [buffer, self._number(0), *sizes, *strides]
        steps, returned = self._block(body)
        results = [
            {"buffer": buffer, "sizes": rest[: len(rest) // 2]}
            for buffer, _, *rest in map(self._held.__getitem__, returned)
        ]
        return {
            "version": PLAN_VERSION,
            "kernels": list(dict.fromkeys(map(kernel_of, walk(self._entry, "gpu.launch_func")))),
            "registers": self._initial,
            "constants": self._constants,
            "arguments": arguments,
            "steps": list(_with_drops(steps)),
            "results": results,
        }

    def _new(self, initial: int = 0) -> int:
        self._initial.append(initial)
        return len(self._initial) - 1

    def _fresh(self, count: int) -> list[int]:
        return [self._new() for _ in range(count)]

    def _number(self, value: int) -> int:
        value %= 1 << 64
        if value not in self._numbers:
            self._numbers[value] = self._new(value)
        return self._numbers[value]

    def _all(self, values: Sequence[ir.Value]) -> list[int]:
        return [register for value in values for register in self._held[value]]

    def _define(self, values: Sequence[ir.Value]) -> list[int]:
        for value in values:
            is_memref = isinstance(value.type, ir.MemRefType)
            self._held[value] = self._fresh(2 + 2 * value.type.rank if is_memref else 1)
        return self._all(values)

    def _compute(
        self, name: str, operands: list[int], bits: int = 64, result_bits: int = 64
    ) -> int:
        self._steps.append(_computing(name, to := self._new(), operands, bits, result_bits))
        return to

    def _block(self, block: ir.Block) -> tuple[list[Step], list[ir.Value]]:
        """A block's steps, and the operands of its terminator."""
        outer, self._steps = self._steps, []
        *ops, end = operations(block)
        for op in ops:
            getattr(self, f"_{op.name.replace('.', '_')}", self._arithmetic)(op)
        steps, self._steps = self._steps, outer
        return steps, list(end.operands)

    def _yielding(self, block: ir.Block, targets: list[int]) -> list[Step]:
        steps, yielded = self._block(block)
        return [*steps, *_move(targets, self._all(yielded))]

    # Scalars.

    def _arith_constant(self, op: ir.Operation) -> None:
        self._held[op.result] = [self._number(bits_in(op.attributes["value"]))]

    def _arithmetic(self, op: ir.Operation) -> None:
        name, operands = op.name.split(".")[1], self._all(op.operands)
        if "predicate" in op.attributes:
            name += "_" + (CMPI if name == "cmpi" else CMPF)[op.attributes["predicate"].value]
        source = bits_of(op.operands[len(op.operands) - 1].type)
        self._held[op.result] = [
            self._compute(name, operands, source, result_bits=bits_of(op.result.type))
        ]

    def _arith_select(self, op: ir.Operation) -> None:
        condition, yes, no = map(self._held.__getitem__, op.operands)
        targets = self._define(op.results)
        branches = {"then": _move(targets, yes), "else": _move(targets, no)}
        self._steps.append({"do": "if", "of": condition, **branches})

    def _func_call(self, op: ir.Operation) -> None:
        failure = op.attributes[FAILURE].value
        self._steps.append({"do": "check", "of": self._all(op.operands), "failure": failure})

    def _memref_load(self, op: ir.Operation) -> None:
        [to], buffer = self._define(op.results), self._held[op.operands[0]][0]
        self._steps.append(
            {"do": "read", "to": to, "of": [buffer], "bytes": item_size(op.result.type)}
        )

    # Buffers.

    def _mixed(self, static: Sequence[int], dynamic: Iterator[ir.Value]) -> list[int]:
        return [self._held[next(dynamic)][0] if n == DYNAMIC else self._number(n) for n in static]

    def _contiguous(self, memref: ir.Value, buffer: int, sizes: list[int]) -> None:
        strides = [self._number(n) for n in memref.type.get_strides_and_offset()[0]]
        for axis in reversed(range(len(sizes) - 1)):
            if DYNAMIC in memref.type.shape[axis + 1 :]:
                strides[axis] = self._compute("muli", [strides[axis + 1], sizes[axis + 1]])
        self._held[memref] = [buffer, self._number(0), *sizes, *strides]

    def _memref_alloc(self, op: ir.Operation) -> None:
        buffer, sizes = self._new(), self._mixed(op.result.type.shape, iter(op.operands))
        step = {"do": "allocate", "to": buffer, "of": sizes, "bytes": item_size(op.result.type)}
        if STATUS in op.attributes:
            step = {"do": "status", "to": buffer, "of": []}
        elif op.result in self._results:
            step["result"] = self._results[op.result]
        if FAILURE in op.attributes:
            step["failure"] = op.attributes[FAILURE].value
        self._steps.append(step)
        self._contiguous(op.result, buffer, sizes)

    def _memref_get_global(self, op: ir.Operation) -> None:
        dense = self._globals[op.attributes["name"].value].attributes["initial_value"]
        self._constants.append({"buffer": (buffer := self._new()), "hex": bytes_in(dense).hex()})
        self._contiguous(op.result, buffer, self._mixed(op.result.type.shape, iter(())))

    def _memref_cast(self, op: ir.Operation) -> None:
        self._held[op.result] = self._held[op.operands[0]]

    _builtin_unrealized_conversion_cast = _memref_cast

    def _memref_dim(self, op: ir.Operation) -> None:
        self._held[op.result] = [
            self._held[op.operands[0]][2 + (static_value(op.operands[1]) or 0)]
        ]

    def _memref_reinterpret_cast(self, op: ir.Operation) -> None:
        source, *others = op.operands
        dynamic, parts = iter(others), ("offsets", "sizes", "strides")
        layout = (self._mixed(op.attributes[f"static_{part}"], dynamic) for part in parts)
        self._held[op.result] = [self._held[source][0], *(n for part in layout for n in part)]

    def _memref_extract_strided_metadata(self, op: ir.Operation) -> None:
        (buffer, *layout), (base, *scalars) = self._held[op.operands[0]], op.results
        self._held[base] = [buffer, self._number(0)]
        self._held.update((value, [n]) for value, n in zip(scalars, layout, strict=True))

    # Control.

    def _gpu_launch_func(self, op: ir.Operation) -> None:
        given = [self._held[value][0] for value in op.operands]
        step = {"do": "launch", "kernel": kernel_of(op), "grid": given[:3], "block": given[3:6]}
        self._steps.append(step | {"of": given[6:], "may_fail": STATUS in op.attributes})

    def _scf_if(self, op: ir.Operation) -> None:
        targets = self._define(op.results)
        then, otherwise = (
            self._yielding(region.blocks[0], targets) if len(region.blocks) else []
            for region in op.regions
        )
        self._steps.append(
            {"do": "if", "of": self._all(op.operands), "then": then, "else": otherwise}
        )

    def _scf_for(self, op: ir.Operation) -> None:
        start, stop, stride, *initial = self._all(op.operands)
        counter, *carried = self._define(body_of(op).arguments)
        self._held.update(
            zip(
                op.results,
                map(self._held.__getitem__, list(body_of(op).arguments)[1:]),
                strict=True,
            )
        )
        bits, goes_on = bits_of(op.operands[0].type), self._new()
        below = "cmpi_ult" if "unsignedCmp" in op.attributes else "cmpi_slt"
        test = [_computing(below, goes_on, [counter, stop], bits, 1)]
        advance = _computing("addi", counter, [counter, stride], bits, bits)
        body = [*self._yielding(body_of(op), carried), advance]
        self._steps += _move([counter, *carried], [start, *initial])
        self._steps.append({"do": "while", "test": test, "of": [goes_on], "body": body})

    def _scf_while(self, op: ir.Operation) -> None:
        first, second = (region.blocks[0] for region in op.regions)
        carried, passed = self._define(first.arguments), self._define(op.results)
        self._held.update(
            zip(second.arguments, map(self._held.__getitem__, op.results), strict=True)
        )
        goes_on = self._new()
        test, body = self._yielding(first, [goes_on, *passed]), self._yielding(second, carried)
        self._steps += _move(carried, self._all(op.operands))
        self._steps.append({"do": "while", "test": test, "of": [goes_on], "body": body})


def _computing(name: str, to: int, operands: list[int], bits: int, result_bits: int) -> Step:
    return {"do": name, "to": to, "of": operands, "bits": bits, "result_bits": result_bits}


def _move(targets: list[int], sources: list[int]) -> list[Step]:
    return [{"do": "move", "to": targets, "of": sources}] if targets else []


def _within(step: Step) -> Iterator[Step]:
    yield step
    for part in ("then", "else", "test", "body"):
        for inner in step.get(part, ()):
            yield from _within(inner)


def _with_drops(steps: list[Step]) -> Iterator[Step]:
    """Lets go of each temporary after the last step that names it."""
    last: dict[int, int] = {}
    for number, outer in enumerate(steps):
        for step in _within(outer):
            if step["do"] == "allocate" and "result" not in step:
                last[step["to"]] = number
            last.update({register: number for register in step["of"] if register in last})
    unused: dict[int, list[int]] = {}
    for buffer, number in last.items():
        unused.setdefault(number, []).append(buffer)
    for number, outer in enumerate(steps):
        yield outer
        if number in unused:
            yield {"do": "drop", "of": unused[number]}
