"""Hand-written IR through `compile`, `passes.run` and `Executable`, and operators on IR values."""

import functools
import pickle
import re
import shlex

import ml_dtypes
import numpy as np
import pytest
from linalg_text import PRELUDE, built, generic, main, parsed, whole
from mlir import ir
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import linfuse as lf
from linfuse import dialect, passes, runtime
from linfuse.passes import pipelines

pytestmark = pytest.mark.usefixtures("target")

COPY = "^bb0(%a: f32, %o: f32): linalg.yield %a : f32"
ADD = "^bb0(%a: f32, %o: f32): %z = arith.addf %a, %o : f32\nlinalg.yield %z : f32"
SIZES = (0, 1, 37, 300_001)  # Empty, less than a vector, a tail, and several tasks.
SHAPES = ((0, 3), (3, 0), (5, 7), (700, 513))


def check(text, reference, *calls):
    f = lf.compile(text)
    for call in calls:
        arguments = call if isinstance(call, tuple) else (call,)
        before = [np.copy(argument) for argument in arguments]
        got, expected = f(*arguments), reference(*map(np.copy, before))
        pairs = zip(got, expected, strict=True) if isinstance(got, tuple) else [(got, expected)]
        for result, wanted in pairs:
            assert result.shape == np.shape(wanted)
            assert_array_equal(result, wanted)
            assert not any(np.may_share_memory(result, argument) for argument in arguments)
        for argument, original in zip(arguments, before, strict=True):
            assert_array_equal(argument, original)


VECTORS = [whole(size) for size in SIZES]
MATRICES = [whole(*shape) for shape in SHAPES]
NEGATE = main("%x: !v", "!v", "%r = arith.negf %x : !v")


class TestNamedOperations:
    def test_matmul_adds_to_its_output(self):
        body = "%r = linalg.matmul ins(%x, %w : !m, !m) outs(%y : !m) -> !m"
        sizes = [(70, 33, 67), (2, 0, 3), (1, 5, 1)]
        calls = [(whole(n, k), whole(k, m), whole(n, m)) for n, k, m in sizes]
        check(main("%x: !m, %w: !m, %y: !m", "!m", body), lambda x, w, y: x @ w + y, *calls)

    def test_matmul_of_one_tensor_in_three_roles(self):
        body = """
          %y = arith.negf %x : !m
          %r = linalg.matmul ins(%y, %y : !m, !m) outs(%y : !m) -> !m"""
        check(main("%x: !m", "!m", body), lambda x: x @ x - x, whole(70, 70))

    def test_fill_transpose_reduce_and_broadcast(self):
        body = """
          %n = tensor.dim %x, %c0 : !m
          %m = tensor.dim %x, %c1 : !m
          %e = tensor.empty(%m, %n) : !m
          %t = linalg.transpose ins(%x : !m) outs(%e : !m) permutation = [1, 0]
          %blank = tensor.empty(%n) : !v
          %zeros = linalg.fill ins(%f0 : f32) outs(%blank : !v) -> !v
          %sums = linalg.reduce {arith.addf} ins(%t : !m) outs(%zeros : !v) dimensions = [0]
          %wide = linalg.broadcast ins(%sums : !v) outs(%e : !m) dimensions = [0]
          %r = linalg.sub ins(%t, %wide : !m, !m) outs(%e : !m) -> !m"""
        check(main("%x: !m", "!m", body), lambda x: x.T - x.sum(1), *MATRICES)

    def test_convolution(self):
        body = "%r = linalg.conv_2d ins(%x, %k : !m, !m) outs(%y : !m) -> !m"
        check(
            main("%x: !m, %k: !m, %y: !m", "!m", body),
            lambda x, k, y: np.einsum("ijkl,kl->ij", sliding_window_view(x, k.shape), k) + y,
            (whole(300, 400), whole(3, 5), whole(298, 396)),
        )

    def test_pooling(self):
        t = "tensor<?x?x?x?xf32>"
        body = f"""%r = linalg.pooling_nhwc_max {{strides = dense<2> : tensor<2xi64>}}
                   ins(%x, %k : {t}, !m) outs(%y : {t}) -> {t}"""
        check(
            main(f"%x: {t}, %k: !m, %y: {t}", t, body),
            lambda x, k, y: np.maximum(y, x.reshape(2, 4, 2, 5, 2, 19).max((2, 4))),
            (whole(2, 8, 10, 19), whole(2, 2), whole(2, 4, 5, 19)),
        )


