"""Kernels on memrefs, against upstream's scalar code and NumPy, and what their callers see."""

import re

import numpy as np
import pytest
from memref_programs import SHAPES, Program, run_upstream
from mlir import ir, passmanager
from numpy.testing import assert_allclose, assert_array_equal

import linfuse as lf

ALIASES = """!v = memref<?xf32>
!m = memref<?x?xf32>
!sv = memref<?xf32, strided<[?], offset: ?>>
!sm = memref<?x?xf32, strided<[?, 1], offset: ?>>
!row = memref<?xf32, strided<[1], offset: ?>>
#same = affine_map<(i) -> (i)>
"""
CONSTANTS = " ".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 4))
FIRST_LINE = ALIASES.count("\n") + 2


def main(arguments, body, outside="", results=""):
    """A module whose `body` starts on FIRST_LINE, with %n the first size of %x."""
    type = re.search(r"%x: (!\w+|memref<[^<>]*(<.*?>)?>)", arguments)[1]
    size = "" if type == "memref<f32>" else f"%n = memref.dim %x, %c0 : {type}"
    start = f"{CONSTANTS} %one = arith.constant 1.0 : f32 {size}"
    end = "" if " return " in body else "return"
    return (
        f"{ALIASES}func.func @main({arguments}) {results} {{ {start}\n{body}\n{end} }}\n{outside}"
    )


def numbers(*shapes):
    rng = np.random.default_rng(0)
    return [np.asarray(rng.integers(0, 5, shape), "f4") for shape in shapes]


def loop(body):
    return f"scf.for %i = %c0 to %n step %c1 {{ {body} }}"


ADD = main("%x: !v, %y: !v", "linalg.add ins(%x, %y : !v, !v) outs(%y : !v)")
RUNNING_SUM = main(
    "%x: !v",
    """scf.for %i = %c1 to %n step %c1 {
    %j = arith.subi %i, %c1 : index
    %a = memref.load %x[%j] : !v  %b = memref.load %x[%i] : !v
    %s = arith.addf %a, %b : f32  memref.store %s, %x[%i] : !v }""",
)
TILE = """%size = affine.min affine_map<(i)[n] -> (4, n - i)>(%i)[%n]
    %k = memref.dim %y, %c1 : !m  %l = memref.dim %z, %c1 : !m
    %a = memref.subview %x[%i, 0] [%size, %k] [1, 1] : !m to !sm
    %c = memref.subview %z[%i, 0] [%size, %l] [1, 1] : !m to !sm
    linalg.matmul ins(%a, %y : !sm, !m) outs(%c : !sm)"""
TILED = main("%x: !m, %y: !m, %z: !m", f"scf.for %i = %c0 to %n step %c4 {{ {TILE} }}")
FORALL = main("%x: !m, %y: !m, %z: !m", f"scf.forall (%i) = (0) to (%n) step (4) {{ {TILE} }}")
AFFINE = main(
    "%x: !m, %y: !m, %z: !m",
    """affine.for %i = 0 to %n { affine.for %j = 0 to 5 { affine.for %k = 0 to 5 {
    %a = affine.load %x[%i, %k] : !m  %b = affine.load %y[%k, %j] : !m
    %c = affine.load %z[%i, %j] : !m
    %p = arith.mulf %a, %b : f32  %s = arith.addf %c, %p : f32
    affine.store %s, %z[%i, %j] : !m } } }""",
)
PRODUCT = [(10, 5), (5, 5), (10, 5)]
BIN = "%w = arith.fptosi %a : f32 to i64  %b = arith.index_cast %w : i64 to index"

