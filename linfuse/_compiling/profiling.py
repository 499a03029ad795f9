"""Runs one call so that each kernel is timed.

For the CPU that takes a second compilation of the same module, with counters and clocks around its
kernels. On a GPU the ordinary code runs, and the executor waits for each launch.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from mlir import ir

from linfuse.dialect.ir.attributes import AUXILIARY
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.ir.locations import Site, kernel_at, sites_in
from linfuse.dialect.support import scope
from linfuse.dialect.support.callers import Line
from linfuse.passes import driver
from linfuse.passes.analysis.kernels import kernels_in, whole_location
from linfuse.passes.analysis.traffic import uses_in
from linfuse.passes.composing import Pipeline, as_pipeline
from linfuse.passes.cpu.instrumenting import Counters, Owner
from linfuse.passes.cpu.name_kernels import name_kernels
from linfuse.passes.gpu.outline_kernels import kernel_of
from linfuse.passes.rewriting import body_of, symbol_name, walk
from linfuse.passes.support.lock import compiling
from linfuse.passes.support.signature import item_size
from linfuse.runtime import Executable
from linfuse.runtime.gpu.executor import TIMINGS, Timings

from .profiles import KernelProfile, Profile

Call = Callable[[Executable], Any]
"""Makes the call, with the code that it is given."""


class Profiler(Protocol):
    def run(self, call: Call) -> Profile: ...


def profiler_for(
    source: bytes, pipeline: str | Pipeline, ordinary: Executable, lines: Sequence[Line] = ()
) -> Profiler:
    """`ordinary` is the code that `pipeline` has made of `source`, whose sites number `lines`."""
    pipeline = as_pipeline(pipeline)
    with compiling(), recovering(), scope.new_context(), ir.Location.unknown(), scope.entered(None):
        module = ir.Module.parse(source)
        scope.load_dialects(module.context)
        kind = _OnCpu if pipeline.name == "cpu" else _OnGpu
        return kind(module, pipeline, ordinary, lambda sites: _named(sites, lines))


def _named(sites: Iterable[Site], lines: Sequence[Line]) -> tuple[str, ...]:
    known = (x for x in sites if not isinstance(x, int) or x < len(lines))
    return tuple(map(str, sorted({lines[x] if isinstance(x, int) else x for x in known})))


Namer = Callable[[Iterable[Site]], tuple[str, ...]]


def _require_early(module: ir.Module, stages: Sequence[str]) -> int:
    """How many of `stages` the module has been through. It must have the last before it."""
    attributes = module.operation.attributes
    if driver.STAGE not in attributes:
        return 0
    if (done := attributes[driver.STAGE].value) not in stages[:-1]:
        raise ValueError(
            f"profile needs a module from the stage {stages[-2]!r} or before, in which it can "
            f"still tell the kernels apart; got one from the stage {done!r}"
        )
    return stages.index(done) + 1


class _OnCpu:
    def __init__(
        self, module: ir.Module, pipeline: Pipeline, ordinary: Executable, named: Namer
    ) -> None:
        self._counters, self._named = Counters(), named
        self._kernels: dict[Owner, tuple[str, ...]] = {}
        self._lock = threading.RLock()  # Calls would share the counters.
        steps = {"fused": self._name, "scheduled": self._counters.count}
        steps["vector"] = self._counters.time
        for step in list(steps.values())[: _require_early(module, list(steps))]:
            step(module.operation)

        def after_stage(stage: str) -> None:
            if stage in steps:
                steps[stage](module.operation)

        driver.run_passes(module.operation, pipeline, after_stage=after_stage)
        self._code = Executable(module, _captured=ordinary._program._captured)

    def _name(self, module: ir.Operation) -> None:
        name_kernels(module)  # The pipeline may be without that pass.
        for op in kernels_in(module):
            self._kernels[str(kernel_at(op.location))] = self._named(sites_in(op.location))

    def run(self, call: Call) -> Profile:
        with self._lock:
            self._counters.reset()
            result = call(self._code)
            kernels = [self._row(owner, lines) for owner, lines in self._kernels.items()]
            others = [
                self._row(owner, () if isinstance(owner, str) else self._named(owner))
                for owner in self._counters.timed
                if owner not in self._kernels
            ]
            ran = [row for row in others if row.calls]
            return Profile(result, self._counters.seconds(), tuple(kernels), tuple(ran))

    def _row(self, owner: Owner, lines: tuple[str, ...]) -> KernelProfile:
        counters = self._counters
        calls, read, written = (counters.read(what, owner) for what in ("calls", "read", "written"))
        seconds, name = counters.seconds(owner), owner if owner in self._kernels else "other"
        share = seconds / (counters.seconds() or 1)
        return KernelProfile(str(name), calls, seconds, share, read, written, lines)


class _GpuKernel:
    def __init__(self, launch: ir.Operation, function: ir.Operation, named: Namer) -> None:
        self.name, self.is_auxiliary = kernel_of(launch), AUXILIARY in launch.attributes
        self.lines = named([*sites_in(launch.location), *sites_in(whole_location(function))])
        used = {(use.buffer, use.writes) for use in uses_in(function)}
        self.item_sizes = [
            [item_size(x.type) if (x, writes) in used else 0 for x in body_of(function).arguments]
            for writes in (False, True)
        ]
        """For reads and for writes: each parameter's bytes for one element, or 0."""

    def row(self, timings: Timings) -> KernelProfile:
        own = [launch for launch in timings.launches if launch.kernel == self.name]
        read, written = (
            sum(n * size for launch in own for n, size in zip(launch.elements, sizes, strict=False))
            for sizes in self.item_sizes
        )
        seconds = sum((launch.seconds for launch in own), 0.0)
        share = seconds / (timings.seconds or 1)
        return KernelProfile(self.name, len(own), seconds, share, read, written, self.lines)


class _OnGpu:
    def __init__(
        self, module: ir.Module, pipeline: Pipeline, ordinary: Executable, named: Namer
    ) -> None:
        _require_early(module, ["fused", "gpu", "nvvm"])
        driver.run_passes(module.operation, pipeline, "gpu")
        functions = {symbol_name(op): op for op in walk(module.operation, "gpu.func")}
        launches = walk(module.operation, "gpu.launch_func")
        self._kernels = [_GpuKernel(op, functions[kernel_of(op)], named) for op in launches]
        self._code = ordinary

    def run(self, call: Call) -> Profile:
        outer = TIMINGS.set(timings := Timings())
        try:
            result = call(self._code)
        finally:
            TIMINGS.reset(outer)
        kernels = [each.row(timings) for each in self._kernels if not each.is_auxiliary]
        others = [each.row(timings) for each in self._kernels if each.is_auxiliary]
        ran = [row for row in others if row.calls]
        return Profile(result, timings.seconds, tuple(kernels), tuple(ran))
