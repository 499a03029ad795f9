"""Counts, first hits and bisections, as other producers write them, against the same as written."""

import itertools
import tracemalloc

import numpy as np
import pytest
from linalg_text import parsed
from numpy import inf, nan
from reference import assert_same

import linfuse as lf

pytestmark = pytest.mark.usefixtures("target")

ARGMAX = """%t = arith.uitofp %c : i1 to f32
  %v = arith.maximumf %t, %value : f32
  %better = arith.cmpf {}, %t, %value : f32
  %p = arith.select %better, %k, %place : i64"""
KEEP = "%v = arith.maximumf %value, %zero : f32\n"
SEARCHED = {
    "count": KEEP + "%n = arith.extui %c : i1 to i64\n%p = arith.addi %place, %n : i64",
    "weighted": KEEP
    + "%n = arith.select %c, %three, %last : i64\n%p = arith.addi %n, %place : i64",
    "float count": """%t = arith.uitofp %c : i1 to f32
      %v = arith.addf %value, %t : f32
      %p = arith.maxsi %place, %three : i64""",
    "first hit": ARGMAX.format("ogt"),
    "last hit": ARGMAX.format("oge"),
    "least": KEEP + "%n = arith.select %c, %k, %last : i64\n%p = arith.minui %place, %n : i64",
    "any later": KEEP + "%p = arith.select %c, %k, %place : i64",
    "ties by position": """%t = arith.uitofp %c : i1 to f32
      %stays = arith.cmpf ogt, %value, %t : f32
      %v = arith.select %stays, %value, %t : f32
      %tie = arith.cmpf oeq, %value, %t : f32
      %earlier = arith.cmpi ult, %place, %k : i64
      %wins = arith.andi %tie, %earlier : i1
      %keeps = arith.ori %stays, %wins : i1
      %p = arith.select %keeps, %place, %k : i64""",
    "from the second step": """%t = arith.uitofp %c : i1 to f32
      %v = arith.maximumf %t, %value : f32
      %tie = arith.cmpf oeq, %value, %t : f32
      %later = arith.cmpi ugt, %place, %k : i64
      %takes = arith.andi %tie, %later : i1
      %p = arith.select %takes, %k, %place : i64""",
}
NOT_SEARCHED = {
    "parity": KEEP + "%n = arith.extui %c : i1 to i64\n%p = arith.xori %place, %n : i64",
    "sum of places": KEEP
    + "%n = arith.select %c, %k, %three : i64\n%p = arith.addi %place, %n : i64",
    "sum of keys": """%t = arith.select %c, %key, %zero : f32
      %v = arith.addf %value, %t : f32
      %p = arith.maxsi %place, %three : i64""",
    "one step": KEEP
    + """%third = arith.cmpi eq, %k, %three : i64
      %both = arith.andi %third, %c : i1
      %p = arith.select %both, %k, %place : i64""",
    "wrapping counter": KEEP
    + """%low = arith.trunci %k : i64 to i8
      %wide = arith.extsi %low : i8 to i64
      %n = arith.select %c, %wide, %last : i64
      %p = arith.maxsi %place, %n : i64""",
}


def reduction(body, test="cmpf ole, %x, %key", rows="?", keys="?", flag=""):
    """Each row of %xs has its own keys. The states start from arguments."""
    xs, places = f"tensor<{rows}x?xf32>", f"tensor<{rows}x?xi64>"
    sequences = f"tensor<{rows}x{keys}xf32>"
    return f"""
    #own = affine_map<(r, i, k) -> (r, i)>
    func.func @main(%xs: {xs}, %keys: {sequences}, %values: {xs}, %places: {places})
        -> ({xs}, {places}) {{
      %zero = arith.constant 0.0 : f32
      %three = arith.constant 3 : i64
      %last = arith.constant -1 : i64
      %r:2 = linalg.generic {{indexing_maps = [#own, affine_map<(r, i, k) -> (r, k)>, #own, #own],
          iterator_types = ["parallel", "parallel", "reduction"] {flag}}}
          ins(%xs, %keys : {xs}, {sequences}) outs(%values, %places : {xs}, {places}) {{
      ^bb0(%x: f32, %key: f32, %value: f32, %place: i64):
        %counter = linalg.index 2 : index
        %k = arith.index_cast %counter : index to i64
        %c = arith.{test} : f32
        {body}
        linalg.yield %v, %p : f32, i64
      }} -> ({xs}, {places})
      return %r#0, %r#1 : {xs}, {places}
    }}"""


