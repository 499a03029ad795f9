"""A transform schedule changes how a program runs, and neither its result nor its errors."""

import re

import numpy as np
import pytest
from mlir import ir

import linfuse as lf

pytestmark = pytest.mark.usefixtures("target")


def schedule(*steps):
    """Each step is a transform without its prefix. `%op` is the program's last linalg operation,
    `%f` its function, and `-> n` at the end stands for the types of one handle in and n out."""

    def typed(found):
        return f": (!h) -> ({', '.join(['!h'] * int(found[1]))})"

    lines = [
        "%op = structured.match attributes {last} in %root -> 1",
        '%f = structured.match ops{["func.func"]} in %root -> 1',
        *steps,
    ]
    body = "\n".join(re.sub(r"^(%[^=]*= )?", r"\1transform.", line) for line in lines)
    return f"""module attributes {{transform.with_named_sequence}} {{
    transform.named_sequence @__transform_main(%root: !h {{transform.readonly}}) {{
    {re.sub(r"(?m)-> (.)$", typed, body)}
    transform.yield }} }}""".replace("!h", "!transform.any_op")


def function(body, shapes, is_dynamic, element="f32"):
    """`body` gets %x0, %x1 and so on, of the types !0, !1, and gives %y of the last type."""
    for k, shape in enumerate(shapes):
        sizes = "".join("?x" if is_dynamic else f"{size}x" for size in shape)
        body = body.replace(f"!{k}", type := f"tensor<{sizes}{element}>")
        body = body.replace("ARGUMENTS", f"%x{k}: {type}" + ", ARGUMENTS" * (k < len(shapes) - 1))
    return body.replace("RESULT", type)


def program(operation):
    return f"func.func @main(ARGUMENTS) -> RESULT {{\n{operation}\nreturn %y : RESULT }}\n"


def named(name):
    return program(f"%y = linalg.{name} {{last}} ins(%x0, %x1 : !0, !1) outs(%x2 : !2) -> !2")


def generic(maps, iterators, body, element="f32"):
    maps = ", ".join(f"affine_map<(i, j) -> ({map})>" for map in maps)
    return program(f"""%y = linalg.generic {{indexing_maps = [{maps}],
      iterator_types = ["parallel", "{iterators}"]}}
      ins(%x0 : !0) outs(%x1 : !1) attrs = {{last}} {{
    ^body(%a: {element}, %b: {element}):
      {body}
      linalg.yield %v : {element}
    }} -> !1""")


ADD = "%v = arith.addf %a, %b : f32"
PRODUCT = named("matmul"), [(13, 7), (7, 10), (13, 10)]
EVEN_PRODUCT = named("matmul"), [(8, 8), (8, 16), (8, 16)]
ROW_SUMS = generic(["i, j", "i"], "reduction", ADD), [(5, 37), (5,)]
FUSED = (
    program("""%m = linalg.matmul ins(%x0, %x1 : !0, !1) outs(%x2 : !2) -> !2
    %y = linalg.add {last} ins(%m, %x2 : !2, !2) outs(%x2 : !2) -> !2"""),
    PRODUCT[1],
)

FORALL = "%tile, %loop = structured.tile_using_forall %op tile_sizes [4, 8] -> 2"
DEPTH = "%inner, %k = structured.tile_using_for %tile tile_sizes [0, 0, 2] -> 2"
MASKED = "structured.vectorize %inner vector_sizes [4, 8, 2] : !h"
PAD = """%padded, %pads, %copy = structured.pad %inner {padding_dimensions = [0, 1, 2],
  padding_values = [0.0 : f32, 0.0 : f32, 0.0 : f32]} -> 3"""
CHILDREN = "%g = structured.vectorize_children_and_apply_patterns %f {vectorize_padding} -> 1"
TWO_MASKED = [FORALL, "structured.vectorize %tile vector_sizes [4, 8] : !h"]

