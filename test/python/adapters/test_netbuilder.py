"""NetBuilder: the RFCs' operators, and how programs are recorded, fed and run."""

import inspect

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import linfuse as lf
from linfuse import common, frontend
from linfuse.runtime.gpu import cuda

HOST = common.DefaultHostTarget()
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def b():
    return frontend.NetBuilder(name="test")


@pytest.fixture
def x(b):
    return b.create_input(type=common.Float(32), shape=(2, 3), id_hint="A")


def run(builder, data, *outputs):
    results = builder.build().build_and_get_output(HOST, list(data), list(data.values()), outputs)
    return [result.numpy(HOST) for result in results]


def check(builder, data, output, expected):
    """What the builder infers agrees with what the program gives, and both with `expected`."""
    assert output.shape() == list(expected.shape)
    assert output.type() == expected.dtype.name
    assert_array_equal(*run(builder, data, output), expected, strict=True)


@pytest.mark.parametrize(("axis", "scalar"), [(-1, ()), (0, (1,)), (1, ()), (2, (1,))])
def test_one_hot(b, x, axis, scalar):
    on, off = (b.create_input(common.Float(32), scalar, name) for name in "BC")
    y = b.one_hot(x, on, off, depth=5, axis=axis, dtype="float32")
    data = {x: X, on: np.full(scalar, 2, "f4"), off: np.full(scalar, -np.inf, "f4")}
    expected = np.where(X[..., None] == np.arange(5), 2, -np.inf).astype("f4")
    check(b, data, y, np.moveaxis(expected, -1, axis))


def test_one_hot_with_numbers_and_a_type(b, x):
    y = b.one_hot(x, 1, 0, 6, dtype=common.Int(8))
    check(b, {x: X}, y, np.eye(6, dtype="i1").reshape(2, 3, 6))


@pytest.mark.parametrize(("count", "axis"), [(2, 0), (3, 1), (1, -2), (2, None)])
def test_repeat(b, x, count, axis):
    check(b, {x: X}, b.repeat(x, count, axis), X.repeat(count, axis))


@pytest.mark.parametrize("right", [False, True])
def test_bucketize(b, x, right):
    edges, values = b.create_input(common.Int(64), [2]), np.array([1, 4])
    y = b.bucketize(x, edges, out_int32=True, right=right)
    expected = values.searchsorted(X, "right" if right else "left").astype("i4")
    check(b, {x: X, edges: values}, y, expected)
    with pytest.raises(ValueError, match="position 1"):
        run(b, {x: X, edges: values[::-1]}, y)


@pytest.mark.parametrize(
    ("type", "dtype"),
    [
        (common.Bool(), bool),
        (common.Int(16), np.int16),
        (common.UInt(64), np.uint64),
        (common.Float16(), np.float16),
        (common.BFloat16(), ml_dtypes.bfloat16),
        (common.Float(64), np.float64),
    ],
    ids=str,
)
def test_types(b, type, dtype):
    x = b.create_input(type, X.shape)
    check(b, {x: X.astype(dtype)}, b.tile(x, 2), np.tile(X.astype(dtype), 2))


def test_every_operator_is_a_method(b):
    assert set(lf.dialect.__all__) <= set(dir(b))
    with pytest.raises(AttributeError, match="no operator 'conv9d'"):
        b.conv9d  # noqa: B018


def test_outputs_come_in_the_order_asked_for(b, x):
    doubled = b.add(x, x)
    total = b.reduce_sum(doubled, [0])
    b.exp(b.create_input(common.Float(32), [4]))  # No output needs this input.
    results = run(b, {x: X}, total, x, doubled)
    for got, expected in zip(results, [2 * X.sum(0), X, 2 * X], strict=True):
        assert_array_equal(got, expected, strict=True)
        assert not np.shares_memory(got, X)


def test_a_program_runs_again_with_inputs_in_any_order(b, x):
    y = b.create_input(common.Float(32), [2, 3])
    z, program = b.subtract(x, y), b.build()
    for inputs, scale, expected in [([x, y], 3, -2 * X), ([x, y], 5, -4 * X), ([y, x], 3, 2 * X)]:
        [result] = program.build_and_get_output(HOST, inputs, [X, scale * X], [z])
        assert_array_equal(result.numpy(HOST), expected)


@pytest.mark.parametrize("size", [4, 100_000])
def test_an_array_argument_is_copied_when_it_is_given(b, x, size):
    edges = np.arange(float(size))
    y = b.bucketize(x, edges)
    expected = edges.searchsorted(X)
    edges += 100
    check(b, {x: X}, y, expected)


