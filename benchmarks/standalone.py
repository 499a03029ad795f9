"""Times the pipeline "cpu-memref", in MLIR's own ExecutionEngine, in turns with "cpu".

Each call's result is freed: once with the module's `main_free`, and once with libc's `free`.
The functions are looked up once, where `invoke` would look each up on every call.
"""

import argparse
import ctypes
import statistics
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from formatting import figure, table
from machine import describe
from mlir import ir, runtime
from mlir.execution_engine import ExecutionEngine
from workloads import Array, Workload, workloads

import linfuse as lf

ROUND_SECONDS = 0.05


def packed(pointers: Sequence[Any]) -> Any:
    return (ctypes.c_void_p * len(pointers))(*(ctypes.cast(x, ctypes.c_void_p) for x in pointers))


class InEngine:
    """A module in a stock engine, with its arguments."""

    def __init__(self, text: str, inputs: Sequence[Array], like: Array) -> None:
        with ir.Context():
            module = ir.Module.parse(text)
            lf.passes.run(module, "cpu-memref")
            self._engine = ExecutionEngine(module)
        self._result = runtime.make_nd_memref_descriptor(like.ndim, runtime.as_ctype(like.dtype))()
        descriptors = [self._result, *map(runtime.get_ranked_memref_descriptor, inputs)]
        self._pointers = [ctypes.pointer(ctypes.pointer(each)) for each in descriptors]
        self._block = ctypes.c_void_p.from_buffer(self._result)  # Its field `allocated`.
        self._main, self._free = map(self._engine.lookup, ("main", "main_free"))
        self._arguments, self._freed = packed(self._pointers), packed([ctypes.pointer(self._block)])

    def run(self) -> Any:
        self._main(self._arguments)
        return self._block

    def result(self) -> Array:
        self.run()
        copy: Array = np.array(runtime.ranked_memref_to_numpy([self._result]))
        self._free(self._freed)
        return copy

    def run_and_give_back(self) -> None:
        self._main(self._arguments)
        self._free(self._freed)


def seconds_of(call: Callable[[], Any], number: int) -> float:
    call()  # Its threads are then awake, and its memory is in use.
    return timeit.timeit(call, number=number) / number


def measure(name: str, workload: Workload, rounds: int) -> list[str]:
    inputs, jitted = workload.inputs(), lf.jit(partial(workload.program, lf))
    wanted = jitted(*inputs)
    text, free = jitted.lower(*inputs).ir("linalg"), ctypes.CDLL(None).free
    reusing, plain = InEngine(text, inputs, wanted), InEngine(text, inputs, wanted)
    np.testing.assert_array_equal(reusing.result(), wanted)
    calls: list[Callable[[], Any]] = [
        partial(jitted, *inputs),
        reusing.run_and_give_back,
        lambda: free(plain.run()),
    ]
    number = max(int(ROUND_SECONDS / seconds_of(calls[0], 1)), 1)
    times = [[seconds_of(call, number) for call in calls] for _ in range(rounds)]
    ratios = (statistics.median(each[k] / each[0] for each in times) for k in (1, 2))
    return [name, figure(statistics.median(x[0] for x in times), unit=1e-3), *map(figure, ratios)]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="by default all but the call on 64 elements")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--shrink", type=int, default=1, help="divides the batch sizes")
    options = parser.parse_args(arguments)
    known = workloads(0, options.shrink)
    if unknown := set(options.rows) - known.keys():
        parser.error(f"a row must be one of {', '.join(known)}, got {', '.join(sorted(unknown))}")
    names = options.rows or [name for name in known if not name.startswith("call-")]
    heads = ["", "cpu, ms", "cpu-memref / cpu, with `main_free`", "with `free`"]
    print(table(heads, [measure(name, known[name], options.rounds) for name in names]))
    print(f"\n{describe(['linfuse'])}")


if __name__ == "__main__":
    main()