class TestMaps:
    @pytest.mark.parametrize(
        ("position", "reference"),
        [
            ("i floordiv 3", lambda i: i // 3),
            ("i ceildiv 2", lambda i: -(-i // 2)),
            ("(i - 3) mod 4", lambda i: (i - 3) % 4),
            ("(i - 3) floordiv 2 + 2", lambda i: (i - 3) // 2 + 2),
            ("2 * i + 1", lambda i: 2 * i + 1),
        ],
    )
    def test_a_computed_read(self, position, reference):
        body = generic("p", [position, "i"], "%x : !v", "%y : !v", COPY)
        check(
            main("%x: !v, %y: !v", "!v", body),
            lambda x, y: x[reference(np.arange(y.size))],
            *[(whole(2 * y.size), y) for y in VECTORS],
        )

    def test_writes_that_collide(self):
        body = generic("r", ["i", "i mod 5"], "%x : !v", "%y : !v", ADD)
        check(
            main("%x: !v, %y: !v", "!v", body),
            lambda x, y: y + np.bincount(np.arange(x.size) % 5, x, 5),
            *[(x, whole(5)) for x in VECTORS],
        )

    def test_a_write_to_the_diagonal_keeps_the_rest(self):
        body = generic("p", ["i", "i, i"], "%x : !v", "%y : !m", COPY)
        check(
            main("%x: !v, %y: !m", "!m", body),
            lambda x, y: np.where(np.eye(37, dtype=bool), x, y),
            (whole(37), whole(37, 37)),
        )

    def test_an_output_that_is_also_read_transposed(self):
        body = generic("pp", ["j, i", "i, j"], "%x : !m", "%x : !m", ADD)
        check(main("%x: !m", "!m", body), lambda x: x.T + x, whole(37, 37), whole(600, 600))


class TestReductions:
    def test_argmax_gives_the_first_of_equals(self):
        body = """
          ^bb0(%a: f32, %best: f32, %where: i32):
            %j = linalg.index 1 : index
            %here = arith.index_cast %j : index to i32
            %better = arith.cmpf ogt, %a, %best : f32
            %value = arith.select %better, %a, %best : f32
            %position = arith.select %better, %here, %where : i32
            linalg.yield %value, %position : f32, i32"""
        body = generic("pr", ["i, j", "i", "i"], "%x : !m", "%y, %k : !v, !ints", body)
        check(
            main("%x: !m, %y: !v, %k: !ints", "!v, !ints", body),
            lambda x, y, k: (x.max(1), x.argmax(1)),
            *[(x, np.full(len(x), -99, "f4"), np.zeros(len(x), "i4")) for x in MATRICES[2:]],
        )

    @pytest.mark.parametrize(
        ("step", "reference"),
        [
            ("%z = arith.subf %a, %o : f32", lambda o, a: a - o),
            ("%z = arith.negf %a : f32", lambda o, a: -a),
            ("%q = math.absf %o : f32\n%z = arith.addf %q, %a : f32", lambda o, a: abs(o) + a),
        ],
        ids=["alternating", "last", "absolute"],
    )
    def test_one_that_cannot_be_reordered_runs_in_order(self, step, reference):
        body = f"^bb0(%a: f32, %o: f32): {step}\nlinalg.yield %z : f32"
        check(
            main("%x: !m, %y: !v", "!v", generic("pr", ["i, j", "i"], "%x : !m", "%y : !v", body)),
            lambda x, y: functools.reduce(reference, x.T, y),
            *[(x, whole(len(x))) for x in MATRICES],
        )

    def test_a_running_sum_beside_its_total(self):
        body = """
          ^bb0(%a: f32, %unused: f32, %o: f32):
            %z = arith.addf %a, %o : f32
            linalg.yield %z, %z : f32, f32"""
        body = generic("pr", ["i, j", "i, j", "i"], "%x : !m", "%x, %y : !m, !v", body)
        check(
            main("%x: !m, %y: !v", "!m, !v", body),
            lambda x, y: (x.cumsum(1) + y[:, None], x.sum(1) + y),
            *[(x, whole(len(x))) for x in MATRICES],
        )


class TestControlFlow:
    def test_a_loop_over_tensors(self):
        body = """
          %r, %s = scf.for %i = %c0 to %k step %c1 iter_args(%a = %x, %b = %x) -> (!v, !v) {
            %sum = arith.addf %a, %b : !v
            scf.yield %b, %sum : !v, !v
          }"""
        fibonacci = [1, 1, 2, 3, 5, 8, 13]
        check(
            main("%x: !v, %k: index", "!v, !v", body),
            lambda x, k: (fibonacci[k] * x, fibonacci[k + 1] * x),
            *[(x, k) for x in VECTORS for k in (0, 5)],
        )

    def test_a_tensor_that_grows_in_a_while_loop(self):
        body = """
          %r = scf.while (%a = %x) : (!v) -> !v {
            %n = tensor.dim %a, %c0 : !v
            %short = arith.cmpi slt, %n, %k : index
            scf.condition(%short) %a : !v
          } do {
          ^bb0(%a: !v):
            %longer = tensor.concat dim(0) %a, %x : (!v, !v) -> !v
            scf.yield %longer : !v
          }"""
        text = main("%x: !v, %k: index", "!v", body)
        check(text, lambda x, k: np.tile(x, k // 5), (whole(5), 5), (whole(5), 40))

    def test_branches_of_different_sizes(self):
        body = """
          %r = scf.if %c -> (!v) {
            %negated = arith.negf %x : !v
            scf.yield %negated : !v
          } else {
            scf.yield %y : !v
          }"""
        check(
            main("%x: !v, %y: !v, %c: i1", "!v", body),
            lambda x, y, c: -x if c else y,
            *[(whole(37), whole(4), c) for c in (True, False)],
        )

    @pytest.mark.parametrize(
        ("body", "reference"),
        [
            pytest.param(
                """%safe = arith.cmpi ne, %b, %i0 : i32
                %z = scf.if %safe -> (i32) {
                  %q = arith.divsi %a, %b : i32
                  scf.yield %q : i32
                } else {
                  scf.yield %a : i32
                }""",
                lambda a, b: a // np.maximum(b, 1),
                id="guarded division",
            ),
            pytest.param(
                """%z, %rest = scf.while (%u = %a, %v = %b) : (i32, i32) -> (i32, i32) {
                  %more = arith.cmpi ne, %v, %i0 : i32
                  scf.condition(%more) %u, %v : i32, i32
                } do {
                ^bb0(%u: i32, %v: i32):
                  %w = arith.remsi %u, %v : i32
                  scf.yield %v, %w : i32, i32
                }""",
                np.gcd,
                id="gcd",
            ),
            pytest.param(
                """%one = arith.constant 1 : i32
                %z = scf.for %i = %i0 to %b step %one iter_args(%u = %a) -> (i32) : i32 {
                  %w = arith.addi %u, %i : i32
                  scf.yield %w : i32
                }""",
                lambda a, b: a + b * (b - 1) // 2,
                id="uneven trips",
            ),
        ],
    )
    def test_inside_a_body(self, body, reference):
        body = f"^bb0(%a: i32, %b: i32): {body}\nlinalg.yield %z : i32"
        body = generic("p", ["i", "i"], "%x : !ints", "%y : !ints", body)
        calls = [(abs(x).astype("i4"), abs(x[::-1]).astype("i4")) for x in VECTORS]
        check(main("%x: !ints, %y: !ints", "!ints", body), reference, *calls)

    def test_private_functions_are_inlined(self):
        text = f"""{PRELUDE}
          func.func private @twice(%x: !v) -> !v {{
            %y = arith.addf %x, %x : !v
            return %y : !v
          }}
          func.func @only_public(%x: !v) -> !v {{
            %y = call @twice(%x) : (!v) -> !v
            %z = call @twice(%y) : (!v) -> !v
            return %z : !v
          }}"""
        check(text, lambda x: 4 * x, whole(37))

    def test_main_is_the_entry_among_public_functions(self):
        check(NEGATE + "\nfunc.func @other() { return }", np.negative, whole(3))


SLICE = main(
    "%x: !v, %start: index, %n: index, %step: index",
    "!v",
    "%r = tensor.extract_slice %x[%start] [%n] [%step] : !v to !v",
)
PAD = main(
    "%x: !m, %k: index",
    "!m",
    """%r = tensor.pad %x low[1, %k] high[%k, 2] {
       ^bb0(%i: index, %j: index): tensor.yield %f0 : f32
       } : !m to !m""",
)
EXPAND = main(
    "%x: !v, %n: index, %m: index",
    "!m",
    """%y = tensor.expand_shape %x [[0, 1]] output_shape [%n, %m] : !v into !m
       %r = arith.negf %y : !m""",
)
CONCAT = main("%x: !m, %y: !m", "!m", "%r = tensor.concat dim(1) %x, %y : (!m, !m) -> !m")


class TestShapes:
    def test_slices(self):
        check(
            SLICE,
            lambda x, start, n, step: x[start + step * np.arange(n)],
            *[(whole(50), *rest) for rest in [(1, 5, 2), (49, 50, -1), (50, 0, 1)]],
        )

    def test_a_reversal_with_constants(self):
        body = """
          %back = arith.constant -1 : index
          %r = tensor.extract_slice %x[%c2] [%c2] [%back] : tensor<9xf32> to !v"""
        check(main("%x: tensor<9xf32>", "!v", body), lambda x: x[2:0:-1], whole(9))

    def test_a_slice_that_is_written_over_itself(self):
        body = """
          %y = arith.negf %x : !v
          %n = tensor.dim %y, %c0 : !v
          %k = arith.subi %n, %c1 : index
          %head = tensor.extract_slice %y[0] [%k] [1] : !v to !v
          %r = tensor.insert_slice %head into %y[1] [%k] [1] : !v into !v"""
        check(main("%x: !v", "!v", body), lambda x: -np.r_[x[0], x[:-1]], *VECTORS[1:])

    def test_pad(self):
        check(PAD, lambda x, k: np.pad(x, [(1, k), (k, 2)]), *[(x, 3) for x in MATRICES])

    def test_concat(self):
        check(CONCAT, lambda x, y: np.hstack([x, y]), *[(x, whole(len(x), 2)) for x in MATRICES])

    def test_expand_into_two_unknown_sizes(self):
        check(EXPAND, lambda x, n, m: -x.reshape(n, m), (whole(6), 2, 3), (whole(0), 0, 5))


class TestTypes:
    def test_scalars(self):
        body = "%r = tensor.insert %a into %x[%k] : !v\n%s = tensor.extract %x[%k] : !v"
        check(
            main("%x: !v, %a: f32, %k: index", "!v, f32", body),
            lambda x, a, k: (np.where(np.arange(5) == k, a, x), x[k]),
            (whole(5), 0.5, 3),
        )

    @pytest.mark.parametrize(("mark", "dtype"), [("", "int8"), ("{linfuse.unsigned}", "uint8")])
    def test_integers_are_signed_unless_marked(self, mark, dtype):
        f = lf.compile(f"""
          func.func @main(%x: tensor<?xi8> {mark}) -> (tensor<?xi8> {mark}) {{
            %y = arith.addi %x, %x : tensor<?xi8>
            return %y : tensor<?xi8>
          }}""")
        x = np.array([3, 100], dtype)
        assert_array_equal(f(x), x + x, strict=True)
        with pytest.raises(TypeError, match=f"must be {dtype}"):
            f(x.view("int8") if mark else x.astype("uint16"))

    @pytest.mark.parametrize(("name", "dtype"), [("f16", "f2"), ("bf16", ml_dtypes.bfloat16)])
    def test_half_floats_round_after_each_operation(self, name, dtype):
        t = f"tensor<?x{name}>"
        body = f"""
          %square = arith.mulf %x, %x : {t}
          %r = arith.subf %square, %x : {t}
          %s = arith.cmpf olt, %r, %x : {t}"""
        x = np.linspace(-3, 3, 1001).astype(dtype)
        values, below = lf.compile(main(f"%x: {t}", f"{t}, tensor<?xi1>", body))(x)
        assert (values.dtype, values.tobytes()) == (x.dtype, (x * x - x).tobytes())
        assert_array_equal(below, x * x - x < x, strict=True)

    def test_bools(self):
        body = """
          %mask = arith.constant dense<[true, false, true]> : tensor<3xi1>
          %r = arith.xori %x, %mask : tensor<3xi1>"""
        f = lf.compile(main("%x: tensor<3xi1>", "tensor<3xi1>", body))
        assert f(np.array([True, True, False])).tobytes() == b"\0\1\1"

    def test_math(self):
        body = """
          %a = math.tanh %x : !v
          %b = math.atan2 %a, %x : !v
          %r = math.sin %b : !v
          %s = math.cos %b : !v"""
        x = np.linspace(-3, 3, 36, dtype="f4")
        angle = np.arctan2(np.tanh(x), x)
        got = lf.compile(main("%x: !v", "!v, !v", body))(x)
        assert_allclose(got, [np.sin(angle), np.cos(angle)], rtol=1e-5)

    def test_arguments_are_checked_and_lists_converted(self):
        f = lf.compile(main("%x: tensor<2xi8>", "i8", "%r = tensor.extract %x[%c1] : tensor<2xi8>"))
        assert f([1, 2]) == 2
        assert f(np.int8([1, 2, 3])[::-2]) == 1
        with pytest.raises(ValueError, match="cannot hold"):
            f([1, 300])
        with pytest.raises(ValueError, match=r"int8\[2\], got shape \(3,\)"):
            f(np.int8([1, 2, 3]))
        with pytest.raises(TypeError, match="takes 1 argument"):
            f()


compiled = functools.cache(lf.compile)  # Give it the target, which must be part of the key.
EXTRACT = main("%x: !v, %k: index", "f32", "%r = tensor.extract %x[%k] : !v")
DIVIDE = main("%x: !ints, %y: !ints", "!ints", "%r = arith.divsi %x, %y : !ints")
SPLAT = main("%n: index", "!m", "%r = tensor.splat %f0[%n, %n] : !m")
SHIFTED = main("%x: !v", "!v", generic("p", ["i + 1", "i"], "%x : !v", "%x : !v", COPY))
CAST = main("%x: !v", "tensor<3xf32>", "%r = tensor.cast %x : !v to tensor<3xf32>")
ASSERT = main("%c: i1", "i1", 'cf.assert %c, "not today"\n%r = arith.andi %c, %c : i1')
FAILURES = {
    "index": (EXTRACT, [whole(3), 3], IndexError, "index 3 is out of range.*size 3"),
    "negative index": (EXTRACT, [whole(3), -1], IndexError, "index -1"),
    "map": (SHIFTED, [VECTORS[-1]], IndexError, "index 300001"),
    "slice": (SLICE, [whole(9), 8, 2, 1], IndexError, "slice"),
    "negative slice": (SLICE, [whole(9), 0, -1, 1], (IndexError, ValueError), "slice"),
    "wrapping slice": (SLICE, [whole(9), 0, 3, -(2**63)], IndexError, "slice"),
    "sizes": (DIVIDE, [[1, 2], [1, 2, 3]], ValueError, "must be equal, got 2 and 3"),
    "zero": (DIVIDE, [[1, 7], [1, 0]], ValueError, "cannot divide 7 by 0"),
    "overflow": (DIVIDE, [[-(2**31)], [-1]], ValueError, "cannot divide"),
    "cast": (CAST, [whole(4)], ValueError, "got 4 and 3"),
    "concat": (CONCAT, [whole(2, 3), whole(3, 3)], ValueError, "axis 0"),
    "expand": (EXPAND, [whole(6), 2, 2], ValueError, "number of elements"),
    "negative padding": (PAD, [whole(2, 2), -1], ValueError, "negative"),
    "huge padding": (PAD, [whole(2, 2), 2**45], MemoryError, None),
    "negative size": (SPLAT, [-1], ValueError, "negative"),
    "wrapping size": (SPLAT, [2**32], MemoryError, None),
    "assert": (ASSERT, [False], ValueError, "not today"),
}


class TestRunTimeFailures:
    @pytest.mark.parametrize("name", FAILURES)
    def test_undefined_behaviour_is_an_exception(self, name, target):
        text, arguments, error, message = FAILURES[name]
        with pytest.raises(error, match=message):
            compiled(text, target)(*arguments)

    @pytest.mark.parametrize(
        "poison",
        [
            "%big = arith.constant 1.0e30 : f32\n%p = arith.fptosi %big : f32 to i64",
            "%far = arith.constant 70 : i64\n%p = arith.shli %a, %far : i64",
        ],
    )
    def test_poison_does_not_slip_through_a_bounds_check(self, poison):
        body = f"{poison}\n%k = arith.index_cast %p : i64 to index\n%r = tensor.extract %x[%k] : !v"
        with pytest.raises(IndexError):
            lf.compile(main("%x: !v, %a: i64", "f32", body))(whole(0), 1)


def mapped(position):
    return main("%x: !v", "!v", generic("p", [position, "i"], "%x : !v", "%x : !v", COPY))


INVALID = {
    "empty": ("", "function named main"),
    "syntax": ("\n\nfunc.func @main(", "line 3"),
    "verifier": ("func.func @main(%x: f32) -> i32 {\nreturn %x : f32\n}", "line 2"),
    "two entries": ("func.func @a() { return }\nfunc.func @b() { return }", "has 2"),
    "recursion": (main("%x: !v", "!v", "%r = call @main(%x) : (!v) -> !v"), "recursive"),
    "external": (
        main("%x: f32", "f32", "%r = call @f(%x) : (f32) -> f32")
        + "func.func private @f(f32) -> f32",
        "external",
    ),
    "operation": (
        main("", "i32", "%r = llvm.mlir.undef : i32"),
        "llvm.mlir.undef is not supported",
    ),
    **{
        type: (f"func.func @main(%x: {type}) {{ return }}", re.escape(type))
        for type in ("memref<*xf32>", "tensor<*xf32>", "tensor<?xui4>", "tensor<2xi3>", "f128")
    },
    "mod 0": (mapped("i mod 0"), "line"),
    "nesting": ("module {" * 20_000, "nest|deep"),
    "layout": (
        "func.func @main(%x: tensor<?xf32> {bufferization.buffer_layout = strided<[?, 1]>}) {\n"
        "return }",
        "layout",
    ),
    "resource": (
        main("", "tensor<3xf32>", "%r = arith.constant dense_resource<gone> : tensor<3xf32>"),
        "dense_resource<gone> has no data",
    ),
}


class TestInvalidIR:
    @pytest.mark.parametrize("name", INVALID)
    @pytest.mark.cheap
    def test_it_is_a_value_error(self, name):
        text, message = INVALID[name]
        with pytest.raises(ValueError, match=message):
            lf.compile(text)

    def test_static_sizes_that_disagree_behind_a_cast(self):
        body = """
          %y = tensor.cast %x : tensor<6xf32> to !v
          %r = tensor.cast %y : !v to tensor<5xf32>"""
        with pytest.raises(ValueError, match=r"6.*5"):
            lf.compile(main("%x: tensor<6xf32>", "tensor<5xf32>", body))(whole(6))


class TestModules:
    def test_compile_leaves_the_module_as_it_is(self):
        module = built(lambda ids: dialect.one_hot(ids, depth=4), "tensor<?xi64>")
        before = str(module)
        assert_array_equal(lf.compile(module)([3, 0]), np.eye(4, dtype="f4")[[3, 0]], strict=True)
        assert str(module) == before

    @pytest.mark.parametrize(
        "steps", [["cpu"], ["check-input, simplify,fuse", "cpu"], ["cse,cpu"], ["cpu", "cpu"]]
    )
    @pytest.mark.sampled
    def test_passes_then_an_executable(self, steps):
        module = parsed(NEGATE)
        for pipeline in steps:
            passes.run(module, pipeline)
        f = runtime.Executable(module)
        del module
        assert_array_equal(f(whole(9)), -whole(9))

    def test_an_executable_needs_a_lowered_module(self):
        with pytest.raises(ValueError, match=r"passes\.run"):
            runtime.Executable(parsed(NEGATE))

    def test_an_unknown_pass_is_found_before_any_runs(self):
        module = parsed(NEGATE)
        with pytest.raises(ValueError, match=r"'fuze'.*fuse"):
            passes.run(module, "check-input,fuze")
        assert str(module) == str(parsed(NEGATE))

    @pytest.mark.parametrize("name", ["tile", "vectorize", "bind-runtime"])
    def test_a_pass_that_comes_too_early_says_so(self, name):
        with pytest.raises(ValueError, match="bufferize"):
            passes.run(parsed(NEGATE), f"check-input,{name}")

    def test_operators_chain_on_values(self):
        def body(x, edges, scale):
            ids = dialect.bucketize(dialect.multiply(x, scale), edges, right=True)
            assert isinstance(ids, ir.Value)
            hot = dialect.one_hot(dialect.repeat(ids, 2), 4, dtype="int8")
            assert str(hot.type) == "tensor<?x4xi8>"
            return hot

        f = lf.compile(built(body, "tensor<?xf32>", "tensor<?xf32>", "f32"))
        x, edges = whole(37), np.float32([-4, 0, 4])
        assert_array_equal(f(x, edges, 2), np.eye(4)[edges.searchsorted(2 * x, "right").repeat(2)])

    def test_an_unsigned_value_keeps_its_sign_between_operators(self):
        module = built(
            lambda x: dialect.astype(dialect.astype(x, "uint8"), "int32"), "tensor<?xi8>"
        )
        assert_array_equal(lf.compile(module)([-1, 1]), [255, 1])

    def test_unknown_sizes_are_checked_and_never_broadcast(self):
        f = lf.compile(built(lambda a, b: dialect.add(a, b), "tensor<?xf32>", "tensor<?xf32>"))
        with pytest.raises(ValueError, match=r"3.*1"):
            f(whole(3), whole(1))

    @pytest.mark.parametrize("type", ["memref<3xf32>", "tensor<*xf32>", "tensor<3xcomplex<f32>>"])
    def test_a_value_of_the_wrong_type(self, type):
        with pytest.raises(TypeError, match=re.escape(type)):
            built(lambda x: dialect.exp(x), type)

    def test_a_value_of_another_context(self):
        other = parsed(NEGATE)
        with pytest.raises(ValueError, match="context"):
            built(lambda: dialect.exp(other.body.operations[0].arguments[0]))

    def test_an_operator_needs_a_function_to_build_in(self):
        with pytest.raises(TypeError, match=r"call linfuse\.exp"):
            dialect.exp(whole(3))


@pytest.mark.cpu_only
class TestCompilerError:
    @pytest.fixture(params=["raises", "breaks the IR"])
    def fault(self, request, monkeypatch):
        def planted(module):
            if request.param == "raises":
                raise KeyError("oops")
            module.regions[0].blocks[0].operations[0].attributes["sym_visibility"] = (
                ir.StringAttr.get("nonsense")
            )

        stages = pipelines.PIPELINES["cpu"]
        monkeypatch.setitem(stages, "vector", [planted, *stages["vector"]])

    def test_the_reproducer_shows_the_fault(self, fault, monkeypatch):
        f = lf.jit(lambda x: -x)
        with pytest.raises(lf.CompilerError, match="planted") as caught:
            f(whole(3))
        reproducer = pickle.loads(pickle.dumps(caught.value)).reproducer
        command = shlex.split(reproducer.splitlines()[0])
        assert command == ["//", "linfuse-opt", "--pass-pipeline=cpu"]
        with pytest.raises(lf.CompilerError, match="planted"):
            passes.run(parsed(reproducer), "cpu")

        monkeypatch.undo()
        assert_array_equal(lf.compile(reproducer)(whole(3)), -whole(3))
        assert_array_equal(f(whole(3)), -whole(3))

    def test_its_cause_can_be_pickled_too(self, fault):
        with pytest.raises(lf.CompilerError) as caught:
            lf.jit(lambda x: -x)(whole(3))
        error, cause = pickled_chain(caught.value)
        assert str(cause) in str(error)


def pickled_chain(error):
    """Copies of an exception and of those behind it. Dask sends them all from a worker."""
    behind = {each for each in (error.__cause__, error.__context__) if each is not None}
    return [pickle.loads(pickle.dumps(error)), *(x for each in behind for x in pickled_chain(each))]


def test_invalid_ir_can_be_pickled_with_its_line():
    with pytest.raises(ValueError) as caught:
        lf.compile("\nnonsense")
    [error] = pickled_chain(caught.value)
    assert (type(error), str(error), error.line) == (caught.type, str(caught.value), 2)


def test_a_constant_slice_may_reverse():
    reverse = lf.compile("""
    func.func @main(%x: tensor<9xi64>) -> tensor<4xi64> {
      %y = tensor.extract_slice %x[3] [4] [-1] : tensor<9xi64> to tensor<4xi64>
      return %y : tensor<4xi64>
    }""")
    assert reverse(np.arange(9)).tolist() == [3, 2, 1, 0]