def assert_both_same(got, wanted, note=""):
    for own, other in zip(got, wanted, strict=True):
        assert_same(own, other, note)


def has_search(text):
    lf.passes.run(module := parsed(text), "fused")
    return "linfuse.sorted" in str(module)


def sequences(rng, shape):
    """Sorted with ties, and then each way of being out of order."""
    keys = np.sort(rng.integers(-9, 9, shape).astype("f4"))
    yield keys
    if keys.size:
        yield np.where(keys == keys.max(), inf, np.where(keys == 0, -0.0, keys)).astype("f4")
        yield keys[..., ::-1].copy()
        for place, odd in ((-1, nan), (0, nan), (-1, -20)):
            changed = keys.copy()
            changed.flat[place] = odd
            yield changed


def queries(rng, shape):
    return rng.choice(np.array([*range(-10, 10), 0.5, -0.0, nan, inf, -inf], "f4"), shape)


def check_reduction(rng, body, lengths, **options):
    found = lf.compile(reduction(body, **options))
    written = lf.compile(reduction(body, flag=", linfuse.unsorted", **options))
    for length in lengths:
        for keys in sequences(rng, (2, length)):
            xs = queries(rng, (2, 70))
            starts = (
                rng.choice(np.array([-inf, 0, 1], "f4"), xs.shape),
                rng.integers(-1, 3, xs.shape),
            )
            assert_both_same(found(xs, keys, *starts), written(xs, keys, *starts), str(keys))


@pytest.mark.parametrize("name", SEARCHED)
@pytest.mark.parametrize(
    "test", ["ole, %x, %key", "ugt, %x, %key", "olt, %key, %x", "uge, %key, %x"]
)
@pytest.mark.sampled(one_in=20)
def test_a_reduction_gives_what_it_says_in_any_order_of_keys(name, test, rng):
    assert has_search(reduction(SEARCHED[name], f"cmpf {test}"))
    check_reduction(rng, SEARCHED[name], (0, 1, 2, 3, 17, 300), test=f"cmpf {test}")


@pytest.mark.sampled
def test_a_static_number_of_keys(rng):
    check_reduction(rng, SEARCHED["first hit"], [40], rows=2, keys=40)


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", NOT_SEARCHED)
@pytest.mark.cheap
def test_a_reduction_in_which_any_step_can_matter_stays(name):
    assert not has_search(reduction(NOT_SEARCHED[name]))


@pytest.mark.cpu_only
def test_a_first_hit_whose_condition_is_negated():
    """The canonicalizer swaps the operands of such a select."""
    first_false = lf.compile("""
    func.func @main(%x: tensor<?xi1>, %start: tensor<i64>) -> tensor<i64> {
      %true = arith.constant true
      %none = arith.constant -1 : i64
      %r = linalg.generic {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> ()>],
          iterator_types = ["reduction"], linfuse.first}
          ins(%x : tensor<?xi1>) outs(%start : tensor<i64>) {
      ^bb0(%holds: i1, %so_far: i64):
        %counter = linalg.index 0 : index
        %k = arith.index_cast %counter : index to i64
        %fails = arith.xori %holds, %true : i1
        %term = arith.select %fails, %k, %none : i64
        %least = arith.minui %so_far, %term : i64
        linalg.yield %least : i64
      } -> tensor<i64>
      return %r : tensor<i64>
    }""")
    assert first_false(np.arange(1000) != 700, np.array(-1)) == 700


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float64"])
@pytest.mark.sampled
def test_numpy_code_is_searched_too(dtype, rng):
    def encode(x, edges):
        above = x[:, None] >= edges
        return above.sum(1) + 1, np.argmin(above, axis=1)

    jitted, x = lf.jit(encode), rng.integers(0, 250, 3000).astype(dtype)
    for length in (9, 700):
        edges = rng.integers(0, 250, length).astype(dtype)
        for keys in (np.sort(edges), edges):
            assert_both_same(jitted(x, keys), encode(x, keys))
    assert "linfuse.sorted" in jitted.lower(x, edges).ir("fused")


