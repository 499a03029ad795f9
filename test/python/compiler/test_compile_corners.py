"""Hand-written IR that upstream's passes get wrong, or that is easy to rewrite wrongly."""

import ml_dtypes
import numpy as np
import pytest
from linalg_text import built, generic, main, parsed, whole
from numpy.testing import assert_array_equal

import linfuse as lf
from linfuse import dialect, passes, runtime

pytestmark = pytest.mark.usefixtures("target")

CUBE = np.arange(75, dtype=np.int32).reshape(5, 5, 3)


class TestSlicesThatDropAxes:
    def test_the_right_stride_is_kept(self):
        body = """%r = tensor.extract_slice %x[0, 0, 2] [1, 4, 1] [1, 1, %s]
                    : tensor<?x?x?xi32> to tensor<4x1xi32>"""
        f = lf.compile(main("%x: tensor<?x?x?xi32>, %s: index", "tensor<4x1xi32>", body))
        assert_array_equal(f(CUBE, 1), CUBE[0, :4, 2:])

    def test_one_element_with_strides(self):
        body = "%r = tensor.extract_slice %x[1, 0] [1, 1] [2, 2] : tensor<4x4xf32> to tensor<1xf32>"
        f = lf.compile(main("%x: tensor<4x4xf32>", "tensor<1xf32>", body))
        assert_array_equal(f(whole(4, 4)), whole(4, 4)[1, :1])

    def test_an_insertion(self):
        body = """%r = tensor.insert_slice %y into %x[0, 0, 2] [1, 4, 1] [1, 1, %s]
                    : tensor<4x1xi32> into tensor<?x?x?xi32>"""
        parameters = "%x: tensor<?x?x?xi32>, %y: tensor<4x1xi32>, %s: index"
        expected, column = CUBE.copy(), np.int32([[-1], [-2], [-3], [-4]])
        expected[0, :4, 2:] = column
        f = lf.compile(main(parameters, "tensor<?x?x?xi32>", body))
        assert_array_equal(f(CUBE, column, 1), expected)


@pytest.mark.parametrize("position", ["i", "i floordiv 2"])
def test_an_assertion_in_a_body_stays(position):
    body = """^bb0(%a: i32, %o: i32):
      %ok = arith.cmpi sge, %a, %i0 : i32
      cf.assert %ok, "negative"
      linalg.yield %a : i32"""
    text = generic("p", [position, "i"], "%x: !ints", "%y: !ints", body)
    f = lf.compile(main("%x: !ints, %y: !ints", "!ints", text))
    with pytest.raises(ValueError, match="negative"):
        f([1, -1, 2, 3], [0, 0, 0, 0])


def test_a_scalar_input_beside_a_shifted_output():
    body = "^bb0(%a: i32, %b: i32, %o: i32): %z = arith.addi %a, %b : i32\nlinalg.yield %z : i32"
    text = generic("p", ["i", "", "i + 1"], "%x, %k: !ints, i32", "%y: !ints", body)
    f = lf.compile(main("%x: !ints, %k: i32, %y: !ints", "!ints", text))
    assert_array_equal(f([1, 2, 3], 2, [9, 9, 9, 9]), [9, 3, 4, 5])


