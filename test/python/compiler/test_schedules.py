"""A schedule that the user writes is carried out and gives the right result, or is refused."""

import contextlib
import random
import re

import numpy as np
import pytest
from linalg_text import parsed, whole
from mlir import ir
from reference import assert_same

import linfuse as lf
from linfuse import passes
from linfuse.dialect.ir.attributes import SCHEDULE
from linfuse.passes.analysis.generic import generics
from linfuse.passes.cpu.scheduling.checking import schedule_of
from linfuse.passes.errors import InvalidIR
from linfuse.passes.support.schedules import Kind, checksum_of, fields_of, is_overridden
from linfuse.passes.targets.select_cpu import cpu_of

ELEMENTS = {"float32": "f32", "float64": "f64", "float16": "f16", "int32": "i32", "int8": "i8"}

COPY = "%result = arith.negf %a : {t}"
ADD = "%result = arith.addf %a, %b : {t}"
SUM = "%result = arith.addf %so_far, %a : {t}"
LARGEST = "%result = arith.maximumf %so_far, %a : {t}"
DOT = "%product = arith.mulf %a, %b : {t}\n%result = arith.addf %so_far, %product : {t}"
DOUBLED = "%twice = arith.addi %so_far, %so_far : {t}\n%result = arith.addi %twice, %a : {t}"
HALVED = """
    %one = arith.constant 1 : i32
    %result = scf.while (%n = %a) : (i32) -> i32 {{
      %is_large = arith.cmpi sgt, %n, %one : i32
      scf.condition(%is_large) %n : i32
    }} do {{
    ^bb0(%m: i32):
      %half = arith.shrsi %m, %one : i32
      scf.yield %half : i32
    }}"""


def program(maps, body, schedule, dtype="float32", static=None, more=""):
    """One generic, with maps as in einsum. Its loops are in the order of the alphabet, and its
    last argument holds what the output starts from. `static` has sizes for some loops."""
    *inputs, output = operands = re.split(",|->", maps)
    loops, element = sorted(set("".join(operands))), ELEMENTS[dtype]
    shapes = ["".join(f"{(static or {}).get(k, '?')}x" for k in axes) for axes in operands]
    *in_types, out_type = types = [f"tensor<{shape}{element}>" for shape in shapes]
    names = [f"%x{k}" for k in range(len(operands))]
    elements = [*["%a", "%b"][: len(inputs)], "%so_far"]
    affine = [f"affine_map<({', '.join(loops)}) -> ({', '.join(axes)})>" for axes in operands]
    kinds = ['"parallel"' if loop in output else '"reduction"' for loop in loops]
    return f"""func.func @main({", ".join(map("{}: {}".format, names, types))}) -> {out_type} {{
      %y = linalg.generic {{
        indexing_maps = [{", ".join(affine)}], iterator_types = [{", ".join(kinds)}]
      }} ins({", ".join(names[:-1])} : {", ".join(in_types)}) outs({names[-1]} : {out_type})
        attrs = {{linfuse.schedule = {schedule}{more}}} {{
      ^bb0({", ".join(f"{name}: {element}" for name in elements)}):
        {body.format(t=element)}
        linalg.yield %result : {element}
      }} -> {out_type}
      return %y : {out_type}
    }}"""


def written(kind, **fields):
    """The attribute's text."""
    items = (name if value is True else f"{name} = {value}" for name, value in fields.items())
    return "{" + ", ".join([f'kind = "{kind}"', *items]) + "}"


def expected(maps, body, *arrays):
    *inputs, start = arrays
    *sources, output = re.split(",|->", maps)
    if body in (SUM, DOT):
        return start + np.einsum(maps, *inputs)
    if body == LARGEST:
        return np.maximum(start, inputs[0].max(1))
    if body == DOUBLED:
        for column in inputs[0].T:
            start = 2 * start + column
        return start
    if body == HALVED:
        return np.minimum(inputs[0], 1)
    turned = [np.einsum(f"{own}->{output}", x) for own, x in zip(sources, inputs, strict=True)]
    return -turned[0] if body == COPY else turned[0] + turned[1]