def test_names(b, x):
    assert (b.name(), x.name()) == ("test", "A")
    assert (str(b), str(x), x.id()) == ("test", "A", "A")
    assert b.exp(x).name() != b.exp(x).name()


@pytest.mark.parametrize("name", ['a "b" @%{0}\n\0\ud800é'], ids=["odd"])
def test_names_may_hold_any_text_and_repeat(name):
    b = frontend.NetBuilder(name)
    x, y = (b.create_input("float32", X.shape, name) for _ in range(2))
    one, two = b.constant(1.0, name, "float32"), b.fill_constant([1], 2, name, "float32")
    assert {b.name(), x.name(), one.name(), two.name()} == {name}
    check(b, {x: X, y: -X}, b.subtract(b.add(x, one), b.multiply(y, two)), 3 * X + 1)


def test_a_nested_list_is_copied_when_it_is_given(b):
    rows = [[1, 2], [3, 4]]
    y = b.constant(rows)
    rows[0][0] = 9
    check(b, {}, y, np.array([[1, 2], [3, 4]]))


def test_linfuses_operators_take_and_give_several_variables(b, x):
    first, second = b.unstack(b.stack([x, b.negative(x)], axis=1), axis=1)
    check(b, {x: X}, b.subtract(first, second), 2 * X)


def test_a_size_that_depends_on_the_data(b, x):
    [positions] = b.nonzero(b.reshape(x, [-1]))
    doubled = b.add(positions, positions)
    assert doubled.shape() == [-1]
    assert_array_equal(*run(b, {x: X}, doubled), [2, 4, 6, 8, 10])
    with pytest.raises(ValueError, match="must not depend on the data"):
        b.split(positions, [2])


def test_one_of_several_results_can_be_fed(b, x):
    top, bottom = b.split(x, [2])
    check(b, {x: X, top: -X[:1]}, b.concat([bottom, top]), np.stack([X[1], -X[0]]))


def test_data_may_be_flat_or_differ_in_axes_of_size_1(b, x):
    y, program = b.negative(x), b.build()
    for data in (X.ravel(), X[:, None]):
        [result] = program.build_and_get_output(HOST, [x], [data], [y])
        assert result.shape() == [2, 3]
        assert_array_equal(result.numpy(HOST), -X)


def test_bfloat16_goes_in_and_out_as_uint16(b):
    x, bits = b.create_input(common.BFloat16(), X.shape), (X.view("u4") >> 16).astype("u2")
    assert_array_equal(*run(b, {x: bits}, b.negative(x)), bits | 0x8000, strict=True)


def test_cinns_keywords(b, x):
    y, program = b.relu(x=x), b.build(in_reverse=False)
    [result] = program.build_and_get_output(
        target=HOST, feed_list=[x], feed_datas=[X], fetch_list=[y], passes=["DCE"], scope=None
    )
    assert_array_equal(result.numpy(HOST), X)


def test_a_program_shows_its_instructions_and_kernels(b, x):
    y = b.relu(b.add(x, x))
    b.exp(b.create_input("float32", [7]))
    program = b.build()
    assert (program.size(), program.get_inputs()[0]) == (3, x)
    assert (program[1].get_op_type(), program[1].get_outputs()) == ("relu", [y])
    assert str(program).splitlines()[0] == "var_0 = add(A, A)"
    assert program.apply_pass({str(y)}, HOST, ["Decomposer"]) == 1
    assert program.apply_pass(set(), HOST) == 2
    with pytest.raises(ValueError, match=r"fetch_ids must name.*'B'"):
        program.apply_pass({"B"}, HOST)


def test_methods_have_signatures_and_docstrings(b):
    assert list(inspect.signature(b.add).parameters) == ["x", "y", "axis"]
    assert inspect.signature(b.split).return_annotation == list[frontend.Variable]
    assert "sorted_sequence" in inspect.signature(b.bucketize).parameters
    assert [name for name in dir(b) if name[0] != "_" and not getattr(b, name).__doc__] == []


def test_what_types_say_of_themselves():
    questions = ["is_bool", "is_int", "is_uint", "is_float", "is_float16", "is_bfloat16"]
    for type, answers in {
        common.Bool(): ["is_bool", "is_uint"],
        common.Int(8): ["is_int"],
        common.UInt(8, lanes=1): ["is_uint"],
        common.Float(32): ["is_float"],
        common.Float(16): ["is_float", "is_float16"],
        common.BFloat16(): ["is_float", "is_bfloat16"],
    }.items():
        assert [question for question in questions if getattr(type, question)()] == answers
    assert common.Int(8).is_int(8)
    assert not common.Float(32).is_float(64)
    with pytest.raises(ValueError, match="lanes must be 1, got 4"):
        common.Float(32, 4)


