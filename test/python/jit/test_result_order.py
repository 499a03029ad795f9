"""As in NumPy, what is computed from permuted arrays is laid out as they are."""

import itertools

import numpy as np
import pytest
from linalg_text import parsed, whole
from reference import assert_same

import linfuse as lf

FORTRAN = np.asfortranarray(whole(37, 5))


def assert_as_numpy(function, *arguments):
    jitted, wanted = lf.jit(function, target="cpu"), function(*arguments)
    for _ in range(3):  # The dispatcher serves the third call.
        got = jitted(*arguments)
        for own, other in zip(got, wanted, strict=True) if type(got) is tuple else [(got, wanted)]:
            assert_same(own + 0, other + 0)
            assert own.flags.owndata and own.flags.writeable
            steps = zip(own.shape, own.strides, other.strides, strict=True)
            assert all(size == 1 or a == b for size, a, b in steps), (own.strides, other.strides)


PROGRAMS = {
    "sum": lambda x: x + x,
    "operator": lambda x: lf.add(x, 1),
    "cast": lambda x: (x > 0, x.astype("int16")),
    "broadcast": lambda x: x * x[0] - x[:, :1],
    "temporary": lambda x: (lambda y: y - y.max(0))(np.sqrt(x * x)),
    "slices": lambda x: x[1:] - x[:-1],
    "transposed": lambda x: x.T * 2,
    "copy": lambda x: (x * 2).copy(),
    "contiguous": lambda x: np.ascontiguousarray(x + 1),
    "flattened": lambda x: (x + 1).ravel(),
    "kept copy": np.copy,
    "differences": lambda x: np.diff(x, axis=0),
    "joined": lambda x: np.concatenate([x, x * 2, x[:, :1]], 1),
    "joined and read": lambda x: (lambda y: (y, y.sum(0), y + 1))(np.concatenate([x - 1, x])),
    "new axis": lambda x: x[:, None] + 1,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_result_has_numpys_strides(name):
    assert_as_numpy(PROGRAMS[name], FORTRAN)


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))), ids=str)
@pytest.mark.sampled(one_in=2)
def test_three_axes_in_any_order(axes):
    x = whole(6, 35, 3).transpose(axes)
    if axes == (1, 0, 2):  # Its rows lie along memory, so C order costs nothing.
        assert lf.jit(lambda x: x * 2, target="cpu")(x).flags.c_contiguous
    else:
        assert_as_numpy(lambda x: (x * 2, x.max(1)), x)


def test_the_order_does_not_depend_on_earlier_calls():
    jitted, cube = lf.jit(lambda x: x * 2, target="cpu"), whole(4, 4, 4)
    spread = np.broadcast_to(cube[0, 0, :, None, None], cube.shape)
    for _ in range(4):
        for x in (cube.T, cube.transpose(2, 0, 1), cube.T[:, ::-1], spread):
            got = jitted(x)
            assert got.strides == (cube if x is spread else x * 2).strides
            assert_same(got, x * 2)
    assert jitted.cache_info().compiles == 3


def test_a_transposition_inside_the_function():
    x = whole(37, 5)
    assert_as_numpy(lambda x, y: (x.T * 2, x.T + x[:, 0], x.T + y), x, whole(5, 37))
    assert lf.jit(lambda x: x.T, target="cpu")(x).flags.c_contiguous
    jitted = lf.jit(PROGRAMS["transposed"], target="cpu")
    for _ in range(3):
        assert_same(jitted(x, out=whole(5, 37)), x.T * 2)
        assert jitted(x).flags.f_contiguous


def test_out_does_not_compile_again_where_the_order_is_settled():
    jitted = lf.jit(lambda x: x.sum(0), target="cpu")
    assert_same(jitted(FORTRAN), jitted(FORTRAN, out=whole(5)))
    assert jitted.cache_info().compiles == 1


def test_operands_in_different_orders_give_c_order():
    assert_as_numpy(lambda x, y: x + y, FORTRAN, whole(37, 5))


def test_a_large_result_from_the_pool():
    assert_as_numpy(PROGRAMS["sum"], np.asfortranarray(whole(50_001, 3)))


def test_out_in_any_layout():
    jitted = lf.jit(PROGRAMS["sum"], target="cpu")
    for _ in range(3):
        for out in (whole(37, 5), whole(5, 37).T, whole(5, 40).T[:37], whole(37, 10)[:, ::2]):
            assert jitted(FORTRAN, out=out) is out
            assert_same(out, FORTRAN * 2)
    x = FORTRAN.copy("F")
    assert_same(jitted(x, out=x), FORTRAN * 2)


def test_printed_ir_keeps_the_order_and_takes_out_in_c_order():
    compiled = lf.compile(lf.jit(PROGRAMS["sum"], target="cpu").lower(FORTRAN).ir(), target="cpu")
    for _ in range(3):
        assert compiled(FORTRAN).flags.f_contiguous
        assert_same(compiled(FORTRAN, out=whole(37, 5)), FORTRAN * 2)


def test_the_order_of_an_argument_must_list_its_axes():
    text = lf.jit(PROGRAMS["sum"], target="cpu").lower(FORTRAN).ir()
    with pytest.raises(ValueError, match="order must list each of 2 axes once"):
        lf.compile(text.replace("order = [1, 0]", "order = [1, 1]"), target="cpu")


def test_a_standalone_module_has_its_results_in_c_order():
    lowered = lf.jit(PROGRAMS["sum"], target="cpu").lower(FORTRAN)
    module = parsed(lowered.ir("fused"))
    lf.passes.run(module, "cpu-memref")
    assert "permuted_result" not in str(module)
    with pytest.raises(ValueError, match="results must be in C order"):
        lf.passes.run(parsed(lowered.ir("scheduled")), "cpu-memref")
