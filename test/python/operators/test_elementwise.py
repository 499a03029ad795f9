import operator

import ml_dtypes
import numpy as np
import pytest
import reference
from numpy import inf, nan
from reference import (
    BFLOAT16,
    DTYPES,
    FLOATS,
    INTEGERS,
    LAYOUTS,
    LENGTHS,
    assert_all_same,
    assert_same,
    is_float,
)
from running import compiled

import linfuse as lf

COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
ARITHMETIC = ["add", "subtract", "multiply", "divide", "floor_divide", "remainder"]
BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor"]
UNARY = ["negative", "positive", "abs", "sqrt", "bitwise_invert"]


pytestmark = pytest.mark.usefixtures("quiet_numpy", "target")


def check(function, *args):
    """`function` takes a library and the arguments, and returns a dict of arrays."""
    assert_all_same(compiled(function)(*args), function(np, *args))


def is_defined(name, *operands):
    try:
        getattr(np, name)(*operands)
    except (TypeError, OverflowError):
        return False
    return True


def check_operators(names, *operands):
    names = [name for name in names if is_defined(name, *operands)]
    check(lambda xp, *args: {name: getattr(xp, name)(*args) for name in names}, *operands)


def operand_pairs(rng, first, second):
    """Each edge value with each, and then random ones."""
    edges = np.meshgrid(reference.edge_values(first), reference.edge_values(second))
    return [
        np.concatenate(
            [
                x.ravel(),
                reference.random_bits(rng, 999, x.dtype),
                reference.small(rng, 500, x.dtype),
            ]
        )
        for x in edges
    ]


def check_binary_operators(rng, dtype):
    a, b = operand_pairs(rng, dtype, dtype)
    check_operators(ARITHMETIC + COMPARISONS + BITWISE, a, b)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.sampled(one_in=13)
def test_binary_operators(dtype, rng):
    check_binary_operators(rng, dtype)


@pytest.mark.parametrize("dtype", [np.dtype("int8"), *FLOATS[:3]], ids=str)
@pytest.mark.costly
def test_binary_operators_on_each_cpu(cpu, dtype, rng):
    check_binary_operators(rng, dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.sampled
def test_unary_operators(dtype, rng):
    x = np.concatenate([reference.edge_values(dtype), reference.random_bits(rng, 999, dtype)])
    check_operators(UNARY, x)


@pytest.mark.costly
def test_maximum_and_minimum(cpu, rng):
    def extremes(xp, pairs):
        names = "maximum", "minimum"
        return {f"{n} {key}": getattr(xp, n)(*pair) for key, pair in pairs.items() for n in names}

    pairs = {}
    for dtype in map(np.dtype, ("bool", "int8", "uint32", "int64", *FLOATS)):
        a, b = operand_pairs(rng, dtype, dtype)
        settled = ((a != 0) | (b != 0)) | (not is_float(dtype))  # Of two zeros, NumPy gives either.
        pairs[dtype.name] = a[settled], b[settled]
    check(extremes, pairs)


@pytest.mark.costly
def test_python_operators():
    names = "add sub mul truediv floordiv mod pow and_ or_ xor lt le gt ge eq ne".split()
    fixed = np.int32([3, 1, 2, 5])

    def everything(_, x):
        results = {name: getattr(operator, name)(x) for name in ("neg", "pos", "abs", "invert")}
        for name in names:
            function = getattr(operator, name)
            results |= {f"x {name} 3": function(x, 3), f"array {name} x": function(fixed, x)}
            results[f"7 {name} x"] = function(7, x)
        return results

    check(everything, np.int32([0, 1, 3, 7]))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.sampled(one_in=13)
def test_promotion_of_each_pair_of_dtypes(dtype):
    x = reference.edge_values(dtype)[:, None]
    others = {other.name: reference.edge_values(other) for other in DTYPES}

    def combine(xp, x, others):
        return {
            f"{name} {key}": getattr(xp, name)(x, y)
            for key, y in others.items()
            for name in ("add", "less")
            if DTYPES.index(y.dtype) > DTYPES.index(dtype)
        } | {"itself": xp.add(x, x)}

    check(combine, x, others)


def test_signed_and_unsigned_integers_compare_exactly(rng):
    check_operators(COMPARISONS, *operand_pairs(rng, "uint64", "int64"))


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int64", "float16", BFLOAT16, "float32"], ids=str
)
@pytest.mark.sampled
def test_a_python_number_takes_the_arrays_dtype(dtype):
    x, numbers = reference.edge_values(dtype), [True, 3, 0.1]

    def combine(_, x, numbers):
        return {f"x * {k}": x * n for k, n in enumerate(numbers)} | {
            f"{k} < x": n < x for k, n in enumerate(numbers)
        }

    want = combine(np, x, numbers)
    assert_all_same(compiled(combine)(x, numbers), want, "as arguments")
    assert_all_same(lf.jit(lambda x: combine(lf, x, numbers))(x), want, "as constants")


