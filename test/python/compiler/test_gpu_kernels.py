"""Each kind of GPU kernel on the simulator, at sizes around its tiles, teams and splits."""

import functools
import json
import re
import runpy

import numpy as np
import pytest
import reference
from gpu_support import OnDevice, assemble
from linalg_text import generic, main, whole
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose
from paths import ROOT
from reference import assert_all_same, assert_same

import linfuse as lf
from linfuse.passes.gpu.kernels.threads import BLOCK, MAX_BLOCKS
from linfuse.runtime.gpu.executor import Executor, View

pytestmark = pytest.mark.usefixtures("simulator")

BENCHMARKS = runpy.run_path(str(ROOT / "benchmarks/workloads.py"))


def kinds(function, *arguments):
    """What each kernel that counts does."""
    return [re.search(r"@(\w+)_\d+\(", text)[1] for text in function.lower(*arguments).kernels]


def softmax(x):
    powers = lf.exp(x - lf.max(x, axis=-1, keepdims=True))
    return powers / lf.sum(powers, axis=-1, keepdims=True)


@pytest.mark.parametrize("name", BENCHMARKS["workloads"](0))
@pytest.mark.sampled
def test_the_benchmarks_programs(name):
    workload = BENCHMARKS["workloads"](1, 37)[name]
    function, inputs = lf.jit(functools.partial(workload.program, lf)), workload.inputs()
    assert workload.agrees(function(*inputs), workload.program(BENCHMARKS["NUMPY"], *inputs))
    lowered = function.lower(*inputs)
    assert len(lowered.kernels) == (2 if name == "fused-histogram" else 1)
    assert re.search(r"(ld|st)\.global\.(v4\.b32|v2\.b64)", lowered.ir("ptx"))


def test_a_spill_would_be_noticed():
    a = np.ones((2, 2))
    ptx = lf.jit(lambda a: a @ a).lower(a).ir("ptx").replace(".maxntid 256, 1, 1", ".maxnreg 24")
    with pytest.raises(AssertionError, match="spills for sm_80"):
        assemble(ptx)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_ptx_rounds_each_operation_and_keeps_subnormals(dtype):
    """ptxas may fuse a multiply and an add that lack `.rn`, and the simulator would not show it."""
    x = np.ones(3, dtype)
    ptx = lf.jit(lambda a, b: lf.sqrt(a * b + a) / b - a).lower(x, x).ir("ptx")
    used = set(re.findall(r"\b((?:add|sub|mul|div|sqrt|fma|mad|rcp|rsqrt)\S*)\.f\d+", ptx))
    assert used == {"add.rn", "sub.rn", "mul.rn", "div.rn", "sqrt.rn"}
    assert "ld.global.b32" not in ptx or dtype == "float32"


def test_a_64_bit_integer_is_one_access():
    ptx = lf.jit(lambda x: x + 1).lower(np.arange(6)[::2]).ir("ptx")
    assert set(re.findall(r"ld\.global\S+", ptx)) == {"ld.global.b64"}


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
@pytest.mark.sampled
def test_arrays_that_start_at_any_element(dtype):
    add = lf.jit(lambda x, row: x + row)
    for shift in range(0, 17, 3):
        for width in (2, 16, 37):
            x = whole(5 * width + shift, dtype=dtype)[shift:].reshape(5, width)
            row, memory = whole(width + 1, dtype=dtype)[1:], np.full(5 * width + 40, 99, dtype)
            out = memory[20 - shift :][: x.size].reshape(x.shape)
            add(OnDevice(x), OnDevice(row), out=OnDevice(out))
            assert_same(out, x + row)
            assert np.count_nonzero(memory == 99) == 40


def test_more_tiles_than_blocks():
    x = np.arange(2 * BLOCK * MAX_BLOCKS + 777)
    assert_same(lf.negative(x), -x)


def test_offsets_past_32_bits():
    memory = np.zeros((1 << 32) + 9, np.int8)  # Only the pages that are touched exist.
    x = as_strided(memory, (3, 5), ((1 << 31) + 1, 1))
    x[...] = whole(3, 5, dtype="int8")
    function = lf.jit(lambda x: (x + x, lf.sum(x, axis=0), x.T * 2))
    for view in (x, x[::-1]):
        for got, want in zip(
            function(OnDevice(view)), (view * 2, view.sum(0), view.T * 2), strict=True
        ):
            assert_same(np.asarray(got), want)


