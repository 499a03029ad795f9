"""Python inside `jit` that must mean what it means on NumPy arrays, on every call."""

import copy
import dataclasses
import operator
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from paths import DATA

import linfuse as lf

FLOATS, BYTES = np.float32([1, 2, 3]), np.int8([100, 1, 2])


def agrees(function, *calls):
    jitted = lf.jit(function)
    for arguments in calls:
        got, wanted = (f(*copy.deepcopy(arguments)) for f in (jitted, function))
        assert_array_equal(got, wanted, strict=True)
    return jitted


class TestInPlace:
    @pytest.mark.parametrize("name", "iadd isub imul ifloordiv imod ipow iand ior ixor".split())
    def test_the_dtype_stays(self, name):
        agrees(getattr(operator, name), (BYTES, np.int64([3, 2, 1])))

    def test_a_float_is_rounded_once(self):
        agrees(operator.itruediv, (FLOATS, np.float64([0.1, 0.2, 0.3])))

    def test_a_matrix_product(self):
        agrees(operator.imatmul, (np.float32([[1, 2], [3, 4]]), np.eye(2) * 2))

    def test_a_scalar_is_replaced(self):
        def f(x):
            total = before = x.sum()
            total += 0.5
            return total - before

        agrees(f, (BYTES,))

    def test_a_change_of_kind_or_shape_is_refused(self):
        with pytest.raises(TypeError, match="int8, got float64"):
            lf.jit(operator.itruediv)(BYTES, 2)
        with pytest.raises(ValueError, match="from size 1 to 3"):
            lf.jit(operator.iadd)(FLOATS[:1], FLOATS)


class TestNumbers:
    @pytest.mark.parametrize("two", [np.int64(2), np.int16(2), np.uint8(2)])
    def test_a_size_takes_the_dtype_of_a_numpy_integer(self, two):
        agrees(lambda x: x * (x.shape[0] * two + 1), (BYTES,), (FLOATS,))

    def test_and_stays_symbolic(self):
        f = agrees(
            lambda x: x.reshape(x.shape[0] * np.int64(2)), *((np.ones((n, 2)),) for n in (3, 4, 5))
        )
        assert f.cache_info().compiles == 1

    @pytest.mark.parametrize("text", [lambda x: f"{x.shape[0]}", lambda x: str(x.shape)[1]])
    def test_a_size_as_text_is_specialized(self, text):
        agrees(lambda x: x * int(text(x)), (np.ones(3),), (np.ones(4),))

    def test_a_negative_power_of_an_int(self):
        agrees(lambda x, n: x * n**-1 * x.shape[0] ** -1, (FLOATS, 2))

    def test_a_computed_minus_one_is_inferred(self):
        x = np.arange(4)
        agrees(lambda x, y: x.reshape(y.shape[0] - 3, 2), (x, np.ones(5)), (x, np.ones(2)))


@dataclasses.dataclass(frozen=True)
class Options:
    scale: float


class TestEqualNumbersOfOtherTypes:
    def test_as_keys(self):
        agrees(lambda d: sum(k * v for k, v in d.items()), ({2: BYTES},), ({2.0: BYTES},))

    def test_as_fields(self):
        f = lf.jit(lambda x, options: x * options.scale, static_argnames="options")
        for scale in (2, 2.0, 2):
            assert_array_equal(f(BYTES, Options(scale)), BYTES * scale, strict=True)
        assert f.cache_info().compiles == 2


@lf.jit
def doubled(x):
    return x * 2


def test_a_jitted_function_pickles():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert_array_equal(pickle.loads(pickle.dumps(lf.jit(operator.neg)))(FLOATS), -FLOATS)


@pytest.mark.costly
def test_a_scripts_function_is_pickled_for_another_run_of_the_script(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import pickle, sys, linfuse as lf\n"
        "@lf.jit(static_argnames='by')\n"
        "def scaled(x, *, by=2): return x * by\n"
        "if data := sys.stdin.buffer.read():\n"
        "    print(pickle.loads(data)(3, by=4))\n"
        "else:\n"
        "    sys.stdout.buffer.write(pickle.dumps(scaled))\n"
    )
    data = subprocess.check_output([sys.executable, script], input=b"")
    assert subprocess.check_output([sys.executable, script], input=data) == b"12\n"


class Scaler:
    def __init__(self, by):
        self.by, self.jitted = by, lf.jit(self.scaled)

    def scaled(self, x):
        return x * self.by


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_the_jitted_method_of_a_copy_belongs_to_the_copy(copied):
    original = Scaler(2)
    other = copied(original)
    other.by = 3
    assert (original.jitted(5), other.jitted(5)) == (10, 15)


def test_a_pickle_from_another_process_opens():
    negated = pickle.loads((DATA / "jitted_v1.pickle").read_bytes())
    assert_array_equal(negated(FLOATS), -FLOATS)


def test_a_pickle_of_version_1_finds_the_public_names_that_it_refers_to():
    """cloudpickle stores such references for a script's globals and annotations."""
    script = f"""
import pickle
names = pickle.loads({(DATA / "names_v1.pickle").read_bytes()})
import linfuse
assert len(names) == 8 and all(x is getattr(linfuse, x.__name__) for x in names)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.costly
def test_copies_at_the_highest_rank():
    x = np.arange(2).reshape((1,) * 63 + (2,))
    assert lf.repeat(x, 2, axis=0).ravel().tolist() == [0, 1, 0, 1]
    assert lf.tile(x, (1,) * 63 + (2,)).ravel().tolist() == [0, 1, 0, 1]


@pytest.mark.costly
def test_a_fork_while_another_thread_compiles():
    script = """
import os, signal, threading, numpy as np, linfuse as lf
tracing, forked = threading.Event(), threading.Event()

@lf.jit
def f(x):
    if threading.current_thread().name == "compiler":
        tracing.set()
        forked.wait()
    return x + 1

threading.Thread(target=f, args=[np.ones(2)], name="compiler").start()
tracing.wait()
if not os.fork():
    signal.alarm(60)
    os._exit(int(f(np.ones(2)).sum()))
forked.set()
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "4\n"