def test_a_numpy_scalar_keeps_its_dtype():
    def scale(_, x, factor):
        return {"argument": x * factor, "constant": x * np.float64(0.1), "int": x + np.int32(1)}

    check(scale, np.float16([1, 3]), np.float32(0.1))


def test_two_python_numbers():
    assert_same(lf.add(2, 0.5), np.float64(2.5))
    assert_same(lf.floor_divide(-9, 2), np.int64(-5))
    check(lambda _, x, a, b: {"still weak": x * (a + b)}, np.float16([1, 3]), 2, 0.1)


@pytest.mark.parametrize(("dtype", "number"), [("int8", 128), ("uint8", -1), ("int64", 2**63)])
@pytest.mark.sampled
def test_a_python_int_outside_the_dtype(dtype, number):
    """As in NumPy, arithmetic refuses it, and comparison and division do not."""
    x = reference.edge_values(dtype)
    with pytest.raises(OverflowError):
        lf.add(x, number)
    with pytest.raises(OverflowError):
        lf.jit(lambda x: x + number)(x)

    def allowed(xp, x, n):
        return {name: getattr(xp, name)(x, n) for name in ("less", "equal", "greater", "divide")}

    check(allowed, x, number)
    check(lambda xp, x: allowed(xp, x, number), x)


def test_a_size_is_a_python_int():
    def mean(xp, x):
        return {"mean": xp.sum(x) / x.shape[0], "shifted": x + len(x) * x.shape[0]}

    check(mean, np.float32([2, 3, 5, 8]))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "uint64"])
def test_integer_powers_wrap(dtype, rng):
    base, exponent = operand_pairs(rng, dtype, dtype)
    check_operators(["pow"], base[exponent >= 0], exponent[exponent >= 0])


def test_a_negative_integer_power_is_refused():
    with pytest.raises(ValueError, match="exponent"):
        lf.pow(np.arange(40), np.where(np.arange(40) == 37, -1, 2))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.sampled
def test_float_powers(dtype, rng):
    x = np.array([-inf, -4, -1, -0.0, 0, 0.25, 1, 16, inf, nan], dtype)
    exponents = np.array([-inf, -1, 0, 0.5, 2, 3, inf, nan], dtype)
    # NumPy takes the square root when the exponent's stride is 0.
    check_operators(["pow"], *(a.ravel() for a in np.meshgrid(x, exponents)))
    check(lambda _, x: {"square": x**2, "root": x**0.5, "inverse": x**-1}, x)
    base, exponent = (rng.uniform(0.1, 9, 999).astype(dtype) for _ in range(2))
    assert ulp_error(lf.pow(base, exponent), base.astype(np.longdouble) ** exponent) <= 1 + slack(
        dtype
    )


def test_where(cpu, rng):
    def choose(xp, condition, a, b):
        return {
            "arrays": xp.where(condition, a, b),
            "a number": xp.where(condition, -0.0, a),
            "two numbers": xp.where(condition, 1, 2.5),
            "floats as conditions": xp.where(a, b, 7),
            "a constant condition": xp.where(False, a, b),
            "bools": xp.where(condition, a > 0, b > 0),
        }

    a, b = reference.mixed(rng, 70, "float16"), reference.mixed(rng, (5, 70), "int16")
    check(choose, rng.random((5, 1)) < 0.5, a, b)