def test_the_plan_for_2_to_the_40_elements_stays_within_the_grid():
    class Recorder:
        def load(self, code, names):
            return None, {name: name for name in names}

        def unload(self, module):
            pass

        def allocate(self, length):
            return 1 << 60

        def launch(self, kernel, grid, block, parameters):
            launches.append((grid, block, parameters))

    launches, plan = [], lf.jit(lf.negative).lower(np.ones(2, "int8")).ir("plan")
    Executor(json.loads(plan), None, Recorder()).run([View(256, [1 << 40], [1])])
    [(grid, block, parameters)] = launches
    assert (grid, block) == ([MAX_BLOCKS, 1, 1], [BLOCK, 1, 1])
    assert 1 << 40 in parameters


@pytest.mark.parametrize(
    ("depth", "dtype"), [(2, "int8"), (3, "float32"), (33, "float64"), (9001, "float32")]
)
@pytest.mark.sampled
def test_a_search_under_a_one_hot_is_made_once_for_a_row(depth, dtype, rng):
    encode = lf.jit(lambda x, b: lf.one_hot(lf.bucketize(x, b), depth, dtype=dtype))
    boundaries = np.sort(rng.standard_normal(min(depth, 40) - 1))
    for rows in (2, 1025, 2500) if depth < 100 else (7,):
        x = rng.standard_normal(rows)
        want = (np.searchsorted(boundaries, x)[:, None] == np.arange(depth)).astype(dtype)
        assert_same(encode(x, boundaries), want)
    assert kinds(encode, x, boundaries) == ["staged_rows"]


@pytest.mark.costly
def test_costly_values_along_rows_and_columns(rng):
    def table(a, b, edges):
        return lf.bucketize(a, edges)[:, None] * 100 + lf.bucketize(b, edges)

    edges = np.sort(rng.standard_normal(20))
    for rows, columns in ((3000, 2), (2, 9000), (70, 51)):
        a, b = rng.standard_normal(rows), rng.standard_normal(columns)
        want = np.searchsorted(edges, a)[:, None] * 100 + np.searchsorted(edges, b)
        assert_same(lf.jit(table)(a, b, edges), want)
    assert kinds(lf.jit(table), a, b, edges) == ["elementwise", "staged_rows"]


@pytest.mark.parametrize(
    "condition",
    [
        lambda xp, x: xp.exp(x) > 2,
        lambda xp, x: (xp.exp(x) > 2)[:, None],
        lambda xp, x: xp.exp(xp.max(x)) > 2,
    ],
)
@pytest.mark.sampled
def test_a_costly_bool_that_is_broadcast(condition):
    x, y = whole(9), whole(9, 9)
    for z in (y, y.T):
        got = lf.jit(lambda x, z: lf.where(condition(lf, x), z, 0))(x, z)
        assert_same(got, np.where(condition(np, x), z, 0))


@pytest.mark.costly
def test_more_search_trees_than_fit_in_shared_memory(rng):
    x, edges = rng.standard_normal(300), [np.sort(rng.standard_normal(1000)) for _ in range(7)]
    total = lf.jit(lambda x, edges: sum(lf.searchsorted(b, x) for b in edges))
    assert_same(total(x, edges), sum(np.searchsorted(b, x) for b in edges))


@pytest.mark.parametrize("dtype", ["bool", "float32", "float64"])
def test_transposing(dtype):
    flip = lf.jit(lambda a, b, c, d: lf.where(a.T != b.T, c.T, d))
    for shape in ((2, 2), (2, 1500), (1500, 3), (33, 65), (64, 32)):
        a, b, c = ((whole(*shape) + k).astype(dtype) for k in (0, whole(*shape[1:]), 2))
        d = whole(*shape[::-1]).astype(dtype)
        assert_same(flip(a, b, c, d), np.where(a.T != b.T, c.T, d))
    assert kinds(flip, a, b, c, d) == ["transpose"]


def test_transposing_a_batch():
    for shape in ((300, 2, 3), (3, 40, 50)):
        x = whole(*shape)
        for axes in ((0, 2, 1), (2, 1, 0), (2, 0, 1)):
            assert_same(lf.permute_dims(x, axes), x.transpose(axes))