KERNELS = {
    "read and written": (ADD, [37, 37]),
    "no elements": (ADD, [0, 0]),
    "running sum": (RUNNING_SUM, [37]),
    "tiled": (TILED, PRODUCT),
    "forall": (FORALL, PRODUCT),
    "affine": (AFFINE, PRODUCT),
    "affine, no steps": (AFFINE, [(0, 5), (0, 0), (0, 0)]),
    "rows": (
        main(
            "%x: !m, %y: !v",
            loop("""%r = memref.subview %x[%i, 1] [1, %c4] [1, 1] : !m to !row
            linalg.add ins(%r, %y : !row, !v) outs(%r : !row)"""),
        ),
        [(3, 6), 4],
    ),
    "overlapping tiles": (
        main(
            "%x: !v",
            """scf.forall (%i) in (8) { %r = memref.subview %x[%i] [%c2] [1] : !v to !row
            %old = memref.atomic_rmw addf %one, %r[%c1] : (f32, !row) -> f32 }""",
        ),
        [9],
    ),
    "guarded stencil": (
        main(
            "%x: !v, %y: !v",
            """affine.parallel (%i) = (0) to (40) {
            affine.if affine_set<(i)[n] : (i - 1 >= 0, n - i - 1 >= 0)>(%i)[%n] {
            %a = affine.load %x[%i - 1] : !v  affine.store %a, %y[%i] : !v } }""",
        ),
        [37, 37],
    ),
    "parallel sum": (
        main(
            "%x: !m, %y: memref<f32>",
            """%t = scf.parallel (%i, %j) = (%c0, %c1) to (%n, %c4) step (%c1, %c2)
              init (%one) -> f32 {
            %a = memref.load %x[%i, %j] : !m  memref.store %one, %x[%i, %j] : !m
            scf.reduce(%a : f32) { ^bb0(%l: f32, %r: f32):
              %s = arith.addf %l, %r : f32  scf.reduce.return %s : f32 } }
            memref.store %t, %y[] : memref<f32>""",
        ),
        [(3, 4), ()],
    ),
    "atomics": (
        main(
            "%x: !v, %y: !v",
            f"""scf.forall (%i) in (%n) {{ %a = memref.load %x[%i] : !v  {BIN}
            %old = memref.atomic_rmw addf %one, %y[%b] : (f32, !v) -> f32
            memref.store %old, %x[%i] : !v }}""",
        ),
        [37, 5],
    ),
    "a body that stores": (
        main(
            "%x: !v, %y: !v",
            f"""linalg.generic {{indexing_maps = [#same], iterator_types = ["parallel"]}}
            outs(%x : !v) {{ ^bb0(%a: f32): {BIN}
            %old = memref.load %y[%b] : !v  %new = arith.addf %old, %one : f32
            memref.store %new, %y[%b] : !v  linalg.yield %old : f32 }}""",
        ),
        [37, 5],
    ),
    "a variable and a while": (
        main(
            "%x: !v",
            """%t = memref.alloca() : memref<f32>  memref.store %one, %t[] : memref<f32>
            %e:2 = scf.while (%i = %c0, %p = %x) : (index, !v) -> (!v, index) {
              %go = arith.cmpi slt, %i, %n : index  scf.condition(%go) %p, %i : !v, index
            } do { ^bb0(%q: !v, %j: index):
              %a = memref.load %q[%j] : !v  %b = memref.load %t[] : memref<f32>
              memref.store %b, %q[%j] : !v  memref.store %a, %t[] : memref<f32>
              %k = arith.addi %j, %c1 : index  scf.yield %k, %q : index, !v }""",
        ),
        [9],
    ),
    "two buffers take turns": (
        main(
            "%x: !v",
            """%a = memref.alloc(%n) : !v  %b = memref.alloc(%n) : !v
            memref.copy %x, %a : !v to !v  memref.copy %x, %b : !v to !v
            %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a, %q = %b) -> (!v, !v) {
              linalg.add ins(%p, %q : !v, !v) outs(%q : !v)  scf.yield %q, %p : !v, !v }
            memref.copy %r#0, %x : !v to !v  memref.dealloc %a : !v  memref.dealloc %b : !v""",
        ),
        [5],
    ),
    **{
        f"two arguments take {steps} turns": (
            main(
                "%x: !v, %y: !v, %z: !v",
                """%r:3 = scf.for %i = %c1 to %n step %c2 iter_args(%p = %x, %s = %one, %q = %y)
                  -> (!v, f32, !v) {
                linalg.add ins(%p, %q : !v, !v) outs(%q : !v)  memref.store %s, %p[%i] : !v
                %t = arith.addf %s, %s : f32  scf.yield %q, %t, %p : !v, f32, !v }
                memref.copy %r#0, %z : !v to !v  memref.store %r#1, %z[%c0] : !v""",
            ),
            [2 * steps + 1] * 3,
        )
        for steps in (0, 3, 4)
    },
    "a select that is read": (
        main(
            "%x: !v, %y: !v, %z: !v",
            """%few = arith.cmpi slt, %n, %c4 : index  %p = arith.select %few, %x, %y : !v
            memref.copy %p, %z : !v to !v""",
        ),
        [5, 5, 5],
    ),
    "a call and a global": (
        main(
            "%x: memref<2xf32>",
            """%g = memref.get_global @g : memref<2xf32>
            call @f(%g, %x) : (memref<2xf32>, memref<2xf32>) -> ()""",
            """memref.global "private" constant @g : memref<2xf32> = dense<[3.0, 7.0]>
            func.func private @f(%a: memref<2xf32>, %b: memref<2xf32>) {
            linalg.mul ins(%a, %b : memref<2xf32>, memref<2xf32>) outs(%b : memref<2xf32>)
            return }""",
        ),
        [2],
    ),
    "reinterpreted": (
        main(
            "%x: !v, %y: !m",
            """%base, %at, %sizes:2, %strides:2 = memref.extract_strided_metadata %y
              : !m -> memref<f32>, index, index, index, index, index
            %a = memref.reinterpret_cast %x to offset: [%c1], sizes: [2, 3], strides: [%c2, 1]
              : !v to !sm
            %b = memref.reinterpret_cast %base to offset: [%c2], sizes: [2, 3],
              strides: [%strides#0, 1] : memref<f32> to !sm
            linalg.add ins(%a, %b : !sm, !sm) outs(%b : !sm)
            linalg.add ins(%a, %b : !sm, !sm) outs(%a : !sm)""",
        ),
        [9, (3, 5)],
    ),
    "reshaped": (
        main(
            "%x: !v, %y: !m",
            """%shape = memref.alloca() : memref<2xindex>
            memref.store %c2, %shape[%c0] : memref<2xindex>
            memref.store %c4, %shape[%c1] : memref<2xindex>
            %a = memref.reshape %x(%shape) : (!v, memref<2xindex>) -> !m
            linalg.transpose ins(%y : !m) outs(%a : !m) permutation = [1, 0]""",
        ),
        [8, (4, 2)],
    ),
    "a view of new bytes": (
        main(
            "%x: !v",
            """%bytes = arith.muli %n, %c4 : index  %b = memref.alloc(%bytes) : memref<?xi8>
            %t = memref.view %b[%c0][%n] : memref<?xi8> to !v
            linalg.square ins(%x : !v) outs(%t : !v)  linalg.add ins(%x, %t : !v, !v) outs(%x : !v)
            memref.dealloc %b : memref<?xi8>""",
        ),
        [9],
    ),
    "a view in a loop": (
        main(
            "%x: !v",
            "%b = memref.alloca() : memref<8xi8>"
            + loop("""%t = memref.view %b[%c4][] : memref<8xi8> to memref<f32>
            %later = arith.cmpi ne, %i, %c0 : index  %a = memref.load %x[%i] : !v
            scf.if %later { %old = memref.load %t[] : memref<f32>  memref.store %old, %x[%i] : !v }
            memref.store %a, %t[] : memref<f32>"""),
        ),
        [9],
    ),
    "no axes": (
        main(
            "%x: memref<f32>",
            """%a = memref.expand_shape %x [] output_shape [1, 1] : memref<f32> into memref<1x1xf32>
            linalg.square ins(%a : memref<1x1xf32>) outs(%a : memref<1x1xf32>)""",
        ),
        [()],
    ),
    "vectors": (
        main(
            "%x: !m",
            loop("""%r = memref.subview %x[%i, 1] [1, %c4] [1, 1] : !m to !row
            %a = vector.transfer_read %r[%c2], %one : !row, vector<4xf32>
            %b = vector.load %x[%i, %c0] : !m, vector<4xf32>
            %s = arith.addf %a, %b : vector<4xf32>
            vector.store %s, %r[%c0] : !row, vector<4xf32>"""),
        ),
        [(3, 6)],
    ),
}


