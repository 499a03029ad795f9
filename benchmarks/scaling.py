"""How the time to compile grows with the program: python benchmarks/scaling.py [NAME...]

Each shape of program is traced and compiled at two sizes, the second ten times the first. The
times are the process's CPU time, so their ratio holds on a busy machine too.
"""

import argparse
import math
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import linfuse as lf
from linfuse import common, frontend

VECTOR = np.linspace(0, 1, 8, dtype=np.float32)
MATRIX = np.eye(8, dtype=np.float32)


def repeated(step: Callable[[Any, int], Any], start: Any = VECTOR) -> Callable[[int], Any]:
    def program(x: Any, count: int) -> Any:
        for k in range(count):
            x = step(x, k)
        return x

    return lambda count: lf.jit(lambda x: program(x, count))(start)


def results(count: int) -> Any:
    return lf.jit(lambda x: [x * (k + 2.0) for k in range(count)])(VECTOR)


def arguments(count: int) -> Any:
    return lf.jit(lambda xs: sum(xs))([VECTOR] * count)


def layers(count: int) -> Any:
    def network(x: Any, weights: list[Any]) -> Any:
        for w in weights:
            x = lf.maximum(x @ w, 0)
        return x

    return lf.jit(network)(MATRIX, [MATRIX] * count)


def columns(count: int) -> Any:
    def encode(table: Any, edges: list[Any]) -> Any:
        codes = [lf.bucketize(table[:, k], bounds) for k, bounds in enumerate(edges)]
        return lf.concat([lf.one_hot(code, 9) for code in codes], axis=1)

    return lf.jit(encode)(np.zeros((4, count), np.float32), [VECTOR] * count)


def stack(count: int) -> Any:
    return lf.jit(lambda x: lf.stack([x + k for k in range(count)]))(VECTOR)


def sizes(count: int) -> Any:
    def program(x: Any) -> Any:
        rows, size = x.shape
        for k in range(count):
            size = (size * 3 + rows * k) % 1009
        return x + size

    return lf.jit(program)(MATRIX)


def calls(count: int) -> Any:
    """Each function calls the one before it ten times."""
    depth, type = round(math.log10(count)), "tensor<?xf32>"
    bodies = [f"%x10 = arith.addf %x0, %x0 : {type}"] + [
        "\n".join(f"%x{n + 1} = call @f{k}(%x{n}) : ({type}) -> {type}" for n in range(10))
        for k in range(depth)
    ]
    text = "\n".join(
        f"func.func {'private' * (k < depth)} @f{k}(%x0: {type}) -> {type} "
        f"{{\n{body}\nreturn %x10 : {type}\n}}"
        for k, body in enumerate(bodies)
    )
    return lf.compile(text)(VECTOR)


def net_builder(count: int) -> Any:
    builder = frontend.NetBuilder("deep")
    y = x = builder.create_input(common.Float(32), MATRIX.shape, "x")
    for _ in range(count):
        y = builder.relu(builder.add(builder.matmul(y, x), y))
    return builder.build().build_and_get_output(common.DefaultHostTarget(), [x], [MATRIX], [y])


PROGRAMS: dict[str, tuple[Callable[[int], Any], int]] = {
    "chain": (repeated(lambda x, k: x * 0.5 + k), 200),
    "reuse": (repeated(lambda x, k: x * x + x), 200),
    "functions": (repeated(lambda x, k: lf.tanh(x)), 30),
    "results": (results, 12),
    "arguments": (arguments, 30),
    "layers": (layers, 2),
    "norms": (repeated(lambda x, k: x / lf.sum(x, axis=1, keepdims=True), MATRIX), 5),
    "columns": (columns, 6),
    "stack": (stack, 12),
    "slices": (repeated(lambda x, k: (x + 1)[1:], np.zeros(10_000, np.float32)), 15),
    "reshapes": (repeated(lambda x, k: (x + 1).reshape(-1).reshape(x.shape), MATRIX), 15),
    "updates": (repeated(lambda x, k: x.at[k].set(x[k + 1] * 2), np.zeros(10_000)), 30),
    "sizes": (sizes, 30),
    "calls": (calls, 100),
    "netbuilder": (net_builder, 3),
}
"""Each with its smaller size: steps of a loop, results, arguments or columns."""


def seconds(program: Callable[[int], Any], size: int) -> float:
    start = time.process_time()
    program(size)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(PROGRAMS)}; default, all")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes")
    options = parser.parse_args()
    if unknown := set(options.names) - set(PROGRAMS):
        parser.error(f"there is no program {', '.join(sorted(unknown))}")
    os.environ["LINFUSE_CACHE_DIR"] = os.devnull
    os.environ["LINFUSE_NUM_THREADS"] = "1"  # Waiting workers would count as CPU time.
    layers(1)  # Starts the runtime.
    print("| Program | Size | Seconds | Ten times the size | Ratio |\n|---|---|---|---|---|")
    for name in options.names or PROGRAMS:
        program, size = PROGRAMS[name]
        size = max(round(size * options.scale), 1)
        small, large = seconds(program, size), seconds(program, 10 * size)
        print(f"| {name} | {size} | {small:.2f} | {large:.2f} | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
