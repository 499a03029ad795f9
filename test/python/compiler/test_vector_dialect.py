"""Hand-written vectors and `scf.forall`, against NumPy."""

import numpy as np
import pytest

import linfuse as lf
from linfuse.passes.common.vectors.pieces import Pieces

pytestmark = pytest.mark.usefixtures("target")

X = (np.arange(24).reshape(4, 6) * 7 % 11 - 4).astype("int32")
MASK = np.arange(4)[:, None] < 3, np.arange(6) < 2


def compiled(body, result, source="4x6xi32"):
    """`body` gets the tensor %x and the index %n, and gives %y."""
    return lf.compile(f"""!m = vector<4x6xi32>
    func.func @main(%x: tensor<{source}>, %n: index) -> tensor<{result}> {{
      %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index  %pad = arith.constant -9 : i32
      {body}
      return %y : tensor<{result}>
    }}""")


def on_vector(body, result):
    """`body` gets X as %v, its first row as %row and a mask of 3 by %n, and gives %r."""
    zeros = ", ".join(["%c0"] * result.count("x"))
    return compiled(
        f"""%v = vector.transfer_read %x[%c0, %c0], %pad : tensor<4x6xi32>, !m
        %row = vector.extract %v[0] : vector<6xi32> from !m
        %mask = vector.create_mask %c3, %n : vector<4x6xi1>
        {body}
        %e = tensor.empty() : tensor<{result}>
        %y = vector.transfer_write %r, %e[{zeros}] : vector<{result}>, tensor<{result}>""",
        result,
    )


def changed(place, value):
    result = X.copy()
    result[place] = value
    return result


OPERATIONS = {
    "transpose": ("%r = vector.transpose %v, [1, 0] : !m to vector<6x4xi32>", X.T),
    "shape_cast": ("%r = vector.shape_cast %v : !m to vector<3x8xi32>", X.reshape(3, 8)),
    "broadcast": ("%r = vector.broadcast %v : !m to vector<2x4x6xi32>", np.stack([X, X])),
    "extract": ("%r = vector.extract %v[%n] : vector<6xi32> from !m", X[2]),
    "insert": ("%r = vector.insert %pad, %v[1, %n] : i32 into !m", changed((1, 2), -9)),
    "strided slices": (
        """%s = vector.extract_strided_slice %v {offsets = [2], sizes = [2], strides = [1]}
          : !m to vector<2x6xi32>
        %t = vector.extract_strided_slice %row {offsets = [1], sizes = [3], strides = [1]}
          : vector<6xi32> to vector<3xi32>
        %r = vector.insert_strided_slice %t, %s {offsets = [1, 2], strides = [1]}
          : vector<3xi32> into vector<2x6xi32>""",
        changed((3, slice(2, 5)), X[0, 1:4])[2:],
    ),
    "elements": (
        """%s:6 = vector.to_elements %row : vector<6xi32>
        %r = vector.from_elements %s#5, %pad, %s#0, %s#0 : vector<2x2xi32>""",
        [[X[0, 5], -9], [X[0, 0]] * 2],
    ),
    "shuffles": (
        """%a, %b = vector.deinterleave %v : !m -> vector<4x3xi32>
        %s = vector.interleave %b, %a : vector<4x3xi32> -> !m
        %r = vector.shuffle %v, %s [5, 0] : !m, !m""",
        [X[1, [1, 0, 3, 2, 5, 4]], X[0]],
    ),
    "bitcast": (
        """%s = vector.bitcast %v : !m to vector<4x12xf16>
        %t = vector.bitcast %s : vector<4x12xf16> to vector<4x3xi64>
        %r = vector.bitcast %t : vector<4x3xi64> to vector<4x24xi8>""",
        X.view("int8"),
    ),
    "step and constants": (
        """%s = vector.step : vector<6xindex>
        %t = arith.index_cast %s : vector<6xindex> to vector<6xi32>
        %k = arith.constant dense<[5, 1, 40, 1, 5, 9]> : vector<6xi32>
        %r = arith.shli %t, %k : vector<6xi32>""",
        [0, 2, 0, 6, 128, 2560],
    ),
    "masked reduction": (
        """%r = vector.mask %mask {
          vector.multi_reduction <maxsi>, %v, %row [0] : !m to vector<6xi32>
        } : vector<4x6xi1> -> vector<6xi32>""",
        np.where(MASK[1], X[:3].max(0), X[0]),
    ),
    "reduction to no dimensions": (
        """%s = vector.reduction <minsi>, %row : vector<6xi32> into i32
        %r = vector.broadcast %s : i32 to vector<i32>""",
        X[0].min(),
    ),
    "contract": (
        """%z = arith.constant dense<1> : vector<4x4xi64>
        %r = vector.contract {iterator_types = ["parallel", "reduction", "parallel"],
          indexing_maps = [affine_map<(i, k, j) -> (i, k)>, affine_map<(i, k, j) -> (j, k)>,
                           affine_map<(i, k, j) -> (j, i)>]} %v, %v, %z
          : !m, !m into vector<4x4xi64>""",
        (X @ X.T + 1).astype("int64"),
    ),
    "outerproduct and fma": (
        """%f = arith.sitofp %row : vector<6xi32> to vector<6xf32>
        %o = vector.outerproduct %f, %f : vector<6xf32>, vector<6xf32>
        %p = vector.outerproduct %f, %f, %o : vector<6xf32>, vector<6xf32>
        %q = vector.fma %p, %p, %o : vector<6x6xf32>
        %r = arith.fptosi %q : vector<6x6xf32> to vector<6x6xi32>""",
        4 * np.outer(X[0], X[0]) ** 2 + np.outer(X[0], X[0]),
    ),
    "scan": (
        """%r, %last = vector.scan <add>, %v, %row {inclusive = false, reduction_dim = 0}
          : !m, vector<6xi32>""",
        np.cumsum([X[0], *X[:3]], 0, "int32"),
    ),
    "gather": (
        """%i = arith.muli %v, %v : !m
        %k = arith.constant dense<20> : !m
        %j = arith.remsi %i, %k : !m
        %r = vector.gather %x[%c0, %c1][%j], %mask, %v
          : tensor<4x6xi32>, !m, vector<4x6xi1>, !m into !m""",
        np.where(MASK[0] & MASK[1], X.ravel()[X * X % 20 + 1], X),
    ),
    "padding": (
        """%r = vector.transfer_read %x[%n, %c3], %pad
          {permutation_map = affine_map<(i, j) -> (j, 0, i)>}
          : tensor<4x6xi32>, vector<4x2x3xi32>""",
        np.pad(X[2:, 3:], (0, 1), constant_values=-9).T[:, None].repeat(2, 1),
    ),
    "loops": (
        """%s:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %v, %k = %pad) -> (!m, i32) {
          %b = vector.broadcast %k : i32 to !m
          %first = arith.cmpi eq, %i, %c0 : index
          %c = scf.if %first -> !m { %d = arith.addi %a, %b : !m  scf.yield %d : !m }
                             else { %d = arith.muli %a, %b : !m  scf.yield %d : !m }
          scf.yield %c, %k : !m, i32
        }
        %r, %count = scf.while (%a = %s#0, %i = %c0) : (!m, index) -> (!m, index) {
          %more = arith.cmpi slt, %i, %n : index
          scf.condition(%more) %a, %i : !m, index
        } do { ^body(%a: !m, %i: index):
          %b = arith.addi %a, %v : !m
          %j = arith.addi %i, %c1 : index
          scf.yield %b, %j : !m, index
        }""",
        (X - 9) * -9 + 2 * X,
    ),
}