def compare_with_upstream(text, arrays):
    expected = list(map(np.copy, arrays))
    run_upstream(text, *expected)
    assert lf.compile(text)(*arrays) == ()
    for got, wanted in zip(arrays, expected, strict=True):
        assert_array_equal(got, wanted, err_msg=text)


@pytest.mark.sampled
@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_does_what_upstreams_loops_do(name, target):
    text, shapes = KERNELS[name]
    compare_with_upstream(text, numbers(*shapes))


@pytest.mark.sampled(one_in=13)
@pytest.mark.parametrize("seed", range(13))
def test_random_views_do_what_upstreams_loops_do(seed, target, rng):
    arrays = [rng.integers(-99, 99, shape, dtype="i4") for shape in SHAPES]
    compare_with_upstream(Program(seed, 3).text, [*arrays, np.arange(32)])


IN_PLACE = {
    "generic": ADD,
    "stores": RUNNING_SUM,
    "tiles": TILED,
    "rows": KERNELS["rows"][0],
    "a strided argument, collapsed": main(
        "%x: !sm",
        "%all = memref.collapse_shape %x [[0, 1]] : !sm into !sv "
        + loop("""%r = memref.subview %all[%i] [%c2] [1] : !sv to !sv
        linalg.square ins(%r : !sv) outs(%r : !sv)"""),
    ),
    "product": main(
        "%x: !m, %y: !m",
        "linalg.fill ins(%one : f32) outs(%y : !m) "
        "linalg.matmul ins(%x, %x : !m, !m) outs(%y : !m)",
    ),
}


