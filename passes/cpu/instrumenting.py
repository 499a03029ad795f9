"""Makes a module count and time its kernels, for a profile. No ordinary call runs such code.

The kernels must stay those of an ordinary call. So bytes are counted at the end of each block,
where that parts no row group, and clocks are added only when all loops are made.
"""

import ctypes
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import groupby
from typing import TypeAlias

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, call, constant, emit, int_type
from linfuse.dialect.ir.locations import Site, kernel_at, sites_in
from linfuse.passes.analysis.traffic import bytes_moved
from linfuse.passes.rewriting import before, body_of, entry_of, operations, terminator, walk
from linfuse.passes.support import llvm
from linfuse.passes.support.routines import is_routine

Owner: TypeAlias = str | tuple[Site, ...]
"""What work is booked to: a kernel's name, or for any other loop its line, if it has one."""

_LOOPS = ("linalg.generic", "memref.copy", "scf.for", "scf.forall", "scf.parallel", "scf.while")


class Counters:
    """Words of memory, to which the code adds. It has their addresses, so it must not be stored."""

    def __init__(self) -> None:
        self._words = defaultdict[Hashable, ctypes.c_int64](ctypes.c_int64)
        self._shared: list[list[Owner]] = []
        """For each parallel loop whose tasks run several kernels, those."""
        self.timed: dict[Owner, None] = {}

    def reset(self) -> None:
        for word in self._words.values():
            word.value = 0

    def read(self, what: str, owner: Owner | None = None) -> int:
        """The "calls" of an owner, or the bytes that it has "read" or "written"."""
        return self._words[what, owner].value

    def seconds(self, owner: Owner | None = None) -> float:
        """Of an owner, or of the whole call. Kernels that share their tasks share the time that
        those take, by how long the threads were in each."""
        nanoseconds: float = self.read("time", owner)
        for loop, members in enumerate(self._shared):
            if busy := sum(self._words[loop, member].value for member in members):
                share = self._words[loop, owner].value / busy
                nanoseconds += share * self._words[loop, "time"].value
        return nanoseconds / 1e9

    def count(self, module: ir.Operation) -> None:
        """For a module after the stage "scheduled"."""
        self._count(body_of(entry_of(module)))

    def _count(self, block: ir.Block) -> None:
        owned = defaultdict[Owner, list[ir.Operation]](list)
        for op in operations(block)[:-1]:
            if (owner := _owner_of(op)) is not None:
                owned[owner].append(op)
            else:
                for inner in _blocks_of(op):
                    self._count(inner)
        for owner, ops in owned.items():
            if any(walk(op, *_LOOPS) or is_routine(op) for op in ops):
                with before(terminator(block)):
                    self._add(("calls", owner), 1)
                self._count_bytes(block, owner, ops)

    def _count_bytes(self, block: ir.Block, owner: Owner, ops: list[ir.Operation]) -> None:
        with before(terminator(block)):
            read, written = bytes_moved([op for op in ops if op.name != "scf.if"])
            self._add(("read", owner), read)
            self._add(("written", owner), written)
        for branch in (inner for op in ops if op.name == "scf.if" for inner in _blocks_of(op)):
            self._count_bytes(branch, owner, operations(branch)[:-1])

    def time(self, module: ir.Operation) -> None:
        """For a module after the stage "vector"."""
        body = body_of(entry_of(module))
        self._time(body, body, "time")
        self._clock(("time", None), body.operations[0].operation, terminator(body), body)

    def _time(self, block: ir.Block, frame: ir.Block, group: str | int) -> None:
        """`frame` is the body of the function or the task, and `group` the number of the latter."""
        ops = operations(block)
        parts = [(k, _owner_of(op)) for k, op in enumerate(ops[:-1])]
        parts = [(k, owner) for k, owner in parts if owner is not None or walk(ops[k], *_LOOPS)]
        for owner, run in groupby(parts, key=lambda part: part[1]):
            places = [k for k, _ in run]
            if owner is not None:
                self.timed[owner] = None
                if isinstance(group, int) and owner not in self._shared[group]:
                    self._shared[group].append(owner)
                self._clock((group, owner), ops[places[0]], ops[places[-1] + 1], frame)
                continue
            for k in places:
                if ops[k].name == "scf.parallel" and group == "time":
                    self._shared.append([])
                    self._time(body_of(ops[k]), body_of(ops[k]), loop := len(self._shared) - 1)
                    self._clock((loop, "time"), ops[k], ops[k + 1], frame)
                else:
                    for inner in _blocks_of(ops[k]):
                        self._time(inner, frame, group)

    def _clock(
        self, key: Hashable, first: ir.Operation, after: ir.Operation, frame: ir.Block
    ) -> None:
        """Adds the time from `first` on, up to but without `after`."""
        with before(first):
            self._add(key, -_nanoseconds(frame))
        with before(after):
            self._add(key, _nanoseconds(frame))

    def _add(self, key: Hashable, amount: Extent) -> None:
        address = llvm.word(ctypes.addressof(self._words[key]))
        llvm.atomic_update("add", emit("llvm.inttoptr", llvm.pointer_type(), address), amount)


def _blocks_of(op: ir.Operation) -> Iterator[ir.Block]:
    return (block for region in op.regions for block in region if op.name != "linalg.generic")


def _owner_of(op: ir.Operation) -> Owner | None:
    """None for a single step that no kernel has, and for what stands around several owners."""
    own = kernel_at(op.location)
    inside = {kernel_at(loop.location) for loop in walk(op, *_LOOPS)}
    if inside - {own, None} or op.name == "arith.constant":
        return None
    if own is None and inside:
        return tuple(sites_in(op.location))[:1]
    return own


def _nanoseconds(frame: ir.Block) -> Expr:
    word = int_type(64)
    timespec = llvm.spill([constant(0, word)] * 2, frame)
    call("clock_gettime", [constant(time.CLOCK_MONOTONIC, int_type(32)), timespec], [int_type(32)])
    now = llvm.load(llvm.struct_type([word] * 2), timespec)
    return llvm.field(now, word, 0) * 10**9 + llvm.field(now, word, 1)