@pytest.fixture(params=["unrolled", "in loops"])
def either_form(request, monkeypatch):
    """Treats small vectors as it does those that are too large for registers."""
    if request.param == "in loops":
        monkeypatch.setattr(Pieces, "unrolls", lambda self, count, *_: count == 1)


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.sampled(one_in=7)
def test_operations(name, either_form):
    body, wanted = OPERATIONS[name]
    wanted = np.asarray(wanted, getattr(wanted, "dtype", "int32"))
    result = "x".join([*map(str, wanted.shape), f"i{8 * wanted.itemsize}"])
    np.testing.assert_array_equal(on_vector(body, result)(X, 2), wanted, strict=True)


WRITES = {
    "a row": ("6", "", changed(0, 7)),
    "a column": ("6", "{permutation_map = affine_map<(i, j) -> (i)>}", changed((..., 0), 7)),
    "transposed": (
        "4x6",
        "{permutation_map = affine_map<(i, j) -> (j, i)>}",
        changed((..., slice(4)), 7),
    ),
    "masked": ("4x6", ", %mask", changed(MASK[0] & MASK[1], 7)),
}


@pytest.mark.parametrize("name", WRITES)
@pytest.mark.sampled
def test_a_write_keeps_the_other_elements(name, either_form):
    shape, rest, wanted = WRITES[name]
    body = f"""%v = arith.constant dense<7> : vector<{shape}xi32>
    %mask = vector.create_mask %c3, %n : vector<4x6xi1>
    %y = vector.transfer_write %v, %x[%c0, %c0] {rest} : vector<{shape}xi32>, tensor<4x6xi32>"""
    x = X.copy()
    np.testing.assert_array_equal(compiled(body, "4x6xi32")(x, 2), wanted)
    np.testing.assert_array_equal(x, X)


@pytest.mark.costly
def test_scatter():
    body = """%i = arith.constant dense<[7, 0, 99]> : vector<3xi32>
    %m = vector.create_mask %n : vector<3xi1>
    %y = vector.scatter %x[%c0, %c1][%i], %m, %i
      : tensor<4x6xi32>, vector<3xi32>, vector<3xi1>, vector<3xi32> -> tensor<4x6xi32>"""
    scatter, x = compiled(body, "4x6xi32"), X.copy()
    np.testing.assert_array_equal(scatter(x, 2), changed(([1, 0], [2, 1]), [7, 0]))
    np.testing.assert_array_equal(x, X)
    with pytest.raises(IndexError, match="index 100 is out of range for 24 elements"):
        scatter(x, 3)