def case(maps, body, kind, vector, dtype="float32", static=None, **fields):
    """`vector` is a type that only this schedule makes, or None for no vector at all."""
    name = "-".join(map(str, [kind, maps, dtype, *fields.values()]))
    return pytest.param(maps, body, written(kind, **fields), vector, dtype, static, id=name)


VALID = [
    case("ij->ij", COPY, "scalar", None),
    case("ij->i", SUM, "scalar", None),
    case("ij->i", DOUBLED, "scalar", None, "int32"),
    case("ij->ij", HALVED, "scalar", None, "int32"),
    case("ij,ji->ij", ADD, "scalar", None, squares=[0, 1]),
    case("ij->ij", COPY, "elementwise", "2xf32", loop=1, lanes=2),
    case("ij->ij", COPY, "elementwise", "32xf32", loop=0, lanes=4, unroll=8),
    case("ij,ij->ij", ADD, "elementwise", "2xi16", "float16", loop=1, lanes=2, masked=True),
    case("ijk,kji->ijk", ADD, "elementwise", "2xf32", loop=0, lanes=2, squares=[2, 0]),
    case(
        "ij->ij", COPY, "short_rows", "15xf32", static={"j": 5}, loop=1, lanes=4, row_loop=0, rows=3
    ),
    case(
        "ji->ij", COPY, "short_rows", "6xf32", static={"i": 3}, loop=0, lanes=4, row_loop=1, rows=2
    ),
    case(
        "ij->ij", COPY, "short_rows", "2xf32", static={"j": 90}, loop=1, lanes=2, row_loop=0, rows=2
    ),
    case("ji->ij", COPY, "transpose", "2xf32", loop=1, lanes=2, row_loop=0),
    case("ij,ji->ij", ADD, "transpose", "2xf32", loop=0, lanes=2, row_loop=1, squares=[1, 0]),
    case("ij->i", SUM, "reduce_along", "2xf32", loop=1, lanes=2),
    case("ji->i", SUM, "reduce_along", "256xf64", "float64", loop=1, lanes=32, unroll=8),
    case("ijk->j", SUM, "reduce_along", "2xf32", loop=0, lanes=2, unroll=2),
    case("ij->i", LARGEST, "reduce_along", "2xf32", loop=1, lanes=2),
    case("ji->i", SUM, "reduce_columns", "2xf32", loop=0, lanes=2, columns=256),
    case("ij->i", SUM, "reduce_columns", "128xf32", loop=0, lanes=128, columns=256, masked=True),
    case("ij->i", SUM, "reduce_across", "2xf32", loop=0, lanes=2, unroll=2),
    case("ik,kj->ij", DOT, "reduce_across", "2xf32", loop=0, lanes=2),
    case("ij->i", SUM, "reduce_in_order", "2xf32", loop=0, lanes=2),
    case("ij->i", DOUBLED, "reduce_in_order", "2xi8", "int8", loop=0, lanes=2, masked=True),
    case("ik,kj->ij", DOT, "contraction", "2xf32", loop=1, lanes=2, row_loop=0, rows=1),
    case("ik,kj->ij", DOT, "contraction", "2xf32", loop=0, lanes=2, row_loop=1, rows=3, depth=7),
    case(
        "ik,jk->ij",
        DOT,
        "contraction",
        "2xf64",
        "float64",
        loop=1,
        lanes=2,
        unroll=4,
        row_loop=0,
        rows=2,
        depth=2000,
    ),
    case("ijk->ij", SUM, "contraction", "2xf32", loop=1, lanes=2, row_loop=0, rows=2, depth=16),
]

SIZES = {
    2: [(0, 3), (3, 0), (1, 1), (17, 35), (1031, 300), (3, 70_001)],
    3: [(0, 3, 2), (3, 2, 0), (1, 1, 1), (17, 35, 9), (130, 67, 150), (3, 5, 20_001)],
}
"""For each number of loops: empty, less than a vector, and enough for many tasks or chunks."""