ANY_SIZES = {
    "nested": (
        *PRODUCT,
        [FORALL, "%a, %b = structured.tile_using_forall %tile num_threads [3, 5] -> 2"],
    ),
    "masked": (*PRODUCT, [FORALL, DEPTH, MASKED]),
    "masked contract": (
        *PRODUCT,
        [FORALL, DEPTH, MASKED.replace(":", "{create_named_contraction} :")],
    ),
    "large vectors": (*PRODUCT, ["structured.vectorize %op vector_sizes [64, 64, 64] : !h"]),
    "padded": (*PRODUCT, [FORALL, DEPTH, PAD]),
    "padded vectors": (*PRODUCT, [FORALL, DEPTH, PAD, CHILDREN]),
    "packed": (
        *PRODUCT,
        [
            "%p = structured.pack %op packed_sizes = [4, 4, 2] -> 1",
            "%a, %b = structured.tile_using_forall %p tile_sizes [1, 1] -> 2",
        ],
    ),
    "peeled": (
        *PRODUCT,
        [
            "%a, %b = structured.tile_using_for %op tile_sizes [4]"
            ' : (!h) -> (!h, !transform.op<"scf.for">)',
            '%main, %rest = loop.peel %b : (!transform.op<"scf.for">) -> (!h, !h)',
            "loop.unroll %main {factor = 2} : !h",
        ],
    ),
    "bufferized": (
        *PRODUCT,
        [
            FORALL,
            "%m = get_parent_op %f -> 1",
            "%b = bufferization.one_shot_bufferize layout{IdentityLayoutMap} %m"
            " {bufferize_function_boundaries = true} -> 1",
        ],
    ),
    "fused": (
        *FUSED,
        [
            '%m = structured.match ops{["linalg.matmul"]} in %f -> 1',
            FORALL,
            "%a, %b = structured.fuse_into_containing_op %m into %loop : (!h, !h) -> (!h, !h)",
        ],
    ),
    "a split reduction": (
        *ROW_SUMS,
        ["%a:4 = structured.tile_reduction_using_forall %op by num_threads = [0, 5] -> 4"],
    ),
    "a convolution": (
        named("conv_2d_nhwc_hwcf"),
        [(1, 9, 9, 3), (3, 3, 3, 4), (1, 7, 7, 4)],
        ["%a, %b = structured.tile_using_forall %op tile_sizes [0, 2, 3] -> 2"],
    ),
    "math": (
        generic(["j, i", "i, j"], "parallel", "%v = math.exp %a : f32"),
        [(21, 9), (9, 21)],
        TWO_MASKED,
    ),
    "floordiv": (
        generic(["8 - i, j floordiv 3", "i, j"], "parallel", ADD),
        [(9, 7), (9, 21)],
        [FORALL],
    ),
}
STATIC_SIZES = {
    "an uneven sum as an index": (
        generic(["i, j + j floordiv 3", "i, j"], "parallel", ADD),
        [(3, 21), (3, 16)],
        [FORALL.replace("4", "1"), "structured.vectorize %tile {vectorize_nd_extract} : !h"],
    ),
    "hoisted": (
        *EVEN_PRODUCT,
        [
            FORALL,
            DEPTH,
            CHILDREN,
            '%l = structured.match ops{["scf.for"]} in %g -> 1',
            "apply_licm to %l : !h",
            "loop.hoist_loop_invariant_subsets %l : !h",
        ],
    ),
    "outer products": (
        *EVEN_PRODUCT,
        [
            FORALL,
            CHILDREN,
            "apply_patterns to %g { transform.apply_patterns.vector.lower_contraction } : !h",
        ],
    ),
    "a convolution in vectors": (
        named("conv_1d_nwc_wcf"),
        [(2, 10, 3), (3, 3, 4), (2, 8, 4)],
        ["structured.vectorize %op : !h"],
    ),
}
CASES = [(name, False) for name in ANY_SIZES | STATIC_SIZES] + [(name, True) for name in ANY_SIZES]


@pytest.mark.parametrize(("name", "is_dynamic"), CASES)
@pytest.mark.sampled(one_in=11)
def test_the_result_is_that_without_a_schedule(name, is_dynamic, rng):
    body, shapes, steps = (ANY_SIZES | STATIC_SIZES)[name]
    text = function(body, shapes, is_dynamic)
    arrays = [rng.integers(-4, 5, shape).astype("float32") for shape in shapes]
    given = [array.copy() for array in arrays]
    result = lf.compile(text + schedule(*steps))(*given)
    np.testing.assert_array_equal(result, lf.compile(text)(*arrays))
    np.testing.assert_array_equal(given[-1], arrays[-1])


