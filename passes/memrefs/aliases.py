"""Memrefs that control flow hands on: which are just another name, and which can move as values.

A loop that carries a memref, or a condition that yields one, gets a tensor with its contents. That
is right unless the buffer is written under one of its names and then used under another.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from mlir import ir

from linfuse.dialect.builder import create, defining_op
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import before, body_of, operations, terminator, walk
from linfuse.passes.support.origins import described, written_name

from .buffers import CONTROL_FLOW, VIEWS, buffer_of, destinations, is_memref
from .globals import GLOBAL


def forward_unchanged(entry: ir.Operation) -> None:
    """Where control flow always hands on the same memref, its users get that memref itself."""
    for op in reversed(walk(entry, *CONTROL_FLOW)):
        blocks = [block for region in op.regions for block in region]
        ends = [list(map(_uncast, terminator(block).operands)) for block in blocks]
        if op.name == "scf.if":
            for result, first, second in zip(op.results, ends[0], ends[-1], strict=True):
                if first == second:
                    _forward(op, first, [result])
        elif op.name == "scf.for":
            for k, argument in enumerate(list(blocks[0].arguments)[1:]):
                if ends[0][k] == argument:
                    _forward(op, op.operands[3 + k], [argument, op.results[k]])
        else:
            for k, argument in enumerate(blocks[0].arguments):
                places = [j for j, passed in enumerate(ends[0][1:]) if passed == argument]
                names = [blocks[1].arguments[j] for j in places]
                if ends[1][k] in names:
                    _forward(
                        op, op.operands[k], [argument, *names, *(op.results[j] for j in places)]
                    )


def _uncast(value: ir.Value) -> ir.Value:
    while cast := defining_op(value, "memref.cast"):
        value = cast.operands[0]
    return value


def _forward(op: ir.Operation, memref: ir.Value, names: list[ir.Value]) -> None:
    for name in filter(is_memref, names):
        if name.type != memref.type:
            with before(op):
                name.replace_all_uses_with(create("memref.cast", [memref], [name.type]).result)
        else:
            name.replace_all_uses_with(memref)


class _Facts(NamedTuple):
    """What may hold at a place in the program."""

    shared: frozenset[frozenset[ir.Value]] = frozenset()
    """Pairs of names for the same memory."""
    outdated: frozenset[ir.Value] = frozenset()
    """Names whose memory was written under another."""

    def joined(self, other: "_Facts") -> "_Facts":
        return _Facts(self.shared | other.shared, self.outdated | other.outdated)

    def others(self, name: ir.Value) -> set[ir.Value]:
        return {other for pair in self.shared if name in pair for other in pair} - {name}

    def named(self, names: Sequence[ir.Value], values: Sequence[ir.Value]) -> "_Facts":
        """After `names = values`."""
        pairs = zip(names, values, strict=True)
        sources = {name: buffer_of(value) for name, value in pairs if is_memref(name)}
        reach = {name: {source} | self.others(source) for name, source in sources.items()}
        shared = {pair for pair in self.shared if pair.isdisjoint(sources)}
        shared.update(frozenset({a, b}) for a in reach for b in reach[a] if b not in sources)
        shared.update(
            frozenset({a, b}) for a, b in combinations(reach, 2) if sources[a] in reach[b]
        )
        outdated = {name for name, source in sources.items() if source in self.outdated}
        return _Facts(frozenset(shared), self.outdated.difference(sources) | outdated)


def check_aliases(entry: ir.Operation) -> None:
    """Refuses a write that the tensors would not show, and one into a global."""
    facts = _Flow().through(body_of(entry), _Facts())
    for argument in (x for x in body_of(entry).arguments if x in facts.outdated):
        raise InvalidIR(
            f"argument {ir.BlockArgument(argument).arg_number} is written through a memref that "
            f"{_chooser(entry, argument)} chooses at run time; write the argument itself",
            entry.location,
        )


def _chooser(entry: ir.Operation, buffer: ir.Value) -> str:
    for op in walk(entry, *CONTROL_FLOW, "scf.yield", "scf.condition"):
        if buffer in map(buffer_of, op.operands):
            return described(op if op.name in CONTROL_FLOW else op.parent)
    return "control flow"


class _Flow:
    def __init__(self) -> None:
        self._at_start: dict[ir.Operation, _Facts] = {}

    def through(self, block: ir.Block, facts: _Facts) -> _Facts:
        for op in operations(block):
            if op.name == "scf.if":
                facts = self._condition(op, facts)
            elif op.name not in (*VIEWS, "scf.yield", "scf.condition"):
                if op.name not in CONTROL_FLOW:
                    facts = self._access(op, facts)
                if len(op.regions):
                    facts = self._loop(op, facts)
        return facts

    def _condition(self, op: ir.Operation, facts: _Facts) -> _Facts:
        first, *second = (
            self.through(block, facts).named(op.results, terminator(block).operands)
            for region in op.regions
            for block in region
        )
        return first.joined(second[0] if second else facts)

    def _loop(self, op: ir.Operation, facts: _Facts) -> _Facts:
        """Any region may run many times. What held in an earlier visit is kept, to save rounds."""
        blocks = [block for region in op.regions for block in region]
        skipped = {"scf.for": (1, 3), "scf.while": (0, 0)}.get(op.name)
        carried = list(blocks[0].arguments)[skipped[0] :] if skipped else []
        facts = facts.named(carried, list(op.operands)[skipped[1] :] if skipped else [])
        while True:
            facts = start = self._at_start[op] = facts.joined(self._at_start.get(op, facts))
            leaving, passed = start, carried
            for block in blocks:
                if op.name == "scf.while" and block != blocks[0]:
                    leaving, passed = facts, list(terminator(blocks[0]).operands)[1:]
                    facts = facts.named(block.arguments, passed)
                facts = self.through(block, facts)
            facts = facts.named(carried, terminator(blocks[-1]).operands if skipped else [])
            if start.joined(facts) == start:
                return leaving.named(op.results, passed) if skipped else start

    def _access(self, op: ir.Operation, facts: _Facts) -> _Facts:
        if op.name in ("memref.dim", "memref.rank"):
            return facts
        used = [buffer_of(value) for value in op.operands if is_memref(value)]
        for buffer in map(buffer_of, destinations(op)):
            others = facts.others(buffer)
            sources = filter(None, map(defining_op, (buffer, *others)))
            if names := [str(x.attributes[GLOBAL]) for x in sources if GLOBAL in x.attributes]:
                raise InvalidIR(
                    f"{written_name(op)} writes the memref.global {min(names)}, "
                    "but a function keeps nothing between calls; pass it as an argument",
                    op.location,
                )
            facts = facts._replace(outdated=facts.outdated | others)
        if not facts.outdated.isdisjoint(used):
            raise InvalidIR(
                f"{written_name(op)} uses a buffer that may have been written through another "
                "memref, which a loop, a condition or a select chose at run time; use only that "
                "one afterwards",
                op.location,
            )
        if new := set(filter(is_memref, op.results)):  # Each step of a loop allocates anew.
            shared = frozenset(pair for pair in facts.shared if pair.isdisjoint(new))
            return _Facts(shared, facts.outdated - new)
        return facts