@pytest.mark.parametrize(("type", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_a_product_of_halves_does_not_stall(type, dtype):
    m = f"tensor<?x?x{type}>"
    body = f"%r = linalg.matmul ins(%a, %b : {m}, {m}) outs(%c : {m}) -> {m}"
    f = lf.compile(main(f"%a: {m}, %b: {m}, %c: {m}", m, body))
    product = f(np.ones((1, 4096), dtype), np.ones((4096, 1), dtype), np.zeros((1, 1), dtype))
    assert float(product[0, 0]) == 4096


def test_a_sum_of_halves_does_not_stall_whatever_its_outputs():
    add = "%z = arith.addf %a, %o : f16"
    pair, x = "tensor<2xf16>", np.ones(8192, "float16")
    by_parity = generic(
        "r",
        ["i", "i mod 2"],
        "%x : tensor<?xf16>",
        f"%y : {pair}",
        f"^bb0(%a: f16, %o: f16): {add} linalg.yield %z : f16",
    )
    f = lf.compile(main(f"%x: tensor<?xf16>, %y: {pair}", pair, by_parity))
    assert f(x, np.float16([0, 8])).tolist() == [4096, 4104]
    with_largest = generic(
        "r",
        ["i", "", ""],
        "%x : tensor<?xf16>",
        "%y, %y : tensor<f16>, tensor<f16>",
        f"""^bb0(%a: f16, %m: f16, %o: f16): {add}
        %n = arith.maximumf %a, %m : f16 linalg.yield %n, %z : f16, f16""",
    )
    f = lf.compile(
        main("%x: tensor<?xf16>, %y: tensor<f16>", "tensor<f16>, tensor<f16>", with_largest)
    )
    assert f(x, np.float16(0)) == (1, 8192)


def test_an_operator_returns_the_unsigned_dtype_that_it_was_asked_for():
    module = built(lambda ids: dialect.one_hot(ids, 2, 255, dtype="uint8"), "tensor<?xi64>")
    assert_array_equal(lf.compile(module)([1]), np.uint8([[0, 255]]), strict=True)


class TestStaticallyEmptyOperands:
    def test_concat(self):
        body = "%r = tensor.concat dim(0) %x, %y : (tensor<2xf32>, tensor<0xf32>) -> tensor<2xf32>"
        f = lf.compile(main("%x: tensor<2xf32>, %y: tensor<0xf32>", "tensor<2xf32>", body))
        assert_array_equal(f(whole(2), whole(0)), whole(2))

    def test_pad(self):
        body = """%r = tensor.pad %x low[2] high[0] {
          ^bb0(%i: index): tensor.yield %f0 : f32 } : tensor<0xf32> to tensor<2xf32>"""
        f = lf.compile(main("%x: tensor<0xf32>", "tensor<2xf32>", body))
        assert_array_equal(f(whole(0)), [0, 0])


class TestFailuresThatFoldingMakesCertain:
    LOOSE = "%d = tensor.cast %x : tensor<3xf32> to !v\n"

    def test_only_the_branch_that_is_taken_fails(self):
        body = """%r = scf.if %c -> !v {
          %four = arith.constant 4 : index
          %part = tensor.extract_slice %d[0] [%four] [1] : !v to !v
          scf.yield %part : !v
        } else { scf.yield %d : !v }"""
        f = lf.compile(main("%c: i1, %x: tensor<3xf32>", "!v", self.LOOSE + body))
        assert_array_equal(f(False, whole(3)), whole(3))
        with pytest.raises(IndexError, match="ends at 3"):
            f(True, whole(3))

    def test_an_output_map_past_the_end(self):
        copy = "^bb0(%a: f32, %o: f32): linalg.yield %a : f32"
        body = generic("p", ["i", "i + 1"], "%x: tensor<3xf32>", "%d: !v", copy)
        with pytest.raises(IndexError, match="index 3"):
            lf.compile(main("%x: tensor<3xf32>", "!v", self.LOOSE + body))(whole(3))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%r = tensor.extract %x[%n] {linfuse.in_bounds = false} : tensor<?xindex>", "no value"),
        ("%r = affine.apply affine_map<(i) -> (i floordiv 0)>(%n)", "divisor"),
        ("%r = math.ipowi %n, %n : index", "ipowi"),
        ("%r = arith.addi %n, %n {linfuse.max_size = -1} : index", "from 0"),
    ],
)
def test_what_cannot_be_compiled_is_refused(body, message):
    with pytest.raises(ValueError, match=message):
        lf.compile(main("%x: tensor<?xindex>, %n: index", "index", body))


def test_stopping_at_a_stage_keeps_the_checks():
    module = parsed(main("%x: !v, %y: !v", "!v", "%r = arith.addf %x, %y : !v"))
    passes.run(module, "fused")
    assert 'linfuse.stage = "llvm"' not in str(module) and "linalg.generic" in str(module)
    passes.run(module, "cpu")
    with pytest.raises(ValueError, match="2 and 5"):
        runtime.Executable(module)(whole(2), whole(5))


@pytest.mark.parametrize("loop", "mnk")
@pytest.mark.parametrize("static", range(2))
def test_a_size_of_1_that_only_one_operand_shows(loop, static):
    sizes, operands = {"m": 13, "n": 5, "k": 3, loop: 1}, ("mk", "kn", "mn")
    shown = [axes for axes in operands if loop in axes][static]
    a, b, c = (
        f"tensor<{''.join('1x' if (x, axes) == (loop, shown) else '?x' for x in axes)}f32>"
        for axes in operands
    )
    body = f"""%seven = arith.constant 7.0 : f32
        %start = linalg.fill ins(%seven : f32) outs(%c : {c}) -> {c}
        %r = linalg.matmul ins(%a, %b : {a}, {b}) outs(%start : {c}) -> {c}"""
    f = lf.compile(main(f"%a: {a}, %b: {b}, %c: {c}", c, body))
    x, y, z = (whole(*map(sizes.get, axes)) for axes in operands)
    assert_array_equal(f(x, y, z), x @ y + 7)