@pytest.mark.costly
def test_lanes_that_are_masked_off_do_not_divide_by_zero():
    body = generic(["i, j", "i, j"], "parallel", "%v = arith.divsi %b, %a : i32", "i32")
    divide = lf.compile(function(body, [(1, 1)] * 2, True, "i32") + schedule(*TWO_MASKED))
    x = np.arange(1, 16, dtype="int32").reshape(5, 3)
    np.testing.assert_array_equal(divide(x, x * 3), np.full((5, 3), 3))
    with pytest.raises(ValueError, match="cannot divide 1 by 0"):
        divide(x - 1, x)


MISTAKES = {
    "sizes that disagree": ([FORALL, DEPTH, MASKED], 9, "along loop 2 must be equal, got 7 and 9"),
    "short vectors": (
        ["structured.vectorize %op vector_sizes [16, 16, 4] : !h"],
        7,
        "vector_sizes cover 4 steps of a loop that has 7",
    ),
    "short vectors whose masks are lowered": (
        [
            "structured.vectorize %op vector_sizes [16, 16, 4] : !h",
            "apply_patterns to %f { transform.apply_patterns.vector.lower_masks } : !h",
        ],
        7,
        "vector_sizes cover 4 steps of a loop that has 7",
    ),
    "a race": ([FORALL.replace("8]", "8, 2]")], 7, "4 steps of loop 2 would write the same slice"),
}


@pytest.mark.parametrize("name", MISTAKES)
@pytest.mark.costly
def test_mistakes_that_show_in_a_call(name):
    steps, depth, message = MISTAKES[name]
    product = lf.compile(function(*PRODUCT, True) + schedule(*steps))
    with pytest.raises(ValueError, match=message):
        product(*(np.ones(shape, "float32") for shape in [(13, 7), (depth, 10), (13, 10)]))


@pytest.mark.cpu_only
@pytest.mark.costly
def test_tiles_do_not_hide_that_a_packed_tensor_is_too_small():
    pack = lf.compile(
        """func.func @main(%x: tensor<?xf32>, %to: tensor<?x4xf32>) -> tensor<?x4xf32> {
        %y = linalg.pack %x inner_dims_pos = [0] inner_tiles = [4] into %to {last}
          : tensor<?xf32> -> tensor<?x4xf32>
        return %y : tensor<?x4xf32> }"""
        + schedule(FORALL.replace("4, 8", "1"))
    )
    x = np.arange(12, dtype="float32")
    np.testing.assert_array_equal(pack(x, np.zeros((3, 4), "float32")), x.reshape(3, 4))
    with pytest.raises(ValueError, match="tiles of axis 0 must be equal, got 3 and 2"):
        pack(x, np.zeros((2, 4), "float32"))


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("structured.vectorize %op : !h", "vectorize failed: Attempted to vectorize"),
        (FORALL.replace("4", "-4"), "sizes must not be negative"),
        (
            FORALL.replace("4, 8", "0, 0"),
            "MLIR cannot apply transform.structured.tile_using_forall",
        ),
    ],
)
@pytest.mark.costly
def test_a_failure_names_the_transform_and_its_line(step, message):
    with pytest.raises(ValueError, match=f"line 8: .*{message}"):
        lf.compile(function(*PRODUCT, "vectorize" in step) + schedule(step))


@pytest.mark.cpu_only
@pytest.mark.costly
def test_the_steps_of_a_forall_are_tasks_with_vectors():
    text = function(*EVEN_PRODUCT, False) + schedule(FORALL)
    tasks = lf.compile(text).ir("vector").partition("scf.parallel")[2]
    assert "vector.store" in tasks


@pytest.mark.parametrize("place", ["check-input", "fuse", "fold-starts", "bufferize"])
@pytest.mark.costly
def test_a_schedule_within_a_pipeline(place, target, rng):
    loops = "#linalg.iterator_type<parallel>, #linalg.iterator_type<reduction>"
    steps = [
        f"%sum = structured.match attributes {{iterator_types = [{loops}]}} in %root -> 1",
        "%tile, %loop = structured.tile_using_forall %sum tile_sizes [4] -> 2",
        "%inner, %k = structured.tile_using_for %tile tile_sizes [0, 8] -> 2",
        "structured.vectorize %inner vector_sizes [4, 8] : !h",
    ]
    pipeline = lf.passes.pipeline(target).insert_after(place, schedule(*steps))
    function = lf.jit(lambda x: (x * 2).max(axis=1), pipeline=pipeline)
    x = rng.integers(-99, 0, (13, 21))
    np.testing.assert_array_equal(function(x), (x * 2).max(axis=1))
    if target == "cpu":
        assert "scf.forall" in function.lower(x).ir("scheduled")