SHAPES = [(2, 70_001), (70_001, 2), (3, 5), (40, 33), (33, 2100), (9000, 40), (0, 4), (4, 0)]


@pytest.mark.parametrize("dtype", ["int8", "int64", "float32", "float64"])
@pytest.mark.costly
def test_teams_and_splits_of_every_size(dtype):
    def sums(xp, x):
        return {axis: xp.sum(x, axis=axis) for axis in (0, 1, None)}

    function = lf.jit(functools.partial(sums, lf))
    for shape in SHAPES:
        x = whole(*shape, dtype=dtype)
        assert_all_same(function(x), sums(np, x), shape)


def test_a_split_sum_starts_from_its_output_once():
    body = "^bb0(%a: f32, %o: f32): %z = arith.addf %a, %o : f32\nlinalg.yield %z : f32"
    add = lf.compile(
        main("%x: !m, %y: !v", "!v", generic("pr", ["i, j", "i"], "%x : !m", "%y : !v", body))
    )
    for shape in SHAPES:
        x, y = whole(*shape), whole(shape[0])
        assert_same(add(x, y), x.sum(1) + y)


@pytest.mark.parametrize("length", [0, 1])
def test_a_sum_keeps_its_start_when_its_length_turns_out_to_be_static(length):
    add = lf.compile(f"""
      func.func @main(%x: tensor<?xi32>, %n: index) -> tensor<3xi32> {{
        %fixed = tensor.cast %x : tensor<?xi32> to tensor<{3 * length}xi32>
        %loose = tensor.cast %fixed : tensor<{3 * length}xi32> to tensor<?xi32>
        %rows = tensor.expand_shape %loose [[0, 1]] output_shape [%n, 3]
            : tensor<?xi32> into tensor<?x3xi32>
        %start = arith.constant dense<7> : tensor<3xi32>
        %y = linalg.reduce {{ arith.addi }} ins(%rows : tensor<?x3xi32>)
            outs(%start : tensor<3xi32>) dimensions = [0]
        return %y : tensor<3xi32>
      }}""")
    x = whole(length, 3, dtype="int32")
    assert_same(add(x.ravel(), length), x.sum(0, dtype="int32") + 7)


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
@pytest.mark.parametrize("order", ["CC", "FF"])
@pytest.mark.sampled
def test_matmul_around_its_tiles(dtype, order):
    product = lf.jit(lambda a, b: a @ b)
    for m, k, n in ((2, 0, 3), (63, 17, 65), (66, 130, 7), (5, 2100, 6)):
        a = np.asarray(whole(m, k, dtype=dtype), order=order[0])
        b = np.asarray(whole(k, n, dtype=dtype), order=order[1])
        assert_same(product(a, b), a @ b)
    assert kinds(product, a, b) == ["contract"]


def test_matmul_does_not_multiply_its_padding_by_infinity():
    a, b = np.full((3, 5), np.inf, "float32"), np.ones((5, 9), "float32")
    assert_same(lf.matmul(a, b), a @ b)


@pytest.mark.parametrize(
    "shape", [(2, 2), (70, 3), (9, 1000), (3, 5001), (3, 5, 70), (0, 4)], ids=str
)
@pytest.mark.sampled
def test_softmax_is_one_kernel(shape, rng):
    x = rng.standard_normal(shape).astype("float32")
    powers = np.exp(x.astype("float64") - x.max(-1, keepdims=True))
    assert_allclose(lf.jit(softmax)(x), powers / powers.sum(-1, keepdims=True), rtol=1e-6)
    assert kinds(lf.jit(softmax), x) == ["rows"]


@pytest.mark.parametrize(
    "program",
    [
        lambda xp, x: x - xp.sum(x, axis=1),
        lambda xp, x: x.T - xp.sum(x, axis=1)[:, None],
        lambda xp, x: x - xp.sum(x, axis=0),
        lambda xp, x: x * xp.sum(x, axis=1)[:, None] - xp.sum(x, axis=1),
        lambda xp, x: x - xp.max(xp.sum(x, axis=1)),
        lambda xp, x: (x - xp.max(x, axis=1)[:, None]) @ x,
        lambda xp, x: x @ xp.sum(x, axis=1),
        lambda xp, x: xp.sum(x > 0, axis=1, dtype="bool")[:, None] & (x > 3),
    ],
)
@pytest.mark.sampled
def test_rows_are_not_fused_where_one_needs_another(program):
    x = whole(300, 300)
    assert_same(lf.jit(functools.partial(program, lf))(x), program(np, x))