def check_conversions(x, dtypes):
    results = lf.jit(lambda x: [lf.astype(x, dtype) for dtype in dtypes])(x)
    for dtype, got in zip(dtypes, results, strict=True):
        defined = reference.converts(x, dtype)
        assert_same(got[defined], x[defined].astype(dtype), f"{x.dtype} to {dtype}")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.sampled
def test_astype_to_every_dtype(cpu, dtype, rng):
    parts = reference.edge_values(dtype), reference.random_bits(rng, 2000, dtype)
    check_conversions(np.concatenate([*parts, rng.uniform(0, 127, 99).astype(dtype)]), DTYPES)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_every_16_bit_float_widens_exactly(cpu, dtype):
    check_conversions(reference.all_values(dtype), FLOATS)


@pytest.mark.parametrize("narrow", FLOATS[:2], ids=str)
@pytest.mark.parametrize("wide", FLOATS[2:], ids=str)
def test_narrowing_rounds_to_nearest_even(cpu, wide, narrow):
    """At each midpoint between two values and just beside it, subnormals and overflow included."""
    values = np.unique(reference.all_values(narrow).astype("float64"))
    values = values[np.isfinite(values)]
    beyond = 2 * values[-1] - values[-2]
    values = np.array([-beyond, *values, beyond])
    middles = ((values[1:] + values[:-1]) / 2).astype(wide)
    x = np.concatenate([middles, np.nextafter(middles, inf), np.nextafter(middles, -inf)])
    check_conversions(x, [narrow])


def test_constants_convert_as_arrays_do():
    values = [
        np.float64(1 + 2**-11 + 2**-30),
        np.float64(1 + 2**-8 + 2**-30),
        np.int64(2**24 + 2**16 + 1),
    ]

    def convert(xp, one):
        return {
            f"{value} to {dtype}": xp.where(one, value, value).astype(dtype)
            for value in values
            for dtype in FLOATS
        }

    check(convert, np.array([True, False]))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.sampled
def test_each_operation_rounds(cpu, dtype, rng):
    """No fused multiply-add, no wider intermediate value, no reciprocal and no reassociation."""

    def chains(_, a, b, c):
        return {
            "a * b + c": a * b + c,
            "a * a - 1": a * a - 1,
            "a + b - a": a + b - a,
            "a / 3": a / 3,
            "a * 3 * 7": a * 3 * 7,
            "a * b < c": a * b < c,
            "widened": (a * b).astype("float64"),
            "there and back": a.astype("float16").astype(dtype),
        }

    check(chains, *(rng.standard_normal((3, 3001)) * [[50], [0.02], [1]]).astype(dtype))


def test_identities_that_do_not_hold_for_floats():
    def rewrite(xp, x):
        return {
            "x + 0": x + 0,
            "0 - x": 0 - x,
            "x * 0": x * 0,
            "x - x": x - x,
            "x / x": x / x,
            "x == x": x == x,
            "not x < 1": ~(x < 1),
            "x * 2 / 2": x * 2 / 2,
            "where": xp.where(x > 0, x, 0),
        }

    check(rewrite, reference.edge_values("float32"))


def ulp_error(got, exact):
    """The largest error, in units of the last place of `got`'s dtype."""
    info = ml_dtypes.finfo(got.dtype)
    rounded = exact.astype("float64").astype(got.dtype)
    finite = np.isfinite(rounded)
    assert_same(got[~finite], rounded[~finite])
    exact, got = exact[finite], got[finite].astype("float64")
    exponent = np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant
    return np.max(np.abs(got - exact) / np.ldexp(np.ones_like(exact), exponent))