@pytest.mark.parametrize(("maps", "body", "schedule", "vector", "dtype", "static"), VALID)
@pytest.mark.sampled
def test_a_valid_schedule_is_carried_out(maps, body, schedule, vector, dtype, static, cpu):
    compiled = lf.compile(text := program(maps, body, schedule, dtype, static), target="cpu")
    operands = re.split(",|->", maps)
    loops = sorted(set("".join(operands)))
    for sizes in SIZES[len(loops)]:
        size_of = dict(zip(loops, sizes, strict=True)) | (static or {})
        arrays = [whole(*map(size_of.get, axes), dtype=dtype) for axes in operands]
        if body != LARGEST or size_of["j"]:
            assert_same(compiled(*arrays) + 0, expected(maps, body, *arrays) + 0, str(sizes))
    if vector:
        assert f"vector<{vector}>" in after(text, "vector")
    else:  # Without `tile`, whose merging of chunks has a schedule of its own.
        assert not re.search(r"arith.(neg|add|shr).*vector<", after(text, "scheduled,vectorize"))


def after(text, pipeline):
    module = parsed(text)
    passes.run(module, pipeline)
    return str(module)


def test_steps_in_order_are_not_cut_into_chunks():
    """Each addition rounds, so any other order gives another sum."""
    x = np.random.default_rng(0).standard_normal((2, 400_000)).astype("float32")
    text = program("ij->i", SUM, written("reduce_in_order", loop=0, lanes=2))
    assert_same(lf.compile(text, target="cpu")(x, np.zeros(2, "f4")), np.cumsum(x, 1)[:, -1])


def test_a_first_hit_with_other_sizes(cpu):
    scheduled = lf.jit(lambda x: np.argmax(x, 1), target="cpu").lower(whole(5, 9)).ir("scheduled")
    edited, count = re.subn(
        r'(?<=linfuse.schedule = ){kind = "first_hit"[^}]*}',
        written("first_hit", loop=1, lanes=2),
        scheduled,
    )
    assert count == 1 and "vector<2xi1>" in after(edited, "vector")
    x = whole(5, 301)
    assert_same(lf.compile(edited, target="cpu")(x), np.argmax(x, 1))


def test_an_edit_of_the_whole_text_counts_as_the_users():
    """`sed` would also change a second copy of the schedule, and so hide that it was edited."""
    scheduled = lf.jit(lambda x: np.exp(x), target="cpu").lower(whole(99)).ir("scheduled")
    assert "vector<2xf32>" in after(re.sub(r"lanes = \d+", "lanes = 2", scheduled), "vector")
    with pytest.raises(ValueError, match="loop to be one of the parallel loops"):
        after(scheduled.replace("loop = 0", "loop = 1"), "vector")


def test_the_printed_defaults_continue_to_the_same_code():
    def layer(x, w):
        y = np.exp(x @ w)
        return y / y.sum(1, keepdims=True), x.T.copy()

    lowered = lf.jit(layer, target="cpu").lower(whole(9, 8), whole(8, 7))
    assert after(lowered.ir("scheduled"), "vector") == lowered.ir("vector")