@pytest.mark.costly
def test_runs_of_very_different_lengths(rng):
    for count in (2, 255, 257, 2049, 30_000):
        x, counts = rng.standard_normal(count), rng.integers(0, 3, count)
        counts[count // 2] = 20_000
        assert_same(lf.repeat(x, counts), np.repeat(x, counts))


def test_a_failure_stops_the_kernels_that_would_read_its_garbage():
    x, order = np.float32([3, 1, 2]), np.int64([1, 2, 1 << 40])
    with pytest.raises(
        ValueError, match=r"sorter must hold positions in \[0, 3\), got 1099511627776"
    ):
        lf.searchsorted(x, x, sorter=order)
    assert_same(lf.searchsorted(x, x, sorter=[1, 2, 0]), np.int64([2, 0, 1]))


def test_a_failure_inside_a_kernel_with_barriers():
    total, exponents = lf.jit(lambda n: lf.sum(2**n)), np.ones(5000, "int64")
    exponents[4321] = -7
    with pytest.raises(ValueError, match="must not be negative, got -7"):
        total(exponents)
    assert_same(total(np.abs(exponents)), np.int64(2 * 4999 + 128))


def test_the_first_failure_is_reported_though_the_host_meets_a_later_one_sooner():
    function = lf.jit(lambda x, b, y: lf.bucketize(x, b) + y)
    function(np.ones(3), np.arange(2.0), np.ones(3))
    with pytest.raises(ValueError, match="ascending"):
        function(np.ones(3), np.array([2.0, 1.0]), np.ones(4))


@pytest.mark.parametrize("dtype", reference.DTYPES, ids=str)
def test_constants_of_every_dtype(dtype, rng):
    table, x = reference.mixed(rng, 40, dtype), reference.mixed(rng, 40, dtype)
    assert_same(lf.jit(lambda c, x: lf.where(c, table, x))(np.ones(40, bool), x), table)


@pytest.mark.parametrize("type", ["f16", "f32", "f64"])
@pytest.mark.slow
def test_every_math_operation_agrees_with_the_cpu(type):
    unary = (
        "absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor "
        "log log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc"
    ).split()
    tensor, bools = f"tensor<?x{type}>", "tensor<?xi1>"
    lines = [f"math.{name} %x : {tensor}" for name in unary]
    lines += [f"math.{name} %x, %y : {tensor}" for name in ("atan2", "copysign", "powf")]
    lines += [f"arith.{name} %x, %y : {tensor}" for name in ("maxnumf", "minnumf", "remf")]
    lines += [f"math.fma %x, %y, %x : {tensor}", f"math.fpowi %x, %n : {tensor}, tensor<?xi32>"]
    lines += [f"math.{name} %x : {tensor}" for name in ("isnan", "isinf", "isfinite")]
    types = [tensor] * (len(lines) - 3) + [bools] * 3
    lines += [f"math.{name} %n : tensor<?xi32>" for name in ("absi", "ctlz", "cttz", "ctpop")]
    lines += ["math.ipowi %n, %n : tensor<?xi32>"]
    types += ["tensor<?xi32>"] * 5
    names, types = [f"%r{k}" for k in range(len(lines))], ", ".join(types)
    text = "\n".join(
        [
            f"func.func @main(%x: {tensor}, %y: {tensor}, %n: tensor<?xi32>) -> ({types}) {{",
            *map(" = ".join, zip(names, lines, strict=True)),
            f"return {', '.join(names)} : {types} }}",
        ]
    )
    x = np.array([0, -0.0, 0.3, -0.5, 1.5, 2.5, -7, np.inf, np.nan], f"float{type[1:]}")
    arguments = x, x[::-1].copy(), np.arange(-3, 6, dtype="int32")
    results = (lf.compile(text, target)(*arguments) for target in ("cuda-sim", "cpu"))
    for line, got, want in zip(lines, *results, strict=True):
        assert_allclose(got, want, rtol=4 * np.finfo(x.dtype).eps, err_msg=line)