def scheduled(text):
    with ir.Context():
        lf.passes.run(module := ir.Module.parse(text), "scheduled")
        return str(module)


@pytest.mark.parametrize("name", IN_PLACE)
def test_writes_are_in_place(name):
    assert "memref.alloc" not in scheduled(IN_PLACE[name])


def test_independent_steps_become_a_kernel():
    assert "linfuse.schedule" in scheduled(AFFINE)
    assert "scf.forall" in scheduled(FORALL)


@pytest.mark.costly
def test_what_upstream_bufferizes_gives_the_same(target):
    text = """func.func @main(%x: tensor<?x4xf32>, %n: index)
      -> (tensor<?x6xf32>, tensor<?x4xf32>) {
      %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      %padded = tensor.pad %x low[0, 1] high[0, 1] { ^bb0(%i: index, %j: index):
        tensor.yield %zero : f32 } : tensor<?x4xf32> to tensor<?x6xf32>
      %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %x)
          -> (tensor<?x4xf32>, tensor<?x4xf32>) {
        %s = linalg.add ins(%a, %b : tensor<?x4xf32>, tensor<?x4xf32>) outs(%a : tensor<?x4xf32>)
          -> tensor<?x4xf32>
        scf.yield %b, %s : tensor<?x4xf32>, tensor<?x4xf32> }
      return %padded, %r#1 : tensor<?x6xf32>, tensor<?x4xf32> }"""
    [x] = numbers((3, 4))
    for options in ("", "bufferize-function-boundaries"):
        with ir.Context():
            module = ir.Module.parse(text)
            passes = (
                f"builtin.module(one-shot-bufferize{{allow-return-allocs-from-loops {options}}})"
            )
            passmanager.PassManager.parse(passes).run(module.operation)
        padded, last = lf.compile(str(module))(x.copy(), 4)
        assert_array_equal(padded, np.pad(x, [(0, 0), (1, 1)]))
        assert_array_equal(last, 8 * x)


def test_tensors_and_memrefs_mix():
    text = main(
        "%t: tensor<?x?xf32>, %x: !m, %s: f32",
        """%old = bufferization.clone %x : !m to !m
        bufferization.materialize_in_destination %t in writable %x : (tensor<?x?xf32>, !m) -> ()
        linalg.softmax dimension(1) ins(%x : !m) outs(%x : !m)
        memref.store %s, %old[%c0, %c0] : !m
        return %old, %x : !m, !m""",
        results="-> (!m, !m)",
    )
    t, x = numbers((2, 3), (2, 3))
    expected = np.where([[1, 0, 0], [0, 0, 0]], 9, x)
    old, new = lf.compile(text)(t, x, 9.0)
    assert_array_equal(old, expected)
    assert_allclose(x, np.exp(t) / np.exp(t).sum(1, keepdims=True), rtol=1e-6)
    assert_array_equal(new, x)
    assert not np.shares_memory(new, x)


