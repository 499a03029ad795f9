"""Each of NetBuilder's methods, against a statement in NumPy of what it does in CINN.

The cases of a group are the outputs of one program, so that they are compiled together.
"""

import itertools
import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from paths import ROOT

from linfuse import common, frontend
from linfuse._cinn.methods import METHODS
from linfuse._cinn.unsupported import NAMES as UNSUPPORTED

pytestmark = pytest.mark.usefixtures("quiet_numpy")

f2, f4, f8, i1, i4, i8, u1 = (
    np.float16,
    np.float32,
    np.float64,
    np.int8,
    np.int32,
    np.int64,
    np.uint8,
)
nan, inf = np.nan, np.inf

X = f4([[3, -1, 4], [1, -5, 9]])
CUBE = (np.arange(24, dtype=f4) * 7 % 24 - 9).reshape(2, 3, 4)
UNIT = f4([0.125, 0.5, 0.875])
EDGES = f4([-2.5, -0.5, -0.0, 0.49999997, 0.5, 1.5, 2.5, 8388609, inf, nan])
INTS = i4([7, -7, 7, -7, 0, -(2**31), 2**31 - 1])
DIVISORS = i4([2, 2, -2, -2, -3, 3, 5])
TRUTHS = np.array([[True, True, False], [True, True, True]])
TIES = i4([[5, 2, 5, 2], [1, 9, 9, 0]])


@dataclass
class Case:
    name: str
    args: tuple
    kwargs: dict
    expected: list
    rtol: float
    is_list: bool


def case(name, *args, gives, rtol=0, **kwargs):
    """Arrays among `args`, also in a list, become inputs of the program."""
    is_list = isinstance(gives, list)
    return Case(name, args, kwargs, gives if is_list else [np.asarray(gives)], rtol, is_list)


def each(function, *arrays):
    """A function of Python numbers, applied to each element."""
    values = [function(*items) for items in zip(*(a.tolist() for a in arrays), strict=True)]
    return np.array(values).astype(arrays[0].dtype)


def unary():
    for name in "sqrt cbrt reciprocal exp log log2 log10 sin cos tan sinh cosh tanh".split():
        yield case(name, UNIT, gives=getattr(np, name)(UNIT), rtol=1e-6)
    for name in "sin cos tan sinh cosh tanh".split():
        x = UNIT + 1 if name == "cosh" else UNIT
        yield case(f"a{name}", x, gives=getattr(np, f"arc{name}")(x), rtol=1e-6)
    yield case("erf", UNIT, gives=each(math.erf, UNIT), rtol=1e-6)
    yield case("rsqrt", UNIT, gives=UNIT**-0.5, rtol=1e-6)
    yield case("sigmoid", f4([-200, -1, 200]), gives=f4([0, 1 / (1 + math.e), 1]), rtol=1e-6)
    gelu = each(lambda x: x * (1 + math.erf(x / 2**0.5)) / 2, UNIT - 0.5)
    yield case("gelu", UNIT - 0.5, gives=gelu, rtol=1e-6)
    for name in "negative sign abs floor ceil trunc".split():
        yield case(name, EDGES, gives=getattr(np, name)(EDGES))
    for name in ("nan", "inf", "finite"):
        yield case(f"is_{name}", EDGES, gives=getattr(np, f"is{name}")(EDGES))
    yield case("round", EDGES, gives=f4([-3, -1, -0.0, 0, 1, 2, 3, 8388609, inf, nan]))
    for name in ("round", "floor", "identity"):
        yield case(name, INTS, gives=INTS)
    yield case("sign", INTS, gives=np.sign(INTS))
    yield case("logical_not", INTS, gives=INTS == 0)
    yield case("bitwise_not", INTS, gives=-1 - INTS)
    yield case("bitwise_not", TRUTHS, gives=~TRUTHS)
    for x in (INTS, INTS.astype(i8), u1([0, 1, 200])):
        bits = 8 * x.itemsize
        yield case("clz", x, gives=each(lambda v, n=bits: n - (v % 2**n).bit_length(), x))
        yield case("popc", x, gives=each(lambda v, n=bits: (v % 2**n).bit_count(), x))