READ = "%r = vector.transfer_read %x[%c0, %n], %pad"
MISTAKES = {
    "in_bounds": (f"{READ} {{in_bounds = [true]}} : tensor<4x6xi32>, vector<4xi32>", 2, [3, -1]),
    "a mask of data": (
        f"""%m = arith.constant dense<[false, true, true, false]> : vector<4xi1>
        {READ}, %m {{in_bounds = [true]}} : tensor<4x6xi32>, vector<4xi32>""",
        3,
        [4, -2],
    ),
    "another axis": (
        "%r = vector.transfer_read %x[%n, %c0], %pad : tensor<4x6xi32>, vector<4xi32>",
        3,
        [4, -1],
    ),
    "gather": (
        """%m = vector.constant_mask [2] : vector<4xi1>
        %i = arith.constant dense<[0, 1, 99, 99]> : vector<4xi32>
        %r = vector.gather %x[%c3, %n][%i], %m, %i
          : tensor<4x6xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>""",
        4,
        [5, -19],
    ),
    "extract": (
        """%s = vector.extract %row[%n] : i32 from vector<6xi32>
        %r = vector.broadcast %s : i32 to vector<4xi32>""",
        5,
        [6, -1],
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
@pytest.mark.sampled
def test_out_of_bounds(name):
    body, good, bad = MISTAKES[name]
    function = on_vector(body, "4xi32")
    function(X, good)
    for n in bad:
        with pytest.raises(
            IndexError, match=r"vector\.\w+ on line \d+: index -?\d+ is out of range"
        ):
            function(X, n)


def test_division_by_zero():
    with pytest.raises(ValueError, match="cannot divide 0 by 0"):
        on_vector("%r = arith.divsi %v, %v : !m", "4x6xi32")(X, 0)


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("type", "message"), [("[4]xi32", "not a scalable one"), ("4096x1024xi32", "tile before")]
)
def test_refused_types(type, message):
    body = f"%w = vector.broadcast %pad : i32 to vector<{type}>  %r = arith.addi %v, %v : !m"
    with pytest.raises(ValueError, match=rf"line 8: vector.broadcast on vector.*{message}"):
        on_vector(body, "4x6xi32")


@pytest.mark.cpu_only
@pytest.mark.costly
def test_too_much_code_is_refused():
    body = """%a = vector.step : vector<99999xindex>
    %b = vector.insert %n, %a[7] : index into vector<99999xindex>
    %i = vector.interleave %a, %b : vector<99999xindex> -> vector<199998xindex>
    %r = arith.index_cast %i : vector<199998xindex> to vector<199998xi32>"""
    with pytest.raises(
        ValueError, match=r"arith.index_cast on vector<199998xi32> is too much code"
    ):
        on_vector(body, "199998xi32")


def test_forall_with_bounds_and_two_outputs():
    """Its steps drop an axis, start from a constant, and use a vector from outside the loop."""
    function = compiled(
        """%k = arith.constant dense<[[1, 2], [3, 4], [5, 6], [7, 8]]> : tensor<4x2xi32>
        %v = vector.transfer_read %x[%c0, %c0], %pad : tensor<4x6xi32>, vector<2xi32>
        %s:2 = scf.forall (%i, %j) = (1, 0) to (%n, 2) step (2, 1)
            shared_outs(%a = %x, %b = %k) -> (tensor<4x6xi32>, tensor<4x2xi32>) {
          %at = affine.apply affine_map<(j) -> (3 * j)>(%j)
          %e = tensor.empty() : tensor<2xi32>
          %two = vector.transfer_write %v, %e[%c0] : vector<2xi32>, tensor<2xi32>
          %one = tensor.extract_slice %x[%i, %j] [1, 1] [1, 1] : tensor<4x6xi32> to tensor<i32>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %two into %a[%i, %at] [1, 2] [1, 2]
              : tensor<2xi32> into tensor<4x6xi32>
            tensor.parallel_insert_slice %one into %b[%i, %j] [1, 1] [1, 1]
              : tensor<i32> into tensor<4x2xi32>
          }
        } {mapping = [#gpu.block<y>, #gpu.block<x>]}
        %y = tensor.concat dim(1) %s#0, %s#1 : (tensor<4x6xi32>, tensor<4x2xi32>) -> tensor<4x8xi32>
        """,
        "4x8xi32",
    )
    for n in (-5, 2, 5):
        wanted, rows = np.hstack([X, np.arange(1, 9).reshape(4, 2)]), slice(1, max(n, 0), 2)
        wanted[rows, [0, 2, 3, 5]], wanted[rows, 6:] = X[0, [0, 1, 0, 1]], X[rows, :2]
        np.testing.assert_array_equal(function(X, n), wanted)
    with pytest.raises(IndexError, match="must lie within axis 0"):
        function(X, 6)
