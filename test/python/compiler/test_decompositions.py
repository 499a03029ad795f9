"""The operations that `check-input` decomposes: their results, and the names in their errors."""

import numpy as np
import pytest
from linalg_text import PRELUDE, main, whole
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import linfuse as lf

pytestmark = pytest.mark.usefixtures("target")


def tensor(shape, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def softmax(type, axis):
    body = f"%r = linalg.softmax dimension({axis}) ins(%x : {type}) outs(%y : {type}) -> {type}"
    return main(f"%x: {type}, %y: {type}", type, body)


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax(axis):
    x = whole(5, 37) * 20
    x[0, 0], x[1, 1] = -np.inf, np.nan
    powers = np.exp(x - x.max(axis, keepdims=True))
    f = lf.compile(softmax("!m", axis))
    assert_allclose(f(x, x), powers / powers.sum(axis, keepdims=True), 1e-6, 1e-30)
    with pytest.raises(ValueError, match=r"linalg\.softmax.*(5 and 4|4 and 5)"):
        f(x, x[:4])


def packed(x, tiles, padding):
    """With outer_dims_perm = [2, 0, 1] and inner_dims_pos = [2, 0]."""
    (a, b, c), (p, q) = x.shape, tiles
    x = np.pad(x, [(0, -a % q), (0, 0), (0, -c % p)], constant_values=padding)
    return x.reshape(-(-a // q), q, b, -(-c // p), p).transpose(3, 0, 2, 4, 1)


def packing(plain, tiled, tiles, padding="padding_value(%f0 : f32)"):
    layout = f"outer_dims_perm = [2, 0, 1] inner_dims_pos = [2, 0] inner_tiles = [{tiles}]"
    body = f"""
      %r = linalg.pack %x {padding} {layout} into %y : {plain} -> {tiled}
      %s = linalg.unpack %y {layout} into %x : {tiled} -> {plain}"""
    return main(f"%x: {plain}, %y: {tiled}, %p: index", f"{tiled}, {plain}", body)


class TestPacking:
    @pytest.mark.parametrize(
        ("plain", "tiled", "tiles"),
        [("537", "23342", "4, 2"), ("???", "???42", "4, 2"), ("5?7", "??3??", "%p, %c2")],
    )
    def test_there_and_back(self, plain, tiled, tiles):
        f, x = lf.compile(packing(tensor(plain), tensor(tiled), tiles)), whole(5, 3, 7)
        there, back = f(x, packed(-x, (4, 2), 99), 4)
        assert_array_equal(there, packed(x, (4, 2), 0), strict=True)
        assert_array_equal(back, -x, strict=True)

    def test_sizes_that_disagree(self):
        f = lf.compile(packing(tensor("???"), tensor("????2"), "%p, 2", padding=""))
        x, y = whole(4, 3, 8), whole(2, 2, 3, 4, 2)
        assert_array_equal(f(x, y, 4)[0], packed(x, (4, 2), 0))
        assert f(x[:0], y[:, :0], 4)[1].shape == (0, 3, 8)
        for arguments, message in [
            ((x, y, 0), "must be positive, got 0"),
            ((x, y, 5), "sizes of the tiles of axis 2"),
            ((x, y[:1], 4), "numbers of tiles of axis 2"),
            ((x[:, :2], y, 4), "sizes of axis 1"),
            ((x[:3], y, 4), "without a padding_value"),
        ]:
            with pytest.raises(ValueError, match=rf"linalg\.pack.*{message}"):
                f(*arguments)


@pytest.mark.parametrize(
    ("before", "after", "given", "shape"),
    [("??", "?2?", (4, 3), (3, 2, 2)), ("23", "?", (2, 3), (6,)), ("", "1?", (), (1, 1)),
     ("?", "", (1,), ())],
)  # fmt: skip
def test_reshape(before, after, given, shape):
    types = tensor(before), tensor([len(after)], "i32"), tensor(after)
    body = "%r = tensor.reshape %x(%n) : ({}, {}) -> {}".format(*types)
    f = lf.compile(main("%x: {}, %n: {}".format(*types), types[2], body))
    x = np.array(whole(*given))
    assert_array_equal(f(x, np.array(shape, "i4")), x.reshape(shape), strict=True)
    with pytest.raises(ValueError, match=r"tensor\.reshape"):
        f(x if shape else whole(2), np.array(shape, "i4") + 1)


@pytest.mark.parametrize("part", ["??", "??1"])
def test_gather_and_scatter(part):
    places = tensor("?1", "i32")
    body = f"""
      %r = tensor.gather %x[%i] gather_dims([1]) : (!m, {places}) -> {tensor(part)}
      %negated = arith.negf %r : {tensor(part)}
      %s = tensor.scatter %negated into %x[%i] scatter_dims([1]) unique
        : ({tensor(part)}, !m, {places}) -> !m"""
    f = lf.compile(main(f"%x: !m, %i: {places}", f"{tensor(part)}, !m", body))
    x = whole(3, 5)
    gathered, scattered = f(x, np.array([[4], [1]], "i4"))
    assert_array_equal(gathered.reshape(2, 3), x[:, [4, 1]].T)
    assert_array_equal(scattered, x * [1, -1, 1, 1, -1])
    with pytest.raises(IndexError, match=r"tensor\.(gather|scatter).*index 5"):
        f(x, np.array([[5]], "i4"))


def test_allocations_are_values():
    body = """
      %n = tensor.dim %y, %c0 : !v
      %new = bufferization.alloc_tensor(%n) : !v
      %copy = bufferization.alloc_tensor() copy(%x) : !v
      %r = linalg.add ins(%x, %x : !v, !v) outs(%copy : !v) -> !v
      %s = bufferization.materialize_in_destination %x in %new : (!v, !v) -> !v
      bufferization.dealloc_tensor %copy : !v"""
    f, x = lf.compile(main("%x: !v, %y: !v", "!v, !v", body)), whole(9)
    assert_array_equal(f(x, x), [2 * x, x])
    with pytest.raises(ValueError, match=r"materialize_in_destination.*9 and 4"):
        f(x, x[:4])


def test_globals_in_a_nested_module():
    f = lf.compile("""module { module @inner {
      ml_program.global public mutable @seed(dense<0> : tensor<i64>) : tensor<i64>
      ml_program.global private @table(dense<[1, 200]> : tensor<2xui8>) : tensor<?xui8>
      memref.global @buffer : memref<2xf32> = uninitialized
      func.func private @print(tensor<*xf32>)
      func.func @unused(%x: complex<f32>) { return }
      func.func @main() -> tensor<?xui8> {
        %r = ml_program.global_load_const @table : tensor<?xui8>
        return %r : tensor<?xui8>
      }
    } }""")
    assert_array_equal(f(), np.array([1, 200], "u1"), strict=True)


def test_integers_with_signs():
    body = """
      %bytes = builtin.unrealized_conversion_cast %x : tensor<2xui8> to tensor<2xi8>
      %hundreds = arith.constant dense<100> : tensor<2xi8>
      %sum = arith.addi %bytes, %hundreds : tensor<2xi8>
      %r = tensor.bitcast %sum : tensor<2xi8> to tensor<2xui8>
      %s = tensor.bitcast %y : tensor<?xsi32> to !v"""
    f = lf.compile(main("%x: tensor<2xui8>, %y: tensor<?xsi32>", "tensor<2xui8>, !v", body))
    r, s = f(np.array([100, 200], "u1"), whole(5).view("i4"))
    assert_array_equal(r, np.array([200, 44], "u1"), strict=True)
    assert_array_equal(s, whole(5), strict=True)


@pytest.mark.parametrize(("element", "dtype"), [("f16", "f2"), ("f32", "f4"), ("f64", "f8")])
@pytest.mark.sampled
def test_functions_that_are_made_of_others(element, dtype):
    type, truths = tensor("?", element), tensor("?", "i1")
    body = f"""
      %sin, %cos = math.sincos %x : {type}
      %one = arith.addf %cos, %cos : {type}
      %low = arith.minimumf %cos, %one : {type}
      %high = arith.maximumf %cos, %one : {type}
      %r = math.clampf %sin to [%low, %high] : {type}
      %s = math.isnormal %x : {type}"""
    tiny = np.finfo(dtype).smallest_normal
    x = np.array([0, tiny / 2, -tiny, 1, 2.5, np.inf, np.nan], dtype)
    clamped, is_normal = lf.compile(main(f"%x: {type}", f"{type}, {truths}", body))(x)
    bounds = np.sort([np.cos(x[:5]), 2 * np.cos(x[:5])], 0)
    assert_allclose(clamped[:5], np.clip(np.sin(x[:5]), *bounds), 1e-3)
    assert_array_equal(is_normal, [0, 0, 1, 1, 1, 0, 0])


def test_the_index_dialect():
    body = """
      %bits = index.sizeof
      %three = index.constant 3
      %n = index.castu %x : i8 to index
      %m = index.casts %x : i8 to index
      %q = index.floordivs %m, %y
      %less = index.cmp ult(%bits, %m)
      %sum = index.add %n, %q
      %r = arith.select %less, %sum, %three : index
      %s = ub.poison : !v"""
    f = lf.compile(main("%x: i8, %y: index", "index, !v", body))
    assert [f(-7, 2)[0], f(7, 2)[0]] == [249 - 4, 3]
    with pytest.raises(ValueError, match=r"index\.floordivs.*cannot divide"):
        f(1, 0)


class TestControlFlow:
    def test_branches_in_a_function_that_a_loop_calls(self):
        f = lf.compile(f"""{PRELUDE}
          func.func private @doubled(%x: !v, %times: index) -> !v {{
            %c0 = arith.constant 0 : index
            cf.br ^test(%c0, %x : index, !v)
          ^test(%i: index, %y: !v):
            %more = arith.cmpi slt, %i, %times : index
            cf.cond_br %more, ^step, ^end
          ^step:
            %z = arith.addf %y, %y : !v
            %next = affine.apply affine_map<(i) -> (i + 1)>(%i)
            cf.br ^test(%next, %z : index, !v)
          ^end:
            return %y : !v
          }}
          func.func @main(%x: !v, %n: index) -> !v {{
            %r = affine.for %i = 0 to %n iter_args(%y = %x) -> !v {{
              %z = affine.if affine_set<(i) : (i mod 2 == 0)>(%i) -> !v {{
                %w = func.call @doubled(%y, %i) : (!v, index) -> !v
                affine.yield %w : !v
              }} else {{
                affine.yield %y : !v
              }}
              affine.yield %z : !v
            }}
            return %r : !v
          }}""")
        assert_array_equal(f(whole(9), 5), whole(9) * 2 ** (0 + 2 + 4))

    def test_a_switch_of_many_cases(self):
        cases = "\n".join(
            f"case {3 * k} {{ %v = arith.constant {k} : i32\nscf.yield %v : i32 }}"
            for k in range(70)
        )
        body = f"""
          %r = scf.execute_region -> i32 {{
            %found = scf.index_switch %n -> i32 {cases} default {{ scf.yield %other : i32 }}
            scf.yield %found : i32
          }}"""
        f = lf.compile(main("%n: index, %other: i32", "i32", body))
        assert [f(n, -1) for n in (0, 1, 3, 207, 208)] == [0, -1, 1, 69, -1]

    def test_positions(self):
        body = """
          %i, %j, %k = affine.delinearize_index %n into (4, %m, 5) : index, index, index
          %r = affine.linearize_index [%k, %j, %i] by (5, %m, 4) : index"""
        f = lf.compile(main("%n: index, %m: index", "index", body))
        assert f(38, 3) == np.ravel_multi_index(np.unravel_index(38, (4, 3, 5))[::-1], (5, 3, 4))
        with pytest.raises(ValueError, match=r"affine\.delinearize_index"):
            f(38, 0)


def test_shapes_with_a_constraint():
    body = """
      %a = shape.shape_of %x : !m -> tensor<2xindex>
      %b = shape.shape_of %y : !m -> tensor<2xindex>
      %fits = shape.cstr_broadcastable %a, %b : tensor<2xindex>, tensor<2xindex>
      %r = shape.assuming %fits -> index {
        %both = shape.broadcast %a, %b : tensor<2xindex>, tensor<2xindex> -> tensor<2xindex>
        %count = shape.num_elements %both : tensor<2xindex> -> index
        shape.assuming_yield %count : index
      }"""
    f = lf.compile(main("%x: !m, %y: !m", "index", body))
    assert f(whole(3, 1), whole(1, 5)) == 15
    with pytest.raises(ValueError, match="broadcastable"):
        f(whole(3, 2), whole(1, 5))


def test_tosa():
    body = """
      %peaks = tosa.reduce_max %x {axis = 1 : i32} : (tensor<?x4xf32>) -> tensor<?x1xf32>
      %less = tosa.sub %x, %peaks : (tensor<?x4xf32>, tensor<?x1xf32>) -> tensor<?x4xf32>
      %shape = tosa.const_shape {values = dense<[-1]> : tensor<1xindex>} : () -> !tosa.shape<1>
      %r = tosa.reshape %less, %shape : (tensor<?x4xf32>, !tosa.shape<1>) -> !v"""
    x = whole(3, 4)
    f = lf.compile(main("%x: tensor<?x4xf32>", "!v", body))
    assert_array_equal(f(x), (x - x.max(1, keepdims=True)).ravel())


def test_a_convolution_by_winograd():
    body = """
      %e = tensor.empty() : tensor<4x4x1x1xf32>
      %u = linalg.winograd_filter_transform fmr(F_2_3) ins(%k : tensor<1x3x3x1xf32>)
        outs(%e : tensor<4x4x1x1xf32>) -> tensor<4x4x1x1xf32>
      %f = tensor.empty() : !tiles
      %v = linalg.winograd_input_transform fmr(F_2_3) ins(%x : tensor<1x6x6x1xf32>)
        outs(%f : !tiles) -> !tiles
      %flat = tensor.collapse_shape %u [[0], [1, 2, 3]] : tensor<4x4x1x1xf32> into tensor<4x4xf32>
      %wide = linalg.broadcast ins(%flat : tensor<4x4xf32>) outs(%f : !tiles)
        dimensions = [2, 3, 4, 5]
      %m = arith.mulf %wide, %v : !tiles
      %r = linalg.winograd_output_transform fmr(F_2_3) ins(%m : !tiles) outs(%y : !y) -> !y"""
    types = "!tiles = tensor<4x4x2x2x1x1xf32>\n!y = tensor<1x4x4x1xf32>"
    text = types + main("%x: tensor<1x6x6x1xf32>, %k: tensor<1x3x3x1xf32>, %y: !y", "!y", body)
    x, k, y = whole(6, 6), whole(3, 3), whole(4, 4)
    got = lf.compile(text)(*(a[None, :, :, None] for a in (x, k, y)))
    assert_allclose(got[0, :, :, 0], (sliding_window_view(x, (3, 3)) * k).sum((2, 3)) + y)


@pytest.mark.parametrize(
    ("name", "error", "sizes"),
    [("conv_2d", IndexError, [(4, 4), (3, 3), (3, 3)]), ("matmul", ValueError, [(2, 3)] * 3)],
)
def test_a_named_operation_is_blamed_by_its_name(name, error, sizes):
    body = f"%r = linalg.{name} ins(%x, %k : !m, !m) outs(%y : !m) -> !m"
    with pytest.raises(error, match=rf"linalg\.{name} on line 11"):
        lf.compile(main("%x: !m, %k: !m, %y: !m", "!m", body))(*(whole(*s) for s in sizes))


def test_a_convolution_checks_its_channels_and_its_window():
    t = tensor("???")
    body = f"""%r = linalg.conv_1d_nwc_wcf {{strides = dense<2> : tensor<1xi64>}}
               ins(%x, %k : {t}, {t}) outs(%y : {t}) -> {t}"""
    f, k, y = (
        lf.compile(main(f"%x: {t}, %k: {t}, %y: {t}", t, body)),
        whole(3, 2, 1),
        whole(1, 4, 1),
    )
    windows = sliding_window_view(x := whole(1, 9, 2), 3, 1)[:, ::2]
    assert_array_equal(f(x, k, y), np.einsum("nwck,kcf->nwf", windows, k) + y)
    assert f(x[:, :0], k, y[:, :0]).shape == (1, 0, 1)
    with pytest.raises(IndexError, match=r"conv_1d_nwc_wcf.*index 8 .* of size 8"):
        f(x[:, :8], k, y)
    with pytest.raises(ValueError, match=r"conv_1d_nwc_wcf.*2 and 3"):
        f(whole(1, 9, 3), k, y)


def test_casts_to_narrow_integers_wrap():
    body = """
      %r = arith.fptosi %x : !v to tensor<?xi8>
      %byte = arith.index_cast %n : index to i8
      %s = arith.index_cast %byte : i8 to index"""
    f = lf.compile(main("%x: !v, %n: index", "tensor<?xi8>, index", body))
    bytes, back = f(np.array([200.5, -3, np.nan], "f4"), 300)
    assert (bytes.view("u1").tolist(), back) == ([200, 253, 0], 44)


def test_a_result_that_iree_made_signless():
    f = lf.compile("""
      func.func @main(%x: tensor<1xi8>) -> (tensor<1xi8> {iree.abi.encoding = tensor<1xui8>}) {
        return %x : tensor<1xi8>
      }""")
    assert_array_equal(f(np.array([200], "u1")), np.array([200], "u1"), strict=True)


REFUSED = {
    '%r = tosa.custom %x {operator_name = "a", domain_name = "b", '
    'implementation_attrs = ""} : (!v) -> !v': "tosa.custom",
    "%r = shape.shape_of %x : !v -> !shape.shape": "shape.shape_of",
    "%r = builtin.unrealized_conversion_cast %x : !v to !ints": "unrealized_conversion_cast",
    "%r = arith.truncf %x : !v to tensor<?xf8E5M2>": "arith.truncf.*f8E5M2",
    "%r = ml_program.global_load_const @elsewhere : !v": "@elsewhere needs a value",
    "ml_program.global_store @state = %x : !v": "ml_program.global_store",
    "affine.if affine_set<(i) : (i mod 0 == 0)>(%n) {}": "divisor",
}


@pytest.mark.parametrize("line", REFUSED, ids=REFUSED.values())
@pytest.mark.cpu_only
def test_what_stays_out_is_refused_by_its_name(line):
    with pytest.raises(ValueError, match=f"line 6: .*{REFUSED[line]}"):
        lf.compile(f"""{PRELUDE} func.func @main(%x: !v, %n: index) {{
          {line}
          return }}
          ml_program.global private @elsewhere(#ml_program.extern<tensor<4xf32>>) : !v
          ml_program.global private mutable @state : !v""")


@pytest.mark.cpu_only
def test_an_operation_that_keeps_a_call_from_being_inlined_is_named():
    with pytest.raises(ValueError, match=r"line 2: sparse_tensor\.has_runtime_library is not"):
        lf.compile("""func.func private @inner() -> i1 {
            %r = sparse_tensor.has_runtime_library
            return %r : i1 }
          func.func @main() -> i1 {
            %r = call @inner() : () -> i1
            return %r : i1 }""")


class TestDynamicArithmetic:
    @pytest.mark.parametrize(
        "first",
        [
            "",
            "%a, %b = affine.delinearize_index %c2 into (2, 2) : index, index",
            "%m = memref.alloc() : memref<2xf32>",
        ],
    )
    def test_what_upstream_would_fold_to_a_constant(self, first):
        body = f"{first}\n%r = arith.xori %x, %x : !ints\n%s = arith.cmpi sle, %x, %x : !ints"
        zeros, truths = lf.compile(main("%x: !ints", "!ints, tensor<?xi1>", body))(np.int32([1, 2]))
        assert (zeros.tolist(), truths.tolist()) == ([0, 0], [True, True])

    def test_unranked_tensors_are_refused_before_they_fold(self):
        type = "tensor<*xi8>"
        with pytest.raises(ValueError, match=r"arith\.xori: the type tensor<\*xi8>"):
            lf.compile(main(f"%x: {type}", type, f"%r = arith.xori %x, %x : {type}"))

    def test_a_scalar_selects_between_tensors_of_two_sizes(self):
        f = lf.compile(main("%c: i1, %x: !v, %y: !v", "!v", "%r = arith.select %c, %x, %y : !v"))
        assert_array_equal(f(True, whole(2), whole(3)), whole(2))
        assert_array_equal(f(False, whole(2), whole(3)), whole(3))


def test_a_parallel_loop_without_memrefs():
    body = """%r = scf.parallel (%i) = (%c0) to (%c2) step (%c1) init(%f0) -> f32 {
      %v = tensor.extract %x[%i] : !v
      scf.reduce(%v : f32) { ^bb0(%a: f32, %b: f32):
        %sum = arith.addf %a, %b : f32
        scf.reduce.return %sum : f32 } }"""
    assert lf.compile(main("%x: !v", "f32", body))(np.float32([1, 2, 4])) == 3