def elementwise(name, inputs, type, body):
    """A generic over 50 elements, each of which is named like its tensor, with an e."""
    maps = ", ".join(["affine_map<(i) -> (i)>"] * (len(inputs) + 1))
    tensors = ", ".join(f"tensor<50x{own}>" for own in inputs.values())
    elements = "".join(f"{value}e: {own}, " for value, own in inputs.items())
    return f"""{name}_empty = tensor.empty() : tensor<50x{type}>
      {name} = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
          ins({", ".join(inputs)} : {tensors}) outs({name}_empty : tensor<50x{type}>) {{
      ^bb0({elements}%unused: {type}):
        {body}
        linalg.yield %r : {type}
      }} -> tensor<50x{type}>"""


def bisection(length, steps, predicate="ole"):
    ints = "tensor<50xi32>"
    middle = """%width = arith.subi %highe, %lowe : i32
        %half = arith.divui %width, %two : i32
        %r = arith.addi %lowe, %half : i32"""
    left = f"""%at = arith.index_cast %middlee : i32 to index
        %above = arith.maxsi %at, %c0 : index
        %within = arith.minsi %above, %last : index
        %key = tensor.extract %keys[%within] : tensor<{length}xf32>
        %r = arith.cmpf {predicate}, %xe, %key : f32"""
    return f"""
    func.func @main(%x: tensor<50xf32>, %keys: tensor<{length}xf32>) -> ({ints}, {ints}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %two = arith.constant 2 : i32
      %last = arith.constant {length - 1} : index
      %steps = arith.constant {steps} : index
      %zeros = arith.constant dense<0> : {ints}
      %ends = arith.constant dense<{length}> : {ints}
      %found:2 = scf.for %step = %c0 to %steps step %c1 iter_args(%low = %zeros, %high = %ends)
          -> ({ints}, {ints}) {{
        {elementwise("%middle", {"%low": "i32", "%high": "i32"}, "i32", middle)}
        {elementwise("%left", {"%middle": "i32", "%x": "f32"}, "i1", left)}
        %lower = arith.select %left, %low, %middle : tensor<50xi1>, {ints}
        %upper = arith.select %left, %middle, %high : tensor<50xi1>, {ints}
        scf.yield %lower, %upper : {ints}, {ints}
      }}
      return %found#0, %found#1 : {ints}, {ints}
    }}"""


@pytest.mark.parametrize(
    ("length", "steps", "predicate", "is_searched"),
    [
        *((n, n.bit_length(), "ole", True) for n in (8, 15, 16, 300)),
        (33, 9, "olt", True),
        (16, 4, "ole", False),
        (16, 5, "oge", False),
    ],
)
@pytest.mark.sampled
def test_a_bisection_gives_what_it_says_in_any_order_of_keys(
    length, steps, predicate, is_searched, rng
):
    text = bisection(length, steps, predicate)
    assert has_search(text) == is_searched
    found = lf.compile(text)
    goes_left = {"ole": np.less_equal, "olt": np.less, "oge": np.greater_equal}[predicate]
    for keys, _ in itertools.product(sequences(rng, length), range(3)):
        x, low, high = queries(rng, 50), np.zeros(50, "i4"), np.full(50, length, "i4")
        for _ in range(steps):
            middle = (low + high) // 2
            left = goes_left(x, keys[middle])
            low, high = np.where(left, low, middle), np.where(left, middle, high)
        assert_both_same(found(x, keys), (low, high))