@pytest.mark.cpu_only
@pytest.mark.costly
def test_a_mask_of_the_programs_own_hides_no_short_vectors():
    own = """%c0 = arith.constant 0 : index  %n = tensor.dim %x0, %c0 : !0
    %mask = vector.create_mask %n : vector<2xi1>  %ones = arith.constant dense<1.0> : vector<2xf32>
    %start = vector.transfer_write %ones, %x1[%c0], %mask : vector<2xf32>, !1
    %y = """
    body = ROW_SUMS[0].replace("%y = ", own).replace("outs(%x1", "outs(%start")
    step = "structured.vectorize %op vector_sizes [4, 8] : !h"
    sums = lf.compile(function(body, ROW_SUMS[1], True) + schedule(step))
    assert sums(np.ones((3, 8), "float32"), np.zeros(3, "float32")).tolist() == [9, 9, 8]
    with pytest.raises(ValueError, match="cover 8 steps of a loop that has 9"):
        sums(np.ones((3, 9), "float32"), np.zeros(3, "float32"))


INSERT = program("%y = tensor.insert_slice %x0 into %x1[1, 2][3, 4][1, 1] {last} : !0 into !1")
LOW_PAD = program("""%zero = arith.constant 0.0 : f32
    %y = tensor.pad %x0 low[1, 0] high[0, 0] {
    ^body(%i: index, %j: index): tensor.yield %zero : f32 } {last} : !0 to !1""")
FOUR_BY_FOUR = "structured.vectorize %op vector_sizes [4, 4] : !h"
FOLD = "apply_patterns to %f { transform.apply_patterns.canonicalization } : !h"
SOFTMAX = program("%y = linalg.softmax {last} dimension(1) ins(%x0 : !0) outs(%x1 : !1) -> !1")
MISCOMPILED = {
    "the strides": (INSERT.replace("[1, 1]", "[2, 1]"), [(3, 4), (9, 9)], [CHILDREN]),
    "the sizes": (INSERT, [(3, 4), (9, 9)], [FOUR_BY_FOUR]),
    "the low padding": (LOW_PAD, [(3, 4), (4, 4)], [FOUR_BY_FOUR]),
    "cover 6 steps of a loop that has 8": (
        *ROW_SUMS,
        [
            "%a, %b = structured.tile_using_for %op tile_sizes [0, 8]"
            ' : (!h) -> (!h, !transform.op<"scf.for">)',
            '%main, %rest = loop.peel %b : (!transform.op<"scf.for">) -> (!h, !h)',
            '%both = structured.match ops{["linalg.generic"]} in %f -> 1',
            "structured.vectorize %both vector_sizes [5, 6] : !h",
            FOLD,
        ],
    ),
    "cover 4 steps of a loop that has 9": (
        ROW_SUMS[0]
        .replace("%y = ", "%any = tensor.cast %x0 : !0 to tensor<4x?xf32>  %y = ")
        .replace("ins(%x0 : !0)", "ins(%any : tensor<4x?xf32>)"),
        [(4, 9), (4,)],
        [FOUR_BY_FOUR, FOLD],
    ),
    "whose tile size must be 0": (
        SOFTMAX,
        [(4, 16), (4, 16)],
        [
            "%n = param.constant 2 : i64 -> !transform.param<i64>",
            "%sizes = merge_handles %n, %n : !transform.param<i64>",
            "%a:2 = structured.tile_using_forall %op tile_sizes *(%sizes)"
            " : (!h, !transform.param<i64>) -> (!h, !h)",
        ],
    ),
    "the counters of its loops": (
        generic(["i, j floordiv 2", "i"], "reduction", ADD)
        .replace("(i, j) -> (i)>", "(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>")
        .replace("ins(%x0 : !0)", "ins(%x0, %x0 : !0, !0)")
        .replace("%b: f32", "%unused: f32, %b: f32"),
        [(5, 8), (5,)],
        ["%a:4 = structured.tile_reduction_using_for %op by tile_sizes = [0, 4] -> 4"],
    ),
    "padding with zeros": (
        generic(["i, j", "i"], "reduction", ADD.replace("addf", "maximumf")),
        ROW_SUMS[1],
        ["%p = structured.pack %op packed_sizes = [2, 4] -> 1"],
    ),
    "is no sum of products": (
        generic(["i, j", "i"], "reduction", ADD.replace("addf", "maximumf")),
        ROW_SUMS[1],
        [
            "%p = structured.pack_greedily %op matmul_packed_sizes = [2, 2, 4] "
            "matmul_inner_dims_order = [0, 1, 2] -> 1"
        ],
    ),
    "sums over axis 1": (
        SOFTMAX,
        [(4, 16), (4, 16)],
        ["foreach %op : !h { ^each(%one: !h):", FORALL.replace("%op", "%one"), "yield }"],
    ),
    "could overlap": (generic(["i, j", "i + j"], "reduction", ADD), [(8, 9), (16,)], [FORALL]),
}