def slack(dtype):
    """The reference's own error, on a platform whose long double is no wider than `dtype`."""
    return int(np.finfo(np.longdouble).nmant <= ml_dtypes.finfo(dtype).nmant)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_exp_and_log_are_accurate(cpu, dtype, rng):
    """To 1.5 ulp. NumPy's own float32 loops are documented at 2.52 ulp for exp and 3.83 for log."""
    if dtype.itemsize == 2:
        x = reference.all_values(dtype)
    else:
        reach = 1.2 * np.log(float(np.finfo(dtype).max))
        ranges = [
            (-reach, reach),
            (-2, 2),
            (0.999, 1.001),
            (0, 4 * np.finfo(dtype).smallest_normal),
        ]
        spans = [rng.uniform(*ends, 30_000).astype(dtype) for ends in ranges]
        x = np.concatenate([*spans, reference.random_bits(rng, 30_000, dtype)])
    exp, log = lf.jit(lambda x: (lf.exp(x), lf.log(x)))(x)
    wide = x.astype("float64").astype(np.longdouble)
    assert ulp_error(exp, np.exp(wide)) <= 1.5 + slack(dtype)
    assert ulp_error(log, np.log(wide)) <= 1.5 + slack(dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_exp_and_log_of_special_values(dtype):
    x = np.array([-inf, -60000, -0.0, 0, 60000, inf, nan], dtype)
    assert_same(lf.exp(x), np.array([0, 0, 1, 1, inf, inf, nan], dtype))
    x = np.array([-inf, -1, -0.0, 0, 1, inf, nan], dtype)
    assert_same(lf.log(x), np.array([nan, nan, -inf, -inf, 0, inf, nan], dtype))


@pytest.mark.costly
def test_exp_and_log_of_integers_are_floats():
    def both(xp, ones):
        return {x.dtype.name: xp.exp(xp.log(x)) for x in ones}

    check(both, [np.ones(3, dtype) for dtype in (bool, *INTEGERS)])


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "int64"])
def test_nothing_is_written_past_the_end(cpu, dtype, rng):
    function = lf.jit(lambda a, b: a * b + a)
    for length in [*LENGTHS, 300_001]:
        a, b = reference.small(rng, (2, length), dtype)
        memory = np.ones(length + 200, dtype)
        function(a, b, out=memory[100:-100])
        assert_same(memory, np.concatenate([np.ones(100, dtype), a * b + a, np.ones(100, dtype)]))


@pytest.mark.parametrize(
    "shapes",
    [
        ((), (5,)),
        ((7, 1), (19,)),
        ((2, 1, 18), (3, 1)),
        ((0, 3), (1, 3)),
        ((4, 1), (0,)),
        ((1,), (1, 1)),
    ],
    ids=str,
)
def test_broadcasting(shapes, rng):
    a, b = (reference.small(rng, shape, "int32") for shape in shapes)
    assert_same(lf.subtract(a, b), a - b)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(cpu, layout, rng):
    function = lf.jit(lambda a, b, c: lf.where(c, a, b))
    for shape in [(3, 70), (70, 3)]:
        arrays = (reference.small(rng, shape, dtype) for dtype in ("float16", "float64", "bool"))
        a, b, c = map(LAYOUTS[layout], arrays)
        assert_same(function(a, b, c), np.where(c, a, b))


def test_sizes_that_must_agree_are_checked_on_each_call():
    multiply = lf.jit(lambda a, b: a * b)
    for length in (5, 1):
        assert_same(multiply(np.arange(5), np.full(length, 2)), np.arange(0, 10, 2))
    for length in (0, 4, 6):
        with pytest.raises(ValueError, match="broadcast"):
            multiply(np.arange(5), np.full(length, 2))


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("add", (np.ones((2, 3)), np.ones(2)), ValueError, "broadcast"),
        ("where", ([True] * 3, [1, 2], 0), ValueError, "broadcast"),
        ("add", (np.ones(2), "1"), TypeError, "x2"),
        ("add", (None, 1), TypeError, "x1"),
        ("multiply", (np.ones(2), 1j), TypeError, "x2"),
        ("subtract", ([True], [False]), TypeError, "subtract.*bool"),
        ("negative", ([True],), TypeError, "negative.*bool"),
        ("bitwise_and", ([1.0], [1]), TypeError, "bitwise_and.*float64"),
        ("bitwise_or", (np.int64([1]), np.uint64([1])), TypeError, "bitwise_or.*uint64"),
        ("astype", ([1], "complex128"), TypeError, "dtype"),
        ("astype", ([1], None), TypeError, "dtype"),
        ("add", ([1],), TypeError, "x2"),
    ],
)
@pytest.mark.cheap
def test_bad_arguments(name, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(lf, name)(*arguments)