def binary():
    y = f4([2, -1, -4])
    for names, function in {
        "add elementwise_add": np.add,
        "multiply elementwise_mul": np.multiply,
        "subtract": np.subtract,
        "divide": np.divide,
        "mod remainder": lambda a, b: a - b * np.floor(a / b),
        "max": np.maximum,
        "min": np.minimum,
        "equal": np.equal,
        "not_equal": np.not_equal,
        "greater_than": np.greater,
        "greater_equal": np.greater_equal,
        "less_than": np.less,
        "less_equal": np.less_equal,
    }.items():
        for name in names.split():
            yield case(name, X, y, gives=function(X, y))
    yield case("atan2", X, y, gives=np.arctan2(X, y), rtol=1e-6)
    yield case("pow", X, y, gives=X**y, rtol=1e-6)
    yield case("floor_divide", f8([1, -1]), f8([0.1, 3]), gives=f8([10, -1]))
    yield case("divide", INTS, DIVISORS, gives=each(lambda a, b: int(a / b), INTS, DIVISORS))
    yield case("divide", u1([255, 3]), u1([2, 0]), gives=u1([127, 0]))
    yield case("floor_divide", INTS, DIVISORS, gives=each(lambda a, b: a // b, INTS, DIVISORS))
    yield case("mod", INTS, DIVISORS, gives=each(lambda a, b: a % b, INTS, DIVISORS))
    bases, exponents = i4([3, -2, 2, 1, -1, -1, 0, 0]), i4([4, 3, -1, -2, -2, -3, -1, 0])
    yield case("pow", bases, exponents, gives=i4([81, -8, 0, 1, 1, -1, -1, 1]))
    for name in ("and", "or", "xor"):
        for kind in ("logical", "bitwise"):
            function = getattr(np, f"{kind}_{name}")
            yield case(f"{kind}_{name}", INTS, DIVISORS, gives=function(INTS, DIVISORS))
    shifts = abs(DIVISORS)
    yield case("left_shift", INTS, shifts, gives=INTS << shifts)
    yield case("right_shift", INTS, shifts, gives=INTS >> shifts)
    logical = each(lambda a, b: a % 2**32 >> b, INTS, shifts)
    yield case("logical_right_shift", INTS, shifts, gives=logical)
    yield case("logical_right_shift", i1([-1, -128]), i1([1, 0]), gives=i1([127, -128]))


def broadcasting():
    yield case("subtract", CUBE, X, axis=0, gives=CUBE - X[:, :, None])
    yield case("subtract", UNIT, CUBE, axis=1, gives=UNIT[:, None] - CUBE)
    yield case("less_than", CUBE, X[:, :1], 0, gives=CUBE < X[:, :1, None])
    yield case("multiply", X, np.array(f4(2)), axis=1, gives=2 * X)
    yield case("add", np.array(f4(2)), np.array(f4(3)), gives=f4(5))
    yield case("subtract", 1, X, gives=1 - X)
    yield case("divide", INTS, 2, gives=each(lambda a: int(a / 2), INTS))
    yield case("elementwise_add_grad", CUBE, CUBE, UNIT, 1, gives=[CUBE, CUBE.sum((0, 2))])
    yield case("elementwise_add_grad", X, X[:, :1], UNIT, gives=[X.sum(1)[:, None], X.sum(0)])
    square = np.broadcast_to(UNIT, (3, 3))
    yield case("broadcast_to", UNIT, [3, 3], gives=square.T)
    yield case("broadcast_to", UNIT, [3, 3], [-1], gives=square)
    yield case("broadcast_to", f4([2]), [2, 3], gives=np.full((2, 3), f4(2)))
    yield case("broadcast_to", X[:, :1], [4, 2, 3], gives=np.tile(X[:, :1], (4, 1, 3)))
    yield case(
        "broadcast_to", X, out_shape=[2, 4, 3], broadcast_axes=[2, 0], gives=np.stack([X] * 4, 1)
    )


def elementwise():
    yield case("select", TRUTHS, X, -X, gives=np.where(TRUTHS, X, -X))
    yield case("scale", X, gives=X)
    yield case("scale", X, 0.5, 3, gives=X / 2 + 3)
    yield case("scale", X, 0.5, 3, bias_after_scale=False, gives=(X + 3) / 2)
    yield case("scale", TIES, 2.9, -1.9, gives=2 * TIES - 1)
    yield case("sum", [X, 2 * X, 4 * X], gives=7 * X)
    yield case("sum", [TIES], gives=TIES)
    x, y = f4([1, 1, 0, 0, nan, inf]), f4([1.000001, 1.1, 1e-7, 2e-7, nan, inf])
    yield case("isclose", x, y, gives=np.bool([1, 0, 1, 0, 0, 1]))
    yield case("isclose", x, y, 0.1, 0, True, gives=np.bool([1, 1, 1, 0, 1, 1]))
    yield case("relu", X, gives=X * (X > 0) + 0)
    yield case("relu6", X, gives=X.clip(0, 6))
    yield case("relu6", TIES, threshold=4, gives=TIES.clip(0, 4))
    yield case("relu_grad", X + 10, X, gives=(X + 10) * (X > 0))
    yield case("dropout_infer", X, gives=X / 2)
    yield case("dropout_infer", X, 0.25, gives=X * 0.75)
    yield case("dropout_infer", X, 0.25, "upscale_in_train", gives=X)


def halves():
    for dtype in (f2, ml_dtypes.bfloat16):
        x = f4([-1.5, 0.5, 2]).astype(dtype)
        for name, values in {
            "round": [-2, 1, 2],
            "relu": [0, 0.5, 2],
            "sigmoid": [0.1824, 0.6225, 0.8808],
            "gelu": [-0.1002, 0.3457, 1.9545],
            "dropout_infer": [-0.75, 0.25, 1],
            "softmax": [0.0241, 0.178, 0.7979],
            "reduce_sum": [1],
        }.items():
            yield case(name, x, gives=f4(values).astype(dtype), rtol=0.03)
        yield case("scale", x, 2, 1, gives=f4([-2, 2, 5]).astype(dtype))
        yield case("matmul", x, x, alpha=2, gives=f4([13]).astype(dtype))
        yield case("isclose", x, x[::-1], gives=np.bool([0, 1, 0]))


def constants():
    yield case("constant", 3, gives=i8([3]))
    yield case("constant", True, gives=np.bool([1]))
    yield case("constant", [[0.1], [2.5]], "c", gives=f8([[0.1], [2.5]]))
    yield case("constant", [1.9, -2], "c", "int8", gives=i1([1, -2]))
    yield case("fill_constant", [2, 1], 0.1, gives=f8([[0.1], [0.1]]))
    yield case("fill_constant", [1], 2**62 + 1, "c", True, gives=i8([2**62 + 1]))
    yield case("fill_constant", [2], -1.9, "c", "int", gives=i4([-1, -1]))
    yield case("fill_constant", [1], -1, dtype="uint8", force_cpu=True, gives=u1([255]))
    yield case("fill_constant", [1], str(2**62 + 1), "c", "int64", gives=i8([2**62 + 1]))
    yield case("fill_constant", [1], "-inf", "c", "float", gives=f4([-inf]))
    yield case("fill_constant", [1], "no", "c", "bool", gives=np.bool([0]))
    yield case("fill_constant", [1], "yes", "c", "bool", gives=np.bool([1]))
    yield case("arange", 10, 0, -4, "int32", gives=i4([10, 6, 2]))
    yield case("arange", 2**40, 2**40 + 2, 1, "int64", gives=i8([2**40, 2**40 + 1]))
    yield case("arange", 0, 2, 0.5, "int64", gives=i8([0, 0, 1, 1]))
    yield case("arange", 1, 1.3, 0.1, "float64", gives=1 + 0.1 * np.arange(3))
    yield case("arange", 0.5, 2, 1, "float32", gives=f4([0.5, 1.5]))
    yield case("cast", f4([1.9, -1.9]), "int32", gives=i4([1, -1]))
    yield case("cast", INTS, common.Bool(), gives=INTS != 0)
    yield case("bitcast_convert", X, "int32", gives=X.view(i4))
    yield case("bitcast_convert", X, "int8", gives=X.view(i1).reshape(2, 3, 4))
    yield case(
        "bitcast_convert", -TIES.astype("i2"), "float64", gives=(-TIES).astype("i2").view(f8)[:, 0]
    )
    yield case("bitcast_convert", i4([-1, 2]), "int64", gives=i8(3 * 2**32 - 1))


def reductions():
    for name in ("sum", "prod", "max", "min"):
        function = getattr(np, name)
        yield case(f"reduce_{name}", X, gives=f4([function(X)]))
        yield case(f"reduce_{name}", TIES, [-1], True, gives=i4(function(TIES, 1, keepdims=True)))
    yield case("reduce_sum", CUBE, dim=[0, 2], keep_dim=True, gives=CUBE.sum((0, 2), keepdims=True))
    yield case("reduce_sum", CUBE, axis=[1], keepdim=False, gives=CUBE.sum(1))
    yield case("reduce_sum", u1([200, 100]), [0], gives=u1([44]))
    yield case("reduce_max", np.array(f4(2)), gives=f4([2]))
    yield case("reduce_all", TRUTHS, [1], gives=np.bool([0, 1]))
    yield case("reduce_any", ~TRUTHS, gives=np.bool([1]))
    yield case("argmax", TIES, 1, gives=i4([0, 1]))
    yield case("argmax", UNIT, 0, gives=i4([2]))
    yield case("argmin", TIES, -1, keep_dim=True, gives=i4([[1], [3]]))


def sorting():
    yield case("sort", CUBE, 1, True, gives=np.sort(CUBE, 1))
    yield case("sort", TIES, -1, False, gives=-np.sort(-TIES))
    order, smaller = i4([[1, 3, 0, 2], [3, 0, 1, 2]]), i4([[2, 0, 2, 0], [1, 2, 2, 0]])
    yield case("argsort", TIES, 1, True, gives=[order, smaller])
    order, larger = i4([[0, 2, 1, 3], [1, 2, 0, 3]]), i4([[0, 2, 0, 2], [2, 0, 0, 3]])
    yield case("argsort", TIES.T, 0, False, gives=[order.T, larger.T])
    yield case("top_k", TIES, 2, 1, True, gives=[i4([[5, 5], [9, 9]]), i8([[0, 2], [1, 2]])])
    yield case("top_k", X, 5, 0, False, gives=[np.sort(X, 0), np.argsort(X, 0)])


def shapes():
    yield case("concat", [X, -X], gives=np.vstack([X, -X]))
    yield case("concat", [X, X[:, :1], X], axis=-1, gives=np.hstack([X, X[:, :1], X]))
    yield case("split", CUBE, [2], gives=[CUBE[:1], CUBE[1:]])
    yield case("split", CUBE, [1], 1, gives=[CUBE])
    yield case("split", CUBE, [1, -1, 1], -1, gives=np.split(CUBE, [1, 3], 2))
    yield case("reshape", CUBE, [-1, 0, 2], gives=CUBE.reshape(4, 3, 2))
    yield case("squeeze", X[None, :, None], gives=X)
    yield case("squeeze", X[None, :, None], [-2], gives=X[None])
    yield case("squeeze", f4([[2]]), gives=f4([2]))
    yield case("expand_dims", X, [-1, 0, 2], gives=X[None, :, None, :, None])
    yield case("transpose", CUBE, [1, -1, 0], gives=CUBE.transpose(1, 2, 0))
    yield case("reverse", CUBE, [0, -1], gives=CUBE[::-1, :, ::-1])
    yield case("reverse", X, [], gives=X)
    yield case("flip", X, [1, -1], gives=X[:, ::-1])
    yield case("repeat", X, 2, -1, gives=X.repeat(2, 1))


def indexing():
    yield case("slice", CUBE, [2, 1], [1, -2], [1000, 3], gives=CUBE[:, 1:, 1:])
    yield case("slice", CUBE, [], [1], [2], gives=CUBE[1:])
    yield case("slice", CUBE, [2], [1000], [-5], strides=[-2], gives=CUBE[..., [3, 1]])
    yield case("slice", CUBE, [2], [-1000], [-1], strides=[2], gives=CUBE[..., [0, 2]])
    yield case("slice", UNIT, [0], [7], [9], gives=UNIT[2:])
    yield case("slice", CUBE, [1], [2], [3], [1], [], [1], gives=CUBE[:, 2])
    yield case("slice", X, [0, 1], [1, 2], [2, 3], decrease_axis=[0, 1], gives=f4([9]))
    yield case("slice_assign", X, f4([[7], [8]]), [1], [1], [2], gives=f4([[3, 7, 4], [1, 8, 9]]))
    yield case("slice_assign", UNIT, f4([7, 8]), [0], [9], [-4], [-2], gives=f4([8, 0.5, 7]))
    yield case("gather", X, i4([1, 1, 0]), gives=X[[1, 1, 0]])
    yield case("gather", CUBE, i8([3, 0]), -1, gives=CUBE[..., [3, 0]])
    yield case("gather", X, i4([[2], [0]]), 1, gives=f4([[4], [1]]))
    yield case("gather", X, i4([[2, 1]]), 1, gives=X[:, [2, 1]])
    yield case("gather_nd", CUBE, i4([[1, 2], [0, 1]]), gives=np.stack([CUBE[1, 2], CUBE[0, 1]]))
    yield case("gather_nd", X, i8([[[1, 2]]]), gives=f4([[9]]))
    yield case("gather_nd", X, i4([1]), gives=X[1])
    index, updates = i4([2, 0, 2, 3, -1]), f4([[10, 20, 30, 40, 50], [1, 2, 3, 4, 5]])
    yield case("scatter_assign", X, updates, index, 1, gives=f4([[20, -1, 30], [2, -5, 3]]))
    yield case("scatter_add", X.T, updates.T, index, gives=f4([[23, -1, 44], [3, -5, 13]]).T)
    ids = i8([[[1], [0]], [[0], [1]]])
    yield case("lookup_table", X, ids, -1, gives=X[ids[..., 0]])
    yield case("lookup_table", X, ids, 1, gives=f4([X[0], [0, 0, 0]])[ids[..., 0]])
    yield case("lookup_table", X, i4([[7], [1]]), 7, gives=f4([[0, 0, 0], X[1]]))


def layers():
    yield case("matmul", X, CUBE, gives=X @ CUBE)
    yield case("matmul", CUBE, X, True, True, 0.5, gives=np.einsum("bki,jk->bij", CUBE, X) / 2)
    yield case("matmul", UNIT, X, transpose_x=True, transpose_y=True, gives=X @ UNIT)
    yield case("matmul", UNIT, UNIT, gives=f4([UNIT @ UNIT]))
    other = CUBE.transpose(1, 2, 0)
    yield case("mul", CUBE, other, 1, 2, gives=np.tensordot(CUBE, other, 2))
    yield case("mul", X, CUBE.reshape(3, 2, 4), gives=np.tensordot(X, CUBE.reshape(3, 2, 4), 1))
    yield case("mul", CUBE, CUBE, 2, 2, True, gives=np.einsum("abk,cdk->abcd", CUBE, CUBE))
    e = np.exp(CUBE / 4)
    yield case("softmax", CUBE / 4, gives=e / e.sum(2, keepdims=True), rtol=1e-5)
    yield case("softmax", CUBE / 4, [0, 2], gives=e / e.sum((0, 2), keepdims=True), rtol=1e-5)
    yield case("softmax", f4([1000, 1000]), mode="fast", gives=f4([0.5, 0.5]))
    yield case("one_hot", i4([1, 0]), f4([5]), f4([-1]), 2, 0, "int", gives=i4([[-1, 5], [5, -1]]))


GROUPS = [
    *(unary, binary, broadcasting, elementwise, halves, constants),
    *(reductions, sorting, shapes, indexing, layers),
]


def verify(cases, target):
    builder, feed, outputs = frontend.NetBuilder(), {}, []

    def variable(value):
        if isinstance(value, list):
            return list(map(variable, value))
        if not isinstance(value, np.ndarray):
            return value
        if id(value) not in feed:
            feed[id(value)] = builder.create_input(value.dtype.name, value.shape), value
        return feed[id(value)][0]

    for one in cases:
        made = getattr(builder, one.name)(*map(variable, one.args), **one.kwargs)
        assert type(made) is (list if one.is_list else frontend.Variable), one
        pairs = zip(made if one.is_list else [made], one.expected, strict=True)
        outputs += [(output, expected, one) for output, expected in pairs]
    inputs, data = [x for x, _ in feed.values()], [x for _, x in feed.values()]
    results = builder.build().build_and_get_output(target, inputs, data, [o[0] for o in outputs])
    for result, (output, expected, one) in zip(results, outputs, strict=True):
        got = result.numpy(target)
        assert (output.type(), output.shape()) == (expected.dtype.name, list(expected.shape)), one
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), one
        if one.rtol:
            assert_allclose(got.astype(f8), expected.astype(f8), one.rtol, err_msg=str(one))
        else:
            assert_array_equal(got, expected, err_msg=str(one))


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.sampled
def test_on_the_cpu(group):
    verify(list(group()), common.DefaultHostTarget())


def test_on_the_simulator(simulator, some_of):
    chosen = some_of([(group, case) for group in GROUPS for case in group()], one_in=24)
    for _, pairs in itertools.groupby(chosen, key=lambda pair: pair[0]):
        verify([case for _, case in pairs], common.DefaultNVGPUTarget())


def test_every_method_has_a_case():
    assert {one.name for group in GROUPS for one in group()} == set(METHODS) - set(UNSUPPORTED)


def test_every_method_is_in_the_manual():
    text = (ROOT / "docs/using/netbuilder.md").read_text("utf-8")
    assert [name for name in METHODS if f"`{name}`" not in text] == []