@pytest.mark.parametrize("order", ["%highe, %zero", "%zero, %highe"])
@pytest.mark.sampled(one_in=2)
def test_a_bisection_is_skipped_only_where_its_result_is_discarded(order, rng):
    ints = "tensor<50xi32>"
    choice = elementwise(
        "%either", {"%high": "i32"}, "i32", f"%r = arith.select %flag, {order} : i32"
    )
    choice = choice.replace("ins(%high", "ins(%found#1")
    text = bisection(16, 5).replace(f">) -> ({ints}, {ints}) {{", f">, %flag: i1) -> {ints} {{", 1)
    text = text.partition("return")[0] + "%zero = arith.constant 0 : i32\n"
    text += f"{choice}\nreturn %either : {ints} }}"
    assert has_search(text)
    chosen, plain = lf.compile(text), lf.compile(bisection(16, 5))
    for keys, flag in itertools.product(sequences(rng, 16), (False, True)):
        x, is_used = queries(rng, 50), flag == order.startswith("%high")
        assert_same(chosen(x, keys, flag), plain(x, keys)[1] * np.int32(is_used))


@pytest.mark.cpu_only
@pytest.mark.cheap
def test_keys_that_rely_on_a_check_are_not_read_before_it():
    text = """func.func @main(%x: tensor<?x50xi32>, %keys: tensor<16xi32>, %shifts: tensor<9xi32>,
        %which: tensor<?xi64>) -> tensor<?x50xi32> {
      %c0 = arith.constant 0 : i32  %c1 = arith.constant 1 : i32  %c5 = arith.constant 5 : i32
      %c15 = arith.constant 15 : i32  %c16 = arith.constant 16 : i32
      %r = linalg.generic {iterator_types = ["parallel", "parallel"],
          indexing_maps = [affine_map<(r, i) -> (r)>, affine_map<(r, i) -> (r, i)>]}
          ins(%which : tensor<?xi64>) outs(%x : tensor<?x50xi32>) {
      ^bb0(%w: i64, %v: i32):
        %row = arith.index_cast %w : i64 to index
        %shift = tensor.extract %shifts[%row] : tensor<9xi32>
        %counter = linalg.index 1 : index  %value = arith.index_cast %counter : index to i32
        %f:2 = scf.for %s = %c0 to %c5 step %c1 iter_args(%l = %c0, %h = %c16) -> (i32, i32) : i32 {
          %sum = arith.addi %l, %h : i32  %m = arith.shrsi %sum, %c1 : i32
          %above = arith.maxsi %m, %c0 : i32  %within = arith.minsi %above, %c15 : i32
          %at = arith.index_cast %within : i32 to index
          %k = tensor.extract %keys[%at] : tensor<16xi32>  %key = arith.addi %k, %shift : i32
          %left = arith.cmpi sle, %value, %key : i32
          %low = arith.select %left, %l, %m : i32  %high = arith.select %left, %m, %h : i32
          scf.yield %low, %high : i32, i32
        }
        linalg.yield %f#1 : i32
      } -> tensor<?x50xi32>
      return %r : tensor<?x50xi32>
    }"""
    assert not has_search(text)
    assert has_search(text.replace("%shifts[%row]", "%shifts[%row] {linfuse.in_bounds}"))


@pytest.mark.cpu_only
@pytest.mark.sampled
def test_the_edges_of_a_broadcast():
    """Its reads are inlined, and some of them are in the body of another broadcast."""
    x, y = np.arange(5.0), np.arange(7.0)
    padded = lf.jit(lambda x, y: lf.pad(x[:, None] * y, 2, mode="edge"))
    assert_same(padded(x, y), np.pad(x[:, None] * y, 2, mode="edge"))


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "other_use",
    [
        lambda hits, at: hits[:, -1],
        lambda hits, at: hits[at, at % 1000].sum(),
        lambda hits, at: hits.reshape(len(hits), 10, -1).any(2).sum(1),
    ],
    ids=["slice", "read", "reshape"],
)
@pytest.mark.sampled
def test_a_comparison_with_two_readers_is_not_stored(other_use, rng):
    def encode(x, edges, at):
        hits = x[:, None] <= edges
        return hits.sum(1) + other_use(hits, at)

    arguments = rng.random(20_000), rng.random(1000), rng.integers(0, 20_000, 50)
    jitted = lf.jit(encode)
    assert_same(jitted(*arguments), encode(*arguments))
    lf.empty_pool()
    tracemalloc.start()
    jitted(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
