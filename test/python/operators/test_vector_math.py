"""The elementary functions: their error, their special and exact values, and their code."""

import functools
import itertools
import platform
import re
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from mlir import ir
from paths import ROOT
from reference import assert_same

import linfuse as lf
from linfuse import passes, runtime
from linfuse.runtime.llvm.compiling import assembly

accuracy = SimpleNamespace(**runpy.run_path(ROOT / "benchmarks/accuracy.py"))

MAX_ULP = 4
NAMES = list(accuracy.FUNCTIONS)

each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])


@functools.cache
def exact_cases(dtype):
    """For each function, rows of its arguments and the very result that it must give."""
    info, pi, inf = np.finfo(dtype), np.pi, np.inf
    twos = [(k, 2.0**k) for k in range(info.minexp - info.nmant, info.maxexp)]
    tens = [(k, float(f"1e{k}")) for k in range(-37, 39)]
    small = itertools.product(range(-40, 41), range(54))
    some = accuracy.samples("exp", dtype, 300)[0].tolist()
    return {
        "exp": [(0, 1), (-0.0, 1), (-inf, 0)],
        "exp2": twos,
        "expm1": [(-inf, -1)],
        "log2": [(power, k) for k, power in twos],
        "log10": [(power, k) for k, power in tens],
        "powf": [
            *((2, k, power) for k, power in twos),
            *((x, k, x**k) for x, k in small if abs(x**k) <= 2 << info.nmant),
            *((k * k, 0.5, k) for k in range(999)),
            *((x, 1, x) for x in some),
            *((x, 0, 1) for x in some),
            *((1, y, 1) for y in some),
            (-1, inf, 1),
        ],
        "cbrt": [(k**3, k) for k in range(-256, 257)],
        "sin": [(pi / 2, 1), (-pi / 2, -1)],
        "cos": [(0, 1), (pi, -1)],
        "asin": [(1, pi / 2), (-1, -pi / 2)],
        "acos": [(0, pi / 2), (-1, pi)],
        "atan": [(1, pi / 4), (inf, pi / 2), (-inf, -pi / 2)],
        "atan2": [
            *((y, x, np.arctan2(y, x)) for y in (-inf, -0.0, 0, inf) for x in (-inf, -0.0, 0, inf)),
            *((y, x, np.arctan2(y, x)) for y in (-1, 0, 1) for x in (-1, 0, 1)),
        ],
        "cosh": [(0, 1)],
        "tanh": [(20, 1), (inf, 1), (-inf, -1)],
        "erf": [(6, 1), (inf, 1), (-inf, -1)],
        "erfc": [(0, 1), (-inf, 2), (inf, 0)],
    }


@functools.cache
def sampled(name, dtype, count):
    arguments = accuracy.samples(name, dtype, count)
    return arguments, accuracy.exact(name, arguments)


def lowered(text, target):
    with ir.Context():
        module = ir.Module.parse(text)
    passes.run(module, target)
    return module


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="the reference is long double")
@each_dtype
@pytest.mark.costly
def test_each_function_is_accurate_and_calls_no_library(cpu, target, dtype, request):
    """A wrong NaN, infinity or sign of zero counts as an infinite error."""
    count = 5000 if request.config.getoption("full") else 1000
    length = 32 * count  # Holds all samples. Whole vectors compile in half the time.
    module = lowered(accuracy.program(NAMES, dtype, length), target)
    called = set(re.findall(r"llvm\.call @(\w+)", str(module)))
    assert called
    assert [name for name in called if not name.startswith(("linfuse_", "sim_"))] == []
    compiled = runtime.Executable(module)

    def run(arguments):
        results = compiled(*(np.resize(x, length) for each in arguments for x in each))
        return [got[: len(each[0])] for got, each in zip(results, arguments, strict=True)]

    results = run([sampled(name, dtype, count)[0] for name in NAMES])
    for name, got in zip(NAMES, results, strict=True):
        arguments, want = sampled(name, dtype, count)
        errors = accuracy.errors(got, want)
        assert errors.max() <= MAX_ULP, f"{name} at {[x[errors.argmax()] for x in arguments]}"
        if name in ("sin", "cos", "tanh", "erf"):
            assert np.nanmax(abs(got)) == 1, name

    tables = [np.array(exact_cases(dtype).get(name, [(np.nan,) * 2]), dtype).T for name in NAMES]
    results = run([table[:-1] for table in tables])
    for name, got, table in zip(NAMES, results, tables, strict=True):
        assert_same(got, table[-1], name)


def test_large_angles_in_a_reduction_and_in_a_broadcast(target):
    """Their branch must also work under a mask, and on a value that all lanes share."""
    compiled = lf.compile("""
        func.func @main(%x: tensor<5x?xf32>, %y: tensor<5xf32>) -> tensor<5xf32> {
          %zeros = arith.constant dense<0.0> : tensor<5xf32>
          %r = linalg.generic {
              indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>,
                               affine_map<(i, j) -> (i)>],
              iterator_types = ["parallel", "reduction"]}
              ins(%x, %y : tensor<5x?xf32>, tensor<5xf32>) outs(%zeros : tensor<5xf32>) {
          ^bb0(%a: f32, %b: f32, %sum: f32):
            %sine = math.sin %a : f32
            %cosine = math.cos %b : f32
            %term = arith.mulf %sine, %cosine : f32
            %next = arith.addf %sum, %term : f32
            linalg.yield %next : f32
          } -> tensor<5xf32>
          return %r : tensor<5xf32>
        }""")
    x = np.geomspace(1, 1e30, 5 * 21, dtype="float32").reshape(21, 5).T.copy()
    y = np.float32([0, 1, 1e6, -1e20, 3e38])
    want = np.sin(x.astype(float)).sum(axis=1) * np.cos(y.astype(float))
    np.testing.assert_allclose(compiled(x, y), want, atol=1e-5)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
@each_dtype
@pytest.mark.sampled
def test_avx2_computes_no_lane_alone(dtype, monkeypatch):
    monkeypatch.setenv("LINFUSE_CPU", "x86-64-v3")
    type = f"tensor<64xf{np.finfo(dtype).bits}>"
    steps = "".join(  # A chain makes one kernel, which is quick to compile.
        f"%x{k + 1} = math.{name} %x{k}{', %x0' * (accuracy.FUNCTIONS[name].arity - 1)} : {type}\n"
        for k, name in enumerate(NAMES)
    )
    text = f"func.func @main(%x0: {type}) -> {type} {{\n{steps}return %x{len(NAMES)} : {type}\n}}"
    instructions = set(re.findall(r"^\t(v\w+)", assembly(lowered(text, "cpu")), re.M))
    assert instructions & {"vdivps", "vdivpd"}
    on_one_lane = r"v(add|sub|mul|div|sqrt|round|fn?m\w+)s[sd]|vcvt\w*si2\w+|vpextr\w+"
    assert [name for name in instructions if re.fullmatch(on_one_lane, name)] == []