@pytest.mark.cpu_only
@pytest.mark.parametrize("message", MISCOMPILED)
@pytest.mark.costly
def test_what_upstream_would_miscompile_is_refused(message):
    body, shapes, steps = MISCOMPILED[message]
    with pytest.raises(ValueError, match=message):
        lf.compile(function(body, shapes, False) + schedule(*steps))


@pytest.mark.cpu_only
@pytest.mark.costly
def test_inlining_hides_no_short_vectors():
    text = """func.func private @ones(%n: index) -> tensor<?xf32> {
      %empty = tensor.empty(%n) : tensor<?xf32>  %one = arith.constant 1.0 : f32
      %y = linalg.fill {last} ins(%one : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
      return %y : tensor<?xf32> }
    func.func @main() -> tensor<?xf32> {
      %n = arith.constant 8 : index  %y = call @ones(%n) : (index) -> tensor<?xf32>
      return %y : tensor<?xf32> }
    """ + schedule(
        "structured.vectorize %op vector_sizes [4] : !h",
        '%inlined = apply_registered_pass "inline" to %root -> 1',
    ).replace("readonly", "consumed")
    with pytest.raises(ValueError, match="cover 4 steps of a loop that has 8"):
        lf.compile(text)
    assert lf.compile(text.replace("[4]", "[8]"))().tolist() == [1] * 8


HARMLESS_THEN_LOW = program("""%zero = arith.constant 0.0 : f32
    %first = tensor.pad %x0 low[0, 0] high[1, 0] {
    ^body(%i: index, %j: index): tensor.yield %zero : f32 } {first} : !0 to !1
    %second = tensor.pad %x0 low[1, 0] high[0, 0] {
    ^body(%i: index, %j: index): tensor.yield %zero : f32 } {last} : !0 to !1
    %y = arith.addf %first, %second : !1""")
BOTH = "%first = structured.match attributes {first} in %root -> 1"
SEQUENCE = f"""transform.named_sequence @each(%op: !h {{transform.consumed}}) {{
    transform.{FOUR_BY_FOUR}
    transform.yield }}
    transform.named_sequence @__transform_main""".replace("!h", "!transform.any_op")
REPEATED = {
    "included": schedule(
        BOTH, *(f"include @each failures(propagate) (%{op}) : (!h) -> ()" for op in ("first", "op"))
    ).replace("transform.named_sequence @__transform_main", SEQUENCE),
    "loop": schedule(
        BOTH,
        "%both = merge_handles %first, %op : !h",
        "foreach %both : !h { ^each(%one: !h):",
        '%pad = structured.match ops{["tensor.pad"]} in %one -> 1',
        FOUR_BY_FOUR.replace("%op", "%pad"),
        "yield }",
    ),
}
REPEATED["unnamed"] = re.sub(
    r"named_sequence @__transform_main.*",
    "sequence failures(propagate) { ^start(%root: !transform.any_op):",
    REPEATED["loop"],
)


@pytest.mark.cpu_only
@pytest.mark.parametrize("how", REPEATED)
@pytest.mark.costly
def test_a_step_is_checked_each_time_that_it_runs(how):
    text = function(HARMLESS_THEN_LOW, [(3, 4), (4, 4)], False) + REPEATED[how]
    with pytest.raises(ValueError, match="the low padding"):
        lf.compile(text)
    x = np.arange(12, dtype="float32").reshape(3, 4)
    harmless = lf.compile(text.replace("low[1, 0] high[0, 0]", "low[0, 0] high[1, 0]"))
    np.testing.assert_array_equal(
        harmless(x, np.zeros((4, 4), "float32")), 2 * np.pad(x, [(0, 1), (0, 0)])
    )