def shares(x):
    """Its sums are exact in any order."""
    y = np.exp2((x - x.max(-1, keepdims=True)) // 4)
    return y / y.sum(-1, keepdims=True)


EDGES = np.arange(-150, 150, dtype="float32") / 16
WIDE, DEEP = whole(301, 700), whole(21, 70, 130)
PROGRAMS = {
    "row group": (shares, WIDE),
    "three axes": (shares, DEEP),
    "epilogue": (lambda a, b: np.maximum(a @ b, 0), WIDE, whole(700, 67)),
    "batches": (lambda a, b: a @ np.exp2(b), DEEP, whole(21, 130, 5) % 4),
    "staged search": (lambda x, e: lf.one_hot(lf.bucketize(x, e) % 5, 5), WIDE[:90], EDGES),
    "search": (lambda x, e: lf.searchsorted(e, x.T) + x.T, WIDE, EDGES),
    "checked reads": (lambda x, i: x[i] * 2, WIDE, whole(500, dtype="int64")),
    "argmax": (lambda x: (np.argmax(x, 0), np.argmax(x, 1)), WIDE),
    "bools": (lambda x: ((x > 0).T.copy(), (x > 8).any(0), (x > 8).sum(1)), WIDE),
    "halves": (lambda x, y: x.T * y, WIDE.astype("float16"), whole(700, 301, dtype="float16")),
    "two reductions": (lambda x: (x.sum((0, 2)), x.transpose(1, 2, 0).min((0, 1))), DEEP),
    "short rows": (lambda x: (x * x[0], x.sum(0), x.max(1), x @ x[:3]), whole(301, 3)),
    "runs": (lambda x, n: lf.repeat(x, n, axis=0), WIDE, whole(301, dtype="int64") % 3),
    "counters": (lambda x: np.tril(x) + np.sin(x[:, :1]), WIDE),
    "histogram": (lambda i: lf.one_hot(i, 7).sum(0), whole(90_001, dtype="int64")),
}


def any_schedule(draw):
    """Well formed, but with no regard for the generic."""
    loop, other = draw.sample(range(draw.choice([2, 3])), 2)
    lanes = {"loop": loop, "lanes": draw.choice([2, 4, 16, 32])}
    unrolled = lanes | {"unroll": draw.choice([1, 2, 4])}
    masked = unrolled | draw.choice([{}, {"masked": True}])
    squares = draw.choice([{}, {"squares": draw.sample(range(3), 2)}])
    rows = {"row_loop": other, "rows": draw.choice([1, 2, 5])}
    fields = {
        "scalar": squares,
        "elementwise": masked | squares,
        "short_rows": lanes | rows | squares,
        "transpose": lanes | {"row_loop": other} | squares,
        "reduce_along": unrolled,
        "first_hit": unrolled,
        "reduce_columns": masked | {"columns": draw.choice([256, 4096])},
        "reduce_across": masked,
        "reduce_in_order": masked,
        "contraction": unrolled | rows | draw.choice([{}, {"depth": 50}]),
    }
    kind = draw.choice(list(fields))
    if "row_blocks" in fields_of(Kind(kind)):
        fields[kind] = fields[kind] | draw.choice([{}, {"row_blocks": True}])
    return written(kind, **fields[kind])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.sampled
def test_any_schedules_that_are_accepted_keep_the_result(name, seed):
    function, *arguments = PROGRAMS[name]
    jitted, draw = lf.jit(function, target="cpu"), random.Random(f"{name} {seed}")
    module = parsed(jitted.lower(*arguments).ir("scheduled"))
    with module.context:
        cpu = cpu_of(module.operation)
        for generic in generics(module.operation):
            attributes = generic.op.attributes
            for _ in range(200):
                attributes[SCHEDULE] = ir.Attribute.parse(any_schedule(draw))
                with contextlib.suppress(InvalidIR):
                    schedule_of(generic, cpu)
                    break
            else:
                del attributes[SCHEDULE]
    assert any(is_overridden(generic.op) for generic in generics(module.operation))
    got, wanted = lf.compile(module, target="cpu")(*arguments), jitted(*arguments)
    for pair in zip(got, wanted, strict=True) if isinstance(wanted, tuple) else [(got, wanted)]:
        assert_same(pair[0] + 0, pair[1] + 0, str(module))


CHAIN = """
#all = affine_map<(i, j) -> (i, j)>
#each = {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
func.func @main(%x: tensor<6x4xf32>) -> tensor<?x?xf32> {
  %empty = tensor.empty() : tensor<6x4xf32>
  %a = math.absf %x : tensor<6x4xf32>
  %b = linalg.generic #each ins(%a : tensor<6x4xf32>) outs(%empty : tensor<6x4xf32>)
      attrs = {linfuse.schedule = {kind = "elementwise", loop = 0, lanes = 2}} {
  ^bb0(%value: f32, %unused: f32):
    %root = math.sqrt %value : f32
    linalg.yield %root : f32
  } -> tensor<6x4xf32>
  READER
  return %y : tensor<?x?xf32>
}
"""
READERS = {
    "generic": (
        """%c = arith.negf %b : tensor<6x4xf32>
        %y = tensor.cast %c : tensor<6x4xf32> to tensor<?x?xf32>""",
        lambda b: -b,
    ),
    "slice": (
        """%c = tensor.extract_slice %b[1, 0] [1, 4] [1, 1] : tensor<6x4xf32> to tensor<1x4xf32>
        %y = tensor.cast %c : tensor<1x4xf32> to tensor<?x?xf32>""",
        lambda b: b[1:2],
    ),
    "reshape": (
        """%c = tensor.expand_shape %b [[0, 1], [2]] output_shape [3, 2, 4]
            : tensor<6x4xf32> into tensor<3x2x4xf32>
        %d = arith.negf %c : tensor<3x2x4xf32>
        %e = tensor.collapse_shape %d [[0], [1, 2]] : tensor<3x2x4xf32> into tensor<3x8xf32>
        %y = tensor.cast %e : tensor<3x8xf32> to tensor<?x?xf32>""",
        lambda b: -b.reshape(3, 8),
    ),
}


@pytest.mark.parametrize("name", READERS)
def test_its_generic_keeps_its_loops_and_takes_in_its_producers(name):
    reader, reference = READERS[name]
    text, x = CHAIN.replace("READER", reader), whole(6, 4)
    [own] = [part for part in after(text, "scheduled").split("linalg.generic") if "sqrt" in part]
    assert '["parallel", "parallel"]' in own and "lanes = 2 " in own and "memref<6x4xf32>" in own
    assert "math.absf" in own and "arith.negf" not in own
    assert_same(lf.compile(text, target="cpu")(x), reference(np.sqrt(abs(x))))


ONE_HOT = """
    %k = linalg.index 1 : index
    %position = arith.index_cast %a : i32 to index
    %is_on = arith.cmpi eq, %k, %position : index
    %zero = arith.constant 0 : i32
    %term = arith.select %is_on, %b, %zero : i32
    %result = arith.addi %so_far, %term : i32"""
COUNT = """
    %is_below = arith.cmpi slt, %b, %a : i32
    %term = arith.extui %is_below : i1 to i32
    %result = arith.addi %so_far, %term : i32"""


@pytest.mark.parametrize(
    ("body", "more", "wanted"), [(ONE_HOT, "", [4, 0]), (COUNT, ", linfuse.sorted", [1, 4])]
)
def test_a_one_hot_or_a_sorted_count_keeps_its_reduction_loop(body, more, wanted):
    schedule = written("reduce_along", loop=1, lanes=2)
    text = program("i,j->i", body, schedule, "int32", more=more)
    assert "vector<2xi1>" in after(text, "vector")
    got = lf.compile(text, target="cpu")(np.int32([2, 9]), np.int32([0, 2, 4, 6]), np.int32([0, 0]))
    assert got.tolist() == wanted


def test_a_gpu_ignores_it(simulator):
    text = program("ij->i", SUM, written("reduce_columns", loop=7, lanes=2, columns=256))
    x, start = whole(5, 9), whole(5)
    assert_same(lf.compile(text, target="cuda-sim")(x, start), start + x.sum(1))


MALFORMED = {
    '"scalar"': "must be a dictionary with a kind",
    "{lanes = 4}": "must be a dictionary with a kind",
    "{kind = 3}": 'kind must be one of "scalar", "elementwise", .* got 3',
    '{kind = "fast\\FF"}': "kind must be one of",
    written("elementwise", loop=0): '"elementwise" needs loop, lanes, and may have unroll',
    written("scalar", lanes=4): '"scalar" needs no other field',
    written("elementwise", loop=0, lanes=4, **{'"größe"': 1}): "needs loop, lanes",
    written("elementwise", loop=0, lanes=3): r"lanes must be one of \(2, 4, .* got 3",
    written("elementwise", loop=0, lanes=0): "lanes must be one of",
    written("elementwise", loop=0, lanes=4.0): "lanes must be an integer of type i64, got 4.0",
    written("elementwise", loop="true", lanes=4): "loop must be an integer",
    written("elementwise", loop=f"{2**100} : i128", lanes=4): "loop must be an integer",
    written("elementwise", loop=0, lanes=4, unroll=-1): "unroll must be one of",
    written("elementwise", loop=0, lanes=64, unroll=8): "lanes times unroll must be at most 256",
    written("elementwise", loop=0, lanes=4, masked="false"): "masked takes no value",
    written("scalar", squares=[0]): "squares must be two loops",
    written("scalar", squares='[0, "j"]'): "each loop of squares must be an integer",
    written("short_rows", loop=1, lanes=4, row_loop=0, rows=0): "rows must be from 1 to 64",
    written("reduce_columns", loop=0, lanes=4, columns=100): "columns must be one of",
    written("contraction", loop=1, lanes=4, row_loop=0, rows=2, depth=0): "depth must be from 1",
}


@pytest.mark.parametrize("schedule", MALFORMED)
def test_a_malformed_schedule_is_refused(schedule):
    text, message = program("ij->ij", COPY, schedule), f"linfuse.schedule.*{MALFORMED[schedule]}"
    with pytest.raises(ValueError, match=f"line 2: {message}"):
        after(text, "cpu")
    on_buffers = re.sub(r"%y =|-> tensor<\S+>|(?<=return).*", "", text).replace("tensor", "memref")
    for flag in ("select-schedule", "tile", "pack", "vectorize"):
        with pytest.raises(ValueError, match=message):
            after(on_buffers, flag)


DIVIDED = "%result = arith.divsi %a, %b : {t}"
TWO_LOOPS = {"loop": 1, "lanes": 4, "row_loop": 0}


def misfit(message, maps, body, kind, dtype="float32", static=None, more="", **fields):
    text = program(maps, body, written(kind, **fields), dtype, static, more)
    return pytest.param(text, f'the kind "{kind}" needs {message}', id=f"{kind}: {message}")


MISFITS = [
    misfit("a generic without reduction loops", "ij->i", SUM, "elementwise", loop=0, lanes=4),
    misfit("a generic with reduction loops", "ij->ij", COPY, "reduce_across", loop=0, lanes=4),
    misfit("loop to be one of the parallel loops", "ij->ij", COPY, "elementwise", loop=2, lanes=4),
    misfit("loop to be .* got -1", "ij->ij", COPY, "elementwise", loop=-1, lanes=4),
    misfit("loop to be one of the reduction loops", "ij->i", SUM, "reduce_along", loop=0, lanes=4),
    misfit("loop to be one of the parallel", "ij->i", SUM, "reduce_in_order", loop=1, lanes=4),
    misfit("row_loop to be another", "ij->ij", COPY, "transpose", loop=1, lanes=4, row_loop=1),
    misfit(
        "row_loop to be another", "ij->i", SUM, "contraction", loop=0, lanes=4, row_loop=1, rows=2
    ),
    misfit("a body that can run", "ij->ij", HALVED, "elementwise", "int32", loop=1, lanes=4),
    misfit(
        "steps that may be reordered", "ij->i", DOUBLED, "reduce_along", "int32", loop=1, lanes=4
    ),
    misfit(
        "steps that may be reordered", "ij->i", LARGEST, "reduce_along", "float16", loop=1, lanes=4
    ),
    misfit("one reduction loop", "ijk->j", SUM, "reduce_columns", loop=1, lanes=4, columns=256),
    misfit(
        "one reduction loop to have a depth",
        "ikl,lkj->ij",
        DOT,
        "contraction",
        **TWO_LOOPS,
        rows=2,
        depth=8,
    ),
    misfit("at most 16 rows", "ik,kj->ij", DOT, "contraction", **TWO_LOOPS, rows=17),
    misfit("a reduction with linfuse.first", "ij->i", SUM, "first_hit", loop=1, lanes=4),
    misfit("loop 1 to have a static size", "ij->ij", COPY, "short_rows", **TWO_LOOPS, rows=2),
    misfit(
        "loop 1 .* to 128 .* got 129",
        "ij->ij",
        COPY,
        "short_rows",
        static={"j": 129},
        **TWO_LOOPS,
        rows=2,
    ),
    misfit("at most 16 lanes", "ji->ij", COPY, "transpose", loop=1, lanes=32, row_loop=0),
    misfit(
        "a generic without reduction loops, to have squares",
        "ijk->ij",
        SUM,
        "scalar",
        squares=[0, 1],
    ),
    misfit("squares to be two of the loops", "ji->ij", COPY, "scalar", squares=[1, 1]),
    misfit(
        "a generic that has no run-time check",
        "ij,ji->ij",
        DIVIDED,
        "scalar",
        "int32",
        squares=[0, 1],
    ),
    misfit("a reduction with linfuse.scatter", "ij->i", SUM, "scatter"),
    misfit("a reduction without linfuse.scatter", "ij->i", SUM, "scalar", more=", linfuse.scatter"),
    misfit("to be linfuse's own choice", "ij->i", SUM, "scatter", more=", linfuse.scatter"),
]


@pytest.mark.parametrize(("text", "message"), MISFITS)
def test_a_schedule_that_would_be_wrong_is_refused(text, message):
    with pytest.raises(ValueError, match=f"line 2: linfuse.schedule: {message}"):
        lf.compile(text, target="cpu")


ON_BUFFERS = """
func.func @main(%x: memref<?x?xf32>, %y: memref<?x?xf32>) {{
  linalg.generic {{
    indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ({positions})>],
    iterator_types = ["parallel", "parallel"]
  }} ins({source} : memref<?x?xf32>) outs(%y : memref<?x?xf32>) attrs = {{{attributes}}} {{
  ^bb0(%a: f32, %b: f32):
    %result = arith.addf %a, {addend} : f32
    linalg.yield %result : f32
  }}
  return
}}"""


def on_buffers(attributes, source="%x", addend="%a", positions="i, j"):
    return ON_BUFFERS.format(**locals())


@pytest.mark.parametrize(
    ("schedule", "how", "message"),
    [
        (written("transpose", **TWO_LOOPS), {"source": "%y"}, "does not work in place"),
        (written("transpose", **TWO_LOOPS), {"addend": "%b"}, "does not work in place"),
        (written("scalar", squares=[1, 0]), {"addend": "%b"}, "squares to end in loop 1"),
        (written("elementwise", loop=0, lanes=4), {"positions": "i, i + j"}, "only permute"),
    ],
)
def test_what_is_wrong_only_for_these_buffers_is_refused(schedule, how, message):
    with pytest.raises(ValueError, match=message):
        after(on_buffers(f"linfuse.schedule = {schedule}", **how), "select-schedule")


def test_a_default_that_no_longer_fits_is_chosen_again():
    stale = written("reduce_along", loop=1, lanes=4)
    with ir.Context():
        checksum = checksum_of(ir.Attribute.parse(stale))
    text = on_buffers(f"linfuse.schedule = {stale}, linfuse.schedule_checksum = {checksum}")
    assert 'linfuse.schedule = {kind = "elementwise"' in after(text, "select-schedule")


def test_only_a_generic_has_a_schedule_and_only_linfuse_a_checksum():
    named = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = arith.negf %x {linfuse.schedule = {kind = "scalar"}} : tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    with pytest.raises(ValueError, match=r"must be on a linalg\.generic, got arith\.negf"):
        lf.compile(named, target="cpu")
    scalar = written("scalar")
    text = program("ij->ij", COPY, scalar, more=", linfuse.schedule_checksum = 0")
    with pytest.raises(ValueError, match="schedule_checksum is for linfuse's own passes"):
        lf.compile(text, target="cpu")