@pytest.mark.parametrize("type", ["!v", "!sv", "memref<?xf32, strided<[3], offset: 2>>"])
def test_what_callers_may_pass(type):
    add = lf.compile(ADD.replace(": !v", f": {type}").replace(", !v)", f", {type})"))
    x, whole = np.broadcast_to(np.float32(1), 4), np.zeros(8, "f4")
    for _ in range(3):  # Later calls go through the dispatcher.
        add(x, whole[::-2])
        add(np.ones(4, "f4"), np.ones(4, "f4"))
    assert_array_equal(whole, [0, 3] * 4)
    frozen = np.ones(4, "f4")
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="argument 1, so that must be writable"):
        add(np.ones(4, "f4"), frozen)
    for read in (whole[:4], whole[1:5]):
        with pytest.raises(ValueError, match="must not overlap argument 0"):
            add(read, whole[:4])
    with pytest.raises(TypeError, match="must be an array, got list"):
        add(x, [0.0] * 4)
    assert_array_equal(whole, [0, 3] * 4)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("body", "error", "name"),
    [
        ("%a = memref.load %x[%n] : !v  memref.store %a, %y[%c0] : !v", IndexError, "memref.load"),
        (loop("memref.store %one, %y[%i] : !v"), IndexError, "memref.store"),
        ("affine.for %i = 0 to 9 { affine.store %one, %y[%i] : !v }", IndexError, "affine.store"),
        ("memref.copy %x, %y : !v to !v", ValueError, "memref.copy"),
        (
            "%p = memref.subview %x[%c0] [%c2] [1] : !v to !row  memref.store %one, %p[%c2] : !row",
            IndexError,
            "memref.store",
        ),
        (
            "%p = memref.subview %y[%c1] [%n] [1] : !v to !row  memref.copy %x, %p : !v to !row",
            IndexError,
            "memref.subview",
        ),
        (
            "%p = memref.expand_shape %y [[0, 1]] output_shape [%c2, %c2] : !v into !m "
            "memref.store %one, %p[%c1, %c1] : !m",
            ValueError,
            "memref.expand_shape",
        ),
    ],
)
def test_a_failed_check_names_what_the_user_wrote(body, error, name, target):
    with pytest.raises(error, match=f"{name} on line {FIRST_LINE}:"):
        lf.compile(main("%x: !v, %y: !v", body))(*numbers(5, 3))


CHOICE = "%few = arith.cmpi slt, %n, %c4 : index  %p = arith.select %few, %x, %y : !v"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"{CHOICE} memref.store %one, %p[%c0] : !v", "arith.select on line 8 chooses"),
        (
            f"{CHOICE} memref.store %one, %x[%c0] : !v  memref.copy %p, %y : !v to !v",
            "line 8: memref.copy uses a buffer that may have been written through another",
        ),
        ("%p = memref.realloc %x(%c4) : !v to !v", "line 8: memref.realloc is not supported"),
        ("%p = memref.cast %x : !v to memref<*xf32>", "line 8: memref.cast .* must have a rank"),
        ("%p = memref.alloc() : memref<2xf32, 3>", "line 8: memref.alloc .* memory space"),
        (
            "%p = memref.get_global @g : memref<f32>  memref.store %one, %p[] : memref<f32>",
            "line 8: memref.store writes the memref.global @g",
        ),
    ],
)
def test_what_tensors_cannot_say_is_refused(body, message):
    with pytest.raises(ValueError, match=message):
        lf.compile(main("%x: !v, %y: !v", body, "memref.global @g : memref<f32> = dense<1.0>"))


def test_a_global_may_be_a_resource():
    blob = "0x04000000" + np.float32([3, 7]).tobytes().hex()
    text = main(
        "%x: memref<2xf32>",
        """%g = memref.get_global @g : memref<2xf32>
        memref.copy %g, %x : memref<2xf32> to memref<2xf32>""",
        f"""memref.global constant @g : memref<2xf32> = dense_resource<w>
        {{-# dialect_resources: {{ builtin: {{ w: "{blob}" }} }} #-}}""",
    )
    lf.compile(text)(x := np.zeros(2, "f4"))
    assert_array_equal(x, [3, 7])