@pytest.mark.cpu_only
@pytest.mark.costly
def test_a_step_whose_target_is_hidden_is_refused():
    steps = [
        "alternatives %f : !h { ^only(%copy: !h):",
        '%pad = structured.match ops{["tensor.pad"]} in %copy -> 1',
        FOUR_BY_FOUR.replace("%op", "%pad"),
        "yield }",
    ]
    with pytest.raises(ValueError, match="cannot be checked inside a transform"):
        lf.compile(function(LOW_PAD, [(3, 4), (4, 4)], False) + schedule(*steps))


HARMLESS = {
    "a pass that loads a dialect": [
        *(FORALL, DEPTH, MASKED),
        "%m = get_parent_op %f -> 1",
        '%n = apply_registered_pass "convert-scf-to-openmp" to %m -> 1',
    ],
    "alternatives": [
        "alternatives %f : !h { ^only(%copy: !h):",
        "%own = structured.match attributes {last} in %copy -> 1",
        *(FORALL.replace("%op", "%own"), DEPTH, MASKED),
        "yield }",
    ],
    "a failure that is suppressed": [
        *(FORALL, DEPTH, MASKED),
        "sequence %f : !h failures(suppress) { ^only(%same: !h):",
        "%p = structured.pack %same packed_sizes = [2, 4] -> 1",
        "yield }",
    ],
}


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", HARMLESS)
@pytest.mark.costly
def test_the_checks_let_a_harmless_schedule_through(name):
    with ir.Context(load_on_create_dialects=[]):
        module = ir.Module.parse(function(*PRODUCT, True) + schedule(*HARMLESS[name]))
        lf.passes.run(module, "apply-schedule")
        assert "vector<4x8x2xf32>" in str(module)


@pytest.mark.cpu_only
@pytest.mark.costly
def test_a_remark_is_printed_once(capfd):
    text = """transform.with_pdl_patterns { ^outer(%root: !transform.any_op):
    transform.sequence %root : !transform.any_op failures(propagate) { ^in(%m: !transform.any_op):
    %pad = transform.structured.match ops{["tensor.pad"]} in %m
      : (!transform.any_op) -> !transform.any_op
    transform.debug.emit_remark_at %pad, "here" : !transform.any_op
    transform.structured.vectorize %pad vector_sizes [4, 4] : !transform.any_op } }"""
    pad = LOW_PAD.replace("low[1, 0] high[0, 0]", "low[0, 0] high[1, 0]")
    with ir.Context():
        module = ir.Module.parse(function(pad, [(3, 4), (4, 4)], False) + text)
        lf.passes.run(module, "apply-schedule")
    assert capfd.readouterr().err == "line 3: remark: here\n"


@pytest.mark.cpu_only
@pytest.mark.costly
def test_a_schedule_finds_no_function_of_linfuses_and_keeps_its_checks():
    steps = schedule("%only = split_handle %f -> 1", CHILDREN)
    pipeline = lf.passes.pipeline("cpu").insert_after("insert-checks", steps)
    product = lf.compile(function(*PRODUCT, True), pipeline=pipeline)
    with pytest.raises(ValueError, match="must be equal, got 7 and 9"):
        product(*(np.ones(shape, "float32") for shape in [(13, 7), (9, 10), (13, 10)]))


@pytest.mark.cpu_only
@pytest.mark.costly
def test_a_race_on_buffers_is_found_within_an_inner_loop():
    loops = "#linalg.iterator_type<parallel>, #linalg.iterator_type<reduction>"
    steps = [
        f"%sum = structured.match attributes {{iterator_types = [{loops}]}} in %root -> 1",
        FORALL.replace("%op", "%sum"),
        "%inner, %k = structured.tile_using_for %tile tile_sizes [0, 2] -> 2",
    ]
    pipeline = lf.passes.pipeline("cpu").insert_after("bufferize", schedule(*steps))
    sums = lf.compile(function(*ROW_SUMS, True), pipeline=pipeline)
    with pytest.raises(ValueError, match="steps of loop 1 would write the same slice"):
        sums(np.ones((5, 37), "float32"), np.ones(5, "float32"))