def test_the_default_target_follows_the_environment(target):
    assert repr(common.DefaultTarget()) == f"Target({target})"
    assert target == "cpu" or common.is_compiled_with_cuda()
    assert not common.is_compiled_with_cudnn()


def test_the_default_target_is_a_gpu_if_there_is_one(fake_cuda, monkeypatch):
    def missing():
        raise lf.DeviceError("no driver")

    monkeypatch.delenv("LINFUSE_TARGET", raising=False)
    assert common.is_compiled_with_cuda()
    assert common.DefaultTarget() == common.DefaultNVGPUTarget()
    monkeypatch.setattr(cuda, "cuda", missing)
    assert not common.is_compiled_with_cuda()
    assert common.DefaultTarget() == HOST


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda b, x: b.repeat(x, 0, 0), "at least 1"),
        (lambda b, x: b.repeat(x, 2, 2), "axis"),
        (lambda b, x: b.one_hot(x, 1, 0, depth=0), "depth"),
        (lambda b, x: b.one_hot(x, 1, 0, depth=2, axis=3), "axis"),
        (lambda b, x: b.one_hot(x, 1, 0, depth=2, axis=-2), "axis"),
        (lambda b, x: b.one_hot(x, x, 0, depth=2), "on_value must be a scalar"),
        (lambda b, x: b.bucketize(x, x), "1 dimension"),
        (lambda b, x: b.matmul(x, x), r"3.*2"),
        (lambda b, x: b.create_input(common.Float(32), [-1]), "shape"),
        (lambda b, x: frontend.NetBuilder().exp(x), "another"),
    ],
)
def test_a_mistake_is_reported_where_it_is_made(b, x, add, message):
    with pytest.raises(ValueError, match=message):
        add(b, x)


def test_mistakes_when_running(b, x):
    y, program = b.negative(x), b.build()
    later = b.negative(y)
    for inputs, data, outputs, error, message in [
        ([], [], [y], ValueError, "must include.*'A'"),
        ([x], [], [y], ValueError, "each of the 1 inputs"),
        ([x, x], [X, X], [y], ValueError, "once"),
        ([x], [X], [later], ValueError, "of this program"),
        ([x], [X.T], [y], ValueError, r"'A' must be float32\[2, 3\], got shape \(3, 2\)"),
        ([x], [X.astype("f8")], [y], TypeError, "'A'.*float64"),
    ]:
        with pytest.raises(error, match=message):
            program.build_and_get_output(HOST, inputs, data, outputs)
    for option in ({"passes": "DCE"}, {"scope": {}}):
        with pytest.raises(TypeError, match=f"{next(iter(option))} must be"):
            program.build_and_get_output(HOST, [x], [X], [y], **option)


def test_the_gpu_target(b, x, fake_cuda):
    y, target = b.repeat(x, 2, 0), common.DefaultNVGPUTarget()
    [result] = b.build().build_and_get_output(target, [x], [X], [y])
    np.testing.assert_array_equal(result.numpy(target), np.repeat(X, 2, 0))
    np.testing.assert_array_equal(np.from_dlpack(result), np.repeat(X, 2, 0))
    assert fake_cuda.count("cuLaunchKernel") == 1


def test_the_gpu_target_is_simulated_where_that_is_the_default(b, x, simulator):
    y, target = b.repeat(x, 2, 0), common.DefaultNVGPUTarget()
    [result] = b.build().build_and_get_output(target, [x], [X], [y])
    np.testing.assert_array_equal(result.numpy(target), np.repeat(X, 2, 0))


@pytest.mark.parametrize(("dtype", "big"), [(np.float16, 2048), (ml_dtypes.bfloat16, 256)])
def test_halves_are_computed_in_float32_and_rounded_once(b, dtype, big):
    values = np.array([-12, -3, -2, 0.7, 3, 11, big], dtype)
    x = b.create_input(values.dtype.name, values.shape)

    def composites(x):
        ones = b.fill_constant(x.shape(), 1, "", x.type())
        return [b.sum([x, ones, ones]), b.sigmoid(x), b.gelu(x), b.rsqrt(b.abs(x))]

    results = run(b, {x: values}, *composites(x), *composites(b.cast(x, "float32")))
    for narrow, wide in zip(results[:4], results[4:], strict=True):
        assert_array_equal(narrow, wide.astype(dtype), strict=True)
    assert float(results[0][-1]) == big + 2


def test_numpy_takes_an_output(b, x):
    [result] = b.build().build_and_get_output(HOST, [x], [X], [x])
    assert_array_equal(np.asarray(result), X, strict=True)
    assert_array_equal(np.asarray(result, "int8"), X.astype("int8"), strict=True)
    assert not np.shares_memory(np.array(result), result.numpy())
